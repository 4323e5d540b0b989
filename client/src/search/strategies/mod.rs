//! The strategies. Each is asked for trials, and told what they find.

mod batches;
mod custom;
mod genetic;
mod greedy;
mod guided;
mod optimizer;
mod parts;
mod simple;
mod space;
mod split;

use std::sync::Arc;

use optgym_proto::{Error, Result, position_by_name};
use serde::{Deserialize, Serialize};

pub use self::custom::CustomStrategy;
pub use self::optimizer::{Context, Optimizer};
pub use self::space::{SearchSpace, TrialRng};
pub(super) use self::split::{before_local_tail, of_part};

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
