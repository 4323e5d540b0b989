//! What stays the same throughout a search.

use std::sync::Arc;
use std::time::{Duration, Instant};

use optgym_proto::{ActionSpace, Error, ErrorKind, Hints, Objective, Result, Value, Verdict};
use optgym_service::process::interrupt;

use super::clock::{Clock, WINDING_UP, interrupted_early};
use super::episode;
use super::noise::{self, Side, Timings};
use super::watch::{retried, still_wanted};
use crate::benchmark::paths;
use crate::env::cost_of;
use crate::{Benchmark, Env, Query, Step};

/// For a noisy objective, the share by which the initial state must beat the stock compiler to count as better.
const CLEAR_MARGIN: f64 = 0.05;
const KERNEL_SOURCES: [&str; 2] = ["cl", "comp"];

pub(crate) struct Task {
    pub compiler: String,
    pub benchmark: Benchmark,
    pub objective: Objective,
    /// The actions at the start of an episode.
    pub space: ActionSpace,
    pub hints: Hints,
    /// Whether the objective varies from one measurement to the next.
    pub is_noisy: bool,
    /// The objective at the start, and for the stock compiler.
    pub initial: f64,
    pub baseline: f64,
    /// Whether the initial state is a better result than the stock compiler's, so that savings are against it.
    pub is_initial_better: bool,
    pub timings: Timings,
    /// How long the stock compiler took.
    pub baseline_time: Duration,
    /// The same as a share of the budget, or 0 under a budget of steps.
    pub baseline_share: f64,
    /// The actions that reach the baseline, if any do.
    pub to_baseline: Vec<Value>,
    /// Where measuring is costly, the actions of the first trial.
    pub first_start: Option<Vec<Value>>,
    /// What every trial begins with.
    pub prelude: Vec<Value>,
    /// Whether the episode is over at a reset, so that the initial state is the only one.
    pub is_over_at_reset: bool,
    /// For an objective that has a value only at the end, the whole episode that stands for the initial state.
    pub first_episode: Vec<Value>,
    /// The obstacles of the initial state, where the actions that are allowed cannot reach the baseline.
    pub tolerated: Vec<String>,
    /// The names of the actions that no strategy may take.
    pub excluded: Vec<String>,
}

/// Whether an error is the fault of the actions tried, so that the search can go on without them.
pub(crate) fn is_recoverable(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), Crashed | CommandFailed | Timeout | LimitExceeded | InvalidArgument | Unsupported)
        && !interrupt::has_stopped()
}

pub(crate) fn measure(env: &mut dyn Env, observation: &str) -> Result<f64> {
    cost_of(observation, &retried(|| env.observe(observation))?)
}

fn timed(env: &mut dyn Env, observation: &str) -> Result<(f64, Duration)> {
    let began = Instant::now();
    Ok((measure(env, observation)?, began.elapsed()))
}

/// Leaves in the environment's caches what a trial will soon ask for, while other work keeps the search waiting.
pub(crate) fn warm_up(
    mut env: Box<dyn Env>,
    benchmark: &Benchmark,
    actions: &[Value],
    observation: &str,
    clock: &Arc<Clock>,
) -> Option<Step> {
    let query = Query::default().observe(observation);
    let work = || env.start(Some(benchmark.clone())).and_then(|_| env.apply(actions, &query));
    clock.sparing(Duration::ZERO, work)?.ok()
}

/// Measures the objective and the stock compiler's, while `other` runs on a third thread.
fn timed_at_once(
    env: &mut dyn Env,
    [own, stock]: [&str; 2],
    other: impl FnOnce() + Send,
    clock: &Arc<Clock>,
) -> Result<[(f64, Duration); 2]> {
    let mut fork = retried(|| env.fork())?;
    std::thread::scope(|scope| {
        let stock = scope.spawn(move || clock.within(WINDING_UP, || timed(&mut *fork, stock)));
        scope.spawn(other);
        let own = timed(env, own)?;
        let stock = stock.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok([own, stock.ok_or_else(interrupted_early)??])
    })
}

pub(crate) fn validate(env: &mut dyn Env) -> Result<Verdict> {
    let verdict = retried(|| env.validate())?;
    if interrupt::has_stopped() { Err(interrupt::error()) } else { Ok(verdict) }
}

/// A failure is an error, since the hints are what keeps a search from unsafe actions and states. But a service
/// that is not optgym's may refuse them in any way because it has none, so there it is only a warning.
pub(crate) fn hints(env: &mut dyn Env, objective: &str) -> Result<Hints> {
    match retried(|| env.search_hints(objective)) {
        Err(error) if env.description().roles.env.is_empty() && !interrupt::has_stopped() => {
            tracing::warn!("searching without hints, since the service gave none: {error}");
            Ok(Hints::default())
        }
        Err(error) => Err(error.context("cannot get the environment's hints for a search")),
        Ok(hints) => Ok(hints.unwrap_or_default()),
    }
}

/// Whether the benchmark is source code. Its initial state is then only a stage of the stock compilation, and not
/// a program that the user has.
fn is_source(benchmark: &Benchmark) -> Result<bool> {
    let is_source =
        |path: &str| paths::is_c_family(path) || KERNEL_SOURCES.contains(&&*paths::extension(path));
    let units = benchmark.bundle()?.unwrap_or_default().units;
    Ok(units.iter().any(|unit| !unit.fixed && is_source(&unit.source)))
}

fn resolve(space: &ActionSpace, names: &[String], excluded: &[String]) -> Vec<Value> {
    let (known, allowed) =
        (space.space.names().unwrap_or_default(), names.iter().filter(|name| !excluded.contains(name)));
    allowed.filter_map(|name| known.iter().position(|known| known == name)).map(Value::from).collect()
}

impl Task {
    /// `env` must be at the start of an episode on `benchmark`.
    pub fn new(
        env: &mut dyn Env,
        benchmark: &Benchmark,
        objective: Objective,
        hints: Hints,
        jobs: usize,
        clock: &Arc<Clock>,
    ) -> Result<Self> {
        let (space, is_over_at_reset) = (env.action_space().clone(), env.base().is_over());
        // Whoever has narrowed the space to experimental actions alone has asked for them.
        let names = space.space.names().unwrap_or_default();
        let has_others = names.iter().any(|name| !hints.experimental.contains(name));
        let excluded =
            if has_others && !hints.allows_experimental { hints.experimental.clone() } else { Vec::new() };
        let mut prelude = resolve(&space, &hints.prelude, &[]);
        if is_over_at_reset || prelude.first().map_or(Ok(false), |first| episode::is_masked(env, first))? {
            prelude.clear();
        }
        let must_complete = objective.is_final && !is_over_at_reset;
        let first_episode = match &hints.decisions {
            _ if !must_complete => Vec::new(),
            Some(decisions) => episode::follow(env, &decisions.default)?,
            None => episode::complete(env, prelude.clone(), &excluded)?,
        };

        let own = &objective.observation;
        let first_start = hints.prior.starts.first().filter(|_| hints.split.is_some() && !hints.is_cheap);
        let first_start =
            first_start.map(|names| [&prelude[..], &resolve(&space, names, &excluded)].concat());
        let stock = objective.baseline.as_ref().map(|baseline| &baseline.observation);
        let (mut is_noisy, mut timings) = (noise::may_vary(env, own)?, Timings::default());
        let [(mut initial, first), (mut baseline, baseline_time)] = match stock {
            Some(stock) if jobs > 1 && !is_noisy && !hints.is_cheap => {
                let fork =
                    first_start.as_ref().map(|start| retried(|| Ok((env.fork()?, start)))).transpose()?;
                let measured = hints.stand_in.as_ref().unwrap_or(own);
                let trial =
                    || drop(fork.map(|(fork, start)| warm_up(fork, benchmark, start, measured, clock)));
                let [own, (figure, time)] = timed_at_once(env, [own, stock], trial, clock)?;
                [own, (figure, if first_start.is_some() && jobs == 2 { time * 2 / 3 } else { time })]
            }
            Some(stock) => [timed(env, own)?, timed(env, stock)?],
            None => [timed(env, own)?; 2],
        };
        if is_noisy {
            // Two figures that differ prove noise. Two that tie prove nothing.
            let (again, time) = timed(env, own)?;
            (is_noisy, initial) = (!hints.is_exact || again != initial, again);
            timings = Timings { first, initial: time, baseline: time };
        }
        if is_noisy {
            (baseline, timings.baseline) =
                stock.map_or(Ok((initial, timings.initial)), |stock| timed(env, stock))?;
        }
        let names =
            objective.baseline.iter().filter(|_| !is_over_at_reset).flat_map(|baseline| &baseline.actions);
        let to_baseline = names.map(|name| space.action(name)).collect::<Result<_>>().unwrap_or_default();
        let mut task = Self {
            compiler: env.base().compiler_version()?,
            benchmark: benchmark.clone(),
            objective,
            space,
            hints,
            is_noisy,
            initial,
            baseline,
            is_initial_better: false,
            timings,
            baseline_time,
            baseline_share: clock.limit.map_or(0.0, |limit| baseline_time.div_duration_f64(limit)),
            to_baseline,
            first_start,
            prelude: Vec::new(),
            is_over_at_reset,
            first_episode,
            excluded,
            tolerated: Vec::new(),
        };
        if must_complete || !prelude.is_empty() && episode::apply(env, &prelude)?.0 {
            task.prelude = prelude;
        } else {
            task.is_initial_better = task.beats_stock_as_it_is(env, clock)?;
        }
        if task.to_baseline.is_empty() {
            task.tolerated = task.obstacles(env)?;
        }
        if let (Some(name), false) = (&task.hints.obstacles, task.tolerated.is_empty()) {
            let (benchmark, kept) = (benchmark.name(), task.tolerated.join(", "));
            tracing::warn!(
                "{benchmark}: these actions cannot reach the baseline, so the best's {name} may have {kept}"
            );
        }
        Ok(task)
    }

    /// Whether the initial state, which `env` is in, could be a result and is better than the stock compiler's.
    fn beats_stock_as_it_is(&self, env: &mut dyn Env, clock: &Arc<Clock>) -> Result<bool> {
        let Objective { observation, goal, baseline: Some(stock), .. } = &self.objective else {
            return Ok(false);
        };
        let margin = if self.is_noisy { CLEAR_MARGIN } else { 0.0 };
        let is_better =
            |[baseline, initial]: [f64; 2]| goal.gain(baseline, initial) > margin * baseline.abs();
        if !is_better([self.baseline, self.initial])
            || is_source(&self.benchmark)?
            || !self.obstacles(env)?.is_empty()
        {
            return Ok(false);
        } else if !self.is_noisy {
            return Ok(true);
        }
        let of_side =
            |side| measure(env, if side == Side::Incumbent { &stock.observation } else { observation });
        let figures = clock.sparing(clock.share(0.5), || noise::paired_test(*goal, of_side));
        Ok(figures.transpose()?.flatten().is_some_and(is_better))
    }

    /// What keeps the state of `env` from being a result.
    pub fn obstacles(&self, env: &mut dyn Env) -> Result<Vec<String>> {
        let Some(name) = &self.hints.obstacles else { return Ok(Vec::new()) };
        self.not_tolerated(retried(|| env.observe(name))?)
    }

    pub fn not_tolerated(&self, obstacles: Value) -> Result<Vec<String>> {
        let mut obstacles = Vec::<String>::try_from(obstacles)?;
        obstacles.retain(|obstacle| !self.tolerated.contains(obstacle));
        Ok(obstacles)
    }

    /// The figure that savings are against.
    pub fn reference(&self) -> f64 {
        if self.is_initial_better { self.initial } else { self.baseline }
    }

    pub fn reference_name(&self) -> String {
        let stock = self.objective.baseline.as_ref().filter(|_| !self.is_initial_better);
        stock.map_or("initial".into(), |baseline| baseline.label.clone())
    }

    /// Starts an episode in `env` with `actions`.
    pub fn go_to(&self, env: &mut dyn Env, actions: &[Value]) -> Result<()> {
        still_wanted()?;
        retried(|| env.start(Some(self.benchmark.clone())))?;
        episode::apply(env, actions).map(drop)
    }

    /// Whether a strategy may take this member of `space`.
    pub fn allows(&self, space: &ActionSpace, action: &Value) -> bool {
        episode::allows(space, &self.excluded, action)
    }

    /// The observation that trials measure.
    pub fn measured(&self) -> &str {
        self.hints.stand_in.as_ref().unwrap_or(&self.objective.observation)
    }

    /// The objective's figure as a cost to make small, or a cost as the figure again.
    pub fn cost(&self, figure: f64) -> f64 {
        self.objective.goal.gain(figure, 0.0)
    }

    /// The actions with these names, leaving out any that the action space lacks or that may not be taken.
    pub fn resolve(&self, names: &[String]) -> Vec<Value> {
        resolve(&self.space, names, &self.excluded)
    }

    /// How many of `actions` are the prelude. The baseline's own actions need none.
    pub fn prelude_length(&self, actions: &[Value]) -> usize {
        if actions.starts_with(&self.prelude) { self.prelude.len() } else { 0 }
    }

    pub fn with_prelude(&self, actions: &[Value]) -> Vec<Value> {
        [&self.prelude, actions.strip_prefix(&self.prelude[..]).unwrap_or(actions)].concat()
    }
}
