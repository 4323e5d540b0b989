//! What the service asks of a worker, and what comes back.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use optgym_runtime::process::Request;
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
pub(super) struct ListDevices;

impl Request for ListDevices {
    const NAME: &'static str = "list devices";
    type Reply = Vec<Device>;
}

#[derive(Serialize, Deserialize)]
pub(super) struct ListParameters {
    pub build: Build,
    /// The name of the kernel, unless it is the only one.
    pub kernel: Option<String>,
}

impl Request for ListParameters {
    const NAME: &'static str = "list parameters";
    type Reply = Vec<Parameter>;
}

#[derive(Serialize, Deserialize)]
pub(super) struct RunKernel<'a> {
    pub build: Build,
    pub launch: Cow<'a, Launch>,
    /// It takes the place of the launch's own.
    pub grid: Grid,
    /// The time limit of each launch.
    pub limit: Duration,
}

impl Request for RunKernel<'_> {
    const NAME: &'static str = "run kernel";
    type Reply = Measured;
}
