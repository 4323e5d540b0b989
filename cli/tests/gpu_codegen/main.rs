//! `gpu-codegen-v0`, against the stock LLVM tools and `ptxas`.

mod figures;
mod inputs;
mod running;
#[path = "../support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::Command;

use optgym::{Benchmark, CompilerEnv, Env, EnvBuilder};
use serde_json::json;
use support::{Folder, assert_conforms, started, stdout};

const KERNELS: [&str; 5] = ["chacha", "gemm", "median", "nbody", "options"];

fn ptxas() -> PathBuf {
    let installed = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../tools/ptxas/nvidia/cuda_nvcc/bin/ptxas");
    std::env::var_os("OPTGYM_PTXAS").map_or(installed, PathBuf::from)
}

fn codegen(target: &str) -> EnvBuilder {
    optgym::make("gpu-codegen-v0").option("target", target).option("ptxas", ptxas().to_str().unwrap())
}

fn source(kernel: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../benchmarks/kernels/codegen/{kernel}.cl"))
}

/// Compiles OpenCL C to `k.spv`, with `k.bc` for SPIR on the way. Unoptimised, every function is `noinline`.
fn spirv(folder: &Folder, source: &Path) -> PathBuf {
    let flags = "-O0 -cl-std=CL2.0 -target spir64 -Xclang -no-opaque-pointers -emit-llvm -c -o k.bc";
    stdout(Command::new("clang-15").args(flags.split(' ')).arg(source).current_dir(folder.path()));
    stdout(Command::new("llvm-spirv-15").args(["k.bc", "-o", "k.spv"]).current_dir(folder.path()));
    folder.join("k.spv")
}

fn figure(env: &mut CompilerEnv, name: &str) -> i64 {
    env.observe_as(name).unwrap()
}

#[test]
fn it_conforms_for_both_vendors() {
    let (benchmark, ptxas) = (Benchmark::load("gpu-kernels-v0/chacha").unwrap(), ptxas());
    for target in ["amdgcn", "nvptx"] {
        let options = [("target", target), ("ptxas", ptxas.to_str().unwrap())];
        assert_conforms("gpu-codegen-v0", &options, "Optimize", &benchmark);
    }
}

#[test]
fn every_action_runs_for_both_vendors() {
    for target in ["amdgcn", "nvptx"] {
        let mut env = started(codegen(target), "gpu-kernels-v0/nbody");
        let loads_vectors = |env: &mut CompilerEnv| {
            env.observe_as::<String>("ir").unwrap().contains("load <4 x float>, ptr addrspace(1)")
        };
        assert!(loads_vectors(&mut env));
        env.step("-scalarizer-memory").unwrap();
        assert!(!loads_vectors(&mut env));
        for action in env.action_space().space.names().unwrap().to_vec() {
            env.step(action.as_str()).unwrap();
        }
        assert!(figure(&mut env, "registers") > 0);
    }
}

#[test]
fn every_command_drives_it() {
    let (folder, kernel) = (Folder::new(), "gpu-kernels-v0/gemm");
    let json = |args: &[&str]| folder.json(&[args, &["--env=gpu-codegen-v0"]].concat());
    assert_eq!(
        json(&["spaces"])["objectives"],
        json!(["code_size", "registers", "spills", "occupancy", "runtime"])
    );
    let run =
        json(&["run", kernel, "--action=-O3", "--reward=registers_O3", "--observe=registers", "-o", "k.s"]);
    assert!(folder.read("k.s").contains("s_endpgm"));

    for (objective, is_better) in [("registers", f64::lt as fn(&f64, &f64) -> bool), ("occupancy", f64::gt)] {
        let found = json(&[
            "search",
            kernel,
            "--objective",
            objective,
            "--steps=10",
            "--save=found.json",
            "-o",
            "k.hsaco",
        ]);
        assert!(is_better(&found["best"].as_f64().unwrap(), &found["baseline"].as_f64().unwrap()), "{found}");
        assert!(
            objective != "registers"
                || found["baseline"].as_f64() == run["observations"]["registers"].as_f64()
        );
        assert_eq!(folder.json(&["replay", "found.json"])["same_figure"], true);
    }
}
