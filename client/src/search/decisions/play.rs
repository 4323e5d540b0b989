//! Playing an episode of decisions again, with some of them flipped.
//!
//! A flip moves all later decisions, so each is known by its names, and not by its position.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use optgym_proto::{Decisions, Error, ErrorKind, Result, Value};

use crate::search::trial::task::{Task, measure};
use crate::search::trial::walker::Candidate;
use crate::search::trial::watch::{retried, still_wanted};
use crate::{Env, Policy, Query};

/// A decision: the part that it changes, the one that it is about, and how many such came before it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::search) struct Site {
    pub part: Arc<str>,
    pub subject: Arc<str>,
    pub occurrence: usize,
}

/// Some decisions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::search) enum Scope {
    /// All that are about one part.
    Subject(Arc<str>),
    /// Those of them that change one part, which is the first.
    Pair(Arc<str>, Arc<str>),
    Site(Site),
}

impl Site {
    /// Those that hold it, with the narrowest first.
    pub fn scopes(&self) -> [Scope; 3] {
        let (part, subject) = (self.part.clone(), self.subject.clone());
        [Scope::Site(self.clone()), Scope::Pair(part, subject.clone()), Scope::Subject(subject)]
    }
}

pub(in crate::search) struct Taken {
    pub site: Site,
    pub action: usize,
    /// The other actions that were allowed.
    pub others: Vec<usize>,
}

/// An episode that has been played.
#[derive(Default)]
pub(in crate::search) struct Played {
    pub decisions: Vec<Taken>,
    /// The action at each site, and in each wider scope where all were the same.
    actions: HashMap<Scope, Option<usize>>,
    /// Infinite for a state that cannot be a result.
    pub cost: f64,
    pub parts: BTreeMap<String, u64>,
}

impl Played {
    pub fn candidate(&self) -> Candidate {
        Candidate { actions: self.decisions.iter().map(|each| each.action.into()).collect(), cost: self.cost }
    }

    /// What it did at a site, or at all sites like it.
    fn action_at(&self, site: &Site) -> Option<usize> {
        site.scopes().iter().find_map(|scope| *self.actions.get(scope)?)
    }
}

/// An episode to play. A decision has the action of `flips`, or else of `base`, or else of `policy`, or the default.
pub(in crate::search) struct Plan<'a> {
    pub base: &'a Played,
    pub flips: HashMap<Scope, usize>,
    pub policy: Option<&'a Policy>,
}

fn position(action: Value) -> Result<usize> {
    Ok(i64::try_from(action)? as usize)
}

impl Plan<'_> {
    pub fn play(&self, task: &Task, hints: &Decisions, env: &mut dyn Env) -> Result<Played> {
        let (mut played, mut counts) = (Played::default(), HashMap::<_, usize>::new());
        task.go_to(env, &[])?;
        while !env.base().is_over() {
            still_wanted()?;
            let mut name =
                |observation: &str| retried(|| env.observe(observation)).and_then(String::try_from);
            let part = Arc::<str>::from(name(&hints.part)?);
            let subject = hints.subject.as_deref().map(name).transpose()?.map_or(part.clone(), Arc::from);
            let count = counts.entry((part.clone(), subject.clone())).or_default();
            let site = Site { part, subject, occurrence: std::mem::replace(count, *count + 1) };

            let actions = env.action_space().space.discrete_len().unwrap_or_default();
            let mask = retried(|| env.action_mask())?.unwrap_or_else(|| vec![true; actions]);
            let flipped = site.scopes().iter().find_map(|scope| self.flips.get(scope).copied());
            // With no subject, a flip leaves its part's later decisions with other candidates.
            let is_changed = |each: &Taken| {
                each.site.part == site.part && self.base.action_at(&each.site) != Some(each.action)
            };
            let is_stale = hints.subject.is_none()
                && played
                    .decisions
                    .iter()
                    .rev()
                    .take_while(|each| each.site.part == site.part)
                    .any(is_changed);
            let known = flipped.or_else(|| self.base.action_at(&site).filter(|_| !is_stale));
            let action = match (known.filter(|&action| mask[action]), self.policy) {
                (Some(action), _) => action,
                (None, Some(policy)) => position(retried(|| policy.act(env))?)?,
                (None, None) => position(retried(|| env.observe(&hints.default))?)?,
            };
            retried(|| env.apply(&[action.into()], &Query::default()))?;

            for scope in site.scopes() {
                let same = played.actions.entry(scope).or_insert(Some(action));
                same.take_if(|same| *same != action);
            }
            let others = (0..mask.len()).filter(|&other| mask[other] && other != action).collect();
            played.decisions.push(Taken { site, action, others });
        }

        played.cost = task.cost(measure(env, task.measured())?);
        if !task.obstacles(env)?.is_empty() {
            played.cost = f64::INFINITY;
        }
        if let Some(name) = &task.hints.parts {
            let wrong = |error| Error::new(ErrorKind::Protocol, format!("{name} is not as hinted: {error}"));
            played.parts = serde_json::from_value(retried(|| env.observe(name))?.to_json()).map_err(wrong)?;
        }
        Ok(played)
    }
}
