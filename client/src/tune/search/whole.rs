//! Moves that change the choices for the whole artifact. Each is judged by a build.

use std::collections::{BTreeSet, VecDeque};

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::lab::{Edit, Lab};
use super::parts::Hints;
use crate::linked::choices::{Choices, EACH, Scope};
use crate::linked::menu::{Knob, Menu};

const MAX_PASSES: usize = 60;

/// Tries each edit by itself, takes the best, and then the others that paid on top of it. Returns each one's bytes.
pub fn try_each<'a>(lab: &mut Lab<'_>, edits: Vec<Edit<'a>>) -> Vec<(Choices, Option<u64>)> {
    let all: Vec<_> = edits.iter().map(|edit| edit(&lab.best.choices)).collect();
    let results: Vec<_> = all.iter().cloned().zip(lab.measure(&all)).collect();
    let gains = results.iter().map(|(choices, bytes)| bytes.map_or(0.0, |bytes| lab.gain(choices, bytes)));
    let mut winners: Vec<_> = gains.zip(edits).filter(|(gain, _)| *gain > 0.0).collect();
    winners.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (choices, bytes) in &results {
        lab.offer(choices, *bytes);
    }
    winners.pop();
    lab.confirm(winners, 1);
    results
}

/// Goes through every value of every knob, and then again through those that had an effect.
pub struct Knobs<'a> {
    knobs: &'a [Knob],
    queue: VecDeque<(usize, Option<usize>)>,
    /// The knobs that changed the artifact's size.
    pub effective: BTreeSet<usize>,
    /// The best when the queue was last filled.
    swept: Option<u64>,
}

impl<'a> Knobs<'a> {
    pub fn new(knobs: &'a [Knob]) -> Self {
        let mut values: Vec<_> = knobs
            .iter()
            .enumerate()
            .flat_map(|(at, knob)| (0..knob.0.len()).map(move |value| (at, value)))
            .collect();
        // A knob's later values come among later knobs.
        values.sort_by_key(|(at, value)| (at + 4) * (value + 1));
        Self {
            knobs,
            queue: values.into_iter().map(|(at, value)| (at, Some(value))).collect(),
            effective: BTreeSet::new(),
            swept: None,
        }
    }

    pub fn is_in_first_sweep(&self) -> bool {
        self.swept.is_none() && !self.queue.is_empty()
    }

    /// Returns false if there is nothing new to try.
    pub fn round(&mut self, lab: &mut Lab<'_>, hints: &mut Hints) -> bool {
        if self.queue.is_empty() && self.swept.replace(lab.best.bytes) != Some(lab.best.bytes) {
            let values = |&at: &usize| {
                (0..self.knobs[at].0.len()).map(Some).chain([None]).map(move |value| (at, value))
            };
            let mut again: Vec<_> = self.effective.iter().flat_map(values).collect();
            again.shuffle(&mut lab.rng);
            self.queue = again.into();
        }
        let (knobs, before) = (self.knobs, lab.best.clone());
        let fresh = std::iter::from_fn(|| self.queue.pop_front())
            .filter(|&(at, value)| knobs[at].value_in(&before.choices) != value);
        let chosen: Vec<_> = fresh.take(lab.trials.round()).collect();
        let edits = chosen
            .iter()
            .map(|&(at, value)| Box::new(move |choices: &Choices| knobs[at].set(choices, value)) as Edit<'_>);
        for (&(at, value), (choices, bytes)) in chosen.iter().zip(try_each(lab, edits.collect())) {
            tracing::debug!(value = ?value.map(|value| &knobs[at].0[value][0].1), from = before.bytes, to = bytes, "a knob was tried");
            if bytes.is_some_and(|bytes| bytes != before.bytes) {
                self.effective.insert(at);
                if let Some([only]) = value.map(|value| &knobs[at].0[value][..]) {
                    hints.learn(lab, &only.1, &before.choices, &choices);
                }
            }
        }
        !chosen.is_empty()
    }
}

/// Inserts, deletes or replaces passes at random.
pub fn mutate_passes(lab: &mut Lab<'_>, menu: &Menu) -> bool {
    let passes = lab.best.choices.get(&Scope::Passes).to_vec();
    if passes.is_empty() || menu.passes.is_empty() {
        return false;
    }
    let count = lab.trials.round();
    let mutant = |_| {
        let (mut passes, rng) = (passes.clone(), &mut lab.rng);
        if passes.len() > 1 && (rng.random_bool(0.4) || passes.len() >= MAX_PASSES) {
            passes.remove(rng.random_range(0..passes.len()));
        }
        let at = rng.random_range(0..=passes.len());
        let count = rng.random_range(usize::from(passes.len() == 1)..=3);
        let is_local = passes[..at].iter().any(|word| word == EACH);
        let fit: Vec<_> =
            menu.passes.iter().filter(|pass| !is_local || menu.function_passes.contains(pass)).collect();
        passes.splice(at..at, fit.sample(rng, count).map(|pass| (*pass).clone()));
        let mut choices = lab.best.choices.clone();
        choices.set(Scope::Passes, passes);
        choices
    };
    let all: Vec<_> = (0..count).map(mutant).collect();
    for (choices, bytes) in all.iter().zip(lab.measure(&all)) {
        lab.offer(choices, bytes);
    }
    true
}

/// Drops each choice for the whole artifact that no longer pays for its place.
pub fn trim(lab: &mut Lab<'_>) {
    let all: Vec<_> = lab
        .best
        .choices
        .each()
        .filter(|choice| !matches!(choice.0, Scope::Function(_) | Scope::Unit(_)))
        .collect();
    for some in all.rchunks(lab.trials.round()) {
        if lab.trials.has_room(1) {
            try_each(
                lab,
                some.iter()
                    .map(|choice| Box::new(move |choices: &Choices| choices.without([choice])) as Edit<'_>)
                    .collect(),
            );
        }
    }
}
