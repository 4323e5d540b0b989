//! One benchmark and one list of actions give one state, however it is reached.

use std::collections::BTreeSet;

use optgym::{Benchmark, CompilerEnv, Env, ErrorKind, LoadOptions, Profile, Value};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::*;

/// With no caches, every state is really computed.
fn uncached() -> optgym::EnvBuilder {
    llvm().option("cache_size", "0")
}

fn builtin(name: &str, profile: Profile, flags: &[&str]) -> Benchmark {
    let mut options = LoadOptions::default();
    options.profile = Some(profile);
    options.flags = flags.iter().map(|&flag| flag.into()).collect();
    Benchmark::load_with(format!("builtin-v0/{name}"), &options).unwrap()
}

/// C and C++, for size and for speed, with and without debug information, small and large.
fn varied_benchmarks() -> Vec<Benchmark> {
    use Profile::*;
    vec![
        builtin("json", Size, &[]),
        builtin("inventory", Size, &[]),
        builtin("fft", Speed, &["-g"]),
        builtin("raytrace", Speed, &[]),
    ]
}

fn all_benchmarks() -> Vec<Benchmark> {
    let names = optgym_service::datasets::builtin_names("builtin-v0");
    names
        .iter()
        .flat_map(|name| [Profile::Size, Profile::Speed].map(|profile| builtin(name, profile, &[])))
        .collect()
}

fn check_engines_agree(benchmarks: &[Benchmark], action_space: &str, cases: u32, length: usize) {
    let builder = llvm().action_space(action_space);
    let names = builder.clone().build().unwrap().action_space().space.names().unwrap().to_vec();
    // The attributor's result depends on addresses, and the other two record or need the working folder.
    let names: Vec<_> = names
        .into_iter()
        .filter(|name| !["-attributor", "-insert-gcov-profiling"].contains(&&**name))
        .collect();
    let episodes = prop::collection::vec(prop::sample::select(names), length / 2..=length);
    for (seed, benchmark) in (0..).zip(benchmarks) {
        let config = Config {
            cases,
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            max_shrink_iters: 150,
            ..Config::default()
        };
        let _keeps_caches_warm = started(builder.clone(), benchmark);
        let outcome = TestRunner::new(config).run(&episodes, |episode| {
            let [worker, opt] = ["worker", "opt"].map(|engine| {
                let mut env = started(builder.clone().option("engine", engine), benchmark);
                env.multistep(episode.clone()).and_then(|_| env.observe_as::<String>("Ir"))
            });
            match (worker, opt) {
                (Ok(worker), Ok(opt)) => {
                    prop_assert_eq!(worker.lines().zip(opt.lines()).find(|(a, b)| a != b), None);
                    prop_assert_eq!(worker.len(), opt.len());
                }
                (worker, opt) => {
                    prop_assert_eq!(worker.is_err(), opt.is_err(), "{:?} {:?}", worker.err(), opt.err())
                }
            }
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("{} {:?}: {failure}", benchmark.name(), benchmark.options()));
    }
}

#[test]
fn the_worker_equals_opt() {
    check_engines_agree(&varied_benchmarks(), "Optimize", 4, 24);
    check_engines_agree(&varied_benchmarks(), "PassesAll", 2, 30);
}

#[test]
#[ignore = "long"]
fn the_worker_equals_opt_on_every_builtin_program() {
    check_engines_agree(&all_benchmarks(), "Optimize", 4, 45);
    check_engines_agree(&all_benchmarks(), "PassesAll", 2, 45);
}

/// A step's reward, or `None` if its pass crashed, which a few do on some LLVMs.
fn try_step(env: &mut CompilerEnv, action: &Value) -> Option<optgym::Step> {
    env.step(action.clone()).map_err(|error| assert_eq!(error.kind(), ErrorKind::Crashed, "{error}")).ok()
}

#[test]
fn parent_fork_and_fresh_replay_agree_at_every_step() {
    for (seed, benchmark) in (100..).zip(varied_benchmarks()) {
        // A cache size of its own gives each environment an engine of its own, so they share no results.
        let with_cache = |size: &str| {
            started(llvm().option("cache_size", size).reward("IrInstructionCountOz"), &benchmark)
        };
        let (mut parent, mut forked, mut fresh) = (with_cache("1001M"), with_cache("1002M"), with_cache("0"));
        for action in random_actions(&parent, seed, 30) {
            // The parent goes on while its fork is alive; the other line continues only through forks.
            let mut left_behind = parent.fork().unwrap();
            forked = forked.fork().unwrap();
            let steps =
                [&mut parent, &mut forked, &mut fresh, &mut left_behind].map(|env| try_step(env, &action));
            assert!(steps.iter().all(|step| *step == steps[0]), "{steps:?}");
            let expected = ir(&mut fresh);
            for env in [&mut parent, &mut forked, &mut left_behind] {
                assert_same_ir(&ir(env), &expected, format!("{} after {:?}", benchmark.name(), fresh.log()));
            }
        }
    }
}

fn check_passes_are_deterministic(benchmarks: &[Benchmark]) {
    for benchmark in benchmarks {
        let mut prepared = started(llvm(), benchmark);
        prepared.multistep(["-sroa", "-simplifycfg", "-inferattrs", "-loop-rotate"]).unwrap();
        let module = Benchmark::from_bytes("prepared.bc", prepared.observe_as::<Vec<u8>>("Bitcode").unwrap());
        let names = prepared.action_space().space.names().unwrap();
        let mut results = vec![BTreeSet::new(); names.len()];
        for process in 0..10 {
            // Other settings mean another engine, with a newly started process and its own address layout.
            let mut env = started(uncached().option("timeout", format!("{}s", 200 + process)), &module);
            for (action, seen) in results.iter_mut().enumerate() {
                env.reset().unwrap();
                env.step(action).unwrap();
                seen.insert(env.observe_as::<String>("IrSha1").unwrap());
            }
        }
        let varying: Vec<_> =
            names.iter().zip(&results).filter(|(_, seen)| seen.len() > 1).map(|(name, _)| name).collect();
        assert!(varying.is_empty(), "{}: {varying:?}", benchmark.name());
    }
}

#[test]
#[ignore = "long"]
fn each_optimize_pass_gives_one_result_in_ten_processes() {
    check_passes_are_deterministic(&[builtin("json", Profile::Size, &[])]);
}

#[test]
#[ignore = "long"]
fn each_optimize_pass_gives_one_result_on_more_programs() {
    check_passes_are_deterministic(
        &["inventory", "raytrace", "vm", "linsolve", "regex"].map(|name| builtin(name, Profile::Speed, &[])),
    );
}

#[test]
#[ignore = "long"]
fn had_effect_agrees_with_the_printed_ir() {
    let (mut steps, mut changes, mut disagreements) = (0, 0, Vec::new());
    for (seed, benchmark) in (0..).step_by(10).zip(varied_benchmarks()) {
        for (seed, action_space) in (seed..seed + 8).zip(["Optimize", "PassesAll"].into_iter().cycle()) {
            let mut env = started(llvm().action_space(action_space), &benchmark);
            let mut before = ir(&mut env);
            for action in random_actions(&env, seed, 45) {
                let Some(step) = try_step(&mut env, &action) else { continue };
                let after = ir(&mut env);
                (steps, changes) = (steps + 1, changes + usize::from(after != before));
                if step.had_effect != (after != before) {
                    disagreements.push((env.action_space().name_of(&action), step.had_effect));
                }
                before = after;
            }
        }
    }
    println!(
        "{} of {steps} steps disagree; {changes} changed the IR: {disagreements:?}",
        disagreements.len()
    );
    assert!(changes > steps / 5 && changes < steps * 4 / 5);
    assert!(disagreements.len() * 100 <= steps);
}

#[test]
fn an_exported_episode_gives_the_same_with_stock_tools() {
    for (seed, file) in [(1, "json.c"), (2, "inventory.cpp")] {
        let folder = Folder::new();
        let mut env =
            started(llvm(), folder.write(&format!("my {file}"), std::fs::read(program(file)).unwrap()));
        env.multistep(random_actions(&env, seed, 20)).unwrap();
        let commands: String = env.observe_as("Commands").unwrap();
        stdout(std::process::Command::new("sh").args(["-ec", &commands]).current_dir(folder.path()));
        assert_same_ir(&ir(&mut env), &stdout(folder.tool("opt").args(["-S", "tuned.bc"])), &commands);
        assert_eq!(env.observe_as::<i64>("ObjectTextSizeBytes").unwrap(), folder.text_size("tuned.o"));
        assert_eq!(
            env.observe_as::<Vec<u8>>("Object").unwrap(),
            std::fs::read(folder.join("tuned.o")).unwrap()
        );
    }
}

#[test]
fn new_bytes_under_a_known_name_are_used() {
    let server = serve("llvm-v0", &[], Default::default());
    for builder in [llvm(), optgym::connect(server.address())] {
        let (folder, mut env) = (Folder::new(), builder.build().unwrap());
        let source = folder.write("a.c", "#include \"n.h\"\nint f(void) { return N; }\n");
        for n in [41, 42, 41] {
            folder.write("n.h", format!("#define N {n}\n"));
            env.reset_to(&source).unwrap();
            assert!(ir(&mut env).contains(&format!("ret i32 {n}")));
            env.reset_to(Benchmark::from_bytes("b.ll", format!("@g = global i32 {n}"))).unwrap();
            assert!(ir(&mut env).contains(&format!("global i32 {n}")));
        }
    }
}
