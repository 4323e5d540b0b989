//! A position in a log of actions, and a worker that may lag behind it.
//!
//! A step whose result is in the prefix cache only moves the position. The worker catches up when something
//! is needed that no cache has, from the nearest snapshot. The same path replaces a worker that has died.

use std::collections::BTreeMap;
use std::sync::Arc;

use optgym_proto::{Digest, ErrorKind, Opaque, Result, Value};
use optgym_runtime::metrics::{CACHE_HITS, CACHE_MISSES};
use optgym_runtime::{limits, lock};
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::input::Input;
use super::lease::{Check, WorkerLease};
use super::{Engine, SMALL_MODULE, Snapshot, process_bytes};
use crate::actions::{Action, Passes, Runner};
use crate::worker::protocol::{Lowering, Question, Summary, WorkerRequest};

pub(crate) const JSON: &str = "json://";
/// A variable that is still in memory when its coroutine is split stays in the frame for good.
const COROUTINE_LOWERING: &str =
    "coro-early,always-inline,function(sroa),cgscc(coro-split),coro-cleanup,always-inline,globaldce";
const SUMMARY_BYTES: usize = 640;
/// Replaying this many passes costs about as much as taking a snapshot.
const WORTH_A_SNAPSHOT: usize = 3;

#[derive(Clone)]
struct Step {
    action: Arc<Action>,
    /// The hash of the last state that was [named by its contents](Cursor::name_by_contents), or of the benchmark,
    /// and of every action from there up to this one.
    key: Digest,
    summary: Arc<Summary>,
}

/// A module, as a benchmark and the actions that have been applied to it.
pub struct Cursor {
    /// The engine that lends it workers.
    pub engine: Arc<Engine>,
    /// The benchmark that it started from.
    pub input: Arc<Input>,
    /// Whether its actions respect pins, and begin with the lowering that the module needs.
    pub(crate) is_guarded: bool,
    /// What runs the actions that it takes by itself.
    pub(crate) runner: Runner,
    log: Vec<Step>,
    lease: Option<WorkerLease>,
    /// Up to this position it gives its worker back after each request.
    shares_until: Option<usize>,
    /// The last state that was compiled.
    compiled: Option<Digest>,
}

impl Cursor {
    /// A cursor at the start of `input`.
    pub fn new(engine: Arc<Engine>, input: Arc<Input>) -> Self {
        let (log, lease, shares_until, compiled) = Default::default();
        Self { engine, input, is_guarded: false, runner: Runner::Worker, log, lease, shares_until, compiled }
    }

    /// Another cursor at the start of the same benchmark.
    pub fn restarted(&self) -> Self {
        let mut restarted = Self::new(self.engine.clone(), self.input.clone());
        (restarted.is_guarded, restarted.runner) = (self.is_guarded, self.runner);
        restarted
    }

    /// What the front end leaves to the optimiser even at `-O0`, if the module is wrong without it.
    pub(crate) fn prelude(&self) -> Option<Arc<Action>> {
        let pipeline = match self.input.traits.lowering? {
            Lowering::ForcedInlining => "always-inline".to_owned(),
            Lowering::ObjectSizes => "always-inline,function(sroa)".to_owned(),
            Lowering::Coroutines => COROUTINE_LOWERING.to_owned(),
            Lowering::Folding => format!("default<{}>", self.input.stock_level()),
        };
        Some(Action::pipeline(&pipeline, self.runner))
    }

    /// Runs `work` on the state whose code is generated. That is this one, unless it has yet to take its prelude.
    pub(crate) fn with_code<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let Some(prelude) = (self.is_guarded && self.log.is_empty()).then(|| self.prelude()).flatten() else {
            return work(self);
        };
        let mut lowered = self.restarted();
        lowered.apply(&prelude)?;
        work(&mut lowered)
    }

    /// Runs `work` on the state whose size counts. At the start that is the module as it was loaded, if it compiles.
    pub(crate) fn with_size<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let compiles = !matches!(self.input.traits.lowering, Some(Lowering::Coroutines | Lowering::Folding));
        if compiles { work(self) } else { self.with_code(work) }
    }

    pub(crate) fn summary(&self) -> &Summary {
        self.summary_at(self.log.len())
    }

    /// The actions so far, in order.
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.log.iter().map(|step| &*step.action)
    }

    /// The options that those have given the code generator.
    pub(crate) fn back_end_options(&self) -> Vec<String> {
        self.actions().flat_map(|action| action.back_end.clone()).collect()
    }

    /// Names what a module of this benchmark compiles to in this state.
    pub(crate) fn key_of_code(&self, bitcode: &[u8]) -> Digest {
        let key = self.input.key.then(Digest::of(self.back_end_options())).then(bitcode);
        self.given_object().map_or(key, |object| key.then(object))
    }

    /// The state's object, if it has come with the last action.
    pub(crate) fn given_object(&self) -> Option<&[u8]> {
        self.log.last()?.action.object.as_deref()
    }

    /// Names the state: equal keys mean the same benchmark and the same module.
    pub fn key(&self) -> Digest {
        self.key_at(self.log.len())
    }

    fn key_at(&self, position: usize) -> Digest {
        self.log[..position].last().map_or(self.input.key, |step| step.key)
    }

    fn summary_at(&self, position: usize) -> &Summary {
        self.log[..position].last().map_or(&self.input.summary, |step| &step.summary)
    }

    /// Returns whether the action had an effect. If it fails, the state stays as it was.
    pub fn apply(&mut self, action: &Arc<Action>) -> Result<bool> {
        if action.is_slow() {
            self.name_by_contents();
        }
        let (engine, key) = (self.engine.clone(), self.key().then(action.key));
        let summary = match engine.summaries.get(&key) {
            Some(summary) => {
                CACHE_HITS.increment();
                summary
            }
            None => {
                CACHE_MISSES.increment();
                let (input, initial) = (self.input.clone(), self.input.summary.features.instructions());
                let check = match engine.settings.verify_each || self.input.traits.is_delicate {
                    true => Check::Always,
                    false => Check::IfInDoubt,
                };
                let advance = |lease: &mut WorkerLease| {
                    check_growth(lease.advance(&engine, &input, action, check)?, initial)
                };
                let summary = Arc::new(self.with_lease(advance)?);
                engine.summaries.insert(key, summary.clone(), SUMMARY_BYTES);
                summary
            }
        };
        self.push(Step { action: action.clone(), key, summary });
        Ok(self.summary().had_effect)
    }

    fn push(&mut self, step: Step) {
        let is_slow = step.action.is_slow();
        self.log.push(step);
        if is_slow {
            self.name_by_contents();
        }
        self.share();
    }

    /// Keys the state by its bitcode, and keeps that as its snapshot. Many lists of actions lead to one module, and
    /// they then share all that is cached for it. Writing bitcode costs about as much as a pass, so it pays only around
    /// a slow action.
    pub(crate) fn name_by_contents(&mut self) {
        let (engine, is_small) =
            (self.engine.clone(), self.summary().features.instructions() <= 4 * SMALL_MODULE);
        if self.log.is_empty() || !is_small || self.runner != Runner::Worker || !engine.snapshots.fits(0) {
            return;
        }
        let named = engine.contents.get_or_try(self.key(), || {
            let bitcode = self.with_lease(|lease| lease.bitcode(&engine))?;
            let key = self.key_of_code(&bitcode).then("contents");
            if engine.snapshots.get(&key).is_none() {
                engine.snapshots.insert(key, Snapshot::Bitcode(bitcode.clone()), bitcode.len());
            }
            Ok((key, size_of::<Digest>()))
        });
        match (named, self.log.last_mut()) {
            (Ok(key), Some(step)) => {
                engine.contents.insert(key, key, size_of::<Digest>());
                step.key = key;
            }
            (named, _) => tracing::debug!(error = ?named.err(), "the state is still named by its actions"),
        }
    }

    /// As [`apply`](Self::apply), for the outliner. If that would break the promises of any functions, the state
    /// stays as it was, and their names are returned.
    pub(crate) fn outline(&mut self, runs: Vec<Passes>) -> Result<Vec<String>> {
        CACHE_MISSES.increment();
        let engine = self.engine.clone();
        let request = |reply| WorkerRequest::Outline { runs: runs[..].into(), reply };
        let outcome = self.with_lease(|lease| {
            let position = std::mem::replace(&mut lease.position, usize::MAX);
            lease.loaded = None;
            let outcome = lease.worker.ask(request, engine.settings.timeout)?;
            lease.position = position + usize::from(outcome.is_ok());
            Ok(outcome)
        })?;
        let summary = match outcome {
            Ok(summary) => Arc::new(summary),
            Err(wronged) => return Ok(wronged),
        };
        let action = Action::passes(runs, Runner::Worker);
        let key = self.key().then(action.key);
        engine.summaries.insert(key, summary.clone(), SUMMARY_BYTES);
        self.push(Step { action, key, summary });
        Ok(Vec::new())
    }

    /// Takes back this many of the last actions.
    pub fn undo(&mut self, actions: usize) {
        self.log.truncate(self.log.len().saturating_sub(actions));
        if self.lease.as_ref().is_some_and(|lease| lease.position > self.log.len()) {
            self.release();
        }
    }

    /// A cursor in the same state. It gets a worker only when it needs one, from the snapshot left here.
    ///
    /// A tree search keeps many forks, and steps most of them once. A new process costs more than such a step, so
    /// both cursors share their workers until they have gone further.
    pub fn fork(&mut self) -> Self {
        self.leave_snapshot();
        self.shares_until = Some(self.log.len() + 1).filter(|_| self.engine.snapshots.fits(0));
        self.share();
        let mut fork = self.restarted();
        fork.log.clone_from(&self.log);
        fork.shares_until = self.shares_until;
        fork
    }

    /// A large module that ends in a state that was compiled leaves a snapshot, since a search will come back to it.
    pub(crate) fn note_compiled(&mut self) {
        self.compiled = Some(self.key());
    }

    fn share(&mut self) {
        let is_small = self.lease.as_ref().is_some_and(|lease| !lease.has_held_large);
        if is_small && self.shares_until.is_some_and(|until| self.log.len() <= until) {
            self.release();
        }
    }

    /// Keeps the worker's state for other cursors, if it can.
    pub(crate) fn leave_snapshot(&mut self) {
        self.give_worker_to_cache();
        if let Err(error) = self.snapshot() {
            tracing::debug!(%error, "no snapshot was taken; the state will be replayed");
        }
    }

    /// Makes the worker itself the snapshot of a large module, which spares a fork if this cursor goes no further.
    fn give_worker_to_cache(&mut self) {
        if let Some((key, instructions)) = self.lacking_snapshot()
            && instructions > SMALL_MODULE
            && self.engine.snapshots.fits(process_bytes(instructions))
            && let Some(lease) = self.lease.take()
        {
            self.engine.keep_process(key, lease.worker, instructions);
        }
    }

    /// Asks the worker something about the current state.
    pub(crate) fn ask<'a, T: DeserializeOwned>(&mut self, question: impl Question<'a, T>) -> Result<T> {
        let timeout = self.engine.settings.timeout;
        let answer = self.with_lease(|lease| lease.worker.ask(&question, timeout));
        self.share();
        answer
    }

    /// As [`ask`](Self::ask), for a request that uses up the module.
    pub(crate) fn ask_a_copy<'a, T: DeserializeOwned>(
        &mut self,
        question: impl Question<'a, T>,
    ) -> Result<T> {
        let timeout = self.engine.settings.timeout;
        self.with_lease(|lease| lease.worker.fork()?.ask(&question, timeout))
    }

    /// The verified module as bitcode.
    pub fn bitcode(&mut self) -> Result<Vec<u8>> {
        self.ask(WorkerRequest::Bitcode).map(ByteBuf::into_vec)
    }

    /// The verified module as text.
    pub fn ir(&mut self) -> Result<String> {
        let text = self.ask(WorkerRequest::Ir)?.into_vec();
        Ok(String::from_utf8(text)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }

    /// A small, deterministic observation called `name`, computed once for each state.
    pub(crate) fn cached(
        &mut self,
        name: &str,
        compute: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<Value> {
        let engine = self.engine.clone();
        engine.values.get_or_try(self.key().then(name), || Ok((compute(self)?, size_of::<Value>())))
    }

    /// An observation that is a JSON object with a number for each function, computed once for each state.
    pub(crate) fn by_function(
        &mut self,
        name: &str,
        compute: impl FnOnce(&mut Self) -> Result<Vec<(String, i64)>>,
    ) -> Result<Value> {
        let engine = self.engine.clone();
        engine.values.get_or_try(self.key().then(name), || {
            let json = serde_json::json!(BTreeMap::from_iter(compute(self)?)).to_string();
            Ok((Opaque::new(JSON, json.as_str()).into(), json.len()))
        })
    }

    /// A list called `name`, computed once for each state.
    pub(crate) fn names(
        &mut self,
        name: &str,
        compute: impl FnOnce(&mut Self) -> Result<Vec<String>>,
    ) -> Result<Vec<String>> {
        let engine = self.engine.clone();
        let names = engine.values.get_or_try(self.key().then(name), || {
            let names = compute(self)?;
            let bytes = names.iter().map(|name| size_of::<String>() + name.len()).sum::<usize>();
            Ok((names.into(), size_of::<Value>() + bytes))
        });
        names?.try_into()
    }

    /// The functions that the state defines, and that an action can name.
    pub(crate) fn functions(&mut self) -> Result<Vec<String>> {
        self.names("functions", |cursor| {
            let counts = cursor.ask(WorkerRequest::InstructionCounts)?;
            Ok(counts.into_iter().map(|(name, _)| name).collect())
        })
    }

    pub(crate) fn worker_pid(&mut self) -> Result<Option<i32>> {
        self.with_lease(|lease| Ok(lease.worker.pid()))
    }

    /// Runs `work` on a worker that holds the current state. A worker can be killed from outside, so a death
    /// is tried once more on a new one, and only a second is blamed on the work.
    fn with_lease<T>(&mut self, mut work: impl FnMut(&mut WorkerLease) -> Result<T>) -> Result<T> {
        let mut may_retry = true;
        loop {
            let error = match self.catch_up().and_then(&mut work) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let (worker_lost, len) =
                (self.lease.as_ref().is_none_or(|lease| lease.worker.is_lost()), self.log.len());
            self.lease.take_if(|lease| worker_lost || lease.position != len);
            if !(worker_lost && error.kind() == ErrorKind::Crashed && std::mem::take(&mut may_retry)) {
                return Err(error);
            }
            tracing::debug!(%error, "retrying on a new worker");
        }
    }

    fn catch_up(&mut self) -> Result<&mut WorkerLease> {
        let held = self.lease.as_ref().map(|lease| lease.position);
        let nearer = held.map_or(0, |position| position + 1)..=self.log.len();
        if let Some(restored) = nearer.rev().find_map(|position| self.restore(position).transpose()) {
            self.release();
            self.lease = Some(restored?);
        }
        let lease = self.lease.as_mut().expect("the start can always be restored");
        let missed = &self.log[lease.position..];
        missed.iter().try_for_each(|step| {
            lease.advance(&self.engine, &self.input, &step.action, Check::Never).map(drop)
        })?;
        // A state that has been needed twice is likely to be needed again.
        if missed.len() >= WORTH_A_SNAPSHOT || missed.iter().any(|step| step.action.is_long()) {
            self.snapshot()?;
        }
        Ok(self.lease.as_mut().expect("it has just been used"))
    }

    /// A worker at `position`, if there is a snapshot for it. The start needs none.
    fn restore(&self, position: usize) -> Result<Option<WorkerLease>> {
        let (engine, key) = (&self.engine, self.key_at(position));
        let instructions = self.summary_at(position).features.instructions();
        let has_held_large = instructions > SMALL_MODULE;
        if let Some(worker) = engine.worker_holding(key) {
            return Ok(Some(WorkerLease { worker, position, loaded: None, has_held_large }));
        }
        let bitcode = match engine.snapshots.get(&key) {
            Some(Snapshot::Bitcode(bitcode)) => Some(bitcode),
            Some(Snapshot::Process(original)) => {
                if let Ok(worker) = lock(&original).fork() {
                    return Ok(Some(WorkerLease { worker, position, loaded: None, has_held_large }));
                }
                engine.snapshots.remove(&key);
                None
            }
            None => None,
        };
        let Some(bitcode) = bitcode.or_else(|| (position == 0).then(|| self.input.bitcode.clone())) else {
            return Ok(None);
        };
        let mut lease = WorkerLease { worker: engine.worker()?, position, loaded: None, has_held_large };
        lease.load(engine, bitcode)?;
        if has_held_large && engine.snapshots.fits(process_bytes(instructions)) {
            engine.keep_process(key, lease.worker.fork()?, instructions);
        }
        Ok(Some(lease))
    }

    /// The key and the size of the state that the worker holds, if that could have a snapshot and has none.
    fn lacking_snapshot(&self) -> Option<(Digest, usize)> {
        let position =
            self.lease.as_ref().map(|lease| lease.position).filter(|at| (1..=self.log.len()).contains(at))?;
        let (key, snapshots) = (self.key_at(position), &self.engine.snapshots);
        let instructions = self.summary_at(position).features.instructions();
        (snapshots.fits(0) && snapshots.get(&key).is_none()).then_some((key, instructions))
    }

    /// Keeps the state that the worker holds.
    fn snapshot(&mut self) -> Result<()> {
        let Some(((key, instructions), lease)) = self.lacking_snapshot().zip(self.lease.as_mut()) else {
            return Ok(());
        };
        if instructions > SMALL_MODULE {
            self.engine.keep_process(key, lease.worker.fork()?, instructions);
        } else {
            let bitcode = lease.bitcode(&self.engine)?;
            self.engine.snapshots.insert(key, Snapshot::Bitcode(bitcode.clone()), bitcode.len());
        }
        Ok(())
    }

    fn release(&mut self) {
        if let Some(lease) = self.lease.take().filter(|lease| !lease.has_held_large) {
            // After `opt` has run, the next run must read the very bytes that it wrote.
            let is_known = lease.position <= self.log.len() && self.runner == Runner::Worker;
            self.engine.release_holding(lease.worker, is_known.then(|| self.key_at(lease.position)));
        }
    }
}

/// Passes that inline or unroll can double a module at every step.
fn check_growth(summary: Summary, initial: usize) -> Result<Summary> {
    let (instructions, limits) = (summary.features.instructions(), limits::get());
    if instructions <= limits.max_instructions(initial) {
        return Ok(summary);
    }
    let limit = if limits.max_instructions(initial) > limits.ir_instructions {
        "ir_growth"
    } else {
        "ir_instructions"
    };
    Err(limits::exceeded(
        limit,
        format!("the module would grow from {initial} to {instructions} instructions"),
    ))
}

impl Drop for Cursor {
    fn drop(&mut self) {
        if self.compiled == Some(self.key()) {
            self.give_worker_to_cache();
        }
        self.release();
    }
}
