//! What all of optgym's environments share: the traits that one implements, the session table that turns it into a
//! [`Service`](optgym_proto::Service), the process runner, caches, limits, and running and validating programs.
//!
//! Programs depend on `optgym-service`, which re-exports the stable part of this crate. The rest is for optgym's own
//! crates.
//!
//! Invariants:
//! - Nothing here knows an environment or a toolchain's crate.
//! - A session's state is its benchmark plus its log of actions and state-changing parameters.
//! - Compilers and users' programs run in child processes, all started by [`process::Command`].
//! - Nothing is computed until it is asked for, and every cache has a size limit.

#[doc(hidden)]
pub mod cache;
mod check;
mod compiler;
pub mod datasets;
mod environment;
#[doc(hidden)]
pub mod execution;
mod folders;
mod forecast;
#[doc(hidden)]
pub mod kernel;
pub mod limits;
#[doc(hidden)]
pub mod metrics;
mod observations;
#[doc(hidden)]
pub mod options;
mod panics;
mod policy;
pub mod process;
#[doc(hidden)]
pub mod reduction;
#[doc(hidden)]
pub mod sources;
mod store;
mod table;
mod threads;
mod validator;

pub use check::Check;
#[doc(hidden)]
pub use compiler::SharedCompiler;
pub use compiler::{Answer, CompilationSession, Compiler, Effect};
#[doc(hidden)]
pub use environment::Catalogue;
pub use environment::{Environment, Inputs};
#[doc(hidden)]
pub use folders::{cache_folder, install_once, read_pem, replace_file};
#[doc(hidden)]
pub use forecast::{Forecast, Turn};
#[doc(hidden)]
pub use observations::Observations;
#[doc(hidden)]
pub use panics::catch_panic;
pub use policy::Permissions;
#[doc(hidden)]
pub use process::affinity::CoreClaim;
pub use table::SessionTable;
#[doc(hidden)]
pub use threads::{cores, lock};
pub use validator::Validator;
