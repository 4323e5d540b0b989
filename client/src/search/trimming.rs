//! Trimming the best to the actions that matter.

use optgym_proto::{Result, Value};

use super::judge::Judge;
use super::trial::task::{Task, is_recoverable, measure};
use super::trial::walker::Candidate;
use super::{Budget, watch};

/// Under a budget of steps, trimming may apply this many actions for each step. Where measuring is costly, it may
/// measure once for every few steps instead.
const ACTIONS_PER_STEP: u64 = 10;
const STEPS_PER_MEASUREMENT: u64 = 4;
/// Under a budget of time, it and the last validation may overrun by this share.
const OVERRUN: f64 = 0.05;

/// About how many steps' time it takes to trim this many actions. Each is tried without, and the rest replayed.
pub(super) fn trimming_steps(task: &Task, actions: usize) -> f64 {
    let is_pruned = task.objective.is_final || task.hints.split.is_some();
    let actions = if is_pruned { 0.0 } else { actions as f64 };
    if task.hints.is_cheap { actions * actions } else { actions }
}

/// The cost after `actions`, unless that is no more than `least` and the state has obstacles.
fn cost_unless_obstructed(judge: &mut Judge<'_>, actions: &[Value], least: f64) -> Result<Option<f64>> {
    judge.go_to(actions)?;
    let cost = judge.task.cost(measure(judge.env, judge.task.measured())?);
    Ok((cost > least || judge.task.obstacles(judge.env)?.is_empty()).then_some(cost))
}

/// Drops the actions that the best is no worse without, and validates it. Returns how much worse it is without
/// each of the others, as far as the budget reached.
pub(super) fn trim(judge: &mut Judge<'_>, budget: Budget) -> Result<Vec<f64>> {
    let (task, clock, mut work) = (judge.task.clone(), judge.clock.clone(), 0);
    let end = clock.limit.map(|_| clock.share(1.0 + OVERRUN).saturating_sub(judge.reserve()));
    let is_over = move || clock.is_interrupted() || end.is_some_and(|end| clock.elapsed() >= end);
    let (clock, attempt_time) =
        (judge.clock.clone(), 2 * task.baseline_time * u32::from(!task.hints.is_cheap));
    let is_spent = |work: u64| match budget {
        // An attempt that cannot end in time would only delay the result.
        Budget::Time(_) => end.is_some_and(|end| clock.elapsed() + attempt_time > end),
        Budget::Steps(steps) if task.hints.is_cheap => work > steps.saturating_mul(ACTIONS_PER_STEP),
        Budget::Steps(steps) => work > 20 + steps / STEPS_PER_MEASUREMENT,
    };
    let mut best = judge.best().clone();
    let kept = task.prelude_length(&best.actions);
    // What is left of the baseline's own actions would lack the prelude, so they are only weighed.
    let may_drop = kept == task.prelude.len();
    let mut contributions = vec![0.0; kept];
    // Dropping one action can make an earlier one needless, so rounds go on until one drops nothing.
    let (mut at, mut stride, mut has_dropped) = (kept, 1, false);
    // An episode that must run to its end has no action to spare.
    while !task.objective.is_final && !is_spent(work) && !is_over() {
        if at == best.actions.len() {
            if !std::mem::take(&mut has_dropped) {
                break;
            }
            (at, stride) = (kept, 1);
            continue;
        }
        let (mut actions, end) = (best.actions.clone(), best.actions.len().min(at + stride));
        actions.drain(at..end);
        work += if task.hints.is_cheap { (best.actions.len() - at) as u64 } else { 1 };
        let attempt = || cost_unless_obstructed(judge, &task.with_prelude(&actions), best.cost);
        let cost = match watch::unless(is_over.clone(), attempt) {
            None => break,
            Some(Err(error)) if is_recoverable(&error) => None,
            Some(cost) => cost?,
        };
        // Where most actions are needless, as in a long list of flags, they go many at a time.
        if let Some(cost) = cost.filter(|&cost| may_drop && cost <= best.cost) {
            contributions.drain(at.min(contributions.len())..end.min(contributions.len()));
            (best, stride, has_dropped) = (Candidate { actions, cost }, 2 * stride, true);
        } else if end - at > 1 {
            stride = (end - at) / 2;
        } else {
            contributions.resize(contributions.len().max(at + 1), 0.0);
            contributions[at] = cost.map_or(0.0, |cost| (cost - best.cost).max(0.0));
            (at, stride) = (at + 1, 1);
        }
    }

    let untrimmed = judge.best().clone();
    judge.set_best(best.clone());
    if judge.validate_best()? && untrimmed.cost < judge.best().cost {
        judge.set_best(untrimmed);
        judge.validate_best()?;
    }
    Ok(if judge.best().actions == best.actions { contributions } else { Vec::new() })
}
