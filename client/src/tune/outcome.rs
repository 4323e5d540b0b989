//! What tuning a build, or checking its recipe, comes to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use optgym_service::envs::building::source_name;
use serde::Serialize;

use crate::linked::image::Image;
use crate::search::StopReason;

pub(super) const FORMAT_VERSION: u32 = 1;
const MAX_SYMBOLS: usize = 20;

/// The result of [`Tune::run`](super::Tune::run). Every size is of the artifact's loaded bytes, and every comparison
/// is with `stock`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuned {
    /// Of this result as JSON.
    pub format_version: u32,
    /// As it was given.
    pub artifact: PathBuf,
    /// `size`.
    pub objective: String,
    /// From the real build with no recipe.
    pub stock: u64,
    /// From the real build with the recipe.
    pub best: u64,
    /// Whether the test passed on that very artifact, and failed on the control.
    pub validated: bool,
    /// Why not.
    pub not_validated_because: Option<String>,
    /// The test's command.
    pub test: Option<String>,
    /// The file that holds the choices.
    pub recipe: PathBuf,
    /// How many trials were made.
    pub steps: u64,
    /// How long all took, with both builds.
    pub seconds: f64,
    /// Why the search ended.
    pub stopped: StopReason,
    /// With `flags_only`, what to add to each compilation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compile_flags: Option<Vec<String>>,
    /// And to the link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link_flags: Option<Vec<String>>,
    /// Each loaded section. One such as `.bss` is listed, and does not count.
    pub sections: Vec<Change>,
    /// The functions and variables that changed most.
    pub symbols: Vec<Change>,
    /// What more could be saved by giving something up.
    pub advice: Vec<Advice>,
    /// The choices that have made the test fail.
    pub banned: Vec<String>,
    /// The sources and objects that stay as they are, each with the reason.
    pub left_alone: BTreeMap<String, String>,
}

/// The bytes of a section or a symbol, which are 0 where an artifact lacks it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Its name.
    pub name: String,
    /// In the stock artifact.
    pub stock: u64,
    /// In the tuned one.
    pub best: u64,
    /// Whether those bytes are part of the artifact's size.
    pub counts: bool,
}

/// Flags that optgym does not take by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// For the compiler, the linker or cargo's profile.
    pub flags: Vec<String>,
    /// How many bytes they saved when they were added to the recipe's choices.
    pub saves: u64,
    /// What they cost.
    pub gives_up: String,
}

/// The result of [`Tune::check`](super::Tune::check).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Checked {
    /// Of this result as JSON.
    pub format_version: u32,
    /// The recipe's artifact, if it has any.
    pub artifact: Option<PathBuf>,
    /// `size`.
    pub objective: String,
    /// The artifact's size now.
    pub best: Option<u64>,
    /// Whether the test has passed on these very bytes, now or when they were tuned.
    pub validated: bool,
    /// The file that was checked.
    pub recipe: PathBuf,
}

impl Tuned {
    /// The share of `stock` that is saved.
    pub fn saving(&self) -> f64 {
        1.0 - self.best as f64 / self.stock.max(1) as f64
    }

    /// One line of JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("its paths are UTF-8")
    }
}

impl Checked {
    /// One line of JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("its paths are UTF-8")
    }
}

pub(super) fn sections(stock: &Image, best: &Image) -> Vec<Change> {
    let (mut seen, all) = (BTreeSet::new(), stock.sections.iter().chain(&best.sections));
    let bytes = |image: &Image, name: &str| {
        image.sections.iter().filter(|each| each.name == name).map(|each| each.bytes).sum()
    };
    let each = all.filter(|section| section.bytes > 0 && seen.insert(&section.name)).map(|section| Change {
        name: section.name.clone(),
        stock: bytes(stock, &section.name),
        best: bytes(best, &section.name),
        counts: section.range.is_some(),
    });
    each.collect()
}

/// What the source calls a symbol.
fn demangled(symbol: &str) -> String {
    let name = source_name(symbol);
    let as_cxx = || cpp_demangle::Symbol::new(name).ok()?.demangle(&Default::default()).ok();
    match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => format!("{rust:#}"),
        // The machine outliner's functions are numbered, and one number is not the same code twice.
        Err(_) if name.starts_with("OUTLINED_FUNCTION_") => "OUTLINED_FUNCTION_*".into(),
        Err(_) => name.starts_with("_Z").then(as_cxx).flatten().unwrap_or(name.into()),
    }
}

pub(super) fn symbols(stock: &Image, best: &Image) -> Vec<Change> {
    let [stock, best] = [stock, best].map(|image| image.sizes_by(|symbol| Some(demangled(&symbol.name))));
    let names: BTreeSet<_> = stock.keys().chain(best.keys()).filter(|name| !name.is_empty()).collect();
    let bytes = |sizes: &BTreeMap<String, u64>, name: &String| sizes.get(name).copied().unwrap_or_default();
    let change = |name: &String| Change {
        name: name.clone(),
        stock: bytes(&stock, name),
        best: bytes(&best, name),
        counts: true,
    };
    let mut changes: Vec<_> =
        names.into_iter().map(change).filter(|change| change.stock != change.best).collect();
    changes.sort_by_key(|change| std::cmp::Reverse(change.stock.abs_diff(change.best)));
    changes.truncate(MAX_SYMBOLS);
    changes
}
