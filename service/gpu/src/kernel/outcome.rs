//! The ways in which a run of a kernel ends.

use std::fmt;

use optgym_proto::{Error, ErrorKind, Exit, ObservationSpace, Space, Value, Verdict};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Pass,
    /// The driver's compiler refused the kernel.
    BuildFailure,
    /// The driver refused the arguments or the grid.
    LaunchFailure,
    /// The process that held the driver died, or the device faulted.
    Crash,
    Timeout,
    WrongOutput,
}

impl Outcome {
    /// The outcome of a worker that ended without a report.
    pub fn of_exit(exit: Exit) -> Self {
        if exit == Exit::TimedOut { Self::Timeout } else { Self::Crash }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::BuildFailure => "build_failure",
            Self::LaunchFailure => "launch_failure",
            Self::Crash => "crash",
            Self::Timeout => "timeout",
            Self::WrongOutput => "wrong_output",
        }
    }

    pub fn verdict(self, detail: &str) -> Verdict {
        if self == Self::Pass { Verdict::Passed } else { Verdict::Failed(format!("{self}: {detail}")) }
    }

    /// Nothing for a pass. Otherwise the error to give in place of a measurement.
    pub fn require_pass(self, detail: &str) -> Result<(), Error> {
        let kind = match self {
            Self::Pass => return Ok(()),
            Self::BuildFailure | Self::LaunchFailure | Self::WrongOutput => ErrorKind::CommandFailed,
            Self::Crash => ErrorKind::Crashed,
            Self::Timeout => ErrorKind::Timeout,
        };
        Err(Error::new(kind, format!("{self}: {detail}")))
    }

    /// The observation `outcome`, whose values are [names](Self::name).
    pub fn observation_space() -> ObservationSpace {
        ObservationSpace::new("outcome", Space::TEXT, "").nondeterministic().platform_dependent()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name().replace('_', " "))
    }
}

impl From<Outcome> for Value {
    fn from(outcome: Outcome) -> Self {
        outcome.name().into()
    }
}
