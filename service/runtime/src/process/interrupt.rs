//! Giving up a wait for a child process or a server, for callers that handle Ctrl-C themselves.
//!
//! The check runs on the waiting thread, so a call that is not interrupted pays for no hand-over to another.

use std::cell::{Cell, OnceCell};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use optgym_proto::{Error, ErrorKind, Result};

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
    /// On a thread of [`side_by_side`], whether its caller has given up.
    static IS_ABANDONED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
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

/// Does `work` for each item, on all cores, and stops it all if this thread is interrupted. An error is that of the
/// first item that fails.
#[doc(hidden)]
pub fn side_by_side<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> Result<T> + Sync) -> Result<Vec<T>> {
    let threads = crate::cores().min(items.len());
    if threads < 2 {
        return items.iter().map(work).collect();
    }
    let (next, is_abandoned, (sender, results)) = (AtomicUsize::new(0), Arc::default(), mpsc::channel());
    let take = |sender: mpsc::Sender<_>| {
        IS_ABANDONED.with(|flag| drop(flag.set(Arc::clone(&is_abandoned))));
        let should_stop = || IS_ABANDONED.with(|flag| flag.get().is_some_and(|flag| flag.load(Relaxed)));
        for at in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&at| at < items.len()) {
            let result = interruptible(should_stop, || work(&items[at]));
            if result.is_err() {
                next.store(items.len(), Relaxed);
            }
            let _ = sender.send((at, result));
        }
    };
    let mut done = Vec::new();
    std::thread::scope(|scope| {
        std::iter::repeat_n(sender, threads).for_each(|sender| drop(scope.spawn(|| take(sender))));
        loop {
            match results.recv_timeout(INTERVAL) {
                Ok(result) => done.push(result),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
            if is_asked() {
                next.store(items.len(), Relaxed);
                is_abandoned.store(true, Relaxed);
            }
        }
    });
    done.sort_by_key(|(at, _)| *at);
    if has_stopped() { Err(error()) } else { done.into_iter().map(|(_, result)| result).collect() }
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
