//! The benchmarks that a service can make by itself, so that a client with only the stubs can name them.

#[cfg(feature = "llvm")]
pub use optgym_llvm::LLVM_STRESS;
use optgym_proto::Result;
use optgym_proto::bundle::Bundle;
use optgym_runtime::Catalogue;
pub use optgym_runtime::datasets::{CSMITH, Dataset, seed};

use crate::envs::Registered;

/// Each dataset, whether all environments share it or one has brought it.
pub fn all() -> impl Iterator<Item = &'static dyn Dataset> {
    Registered::datasets()
}

/// The benchmark called `name`, such as `builtin-v0/json`, or `None` if its dataset is not one of these.
pub fn make(name: &str) -> Option<Result<Bundle>> {
    Registered::dataset_of(name).map(|(dataset, member)| dataset.make(member))
}

/// The members of an embedded dataset, in order. Empty for any other.
pub fn builtin_names(name: &str) -> Vec<&'static str> {
    all().find(|dataset| dataset.name() == name).and_then(Dataset::members).unwrap_or_default()
}
