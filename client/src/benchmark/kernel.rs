//! GPU kernels: Taichi modules that are folders, and the launch that a manifest describes.

use std::path::{Path, PathBuf};

use optgym_proto::Result;
use optgym_proto::bundle::{Bundle, Unit};
use optgym_service::kernel::{EXTENSIONS, Spec, TAICHI_METADATA};

use super::gather::{Gatherer, MAX_BYTES};
use super::{folder, paths};

pub(super) fn is_kernel(path: &Path) -> bool {
    EXTENSIONS.contains(&&*paths::extension(path))
}

pub(super) fn is_taichi_module(folder: &Path) -> bool {
    let entries = || folder.read_dir().into_iter().flatten().flatten();
    folder.join(TAICHI_METADATA).is_file() && entries().any(|entry| paths::extension(entry.path()) == "spv")
}

/// Every file of the module, and its folder.
pub(super) fn taichi_bundle(folder: &Path) -> Result<(Bundle, PathBuf)> {
    let mut gatherer = Gatherer::default();
    folder::files(folder, |_| true)?.iter().try_for_each(|file| gatherer.add_file(file).map(drop))?;
    let (mut bundle, root) = gatherer.finish()?;
    bundle.units.push(Unit::new(TAICHI_METADATA));
    Ok((bundle, root))
}

/// Adds a launch to the bundle, with its data files, which are named from the folder `base`.
pub(super) fn add_launch(bundle: &mut Bundle, spec: Spec, base: &Path) -> Result<()> {
    let mut room = MAX_BYTES.saturating_sub(bundle.files.values().map(|file| file.len() as u64).sum());
    spec.store(bundle, |name| {
        let contents = paths::read(&paths::locate(base, name)?, room)?;
        room -= contents.len() as u64;
        Ok(contents.into())
    })
}
