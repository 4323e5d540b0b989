//! The settings of a vector environment.

use std::num::NonZero;
use std::sync::Arc;
use std::thread::available_parallelism;

use super::slot::{Rules, Slot};
use super::threads::Threads;
use super::{Autoreset, VecEnv};
use crate::wrappers::{Cycle, StepLimit};
use crate::{Env, Error, IntoBenchmark, Query, Result};

/// The settings of a [`VecEnv`] that is yet to be built.
#[must_use]
pub struct VecEnvBuilder {
    envs: Result<Vec<Box<dyn Env>>>,
    rules: Rules,
    cycle: Option<Result<Cycle>>,
    step_limit: Option<usize>,
    jobs: Option<usize>,
}

impl VecEnvBuilder {
    pub(super) fn new(envs: Result<Vec<Box<dyn Env>>>) -> Self {
        Self { envs, rules: Rules::default(), cycle: None, step_limit: None, jobs: None }
    }

    /// Says what follows the end of an episode.
    pub fn autoreset(mut self, mode: Autoreset) -> Self {
        self.rules.autoreset = mode;
        self
    }

    /// Truncates episodes after `limit` actions.
    pub fn step_limit(mut self, limit: usize) -> Self {
        self.step_limit = Some(limit);
        self
    }

    /// Truncates an episode whose step fails. Otherwise it goes on from where it was, and a policy that always
    /// picks a crashing action stays there for ever.
    pub fn truncate_on_error(mut self) -> Self {
        self.rules.truncate_on_error = true;
        self
    }

    /// Answers `query` in every outcome.
    pub fn query(mut self, query: Query) -> Self {
        self.rules.query = query;
        self
    }

    /// Deals benchmarks, paths or URIs to the slots, one for each episode, starting over after the last.
    ///
    /// Of n slots, slot i gets turns i, i + n, i + 2n and so on, however fast the others go. So with as many
    /// benchmarks as slots, each slot keeps its own.
    pub fn cycle<B>(mut self, benchmarks: impl IntoIterator<Item = B>) -> Self
    where
        B: IntoBenchmark + Clone + Send + Sync + 'static,
    {
        self.cycle = Some(Cycle::new(benchmarks));
        self
    }

    #[doc(hidden)]
    pub fn dealing(mut self, cycle: Cycle) -> Self {
        self.cycle = Some(Ok(cycle));
        self
    }

    /// Sets how many slots of a batch run at a time in this process. The default is the number of cores.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.jobs = Some(jobs);
        self
    }

    /// Builds the vector environment. It needs a reset before its first step.
    pub fn build(self) -> Result<VecEnv> {
        let (envs, cycle, rules) = (self.envs?, self.cycle.transpose()?, Arc::new(self.rules));
        let count = envs.len();
        let width = self.jobs.unwrap_or_else(|| available_parallelism().map_or(1, NonZero::get));
        if count == 0 || width == 0 {
            return Err(Error::invalid("a vector environment needs at least one slot and one job"));
        }
        let slot = |(index, mut env): (usize, Box<dyn Env>)| {
            let (description, Query { observations, rewards }) = (env.description(), &rules.query);
            observations.iter().try_for_each(|name| description.observation_index(name).map(drop))?;
            rewards.iter().try_for_each(|name| description.reward_index(name).map(drop))?;
            if let Some(limit) = self.step_limit {
                env = Box::new(StepLimit::new(env, limit));
            }
            let cycle = cycle.as_ref().map(|cycle| cycle.share(index, count));
            Ok(Some(Box::new(Slot::new(index, env, cycle, rules.clone()))))
        };
        let slots = envs.into_iter().enumerate().map(slot).collect::<Result<_>>()?;
        Ok(VecEnv { slots, threads: Threads::new(), width })
    }
}
