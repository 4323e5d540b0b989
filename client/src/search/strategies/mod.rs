//! The strategies. Each proposes trials, and learns of what they find.

mod batches;
mod genetic;
mod greedy;
mod guided;
mod moves;
mod parts;
mod simple;

use std::sync::Arc;

use optgym_proto::Value;

use self::moves::{Moves, skewed};
use super::task::Task;
use super::walker::{Find, Trial};
use super::{Search, Strategy};

pub(super) type Random = rand::rngs::ChaCha8Rng;

/// What is known when a trial is proposed.
pub(super) struct Context<'a> {
    /// The trial's number, from 0.
    pub number: u64,
    /// The share of the budget that is spent.
    pub fraction: f64,
    pub best: &'a Find,
}

/// A strategy at work. Several of its trials may be under way at once.
pub(super) trait Tactic {
    fn propose(&mut self, context: &Context<'_>, rng: Random) -> Trial;

    /// The trial with this number has ended, and this is the best that it measured.
    fn learn(&mut self, _number: u64, _find: Option<Find>) {}

    /// The best has turned out to be wrong, so no earlier find is to be built on but this.
    fn retreat(&mut self, _best: &Find) {}
}

pub(super) fn tactic(search: &Search, task: &Arc<Task>) -> Box<dyn Tactic> {
    let moves = Arc::new(Moves::new(task.clone()));
    let is_guided = !task.is_noisy && (task.hints.is_cheap || task.hints.parts.is_some());
    match search.strategy {
        Strategy::Auto if is_guided => Box::new(guided::Guided::new(moves)),
        Strategy::Auto => Box::new(batches::Batches::new(moves)),
        Strategy::Random => Box::new(simple::RandomEpisodes { patience: search.patience.max(1) }),
        Strategy::Greedy => Box::new(greedy::Greedy::new(moves)),
        Strategy::HillClimbing => Box::new(simple::HillClimbing { moves, current: None }),
        Strategy::Genetic => Box::new(genetic::Genetic::new(moves)),
        Strategy::Suffix => Box::new(simple::Suffixes { moves }),
    }
}

/// A trial that goes to `start`, and then takes `actions`.
fn following(start: &[Value], actions: Vec<Value>) -> Trial {
    let start = start.to_vec();
    Box::new(move |walker| {
        walker.go_to(&start)?;
        walker.follow(&actions)
    })
}

/// A trial of `actions` with a few changes at random places.
fn mutated(moves: &Moves, rng: &mut Random, mut actions: Vec<Value>) -> Trial {
    let first = (0..skewed(rng, 4)).map(|_| moves.mutate(rng, &mut actions)).min().unwrap_or(0);
    // Where the last action was deleted, the one before it is what gets measured.
    let rest = actions.split_off(first.min(actions.len().saturating_sub(1)));
    following(&actions, rest)
}
