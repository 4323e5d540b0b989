//! Searching for good actions, on any environment.

mod conclusion;
mod decisions;
mod driver;
mod evaluation;
mod flipping;
mod judge;
mod levers;
mod mining;
mod monitor;
mod preparation;
mod prior;
mod races;
mod record;
mod replay;
mod strategies;
#[cfg(test)]
mod tests;
mod trial;
mod trimming;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use mining::mine;
pub use optgym_proto::Prior;
use optgym_proto::{Error, Hints, Objective, Result};
pub use preparation::check_output;
pub use prior::{load_prior, save_prior};
pub use record::{SearchResult, Stock, StopReason};
pub use replay::Replay;
use serde::{Deserialize, Serialize};

use self::judge::Judge;
pub(crate) use self::monitor::Update;
pub(crate) use self::preparation::check_space;
pub use self::strategies::{Context, CustomStrategy, Optimizer, SearchSpace, Strategy, TrialRng};
pub(crate) use self::trial::clock::interrupted_early;
use self::trial::clock::{Clock, WINDING_UP};
pub(crate) use self::trial::episode::{follow, sample as sample_action};
use self::trial::noise;
use self::trial::task::{Task, hints};
pub use self::trial::walker::{Candidate, Trial};
pub(crate) use self::trial::watch;
use crate::{Benchmark, Env, Policy};

/// When a search stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Budget {
    /// After this long.
    Time(Duration),
    /// After this many measurements. The result then depends on the seed alone, not on the number of jobs.
    Steps(u64),
}

/// How an episode went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// The compiler crashed.
    Crash,
    /// It did not finish in time.
    Timeout,
    /// The program failed validation.
    WrongOutput,
}

/// An episode that went wrong during a search.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// The names of its actions. One that crashed or hung is the last.
    pub actions: Vec<String>,
    /// How it went wrong.
    pub kind: FailureKind,
    /// The error, or the difference in the output.
    pub detail: String,
    /// The session parameters, to which the search may have added.
    pub(crate) parameters: Vec<(String, String)>,
}

type Listener = Arc<dyn Fn(&Failure) + Send + Sync>;

/// A search's settings.
#[derive(Clone)]
#[non_exhaustive]
pub struct Search {
    /// How it picks what to try.
    pub strategy: Strategy,
    /// A strategy of your own, which is used in place of `strategy`.
    pub custom: Option<CustomStrategy>,
    /// The observation to optimise, if not the environment's first objective.
    pub objective: Option<String>,
    /// When it stops.
    pub budget: Budget,
    /// The seed of its random choices.
    pub seed: u64,
    /// How many episodes run at once. By default one for each core, or one alone for a measured objective.
    pub jobs: Option<usize>,
    /// How many actions in a row may bring no gain before the random strategy gives up an episode.
    pub patience: usize,
    /// A prior for `auto` to use in place of the environment's own.
    pub prior: Option<Prior>,
    /// For an episode of decisions, the policy that `auto` starts from, in place of the one that comes with optgym.
    pub policy: Option<Policy>,
    /// Whether to use the actions that the environment calls experimental: those that the stock compiler never
    /// takes, and so the likeliest to make a program wrong. For some objectives they are used unasked.
    pub experimental: bool,
    /// Told of each episode that goes wrong. The search goes on without it.
    pub on_failure: Option<Listener>,
    /// Set this from another thread, or a signal handler, to stop early with the best so far. Whatever the search
    /// is doing, it returns within a few seconds.
    pub interrupt: Arc<AtomicBool>,
    /// Whether the result goes in a recipe, which holds only runs of the optimiser.
    pub(crate) is_for_recipe: bool,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            strategy: Strategy::default(),
            custom: None,
            objective: None,
            budget: Budget::Time(Duration::from_secs(10)),
            seed: 0,
            jobs: None,
            patience: 40,
            prior: None,
            policy: None,
            experimental: false,
            on_failure: None,
            interrupt: Arc::default(),
            is_for_recipe: false,
        }
    }
}

impl std::fmt::Debug for Search {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Search");
        match &self.custom {
            Some(custom) => fields.field("strategy", custom),
            None => fields.field("strategy", &self.strategy),
        };
        fields.field("objective", &self.objective);
        fields.field("budget", &self.budget).field("seed", &self.seed).finish_non_exhaustive()
    }
}

/// How a search is going.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The share of the budget that is spent, from 0 to 1.
    pub fraction: f64,
    /// Steps taken.
    pub steps: u64,
    /// The best cost so far.
    pub best: f64,
    /// The share of the baseline's cost that this saves.
    pub saving: f64,
}

impl Search {
    /// Picks a built-in strategy, or a [registered](CustomStrategy::register) one, by its name.
    pub fn set_strategy(&mut self, name: &str) -> Result<()> {
        self.custom = CustomStrategy::named(name)?;
        self.strategy = name.parse().unwrap_or(self.strategy);
        Ok(())
    }

    pub(crate) fn strategy_name(&self) -> &str {
        self.custom.as_ref().map_or(self.strategy.name(), CustomStrategy::name)
    }

    fn may_race(&self) -> bool {
        self.strategy == Strategy::Auto
            && self.custom.is_none()
            && self.prior.is_none()
            && !self.is_for_recipe
    }

    /// Whether the objective comes from running the program, so that its source is best prepared for speed.
    pub fn is_measured(&self, env: &dyn Env) -> Result<bool> {
        noise::may_vary(env, &objective(env, self.objective.as_deref())?.observation)
    }

    /// Searches `benchmark`, calling `progress` several times a second. It leaves `env` in the best state.
    ///
    /// Once the baseline is known, no failure loses the best so far: the result has it, and the failure as its
    /// [`error`](SearchResult::error). If the best state cannot be reached again, `env` is left with no episode.
    pub fn run(
        &self,
        env: &mut dyn Env,
        benchmark: &Benchmark,
        mut progress: impl FnMut(Progress),
    ) -> Result<SearchResult> {
        let listener = |news| match news {
            Update::Progress(now) => progress(now),
            Update::Loaded(text) | Update::Cost(text) => tracing::info!("{text}"),
        };
        self.run_for(env, benchmark, None, listener).map(|(result, _)| result)
    }

    /// Refuses at the start if the observation `output` cannot be made. Returns whether `env` is in the best state too.
    pub(crate) fn run_for(
        &self,
        env: &mut dyn Env,
        benchmark: &Benchmark,
        output: Option<&str>,
        listener: impl FnMut(Update),
    ) -> Result<(SearchResult, bool)> {
        let limit = if let Budget::Time(time) = self.budget { Some(time) } else { None };
        let clock = Clock::start(limit, self.interrupt.clone());
        let search = |news| {
            let prepare = || {
                // This moves the borrow into the judge.
                let env = env;
                let task = preparation::prepare(self, env, benchmark, output, &clock, &news)?;
                Judge::new(self, env, Arc::new(task), clock.clone())
            };
            let judge = clock.within(WINDING_UP, prepare).ok_or_else(interrupted_early)??;
            conclusion::conclude(self, judge, &news)
        };
        monitor::monitor(&clock, search, listener)
    }
}

/// The objective called `name`, its hints, and the name and figure that savings are against. `env` must be at the
/// start of an episode on `benchmark`, and may be left anywhere.
pub(crate) fn aim(
    env: &mut dyn Env,
    benchmark: &Benchmark,
    name: Option<&str>,
) -> Result<(Objective, Hints, (String, f64))> {
    let objective = objective(env, name)?;
    let hints = hints(env, &objective.observation)?;
    let task = Task::new(env, benchmark, objective, hints, 1, &Clock::start(None, Arc::default()))?;
    let reference = (task.reference_name(), task.reference());
    Ok((task.objective, task.hints, reference))
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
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
