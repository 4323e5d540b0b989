//! What can be told of a module, in forms that need no LLVM to read.

pub(crate) mod features;
pub(crate) mod graph;
pub mod text;
