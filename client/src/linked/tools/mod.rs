//! The build tools. Each lists its choices, and builds the artifact from any of them.

mod c_source;
pub mod cargo;
mod clang;
mod flags;
mod gcc;
mod relink;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use optgym_proto::{Error, Result};
use optgym_service::process::interrupt;

pub use self::flags::flags_for_link;
pub use self::relink::{Purpose, Relink};
use super::choices::{Choices, Scope};
use super::image::Image;
use super::menu::{Filter, Menu};
use super::unit::Unit;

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
