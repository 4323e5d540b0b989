//! Running a built benchmark: under limits, to check that it is still right, and to time it.
//!
//! An environment links an [`Executable`]. The rest is the same for every compiler.

mod built;
pub(crate) mod contract;
mod estimate;
mod executable;
mod shell;
mod timing;
mod validate;

pub(crate) use built::{brief, elf_text_size, is_native};
pub use estimate::{Comparison, median};
pub(crate) use executable::{Executable, PROGRAM, Policy};
pub(crate) use timing::Timing;
pub(crate) use validate::Reference;

use crate::envs::Check;
use crate::process::Sandbox;

/// What `doctor` reports for every environment that runs programs.
pub(crate) fn checks() -> [Check; 2] {
    let shown = |path: std::path::PathBuf| path.display().to_string();
    [
        Check::optional("bubblewrap, to run programs in a sandbox", Sandbox::available().map(shown)),
        Check::optional("valgrind, to count executed instructions", executable::valgrind().map(shown)),
    ]
}
