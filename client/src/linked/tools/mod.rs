//! The build tools. Each lists its choices, and builds the artifact from any of them.

pub mod bolt;
mod c_source;
pub mod cargo;
mod clang;
mod clang_size;
mod clang_speed;
mod flags;
mod gcc;
mod relink;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use optgym_proto::{Digest, Error, Result};
use optgym_service::process::interrupt;

pub use self::flags::flags_for_link;
pub use self::relink::{Context, Purpose, Relink};
use super::choices::{Choices, Scope};
use super::image::Image;
use super::menu::{Filter, Menu};
use super::unit::Unit;

const PROFILE_USE: &str = "-fprofile-use";
/// The file of clang's or rustc's profile.
const LLVM_PROFILE: &str = "default.profdata";

/// An artifact that a trial has linked, and which keeps the contract.
pub struct Built {
    pub file: Vec<u8>,
    pub image: Image,
}

/// The bytes of each function and unit, as far as they can be told apart.
#[derive(Clone, Default)]
pub struct Estimate {
    pub sizes: BTreeMap<Scope, u64>,
    pub learned: Known,
}

/// The sizes of functions by their fingerprints, which hold until the choices for all units change. The search keeps
/// them, so that what a trial knows does not depend on which thread was first.
pub type Known = BTreeMap<u64, u64>;

/// Each function that can be tuned, with those of them that it calls in the source.
pub type Calls = BTreeMap<String, BTreeSet<String>>;

/// Runs the workloads on an artifact that counts what it does, with these variables in their environment.
pub type Training<'a> = &'a dyn Fn(&[u8], &[(&str, &OsStr)]) -> Result<()>;

/// A function that takes much of the time.
#[derive(Clone, Debug)]
pub struct HotSpot {
    /// As [`Scope::Function`] has it.
    pub name: String,
    /// Of the workloads' time.
    pub share: f64,
    /// The loops that can have choices of their own, each with its share of the function's.
    pub loops: Vec<(String, f64)>,
}

pub trait Tool: Sync {
    fn menu(&self, filter: Filter<'_>) -> Result<Menu>;

    /// Builds in private.
    fn build(&self, choices: &Choices) -> Result<Arc<Built>>;

    /// Only a tool whose menu has choices for functions or units is asked.
    fn estimate(&self, _choices: &Choices, _known: &Known) -> Result<Estimate> {
        Ok(Estimate::default())
    }

    fn calls(&self, _choices: &Choices) -> Result<Calls> {
        Ok(Calls::new())
    }

    /// Whether the stock build compiles in its link.
    fn is_lto(&self) -> bool {
        false
    }

    /// The names of the functions that its choices can change, or none if it does not know them.
    fn functions(&self) -> Result<BTreeSet<String>> {
        Ok(BTreeSet::new())
    }

    /// Makes the profile that [`Menu::profile`] needs.
    fn train(&self, _run: Training<'_>) -> Result<()> {
        Ok(())
    }

    /// Makes the profile with which BOLT rewrites the artifact of these choices.
    fn train_bolt(&self, _choices: &Choices, _run: Training<'_>) -> Result<()> {
        Ok(())
    }

    /// The hot functions that run so long at each call that inlining them can gain little.
    fn long_running(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Takes the shares of the time of an artifact's symbols, and gives the functions that can have choices of their own.
    fn hot_spots(&self, _choices: &Choices, _symbols: &[(String, f64)]) -> Result<Vec<HotSpot>> {
        Ok(Vec::new())
    }

    /// What tells one function's code under these choices from other code, where that takes less than a build.
    fn fingerprint(&self, _choices: &Choices, _function: &str) -> Result<Option<Digest>> {
        Ok(None)
    }

    /// The artifact with its code this many bytes further on, where that takes no more than a link.
    fn shifted(&self, _choices: &Choices, _bytes: usize) -> Option<Vec<u8>> {
        None
    }
}

/// Whether the choices need a file that training has made.
pub fn uses_profiles(choices: &Choices) -> bool {
    choices.has(&Scope::Link, bolt::WORD)
        || [PROFILE_USE, cargo::WITH_COUNTS].iter().any(|word| choices.has(&Scope::Compile, word))
}

/// What an instrumented artifact has written to a folder.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).map_err(|error| Error::io(folder.display(), error))?;
    let files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    let none = "the workloads left no counts, as when a program ends by a signal or `_exit`, or has no files";
    if files.is_empty() { Err(Error::invalid(none)) } else { Ok(files) }
}

/// The end of a trial's time does not stop `make`, since every later trial would get that failure too.
fn once<T>(cell: &OnceLock<Result<T>>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(|| interrupt::shielded(make)).as_ref().map_err(Error::clone)
}

/// Numbered units with the same flags, and the largest of them, which stands for all in a control.
type Group<'a> = ((usize, &'a Unit), Vec<usize>);

/// What fails a control is flags, so it need not compile every unit.
fn by_flags<'a>(units: impl Iterator<Item = (usize, &'a Unit)>) -> Vec<Group<'a>> {
    let mut groups = BTreeMap::<_, Group<'a>>::new();
    for (at, unit) in units {
        let (sample, members) =
            groups.entry((&unit.compiler, &unit.flags)).or_insert(((at, unit), Vec::new()));
        if unit.weight() > sample.1.weight() {
            *sample = (at, unit);
        }
        members.push(at);
    }
    groups.into_values().collect()
}
