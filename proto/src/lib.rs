//! What the client and the service of optgym both speak: spaces, values, benchmarks, errors, and the
//! [`Service`] interface that every transport implements.
//!
//! Invariants:
//! - Protobuf types appear only in the `wire` module. Everything else is plain Rust.
//! - Nothing here starts a process or reads a file.

mod benchmark;
pub mod bundle;
mod description;
mod error;
mod hints;
mod members;
mod registry;
mod rewrite;
mod service;
mod space;
#[cfg(test)]
mod tests;
mod value;
pub mod wire;

pub use benchmark::{Command, Digest, DynamicConfig, Program};
pub use description::{
    ActionSpace, Baseline, Description, Formula, Goal, Objective, ObservationSpace, Options, RewardSpace,
    Roles, Verdict, position_by_name,
};
pub use error::{Error, ErrorKind, Exit, ProcessFailure, Result, Subject};
pub use hints::{Decisions, Hints, Lever, LeverKind, Part, Prior, Racing, Split, Targeted};
pub use registry::Registry;
pub use rewrite::Rewrite;
pub use service::{Service, SessionId, Started, Stepped, Version};
pub use space::{Bounds, Range, Sequence, Space};
pub use value::{Opaque, Value};
