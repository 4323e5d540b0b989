//! The environments that come with optgym. Each is a folder here and a line in `ENVIRONMENTS`.

mod example;
pub(crate) mod gcc;
mod gpu_codegen;
pub(crate) mod llvm;
mod loop_tool;
mod loops;
mod opencl;
pub(crate) mod spirv;

#[doc(hidden)]
pub use llvm::stock as building;
use optgym_proto::{Error, Options, Result, position_by_name};
#[doc(hidden)]
pub use spirv::taichi;

use crate::options::OptionReader;
use crate::reduction::Reducer;
use crate::{Compiler, Permissions, SessionTable};

static ENVIRONMENTS: &[Environment] = &[
    llvm::ENVIRONMENT,
    gcc::ENVIRONMENT,
    loops::LOOP_OPT,
    loops::UNROLLING,
    loop_tool::ENVIRONMENT,
    spirv::ENVIRONMENT,
    opencl::ENVIRONMENT,
    gpu_codegen::ENVIRONMENT,
    example::ENVIRONMENT,
];

/// The environment used when none is named.
pub const DEFAULT: &str = "llvm-v0";

type Open = fn(&mut OptionReader, Permissions) -> Result<Box<dyn Compiler>>;

/// An environment that comes with optgym.
pub struct Environment {
    id: &'static str,
    summary: &'static str,
    /// Each option, with what it does.
    options: &'static [(&'static str, &'static str)],
    open: Open,
    checks: fn() -> Vec<Check>,
    /// The `main` of its worker process, whose helper role is the environment's id.
    worker: Option<fn() -> Result<()>>,
    /// The tools that shrink its programs, with those for source code first.
    pub(crate) reducers: &'static [Reducer],
}

/// Whether something that an environment uses is installed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// What it is, and what it is for.
    pub what: String,
    /// Whether the environment is of no use without it.
    pub required: bool,
    /// Where or which it is, or an error that says how to get it.
    pub found: Result<String>,
}

impl Check {
    pub(crate) fn required(what: &str, found: Result<String>) -> Self {
        Self { what: what.to_owned(), required: true, found }
    }

    pub(crate) fn optional(what: &str, found: Result<String>) -> Self {
        Self { required: false, ..Self::required(what, found) }
    }
}

impl Environment {
    /// Its id, such as `llvm-v0`.
    pub fn id(&self) -> &'static str {
        self.id
    }

    /// One line on what it tunes.
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// Each of its options, with what it does.
    pub fn options(&self) -> &'static [(&'static str, &'static str)] {
        self.options
    }

    /// Looks for the tools that it uses.
    pub fn check(&self) -> Vec<Check> {
        (self.checks)()
    }

    /// Makes a session table for it.
    pub fn open(&self, options: &Options, permissions: Permissions) -> Result<SessionTable> {
        crate::limits::checked()?;
        let mut reader = OptionReader::new(options);
        reader.permissions = permissions;
        let compiler = (self.open)(&mut reader, permissions)?;
        reader.finish().map_err(|error| error.context(self.id))?;
        Ok(SessionTable::with_permissions(compiler, permissions).identified(self.id, options))
    }
}

/// Every environment, whether or not its tools are installed.
pub fn all() -> &'static [Environment] {
    ENVIRONMENTS
}

/// The environment with this id.
pub fn find(id: &str) -> Result<&'static Environment> {
    position_by_name("environment", id, ENVIRONMENTS.iter().map(|env| env.id)).map(|at| &ENVIRONMENTS[at])
}

pub(crate) fn run_worker(role: &str) -> Result<()> {
    find(role)?.worker.ok_or_else(|| Error::invalid(format!("{role} has no worker")))?()
}
