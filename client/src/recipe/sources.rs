//! Applying the entries of single sources.
//!
//! clang always runs the command just as it was given, so its messages, exit status and dependency files are its
//! own. Only then is an object replaced by the tuned one, and only if that is the smaller, the control
//! has passed, and it keeps the contract of clang's own.

use std::path::Path;

use optgym_proto::bundle::Profile;
use optgym_proto::{Error, Result};
use optgym_service::envs::building::{Compilation, Plan};

use super::arguments::Arguments;
use super::compiler::{Finished, Given};
use super::file::{Entry, short, source_digest};
use super::watch::{Event, Watcher};
use crate::benchmark::compiler::Compiler;
use crate::benchmark::precompiled::Precompiled;
use crate::files;

/// A call that compiles a source which a recipe has.
pub(super) struct TunedCall<'a> {
    pub given: &'a Given,
    pub watcher: Option<&'a Watcher>,
    pub here: &'a Path,
    pub plan: &'a Plan,
    pub arguments: &'a Arguments,
}

impl TunedCall<'_> {
    /// `found` has the entries of some of the `sources`, by position.
    pub fn run(
        &self,
        sources: &[&str],
        found: Vec<(usize, Result<Vec<Entry>>)>,
        is_gccs: bool,
        mut notice: impl FnMut(&str),
    ) -> Result<Finished> {
        let (finished, mut objects) = (self.given.run()?, Vec::new());
        // After an error in the source, that error is all that the user needs.
        if finished.status != 0 {
            return Ok(finished);
        }
        for (index, entries) in found {
            let entry = entries.as_ref().ok().map(|entries| entries[0].source.clone());
            let tuned = entries.and_then(|entries| match is_gccs {
                true => Err(other_compiler(&entries[0], &self.given.compiler, "GCC")),
                false => self.tuned(index, entries, &mut notice),
            });
            if let Some((watcher, entry)) = self.watcher.zip(entry) {
                watcher
                    .tell(&Event::Applied { entry, problem: tuned.as_ref().err().map(Error::to_string) })?;
            }
            match tuned {
                Ok(tuned) => objects.extend(tuned),
                Err(error) => notice(&format!("{} is compiled without its recipe: {error}", sources[index])),
            }
        }
        if let Err(error) = self.install(&objects) {
            notice(&format!("the recipe was not applied: {error}"));
            // A link that fails takes its output with it.
            return if self.plan.links() { self.given.run() } else { Ok(finished) };
        }
        Ok(finished)
    }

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
        let clang = Compiler::At(self.given.compiler.clone());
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

        let runs = entry.pass_arguments()?;
        let (object, left_out) = match entry.guarded {
            _ if runs.is_empty() => (compilation.plain("-Oz")?, Vec::new()),
            true => (compilation.tuned(entry.profile, &runs)?, Vec::new()),
            false => {
                let guarded = compilation.guarded(entry.profile, &runs, &entry.objective)?;
                (guarded.object, guarded.left_out)
            }
        };
        if let Some(breach) = compilation.breach(entry.profile, &runs, &own, &object)? {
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
            |entry| other_compiler(entry, &self.given.compiler, version),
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
