//! The lists of actions that an environment's levers make, and what a search has come to expect of each change.

use std::collections::{BTreeMap, HashSet};

use optgym_proto::{LeverKind, Racing, Value};

use super::TrialRng;
use super::trial::task::Task;
use crate::racing::{Belief, MAX_CHANGES, Model, PROMISING, Term};

/// The values of the levers that do not have their first, by position.
pub(super) type Setting = BTreeMap<usize, usize>;
/// A lever, and the value that it is to have.
pub(super) type Change = (usize, usize);

#[derive(Clone)]
struct Lever {
    /// Its position in the hints, which is where its actions go.
    order: usize,
    kind: LeverKind,
    values: Vec<Vec<Value>>,
    /// The part that it is for, and that part's share of the work.
    part: Option<(String, f64)>,
}

pub(super) struct Levers {
    /// One for parts does nothing itself. Its copies for the hot ones follow the rest.
    all: Vec<Lever>,
    model: Model,
    banned: HashSet<Change>,
}

impl Levers {
    /// A value is left out if the search may not take all its actions.
    pub fn new(task: &Task, hints: &Racing) -> Self {
        let resolve =
            |names: &Vec<String>| Some(task.resolve(names)).filter(|found| found.len() == names.len());
        let lever = |(order, lever): (usize, &optgym_proto::Lever)| {
            let values: Vec<_> = lever.values.iter().filter_map(resolve).collect();
            (!values.is_empty()).then_some(Lever { order, kind: lever.kind, values, part: None })
        };
        let all = hints.levers.iter().enumerate().filter_map(lever).collect();
        Self { all, model: Model::default(), banned: HashSet::new() }
    }

    pub fn add_parts(&mut self, parts: &[(String, f64)]) {
        let local: Vec<_> = self.all.iter().filter(|lever| lever.kind == LeverKind::Part).cloned().collect();
        for part in parts {
            self.all.extend(local.iter().map(|lever| Lever { part: Some(part.clone()), ..lever.clone() }));
        }
    }

    pub fn actions(&self, setting: &Setting) -> Vec<Value> {
        let mut levers: Vec<_> = self.open().collect();
        levers.sort_by_key(|(_, lever)| lever.order);
        let mut actions = Vec::new();
        for (at, lever) in levers {
            actions.extend(lever.values[setting.get(&at).copied().unwrap_or(0)].iter().cloned().map(
                |action| match &lever.part {
                    Some((name, _)) => Value::scoped(action, vec![name.clone()]),
                    None => action,
                },
            ));
        }
        actions
    }

    fn open(&self) -> impl Iterator<Item = (usize, &Lever)> {
        self.all.iter().enumerate().filter(|(_, lever)| lever.kind != LeverKind::Part || lever.part.is_some())
    }

    /// Every other setting of the large levers, with those first that move the most.
    pub fn starts(&self) -> Vec<Setting> {
        let mut starts = vec![Setting::new()];
        for (at, lever) in self.open().filter(|(_, lever)| lever.kind == LeverKind::Large) {
            let with = |value| starts.iter().map(move |start| Self::apply(start, &[(at, value)]));
            starts = (0..lever.values.len()).flat_map(with).collect();
        }
        starts.sort_by_key(|start| std::cmp::Reverse(start.len()));
        starts.pop();
        starts
    }

    pub fn apply(setting: &Setting, changes: &[Change]) -> Setting {
        let mut setting: Setting = setting.clone().into_iter().chain(changes.iter().copied()).collect();
        setting.retain(|_, value| *value != 0);
        setting
    }

    /// How many changes there are.
    pub fn count(&self) -> usize {
        self.open().map(|(_, lever)| lever.values.len() - 1).sum()
    }

    /// Rules out what makes a `wrong` program from a `right` one.
    pub fn ban(&mut self, right: &Setting, wrong: &Setting) {
        let added = wrong.iter().filter(|&(at, value)| right.get(at) != Some(value));
        self.banned.extend(added.map(|(&at, &value)| (at, value)));
    }

    fn terms(&self, setting: &Setting, changes: &[Change]) -> Vec<Term> {
        let of_value = |at: usize, value: usize, sign: f64| {
            let Lever { order, part, .. } = &self.all[at];
            let weight = sign * part.as_ref().map_or(1.0, |(_, share)| *share);
            let terms =
                Term::of_choice(format!("{at}={value}"), format!("all {order}={value}"), weight, 0, value);
            terms.into_iter().filter(move |_| value != 0)
        };
        let now = |at: usize| setting.get(&at).copied().unwrap_or(0);
        changes
            .iter()
            .flat_map(|&(at, value)| of_value(at, value, 1.0).chain(of_value(at, now(at), -1.0)))
            .collect()
    }

    pub fn learn(&mut self, setting: &Setting, changes: &[Change], gain: Belief) {
        self.model.observe(&self.terms(setting, changes), gain);
    }

    /// The changes of up to `count` new candidates: all that are believed to gain together, and then some to learn
    /// from. Those for different parts share a candidate, and so does one that has been tried by itself.
    pub fn plan(
        &self,
        setting: &Setting,
        count: usize,
        is_new: impl Fn(&Setting) -> bool,
        rng: &mut TrialRng,
    ) -> Vec<Vec<Change>> {
        let changes =
            self.open().flat_map(|(at, lever)| (0..lever.values.len()).map(move |value| (at, value)));
        let changes = changes
            .filter(|change| !self.banned.contains(change) && Self::apply(setting, &[*change]) != *setting);
        let beliefs: Vec<_> =
            changes.map(|change| (self.model.predict(&self.terms(setting, &[change])), change)).collect();
        let ranked = |mut gains: Vec<(f64, Change)>| {
            gains.sort_by(|a, b| b.0.total_cmp(&a.0));
            Vec::from_iter(gains.into_iter().map(|(_, change)| change))
        };
        let is_new = |plan: &[Change]| is_new(&Self::apply(setting, plan));
        let is_free = |plan: &[Change], change: Change| plan.iter().all(|other| other.0 != change.0);

        let promising = beliefs.iter().filter(|(belief, _)| belief.mean > PROMISING);
        let mut together = Vec::new();
        for change in ranked(promising.map(|(belief, change)| (belief.mean, *change)).collect()) {
            together.extend(is_free(&together, change).then_some(change));
        }
        let mut plans = Vec::from_iter(is_new(&together).then_some(together));

        let part = |change: &Change| self.all[change.0].part.as_ref().map(|(name, _)| name);
        let mut drawn = ranked(beliefs.iter().map(|(belief, change)| (belief.hope(rng), *change)).collect());
        while plans.len() < count && !drawn.is_empty() {
            let mut plan = vec![drawn.remove(0)];
            drawn.retain(|&change| {
                let is_apart = |other: &Change| part(other).zip(part(&change)).is_some_and(|(a, b)| a != b);
                let joins = plan.len() < MAX_CHANGES
                    && is_free(&plan, change)
                    && (plan.iter().all(is_apart) || !is_new(&plan));
                plan.extend(joins.then_some(change));
                !joins
            });
            plans.extend((is_new(&plan) && !plans.contains(&plan)).then_some(plan));
        }
        plans
    }
}
