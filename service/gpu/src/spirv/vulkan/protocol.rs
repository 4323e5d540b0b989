//! What the service and the worker say to each other.
//!
//! The greeting is the device that is wanted, an `Option<String>`.

use std::borrow::Cow;

use optgym_runtime::process::Request;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::kernel::Outcome;

/// Dispatches, one after another, and the memory that they work on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Workload {
    pub memory: Vec<Memory>,
    pub dispatches: Vec<Dispatch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    pub bytes: usize,
    /// What it starts each run with. The rest is zero.
    pub data: ByteBuf,
    /// `None` for a buffer.
    pub image: Option<Texels>,
    /// Whether it is read back after a run.
    pub is_fetched: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Texels {
    pub rank: usize,
    pub extent: [u32; 3],
    /// A `VkFormat`.
    pub format: i32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dispatch {
    /// A position among the shaders.
    pub shader: usize,
    pub entry: String,
    pub bindings: Vec<Bound>,
    pub push_constants: ByteBuf,
    pub local: [usize; 3],
    pub groups: [u32; 3],
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bound {
    pub set: u32,
    pub binding: u32,
    pub descriptor: Descriptor,
    /// A position in the workload's memory. A sampler has none.
    pub memory: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Descriptor {
    Storage,
    Uniform,
    StorageImage,
    SampledImage,
    Sampler,
    /// An image with its sampler.
    Texture,
}

/// Makes the workload with this key the current one. The reply says whether it is still loaded.
#[derive(Serialize, Deserialize)]
pub(super) struct Select(pub String);

impl Request for Select {
    const NAME: &'static str = "select";
    type Reply = Reply<bool>;
}

/// Builds a workload with these shaders, and makes it the current one.
#[derive(Serialize, Deserialize)]
pub(super) struct Load<'a> {
    pub key: String,
    pub workload: Cow<'a, Workload>,
    pub shaders: Vec<ByteBuf>,
    pub requirements: Requirements,
}

impl Request for Load<'_> {
    const NAME: &'static str = "load";
    type Reply = Reply<()>;
}

/// Runs the current workload. The reply is the seconds that its dispatches took.
#[derive(Serialize, Deserialize)]
pub(super) struct Execute;

impl Request for Execute {
    const NAME: &'static str = "execute";
    type Reply = Reply<f64>;
}

/// Asks what the last run left in each memory.
#[derive(Serialize, Deserialize)]
pub(super) struct Fetch;

impl Request for Fetch {
    const NAME: &'static str = "fetch";
    type Reply = Reply<Vec<ByteBuf>>;
}

/// What a workload's shaders ask of the device.
#[derive(Serialize, Deserialize)]
pub(super) struct Requirements {
    pub capabilities: Vec<u32>,
    /// The most that a work group of any dispatch shares.
    pub shared_bytes: u64,
}

pub type Reply<T> = Result<T, Failure>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub outcome: Outcome,
    pub detail: String,
}

impl Failure {
    pub fn new(outcome: Outcome, detail: impl Into<String>) -> Self {
        Self { outcome, detail: detail.into() }
    }
}
