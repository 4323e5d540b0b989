//! Which GCC, and running it here or in a container.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use optgym_proto::{Digest, Error, ErrorKind, Exit, Result};
use optgym_runtime::process::{Command, Output, Scratch, expose_toolchain, kills, shell_line};

use super::container::{Access, CLIENTS, Container};
use super::lto;

/// The first use of an image may have to pull it.
const FIRST_RUN_TIMEOUT: Duration = Duration::from_secs(900);
const INTERNAL_COMPILER_ERROR: Exit = Exit::Code(4);

pub(super) struct Toolchain {
    /// As the user named it.
    pub name: String,
    launcher: Launcher,
    pub memory_limit: usize,
    /// Such as `12.2.0`.
    pub version: String,
    /// The triple that it compiles for.
    pub target: String,
    /// Changes when the compiler does.
    pub identity: Digest,
    /// Whether it optimises at link time unasked, as a script around GCC may.
    pub defaults_to_lto: bool,
}

enum Launcher {
    Local(PathBuf),
    Container(Container),
}

/// One run of GCC.
pub(super) struct Invocation<'a> {
    pub args: Vec<String>,
    /// Takes its products and temporary files.
    pub scratch: &'a Scratch,
    /// The root of the sources and the folder in it to run in. Without it, GCC runs in `scratch`.
    pub sources: Option<(&'a Path, &'a str)>,
    pub timeout: Duration,
}

impl<'a> Invocation<'a> {
    pub fn new(
        args: impl IntoIterator<Item = impl ToString>,
        scratch: &'a Scratch,
        timeout: Duration,
    ) -> Self {
        Self { args: args.into_iter().map(|arg| arg.to_string()).collect(), scratch, sources: None, timeout }
    }
}

impl Toolchain {
    /// The compiler that `wanted` names, or else `OPTGYM_GCC`, or else `gcc`.
    pub fn find(wanted: Option<String>) -> Result<Self> {
        let name = wanted.or_else(|| std::env::var("OPTGYM_GCC").ok()).filter(|name| !name.is_empty());
        let mut name = name.unwrap_or_else(|| "gcc".into());
        let locate = |program: &str, how: &str| {
            let found = which::which(program).ok().and_then(|path| std::path::absolute(path).ok());
            found.ok_or_else(|| Error::new(ErrorKind::ToolMissing, format!("{program} was not found. {how}")))
        };
        let launcher = match name.strip_prefix("docker:") {
            Some(image) if image.is_empty() || image.starts_with('-') => {
                return Err(Error::invalid(format!("{name:?} names no image; write it as docker:gcc:14")));
            }
            Some(image) => {
                let [docker, podman] =
                    CLIENTS.map(|client| locate(client, "A compiler named docker:IMAGE needs it, or podman"));
                let client = docker.or_else(|missing| podman.or(Err(missing)))?;
                Launcher::Container(Container { client, image: image.into(), access: Access::SameUser })
            }
            None => {
                let how = "On Debian or Ubuntu: `sudo apt-get install gcc g++`. OPTGYM_GCC picks another";
                let path = locate(&name, how)?;
                // Reported commands run in the benchmark's folder, where a relative path would mean nothing.
                if name.contains('/') {
                    name = path.to_string_lossy().into_owned();
                }
                path.canonicalize()
                    .iter()
                    .filter_map(|file| file.ancestors().nth(2))
                    .for_each(expose_toolchain);
                Launcher::Local(path)
            }
        };
        let (version, target, identity) = (String::new(), String::new(), Digest::of([""]));
        let (memory_limit, defaults_to_lto) = (4 << 30, false);
        let mut gcc = Self { name, launcher, memory_limit, version, target, identity, defaults_to_lto };
        let assembly = gcc.first_assembly();
        gcc = gcc.identified()?;
        let unusable = |error: Error| error.with_kind(ErrorKind::ToolMissing).context(&gcc.name);
        gcc.defaults_to_lto = lto::is_in_assembly(&assembly.map_err(unusable)?);
        Ok(gcc)
    }

    /// What it makes of an empty file. No engine reports all that decides which [`Access`] a container needs, so
    /// each is tried.
    fn first_assembly(&mut self) -> Result<Vec<u8>> {
        let mut result = self.trial();
        for access in &Access::ALL[1..] {
            let is_refused = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::CommandFailed);
            let (Launcher::Container(container), true) = (&mut self.launcher, is_refused) else { break };
            container.access = *access;
            result = self.trial().or(result);
        }
        result
    }

    fn trial(&self) -> Result<Vec<u8>> {
        let scratch = Scratch::new()?;
        let source = scratch.write("trial.c", "")?;
        self.run(&Invocation::new(["-w", "-S", "trial.c"], &scratch, FIRST_RUN_TIMEOUT))?;
        let owner = |path: &Path| path.metadata().map(|file| file.uid()).ok();
        if self.is_in_container() && owner(&source.with_extension("s")) != owner(&source) {
            return Err(Error::new(
                ErrorKind::CommandFailed,
                "its containers cannot write files as this user",
            ));
        }
        scratch.read("trial.s")
    }

    /// Asks the compiler what it is, since its name says nothing: `cc` may be GCC, and `gcc` may be clang.
    fn identified(mut self) -> Result<Self> {
        let said = self.run(&Invocation::new(["-v"], &Scratch::new()?, FIRST_RUN_TIMEOUT));
        let said = said.map_err(|error| error.with_kind(ErrorKind::ToolMissing).context(&self.name))?.stderr;
        let said = String::from_utf8_lossy(&said);
        let field = |label| said.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
        let (Some(version), Some(target)) = (field("gcc version "), field("Target: ")) else {
            let first = said.lines().next().unwrap_or_default();
            let message = format!("{} is not GCC: with -v it says {first:.200?}", self.name);
            return Err(Error::new(ErrorKind::ToolMissing, message));
        };
        let build = match &self.launcher {
            Launcher::Local(path) => {
                let file = path.metadata().map_err(|error| Error::io(path.display(), error))?;
                format!("{path:?} {} {}.{}", file.len(), file.mtime(), file.mtime_nsec()).into_bytes()
            }
            Launcher::Container(container) => container.image_id()?,
        };
        (self.version, self.target) = (version.into(), target.into());
        self.identity = Digest::of([said.as_bytes(), &build]);
        Ok(self)
    }

    pub fn is_in_container(&self) -> bool {
        matches!(self.launcher, Launcher::Container(_))
    }

    /// Runs it. Any end but success is an error.
    pub fn run(&self, invocation: &Invocation) -> Result<Output> {
        let (mut command, mut output) = self.attempt(invocation)?;
        // The driver reports a part of itself that was killed from outside as it does a crash.
        if output.exit == INTERNAL_COMPILER_ERROR {
            (command, output) = self.attempt(invocation)?;
        }
        match output.exit {
            Exit::Code(0) => Ok(output),
            INTERNAL_COMPILER_ERROR => Err(command.failure(&output).with_kind(ErrorKind::Crashed)),
            _ => Err(command.failure(&output)),
        }
    }

    /// Runs a link. The driver reports a linker that was killed as it does one that refused, so a failure counts
    /// only the second time.
    pub fn link(&self, invocation: &Invocation) -> Result<Output> {
        match self.run(invocation) {
            Err(error) if error.kind() == ErrorKind::CommandFailed => self.run(invocation),
            result => result,
        }
    }

    /// Runs it, and reports how it ended.
    pub fn output(&self, invocation: &Invocation) -> Result<Output> {
        self.attempt(invocation).map(|(_, output)| output)
    }

    fn attempt(&self, invocation: &Invocation) -> Result<(Command, Output)> {
        let scratch = invocation.scratch.path();
        let directory = match invocation.sources {
            Some((root, folder)) if !folder.is_empty() => root.join(folder),
            Some((root, _)) => root.to_owned(),
            None => scratch.to_owned(),
        };
        // A scratch folder's name is unique among the invocations that are running.
        let name = scratch.file_name().unwrap_or_default();
        let command = match &self.launcher {
            Launcher::Local(path) => Command::new(path)
                .reading(invocation.sources.map_or(scratch, |(root, _)| root))
                .within(invocation.scratch)
                .current_dir(&directory)
                .env("PWD", &directory)
                .memory_limit(Some(self.memory_limit)),
            Launcher::Container(container) => {
                let folders = invocation.sources.iter().map(|(root, _)| *root).chain([scratch]);
                container.gcc(name, folders, &directory, self.memory_limit, invocation.timeout)
            }
        };
        // Otherwise the driver reports a crash as it does an error in the source.
        let command = command.arg("-pass-exit-codes").args(&invocation.args).timeout(invocation.timeout);
        let Launcher::Container(container) = &self.launcher else {
            return command.output().map(|output| (command, output));
        };
        let attempt = || {
            let output = command.clone().once().output()?;
            // Killing the client leaves the container running, under a name that the next attempt needs.
            if !matches!(output.exit, Exit::Code(_)) {
                container.remove(name);
            }
            Ok(output)
        };
        let is_killed =
            |output: &Result<Output>| output.as_ref().is_ok_and(|output| kills::is_kill(output.exit));
        let output = kills::retry_while(is_killed, attempt)?;
        Ok((command, output))
    }

    /// The shell command that runs it in `directory`, from the root of the sources. `args` is given the
    /// shell's word for that root.
    pub fn shown(&self, directory: &str, args: impl FnOnce(&str) -> String) -> String {
        let (name, folder) = (shell_line([&self.name]), shell_line([format!("./{directory}")]));
        match &self.launcher {
            Launcher::Local(_) if directory.is_empty() => format!("{name} {}", args(r#""$PWD""#)),
            Launcher::Local(_) => format!("(cd {folder} && {name} {})", args(r#""$OLDPWD""#)),
            Launcher::Container(container) => format!("{} {}", container.shown(directory), args(r#""$PWD""#)),
        }
    }
}
