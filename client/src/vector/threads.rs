//! The threads that carry out orders.
//!
//! A step can cost as little as a few wake-ups, so those are rationed: a thread that is awake empties the queue
//! before it sleeps, and the caller is woken once, when it has as many outcomes as it wants.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, process, thread};

use optgym_service::{CoreClaim, Forecast, Turn, lock};

use super::slot::{Order, Outcome, Slot};
use crate::grpc::Member;
use crate::{Error, Result, Value};

pub(super) struct SlotOrder {
    pub slot: Box<Slot>,
    pub order: Order,
    /// Its place among the jobs that share calls to a server.
    pub member: Option<Member>,
}

impl SlotOrder {
    fn turn(&self) -> Option<Turn> {
        match &self.order {
            Order::Step(Value::Int(action)) => Some(Turn::new(self.slot.index, *action as usize)),
            Order::Step(Value::String(name)) => Some(Turn::named(self.slot.index, name)),
            _ => None,
        }
    }
}

pub(super) struct Threads {
    shared: Arc<Shared>,
    started: bool,
    process: u32,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    work: Condvar,
    enough: Condvar,
    forecast: Forecast,
}

#[derive(Default)]
struct State {
    queue: VecDeque<SlotOrder>,
    finished: VecDeque<(Box<Slot>, Outcome)>,
    /// How many more threads should turn to the queue.
    calls: usize,
    idle: usize,
    /// How many outcomes the caller is waiting for.
    wanted: usize,
    closed: bool,
}

impl Threads {
    pub(super) fn new() -> Self {
        Self { shared: Arc::default(), started: false, process: process::id() }
    }

    /// Whether they belong to the process that this one was forked from.
    pub(super) fn are_inherited(&self) -> bool {
        self.process != process::id()
    }

    /// Makes sure that there is a thread. With one, every job gets done, even if no more can be had.
    pub(super) fn start(&mut self) -> Result<()> {
        if !self.started {
            self.spawn(&mut self.shared.lock()).map_err(|error| Error::io("cannot start a thread", error))?;
            self.started = true;
        }
        Ok(())
    }

    /// Queues jobs, the slowest first, and sets `width` more threads to work.
    pub(super) fn submit(&self, mut jobs: Vec<SlotOrder>, width: usize) {
        self.shared.forecast.sort(&mut jobs, SlotOrder::turn);
        let mut state = self.shared.lock();
        state.queue.extend(jobs);
        state.calls += width;
        while state.idle < state.calls && self.spawn(&mut state).is_ok() {}
        let everyone = state.calls >= state.idle;
        drop(state);
        if everyone {
            self.shared.work.notify_all();
        } else {
            (0..width).for_each(|_| self.shared.work.notify_one());
        }
    }

    /// The first `count` jobs to finish, unless they take longer than `timeout`.
    pub(super) fn collect(&self, count: usize, timeout: Duration) -> Option<Vec<(Box<Slot>, Outcome)>> {
        let mut state = self.shared.lock();
        state.wanted = count;
        let waited =
            self.shared.enough.wait_timeout_while(state, timeout, |state| state.finished.len() < count);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.wanted = 0;
        (state.finished.len() >= count).then(|| state.finished.drain(..count).collect())
    }

    fn spawn(&self, state: &mut State) -> io::Result<()> {
        let shared = self.shared.clone();
        thread::Builder::new().name("optgym-vector".into()).spawn(move || shared.serve())?;
        state.idle += 1;
        Ok(())
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn serve(&self) {
        let mut state = self.lock();
        loop {
            let called = self.work.wait_while(state, |state| state.calls == 0 && !state.closed);
            state = called.unwrap_or_else(PoisonError::into_inner);
            if state.closed {
                return;
            }
            (state.calls, state.idle) = (state.calls - 1, state.idle - 1);
            let mut core = None;
            while let Some(job) = state.queue.pop_front() {
                drop(state);
                let (turn, SlotOrder { mut slot, order, member }) = (job.turn(), job);
                let outcome = match member {
                    Some(member) => member.during(|| slot.carry_out(order)),
                    None => {
                        core = core.or_else(CoreClaim::take);
                        self.forecast.timing(turn, || slot.carry_out(order))
                    }
                };
                state = self.lock();
                state.finished.push_back((slot, outcome));
                if state.finished.len() == state.wanted {
                    self.enough.notify_one();
                }
            }
            (state.calls, state.idle) = (0, state.idle + 1);
        }
    }
}

/// Does not wait: a step that is under way finishes on its thread, which then drops its slot.
impl Drop for Threads {
    fn drop(&mut self) {
        if self.are_inherited() {
            // The lock may have been held at the fork, and the slots behind it half way through a step.
            std::mem::forget(self.shared.clone());
            return;
        }
        let mut state = self.shared.lock();
        state.closed = true;
        let _unclaimed = (std::mem::take(&mut state.queue), std::mem::take(&mut state.finished));
        drop(state);
        self.shared.work.notify_all();
    }
}
