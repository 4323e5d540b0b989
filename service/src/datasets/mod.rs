//! The benchmarks that a service can make by itself, so that a client with only the stubs can name them.

mod builtin;
mod generators;
mod kernels;
pub(crate) mod store;

use optgym_proto::bundle::Bundle;
use optgym_proto::{Program, Result};

pub use self::builtin::builtin_names;
pub use self::generators::{CSMITH, LLVM_STRESS, seed};
use crate::envs::llvm::toolchain::Toolchain;

/// A name's dataset and member. CompilerGym writes the names of generated benchmarks with a scheme of their own.
fn split(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("generator://").unwrap_or(name).split_once('/')
}

/// The benchmark called `name`, such as `builtin-v0/json`, or `None` if its dataset is not one of these.
pub fn make(name: &str) -> Option<Result<Bundle>> {
    match split(name)? {
        (CSMITH, member) => Some(generators::csmith(member)),
        (LLVM_STRESS, member) => {
            Some(Toolchain::find(None).and_then(|toolchain| generators::llvm_stress(member, &toolchain)))
        }
        (dataset, member) => builtin::make(dataset, member).or_else(|| kernels::make(dataset, member)),
    }
}

/// Whether `name` is IR from `llvm-stress`, which an environment should make with its own LLVM.
pub(crate) fn depends_on_llvm(name: &str) -> bool {
    split(name).is_some_and(|(dataset, _)| dataset == LLVM_STRESS)
}

/// The benchmark that `program` only names, if [`depends_on_llvm`] holds for it.
pub(crate) fn make_with(program: &Program, toolchain: &Toolchain) -> Option<Result<Bundle>> {
    let (dataset, member) = split(program.name())?;
    (dataset == LLVM_STRESS && program.contents().is_none())
        .then(|| generators::llvm_stress(member, toolchain))
}
