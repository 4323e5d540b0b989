//! The profiles that a recipe needs, which are kept in a folder beside it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::Permissions;
use std::path::Path;

use optgym_proto::{Error, Result};

use crate::files;

/// The files of one artifact's folder.
#[derive(Default)]
pub struct Profiles(BTreeMap<OsString, (Vec<u8>, Permissions)>);

impl Profiles {
    /// Those whose names are wanted. A folder that is missing has none.
    pub fn read(folder: &Path, is_wanted: impl Fn(&OsString) -> bool) -> Result<Self> {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let read = |entry: std::fs::DirEntry| {
            let file = || Ok((std::fs::read(entry.path())?, entry.metadata()?.permissions()));
            Ok((
                entry.file_name(),
                file().map_err(|error: std::io::Error| Error::io(entry.path().display(), error))?,
            ))
        };
        let wanted = entries.filter(|entry| entry.path().is_file() && is_wanted(&entry.file_name()));
        wanted.map(read).collect::<Result<_>>().map(Self)
    }

    /// Makes these the files of `folder`. With none, it goes.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let failed = |error| Error::io(folder.display(), error);
        for stale in Self::read(folder, |name| !self.0.contains_key(name))?.0.keys() {
            std::fs::remove_file(folder.join(stale)).map_err(failed)?;
        }
        for (name, (contents, permissions)) in &self.0 {
            std::fs::create_dir_all(folder).map_err(failed)?;
            files::replace(&folder.join(name), contents)?;
            std::fs::set_permissions(folder.join(name), permissions.clone()).map_err(failed)?;
        }
        // This fails for a folder that has anything in it.
        folder.ancestors().take(2).for_each(|folder| drop(std::fs::remove_dir(folder)));
        Ok(())
    }
}
