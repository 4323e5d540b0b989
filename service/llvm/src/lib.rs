//! optgym's LLVM engine, and the environments on it.
//!
//! Each part uses only those above it:
//!
//! | folder | what it holds |
//! |---|---|
//! | `ir` | the scanner of printed IR, and the features and graphs of a module |
//! | `toolchain` | finding an installed LLVM |
//! | `actions` | what an action runs, and the built-in ones |
//! | `advisor` | running a stock compiler that asks for each decision |
//! | `worker` | the process that loads libLLVM, and its protocol |
//! | `engine` | workers and caches, and a cursor: a position in a log of actions on a benchmark |
//! | `codegen`, `representations` | what is made of a state: objects and programs, and input for models |
//! | `rewrites` | putting an agent's own functions in a state, and checking them |
//! | `stock` | applying a result in a user's build |
//! | `llvm_v0`, `loops`, `decisions` | the environments |

mod actions;
mod advisor;
mod codegen;
mod decisions;
mod doctor;
mod engine;
#[doc(hidden)]
pub mod fuzzing;
mod ir;
mod llvm_v0;
mod loops;
mod representations;
mod rewrites;
#[doc(hidden)]
pub mod stock;
mod toolchain;
mod worker;

pub use self::decisions::{DecisionEnvironment, INLINE, REGALLOC};
pub use self::llvm_v0::LlvmV0;
pub use self::loops::{LOOP_OPT, LoopEnvironment, UNROLLING};
#[doc(hidden)]
pub use self::representations::counts::feature_names;
pub use self::toolchain::stress::LLVM_STRESS;

const ID: &str = "llvm-v0";

/// The engine, for environments in other crates.
#[doc(hidden)]
pub mod library {
    pub use crate::actions::{Action, Runner};
    pub use crate::engine::cursor::Cursor;
    pub use crate::engine::input::{Input, Overrides};
    pub use crate::engine::{Engine, Settings};
    pub use crate::ir::text;
    pub use crate::representations::counts;
    pub use crate::toolchain::Toolchain;
}
