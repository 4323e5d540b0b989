//! The benchmarks in a folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use optgym_proto::{Error, ErrorKind, Result};
use walkdir::{DirEntry, WalkDir};

use super::{corpus, inputs, manifest, paths};

const MAX_FILES: usize = 4_000_000;

/// The source files, IR files and manifests under `folder`, relative to it and sorted. A source that one of
/// those manifests names is left to it, since it may not compile without the manifest's flags. Other inputs,
/// such as GPU kernels, count only where there is nothing else, since no environment takes both kinds. A
/// corpus has just the modules that its description lists.
pub(crate) fn list(folder: &Path) -> Result<Vec<String>> {
    let folder =
        &paths::normal(&std::path::absolute(folder).map_err(|error| Error::io(folder.display(), error))?);
    if let Some(description) = corpus::Description::of(folder)? {
        return Ok(description.files().collect());
    }
    let (mut found, mut kernels, mut claimed) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    // CMake keeps its own test programs in every build folder.
    for path in files(folder, |name| name != "CMakeFiles")? {
        let base = path.parent().unwrap_or(folder);
        if paths::extension(&path) == "toml" && manifest::is_manifest(&path) {
            let sources = manifest::read(&path).map(|(options, _)| options.sources).unwrap_or_default();
            claimed.extend(sources.iter().flat_map(|source| paths::matches(base, source)).flatten());
            if sources.iter().any(|source| inputs::is_declared(Path::new(source))) {
                kernels.insert(path);
            } else {
                found.push(path);
            }
        } else if paths::is_c_family(&path) || paths::is_ir(&path) {
            found.push(path);
        } else if inputs::is_declared(&path) {
            kernels.insert(if inputs::main_file(base).is_some() { base.to_owned() } else { path });
        }
    }
    if found.is_empty() {
        found.extend(kernels);
    }
    let names = found.iter().filter(|path| !claimed.contains(*path)).filter_map(|path| {
        let name = paths::utf8(path.strip_prefix(folder).ok()?);
        name.inspect_err(|error| tracing::warn!("left out {error}")).ok().map(str::to_owned)
    });
    Ok(names.collect())
}

/// The files under `folder`, sorted, but for hidden ones. Links to folders are not followed, as they can
/// loop.
pub(super) fn files(folder: &Path, enters: impl Fn(&std::ffi::OsStr) -> bool) -> Result<Vec<PathBuf>> {
    super::roots::check(folder)?;
    let is_wanted = |entry: &DirEntry| {
        let name = entry.file_name();
        !name.as_encoded_bytes().starts_with(b".") && (!entry.file_type().is_dir() || enters(name))
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).min_depth(1).into_iter().filter_entry(is_wanted) {
        let entry = entry.map_err(crate::files::unwalkable)?;
        if entry.file_type().is_file() || entry.path_is_symlink() && entry.path().is_file() {
            files.push(entry.into_path());
        }
        if files.len() > MAX_FILES {
            let message = format!("{}: the folder holds over {MAX_FILES} files", folder.display());
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
    }
    files.sort();
    Ok(files)
}
