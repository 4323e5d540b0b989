//! The inputs that environments declare, such as GPU kernels, and the launch that a manifest describes.

use std::path::{Path, PathBuf};

use optgym_proto::Result;
use optgym_proto::bundle::{Bundle, Unit};
use optgym_runtime::kernel::Spec;
use optgym_service::{Inputs, envs};

use super::gather::{Gatherer, MAX_BYTES};
use super::{folder, paths};

fn declared() -> impl Iterator<Item = Inputs> {
    envs::all().iter().filter_map(envs::Environment::inputs)
}

/// Whether an environment reads such a file.
pub(super) fn is_declared(path: &Path) -> bool {
    declared().any(|inputs| inputs.includes(path))
}

/// The main file of a folder that an environment reads as one benchmark.
pub(super) fn main_file(folder: &Path) -> Option<&'static str> {
    declared().find_map(|inputs| (inputs.main_file)(folder))
}

/// Every file of such a folder, and its root.
pub(super) fn folder_bundle(folder: &Path, main_file: &str) -> Result<(Bundle, PathBuf)> {
    let mut gatherer = Gatherer::default();
    folder::files(folder, |_| true)?.iter().try_for_each(|file| gatherer.add_file(file).map(drop))?;
    let (mut bundle, root) = gatherer.finish()?;
    bundle.units.push(Unit::new(main_file));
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
