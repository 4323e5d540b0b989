//! `optgym._native`: the Rust client as Python objects. The package in `python/optgym` is its only user.
//!
//! Invariants:
//! - This crate converts values and errors. Rewards, wrappers and search are the client's.
//! - Whatever may wait for a compiler, a server or a disk releases the GIL, through [`calls::blocking`]
//!   or, for a drop, [`calls::Detached`].
//! - A user's Python code is called only through [`calls::calling`], on whichever thread needs it.

mod benchmarks;
mod calls;
mod convert;
mod describe;
mod env;
mod extension;
mod inbound;
mod policy;
mod search;
mod session;
mod strategy;
mod tune;
mod vector;

use std::ffi::OsString;
use std::process::ExitCode;

use pyo3::prelude::*;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The id of every environment, whether or not its tools are installed.
#[pyfunction]
fn environments() -> Vec<&'static str> {
    optgym_service::envs::all().iter().map(|env| env.id()).collect()
}

/// The benchmark that an environment starts on where none is named, and whether its actions follow the benchmark.
#[pyfunction]
fn start_of(env: &str) -> (Option<&'static str>, bool) {
    let known = optgym_service::envs::find(env);
    known.map_or((None, false), |env| (env.default_benchmark(), env.actions_follow_benchmark()))
}

/// The names of the elements of `Autophase`, and of `InstCount`.
#[pyfunction]
fn feature_names() -> (Vec<String>, Vec<String>) {
    optgym_service::envs::feature_names()
}

/// The compiler in Python that the command's arguments name.
#[pyfunction]
fn python_environment(words: Vec<OsString>) -> Option<String> {
    optgym_cli::python_environment(&words).map(String::from)
}

/// Runs the `optgym` command here, where it finds the compilers that Python has registered.
#[pyfunction]
fn run_command(py: Python<'_>, words: Vec<OsString>) -> u8 {
    exit_status(py.detach(|| optgym_cli::run_with(&words)))
}

fn exit_status(code: ExitCode) -> u8 {
    (0..=u8::MAX).find(|&number| ExitCode::from(number) == code).unwrap_or(u8::MAX)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let level = std::env::var("OPTGYM_LOG").ok().and_then(|level| level.parse().ok());
    let _ = tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
        .with(Targets::new().with_target("optgym", level.unwrap_or(LevelFilter::WARN)))
        .try_init();

    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("DEFAULT_ENV", optgym_service::envs::DEFAULT)?;
    module.add_class::<benchmarks::Benchmark>()?;
    module.add_class::<benchmarks::Cycle>()?;
    module.add_class::<benchmarks::Dataset>()?;
    module.add_class::<env::Env>()?;
    module.add_class::<extension::Episode>()?;
    module.add_class::<policy::Policy>()?;
    module.add_class::<vector::Vector>()?;
    module.add_function(wrap_pyfunction!(environments, module)?)?;
    module.add_function(wrap_pyfunction!(start_of, module)?)?;
    module.add_function(wrap_pyfunction!(feature_names, module)?)?;
    module.add_function(wrap_pyfunction!(python_environment, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.add_function(wrap_pyfunction!(calls::set_deadline, module)?)?;
    module.add_function(wrap_pyfunction!(session::register, module)?)?;
    module.add_function(wrap_pyfunction!(policy::result_of, module)?)?;
    module.add_function(wrap_pyfunction!(policy::add_to_recipe, module)?)?;
    module.add_function(wrap_pyfunction!(tune::tune, module)?)?;
    module.add_function(wrap_pyfunction!(search::search, module)?)?;
    module.add_function(wrap_pyfunction!(search::is_measured, module)?)?;
    module.add_function(wrap_pyfunction!(search::saving, module)?)?;
    module.add_function(wrap_pyfunction!(search::replay, module)?)?;
    module.add_function(wrap_pyfunction!(search::load_results, module)?)
}

/// The `main` of the executable that `link-both` makes.
#[cfg(feature = "command")]
#[unsafe(no_mangle)]
extern "C" fn optgym_main() -> std::ffi::c_int {
    // SAFETY: ignoring a signal installs no handler. Rust's own start-up code, which is passed by, does the same.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    std::process::exit(std::panic::catch_unwind(optgym_cli::main).map_or(101, exit_status).into())
}
