//! Deciding what is best. Strategies only propose: a proposal is replayed from the start, and validated,
//! before it counts.

use std::time::Instant;

use optgym_proto::{Error, ErrorKind, Objective, Result, Value, Verdict};

use super::record::{FORMAT_VERSION, SearchResult, saving};
use super::{Search, Tally, noise};
use crate::env::cost_of;
use crate::{Benchmark, Env, Query};

pub(super) struct Judge<'a> {
    env: &'a mut dyn Env,
    pub benchmark: Benchmark,
    pub objective: Objective,
    pub initial: f64,
    baseline: f64,
    pub best: f64,
    pub best_actions: Vec<Value>,
    /// `None` until it is needed, for the initial state.
    verdict: Option<Verdict>,
    rejected: u64,
    /// For a noisy objective, an environment in the best state, for candidates to be measured against.
    holder: Option<Box<dyn Env>>,
}

/// Whether an error is the fault of the actions tried, so that the search can go on without them.
pub(super) fn is_bad_luck(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), Crashed | CommandFailed | Timeout | LimitExceeded | InvalidArgument | Unsupported)
}

pub(super) fn measure(env: &mut dyn Env, observation: &str) -> Result<f64> {
    cost_of(observation, &env.observe(observation)?)
}

/// The cost of the objective's baseline. Without one, the initial cost stands in.
pub(super) fn measure_baseline(env: &mut dyn Env, objective: &Objective, initial: f64) -> Result<f64> {
    objective.baseline.as_ref().map_or(Ok(initial), |baseline| measure(env, &baseline.observation))
}

impl<'a> Judge<'a> {
    /// Starts with the better of the initial state and the baseline, where actions reach that.
    pub fn new(env: &'a mut dyn Env, benchmark: &Benchmark, objective: Objective) -> Result<Self> {
        env.start(Some(benchmark.clone()))?;
        let initial = measure(env, &objective.observation)?;
        let baseline = measure_baseline(env, &objective, initial)?;
        let holder =
            noise::is_noisy(env, &objective.observation, initial)?.then(|| env.fork()).transpose()?;
        let names = objective.baseline.iter().flat_map(|baseline| &baseline.actions);
        let to_baseline = names.map(|name| env.action_space().action(name)).collect::<Result<Vec<_>>>();
        let (benchmark, best_actions) = (benchmark.clone(), Vec::new());
        let mut judge = Self {
            env,
            benchmark,
            objective,
            initial,
            baseline,
            best: initial,
            best_actions,
            verdict: None,
            rejected: 0,
            holder,
        };
        if let Some(actions) = to_baseline.ok().filter(|actions| !actions.is_empty()) {
            judge.consider(actions, baseline)?;
        }
        Ok(judge)
    }

    /// An environment of its own for one of a strategy's threads.
    pub fn fork(&mut self) -> Result<Box<dyn Env>> {
        self.env.fork()
    }

    pub fn is_measured(&self) -> bool {
        self.holder.is_some()
    }

    pub fn saving(&self) -> f64 {
        saving(self.objective.goal, self.baseline, self.best)
    }

    fn improves(&self, cost: f64) -> bool {
        self.objective.goal.gain(self.best, cost) > 0.0
    }

    /// Takes `actions` as the best if they really are better, and the program is still right.
    pub fn consider(&mut self, actions: Vec<Value>, claimed_cost: f64) -> Result<()> {
        if !self.improves(claimed_cost) {
            return Ok(());
        }
        let mut examine = || {
            self.go_to(&actions)?;
            let cost = match &mut self.holder {
                Some(holder) => noise::duel(self.env, holder, &self.objective)?,
                None => {
                    Some(measure(self.env, &self.objective.observation)?).filter(|&cost| self.improves(cost))
                }
            };
            cost.map(|cost| Ok((cost, self.env.validate()?))).transpose()
        };
        match examine() {
            Ok(None) => {}
            Ok(Some((_, Verdict::Failed(why)))) => self.reject(&why),
            Ok(Some((cost, verdict))) => {
                (self.best, self.best_actions, self.verdict) = (cost, actions, Some(verdict));
                if let Some(holder) = &mut self.holder {
                    *holder = self.env.fork()?;
                }
            }
            Err(error) if is_bad_luck(&error) => self.reject(&error),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn reject(&mut self, why: &dyn std::fmt::Display) {
        tracing::info!(%why, "a candidate was rejected");
        self.rejected += 1;
    }

    fn go_to(&mut self, actions: &[Value]) -> Result<()> {
        self.env.start(Some(self.benchmark.clone()))?;
        self.env.apply(actions, &Query::default()).map(drop)
    }

    /// Leaves the environment in the best state, and describes it.
    pub fn conclude(self, search: &Search, tally: Tally, started: Instant) -> Result<SearchResult> {
        let Self { env, benchmark, objective, .. } = self;
        env.start(Some(benchmark.clone()))?;
        let action_space = env.action_space().name.clone();
        // An action's name belongs to the action space that it was taken in, and that can change.
        let mut actions = Vec::new();
        for action in self.best_actions {
            actions.push(env.action_space().name_of(&action));
            env.apply(&[action], &Query::default())?;
        }
        let verdict = self.verdict.map_or_else(|| env.validate(), Ok)?;
        let (mut initial, mut baseline, mut best, mut interval) =
            (self.initial, self.baseline, self.best, None);
        if self.holder.is_some() {
            let confirmed = noise::confirm(env, &benchmark, &objective)?;
            (initial, baseline, best) = (confirmed.initial, confirmed.baseline, confirmed.best);
            interval = Some(confirmed.interval);
        }
        let roles = &env.description().roles;
        Ok(SearchResult {
            format_version: FORMAT_VERSION,
            benchmark: benchmark.name().to_owned(),
            benchmark_options: benchmark.options().clone(),
            benchmark_digest: benchmark.digest().to_string(),
            env: roles.env.clone(),
            address: env.base().address().map(str::to_owned),
            options: roles.options.clone(),
            parameters: env.base().parameters().to_vec(),
            compiler: env.base().compiler_version()?,
            action_space,
            objective: objective.observation,
            goal: objective.goal,
            initial,
            baseline_name: objective.baseline.map_or("initial".into(), |baseline| baseline.label),
            baseline,
            best,
            interval,
            actions,
            validated: verdict == Verdict::Passed,
            not_validated_because: verdict.reason().map(str::to_owned),
            strategy: search.strategy.name().to_owned(),
            seed: search.seed,
            steps: tally.steps,
            failed_steps: tally.failed_steps,
            rejected: self.rejected,
            seconds: started.elapsed().as_millis() as f64 / 1000.0,
            stopped: Some(tally.stopped),
        })
    }
}
