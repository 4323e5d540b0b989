//! Keeping a panic to the call that caused it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use optgym_proto::{Error, ErrorKind, Result};

/// Runs `work`, and turns a panic into an internal error that names `what`.
pub fn catch_panic<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::new(ErrorKind::Internal, format!("{what} panicked: {}", text.unwrap_or("no message"))))
    })
}
