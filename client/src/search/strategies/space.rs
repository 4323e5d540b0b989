//! Sampling and mutating lists of actions, with and without the prior.

use std::collections::HashMap;
use std::sync::Arc;

use optgym_proto::{ActionSpace, Value};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::search::trial::episode;
use crate::search::trial::task::Task;
use crate::search::trial::walker::Trial;

/// The random numbers of one trial. They depend only on the search's seed and the trial's number.
pub type TrialRng = rand::rngs::ChaCha8Rng;

/// The share of the runs with a slow action that a phrase keeps.
const SLOW_SHARE: f64 = 0.2;

/// How many actions a walk may add in moves that gain nothing.
pub(super) const SIDEWAYS: usize = 6;

/// The actions that a search may take, and the ways to draw and change lists of them. It leaves out experimental
/// actions that were not asked for, and follows the environment's hints.
pub struct SearchSpace {
    pub(super) task: Arc<Task>,
    common: Vec<Value>,
    slow: Vec<Value>,
    /// The prior's sequences.
    sequences: Vec<Vec<Value>>,
    /// Each place in them, as a sequence and a position.
    places: Vec<(usize, usize)>,
    /// For each action, the places that come straight after it: what it has been seen to enable.
    after: HashMap<i64, Vec<(usize, usize)>>,
}

/// A number from 1 to `most`, as likely to be from 1 to 2 as from 8 to 16.
pub(super) fn skewed(rng: &mut TrialRng, most: usize) -> usize {
    ((most as f64 + 1.0).powf(rng.random()) as usize).clamp(1, most.max(1))
}

impl SearchSpace {
    pub(in crate::search) fn new(task: Arc<Task>) -> Self {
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
        let [common, slow] = [&task.hints.common, &task.hints.slow].map(|names| task.resolve(names));
        Self { common, slow, task, sequences, places, after }
    }

    /// The environment's actions at the start of an episode.
    pub fn action_space(&self) -> &ActionSpace {
        &self.task.space
    }

    /// The actions that do what the stock compiler does. Empty if there are none.
    pub fn baseline(&self) -> &[Value] {
        &self.task.to_baseline
    }

    /// Whether a strategy may take this action.
    pub fn allows(&self, action: &Value) -> bool {
        self.task.allows(&self.task.space, action)
    }

    /// Any action that may be taken. Where the space cannot be sampled, it is one that every step refuses.
    pub fn sample(&self, rng: &mut TrialRng) -> Value {
        episode::sample_from(&self.task.space, &self.task.excluded, rng).unwrap_or_default()
    }

    /// The prior's endings: those to try on each part by itself, and those for the whole.
    pub(super) fn endings(&self) -> (Vec<Vec<Value>>, Vec<Vec<Value>>) {
        let (hints, local) = (&self.task.hints, self.task.resolve(&self.task.hints.local));
        let all = hints.prior.endings.iter().map(|names| self.task.resolve(names));
        all.filter(|actions| !actions.is_empty())
            .partition(|actions| hints.split.is_some() && actions.iter().all(|each| local.contains(each)))
    }

    /// One of the actions that the environment calls common, if it names any.
    pub(super) fn common(&self, rng: &mut TrialRng) -> Value {
        self.common.choose(rng).cloned().unwrap_or_else(|| self.sample(rng))
    }

    /// An action for a strategy that has no prior.
    pub(super) fn plain(&self, rng: &mut TrialRng) -> Value {
        if rng.random_bool(0.5) { self.common(rng) } else { self.sample(rng) }
    }

    /// At least `length` actions to follow `last`, mostly in runs from the prior's sequences.
    pub(super) fn phrase(&self, rng: &mut TrialRng, last: Option<&Value>, length: usize) -> Vec<Value> {
        let mut phrase = Vec::new();
        while phrase.len() < length {
            let known = phrase.len();
            let enabled = match phrase.last().or(last) {
                Some(Value::Int(last)) if rng.random_bool(0.4) => self.after.get(last),
                _ => None,
            };
            match enabled.unwrap_or(&self.places).choose(rng).filter(|_| rng.random_bool(0.5)) {
                Some(&(which, at)) => {
                    phrase.extend(self.sequences[which][at..].iter().take(skewed(rng, 5)).cloned());
                }
                None => phrase.push(self.plain(rng)),
            }
            if phrase[known..].iter().any(|action| self.slow.contains(action)) && !rng.random_bool(SLOW_SHARE)
            {
                phrase.truncate(known);
            }
        }
        phrase
    }

    /// Deletes, replaces or inserts one action, and returns how many before it are as they were.
    pub fn mutate(&self, rng: &mut TrialRng, actions: &mut Vec<Value>) -> usize {
        let at = rng.random_range(0..=actions.len());
        match rng.random_range(0..3) {
            0 if at < actions.len() => drop(actions.remove(at)),
            1 if at < actions.len() => actions[at] = self.plain(rng),
            _ => actions.insert(at, self.plain(rng)),
        }
        at
    }

    /// A trial of `actions` with a few such changes.
    pub fn neighbour(&self, rng: &mut TrialRng, mut actions: Vec<Value>) -> Trial {
        let first = (0..skewed(rng, 4)).map(|_| self.mutate(rng, &mut actions)).min().unwrap_or(0);
        // Where the last action was deleted, the one before it is what gets measured.
        let rest = actions.split_off(first.min(actions.len().saturating_sub(1)));
        Trial::new(&actions, rest)
    }
}
