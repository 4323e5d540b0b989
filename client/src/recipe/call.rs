//! One run of the compiler in a user's build, and which kind of entry it has to do with.

use std::ffi::OsString;
use std::path::Path;

use optgym_proto::Result;
use optgym_service::envs::building::{self, Plan};

use super::arguments::Arguments;
use super::compiler::{Finished, Given};
use super::lookup::Recipes;
use super::policy::AdvisedCall;
use super::sources::TunedCall;
use super::steps::Step;
use super::watch::Watcher;
use super::{DATABASE_VARIABLE, caches, commands};
use crate::benchmark::compiler::{Compiler, is_compiler};
use crate::benchmark::paths::utf8;
use crate::linked::unit::Family;

/// Which of clang's two names a call stands in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// `clang`.
    C,
    /// `clang++`.
    Cxx,
}

/// A compiler command that a build has made.
#[derive(Debug)]
pub struct Call(Given);

impl Call {
    /// `args` may start with the compiler to use, as they do for CMake's compiler launcher, and before that with
    /// `ccache` or its like.
    pub fn new(language: Language, mut args: Vec<OsString>) -> Result<Self> {
        let mut take_if = |is_it: fn(&Path) -> bool| {
            args.first().is_some_and(|first| is_it(first.as_ref())).then(|| args.remove(0))
        };
        let launcher = take_if(caches::is_launcher);
        let compiler = match take_if(is_compiler) {
            Some(compiler) => compiler.into(),
            None => building::find_clang(None, if language == Language::C { "clang" } else { "clang++" })?,
        };
        Ok(Self(Given { launcher, compiler, args }))
    }

    /// Runs the command, and tells `notice` of each recipe that it cannot apply. Where there is nothing to
    /// apply, this process becomes the compiler, and the call does not return.
    pub fn run(&self, mut notice: impl FnMut(&str)) -> Result<Finished> {
        let Self(given) = self;
        let words: Option<Vec<String>> =
            given.args.iter().map(|arg| Some(arg.to_str()?.to_owned())).collect();
        let words = words.ok_or_else(|| given.hand_over())?;
        let (here, watcher) = (std::env::current_dir().unwrap_or_default(), Watcher::of_this_build()?);
        let database = std::env::var_os(DATABASE_VARIABLE).filter(|named| !named.is_empty());
        let (mut recipes, compiler) =
            (Recipes::new(&here, watcher.as_ref()), Compiler::At(given.compiler.clone()));

        // The compiler is asked about a command only if that may matter.
        let is_for_cache = words.iter().any(|word| word == "-E") && caches::is_under_cache();
        let is_for_artifact = watcher.is_some() || recipes.may_have_artifacts(&words);
        let is_for_source = database.is_some() || recipes.may_have_any(&words);
        let policy = recipes.policy(&words);
        let arguments = (is_for_cache || is_for_artifact || is_for_source || policy.is_some())
            .then(|| Arguments::read(&words, &here, &compiler).ok());
        let arguments = arguments.flatten().ok_or_else(|| given.hand_over())?;
        if is_for_cache {
            let mut finished = given.run()?;
            // The cache takes optgym for the compiler, and would not notice a new one behind it.
            let version = compiler.recall(&["--version"])?.map(|output| output.stdout.clone());
            let watching = watcher.map(|watcher| watcher.folder.into_os_string().into_encoded_bytes());
            let state =
                recipes.state(&words).then(version.unwrap_or_default()).then(watching.unwrap_or_default());
            if finished.status == 0 {
                caches::mark(state, arguments.output(), &mut finished.stdout)?;
            }
            return Ok(finished);
        }

        let plan = is_for_source.then(|| Plan::new(&given.compiler, &here, &words).ok()).flatten();
        let plan = plan.filter(|plan| !plan.uses_streams());
        let is_gccs = plan.as_ref().is_some_and(|plan| !plan.is_clangs())
            && arguments.makes_objects()
            && !arguments.sources().is_empty()
            && compiler.is_gcc()?;
        let sources =
            if is_gccs { arguments.sources() } else { plan.iter().flat_map(Plan::sources).collect() };
        if let Some(database) = database {
            let words = [&[utf8(&given.compiler)?.to_owned()], &words[..]].concat();
            let added = commands::add(Path::new(&database), &here, &words, &sources, arguments.output());
            added.map_err(|error| error.context(DATABASE_VARIABLE))?;
        }

        if is_for_artifact
            && arguments.makes_objects()
            && !arguments.words().iter().any(|(flag, _)| flag == "-r")
        {
            let step = Step::new(given, &here, &words, arguments.words(), watcher.as_ref());
            if let Some(finished) = step.run(&mut recipes, &mut notice)? {
                return Ok(finished);
            }
        }
        let found = sources.iter().enumerate().map(|(index, source)| (index, recipes.entries_for(source)));
        let found: Vec<_> = found.filter(|(_, entries)| !entries.as_ref().is_ok_and(Vec::is_empty)).collect();
        let Some(plan) = plan.as_ref().filter(|_| !found.is_empty()) else {
            let sources = arguments.sources();
            let Some(policy) = policy.filter(|_| !sources.is_empty() && arguments.is_for_policy()) else {
                return Err(given.hand_over());
            };
            let is_gccs = Family::of(&given.compiler)? != Some(Family::Clang);
            return AdvisedCall { given, watcher: watcher.as_ref(), here: &here, is_gccs }
                .run(policy, &sources, notice);
        };
        let job = TunedCall { given, here: &here, plan, arguments: &arguments, watcher: watcher.as_ref() };
        job.run(&sources, found, is_gccs, notice)
    }
}
