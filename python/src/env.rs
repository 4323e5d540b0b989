//! One environment, under its wrappers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use optgym::wrappers::{ActionHistogram, ActionSubset, StepLimit, TrajectoryLog, ValidateAtEnd};
use optgym::{ActionSpace, Env as _, LogEntry, Options, Query, Step, Value};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::benchmarks::Benchmark;
use crate::calls::{Detached, blocking, claim, raise};
use crate::convert::{self, Object};
use crate::describe;
use crate::extension::{Extended, extensions_of};

type Wrapped = Box<dyn optgym::Env>;
type Pairs = Vec<(String, String)>;
/// Gymnasium's observation, reward, terminated, truncated and info.
type Transition<'py> = (Object<'py>, f64, bool, bool, Bound<'py, PyDict>);

#[pyclass(frozen, module = "optgym._native")]
pub struct Env(pub Detached<Mutex<Inner>>);

pub struct Inner {
    pub env: Wrapped,
    /// Names the observations of an environment whose observation is a dict of several.
    pub several: Query,
    /// The action space that Python last asked for.
    shown: Option<ActionSpace>,
}

/// The fields of `optgym._settings.Settings` that choose the environment under the wrappers.
#[derive(FromPyObject)]
struct Base {
    env: String,
    address: Option<String>,
    token: Option<String>,
    tls_ca: Option<PathBuf>,
    reconnect_seconds: Option<f64>,
    options: Options,
    action_space: Option<String>,
}

/// Those that choose the wrappers.
#[derive(FromPyObject)]
struct Wrappers {
    actions: Option<Vec<String>>,
    without_actions: Vec<String>,
    action_histogram: bool,
    max_episode_steps: Option<usize>,
    validate_at_end: bool,
    trajectory_log: Option<PathBuf>,
    log_observations: Vec<String>,
    log_rewards: Vec<String>,
}

impl Wrappers {
    fn around(self, mut env: Wrapped) -> optgym::Result<Wrapped> {
        if let Some(names) = self.actions {
            env = Box::new(ActionSubset::only(env, names)?);
        }
        if !self.without_actions.is_empty() {
            env = Box::new(ActionSubset::without(env, self.without_actions)?);
        }
        if self.action_histogram {
            env = Box::new(ActionHistogram::new(env)?);
        }
        if let Some(limit) = self.max_episode_steps {
            env = Box::new(StepLimit::new(env, limit));
        }
        if self.validate_at_end {
            env = Box::new(ValidateAtEnd::new(env));
        }
        if let Some(path) = self.trajectory_log {
            env = Box::new(TrajectoryLog::new(env, path, query(self.log_observations, self.log_rewards))?);
        }
        Ok(env)
    }
}

fn query(observations: Vec<String>, rewards: Vec<String>) -> Query {
    let mut query = Query::default();
    (query.observations, query.rewards) = (observations, rewards);
    query
}

/// Collects no reward. Without extensions it is one call to the service.
fn observe_all(env: &mut Wrapped, names: &[String]) -> optgym::Result<Vec<Value>> {
    if env.attachment().is_none() {
        return env.base_mut().observe_all(names);
    }
    names.iter().map(|name| env.observe(name)).collect()
}

impl Env {
    pub fn holding(env: Wrapped, several: Query) -> Self {
        Self(Detached::new(Mutex::new(Inner { env, several, shown: None })))
    }

    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Wrapped) -> optgym::Result<T> + Send,
    ) -> PyResult<T> {
        let env = &mut claim(&self.0)?.env;
        blocking(py, || work(env))
    }
}

impl Inner {
    fn apply(&mut self, py: Python<'_>, actions: &[Value], asked: Option<&Query>) -> PyResult<Step> {
        let Self { env, several, .. } = self;
        blocking(py, || env.apply(actions, asked.unwrap_or(several)))
    }

    fn transition<'py>(&self, py: Python<'py>, step: &mut Step) -> PyResult<Transition<'py>> {
        let observation = convert::observation(py, step, &self.several.observations)?;
        Ok((observation, step.reward, step.terminated, step.truncated, convert::info(py, step)?))
    }
}

#[pymethods]
impl Env {
    /// An environment with no observation, reward or wrapper yet.
    #[new]
    fn new(py: Python<'_>, settings: Base) -> PyResult<Self> {
        let builder = settings.address.map_or_else(|| optgym::make(settings.env), optgym::connect);
        let builder = settings.token.into_iter().fold(builder, optgym::EnvBuilder::token);
        let builder = settings.tls_ca.into_iter().fold(builder, optgym::EnvBuilder::tls_ca);
        let patience = settings.reconnect_seconds.map(crate::search::duration).transpose().map_err(raise)?;
        let builder = patience.into_iter().fold(builder, optgym::EnvBuilder::reconnect_time);
        let builder =
            settings.options.iter().fold(builder, |builder, (key, value)| builder.option(key, value));
        let builder = settings.action_space.iter().fold(builder, optgym::EnvBuilder::action_space);
        Ok(Self::holding(Box::new(blocking(py, || builder.build())?), Query::default()))
    }

    /// A fork that has these in place of its own observation, reward, wrappers and extensions.
    fn configured(
        &self,
        py: Python<'_>,
        observation: Option<&str>,
        several: Vec<String>,
        reward: Option<&str>,
        wrappers: Wrappers,
        extensions: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let env = self.with(py, |env| {
            let mut base = env.base_mut().fork()?;
            let env: Wrapped = match extensions {
                Some(extensions) => Box::new(Extended::new(base, extensions, observation, reward)?),
                None => base.select(observation, reward).map(|()| Box::new(base))?,
            };
            several.iter().try_for_each(|name| env.description().observation_index(name).map(drop))?;
            wrappers.around(env)
        })?;
        Ok(Self::holding(env, query(several, Vec::new())))
    }

    /// Those that it was configured with, or a fork's own copy of them.
    fn extensions(&self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        Ok(extensions_of(py, &claim(&self.0)?.env))
    }

    fn fork(&self, py: Python<'_>) -> PyResult<Self> {
        let Inner { env, several, .. } = &mut *claim(&self.0)?;
        Ok(Self::holding(blocking(py, || env.fork())?, several.clone()))
    }

    fn reset<'py>(&self, py: Python<'py>, benchmark: &Benchmark) -> PyResult<Object<'py>> {
        let Inner { env, several, .. } = &mut *claim(&self.0)?;
        let mut first = blocking(py, || {
            let mut first = Step::default();
            first.observation = env.start(Some(benchmark.0.clone()))?;
            if !several.observations.is_empty() {
                first.observations = observe_all(env, &several.observations)?;
            }
            Ok(first)
        })?;
        convert::observation(py, &mut first, &several.observations)
    }

    fn step<'py>(&self, py: Python<'py>, action: &Object<'py>) -> PyResult<Transition<'py>> {
        let mut inner = claim(&self.0)?;
        let action = convert::action(inner.env.action_space(), action)?;
        // Gymnasium has no episode without a step.
        let base = inner.env.base();
        let is_empty = base.is_over() && !base.log().iter().any(|entry| matches!(entry, LogEntry::Action(_)));
        let mut step = inner.apply(py, &[action][usize::from(is_empty)..], None)?;
        inner.transition(py, &mut step)
    }

    /// The transition, then the observations and rewards that were asked for.
    fn multistep<'py>(
        &self,
        py: Python<'py>,
        actions: Vec<Object<'py>>,
        mut observations: Vec<String>,
        rewards: Vec<String>,
    ) -> PyResult<(Transition<'py>, Vec<Object<'py>>, Vec<f64>)> {
        let mut inner = claim(&self.0)?;
        let actions = actions.iter().map(|action| convert::action(inner.env.action_space(), action));
        let actions = actions.collect::<PyResult<Vec<_>>>()?;
        observations.extend_from_slice(&inner.several.observations);
        let mut step = inner.apply(py, &actions, Some(&query(observations, rewards)))?;
        Ok((inner.transition(py, &mut step)?, convert::values(py, step.observations)?, step.rewards))
    }

    fn observe<'py>(&self, py: Python<'py>, names: Vec<String>) -> PyResult<Vec<Object<'py>>> {
        convert::values(py, self.with(py, |env| observe_all(env, &names))?)
    }

    fn action_mask(&self, py: Python<'_>) -> PyResult<Option<Vec<bool>>> {
        self.with(py, |env| env.action_mask())
    }

    fn has_episode(&self) -> PyResult<bool> {
        Ok(claim(&self.0)?.env.base().has_episode())
    }

    fn is_over(&self) -> PyResult<bool> {
        Ok(claim(&self.0)?.env.base().is_over())
    }

    fn reward(&self, py: Python<'_>, name: &str) -> PyResult<f64> {
        self.with(py, |env| env.reward(name))
    }

    fn score(&self, py: Python<'_>, name: &str) -> PyResult<(f64, f64, f64, Option<f64>, bool)> {
        let score = self.with(py, |env| env.score(name))?;
        Ok((score.value, score.initial, score.current, score.baseline, score.baseline_gains_nothing))
    }

    fn validate<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        convert::value(py, self.with(py, |env| env.validate())?.into())
    }

    fn send_parameter(&self, py: Python<'_>, key: &str, value: &str) -> PyResult<String> {
        self.with(py, |env| env.send_parameter(key, value))
    }

    fn set_parameter(&self, py: Python<'_>, key: &str, value: &str) -> PyResult<()> {
        self.with(py, |env| env.set_parameter(key, value))
    }

    fn parameters(&self) -> PyResult<Pairs> {
        Ok(claim(&self.0)?.env.base().parameters().to_vec())
    }

    fn compiler_version(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |env| env.base().compiler_version())
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, |env| env.close())
    }

    fn service_version(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |env| env.base().service_version())
    }

    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        describe::summary(py, claim(&self.0)?.env.description())
    }

    fn observation_space<'py>(&self, py: Python<'py>, name: &str) -> PyResult<(Object<'py>, Object<'py>)> {
        let inner = claim(&self.0)?;
        let description = inner.env.description();
        describe::observation(py, description, description.observation_index(name).map_err(raise)?)
    }

    /// The name and the members of each action space, as they are before any episode.
    fn action_spaces<'py>(&self, py: Python<'py>) -> PyResult<Vec<(String, Object<'py>)>> {
        let inner = claim(&self.0)?;
        let spaces = inner.env.description().action_spaces.iter();
        spaces.map(|each| Ok((each.name.clone(), describe::space(py, &each.space)?))).collect()
    }

    /// The action space's name and members, unless they are as they were at the last call.
    fn changed_action_space<'py>(&self, py: Python<'py>) -> PyResult<Option<(String, Object<'py>)>> {
        let Inner { env, shown, .. } = &mut *claim(&self.0)?;
        if shown.as_ref() == Some(env.action_space()) {
            return Ok(None);
        }
        let now = shown.insert(env.action_space().clone());
        Ok(Some((now.name.clone(), describe::space(py, &now.space)?)))
    }

    fn benchmark(&self) -> PyResult<Option<Benchmark>> {
        Ok(claim(&self.0)?.env.base().benchmark().cloned().map(Benchmark))
    }

    fn action_names(&self) -> PyResult<Vec<String>> {
        let inner = claim(&self.0)?;
        let base = inner.env.base();
        let name = |entry: &LogEntry| match entry {
            LogEntry::Action(action) => Some(base.action_space().name_of(action)),
            _ => None,
        };
        Ok(base.log().iter().filter_map(name).collect())
    }

    fn checkpoint(&self) -> PyResult<Option<Saved>> {
        let inner = claim(&self.0)?;
        let base = inner.env.base();
        let entry = |entry| match entry {
            LogEntry::Action(Value::Int(position)) => Some(Entry::Position(position)),
            LogEntry::Action(action) => Some(Entry::Name(base.action_space().name_of(&action))),
            LogEntry::Parameter(key, value) => Some(Entry::Parameter((key, value))),
            _ => None,
        };
        Ok(base.checkpoint().map(|saved| {
            (
                saved.parameters,
                saved.log.into_iter().filter_map(entry).collect(),
                saved.reported,
                saved.initial_costs,
            )
        }))
    }

    fn restore(&self, py: Python<'_>, benchmark: &Benchmark, saved: Saved) -> PyResult<()> {
        self.with(py, |env| {
            let (mut checkpoint, log) = (optgym::Checkpoint::default(), saved.1);
            (checkpoint.parameters, checkpoint.reported, checkpoint.initial_costs) =
                (saved.0, saved.2, saved.3);
            let entry = |entry| match entry {
                Entry::Position(position) => Ok(LogEntry::Action(Value::Int(position))),
                Entry::Name(name) => env.base().action_space().action(&name).map(LogEntry::Action),
                Entry::Parameter((key, value)) => Ok(LogEntry::Parameter(key, value)),
            };
            checkpoint.log = log.into_iter().map(entry).collect::<Result<_, _>>()?;
            env.base_mut().restore(benchmark.0.clone(), checkpoint)
        })
    }
}

/// A [`Checkpoint`](optgym::Checkpoint) in types that pickle.
type Saved = (Pairs, Vec<Entry>, BTreeMap<String, f64>, BTreeMap<String, f64>);

#[derive(FromPyObject, IntoPyObject)]
enum Entry {
    Position(i64),
    Name(String),
    Parameter((String, String)),
}
