//! What the service and its worker say to each other.

use optgym_proto::Result;
use optgym_runtime::process::Request;
use serde::{Deserialize, Serialize};

use crate::payload::Tensor;

/// Two shared libraries for one function.
#[derive(Serialize, Deserialize)]
pub(super) struct Kernel {
    #[serde(with = "serde_bytes")]
    pub scheduled: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub unscheduled: Vec<u8>,
    pub arguments: Vec<Tensor>,
    pub results: Vec<Tensor>,
}

/// Runs the kernel once. The reply is what is wrong with its results, if anything.
#[derive(Serialize, Deserialize)]
pub(super) struct Check(pub Kernel);

impl Request for Check {
    const NAME: &'static str = "check";
    type Reply = Result<Option<String>>;
}

/// The reply is the seconds of one run. A wrong result is an error.
#[derive(Serialize, Deserialize)]
pub(super) struct Time(pub Kernel);

impl Request for Time {
    const NAME: &'static str = "time";
    type Reply = Result<f64>;
}
