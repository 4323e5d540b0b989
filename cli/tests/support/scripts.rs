//! Shell scripts that stand in for a tool, to inject a fault.

use std::path::{Path, PathBuf};
use std::process::Command;

/// Writes an executable script into `folder`.
pub fn script(folder: &Path, name: &str, body: &str) -> PathBuf {
    let (text, path) = (tempfile::NamedTempFile::new().unwrap(), folder.join(name));
    std::fs::write(&text, format!("#!/bin/sh\n{body}\n")).unwrap();
    // A thread that forked while this process had the script open would keep it from being run.
    assert!(Command::new("install").arg("-D").arg(text.path()).arg(&path).status().unwrap().success());
    path
}

/// The value of `PATH` with `folder` first.
pub fn path_with(folder: &Path) -> String {
    format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())
}
