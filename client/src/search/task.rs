//! What stays the same throughout a search.

use optgym_proto::{ActionSpace, Error, ErrorKind, Hints, Objective, Result, Value};
use rand::Rng;

use super::{Search, noise};
use crate::env::cost_of;
use crate::{Benchmark, Env, Query};

pub(super) struct Task {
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
    /// The actions that reach the baseline, if any do.
    pub to_baseline: Vec<Value>,
    /// What every trial begins with.
    pub prelude: Vec<Value>,
    /// The names of the actions that no strategy may take.
    excluded: Vec<String>,
}

/// Whether an error is the fault of the actions tried, so that the search can go on without them.
pub(super) fn is_bad_luck(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), Crashed | CommandFailed | Timeout | LimitExceeded | InvalidArgument | Unsupported)
}

pub(super) fn measure(env: &mut dyn Env, observation: &str) -> Result<f64> {
    cost_of(observation, &env.observe(observation)?)
}

/// The cost of the objective's baseline. Without one, the initial cost stands in.
pub(super) fn measure_baseline(env: &mut dyn Env, objective: &Objective, initial: f64) -> Result<f64> {
    objective.baseline.as_ref().map_or(Ok(initial), |baseline| measure(env, &baseline.observation))
}

/// Another's service that has no hints may refuse the parameter in any way. One of ours calls it unknown, and any
/// other failure there is an error, since the hints are what keeps a search from unsafe actions and states.
pub(super) fn hints(env: &mut dyn Env, objective: &str) -> Result<Hints> {
    let is_ours = optgym_service::envs::find(&env.description().roles.env).is_ok();
    let malformed = |error: serde_json::Error| Error::new(ErrorKind::Protocol, error.to_string());
    let reply = env.send_parameter(Hints::PARAMETER, objective);
    match reply.and_then(|json| serde_json::from_str(&json).map_err(malformed)) {
        Err(error) if is_ours && error.kind() != ErrorKind::InvalidArgument => {
            Err(error.context("cannot get the environment's hints for a search"))
        }
        hints => Ok(hints.unwrap_or_default()),
    }
}

/// What keeps the state of `env` from being a result.
pub(super) fn obstacles(env: &mut dyn Env, hints: &Hints) -> Result<Vec<String>> {
    hints.obstacles.as_ref().map_or(Ok(Vec::new()), |name| env.observe(name)?.try_into())
}

/// The action, without the parts that it may be limited to.
pub(super) fn unscoped(action: &Value) -> &Value {
    action.as_scoped().map_or(action, |(action, _)| action)
}

impl Task {
    pub fn new(
        search: &Search,
        env: &mut dyn Env,
        benchmark: &Benchmark,
        objective: Objective,
    ) -> Result<Self> {
        env.start(Some(benchmark.clone()))?;
        let initial = measure(env, &objective.observation)?;
        let baseline = measure_baseline(env, &objective, initial)?;
        let is_noisy = noise::is_noisy(env, &objective.observation, initial)?;
        let space = env.action_space().clone();
        let names = objective.baseline.iter().flat_map(|baseline| &baseline.actions);
        let to_baseline = names.map(|name| space.action(name)).collect::<Result<_>>().unwrap_or_default();

        let mut hints = hints(env, &objective.observation)?;
        if let Some(prior) = &search.prior {
            hints.prior = prior.clone();
        }
        let benchmark = benchmark.clone();
        let mut task = Self {
            benchmark,
            objective,
            space,
            hints,
            is_noisy,
            initial,
            baseline,
            to_baseline,
            prelude: Vec::new(),
            excluded: Vec::new(),
        };
        let prelude = task.resolve(&task.hints.prelude);
        if !prelude.is_empty() && env.apply(&prelude, &Query::default())?.had_effect {
            task.prelude = prelude;
        }
        // Whoever has narrowed the space to experimental actions alone has asked for them.
        let (hints, names) = (&task.hints, task.space.space.names().unwrap_or_default());
        let has_others = names.iter().any(|name| !hints.experimental.contains(name));
        if has_others && !search.experimental && !hints.allows_experimental {
            task.excluded = hints.experimental.clone();
        }
        Ok(task)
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
