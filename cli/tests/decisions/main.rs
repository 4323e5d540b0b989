//! `inline-v0`, `regalloc-v0`, corpora and policies, against real LLVM.

mod builds;
mod corpora;
mod episodes;
mod policies;
mod searches;
#[path = "../support/mod.rs"]
mod support;

use optgym::{CompilerEnv, Env, Value};
use serde_json::{Value as Json, json};
use support::*;

const ENVS: [&str; 2] = ["inline-v0", "regalloc-v0"];

/// At `-Oz`, `mix` stays a function and `clamp` is inlined.
const CALLS: &str = r#"
int printf(const char *, ...);
static int clamp(int x) { return x < 0 ? 0 : x; }
static int mix(int a, int b) { for (int i = 0; i < b; i++) a = a * 31 + (a >> i) + printf("%d ", a); return a; }
int first(int x) { return mix(clamp(x), 3) + mix(x, x); }
int main(int argc, char **argv) { printf("%d\n", first(argc) + mix(argc, 2) + clamp(argc - 5)); }
"#;

/// Plays to the end, and gives the actions.
fn play(env: &mut CompilerEnv, mut choose: impl FnMut(&mut CompilerEnv) -> Value) -> Vec<Value> {
    let mut actions = Vec::new();
    while !env.is_over() {
        actions.push(choose(env));
        env.step(actions[actions.len() - 1].clone()).unwrap();
    }
    actions
}

fn default(env: &mut CompilerEnv) -> Value {
    env.observe("default_action").or_else(|_| env.observe("heuristic_action")).unwrap()
}

/// An action that is allowed, and is seldom the default.
fn odd(env: &mut CompilerEnv) -> Value {
    let mask = env.action_mask().unwrap().unwrap();
    let allowed: Vec<_> = (0..mask.len()).filter(|&at| mask[at]).collect();
    allowed[env.log().len() * 7 / 3 % allowed.len()].into()
}

fn size(env: &mut CompilerEnv) -> i64 {
    env.observe_as("ObjectTextSizeBytes").unwrap()
}

/// A policy that inlines where one feature is over a threshold.
fn rule(feature: &str, threshold: f64) -> Json {
    json!({
        "format_version": 1, "env": "inline-v0", "observation": "features_dict", "features": [feature],
        "actions": ["keep", "inline"], "layers": [{ "weights": [[0], [1]], "bias": [threshold, 0] }],
    })
}

/// What a command that must fail says.
#[track_caller]
fn refusal(command: &mut std::process::Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success(), "{command:?}");
    stderr(&output)
}
