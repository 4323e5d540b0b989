//! `opencl-v0` on PoCL, and the launch manifest that the GPU environments share.

mod episodes;
mod host;
mod manifests;
mod outcomes;
mod piglit;
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;

use optgym::proto::Verdict;
use optgym::{CompilerEnv, Env, EnvBuilder};
use support::Folder;

/// PoCL, even on a machine with a GPU.
const PLATFORM: &str = "Portable Computing Language";

fn opencl() -> EnvBuilder {
    optgym::make("opencl-v0").option("platform", PLATFORM)
}

/// Writes `k.cl`, and a manifest for it with this `[kernel]` table.
fn manifest(folder: &Folder, source: &str, table: &str) -> PathBuf {
    folder.write("k.cl", source);
    folder.write("k.toml", format!("sources = [\"k.cl\"]\n[kernel]\n{table}\n"))
}

fn text(env: &mut CompilerEnv, observation: &str) -> String {
    env.observe_as(observation).unwrap()
}

#[track_caller]
fn assert_passes(env: &mut CompilerEnv) {
    assert_eq!(env.validate().unwrap(), Verdict::Passed, "{}", text(env, "log"));
}

/// The kind and the name of each event of the latest run. Every kernel must have taken some time.
fn events(env: &mut CompilerEnv) -> Vec<String> {
    let events = env.observe("events").unwrap().to_json();
    let shown = |event: &serde_json::Value| {
        assert!(event["kind"] != "kernel" || event["seconds"].as_f64().unwrap() > 0.0, "{event}");
        format!("{} {}", event["kind"].as_str().unwrap(), event["name"].as_str().unwrap())
    };
    events.as_array().unwrap().iter().map(shown).collect()
}
