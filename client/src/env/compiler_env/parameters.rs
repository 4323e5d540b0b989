//! Session parameters: which belong in an episode's log, and which are sent at every reset.

use optgym_proto::{Error, ErrorKind, Result, Service, SessionId};
use optgym_service::SessionTable;
use optgym_service::process::interrupt;

use super::{CompilerEnv, LogEntry};

/// The parameters that a reset sends in one call, well within a service's limit.
pub(super) const SENT_AT_ONCE: usize = 256;
/// The parameters that add to what earlier values did. Any other takes the place of its earlier value.
const CUMULATIVE: [&str; 2] = ["llvm.add_action", "llvm.apply_baseline_optimizations"];

impl CompilerEnv {
    pub(in crate::env) fn send(&mut self, key: &str, value: &str) -> Result<String> {
        let pair = [(key.to_owned(), value.to_owned())];
        let (replies, logged) = self.in_session(|service, session| {
            Ok((service.send_parameters(session, &pair)?, newly_logged(service, session, 1)?))
        })?;
        let [reply] = <[String; 1]>::try_from(replies).map_err(|replies| {
            let message = format!("the service sent {} replies to the parameter {key}", replies.len());
            Error::new(ErrorKind::Protocol, message)
        })?;
        if logged > 0 {
            let episode = self.episode()?;
            episode.log.push(LogEntry::Parameter(key.to_owned(), value.to_owned()));
            episode.has_moved = true;
            // Only the reply to a step can say that the action space has changed.
            self.exchange(&[], &[], &[])?;
        }
        Ok(reply)
    }

    pub(in crate::env) fn keep_sending(&mut self, key: &str, value: &str) -> Result<()> {
        if self.episode.is_some() {
            self.send(key, value)?;
        }
        let is_cumulative = CUMULATIVE.contains(&key);
        self.parameters.retain(|(known, earlier)| known != key || (is_cumulative && earlier != value));
        self.parameters.push((key.to_owned(), value.to_owned()));
        Ok(())
    }
}

/// How many of the `sent` actions or parameters of a session's last call are part of its state. With a service
/// that cannot say, such as CompilerGym's, all are taken to be.
pub(super) fn newly_logged(service: &dyn Service, session: SessionId, sent: usize) -> Result<usize> {
    let is_lost = |error: &Error| matches!(error.kind(), ErrorKind::Transport | ErrorKind::SessionNotFound);
    match service.send_parameters(session, &[(SessionTable::NEWLY_LOGGED.to_owned(), String::new())]) {
        Ok(replies) => Ok(replies.first().and_then(|count| count.parse().ok()).unwrap_or(sent).min(sent)),
        Err(error) if is_lost(&error) || interrupt::has_stopped() => Err(error),
        Err(_) => Ok(sent),
    }
}
