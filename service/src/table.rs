//! The session table: what makes a [`Compiler`] a [`Service`]. It checks requests, keeps each session's log,
//! and makes a step all or nothing.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use optgym_proto::{
    ActionSpace, Description, Error, ErrorKind, Options, Program, Result, Service, SessionId, Started,
    Stepped, Subject, Value, Version,
};

use crate::datasets::store::Store;
use crate::{CompilationSession, Compiler, Effect, Permissions, catch_panic, lock};

/// The sessions of one compiler. Call it directly, or put it behind a [`Server`](crate::server::Server).
pub struct SessionTable {
    compiler: Box<dyn Compiler>,
    description: Arc<Description>,
    store: Store,
    sessions: Mutex<HashMap<SessionId, Arc<Mutex<Slot>>>>,
    next_id: AtomicI64,
}

#[derive(Clone)]
enum Entry {
    Action(Value),
    Parameter(String, String),
}

/// All that defines a session's state.
#[derive(Clone)]
struct History {
    program: Program,
    first_action_space: usize,
    log: Vec<Entry>,
    /// The action space, where the session has replaced the first.
    action_space: Option<Arc<ActionSpace>>,
    /// Whether the client has yet to hear of that.
    unannounced: bool,
    ended: bool,
}

struct Slot {
    history: History,
    /// `None` when it has to be rebuilt from the history.
    session: Option<Box<dyn CompilationSession>>,
}

impl SessionTable {
    /// A table with no sessions, whose clients have no special permissions.
    pub fn new(compiler: impl Compiler + 'static) -> Self {
        Self::with_permissions(Box::new(compiler), Permissions::default())
    }

    pub(crate) fn with_permissions(compiler: Box<dyn Compiler>, permissions: Permissions) -> Self {
        let description = Arc::new(compiler.describe());
        let store = Store::new(permissions);
        Self { compiler, description, store, sessions: Mutex::default(), next_id: AtomicI64::new(0) }
    }

    /// Records how the environment was made, so that saved results can make it again.
    pub(crate) fn identified(mut self, env: &str, options: &Options) -> Self {
        let roles = &mut Arc::make_mut(&mut self.description).roles;
        roles.env = env.to_owned();
        roles.options = options.clone();
        self
    }

    fn slot(&self, id: SessionId) -> Result<Arc<Mutex<Slot>>> {
        let missing = || Error::new(ErrorKind::SessionNotFound, format!("Session not found: {}", id.0));
        lock(&self.sessions).get(&id).cloned().ok_or_else(missing)
    }

    fn add(&self, slot: Slot) -> SessionId {
        let id = SessionId(self.next_id.fetch_add(1, Ordering::Relaxed));
        lock(&self.sessions).insert(id, Arc::new(Mutex::new(slot)));
        id
    }

    /// Runs `work` on the slot's session, rebuilding that first if need be. A panic costs only the session
    /// object: the history stays.
    fn with_session<T>(
        &self,
        slot: &mut Slot,
        work: impl FnOnce(&mut dyn CompilationSession, &mut History) -> Result<T>,
    ) -> Result<T> {
        catch_panic("the environment", || {
            let mut session = match slot.session.take() {
                Some(session) => session,
                None => self.replay(&slot.history)?,
            };
            let result = work(session.as_mut(), &mut slot.history);
            slot.session = Some(session);
            result
        })
    }

    fn replay(&self, history: &History) -> Result<Box<dyn CompilationSession>> {
        let mut session = self.compiler.start(&history.program, history.first_action_space)?;
        for entry in &history.log {
            match entry {
                Entry::Action(action) => drop(dispatch(session.as_mut(), action)?),
                Entry::Parameter(key, value) => drop(session.parameter(key, value)?),
            }
        }
        Ok(session)
    }

    fn check_observations(&self, indices: &[usize]) -> Result<()> {
        let count = self.description.observations.len();
        match indices.iter().find(|&&index| index >= count) {
            Some(index) => {
                Err(Error::invalid(format!("observation {index} is out of range: there are {count}")))
            }
            None => Ok(()),
        }
    }

    fn observe(&self, session: &mut dyn CompilationSession, indices: &[usize]) -> Result<Vec<Value>> {
        let names = indices.iter().map(|&index| &self.description.observations[index].name);
        let observe = |name: &String| {
            session.observe(name).map_err(|error| error.with_subject(Subject::Observation(name.clone())))
        };
        names.map(observe).collect()
    }

    fn apply(
        &self,
        session: &mut dyn CompilationSession,
        history: &mut History,
        action: &Value,
    ) -> Result<bool> {
        let first = &self.description.action_spaces[history.first_action_space];
        let space = history.action_space.as_deref().unwrap_or(first);
        let member = action.as_scoped().map_or(action, |(member, _)| member);
        if !space.space.contains(member) {
            return Err(outside(space, member));
        }
        let effect = dispatch(session, action)
            .map_err(|error| error.with_subject(Subject::Action(space.name_of(action))))?;
        history.log.push(Entry::Action(action.clone()));
        history.ended = effect.end_of_session;
        history.replace_action_space(effect.new_action_space);
        Ok(effect.had_effect)
    }
}

impl History {
    fn replace_action_space(&mut self, space: Option<ActionSpace>) {
        if let Some(space) = space {
            self.action_space = Some(Arc::new(space));
            self.unannounced = true;
        }
    }
}

fn dispatch(session: &mut dyn CompilationSession, action: &Value) -> Result<Effect> {
    match action.as_scoped() {
        Some((action, parts)) => session.apply_to(action, parts),
        None => session.apply(action),
    }
}

fn outside(space: &ActionSpace, action: &Value) -> Error {
    let name = &space.name;
    Error::invalid(match (space.space.discrete_len(), action) {
        (Some(len), Value::Int(index)) => format!("action {index} is out of range: {name} has {len} actions"),
        (Some(_), other) => format!("an action in {name} is an integer, but this is {}", other.kind()),
        (None, other) => format!("the action, {}, is not in the action space {name}", other.kind()),
    })
}

impl Service for SessionTable {
    fn version(&self) -> Result<Version> {
        let mut version = Version::default();
        version.service = env!("CARGO_PKG_VERSION").to_owned();
        version.compiler = self.compiler.version();
        Ok(version)
    }

    fn describe(&self) -> Result<Arc<Description>> {
        Ok(self.description.clone())
    }

    fn add_benchmark(&self, program: Program) -> Result<()> {
        self.store.add(program)
    }

    fn start_session(
        &self,
        program: Program,
        action_space: usize,
        observations: &[usize],
    ) -> Result<Started> {
        let count = self.description.action_spaces.len();
        if action_space >= count {
            return Err(Error::invalid(format!(
                "action space {action_space} is out of range: there are {count}"
            )));
        }
        self.check_observations(observations)?;
        let history = History {
            program: self.store.resolve(program, self.compiler.as_ref())?,
            first_action_space: action_space,
            log: Vec::new(),
            action_space: None,
            unannounced: false,
            ended: false,
        };
        let mut slot = Slot { history, session: None };
        let observations = self.with_session(&mut slot, |session, _| self.observe(session, observations))?;
        tracing::debug!(benchmark = slot.history.program.name(), "session started");
        let mut started = Started::new(self.add(slot));
        started.observations = observations;
        Ok(started)
    }

    fn step(&self, id: SessionId, actions: &[Value], observations: &[usize]) -> Result<Stepped> {
        self.check_observations(observations)?;
        let slot = self.slot(id)?;
        let slot = &mut *lock(&slot);
        let History { ended, unannounced, .. } = slot.history;
        if ended && !actions.is_empty() {
            return Err(Error::invalid("the episode has ended; reset to start another"));
        }
        let (logged, action_space) = (slot.history.log.len(), slot.history.action_space.clone());

        let result = self.with_session(slot, |session, history| {
            let mut reply = Stepped::default();
            for action in actions {
                reply.had_effect |= self.apply(session, history, action)?;
                if history.ended {
                    reply.end_of_session = true;
                    break;
                }
            }
            reply.observations = self.observe(session, observations)?;
            if std::mem::take(&mut history.unannounced) {
                reply.new_action_space = history.action_space.as_deref().cloned();
            }
            Ok(reply)
        });

        if let Err(error) = &result {
            tracing::debug!(session = id.0, %error, "step rolled back");
            let applied = slot.history.log.drain(logged..).count();
            (slot.history.action_space, slot.history.unannounced) = (action_space, unannounced);
            slot.history.ended = ended;
            slot.session.take_if(|session| !actions.is_empty() && !session.undo(applied));
        }
        result
    }

    fn fork_session(&self, id: SessionId) -> Result<SessionId> {
        let slot = self.slot(id)?;
        let fork = self.with_session(&mut lock(&slot), |session, history| {
            Ok(Slot { history: history.clone(), session: session.fork() })
        })?;
        Ok(self.add(fork))
    }

    fn end_session(&self, id: SessionId) -> Result<usize> {
        let mut sessions = lock(&self.sessions);
        let _ended = sessions.remove(&id);
        let remaining = sessions.len();
        drop(sessions);
        Ok(remaining)
    }

    fn send_parameters(&self, id: SessionId, parameters: &[(String, String)]) -> Result<Vec<String>> {
        let slot = self.slot(id)?;
        self.with_session(&mut lock(&slot), |session, history| {
            let answer = |(key, value): &(String, String)| {
                if let Some(reply) = self.store.parameter(key, value) {
                    return reply;
                }
                let answer = session.parameter(key, value)?;
                if answer.changed_state {
                    history.log.push(Entry::Parameter(key.clone(), value.clone()));
                }
                history.replace_action_space(answer.new_action_space);
                Ok(answer.text)
            };
            parameters.iter().map(answer).collect()
        })
    }
}
