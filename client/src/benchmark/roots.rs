//! Keeping a load within the folders that an operator has given.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use optgym_proto::{Error, ErrorKind, Result};
use optgym_service::process;

use super::paths::resolved;

thread_local! {
    static ROOTS: RefCell<Option<Vec<PathBuf>>> = const { RefCell::new(None) };
}

/// While `work` runs, this thread reads a benchmark's files only under `roots`, which must be canonical. The compilers
/// that it asks about them can read there too.
pub(crate) fn within<T>(roots: &[PathBuf], work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Vec<PathBuf>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            ROOTS.set(self.0.take());
        }
    }
    let _outer = Restore(ROOTS.replace(Some(roots.into())));
    process::widened(roots, &[], work)
}

/// Fails if `path` leads elsewhere. It does so alike whether or not there is such a file.
pub(crate) fn check(path: &Path) -> Result<()> {
    ROOTS.with_borrow(|roots| {
        let Some(roots) = roots else { return Ok(()) };
        let whole = resolved(&std::path::absolute(path).map_err(|error| Error::io(path.display(), error))?);
        let real = whole.ancestors().find_map(|start| start.canonicalize().ok()).unwrap_or_default();
        if roots.iter().any(|root| real.starts_with(root)) {
            return Ok(());
        }
        let given: Vec<_> = roots.iter().map(|root| root.to_string_lossy()).collect();
        let given = if given.is_empty() { "none".into() } else { given.join(", ") };
        let message =
            format!("{} is outside the folders that this server was given: {given}", path.display());
        Err(Error::new(ErrorKind::PermissionDenied, message))
    })
}
