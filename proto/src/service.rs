//! The interface that the session table implements in process and the gRPC client implements over a socket.

use std::sync::Arc;

use crate::{ActionSpace, Description, Program, Result, Value};

/// Names one episode within a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SessionId(pub i64);

/// The versions of a service and of its compiler.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Version {
    /// The service's own version.
    pub service: String,
    /// The compiler's version and target, such as `19.1.7 x86_64-pc-linux-gnu`.
    pub compiler: String,
}

/// The reply to [`Service::start_session`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Started {
    /// The new session.
    pub session: SessionId,
    /// The session's action space, where it differs from the one asked for.
    pub new_action_space: Option<ActionSpace>,
    /// The observations asked for, in order.
    pub observations: Vec<Value>,
    /// Whether the episode is over already. It can be observed, and takes no action.
    pub end_of_session: bool,
}

impl Started {
    /// A reply with no observations.
    pub fn new(session: SessionId) -> Self {
        Self { session, new_action_space: None, observations: Vec::new(), end_of_session: false }
    }
}

/// The reply to [`Service::step`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stepped {
    /// Whether the episode has ended. Actions after the one that ended it were not applied.
    pub end_of_session: bool,
    /// Whether any action changed anything.
    pub had_effect: bool,
    /// The session's action space from now on, if it has changed.
    pub new_action_space: Option<ActionSpace>,
    /// The observations asked for, in order.
    pub observations: Vec<Value>,
}

/// A compiler as action and observation spaces: the eight calls of `compiler_gym.CompilerGymService`.
///
/// Calls block. Spaces are named by their position in the [`Description`].
pub trait Service: Send + Sync {
    /// The versions of the service and its compiler.
    fn version(&self) -> Result<Version>;

    /// The spaces, which stay the same for the life of the service.
    fn describe(&self) -> Result<Arc<Description>>;

    /// Stores a program under its URI, replacing any that was there.
    fn add_benchmark(&self, program: Program) -> Result<()>;

    /// Starts an episode. A program that comes with its bytes is stored as by `add_benchmark`.
    fn start_session(&self, program: Program, action_space: usize, observations: &[usize])
    -> Result<Started>;

    /// Applies the actions in order, then observes. If any of that fails, the session is as it was before.
    fn step(&self, session: SessionId, actions: &[Value], observations: &[usize]) -> Result<Stepped>;

    /// Starts an independent session in the same state.
    fn fork_session(&self, session: SessionId) -> Result<SessionId>;

    /// Ends a session, which need not exist, and returns how many remain.
    fn end_session(&self, session: SessionId) -> Result<usize>;

    /// Sends key and value pairs to a session, and returns one reply for each.
    fn send_parameters(&self, session: SessionId, parameters: &[(String, String)]) -> Result<Vec<String>>;
}
