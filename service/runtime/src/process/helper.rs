//! The `optgym` executable doubles as every helper process: the supervisor, and the workers of environments.
//! This module finds it, and starts the right role when it is run.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use optgym_proto::{Error, ErrorKind, Result};

use super::supervisor;

const FLAG: &str = "--optgym-helper";
/// Both sides must have the same. Raise the last part whenever a helper's messages change.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+10");
const HOW_TO_GET: &str = "install it with `cargo install --path cli` in the optgym sources, name it in \
    OPTGYM_WORKER, or call `optgym::run_helper_if_asked()` first thing in your own `main`";

static IS_OWN_HELPER: AtomicBool = AtomicBool::new(false);

/// Lets this executable be its own helper. If it was started as one, it plays the supervisor, or has `run_worker`
/// play an environment's worker, and exits.
pub fn run_if_asked(run_worker: fn(&str) -> Result<()>) {
    let args: Vec<_> = std::env::args_os().skip(1).take(3).collect();
    let [_, role, version] = &args[..] else { return IS_OWN_HELPER.store(true, Ordering::Relaxed) };
    if args[0] != FLAG {
        return IS_OWN_HELPER.store(true, Ordering::Relaxed);
    }
    let outcome = if version != VERSION {
        Err(Error::unsupported(format!("it has version {VERSION}, and its caller {}", version.display())))
    } else if role == supervisor::ROLE {
        supervisor::main().map_err(|error| Error::io("the supervisor failed", error))
    } else {
        run_worker(&role.to_string_lossy())
    };
    if let Err(error) = &outcome {
        eprintln!("{error}");
    }
    std::process::exit(outcome.is_err().into())
}

/// The program and arguments that start a helper in `role`.
pub fn invocation(role: &str) -> Result<(PathBuf, [&str; 3])> {
    Ok((find()?, [FLAG, role, VERSION]))
}

/// The error for a helper that ended without answering.
pub fn failure(stderr: &[u8]) -> Error {
    let (path, said) = (find().unwrap_or_default(), String::from_utf8_lossy(stderr));
    let said = said.lines().next().unwrap_or("it ended without a word");
    Error::new(ErrorKind::ToolMissing, format!("the optgym helper {} did not answer: {said}", path.display()))
}

fn find() -> Result<PathBuf> {
    let missing = |what: String| Error::new(ErrorKind::ToolMissing, format!("{what}; {HOW_TO_GET}"));
    if let Some(named) = std::env::var_os("OPTGYM_WORKER").filter(|named| !named.is_empty()) {
        let absent = |_| missing(format!("OPTGYM_WORKER is {}, which is not a program", named.display()));
        return which::which(&named).map_err(absent);
    }
    if IS_OWN_HELPER.load(Ordering::Relaxed) {
        // Unlike the executable's path, this still works after an upgrade has replaced the file.
        return Ok("/proc/self/exe".into());
    }
    // Cargo puts tests and examples one folder below the workspace's programs.
    let homes = [this_library(), std::env::current_exe().ok()];
    let folders = homes.iter().flatten().flat_map(|file| file.ancestors().skip(1).take(2));
    let beside = folders.map(|folder| folder.join("optgym")).find(|file| file.is_file());
    beside.or_else(|| which::which("optgym").ok()).ok_or_else(|| {
        missing("optgym runs compilers through the `optgym` command, which was not found".into())
    })
}

/// The file that this code was loaded from, which under Python is not the executable.
fn this_library() -> Option<PathBuf> {
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: `Dl_info` is plain pointers, for which zero is valid. On success `dladdr` leaves in `dli_fname`
    // a C string that lives as long as the library, which is the one running.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(this_library as *const libc::c_void, &mut info) != 0;
        (found && !info.dli_fname.is_null()).then(|| std::ffi::CStr::from_ptr(info.dli_fname))?
    };
    Some(Path::new(std::ffi::OsStr::from_bytes(name.to_bytes())).to_owned()).filter(|path| path.is_absolute())
}
