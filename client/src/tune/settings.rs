//! What a caller says about a build, and what it hears back.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Result};

use super::project::Project;
use crate::benchmark::paths::utf8;
use crate::linked::objective::{Allowance, Objective};
use crate::recipe::file::Recipe;
use crate::recipe::{FILE_NAME, VARIABLE};
use crate::search::{Budget, watch};

/// A build, and how to tune it. Relative paths are from `directory`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tune {
    /// The build's command. It compiles and links through `optgym cc`, or it is cargo's.
    pub build: Vec<String>,
    /// Where the build and the test run.
    pub directory: PathBuf,
    /// What the build links. A check can do without, and then takes the recipe's.
    pub artifact: Option<PathBuf>,
    /// A line for the shell that passes by exit status 0. `{}` is a candidate's path, and without that the candidate
    /// is put in the artifact's place.
    pub test: Option<String>,
    /// What to make better.
    pub objective: Objective,
    /// The workloads: lines for the shell, with `{}` as in `test`, which are timed and whose output is compared.
    pub run: Vec<String>,
    /// Workloads that no search and no profile sees. If there are any, they alone give the result.
    pub held_out: Vec<String>,
    /// The most loaded bytes that the artifact may have.
    pub max_bytes: Option<u64>,
    /// For size, by what share the workloads may become slower, such as 0.05.
    pub max_slowdown: Option<f64>,
    /// For speed, what may be given up.
    pub allow: Vec<Allowance>,
    /// For speed, how to search.
    pub strategy: Strategy,
    /// For the whole project, beyond its two builds. For speed, a step is a timed run.
    pub budget: Budget,
    /// How many trials run at once.
    pub jobs: usize,
    /// Of the random choices.
    pub seed: u64,
    /// Patterns for sources to leave alone.
    pub exclude: Vec<String>,
    /// Whether to use passes and options that the stock compiler never does.
    pub experimental: bool,
    /// Whether to choose only flags for the compiler and the linker, which need no optgym in the build.
    pub flags_only: bool,
    /// By default, the file in `OPTGYM_RECIPE`, or else `optgym-recipe.toml`.
    pub recipe: Option<PathBuf>,
    /// Setting it ends the search. The best so far is then tested, saved and built.
    pub interrupt: Arc<AtomicBool>,
}

/// How to search for speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// A model picks the candidates, and they race.
    Auto,
    /// Random changes to the best start, each timed once. It is there to be compared with.
    Random,
}

/// News of the work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// What it is doing now, such as `building with no recipe`.
    Stage(String),
    /// Something that the user should know.
    Notice(String),
    /// How far the search has come.
    #[non_exhaustive]
    Progress {
        /// Of the budget, from 0 to 1.
        fraction: f64,
        /// Trials so far.
        steps: u64,
        /// The stock artifact's bytes.
        stock: u64,
        /// Those of the best so far.
        best: u64,
        /// For speed, that one's speed-up in the search's own races, which is always too good.
        speedup: Option<f64>,
    },
}

impl Tune {
    /// Five minutes on every core, in the current folder.
    pub fn new(build: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            build: build.into_iter().map(Into::into).collect(),
            directory: ".".into(),
            artifact: None,
            test: None,
            objective: Objective::Size,
            run: Vec::new(),
            held_out: Vec::new(),
            max_bytes: None,
            max_slowdown: None,
            allow: Vec::new(),
            strategy: Strategy::Auto,
            budget: Budget::Time(Duration::from_secs(300)),
            jobs: optgym_runtime::cores(),
            seed: 0,
            exclude: Vec::new(),
            experimental: false,
            flags_only: false,
            recipe: None,
            interrupt: Arc::default(),
        }
    }

    /// Refuses settings that do not go together.
    pub(super) fn check_settings(&self) -> Result<()> {
        let (is_for_speed, is_timed) = (self.objective == Objective::Speed, !self.run.is_empty());
        let why = match () {
            () if is_for_speed && !is_timed => "speed needs a workload to time, such as --run '{} input.txt'",
            () if !is_timed && (self.max_slowdown.is_some() || !self.held_out.is_empty()) => {
                "--max-slowdown and --held-out need a workload to time, such as --run '{} input.txt'"
            }
            () if self.max_slowdown.is_some_and(|share| share.is_nan() || share < 0.0) => {
                "--max-slowdown cannot be negative"
            }
            () if is_for_speed && self.max_slowdown.is_some() => "--max-slowdown is for --objective size",
            () if !is_for_speed && (!self.allow.is_empty() || self.strategy != Strategy::Auto) => {
                "--allow and --strategy are for --objective speed"
            }
            () => return Ok(()),
        };
        Err(Error::invalid(why))
    }

    /// The project, and its recipe, which is empty if there is no such file yet.
    pub(super) fn open(&self) -> Result<(Project<'_>, Recipe)> {
        let directory =
            self.directory.canonicalize().map_err(|error| Error::io(self.directory.display(), error))?;
        let named =
            std::env::var_os(VARIABLE).filter(|named| !named.is_empty() && named != "off").map(PathBuf::from);
        let recipe = Recipe::read_or_empty(
            &directory.join(self.recipe.clone().or(named).unwrap_or(FILE_NAME.into())),
        )?;
        self.artifact
            .iter()
            .map(PathBuf::as_path)
            .chain([Path::new(&recipe.path), &directory])
            .try_for_each(|path| utf8(path).map(drop))?;
        Ok((Project { build: &self.build, directory, recipe: recipe.path.clone() }, recipe))
    }

    /// Does work that leaves nothing worth keeping, and so ends at an interrupt.
    pub(super) fn until_interrupted<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let interrupt = self.interrupt.clone();
        watch::unless(move || interrupt.load(Relaxed), work).ok_or_else(interrupted_early)?
    }
}

pub(super) fn interrupted_early() -> Error {
    Error::new(ErrorKind::Timeout, "interrupted before there was a result")
}
