//! What the service and a worker say to each other. Every reply is a `Result`.

use serde::{Deserialize, Serialize};

/// The first message. The reply is the device's name.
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

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Runs it once. The reply is what is wrong with the result, an `Option<String>`.
    Check(Kernel),
    /// The reply is the seconds of one run. A wrong result is an error.
    Time(Kernel),
    /// The reply is the seconds that the device takes to copy this many elements.
    TimeCopy(usize),
}
