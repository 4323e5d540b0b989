//! The end of a search: trimming the best to the actions that matter, and describing it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use optgym_proto::{Error, Result, Value, Verdict};

use super::driver::Tally;
use super::judge::Judge;
use super::record::{FORMAT_VERSION, SearchResult};
use super::task::{Task, is_bad_luck, measure, obstacles, unscoped};
use super::walker::Find;
use super::{Budget, Search, noise};
use crate::Query;

/// Under a budget of steps, trimming may apply this many actions for each step. Where measuring is costly, it may
/// measure once for every few steps instead.
const TRIMMING_ACTIONS_PER_STEP: u64 = 10;
const STEPS_PER_TRIMMING_MEASUREMENT: u64 = 4;
/// Under a budget of time, it may overrun by this share.
const TRIMMING_OVERRUN: f64 = 0.05;
const MAX_CURVE_POINTS: usize = 64;

/// About how many steps' time it takes to trim this many actions. Each is tried without, and the rest replayed.
pub(super) fn trimming_steps(task: &Task, actions: usize) -> f64 {
    let actions = actions as f64;
    if task.hints.is_cheap { actions * actions } else { actions }
}

/// The cost after `actions`, unless that is no more than `least` and the state has obstacles.
fn cost_unless_obstructed(judge: &mut Judge<'_>, actions: &[Value], least: f64) -> Result<Option<f64>> {
    judge.go_to(actions)?;
    let cost = judge.task.cost(measure(judge.env, judge.task.measured())?);
    Ok((cost > least || obstacles(judge.env, &judge.task.hints)?.is_empty()).then_some(cost))
}

/// Drops the actions that the best is no worse without. Returns how much worse it is without each of the others,
/// as far as the budget reached.
fn trim(search: &Search, judge: &mut Judge<'_>, started: Instant) -> Result<Vec<f64>> {
    let (task, mut work) = (judge.task.clone(), 0);
    let is_spent = |work: u64| match search.budget {
        Budget::Time(time) => started.elapsed().div_duration_f64(time) >= 1.0 + TRIMMING_OVERRUN,
        Budget::Steps(steps) if task.hints.is_cheap => work > steps.saturating_mul(TRIMMING_ACTIONS_PER_STEP),
        Budget::Steps(steps) => work > 20 + steps / STEPS_PER_TRIMMING_MEASUREMENT,
    };
    let mut best = judge.best().clone();
    let kept = task.prelude_length(&best.actions);
    // What is left of the baseline's own actions would lack the prelude, so they are only weighed.
    let may_drop = kept == task.prelude.len();
    let mut contributions = vec![0.0; kept];
    // Dropping one action can make an earlier one needless, so rounds go on until one drops nothing.
    let (mut at, mut stride, mut has_dropped) = (kept, 1, false);
    while !is_spent(work) && !search.interrupt.load(Relaxed) {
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
        let cost = match cost_unless_obstructed(judge, &task.with_prelude(&actions), best.cost) {
            Err(error) if is_bad_luck(&error) => None,
            cost => cost?,
        };
        // Where most actions are needless, as in a long list of flags, they go many at a time.
        if let Some(cost) = cost.filter(|&cost| may_drop && cost <= best.cost) {
            contributions.drain(at.min(contributions.len())..end.min(contributions.len()));
            (best, stride, has_dropped) = (Find { actions, cost }, 2 * stride, true);
        } else if end - at > 1 {
            stride = (end - at) / 2;
        } else {
            contributions.resize(contributions.len().max(at + 1), 0.0);
            (contributions[at], at, stride) =
                (cost.map_or(0.0, |cost| (cost - best.cost).max(0.0)), at + 1, 1);
        }
    }

    let untrimmed = judge.best().clone();
    judge.crown(best.clone());
    if judge.settle()? && untrimmed.cost < judge.best().cost {
        judge.crown(untrimmed);
        judge.settle()?;
    }
    Ok(if judge.best().actions == best.actions { contributions } else { Vec::new() })
}

/// Keeps the first and last points, and others at even intervals.
fn thinned(curve: &[[f64; 3]]) -> Vec<[f64; 3]> {
    let count = curve.len().min(MAX_CURVE_POINTS);
    (0..count).map(|at| curve[at * (curve.len() - 1) / (count - 1).max(1)]).collect()
}

/// Leaves the environment in the best state, and describes it.
pub(super) fn conclude(
    search: &Search,
    mut judge: Judge<'_>,
    tally: Tally,
    started: Instant,
) -> Result<SearchResult> {
    let task = judge.task.clone();
    let contributions = if task.is_noisy { Vec::new() } else { trim(search, &mut judge, started)? };
    let Judge { env, checked: (found, verdict), curve, failed_steps, rejected, .. } = judge;
    let (benchmark, objective) = (&task.benchmark, task.objective.clone());
    env.start(Some(benchmark.clone()))?;
    // An action's name belongs to the action space that it was taken in, and that can change.
    let (mut actions, mut experimental_actions) = (Vec::new(), Vec::new());
    for action in found.actions {
        let name = env.action_space().name_of(unscoped(&action));
        if task.hints.experimental.contains(&name) && !experimental_actions.contains(&name) {
            experimental_actions.push(name);
        }
        actions.push(env.action_space().name_of(&action));
        env.apply(&[action], &Query::default())?;
    }
    if found.cost.is_infinite() {
        let (name, list) =
            (task.hints.obstacles.as_deref().unwrap_or_default(), obstacles(env, &task.hints)?);
        return Err(Error::unsupported(format!(
            "no state that the search reached can be a result, since {name} is not empty; at the start it has {}",
            list.join(", ")
        )));
    }
    let verdict = verdict.map_or_else(|| env.validate(), Ok)?;
    let (mut initial, mut baseline, mut best, mut interval) =
        (task.initial, task.baseline, task.cost(found.cost), None);
    if task.is_noisy {
        let confirmed = noise::confirm(env, benchmark, &objective)?;
        (initial, baseline, best) = (confirmed.initial, confirmed.baseline, confirmed.best);
        interval = Some(confirmed.interval);
    }
    let roles = &env.description().roles;
    Ok(SearchResult {
        format_version: FORMAT_VERSION,
        benchmark: benchmark.name().to_owned(),
        benchmark_options: benchmark.options().clone(),
        benchmark_digest: benchmark.digest().to_string(),
        env: roles.env.clone(),
        address: env.base().address().map(str::to_owned),
        options: roles.options.clone(),
        parameters: env.base().parameters().to_vec(),
        compiler: env.base().compiler_version()?,
        action_space: task.space.name.clone(),
        objective: objective.observation,
        goal: objective.goal,
        initial,
        baseline_name: objective.baseline.map_or("initial".into(), |baseline| baseline.label),
        baseline,
        best,
        interval,
        actions,
        experimental_actions,
        contributions,
        validated: verdict == Verdict::Passed,
        not_validated_because: verdict.reason().map(str::to_owned),
        strategy: search.strategy.name().to_owned(),
        seed: search.seed,
        settings_digest: String::new(),
        steps: tally.steps,
        failed_steps,
        rejected,
        seconds: started.elapsed().as_millis() as f64 / 1000.0,
        stopped: Some(tally.stopped),
        curve: thinned(&curve),
    })
}
