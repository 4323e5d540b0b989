//! What a client may have a server do, and what its compilers can see.

use optgym::proto::{Program, Service};
use optgym::{Env, Verdict};
use optgym_service::{Permissions, envs};

use crate::*;

const SECRET: &str = "a_secret_of_the_operator";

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
        "gcc-v0" | "loop-opt-v0" | "unrolling-v0" => (tiny, &["runtime"]),
        "spirv-v0" => (Benchmark::load("shaders-v0/histogram").unwrap(), &["runtime"]),
        "opencl-v0" => (Benchmark::load("opencl-kernels-v0/sum").unwrap(), &["runtime", "outcome", "events"]),
        "gpu-codegen-v0" => (Benchmark::load("gpu-kernels-v0/median").unwrap(), &["runtime", "outcome"]),
        "loop_tool-v0" | "example-v0" => return None,
        _ => panic!("say here what {id} runs"),
    })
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

#[test]
fn a_server_does_not_start_without_a_sandbox_unless_told_to() {
    let folder = Folder::new();
    let serve = || {
        let mut command = folder.optgym(&["serve", "--env=example-v0", "--listen=0"]);
        command.env("PATH", folder.path());
        command
    };
    assert_fails(
        &mut serve(),
        "a server needs a sandbox, unless it is given --no-sandbox: bwrap was not found",
    );
    assert!(Served::from(serve().arg("--no-sandbox")).terminate());
}

/// Whether the secret is in what `observation` gives for `benchmark`, or in the error.
fn leaks(server: &Served, benchmark: &Benchmark, observation: &str) -> bool {
    let seen = server.client().observation(observation).build().unwrap().reset_to(benchmark);
    let bytes = match seen {
        Ok(optgym::Value::String(text)) => text.into_bytes(),
        Ok(other) => other.try_into().unwrap(),
        Err(error) => error.to_string().into_bytes(),
    };
    String::from_utf8_lossy(&bytes).contains(SECRET)
}

#[test]
fn include_and_incbin_reach_only_the_toolchain_and_the_bundle() {
    // The sandbox has a /tmp of its own in any case, so the secret lies elsewhere.
    let (folder, private) = (Folder::new(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let secret = private.path().join("secret.h");
    std::fs::write(&secret, format!("int {SECRET} = 1;\n")).unwrap();
    let included = source(&format!("#include {secret:?}\n"), |_| {});
    let embedded = source(&format!("__asm__({:?});", format!(".incbin {secret:?}")), |_| {});
    let honest = source("#include <stdio.h>\n#include \"own.h\"", |bundle| {
        bundle.files.insert("own.h".into(), format!("int {SECRET} = 1;").into());
    });
    let exposed = format!("--sandbox-path={}", private.path().display());
    for (id, object) in [("llvm-v0", "Object"), ("gcc-v0", "obj")] {
        for (switch, can_read) in [("--allow-programs", false), (&exposed, true), ("--no-sandbox", true)] {
            let server = Served::new(&folder, &["--env", id, switch]);
            let seen = [&included, &embedded, &honest].map(|benchmark| leaks(&server, benchmark, object));
            assert_eq!(seen, [can_read, can_read, true], "{id} {switch}");
        }
    }
}

#[test]
fn a_kernel_can_include_no_more_than_a_program_can() {
    let (folder, private) = (Folder::new(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let secret = private.path().join("secret.h");
    std::fs::write(&secret, format!("#error {SECRET}\n")).unwrap();
    let kernel = format!("#include {secret:?}\nkernel void k(global int *a) {{ a[0] = 1; }}\n");
    // glslang takes every path to be relative.
    let up = format!("{}{}", "../".repeat(20), secret.display());
    let shader = format!("#version 450\n#extension GL_GOOGLE_include_directive : require\n#include {up:?}\n");
    let cases = [
        ("opencl-v0", "a.cl", &kernel, "log"),
        ("gpu-codegen-v0", "a.cl", &kernel, "ir"),
        ("spirv-v0", "a.comp", &shader, "valid"),
    ];
    for (id, file, text, observation) in cases {
        let benchmark = Benchmark::from_bundle("a", &Bundle::of_file(file, text.clone()));
        for extra in [None, Some("--no-sandbox")] {
            let args: Vec<_> = ["--env", id, "--allow-programs"].into_iter().chain(extra).collect();
            assert_eq!(leaks(&Served::new(&folder, &args), &benchmark, observation), extra.is_some(), "{id}");
        }
    }
}

#[test]
fn workers_and_programs_see_neither_the_operators_files_nor_variables() {
    let (folder, file) = (Folder::new(), data("formats/identity.ll").canonicalize().unwrap());
    let mut command = folder.optgym(&["serve", "--listen=0", "--allow-programs", "--option=run=direct"]);
    let server = Served::from(command.env("PRIVATE", SECRET));
    let program = format!("int access(const char *, int); int main() {{ return access({file:?}, 0) == 0; }}");
    let mut env = server.start(source(&program, |_| {}));
    env.step("-sroa").and_then(|_| env.observe("Runtime")).unwrap();

    let worker = format!("/proc/{}", env.send_parameter("llvm.get_worker_pid", "").unwrap());
    let exists =
        |path: &std::path::Path| std::fs::exists(format!("{worker}/root{}", path.display())).unwrap();
    assert!(exists("/usr/bin".as_ref()) && !exists(&file));
    for (pid, name) in descendants(server.child.id()) {
        let variables = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&variables).contains(SECRET), "{name}");
    }
}
