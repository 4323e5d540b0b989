//! The strategies. Each is asked for trials, and told what they find.

mod batches;
mod custom;
mod genetic;
mod greedy;
mod guided;
mod parts;
mod simple;
mod space;
mod split;

use std::sync::Arc;

use optgym_proto::{Error, Result, Value, position_by_name};
use serde::{Deserialize, Serialize};

pub use self::custom::CustomStrategy;
pub use self::space::SearchSpace;
pub(super) use self::split::of_part;
use super::trial::walker::{Candidate, Trial};

/// The random numbers of one trial. They depend only on the search's seed and the trial's number.
pub type TrialRng = rand::rngs::ChaCha8Rng;

/// What is known when a strategy is asked for a trial.
#[non_exhaustive]
pub struct Context<'a> {
    /// The trial's number, from 0.
    pub number: u64,
    /// The share of the budget that is spent.
    pub fraction: f64,
    /// The best state so far. At first that is the baseline or the initial state.
    pub best: &'a Candidate,
    /// The actions to choose from.
    pub space: &'a SearchSpace,
}

/// A strategy at work on one benchmark. To use your own, make a [`CustomStrategy`] of it.
///
/// It only proposes. The search runs the trials, several at once, and replays and validates whatever it reports.
/// Under a budget of steps the calls come in the same order however many jobs there are, so a strategy that takes
/// all its random numbers from `rng` is repeatable.
pub trait Optimizer {
    /// The next trial. Earlier ones may still be under way.
    fn ask(&mut self, context: &Context<'_>, rng: TrialRng) -> Trial;

    /// The trial with this number has ended, and this is the best state that it measured, if any.
    fn tell(&mut self, _number: u64, _candidate: Option<Candidate>) {}

    /// The best has failed validation, so no earlier candidate is to be built on but this new best.
    fn roll_back(&mut self, _best: &Candidate) {}

    /// Whether it has a trial to give before it hears of those under way. It is asked anyway if there are none.
    #[doc(hidden)]
    fn is_ready(&self, _context: &Context<'_>) -> bool {
        true
    }

    /// After this many steps with no gain, and ten times as many as its gains took, it is taken to have nothing left.
    #[doc(hidden)]
    fn patience(&self) -> Option<u64> {
        None
    }

    /// Whether to keep time for measuring what [`conclude`](Self::conclude) gives.
    #[doc(hidden)]
    fn has_conclusion(&self) -> bool {
        false
    }

    /// Actions that no trial has measured, and that should beat the best. It is asked once the budget is spent.
    #[doc(hidden)]
    fn conclude(&mut self) -> Option<Vec<Value>> {
        None
    }
}

/// How a search picks what to try.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Strategy {
    /// The best that optgym has for the environment and the objective.
    #[default]
    Auto,
    /// Episodes of uniformly random actions, each until its patience runs out. They start in turn from the
    /// baseline, from a reset and from the best so far.
    Random,
    /// Tries every action and takes the best, until none helps.
    Greedy,
    /// Inserts, deletes and replaces actions, and keeps any change that is no worse.
    HillClimbing,
    /// Crosses and mutates a population of lists of actions.
    Genetic,
    /// Tries 2 to 10 common actions after the best so far, and keeps any prefix that is better.
    Suffix,
}

impl Strategy {
    const ALL: [(&str, Strategy); 6] = [
        ("auto", Strategy::Auto),
        ("random", Strategy::Random),
        ("greedy", Strategy::Greedy),
        ("hill-climbing", Strategy::HillClimbing),
        ("genetic", Strategy::Genetic),
        ("suffix", Strategy::Suffix),
    ];

    /// Its name on the command line and in results.
    pub fn name(self) -> &'static str {
        Self::ALL.iter().find(|(_, strategy)| *strategy == self).map_or("", |(name, _)| name)
    }

    pub(super) fn start(self, space: &Arc<SearchSpace>, patience: usize) -> Box<dyn Optimizer> {
        let task = &space.task;
        let is_guided = !task.is_noisy && (task.hints.is_cheap || task.hints.parts.is_some());
        match self {
            // Nothing can be added to an episode that has ended, so only changing it can gain.
            Strategy::Auto if task.objective.is_final => Box::<simple::HillClimbing>::default(),
            Strategy::Auto if is_guided && task.hints.split.is_some() => {
                Box::new(split::Alternating::new(space.clone()))
            }
            Strategy::Auto if is_guided => Box::new(guided::Guided::new(space.clone())),
            Strategy::Auto => Box::<batches::Batches>::default(),
            Strategy::Random => Box::new(simple::RandomEpisodes { patience: patience.max(1) }),
            Strategy::Greedy => Box::new(greedy::Greedy::new()),
            Strategy::HillClimbing => Box::<simple::HillClimbing>::default(),
            Strategy::Genetic => Box::<genetic::Genetic>::default(),
            Strategy::Suffix => Box::new(simple::Suffixes),
        }
    }
}

impl std::str::FromStr for Strategy {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        position_by_name("strategy", name, Self::ALL.iter().map(|(name, _)| name)).map(|at| Self::ALL[at].1)
    }
}
