//! Confining a command with bubblewrap, where that is installed and the kernel allows it.
//!
//! The supervisor runs inside, as the sandbox's first process. So its clock leaves out the sandbox's set-up,
//! and nothing inside can signal it.
//!
//! After [`confine`], every command of this process is confined, unless it says that it must not be.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use optgym_proto::{Error, ErrorKind, Result};
use rustix::io::{FdFlags, fcntl_setfd};

use super::{Command, PerProcess, Scratch};
use crate::lock;

/// With most of `/usr`, this is the toolchain.
const SYSTEM: &str = "/bin /sbin /lib /lib32 /lib64 /usr/local/bin /usr/local/include /usr/local/lib \
    /usr/local/libexec /etc/alternatives /etc/ld.so.cache /etc/clang /etc/OpenCL /etc/vulkan";
/// People keep their own things in these folders of `/usr`.
const NOT_TOOLCHAIN: [&str; 4] = ["local", "src", "home", "etc"];
/// The starts of the environment variables that reach a confined command. They find tools and choose devices.
const VARIABLES: &str = "PATH= LD_LIBRARY_PATH= CUDA_ OCL_ICD_ POCL_ VK_ LP_NUM_THREADS= MESA_ \
    HIP_ ROCR_ HSA_ ROCM_ ROC_ GPU_DEVICE_ORDINAL= AMD_COMGR_";
/// Holds 1 where AppArmor keeps user namespaces from programs that have no profile, as on Ubuntu 24.04.
const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

static IS_CONFINING: AtomicBool = AtomicBool::new(false);
static EXPOSED: PerProcess<Mutex<Vec<PathBuf>>> = PerProcess::new();

thread_local! {
    static WIDER: RefCell<Sandbox> = RefCell::default();
}

/// While `work` runs, the tools that this thread starts reach these folders too. Users' programs do not.
pub fn widened<T>(readable: &[PathBuf], writable: &[PathBuf], work: impl FnOnce() -> T) -> T {
    struct Restore(Sandbox);
    impl Drop for Restore {
        fn drop(&mut self) {
            WIDER.set(std::mem::take(&mut self.0));
        }
    }
    let wider = Sandbox { readable: readable.into(), writable: writable.into(), has_devices: false };
    let _outer = Restore(WIDER.replace(wider));
    work()
}

/// What a new command can reach if it is confined.
pub(super) fn initial() -> Sandbox {
    WIDER.with_borrow(Sandbox::clone)
}

/// From now on, compilers, workers and programs see only the toolchain, the `readable` paths and their own
/// scratch folders. They have no network, and few of this process's environment variables.
///
/// It fails if there is no sandbox to be had. Call it before opening an environment.
pub fn confine(readable: &[PathBuf]) -> Result<()> {
    Sandbox::available()?;
    for path in readable {
        let absolute = path.metadata().and_then(|_| std::path::absolute(path));
        expose(&absolute.map_err(|error| Error::io(path.display(), error))?);
    }
    rocm_folders().for_each(|folder| expose_toolchain(&folder));
    IS_CONFINING.store(true, Ordering::SeqCst);
    try_out(Command::new("true"))
}

/// Runs a confined command that does nothing. An error gives bubblewrap's own words.
fn try_out(command: Command) -> Result<()> {
    let is_restricted = || std::fs::read_to_string(APPARMOR_SWITCH).is_ok_and(|switch| switch.trim() == "1");
    command.run().map(drop).map_err(|error| match is_restricted() {
        true => error
            .context("bwrap does not work here, where AppArmor must give it a profile that allows userns"),
        false => error.context("bwrap does not work here"),
    })
}

/// CUDA's driver lies among the system's libraries. AMD's packages put ROCm, and the libdrm that it loads, in `/opt`.
fn rocm_folders() -> impl Iterator<Item = PathBuf> {
    let named = ["ROCM_PATH", "HIP_PATH"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let packaged = entries("/opt", |name| name.starts_with("rocm") || name.starts_with("amdgpu"));
    let folders = packaged.into_iter().chain(named.filter(|folder| folder.is_absolute()));
    // Such a folder is often a link, and the loader knows its libraries by either path.
    folders.filter_map(|folder| Some([folder.canonicalize().ok()?, folder])).flatten()
}

pub(super) fn is_confining() -> bool {
    IS_CONFINING.load(Ordering::SeqCst)
}

fn expose(path: &Path) {
    let mut exposed = lock(EXPOSED.get());
    if !exposed.iter().any(|known| path.starts_with(known)) {
        exposed.push(path.to_owned());
    }
}

/// Lets confined commands read a toolchain that the operator has chosen, unless much else lies there too.
pub fn expose_toolchain(prefix: &Path) {
    let home = std::env::home_dir().unwrap_or_default();
    let is_shared = home.join(".local").starts_with(prefix) || Path::new("/usr/local").starts_with(prefix);
    if !is_shared && prefix.join("lib").is_dir() && !prefix.starts_with("/usr/lib") {
        expose(prefix);
    }
}

/// What a confined command can reach beyond a read-only view of the system, or after [`confine`], of the
/// toolchain. It has no network.
#[derive(Clone, Debug, Default)]
pub struct Sandbox {
    pub(super) readable: Vec<PathBuf>,
    pub(super) writable: Vec<PathBuf>,
    /// Whether it can reach the GPUs.
    pub(super) has_devices: bool,
}

impl Sandbox {
    /// The path of a `bwrap` that has been seen to work here.
    pub fn available() -> Result<PathBuf> {
        static FOUND: OnceLock<Result<PathBuf>> = OnceLock::new();
        if let Some(found) = FOUND.get() {
            return found.clone();
        }
        let probe = || {
            let (bubblewrap, scratch) = (bubblewrap()?, Scratch::new()?);
            let sandbox = Self { writable: vec![scratch.path().into()], ..Self::default() };
            try_out(Command::new("true").sandboxed(Some(sandbox))).map(|()| bubblewrap)
        };
        match super::interrupt::shielded(probe) {
            Err(error) if super::kills::was_killed(&error) => Err(error),
            found => FOUND.get_or_init(|| found).clone(),
        }
    }

    /// `None` where there is no sandbox to be had. The first time, a warning says why.
    pub fn new(readable: &[&Path], writable: &Path) -> Option<Self> {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        match Self::available() {
            Err(error) if !super::kills::was_killed(&error) => {
                if !HAS_WARNED.swap(true, Ordering::Relaxed) {
                    let why = error.message();
                    tracing::warn!("programs run outside the sandbox, as with the option run=direct: {why}");
                }
                None
            }
            _ => {
                let readable = readable.iter().map(|&path| path.to_owned()).collect();
                Some(Self { readable, writable: vec![writable.into()], has_devices: false })
            }
        }
    }

    /// The command that runs `helper` inside.
    pub(super) fn around(&self, helper: &Path, is_daemon: bool) -> Result<std::process::Command> {
        let on_disk = helper.canonicalize().ok();
        let mut command = std::process::Command::new(bubblewrap()?);
        command.args("--unshare-ipc --unshare-net --unshare-uts --unshare-cgroup-try".split(' '));
        command.args(["--new-session", "--cap-drop", "ALL"]);
        // A daemon outlives the thread that starts it. One that forks tells the service the pids of its forks,
        // which must mean the same on both sides.
        command.args((!is_daemon).then_some("--die-with-parent"));
        if !is_daemon || self.has_devices {
            command.args(["--unshare-pid", "--as-pid-1"]);
        }
        if is_confining() {
            command.arg("--unshare-user").args(toolchain_mounts()).env_clear().envs(variables());
        } else {
            command.args(["--unshare-user-try", "--ro-bind", "/", "/"]);
        }
        command.args("--dev /dev --proc /proc --tmpfs /tmp --tmpfs /run".split(' '));

        let exposed = if is_confining() { lock(EXPOSED.get()).clone() } else { Vec::new() };
        let devices = if self.has_devices { devices() } else { Vec::new() };
        let read_only = exposed.iter().chain(&self.readable).chain(&on_disk).map(|path| ("--ro-bind", path));
        let mounts = read_only.chain(self.writable.iter().map(|path| ("--bind", path)));
        for (how, path) in mounts.chain(devices.iter().map(|path| ("--dev-bind", path))) {
            command.arg(how).args([path, path]);
        }
        if self.has_devices {
            command.args(["--ro-bind-try", "/sys", "/sys"]);
        }
        let inside = on_disk.map_or_else(|| hand_down(helper, &mut command), Ok)?;
        command.arg(inside);
        Ok(command)
    }
}

/// Gives `command` a program that has no path, as after an upgrade, and returns what to call it there.
fn hand_down(program: &Path, command: &mut std::process::Command) -> Result<PathBuf> {
    let file = File::open(program).map_err(|error| Error::io("the optgym helper has gone", error))?;
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    // SAFETY: the closure makes one system call.
    unsafe { command.pre_exec(move || Ok(fcntl_setfd(&file, FdFlags::empty())?)) };
    Ok(path.into())
}

fn bubblewrap() -> Result<PathBuf> {
    static FOUND: OnceLock<Option<PathBuf>> = OnceLock::new();
    let how = "bwrap was not found. On Debian or Ubuntu: `sudo apt-get install bubblewrap`";
    FOUND.get_or_init(|| which::which("bwrap").ok()).clone().ok_or(Error::new(ErrorKind::ToolMissing, how))
}

fn entries(folder: &str, wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| wanted(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect()
}

fn toolchain_mounts() -> &'static [OsString] {
    static MOUNTS: OnceLock<Vec<OsString>> = OnceLock::new();
    let mount = |path: PathBuf| match path.read_link() {
        Ok(target) => ["--symlink".into(), target.into(), path.into()],
        Err(_) => ["--ro-bind".into(), path.clone().into(), path.into()],
    };
    MOUNTS.get_or_init(|| {
        let usr = entries("/usr", |name| !NOT_TOOLCHAIN.contains(&name));
        let paths = usr.into_iter().chain(SYSTEM.split_whitespace().map(PathBuf::from));
        paths.filter(|path| path.exists()).flat_map(mount).collect()
    })
}

fn devices() -> Vec<PathBuf> {
    entries("/dev", |name| name.starts_with("nvidia") || ["dri", "kfd"].contains(&name))
}

fn variables() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| {
        let name = format!("{}=", name.display());
        VARIABLES.split_whitespace().any(|start| name.starts_with(start))
    })
}
