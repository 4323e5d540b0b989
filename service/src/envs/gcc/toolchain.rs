//! Which GCC, and running it here or in a container.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use optgym_proto::{Digest, Error, ErrorKind, Exit, Result};

use crate::process::{Command, Output, Scratch, expose_toolchain, shell_line};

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
}

enum Launcher {
    Local(PathBuf),
    Docker { client: PathBuf, image: String },
}

/// One run of GCC.
pub(super) struct Job<'a> {
    pub args: Vec<String>,
    /// Takes its products and temporary files.
    pub scratch: &'a Scratch,
    /// The root of the sources and the folder in it to run in. Without it, GCC runs in `scratch`.
    pub sources: Option<(&'a Path, &'a str)>,
    pub timeout: Duration,
}

impl<'a> Job<'a> {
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
            Some(image) => Launcher::Docker {
                client: locate("docker", "A compiler named docker:IMAGE needs it")?,
                image: image.into(),
            },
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
        Self { name, launcher, memory_limit: 4 << 30, version, target, identity }.identified()
    }

    /// Asks the compiler what it is, since its name says nothing: `cc` may be GCC, and `gcc` may be clang.
    fn identified(mut self) -> Result<Self> {
        let said = self.run(&Job::new(["-v"], &Scratch::new()?, FIRST_RUN_TIMEOUT));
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
            Launcher::Docker { client, image } => {
                docker(client).args(["image", "inspect", "--format", "{{.Id}}", image]).run()?.stdout
            }
        };
        (self.version, self.target) = (version.into(), target.into());
        self.identity = Digest::of([said.as_bytes(), &build]);
        Ok(self)
    }

    pub fn is_in_container(&self) -> bool {
        matches!(self.launcher, Launcher::Docker { .. })
    }

    /// Runs it. Any end but success is an error.
    pub fn run(&self, job: &Job) -> Result<Output> {
        let (mut command, mut output) = self.attempt(job)?;
        // The driver reports a part of itself that was killed from outside as it does a crash.
        if output.exit == INTERNAL_COMPILER_ERROR {
            (command, output) = self.attempt(job)?;
        }
        match output.exit {
            Exit::Code(0) => Ok(output),
            INTERNAL_COMPILER_ERROR => Err(command.failure(&output).with_kind(ErrorKind::Crashed)),
            _ => Err(command.failure(&output)),
        }
    }

    /// Runs it, and reports how it ended.
    pub fn output(&self, job: &Job) -> Result<Output> {
        self.attempt(job).map(|(_, output)| output)
    }

    fn attempt(&self, job: &Job) -> Result<(Command, Output)> {
        let scratch = job.scratch.path();
        let directory = match job.sources {
            Some((root, folder)) if !folder.is_empty() => root.join(folder),
            Some((root, _)) => root.to_owned(),
            None => scratch.to_owned(),
        };
        // A scratch folder's name is unique among the jobs that are running.
        let container = scratch.file_name().unwrap_or_default();
        let command = match &self.launcher {
            Launcher::Local(path) => Command::new(path)
                .reading(job.sources.map_or(scratch, |(root, _)| root))
                .within(job.scratch)
                .current_dir(&directory)
                .env("PWD", &directory)
                .memory_limit(Some(self.memory_limit)),
            Launcher::Docker { client, image } => {
                let (user, group) =
                    (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
                let folders = job.sources.iter().map(|(root, _)| *root).chain([scratch]);
                docker(client)
                    .args(["run", "--rm", "--network=none", "--env=LC_ALL=C", "--name"])
                    .arg(container)
                    .arg(format!("--user={user}:{group}"))
                    .arg(format!("--memory={}", self.memory_limit))
                    // This ends a compiler that hangs even if nothing is left to remove its container.
                    .arg(format!("--ulimit=cpu={}", job.timeout.as_secs() + 2))
                    .args(folders.map(|folder| format!("--volume={0}:{0}", folder.display())))
                    .arg(format!("--workdir={}", directory.display()))
                    .args([image, "gcc"])
            }
        };
        // Otherwise the driver reports a crash as it does an error in the source.
        let command = command.arg("-pass-exit-codes").args(&job.args).timeout(job.timeout);
        let output = command.output()?;
        // Killing the client leaves the container running.
        if let (Launcher::Docker { client, .. }, false) =
            (&self.launcher, matches!(output.exit, Exit::Code(_)))
        {
            let _ = docker(client).args(["rm", "--force"]).arg(container).output();
        }
        Ok((command, output))
    }

    /// The shell command that runs it in `directory`, from the root of the sources. `args` is given the
    /// shell's word for that root.
    pub fn shown(&self, directory: &str, args: impl FnOnce(&str) -> String) -> String {
        let (name, folder) = (shell_line([&self.name]), shell_line([format!("./{directory}")]));
        match &self.launcher {
            Launcher::Local(_) if directory.is_empty() => format!("{name} {}", args(r#""$PWD""#)),
            Launcher::Local(_) => format!("(cd {folder} && {name} {})", args(r#""$OLDPWD""#)),
            Launcher::Docker { image, .. } => format!(
                r#"docker run --rm --user="$(id -u):$(id -g)" --volume="$PWD:$PWD" --workdir="$PWD"/{} {} gcc {}"#,
                shell_line([if directory.is_empty() { "." } else { directory }]),
                shell_line([image]),
                args(r#""$PWD""#)
            ),
        }
    }
}

/// Go's runtime reserves more address space than it uses. The container is the sandbox.
fn docker(client: &Path) -> Command {
    Command::new(client).unconfined().memory_limit(None).timeout(Duration::from_secs(60))
}
