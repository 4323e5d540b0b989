//! Putting a file of the user's aside for a while.

use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use optgym_proto::{Error, Result};

/// It waits for the end of its input, which comes when this process ends in any way.
const GUARD: &str = r#"trap '' HUP INT TERM; read -r _; [ ! -e "$1" ] || mv -f -- "$1" "$2""#;

/// Puts the file back when it is dropped, with its times, and even if this process is killed.
pub struct Swap {
    kept: PathBuf,
    /// Unlike every other child it has no supervisor, since it must outlive this process by a moment.
    guard: Child,
}

impl Swap {
    /// Gives the file at `path` other contents, and the same permissions.
    pub fn new(path: &Path, contents: &[u8]) -> Result<Self> {
        let swap = Self::away(path)?;
        write_like(path, contents, &swap.kept).map(|()| swap)
    }

    /// Leaves nothing at `path`.
    pub fn away(path: &Path) -> Result<Self> {
        use std::os::unix::process::CommandExt;
        let failed = |error| Error::io(format!("cannot put {} aside", path.display()), error);
        let kept =
            path.with_file_name(format!(".{}.optgym-kept", path.file_name().unwrap_or_default().display()));
        let mut shell = std::process::Command::new("/bin/sh");
        let shell = shell.args(["-c", GUARD, "optgym"]).args([&kept, path]).process_group(0);
        let guard = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(failed)?;
        let swap = Self { kept, guard };
        std::fs::rename(path, &swap.kept).map_err(failed).map(|()| swap)
    }

    /// Lets the present file stay.
    pub fn keep(self) -> Result<()> {
        std::fs::remove_file(&self.kept).map_err(|error| Error::io(self.kept.display(), error))
    }
}

impl Drop for Swap {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.guard.wait();
    }
}

/// Writes a file with the permissions of another.
pub fn write_like(path: &Path, contents: &[u8], model: &Path) -> Result<()> {
    let written = std::fs::write(path, contents)
        .and_then(|()| std::fs::set_permissions(path, model.metadata()?.permissions()));
    written.map_err(|error| Error::io(path.display(), error))
}
