//! One run of the compiler in a user's build.
//!
//! clang always runs the command just as it was given, so its messages, exit status and dependency files are its
//! own. Only then is an object replaced by the tuned one, and only if that is the smaller, the control
//! has passed, and it keeps the contract of clang's own.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use optgym_proto::bundle::Profile;
use optgym_proto::{Error, Exit, Result};
use optgym_service::envs::building::{self, Compilation, Plan};
use optgym_service::process::Command;

use super::arguments::Arguments;
use super::file::{Entry, short, source_digest};
use super::lookup::Recipes;
use super::{DATABASE_VARIABLE, commands};
use crate::benchmark::compiler::{Compiler, is_compiler};
use crate::benchmark::paths::utf8;
use crate::benchmark::precompiled::Precompiled;
use crate::files;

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
pub struct Call {
    compiler: PathBuf,
    args: Vec<OsString>,
}

/// How a call ended, and what the compiler wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The exit status, which for a signal is as a shell gives it.
    pub status: u8,
    /// Standard output.
    pub stdout: Vec<u8>,
    /// Standard error.
    pub stderr: Vec<u8>,
}

/// A call that compiles a source which a recipe has.
struct TunedCall<'a> {
    call: &'a Call,
    here: &'a Path,
    plan: &'a Plan,
    arguments: &'a Arguments,
}

impl Call {
    /// `args` may start with the compiler to use, as they do for CMake's compiler launcher.
    pub fn new(language: Language, mut args: Vec<OsString>) -> Result<Self> {
        let compiler = match args.first().filter(|first| is_compiler(Path::new(first))) {
            Some(_) => args.remove(0).into(),
            None => building::find_clang(None, if language == Language::C { "clang" } else { "clang++" })?,
        };
        Ok(Self { compiler, args })
    }

    /// Runs the command, and tells `notice` of each recipe that it cannot apply. Where there is nothing to
    /// apply, this process becomes the compiler, and the call does not return.
    pub fn run(&self, mut notice: impl FnMut(&str)) -> Result<Finished> {
        let words: Option<Vec<String>> = self.args.iter().map(|arg| Some(arg.to_str()?.to_owned())).collect();
        let here = std::env::current_dir().unwrap_or_default();
        let database = std::env::var_os(DATABASE_VARIABLE).filter(|named| !named.is_empty());
        let (mut recipes, compiler) = (Recipes::new(&here), Compiler::At(self.compiler.clone()));
        // The driver is asked what a command does only if that may matter.
        let words = words.filter(|words| database.is_some() || recipes.may_have_any(words));
        let Some((words, plan)) =
            words.and_then(|words| Plan::new(&self.compiler, &here, &words).ok().map(|p| (words, p)))
        else {
            return Err(self.hand_over());
        };
        let Some(arguments) = Arguments::read(&words, &here, &compiler).ok().filter(|_| !plan.uses_streams())
        else {
            return Err(self.hand_over());
        };
        let is_gccs = !plan.is_clangs()
            && arguments.makes_objects()
            && !arguments.sources().is_empty()
            && compiler.is_gcc()?;
        let sources = if is_gccs { arguments.sources() } else { plan.sources() };

        if let Some(database) = database {
            let words = [&[utf8(&self.compiler)?.to_owned()], &words[..]].concat();
            let added = commands::add(Path::new(&database), &here, &words, &sources, arguments.output());
            added.map_err(|error| error.context(DATABASE_VARIABLE))?;
        }

        let found = sources.iter().enumerate().map(|(index, source)| (index, recipes.entries_for(source)));
        let found: Vec<_> = found.filter(|(_, entries)| !entries.as_ref().is_ok_and(Vec::is_empty)).collect();
        if found.is_empty() {
            return Err(self.hand_over());
        }
        let finished = self.plain()?;
        // After an error in the source, that error is all that the user needs.
        if finished.status != 0 {
            return Ok(finished);
        }
        let (job, mut objects) =
            (TunedCall { call: self, here: &here, plan: &plan, arguments: &arguments }, Vec::new());
        for (index, entries) in found {
            let tuned = entries.and_then(|entries| match is_gccs {
                true => Err(other_compiler(&entries[0], &self.compiler, "GCC")),
                false => job.tuned(index, entries, &mut notice),
            });
            match tuned {
                Ok(tuned) => objects.extend(tuned),
                Err(error) => notice(&format!("{} is compiled without its recipe: {error}", sources[index])),
            }
        }
        if let Err(error) = job.install(&objects) {
            notice(&format!("the recipe was not applied: {error}"));
            // A link that fails takes its output with it.
            return if plan.links() { self.plain() } else { Ok(finished) };
        }
        Ok(finished)
    }

    /// Returns only if the compiler cannot be run.
    fn hand_over(&self) -> Error {
        let error = std::process::Command::new(&self.compiler).args(&self.args).exec();
        Error::io(format!("cannot run {}", self.compiler.display()), error)
    }

    fn plain(&self) -> Result<Finished> {
        // The compiler writes to a pipe, and cannot see the terminal. The build's own choice comes later, and wins.
        let has_colour = std::io::stderr().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty())
            && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let colour = has_colour.then_some("-fdiagnostics-color=always");
        let compiler =
            Command::new(&self.compiler).timeout(Duration::from_secs(7 * 24 * 3600)).memory_limit(None);
        let output = compiler.args(colour).args(&self.args).output()?;
        let status = match output.exit {
            Exit::Code(code) => code as u8,
            Exit::Signal(signal) => 128 + signal as u8,
            _ => 1,
        };
        Ok(Finished { status, stdout: output.stdout, stderr: output.stderr })
    }
}

impl TunedCall<'_> {
    /// The tuned object of the plan's source at `index`, unless clang's own is smaller. An error says why none of
    /// `entries` applies.
    fn tuned(
        &self,
        index: usize,
        entries: Vec<Entry>,
        notice: &mut impl FnMut(&str),
    ) -> Result<Option<(Compilation, Vec<u8>)>> {
        let (source, compilation) = (self.plan.sources()[index], self.plan.compilation(index, None)?);
        if let Some(obstacle) = compilation.obstacle() {
            return Err(Error::unsupported(obstacle));
        }
        let clang = Compiler::At(self.call.compiler.clone());
        let compilation =
            compilation.with_headers(|args| Precompiled::default().in_front_end(args, self.here, &clang))?;
        let entry = self.matching(&compilation, source, entries)?;
        let own = match compilation.output().filter(|_| !self.plan.links()) {
            Some(output) => std::fs::read(output).map_err(|error| Error::io(output, error))?,
            None => compilation.own()?,
        };
        if let Some(why) = compilation.control(&own)? {
            return Err(Error::unsupported(why));
        }

        let (object, left_out) = match entry.pass_arguments()? {
            runs if runs.is_empty() => (compilation.plain("-Oz")?, Vec::new()),
            runs if entry.guarded => (compilation.tuned(entry.profile, &runs)?, Vec::new()),
            runs => {
                let guarded = compilation.guarded(entry.profile, &runs, &entry.objective)?;
                (guarded.object, guarded.left_out)
            }
        };
        if let Some(breach) = compilation.breach(entry.profile, &own, &object)? {
            return Err(Error::invalid(format!("the tuned object cannot stand in for clang's: {breach}")));
        }
        if !left_out.is_empty() {
            let names = left_out.join(", ");
            notice(&format!(
                "{source} is compiled without its recipe's experimental passes: {names}; search again"
            ));
        }
        let (plain, tuned) = (compilation.text_size(&own)?, compilation.text_size(&object)?);
        if entry.profile == Profile::Size && plain < tuned {
            tracing::info!("{source}: clang alone gives {plain} bytes, and the recipe {tuned}");
            return Ok(None);
        }
        tracing::info!("{source}: tuned from {plain} to {tuned} bytes");
        Ok(Some((compilation, object)))
    }

    /// The entry for these flags, this compiler and this code.
    fn matching(&self, compilation: &Compilation, source: &str, mut entries: Vec<Entry>) -> Result<Entry> {
        let (flags, version) = (self.arguments.shaping(), compilation.version());
        let list = |flags: &[String]| if flags.is_empty() { "none".into() } else { flags.join(" ") };
        let other_flags = |entry: &Entry| {
            let (old, new) = (list(&entry.flags), list(&flags));
            Error::invalid(format!("its code generation flags were {old}, and are now {new}"))
        };
        narrow(&mut entries, |entry| entry.flags == flags, other_flags)?;
        narrow(
            &mut entries,
            |e| e.clang == version,
            |entry| other_compiler(entry, &self.call.compiler, version),
        )?;
        for entry in &entries {
            if short(compilation.code_digest(entry.profile)?) == entry.code_digest {
                return Ok(entry.clone());
            }
        }
        let digest = source_digest(Path::new(source))?;
        Err(Error::invalid(match entries.iter().any(|entry| entry.source_digest == digest) {
            true => "a header or a macro has changed since the search",
            false => "it has changed since the search",
        }))
    }

    /// Puts the tuned objects in the places of those that the plain run made.
    fn install(&self, objects: &[(Compilation, Vec<u8>)]) -> Result<()> {
        if self.plan.links() && !objects.is_empty() {
            return self.plan.link(objects);
        }
        let mut outputs =
            objects.iter().filter_map(|(compilation, object)| Some((compilation.output()?, object)));
        outputs.try_for_each(|(output, object)| files::replace(Path::new(output), object))
    }
}

fn other_compiler(entry: &Entry, compiler: &Path, version: &str) -> Error {
    Error::invalid(format!("that is for clang {}, and {} is {version}", entry.clang, compiler.display()))
}

/// Keeps the entries that `fits`. If none does, `why` explains that of the first.
fn narrow(
    entries: &mut Vec<Entry>,
    fits: impl Fn(&Entry) -> bool,
    why: impl Fn(&Entry) -> Error,
) -> Result<()> {
    if !entries.iter().any(&fits) {
        return Err(why(&entries[0]));
    }
    entries.retain(fits);
    Ok(())
}
