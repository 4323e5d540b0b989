//! Every environment as tools that a language model can call, with JSON arguments and short JSON replies.
//!
//! `optgym mcp` and `optgym shell` are this, and no more than a way to reach it.

mod access;
mod call;
mod listing;
mod page;
mod reward;
mod session;
mod tools;

use std::collections::HashMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Options, Result, Service};
use optgym_service::{Permissions, catch_panic, envs, lock};
use serde_json::{Value as Json, json};

use self::call::Arguments;
use self::session::Session;
pub use self::tools::Tool;
use crate::EnvBuilder;
use crate::search::watch;

/// What the operator decides, and no call can change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The environment of a session that names none.
    pub env: String,
    /// The options of that environment. Any other has its defaults.
    pub options: Options,
    /// The only folders in which files are read and written. `None` allows any.
    pub folders: Option<Vec<PathBuf>>,
    /// What a benchmark and its actions may ask of a compiler.
    pub permissions: Permissions,
    /// The longest search. With none, there is no such tool.
    pub search_time: Duration,
    /// Beyond this many sessions, the one that has waited longest is closed.
    pub sessions: NonZero<usize>,
}

impl Default for Settings {
    /// Datasets only, and programs may run.
    fn default() -> Self {
        let mut permissions = Permissions::default();
        permissions.programs = true;
        Self {
            env: envs::DEFAULT.into(),
            options: Options::new(),
            folders: Some(Vec::new()),
            permissions,
            search_time: Duration::from_secs(60),
            sessions: NonZero::new(256).expect("it is not zero"),
        }
    }
}

/// The tools, and the sessions that they have started. Calls on different sessions run at once.
///
/// A model's code is compiled and run, so [`confine`](optgym_service::process::confine) the process first.
pub struct Toolbox {
    settings: Settings,
    services: Mutex<HashMap<&'static str, Arc<dyn Service>>>,
    sessions: Mutex<Sessions>,
}

#[derive(Default)]
struct Sessions {
    started: usize,
    /// The one that was used last comes last.
    open: Vec<(String, Arc<Mutex<Session>>)>,
}

impl Toolbox {
    /// It fails if a folder is missing, or the environment does not take the options.
    pub fn new(mut settings: Settings) -> Result<Self> {
        for folder in settings.folders.iter_mut().flatten() {
            let real = folder.read_dir().and_then(|_| folder.canonicalize());
            *folder = real.map_err(|error| Error::io(folder.display(), error))?;
        }
        envs::find(&settings.env)?;
        let toolbox = Self { settings, services: Mutex::default(), sessions: Mutex::default() };
        if !toolbox.settings.options.is_empty() {
            toolbox.builder(&toolbox.settings.env).map(drop)?;
        }
        Ok(toolbox)
    }

    /// What can be called.
    pub fn tools(&self) -> Vec<Tool> {
        tools::all(&self.settings)
    }

    /// Calls a tool. If that fails, or `cancelled` is set meanwhile, its session is as it was.
    pub fn call(&self, tool: &str, arguments: &Json, cancelled: &Arc<AtomicBool>) -> Result<Json> {
        let (arguments, flag) = (Arguments::check(&self.tools(), tool, arguments)?, cancelled.clone());
        let is_unwanted = move || flag.load(std::sync::atomic::Ordering::Relaxed);
        let work = || catch_panic("the tool", || self.dispatch(tool, &arguments, cancelled));
        let reply = watch::unless(is_unwanted, work)
            .unwrap_or_else(|| Err(optgym_service::process::interrupt::error()));
        Ok(page::fitted(reply?))
    }

    /// The reply for a call that has failed.
    pub fn failure(error: &Error) -> Json {
        // A command line tells a model nothing, and the compiler's complaint much.
        let complaint = error.process().map(|process| format!("\n{}", process.stderr)).unwrap_or_default();
        let whole = error.to_string();
        let message = whole.split_once("\n  command: ").map_or(&*whole, |(start, _)| start);
        page::fitted(json!({ "error": { "kind": error.kind(), "message": format!("{message}{complaint}") } }))
    }

    /// The words that can stand for a tool's `parameter`, in this session if there is one.
    pub fn choices(&self, session: Option<&str>, parameter: &str) -> Vec<String> {
        let session = session.and_then(|id| self.session(id).ok());
        listing::choices(self, session.as_deref().map(lock).as_deref_mut(), parameter).unwrap_or_default()
    }

    /// All sessions of one environment share its service, and so its caches.
    fn builder(&self, env: &str) -> Result<EnvBuilder> {
        let (env, mut services) = (envs::find(env)?, lock(&self.services));
        if !services.contains_key(env.id()) {
            let options =
                if env.id() == self.settings.env { &self.settings.options } else { &Options::new() };
            services.insert(env.id(), Arc::new(env.open(options, self.settings.permissions)?));
        }
        Ok(EnvBuilder::from_service(services[env.id()].clone()))
    }

    /// Returns the session's id.
    fn add(&self, session: Session) -> String {
        let mut sessions = lock(&self.sessions);
        sessions.started += 1;
        let id = format!("s{}", sessions.started);
        sessions.open.push((id.clone(), Arc::new(Mutex::new(session))));
        let _closed = (sessions.open.len() > self.settings.sessions.get()).then(|| sessions.open.remove(0));
        drop(sessions);
        id
    }

    fn session(&self, id: &str) -> Result<Arc<Mutex<Session>>> {
        let mut sessions = lock(&self.sessions);
        let entry = self.take(&mut sessions, id)?;
        sessions.open.push(entry.clone());
        Ok(entry.1)
    }

    fn take(&self, sessions: &mut Sessions, id: &str) -> Result<(String, Arc<Mutex<Session>>)> {
        if let Some(at) = sessions.open.iter().position(|(known, _)| known == id) {
            return Ok(sessions.open.remove(at));
        }
        let latest: Vec<_> = sessions.open.iter().rev().take(8).map(|(id, _)| id.as_str()).collect();
        let others =
            if latest.is_empty() { String::new() } else { format!(", or use one of {}", latest.join(", ")) };
        let most = self.settings.sessions;
        Err(Error::new(
            ErrorKind::SessionNotFound,
            format!(
                "there is no session {id:.40?}; call start for a new one{others}. At most {most} stay open"
            ),
        ))
    }
}
