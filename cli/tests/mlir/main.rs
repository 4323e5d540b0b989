//! `mlir-v0`, against the stock MLIR and clang.

mod faults;
mod files;
mod schedules;
#[path = "../support/mod.rs"]
mod support;

use optgym::{CompilerEnv, Env, EnvBuilder, Verdict};

const ENV: &str = "mlir-v0";
/// One of each kind, with sizes that few tiles divide. `check.c` has the same.
const SMALL: [&str; 6] = [
    "linalg-v0/matmul-31x37x19",
    "linalg-v0/batch_matmul-3x7x21x5",
    "linalg-v0/dense-31x37x19",
    "linalg-v0/conv2d-2x6x11x3x18x3",
    "linalg-v0/max_pool-2x7x9x10x2",
    "linalg-v0/softmax-11x70",
];

fn mlir() -> EnvBuilder {
    optgym::make(ENV)
}

fn act(env: &mut CompilerEnv, actions: &str) {
    for action in actions.split_whitespace() {
        env.step(action).unwrap_or_else(|error| panic!("{actions}: {error}"));
    }
}

fn allowed(env: &mut CompilerEnv) -> Vec<String> {
    let mask = env.action_mask().unwrap().unwrap();
    let names = env.action_space().space.names().unwrap().iter().zip(mask);
    names.filter(|(_, is_allowed)| *is_allowed).map(|(name, _)| name.clone()).collect()
}

fn verdict(env: &mut CompilerEnv) -> Verdict {
    env.observe_as("validation").unwrap()
}

/// The schedule that a search tries first.
fn first_guess(env: &mut CompilerEnv) -> String {
    let levers = env.search_hints("gflops").unwrap().unwrap().racing.unwrap().levers;
    Vec::from_iter(levers.iter().flat_map(|lever| lever.values[0].clone())).join(" ")
}
