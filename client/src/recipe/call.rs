//! One run of the compiler in a user's build.
//!
//! clang always runs the command just as it was given, so its messages, exit status and dependency files are its
//! own. Only then is an object replaced by the tuned one, and only if that is the smaller.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use optgym_proto::bundle::Profile;
use optgym_proto::{Error, Exit, Result};
use optgym_service::envs::building::{self, Compilation};
use optgym_service::process::{Command, Scratch};

use super::arguments::{Arguments, Source};
use super::file::{Entry, Recipe, short, source_digest};
use super::record::is_trusted;
use super::{DATABASE_VARIABLE, FILE_NAME, VARIABLE, commands};
use crate::benchmark::paths::utf8;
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

/// A tuned object, yet to be compared with clang's own.
struct Candidate<'a> {
    source: Source<'a>,
    compilation: Compilation,
    profile: Profile,
    object: Vec<u8>,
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
        let arguments = words.as_ref().and_then(|words| Arguments::read(words, &here).ok());
        let Some(arguments) = arguments.filter(Arguments::makes_objects) else {
            return Err(self.hand_over());
        };

        if let Some(database) = std::env::var_os(DATABASE_VARIABLE).filter(|named| !named.is_empty()) {
            let words = [&[utf8(&self.compiler)?.to_owned()], words.as_deref().unwrap_or_default()].concat();
            let added = commands::add(Path::new(&database), &here, &words, &arguments);
            added.map_err(|error| error.context(DATABASE_VARIABLE))?;
        }

        let (mut candidates, mut notices) = (Vec::new(), Vec::new());
        for source in arguments.sources() {
            let name = source.path;
            match self.candidate(&arguments, source, &here) {
                Ok(candidate) => candidates.extend(candidate),
                Err(error) => notices.push(format!("{name} is compiled without its recipe: {error}")),
            }
        }
        if candidates.is_empty() && notices.is_empty() {
            return Err(self.hand_over());
        }
        let finished = self.plain()?;
        // After an error in the source, that error is all that the user needs.
        if finished.status == 0 {
            notices.iter().for_each(|text| notice(text));
            if let Err(error) = self.improve(&arguments, candidates) {
                notice(&format!("the recipe was not applied: {error}"));
                // A link that fails takes its output with it.
                return if arguments.links() { self.plain() } else { Ok(finished) };
            }
        }
        Ok(finished)
    }

    /// Returns only if the compiler cannot be run.
    fn hand_over(&self) -> Error {
        let error = std::process::Command::new(&self.compiler).args(&self.args).exec();
        Error::io(format!("cannot run {}", self.compiler.display()), error)
    }

    fn compiler(&self) -> Command {
        Command::new(&self.compiler).timeout(Duration::from_secs(7 * 24 * 3600)).memory_limit(None)
    }

    fn plain(&self) -> Result<Finished> {
        // The compiler writes to a pipe, and cannot see the terminal. The build's own choice comes later, and wins.
        let has_colour = std::io::stderr().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty())
            && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let colour = has_colour.then_some("-fdiagnostics-color=always");
        let output = self.compiler().args(colour).args(&self.args).output()?;
        let status = match output.exit {
            Exit::Code(code) => code as u8,
            Exit::Signal(signal) => 128 + signal as u8,
            _ => 1,
        };
        Ok(Finished { status, stdout: output.stdout, stderr: output.stderr })
    }

    /// The tuned object, if a recipe has the source. An error says why that does not apply.
    fn candidate<'a>(
        &self,
        arguments: &Arguments,
        source: Source<'a>,
        here: &Path,
    ) -> Result<Option<Candidate<'a>>> {
        let Ok(path) = Path::new(source.path).canonicalize() else { return Ok(None) };
        let mut entries = entries_for(&path, here)?;
        if entries.is_empty() {
            return Ok(None);
        } else if let Some(flag) = arguments.obstacle() {
            return Err(Error::invalid(format!("no recipe can be applied with {flag}")));
        }
        let flags = arguments.shaping();
        let list = |flags: &[String]| if flags.is_empty() { "none".into() } else { flags.join(" ") };
        let other_flags = |entry: &Entry| {
            format!("its code generation flags were {}, and are now {}", list(&entry.flags), list(&flags))
        };
        narrow(&mut entries, |entry| entry.flags == flags, other_flags)?;

        let flags = arguments.compile_flags(Some(&source));
        let compilation = Compilation::new(&self.compiler, None, here, flags, source.path)?;
        let (name, version) = (self.compiler.display(), compilation.version());
        let other_compiler =
            |entry: &Entry| format!("that is for clang {}, and {name} is {version}", entry.clang);
        narrow(&mut entries, |entry| entry.clang == version, other_compiler)?;
        for entry in &entries {
            if short(compilation.code_digest(entry.profile)?) == entry.code_digest {
                let object = match entry.passes.is_empty() {
                    true => compilation.plain("-Oz")?,
                    false => compilation.tuned(entry.profile, &entry.pass_arguments()?)?,
                };
                return Ok(Some(Candidate { source, compilation, profile: entry.profile, object }));
            }
        }
        let digest = source_digest(&path)?;
        Err(Error::invalid(match entries.iter().any(|entry| entry.source_digest == digest) {
            true => "a header or a macro has changed since the search",
            false => "it has changed since the search",
        }))
    }

    /// Puts the tuned objects in the places of those that the plain run made.
    fn improve(&self, arguments: &Arguments, candidates: Vec<Candidate<'_>>) -> Result<()> {
        let (scratch, mut objects) = (Scratch::new()?, Vec::new());
        for Candidate { source, compilation, profile, object } in &candidates {
            let beside =
                Path::new(Path::new(source.path).file_name().unwrap_or_default()).with_extension("o");
            let output = arguments.output().map_or(beside, PathBuf::from);
            let plain = match arguments.links() {
                true => compilation.plain(arguments.level())?,
                false => std::fs::read(&output).map_err(|error| Error::io(output.display(), error))?,
            };
            let (plain, tuned) = (compilation.text_size(&plain)?, compilation.text_size(object)?);
            if *profile == Profile::Size && plain < tuned {
                tracing::info!("{}: clang alone gives {plain} bytes, and the recipe {tuned}", source.path);
                continue;
            }
            tracing::info!("{}: tuned from {plain} to {tuned} bytes", source.path);
            if arguments.links() {
                let path = scratch.write(format!("{}.o", objects.len()), object)?;
                objects.push((source, utf8(&path)?.to_owned()));
            } else {
                files::replace(&output, object)?;
            }
        }
        if objects.is_empty() {
            Ok(())
        } else {
            self.compiler().args(arguments.relink(&objects)).run().map(drop)
        }
    }
}

/// Keeps the entries that `fits`. If none does, `why` explains that of the first.
fn narrow(
    entries: &mut Vec<Entry>,
    fits: impl Fn(&Entry) -> bool,
    why: impl Fn(&Entry) -> String,
) -> Result<()> {
    if !entries.iter().any(&fits) {
        return Err(Error::invalid(why(&entries[0])));
    }
    entries.retain(fits);
    Ok(())
}

/// The entries for a source in the recipe that the environment names, or else in the nearest that has any.
fn entries_for(source: &Path, here: &Path) -> Result<Vec<Entry>> {
    let those = |recipe: &Recipe, fits: &dyn Fn(&Entry) -> bool| -> Vec<Entry> {
        recipe.entries.iter().filter(|entry| fits(entry)).cloned().collect()
    };
    if let Some(named) = std::env::var_os(VARIABLE).filter(|named| !named.is_empty()) {
        if named == "off" {
            return Ok(Vec::new());
        }
        let recipe = Recipe::read(Path::new(&named)).map_err(|error| error.context(VARIABLE))?;
        let by_path = those(&recipe, &|entry| recipe.is_for(entry, source));
        if !by_path.is_empty() {
            return Ok(by_path);
        }
        // The recipe may be kept apart from this copy of the project.
        let digest = source_digest(source)?;
        let has_name = |entry: &Entry| Path::new(&entry.source).file_name() == source.file_name();
        return Ok(those(&recipe, &|entry| has_name(entry) && entry.source_digest == digest));
    }
    let from_here = here.ancestors().take_while(|folder| !source.starts_with(folder));
    for path in source.ancestors().skip(1).chain(from_here).map(|folder| folder.join(FILE_NAME)) {
        if path.metadata().is_ok_and(|file| file.is_file() && is_trusted(&file, source)) {
            let recipe = Recipe::read(&path)?;
            let found = those(&recipe, &|entry| recipe.is_for(entry, source));
            if !found.is_empty() {
                return Ok(found);
            }
        }
    }
    Ok(Vec::new())
}

/// Whether a word is such as `cc`, `/usr/bin/clang++-19` or `arm-none-eabi-gcc`, and not a file to compile.
fn is_compiler(word: &Path) -> bool {
    let name = word.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || "-.".contains(c));
    let last = name.rsplit('-').next().unwrap_or_default();
    let is_flag = word.as_os_str().as_encoded_bytes().first().is_some_and(|first| b"-@".contains(first));
    !is_flag && matches!(last, "cc" | "c++" | "gcc" | "g++" | "clang" | "clang++")
}
