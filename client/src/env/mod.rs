//! The environment that agents use.

mod asynchronous;
mod builder;
mod compiler_env;
mod link;
mod reward;

pub use asynchronous::AsyncEnv;
pub use builder::{EnvBuilder, connect, make};
pub use compiler_env::{Checkpoint, CompilerEnv, LogEntry};
use optgym_proto::{ActionSpace, Description, Error, Result, Subject, Value, Verdict};
pub use reward::Score;
pub(crate) use reward::cost_of;

use crate::{Benchmark, IntoBenchmark};

/// What a step should report besides the environment's own observation and reward.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Query {
    /// The names of observations.
    pub observations: Vec<String>,
    /// The names of rewards.
    pub rewards: Vec<String>,
}

impl Query {
    /// Asks for one more observation.
    pub fn observe(mut self, name: impl Into<String>) -> Self {
        self.observations.push(name.into());
        self
    }

    /// Asks for one more reward.
    pub fn reward(mut self, name: impl Into<String>) -> Self {
        self.rewards.push(name.into());
        self
    }
}

/// What came of a step.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The environment's observation, or [`Value::None`] if it has none.
    pub observation: Value,
    /// The environment's reward, or 0 if it has none.
    pub reward: f64,
    /// Whether that reward was divided by the initial cost, because its baseline gains nothing.
    pub baseline_gains_nothing: bool,
    /// Whether the episode has reached an end of its own.
    pub terminated: bool,
    /// Whether a wrapper has cut the episode short.
    pub truncated: bool,
    /// Whether the program is still right, if a wrapper checked that at this step.
    pub verdict: Option<Verdict>,
    /// Whether any of the actions changed anything.
    pub had_effect: bool,
    /// The observations of the [`Query`], in order.
    pub observations: Vec<Value>,
    /// The rewards of the [`Query`], in order.
    pub rewards: Vec<f64>,
}

/// A compiler that can be reset, stepped, observed and forked: a [`CompilerEnv`], or a wrapper around one.
///
/// A wrapper implements the first six methods, and users call the rest. A step that fails leaves the episode
/// as it was, so it can go on.
pub trait Env: Send {
    /// The environment under all wrappers.
    fn base(&self) -> &CompilerEnv;

    /// The environment under all wrappers.
    fn base_mut(&mut self) -> &mut CompilerEnv;

    /// The actions that can be taken now.
    fn action_space(&self) -> &ActionSpace;

    /// Starts an episode on `benchmark`, or on the last one, and returns the first observation.
    fn start(&mut self, benchmark: Option<Benchmark>) -> Result<Value>;

    /// Applies members of the action space in order: all of them, or on an error none.
    fn apply(&mut self, actions: &[Value], query: &Query) -> Result<Step>;

    /// An independent copy, in the same state and with the same wrappers.
    fn fork(&mut self) -> Result<Box<dyn Env>>;

    /// Starts another episode on the same benchmark, as it was when it was loaded.
    fn reset(&mut self) -> Result<Value> {
        self.start(None)
    }

    /// Starts an episode on a [`Benchmark`], or on the file or URI that a string or path names.
    fn reset_to(&mut self, benchmark: impl IntoBenchmark) -> Result<Value>
    where
        Self: Sized,
    {
        self.start(Some(benchmark.into_benchmark()?))
    }

    /// Takes one action, given by its position or its name.
    fn step(&mut self, action: impl Into<Value>) -> Result<Step>
    where
        Self: Sized,
    {
        self.step_with([action], &Query::default())
    }

    /// Takes several actions in one call, and observes only after the last.
    fn multistep(&mut self, actions: impl IntoIterator<Item = impl Into<Value>>) -> Result<Step>
    where
        Self: Sized,
    {
        self.step_with(actions, &Query::default())
    }

    /// Takes any number of actions, and answers `query` in the same call.
    fn step_with(
        &mut self,
        actions: impl IntoIterator<Item = impl Into<Value>>,
        query: &Query,
    ) -> Result<Step>
    where
        Self: Sized,
    {
        let space = self.action_space();
        let resolve = |action: Value| match action {
            Value::String(name) if space.space.names().is_some() => space.action(&name),
            other => Ok(other),
        };
        let actions = actions.into_iter().map(Into::into).map(resolve).collect::<Result<Vec<_>>>()?;
        self.apply(&actions, query)
    }

    /// The observation called `name`, of the current state.
    fn observe(&mut self, name: &str) -> Result<Value> {
        self.base_mut().observe_one(name)
    }

    /// The observation called `name` as a Rust type, such as `i64`, `String` or `Vec<i64>`.
    fn observe_as<T: TryFrom<Value, Error = Error>>(&mut self, name: &str) -> Result<T>
    where
        Self: Sized,
    {
        T::try_from(self.observe(name)?)
            .map_err(|error| error.with_subject(Subject::Observation(name.into())))
    }

    /// What the reward called `name` has earned since it was last reported in this episode.
    fn reward(&mut self, name: &str) -> Result<f64> {
        self.base_mut().collect_reward(name)
    }

    /// The whole episode's figure for the reward called `name`, and what it was computed from.
    fn score(&mut self, name: &str) -> Result<Score> {
        self.base_mut().score_of(name)
    }

    /// Runs the program as it is now, and compares it with the unoptimised one.
    fn validate(&mut self) -> Result<Verdict> {
        match self.description().roles.validation.clone() {
            Some(name) => self.observe(&name)?.try_into(),
            None => Ok(Verdict::NotRun("this environment does not run programs".into())),
        }
    }

    /// Sends a session parameter to this episode, and returns the reply.
    fn send_parameter(&mut self, key: &str, value: &str) -> Result<String> {
        self.base_mut().send(key, value)
    }

    /// Sends a session parameter to this episode, if there is one, and to every later one. It takes the place of
    /// an earlier value for the key, except where values add up, as those of `llvm.add_action` do.
    fn set_parameter(&mut self, key: &str, value: &str) -> Result<()> {
        self.base_mut().keep_sending(key, value)
    }

    /// The environment's spaces.
    fn description(&self) -> &Description {
        self.base().spaces()
    }

    /// Ends the episode, as dropping the environment does. A reset starts another.
    fn close(&mut self) -> Result<()> {
        self.base_mut().end_episode()
    }
}

impl<E: Env + ?Sized> Env for Box<E> {
    fn base(&self) -> &CompilerEnv {
        (**self).base()
    }

    fn base_mut(&mut self) -> &mut CompilerEnv {
        (**self).base_mut()
    }

    fn action_space(&self) -> &ActionSpace {
        (**self).action_space()
    }

    fn start(&mut self, benchmark: Option<Benchmark>) -> Result<Value> {
        (**self).start(benchmark)
    }

    fn apply(&mut self, actions: &[Value], query: &Query) -> Result<Step> {
        (**self).apply(actions, query)
    }

    fn fork(&mut self) -> Result<Box<dyn Env>> {
        (**self).fork()
    }

    fn close(&mut self) -> Result<()> {
        (**self).close()
    }
}
