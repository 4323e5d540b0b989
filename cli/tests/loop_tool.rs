//! `loop_tool-v0`. The tests need `cc`, and those with `gpu` in their names an NVIDIA GPU.

mod support;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use optgym::{Benchmark, CompilerEnv, Env, EnvBuilder, ErrorKind, Verdict};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use support::{Folder, assert_conforms, started, stderr, stdout};

const ENV: &str = "loop_tool-v0";
const CPU: &str = "loop_tool-cpu-v0/1024";

fn loop_tool() -> EnvBuilder {
    optgym::make(ENV).action_space("split")
}

/// Returns whether the last action had an effect.
fn act(env: &mut CompilerEnv, actions: &str) -> bool {
    actions.split(' ').fold(false, |_, action| env.step(action).unwrap().had_effect)
}

/// Each loop's size, tail, and whether it is threaded.
fn loops(env: &mut CompilerEnv) -> Vec<[i64; 3]> {
    env.observe_as::<Vec<i64>>("loops").unwrap().as_chunks().0.to_vec()
}

fn action_state(env: &mut CompilerEnv) -> Vec<i64> {
    env.observe_as("action_state").unwrap()
}

fn verdict(env: &mut CompilerEnv) -> Verdict {
    env.observe("validation").unwrap().try_into().unwrap()
}

/// Resets to a random N and takes random actions, often several in a row so that loops grow. After each, the
/// nest must cover N. Returns N.
fn scramble(env: &mut CompilerEnv, dataset: &str, seed: u64) -> i64 {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let most = [12, 300, 5000, 100_000][seed as usize % 4];
    let n = rng.random_range(1..=most);
    env.reset_to(format!("{dataset}/{n}")).unwrap();
    for _ in 0..rng.random_range(0..120) {
        let action = ["toggle_mode", "up", "up", "down", "toggle_thread", "split"][rng.random_range(0..6)];
        let repeats = if action == "up" { rng.random_range(1..12) } else { 1 };
        for _ in 0..repeats {
            act(env, action);
            let loops = loops(env);
            let covered = loops.iter().rev().fold(1, |inner, [size, tail, _]| size * inner + tail);
            assert!(covered == n && loops.iter().all(|[size, ..]| *size >= 1), "seed {seed}: {loops:?}");
        }
    }
    n
}

fn assert_right_sums(env: &mut CompilerEnv, dataset: &str, seeds: std::ops::Range<u64>) {
    for seed in seeds {
        scramble(env, dataset, seed);
        assert_eq!(verdict(env), Verdict::Passed, "seed {seed}: {:?}", loops(env));
    }
}

#[test]
fn the_worked_example_resizes_as_documented() {
    let mut env = started(optgym::make(ENV), CPU);
    assert_eq!(loops(&mut env), [[1024, 0, 1], [1, 0, 0], [1, 0, 0]]);
    for (cursor, action, expected) in [
        (1, "up", [(512, 0), (2, 0), (1, 0)]),
        (1, "up", [(341, 1), (3, 0), (1, 0)]),
        (1, "up", [(256, 0), (4, 0), (1, 0)]),
        (2, "up", [(256, 0), (2, 0), (2, 0)]),
        (2, "up", [(256, 0), (1, 1), (3, 0)]),
        (1, "down", [(341, 1), (1, 0), (3, 0)]),
        (2, "down", [(341, 1), (1, 1), (2, 0)]),
        (1, "down", [(512, 0), (1, 0), (2, 0)]),
    ] {
        while action_state(&mut env)[0] != cursor {
            act(&mut env, "toggle_mode up toggle_mode");
        }
        assert!(act(&mut env, action));
        assert_eq!(Vec::from_iter(loops(&mut env).iter().map(|row| (row[0], row[1]))), expected);
        let (size, tail) = expected[cursor as usize];
        assert_eq!(action_state(&mut env), [cursor, size, tail]);
    }
}

#[test]
fn actions_stop_at_the_edges_and_the_tree_shows_the_nest() {
    let mut env = started(loop_tool(), "loop_tool-cpu-v0/3");
    assert!(!act(&mut env, "up") && !act(&mut env, "down"), "the outermost loop cannot be resized");
    act(&mut env, "toggle_mode down");
    assert_eq!(action_state(&mut env), [2, 1, 0]);
    assert!(!act(&mut env, "toggle_mode up"), "the parent would be empty");
    assert!(!act(&mut env, "toggle_mode up up toggle_mode down"), "the loop would be empty");
    act(&mut env, "up toggle_thread split");
    let tree = "for i0 in 1 tail 1 [thread]\n  for i1 in 2 [thread]\n    for i2 in 1\n      for i3 in 1\n";
    assert_eq!(env.observe_as::<String>("loop_tree").unwrap(), format!("{tree}        c[i] = a[i] + b[i]\n"));
    assert!(!act(&mut env, &["split"; 29].join(" ")));
    assert_eq!(loops(&mut env).len(), 32);
}

/// The product's own check cannot see an element that is added twice. Adding in place, as here, does.
#[test]
fn generated_c_adds_each_element_exactly_once() {
    let mut envs = ["1", "3", "64"].map(|threads| loop_tool().option("threads", threads).build().unwrap());
    let (mut source, mut calls, mut seen) = (String::new(), String::new(), [0; 3]);
    for seed in 0..300 {
        let env = &mut envs[seed as usize % 3];
        let n = scramble(env, "loop_tool-cpu-v0", seed);
        let code: String = env.observe_as("c").unwrap();
        let last_thread = code.split_once("from 0 to ").unwrap().1.split_once('.').unwrap().0;
        calls += &format!("check({seed}, kernel{seed}, {n}, {last_thread});\n");
        source += &code.replace("add_arrays", &format!("kernel{seed}"));
        let rare = ["ADD(float8", "part1", "if (thread"].map(|text| usize::from(code.contains(text)));
        seen = std::array::from_fn(|at| seen[at] + rare[at]);
    }
    assert!(seen.iter().all(|&count| count >= 5), "the schedules are too tame: {seen:?}");
    let harness = r#"
        #include <stdio.h>
        enum { PAD = 64 };
        static float counts[100000 + 2 * PAD], ones[100000 + 2 * PAD];
        static void check(int seed, void (*kernel)(const float *, const float *, float *, long), int n, int last) {
            for (int i = 0; i < n + 2 * PAD; i++) counts[i] = 0, ones[i] = 1;
            for (int thread = 0; thread <= last; thread++) kernel(counts + PAD, ones + PAD, counts + PAD, thread);
            for (int i = -PAD; i < n + PAD; i++)
                if (counts[PAD + i] != (i >= 0 && i < n)) {
                    printf("seed %d adds element %d %g times\n", seed, i, counts[PAD + i]);
                    return;
                }
        }"#;
    let folder = Folder::new();
    folder.write("all.c", format!("{source}{harness}\nint main(void) {{\n{calls}puts(\"done\");\n}}\n"));
    stdout(Command::new("cc").args(["-Wall", "-Werror", "all.c", "-o", "all"]).current_dir(folder.path()));
    assert_eq!(stdout(&mut Command::new(folder.join("all"))), "done\n");
}

#[test]
fn any_schedule_computes_the_right_sums() {
    assert_right_sums(
        &mut loop_tool().option("threads", "6").build().unwrap(),
        "loop_tool-cpu-v0",
        1000..1040,
    );
}

#[test]
#[ignore = "long"]
fn many_schedules_compute_the_right_sums() {
    assert_right_sums(&mut loop_tool().option("threads", "12").build().unwrap(), "loop_tool-cpu-v0", 0..1000);
}

#[test]
#[ignore = "gpu"]
fn any_schedule_computes_the_right_sums_on_a_gpu() {
    assert_right_sums(&mut loop_tool().build().unwrap(), "loop_tool-cuda-v0", 0..1000);
}

#[test]
#[ignore = "gpu"]
fn a_gpu_conforms_and_times_even_one_thread_quickly() {
    assert_conforms(ENV, &[], "split", &Benchmark::load("loop_tool-cuda-v0/100003").unwrap());
    // The whole of this would take one thread many times the limit.
    let mut env = started(loop_tool().option("timeout", "5s"), "loop_tool-cuda-v0/67108864");
    let threaded: f64 = env.observe_as("flops").unwrap();
    act(&mut env, "toggle_thread");
    assert!(env.observe_as::<f64>("flops").unwrap() < threaded / 1000.0);
}

#[test]
fn it_conforms() {
    for space in ["simple", "split"] {
        assert_conforms(ENV, &[], space, &Benchmark::load("loop_tool-cpu-v0/1000").unwrap());
    }
}

/// An environment whose compiler first edits the source with `sed`, and logs each compilation.
fn with_edited_source(folder: &Folder, edit: &str) -> EnvBuilder {
    let log = folder.join("log");
    let script = format!("#!/bin/sh\necho >>'{}'\nsed -i '{edit}' kernel.c\nexec cc \"$@\"\n", log.display());
    let cc = folder.write("my cc", script);
    std::fs::set_permissions(&cc, std::fs::Permissions::from_mode(0o755)).unwrap();
    loop_tool().option("cc", cc.to_str().unwrap()).option("threads", "1")
}

#[test]
fn wrong_code_has_no_flops_and_fails_validation() {
    for (edit, fault) in [
        ("s/) + \\*/) - */", "c[0] is"),
        ("s/i0 < 1024/i0 < 1023/", "c[1023] was not written"),
        ("s/i0 < 1024/i0 < 1025/", "c[1024] was written, and is outside"),
    ] {
        let folder = Folder::new();
        let mut env = started(with_edited_source(&folder, edit), CPU);
        assert!(verdict(&mut env).reason().is_some_and(|why| why.contains(fault)), "{edit}");
        let error = env.observe("flops").unwrap_err();
        assert!(error.kind() == ErrorKind::Crashed && error.message().contains(fault), "{error}");
    }
}

#[test]
fn code_that_crashes_or_hangs_costs_one_step() {
    for (fault, kind) in [("__builtin_trap();", ErrorKind::Crashed), ("for (;;);", ErrorKind::Timeout)] {
        let folder = Folder::new();
        let builder = with_edited_source(&folder, &format!("s/ADD(float2, at1 + 0);/{fault}/"));
        let timeout = if kind == ErrorKind::Timeout { "4s" } else { "60s" };
        let mut env = started(builder.option("timeout", timeout).observation("flops"), CPU);
        act(&mut env, "toggle_mode up toggle_mode");
        assert_eq!(env.step("up").unwrap_err().kind(), kind);
        assert_eq!(action_state(&mut env), [1, 1, 0]);
        assert_eq!(verdict(&mut env), Verdict::Passed);
    }
}

#[test]
fn code_is_compiled_only_when_measured_and_only_once() {
    let folder = Folder::new();
    let mut env = started(with_edited_source(&folder, ""), CPU);
    folder.write("log", "");
    act(&mut env, "toggle_mode up toggle_mode up");
    assert_eq!(folder.read("log"), "");
    let mut fork = env.fork().unwrap();
    act(&mut fork, "split toggle_mode up");
    assert!(env.observe_as::<f64>("flops").unwrap() > 0.0 && fork.observe_as::<f64>("flops").unwrap() > 0.0);
    assert_eq!(folder.read("log"), "\n");
}

#[test]
fn bad_benchmarks_and_options_are_refused_with_the_cause() {
    let mut env = loop_tool().option("cc", "no-such-cc").option("gpu", "999").build().unwrap();
    for n in ["0", "-1", "many", "268435457", "1/2"] {
        let error = env.reset_to(format!("loop_tool-cpu-v0/{n}")).unwrap_err();
        assert!(error.kind() == ErrorKind::BenchmarkNotFound && error.message().contains("1 to 268435456"));
    }
    assert_eq!(env.reset_to("builtin-v0/json").unwrap_err().kind(), ErrorKind::InvalidBenchmark);
    let error = env.reset_to("loop_tool-cuda-v0/1024").unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.message().contains("not supported here"),
        "{error}"
    );
    env.reset_to("loop_tool-cpu-v0/268435456").unwrap();
    assert_eq!(env.observe("flops").unwrap_err().kind(), ErrorKind::ToolMissing);
    assert!(loop_tool().option("threads", "0").build().is_err());
}

#[test]
fn the_command_line_drives_it() {
    let folder = Folder::new();
    let optgym = |args: &[&str]| folder.json(&[args, &["--env", ENV]].concat());
    let spaces = optgym(&["spaces"]);
    assert_eq!(spaces["action_spaces"]["simple"], json!(["toggle_mode", "up", "down", "toggle_thread"]));
    assert_eq!(spaces["action_spaces"]["split"][4], "split");

    let actions =
        ["toggle_mode", "up", "toggle_mode", "up", "up", "up"].map(|name| format!("--action={name}"));
    let asked = ["run", CPU, "--observe=action_state", "--observe=flops", "--reward=flops", "-o", "k.ptx"];
    let run = optgym(&[&asked[..], &actions.each_ref().map(String::as_str)].concat());
    assert_eq!(run["observations"]["action_state"], json!([1, 4, 0]));
    assert!(run["observations"]["flops"].as_f64().unwrap() > 0.0 && run["steps"][5]["reward"].is_number());
    assert!(folder.read("k.ptx").contains("ld.global.nc.v4.f32"));

    let found = optgym(&["search", CPU, "--steps=60", "--option=threads=1", "--save=r.json", "-o", "best.c"]);
    assert_eq!((&found["objective"], &found["validated"]), (&json!("flops"), &json!(true)));
    assert_eq!(folder.json(&["replay", "r.json", "-o", "again.c"])["validated"], true);
    assert_eq!(folder.read("again.c"), folder.read("best.c"));

    let no_gpu = ["run", "loop_tool-cuda-v0/8", "--env", ENV, "--option=gpu=999"];
    let refused = folder.optgym(&no_gpu).output().unwrap();
    assert!(refused.status.code() == Some(1) && stderr(&refused).contains("CUDA is not supported here"));
    assert_eq!(std::fs::read_dir(folder.join("tmp")).unwrap().count(), 0);
}
