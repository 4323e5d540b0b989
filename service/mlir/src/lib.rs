//! `mlir-v0`: scheduling linalg operations on tensors, with the stock MLIR.
//!
//! Actions edit a model of the schedule, and run no tool. An observation turns the model into a script of the
//! Transform dialect, which `mlir-opt` applies.
//!
//! Each part uses only those above it:
//!
//! | part | what it holds |
//! |---|---|
//! | `tools`, `dataset` | finding MLIR, and the benchmarks of any shape |
//! | `payload` | a benchmark's function, and its operations' loops |
//! | `schedule` | the actions, what each needs, the script that they make, and the prior |
//! | `build` | from a script to IR, an object and a header |
//! | `running` | checking and timing a kernel in a worker |
//! | `session`, `observations` | the episodes |

mod build;
mod dataset;
mod observations;
mod payload;
mod running;
mod schedule;
mod session;
mod tools;

use std::sync::Arc;

use optgym_proto::Result;
use optgym_runtime::datasets::Dataset;
use optgym_runtime::options::OptionReader;
use optgym_runtime::{Check, Compiler, Environment, Inputs, Permissions};

/// `mlir-v0`.
#[non_exhaustive]
pub struct MlirV0;

/// The entry of the catalogue.
pub const MLIR: MlirV0 = MlirV0;

impl Environment for MlirV0 {
    fn id(&self) -> &'static str {
        running::ID
    }

    fn summary(&self) -> &'static str {
        "schedules for MLIR's linalg operations on the CPU, on .mlir files or linalg-v0/matmul-MxNxK and its like"
    }

    fn options(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("llvm", "the major version or the prefix of the LLVM whose MLIR and clang to use"),
            ("threads", "how many threads a parallel loop has (default: one for each core)"),
            ("timeout", "the time limit of one tool, or of one measurement (default 120s)"),
        ]
    }

    fn open(&self, options: &mut OptionReader, permissions: Permissions) -> Result<Box<dyn Compiler>> {
        Ok(Box::new(Arc::new(session::Mlir::open(options, permissions)?)))
    }

    fn checks(&self) -> Vec<Check> {
        tools::checks()
    }

    fn datasets(&self) -> &'static [&'static dyn Dataset] {
        &[&dataset::Linalg]
    }

    fn default_benchmark(&self) -> Option<&'static str> {
        Some("linalg-v0/matmul-64x64x64")
    }

    fn inputs(&self) -> Option<Inputs> {
        Some(Inputs::new("a file of MLIR", &["mlir"]))
    }

    fn run_worker(&self) -> Result<()> {
        running::worker::main()
    }
}
