//! The `[kernel]` table of a manifest, which says how a kernel is launched.
//!
//! A client reads it as a [`Spec`], and it travels in the bundle. [`Spec::launch`] turns it into a [`Launch`], which
//! holds the bytes of every argument. A worker runs that and returns the buffers, and [`Launch::difference`] judges
//! them.

mod element;
mod expression;
mod launch;
mod spec;

pub use element::{Element, Number, Type};
pub use expression::{Expression, Variables};
pub use launch::{Argument, Buffers, Grid, Launch};
pub use spec::{ArgumentSpec, Fill, Kind, STORED, Spec, is_tunable};
