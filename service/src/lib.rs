//! The optgym runtime: the traits that a compiler implements, the session table that turns one into a
//! [`Service`](optgym_proto::Service), the gRPC server, the process runner, and the built-in environments.
//!
//! Invariants:
//! - A session's state is its benchmark plus its log of actions and state-changing parameters.
//! - Compilers and users' programs run in child processes, all started by [`process::Command`].
//! - Nothing is computed until it is asked for, and every cache has a size limit.

// The example service is compiled into this crate too, and names it as any outside program does.
extern crate self as optgym_service;

mod cache;
mod compiler;
pub mod datasets;
pub mod envs;
#[doc(hidden)]
pub mod execution;
mod folders;
mod forecast;
#[doc(hidden)]
pub mod fuzzing;
#[doc(hidden)]
pub mod kernel;
pub mod limits;
mod metrics;
mod options;
mod panics;
mod policy;
pub mod process;
#[doc(hidden)]
pub mod reduction;
pub mod server;
mod sources;
mod table;

pub use compiler::{Answer, CompilationSession, Compiler, Effect};
#[doc(hidden)]
pub use folders::{cache_folder, install_once, replace_file};
#[doc(hidden)]
pub use forecast::{Forecast, Turn};
pub use optgym_proto as proto;
#[doc(hidden)]
pub use panics::catch_panic;
pub use policy::Permissions;
#[doc(hidden)]
pub use process::affinity::CoreClaim;
pub use process::helper::run_helper_if_asked;
pub use table::SessionTable;

/// Locks a mutex even if a panic poisoned it. Whatever a panic can leave half done is rebuilt from a log.
#[doc(hidden)]
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// The number of cores that this process may use.
pub(crate) fn cores() -> usize {
    static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}
