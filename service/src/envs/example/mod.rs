//! `example-v0`: the tutorial's toy compiler, built in so that it also works without a server.

#[path = "../../../../examples/toy_compiler.rs"]
#[expect(dead_code, reason = "its `main` is for when it is a program of its own")]
mod toy_compiler;

use super::Environment;

pub(super) const ENVIRONMENT: Environment = Environment {
    id: "example-v0",
    summary: "three rewrites of a toy program, on example-v0/foo, example-v0/bar or any other benchmark",
    options: &[],
    open: |_, _| Ok(Box::new(toy_compiler::Toy)),
    checks: Vec::new,
    worker: None,
    reducers: &[],
};
