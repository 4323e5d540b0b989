//! Running a build's compiler command as it was given.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Duration;

use optgym_proto::{Error, Exit, Result};
use optgym_service::process::Command;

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

#[derive(Clone, Debug)]
pub(super) struct Given {
    /// Such as `ccache`. It runs only this command, and none of optgym's.
    pub launcher: Option<OsString>,
    pub compiler: PathBuf,
    pub args: Vec<OsString>,
}

impl Given {
    pub fn with_flags(&self, flags: impl IntoIterator<Item = String>) -> Self {
        Self {
            args: self.args.iter().cloned().chain(flags.into_iter().map(Into::into)).collect(),
            ..self.clone()
        }
    }

    /// The program to start, and the compiler's name if that comes after it.
    fn start(&self) -> (&std::ffi::OsStr, Option<&PathBuf>) {
        self.launcher
            .as_deref()
            .map_or((self.compiler.as_os_str(), None), |launcher| (launcher, Some(&self.compiler)))
    }

    /// This process becomes the compiler. It returns only if that cannot be run.
    pub fn hand_over(&self) -> Error {
        let (program, compiler) = self.start();
        let error = std::process::Command::new(program).args(compiler).args(&self.args).exec();
        Error::io(format!("cannot run {}", program.display()), error)
    }

    pub fn command(&self) -> Command {
        // The compiler writes to a pipe, and cannot see the terminal. The build's own choice comes later, and wins.
        let has_colour = std::io::stderr().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty())
            && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let (colour, (program, compiler)) =
            (has_colour.then_some("-fdiagnostics-color=always"), self.start());
        let command = Command::new(program).timeout(Duration::from_secs(7 * 24 * 3600)).memory_limit(None);
        command.args(compiler).args(colour).args(&self.args)
    }

    pub fn run(&self) -> Result<Finished> {
        let output = self.command().output()?;
        let status = match output.exit {
            Exit::Code(code) => code as u8,
            Exit::Signal(signal) => 128 + signal as u8,
            _ => 1,
        };
        Ok(Finished { status, stdout: output.stdout, stderr: output.stderr })
    }
}
