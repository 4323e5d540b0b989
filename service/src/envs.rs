//! The catalogue: the environments that come with optgym, and those that a program adds.

use std::sync::Mutex;

#[cfg(feature = "gpu")]
#[doc(hidden)]
pub use optgym_gpu::taichi;
#[cfg(feature = "llvm")]
#[doc(hidden)]
pub use optgym_llvm::{feature_names, stock as building};
use optgym_proto::{Error, Options, Result, position_by_name};
pub use optgym_runtime::Check;
use optgym_runtime::reduction::Reducer;
use optgym_runtime::{Catalogue, Inputs, Permissions, lock};

/// A built-in environment is one entry here.
static CATALOGUE: Mutex<&[Environment]> = Mutex::new(&[
    #[cfg(feature = "llvm")]
    Environment(&optgym_llvm::LlvmV0),
    #[cfg(feature = "gcc")]
    Environment(&optgym_gcc::GccV0),
    #[cfg(feature = "llvm")]
    Environment(&optgym_llvm::LOOP_OPT),
    #[cfg(feature = "llvm")]
    Environment(&optgym_llvm::UNROLLING),
    #[cfg(feature = "gpu")]
    Environment(&optgym_gpu::LoopToolV0),
    #[cfg(feature = "gpu")]
    Environment(&optgym_gpu::SpirvV0),
    #[cfg(feature = "gpu")]
    Environment(&optgym_gpu::OpenClV0),
    #[cfg(feature = "gpu")]
    Environment(&optgym_gpu::GpuCodegenV0),
    #[cfg(feature = "example")]
    Environment(&optgym_example::ExampleV0),
    #[cfg(feature = "llvm")]
    Environment(&optgym_llvm::INLINE),
    #[cfg(feature = "llvm")]
    Environment(&optgym_llvm::REGALLOC),
    #[cfg(feature = "mlir")]
    Environment(&optgym_mlir::MLIR),
]);

/// The environment used when none is named.
pub const DEFAULT: &str = "llvm-v0";

/// The session parameters that add to what earlier values did. Any other takes the place of its earlier value.
/// They are listed whatever the features, since a client needs them for a server's environment too.
#[doc(hidden)]
pub const CUMULATIVE_PARAMETERS: [&str; 2] = ["llvm.add_action", "llvm.apply_baseline_optimizations"];

/// An entry of the catalogue.
pub struct Environment(pub(crate) &'static dyn optgym_runtime::Environment);

// An environment is only asked for facts about itself, and to make a compiler, so a panic leaves it as it was.
impl std::panic::UnwindSafe for Environment {}
impl std::panic::RefUnwindSafe for Environment {}

impl Environment {
    /// Its id, such as `llvm-v0`.
    pub fn id(&self) -> &'static str {
        self.0.id()
    }

    /// One line on what it tunes.
    pub fn summary(&self) -> &'static str {
        self.0.summary()
    }

    /// Each of its options, with what it does.
    pub fn options(&self) -> &'static [(&'static str, &'static str)] {
        self.0.options()
    }

    /// The benchmark to start on where a user names none.
    pub fn default_benchmark(&self) -> Option<&'static str> {
        self.0.default_benchmark()
    }

    /// Whether its actions are known only once an episode has started.
    pub fn actions_follow_benchmark(&self) -> bool {
        self.0.actions_follow_benchmark()
    }

    /// The files that it reads, if they are not C, C++ or LLVM IR.
    pub fn inputs(&self) -> Option<Inputs> {
        self.0.inputs()
    }

    /// Looks for the tools that it uses.
    pub fn check(&self) -> Vec<Check> {
        self.0.checks()
    }

    /// Makes a session table for it.
    pub fn open(
        &self,
        options: &Options,
        permissions: Permissions,
    ) -> Result<optgym_runtime::SessionTable<Registered>> {
        optgym_runtime::SessionTable::open(self.0, options, permissions)
    }
}

/// Every environment, whether or not its tools are installed.
pub fn all() -> &'static [Environment] {
    *lock(&CATALOGUE)
}

/// The environment with this id.
pub fn find(id: &str) -> Result<&'static Environment> {
    let all = all();
    position_by_name("environment", id, all.iter().map(Environment::id)).map(|at| &all[at])
}

/// Adds an environment of your own, for the rest of this process. Its id and the names of its datasets must be new.
///
/// A worker is this same executable, so do this before [`run_helper_if_asked`](crate::run_helper_if_asked).
pub fn register(env: &'static dyn optgym_runtime::Environment) -> Result<()> {
    static REGISTERING: Mutex<()> = Mutex::new(());
    let _turn = lock(&REGISTERING);
    if find(env.id()).is_ok() {
        return Err(Error::invalid(format!("there is already an environment called {}", env.id())));
    }
    let is_taken = |name: &&str| Registered::datasets().any(|known| known.name() == *name);
    if let Some(name) = env.datasets().iter().map(|dataset| dataset.name()).find(is_taken) {
        return Err(Error::invalid(format!("there is already a dataset called {name}")));
    }
    // The old list stays, since `all` has lent it out for good.
    let longer = Vec::from_iter(Registered::environments().chain([env]).map(Environment)).leak();
    *lock(&CATALOGUE) = longer;
    Ok(())
}

/// The catalogue, as the runtime sees it.
#[doc(hidden)]
pub struct Registered;

impl Catalogue for Registered {
    fn environments() -> impl Iterator<Item = &'static dyn optgym_runtime::Environment> {
        all().iter().map(|entry| entry.0)
    }
}

/// The reducers of the environment with this id, in the order in which they are tried. A service that is not one
/// of optgym's own gets them all, and the kinds of its files decide.
#[doc(hidden)]
pub fn reducers(env: &str) -> Vec<&'static Reducer> {
    let owners = find(env).map_or(all(), std::slice::from_ref);
    let mut names = std::collections::HashSet::new();
    owners.iter().flat_map(|env| env.0.reducers()).filter(|reducer| names.insert(reducer.name)).collect()
}
