//! Keeping to an environment's action mask, and reaching the end of an episode.

use optgym_proto::{ActionSpace, Error, Result, Value};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::watch::{retried, still_wanted};
use crate::{Env, Query};

/// An episode that has not ended after this many actions is taken never to end.
pub(crate) const MAX_ACTIONS: usize = 1_000_000;

/// The action, without the parts that it may be limited to.
pub(crate) fn unscoped(action: &Value) -> &Value {
    action.as_scoped().map_or(action, |(action, _)| action)
}

pub(crate) fn has_mask(env: &dyn Env) -> bool {
    env.description().roles.mask.is_some()
}

pub(crate) fn is_masked(env: &mut dyn Env, action: &Value) -> Result<bool> {
    let (Some(mask), &Value::Int(at)) = (retried(|| env.action_mask())?, unscoped(action)) else {
        return Ok(false);
    };
    Ok(mask.get(at as usize) == Some(&false))
}

/// Applies the actions, and fails rather than take one that is masked out. Returns whether any had an effect, and
/// whether the episode has ended.
pub(crate) fn apply(env: &mut dyn Env, actions: &[Value]) -> Result<(bool, bool)> {
    let at_once = |env: &mut dyn Env, actions: &[Value]| {
        retried(|| env.apply(actions, &Query::default()))
            .map(|step| (step.had_effect, step.terminated || step.truncated))
    };
    if !has_mask(env) {
        return at_once(env, actions);
    }
    actions.iter().try_fold((false, false), |(had_effect, _), action| {
        if is_masked(env, action)? {
            return Err(Error::invalid(format!(
                "action {} is masked out",
                env.action_space().name_of(action)
            )));
        }
        at_once(env, std::slice::from_ref(action)).map(|(has_effect, ends)| (had_effect || has_effect, ends))
    })
}

/// A random action that can be taken now, and whose name is not among `excluded`. `None` if the mask leaves none.
/// Where a space with no mask has only excluded actions, it is one of those.
pub(crate) fn sample(env: &mut dyn Env, excluded: &[String], rng: &mut impl Rng) -> Result<Option<Value>> {
    let Some(mask) = retried(|| env.action_mask())? else {
        return sample_from(env.action_space(), excluded, rng).map(Some);
    };
    let mut actions: Vec<_> = (0..mask.len()).filter(|&at| mask[at]).map(Value::from).collect();
    actions.retain(|action| allows(env.action_space(), excluded, action));
    Ok(actions.choose(rng).cloned())
}

/// Whether the name of this member of `space` is not among `excluded`.
pub(crate) fn allows(space: &ActionSpace, excluded: &[String], action: &Value) -> bool {
    excluded.is_empty() || !excluded.contains(&space.name_of(unscoped(action)))
}

/// A random member of `space` that is not among `excluded`, if it has any.
pub(crate) fn sample_from(space: &ActionSpace, excluded: &[String], rng: &mut impl Rng) -> Result<Value> {
    let has_allowed = |names: &[String]| names.iter().any(|name| !excluded.contains(name));
    loop {
        let action = space.space.sample(rng)?;
        if allows(space, excluded, &action) || !space.space.names().is_some_and(has_allowed) {
            return Ok(action);
        }
    }
}

/// The random numbers for the actions that bring an episode to its end. Any fixed choice, such as the first action,
/// might never end it. The seed is fixed so that one list of actions always has one cost.
pub(crate) fn completion_rng() -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(0)
}

/// Takes `actions` from a reset, and then others until the episode ends. Returns them all.
pub(crate) fn complete(
    env: &mut dyn Env,
    mut actions: Vec<Value>,
    excluded: &[String],
) -> Result<Vec<Value>> {
    let (mut rng, (_, mut has_ended)) = (completion_rng(), apply(env, &actions)?);
    while !has_ended {
        still_wanted()?;
        let Some(action) = sample(env, excluded, &mut rng)?.filter(|_| actions.len() < MAX_ACTIONS) else {
            return Err(Error::unsupported(format!(
                "the objective has a value only at the end of an episode, and {} random actions did not reach one",
                actions.len()
            )));
        };
        (_, has_ended) = apply(env, std::slice::from_ref(&action))?;
        actions.push(action);
    }
    Ok(actions)
}

/// Takes the action that the observation `default` gives, until the episode ends. Returns them all.
pub(crate) fn follow(env: &mut dyn Env, default: &str) -> Result<Vec<Value>> {
    let mut actions = Vec::new();
    while !env.base().is_over() {
        still_wanted()?;
        actions.push(retried(|| env.observe(default))?);
        apply(env, &actions[actions.len() - 1..])?;
    }
    Ok(actions)
}
