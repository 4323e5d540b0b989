//! Tuning every function, or every unit, at once. In one trial each gets a change of its own, and is judged by its own
//! size. The changes that seem to pay are then confirmed in the artifact.

use std::collections::{BTreeMap, BTreeSet};

use optgym_service::envs::building::SKIP;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::inlining::Callers;
use super::lab::{Edit, Lab, Sizes};
use crate::linked::choices::{Choice, Choices, EACH, Scope};
use crate::linked::menu::Menu;
use crate::search::TrialRng;

const MAX_WORDS: usize = 12;
/// A part starts again from no words after this many trials with no gain, and the next time after twice as many.
const PATIENCE: u32 = 40;
/// Gains are confirmed once they come to one part in this many of the artifact, or after some rounds.
const CONFIRM_AT: (f64, u32) = (300.0, 6);

/// The flags that made a part smaller when all had them. A tool whose estimates come from its builds tells that free.
#[derive(Default)]
pub struct Hints {
    words: BTreeSet<String>,
    /// With their gains, of which the largest is the last.
    by_part: BTreeMap<Scope, Vec<(u64, String)>>,
}

impl Hints {
    pub fn new(menu: &Menu) -> Self {
        Self {
            words: menu.function_flags.iter().chain(&menu.unit_flags).flatten().cloned().collect(),
            ..Self::default()
        }
    }

    /// Both choices have been built, and differ by `word`.
    pub fn learn(&mut self, lab: &Lab<'_>, word: &str, without: &Choices, with: &Choices) {
        let sizes = |choices| {
            lab.tool.estimate(choices, &Default::default()).map(|estimate| estimate.sizes).unwrap_or_default()
        };
        if !self.words.contains(word) {
            return;
        }
        let after = sizes(with);
        for (scope, before) in sizes(without) {
            if let Some(gain) =
                after.get(&scope).and_then(|after| before.checked_sub(*after)).filter(|&gain| gain > 0)
            {
                let hints = self.by_part.entry(scope).or_default();
                hints.retain(|(_, known)| known != word);
                hints.insert(hints.partition_point(|(known, _)| *known < gain), (gain, word.into()));
            }
        }
    }

    /// The sum of each part's best hint.
    pub fn promise(&self) -> u64 {
        self.by_part
            .iter()
            .filter(|(scope, _)| matches!(scope, Scope::Function(_)))
            .filter_map(|(_, hints)| Some(hints.last()?.0))
            .sum()
    }
}

/// Where one part's walk has got to. It also takes steps that change nothing, which may lead to a gain.
#[derive(Clone)]
struct Walk {
    words: Vec<String>,
    bytes: u64,
    /// The best on the way, which is yet to be confirmed.
    found: Option<(Vec<String>, u64)>,
    stalled: u32,
    patience: u32,
}

pub struct Parts<'a> {
    is_for_units: bool,
    passes: &'a [String],
    flags: &'a [Vec<String>],
    /// The choices for the whole that the walks were made under.
    under: Choices,
    walks: BTreeMap<Scope, Walk>,
    /// How often each word has paid, and how often it has been tried.
    record: BTreeMap<String, (f64, f64)>,
    /// Runs of passes that have paid in some function.
    runs: Vec<Vec<String>>,
    unconfirmed: u32,
}

impl<'a> Parts<'a> {
    pub fn of_functions(menu: &'a Menu) -> Self {
        Self::new(false, &menu.function_passes, &menu.function_flags)
    }

    pub fn of_units(menu: &'a Menu) -> Self {
        Self::new(true, &[], &menu.unit_flags)
    }

    fn new(is_for_units: bool, passes: &'a [String], flags: &'a [Vec<String>]) -> Self {
        let (under, walks, record, runs) = Default::default();
        Self { is_for_units, passes, flags, under, walks, record, runs, unconfirmed: 0 }
    }

    fn is_part(&self, scope: &Scope) -> bool {
        if self.is_for_units { matches!(scope, Scope::Unit(_)) } else { matches!(scope, Scope::Function(_)) }
    }

    /// Earlier words of a menu are likelier, until there is a record.
    fn weight(&self, word: &str, rank: usize) -> f64 {
        let (wins, tries) = self.record.get(word).copied().unwrap_or_default();
        (wins + 1.0 / (1.0 + rank as f64 / 30.0)) / (tries + 20.0)
    }

    fn pick<'w>(&self, rng: &mut TrialRng, words: impl Iterator<Item = &'w String>) -> Option<&'w String> {
        let ranked: Vec<_> = words.enumerate().collect();
        ranked.choose_weighted(rng, |(rank, word)| self.weight(word, *rank)).ok().map(|(_, word)| *word)
    }

    /// `words` with a flag in the place of any alternative, unless it holds without that.
    fn with_flag(&self, mut words: Vec<String>, flag: &String, whole: &Choices) -> Vec<String> {
        let Some(alternatives) = self.flags.iter().find(|alternatives| alternatives.contains(flag)) else {
            return words;
        };
        let had = words.contains(flag);
        words.retain(|word| !alternatives.contains(word));
        let holds = alternatives.iter().find(|word| whole.has(&Scope::Compile, word)).or(alternatives.last());
        // Where it holds already, the stock setting is what is left to try.
        let flag = if holds == Some(flag) { alternatives.last() } else { Some(flag) };
        words.extend(flag.filter(|_| !had && flag != holds).cloned());
        words
    }

    /// The words to try next, and those of them that are new.
    fn mutate(
        &self,
        lab: &mut Lab<'_>,
        words: &[String],
        hints: Option<&mut Vec<(u64, String)>>,
    ) -> (Vec<String>, Vec<String>) {
        let (mut words, rng) = (words.to_vec(), &mut lab.rng);
        let is_flag = |word: &String| self.flags.iter().flatten().any(|flag| flag == word);
        if let Some((_, hint)) =
            hints.and_then(|hints| std::iter::from_fn(|| hints.pop()).find(|(_, hint)| is_flag(hint)))
        {
            return (self.with_flag(words, &hint, &lab.best.choices), vec![hint]);
        }
        // The options of a function's group are not this move's.
        let own: Vec<_> =
            (0..words.len()).filter(|&at| self.passes.is_empty() || !words[at].starts_with('-')).collect();
        if let Some(&at) = own
            .choose(rng)
            .filter(|_| rng.random_bool(own.len() as f64 / (own.len() + 6) as f64) || own.len() >= MAX_WORDS)
        {
            words.remove(at);
            if rng.random_bool(0.5) || own.len() > MAX_WORDS {
                return (words, Vec::new());
            }
        }
        let count = rng.random_range(1..=3);
        if self.passes.is_empty() {
            let flags = || self.flags.iter().flat_map(|alternatives| &alternatives[..alternatives.len() - 1]);
            let new: Vec<_> = (0..count).filter_map(|_| self.pick(rng, flags()).cloned()).collect();
            return (
                new.iter().fold(words, |words, flag| self.with_flag(words, flag, &lab.best.choices)),
                new,
            );
        }
        let each = lab.best.choices.get(&Scope::Passes).iter().skip_while(|word| *word != EACH);
        let is_useful = |word: &&String| {
            word.strip_prefix(SKIP)
                .is_none_or(|pass| !words.contains(word) && each.clone().any(|run| run == pass))
        };
        let new = match self.runs.choose(rng).filter(|_| rng.random_bool(0.25)) {
            Some(run) => run.clone(),
            None => (0..count)
                .filter_map(|_| self.pick(rng, self.passes.iter().filter(is_useful)).cloned())
                .collect(),
        };
        let at = if rng.random_bool(0.5) { words.len() } else { rng.random_range(0..=words.len()) };
        words.splice(at..at, new.clone());
        (words, new)
    }

    /// Starts a walk for each part that has none, and all anew if the rest of the choices have changed.
    fn begin(&mut self, lab: &Lab<'_>, sizes: &Sizes) {
        let rest: Choices = lab
            .best
            .choices
            .each()
            .filter(|choice| !self.is_part(&choice.0) || choice.1.starts_with('-') && !self.passes.is_empty())
            .collect();
        if std::mem::replace(&mut self.under, rest) != self.under {
            self.walks.clear();
        }
        self.walks.retain(|scope, _| sizes.contains_key(scope));
        for (scope, &bytes) in sizes.iter().filter(|(scope, _)| self.is_part(scope)).collect::<Vec<_>>() {
            let words = lab.best.choices.get(scope).to_vec();
            let walk = Walk { words: words.clone(), bytes, found: None, stalled: 0, patience: PATIENCE };
            let walk = self.walks.entry(scope.clone()).or_insert(walk);
            // A function's size can change with its neighbours' flags.
            if walk.words == words {
                walk.bytes = bytes;
            }
        }
    }

    /// Returns false if there is nothing to try. With `is_trimming`, it only takes words away.
    pub fn round(
        &mut self,
        lab: &mut Lab<'_>,
        hints: &mut Hints,
        callers: &Callers,
        is_trimming: bool,
    ) -> bool {
        let Some(sizes) =
            Some(()).filter(|()| self.passes.len() + self.flags.len() > 0).and_then(|()| lab.sizes_of_best())
        else {
            return false;
        };
        self.begin(lab, &sizes);
        let mut trials = vec![BTreeMap::new(); lab.trials.round()];
        for (scope, walk) in &self.walks {
            let best = walk.found.as_ref().map_or(lab.best.choices.get(scope), |(words, _)| words).to_vec();
            for trial in &mut trials {
                let (mut words, new) = match is_trimming {
                    true if best.is_empty() => continue,
                    true => {
                        let mut words = best.clone();
                        words.remove(lab.rng.random_range(0..words.len()));
                        (words, Vec::new())
                    }
                    false => self.mutate(lab, &walk.words, hints.by_part.get_mut(scope)),
                };
                words.retain(|word| !lab.trials.banned.contains(&Choice(scope.clone(), word.clone())));
                trial.insert(scope.clone(), (words, new));
            }
        }
        if trials[0].is_empty() {
            return false;
        }
        let with = |trial: &BTreeMap<Scope, (Vec<String>, _)>| {
            let mut choices = lab.best.choices.clone();
            trial.iter().for_each(|(scope, (words, _))| choices.set(scope.clone(), words.clone()));
            choices
        };
        let all: Vec<_> = trials.iter().map(with).collect();
        for (trial, after) in trials.into_iter().zip(lab.estimate(&all)) {
            let Some(after) = after else { continue };
            // A function that is no longer inlined makes its callers look smaller.
            let appeared = after.keys().filter(|scope| !sizes.contains_key(scope));
            let names = appeared
                .filter_map(|scope| if let Scope::Function(name) = scope { Some(name) } else { None });
            let misleading: BTreeSet<_> = names.flat_map(|name| callers.around(name, &sizes)).collect();
            for (scope, (words, new)) in trial.into_iter().filter(|(scope, _)| !misleading.contains(scope)) {
                if let Some(&bytes) = after.get(&scope) {
                    self.step(lab, &scope, sizes[&scope], (words, bytes), new);
                }
            }
        }
        self.unconfirmed += 1;
        let expected = self.found(lab, &sizes).iter().map(|(gain, _)| gain).sum::<f64>();
        if expected > lab.best.bytes as f64 / CONFIRM_AT.0
            || self.unconfirmed >= CONFIRM_AT.1
            || !lab.trials.has_room(4)
        {
            self.confirm(lab);
        }
        true
    }

    /// Takes in what one part came to with some words. `confirmed` is its size in the best artifact.
    fn step(
        &mut self,
        lab: &Lab<'_>,
        scope: &Scope,
        confirmed: u64,
        (words, bytes): (Vec<String>, u64),
        new: Vec<String>,
    ) {
        let walk = self.walks.get_mut(scope).expect("each part of a trial has a walk");
        let has_paid = bytes < walk.bytes && walk.bytes != u64::MAX;
        for word in &new {
            let (wins, tries) = self.record.entry(word.clone()).or_default();
            (*wins, *tries) = (*wins + f64::from(has_paid), *tries + 1.0);
        }
        let (best_words, best_bytes) = walk
            .found
            .as_ref()
            .map_or((lab.best.choices.get(scope).len(), confirmed), |(words, bytes)| (words.len(), *bytes));
        if lab.cost(bytes, words.len()) < lab.cost(best_bytes, best_words) {
            walk.found = Some((words.clone(), bytes));
        }
        walk.stalled = if has_paid { 0 } else { walk.stalled + 1 };
        if bytes < walk.bytes || bytes == walk.bytes && words.len() <= walk.words.len().max(best_words + 2) {
            (walk.words, walk.bytes) = (words, bytes);
        }
        if walk.stalled > walk.patience {
            walk.words.retain(|word| word.starts_with('-') && !self.passes.is_empty());
            (walk.bytes, walk.stalled, walk.patience) = (u64::MAX, 0, walk.patience * 2);
        }
        if has_paid && !self.passes.is_empty() && !new.is_empty() {
            self.runs.push(new);
        }
    }

    /// What each part's best would gain, with the edit that takes it.
    fn found(&self, lab: &Lab<'_>, sizes: &Sizes) -> Vec<(f64, Edit<'static>)> {
        let each = |(scope, walk): (&Scope, &Walk)| {
            let ((words, bytes), scope) = (walk.found.clone()?, scope.clone());
            let gain = lab.cost(*sizes.get(&scope)?, lab.best.choices.get(&scope).len())
                - lab.cost(bytes, words.len());
            let edit: Edit<'_> = Box::new(move |choices| {
                let mut choices = choices.clone();
                choices.set(scope.clone(), words.clone());
                choices
            });
            (gain > 0.0).then_some((gain, edit))
        };
        self.walks.iter().filter_map(each).collect()
    }

    /// Tries in the artifact what has been found. A walk whose find does not pay there goes back.
    pub fn confirm(&mut self, lab: &mut Lab<'_>) {
        self.unconfirmed = 0;
        let Some(sizes) =
            self.walks.values().any(|walk| walk.found.is_some()).then(|| lab.sizes_of_best()).flatten()
        else {
            return;
        };
        self.begin(lab, &sizes);
        lab.confirm(self.found(lab, &sizes), 2);
        self.walks.retain(|scope, walk| {
            walk.found.take().is_none_or(|(words, _)| words == lab.best.choices.get(scope))
        });
    }
}
