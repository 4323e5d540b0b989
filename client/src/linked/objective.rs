//! What an artifact is tuned for, and what may be given up for that.

use std::fmt;
use std::str::FromStr;

use optgym_proto::Error;
use serde::{Deserialize, Serialize};

/// What to make better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Objective {
    /// The artifact's loaded bytes.
    #[default]
    Size,
    /// The time that its workloads take.
    Speed,
}

impl fmt::Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Size { "size" } else { "speed" })
    }
}

impl FromStr for Objective {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = [Self::Size, Self::Speed].into_iter().find(|each| each.to_string() == name);
        found.ok_or_else(|| Error::invalid(format!("the objective is size or speed, and not {name:?}")))
    }
}

/// A way to be faster that gives something up, and is only advice unless it is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Allowance {
    /// Instructions that this machine has, and older ones lack.
    NewerCpu,
    /// Floating point that is rearranged, and assumed to be finite.
    FastMath,
    /// Rewriting by BOLT, after which GNU `strip` breaks the artifact.
    Bolt,
}

impl Allowance {
    /// Such as `newer-cpu`.
    pub fn name(self) -> &'static str {
        match self {
            Self::NewerCpu => "newer-cpu",
            Self::FastMath => "fast-math",
            Self::Bolt => "bolt",
        }
    }
}

impl FromStr for Allowance {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = [Self::NewerCpu, Self::FastMath, Self::Bolt].into_iter().find(|each| each.name() == name);
        found.ok_or_else(|| {
            Error::invalid(format!("newer-cpu, fast-math and bolt can be allowed, and not {name:?}"))
        })
    }
}
