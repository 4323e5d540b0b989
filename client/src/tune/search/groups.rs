//! Giving some functions other options of the code generator than the rest.
//!
//! A group is compiled apart, so its code is not outlined together with the others', and it costs the build one more
//! run of the compiler. So each option is estimated on every function first, and only the best few make groups.

use std::collections::{BTreeMap, BTreeSet};

use super::lab::Lab;
use crate::linked::choices::{Choice, Choices, Scope};

const MAX_ATTEMPTS: usize = 12;

/// An option, and how many bytes it saves in each function whose size it changes.
type Effect = (String, BTreeMap<Scope, i64>);

fn options_of(choices: &Choices, scope: &Scope) -> BTreeSet<String> {
    choices.get(scope).iter().filter(|word| word.starts_with('-')).cloned().collect()
}

/// Estimates `options` until the fraction `until` of the budget, and makes the groups that pay.
pub fn form(lab: &mut Lab<'_>, options: &[String], max_groups: usize, until: f64) {
    let Some(sizes) = Some(()).filter(|()| !options.is_empty()).and_then(|()| lab.sizes_of_best()) else {
        return;
    };
    let mut effects: Vec<Effect> = Vec::new();
    for some in options.chunks(lab.trials.round()) {
        if lab.trials.fraction() > until || !lab.trials.has_room(3) {
            break;
        }
        let for_all = |option: &String| {
            lab.best.choices.with(sizes.keys().map(|scope| Choice(scope.clone(), option.clone())))
        };
        let all: Vec<_> = some.iter().map(for_all).collect();
        for (option, after) in some.iter().zip(lab.estimate(&all)) {
            let saved = |(scope, bytes): (Scope, u64)| {
                Some((scope.clone(), *sizes.get(&scope)? as i64 - bytes as i64))
            };
            effects.push((
                option.clone(),
                after.into_iter().flatten().filter_map(saved).filter(|(_, saved)| *saved != 0).collect(),
            ));
        }
    }

    let mut tried = BTreeSet::new();
    for _ in 0..MAX_ATTEMPTS {
        let mut all = candidates(lab, &effects, max_groups);
        all.retain(|(_, key, _)| !tried.contains(key));
        all.sort_by(|a, b| b.0.total_cmp(&a.0));
        all.truncate(lab.trials.round());
        if all.is_empty() || !lab.trials.has_room(1) {
            return;
        }
        let before = lab.best.bytes;
        let choices: Vec<_> = all.iter().map(|(.., choices)| choices.clone()).collect();
        for ((_, key, choices), bytes) in all.into_iter().zip(lab.measure(&choices)) {
            // One that would have paid, but for a better one, is tried again on top of that.
            let is_worse = bytes.is_none_or(|bytes| bytes >= before);
            if lab.offer(&choices, bytes) || is_worse {
                tried.insert(key);
            }
        }
    }
}

/// For each option: a new group of the functions that it helps, and each present group with the option added. They
/// come with what they are expected to gain, and the options of the group.
fn candidates(lab: &Lab<'_>, effects: &[Effect], max_groups: usize) -> Vec<(f64, BTreeSet<String>, Choices)> {
    let (best, mut groups) = (&lab.best.choices, BTreeMap::<_, Vec<_>>::new());
    for (scope, _) in best.scopes().filter(|(scope, _)| matches!(scope, Scope::Function(_))) {
        groups.entry(options_of(best, scope)).or_default().push(scope.clone());
    }
    groups.remove(&BTreeSet::new());
    let mut all = Vec::new();
    for (option, saved) in effects {
        let helped = saved
            .iter()
            .filter(|(scope, saved)| **saved as f64 > lab.price + 1.0 && options_of(best, scope).is_empty());
        let new = (groups.len() < max_groups)
            .then(|| (BTreeSet::new(), helped.map(|(scope, _)| scope.clone()).collect()));
        for (mut options, members) in groups.clone().into_iter().chain(new) {
            let gain =
                members.iter().map(|scope| *saved.get(scope).unwrap_or(&0) as f64 - lab.price).sum::<f64>();
            if gain > 0.0 && options.insert(option.clone()) {
                all.push((
                    gain,
                    options,
                    best.with(members.into_iter().map(|scope| Choice(scope, option.clone()))),
                ));
            }
        }
    }
    all
}
