//! What the parts learn from each other: which phrases pay.

use std::collections::BTreeSet;
use std::sync::Arc;

use optgym_proto::Value;
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::search::strategies::space::{SearchSpace, TrialRng, skewed};

/// A list of actions that has paid at the end of some part, here or in the prior.
struct Ending {
    actions: Vec<Value>,
    /// The sum of its gains, each as a share of its part's cost, and the number of parts that it has been tried on.
    gains: f64,
    tries: f64,
}

pub(super) struct Experience {
    space: Arc<SearchSpace>,
    /// The actions that can be limited to a part.
    pub local: Vec<Value>,
    pub separately: Vec<Value>,
    endings: Vec<Ending>,
    /// The phrases that have paid in this search, once for each time.
    paid: Vec<Vec<Value>>,
}

impl Ending {
    fn promise(&self) -> f64 {
        self.gains / self.tries
    }
}

impl Experience {
    pub fn new(space: &Arc<SearchSpace>) -> Self {
        let (task, hints) = (&space.task, &space.task.hints);
        let (local, separately) = (task.resolve(&hints.local), task.resolve(&hints.separately));
        let ending =
            |(rank, actions)| Ending { actions, gains: 0.1 / (1.0 + rank as f64).sqrt(), tries: 10.0 };
        let endings = space.endings().0.into_iter().enumerate().map(ending).collect();
        Self { space: space.clone(), local, separately, endings, paid: Vec::new() }
    }

    /// The most promising ending that is not among `tried`, with its number and its promise.
    pub fn ending(&self, tried: &BTreeSet<usize>) -> Option<(usize, &[Value], f64)> {
        let untried = self.endings.iter().enumerate().filter(|(at, _)| !tried.contains(at));
        let (at, ending) = untried.max_by(|a, b| a.1.promise().total_cmp(&b.1.promise()))?;
        Some((at, &ending.actions, ending.promise()))
    }

    pub fn note_ending(&mut self, number: usize, gain: f64) {
        let ending = &mut self.endings[number];
        (ending.gains, ending.tries) = (ending.gains + gain, ending.tries + 1.0);
    }

    /// Returns its number as an ending.
    pub fn note_new(&mut self, actions: Vec<Value>, gain: f64) -> usize {
        self.paid.push(actions.clone());
        self.endings.iter().position(|ending| ending.actions == actions).unwrap_or_else(|| {
            // It was picked from many for having gained, so its gain says little.
            self.endings.push(Ending { actions, gains: gain.min(0.02), tries: 5.0 });
            self.endings.len() - 1
        })
    }

    /// About `length` actions for one part.
    pub fn phrase(&self, rng: &mut TrialRng, length: usize) -> Vec<Value> {
        let mut phrase = Vec::new();
        for _ in 0..4 * length {
            if phrase.len() >= length {
                break;
            }
            let recalls = 0.3 * self.paid.len() as f64 / (self.paid.len() as f64 + 10.0);
            match self.paid.choose(rng).filter(|_| rng.random_bool(recalls)) {
                Some(paid) => phrase.extend_from_slice(paid),
                None => {
                    let wanted = skewed(rng, length - phrase.len());
                    let run = self.space.phrase(rng, phrase.last(), wanted).into_iter();
                    phrase.extend(
                        run.filter(|each| self.local.contains(each) && !self.separately.contains(each)),
                    );
                }
            }
        }
        phrase
    }
}
