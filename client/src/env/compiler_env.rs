//! The environment under all wrappers: one session of a service, and the rewards computed from it.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use optgym_proto::{
    ActionSpace, Description, Error, ErrorKind, Program, Result, RewardSpace, SessionId, Started, Stepped,
    Value,
};

use super::link::Link;
use super::parameters::{self, newly_logged};
use super::reward::{Score, baseline_of, cost_of, initial_of};
use super::{Env, Query, Step, views};
use crate::Benchmark;

/// One thing that was done in an episode. The benchmark and these, in order, define its state.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum LogEntry {
    /// An action.
    Action(Value),
    /// The key and value of a session parameter that changed the session.
    Parameter(String, String),
}

/// What an environment and its forks share. Spaces are positions in the description.
#[derive(Clone)]
pub(super) struct Setup {
    pub service: Arc<Link>,
    pub description: Arc<Description>,
    pub action_space: usize,
    pub observation: Option<usize>,
    pub reward: Option<usize>,
}

#[derive(Clone)]
pub(super) struct Episode {
    /// `None` when it has to be rebuilt from the log.
    pub session: Option<SessionId>,
    /// The parameters that the reset sent.
    pub parameters: Vec<(String, String)>,
    pub log: Vec<LogEntry>,
    /// Where the last step's actions start in the log.
    pub last_step: usize,
    /// Whether the state may differ from the one that the reset gave.
    pub has_moved: bool,
    pub is_over: bool,
    /// Initial and baseline costs, which do not change within an episode, by observation.
    pub references: HashMap<usize, f64>,
    /// Initial costs that no observation gives later on, by the cost's observation.
    pub measured_at_start: HashMap<usize, f64>,
    /// How much of each reward's score has been reported.
    pub reported: HashMap<usize, f64>,
}

/// A compiler environment. [`make`](crate::make) and [`connect`](crate::connect) build one, and most of what
/// it can do is in the [`Env`] trait.
pub struct CompilerEnv {
    pub(super) setup: Arc<Setup>,
    pub(super) action_space: Arc<ActionSpace>,
    pub(super) first_action_space: Arc<ActionSpace>,
    pub(super) benchmark: Option<Benchmark>,
    /// Sent at every reset.
    pub(super) parameters: Vec<(String, String)>,
    pub(super) episode: Option<Episode>,
}

/// What one call to the service gave.
pub(super) struct Exchange {
    reply: Stepped,
    scores: Vec<Score>,
}

impl CompilerEnv {
    pub(super) fn new(setup: Setup, benchmark: Option<Benchmark>) -> Result<Self> {
        let none = || Error::new(ErrorKind::Protocol, "the service has no action space");
        let action_space =
            Arc::new(setup.description.action_spaces.get(setup.action_space).ok_or_else(none)?.clone());
        let (setup, first_action_space) = (Arc::new(setup), action_space.clone());
        Ok(Self { setup, action_space, first_action_space, benchmark, parameters: Vec::new(), episode: None })
    }

    /// The benchmark of the current episode, or of the next.
    pub fn benchmark(&self) -> Option<&Benchmark> {
        self.benchmark.as_ref()
    }

    /// What has been done since the reset.
    pub fn log(&self) -> &[LogEntry] {
        self.episode.as_ref().map_or(&[], |episode| &episode.log)
    }

    /// Whether there has been a reset, and no [`close`](Env::close) since.
    pub fn has_episode(&self) -> bool {
        self.episode.is_some()
    }

    /// Whether the episode has reached an end of its own, and so takes no more actions.
    ///
    /// One that leaves nothing to decide is over at its reset. A step with no actions then gives its reward, and
    /// is [`terminated`](Step::terminated).
    pub fn is_over(&self) -> bool {
        self.episode.as_ref().is_some_and(|episode| episode.is_over)
    }

    /// The session parameters that are sent at every reset.
    pub fn parameters(&self) -> &[(String, String)] {
        &self.parameters
    }

    /// The reward that every step returns, if one was picked.
    pub fn reward_space(&self) -> Option<&RewardSpace> {
        self.setup.reward.map(|index| &self.spaces().rewards[index])
    }

    /// The compiler's version.
    pub fn compiler_version(&self) -> Result<String> {
        Ok(self.setup.service.for_this_process()?.version()?.compiler)
    }

    /// The version of the service itself.
    pub fn service_version(&self) -> Result<String> {
        Ok(self.setup.service.for_this_process()?.version()?.service)
    }

    /// The server's address, unless the service is in this process.
    pub fn address(&self) -> Option<&str> {
        self.setup.service.address()
    }

    /// Picks another observation and reward for every step to return. The episode goes on.
    pub fn select(&mut self, observation: Option<&str>, reward: Option<&str>) -> Result<()> {
        let observation = observation.map(|name| self.spaces().observation_index(name)).transpose()?;
        let reward = reward.map(|name| self.spaces().reward_index(name)).transpose()?;
        self.setup = Arc::new(Setup { observation, reward, ..Setup::clone(&self.setup) });
        Ok(())
    }

    /// Several observations of the current state, in one call to the service.
    pub fn observe_all(&mut self, names: &[impl AsRef<str>]) -> Result<Vec<Value>> {
        let indices = names.iter().map(|name| self.spaces().observation_index(name.as_ref()));
        let Ok(indices) = indices.collect::<Result<Vec<_>>>() else {
            return names.iter().map(|name| self.observe_one(name.as_ref())).collect();
        };
        Ok(self.exchange(&[], &indices, &[])?.reply.observations)
    }

    /// An independent copy, in the same state.
    pub fn fork(&mut self) -> Result<Self> {
        let mut episode = self.episode.clone();
        if let Some(episode) = &mut episode {
            episode.session = Some(self.in_session(|service, session| service.fork_session(session))?);
        }
        Ok(Self {
            setup: self.setup.clone(),
            action_space: self.action_space.clone(),
            first_action_space: self.first_action_space.clone(),
            benchmark: self.benchmark.clone(),
            parameters: self.parameters.clone(),
            episode,
        })
    }

    pub(super) fn spaces(&self) -> &Description {
        &self.setup.description
    }

    pub(super) fn episode(&mut self) -> Result<&mut Episode> {
        self.episode
            .as_mut()
            .ok_or_else(|| Error::invalid("there is no episode; reset the environment first"))
    }

    pub(super) fn end_episode(&mut self) -> Result<()> {
        let session = self.episode.take().and_then(|episode| episode.session);
        let service = &self.setup.service;
        match session.filter(|_| !service.is_inherited()).map(|id| service.end_session(id)) {
            // The session has gone with its server, or else will expire.
            Some(Err(error)) if error.kind() != ErrorKind::Transport => Err(error),
            _ => Ok(()),
        }
    }

    pub(super) fn observe_one(&mut self, name: &str) -> Result<Value> {
        let Ok(index) = self.spaces().observation_index(name) else {
            return views::observe(self, name, Self::before_last_step);
        };
        Ok(self.exchange(&[], &[index], &[])?.reply.observations.remove(0))
    }

    pub(super) fn score_of(&mut self, name: &str) -> Result<Score> {
        let index = self.spaces().reward_index(name)?;
        Ok(self.exchange(&[], &[], &[index])?.scores[0])
    }

    pub(super) fn collect_reward(&mut self, name: &str) -> Result<f64> {
        let (index, score) = (self.spaces().reward_index(name)?, self.score_of(name)?.value);
        Ok(score - self.episode()?.reported.insert(index, score).unwrap_or(0.0))
    }

    /// Starts a session and sends it the parameters. The program's bytes go only if the service lacks them.
    pub(super) fn open_session(
        &self,
        benchmark: &Benchmark,
        parameters: &[(String, String)],
        observations: &[usize],
    ) -> Result<Started> {
        let Setup { service, action_space, .. } = &*self.setup;
        let at_once = if parameters.is_empty() { observations } else { &[] };
        let program = benchmark.program();
        let mut started = match service.start_session(Program::named(program.uri()), *action_space, at_once) {
            Err(error) if error.kind() == ErrorKind::BenchmarkNotFound && program.contents().is_some() => {
                service.start_session(program.clone(), *action_space, at_once)
            }
            other => other,
        }?;
        let mut finish = || {
            if !parameters.is_empty() {
                for some in parameters.chunks(parameters::SENT_AT_ONCE) {
                    service.send_parameters(started.session, some)?;
                }
                let reply = service.step(started.session, &[], observations)?;
                started.observations = reply.observations;
                started.new_action_space = reply.new_action_space.or(started.new_action_space.take());
            }
            self.check_count(observations, &started.observations)
        };
        match finish() {
            Ok(()) => Ok(started),
            Err(error) => service.end_session(started.session).and(Err(error)),
        }
    }

    fn check_count(&self, asked: &[usize], values: &[Value]) -> Result<()> {
        if asked.len() == values.len() {
            return Ok(());
        }
        let names: Vec<_> =
            asked.iter().map(|&index| self.spaces().observations[index].name.as_str()).collect();
        let message =
            format!("the service sent {} values for the observations [{}]", values.len(), names.join(", "));
        Err(Error::new(ErrorKind::Protocol, message))
    }

    /// Makes sure that the initial value of the observation `cost` is known.
    fn measure_at_start(&mut self, cost: usize) -> Result<()> {
        let episode = self.episode()?;
        if episode.measured_at_start.contains_key(&cost) {
            return Ok(());
        }
        let value = match (episode.has_moved, self.benchmark.clone()) {
            (true, Some(benchmark)) => {
                let mut started = self.recovering(|env| {
                    let started = env.open_session(&benchmark, &env.parameters, &[cost])?;
                    env.setup.service.end_session(started.session).map(|_| started)
                })?;
                started.observations.remove(0)
            }
            _ => self.exchange(&[], &[cost], &[])?.reply.observations.remove(0),
        };
        let initial = cost_of(&self.spaces().observations[cost].name, &value)?;
        self.episode()?.measured_at_start.insert(cost, initial);
        Ok(())
    }

    /// Applies actions, observes, and scores rewards, in one call to the service once the rewards' initial and
    /// baseline costs are known. Those are fetched beforehand, so that a failure there moves nothing.
    pub(super) fn exchange(
        &mut self,
        actions: &[Value],
        observations: &[usize],
        rewards: &[usize],
    ) -> Result<Exchange> {
        let setup = self.setup.clone();
        let Description { rewards: reward_spaces, observations: spaces, .. } = &*setup.description;
        let was_over = self.is_over();
        // A final reward's cost is asked for only once the episode is known to be over.
        let (mut asked, mut at_end) = (observations.to_vec(), Vec::new());
        let mut inputs = Vec::new();
        for reward in rewards.iter().map(|&index| &reward_spaces[index]) {
            let cost = setup.description.observation_index(&reward.cost)?;
            let initial = match initial_of(reward) {
                Some(name) => self.reference(name)?,
                None => {
                    self.measure_at_start(cost).and_then(|()| Ok(self.episode()?.measured_at_start[&cost]))?
                }
            };
            let baseline = baseline_of(reward).map(|name| self.reference(name)).transpose()?;
            let batch = if reward.is_final && !was_over { &mut at_end } else { &mut asked };
            if !batch.contains(&cost) {
                batch.push(cost);
            }
            inputs.push((reward, initial, baseline, cost));
        }

        let is_half_done = Cell::new(false);
        let stepped = self.in_session(|service, session| {
            let mut reply = service.step(session, actions, &asked)?;
            // Actions after the one that ends the episode are not applied.
            let may_have_skipped = reply.end_of_session && actions.len() > 1;
            let applied =
                if may_have_skipped { newly_logged(service, session, actions.len())? } else { actions.len() };
            if reply.end_of_session && !at_end.is_empty() {
                is_half_done.set(true);
                reply.observations.extend(service.step(session, &[], &at_end)?.observations);
            }
            Ok((reply, applied))
        });
        // The service cannot take back a step that it has answered, so the session is rebuilt from the log.
        if stepped.is_err()
            && is_half_done.get()
            && let Some(session) = self.episode()?.session.take()
        {
            let _ = self.setup.service.end_session(session);
        }
        let (mut reply, applied) = stepped?;
        if reply.end_of_session {
            asked.extend(at_end);
        }
        let episode = self.episode()?;
        if !actions.is_empty() {
            episode.last_step = episode.log.len();
        }
        episode.log.extend(actions[..applied].iter().cloned().map(LogEntry::Action));
        episode.has_moved |= !actions.is_empty();
        episode.is_over |= reply.end_of_session;
        let is_over = episode.is_over;
        if let Some(space) = reply.new_action_space.take() {
            self.action_space = Arc::new(space);
        }
        self.check_count(&asked, &reply.observations)?;
        let scores = inputs.into_iter().map(|(reward, initial, baseline, cost)| {
            if reward.is_final && !is_over {
                return Ok(Score { value: 0.0, ..Score::new(reward, initial, baseline, initial) });
            }
            let at = asked.iter().position(|&index| index == cost).expect("its cost was asked for above");
            Ok(Score::new(reward, initial, baseline, cost_of(&spaces[cost].name, &reply.observations[at])?))
        });
        let scores = scores.collect::<Result<_>>()?;
        reply.observations.truncate(observations.len());
        Ok(Exchange { reply, scores })
    }

    /// The cost in an observation that stays the same throughout an episode.
    fn reference(&mut self, name: &str) -> Result<f64> {
        let index = self.spaces().observation_index(name)?;
        if let Some(&cost) = self.episode()?.references.get(&index) {
            return Ok(cost);
        }
        let cost = cost_of(name, &self.observe_one(name)?)?;
        self.episode()?.references.insert(index, cost);
        Ok(cost)
    }
}

impl Env for CompilerEnv {
    fn base(&self) -> &CompilerEnv {
        self
    }

    fn base_mut(&mut self) -> &mut CompilerEnv {
        self
    }

    fn action_space(&self) -> &ActionSpace {
        &self.action_space
    }

    /// If the new episode cannot start, the old one goes on.
    fn start(&mut self, benchmark: Option<Benchmark>) -> Result<Value> {
        let none =
            || Error::invalid("there is no benchmark; name one when you build or reset the environment");
        let benchmark = benchmark.or_else(|| self.benchmark.clone()).ok_or_else(none)?;
        let mut started = self.recovering(|env| {
            env.open_session(&benchmark, &env.parameters, env.setup.observation.as_slice())
        })?;
        if let Err(error) = self.end_episode() {
            tracing::warn!(%error, "the last episode could not be ended");
        }
        self.benchmark = Some(benchmark);
        self.action_space =
            started.new_action_space.map_or_else(|| self.first_action_space.clone(), Arc::new);
        self.episode = Some(Episode {
            session: Some(started.session),
            parameters: self.parameters.clone(),
            log: Vec::new(),
            last_step: 0,
            has_moved: false,
            is_over: started.end_of_session,
            references: HashMap::new(),
            measured_at_start: HashMap::new(),
            reported: HashMap::new(),
        });
        Ok(started.observations.pop().unwrap_or_default())
    }

    fn apply(&mut self, actions: &[Value], query: &Query) -> Result<Step> {
        let Setup { description, observation, reward, .. } = &*self.setup.clone();
        let observations = query.observations.iter().map(|name| description.observation_index(name));
        let observations = observations.chain(observation.map(Ok)).collect::<Result<Vec<_>>>()?;
        let rewards = query.rewards.iter().map(|name| description.reward_index(name));
        let rewards = rewards.chain(reward.map(Ok)).collect::<Result<Vec<_>>>()?;
        let Exchange { reply, scores } = self.exchange(actions, &observations, &rewards)?;

        // One reward can be asked for twice, so all are worked out before any is marked as reported.
        let Episode { reported, log, is_over, .. } = self.episode()?;
        let scored = || rewards.iter().copied().zip(scores.iter().map(|score| score.value));
        let earned = scored().map(|(index, score)| score - reported.get(&index).unwrap_or(&0.0)).collect();
        reported.extend(scored());

        let was_over_at_reset = *is_over && !log.iter().any(|entry| matches!(entry, LogEntry::Action(_)));
        let mut step = Step {
            terminated: reply.end_of_session || was_over_at_reset,
            had_effect: reply.had_effect,
            observations: reply.observations,
            rewards: earned,
            ..Step::default()
        };
        if observation.is_some() {
            step.observation = step.observations.pop().unwrap_or_default();
        }
        if reward.is_some() {
            step.reward = step.rewards.pop().unwrap_or_default();
            step.baseline_gains_nothing = scores.last().is_some_and(|score| score.baseline_gains_nothing);
        }
        Ok(step)
    }

    fn fork(&mut self) -> Result<Box<dyn Env>> {
        Ok(Box::new(CompilerEnv::fork(self)?))
    }
}

impl Drop for CompilerEnv {
    fn drop(&mut self) {
        let _ = self.end_episode();
    }
}

impl std::fmt::Debug for CompilerEnv {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let benchmark = self.benchmark.as_ref().map(Benchmark::name);
        let mut fields = f.debug_struct("CompilerEnv");
        fields
            .field("env", &self.spaces().roles.env)
            .field("benchmark", &benchmark)
            .field("log", &self.log());
        fields.finish_non_exhaustive()
    }
}
