//! How much time a search has left, and whether it has been interrupted.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use optgym_proto::{Error, ErrorKind};

use super::watch;

/// How long after an interrupt a search may go on checking its best.
pub(crate) const WINDING_UP: Duration = Duration::from_millis(1500);

/// The error of a search that was interrupted before it had anything to report.
pub(crate) fn interrupted_early() -> Error {
    Error::new(ErrorKind::Timeout, "interrupted before the baseline was known, so there is no result")
}

pub(crate) struct Clock {
    started: Instant,
    /// The budget, if that is one of time.
    pub limit: Option<Duration>,
    interrupt: Arc<AtomicBool>,
    interrupted_at: OnceLock<Instant>,
    is_cut_off: AtomicBool,
}

impl Clock {
    pub fn start(limit: Option<Duration>, interrupt: Arc<AtomicBool>) -> Arc<Self> {
        Arc::new(Self {
            started: Instant::now(),
            limit,
            interrupt,
            interrupted_at: OnceLock::new(),
            is_cut_off: AtomicBool::new(false),
        })
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Whether no more than `time` is left of the budget. That is never so under a budget of steps.
    pub fn is_within(&self, time: Duration) -> bool {
        self.limit.is_some_and(|limit| limit.saturating_sub(self.elapsed()) <= time)
    }

    /// This share of a budget of time. Nothing, under a budget of steps.
    pub fn share(&self, share: f64) -> Duration {
        let seconds = self.limit.unwrap_or_default().as_secs_f64();
        Duration::try_from_secs_f64(seconds * share).unwrap_or(Duration::MAX)
    }

    /// Interrupts the search, and leaves it no time to wind up.
    pub fn cut_off(&self) {
        self.is_cut_off.store(true, Relaxed);
    }

    pub fn is_interrupted(&self) -> bool {
        self.has_been_interrupted_for(Duration::ZERO)
    }

    /// The time counts from when the interrupt was first seen.
    pub fn has_been_interrupted_for(&self, time: Duration) -> bool {
        self.is_cut_off.load(Relaxed)
            || self.interrupt.load(Relaxed) && self.interrupted_at.get_or_init(Instant::now).elapsed() >= time
    }

    /// Runs `work`, unless it still waits for something this long after an interrupt.
    pub fn within<T>(self: &Arc<Self>, grace: Duration, work: impl FnOnce() -> T) -> Option<T> {
        let clock = self.clone();
        watch::unless(move || clock.has_been_interrupted_for(grace), work)
    }

    /// Runs `work` that the search can do without, unless there is an interrupt or only `reserve` is left.
    pub fn sparing<T>(self: &Arc<Self>, reserve: Duration, work: impl FnOnce() -> T) -> Option<T> {
        let clock = self.clone();
        let is_over = move || clock.is_interrupted() || clock.is_within(reserve);
        if is_over() { None } else { watch::unless(is_over, work) }
    }
}
