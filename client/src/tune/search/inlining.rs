//! Deciding, for each function, to inline it everywhere or nowhere.
//!
//! A decision changes only that function and those that end up holding its code, so one trial takes [many](flips).

use std::collections::{BTreeMap, BTreeSet};

use super::lab::{Edit, Lab, Sizes};
use crate::flips;
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::tools::Calls;

/// Inlining a function that is larger than this, times its callers beyond the first, does not pay.
const MAX_GROWTH: u64 = 400;

/// Each function's callers in the source.
#[derive(Default)]
pub struct Callers(BTreeMap<String, BTreeSet<String>>);

impl Callers {
    pub fn new(calls: &Calls) -> Self {
        let mut callers = Self::default();
        for (caller, callee) in
            calls.iter().flat_map(|(caller, callees)| callees.iter().map(move |callee| (caller, callee)))
        {
            callers.0.entry(callee.clone()).or_default().insert(caller.clone());
        }
        callers
    }

    /// A function, and those that hold its calls: its callers, or theirs where they are not in `sizes`.
    pub fn around(&self, name: &str, sizes: &Sizes) -> BTreeSet<Scope> {
        let scope = |name: &str| Scope::Function(name.into());
        let callers = |callee: &str| {
            let passes_on = callee == name || !sizes.contains_key(&scope(callee));
            self.0.get(callee).filter(|_| passes_on).into_iter().flatten().map(String::as_str)
        };
        flips::spread(name, callers).into_iter().map(scope).collect()
    }
}

#[derive(Default)]
pub struct Inlining {
    /// The likeliest is the first.
    queue: Vec<Choice>,
    swept: Option<u64>,
}

fn flipped(choices: &Choices, choice: &Choice) -> Choices {
    let both = [Scope::Inline, Scope::NoInline].map(|scope| Choice(scope, choice.1.clone()));
    choices.without(&both).with((!choices.has(&choice.0, &choice.1)).then(|| choice.clone()))
}

impl Inlining {
    fn fill(&mut self, lab: &Lab<'_>, callers: &Callers, sizes: &Sizes) {
        let mut ranked = Vec::new();
        for (name, own) in &callers.0 {
            let around = callers.around(name, sizes);
            if !around.iter().any(|scope| sizes.contains_key(scope)) {
                continue;
            }
            let choice = |scope| Choice(scope, name.clone());
            let decided =
                [Scope::Inline, Scope::NoInline].into_iter().find(|scope| lab.best.choices.has(scope, name));
            match (decided, sizes.get(&Scope::Function(name.clone()))) {
                (Some(scope), _) => ranked.push((2 * MAX_GROWTH, choice(scope))),
                (None, Some(&bytes)) => {
                    let growth = bytes * (own.len() as u64 - 1) + bytes / 8;
                    ranked.extend((growth < MAX_GROWTH).then(|| (growth, choice(Scope::Inline))));
                    // It may be inlined at some of its calls.
                    ranked.extend((bytes < 64).then(|| (MAX_GROWTH + bytes, choice(Scope::NoInline))));
                }
                (None, None) => ranked.push((100 / own.len() as u64, choice(Scope::NoInline))),
            }
        }
        ranked.sort();
        self.queue = ranked
            .into_iter()
            .map(|(_, choice)| choice)
            .filter(|choice| !lab.trials.banned.contains(choice))
            .collect();
    }

    /// Returns false if there is nothing new to try.
    pub fn round(&mut self, lab: &mut Lab<'_>, callers: &Callers) -> bool {
        let Some(sizes) = lab.sizes_of_best() else { return false };
        if self.queue.is_empty() && self.swept.replace(lab.best.bytes) != Some(lab.best.bytes) {
            self.fill(lab, callers, &sizes);
        }
        let mut packs = Vec::new();
        while packs.len() < lab.trials.round() && !self.queue.is_empty() {
            packs.push(flips::pack(&mut self.queue, |choice| callers.around(&choice.1, &sizes)));
        }
        let with = |pack: &Vec<(Choice, _)>| {
            pack.iter().fold(lab.best.choices.clone(), |choices, (choice, _)| flipped(&choices, choice))
        };
        let all: Vec<_> = packs.iter().map(with).collect();
        let mut winners = Vec::new();
        for (pack, after) in packs.iter().zip(lab.estimate(&all)) {
            let Some(after) = after else { continue };
            for (choice, around) in pack {
                let words = if lab.best.choices.has(&choice.0, &choice.1) { -1.0 } else { 1.0 };
                let gain = flips::gain(around, &sizes, &after) - words * lab.price;
                // An edit may be made twice, so it says what is to hold, and does not flip.
                let wanted = (words > 0.0).then(|| choice.clone());
                let both = [Scope::Inline, Scope::NoInline].map(|scope| Choice(scope, choice.1.clone()));
                let edit: Edit<'_> = Box::new(move |choices| choices.without(&both).with(wanted.clone()));
                winners.extend((gain > 0.0).then_some((gain, edit)));
            }
        }
        lab.confirm(winners, 2);
        !packs.is_empty()
    }
}
