//! Benchmarks and datasets. Load options cross as JSON, in the form that results save them in.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use optgym::{InstallOptions, IntoBenchmark, LoadOptions};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::calls::{blocking, claim, raise};
use crate::convert::from_json;

pub fn load_options(json: &str) -> PyResult<LoadOptions> {
    from_json("the load options", json)
}

/// Loads a benchmark, and logs a warning for each flag that was left out.
fn load(name: impl AsRef<Path>, options: &LoadOptions) -> optgym::Result<optgym::Benchmark> {
    let benchmark = optgym::Benchmark::load_with(name, options)?;
    benchmark.notices().iter().for_each(|notice| tracing::warn!(target: "optgym", "{notice}"));
    Ok(benchmark)
}

#[pyclass(frozen, module = "optgym._native")]
pub struct Benchmark(pub optgym::Benchmark);

#[pymethods]
impl Benchmark {
    #[staticmethod]
    fn load(py: Python<'_>, name: PathBuf, options: &str) -> PyResult<Self> {
        let options = load_options(options)?;
        blocking(py, || load(name, &options)).map(Self)
    }

    #[staticmethod]
    fn from_parts(name: &str, contents: &[u8], options: &str, root: Option<PathBuf>) -> PyResult<Self> {
        Ok(Self(optgym::Benchmark::with_contents(
            name,
            contents.to_vec().into(),
            load_options(options)?,
            root,
        )))
    }

    #[staticmethod]
    fn expand(py: Python<'_>, name: PathBuf, options: &str) -> PyResult<Vec<String>> {
        let options = load_options(options)?;
        blocking(py, || optgym::Benchmark::expand(name, &options))
    }

    fn export(&self, py: Python<'_>, folder: PathBuf) -> PyResult<Vec<String>> {
        blocking(py, || self.0.export(folder))
    }

    fn contents<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyBytes>> {
        self.0.program().contents().map(|contents| PyBytes::new(py, contents))
    }

    /// The source files, by their paths. `None` if only the service has them.
    fn sources(&self) -> PyResult<Option<crate::session::Sources>> {
        let program = self.0.program();
        let files = program.contents().map(|_| crate::session::sources(program)).transpose();
        files.map_err(raise)
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn digest(&self) -> String {
        self.0.digest().to_string()
    }

    #[getter]
    fn options(&self) -> String {
        serde_json::json!(self.0.options()).to_string()
    }

    #[getter]
    fn root(&self) -> Option<PathBuf> {
        self.0.root().map(Into::into)
    }
}

/// One of a list to cycle through: loaded already, or when its turn comes.
#[derive(Clone)]
pub enum Member {
    Loaded(optgym::Benchmark),
    Named(String, Box<LoadOptions>),
    /// An endless dataset, which gives another of its benchmarks at each turn.
    Drawn(optgym::Dataset, Box<LoadOptions>),
}

impl Member {
    fn load(&self, draw: u64) -> optgym::Result<optgym::Benchmark> {
        match self {
            Self::Loaded(benchmark) => Ok(benchmark.clone()),
            Self::Named(name, options) => load(name, options),
            Self::Drawn(dataset, options) => {
                let empty = || optgym::Error::invalid(format!("this side of {} is empty", dataset.name()));
                load(dataset.sample(1, draw)?.pop().ok_or_else(empty)?, options)
            }
        }
    }
}

pub fn cycle(members: Vec<Member>) -> optgym::Result<optgym::wrappers::Cycle> {
    optgym::wrappers::Cycle::loading(members.len(), move |at, draw| members[at].load(draw))
}

impl<'py> FromPyObject<'_, 'py> for Member {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(loaded) = object.cast::<Benchmark>() {
            return Ok(Self::Loaded(loaded.get().0.clone()));
        }
        let (source, options): (Bound<'py, PyAny>, String) = object.extract()?;
        let options = load_options(&options)?.into();
        Ok(match source.cast::<Dataset>() {
            Ok(dataset) => Self::Drawn(dataset.get().0.clone(), options),
            Err(_) => Self::Named(source.extract()?, options),
        })
    }
}

impl IntoBenchmark for Member {
    fn into_benchmark(self) -> optgym::Result<optgym::Benchmark> {
        self.load(0)
    }
}

/// The benchmarks of one environment, in turn. It is not a wrapper here, so that a reset's seed can reach it.
#[pyclass(frozen, module = "optgym._native")]
pub struct Cycle(Mutex<optgym::wrappers::Cycle>);

#[pymethods]
impl Cycle {
    /// Starts at `turn`. Each round is shuffled if there is a seed.
    #[new]
    fn new(members: Vec<Member>, turn: usize, seed: Option<u64>) -> PyResult<Self> {
        let mut cycle = cycle(members).map_err(raise)?;
        seed.into_iter().for_each(|seed| cycle.shuffle(seed));
        Ok(Self(Mutex::new(cycle.share(turn, 1))))
    }

    fn advance(&self, py: Python<'_>) -> PyResult<Benchmark> {
        let cycle = &mut *claim(&self.0)?;
        blocking(py, || cycle.advance()).map(Benchmark)
    }
}

#[pyclass(frozen, module = "optgym._native")]
pub struct Dataset(optgym::Dataset);

#[pymethods]
impl Dataset {
    #[staticmethod]
    fn all() -> Vec<String> {
        optgym::Dataset::all().iter().map(|dataset| dataset.name().to_owned()).collect()
    }

    #[new]
    fn new(py: Python<'_>, name: PathBuf, options: &str) -> PyResult<Self> {
        let options = load_options(options)?;
        let open = || match options.directory.clone().unwrap_or_default().join(&name).exists() {
            true => optgym::Dataset::from_folder(&name, &options),
            false => optgym::Dataset::open(&name),
        };
        blocking(py, open).map(Self)
    }

    fn side(&self, name: &str) -> PyResult<Self> {
        Ok(Self(self.0.clone().split(name.parse().map_err(raise)?)))
    }

    fn names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        blocking(py, || self.0.names())
    }

    fn sample(&self, py: Python<'_>, count: usize, seed: u64) -> PyResult<Vec<String>> {
        blocking(py, || self.0.sample(count, seed))
    }

    fn install(&self, py: Python<'_>, archives: Vec<PathBuf>, sha256: Vec<String>) -> PyResult<()> {
        let mut options = InstallOptions::default();
        (options.archives, options.sha256) = (archives, sha256);
        blocking(py, || self.0.install(&options))
    }

    #[getter]
    fn summary(&self) -> &str {
        self.0.summary()
    }

    #[getter]
    fn license(&self) -> String {
        self.0.license()
    }

    #[getter]
    fn provenance(&self) -> Vec<String> {
        self.0.provenance()
    }

    #[getter]
    fn endless(&self) -> bool {
        self.0.is_endless()
    }

    #[getter]
    fn installed(&self) -> bool {
        self.0.is_installed()
    }
}
