//! The strategies that keep at most one list of actions.

use std::sync::Arc;

use rand::RngExt;

use super::moves::Moves;
use super::{Context, Random, Tactic, following, mutated};
use crate::search::walker::{Find, Trial};

pub(super) struct RandomEpisodes {
    pub patience: usize,
}

impl Tactic for RandomEpisodes {
    /// Random actions from a reset seldom come near a stock compiler, so only one episode in four starts there.
    fn propose(&mut self, context: &Context<'_>, mut rng: Random) -> Trial {
        let (turn, best, patience) = (context.number % 4, context.best.clone(), self.patience);
        Box::new(move |walker| {
            let task = walker.task.clone();
            let (start, mut least) = match turn {
                0 if !task.to_baseline.is_empty() => (&task.to_baseline[..], task.cost(task.baseline)),
                0 | 1 => (&[][..], task.cost(task.initial)),
                _ => (&best.actions[..], best.cost),
            };
            walker.go_to(start)?;
            let mut fruitless = 0;
            while fruitless < patience {
                let action = task.sample(walker.env().action_space(), &mut rng)?;
                match walker.step(&action)? {
                    Some(cost) if cost < least => (least, fruitless) = (cost, 0),
                    _ => fruitless += 1,
                }
            }
            Ok(())
        })
    }
}

pub(super) struct Suffixes {
    pub moves: Arc<Moves>,
}

impl Tactic for Suffixes {
    fn propose(&mut self, context: &Context<'_>, mut rng: Random) -> Trial {
        let length = rng.random_range(2..=10);
        following(&context.best.actions, (0..length).map(|_| self.moves.common(&mut rng)).collect())
    }
}

pub(super) struct HillClimbing {
    pub moves: Arc<Moves>,
    /// As good as the best, and perhaps further along a plateau.
    pub current: Option<Find>,
}

impl Tactic for HillClimbing {
    fn propose(&mut self, context: &Context<'_>, mut rng: Random) -> Trial {
        let current = self.current.take().filter(|find| find.cost == context.best.cost);
        let current = self.current.insert(current.unwrap_or_else(|| context.best.clone()));
        mutated(&self.moves, &mut rng, current.actions.clone())
    }

    fn learn(&mut self, _: u64, find: Option<Find>) {
        if let (Some(find), Some(current)) = (find, &mut self.current)
            && find.cost <= current.cost
        {
            *current = find;
        }
    }

    fn retreat(&mut self, _: &Find) {
        self.current = None;
    }
}
