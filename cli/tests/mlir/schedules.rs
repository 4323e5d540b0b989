//! What actions do, and what the mask allows.

use std::collections::{BTreeMap, BTreeSet};

use optgym::{Benchmark, Env, ErrorKind, Query, Value, Verdict};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use serde_json::json;

use crate::support::{assert_conforms, data, ir, started};
use crate::{ENV, SMALL, act, allowed, first_guess, mlir, verdict};

#[test]
fn it_conforms() {
    for space in ["schedule", "default"] {
        assert_conforms(ENV, &[], space, &Benchmark::load("linalg-v0/matmul-9x12x5").unwrap());
    }
}

/// Each kind of action is as likely as any other, or nearly all would be tiles.
fn check_random_schedules(seeds: std::ops::Range<u64>) {
    let files = ["mlir/perceptron.mlir", "mlir/quantised.mlir"].map(|name| data(name).display().to_string());
    let benchmarks = Vec::from_iter(SMALL.into_iter().chain(files.iter().map(String::as_str)));
    let (mut env, mut kinds_taken, mut errors) = (mlir().build().unwrap(), BTreeSet::new(), Vec::new());
    for seed in seeds.clone() {
        let (mut rng, benchmark) =
            (ChaCha8Rng::seed_from_u64(seed), benchmarks[seed as usize % benchmarks.len()]);
        env.reset_to(benchmark).unwrap();
        let mut taken = Vec::new();
        for _ in 0..4 + seed % 19 {
            let mut kinds = BTreeMap::<String, Vec<String>>::new();
            for name in allowed(&mut env).into_iter().filter(|name| name != "stop") {
                kinds.entry(name.split('_').next().unwrap().into()).or_default().push(name);
            }
            let weight = |(kind, _): &(String, _)| {
                if ["tile", "fuse", "parallelize"].contains(&&**kind) { 3 } else { 1 }
            };
            let kinds = Vec::from_iter(kinds);
            let Ok((kind, names)) = kinds.choose_weighted(&mut rng, weight) else { break };
            taken.push(names.choose(&mut rng).unwrap().clone());
            act(&mut env, taken.last().unwrap());
            kinds_taken.insert(kind.clone());
        }
        let context = format!("seed {seed}, {benchmark}: {}", taken.join(" "));
        match env.observe_as::<Verdict>("validation") {
            Ok(verdict) => assert_eq!(verdict, Verdict::Passed, "{context}"),
            Err(error) => {
                assert!(
                    matches!(error.kind(), ErrorKind::CommandFailed | ErrorKind::LimitExceeded),
                    "{context}: {error}"
                );
                errors.push(format!("{context}: {error}"));
            }
        }
    }
    assert_eq!(kinds_taken.len(), 8, "{kinds_taken:?}");
    assert!(errors.len() * 20 <= seeds.count(), "the mask should rule these out:\n{}", errors.join("\n"));
}

#[test]
fn any_unmasked_actions_give_the_right_output_or_a_typed_error() {
    check_random_schedules(0..24);
}

#[test]
#[ignore = "long"]
fn so_do_many_more() {
    check_random_schedules(24..200);
}

#[test]
#[ignore = "long"]
fn every_value_of_the_priors_levers_is_right() {
    let mut env = mlir().option("threads", "2").build().unwrap();
    let larger = ["dense-50x130x800", "matmul-1x70x300", "matmul-70x1x300", "matmul-1x1x1"];
    for benchmark in SMALL.map(String::from).into_iter().chain(larger.map(|name| format!("linalg-v0/{name}")))
    {
        env.reset_to(&*benchmark).unwrap();
        let levers = env.search_hints("gflops").unwrap().unwrap().racing.unwrap().levers;
        for (at, value) in
            levers.iter().enumerate().flat_map(|(at, it)| it.values.iter().map(move |value| (at, value)))
        {
            let values =
                levers.iter().enumerate().flat_map(|(of, it)| if of == at { value } else { &it.values[0] });
            let actions = Vec::from_iter(values.cloned()).join(" ");
            env.reset().unwrap();
            act(&mut env, &actions);
            let verdict = env.observe_as::<Verdict>("validation");
            assert_eq!(verdict, Ok(Verdict::Passed), "{benchmark}: {actions}");
        }
    }
}

#[test]
fn the_first_guess_is_a_packed_tile_of_registers_on_threads() {
    let mut env = started(mlir().option("threads", "2"), "linalg-v0/matmul-256x256x256");
    let actions = first_guess(&mut env);
    act(&mut env, &actions);
    let ir = ir(&mut env);
    assert!(["scf.forall", "linalg.copy", "vector.contract"].iter().all(|name| ir.contains(name)), "{ir}");
    assert!(
        !ir.contains("linalg.matmul") && !ir.contains('?'),
        "a tile is not static or not vectorised: {ir}"
    );
    assert_eq!(verdict(&mut env), Verdict::Passed);
    assert!(
        !first_guess(&mut started(mlir().option("threads", "1"), "linalg-v0/matmul-256x256x256"))
            .contains("parallelize")
    );
}

#[test]
fn the_mask_rules_out_what_cannot_apply() {
    let cases = [
        (
            "matmul-64x64x64",
            "",
            "stop next tile_0_48 interchange_0",
            "fuse vectorize tile_0_64 tile_3_1 pack_0 unroll_2 interchange_2",
        ),
        ("matmul-64x64x64", "tile_2_8", "pack_0 pack_1 unroll_4", "parallelize pack_2 tile_2_8 fuse"),
        ("matmul-64x64x64", "tile_1_8", "parallelize pack_1", "pack_0"),
        ("matmul-64x64x64", "tile_1_8 pack_1", "tile_0_8", "pack_1 parallelize"),
        ("matmul-64x64x64", "tile_0_4 tile_1_4 vectorize", "unroll_8 next", "tile_2_1 vectorize pack_0"),
        ("matmul-64x64x64", "next", "tile_1_8", "next tile_2_1"),
        ("dense-64x64x64", "tile_0_8 fuse", "fuse", ""),
        ("dense-64x64x64", "tile_0_8 fuse fuse next", "tile_0_6 tile_2_48 pack_0", "tile_0_8 fuse pack_1"),
        ("conv2d-1x4x4x2x2x3", "tile_4_1", "", "vectorize"),
        ("conv2d-1x4x4x2x2x3", "tile_4_1 tile_5_1", "vectorize", ""),
        // Every column needs the sum of its whole row.
        ("softmax-8x8", "tile_1_4", "", "fuse"),
    ];
    let mut env = mlir().build().unwrap();
    for (benchmark, actions, open, closed) in cases {
        env.reset_to(format!("linalg-v0/{benchmark}")).unwrap();
        act(&mut env, actions);
        let allowed = allowed(&mut env);
        assert!(open.split_whitespace().all(|name| allowed.contains(&name.into())), "{actions}: {allowed:?}");
        for name in closed.split_whitespace() {
            assert!(!allowed.contains(&name.into()), "{actions}: {name}");
            assert_eq!(env.step(name).unwrap_err().kind(), ErrorKind::InvalidArgument);
        }
    }
}

#[test]
fn each_action_shows_in_the_ir() {
    let mut env = started(mlir(), "linalg-v0/dense-64x64x64");
    let mut count_after = |actions, text| {
        act(&mut env, actions);
        ir(&mut env).matches(text).count()
    };
    assert_eq!(count_after("", "linalg.matmul"), 1);
    assert_eq!(count_after("tile_0_32 parallelize", "scf.forall ("), 1);
    assert_eq!(count_after("fuse fuse", "-> tensor<32x64xf32>"), 3);
    assert_eq!(count_after("next tile_0_6", "linalg.matmul"), 2);
    assert_eq!(count_after("tile_1_16 pack_1", "linalg.copy"), 2);
    assert_eq!(count_after("interchange_1", r#"["parallel", "reduction", "parallel"]"#), 2);
    assert_eq!(count_after("tile_2_1 vectorize", "vector.contract"), 2);
    assert_eq!(count_after("unroll_4", "vector.contract"), 8);
    assert_eq!(verdict(&mut env), Verdict::Passed);
    assert!(env.step("stop").unwrap().terminated);
}

#[test]
fn a_tile_of_sums_is_cut_into_powers_of_two() {
    let mut env = started(mlir(), "linalg-v0/matmul-8x39x5");
    act(&mut env, "tile_1_24 tile_0_4 tile_2_1 vectorize");
    let ir = ir(&mut env);
    let carried =
        Vec::from_iter(ir.lines().filter(|line| line.contains("scf.for") && line.contains("vector<")));
    assert!(
        matches!(carried[..], [whole, rest] if whole.contains("4x16xf32") && whole.contains("4x8xf32")
        && rest.contains("4x8xf32") && rest.contains("4x7xf32")),
        "{ir}"
    );
    assert_eq!(verdict(&mut env), Verdict::Passed);
}

#[test]
fn features_give_the_present_operations_loops() {
    let mut env = started(mlir(), "linalg-v0/max_pool-2x7x9x10x2");
    act(&mut env, "tile_3_4");
    let features = env.observe("features_dict").unwrap().to_json();
    assert_eq!(features["bounds"], json!([2, 3, 4, 10, 2, 2, 0, 0]));
    assert_eq!(features["tile"], json!([2, 3, 4, 4, 2, 2, 0, 0]));
    assert_eq!(features["iterator_kinds"], json!([1, 1, 1, 1, 2, 2, 0, 0]));
    assert_eq!(features["access_matrices"][0][1], json!([0, 2, 0, 0, 1, 0, 0, 0]));
    assert_eq!(env.observe_as::<Vec<i64>>("features").unwrap()[8..12], [2, 3, 4, 4]);
    env.reset_to("linalg-v0/matmul-3x5x7").unwrap();
    assert_eq!(env.observe("flop_count").unwrap(), Value::Int(2 * 3 * 5 * 7));
}

#[test]
fn compilergyms_one_action_is_a_whole_schedule() {
    let level = |sizes, promote, vectorize_to| {
        json!({
            "tile_options": {
                "tile_sizes": sizes, "interchange_vector": [1, 0, 2], "promote": promote, "promote_full_tile": true, "loop_type": 0,
            },
            "vectorize_options": { "vectorize_to": vectorize_to, "vector_transfer_split": 0, "unroll_vector_transfers": false },
        })
    };
    let mut env = mlir().action_space("default").build().unwrap();
    for (vectorize_to, strategy) in [(0, "\"dot\""), (2, "\"outerproduct\"")] {
        env.reset_to(SMALL[0]).unwrap();
        let action = json!([level([20, 32, 1 << 30], true, 1), level([4, 8, 2], false, vectorize_to)]);
        let query = Query::default().observe("Runtime").observe("IsRunnable").reward("final_speedup");
        let action = env.action_space().action(&action.to_string()).unwrap();
        let step = env.step_with([action], &query).unwrap();
        assert!(step.terminated && step.rewards[0] > 0.0 && step.observations[1] == true.into());
        assert!(env.observe_as::<String>("Schedule").unwrap().contains(strategy));
        assert!(["vector<4x8xf32>", "linalg.copy"].iter().all(|text| ir(&mut env).contains(text)));
    }
}
