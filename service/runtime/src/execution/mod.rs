//! Running a built benchmark: under limits, to check that it is still right, and to time it.
//!
//! An environment links an [`Executable`]. The rest is the same for every compiler.

mod built;
pub mod contract;
mod estimate;
mod executable;
mod loaded;
mod reference;
mod shell;
mod timing;
mod validation;
mod variation;

pub use built::{brief, elf_text_size, is_native, padding};
pub use estimate::{Comparison, median};
pub use executable::{Executable, PROGRAM, Policy};
pub use loaded::{load_library, seconds_per_run};
pub use reference::Reference;
pub use timing::Timing;
pub use validation::Validation;

use crate::Check;
use crate::process::Sandbox;

/// What `doctor` reports for every environment that runs programs.
pub fn checks() -> [Check; 2] {
    let shown = |path: std::path::PathBuf| path.display().to_string();
    [
        Check::optional("bubblewrap, to run programs in a sandbox", Sandbox::available().map(shown)),
        Check::optional("valgrind, to count executed instructions", executable::valgrind().map(shown)),
    ]
}
