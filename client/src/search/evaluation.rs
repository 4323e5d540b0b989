//! A result of an episode that no search has found: a policy's, or any agent's.

use std::time::Instant;

use optgym_proto::{Error, Result, Verdict};

use super::trial::task::hints;
use super::{SearchResult, objective};
use crate::{Benchmark, Env, LogEntry, Policy};

impl SearchResult {
    /// The episode of `env` as a result, which can be saved, replayed and put in a recipe. It is played again in a
    /// fork, and measured and validated there. Its `best` is the episode's own figure, even where the baseline is
    /// better. `objective` is an observation, by default the environment's first objective.
    pub fn of_episode(env: &mut dyn Env, objective: Option<&str>) -> Result<Self> {
        let (started, objective) = (Instant::now(), self::objective(env, objective)?);
        let mut fork = env.base_mut().fork()?;
        let none = || Error::invalid("there is no episode; reset the environment first");
        let (benchmark, episode) = fork.benchmark().cloned().zip(fork.checkpoint()).ok_or_else(none)?;
        if objective.is_final && !fork.is_over() {
            return Err(Error::invalid("the episode is not over, and has a result only at its end"));
        }
        let mut result = Self::blank(&fork, &benchmark, &objective, fork.compiler_version()?);
        let (space, mut early) = (fork.action_space().clone(), Vec::new());
        for entry in episode.log {
            match entry {
                LogEntry::Action(action) => result.actions.push(space.name_of(&action)),
                LogEntry::Parameter(key, value) if result.actions.is_empty() => early.push((key, value)),
                LogEntry::Parameter(key, _) => {
                    return Err(Error::invalid(format!(
                        "a result cannot hold {key}, which was sent after an action"
                    )));
                }
            }
        }
        fork.close()?;
        early.retain(|parameter| !result.parameters.contains(parameter));
        early.iter().try_for_each(|(key, value)| fork.set_parameter(key, value))?;
        result.parameters = fork.parameters().to_vec();
        let experimental = hints(env, &objective.observation)?.experimental;
        let is_taken =
            |name: &String| result.actions.iter().any(|action| action.split('@').next() == Some(name));
        result.experimental_actions = experimental.into_iter().filter(is_taken).collect();

        let replay = result.replay(&mut fork, &benchmark)?;
        result.update(&replay);
        (result.strategy, result.steps) = ("episode".into(), 1);
        result.rejected = matches!(replay.verdict, Verdict::Failed(_)).into();
        result.seconds = started.elapsed().as_millis() as f64 / 1000.0;
        Ok(result)
    }

    /// Has `policy` play one episode on `benchmark`, and gives that [as a result](Self::of_episode). It leaves `env` at
    /// the episode's end.
    pub fn of_policy(
        policy: &Policy,
        env: &mut dyn Env,
        benchmark: &Benchmark,
        objective: Option<&str>,
    ) -> Result<Self> {
        let started = Instant::now();
        env.start(Some(benchmark.clone()))?;
        policy.play(env)?;
        let result = Self::of_episode(env, objective)?;
        Ok(Self {
            strategy: "policy".into(),
            seconds: started.elapsed().as_millis() as f64 / 1000.0,
            ..result
        })
    }
}
