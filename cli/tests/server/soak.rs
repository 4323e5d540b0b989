//! `optgym soak`, in small.

use crate::*;

fn soak(args: &str) -> serde_json::Value {
    let folder = Folder::new();
    let output = folder.optgym(&["soak", "--json"]).args(args.split_whitespace()).output().unwrap();
    let report: serde_json::Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", stderr(&output)));
    assert!(report["passed"] == output.status.success() && report["server_exited_0"] == true, "{report}");
    assert_eq!((entries(&folder, "tmp"), processes_of(&folder)), (vec![], vec![]));
    report
}

#[test]
fn a_short_soak_loses_nothing() {
    let report = soak(
        "builtin-v0/base64 builtin-v0/fft --steps=2000 --sessions=16 --episode-length=20 --fault-every=100 \
         --restart-server=1 --replay-every=10 --option=timeout=2s --option=cache_size=4M",
    );
    let names = ["steps", "episodes", "episodes_replayed", "replays_that_differ", "server_restarts"];
    assert_eq!(names.map(|name| report[name].clone()), [2000, 100, 10, 0, 1], "{report}");
    assert!(report["workers_killed"] != 0 && report["workers_stopped"] != 0, "{report}");
}

/// In the short one the caches have no time to fill.
#[test]
#[ignore = "long"]
fn a_soak_of_sixty_four_sessions_stays_flat() {
    let report = soak("builtin-v0/base64 --steps=30000 --option=cache_size=4M");
    assert!(report["passed"] == true && report["workers_killed"] != 0, "{report}");
}

#[test]
fn a_soak_of_a_few_steps_does_not_call_memory_flat() {
    let report = soak("builtin-v0/base64 --steps=1 --episode-length=1 --sessions=1");
    let memory = &report["server_mib"];
    assert!(report["passed"] == true && memory["flat"] == false && memory["trend"] == "unknown", "{report}");
}

#[test]
fn a_soak_fails_if_a_replay_differs() {
    // No two measurements are the same.
    let report = soak("builtin-v0/base64 --steps=2 --episode-length=2 --sessions=1 --observe-last=Buildtime");
    assert!(report["passed"] == false && report["replays_that_differ"] == 1, "{report}");
}

#[test]
#[ignore = "long"]
fn no_other_environment_loses_an_episode() {
    let cases = [
        ("gcc-v0", "builtin-v0/base64", "obj_size", "asm"),
        ("loop-opt-v0", "loops-v0/saxpy", "ir", "ir"),
        ("unrolling-v0", "loops-v0/saxpy", "ir", "ir"),
        ("loop_tool-v0", "loop_tool-cpu-v0/1024", "validation", "c"),
        ("spirv-v0", "shaders-v0/histogram", "binary", "assembly"),
        ("opencl-v0", "opencl-kernels-v0/sum", "choices", "source"),
        ("gpu-codegen-v0", "gpu-kernels-v0/median", "Autophase", "assembly"),
    ];
    for (id, benchmark, each, last) in cases {
        let report = soak(&format!(
            "{benchmark} --env={id} --observe={each} --observe-last={last} --steps=48 --sessions=2 \
             --episode-length=8 --fault-every=12 --restart-server=1 --replay-every=3"
        ));
        let counts = ["episodes", "episodes_lost", "replays_that_differ"].map(|name| report[name].clone());
        assert_eq!(counts, [6, 0, 0], "{id}: {report}");
    }
}
