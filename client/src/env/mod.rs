//! The environment that agents use.

mod asynchronous;
mod builder;
mod checkpoint;
mod compiler_env;
mod link;
mod mask;
mod parameters;
mod reward;
mod sections;
pub(crate) mod views;

pub use asynchronous::AsyncEnv;
pub use builder::{EnvBuilder, connect, make};
pub use checkpoint::Checkpoint;
pub use compiler_env::{CompilerEnv, LogEntry};
use optgym_proto::{ActionSpace, Description, Error, Hints, Result, Subject, Value, Verdict};
use optgym_service::{SessionTable, reduction};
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
/// A step that fails leaves the episode as it was, so it can go on.
///
/// A wrapper implements the first eight methods. It may also override any of [`observe`](Self::observe),
/// [`reward`](Self::reward), [`validate`](Self::validate) and their like, which by default ask what it wraps.
/// What a step reports comes from [`apply`](Self::apply) alone, so a wrapper that changes an observation or a
/// reward changes it there too. The generic methods, such as [`step`](Self::step), only call the others.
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

    /// The environment right under this wrapper. With `None`, the provided methods go straight to the
    /// [`base`](Self::base), past any wrappers between.
    fn wrapped(&self) -> Option<&dyn Env> {
        None
    }

    /// See [`wrapped`](Self::wrapped).
    fn wrapped_mut(&mut self) -> Option<&mut dyn Env> {
        None
    }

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

    /// For each position in the [action space](Self::action_space), whether that action can be taken now. It is
    /// `None` if the environment masks none.
    ///
    /// The mask follows actions by name through a wrapper that renumbers them, and allows those that it adds.
    fn action_mask(&mut self) -> Result<Option<Vec<bool>>> {
        let mask = match self.wrapped_mut() {
            Some(inner) => inner.action_mask()?,
            None => self.base_mut().observe_mask()?,
        };
        let masked = self.wrapped().map_or_else(|| self.base().action_space(), Env::action_space);
        mask.map(|mask| mask::renumber(mask, masked, self.action_space())).transpose()
    }

    /// The observation called `name`, of the current state.
    ///
    /// `Ir@main` and its like give one function's share. `Diff`, `SizeChanges` and `InstructionChanges` give what the
    /// last step did, where the environment has what they are worked out from.
    fn observe(&mut self, name: &str) -> Result<Value> {
        match self.wrapped_mut() {
            Some(inner) => inner.observe(name),
            None => self.base_mut().observe_one(name),
        }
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
        match self.wrapped_mut() {
            Some(inner) => inner.reward(name),
            None => self.base_mut().collect_reward(name),
        }
    }

    /// The whole episode's figure for the reward called `name`, and what it was computed from.
    fn score(&mut self, name: &str) -> Result<Score> {
        match self.wrapped_mut() {
            Some(inner) => inner.score(name),
            None => self.base_mut().score_of(name),
        }
    }

    /// Runs the program as it is now, and compares it with the unoptimised one.
    fn validate(&mut self) -> Result<Verdict> {
        if let Some(inner) = self.wrapped_mut() {
            return inner.validate();
        }
        match self.description().roles.validation.clone() {
            Some(name) => self.observe(&name)?.try_into(),
            None => Ok(Verdict::NotRun("this environment does not run programs".into())),
        }
    }

    /// Sends a session parameter to this episode, and returns the reply.
    fn send_parameter(&mut self, key: &str, value: &str) -> Result<String> {
        match self.wrapped_mut() {
            Some(inner) => inner.send_parameter(key, value),
            None => self.base_mut().send(key, value),
        }
    }

    /// Sends a session parameter to this episode, if there is one, and to every later one. It takes the place of
    /// an earlier value for the key, except where values add up, as those of `llvm.add_action` do.
    fn set_parameter(&mut self, key: &str, value: &str) -> Result<()> {
        match self.wrapped_mut() {
            Some(inner) => inner.set_parameter(key, value),
            None => self.base_mut().keep_sending(key, value),
        }
    }

    /// Advice on searching for the objective whose observation has this name, if the environment has any.
    fn search_hints(&mut self, objective: &str) -> Result<Option<Hints>> {
        match self.wrapped_mut() {
            Some(inner) => inner.search_hints(objective),
            None => parameters::ask_json(self, Hints::PARAMETER, objective),
        }
    }

    /// The body of a shell script that reaches this state with stock tools, if the environment has one for it.
    #[doc(hidden)]
    fn reproducer_script(&mut self, request: &reduction::ReproducerRequest) -> Result<Option<String>> {
        parameters::ask(self, reduction::REPRODUCER, &serde_json::json!(request).to_string())
    }

    /// The arguments of each run of the optimiser that reaches this state, if the environment has recipes.
    #[doc(hidden)]
    fn recipe_runs(&mut self) -> Result<Option<Vec<Vec<String>>>> {
        parameters::ask_json(self, SessionTable::RECIPE, "")
    }

    /// The name of the reward that every step returns.
    #[doc(hidden)]
    fn reward_name(&self) -> Option<&str> {
        self.wrapped().map_or_else(|| Some(self.base().reward_space()?.name.as_str()), Env::reward_name)
    }

    /// What a binding to another language keeps in a wrapper of its own.
    #[doc(hidden)]
    fn attachment(&self) -> Option<&dyn std::any::Any> {
        self.wrapped()?.attachment()
    }

    /// The environment's spaces.
    fn description(&self) -> &Description {
        self.wrapped().map_or_else(|| self.base().spaces(), Env::description)
    }

    /// Ends the episode, as dropping the environment does. A reset starts another.
    fn close(&mut self) -> Result<()> {
        match self.wrapped_mut() {
            Some(inner) => inner.close(),
            None => self.base_mut().end_episode(),
        }
    }
}

/// Defines each method as a call of the same on what the box holds.
macro_rules! unboxing {
    ($(fn $name:ident($this:ident: $receiver:ty $(, $argument:ident: $type:ty)*) -> $output:ty;)*) => {
        $(fn $name($this: $receiver $(, $argument: $type)*) -> $output {
            E::$name($this $(, $argument)*)
        })*
    };
}

/// Every method that is not generic is listed, or a box would drop its overrides.
impl<E: Env + ?Sized> Env for Box<E> {
    unboxing! {
        fn base(self: &Self) -> &CompilerEnv;
        fn base_mut(self: &mut Self) -> &mut CompilerEnv;
        fn action_space(self: &Self) -> &ActionSpace;
        fn start(self: &mut Self, benchmark: Option<Benchmark>) -> Result<Value>;
        fn apply(self: &mut Self, actions: &[Value], query: &Query) -> Result<Step>;
        fn fork(self: &mut Self) -> Result<Box<dyn Env>>;
        fn wrapped(self: &Self) -> Option<&dyn Env>;
        fn wrapped_mut(self: &mut Self) -> Option<&mut dyn Env>;
        fn reset(self: &mut Self) -> Result<Value>;
        fn action_mask(self: &mut Self) -> Result<Option<Vec<bool>>>;
        fn observe(self: &mut Self, name: &str) -> Result<Value>;
        fn reward(self: &mut Self, name: &str) -> Result<f64>;
        fn score(self: &mut Self, name: &str) -> Result<Score>;
        fn validate(self: &mut Self) -> Result<Verdict>;
        fn send_parameter(self: &mut Self, key: &str, value: &str) -> Result<String>;
        fn set_parameter(self: &mut Self, key: &str, value: &str) -> Result<()>;
        fn search_hints(self: &mut Self, objective: &str) -> Result<Option<Hints>>;
        fn reproducer_script(self: &mut Self, request: &reduction::ReproducerRequest) -> Result<Option<String>>;
        fn recipe_runs(self: &mut Self) -> Result<Option<Vec<Vec<String>>>>;
        fn reward_name(self: &Self) -> Option<&str>;
        fn attachment(self: &Self) -> Option<&dyn std::any::Any>;
        fn description(self: &Self) -> &Description;
        fn close(self: &mut Self) -> Result<()>;
    }
}

#[cfg(test)]
mod tests;
