//! The benchmarks that a service can make by itself, so that a client with only the stubs can name them.

mod builtin;
mod csmith;
mod dataset;

#[doc(hidden)]
pub use self::builtin::pick;
pub use self::csmith::CSMITH;
pub use self::dataset::{Dataset, seed};
#[doc(hidden)]
pub use self::dataset::{GENERATOR_TIME, split};

/// Those of C and C++, which belong to no one toolchain.
pub(crate) const SHARED: &[&dyn Dataset] = &[&builtin::PROGRAMS, &builtin::LOOPS, &csmith::Csmith];
