//! Waiting for a server that has gone, and checking that the one which comes back is the same.

use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use optgym_proto::{Error, ErrorKind, Result, Service};
use optgym_service::lock;
use optgym_service::process::interrupt;

use super::Grpc;

const FIRST_PAUSE: Duration = Duration::from_millis(5);

impl Grpc {
    /// Whether `error` means that the server or a session has been lost, in a way that a replay can mend. If so,
    /// the server is in doubt until [`await_return`](Self::await_return) has succeeded.
    ///
    /// Other servers than optgym's give the ids of lost sessions to new ones, so nothing is tried with those.
    pub(crate) fn notice_loss(&self, error: &Error) -> bool {
        let is_lost = self.pool.is_optgym()
            && matches!(error.kind(), ErrorKind::Transport | ErrorKind::SessionNotFound);
        if is_lost {
            let mut since = self.lost_since();
            since.get_or_insert_with(|| {
                tracing::warn!(%error, "reconnecting");
                Instant::now()
            });
            self.is_in_doubt.store(true, Relaxed);
        }
        is_lost
    }

    /// Returns at once, unless the server is in doubt. All who wait for it share one deadline.
    pub(crate) fn await_return(&self) -> Result<()> {
        let mut pause = FIRST_PAUSE;
        while self.is_in_doubt.load(Relaxed) {
            self.pool.hang_up();
            let outcome = self.check_unchanged();
            let mut since = self.lost_since();
            let error = match outcome {
                Ok(()) => {
                    *since = None;
                    self.is_in_doubt.store(false, Relaxed);
                    break;
                }
                Err(error) if error.kind() == ErrorKind::Transport => error,
                Err(error) => return Err(error),
            };
            if since.is_some_and(|since| since.elapsed() >= self.reconnect_time) {
                return Err(error.context(format_args!("gave up after {:?}", self.reconnect_time)));
            }
            drop(since);
            std::thread::sleep(pause);
            pause = interrupt::INTERVAL.min(2 * pause);
            if interrupt::is_asked() {
                return Err(interrupt::error());
            }
        }
        Ok(())
    }

    /// Under another compiler or other spaces, the same log would lead to another state.
    fn check_unchanged(&self) -> Result<()> {
        let (before, now) = (self.version()?.compiler, self.fetch_version()?.compiler);
        // Bounds and defaults may hold NaN, which is not equal to itself.
        let what = if before != now {
            format!("the compiler {now} in place of {before}")
        } else if format!("{:?}", self.describe()?) != format!("{:?}", self.fetch_description()?) {
            "other options or spaces".to_owned()
        } else {
            return Ok(());
        };
        let address = self.pool.address();
        Err(Error::unsupported(format!("the service at {address} has come back with {what}")))
    }

    fn lost_since(&self) -> MutexGuard<'_, Option<Instant>> {
        lock(&self.lost_since)
    }
}
