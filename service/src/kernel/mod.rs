//! What the GPU environments share: how a kernel is launched, and how a run of it can end.
//!
//! A manifest's `[kernel]` table is a [`Spec`]. It travels in the bundle, and [`Spec::launch`] turns it into a
//! [`Launch`], which holds the bytes of every argument. A worker runs that and returns the buffers, and
//! [`Launch::difference`] judges them. A kernel with no manifest gets a `Spec` that its environment makes up.

pub(crate) mod driver;
mod element;
mod expression;
pub(crate) mod generated;
pub(crate) mod job;
mod launch;
mod outcome;
pub(crate) mod run;
pub(crate) mod source;
pub(crate) mod spec;

pub use element::{Element, Number, Type};
pub use expression::{Expression, Variables};
pub use launch::{Argument, Buffers, Grid, Launch};
pub use outcome::Outcome;
pub use spec::{ArgumentSpec, Fill, Kind, STORED, Spec};

/// The file that makes a folder a Taichi module. In such a module's bundle it is the one unit's source.
pub const TAICHI_METADATA: &str = "metadata.json";

/// The extensions of kernel files, in lower case.
pub const EXTENSIONS: [&str; 5] = ["cl", "comp", "spv", "spvasm", "tcm"];
