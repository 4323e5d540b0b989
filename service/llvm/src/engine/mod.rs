//! What all sessions on one LLVM share within a process: workers and caches.
//!
//! The caches live in memory and belong to one toolchain, so their keys need not name the compiler.

pub(crate) mod back_end;
pub(crate) mod command;
pub(crate) mod cursor;
pub(crate) mod front_end;
pub(crate) mod guard;
pub(crate) mod input;
mod lease;
pub(crate) mod remote;

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use optgym_proto::bundle::Bundle;
use optgym_proto::{Digest, Error, ErrorKind, Result, Value};
use optgym_runtime::cache::Cache;
use optgym_runtime::options::OptionReader;
use optgym_runtime::process::{Owner, interrupt, kills};
use optgym_runtime::{limits, lock};

use self::front_end::blame_benchmark;
use self::input::Input;
use self::remote::Worker;
use crate::actions::{Catalog, Pipeline};
use crate::toolchain::{Need, Toolchain, major_of};
use crate::worker::protocol::{Hello, Imported, Question, Summary, WorkerRequest};

/// Up to this many instructions, reading bitcode into a warm worker beats `fork(2)` and its page faults.
const SMALL_MODULE: usize = 2500;
/// The slots of a vector environment all give up their workers at a reset, and want them back at the next step.
const IDLE_WORKERS_PER_CORE: usize = 16;

/// The options of an [`Engine`].
#[derive(Clone, PartialEq, Eq)]
pub struct Settings {
    /// The LLVM to use.
    pub toolchain: Toolchain,
    /// For each pass, and each run of a tool.
    pub timeout: Duration,
    pub(crate) memory_limit: usize,
    /// Bytes of memory for caches and snapshots.
    pub cache_size: usize,
    pub(crate) verify_each: bool,
    /// Whether sizes may come from the cached assembly of functions.
    pub(crate) emits_pieces: bool,
}

impl Settings {
    /// Reads the options that all environments on LLVM have.
    pub fn read(options: &mut OptionReader) -> Result<Self> {
        Self::read_for(Need::Library, options)
    }

    pub(crate) fn read_for(need: Need, options: &mut OptionReader) -> Result<Self> {
        let toolchain = Toolchain::find_for(need, options.text("llvm"))?;
        Ok(Self {
            timeout: options.duration("timeout", Duration::from_secs(120))?,
            memory_limit: options.bytes("memory_limit", limits::get().child_memory)?,
            cache_size: options.bytes("cache_size", limits::get().memory_cache)?,
            verify_each: options.flag("verify_each")?,
            emits_pieces: options.choice("emit", &[("changed", true), ("all", false)])?
                && toolchain.library.is_some(),
            toolchain,
        })
    }
}

/// A state that can be had again without replaying the actions that led to it.
#[derive(Clone)]
enum Snapshot {
    Bitcode(Bytes),
    /// A worker that holds the state, and is only ever forked.
    Process(Arc<Mutex<Worker>>),
}

/// One LLVM, with the workers and caches that its episodes share.
pub struct Engine {
    /// What it was started with.
    pub settings: Settings,
    pub(crate) hello: Hello,
    /// Benchmarks after the front end, by the hash of their bytes.
    inputs: Cache<Digest, Arc<Input>>,
    /// By the hash of a benchmark and a list of actions, like the next two.
    summaries: Cache<Digest, Arc<Summary>>,
    snapshots: Cache<Digest, Snapshot>,
    /// For the key of a state, the one that its bitcode gives it.
    contents: Cache<Digest, Digest>,
    /// Costly, deterministic observations. The key goes on to name the observation.
    pub(crate) values: Cache<Digest, Value>,
    catalog: OnceLock<Catalog>,
    /// Each with the key of the state that it still holds, if any.
    idle: Mutex<Vec<(Worker, Option<Digest>)>>,
    first: Mutex<Worker>,
    owner: Owner,
}

impl Engine {
    /// The engine with these settings, started unless this process has one already.
    pub fn shared(settings: Settings) -> Result<Arc<Self>> {
        static ENGINES: Mutex<Vec<Weak<Engine>>> = Mutex::new(Vec::new());
        let mut engines = lock(&ENGINES);
        engines.retain(|engine| engine.strong_count() > 0);
        let mut live = engines.iter().filter_map(Weak::upgrade);
        if let Some(engine) =
            live.find(|engine| engine.settings == settings && engine.owner.is_this_process())
        {
            return Ok(engine);
        }
        let (first, hello) = Worker::start(&settings.toolchain, settings.memory_limit)?;
        let Toolchain { major, prefix, .. } = &settings.toolchain;
        if major_of(&hello.version) != Some(*major) {
            let message =
                format!("what is named as LLVM {major} in {} is LLVM {}", prefix.display(), hello.version);
            return Err(Error::new(ErrorKind::ToolMissing, message));
        }
        tracing::info!(version = hello.version, prefix = %prefix.display(), "LLVM loaded");
        let eighth = settings.cache_size / 8;
        let engine = Arc::new(Self {
            inputs: Cache::new(2 * eighth),
            summaries: Cache::new(eighth - eighth / 8),
            contents: Cache::new(eighth / 8),
            snapshots: Cache::new(4 * eighth),
            values: Cache::new(eighth),
            catalog: OnceLock::new(),
            idle: Mutex::default(),
            first: Mutex::new(first),
            owner: Owner::this_process(),
            settings,
            hello,
        });
        engines.push(Arc::downgrade(&engine));
        Ok(engine)
    }

    /// The LLVM that it runs.
    pub fn toolchain(&self) -> &Toolchain {
        &self.settings.toolchain
    }

    /// LLVM's version, such as `19.1.7`.
    pub fn llvm_version(&self) -> &str {
        &self.hello.version
    }

    /// The compiler's version, as results record it.
    pub fn version(&self) -> String {
        format!("{} {}", self.hello.version, self.hello.triple)
    }

    /// The built-in actions that this LLVM has.
    pub fn catalog(&self) -> Result<&Catalog> {
        if let Some(catalog) = self.catalog.get() {
            return Ok(catalog);
        }
        let probed = Catalog::probe(|pipeline| self.check_pipeline(pipeline))?;
        Ok(self.catalog.get_or_init(|| probed))
    }

    /// Whether LLVM takes this as a pipeline. If not, the error is an invalid argument.
    pub(crate) fn check_pipeline(&self, pipeline: &str) -> Result<()> {
        let timeout = self.settings.timeout.max(Duration::from_secs(20));
        kills::retry(|| {
            let mut worker = self.worker()?;
            let result = worker.ask(|reply| WorkerRequest::Parses(Pipeline::parse(pipeline), reply), timeout);
            self.release(worker);
            result
        })
    }

    /// A worker that has answered a [`WorkerRequest::Import`] of the bundle's module.
    fn import(
        &self,
        request: impl Question<'static, Imported>,
        bundle: &Bundle,
    ) -> Result<(Worker, Imported)> {
        let imported = kills::retry(|| {
            let mut worker = self.worker()?;
            worker.ask(&request, self.settings.timeout).map(|imported| (worker, imported))
        });
        imported.map_err(|error| match kills::was_killed(&error) {
            true => error,
            false => self.toolchain().blame_newer_llvm(bundle, blame_benchmark(error)),
        })
    }

    /// The file under `key`, which is made if it is not in the cache.
    pub(crate) fn file(&self, key: Digest, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        self.values.get_or_try(key, || make().map(|file| (file.clone().into(), file.len())))?.try_into()
    }

    /// A worker to load a module into.
    fn worker(&self) -> Result<Worker> {
        if let Some(worker) = std::iter::from_fn(|| Some(lock(&self.idle).pop()?.0)).find(Worker::is_alive) {
            return Ok(worker);
        }
        let mut first = lock(&self.first);
        first.fork().or_else(|error| {
            if !first.is_lost() || interrupt::has_stopped() {
                return Err(error);
            }
            tracing::info!(%error, "restarting the LLVM workers");
            *first = Worker::start(self.toolchain(), self.settings.memory_limit)?.0;
            first.fork()
        })
    }

    /// Keeps a worker for later use. One that has held a large module should be dropped instead.
    fn release(&self, worker: Worker) {
        self.release_holding(worker, None);
    }

    /// An idle worker that still holds this state.
    fn worker_holding(&self, key: Digest) -> Option<Worker> {
        let mut idle = lock(&self.idle);
        let at = idle.iter().rposition(|(_, held)| *held == Some(key))?;
        Some(idle.remove(at).0).filter(Worker::is_alive)
    }

    fn release_holding(&self, worker: Worker, state: Option<Digest>) {
        let state = state.filter(|_| self.settings.cache_size > 0);
        let mut idle = lock(&self.idle);
        if !worker.is_lost() && idle.len() < IDLE_WORKERS_PER_CORE * optgym_runtime::cores() {
            idle.push((worker, state));
        }
    }

    /// Keeps `worker`, which holds a module of this many instructions, as the snapshot for `key`.
    fn keep_process(&self, key: Digest, worker: Worker, instructions: usize) {
        self.snapshots.insert(
            key,
            Snapshot::Process(Arc::new(Mutex::new(worker))),
            process_bytes(instructions),
        );
    }
}

/// Roughly what a worker keeps in memory for itself. The floor also bounds the number of processes.
fn process_bytes(instructions: usize) -> usize {
    (12 << 20) + 600 * instructions
}
