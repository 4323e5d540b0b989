//! The wrapper that gives an environment the observations and rewards of `optgym._extensions.Extensions`.
//!
//! It lies right above the base, so other wrappers, vectors and searches take those for the environment's own.

use std::any::Any;
use std::sync::{Arc, Mutex};

use optgym::proto::{Baseline, Formula, Objective, ObservationSpace, RewardSpace};
use optgym::{
    ActionSpace, Benchmark, CompilerEnv, Description, Env, Error, Goal, LogEntry, Query, Result, Score,
    Space, Step, Value,
};
use optgym_service::lock;
use pyo3::prelude::*;

use crate::calls::{Callee, Detached, blocking, calling, claim, raise};
use crate::convert::{self, Object};
use crate::inbound;

/// The environment, as it is lent to an extension for one call.
#[pyclass(frozen, module = "optgym._native")]
pub struct Episode(Detached<Mutex<Option<CompilerEnv>>>);

impl Episode {
    fn new(env: Option<CompilerEnv>) -> Self {
        Self(Detached::new(Mutex::new(env)))
    }

    fn with<T>(&self, work: impl FnOnce(&mut CompilerEnv) -> PyResult<T>) -> PyResult<T> {
        let expired = || raise(Error::invalid("a view can be used only in the call that it was given to"));
        work(claim(&self.0)?.as_mut().ok_or_else(expired)?)
    }
}

#[pymethods]
impl Episode {
    fn observe<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
        convert::value(py, self.with(|env| blocking(py, || env.observe(name)))?)
    }

    fn benchmark(&self) -> PyResult<String> {
        self.with(|env| Ok(env.benchmark().map(Benchmark::name).unwrap_or_default().into()))
    }

    /// The episode's actions, but for the first `skipped`.
    fn actions<'py>(&self, py: Python<'py>, skipped: usize) -> PyResult<Vec<Object<'py>>> {
        self.with(|env| {
            let actions = env.log().iter().filter_map(|entry| match entry {
                LogEntry::Action(action) => Some(action),
                _ => None,
            });
            actions.skip(skipped).map(|action| convert::value(py, action.clone())).collect()
        })
    }

    /// Another episode on the same benchmark, after these actions.
    fn restarted(&self, py: Python<'_>, actions: Vec<String>) -> PyResult<Self> {
        let restart = |env: &mut CompilerEnv| {
            let mut fork = env.fork()?;
            fork.reset()?;
            fork.multistep(actions).map(|_| fork)
        };
        self.with(|env| blocking(py, || restart(env))).map(|fork| Self::new(Some(fork)))
    }
}

/// What `Extensions.describe` gives.
#[derive(FromPyObject)]
struct Added {
    /// Each name, and whether it is deterministic and depends on the platform.
    observations: Vec<(String, bool, bool)>,
    rewards: Vec<String>,
    /// Each observation, whether more is better, and the observation of its baseline.
    objectives: Vec<(String, bool, Option<String>)>,
}

impl Added {
    fn to(&self, own: &Description) -> Description {
        let mut all = own.clone();
        for (name, deterministic, platform_dependent) in &self.observations {
            let mut space = ObservationSpace::new(name, Space::Opaque(String::new()), Value::None);
            (space.deterministic, space.platform_dependent) = (*deterministic, *platform_dependent);
            all.observations.push(space);
        }
        all.rewards.retain(|reward| !self.rewards.contains(&reward.name));
        all.rewards.extend(self.rewards.iter().map(|name| RewardSpace::new(name, "", Formula::Gain)));
        for (name, is_maximised, baseline) in &self.objectives {
            let mut objective =
                Objective::new(name, if *is_maximised { Goal::Maximize } else { Goal::Minimize });
            if let Some(first) = own.objectives.first() {
                let stock = first.baseline.clone().zip(baseline.as_ref());
                objective.baseline =
                    stock.map(|(stock, name)| Baseline::new(stock.label, name, stock.actions));
                objective.is_final = first.is_final;
            }
            all.objectives.retain(|known| known.observation != *name);
            all.objectives.push(objective);
        }
        all
    }
}

/// What an environment and its forks share.
struct Shared {
    added: Added,
    description: Description,
    /// The observation and the reward that every step returns, where those are Python's.
    observation: Option<String>,
    reward: Option<String>,
}

impl Shared {
    fn has_observation(&self, name: &str) -> bool {
        self.added.observations.iter().any(|(own, ..)| own == name)
    }

    fn has_reward(&self, name: &str) -> bool {
        self.added.rewards.iter().any(|own| own == name)
    }
}

pub struct Extended {
    /// It is `None` only while it is lent.
    env: Option<CompilerEnv>,
    extensions: Py<PyAny>,
    shared: Arc<Shared>,
}

/// The extensions of an environment, if it has any.
pub fn extensions_of(py: Python<'_>, env: &dyn Env) -> Option<Py<PyAny>> {
    env.attachment()?.downcast_ref::<Py<PyAny>>().map(|extensions| extensions.clone_ref(py))
}

/// Puts `ours` among `others`, at the places of the names that are `is_ours`.
fn merge<T>(names: &[String], is_ours: impl Fn(&str) -> bool, ours: Vec<T>, others: Vec<T>) -> Vec<T> {
    let (mut ours, mut others) = (ours.into_iter(), others.into_iter());
    names.iter().filter_map(|name| if is_ours(name) { ours.next() } else { others.next() }).collect()
}

impl Extended {
    pub fn new(
        mut env: CompilerEnv,
        extensions: Py<PyAny>,
        observation: Option<&str>,
        reward: Option<&str>,
    ) -> Result<Self> {
        let added: Added =
            calling(Callee::Extension, |py| extensions.call_method0(py, "describe")?.extract(py))?;
        let mut shared =
            Shared { description: added.to(env.description()), added, observation: None, reward: None };
        observation.map(|name| shared.description.observation_index(name)).transpose()?;
        reward.map(|name| shared.description.reward_index(name)).transpose()?;
        shared.observation = observation.filter(|name| shared.has_observation(name)).map(String::from);
        shared.reward = reward.filter(|name| shared.has_reward(name)).map(String::from);
        env.select(
            observation.filter(|_| shared.observation.is_none()),
            reward.filter(|_| shared.reward.is_none()),
        )?;
        let has_episode = env.has_episode();
        let mut extended = Self { env: Some(env), extensions, shared: Arc::new(shared) };
        if has_episode {
            extended.call("join", &[], &[])?;
        }
        Ok(extended)
    }

    /// Calls a method that takes the episode and two lists of names, and gives their values.
    fn call(
        &mut self,
        method: &str,
        observations: &[&String],
        rewards: &[&String],
    ) -> Result<(Vec<Value>, Vec<f64>)> {
        let Self { env, extensions, .. } = self;
        calling(Callee::Extension, |py| {
            let episode = Bound::new(py, Episode::new(None))?;
            *lock(&episode.get().0) = env.take();
            let answer = extensions.bind(py).call_method1(method, (&episode, observations, rewards));
            // A thread of the user's may still be using it, and need the GIL to finish.
            let lent = &episode.get().0;
            *env = lent.try_lock().map_or_else(|_| py.detach(|| lock(lent).take()), |mut lent| lent.take());
            let (values, earned): (Vec<Object<'_>>, Vec<f64>) = answer?.extract()?;
            Ok((values.iter().map(inbound::value).collect::<PyResult<_>>()?, earned))
        })
    }

    /// Does `native`, and then `python` with what that gave. If the second fails, the episode is put back.
    fn all_or_nothing<T>(
        &mut self,
        native: impl FnOnce(&mut CompilerEnv) -> Result<T>,
        python: impl FnOnce(&mut Self, T) -> Result<T>,
    ) -> Result<T> {
        let before = self.base().benchmark().cloned().zip(self.base().checkpoint());
        let outcome = native(self.base_mut())?;
        python(self, outcome).or_else(|error| {
            let base = self.base_mut();
            let put_back = || match before {
                Some((benchmark, checkpoint)) => base.restore(benchmark, checkpoint),
                None => base.close(),
            };
            optgym_service::process::interrupt::shielded(put_back).and(Err(error))
        })
    }
}

impl Env for Extended {
    fn base(&self) -> &CompilerEnv {
        self.env.as_ref().expect("it is lent only within a call")
    }

    fn base_mut(&mut self) -> &mut CompilerEnv {
        self.env.as_mut().expect("it is lent only within a call")
    }

    fn action_space(&self) -> &ActionSpace {
        self.base().action_space()
    }

    fn start(&mut self, benchmark: Option<Benchmark>) -> Result<Value> {
        let shared = self.shared.clone();
        if shared.observation.is_none() && shared.added.rewards.is_empty() {
            return self.base_mut().start(benchmark);
        }
        let reset = |this: &mut Self, native| {
            Ok(this.call("reset", &Vec::from_iter(&shared.observation), &[])?.0.pop().unwrap_or(native))
        };
        self.all_or_nothing(|base| base.start(benchmark), reset)
    }

    fn apply(&mut self, actions: &[Value], query: &Query) -> Result<Step> {
        let shared = self.shared.clone();
        let (is_derived, is_added) =
            (|name: &str| shared.has_observation(name), |name: &str| shared.has_reward(name));
        let observations =
            query.observations.iter().filter(|name| is_derived(name)).chain(&shared.observation);
        let rewards = query.rewards.iter().filter(|name| is_added(name)).chain(&shared.reward);
        let (observations, rewards) = (Vec::from_iter(observations), Vec::from_iter(rewards));
        if observations.is_empty() && rewards.is_empty() {
            return self.base_mut().apply(actions, query);
        }
        let mut native = query.clone();
        native.observations.retain(|name| !is_derived(name));
        native.rewards.retain(|name| !is_added(name));
        let complete = |this: &mut Self, mut step: Step| {
            let (mut values, mut earned) = this.call("step", &observations, &rewards)?;
            shared.observation.iter().for_each(|_| step.observation = values.pop().unwrap_or_default());
            shared.reward.iter().for_each(|_| step.reward = earned.pop().unwrap_or_default());
            step.observations = merge(&query.observations, is_derived, values, step.observations);
            step.rewards = merge(&query.rewards, is_added, earned, step.rewards);
            Ok(step)
        };
        self.all_or_nothing(|base| base.apply(actions, &native), complete)
    }

    fn fork(&mut self) -> Result<Box<dyn Env>> {
        let extensions = calling(Callee::Extension, |py| self.extensions.call_method0(py, "copy"))?;
        Ok(Box::new(Self { env: Some(self.base_mut().fork()?), extensions, shared: self.shared.clone() }))
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        if !self.shared.has_observation(name) {
            return self
                .shared
                .description
                .observation_index(name)
                .and_then(|_| self.base_mut().observe(name));
        }
        Ok(self.call("step", &[&name.to_owned()], &[])?.0.pop().unwrap_or_default())
    }

    fn reward(&mut self, name: &str) -> Result<f64> {
        if !self.shared.has_reward(name) {
            return self.base_mut().reward(name);
        }
        Ok(self.call("step", &[], &[&name.to_owned()])?.1.pop().unwrap_or_default())
    }

    fn score(&mut self, name: &str) -> Result<Score> {
        if !self.shared.has_reward(name) {
            return self.base_mut().score(name);
        }
        Ok(Score::without_costs(self.call("score", &[], &[&name.to_owned()])?.1.pop().unwrap_or_default()))
    }

    fn reward_name(&self) -> Option<&str> {
        self.shared.reward.as_deref().or_else(|| self.base().reward_name())
    }

    fn attachment(&self) -> Option<&dyn Any> {
        Some(&self.extensions)
    }

    fn description(&self) -> &Description {
        &self.shared.description
    }
}
