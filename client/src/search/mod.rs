//! Searching for good actions, on any environment.

mod judge;
mod noise;
mod random;
mod record;
mod replay;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use optgym_proto::{Error, Objective, Result, position_by_name};
pub use record::{SearchResult, StopReason};
pub use replay::Replay;
use serde::{Deserialize, Serialize};

use self::judge::Judge;
use crate::{Benchmark, Env};

/// How a search picks what to try.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Strategy {
    /// Episodes of uniformly random actions, each until its patience runs out. They start in turn from the
    /// baseline, from a reset and from the best so far.
    #[default]
    Random,
}

impl Strategy {
    const ALL: [(&str, Strategy); 1] = [("random", Strategy::Random)];

    /// Its name on the command line and in results.
    pub fn name(self) -> &'static str {
        Self::ALL.iter().find(|(_, strategy)| *strategy == self).map_or("", |(name, _)| name)
    }
}

impl std::str::FromStr for Strategy {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        position_by_name("strategy", name, Self::ALL.iter().map(|(name, _)| name)).map(|at| Self::ALL[at].1)
    }
}

/// When a search stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Budget {
    /// After this long.
    Time(Duration),
    /// After this many actions. The result then depends on the seed alone, not on the number of jobs.
    Steps(u64),
}

/// A search's settings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Search {
    /// How it picks what to try.
    pub strategy: Strategy,
    /// The observation to optimise, if not the environment's first objective.
    pub objective: Option<String>,
    /// When it stops.
    pub budget: Budget,
    /// The seed of its random choices.
    pub seed: u64,
    /// How many episodes run at once. By default one for each core, or one alone for a measured objective.
    pub jobs: Option<usize>,
    /// How many actions in a row may bring no gain before an episode is given up.
    pub patience: usize,
    /// Set this from another thread, or a signal handler, to stop early with the best so far.
    pub interrupt: Arc<AtomicBool>,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            strategy: Strategy::default(),
            objective: None,
            budget: Budget::Time(Duration::from_secs(10)),
            seed: 0,
            jobs: None,
            patience: 40,
            interrupt: Arc::default(),
        }
    }
}

/// How a search is going.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The share of the budget that is spent, from 0 to 1.
    pub fraction: f64,
    /// Actions taken.
    pub steps: u64,
    /// The best cost so far.
    pub best: f64,
    /// The share of the baseline's cost that this saves.
    pub saving: f64,
}

impl Search {
    /// Whether the objective comes from running the program, so that its source is best prepared for speed.
    pub fn is_measured(&self, env: &dyn Env) -> Result<bool> {
        noise::may_vary(env, &objective(env, self.objective.as_deref())?.observation)
    }

    /// Searches `benchmark`, calling `progress` several times a second. It leaves `env` in the best state.
    pub fn run(
        &self,
        env: &mut dyn Env,
        benchmark: &Benchmark,
        progress: impl FnMut(Progress),
    ) -> Result<SearchResult> {
        let started = Instant::now();
        let objective = objective(env, self.objective.as_deref())?;
        let mut judge = Judge::new(env, benchmark, objective)?;
        let tally = match self.strategy {
            Strategy::Random => random::search(self, &mut judge, started, progress)?,
        };
        judge.conclude(self, tally, started)
    }
}

/// The objective for the observation `name`. One that the environment does not list is minimised.
fn objective(env: &dyn Env, name: Option<&str>) -> Result<Objective> {
    let description = env.description();
    let Some(name) = name else {
        let none =
            || Error::invalid("this environment has no default objective; name an observation to minimise");
        return description.objectives.first().cloned().ok_or_else(none);
    };
    description.observation_index(name)?;
    let listed = description.objectives.iter().find(|objective| objective.observation == name);
    Ok(listed.cloned().unwrap_or_else(|| Objective::new(name, Default::default())))
}

/// What a strategy reports of its work.
struct Tally {
    steps: u64,
    failed_steps: u64,
    stopped: StopReason,
}
