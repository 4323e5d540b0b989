//! What tuning a build, or checking its recipe, comes to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use optgym_service::envs::building::source_name;
use optgym_service::execution::Comparison;
use serde::Serialize;

use super::timing::{Pairs, Workloads};
use crate::linked::image::Image;
use crate::linked::menu::Tradeoff;
use crate::search::StopReason;

pub(super) const FORMAT_VERSION: u32 = 1;
const MAX_SYMBOLS: usize = 20;

/// The result of [`Tune::run`](super::Tune::run). Every size is of the artifact's loaded bytes, and every comparison
/// is with the stock build.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuned {
    /// Of this result as JSON.
    pub format_version: u32,
    /// As it was given.
    pub artifact: PathBuf,
    /// `size` or `speed`.
    pub objective: String,
    /// From the real build with no recipe.
    pub stock: Figure,
    /// From the real build with the recipe.
    pub best: Figure,
    /// The size of the first, whatever the objective.
    pub stock_bytes: u64,
    /// And of the second.
    pub best_bytes: u64,
    /// Where there are workloads.
    #[serde(flatten)]
    pub speed: Option<Speed>,
    /// Whether the test or the workloads' output was right on that very artifact, and wrong on the control.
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
    /// What more could be gained by giving something up.
    pub advice: Vec<Advice>,
    /// The choices that have made the test fail.
    pub banned: Vec<String>,
    /// The sources and objects that stay as they are, each with the reason.
    pub left_alone: BTreeMap<String, String>,
}

/// A measure of the objective. As JSON it is a bare number, and as text it has its unit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Figure {
    /// Loaded bytes.
    Bytes(u64),
    /// The time of a workload, or the geometric mean over several.
    Seconds(f64),
}

impl Figure {
    /// In bytes or seconds.
    pub fn value(self) -> f64 {
        match self {
            Self::Bytes(bytes) => bytes as f64,
            Self::Seconds(seconds) => seconds,
        }
    }
}

impl std::fmt::Display for Figure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Bytes(bytes) => write!(f, "{bytes} bytes"),
            Self::Seconds(seconds) if seconds < 1.0 => write!(f, "{:.1} ms", 1000.0 * seconds),
            Self::Seconds(seconds) => write!(f, "{seconds:.3} s"),
        }
    }
}

/// How the two real builds compare in fresh pairs of runs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Speed {
    /// The stock build's time over the tuned one's, on the held-out workloads or else on all. It is 1 unless the interval
    /// shows a difference.
    pub speedup: f64,
    /// It holds the true speed-up at least 95 times in 100.
    pub interval: [f64; 2],
    /// How many pairs that is from.
    pub pairs: usize,
    /// The same for each workload.
    pub workloads: Vec<Workload>,
    /// For speed, the search's timed runs.
    pub runs: u64,
    /// For speed, where the stock build spends its time.
    pub hot: Vec<HotFunction>,
    /// For speed, the steps from the stock build to the recipe.
    pub contributions: Vec<Contribution>,
}

/// One workload's pairs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Workload {
    /// Its line for the shell.
    pub command: String,
    /// Whether the search was kept from it.
    pub held_out: bool,
    /// The stock build's median.
    pub stock_seconds: f64,
    /// The tuned one's.
    pub best_seconds: f64,
    /// The median of the pairs' ratios.
    pub speedup: f64,
    /// At 95%.
    pub interval: [f64; 2],
}

/// A function of the stock build.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HotFunction {
    /// As the source has it.
    pub name: String,
    /// Of the workloads' samples.
    pub share: f64,
}

/// What some choices gave on top of those before them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Contribution {
    /// The choices that came.
    pub added: Vec<String>,
    /// Those that went.
    pub removed: Vec<String>,
    /// From one race of all the steps. It has a few runs of each, and no interval.
    pub speedup: f64,
}

impl Speed {
    pub(super) fn of(workloads: &Workloads<'_>, pairs: &Pairs) -> Self {
        let workload = |(at, (command, held_out)): (usize, (&str, bool))| {
            let Comparison { subject, baseline, ratio, low, high, .. } = pairs.compare(at..at + 1);
            let (command, interval) = (command.into(), [low, high]);
            Workload {
                command,
                held_out,
                stock_seconds: subject,
                best_seconds: baseline,
                speedup: ratio,
                interval,
            }
        };
        let all = pairs.compare(workloads.deciding());
        Self {
            speedup: if all.is_significant() { all.ratio } else { 1.0 },
            interval: [all.low, all.high],
            pairs: pairs.len(),
            workloads: workloads.lines().enumerate().map(workload).collect(),
            runs: 0,
            hot: Vec::new(),
            contributions: Vec::new(),
        }
    }

    /// For a tuned artifact that is the stock one.
    pub(super) fn without_gain(mut self) -> Self {
        for each in &mut self.workloads {
            (each.best_seconds, each.speedup, each.interval) = (each.stock_seconds, 1.0, [1.0; 2]);
        }
        Self { speedup: 1.0, interval: [1.0; 2], ..self }
    }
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
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// For the compiler, the linker or cargo's profile.
    pub flags: Vec<String>,
    /// For size, how many bytes they saved when they were added to the recipe's choices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saves: Option<u64>,
    /// For speed, their speed-up then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speedup: Option<f64>,
    /// What they cost.
    pub gives_up: String,
    /// The name by which `tune` can be allowed to take them, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow: Option<String>,
}

impl Advice {
    /// With no figure yet.
    pub(super) fn of(tradeoff: &Tradeoff) -> Self {
        let flags = tradeoff.choices.iter().map(|choice| choice.1.clone()).collect();
        let allow = tradeoff.allowance.map(|allowance| allowance.name().into());
        Self { flags, saves: None, speedup: None, gives_up: tradeoff.gives_up.into(), allow }
    }
}

/// The result of [`Tune::check`](super::Tune::check).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Checked {
    /// Of this result as JSON.
    pub format_version: u32,
    /// The recipe's artifact, if it has any.
    pub artifact: Option<PathBuf>,
    /// `size` or `speed`.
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
        1.0 - self.best.value() / self.stock.value()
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
pub(super) fn demangled(symbol: &str) -> String {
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
