//! Trials that treat the parts of a program, such as its functions, one by one.

use std::collections::BTreeMap;

use optgym_proto::Value;
use rand::RngExt;

use super::TrialRng;
use super::space::skewed;
use crate::search::trial::walker::{Halt, Walker};

type Costs = BTreeMap<String, f64>;

/// Tries each phrase in turn, and keeps for each part only as much of it as left that part smallest. Actions
/// that help one part often hurt another, and this makes one trial a separate trial of each.
pub(super) fn improve_each(walker: &mut Walker, start: &[Value], phrases: &[Vec<Value>]) -> Result<(), Halt> {
    let task = walker.task.clone();
    let observation = task.hints.parts.as_ref().ok_or(Halt::Over)?;
    walker.go_to(start)?;
    let (mut least, before) = (walker.parts(observation)?, walker.path().len());
    // The parts are independent, so what is kept of one phrase need not be measured before the next.
    phrases.iter().try_for_each(|phrase| keep_gains(walker, observation, phrase, &mut least))?;
    if walker.path().len() > before { walker.measure().map(drop) } else { Ok(()) }
}

/// Moves on by those of `actions` that help, each limited to the parts that it helps.
fn keep_gains(
    walker: &mut Walker,
    observation: &str,
    actions: &[Value],
    least: &mut Costs,
) -> Result<(), Halt> {
    let (task, start) = (walker.task.clone(), &walker.path().to_vec());
    let (mut taken, mut lengths, mut measured) = (Vec::new(), BTreeMap::new(), 0);
    for (at, action) in actions.iter().enumerate() {
        if walker.advance(action)? {
            taken.push(action);
        }
        if task.hints.is_cheap || at + 1 == actions.len() {
            walker.count_step()?;
            if std::mem::replace(&mut measured, taken.len()) < taken.len() {
                let gainers = lower(least, walker.parts(observation)?, f64::lt);
                lengths.extend(gainers.into_iter().map(|part| (part, taken.len())));
            }
        }
    }

    let scope = |at: usize| {
        lengths.iter().filter(|(_, length)| **length > at).map(|(part, _)| part.clone()).collect()
    };
    let mut plan: Vec<(&Value, Vec<String>)> =
        (0..).zip(taken).map(|(at, action)| (action, scope(at))).collect();
    plan.retain(|(_, parts)| !parts.is_empty());
    let every_part = least.len();
    let carry_out = |walker: &mut Walker, plan: &[(&Value, Vec<String>)], skipped: usize| {
        walker.go_to(start)?;
        for (_, (action, parts)) in
            plan.iter().enumerate().filter(|(at, (_, parts))| *at != skipped && !parts.is_empty())
        {
            let action = Value::clone(action);
            walker.advance(&if parts.len() == every_part {
                action
            } else {
                Value::scoped(action, parts.clone())
            })?;
        }
        Ok::<_, Halt>(())
    };
    // The last action of each part is needed, and most of the others are not.
    for at in (0..plan.len().saturating_sub(1)).filter(|_| task.hints.is_cheap) {
        carry_out(walker, &plan, at)?;
        walker.count_step()?;
        let mut costs = walker.parts(observation)?;
        costs.retain(|part, _| plan[at].1.contains(part));
        let no_worse = lower(least, costs, f64::le);
        plan[at].1.retain(|part| !no_worse.contains(part));
    }
    carry_out(walker, &plan, usize::MAX)
}

/// Takes those of `costs` that beat what `least` has, and returns their parts.
fn lower(least: &mut Costs, costs: Costs, beats: fn(&f64, &f64) -> bool) -> Vec<String> {
    let mut take = |(part, cost): (String, f64)| {
        *least.get_mut(&part).filter(|least| beats(&cost, least))? = cost;
        Some(part)
    };
    costs.into_iter().filter_map(&mut take).collect()
}

/// Aims the hints' targeted action at a few promising parts, or at all that promise enough. Returns whether
/// there were any.
pub(super) fn aim(walker: &mut Walker, rng: &mut TrialRng) -> Result<bool, Halt> {
    let task = walker.task.clone();
    let Some(targeted) = &task.hints.targeted else { return Ok(false) };
    let Some(action) = task.resolve(std::slice::from_ref(&targeted.action)).pop() else { return Ok(false) };
    let mut targets: Vec<_> = walker.parts(&targeted.observation)?.into_iter().collect();
    if targets.is_empty() {
        return Ok(false);
    }
    targets.sort_by(|a, b| a.1.total_cmp(&b.1));
    // Only the more promising are looked at, and each of those is picked by chance.
    targets.truncate(skewed(rng, 2 * targets.len()));
    let picks = if rng.random_bool(0.5) { 1 } else { skewed(rng, 2 * targets.len()) };
    while targets.len() > picks {
        targets.swap_remove(rng.random_range(0..targets.len()));
    }
    let mut names: Vec<_> = targets.into_iter().map(|(name, _)| name).collect();
    names.sort();
    walker.advance(&Value::scoped(action, names))
}
