//! Recipes: tuned results in a file that is checked in, and applied by `optgym cc` in the project's own build.
//!
//! [`Tune`](crate::tune::Tune) writes the entry of a linked artifact, and a search adds that of a source through a
//! [`Recorder`], which can name a policy for all sources too. A build's compiler command becomes a [`Call`], which applies it.

mod arguments;
pub(crate) mod artifact;
mod caches;
mod call;
mod commands;
mod compiler;
mod corpus;
pub(crate) mod file;
mod lookup;
pub(crate) mod policy;
mod record;
mod sources;
mod spelling;
mod steps;
pub(crate) mod watch;

pub use call::{Call, Language};
pub use compiler::Finished;
pub use corpus::Corpus;
pub use record::{Recorded, Recorder};

/// The name of the file that `optgym cc` looks for in a source's folder and those above it.
pub const FILE_NAME: &str = "optgym-recipe.toml";
/// The environment variable that names a recipe instead.
pub const VARIABLE: &str = "OPTGYM_RECIPE";
/// The environment variable that names a compilation database for each [`Call`] to add itself to.
pub const DATABASE_VARIABLE: &str = "OPTGYM_COMMANDS";
