//! Tests that share the generators of arbitrary spaces and values.

mod arbitrary;
mod members;
mod status;
mod wire;
