//! Reinforcement-learning and autotuning environments for real compilers.
//!
//! ```no_run
//! use optgym::Env;
//!
//! # fn main() -> optgym::Result<()> {
//! let mut env = optgym::make("llvm-v0").observation("Autophase").reward("IrInstructionCountOz").build()?;
//! env.reset_to("builtin-v0/json")?;
//! let step = env.step("-sroa")?;
//! println!("{} of the way to -Oz", step.reward);
//! let ir: String = env.fork()?.observe_as("Ir")?;
//! # Ok(())
//! # }
//! ```
//!
//! Each toolchain's environments are behind a feature that is on by default: `llvm`, `gcc`, `gpu` and `example`.
//! A program that only [`connect`]s to servers needs just `grpc`.
//!
//! Invariants:
//! - Nothing here knows an environment by name. It works from the service's [`Description`].
//! - Rewards are computed here, from observations. They never cross the wire.
//! - Files are read here, and reach the service as bytes.

pub mod agents;
#[cfg_attr(not(feature = "llvm"), allow(dead_code, reason = "only recipes use some of it"))]
mod benchmark;
pub mod conformance;
mod datasets;
mod env;
mod files;
mod flips;
mod grpc;
#[cfg(feature = "llvm")]
mod linked;
mod page;
#[cfg_attr(not(feature = "llvm"), allow(dead_code, reason = "only recipes use some of it"))]
mod policy;
#[cfg_attr(not(feature = "llvm"), allow(dead_code))]
mod racing;
#[cfg(feature = "llvm")]
pub mod recipe;
pub mod reduce;
pub mod search;
pub mod suite;
mod text;
mod threads;
#[cfg(feature = "llvm")]
pub mod tune;
pub mod vector;
pub mod wrappers;

#[doc(hidden)]
pub use benchmark::fuzzing;
pub use benchmark::{Benchmark, IntoBenchmark, LoadOptions, RunOptions};
pub use datasets::{Dataset, InstallOptions, Split};
pub use env::{
    AsyncEnv, Checkpoint, CompilerEnv, Env, EnvBuilder, LogEntry, Query, Score, Step, connect, make,
};
pub use optgym_proto as proto;
pub use optgym_proto::bundle::Profile;
pub use optgym_proto::{
    ActionSpace, Description, Error, ErrorKind, Goal, Options, Result, Space, Subject, Value, Verdict,
};
pub use optgym_service::process::interrupt::interruptible;
pub use optgym_service::{limits, run_helper_if_asked};
pub use policy::Policy;
pub use vector::VecEnv;

/// The manual's examples are tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/reference/rust.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
