//! What the GPU environments share: a driver, a run of a kernel, and how that can end. A kernel with no manifest
//! gets a [`Spec`] that is [`generated`] for it.

pub(crate) mod driver;
pub(crate) mod generated;
mod outcome;
pub(crate) mod run;
pub(crate) mod source;

pub(crate) use optgym_runtime::kernel::*;
pub(crate) use outcome::Outcome;

/// What the environments call their inputs.
pub(crate) const KIND: &str = "a GPU kernel";
/// The file that makes a folder a Taichi module. In such a module's bundle it is the one unit's source.
pub(crate) const TAICHI_METADATA: &str = "metadata.json";
