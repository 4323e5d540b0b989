//! Where optgym keeps files between runs, and writing them so that nothing is ever half there.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use optgym_proto::{Digest, Error, Result};
use rustix::fs::{AtFlags, CWD, linkat};

use crate::process::PerProcess;
use crate::{limits, lock};

/// A seal is this, the bytes in an installed folder, and their hash.
const SEAL: &str = "optgym-seal 1";

/// The folder called `name` in optgym's cache, which is made if need be. The cache is `OPTGYM_CACHE`, or else
/// `optgym` in the user's cache folder.
pub fn cache_folder(name: &str) -> Result<PathBuf> {
    let named = std::env::var_os("OPTGYM_CACHE").filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = named.or_else(|| Some(directories::BaseDirs::new()?.cache_dir().join("optgym")));
    let folder = cache.ok_or_else(|| Error::invalid("there is no home folder; set OPTGYM_CACHE"))?.join(name);
    let made = std::fs::create_dir_all(&folder).and_then(|()| std::path::absolute(&folder));
    made.map_err(|error| Error::io(format!("cannot make {}", folder.display()), error))
}

/// Replaces a file whole or not at all. A link is followed, and a file keeps its permissions.
pub fn replace_file(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let write = || {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let (old, folder) = (path.metadata().ok(), path.with_file_name(""));
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return fs::write(&path, contents);
        }
        let fill = |mut file: &File| {
            file.write_all(contents.as_ref())?;
            old.as_ref().map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
            // Some file systems report a full disk only now.
            file.sync_data()
        };
        // A file that has no name until it is whole leaves nothing behind if this process is killed.
        let mut builder = tempfile::Builder::new();
        if let Ok(file) = File::options().write(true).custom_flags(libc::O_TMPFILE).open(&folder) {
            fill(&file)?;
            let nameless = format!("/proc/self/fd/{}", file.as_raw_fd());
            let link = |name: &Path| Ok(linkat(CWD, &nameless, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            if let Ok(named) = builder.make_in(&folder, link) {
                return Ok(named.persist(path)?);
            }
        }
        let file = builder.permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
        fill(file.as_file())?;
        Ok(file.persist(path).map(drop)?)
    };
    write().map_err(|error| Error::io(format!("cannot write {}", path.display()), error))
}

/// The folder `name` in the cache's folder `kind`, which `fill` is given to fill unless it is there already.
///
/// It appears whole or not at all, and of many processes that ask at once only one fills it. Each process checks
/// it against its seal once, and installs it again if it has been damaged.
pub fn install_once(kind: &str, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    static CHECKED: PerProcess<Mutex<Vec<PathBuf>>> = PerProcess::new();
    let parent = cache_folder(kind)?;
    let (installed, seal_file) = (parent.join(name), parent.join(format!(".{name}.seal")));
    let is_sound = || {
        // A folder with no seal was put there by the user, or by a version that made none.
        let seal = fs::read_to_string(&seal_file).ok().filter(|seal| seal.starts_with(SEAL));
        installed.is_dir() && seal.is_none_or(|seal| seal_of(&installed).is_ok_and(|found| found == seal))
    };
    if installed.is_dir() && lock(CHECKED.get()).contains(&installed) {
        return Ok(installed);
    }
    if !is_sound() {
        let failed = |error| Error::io(format!("cannot install {}", installed.display()), error);
        let turn = File::create(parent.join(format!(".{name}.lock"))).map_err(failed)?;
        turn.lock().map_err(failed)?;
        if !is_sound() {
            if installed.is_dir() {
                tracing::warn!("{} is damaged, and is installed again", installed.display());
            }
            // Under the lock, anything with this name was left by a process that was killed.
            let partial = parent.join(format!(".{name}.partial"));
            let _ = fs::remove_dir_all(&partial);
            let install = || {
                fs::create_dir(&partial).map_err(failed)?;
                fill(&partial)?;
                let seal = seal_of(&partial).map_err(failed)?;
                check_room(&parent, &installed, &seal)?;
                replace_file(&seal_file, seal)?;
                let _ = fs::remove_dir_all(&installed);
                fs::rename(&partial, &installed).map_err(failed)
            };
            install().inspect_err(|_| drop(fs::remove_dir_all(&partial)))?;
        }
    }
    lock(CHECKED.get()).push(installed.clone());
    Ok(installed)
}

// Seals store a hash of each folder's hashes, which the flat list from `walkdir` does not lend itself to.
fn seal_of(folder: &Path) -> io::Result<String> {
    fn walk(folder: &Path, bytes: &mut u64) -> io::Result<Digest> {
        let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        entries.iter().try_fold(Digest::of([SEAL]), |digest, entry| {
            let (digest, kind) = (digest.then(entry.file_name().as_encoded_bytes()), entry.file_type()?);
            if !kind.is_file() {
                return Ok(if kind.is_dir() { digest.then(walk(&entry.path(), bytes)?) } else { digest });
            }
            let mut hasher = blake3::Hasher::new();
            *bytes += hasher.update_reader(File::open(entry.path())?)?.count();
            Ok(digest.then(hasher.finalize().as_bytes()))
        })
    }
    let mut bytes = 0;
    walk(folder, &mut bytes).map(|digest| format!("{SEAL} {bytes} {digest}\n"))
}

/// Refuses what would take the cache past its limit. Nothing is evicted, since the user asked for all of it.
fn check_room(parent: &Path, installing: &Path, seal: &str) -> Result<()> {
    let size = |seal: &str| seal.strip_prefix(SEAL)?.split_whitespace().next()?.parse::<usize>().ok();
    let children = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let others = children(&parent.with_file_name("")).flat_map(|kind| children(&kind.path()));
    let sealed =
        others.filter(|entry| entry.path() != installing && entry.path().is_dir()).filter_map(|entry| {
            let seal = entry.path().with_file_name(format!(".{}.seal", entry.file_name().to_str()?));
            size(&fs::read_to_string(seal).ok()?)
        });
    let total = sealed.chain(size(seal)).fold(0, usize::saturating_add);
    if total > limits::get().disk_cache {
        let cache = parent.with_file_name("");
        return Err(limits::exceeded(
            "disk_cache",
            format_args!("{} would hold {total} bytes", cache.display()),
        ));
    }
    Ok(())
}

/// The text of a PEM file.
pub fn read_pem(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).map_err(|error| Error::io(path.display(), error))?;
    if !String::from_utf8_lossy(&bytes).contains("-----BEGIN ") {
        return Err(Error::invalid(format!("{} is not a PEM file in ASCII or UTF-8", path.display())));
    }
    Ok(crate::sources::without_bom(&bytes).to_vec())
}
