//! What a client may have a server do.

use optgym::proto::{Program, Service};
use optgym::{Env, Verdict};
use optgym_service::{Permissions, envs};

use crate::*;

fn table(id: &str, permissions: Permissions) -> optgym_service::SessionTable {
    envs::find(id).unwrap().open(&Default::default(), permissions).unwrap()
}

#[test]
fn every_environment_refuses_flags_tools_plugins_and_paths() {
    let cases = [
        ("-fnot-yet-invented", "--allow-flags"),
        ("-fplugin=x.so", "--allow-plugins"),
        ("-B/opt", "--allow-commands"),
        ("-I/etc", "--allow-files"),
    ];
    for env in envs::all() {
        let table = table(env.id(), Permissions::default());
        let start = |program: &Program| table.start_session(program.clone(), 0, &[]);
        for (flag, switch) in cases {
            let compiled = source("int x;", |bundle| bundle.units[0].flags.push(flag.into()));
            let linked = source("int x;", |bundle| bundle.link_flags.push(flag.into()));
            for benchmark in [compiled, linked] {
                assert_refused(start(benchmark.program()), ErrorKind::PermissionDenied, switch);
                assert_refused(
                    table.add_benchmark(benchmark.program().clone()),
                    ErrorKind::PermissionDenied,
                    switch,
                );
            }
        }
        let on_disk =
            Program::named("a").with_file_uri(format!("file://{}", data("formats/identity.ll").display()));
        assert_refused(start(&on_disk), ErrorKind::PermissionDenied, "--allow-files");
    }
}

#[test]
fn the_built_in_benchmarks_need_no_permission() {
    let table = table("example-v0", Permissions::default());
    for dataset in ["builtin-v0", "loops-v0", "shaders-v0", "opencl-kernels-v0", "gpu-kernels-v0"] {
        for name in Benchmark::expand(dataset, &Default::default()).unwrap() {
            table.add_benchmark(Benchmark::load(&name).unwrap().program().clone()).unwrap();
        }
    }
    table.add_benchmark(Benchmark::load("csmith-v0/1").unwrap().program().clone()).unwrap();
}

#[test]
fn each_switch_allows_its_own_thing() {
    let folder = Folder::new();
    let tuned = source(TINY_PROGRAM, |bundle| bundle.units[0].flags = vec!["-Xclang".into(), "-w".into()]);
    let attempts = |server: &Served| {
        let mut env = server.start(source(TINY_PROGRAM, |_| {}));
        let outcomes = [
            env.observe("Runtime").map(drop),
            env.observe("BitcodeFile").map(drop),
            env.send_parameter("llvm.add_action", "a=-passes=gvn").map(drop),
            env.send_parameter("llvm.add_action", "b=-load-pass-plugin=b.so").map(drop),
            env.reset_to(&tuned).map(drop),
        ];
        outcomes.map(|outcome| {
            outcome.inspect_err(|e| assert_eq!(e.kind(), ErrorKind::PermissionDenied, "{e}")).is_ok()
        })
    };
    let cases = [
        (&[][..], [false; 5]),
        (&["--allow-programs"], [true, false, false, false, false]),
        (&["--allow-files"], [false, true, false, false, false]),
        (&["--allow-flags"], [false, false, true, false, true]),
        (&["--allow-flags", "--allow-plugins"], [false, false, true, true, true]),
        (&["--allow-commands"], [true; 5]),
    ];
    for (switches, allowed) in cases {
        assert_eq!(attempts(&Served::new(&folder, switches)), allowed, "{switches:?}");
    }
}

#[test]
fn a_client_cannot_change_options_or_the_program_behind_a_hash() {
    let server = serve("llvm-v0", &[], Permissions::default());
    let other_tools = optgym::connect(server.address()).option("llvm", "/opt");
    assert_refused(other_tools.build(), ErrorKind::InvalidArgument, "cannot change its options");
    let forged = Program::new(source("int x;", |_| {}).program().uri(), "int y;");
    let added = table("example-v0", Permissions::default()).add_benchmark(forged);
    assert_refused(added, ErrorKind::InvalidBenchmark, "do not have the hash");
}

/// For each environment, a benchmark and the observations that would run it. `None` where no client's code runs.
fn what_runs(id: &str) -> Option<(Benchmark, &'static [&'static str])> {
    let tiny = source(TINY_PROGRAM, |_| {});
    Some(match id {
        "llvm-v0" => (tiny, &["Runtime", "RuntimeO3", "ExecutedInstructions", "RuntimeRatioO3"]),
        "inline-v0" => (tiny, &[]),
        "regalloc-v0" => (tiny, &["Runtime", "RuntimeStock", "ExecutedInstructions"]),
        "gcc-v0" | "loop-opt-v0" | "unrolling-v0" => (tiny, &["runtime"]),
        "spirv-v0" => (Benchmark::load("shaders-v0/histogram").unwrap(), &["runtime"]),
        "opencl-v0" => (Benchmark::load("opencl-kernels-v0/sum").unwrap(), &["runtime", "outcome", "events"]),
        "gpu-codegen-v0" => (Benchmark::load("gpu-kernels-v0/median").unwrap(), &["runtime", "outcome"]),
        "mlir-v0" => {
            (Benchmark::load("linalg-v0/matmul-4x4x4").unwrap(), &["gflops", "Runtime", "RuntimeComparison"])
        }
        "loop_tool-v0" | "example-v0" => return None,
        _ => panic!("say here what {id} runs"),
    })
}

#[test]
fn a_host_program_needs_the_same_permission_as_a_kernel() {
    let table = std::sync::Arc::new(table("opencl-v0", Permissions::default()));
    let host = Benchmark::from_bundle("a", &Bundle::of_file("host", std::fs::read("/bin/true").unwrap()));
    let mut env = started(EnvBuilder::from_service(table), host);
    for name in ["runtime", "outcome", "log", "events", "sources"] {
        assert_refused(env.observe(name), ErrorKind::PermissionDenied, "--allow-programs");
    }
}

#[test]
fn no_environment_runs_a_clients_program_unless_that_is_allowed() {
    for (id, (benchmark, observations)) in
        envs::all().iter().filter_map(|env| Some((env.id(), what_runs(env.id())?)))
    {
        let table = std::sync::Arc::new(table(id, Permissions::default()));
        let mut env = started(EnvBuilder::from_service(table), benchmark);
        for name in observations {
            assert_refused(env.observe(name), ErrorKind::PermissionDenied, "--allow-programs");
        }
        let validation = env.description().roles.validation.clone().unwrap();
        let verdict: Verdict = env.observe_as(&validation).unwrap();
        assert!(
            matches!(&verdict, Verdict::NotRun(why) if why.contains("--allow-programs")),
            "{id}: {verdict:?}"
        );
    }
}
