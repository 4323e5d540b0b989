//! What every user of threads needs.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// Locks a mutex even if a panic poisoned it. Whatever a panic can leave half done is rebuilt from a log.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The number of cores that this process may use.
pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}
