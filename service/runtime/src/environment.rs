//! An environment as a catalogue lists it: all that is known of it before it is opened.

use std::path::Path;

use optgym_proto::{Error, Program, Result};

use crate::datasets::{self, Dataset};
use crate::options::OptionReader;
use crate::reduction::Reducer;
use crate::sources::{self, Language};
use crate::{Check, Compiler, Permissions};

/// A compiler that users can name, as in `optgym::make(id)` or `optgym search --env ID`.
pub trait Environment: Send + Sync {
    /// Its id, such as `llvm-v0`.
    fn id(&self) -> &'static str;

    /// One line on what it tunes.
    fn summary(&self) -> &'static str;

    /// Each of its options, with what it does.
    fn options(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Makes what its episodes share, for clients that have `permissions`. An option that it does not read is an
    /// error.
    fn open(&self, options: &mut OptionReader, permissions: Permissions) -> Result<Box<dyn Compiler>>;

    /// Looks for the tools that it uses, for `optgym doctor`.
    fn checks(&self) -> Vec<Check> {
        Vec::new()
    }

    /// The datasets that it brings. Every environment can be given their benchmarks.
    fn datasets(&self) -> &'static [&'static dyn Dataset] {
        &[]
    }

    /// The benchmark to start on where a user names none.
    fn default_benchmark(&self) -> Option<&'static str> {
        None
    }

    /// Whether its actions are known only once an episode has started, since each benchmark brings its own.
    fn actions_follow_benchmark(&self) -> bool {
        false
    }

    /// The files that it reads, if they are not C, C++ or LLVM IR.
    fn inputs(&self) -> Option<Inputs> {
        None
    }

    /// The `main` of its worker process.
    fn run_worker(&self) -> Result<()> {
        Err(Error::invalid(format!("{} has no worker", self.id())))
    }

    /// The tools that shrink its programs, with those for source code first.
    #[doc(hidden)]
    fn reducers(&self) -> &'static [Reducer] {
        &[]
    }
}

/// The files that an environment reads. With this a client finds them in a folder, and a user who gives one to
/// another environment is told which to pick.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Inputs {
    /// What one is called, with its article, such as `a GPU kernel`.
    pub kind: &'static str,
    /// Their extensions, in lower case.
    pub extensions: &'static [&'static str],
    /// For a folder that is one benchmark as a whole, the name of its main file.
    pub main_file: fn(&Path) -> Option<&'static str>,
}

impl Inputs {
    /// Single files with these extensions.
    pub fn new(kind: &'static str, extensions: &'static [&'static str]) -> Self {
        Self { kind, extensions, main_file: |_| None }
    }

    /// Also each folder for which `main_file` gives a name.
    pub fn with_folders(self, main_file: fn(&Path) -> Option<&'static str>) -> Self {
        Self { main_file, ..self }
    }

    /// Whether `file` has one of the extensions, in any case.
    pub fn includes(&self, file: impl AsRef<Path>) -> bool {
        let extension = file.as_ref().extension().unwrap_or_default();
        self.extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
    }
}

/// The environments of this program. `optgym-service` has the one list of them.
pub trait Catalogue {
    /// Each of them, in the order that they are shown in.
    fn environments() -> impl Iterator<Item = &'static dyn Environment>;

    /// The datasets that all share, then each one's own.
    fn datasets() -> impl Iterator<Item = &'static dyn Dataset> {
        datasets::SHARED.iter().chain(Self::environments().flat_map(Environment::datasets)).copied()
    }

    /// The dataset of the benchmark `name`, and its name in that.
    fn dataset_of(name: &str) -> Option<(&'static dyn Dataset, &str)> {
        let (dataset, member) = datasets::split(name)?;
        Some((Self::datasets().find(|known| known.name() == dataset)?, member))
    }
}

/// The error for a program that is no input of the environment `id`, if it is one of others.
pub(crate) fn misdirected<C: Catalogue>(id: &str, program: &Program) -> Option<Error> {
    C::environments().find(|env| env.id() == id && env.inputs().is_none())?;
    let bundle = sources::bundle_of(program, "").ok()?;
    let unit = bundle.units.iter().find(|unit| Language::of(&bundle, unit).is_err())?;
    let kind = C::environments().filter_map(Environment::inputs).find(|it| it.includes(&unit.source))?.kind;
    let takers = C::environments().filter(|env| env.inputs().is_some_and(|it| it.kind == kind));
    let takers = Vec::from_iter(takers.map(Environment::id));
    let list = match takers.split_last()? {
        (only, []) => only.to_string(),
        (last, others) => format!("{} or {last}", others.join(", ")),
    };
    Some(Error::invalid_benchmark(format!("{}: it is {kind}; pick the environment {list}", unit.source)))
}
