//! Greedy search: try every action, take the best, and go on until none helps.

use optgym_proto::Value;

use super::{Context, Optimizer, TrialRng};
use crate::search::trial::walker::{Candidate, Trial};

/// How many actions stand for a space that cannot be listed.
const SAMPLES: usize = 100;
/// How many random actions lead away from the best, once the plain starts have been used.
const KICK: usize = 3;

pub(super) struct Greedy {
    /// The state whose neighbours are being tried, and how many have been.
    base: Candidate,
    tried: usize,
    /// The best of this descent, and the number of its first trial.
    leader: Candidate,
    first_trial: u64,
    descents: usize,
}

impl Greedy {
    pub fn new() -> Self {
        let base = Candidate { actions: Vec::new(), cost: f64::INFINITY };
        Self { leader: base.clone(), base, tried: usize::MAX, first_trial: 0, descents: 0 }
    }

    /// Starts from the baseline, then from a reset, and after that from near the best.
    fn restart(&mut self, context: &Context<'_>, rng: &mut TrialRng) {
        let mut actions = if self.descents == 1 { Vec::new() } else { context.best.actions.clone() };
        let cost = if self.descents == 0 { context.best.cost } else { f64::INFINITY };
        if self.descents > 1 {
            actions.extend((0..KICK).map(|_| context.space.sample(rng)));
        }
        (self.leader, self.first_trial, self.descents) =
            (Candidate { actions, cost }, context.number, self.descents + 1);
    }
}

impl Optimizer for Greedy {
    fn ask(&mut self, context: &Context<'_>, mut rng: TrialRng) -> Trial {
        let task = &context.space.task;
        let listed = task.space.space.discrete_len();
        let next = |from| (from..listed.unwrap_or(SAMPLES)).find(|&at| task.allows(&task.space, &at.into()));
        if next(self.tried).is_none() {
            if self.leader.cost >= self.base.cost {
                self.restart(context, &mut rng);
            }
            (self.base, self.tried) = (self.leader.clone(), 0);
        }
        self.tried = next(self.tried).unwrap_or(self.tried);
        let action = if listed.is_some() { Value::from(self.tried) } else { context.space.sample(&mut rng) };
        self.tried += 1;
        Trial::new(&self.base.actions, vec![action])
    }

    fn tell(&mut self, number: u64, find: Option<Candidate>) {
        if let Some(find) = find.filter(|find| number >= self.first_trial && find.cost < self.leader.cost) {
            self.leader = find;
        }
    }

    fn roll_back(&mut self, _: &Candidate) {
        *self = Self::new();
    }
}
