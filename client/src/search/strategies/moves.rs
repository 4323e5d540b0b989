//! Drawing actions, with and without the prior.

use std::collections::HashMap;
use std::sync::Arc;

use optgym_proto::Value;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::Random;
use crate::search::task::Task;

pub(super) struct Moves {
    pub task: Arc<Task>,
    common: Vec<Value>,
    /// The prior's sequences.
    sequences: Vec<Vec<Value>>,
    /// Each place in them, as a sequence and a position.
    places: Vec<(usize, usize)>,
    /// For each action, the places that come straight after it: what it has been seen to enable.
    after: HashMap<i64, Vec<(usize, usize)>>,
}

/// A number from 1 to `most`, as likely to be from 1 to 2 as from 8 to 16.
pub(super) fn skewed(rng: &mut Random, most: usize) -> usize {
    ((most as f64 + 1.0).powf(rng.random()) as usize).clamp(1, most.max(1))
}

impl Moves {
    pub fn new(task: Arc<Task>) -> Self {
        let sequences: Vec<_> = task.hints.prior.sequences.iter().map(|names| task.resolve(names)).collect();
        let (mut places, mut after) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (which, sequence) in sequences.iter().enumerate() {
            for (at, action) in sequence.iter().enumerate() {
                places.push((which, at));
                if let (Value::Int(action), true) = (action, at + 1 < sequence.len()) {
                    after.entry(*action).or_default().push((which, at + 1));
                }
            }
        }
        Self { common: task.resolve(&task.hints.common), task, sequences, places, after }
    }

    /// Any action that may be taken. Where the space cannot be sampled, it is one that every step refuses.
    pub fn any(&self, rng: &mut Random) -> Value {
        self.task.sample(&self.task.space, rng).unwrap_or_default()
    }

    /// One of the actions that the environment calls common, if it names any.
    pub fn common(&self, rng: &mut Random) -> Value {
        self.common.choose(rng).cloned().unwrap_or_else(|| self.any(rng))
    }

    /// An action for a strategy that has no prior.
    pub fn plain(&self, rng: &mut Random) -> Value {
        if rng.random_bool(0.5) { self.common(rng) } else { self.any(rng) }
    }

    /// At least `length` actions to follow `last`, mostly in runs from the prior's sequences.
    pub fn phrase(&self, rng: &mut Random, last: Option<&Value>, length: usize) -> Vec<Value> {
        let mut phrase = Vec::new();
        while phrase.len() < length {
            let enabled = match phrase.last().or(last) {
                Some(Value::Int(last)) if rng.random_bool(0.4) => self.after.get(last),
                _ => None,
            };
            match enabled.unwrap_or(&self.places).choose(rng).filter(|_| rng.random_bool(0.6)) {
                Some(&(which, at)) => {
                    phrase.extend(self.sequences[which][at..].iter().take(skewed(rng, 5)).cloned());
                }
                None => phrase.push(self.plain(rng)),
            }
        }
        phrase
    }

    /// Changes `actions` at one place, and returns how many before it are as they were.
    pub fn mutate(&self, rng: &mut Random, actions: &mut Vec<Value>) -> usize {
        let at = rng.random_range(0..=actions.len());
        match rng.random_range(0..3) {
            0 if at < actions.len() => drop(actions.remove(at)),
            1 if at < actions.len() => actions[at] = self.plain(rng),
            _ => actions.insert(at, self.plain(rng)),
        }
        at
    }
}
