//! The bound on how many commands run at once.

use std::sync::{Condvar, Mutex, PoisonError};

use super::PerProcess;
use crate::lock;

/// The right to have one command running. There are a few for each core.
pub(super) struct Permit;

static RUNNING: PerProcess<(Mutex<usize>, Condvar)> = PerProcess::new();

impl Permit {
    pub fn acquire() -> Self {
        let (running, freed) = RUNNING.get();
        let waited = freed.wait_while(lock(running), |running| *running >= 4 * crate::cores());
        *waited.unwrap_or_else(PoisonError::into_inner) += 1;
        Permit
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let (running, freed) = RUNNING.get();
        *lock(running) -= 1;
        freed.notify_one();
    }
}
