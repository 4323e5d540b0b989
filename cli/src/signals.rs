//! Signals that ask a command to stop.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use optgym::{Error, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::low_level;

/// `timeout` signals a process and then its group, so signals this many milliseconds apart are one.
const ECHO: u64 = 100;

/// Whether the process was started with `SIGHUP` ignored, as by `nohup`.
fn ignores_hang_up() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|signals| signals >> (SIGHUP - 1) & 1 == 1)
}

/// The first signal sets `flag`, so that the work ends with its best so far, and a second ends the process. A
/// hang-up never does, since a terminal that closes sends several.
pub fn catch_interrupts(flag: &Arc<AtomicBool>) -> Result<()> {
    let (origin, first) = (Instant::now(), Arc::new(AtomicU64::new(u64::MAX)));
    for signal in [SIGINT, SIGTERM].into_iter().chain((!ignores_hang_up()).then_some(SIGHUP)) {
        let (flag, first) = (flag.clone(), first.clone());
        let handler = move || {
            let now = origin.elapsed().as_millis() as u64;
            flag.store(true, Relaxed);
            if now.saturating_sub(first.fetch_min(now, Relaxed)) > ECHO && signal != SIGHUP {
                let _ = low_level::emulate_default_handler(signal);
            }
        };
        // SAFETY: the handler reads the clock, uses atomics and may raise the signal again. All of that is
        // async-signal-safe, and none of it allocates, locks or panics.
        unsafe { low_level::register(signal, handler) }
            .map_err(|error| Error::io("cannot catch Ctrl-C", error))?;
    }
    Ok(())
}
