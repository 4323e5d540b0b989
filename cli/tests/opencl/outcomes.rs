//! Each way in which a run can end, and what it is compared with.

use optgym::proto::Verdict;
use optgym::{CompilerEnv, Env, ErrorKind};

use crate::support::{Folder, started, stderr, stdout};
use crate::{PLATFORM, assert_passes, events, manifest, opencl, text};

const OUT: &str =
    "global = [4]\nargs = [{ name = 'out', type = 'int', fill = 'zero', expected = [0, 1, 2, 3] }]";

fn with_body(body: &str, table: &str) -> CompilerEnv {
    let source = format!("kernel void k(global int *out) {{\n  int i = get_global_id(0);\n  {body}\n}}\n");
    started(opencl(), manifest(&Folder::new(), &source, table))
}

/// A state that does not pass has no time, and fails validation with `detail`.
#[track_caller]
fn assert_outcome(env: &mut CompilerEnv, outcome: &str, kind: ErrorKind, detail: &str) {
    let error = env.observe("runtime").unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_eq!(text(env, "outcome"), outcome);
    let verdict = env.validate().unwrap();
    assert!(matches!(&verdict, Verdict::Failed(why) if why.contains(detail)), "{verdict:?}");
}

#[test]
fn a_pass_has_its_log_and_the_time_of_each_transfer_and_kernel() {
    let mut env = with_body("out[i] = i; if (i == 2) printf(\"item %d\\n\", i);", OUT);
    assert!(env.observe_as::<f64>("runtime").unwrap() > 0.0);
    assert_eq!(text(&mut env, "outcome"), "pass");
    assert_passes(&mut env);
    assert_eq!(events(&mut env), ["write out", "kernel k", "read out"]);
    assert!(text(&mut env, "log").contains("item 2"));
}

#[test]
fn a_build_failure_has_the_compilers_message() {
    let mut env = with_body("out[i] = nowhere;", OUT);
    assert_outcome(&mut env, "build_failure", ErrorKind::CommandFailed, "nowhere");
    assert!(text(&mut env, "log").contains(":3:12"));
}

#[test]
fn a_launch_failure_names_the_drivers_status() {
    let mut env = with_body("out[i] = i;", &format!("local = [3]\n{OUT}"));
    assert_outcome(&mut env, "launch_failure", ErrorKind::CommandFailed, "CL_INVALID_WORK_GROUP_SIZE");
}

#[test]
fn more_local_memory_than_the_device_has_is_a_launch_failure() {
    let body = "local int tile[WORDS]; tile[out[i] + i] = i; barrier(CLK_LOCAL_MEM_FENCE); out[i] = tile[i];";
    let mut env = with_body(body, &format!("tunables.WORDS = [67108864, 4]\n{OUT}"));
    assert_outcome(&mut env, "launch_failure", ErrorKind::CommandFailed, "local memory is 268435456");
    env.step("WORDS=4").unwrap();
    assert_passes(&mut env);
}

#[test]
fn a_crash_costs_only_that_run() {
    let mut env = with_body("out[(long)FAR << 44 | i] = i;", &format!("tunables.FAR = [1, 0]\n{OUT}"));
    assert_outcome(&mut env, "crash", ErrorKind::Crashed, "signal");
    env.step("FAR=0").unwrap();
    assert_passes(&mut env);
}

#[test]
fn a_kernel_that_never_ends_times_out() {
    let table = format!("timeout_seconds = 0.3\n{OUT}");
    let mut env = with_body("while (((volatile global int *)out)[i] == 0) {}", &table);
    assert_outcome(&mut env, "timeout", ErrorKind::Timeout, "time limit");
}

#[test]
fn wrong_output_shows_the_first_difference() {
    let mut env = with_body("out[i] = min(i, 1);", OUT);
    let detail = "out[2] is 1, not 2 (2 of 4 elements differ)";
    assert_outcome(&mut env, "wrong_output", ErrorKind::CommandFailed, detail);
}

/// Fast maths lets the optimiser cancel the large number, which the unoptimised build rounds to.
#[test]
fn with_nothing_expected_the_unoptimised_build_is_the_reference() {
    let source = "kernel void k(global float *x) { int i = get_global_id(0); x[i] = (x[i] + 1e8f) - 1e8f; }";
    let table = "global = [8]\nargs = [{ name = 'x', type = 'float', count = 8 }]";
    let mut env = started(opencl(), manifest(&Folder::new(), source, table));
    assert_passes(&mut env);
    env.step("-cl-fast-relaxed-math").unwrap();
    assert_outcome(&mut env, "wrong_output", ErrorKind::CommandFailed, ", not 0.0 (8 of 8");
}

#[test]
fn an_unknown_device_or_platform_is_refused_with_the_choices() {
    for (option, wish) in [("device", "Abacus"), ("device", "17"), ("platform", "Abacus")] {
        let error = optgym::make("opencl-v0").option(option, wish).build().err().unwrap();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        let message = error.message();
        assert!(
            message.contains(&format!("unknown OpenCL {option} \"{wish}\"")) && message.contains(PLATFORM),
            "{error}"
        );
    }
    let mut env = started(opencl().option("device", "0"), "opencl-kernels-v0/sum");
    let (device, all) = (text(&mut env, "device"), env.observe_as::<Vec<String>>("devices").unwrap());
    assert!(device.contains(PLATFORM) && all.contains(&device), "{device} of {all:?}");
}

#[test]
fn without_a_driver_doctor_and_the_error_say_what_to_install() {
    let folder = Folder::new();
    std::fs::create_dir(folder.join("vendors")).unwrap();
    let without =
        |args: &[&str]| folder.optgym(args).env("OCL_ICD_VENDORS", folder.join("vendors")).output().unwrap();
    assert!(stderr(&without(&["spaces", "--env=opencl-v0"])).contains("apt-get install pocl-opencl-icd"));
    assert!(
        String::from_utf8_lossy(&without(&["doctor"]).stdout).contains("apt-get install pocl-opencl-icd")
    );
    assert!(stdout(&mut folder.optgym(&["doctor"])).contains(PLATFORM));
}
