//! Compiled host programs, which are recorded as they are.

use std::path::PathBuf;
use std::process::Command;

use optgym::proto::Verdict;
use optgym::{Benchmark, CompilerEnv, Env, EnvBuilder, LoadOptions};

use crate::support::{Folder, data, started, stdout};
use crate::{assert_passes, events, opencl, text};

const KERNELS: &str = "kernel void add(global int *x) { x[get_global_id(0)] += OWN + EXTRA; }\n\
    kernel void square(global int *x) { x[get_global_id(0)] *= x[get_global_id(0)]; }\n";

fn compile(folder: &Folder, name: &str) -> PathBuf {
    let source = data(&format!("kernels/{name}.c"));
    stdout(Command::new("cc").arg(source).args(["-lOpenCL", "-o"]).arg(folder.join(name)));
    folder.join(name)
}

/// The program asks for a GPU, so on PoCL it runs only because it is shown the chosen device alone.
fn host(builder: EnvBuilder, kernels: &str) -> CompilerEnv {
    let folder = Folder::new();
    compile(&folder, "host");
    folder.write("kernels.cl", kernels);
    folder.write("host.out", format!("{}\n", 66 * 66 + 3));
    let mut options = LoadOptions::default();
    options.directory = Some(folder.path().into());
    (options.run.args, options.run.expected_stdout) = (vec!["kernels.cl".into()], Some("host.out".into()));
    started(builder.option("define.EXTRA", "0,1"), Benchmark::load_with("host", &options).unwrap())
}

fn check_recording(builder: EnvBuilder) {
    let mut env = host(builder, KERNELS);
    let runtime: f64 = env.observe_as("runtime").unwrap();
    assert_passes(&mut env);
    assert_eq!(env.observe_as::<Vec<String>>("sources").unwrap(), [format!("// Its own header.\n{KERNELS}")]);
    assert_eq!(
        events(&mut env),
        ["write 256 bytes", "kernel add", "kernel square", "kernel add", "read 256 bytes"]
    );
    let all = env.observe("events").unwrap().to_json();
    assert_eq!(runtime, (1..4).map(|at| all[at]["seconds"].as_f64().unwrap()).sum::<f64>());
    let log = text(&mut env, "log");
    assert!(log.ends_with("done") && !log.contains("LD_PRELOAD"), "{log}");

    assert!(!env.step("local.x=8").unwrap().had_effect);
    env.step("EXTRA=1").unwrap();
    assert_eq!(text(&mut env, "outcome"), "wrong_output");
    let verdict = env.validate().unwrap();
    assert!(
        matches!(&verdict, Verdict::Failed(why) if why.contains(r#"expected "4359", got "4493""#)),
        "{verdict:?}"
    );
}

#[test]
fn its_kernels_are_recorded_with_their_times_and_get_the_build_options() {
    check_recording(opencl());
}

#[test]
#[ignore = "gpu"]
fn it_is_recorded_on_a_gpu() {
    check_recording(optgym::make("opencl-v0"));
}

/// The program fails unless its numbers come through every transfer.
#[test]
fn each_kind_of_transfer_is_recorded() {
    let mut env = started(opencl(), compile(&Folder::new(), "transfers"));
    assert_passes(&mut env);
    let expected = "write 4 pixels, read 4 pixels, fill 128 bytes, write 64 bytes, copy 64 bytes, kernel add, \
        read 32 bytes, map 16 bytes";
    assert_eq!(events(&mut env).join(", "), expected);
}

#[test]
fn its_failures_are_outcomes() {
    let mut env = host(opencl(), "kernel void add(global int *x) { *x = nowhere; }");
    assert_eq!(text(&mut env, "outcome"), "build_failure");
    assert!(text(&mut env, "log").contains("nowhere"));

    let mut env = host(opencl(), "kernel void add(global int *x, int unset) { *x = unset; }");
    let expected = Verdict::Failed("launch failure: add: CL_INVALID_KERNEL_ARGS".into());
    assert_eq!(env.validate().unwrap(), expected);

    let error = host(opencl(), "").observe("runtime").unwrap_err();
    assert!(error.message().contains("launched no kernel"), "{error}");
}
