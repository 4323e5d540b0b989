//! Running the user's build, and finding the artifact in what it did.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use optgym_proto::{Error, ErrorKind, Exit, Result};
use optgym_service::process::{Command, Output};

use crate::benchmark::paths::{relative, resolved};
use crate::files;
use crate::linked::image::Image;
use crate::linked::link::Link;
use crate::linked::unit::TOOL_LIMIT;
use crate::recipe::watch::{self, Event, Recording, Request, Watch};

const MAX_ARTIFACT: u64 = 4 << 30;
/// This much of the end of what a failed command printed is shown.
const LAST_LINES: usize = 25;
const HOW_TO_RECORD: &str = "The build must compile and link through `optgym cc`, and build everything again:\n  \
    make:   optgym tune ... -- make -B CC=\"optgym cc gcc\" CXX=\"optgym c++ g++\"\n  \
    CMake:  CC=\"optgym cc gcc\" CXX=\"optgym c++ g++\" cmake -B build\n          \
    optgym tune ... -- cmake --build build --clean-first\n  \
    Meson:  CC=\"optgym cc gcc\" CXX=\"optgym c++ g++\" meson setup build\n          \
    optgym tune ... -- sh -c \"ninja -C build clean && ninja -C build\"\n\
    Put your own compiler in the place of gcc, such as clang or arm-none-eabi-gcc";

/// The error of a user's command. Some, such as ninja, print their errors on standard output.
pub fn failure(what: &str, command: &Command, output: &Output) -> Error {
    let last = |printed: &[u8]| {
        let lines: Vec<_> = printed.split_inclusive(|&byte| byte == b'\n').collect();
        lines[lines.len().saturating_sub(LAST_LINES)..].concat()
    };
    let printed = [last(&output.stdout), last(&output.stderr)].concat();
    Error::new(ErrorKind::CommandFailed, what).with_process(command.words(), output.exit, &printed)
}

pub struct Project<'a> {
    pub build: &'a [String],
    pub directory: PathBuf,
    pub recipe: PathBuf,
}

/// An artifact as the build has left it.
pub struct Real {
    /// With no link in it.
    pub path: PathBuf,
    pub file: Vec<u8>,
    pub image: Image,
}

impl Project<'_> {
    /// How a message names a file.
    pub fn shown(&self, path: &Path) -> String {
        if path.starts_with(&self.directory) { relative(&self.directory, path) } else { path.into() }
            .display()
            .to_string()
    }

    /// Runs the build, with the recipe unless it is to be recorded. `which` is for the error, such as `the build`.
    pub fn run(&self, which: &str, recording: Option<Recording>) -> Result<Vec<Event>> {
        let watch = Watch::new(&Request { recipe: self.recipe.clone(), recording })?;
        let (program, args) =
            self.build.split_first().ok_or_else(|| Error::invalid("there is no build command"))?;
        let command = Command::new(program)
            .args(args)
            .current_dir(&self.directory)
            .env(watch::VARIABLE, watch.folder());
        let command = command.timeout(TOOL_LIMIT).memory_limit(None).once();
        let output = command.output()?;
        if output.exit != Exit::Code(0) {
            return Err(failure(&format!("{which} failed"), &command, &output));
        }
        watch.events()
    }

    /// Reads an artifact after a build. `events` tell what else the user may have meant.
    pub fn read(&self, artifact: &Path, events: &[Event]) -> Result<Real> {
        let (shown, hint) = (self.shown(artifact), self.outputs(events));
        let missing = |_| Error::invalid(format!("the build did not make the artifact {shown}{hint}"));
        let path = artifact.canonicalize().map_err(missing)?;
        let file = files::read(&path, MAX_ARTIFACT)?;
        let unfit = |error: Error| {
            Error::invalid(format!(
                "the artifact must be what a link writes, and as for {shown}, {error}{hint}"
            ))
        };
        Ok(Real { image: Image::read(&file).map_err(unfit)?, path, file })
    }

    fn outputs(&self, events: &[Event]) -> String {
        let outputs = events
            .iter()
            .filter_map(|event| if let Event::Linked { output, .. } = event { Some(output) } else { None });
        let outputs: BTreeSet<_> =
            outputs.filter(|output| output.exists()).map(|output| self.shown(output)).collect();
        let some: Vec<_> = outputs.into_iter().take(8).collect();
        if some.is_empty() { String::new() } else { format!("; it linked {}", some.join(", ")) }
    }

    /// The link that made the artifact, or the file that a later step made it from.
    pub fn link_of(&self, real: &Real, events: &[Event]) -> Result<Link> {
        let mut copied = None;
        for event in events.iter().rev() {
            let Event::Linked { output, link: Some(link) } = event else { continue };
            let link = link.clone().and_then(|bytes| Link::from_bytes(&bytes));
            if output.canonicalize().is_ok_and(|output| output == real.path) {
                return link
                    .map_err(|error| error.context("the artifact's link fails when optgym repeats it"));
            }
            let is_same =
                |link: &Link| Image::read(&link.stock).is_ok_and(|image| image.bytes == real.image.bytes);
            copied = copied.or(link.ok().filter(is_same));
        }
        copied.ok_or_else(|| {
            let what = match (events.is_empty(), self.outputs(events)) {
                (true, _) => "the build recorded nothing".to_owned(),
                (false, others) => {
                    format!("the build did not link {} through `optgym cc`{others}", self.shown(&real.path))
                }
            };
            Error::invalid(format!("{what}. {HOW_TO_RECORD}"))
        })
    }

    /// What of the link's own code has no unit, each with the reason.
    pub fn left_alone(&self, link: &Link, events: &[Event]) -> Vec<(String, String)> {
        let mut found: Vec<_> =
            link.left_alone.iter().map(|(source, why)| (self.shown(source), why.clone())).collect();
        for input in link.inputs.iter().filter(|input| input.unit.is_none()) {
            let compiled = events.iter().rev().find_map(|event| match event {
                Event::Compiled { source, object, obstacle } => {
                    let is_it = match &input.path {
                        Some(path) => resolved(path) == *object,
                        None => {
                            object.ends_with(&input.name)
                                || source.file_stem().is_some_and(|stem| *stem == *input.name)
                        }
                    };
                    is_it.then_some((source, obstacle))
                }
                _ => None,
            });
            match compiled {
                Some((source, obstacle)) => {
                    found.extend(obstacle.clone().map(|why| (self.shown(source), why)))
                }
                None => found
                    .push((input.name.clone(), "this build did not compile it through `optgym cc`".into())),
            }
        }
        found.sort();
        found.dedup_by(|a, b| a.0 == b.0);
        found
    }

    /// The error for a link of which nothing can be tuned.
    pub fn nothing_to_tune(&self, left_alone: &[(String, String)]) -> Error {
        let why =
            left_alone.iter().take(3).map(|(name, why)| format!("\n  {name}: {why}")).collect::<String>();
        let is_unrecorded = left_alone.iter().all(|(_, why)| why.contains("`optgym cc`"));
        let how = if is_unrecorded { format!("\n{HOW_TO_RECORD}") } else { String::new() };
        Error::invalid(format!("none of the artifact's code can be tuned:{why}{how}"))
    }
}

/// Removes what a build has made, so that it makes that again.
pub fn remove_product(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::io(path.display(), error)),
        _ => Ok(()),
    }
}
