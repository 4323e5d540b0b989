//! Confining a command with bubblewrap, where that is installed and the kernel allows it.
//!
//! The supervisor runs inside, as the sandbox's first process. So its clock leaves out the sandbox's set-up,
//! and nothing inside can signal it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use optgym_proto::{Error, ErrorKind, Result};

use super::{Command, Scratch};

/// What a confined command can reach beyond a read-only view of the system. It has no network.
#[derive(Clone, Debug)]
pub(crate) struct Sandbox {
    bubblewrap: PathBuf,
    readable: Vec<PathBuf>,
    writable: PathBuf,
}

impl Sandbox {
    /// The path of a `bwrap` that has been seen to work here.
    pub fn available() -> Result<PathBuf> {
        static FOUND: OnceLock<Result<PathBuf>> = OnceLock::new();
        let probe = || {
            let how = "bwrap was not found. On Debian or Ubuntu: `sudo apt-get install bubblewrap`";
            let bubblewrap = which::which("bwrap").map_err(|_| Error::new(ErrorKind::ToolMissing, how))?;
            let scratch = Scratch::new()?;
            let sandbox = Self {
                bubblewrap: bubblewrap.clone(),
                readable: Vec::new(),
                writable: scratch.path().into(),
            };
            let tried = Command::new("true").sandboxed(Some(sandbox)).run();
            tried.map(|_| bubblewrap).map_err(|error| error.context("bwrap does not work here"))
        };
        let probe =
            || super::interrupt::shielded(probe).inspect_err(|error| tracing::info!(%error, "no sandbox"));
        FOUND.get_or_init(probe).clone()
    }

    /// `None` where there is no sandbox to be had. `readable` matters for folders under `/tmp`, which is empty
    /// inside.
    pub fn new(readable: &[&Path], writable: &Path) -> Option<Self> {
        let readable = readable.iter().map(|&path| path.to_owned()).collect();
        Some(Self { bubblewrap: Self::available().ok()?, readable, writable: writable.to_owned() })
    }

    /// The command line that runs `helper` inside.
    pub(super) fn around(&self, helper: &Path) -> std::io::Result<Vec<OsString>> {
        let helper = helper.canonicalize()?;
        let mut words = vec![self.bubblewrap.clone().into_os_string()];
        let fixed = "--unshare-all --die-with-parent --as-pid-1 --new-session --cap-drop ALL --ro-bind / / \
            --dev /dev --proc /proc --tmpfs /tmp --tmpfs /run";
        words.extend(fixed.split(' ').map(OsString::from));
        let read_only = self.readable.iter().chain([&helper]).map(|path| ("--ro-bind", path));
        for (how, path) in read_only.chain([("--bind", &self.writable)]) {
            words.extend([how.into(), path.into(), path.into()]);
        }
        words.push(helper.into());
        Ok(words)
    }
}
