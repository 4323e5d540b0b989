//! Policies, and episodes as results.

use std::path::PathBuf;

use optgym::recipe::Recorder;
use optgym::search::SearchResult;
use pyo3::prelude::*;

use crate::calls::{blocking, claim, raise};
use crate::convert::{self, Object, from_json};
use crate::env::Env;

#[pyclass(frozen, module = "optgym._native")]
pub struct Policy(optgym::Policy);

#[pymethods]
impl Policy {
    #[new]
    fn new(name: &str, json: &str) -> PyResult<Self> {
        optgym::Policy::from_json(name, json.as_bytes()).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn load(py: Python<'_>, name: PathBuf) -> PyResult<Self> {
        blocking(py, || optgym::Policy::load(name)).map(Self)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn env(&self) -> &str {
        self.0.env()
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn check(&self, env: &Env) -> PyResult<()> {
        self.0.check(&claim(&env.0)?.env).map_err(raise)
    }

    fn act<'py>(&self, py: Python<'py>, env: &Env) -> PyResult<Object<'py>> {
        let env = &mut claim(&env.0)?.env;
        convert::value(py, blocking(py, || self.0.act(env))?)
    }

    fn play(&self, py: Python<'_>, env: &Env) -> PyResult<()> {
        let env = &mut claim(&env.0)?.env;
        blocking(py, || self.0.play(env))
    }
}

#[pyfunction]
pub fn result_of(py: Python<'_>, env: &Env, objective: Option<&str>) -> PyResult<String> {
    let env = &mut claim(&env.0)?.env;
    blocking(py, || Ok(SearchResult::of_episode(env, objective)?.to_json()))
}

/// Returns the text size from clang alone and with the recipe, and the note, unless nothing was recorded.
#[pyfunction]
pub fn add_to_recipe(
    py: Python<'_>,
    result: &str,
    path: PathBuf,
) -> PyResult<Option<(i64, i64, Option<String>)>> {
    let result: SearchResult = from_json("not a search result", result)?;
    let recorded =
        blocking(py, || Recorder::new(path)?.record_replayed(&result.load_benchmark(&[])?, &result))?;
    Ok(recorded.map(|recorded| (recorded.plain_bytes, recorded.tuned_bytes, recorded.note)))
}
