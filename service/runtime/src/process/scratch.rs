//! Folders for temporary files that do not outlast their use, even if the process is killed.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once};

use optgym_proto::{Error, Result};

use super::{Owner, PerProcess};
use crate::lock;

const PREFIX: &str = "optgym-scratch-";

/// The folders in use, which are removed at exit even if nothing drops them.
static LIVE: PerProcess<Mutex<Vec<PathBuf>>> = PerProcess::new();

/// A private folder under `TMPDIR`, removed when this is dropped.
///
/// It is locked while in use. The first one that a process makes sweeps away those that nobody has locked.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    owner: Owner,
    _lock: File,
}

impl Scratch {
    /// Makes an empty folder.
    pub fn new() -> Result<Self> {
        static FIRST: Once = Once::new();
        let parent = std::path::absolute(std::env::temp_dir()).map_err(|error| Error::io("TMPDIR", error))?;
        FIRST.call_once(|| {
            sweep(&parent);
            // SAFETY: the handler takes no arguments and does not unwind.
            unsafe { libc::atexit(remove_live) };
        });
        let failed =
            |error| Error::io(format!("cannot make a scratch folder in {}", parent.display()), error);
        loop {
            let mut builder = tempfile::Builder::new();
            builder.prefix(PREFIX).permissions(fs::Permissions::from_mode(0o700));
            let path = builder.tempdir_in(&parent).map_err(failed)?.keep();
            let folder = match File::open(&path) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                opened => opened.map_err(failed)?,
            };
            // A file system without locks refuses them to sweepers too. Until the lock is held, another
            // process's sweep can take the folder, and then another is needed.
            let _ = folder.lock();
            if path.exists() {
                lock(LIVE.get()).push(path.clone());
                return Ok(Self { path, owner: Owner::this_process(), _lock: folder });
            }
        }
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file in the folder, making its parents, and returns its absolute path.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path.join(name);
        let written =
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, contents));
        written.map_err(|error| Error::io(format!("cannot write {}", path.display()), error))?;
        Ok(path)
    }

    /// Reads a file in the folder. A link that a confined command left could lead out, so none is followed.
    pub fn read(&self, name: impl AsRef<Path>) -> Result<Vec<u8>> {
        let path = self.path.join(name);
        let mut bytes = Vec::new();
        let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(&path);
        let read = file.and_then(|mut file| file.read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(|error| Error::io(format!("cannot read {}", path.display()), error))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.owner.is_this_process() {
            let _ = fs::remove_dir_all(&self.path);
            lock(LIVE.get()).retain(|path| *path != self.path);
        }
    }
}

extern "C" fn remove_live() {
    for path in lock(LIVE.get()).iter() {
        let _ = fs::remove_dir_all(path);
    }
}

fn sweep(parent: &Path) {
    let me = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == me)
            && let Ok(folder) = File::open(entry.path())
            && folder.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
