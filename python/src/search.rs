//! Search and replay. A result crosses as the JSON that the command prints.

use std::path::{Path, PathBuf};
use std::time::Duration;

use optgym::search::{Budget, Search, SearchResult};
use optgym::{Error, Options, Profile, Verdict};
use pyo3::prelude::*;
use serde_json::json;

use crate::benchmarks::Member;
use crate::calls::{blocking, claim, note_exception, raise, watched};
use crate::convert::from_json;
use crate::env::Env;

/// What is left out keeps the client's default.
#[derive(serde::Deserialize)]
struct Settings {
    strategy: Option<String>,
    objective: Option<String>,
    seconds: Option<f64>,
    steps: Option<u64>,
    seed: u64,
    jobs: Option<std::num::NonZero<u16>>,
    patience: Option<std::num::NonZero<usize>>,
    prior: Option<PathBuf>,
    policy: Option<PathBuf>,
    experimental: Option<bool>,
}

pub fn duration(seconds: f64) -> optgym::Result<Duration> {
    Duration::try_from_secs_f64(seconds).map_err(|_| Error::invalid(format!("{seconds} is not a time")))
}

pub fn budget(seconds: Option<f64>, steps: Option<u64>) -> optgym::Result<Option<Budget>> {
    Ok(steps.map(Budget::Steps).or(seconds.map(duration).transpose()?.map(Budget::Time)))
}

impl Settings {
    fn search(self) -> optgym::Result<Search> {
        let mut search = Search::default();
        if let Some(name) = self.strategy {
            search.strategy = name.parse()?;
        }
        search.budget = budget(self.seconds, self.steps)?.unwrap_or(search.budget);
        search.jobs = self.jobs.map(|jobs| jobs.get().into());
        search.patience = self.patience.map_or(search.patience, Into::into);
        search.prior = self.prior.map(optgym::search::load_prior).transpose()?;
        search.policy = self.policy.map(optgym::Policy::load).transpose()?;
        search.experimental = self.experimental.unwrap_or(search.experimental);
        (search.objective, search.seed) = (self.objective, self.seed);
        Ok(search)
    }
}

/// Returns the result, and the exception that ended the search early: from Ctrl-C, `progress` or a failure.
#[pyfunction]
pub fn search(
    py: Python<'_>,
    env: &Env,
    mut benchmark: Member,
    settings: &str,
    progress: Option<Py<PyAny>>,
    strategy: Option<(String, Py<PyAny>)>,
) -> PyResult<(String, Option<PyErr>)> {
    let mut search = from_json::<Settings>("the search's settings", settings)?.search().map_err(raise)?;
    search.custom = strategy.map(|(name, strategy)| crate::strategy::custom(&name, strategy));
    let env = &mut claim(&env.0)?.env;
    let report = |now: optgym::search::Progress| {
        let called = Python::attach(|py| {
            py.check_signals()?;
            let arguments = (now.fraction, now.steps, now.best, now.saving);
            progress.as_ref().map(|progress| progress.call1(py, arguments)).transpose().map(drop)
        });
        let _ = called.map_err(note_exception);
    };
    let outcome = watched(py, Some(search.interrupt.clone()), || {
        if let Member::Named(_, options) = &mut benchmark
            && search.is_measured(env)?
        {
            options.profile.get_or_insert(Profile::Speed);
        }
        search.run(env, &optgym::IntoBenchmark::into_benchmark(benchmark)?, report)
    });
    match outcome {
        (Ok(result), raised) => Ok((result.to_json(), raised.or_else(|| result.error.map(raise)))),
        (Err(error), raised) => Err(raised.unwrap_or_else(|| raise(error))),
    }
}

/// Whether the search would run programs, whose sources are then best prepared for speed.
#[pyfunction]
pub fn is_measured(py: Python<'_>, env: &Env, settings: &str) -> PyResult<bool> {
    let settings: Settings = from_json("the search's settings", settings)?;
    let env = &mut claim(&env.0)?.env;
    blocking(py, move || settings.search()?.is_measured(env))
}

#[pyfunction]
pub fn saving(result: &str) -> PyResult<f64> {
    Ok(from_json::<SearchResult>("not a search result", result)?.saving())
}

#[pyfunction]
pub fn load_results(py: Python<'_>, path: PathBuf) -> PyResult<Vec<String>> {
    blocking(py, || Ok(SearchResult::load_all(path)?.iter().map(SearchResult::to_json).collect()))
}

/// Returns the fields that the replay changes or adds.
#[pyfunction]
pub fn replay(
    py: Python<'_>,
    result: &str,
    benchmark: Option<Member>,
    address: Option<&str>,
    options: Options,
) -> PyResult<String> {
    let saved: SearchResult = from_json("not a search result", result)?;
    blocking(py, || {
        let builder = saved.env_builder(address)?;
        let mut env =
            options.iter().fold(builder, |builder, (key, value)| builder.option(key, value)).build()?;
        let benchmark = match benchmark {
            Some(benchmark) => optgym::IntoBenchmark::into_benchmark(benchmark)?,
            None => saved.load_benchmark(&[Path::new(".")])?,
        };
        let now = saved.replay(&mut env, &benchmark)?;
        let fields = json!({
            "compiler": now.compiler,
            "initial": now.initial,
            "baseline": now.baseline,
            "baseline_name": now.baseline_name,
            "stock": now.stock,
            "unconfirmed": false,
            "best": now.best,
            "interval": now.interval,
            "validated": now.verdict == Verdict::Passed,
            "not_validated_because": now.verdict.reason(),
            "same_figure": now.same_figure,
            "same_compiler": now.compiler == saved.compiler,
            "same_benchmark": now.same_benchmark,
        });
        Ok(fields.to_string())
    })
}
