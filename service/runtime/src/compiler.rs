//! What an environment implements: a [`Compiler`] for what its episodes share, and a
//! [`CompilationSession`] for each episode.

use std::sync::Arc;

use optgym_proto::{ActionSpace, Description, Error, Hints, Program, Result, Rewrite, Value};

use crate::reduction::ReproducerRequest;

/// A compiler as action and observation spaces.
pub trait Compiler: Send + Sync {
    /// The spaces, rewards and objectives. It is asked for once.
    fn describe(&self) -> Description;

    /// The compiler's version. Saved results record it.
    fn version(&self) -> String;

    /// Starts an episode on `program`, with the action space at that position.
    fn start(&self, program: &Program, action_space: usize) -> Result<Box<dyn CompilationSession>>;

    /// Whether [`start`](Self::start) can make the benchmark called `name` without being sent its bytes.
    fn provides(&self, name: &str) -> bool {
        let _ = name;
        false
    }
}

/// One episode.
///
/// The same actions and parameters must always lead to the same state: that is how the runtime forks, rolls
/// back and recovers a session that does not do so itself.
pub trait CompilationSession: Send {
    /// The actions that the episode starts with, where its benchmark has others than those described.
    fn action_space(&self) -> Option<ActionSpace> {
        None
    }

    /// Applies an action, which the runtime has checked to be in the session's action space.
    fn apply(&mut self, action: &Value) -> Result<Effect>;

    /// Applies an action to the named parts of the program only. See [`Value::scoped`].
    fn apply_to(&mut self, action: &Value, parts: &[String]) -> Result<Effect> {
        let _ = (action, parts);
        Err(Error::invalid("this environment cannot limit an action to parts of a program"))
    }

    /// Whether a string is an action too, where the action space is one of command-line flags.
    fn takes_pipelines(&self) -> bool {
        false
    }

    /// Replaces a function by an agent's own. Validation must then hold the result to the original benchmark.
    fn rewrite(&mut self, rewrite: &Rewrite) -> Result<Effect> {
        let _ = rewrite;
        Err(Error::unsupported("this environment takes no rewritten functions; llvm-v0 does"))
    }

    /// Computes the observation called `name`, which is one of those described.
    fn observe(&mut self, name: &str) -> Result<Value>;

    /// Copies the session. With `None` the runtime starts another and replays the log instead.
    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        None
    }

    /// Called when a step has failed: takes back the last `actions` actions that succeeded, and anything
    /// that the failure left. With `false` the runtime starts afresh and replays the log instead.
    fn undo(&mut self, actions: usize) -> bool {
        let _ = actions;
        false
    }

    /// Advice on searching for the objective whose observation has this name.
    fn search_hints(&mut self, objective: &str) -> Result<Option<Hints>> {
        let _ = objective;
        Ok(None)
    }

    /// The body of a shell script that reaches this state. It runs among the benchmark's files under `set -e`, uses
    /// only stock tools, and leaves `tuned.EXT` for each output.
    #[doc(hidden)]
    fn reproducer_script(&mut self, request: &ReproducerRequest) -> Result<Option<String>> {
        let _ = request;
        Ok(None)
    }

    /// What a recipe needs to reach this state in a build: the arguments of each run of the optimiser.
    #[doc(hidden)]
    fn recipe_runs(&mut self) -> Result<Option<Vec<Vec<String>>>> {
        Ok(None)
    }

    /// Answers a session parameter. One that is refused must change nothing.
    fn parameter(&mut self, key: &str, value: &str) -> Result<Answer> {
        let _ = value;
        Err(Answer::unknown(key))
    }
}

/// What an action did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Effect {
    /// Whether the state changed.
    pub had_effect: bool,
    /// Whether the episode is over.
    pub end_of_session: bool,
    /// The session's action space from now on, if it has changed.
    pub new_action_space: Option<ActionSpace>,
}

impl Effect {
    /// An action after which the episode goes on as before.
    pub fn new(had_effect: bool) -> Self {
        Self { had_effect, end_of_session: false, new_action_space: None }
    }

    /// Ends the episode.
    pub fn ending(mut self) -> Self {
        self.end_of_session = true;
        self
    }

    /// Replaces the session's action space.
    pub fn with_action_space(mut self, space: ActionSpace) -> Self {
        self.new_action_space = Some(space);
        self
    }
}

/// The reply to a session parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub(crate) text: String,
    pub(crate) changed_state: bool,
    pub(crate) new_action_space: Option<ActionSpace>,
}

impl Answer {
    /// The reply to a parameter that only asked something.
    pub fn read(text: impl ToString) -> Self {
        Self { text: text.to_string(), changed_state: false, new_action_space: None }
    }

    /// The reply to a parameter that changed the session, and so belongs in its log.
    pub fn changed(text: impl ToString) -> Self {
        Self { changed_state: true, ..Self::read(text) }
    }

    /// Replaces the session's action space. The client learns of it in the reply to its next step.
    pub fn with_action_space(mut self, space: ActionSpace) -> Self {
        self.changed_state = true;
        self.new_action_space = Some(space);
        self
    }

    /// The error for a key that means nothing to the session.
    pub fn unknown(key: &str) -> Error {
        Error::invalid(format!("unknown session parameter {key:?}"))
    }
}

/// A [`Compiler`] whose sessions keep a handle to it. Only this crate may implement that trait for an `Arc`.
pub trait SharedCompiler: Send + Sync {
    /// See [`Compiler::describe`].
    fn describe(&self) -> Description;

    /// See [`Compiler::version`].
    fn version(&self) -> String;

    /// See [`Compiler::start`].
    fn start(self: &Arc<Self>, program: &Program, action_space: usize)
    -> Result<Box<dyn CompilationSession>>;

    /// See [`Compiler::provides`].
    fn provides(&self, _name: &str) -> bool {
        false
    }
}

impl<T: SharedCompiler> Compiler for Arc<T> {
    fn describe(&self) -> Description {
        T::describe(self)
    }

    fn version(&self) -> String {
        T::version(self)
    }

    fn start(&self, program: &Program, action_space: usize) -> Result<Box<dyn CompilationSession>> {
        T::start(self, program, action_space)
    }

    fn provides(&self, name: &str) -> bool {
        T::provides(self, name)
    }
}
