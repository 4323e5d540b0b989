//! Building, running, validating and timing programs under `llvm-v0`.

mod support;

use std::collections::BTreeMap;
use std::sync::Arc;

use optgym::proto::bundle::{Bundle, Run};
use optgym::proto::{Command, DynamicConfig, Program, Service};
use optgym::search::{Budget, Search};
use optgym::{Benchmark, CompilerEnv, Env, ErrorKind, Value, Verdict};
use optgym_service::{Permissions, envs};
use support::scripts::*;
use support::*;

/// A program whose `main` has this body.
fn running(body: &str, configure: impl FnOnce(&mut Run)) -> Benchmark {
    let headers = ["stdio", "stdlib", "time", "unistd"].map(|name| format!("#include <{name}.h>\n")).concat();
    let mut bundle = Bundle::of_file("main.c", format!("{headers}int main(void) {{ {body} }}\n"));
    configure(bundle.run.insert(Run::default()));
    Benchmark::from_bundle("main", &bundle)
}

fn verdict(env: &mut CompilerEnv) -> Verdict {
    env.observe_as("Validation").unwrap()
}

/// Without `invoke`, no exception is caught: the program is smaller, and wrong.
const CATCHES: &str = "extern \"C\" int puts(const char *);\n\
    [[gnu::noinline]] void check(int n) { if (n > 0) throw n; }\n\
    int main(int argc, char **) { try { check(argc); } catch (int) { puts(\"caught\"); } }\n";

#[test]
fn a_wrong_program_fails_validation_and_is_never_the_best() {
    let folder = Folder::new();
    folder.write("catches.cpp", CATCHES);
    let mut env = started(llvm().action_space("PassesAll"), folder.join("catches.cpp"));
    assert_eq!(verdict(&mut env), Verdict::Passed);
    env.multistep(["-lowerinvoke", "-simplifycfg"]).unwrap();
    assert!(
        matches!(verdict(&mut env), Verdict::Failed(why) if why.contains("signal 6 in place of exit status 0"))
    );

    let actions = "--only-actions=lowerinvoke,simplifycfg,sroa,instcombine,inferattrs";
    let mut result =
        folder.json(&["search", "catches.cpp", "--action-space=PassesAll", actions, "--steps=500"]);
    assert!(result["validated"] == true && result["rejected"].as_u64().unwrap() > 0, "{result}");
    result["actions"] = serde_json::json!(["-lowerinvoke"]);
    folder.write("wrong.json", result.to_string());
    let replayed = folder.optgym(&["replay", "wrong.json"]).output().unwrap();
    assert!(!replayed.status.success() && stderr(&replayed).contains("is wrong"), "{}", stderr(&replayed));
}

#[test]
fn what_cannot_be_compared_says_why() {
    let clock = "struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); printf(\"%ld\\n\", t.tv_nsec);";
    let cases = [
        (running(clock, |_| {}), "two runs of the unoptimised build differ"),
        (running("void absent(void); absent();", |_| {}), "absent"),
        (running("abort();", |_| {}), "signal 6"),
        (Benchmark::from_bytes("lib.c", "int f(void) { return 1; }"), "no main"),
        (
            Benchmark::from_bytes("usage.c", "int main(int argc, char **argv) { return argc < 2; }"),
            "no input",
        ),
    ];
    for (benchmark, words) in cases {
        let verdict = verdict(&mut started(llvm(), benchmark));
        assert!(matches!(&verdict, Verdict::NotRun(why) if why.contains(words)), "{words}: {verdict:?}");
    }
    let mut forbidden = started(llvm().option("run", "never"), running("", |_| {}));
    assert!(matches!(verdict(&mut forbidden), Verdict::NotRun(why) if why.contains("run=never")));
    assert_eq!(
        ["IsBuildable", "IsRunnable"].map(|name| forbidden.observe_as::<bool>(name).unwrap()),
        [true, false]
    );
    assert_eq!(forbidden.observe("Runtime").unwrap(), Value::None);
}

#[test]
fn a_failed_link_names_the_missing_symbols_with_any_linker() {
    // A file's or a function's name is no complaint.
    let source = "void absent(void), also_absent(void);\n\
        __attribute__((noinline)) void on_undefined_error(void) { absent(); absent(); also_absent(); }\n\
        int main(void) { on_undefined_error(); }\n";
    for linker in ["bfd", "gold", "lld"] {
        let mut bundle = Bundle::of_file("undefined_error.c", source);
        bundle.link_flags.push(format!("-fuse-ld={linker}"));
        let Verdict::NotRun(why) = verdict(&mut started(llvm(), Benchmark::from_bundle("a", &bundle))) else {
            panic!("{linker} linked it")
        };
        assert_eq!(
            (why.matches("absent").count(), why.contains("also_absent")),
            (2, true),
            "{linker}: {why}"
        );
    }
}

#[test]
fn a_sandbox_that_is_blocked_gives_one_notice_or_an_error_if_it_was_asked_for() {
    const CAUSE: &str = "bwrap: setting up uid map: Permission denied";
    let folder = Folder::new();
    folder.write("tiny.c", TINY_PROGRAM);
    script(folder.path(), "bwrap", &format!("echo '{CAUSE}' >&2; exit 1"));
    for (env, observation) in
        [("--env=llvm-v0", "--observe=Validation"), ("--env=gcc-v0", "--observe=validation")]
    {
        for (option, passes, causes) in
            [("run_timeout=9s", true, 1), ("run=direct", true, 0), ("run=sandbox", false, 1)]
        {
            let mut run = folder.optgym(&["run", "tiny.c", env, observation, "--option", option]);
            let output = run.env("PATH", path_with(folder.path())).output().unwrap();
            let (printed, said) = (String::from_utf8_lossy(&output.stdout), stderr(&output));
            assert_eq!(
                (output.status.success(), printed.contains("passed")),
                (passes, passes),
                "{option}: {said}"
            );
            assert_eq!(said.matches(CAUSE).count(), causes, "{env} {option}: {said}");
            assert_eq!(said.contains("outside the sandbox"), option == "run_timeout=9s", "{said}");
        }
    }
}

#[test]
fn a_servers_sandbox_has_rocms_variables_and_folder() {
    let (folder, private) = (Folder::new(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let [release, link, beside] = ["rocm-6.4.0", "rocm", "beside"].map(|name| private.path().join(name));
    std::fs::create_dir_all(release.join("lib")).unwrap();
    std::fs::create_dir(&beside).unwrap();
    std::os::unix::fs::symlink(&release, &link).unwrap();
    let passed =
        ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION", "GPU_DEVICE_ORDINAL"];
    let mut serve = folder.optgym(&["serve", "--listen=0"]);
    serve.envs(passed.map(|name| (name, "1"))).env("HIPPO", "1").env("ROCM_PATH", &link);
    let mut server = serve.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let address = std::io::BufRead::lines(std::io::BufReader::new(server.stdout.take().unwrap())).next();
    let mut env = started(optgym::connect(address.unwrap().unwrap()), running("", |_| {}));

    let worker = format!("/proc/{}", env.send_parameter("llvm.get_worker_pid", "").unwrap());
    let variables = std::fs::read_to_string(format!("{worker}/environ")).unwrap();
    let seen = [release.join("lib"), link.join("lib"), beside]
        .map(|path| std::fs::exists(format!("{worker}/root{}", path.display())).unwrap());
    drop(env);
    signal(server.id(), rustix::process::Signal::TERM);
    server.wait().unwrap();
    assert_eq!(seen, [true, true, false]);
    assert!(
        passed.iter().all(|name| variables.contains(name)) && !variables.contains("HIPPO"),
        "{variables}"
    );
}

#[test]
fn output_files_are_compared_with_what_is_expected() {
    for (expected, tolerance, passes) in
        [("0.33333\r\n", None, true), ("0.3333\n", None, false), ("0.3333\n", Some(1e-3), true)]
    {
        let source =
            "#include <stdio.h>\nint main(void) { fprintf(fopen(\"out/x\", \"w\"), \"%.5f\\n\", 1 / 3.0); }";
        let mut bundle = Bundle::of_file("a.c", source);
        bundle.files.insert("expected".into(), expected.into());
        let run = bundle.run.insert(Run::default());
        run.expected_outputs.insert("out/x".into(), "expected".into());
        run.tolerance = tolerance;
        assert_eq!(
            verdict(&mut started(llvm(), Benchmark::from_bundle("a", &bundle))) == Verdict::Passed,
            passes,
            "{expected}"
        );
    }
}

#[test]
fn unoptimised_cxx_runs_though_its_object_alone_would_not_link() {
    let source = "extern inline __attribute__((gnu_inline, always_inline)) int zero(void) { return 0; }\n\
        int main(void) { return zero(); }\n";
    let mut guarded = started(llvm(), Benchmark::from_bytes("inline.cpp", source));
    guarded.step("-sroa").unwrap();
    assert_eq!(verdict(&mut guarded), Verdict::Passed);

    // This space runs each pass as it is, with no inlining first.
    let mut env = started(llvm().action_space("PassesAll"), Benchmark::from_bytes("inline.cpp", source));
    assert_eq!(verdict(&mut env), Verdict::Passed);
    env.step("-sroa").unwrap();
    assert_eq!(env.observe_as::<Vec<f64>>("Runtime").unwrap().len(), 1);
    assert!(matches!(verdict(&mut env), Verdict::Failed(why) if why.contains("zero")));
    env.step("-always-inline").unwrap();
    assert_eq!(verdict(&mut env), Verdict::Passed);
}

#[test]
fn two_warm_ups_and_five_samples_are_seven_runs() {
    let folder = Folder::new();
    let counted = running(&format!("fputc('x', fopen({:?}, \"a\"));", folder.write("runs", "")), |_| {});
    let builder =
        llvm().option("run", "direct").parameter("llvm.set_warmup_runs_count_per_runtime_observation", "2");
    let mut env = started(builder, counted);
    env.set_parameter("llvm.set_runtimes_per_observation_count", "5").unwrap();
    let check = |env: &mut CompilerEnv| {
        folder.write("runs", "");
        assert_eq!(env.observe_as::<Vec<f64>>("Runtime").unwrap().len(), 5);
        assert_eq!(folder.read("runs").len(), 7);
    };
    check(&mut env);
    check(&mut env.fork().unwrap());
    env.reset().unwrap();
    check(&mut env);
    assert_eq!(env.send_parameter("llvm.get_runtimes_per_observation_count", "").unwrap(), "5");
    assert!(env.send_parameter("llvm.set_runtimes_per_observation_count", "0").is_err());
}

#[test]
fn programs_run_under_limits() {
    let cases = [
        ("fork(); setsid(); for (;;);", ErrorKind::Timeout),
        ("static char b[1 << 16]; for (;;) write(1, b, sizeof b);", ErrorKind::LimitExceeded),
        ("void *volatile p = malloc(5L << 30); return !p;", ErrorKind::CommandFailed),
    ];
    for (mode, (body, kind)) in
        ["sandbox", "direct"].into_iter().flat_map(|mode| cases.map(|case| (mode, case)))
    {
        let limit = if kind == ErrorKind::Timeout { 0.3 } else { 60.0 };
        let mut env =
            started(llvm().option("run", mode), running(body, |run| run.timeout_seconds = Some(limit)));
        assert_eq!(env.observe("Runtime").unwrap_err().kind(), kind, "{mode}: {body}");
    }
}

#[test]
fn the_sandbox_keeps_a_program_from_writing_outside_its_folder() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let file = folder.path().join("escaped");
    let benchmark = running(&format!("fopen({file:?}, \"w\"); return !fopen(\"own\", \"w\");"), |_| {});
    for (mode, escapes) in [("sandbox", false), ("direct", true)] {
        started(llvm().option("run", mode), &benchmark).observe("Runtime").unwrap();
        assert_eq!(file.exists(), escapes, "{mode}; `optgym doctor` says whether bubblewrap works");
    }
}

#[test]
fn a_program_can_print_its_own_time() {
    let mut env =
        started(llvm(), running("printf(\"done\\n%d\\n\", 1500000);", |run| run.prints_time = true));
    assert_eq!(env.observe_as::<Vec<f64>>("Runtime").unwrap(), [0.0015]);
}

#[test]
fn instruction_counts_repeat_and_follow_the_work() {
    let looping = |n: u32| {
        let body = format!("int s = 0; for (int i = 0; i < {n}; i++) s += i & 1; return s != {n} / 2;");
        started(llvm(), running(&body, |_| {}))
    };
    let mut env = looping(1_000_000);
    let count = |env: &mut CompilerEnv| env.observe_as::<i64>("ExecutedInstructions").unwrap();
    let before = count(&mut env);
    assert_eq!(count(&mut env), before);
    assert!(count(&mut looping(2_000_000)) - before >= 4_000_000, "an iteration takes several instructions");
    env.step("-O3").unwrap();
    assert!(count(&mut env) < before);
}

#[test]
fn text_size_is_that_of_the_linked_program_where_there_is_one() {
    let (folder, mut env) = (Folder::new(), started(llvm(), Benchmark::from_bytes("tiny.c", TINY_PROGRAM)));
    env.step("-Oz").unwrap();
    folder.write("a.o", env.observe_as::<Vec<u8>>("Object").unwrap());
    stdout(folder.tool("clang").args(["a.o", "-lm", "-o", "a"]));
    assert_eq!(env.observe_as::<i64>("TextSizeBytes").unwrap(), folder.text_size("a"));
    assert_eq!(env.reward("TextSizeOz").unwrap(), 1.0);

    env.reset_to(data("features/lexer-raw.ll")).unwrap();
    assert_eq!(env.observe("TextSizeBytes").unwrap(), env.observe("ObjectTextSizeBytes").unwrap());
    let mut foreign = started(
        llvm().option("target", "riscv32-unknown-elf"),
        Benchmark::from_bytes("tiny.c", TINY_PROGRAM),
    );
    assert!(foreign.observe("Runtime").unwrap_err().message().contains("not supported"));
}

#[test]
fn dynamic_config_runs_only_where_it_is_allowed() {
    let command = |line: &str, output: &str| {
        let mut command = Command::default();
        command.arguments = line.split(' ').map(str::to_owned).collect();
        command.outputs = vec![output.into()];
        command
    };
    let mut config = DynamicConfig::default();
    config.build = Some(command("$CC $IN -o built", "built"));
    config.pre_run = vec![command("echo 1 >_finfo_dataset", "_finfo_dataset")];
    config.run = Some(command("./built <_finfo_dataset >result", "result"));
    let program = Program::new("benchmark://test-v0/tiny.c", TINY_PROGRAM).with_dynamic_config(config);

    for permissions in [Permissions::ALL, Permissions::default()] {
        let table = Arc::new(envs::find("llvm-v0").unwrap().open(&Default::default(), permissions).unwrap());
        table.add_benchmark(program.clone()).unwrap();
        let mut env = started(optgym::EnvBuilder::from_service(table), "test-v0/tiny.c");
        env.step("-Oz").unwrap();
        assert_eq!(env.observe_as::<bool>("IsRunnable").unwrap(), permissions.commands);
        if permissions.commands {
            assert_eq!(env.observe_as::<Vec<f64>>("Runtime").unwrap().len(), 1);
            assert_eq!(verdict(&mut env), Verdict::Passed);
        } else {
            assert_eq!(env.observe("Runtime").unwrap_err().kind(), ErrorKind::PermissionDenied);
        }
    }
}

#[test]
fn a_search_reports_noise_as_no_gain() {
    // The program's "time" is noise that no pass can change.
    let noise = "unsigned n; getentropy(&n, sizeof n); printf(\"%u\\n\", 1000000 + n % 100000);";
    let benchmark = running(noise, |run| run.prints_time = true);
    let mut search = Search::default();
    (search.objective, search.budget) = (Some("Runtime".into()), Budget::Steps(8));
    let mut env = llvm().option("run", "direct").build().unwrap();
    // One search in 40 is allowed a false difference.
    let is_honest = |_| {
        let result = search.run(&mut env, &benchmark, |_| {}).unwrap();
        let [low, high] = result.interval.unwrap();
        result.best == result.baseline && low < 1.0 && 1.0 < high
    };
    assert!((0..4).any(is_honest));
}

fn spinning() -> Benchmark {
    running("volatile int s = 0; for (int i = 0; i < 3000000; i++) s += i;", |_| {})
}

#[test]
#[ignore = "long"]
fn live_timing_tells_twice_the_work_from_none() {
    let compare =
        |env: &mut CompilerEnv| env.observe_as::<BTreeMap<String, Value>>("RuntimeComparisonO3").unwrap();
    let mut same = started(llvm(), spinning());
    same.step("-O3").unwrap();
    let false_alarms = (0..100).filter(|_| compare(&mut same)["significant"] == Value::Bool(true)).count();
    println!("{false_alarms} of 100 trials of a binary against itself found a difference");
    assert!(false_alarms <= 10);

    // Only an optimised build knows that `once` is a constant, and so does half the work.
    let body = "int once = 1; volatile int s = 0; int n = __builtin_constant_p(once) ? 1 : 2;\n\
        for (int i = 0; i < n * 20000000; i++) s += i;";
    let mut double = started(llvm(), running(body, |_| {}));
    double.multistep(["-lower-constant-intrinsics", "-O3"]).unwrap();
    let found = compare(&mut double);
    println!("twice the work: {found:?}");
    assert!(
        found["low"].as_number().unwrap() > 1.0 && (1.5..2.5).contains(&found["ratio"].as_number().unwrap())
    );
}

#[test]
#[ignore = "long"]
fn five_hundred_run_time_queries_neither_drift_nor_leak() {
    // A server of its own keeps other tests' descriptors out of the count.
    let folder = Folder::new();
    let mut server = folder
        .optgym(&["serve", "--listen", "0", "--allow-programs"])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let address = std::io::BufRead::lines(std::io::BufReader::new(server.stdout.take().unwrap()))
        .next()
        .unwrap()
        .unwrap();
    let held = || {
        [format!("/proc/{}/fd", server.id()).into(), folder.join("tmp")]
            .map(|path: std::path::PathBuf| path.read_dir().unwrap().count())
    };
    let mut env = started(optgym::connect(address), spinning());
    let mut query = || env.observe_as::<Vec<f64>>("Runtime").unwrap()[0];
    query();
    let before = held();
    let times: Vec<f64> = (0..500).map(|_| query()).collect();
    let after = held();
    signal(server.id(), rustix::process::Signal::TERM);
    server.wait().unwrap();

    assert_eq!(before, after);
    // The quickest run of a stretch is the one that other work on the machine disturbed least.
    let [first, last] =
        [&times[..150], &times[350..]].map(|times| times.iter().copied().fold(f64::MAX, f64::min));
    println!("quickest of the first 150 runs: {first}; of the last: {last}");
    assert!(last < 1.5 * first);
}
