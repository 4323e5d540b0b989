//! The benchmarks that a service can make by itself, so that a client with only the stubs can name them.

mod builtin;
pub(crate) mod store;

use optgym_proto::Result;
use optgym_proto::bundle::Bundle;

pub use builtin::builtin_names;

/// The benchmark called `name`, such as `builtin-v0/json`, or `None` if its dataset is not one of these.
pub fn make(name: &str) -> Option<Result<Bundle>> {
    let (dataset, member) = name.split_once('/')?;
    builtin::make(dataset, member)
}
