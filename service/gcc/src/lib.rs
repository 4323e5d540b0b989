//! `gcc-v0`: the flags of GCC.
//!
//! [`discovery`] reads a [`toolchain`]'s [`help`] into a [`space`] of options. A [`session`] holds a choice for
//! each, and nothing is compiled until one of the [`observations`] needs a [`build`] of the [`input`], or its
//! [`validation`].

mod build;
mod container;
mod discovery;
mod help;
mod input;
mod lto;
mod observations;
mod reproducer;
mod session;
mod space;
mod toolchain;
mod validation;

use std::sync::Arc;
use std::time::Duration;

use optgym_proto::{Description, Digest, Program, Result};
use optgym_runtime::cache::Cache;
use optgym_runtime::execution::{self, Policy};
use optgym_runtime::options::OptionReader;
use optgym_runtime::reduction::{CVISE, Reducer};
use optgym_runtime::{
    Check, CompilationSession, Compiler, Environment, Observations, Permissions, SharedCompiler,
};

use self::build::Products;
#[doc(hidden)]
pub use self::help::fuzz as fuzz_help;
use self::input::Input;
use self::session::Session;
use self::space::OptionSpace;
use self::toolchain::Toolchain;

const OPTIONS: &[(&str, &str)] = &[
    ("gcc", "a name, a path or docker:IMAGE (default: OPTGYM_GCC, else gcc)"),
    ("unsafe", "true adds the options that change meaning or ABI, such as -ffast-math"),
    ("define.NAME", "adds an option: the values of a macro, as in define.BLOCK=8,16,32"),
    ("flags.NAME", "adds an option: flags to choose one of, with spaces between"),
    ("timeout", "the time limit of one run of GCC (default 60s)"),
    ("memory_limit", "the address space of one run of GCC (default 4G)"),
    ("cache_size", "room for sources and what is built from them; 0 keeps none (default 512M)"),
    Policy::OPTIONS[0],
    Policy::OPTIONS[1],
    Policy::OPTIONS[2],
];

/// `gcc-v0`.
pub struct GccV0;

impl Environment for GccV0 {
    fn id(&self) -> &'static str {
        "gcc-v0"
    }

    fn summary(&self) -> &'static str {
        "GCC's optimisation flags and parameters, on C or C++"
    }

    fn options(&self) -> &'static [(&'static str, &'static str)] {
        OPTIONS
    }

    fn open(&self, options: &mut OptionReader, _: Permissions) -> Result<Box<dyn Compiler>> {
        let timeout = options.duration("timeout", Duration::from_secs(60))?;
        let policy = Policy::read(options)?;
        let cache_size = options.bytes("cache_size", optgym_runtime::limits::get().memory_cache / 4)?;
        let mut toolchain = Toolchain::find(options.text("gcc"))?;
        // The options are cached for every user of this compiler, so they are found under the default limit.
        let space = OptionSpace::new(discovery::options(&toolchain)?, options)?;
        toolchain.memory_limit = options.bytes("memory_limit", toolchain.memory_limit)?;
        let (inputs, products) = (Cache::new(cache_size / 4), Products::new(cache_size / 4 * 3));
        let observations = observations::all(&space);
        Ok(Box::new(Arc::new(Gcc { toolchain, space, observations, timeout, policy, inputs, products })))
    }

    fn checks(&self) -> Vec<Check> {
        checks()
    }

    fn reducers(&self) -> &'static [Reducer] {
        &[CVISE]
    }

    fn default_benchmark(&self) -> Option<&'static str> {
        Some("builtin-v0/json")
    }
}

struct Gcc {
    toolchain: Toolchain,
    space: OptionSpace,
    observations: Observations<Session>,
    timeout: Duration,
    policy: Policy,
    inputs: Cache<Digest, Arc<Input>>,
    products: Products,
}

impl Gcc {
    /// Whether what it builds can run on this machine.
    fn is_native(&self) -> bool {
        execution::is_native(&self.toolchain.target, std::env::consts::ARCH)
    }
}

impl SharedCompiler for Gcc {
    fn describe(&self) -> Description {
        self.observations.describe(vec![self.space.action_space()])
    }

    fn version(&self) -> String {
        format!("GCC {} {}", self.toolchain.version, self.toolchain.target)
    }

    fn start(self: &Arc<Self>, program: &Program, _: usize) -> Result<Box<dyn CompilationSession>> {
        let input = self.inputs.get_or_try(Input::key(program), || {
            let input = Input::load(&self.toolchain, program, self.timeout)?;
            let weight = input.weight();
            Ok((Arc::new(input), weight))
        })?;
        Ok(Box::new(Session::new(self.clone(), input)))
    }
}

fn checks() -> Vec<Check> {
    let found = Toolchain::find(None).map(|gcc| format!("{} {} ({})", gcc.version, gcc.target, gcc.name));
    let [sandbox, ..] = execution::checks();
    vec![Check::required("GCC", found), sandbox]
}
