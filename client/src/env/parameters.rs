//! Session parameters: which belong in an episode's log, and which are sent at every reset.

use optgym_proto::{Error, ErrorKind, Result, Service, SessionId};
use optgym_service::process::interrupt;
use optgym_service::{SessionTable, envs};
use serde::de::DeserializeOwned;

use super::{CompilerEnv, Env, LogEntry};

/// The parameters that a reset sends in one call, well within a service's limit.
pub(super) const SENT_AT_ONCE: usize = 256;

impl CompilerEnv {
    pub(super) fn send(&mut self, key: &str, value: &str) -> Result<String> {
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

    pub(super) fn keep_sending(&mut self, key: &str, value: &str) -> Result<()> {
        if self.episode.is_some() {
            self.send(key, value)?;
        }
        let is_cumulative = envs::CUMULATIVE_PARAMETERS.contains(&key);
        self.parameters.retain(|(known, earlier)| known != key || (is_cumulative && earlier != value));
        self.parameters.push((key.to_owned(), value.to_owned()));
        Ok(())
    }
}

/// The reply to a parameter that stands for a typed method, or `None` if the environment does not offer that.
pub(super) fn ask(env: &mut (impl Env + ?Sized), key: &str, value: &str) -> Result<Option<String>> {
    // The lack of an episode has the same kind of error as an unknown parameter.
    env.base_mut().episode()?;
    match env.send_parameter(key, value) {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidArgument | ErrorKind::Unsupported) => Ok(None),
        reply => reply.map(Some),
    }
}

/// As [`ask`], for a reply in JSON.
pub(super) fn ask_json<T: DeserializeOwned>(
    env: &mut (impl Env + ?Sized),
    key: &str,
    value: &str,
) -> Result<Option<T>> {
    match ask(env, key, value)?.map(|reply| serde_json::from_str(&reply)).transpose() {
        // A service with no environment id is not optgym's, and may answer keys that mean nothing to it.
        Err(_) if env.description().roles.env.is_empty() => Ok(None),
        read => read.map_err(|error| Error::new(ErrorKind::Protocol, error.to_string())),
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
