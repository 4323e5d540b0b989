//! What comes before a search's first step: refusing what cannot work, loading, and saying what that costs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use optgym_proto::{Error, ErrorKind, Result, Space};

use super::monitor::{Sender, Update, is_long};
use super::trial::clock::Clock;
use super::trial::task::{Task, hints, measure};
use super::trial::watch::{self, retried};
use super::{Search, objective};
use crate::{Benchmark, Env};

/// About how much of the hints' `size` a stock compiler gets through in a second.
const SIZE_PER_SECOND: f64 = 10_000.0;
/// An environment that cannot make a file says so at once. One that takes longer is making it.
const REFUSAL_TIME: Duration = Duration::from_millis(500);

/// Fails if a search would have to make up text, which is all but never a valid action.
pub(crate) fn check_space(env: &dyn Env) -> Result<()> {
    let is_text = |space: &Space| matches!(space, Space::String(_) | Space::StringSequence(_));
    if !is_text(&env.action_space().space) {
        return Ok(());
    }
    let others = env.description().action_spaces.iter().filter(|space| !is_text(&space.space));
    let others: Vec<_> = others.map(|space| space.name.as_str()).collect();
    let advice = if others.is_empty() { String::new() } else { format!("; use {}", others.join(" or ")) };
    Err(Error::unsupported(format!(
        "the action space {} cannot be searched, since its actions are free text{advice}",
        env.action_space().name
    )))
}

/// Fails if the benchmark of `env` has no such observation. Some kinds of file exist only for some kinds of input.
#[doc(hidden)]
pub fn check_output(env: &mut dyn Env, observation: &str) -> Result<()> {
    use ErrorKind::*;
    let began = Instant::now();
    match watch::unless(move || began.elapsed() > REFUSAL_TIME, || env.observe(observation)) {
        Some(Err(error)) if matches!(error.kind(), Unsupported | ToolMissing | PermissionDenied) => {
            Err(error.context("the output cannot be made"))
        }
        _ => Ok(()),
    }
}

/// Loads the benchmark and measures its baseline. `output` is an observation that the caller will want.
pub(super) fn prepare(
    search: &Search,
    env: &mut dyn Env,
    benchmark: &Benchmark,
    output: Option<&str>,
    clock: &Arc<Clock>,
    news: &Sender,
) -> Result<Task> {
    let objective = objective(env, search.objective.as_deref())?;
    check_space(env)?;
    search.policy.iter().try_for_each(|policy| policy.check(env))?;
    retried(|| env.start(Some(benchmark.clone())))?;
    let mut notices = benchmark.notices().to_vec();
    if let Some(name) = env.description().roles.notices.clone() {
        notices.extend(Vec::<String>::try_from(retried(|| env.observe(&name))?)?);
    }
    for text in notices {
        let _ = news.send(Update::Loaded(text));
    }
    output.map_or(Ok(()), |observation| check_output(env, observation))?;

    let (mut hints, limit) = (hints(env, &objective.observation)?, clock.limit.unwrap_or_default());
    if let Some(name) = hints.size.as_ref().filter(|_| objective.baseline.is_some()) {
        let size = measure(env, name)?;
        let estimate = Duration::try_from_secs_f64(size / SIZE_PER_SECOND).unwrap_or_default();
        if is_long(clock, estimate) {
            let _ = news.send(Update::Cost(format!(
                "its {name} is {size}, so after {:.0?} of loading, the baseline will take roughly {estimate:.0?}, \
                 and so will validation. A result needs those, even past the time limit of {limit:?}",
                clock.elapsed()
            )));
        }
    }

    if let Some(key) =
        hints.racing.as_ref().and_then(|racing| racing.setup.as_ref()).filter(|_| search.may_race())
    {
        retried(|| env.set_parameter(key, ""))?;
    }
    if search.policy.is_some() && hints.decisions.is_none() {
        return Err(Error::invalid("only a search of decisions starts from a policy"));
    }
    hints.allows_experimental |= search.experimental;
    if let Some(mut prior) = search.prior.clone() {
        if prior.endings.is_empty() {
            prior.endings = hints.prior.endings;
        }
        hints.prior = prior;
    }
    let task = Task::new(env, benchmark, objective, hints, search.jobs.unwrap_or_else(super::cores), clock)?;
    let fewest = task.timings.of_the_fewest_pairs(&task);
    if task.is_noisy && is_long(clock, fewest) && clock.is_within(2 * fewest) {
        let _ = news.send(Update::Cost(format!(
            "the fewest measurements that can show a gain take about {fewest:.0?}, which leaves little or none of \
             the {limit:?} for searching"
        )));
    }
    Ok(task)
}
