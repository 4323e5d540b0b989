//! Trying again after a kill from outside, such as an operator's or the kernel's when memory is short. That says
//! nothing about what was killed.

use std::time::{Duration, Instant};

use optgym_proto::{Error, Exit, Result};

use super::interrupt;

/// The wait before each further attempt. Kills come in bursts, which the last one outlasts.
const PAUSES: [Duration; 2] = [Duration::from_millis(20), Duration::from_secs(1)];

/// Whether it is a signal with which one process ends another. A fault raises none of these, and optgym reports
/// its own kills as the limit that was passed.
pub fn is_kill(exit: Exit) -> bool {
    matches!(exit, Exit::Signal(libc::SIGKILL | libc::SIGTERM | libc::SIGINT | libc::SIGHUP))
}

/// As [`is_kill`], for a shell or bubblewrap, which exit with 128 plus the signal that killed their child.
pub fn is_kill_or_relayed(exit: Exit) -> bool {
    is_kill(exit) || matches!(exit, Exit::Code(code) if is_kill(Exit::Signal(code - 128)))
}

/// Whether the process behind an error was killed.
pub fn was_killed(error: &Error) -> bool {
    error.process().is_some_and(|process| is_kill(process.exit))
}

/// Makes up to three attempts, until one does not fail by a kill.
pub fn retry<T>(attempt: impl FnMut() -> Result<T>) -> Result<T> {
    retry_while(|outcome| outcome.as_ref().is_err_and(was_killed), attempt)
}

/// Makes up to three attempts, until one has an outcome that is not `killed`.
pub fn retry_while<T>(
    killed: impl Fn(&Result<T>) -> bool,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    for pause in PAUSES {
        let outcome = attempt();
        if !killed(&outcome) {
            return outcome;
        }
        let started = Instant::now();
        while let Some(left) = pause.checked_sub(started.elapsed()) {
            if interrupt::is_asked() {
                return Err(interrupt::error());
            }
            std::thread::sleep(left.min(interrupt::INTERVAL));
        }
    }
    attempt()
}
