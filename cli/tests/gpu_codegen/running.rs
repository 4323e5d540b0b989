//! Running a code object where there is a driver.

use std::process::Command;

use optgym::proto::Verdict;
use optgym::{Env, ErrorKind};

use crate::support::{Folder, data, random_actions, started, stdout};
use crate::{KERNELS, codegen};

const SOURCE: &str =
    "kernel void k(global int *out, int step) { out[get_global_id(0)] = get_global_id(0) * step; }";

fn manifest(folder: &Folder, source: &str, more: &str) -> std::path::PathBuf {
    let args =
        "{ name = 'out', type = 'int', fill = 'zero', expected = [0, 3, 6, 9] }, { type = 'int', value = 3 }";
    folder.write("k.cl", source);
    folder.write("k.toml", format!("sources = ['k.cl']\n[kernel]\nglobal = [4]\nargs = [{args}]\n{more}"))
}

#[test]
fn without_the_gpu_a_state_is_not_run() {
    for target in ["amdgcn", "nvptx"] {
        let mut env = started(codegen(target).option("gpu", "99"), "gpu-kernels-v0/options");
        assert_eq!(env.observe("runtime").unwrap_err().kind(), ErrorKind::Unsupported);
        assert!(
            matches!(env.validate().unwrap(), Verdict::NotRun(why) if why.contains("is not supported here"))
        );
    }
}

#[test]
fn each_fault_of_a_driver_is_an_outcome() {
    let folder = Folder::new();
    let cc = ["-shared", "-fPIC", "-w", "-o", "libamdhip64.so"];
    stdout(Command::new("cc").args(cc).arg(data("kernels/faulty-hip.c")).current_dir(folder.path()));
    let cases = [
        ("none", "pass", ""),
        ("load", "build_failure", "hipModuleLoadData: an injected fault"),
        ("launch", "launch_failure", "hipModuleLaunchKernel"),
        ("fault", "crash", "hipDeviceSynchronize"),
        ("abort", "crash", "ended early"),
        ("hang", "timeout", "time limit"),
        ("skip", "wrong_output", "out[1] is 0, not 3"),
    ];
    for (fault, outcome, detail) in cases {
        manifest(
            &folder,
            SOURCE,
            if fault == "hang" { "local = [2]\ntimeout_seconds = 0.1" } else { "local = [2]" },
        );
        let args = "run k.toml --env=gpu-codegen-v0 --option=run=direct --observe=outcome --observe=validation --json";
        let mut command = folder.optgym(&args.split(' ').collect::<Vec<_>>());
        command.args(if fault == "none" { &["--observe=runtime", "--observe=log"][..] } else { &[] });
        let printed = stdout(command.env("FAULT", fault).env("LD_LIBRARY_PATH", folder.path()));
        let observed = &serde_json::from_str::<serde_json::Value>(&printed).unwrap()["observations"];
        assert_eq!(observed["outcome"], outcome, "{fault}: {observed}");
        assert!(observed["validation"]["detail"].as_str().unwrap().contains(detail), "{fault}: {observed}");
        if fault == "none" {
            assert!(observed["runtime"] == 0.25 && observed["validation"]["status"] == "passed");
            // `runtime` is a second run, in the same process, which has freed the first one's memory.
            assert_eq!(observed["log"], "allocation 2, after 1 freed");
        }
    }
}

/// `OPTGYM_TEST_GPU` names the GPU's own target. By default the driver compiles PTX for `sm_80` or any later one.
fn on_the_gpu() -> optgym::CompilerEnv {
    codegen(&std::env::var("OPTGYM_TEST_GPU").unwrap_or("nvptx".into())).build().unwrap()
}

#[test]
#[ignore = "gpu"]
fn the_built_in_kernels_are_right_on_a_gpu() {
    let mut env = on_the_gpu();
    for name in KERNELS {
        env.reset_to(format!("gpu-kernels-v0/{name}")).unwrap();
        env.step("-O3").unwrap();
        assert_eq!(env.validate().unwrap(), Verdict::Passed, "{name}");
        env.reset().unwrap();
        env.multistep(random_actions(&env, 1, 20)).unwrap();
        let seconds: f64 = env.observe_as("runtime").unwrap();
        println!("{name} on {:?}: {seconds} s", env.observe("device").unwrap());
        assert!(seconds > 0.0 && env.validate().unwrap() == Verdict::Passed, "{name}");
    }
}

#[test]
#[ignore = "gpu"]
fn each_fault_of_a_kernel_on_a_gpu_is_an_outcome() {
    let (folder, mut env) = (Folder::new(), on_the_gpu());
    let cases = [
        (SOURCE.to_owned(), "pass"),
        (SOURCE.replace("* step", "+ step"), "wrong_output"),
        (SOURCE.replace("out[", "out[(1L << 40) + "), "crash"),
        (SOURCE.to_owned(), "pass"),
    ];
    for (source, outcome) in cases {
        env.reset_to(manifest(&folder, &source, "")).unwrap();
        assert_eq!(env.observe_as::<String>("outcome").unwrap(), outcome, "{:?}", env.validate());
    }
    env.reset_to(folder.write("bare.cl", SOURCE)).unwrap();
    env.step("-O3").unwrap();
    assert_eq!(env.validate().unwrap(), Verdict::Passed);
}
