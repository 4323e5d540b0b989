//! Measuring candidates' sizes, and keeping the best.

use std::collections::BTreeMap;
use std::time::Duration;

use optgym_proto::Result;
use rand::SeedableRng;

use crate::linked::choices::{Choices, Scope};
use crate::linked::tools::{Known, Tool};
use crate::search::{Budget, TrialRng};
use crate::tune::trials::Trials;

/// A word in a recipe has to save one part in this many of the artifact, which keeps the recipe short.
const WORDS_IN_AN_ARTIFACT: f64 = 20_000.0;

pub type Sizes = BTreeMap<Scope, u64>;

/// A change that may be made to any choices.
pub type Edit<'a> = Box<dyn Fn(&Choices) -> Choices + 'a>;

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub choices: Choices,
    pub bytes: u64,
}

pub struct Lab<'a> {
    pub tool: &'a dyn Tool,
    pub trials: Trials,
    pub rng: TrialRng,
    pub best: Candidate,
    /// What a word costs, in bytes.
    pub price: f64,
    /// With the choices for all units that they hold under.
    known: (Vec<String>, Known),
    estimated: Option<(Choices, Sizes)>,
    on_progress: &'a dyn Fn(&Lab<'_>),
}

impl<'a> Lab<'a> {
    pub fn new(
        tool: &'a dyn Tool,
        stock: u64,
        trials: Trials,
        seed: u64,
        on_progress: &'a dyn Fn(&Lab<'_>),
    ) -> Self {
        Self {
            tool,
            rng: TrialRng::seed_from_u64(seed),
            best: Candidate { choices: Choices::default(), bytes: stock },
            price: stock as f64 / WORDS_IN_AN_ARTIFACT,
            trials,
            known: Default::default(),
            estimated: None,
            on_progress,
        }
    }

    pub fn cost(&self, bytes: u64, words: usize) -> f64 {
        bytes as f64 + self.price * words as f64
    }

    /// How much less a candidate costs than the best.
    pub fn gain(&self, choices: &Choices, bytes: u64) -> f64 {
        self.cost(self.best.bytes, self.best.choices.each().count())
            - self.cost(bytes, choices.each().count())
    }

    /// Makes it the best if it is better.
    pub fn offer(&mut self, choices: &Choices, bytes: Option<u64>) -> bool {
        let bytes = bytes.filter(|&bytes| self.gain(choices, bytes) > 0.0);
        bytes.map(|bytes| self.best = Candidate { choices: choices.clone(), bytes }).is_some()
    }

    fn each<T: Send>(
        &mut self,
        all: &[Choices],
        end: Option<Duration>,
        trial: impl Fn(&Choices) -> Result<T> + Sync,
    ) -> Vec<Option<T>> {
        let results = self.trials.each(all, end, trial);
        (self.on_progress)(self);
        results
    }

    /// As many of `all` as the budget has steps for.
    fn affordable<'c>(&self, all: &'c [Choices]) -> &'c [Choices] {
        match self.trials.budget {
            Budget::Steps(limit) => &all[..all.len().min(limit.saturating_sub(self.trials.steps) as usize)],
            _ => all,
        }
    }

    /// The artifact's bytes under each.
    pub fn measure(&mut self, all: &[Choices]) -> Vec<Option<u64>> {
        let mut results = self.measure_until(self.affordable(all), self.trials.search_time());
        results.resize(all.len(), None);
        results
    }

    /// The same whatever the budget, and until this long after the start.
    pub fn measure_until(&mut self, all: &[Choices], end: Option<Duration>) -> Vec<Option<u64>> {
        let tool = self.tool;
        self.each(all, end, |choices| Ok(tool.build(choices)?.image.bytes))
    }

    /// The sizes of functions and units under each. All must have the best's choices for all units.
    pub fn estimate(&mut self, all: &[Choices]) -> Vec<Option<Sizes>> {
        let (tool, (under, mut known)) = (self.tool, std::mem::take(&mut self.known));
        let now = self.best.choices.get(&Scope::Compile).to_vec();
        known.retain(|_, _| under == now);
        let mut sizes = Vec::new();
        for estimate in self
            .each(self.affordable(all), self.trials.search_time(), |choices| tool.estimate(choices, &known))
        {
            sizes.push(estimate.map(|estimate| {
                known.extend(estimate.learned);
                estimate.sizes
            }));
        }
        self.known = (now, known);
        sizes.resize(all.len(), None);
        sizes
    }

    pub fn sizes_of_best(&mut self) -> Option<Sizes> {
        if self.estimated.as_ref().is_none_or(|(choices, _)| *choices != self.best.choices) {
            let choices = self.best.choices.clone();
            self.estimated =
                self.estimate(std::slice::from_ref(&choices)).pop()?.map(|sizes| (choices, sizes));
        }
        Some(self.estimated.as_ref()?.1.clone())
    }

    /// Makes those of the edits that pay in the artifact. They come with what each is expected to gain, and are tried
    /// all together, and then in ever smaller sets, up to `depth` times.
    pub fn confirm(&mut self, mut edits: Vec<(f64, Edit<'_>)>, depth: u32) {
        edits.sort_by(|a, b| b.0.total_cmp(&a.0));
        let apply = |set: &[(f64, Edit<'_>)], choices: &Choices| {
            set.iter().fold(choices.clone(), |choices, (_, edit)| edit(&choices))
        };
        let mut sets = vec![&edits[..]];
        for level in 0..=depth {
            sets.retain(|set| !set.is_empty());
            // Other cores would be idle beside one trial, so its halves are tried at once.
            let is_alone = sets.len() == 1 && sets[0].len() > 1 && self.trials.round() > 1;
            let halves = |set: &&'_ [(f64, Edit<'_>)]| set.len().div_ceil(2);
            let first_half = sets.first().map(|set| &set[..halves(set)]).filter(|_| is_alone && level == 0);
            let tried: Vec<_> = sets.iter().copied().chain(first_half).collect();
            let all: Vec<_> = tried.iter().map(|set| apply(set, &self.best.choices)).collect();
            let gains: Vec<_> = self
                .measure(&all)
                .into_iter()
                .zip(&all)
                .map(|(bytes, choices)| Some((self.gain(choices, bytes?), bytes?)))
                .collect();
            let paid = |at: &usize| gains[*at].is_some_and(|(gain, _)| gain > 0.0);
            let winners: Vec<_> = (0..tried.len()).filter(paid).collect();
            tracing::debug!(expected = ?tried.iter().map(|set| set.iter().map(|(gain, _)| gain).sum::<f64>()).collect::<Vec<_>>(), ?gains, "edits were tried");
            let together =
                winners.iter().fold(self.best.choices.clone(), |choices, &at| apply(tried[at], &choices));
            for &at in &winners {
                self.offer(&all[at], gains[at].map(|(_, bytes)| bytes));
            }
            if !all.contains(&together) && !winners.is_empty() {
                let bytes = self.measure(std::slice::from_ref(&together))[0];
                self.offer(&together, bytes);
            }
            let losers = (0..sets.len())
                .filter(|at| !paid(at) && sets[*at].len() > 1)
                .map(|at| sets[at].split_at(halves(&sets[at])));
            sets = losers.flat_map(|(first, second)| [first, second]).collect();
            if sets.is_empty() || !self.trials.has_room(1) {
                break;
            }
        }
    }
}
