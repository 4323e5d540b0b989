//! What stays the same throughout a search.

use std::sync::Arc;
use std::time::{Duration, Instant};

use optgym_proto::{ActionSpace, Error, ErrorKind, Hints, Objective, Result, Value, Verdict};
use optgym_service::process::interrupt;
use rand::Rng;

use super::clock::Clock;
use super::noise::{self, Pace, Side};
use super::watch::{retried, still_wanted};
use super::{Search, Stock};
use crate::benchmark::paths;
use crate::env::cost_of;
use crate::reduce::program::bundle_of;
use crate::{Benchmark, Env, Query};

/// For a noisy objective, the share by which the initial state must beat the stock compiler to count as better.
const CLEAR_MARGIN: f64 = 0.05;
const KERNEL_SOURCES: [&str; 2] = ["cl", "comp"];

pub(super) struct Task {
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
    pub pace: Pace,
    /// The actions that reach the baseline, if any do.
    pub to_baseline: Vec<Value>,
    /// What every trial begins with.
    pub prelude: Vec<Value>,
    /// The obstacles of the initial state, where the actions that are allowed cannot reach the baseline.
    pub tolerated: Vec<String>,
    /// The names of the actions that no strategy may take.
    excluded: Vec<String>,
}

/// Whether an error is the fault of the actions tried, so that the search can go on without them.
pub(super) fn is_bad_luck(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), Crashed | CommandFailed | Timeout | LimitExceeded | InvalidArgument | Unsupported)
        && !interrupt::has_stopped()
}

pub(super) fn measure(env: &mut dyn Env, observation: &str) -> Result<f64> {
    cost_of(observation, &retried(|| env.observe(observation))?)
}

fn timed(env: &mut dyn Env, observation: &str) -> Result<(f64, Duration)> {
    let began = Instant::now();
    Ok((measure(env, observation)?, began.elapsed()))
}

pub(super) fn validate(env: &mut dyn Env) -> Result<Verdict> {
    let verdict = retried(|| env.validate())?;
    if interrupt::has_stopped() { Err(interrupt::error()) } else { Ok(verdict) }
}

/// Another's service that has no hints may refuse the parameter in any way. One of ours calls it unknown, and any
/// other failure there is an error, since the hints are what keeps a search from unsafe actions and states.
pub(super) fn hints(env: &mut dyn Env, objective: &str) -> Result<Hints> {
    let is_ours = optgym_service::envs::find(&env.description().roles.env).is_ok();
    let malformed = |error: serde_json::Error| Error::new(ErrorKind::Protocol, error.to_string());
    let reply = retried(|| env.send_parameter(Hints::PARAMETER, objective));
    match reply.and_then(|json| serde_json::from_str(&json).map_err(malformed)) {
        Err(error) if is_ours && error.kind() != ErrorKind::InvalidArgument => {
            Err(error.context("cannot get the environment's hints for a search"))
        }
        hints => Ok(hints.unwrap_or_default()),
    }
}

/// Whether the benchmark is source code. Its initial state is then only a stage of the stock compilation, and not
/// a program that the user has.
fn is_source(benchmark: &Benchmark) -> Result<bool> {
    let is_source =
        |path: &str| paths::is_c_family(path) || KERNEL_SOURCES.contains(&&*paths::extension(path));
    let units = bundle_of(benchmark)?.unwrap_or_default().units;
    Ok(units.iter().any(|unit| !unit.fixed && is_source(&unit.source)))
}

/// The action, without the parts that it may be limited to.
pub(super) fn unscoped(action: &Value) -> &Value {
    action.as_scoped().map_or(action, |(action, _)| action)
}

impl Task {
    /// `env` must be at the start of an episode on `benchmark`.
    pub fn new(
        search: &Search,
        env: &mut dyn Env,
        benchmark: &Benchmark,
        objective: Objective,
        mut hints: Hints,
        clock: &Arc<Clock>,
    ) -> Result<Self> {
        let own = &objective.observation;
        let stock = objective.baseline.as_ref().map(|baseline| &baseline.observation);
        let (mut initial, first) = timed(env, own)?;
        let mut baseline = stock.map_or(Ok(initial), |stock| measure(env, stock))?;
        let (mut is_noisy, mut pace) = (noise::may_vary(env, own)?, Pace::default());
        if is_noisy {
            // Two figures that differ prove noise. Two that tie prove nothing.
            let (again, time) = timed(env, own)?;
            (is_noisy, initial) = (!hints.is_exact || again != initial, again);
            pace = Pace { first, initial: time, baseline: time };
        }
        if is_noisy {
            (baseline, pace.baseline) =
                stock.map_or(Ok((initial, pace.initial)), |stock| timed(env, stock))?;
        }
        let space = env.action_space().clone();
        let names = objective.baseline.iter().flat_map(|baseline| &baseline.actions);
        let to_baseline = names.map(|name| space.action(name)).collect::<Result<_>>().unwrap_or_default();
        if let Some(prior) = &search.prior {
            hints.prior = prior.clone();
        }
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
            pace,
            to_baseline,
            prelude: Vec::new(),
            excluded: Vec::new(),
            tolerated: Vec::new(),
        };
        let prelude = task.resolve(&task.hints.prelude);
        if !prelude.is_empty() && retried(|| env.apply(&prelude, &Query::default()))?.had_effect {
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
        // Whoever has narrowed the space to experimental actions alone has asked for them.
        let (hints, names) = (&task.hints, task.space.space.names().unwrap_or_default());
        let has_others = names.iter().any(|name| !hints.experimental.contains(name));
        if has_others && !search.experimental && !hints.allows_experimental {
            task.excluded = hints.experimental.clone();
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
            |side| measure(env, if side == Side::Holder { &stock.observation } else { observation });
        let duel = clock.sparing(clock.share(0.5), || noise::duel(*goal, of_side));
        Ok(duel.transpose()?.flatten().is_some_and(is_better))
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
    pub fn yardstick(&self) -> f64 {
        if self.is_initial_better { self.initial } else { self.baseline }
    }

    pub fn yardstick_name(&self) -> String {
        let stock = self.objective.baseline.as_ref().filter(|_| !self.is_initial_better);
        stock.map_or("initial".into(), |baseline| baseline.label.clone())
    }

    /// What the stock compiler gives, if that is not the yardstick.
    pub fn beaten_stock(&self) -> Option<Stock> {
        let stock = self.objective.baseline.as_ref().filter(|_| self.is_initial_better)?;
        Some(Stock { name: stock.label.clone(), figure: self.baseline })
    }

    /// Starts an episode in `env` with `actions`.
    pub fn go_to(&self, env: &mut dyn Env, actions: &[Value]) -> Result<()> {
        still_wanted()?;
        retried(|| env.start(Some(self.benchmark.clone())))?;
        retried(|| env.apply(actions, &Query::default())).map(drop)
    }

    /// Whether a strategy may take this member of `space`.
    pub fn allows(&self, space: &ActionSpace, action: &Value) -> bool {
        self.excluded.is_empty() || !self.excluded.contains(&space.name_of(unscoped(action)))
    }

    /// A random member of `space` that a strategy may take, if it has any.
    pub fn sample(&self, space: &ActionSpace, rng: &mut impl Rng) -> Result<Value> {
        let has_allowed = |names: &[String]| names.iter().any(|name| !self.excluded.contains(name));
        loop {
            let action = space.space.sample(rng)?;
            if self.allows(space, &action) || !space.space.names().is_some_and(has_allowed) {
                return Ok(action);
            }
        }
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
        let known = self.space.space.names().unwrap_or_default();
        names
            .iter()
            .filter(|name| !self.excluded.contains(name))
            .filter_map(|name| known.iter().position(|known| known == name))
            .map(Value::from)
            .collect()
    }

    /// How many of `actions` are the prelude. The baseline's own actions need none.
    pub fn prelude_length(&self, actions: &[Value]) -> usize {
        if actions.starts_with(&self.prelude) { self.prelude.len() } else { 0 }
    }

    pub fn with_prelude(&self, actions: &[Value]) -> Vec<Value> {
        [&self.prelude, actions.strip_prefix(&self.prelude[..]).unwrap_or(actions)].concat()
    }
}
