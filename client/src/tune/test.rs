//! The user's own test of an artifact.

use std::time::Duration;

use optgym_proto::{Exit, Result};
use optgym_service::process::{Output, Scratch};

use super::project::failure;
use super::script::Script;
use crate::linked::unit::TOOL_LIMIT;

/// A candidate fails if it takes this many times as long as the stock artifact, and this much more.
const PATIENCE: (u32, Duration) = (10, Duration::from_secs(10));
/// The same for the control, which may well hang.
const PATIENCE_WITH_TRAPS: (u32, Duration) = (3, Duration::from_secs(2));
/// The search goes on for at least this many times as long as the test takes, between two runs of that.
pub const SEARCH_FOR_A_TEST: u32 = 8;

pub struct Test<'a> {
    script: Script<'a>,
    /// How long it took on the stock artifact.
    pub time: Option<Duration>,
}

impl<'a> Test<'a> {
    pub fn new(script: Script<'a>) -> Self {
        Self { script, time: None }
    }

    fn limit(&self, (times, more): (u32, Duration)) -> Duration {
        self.time.map_or(TOOL_LIMIT, |time| time * times + more)
    }

    /// Whether it is too slow to be run again, after this long a search since it last ran.
    pub fn is_too_soon(&self, since: Duration) -> bool {
        self.time.is_some_and(|time| since < time * SEARCH_FOR_A_TEST)
    }

    /// Runs it on the artifact that the build has made. `which` is for the error, such as `the stock build`.
    pub fn on_artifact(&self, which: &str) -> Result<Duration> {
        let shell = self.script.shell(self.script.artifact, self.limit(PATIENCE))?;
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
        let limit = self.limit(patience);
        self.script.with_candidate(file, &Scratch::new()?, |path| self.script.shell(path, limit)?.output())
    }
}
