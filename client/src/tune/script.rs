//! A user's line for the shell, which tests or times an artifact.

use std::path::Path;
use std::time::Duration;

use optgym_proto::Result;
use optgym_service::process::{Command, Scratch, shell_line};

use super::swap::{Swap, write_like};
use crate::benchmark::paths::utf8;

#[derive(Clone, Copy)]
pub struct Script<'a> {
    pub line: &'a str,
    pub directory: &'a Path,
    pub artifact: &'a Path,
}

impl Script<'_> {
    /// For the artifact at `path`.
    pub fn shell(&self, path: &Path, limit: Duration) -> Result<Command> {
        let quoted = shell_line([utf8(path)?]);
        let forms = ["\"./{}\"", "\"{}\"", "'{}'", "./{}"];
        let line = forms.iter().fold(self.line.to_owned(), |line, form| line.replace(form, "{}"));
        let shell = Command::new("/bin/sh").arg("-c").arg(line.replace("{}", &quoted));
        Ok(shell.current_dir(self.directory).timeout(limit).memory_limit(None))
    }

    /// Puts a candidate where the line will find it, in `folder` or in the artifact's place, and gives `run` its path.
    pub fn with_candidate<T>(
        &self,
        file: &[u8],
        folder: &Scratch,
        run: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        if !self.line.contains("{}") {
            let _swap = Swap::new(self.artifact, file)?;
            return run(self.artifact);
        }
        let path = folder.path().join(self.artifact.file_name().unwrap_or_default());
        // A new file gets other pages of memory, so no candidate keeps a lucky place in the caches.
        let _ = std::fs::remove_file(&path);
        write_like(&path, file, self.artifact)?;
        run(&path)
    }
}
