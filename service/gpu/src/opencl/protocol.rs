//! What the service asks of a worker, and what comes back.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::kernel::generated::Parameter;
use crate::kernel::run::Measured;
use crate::kernel::{Grid, Launch};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Device {
    /// Its platform's position among the platforms, and its own on that.
    pub position: [usize; 2],
    pub platform: String,
    pub name: String,
    pub driver: String,
    pub is_gpu: bool,
    /// The most work items in a group.
    pub largest_group: usize,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.platform, self.name)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Build {
    pub device: Device,
    pub source: ByteBuf,
    pub options: String,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request<'a> {
    Devices,
    /// The parameters of the kernel with this name, or of the only one.
    Parameters(Build, Option<String>),
    /// The grid takes the place of the launch's own. The time limit is that of each launch.
    Run(Build, Cow<'a, Launch>, Grid, Duration),
}

/// A worker answers with the field that was asked for.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reply {
    pub devices: Vec<Device>,
    pub parameters: Vec<Parameter>,
    pub measured: Measured,
}
