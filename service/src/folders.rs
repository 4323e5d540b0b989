//! Where optgym keeps files between runs.

use std::path::PathBuf;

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
