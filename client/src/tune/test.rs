//! The user's own test of an artifact.

use std::path::Path;
use std::time::Duration;

use optgym_proto::{Exit, Result};
use optgym_service::process::{Command, Output, Scratch, shell_line};

use super::project::failure;
use super::swap::{Swap, write_like};
use crate::benchmark::paths::utf8;
use crate::linked::unit::TOOL_LIMIT;

/// A candidate fails if it takes this many times as long as the stock artifact, and this much more.
const PATIENCE: (u32, Duration) = (10, Duration::from_secs(10));
/// The same for the control, which may well hang.
const PATIENCE_WITH_TRAPS: (u32, Duration) = (3, Duration::from_secs(2));

pub struct Test<'a> {
    command: &'a str,
    directory: &'a Path,
    artifact: &'a Path,
    /// How long it took on the stock artifact.
    pub time: Option<Duration>,
}

impl<'a> Test<'a> {
    pub fn new(command: &'a str, directory: &'a Path, artifact: &'a Path) -> Self {
        Self { command, directory, artifact, time: None }
    }

    fn shell(&self, path: &Path, (times, more): (u32, Duration)) -> Result<Command> {
        let quoted = shell_line([utf8(path)?]);
        let line = ["\"./{}\"", "\"{}\"", "'{}'", "./{}"]
            .iter()
            .fold(self.command.to_owned(), |line, form| line.replace(form, "{}"));
        let limit = self.time.map_or(TOOL_LIMIT, |time| time * times + more);
        let shell = Command::new("/bin/sh").arg("-c").arg(line.replace("{}", &quoted));
        Ok(shell.current_dir(self.directory).timeout(limit).memory_limit(None))
    }

    /// Runs it on the artifact that the build has made. `which` is for the error, such as `the stock build`.
    pub fn on_artifact(&self, which: &str) -> Result<Duration> {
        let shell = self.shell(self.artifact, PATIENCE)?;
        let output = shell.output()?;
        if output.exit != Exit::Code(0) {
            return Err(failure(&format!("the test fails on {which}"), &shell, &output));
        }
        Ok(output.elapsed)
    }

    pub fn passes(&self, file: &[u8]) -> Result<bool> {
        Ok(self.on_candidate(file, PATIENCE)?.exit == Exit::Code(0))
    }

    /// The control: whether it fails on a file whose tuned code is traps.
    pub fn notices(&self, with_traps: &[u8]) -> Result<bool> {
        Ok(self.on_candidate(with_traps, PATIENCE_WITH_TRAPS)?.exit != Exit::Code(0))
    }

    fn on_candidate(&self, file: &[u8], patience: (u32, Duration)) -> Result<Output> {
        let run = |path: &Path| self.shell(path, patience)?.output();
        if !self.command.contains("{}") {
            let _swap = Swap::new(self.artifact, file)?;
            return run(self.artifact);
        }
        let folder = Scratch::new()?;
        let path = folder.path().join(self.artifact.file_name().unwrap_or_default());
        write_like(&path, file, self.artifact)?;
        run(&path)
    }
}
