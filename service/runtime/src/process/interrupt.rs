//! Giving up a wait for a child process or a server, for callers that handle Ctrl-C themselves.
//!
//! The check runs on the waiting thread, so a call that is not interrupted pays for no hand-over to another.

use std::cell::Cell;
use std::time::{Duration, Instant};

use optgym_proto::{Error, ErrorKind};

/// How long a wait may go without a check.
pub const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
enum Watch {
    Off,
    On { should_stop: fn() -> bool, checked: Instant },
    Stopped,
}

thread_local! {
    static WATCH: Cell<Watch> = const { Cell::new(Watch::Off) };
}

fn under<T>(watch: Watch, work: impl FnOnce() -> T) -> T {
    struct Restore(Watch);
    impl Drop for Restore {
        fn drop(&mut self) {
            WATCH.set(self.0);
        }
    }
    let _outer = Restore(WATCH.replace(watch));
    work()
}

/// Runs `work`, and asks `should_stop` ten times a second while this thread waits for a compiler or a server.
///
/// Once that says yes, the compiler is killed and the call fails as it would at a deadline, with
/// [`ErrorKind::Timeout`]. As after any failure, the episode is as it was before the call.
pub fn interruptible<T>(should_stop: fn() -> bool, work: impl FnOnce() -> T) -> T {
    under(Watch::On { should_stop, checked: Instant::now() }, work)
}

/// Runs `work` to its end. This is for probes, which would remember an interruption as a finding.
pub fn shielded<T>(work: impl FnOnce() -> T) -> T {
    under(Watch::Off, work)
}

/// Whether this thread's waits can be interrupted at all.
pub fn is_watched() -> bool {
    !matches!(WATCH.get(), Watch::Off)
}

/// Whether this thread has given up a wait, without asking again.
pub fn has_stopped() -> bool {
    matches!(WATCH.get(), Watch::Stopped)
}

/// Whether this thread should give up waiting. It is cheap enough to ask before every wait.
pub fn is_asked() -> bool {
    match WATCH.get() {
        Watch::On { should_stop, checked } if checked.elapsed() >= INTERVAL / 2 => {
            let stop = should_stop();
            WATCH.set(if stop { Watch::Stopped } else { Watch::On { should_stop, checked: Instant::now() } });
            stop
        }
        watch => matches!(watch, Watch::Stopped),
    }
}

/// The error of a wait that was given up. It is a timeout, because those are never cached or tried again.
pub fn error() -> Error {
    Error::new(ErrorKind::Timeout, "interrupted")
}
