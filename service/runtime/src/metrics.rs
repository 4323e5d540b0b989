//! What this process counts. A server reports it to Prometheus.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A number that threads add to without waiting. It has a cache line to itself.
#[derive(Default)]
#[repr(align(64))]
pub struct Counter(AtomicU64);

impl Counter {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn increment(&self) {
        self.add(1);
    }

    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Relaxed);
    }

    pub fn subtract(&self, count: usize) {
        self.0.fetch_sub(count as u64, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Workers that were found dead or hung, and so have to be replaced.
pub static WORKER_RESTARTS: Counter = Counter::new();
/// Results that a cache had. `Cache::get_or_try` counts its own, and its other users count theirs.
pub static CACHE_HITS: Counter = Counter::new();
/// Results that had to be computed.
pub static CACHE_MISSES: Counter = Counter::new();
/// What all the caches in memory hold.
pub static CACHE_BYTES: Counter = Counter::new();
/// Sessions that were ended because nobody used them.
pub static EXPIRED_SESSIONS: Counter = Counter::new();
