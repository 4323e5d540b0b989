//! Writing and reading the files that optgym keeps.

use std::io::Read;
use std::path::Path;

use optgym_proto::{Error, ErrorKind, Result};
pub(crate) use optgym_service::replace_file as replace;

/// A file's bytes, if there are at most `limit`.
pub(crate) fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Error::io(path.display(), error))? as u64 > limit {
        let message = format!("{}: such a file may hold at most {} MiB", path.display(), limit >> 20);
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    Ok(bytes)
}

/// The error of a walk through a folder, with the path where it failed.
pub(crate) fn unwalkable(error: walkdir::Error) -> Error {
    let path = error.path().map_or("a folder".into(), |path| path.display().to_string());
    Error::io(path, error.into_io_error().unwrap_or_else(|| std::io::Error::other("its links form a loop")))
}

/// Refuses stored data whose format is newer than `known`. `what` is such as `the recipe`.
pub(crate) fn check_version(what: &str, found: Option<i64>, known: u32) -> Result<()> {
    match found {
        Some(found) if found > known.into() => Err(Error::unsupported(format!(
            "{what} has format {found}, and this optgym reads up to {known}; upgrade it"
        ))),
        Some(_) => Ok(()),
        None => {
            Err(Error::invalid(format!("{what} has no format_version, so it is some other kind of file")))
        }
    }
}

/// `path` with `suffix` after its whole name.
pub(crate) fn with_suffix(path: &Path, suffix: &str) -> std::path::PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Holds a folder against other optgym processes until the handle is dropped.
pub(crate) fn lock(folder: &Path) -> Result<std::fs::File> {
    let handle = std::fs::File::open(folder).map_err(|error| Error::io(folder.display(), error))?;
    // A file system without locks is still usable by one process at a time.
    let _ = handle.lock();
    Ok(handle)
}
