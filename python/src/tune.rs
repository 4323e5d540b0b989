//! Tuning a build. The result crosses as the JSON that the command prints.

use std::path::PathBuf;

use optgym::tune::{Event, Tune};
use pyo3::prelude::*;

use crate::calls::{note_exception, raise, watched};
use crate::convert::from_json;
use crate::search::budget;

#[derive(serde::Deserialize)]
struct Settings {
    build: Vec<String>,
    artifact: PathBuf,
    test: Option<String>,
    objective: String,
    run: Vec<String>,
    held_out: Vec<String>,
    max_bytes: Option<u64>,
    max_slowdown: Option<f64>,
    allow: Vec<String>,
    seconds: Option<f64>,
    steps: Option<u64>,
    jobs: Option<std::num::NonZero<u16>>,
    seed: u64,
    exclude: Vec<String>,
    experimental: bool,
    flags_only: bool,
    recipe: Option<PathBuf>,
    report: Option<PathBuf>,
    cwd: PathBuf,
}

/// Returns the result, the notices, and the exception that ended the search early: from Ctrl-C or `progress`.
#[pyfunction]
pub fn tune(
    py: Python<'_>,
    settings: &str,
    progress: Option<Py<PyAny>>,
) -> PyResult<(String, Vec<String>, Option<PyErr>)> {
    let settings: Settings = from_json("the settings for tuning", settings)?;
    let mut tune = Tune::new(settings.build);
    tune.budget = budget(settings.seconds, settings.steps).map_err(raise)?.unwrap_or(tune.budget);
    tune.jobs = settings.jobs.map_or(tune.jobs, |jobs| jobs.get().into());
    (tune.directory, tune.artifact, tune.test) = (settings.cwd, Some(settings.artifact), settings.test);
    (tune.seed, tune.exclude, tune.recipe) = (settings.seed, settings.exclude, settings.recipe);
    (tune.experimental, tune.flags_only) = (settings.experimental, settings.flags_only);
    (tune.run, tune.held_out) = (settings.run, settings.held_out);
    (tune.max_bytes, tune.max_slowdown) = (settings.max_bytes, settings.max_slowdown);
    tune.objective = settings.objective.parse().map_err(raise)?;
    tune.allow = settings.allow.iter().map(|name| name.parse().map_err(raise)).collect::<PyResult<_>>()?;

    let mut notices = Vec::new();
    let listener = |event| match (event, &progress) {
        (Event::Notice(text), _) => notices.push(text),
        (Event::Progress { fraction, steps, stock, best, speedup, .. }, Some(progress)) => {
            let share = speedup.map_or(best as f64 / stock as f64, f64::recip);
            let arguments =
                (fraction, steps, if speedup.is_some() { share } else { best as f64 }, 1.0 - share);
            let _ = Python::attach(|py| progress.call1(py, arguments)).map_err(note_exception);
        }
        _ => {}
    };
    let outcome = watched(py, Some(tune.interrupt.clone()), || {
        let tuned = tune.run(listener)?;
        settings.report.map_or(Ok(()), |path| tuned.write_report(tune.directory.join(path))).map(|()| tuned)
    });
    match outcome {
        (Ok(tuned), raised) => Ok((tuned.to_json(), notices, raised)),
        (Err(error), raised) => Err(raised.unwrap_or_else(|| raise(error))),
    }
}
