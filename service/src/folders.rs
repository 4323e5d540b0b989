//! Where optgym keeps files between runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use optgym_proto::{Error, Result};

/// The folder called `name` in optgym's cache, which is made if need be. The cache is `OPTGYM_CACHE`, or else
/// `optgym` in the user's cache folder.
pub fn cache_folder(name: &str) -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let cache = variable("OPTGYM_CACHE").or_else(|| Some(user_cache()?.join("optgym")));
    let folder = cache.ok_or_else(|| Error::invalid("there is no home folder; set OPTGYM_CACHE"))?.join(name);
    let made = std::fs::create_dir_all(&folder).and_then(|()| std::path::absolute(&folder));
    made.map_err(|error| Error::io(format!("cannot make {}", folder.display()), error))
}

/// The folder `name` in the cache's folder `kind`, which `fill` is given to fill unless it is there already.
///
/// It appears whole or not at all, and of many processes that ask at once only one fills it.
pub fn install_once(kind: &str, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let parent = cache_folder(kind)?;
    let installed = parent.join(name);
    if installed.is_dir() {
        return Ok(installed);
    }
    let failed = |error| Error::io(format!("cannot install {}", installed.display()), error);
    let turn = File::create(parent.join(format!(".{name}.lock"))).map_err(failed)?;
    turn.lock().map_err(failed)?;
    if !installed.is_dir() {
        // Under the lock, anything with this name was left by a process that was killed.
        let partial = parent.join(format!(".{name}.partial"));
        let _ = fs::remove_dir_all(&partial);
        fs::create_dir(&partial).map_err(failed)?;
        fill(&partial).and_then(|()| fs::rename(&partial, &installed).map_err(failed)).inspect_err(|_| {
            let _ = fs::remove_dir_all(&partial);
        })?;
    }
    Ok(installed)
}
