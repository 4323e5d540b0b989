//! A search from its baseline to its result. However it ends, the result is the last best that was checked.

use optgym_proto::{ErrorKind, Result, Value, Verdict};
use optgym_service::catch_panic;

use super::judge::{Checked, Judge};
use super::monitor::Sender;
use super::record::{SearchResult, Stock};
use super::trial::clock::{WINDING_UP, interrupted_early};
use super::trial::episode::unscoped;
use super::trial::noise::{self, Confirmed};
use super::trial::task::warm_up;
use super::{Search, StopReason, driver, flipping, races, trimming};

const MAX_CURVE_POINTS: usize = 64;

/// What is learnt of the best once the trials are over.
#[derive(Default)]
struct Ending {
    stopped: Option<StopReason>,
    contributions: Vec<f64>,
    confirmed: Option<Confirmed>,
}

/// Keeps the first and last points, and others at even intervals.
fn thinned(curve: &[[f64; 3]]) -> Vec<[f64; 3]> {
    let count = curve.len().min(MAX_CURVE_POINTS);
    (0..count).map(|at| curve[at * (curve.len() - 1) / (count - 1).max(1)]).collect()
}

fn search_and_check(
    search: &Search,
    judge: &mut Judge<'_>,
    news: &Sender,
    ending: &mut Ending,
) -> Result<()> {
    let task = judge.task.clone();
    let jobs = search.jobs.unwrap_or_else(super::cores);
    let spare = (jobs > 1 && task.first_start.is_some()).then(|| judge.fork()).transpose()?;
    std::thread::scope(|scope| {
        if let Some((env, start)) = spare.zip(task.first_start.as_ref()) {
            let (task, clock) = (&task, judge.clock.clone());
            let actions = [start.clone(), task.resolve(&task.hints.separately)].concat();
            scope.spawn(move || warm_up(env, &task.benchmark, &actions, task.hints.parts.as_ref()?, &clock));
        }
        judge.take_baseline()
    })?;
    if let Some(hints) = flipping::hints(search, &task) {
        let (stopped, contributions) = flipping::drive(search, judge, hints, news)?;
        (ending.stopped, ending.contributions) = (Some(stopped), contributions);
        return judge.complete_verdict();
    }
    ending.stopped = Some(match races::hints(search, &task, judge.best()) {
        Some(hints) => races::drive(search, judge, hints, news)?,
        None => driver::drive(search, judge, news)?,
    });
    if !task.is_noisy {
        ending.contributions = trimming::trim(judge, search.budget)?;
    }
    judge.complete_verdict()?;
    if task.is_noisy && judge.best().cost.is_finite() {
        judge.go_to(&judge.best().actions.clone())?;
        ending.confirmed = Some(noise::confirm(judge.env, &task, &judge.clock)?);
    }
    Ok(())
}

/// Searches, and returns the result and whether the environment is in its state. If not, it has no episode.
pub(super) fn conclude(search: &Search, mut judge: Judge<'_>, news: &Sender) -> Result<(SearchResult, bool)> {
    let (task, clock, mut ending) = (judge.task.clone(), judge.clock.clone(), Ending::default());
    let work = || catch_panic("the search", || search_and_check(search, &mut judge, news, &mut ending));
    let mut failure = clock.within(WINDING_UP, work).and_then(Result::err);
    // A server that has gone has been waited for already.
    let is_reachable = failure.as_ref().is_none_or(|error| error.kind() != ErrorKind::Transport);
    if failure.is_some() && is_reachable && judge.has_result() {
        // What failed may have been one trial alone, so the latest gains may yet be checked.
        clock.within(WINDING_UP, || catch_panic("the search", || judge.validate_best()));
    }
    if !judge.has_result() {
        let early = || clock.is_interrupted().then(interrupted_early);
        return Err(failure.or_else(early).unwrap_or_else(|| judge.no_result_error()));
    }

    let Checked { find, names, verdict } = judge.roll_back_to_checked();
    let reach = || catch_panic("the search", || judge.go_to(&find.actions));
    let reached = is_reachable.then(|| clock.within(2 * WINDING_UP, reach)).flatten();
    let is_reached = matches!(reached, Some(Ok(())));
    failure = failure.or(reached.and_then(Result::err));
    if !is_reached {
        // Nobody must take another state for the best.
        super::trial::watch::unless(|| true, || judge.env.close());
    }

    let stopped = match ending.stopped {
        _ if failure.is_some() => StopReason::Failed,
        Some(stopped) if !clock.is_interrupted() => stopped,
        _ => StopReason::Interrupted,
    };
    let how = if stopped == StopReason::Failed { "failed" } else { "was interrupted" };
    let verdict =
        verdict.unwrap_or_else(|| Verdict::NotRun(format!("the search {how} before it could be run")));
    let unconfirmed = task.is_noisy && ending.confirmed.is_none();
    let Confirmed { initial, baseline, best, interval } = ending.confirmed.unwrap_or_else(|| {
        let best = if task.is_noisy { task.reference() } else { task.cost(find.cost) };
        Confirmed { initial: task.initial, baseline: task.reference(), best, interval: None }
    });
    let mut experimental_actions = Vec::new();
    for name in find.actions.iter().zip(&names).map(|(action, name)| plain_name(action, name)) {
        if task.hints.experimental.contains(&name) && !experimental_actions.contains(&name) {
            experimental_actions.push(name);
        }
    }
    let result = SearchResult {
        action_space: task.space.name.clone(),
        initial,
        baseline_name: task.reference_name(),
        baseline,
        stock: Stock::if_beaten(&task),
        best,
        interval,
        unconfirmed,
        actions: names,
        experimental_actions,
        contributions: ending.contributions,
        validated: verdict == Verdict::Passed,
        not_validated_because: verdict.reason().map(str::to_owned),
        strategy: search.strategy_name().to_owned(),
        seed: search.seed,
        steps: judge.steps,
        failed_steps: judge.failed_steps,
        rejected: judge.rejected,
        seconds: clock.elapsed().as_millis() as f64 / 1000.0,
        stopped: Some(stopped),
        error: failure,
        curve: thinned(&judge.curve),
        ..SearchResult::blank(judge.env, &task.benchmark, &task.objective, task.compiler.clone())
    };
    Ok((result, is_reached))
}

/// The action's name, without the parts that it may be limited to.
fn plain_name(action: &Value, name: &str) -> String {
    let end = name.find('@').filter(|_| unscoped(action) != action);
    name[..end.unwrap_or(name.len())].to_owned()
}
