//! The strategies that keep at most one list of actions.

use rand::RngExt;

use super::{Context, Optimizer, TrialRng};
use crate::search::trial::episode::MAX_ACTIONS;
use crate::search::trial::walker::{Candidate, Halt, Trial, Walker};

pub(super) struct RandomEpisodes {
    pub patience: usize,
}

impl Optimizer for RandomEpisodes {
    /// Random actions from a reset seldom come near a stock compiler, so only one episode in four starts there.
    fn ask(&mut self, context: &Context<'_>, mut rng: TrialRng) -> Trial {
        let (turn, best, patience) = (context.number % 4, context.best.clone(), self.patience);
        Trial::from_fn(move |walker| {
            let task = walker.task.clone();
            if task.objective.is_final {
                return whole_episode(walker, &mut rng);
            }
            let (start, mut least) = match turn {
                0 if !task.to_baseline.is_empty() => (&task.to_baseline[..], task.cost(task.baseline)),
                0 | 1 => (&[][..], task.cost(task.initial)),
                _ => (&best.actions[..], best.cost),
            };
            walker.go_to(start)?;
            let mut fruitless = 0;
            while fruitless < patience {
                let action = walker.sample(&mut rng)?;
                match walker.step(&action)? {
                    Some(cost) if cost < least => (least, fruitless) = (cost, 0),
                    _ => fruitless += 1,
                }
            }
            Ok(())
        })
    }
}

/// With no figure before the end, there is nothing to lose patience with.
fn whole_episode(walker: &mut Walker, rng: &mut TrialRng) -> Result<(), Halt> {
    walker.go_to(&[])?;
    while !walker.has_ended() && walker.path().len() < MAX_ACTIONS {
        let action = walker.sample(rng)?;
        if !walker.advance(&action)? {
            break;
        }
    }
    Ok(())
}

pub(super) struct Suffixes;

impl Optimizer for Suffixes {
    fn ask(&mut self, context: &Context<'_>, mut rng: TrialRng) -> Trial {
        let length = rng.random_range(2..=10);
        Trial::new(&context.best.actions, (0..length).map(|_| context.space.common(&mut rng)).collect())
    }
}

#[derive(Default)]
pub(super) struct HillClimbing {
    /// As good as the best, and perhaps further along a plateau.
    current: Option<Candidate>,
}

impl Optimizer for HillClimbing {
    fn ask(&mut self, context: &Context<'_>, mut rng: TrialRng) -> Trial {
        let current = self.current.take().filter(|find| find.cost == context.best.cost);
        let current = self.current.insert(current.unwrap_or_else(|| context.best.clone()));
        context.space.neighbour(&mut rng, current.actions.clone())
    }

    fn tell(&mut self, _: u64, find: Option<Candidate>) {
        if let (Some(find), Some(current)) = (find, &mut self.current)
            && find.cost <= current.cost
        {
            *current = find;
        }
    }

    fn roll_back(&mut self, _: &Candidate) {
        self.current = None;
    }
}
