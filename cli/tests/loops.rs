//! `loop-opt-v0` and `unrolling-v0`, against real LLVM.

mod support;

use optgym::search::{Budget, Search};
use optgym::{Benchmark, CompilerEnv, Env, Verdict};
use serde_json::{Value as Json, json};
use support::*;

/// Two loops of 103 iterations, one in each function, with a multiplier each that shows their copies.
const TWO_LOOPS: &str = r#"
int printf(const char *, ...);
int a[103], b[103];
__attribute__((noinline)) void both(int n) {
    for (int i = 0; i < 103; i++) a[i] = (i ^ n) * 1001;
    for (int i = 0; i < 103; i++) b[i] = (a[i] ^ i) * 2003;
}
int main(int argc, char **argv) { both(argc); printf("%d %d %d\n", b[0], b[51], b[102]); }
"#;

fn source(text: &str) -> Benchmark {
    Benchmark::from_bytes("loops.c", text.to_owned())
}

fn loop_opt(action_space: &str, text: &str) -> CompilerEnv {
    started(optgym::make("loop-opt-v0").action_space(action_space), source(text))
}

fn loops(env: &mut CompilerEnv) -> Json {
    env.observe("loops").unwrap().to_json()
}

/// The most multiplications by `constant` in any one block.
fn copies(env: &mut CompilerEnv, constant: u32) -> usize {
    let text: String = env.observe_as("ir").unwrap();
    let is_copy = |line: &&str| line.contains(" mul ") && line.ends_with(&format!(", {constant}"));
    text.split("\n\n").map(|block| block.lines().filter(is_copy).count()).max().unwrap()
}

#[track_caller]
fn assert_right(env: &mut CompilerEnv) {
    assert_eq!(env.observe_as::<Verdict>("validation").unwrap(), Verdict::Passed, "{:?}", env.log());
}

/// One loop whose trip count is known only at run time.
const ONE_LOOP: &str = r#"
int printf(const char *, ...);
int a[1000];
__attribute__((noinline)) void fill(int n) { for (int i = 0; i < n; i++) a[i] = (a[i] ^ i) * 1001; }
int main(int argc, char **argv) { fill(998 + argc); printf("%d %d %d\n", a[1], a[998], a[999]); }
"#;

#[test]
fn both_conform() {
    assert_conforms("loop-opt-v0", &[], "per-loop", &source(TWO_LOOPS));
    assert_conforms("unrolling-v0", &[], "unrolling", &source(ONE_LOOP));
}

#[test]
fn each_factor_is_seen_in_the_ir() {
    let mut env = loop_opt("loop-opt", ONE_LOOP);
    for factor in [2, 4, 8, 16, 32] {
        env.reset().unwrap();
        env.step(format!("--loop-unroll --unroll-count={factor}")).unwrap();
        assert_eq!(copies(&mut env, 1001), factor);
        assert_right(&mut env);

        env.reset().unwrap();
        env.step(format!("--loop-vectorize -force-vector-width={factor}")).unwrap();
        let text: String = env.observe_as("ir").unwrap();
        let products: Vec<_> =
            text.lines().filter(|line| line.contains(" mul ") && line.contains(" x i32>")).collect();
        assert!(products.len() == 1 && products[0].contains(&format!("<{factor} x i32>")), "{products:?}");
        assert_eq!(loops(&mut env).as_array().unwrap().len(), 1, "a remainder is no loop of its own");
        assert_eq!(loops(&mut env)[0]["refused"], "");
        assert_right(&mut env);
    }
}

#[test]
fn factors_multiply_up_to_a_limit() {
    let mut env = started(optgym::make("unrolling-v0"), source(ONE_LOOP));
    let before: Vec<i64> = env.observe_as("features").unwrap();
    env.multistep(["-loop-unroll -unroll-count=2", "-loop-unroll -unroll-count=4"]).unwrap();
    assert_eq!(copies(&mut env, 1001), 8);
    assert!(
        env.observe_as::<Vec<i64>>("features").unwrap().iter().zip(before).all(|(&now, then)| now > then)
    );
    env.multistep([2, 2]).unwrap();
    assert_eq!(copies(&mut env, 1001), 64);
    assert!(loops(&mut env)[0]["refused"].as_str().unwrap().contains("over 4096 instructions"));
    assert_right(&mut env);
}

#[test]
fn unrolling_the_second_loop_leaves_the_first() {
    let mut env = loop_opt("per-loop", TWO_LOOPS);
    let before = loops(&mut env);
    assert_eq!([&before[0]["trip_count"], &before[1]["trip_count"], &before[1]["depth"]], [103, 103, 1]);
    let first_loop = |env: &mut CompilerEnv| {
        let text: String = env.observe_as("ir").unwrap();
        text.split("\n\n").find(|block| block.contains(", 1001")).unwrap().to_owned()
    };
    let first = first_loop(&mut env);

    env.multistep(["next", "unroll-4"]).unwrap();
    assert_eq!(first_loop(&mut env), first);
    let text: String = env.observe_as("ir").unwrap();
    assert_eq!(text.lines().filter(|line| line.ends_with(", 2003")).count(), 4);
    let after = loops(&mut env);
    assert_eq!((&after[0]["body_size"], &after[1]["selected"]), (&before[0]["body_size"], &json!(true)));
    assert_right(&mut env);
}

#[test]
fn a_refusal_gives_llvms_reason_for_that_loop() {
    let text = r#"
        int printf(const char *, ...);
        int a[1000]; float x[1000];
        int main(int argc, char **argv) {
            float sum = 0;
            for (int i = 0; i < 1000; i++) x[i] = i * 0.1f + argc;
            for (int i = 0; i < 1000; i++) sum += x[i];
            for (int i = 0; i < 1000; i++) printf("%d\n", a[i]);
            for (int i = 2; i < 1000; i++) a[i] = a[i - 2] + argc;
            printf("%a %d\n", sum, a[999]);
        }"#;
    let mut env = loop_opt("loop-opt", text);
    env.step("--loop-vectorize -force-vector-width=8").unwrap();
    let described = loops(&mut env);
    for (at, words) in ["", "reorder floating-point", "call instruction", "not safe"].into_iter().enumerate()
    {
        let reason = described[at]["refused"].as_str().unwrap();
        assert!(reason.contains(words) && reason.is_empty() == words.is_empty(), "loop {at}: {reason:?}");
    }
    assert_right(&mut env);
}

#[test]
fn a_refusal_is_remembered_but_not_retried() {
    let text = ONE_LOOP
        .replace("fill(998 + argc);", "fill(998 + argc); for (int i = 0; i < argc; i++) printf(\".\");");
    let mut env = loop_opt("per-loop", &text);
    env.multistep(["next", "vectorize-4", "previous", "vectorize-4", "vectorize-8"]).unwrap();
    let described = loops(&mut env);
    assert!(described[1]["refused"].as_str().unwrap().contains("call instruction"), "{described}");
    assert!(described[0]["refused"].as_str().unwrap().contains("already"), "{described}");
}

#[test]
fn plain_flags_give_what_stock_opt_gives() {
    let (folder, mut env) =
        (Folder::new(), started(optgym::make("unrolling-v0").option("factors", "flags"), source(TWO_LOOPS)));
    folder.write("before.bc", env.observe_as::<Vec<u8>>("bitcode").unwrap());
    env.step("-loop-unroll -unroll-count=4").unwrap();
    let stock = stdout(folder.tool("opt").args([
        "-S",
        "-discard-value-names",
        "-passes=loop-unroll",
        "-unroll-count=4",
        "before.bc",
    ]));
    assert_same_ir(&env.observe_as::<String>("ir").unwrap(), &stock, "with the plain flags");
}

#[test]
#[ignore = "long"]
fn the_command_line_can_search_and_replay_them() {
    let folder = Folder::new();
    folder.write("a.c", ONE_LOOP);
    for env in ["loop-opt-v0", "unrolling-v0"] {
        assert_eq!(folder.json(&["spaces", "--env", env])["rewards"], json!(["runtime", "size"]));
        let report = folder.json(&[
            "run",
            "a.c",
            "--env",
            env,
            "--action-space",
            "per-loop",
            "--action",
            "unroll-2",
            "--observe",
            "size",
        ]);
        assert!(report["steps"][0]["had_effect"] == true && report["observations"]["size"].is_f64());
        folder.json(&[
            "search",
            "a.c",
            "--env",
            env,
            "--steps",
            "3",
            "--option",
            "run=direct",
            "--save",
            "result.json",
        ]);
        assert_eq!(folder.json(&["replay", "result.json"])["validated"], true);
    }
}

#[test]
#[ignore = "long"]
fn every_kernel_stays_right_under_random_actions() {
    for (seed, name) in (0..).zip(optgym_service::datasets::builtin_names("loops-v0")) {
        for action_space in ["loop-opt", "per-loop"] {
            let mut env =
                started(optgym::make("loop-opt-v0").action_space(action_space), format!("loops-v0/{name}"));
            env.multistep(random_actions(&env, seed, if action_space == "per-loop" { 10 } else { 3 }))
                .unwrap();
            assert_right(&mut env);
            assert!(!loops(&mut env).to_string().contains("no reason"), "{name}: {}", loops(&mut env));
        }
    }
}

#[test]
#[ignore = "long"]
fn search_finds_a_speed_up_beyond_the_noise() {
    let mut search = Search::default();
    (search.budget, search.patience) = (Budget::Steps(12), 1);
    let mut env = optgym::make("loop-opt-v0").build().unwrap();
    let result = search.run(&mut env, &Benchmark::load("loops-v0/saxpy").unwrap(), |_| {}).unwrap();
    assert!(result.validated && result.interval.unwrap()[1] < 1.0, "{result:?}");
}
