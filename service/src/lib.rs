//! optgym's environments, and what it takes to add one.
//!
//! An environment is an [`Environment`] that opens a [`Compiler`], which starts a [`CompilationSession`] for each
//! episode. [`envs`] is the catalogue of them. A [`SessionTable`] makes a compiler a
//! [`Service`](optgym_proto::Service), which a client calls directly or through a `server`.
//!
//! Each toolchain's environments are a crate of their own, behind a feature that is on by default: `llvm`, `gcc`,
//! `gpu`, `mlir` and `example`. The feature `server` is for serving over gRPC.

pub mod datasets;
pub mod envs;
#[doc(hidden)]
pub mod fuzzing;

pub use optgym_proto as proto;
#[doc(inline)]
pub use optgym_runtime::cache::Cache;
#[doc(inline)]
pub use optgym_runtime::options::OptionReader;
#[doc(inline)]
pub use optgym_runtime::{
    Answer, CompilationSession, Compiler, Effect, Environment, Inputs, Permissions, Validator, limits,
    process,
};
#[doc(hidden)]
pub use optgym_runtime::{
    CoreClaim, Forecast, Turn, cache_folder, catch_panic, execution, install_once, kernel, lock, replace_file,
};
#[cfg(feature = "server")]
#[doc(inline)]
pub use optgym_server as server;

/// A benchmark's files, laid out for a compiler.
pub mod sources {
    #[doc(inline)]
    pub use optgym_runtime::sources::{argument, bundle_of, directory, unpack};
}

#[doc(hidden)]
pub mod reduction {
    pub use optgym_runtime::reduction::*;

    pub use crate::envs::reducers;
}

/// The sessions of one compiler. Call it directly, or put it behind a server.
pub type SessionTable = optgym_runtime::SessionTable<envs::Registered>;

/// Lets this executable be its own helper process, so that it needs no `optgym` command beside it.
///
/// Call it first thing in `main`, after [registering](envs::register) any environments of your own. It returns at
/// once, unless optgym started this process as a helper.
pub fn run_helper_if_asked() {
    process::helper::run_if_asked(|id| envs::find(id)?.0.run_worker());
}
