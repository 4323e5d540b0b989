//! BOLT, which lays out the code of a linked artifact again by a profile of its own.

use std::path::{Path, PathBuf};

use optgym_proto::{Error, ErrorKind, Result};
use optgym_service::process::{Command, Scratch};

use super::{Training, files_in};
use crate::linked::unit::tool;

/// Its word among the choices for the link.
pub const WORD: &str = "bolt";
/// Its file among the profiles. In this form, it is matched to the code as far as that goes after an edit.
pub const PROFILE: &str = "bolt.yaml";
pub(super) const LINK_FLAG: &str = "-Wl,--emit-relocs";
pub(super) const GIVES_UP: &str = "GNU strip, which breaks what BOLT has rewritten, and builds without BOLT";
const LAYOUT: [&str; 6] = [
    "-infer-stale-profile",
    "-reorder-blocks=ext-tsp",
    "-reorder-functions=cdsort",
    "-split-functions",
    "-split-all-cold",
    "-no-huge-pages",
];

pub(super) struct Bolt(PathBuf);

impl Bolt {
    pub fn find() -> Result<Self> {
        let names = (18..=22).rev().map(|major| format!("llvm-bolt-{major}")).chain(["llvm-bolt".into()]);
        // It looks for its run-time library beside its own file.
        let found = names.filter_map(|name| which::which(name).ok()?.canonicalize().ok()).next();
        found.map(Self).ok_or_else(|| Error::new(ErrorKind::ToolMissing, "llvm-bolt is not installed"))
    }

    /// Runs it on `file`, and returns what it writes.
    fn run(&self, file: &[u8], with: impl FnOnce(Command) -> Command) -> Result<Vec<u8>> {
        let folder = Scratch::new()?;
        folder.write("in", file)?;
        with(tool(&self.0, folder.path()).args(["in", "-o", "out"])).run()?;
        folder.read("out")
    }

    /// Puts the profile of `file` among the `profiles`.
    pub fn train(&self, file: &[u8], profiles: &Path, run: Training<'_>) -> Result<()> {
        let counts = Scratch::new()?;
        let instrumented = self.run(file, |bolt| {
            let bolt =
                bolt.args(["-instrument", "-instrumentation-file-append-pid", "-instrumentation-file"]);
            bolt.arg(counts.path().join("run"))
        })?;
        run(&instrumented, &[])?;
        let merge = tool(&self.0.with_file_name("merge-fdata"), counts.path()).args(files_in(counts.path())?);
        let merged = counts.write("all.fdata", merge.run()?.stdout)?;
        self.run(file, |bolt| bolt.arg("-data").arg(merged).arg("-w").arg(profiles.join(PROFILE))).map(drop)
    }

    pub fn rewrite(&self, file: &[u8], profiles: &Path, has_debug_information: bool) -> Result<Vec<u8>> {
        let debug = has_debug_information.then_some("-update-debug-sections");
        self.run(file, |bolt| bolt.args(LAYOUT).args(debug).arg("-data").arg(profiles.join(PROFILE)))
    }
}
