//! Recomputing a saved result.

use std::path::Path;
use std::sync::Arc;

use optgym_proto::{Error, ErrorKind, Result, Verdict};

use super::trial::clock::Clock;
use super::trial::noise::{self, Confirmed};
use super::trial::task::{Task, hints, measure, validate};
use super::{SearchResult, Stock, objective};
use crate::{Benchmark, Env, EnvBuilder, Query};

/// What a saved result's actions give now.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Replay {
    /// The compiler's version now.
    pub compiler: String,
    /// Whether the benchmark's files and flags are those that were searched.
    pub same_benchmark: bool,
    /// The objective before any action.
    pub initial: f64,
    /// The objective for the stock compiler, or before any action where that is better.
    pub baseline: f64,
    /// Which of those it is, as in a [`SearchResult`].
    pub baseline_name: String,
    /// The stock compiler's figure, where it is not the baseline.
    pub stock: Option<Stock>,
    /// The objective after the actions.
    pub best: f64,
    /// For a measured objective, the 95% interval of `best` over `baseline`.
    pub interval: Option<[f64; 2]>,
    /// Whether that equals the saved figure. `None` for an objective that is measured, and so never quite does.
    pub same_figure: Option<bool>,
    /// Whether the optimised program is right.
    pub verdict: Verdict,
}

impl SearchResult {
    /// The environment as it was for the search: at `address` if that is given, else in this process, unless
    /// it is not one of optgym's own.
    pub fn env_builder(&self, address: Option<&str>) -> Result<EnvBuilder> {
        let mut builder = match address.or(self.address.as_deref().filter(|_| self.env.is_empty())) {
            Some(address) => crate::connect(address),
            None if self.env.is_empty() => {
                return Err(Error::invalid("the result needs the address of its service"));
            }
            None => self
                .options
                .iter()
                .fold(crate::make(&self.env), |builder, (key, value)| builder.option(key, value)),
        };
        if !self.action_space.is_empty() {
            builder = builder.action_space(&self.action_space);
        }
        Ok(self.parameters.iter().fold(builder, |builder, (key, value)| builder.parameter(key, value)))
    }

    /// Loads the benchmark from where it was. If it has gone, its path is tried from each of `other_folders`.
    pub fn load_benchmark(&self, other_folders: &[&Path]) -> Result<Benchmark> {
        let mut options = self.benchmark_options.clone();
        match Benchmark::load_with(&self.benchmark, &options) {
            Err(error) if error.kind() == ErrorKind::BenchmarkNotFound => {
                let mut elsewhere = other_folders.iter().filter_map(|folder| {
                    options.directory = Some(folder.to_path_buf());
                    Benchmark::load_with(&self.benchmark, &options).ok()
                });
                elsewhere.next().ok_or(error)
            }
            loaded => loaded,
        }
    }

    /// Puts `env` in the state that the actions reach from `benchmark`.
    pub(crate) fn reach(&self, env: &mut dyn Env, benchmark: &Benchmark) -> Result<()> {
        env.start(Some(benchmark.clone()))?;
        // The search may have added actions.
        if self.actions.iter().any(|name| env.action_space().action(name).is_err()) {
            let known = env.base().parameters().to_vec();
            let mut others = self.parameters.iter().filter(|parameter| !known.contains(parameter));
            others.try_for_each(|(key, value)| env.set_parameter(key, value))?;
        }
        self.actions.iter().try_for_each(|name| {
            let action = env.action_space().action(name)?;
            env.apply(&[action], &Query::default()).map(drop)
        })
    }

    /// Takes the figures and the verdict of a replay in the place of its own.
    pub fn update(&mut self, now: &Replay) {
        (self.initial, self.baseline, self.best, self.interval) =
            (now.initial, now.baseline, now.best, now.interval);
        (self.baseline_name, self.stock, self.unconfirmed) =
            (now.baseline_name.clone(), now.stock.clone(), false);
        (self.compiler, self.validated) = (now.compiler.clone(), now.verdict == Verdict::Passed);
        self.not_validated_because = now.verdict.reason().map(str::to_owned);
    }

    /// Applies the actions to `benchmark`, measures and validates. It leaves `env` in that state.
    pub fn replay(&self, env: &mut dyn Env, benchmark: &Benchmark) -> Result<Replay> {
        let compiler = env.base().compiler_version()?;
        let mut recompute = || {
            let (objective, clock) =
                (objective(env, Some(&self.objective))?, Clock::start(None, Arc::default()));
            env.start(Some(benchmark.clone()))?;
            let hints = hints(env, &self.objective)?;
            // A program that no longer builds has no run time, and only its verdict says why.
            let task = Task::new(env, benchmark, objective, hints, 1, &clock).map_err(|error| {
                let verdict = (error.kind() == ErrorKind::Unsupported).then(|| validate(env).ok()).flatten();
                verdict.iter().filter_map(Verdict::reason).fold(error, Error::context)
            })?;
            self.reach(env, benchmark)?;
            let verdict = validate(env)?;
            let figures = if task.is_noisy && !matches!(verdict, Verdict::Failed(_)) {
                noise::confirm(env, &task, &clock)?
            } else {
                let failed = |error: Error| verdict.reason().into_iter().fold(error, Error::context);
                let best = measure(env, &self.objective).map_err(failed)?;
                Confirmed { initial: task.initial, baseline: task.reference(), best, interval: None }
            };
            Ok((task, figures, verdict))
        };
        let (task, Confirmed { initial, baseline, best, interval }, verdict) =
            recompute().map_err(|error: Error| match compiler == self.compiler {
                true => error,
                false => error.context(format!(
                    "under compiler {compiler}, where the result is from {}",
                    self.compiler
                )),
            })?;
        let is_exact = !noise::may_vary(env, &self.objective)?;
        let same_benchmark =
            self.benchmark_digest.is_empty() || self.benchmark_digest == benchmark.digest().to_string();
        let same_figure = is_exact.then_some(best == self.best);
        Ok(Replay {
            compiler,
            same_benchmark,
            initial,
            baseline,
            baseline_name: task.reference_name(),
            stock: Stock::if_beaten(&task),
            best,
            interval,
            same_figure,
            verdict,
        })
    }
}
