//! The session table: what makes a [`Compiler`] a [`Service`]. It checks requests, keeps each session's log,
//! and makes a step all or nothing.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use optgym_proto::{
    ActionSpace, Description, Error, ErrorKind, Hints, Options, Program, Result, Rewrite, Service, SessionId,
    Started, Stepped, Subject, Value, Version,
};

use crate::environment::misdirected;
use crate::limits::{self, Limits, exceeded};
use crate::metrics::EXPIRED_SESSIONS;
use crate::options::OptionReader;
use crate::reduction::{self, REPRODUCER};
use crate::store::Store;
use crate::{Catalogue, CompilationSession, Compiler, Effect, Environment, Permissions, catch_panic, lock};

/// How many times a session is found unused before it expires.
const IDLE_SWEEPS: u32 = 8;
/// The most bytes of a pipeline among named actions.
const MAX_PIPELINE: usize = 1 << 16;
/// Released clients know it by this name.
const RECIPE: &str = "llvm.get_opt_arguments";

/// The sessions of one compiler. Call it directly, or put it behind a server.
///
/// Clients can name the benchmarks of the catalogue `C` without sending them.
pub struct SessionTable<C> {
    compiler: Box<dyn Compiler>,
    description: Arc<Description>,
    store: Store,
    sessions: Mutex<HashMap<SessionId, Arc<Mutex<Slot>>>>,
    started: AtomicU64,
    /// Makes ids that no other client can guess, and that a server will not give out again after a restart.
    id_key: RandomState,
    limits: &'static Limits,
    catalogue: PhantomData<fn() -> C>,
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
    /// How many entries the last step or parameters added to the log.
    newly_logged: usize,
}

struct Slot {
    history: History,
    /// `None` when it has to be rebuilt from the history.
    session: Option<Box<dyn CompilationSession>>,
    /// The sweeps since it was last used. Counting them spares each step a look at the clock.
    idle_sweeps: u32,
}

impl<C: Catalogue + 'static> SessionTable<C> {
    /// The session parameter whose reply is how many actions or parameters of the session's last call were
    /// logged. A client that keeps a log of its own leaves out the rest.
    #[doc(hidden)]
    pub const NEWLY_LOGGED: &str = "service.get_newly_logged";
    /// The session parameter that asks for [`CompilationSession::recipe_runs`].
    #[doc(hidden)]
    pub const RECIPE: &str = RECIPE;

    /// A table with no sessions, whose clients have no special permissions.
    pub fn new(compiler: impl Compiler + 'static) -> Self {
        Self::with_permissions(Box::new(compiler), Permissions::default())
    }

    /// Opens `env`. Its description records how, so that saved results can do so again.
    #[doc(hidden)]
    pub fn open(env: &dyn Environment, options: &Options, permissions: Permissions) -> Result<Self> {
        limits::checked()?;
        let mut reader = OptionReader::new(options);
        reader.permissions = permissions;
        let compiler = env.open(&mut reader, permissions)?;
        reader.finish().map_err(|error| error.context(env.id()))?;
        let mut table = Self::with_permissions(compiler, permissions);
        let roles = &mut Arc::make_mut(&mut table.description).roles;
        (roles.env, roles.options) = (env.id().to_owned(), options.clone());
        Ok(table)
    }

    fn with_permissions(compiler: Box<dyn Compiler>, permissions: Permissions) -> Self {
        let description = Arc::new(compiler.describe());
        let store = Store::new(permissions);
        Self {
            compiler,
            description,
            store,
            sessions: Mutex::default(),
            started: AtomicU64::new(0),
            id_key: RandomState::new(),
            limits: limits::get(),
            catalogue: PhantomData,
        }
    }

    /// From now on, ends each session that has not been used for `time`, as those of a vanished client.
    pub fn expire_idle_sessions(self: &Arc<Self>, time: Duration) -> Result<()> {
        let table = Arc::downgrade(self);
        let sweep = move || {
            loop {
                std::thread::sleep(time / IDLE_SWEEPS);
                let Some(table) = table.upgrade() else { return };
                table.sweep();
            }
        };
        let spawned = std::thread::Builder::new().name("optgym-expiry".into()).spawn(sweep);
        spawned.map(drop).map_err(|error| Error::io("cannot start a thread", error))
    }

    fn sweep(&self) {
        // A session that is locked is in use.
        let has_expired = |_: &SessionId, slot: &mut Arc<Mutex<Slot>>| {
            slot.try_lock().is_ok_and(|mut slot| {
                slot.idle_sweeps += 1;
                slot.idle_sweeps > IDLE_SWEEPS
            })
        };
        let expired: Vec<_> = lock(&self.sessions).extract_if(has_expired).collect();
        EXPIRED_SESSIONS.add(expired.len());
    }

    fn slot(&self, id: SessionId) -> Result<Arc<Mutex<Slot>>> {
        let missing = || Error::new(ErrorKind::SessionNotFound, format!("Session not found: {}", id.0));
        lock(&self.sessions).get(&id).cloned().ok_or_else(missing)
    }

    fn add(&self, history: History, session: Option<Box<dyn CompilationSession>>) -> Result<SessionId> {
        let hash = self.id_key.hash_one(self.started.fetch_add(1, Ordering::Relaxed));
        let (id, slot) = (SessionId((hash >> 1) as i64), Slot { history, session, idle_sweeps: 0 });
        let mut sessions = lock(&self.sessions);
        self.check_room(sessions.len())?;
        sessions.insert(id, Arc::new(Mutex::new(slot)));
        Ok(id)
    }

    fn check_room(&self, open: usize) -> Result<()> {
        if open >= self.limits.sessions {
            return Err(exceeded("sessions", format_args!("this would be session {}", open + 1)));
        }
        Ok(())
    }

    fn check_queries(&self, count: usize, what: &str) -> Result<()> {
        if count > self.limits.queries_per_call {
            return Err(exceeded("queries_per_call", format_args!("the call has {count} {what}")));
        }
        Ok(())
    }

    fn check_actions(&self, actions: &[Value]) -> Result<()> {
        if actions.len() > self.limits.actions_per_call {
            return Err(exceeded("actions_per_call", format_args!("the step has {} actions", actions.len())));
        }
        actions.iter().try_for_each(|action| limits::check_nesting("an action", action.depth()))
    }

    fn check_length(&self, history: &History, more: usize) -> Result<()> {
        let length = history.log.len() + more;
        if length > self.limits.episode_length {
            return Err(exceeded("episode_length", format_args!("the episode would have {length} actions")));
        }
        Ok(())
    }

    /// Runs `work` on the slot's session, rebuilding that first if need be. A panic costs only the session
    /// object: the history stays.
    fn with_session<T>(
        &self,
        slot: &mut Slot,
        work: impl FnOnce(&mut dyn CompilationSession, &mut History) -> Result<T>,
    ) -> Result<T> {
        slot.idle_sweeps = 0;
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
        let explain = |error: Error| match error.kind() {
            ErrorKind::InvalidBenchmark => {
                misdirected::<C>(&self.description.roles.env, &history.program).unwrap_or(error)
            }
            _ => error,
        };
        let mut session =
            self.compiler.start(&history.program, history.first_action_space).map_err(explain)?;
        for entry in &history.log {
            match entry {
                Entry::Action(action) => drop(dispatch(session.as_mut(), action)?),
                Entry::Parameter(key, value) => drop(session.parameter(key, value)?),
            }
        }
        Ok(session)
    }

    fn check_observations(&self, indices: &[usize]) -> Result<()> {
        self.check_queries(indices.len(), "observations")?;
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
        let is_pipeline = matches!(member, Value::String(text) if (1..=MAX_PIPELINE).contains(&text.len()));
        let is_rewrite = Rewrite::of(action).is_some();
        if !(space.space.contains(member) || is_rewrite || is_pipeline && session.takes_pipelines()) {
            return Err(outside(space, member));
        }
        if let (Some(mask), &Value::Int(index)) = (&self.description.roles.mask, member)
            && Vec::<i64>::try_from(session.observe(mask)?)?.get(index as usize) == Some(&0)
        {
            return Err(Error::invalid(format!(
                "action {} is masked out in this state",
                space.name_of(member)
            )));
        }
        let name = || if is_rewrite { "rewrite".into() } else { space.name_of(action) };
        let effect =
            dispatch(session, action).map_err(|error| error.with_subject(Subject::Action(name())))?;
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
    match (action.as_scoped(), Rewrite::of(action)) {
        (Some((action, parts)), _) => session.apply_to(action, parts),
        (None, Some(rewrite)) => session.rewrite(&rewrite),
        (None, None) => session.apply(action),
    }
}

/// The reply to a parameter that stands for one of the session's typed methods, if it has that one.
fn typed_parameter(session: &mut dyn CompilationSession, key: &str, value: &str) -> Result<Option<String>> {
    Ok(match key {
        Hints::PARAMETER => session.search_hints(value)?.map(|hints| serde_json::json!(hints).to_string()),
        REPRODUCER => session.reproducer_script(&reduction::ReproducerRequest::parse(value)?)?,
        RECIPE => session.recipe_runs()?.map(|runs| serde_json::json!(runs).to_string()),
        _ => None,
    })
}

fn outside(space: &ActionSpace, action: &Value) -> Error {
    let name = &space.name;
    Error::invalid(match (space.space.discrete_len(), action) {
        (Some(len), Value::Int(index)) => format!("action {index} is out of range: {name} has {len} actions"),
        (Some(_), Value::String(text)) => {
            format!("an action in {name} is an integer or a name, and no string such as {text:.80?}")
        }
        (Some(_), other) => format!("an action in {name} is an integer, but this is {}", other.kind()),
        (None, other) => format!("the action, {}, is not in the action space {name}", other.kind()),
    })
}

impl<C: Catalogue + 'static> Service for SessionTable<C> {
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
        self.check_room(lock(&self.sessions).len())?;
        let history = History {
            program: self.store.resolve::<C>(program, self.compiler.as_ref())?,
            first_action_space: action_space,
            log: Vec::new(),
            action_space: None,
            unannounced: false,
            ended: false,
            newly_logged: 0,
        };
        let mut slot = Slot { history, session: None, idle_sweeps: 0 };
        let (new_action_space, observations) = self.with_session(&mut slot, |session, history| {
            let own = session.action_space();
            history.action_space = own.clone().map(Arc::new);
            if let Some(over) = &self.description.roles.over {
                history.ended = session.observe(over)?.try_into()?;
            }
            Ok((own, self.observe(session, observations)?))
        })?;
        tracing::debug!(benchmark = slot.history.program.name(), "session started");
        let is_over = slot.history.ended;
        let mut started = Started::new(self.add(slot.history, slot.session)?);
        started.end_of_session = is_over;
        (started.new_action_space, started.observations) = (new_action_space, observations);
        Ok(started)
    }

    fn step(&self, id: SessionId, actions: &[Value], observations: &[usize]) -> Result<Stepped> {
        self.check_observations(observations)?;
        self.check_actions(actions)?;
        let slot = self.slot(id)?;
        let slot = &mut *lock(&slot);
        self.check_length(&slot.history, actions.len())?;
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
            // After a panic it may be anywhere between the two states, so it is rebuilt then too.
            let undone = |session: &mut Box<dyn CompilationSession>| {
                catch_panic("the environment", || Ok(session.undo(applied))).unwrap_or(false)
            };
            slot.session.take_if(|session| !actions.is_empty() && !undone(session));
        }
        slot.history.newly_logged = slot.history.log.len() - logged;
        result
    }

    fn fork_session(&self, id: SessionId) -> Result<SessionId> {
        let slot = self.slot(id)?;
        let (history, fork) =
            self.with_session(&mut lock(&slot), |session, history| Ok((history.clone(), session.fork())))?;
        self.add(history, fork)
    }

    fn end_session(&self, id: SessionId) -> Result<usize> {
        let mut sessions = lock(&self.sessions);
        let _ended = sessions.remove(&id);
        let remaining = sessions.len();
        drop(sessions);
        Ok(remaining)
    }

    fn send_parameters(&self, id: SessionId, parameters: &[(String, String)]) -> Result<Vec<String>> {
        self.check_queries(parameters.len(), "parameters")?;
        let slot = self.slot(id)?;
        let slot = &mut *lock(&slot);
        if matches!(parameters, [(key, _)] if key == Self::NEWLY_LOGGED) {
            return Ok(vec![slot.history.newly_logged.to_string()]);
        }
        self.with_session(slot, |session, history| {
            self.check_length(history, parameters.len())?;
            history.newly_logged = 0;
            let answer = |(key, value): &(String, String)| {
                if let Some(reply) = self.store.parameter(key, value) {
                    return reply;
                }
                if let Some(reply) = typed_parameter(session, key, value)? {
                    return Ok(reply);
                }
                let answer = session.parameter(key, value)?;
                if answer.changed_state {
                    history.log.push(Entry::Parameter(key.clone(), value.clone()));
                    history.newly_logged += 1;
                }
                history.replace_action_space(answer.new_action_space);
                Ok(answer.text)
            };
            parameters.iter().map(answer).collect()
        })
    }
}
