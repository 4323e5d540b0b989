//! The caller's side of a search. The search has a thread of its own, so that the caller hears of it, and can
//! interrupt it, however long one call to the compiler takes.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use optgym_proto::{Error, Result};
use optgym_service::catch_panic;
use optgym_service::process::interrupt;

use super::Progress;
use super::trial::clock::Clock;

/// How often progress is reported.
pub(super) const TICK: Duration = Duration::from_millis(50);
/// A wait that is shorter than this, or than this share of the budget, needs no explaining.
const LONG_WAIT: (Duration, f64) = (Duration::from_secs(2), 0.1);

/// What a search tells its caller.
pub(crate) enum Update {
    Progress(Progress),
    /// What the user should know about how the benchmark was loaded.
    Loaded(String),
    /// What its time goes on.
    Cost(String),
}

pub(super) type Sender = mpsc::Sender<Update>;

/// Whether the user should be told of a wait that is this long.
pub(super) fn is_long(clock: &Clock, wait: Duration) -> bool {
    clock.limit.is_some() && wait >= LONG_WAIT.0.max(clock.share(LONG_WAIT.1))
}

/// Runs `search`, and passes its news to `listener` on this thread.
pub(super) fn monitor<T: Send>(
    clock: &Arc<Clock>,
    search: impl FnOnce(Sender) -> Result<T> + Send,
    mut listener: impl FnMut(Update),
) -> Result<T> {
    /// Keeps a panic in the listener from waiting for the whole search.
    struct CutOff<'a>(&'a Clock);
    impl Drop for CutOff<'_> {
        fn drop(&mut self) {
            self.0.cut_off();
        }
    }
    let (sender, news) = mpsc::channel();
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("optgym-judge".into());
        let thread = thread.spawn_scoped(scope, || catch_panic("the search", || search(sender)));
        let thread = thread.map_err(|error| Error::io("cannot start a search thread", error))?;
        let (_cut_off, mut is_unexplained) = (CutOff(clock), true);
        loop {
            match news.recv_timeout(TICK) {
                Ok(first) => {
                    let mut waiting = [first].into_iter().chain(news.try_iter()).collect::<Vec<_>>();
                    // A slow listener gets only the latest figures.
                    let latest = waiting.iter().rposition(|item| matches!(item, Update::Progress(_)));
                    for (at, item) in waiting.drain(..).enumerate() {
                        is_unexplained &= matches!(item, Update::Loaded(_));
                        if !matches!(item, Update::Progress(_)) || Some(at) == latest {
                            listener(item);
                        }
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if interrupt::is_asked() {
                clock.cut_off();
            }
            if !clock.is_interrupted() && is_unexplained && is_long(clock, clock.elapsed()) {
                is_unexplained = false;
                listener(Update::Cost(format!(
                    "loading, and measuring and validating the baseline, have taken {:.0?} so far. A result needs \
                     those, so they go on even past the time limit of {:?}",
                    clock.elapsed(),
                    clock.limit.unwrap_or_default()
                )));
            }
        }
        thread.join().expect("its panic was caught")
    })
}
