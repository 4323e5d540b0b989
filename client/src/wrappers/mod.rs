//! Wrappers, each of which adds one thing to an [`Env`](crate::Env). They nest in any order, forks keep them,
//! and none changes a reward.
//!
//! ```no_run
//! use optgym::wrappers::{ActionSubset, BenchmarkCycle, StepLimit, ValidateAtEnd};
//! use optgym::Env;
//!
//! # fn main() -> optgym::Result<()> {
//! let env = optgym::make("llvm-v0").reward("IrInstructionCountOz").build()?;
//! let env = ActionSubset::only(env, ["-sroa", "-gvn", "-simplifycfg"])?;
//! let env = BenchmarkCycle::new(env, ["builtin-v0/json", "builtin-v0/vm"])?.shuffled(7);
//! let mut env = ValidateAtEnd::new(StepLimit::new(env, 2));
//! env.reset()?;
//! let step = env.multistep([0, 2])?;
//! assert!(step.truncated && step.verdict.is_some());
//! # Ok(())
//! # }
//! ```

/// The ways into a wrapper whose field `env` holds what it wraps.
macro_rules! accessors {
    () => {
        /// The environment that this wraps.
        pub fn inner(&self) -> &E {
            &self.env
        }

        /// The environment that this wraps. What is done through it passes this wrapper by.
        pub fn inner_mut(&mut self) -> &mut E {
            &mut self.env
        }
    };
}

/// Methods of `Env` that a wrapper passes on to its field `env`.
macro_rules! pass_on {
    (@base) => {
        fn base(&self) -> &crate::CompilerEnv {
            self.env.base()
        }

        fn base_mut(&mut self) -> &mut crate::CompilerEnv {
            self.env.base_mut()
        }

        fn wrapped(&self) -> Option<&dyn crate::Env> {
            Some(&self.env)
        }

        fn wrapped_mut(&mut self) -> Option<&mut dyn crate::Env> {
            Some(&mut self.env)
        }
    };
    (@action_space) => {
        fn action_space(&self) -> &crate::ActionSpace {
            self.env.action_space()
        }
    };
    (@start) => {
        fn start(&mut self, benchmark: Option<crate::Benchmark>) -> crate::Result<crate::Value> {
            self.env.start(benchmark)
        }
    };
    ($($method:ident),*) => { $(pass_on!(@$method);)* };
}

mod action_histogram;
mod action_subset;
mod benchmark_cycle;
mod step_limit;
#[cfg(feature = "sqlite")]
mod trajectory;
mod validate_at_end;

pub use action_histogram::ActionHistogram;
pub use action_subset::ActionSubset;
pub use benchmark_cycle::BenchmarkCycle;
#[doc(hidden)]
pub use benchmark_cycle::Cycle;
pub use step_limit::StepLimit;
#[cfg(feature = "sqlite")]
pub use trajectory::{EpisodeInfo, LoggedStep, Trajectory, TrajectoryLog, TrajectoryReader};
pub use validate_at_end::ValidateAtEnd;

/// How many of a step's actions came after the episode's end, given the length of the log before that step.
fn skipped(env: &impl crate::Env, logged: usize, actions: &[crate::Value], step: &crate::Step) -> usize {
    let applied = env.base().log().len().saturating_sub(logged);
    if step.terminated { actions.len().saturating_sub(applied) } else { 0 }
}
