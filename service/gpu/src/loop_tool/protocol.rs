//! What the service and a worker say to each other.

use optgym_proto::Result;
use optgym_runtime::process::Request;
use serde::{Deserialize, Serialize};

/// The greeting. The reply is the device's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Target {
    Cpu,
    /// The GPU with this number.
    Cuda(i32),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Kernel {
    /// A shared library for the CPU, or PTX.
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    pub threads: usize,
    pub elements: usize,
}

/// Runs a kernel once. The reply is what is wrong with the result, if anything.
#[derive(Serialize, Deserialize)]
pub(super) struct CheckKernel(pub Kernel);

impl Request for CheckKernel {
    const NAME: &'static str = "check";
    type Reply = Result<Option<String>>;
}

/// The reply is the seconds of one run. A wrong result is an error.
#[derive(Serialize, Deserialize)]
pub(super) struct TimeKernel(pub Kernel);

impl Request for TimeKernel {
    const NAME: &'static str = "time";
    type Reply = Result<f64>;
}

/// The reply is the seconds that the device takes to copy this many elements.
#[derive(Serialize, Deserialize)]
pub(super) struct TimeCopy(pub usize);

impl Request for TimeCopy {
    const NAME: &'static str = "time copy";
    type Reply = Result<f64>;
}
