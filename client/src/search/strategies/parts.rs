//! Trials that treat the parts of a program, such as its functions, one by one.

use std::collections::{BTreeMap, BTreeSet};

use optgym_proto::Value;
use rand::RngExt;

use super::space::{TrialRng, skewed};
use crate::search::trial::walker::{Halt, Walker};

type Costs = BTreeMap<String, f64>;
type Reach = BTreeMap<String, Vec<String>>;

/// About the most that each of many targets may promise to cost.
const MAX_GROWTH: f64 = 30.0;
/// A sweep judges each target once, so it can afford less promising ones.
const MAX_SWEPT_GROWTH: f64 = 80.0;
const MAX_ROUNDS: usize = 24;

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

/// Aims the hints' targeted action at a few promising parts, or at all that promise enough. Returns the other
/// parts that this has reached, as far as the hints tell.
pub(super) fn aim(walker: &mut Walker, rng: &mut TrialRng) -> Result<Vec<String>, Halt> {
    let task = walker.task.clone();
    let targeted = task.hints.targeted.as_ref().ok_or(Halt::Over)?;
    let action = task.resolve(std::slice::from_ref(&targeted.action)).pop().ok_or(Halt::Over)?;
    let mut targets: Vec<_> = walker.parts::<f64>(&targeted.observation)?.into_iter().collect();
    if targets.is_empty() {
        return Err(Halt::Over);
    }
    targets.sort_by(|a, b| a.1.total_cmp(&b.1));
    // Only the more promising are looked at, and each of those is picked by chance.
    targets.truncate(skewed(rng, 2 * targets.len()));
    let picks = if rng.random_bool(0.5) { 1 } else { skewed(rng, 2 * targets.len()) };
    // Where targets reach each other, their growth multiplies.
    let limit = if picks > 1 { targets[0].1.max(2.0 * MAX_GROWTH) } else { f64::INFINITY };
    targets.retain(|(_, growth)| *growth <= limit);
    while targets.len() > picks {
        targets.swap_remove(rng.random_range(0..targets.len()));
    }
    let mut names: Vec<_> = targets.into_iter().map(|(name, _)| name).collect();
    names.sort();
    let reach: Reach =
        targeted.reach.as_ref().map(|name| walker.parts(name)).transpose()?.unwrap_or_default();
    let reached: BTreeSet<_> = names.iter().filter_map(|name| reach.get(name)).flatten().cloned().collect();
    if walker.advance(&Value::scoped(action, names))? { Ok(Vec::from_iter(reached)) } else { Err(Halt::Over) }
}

/// Aims the targeted action at many parts, in one round.
pub(super) fn aim_apart(walker: &mut Walker, start: &[Value], rng: &mut TrialRng) -> Result<(), Halt> {
    walker.go_to(start)?;
    aim_round(walker, |_, growth| {
        (growth < MAX_GROWTH).then(|| growth + rng.random_range(0.0..2.0 * MAX_GROWTH))
    })
    .map(drop)
}

/// Aims it at each part that promises enough, the most promising first, in as few rounds as that takes.
pub(super) fn sweep(walker: &mut Walker, start: &[Value]) -> Result<(), Halt> {
    walker.go_to(start)?;
    let mut tried = BTreeSet::new();
    for _ in 0..MAX_ROUNDS {
        let untried =
            |name: &str, growth| (growth < MAX_SWEPT_GROWTH && !tried.contains(name)).then_some(growth);
        let aimed = aim_round(walker, untried)?;
        tried.extend(aimed);
    }
    Ok(())
}

/// Aims the targeted action at parts whose effects show in different places, so that one measurement judges each. It is
/// then kept for those where it paid. `rank` is given each part's name and likely cost, and the least go first. Returns
/// the parts that were judged.
fn aim_round(
    walker: &mut Walker,
    mut rank: impl FnMut(&str, f64) -> Option<f64>,
) -> Result<Vec<String>, Halt> {
    let (task, start) = (walker.task.clone(), walker.path().to_vec());
    let (targeted, observation) =
        task.hints.targeted.as_ref().zip(task.hints.parts.as_ref()).ok_or(Halt::Over)?;
    let action = task.resolve(std::slice::from_ref(&targeted.action)).pop().ok_or(Halt::Over)?;
    let growths = walker.parts::<f64>(&targeted.observation)?.into_iter();
    let mut ranked: Vec<_> =
        growths.filter_map(|(name, growth)| Some((rank(&name, growth)?, name))).collect();
    if ranked.is_empty() {
        return Err(Halt::Over);
    }
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut reach: Reach = walker.parts(targeted.reach.as_ref().ok_or(Halt::Over)?)?;
    let before: Costs = walker.parts(observation)?;

    let (mut taken, mut targets) = (BTreeSet::new(), Vec::new());
    for (_, name) in ranked {
        let others = reach.remove(&name).unwrap_or_default();
        if others.iter().chain([&name]).all(|each| !taken.contains(each)) {
            taken.extend(others.iter().chain([&name]).cloned());
            targets.push((name, others));
        }
    }
    let carry_out = |walker: &mut Walker, targets: &[(String, Vec<String>)]| {
        let names: BTreeSet<_> = targets.iter().map(|(name, _)| name.clone()).collect();
        let others: BTreeSet<_> = targets.iter().flat_map(|(_, others)| others).cloned().collect();
        if names.is_empty() || !walker.advance(&Value::scoped(action.clone(), Vec::from_iter(names)))? {
            return Ok(());
        }
        let limited = |action| Value::scoped(action, others.iter().cloned().collect());
        task.resolve(&targeted.then).into_iter().try_for_each(|each| walker.advance(&limited(each)).map(drop))
    };
    let judged: Vec<_> = targets.iter().map(|(name, _)| name.clone()).collect();
    carry_out(walker, &targets)?;
    walker.count_step()?;
    let after: Costs = walker.parts(observation)?;
    targets.retain(|(name, others)| {
        let total =
            |costs: &Costs| others.iter().chain([name]).filter_map(|each| costs.get(each)).sum::<f64>();
        total(&after) < total(&before)
    });
    if targets.len() < judged.len() {
        walker.go_to(&start)?;
        carry_out(walker, &targets)?;
    }
    // A state that has obstacles is nothing to go on from.
    if !targets.is_empty() && walker.measure()?.is_infinite() {
        walker.go_to(&start)?;
    }
    Ok(judged)
}
