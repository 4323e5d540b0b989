//! `auto` where each measurement is costly and says nothing of the program's parts: it tries many actions for
//! each, since in a large space most change nothing.

use std::collections::{BTreeMap, VecDeque};

use optgym_proto::Value;
use rand::RngExt;

use super::space::{SearchSpace, skewed};
use super::{Context, Optimizer, TrialRng};
use crate::search::trial::walker::{Candidate, Trial};

/// A space with no more actions than this is taken to hold moves, such as `up`, that are worth repeating.
const FEW_ACTIONS: usize = 8;
const LONGEST_REPEAT: usize = 64;

#[derive(Default)]
pub(super) struct Batches {
    /// For each batch under way that was added to the best: the cost before it, and its actions.
    under_way: BTreeMap<u64, (f64, Vec<Value>)>,
    /// Batches that helped, and the cost that they led to.
    winners: VecDeque<(f64, Vec<Value>)>,
}

impl Batches {
    fn batch(space: &SearchSpace, rng: &mut TrialRng) -> Vec<Value> {
        let count = space.action_space().space.discrete_len().unwrap_or(usize::MAX);
        if count > FEW_ACTIONS || !space.baseline().is_empty() {
            let length = skewed(rng, (count / 40).clamp(3, 48));
            return space.phrase(rng, None, length);
        }
        let mut batch = Vec::new();
        for _ in 0..skewed(rng, 2 * count) {
            let repeats = if rng.random_bool(0.3) { skewed(rng, LONGEST_REPEAT) } else { 1 };
            batch.extend(std::iter::repeat_n(space.sample(rng), repeats));
        }
        batch
    }
}

impl Optimizer for Batches {
    fn ask(&mut self, context: &Context<'_>, mut rng: TrialRng) -> Trial {
        let (best, task, rng) = (context.best, &context.space.task, &mut rng);
        // A batch that helped an earlier best, while another helped more, may help this one too.
        let overtaken = std::iter::from_fn(|| self.winners.pop_front()).find(|(cost, _)| *cost > best.cost);
        let is_retry = overtaken.is_some();
        let batch = overtaken.map_or_else(|| Self::batch(context.space, rng), |(_, batch)| batch);
        let fixed = if best.actions.starts_with(&task.to_baseline) { task.to_baseline.len() } else { 0 };
        if !is_retry && best.actions.len() > fixed && rng.random_bool(if task.is_noisy { 0.5 } else { 0.1 }) {
            let cut = rng.random_range(fixed..best.actions.len());
            let kept = best.actions[cut..].iter().skip(skewed(rng, best.actions.len() - cut)).cloned();
            return Trial::new(&best.actions[..cut], batch.into_iter().chain(kept).collect());
        }
        if !task.is_noisy {
            self.under_way.insert(context.number, (best.cost, batch.clone()));
        }
        Trial::new(&best.actions, batch)
    }

    fn tell(&mut self, number: u64, find: Option<Candidate>) {
        if let (Some((before, batch)), Some(find)) = (self.under_way.remove(&number), find)
            && find.cost < before
        {
            self.winners.push_back((find.cost, batch));
        }
    }
}
