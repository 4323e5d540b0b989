//! The caches in memory change no result and stay within their limits, as does a module's growth.

use optgym::{Env, Value};

use crate::*;

/// Each step's effect, and every exact observation after each third step. A failure counts as its kind.
fn transcript(
    env: &mut CompilerEnv,
    actions: &[Value],
) -> Vec<(String, std::result::Result<Value, ErrorKind>)> {
    let (description, mut seen) = (env.description().clone(), Vec::new());
    env.reset().unwrap();
    for (at, actions) in actions.chunks(3).enumerate() {
        for action in actions {
            let effect = env.step(action.clone()).map(|step| Value::Int(step.had_effect.into()));
            seen.push((format!("{action:?}"), effect.map_err(|error| error.kind())));
        }
        for space in description.observations.iter().filter(|space| space.deterministic) {
            let value = env.observe(&space.name).map_err(|error| error.kind());
            seen.push((format!("{} {at}", space.name), value));
        }
    }
    seen
}

#[test]
fn an_episode_is_the_same_with_caches_off_cold_and_warm() {
    let folder = Folder::new();
    let tiny = Benchmark::load(folder.write("tiny.c", TINY_PROGRAM)).unwrap();
    let builtin = |name| Benchmark::load(name).unwrap();
    for (id, benchmark) in [
        ("llvm-v0", tiny.clone()),
        ("loop-opt-v0", tiny.clone()),
        ("gcc-v0", tiny),
        ("spirv-v0", builtin("shaders-v0/scan")),
        ("gpu-codegen-v0", builtin("gpu-kernels-v0/median")),
    ] {
        let [mut off, mut on] =
            ["0", "777M"].map(|size| started(optgym::make(id).option("cache_size", size), &benchmark));
        let actions = random_actions(&off, 1, 6);
        let expected = transcript(&mut off, &actions);
        assert!(expected.iter().filter(|(_, seen)| seen.is_ok()).count() * 2 > expected.len(), "{id}");
        for caches in ["cold", "warm"] {
            let differing = transcript(&mut on, &actions).into_iter().zip(&expected).find(|(a, b)| a != *b);
            assert_eq!(differing.map(|((name, _), _)| name), None, "{id} with {caches} caches");
        }
    }
}

#[test]
fn lists_of_actions_that_meet_in_one_module_share_what_follows() {
    let folder = Folder::new();
    let server = Served::new(&folder, &[]);
    let mut uncached = started(llvm().option("cache_size", "0"), data("features/lexer-raw.ll"));
    let mut env = server.start(data("features/lexer-raw.ll"));
    let mut misses_after = |start: &[&str]| {
        let rest = ["-reg2mem", "-gvn", "-iroutliner", "-function-simplification-Oz", "-sink"];
        env.reset().unwrap();
        env.multistep(start.iter().copied().chain(["-Oz"])).unwrap();
        let before = server.metric("optgym_cache_misses_total");
        env.multistep(rest).unwrap();
        let misses = server.metric("optgym_cache_misses_total") - before;
        uncached.reset().unwrap();
        uncached.multistep(start.iter().copied().chain(["-Oz"]).chain(rest)).unwrap();
        assert_eq!(ir(&mut env), ir(&mut uncached), "{start:?}");
        misses
    };
    assert!(misses_after(&["-sroa"]) > 0.0);
    assert_eq!(misses_after(&["-sroa", "-mem2reg"]), 0.0);
    assert!(misses_after(&["-sroa", "-minsize"]) > 0.0);
}

/// The memory of a server and its workers, in MiB. A page that they share is split between them.
fn memory(server: &Served) -> usize {
    let of = |pid: u32| -> Option<usize> {
        let text = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        text.lines().find_map(|line| line.strip_prefix("Pss_Anon:"))?.split_whitespace().next()?.parse().ok()
    };
    let workers = descendants(server.child.id()).into_iter().filter_map(|(pid, _)| of(pid));
    (of(server.child.id()).unwrap() + workers.sum::<usize>()) >> 10
}

/// How much memory grows after a fifth of the programs, with caches of this size. Each program has 128 KiB.
fn growth(resets: usize, programs: usize, mebibytes: usize) -> usize {
    let folder = Folder::new();
    let limits = ["memory_cache", "benchmark_cache"].map(|name| format!("--limit={name}={mebibytes}M"));
    // glibc keeps freed memory in an arena for each thread, and how many threads a server starts depends on the load.
    let mut serve = folder.optgym(&["serve", "--listen=0", &limits[0], &limits[1]]);
    let server = Served::from(serve.env("MALLOC_ARENA_MAX", "1"));
    let (mut env, mut early) = (server.client().build().unwrap(), 0);
    for at in 0..resets {
        let (len, text) = (128 << 10, format!("{:08}", at % programs).repeat(16 << 10));
        let module = format!("@text = constant [{len} x i8] c\"{text}\"\ndefine void @f() {{\nret void\n}}");
        env.reset_to(Benchmark::from_bytes(&format!("{}.ll", at % programs), module)).unwrap();
        env.step("-globaldce").unwrap();
        if at == programs / 5 {
            early = memory(&server);
        }
    }
    assert!(server.metric("optgym_cache_bytes") <= (mebibytes << 21) as f64);
    memory(&server).saturating_sub(early)
}

#[test]
fn memory_levels_off_at_the_limit_of_the_caches() {
    let (limited, unlimited) = (growth(300, 300, 4), growth(300, 300, 1024));
    assert!(limited <= 12 && unlimited >= 36, "{limited} MiB and {unlimited} MiB");
}

#[test]
#[ignore = "long"]
fn memory_levels_off_over_ten_thousand_resets() {
    let grown = growth(10_000, 1000, 8);
    assert!(grown <= 8, "{grown} MiB");
}

#[test]
fn a_step_that_grows_the_module_too_far_is_refused_and_the_episode_goes_on() {
    let doubling = |at| format!("int f{at}(int x) {{ return f{0}(f{0}(x)); }}\n", at - 1);
    let always = "static inline __attribute__((always_inline))";
    let functions: String = (1..=8).map(|at| format!("{always} {}", doubling(at))).collect();
    let text = format!("int f0(int);\n{functions}int f(int x) {{ return f8(x); }}");
    let folder = Folder::new();
    for (limits, named) in [
        ("ir_instructions=100,ir_growth=1", Some("ir_instructions=100")),
        ("ir_instructions=1,ir_growth=2", Some("ir_growth=2")),
        ("ir_instructions=1,ir_growth=100", None),
    ] {
        let server = Served::from(folder.optgym(&["serve", "--listen=0"]).env("OPTGYM_LIMITS", limits));
        let mut env = server.start(source(&text, |_| {}));
        let before = ir(&mut env);
        match (env.step("-always-inline"), named) {
            (step, Some(limit)) => {
                assert_refused(step, ErrorKind::LimitExceeded, limit);
                assert_eq!(ir(&mut env), before);
            }
            (step, None) => assert!(step.unwrap().had_effect),
        }
        assert!(env.step("-sroa").unwrap().had_effect);
    }
}
