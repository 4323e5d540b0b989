//! What a strategy is to the search.

use optgym_proto::Value;

use super::space::{SearchSpace, TrialRng};
use crate::search::trial::walker::{Candidate, Trial};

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

/// A strategy at work on one benchmark. To use your own, make a [`CustomStrategy`](crate::search::CustomStrategy) of it.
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
