//! Reaching an episode's state again from its log: in another process, in a forked child, or after a
//! server was lost or a call to it given up.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use optgym_proto::{ErrorKind, Result, Service, SessionId, Started, Value};
use optgym_service::process::interrupt;

use super::compiler_env::{CompilerEnv, Episode, LogEntry, Setup};
use crate::Benchmark;

/// All that an episode holds beyond its benchmark. It means the same to any environment with the same compiler,
/// options and action space.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The session parameters that the reset sent.
    pub parameters: Vec<(String, String)>,
    /// What has been done since.
    pub log: Vec<LogEntry>,
    /// How much of each reward's score has been reported.
    pub reported: BTreeMap<String, f64>,
    /// The initial and baseline costs that are known, by observation. A measured one would not come out the same.
    pub initial_costs: BTreeMap<String, f64>,
}

/// How often a call is tried again after its session was lost. It may be the call that brings the server down.
const RECOVERIES: usize = 5;
/// The actions that a replay sends at once.
const REPLAYED_AT_ONCE: usize = 1024;

/// Marks a cost in a checkpoint as the value that its observation had at the start.
const AT_START: &str = " at the start";

impl CompilerEnv {
    /// The current episode, if there is one.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        let (episode, spaces) = (self.episode.as_ref()?, self.spaces());
        let cost = |suffix| {
            move |(&at, &cost): (&usize, _)| (format!("{}{suffix}", spaces.observations[at].name), cost)
        };
        let costs = episode
            .references
            .iter()
            .map(cost(""))
            .chain(episode.measured_at_start.iter().map(cost(AT_START)));
        Some(Checkpoint {
            parameters: episode.parameters.clone(),
            log: episode.log.clone(),
            reported: episode
                .reported
                .iter()
                .map(|(&at, &score)| (spaces.rewards[at].name.clone(), score))
                .collect(),
            initial_costs: costs.collect(),
        })
    }

    /// Starts an episode on `benchmark`, and replays `checkpoint` in it. If that fails, the old episode goes on.
    pub fn restore(&mut self, benchmark: Benchmark, checkpoint: Checkpoint) -> Result<()> {
        let (spaces, Checkpoint { parameters, log, reported, initial_costs }) = (self.spaces(), checkpoint);
        let (mut references, mut measured_at_start) = (HashMap::new(), HashMap::new());
        for (name, cost) in initial_costs {
            match name.strip_suffix(AT_START) {
                Some(name) => measured_at_start.insert(spaces.observation_index(name)?, cost),
                None => references.insert(spaces.observation_index(&name)?, cost),
            };
        }
        let reported = reported.iter().map(|(name, &score)| Ok((spaces.reward_index(name)?, score)));
        let reported = reported.collect::<Result<_>>()?;
        let replayed = self.recovering(|env| env.replay(&benchmark, &parameters, &log))?;
        let _ = self.end_episode();
        self.benchmark = Some(benchmark);
        let (session, has_moved, is_over) =
            (Some(replayed.session), !log.is_empty(), replayed.end_of_session);
        self.episode = Some(Episode {
            session,
            parameters,
            last_step: log
                .iter()
                .rposition(|entry| matches!(entry, LogEntry::Action(_)))
                .unwrap_or(log.len()),
            log,
            has_moved,
            is_over,
            references,
            measured_at_start,
            reported,
        });
        Ok(())
    }

    /// Does `work`, and does it again if the server or the session was lost meanwhile.
    ///
    /// Nobody knows whether a call that got no reply was applied. So its session is never used again, and the next
    /// is rebuilt from the log, which holds only what was answered.
    pub(super) fn recovering<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        self.adopt()?;
        if self.setup.service.remote.is_none() {
            return work(self);
        }
        let (link, mut recoveries, mut abandoned) = (self.setup.service.clone(), 0, None);
        let server = link.remote.as_deref().expect("it has just been checked");
        loop {
            server.await_return()?;
            if let Some(session) = abandoned {
                let _ = server.end_session(session);
            }
            match work(self) {
                Err(error) if server.notice_loss(&error) => {
                    abandoned = self.episode.as_mut().and_then(|episode| episode.session.take());
                    recoveries += 1;
                    if recoveries > RECOVERIES {
                        return Err(error);
                    }
                }
                outcome => return outcome,
            }
        }
    }

    /// Makes a call that may change the session.
    pub(super) fn in_session<T>(&mut self, call: impl Fn(&dyn Service, SessionId) -> Result<T>) -> Result<T> {
        self.recovering(|env| {
            let session = env.session()?;
            let result = call(&**env.setup.service, session);
            // A server may yet finish a call that was given up, and has finished one whose reply is unreadable.
            // Either way its session no longer matches the log.
            if let Err(error) = &result
                && env.address().is_some()
                && (interrupt::has_stopped() || error.kind() == ErrorKind::Protocol)
            {
                env.episode()?.session = None;
                // This is given up too, if the server does not answer at once.
                let _ = interrupt::interruptible(|| true, || env.setup.service.end_session(session));
            }
            result
        })
    }

    /// The episode's session, which is rebuilt if it has been lost.
    fn session(&mut self) -> Result<SessionId> {
        if let Some(session) = self.episode()?.session {
            return Ok(session);
        }
        let Episode { parameters, log, .. } = self.episode()?.clone();
        let benchmark = self.benchmark.clone().expect("an episode has a benchmark");
        let session = self.replay(&benchmark, &parameters, &log)?.session;
        self.episode()?.session = Some(session);
        Ok(session)
    }

    /// In a forked child, trades the parent's service for one of this process's own.
    fn adopt(&mut self) -> Result<()> {
        if self.setup.service.is_inherited() {
            self.setup = Arc::new(Setup {
                service: self.setup.service.for_this_process()?,
                ..Setup::clone(&self.setup)
            });
            self.episode.iter_mut().for_each(|episode| episode.session = None);
        }
        Ok(())
    }

    fn replay(
        &mut self,
        benchmark: &Benchmark,
        parameters: &[(String, String)],
        log: &[LogEntry],
    ) -> Result<Started> {
        let mut started = self.open_session(benchmark, parameters, &[])?;
        let (service, session) = (&self.setup.service, started.session);
        let mut actions = Vec::new();
        // The step after the last entry also reports an action space that a parameter has changed.
        let replayed = log.iter().map(Some).chain([None]).try_for_each(|entry| {
            if let Some(LogEntry::Action(action)) = entry {
                actions.push(action.clone());
                return Ok(());
            }
            take_all(&***service, &mut started, &std::mem::take(&mut actions))?;
            match entry {
                Some(LogEntry::Parameter(key, value)) => {
                    service.send_parameters(session, &[(key.clone(), value.clone())]).map(drop)
                }
                _ => Ok(()),
            }
        });
        replayed.inspect_err(|_| drop(service.end_session(session)))?;
        self.action_space =
            started.new_action_space.take().map_or_else(|| self.first_action_space.clone(), Arc::new);
        Ok(started)
    }
}

/// Applies the actions in as many steps as the service's limit takes, and brings `started` up to date.
fn take_all(service: &dyn Service, started: &mut Started, mut actions: &[Value]) -> Result<()> {
    let mut at_once = REPLAYED_AT_ONCE;
    loop {
        let (now, later) = actions.split_at(at_once.min(actions.len()));
        match service.step(started.session, now, &[]) {
            Err(error) if error.kind() == ErrorKind::LimitExceeded && now.len() > 1 => {
                at_once = now.len() / 2
            }
            stepped => {
                let stepped = stepped?;
                started.new_action_space = stepped.new_action_space.or(started.new_action_space.take());
                started.end_of_session |= stepped.end_of_session;
                actions = later;
                if actions.is_empty() || stepped.end_of_session {
                    return Ok(());
                }
            }
        }
    }
}
