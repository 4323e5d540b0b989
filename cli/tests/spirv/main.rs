//! `spirv-v0`, with Debian's SPIRV-Tools and lavapipe. The stock tools, Taichi and plain Rust are the oracles.

mod contract;
mod inputs;
mod outcomes;
mod results;
mod search;
#[path = "../support/mod.rs"]
mod support;
mod taichi;

use std::path::{Path, PathBuf};
use std::process::Command;

use optgym::{CompilerEnv, Env, EnvBuilder, Error, Verdict};
use serde_json::Value as Json;
use support::*;

const ID: &str = "spirv-v0";
/// For the command line. Some tests hang or crash the device, so they keep off any real one.
const ON_CPU: [&str; 4] = ["--env", ID, "--option", "device=llvmpipe"];
/// SPIRV-Tools 2023.1 miscompiles `hash.comp` with it.
const MISCOMPILING: &str = "--loop-invariant-code-motion";

fn spirv() -> EnvBuilder {
    optgym::make(ID).option("device", "llvmpipe")
}

fn fixture(name: &str) -> PathBuf {
    data("spirv").join(name)
}

/// Fills `bin` with a script that stands for `spirv-opt`, and the real validator.
fn fake_optimizer(folder: &Folder, body: &str) {
    scripts::script(folder.path(), "bin/spirv-opt", body);
    scripts::script(folder.path(), "bin/spirv-val", "exec spirv-val \"$@\"");
}

#[track_caller]
fn take(env: &mut CompilerEnv, name: &str) -> bool {
    env.step(env.action_space().action(name).unwrap()).unwrap().had_effect
}

#[track_caller]
fn outputs(env: &mut CompilerEnv) -> Json {
    env.observe("outputs").unwrap().to_json()
}

#[track_caller]
fn numbers(list: &Json) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

#[track_caller]
fn assert_close(actual: &Json, expected: impl IntoIterator<Item = f64>) {
    let (actual, expected) = (numbers(actual), Vec::from_iter(expected));
    assert_eq!(actual.len(), expected.len());
    for (at, (a, b)) in actual.iter().zip(expected).enumerate() {
        assert!((a - b).abs() <= 1e-4 * b.abs().max(1.0), "element {at} is {a}, not {b}");
    }
}

/// A compute shader with one buffer of words called `v`, and `i` as its work item.
fn shader(declarations: &str, body: &str) -> String {
    format!(
        "#version 450\n{declarations}\nlayout(local_size_x = 64) in;\n\
         layout(std430, binding = 0) buffer Values {{ uint v[]; }};\n\
         void main() {{ uint i = gl_GlobalInvocationID.x;\n{body}\n}}\n"
    )
}

/// Writes a manifest for `source`, with these lines in its `[kernel]` table.
fn manifest(folder: &Folder, source: &Path, kernel: &str) -> PathBuf {
    let name = source.file_name().unwrap().to_str().unwrap();
    folder.write(name, std::fs::read(source).unwrap());
    folder.write("launch.toml", format!("sources = [{name:?}]\n[kernel]\n{kernel}\n"))
}

#[track_caller]
fn refusal(benchmark: impl AsRef<Path>) -> Error {
    spirv().build().unwrap().reset_to(benchmark).unwrap_err()
}

/// Runs a stock tool in the folder.
#[track_caller]
fn stock(folder: &Folder, line: &str) -> String {
    let mut words = line.split(' ');
    stdout(Command::new(words.next().unwrap()).args(words).current_dir(folder.path()))
}

/// Leaves `hash.spv` in the folder.
fn compile_hash(folder: &Folder) {
    std::fs::copy(fixture("hash.comp"), folder.join("hash.comp")).unwrap();
    stock(folder, "glslangValidator --target-env vulkan1.1 hash.comp -o hash.spv");
}

fn bytes(path: PathBuf) -> Vec<u8> {
    std::fs::read(path).unwrap()
}

#[test]
fn a_shader_conforms() {
    let benchmark = optgym::Benchmark::load("shaders-v0/histogram").unwrap();
    assert_conforms(ID, &[("device", "llvmpipe")], "Optimize", &benchmark);
}

#[test]
fn a_taichi_module_conforms() {
    let benchmark = optgym::Benchmark::load(fixture("saxpy-and-total.tcm")).unwrap();
    assert_conforms(ID, &[("device", "llvmpipe")], "PassesAll", &benchmark);
}

#[test]
fn every_action_is_the_stock_pass() {
    let folder = Folder::new();
    compile_hash(&folder);
    let mut env = started(spirv().action_space("PassesAll"), fixture("hash.comp"));
    let names = env.action_space().space.names().unwrap().to_vec();
    assert!(names.iter().filter(|name| !name.contains('=')).count() >= 55, "{names:?}");
    for name in names {
        env.reset().unwrap();
        let had_effect = take(&mut env, &name);
        stock(&folder, &format!("spirv-opt {name} hash.spv -o stock.spv"));
        let expected = bytes(folder.join("stock.spv"));
        assert!(env.observe_as::<Vec<u8>>("binary").unwrap() == expected, "{name}");
        assert_eq!(had_effect, expected != bytes(folder.join("hash.spv")), "{name}");
    }
}

#[test]
fn a_warning_from_a_pass_is_no_failure() {
    let folder = Folder::new();
    let early = "uint half_of(uint x) { if (x < 9) return 1; return x / 2; }";
    let mut env = started(spirv(), folder.write("a.comp", shader(early, "v[i] = half_of(v[i]);")));
    folder.write("a.spv", env.observe_as::<Vec<u8>>("binary").unwrap());
    assert!(stock(&folder, "spirv-opt --inline-entry-points-exhaustive a.spv -o b.spv").contains("warning"));
    take(&mut env, "--inline-entry-points-exhaustive");
    assert!(env.observe_as::<Vec<u8>>("binary").unwrap() == bytes(folder.join("b.spv")));
}

#[test]
fn observations_agree_with_the_stock_tools() {
    let folder = Folder::new();
    compile_hash(&folder);
    let mut env = started(spirv(), folder.join("hash.comp"));
    assert!(
        take(&mut env, "ssa-rewrite") && take(&mut env, "--strip-debug") && !take(&mut env, "strip-debug")
    );
    stdout(
        Command::new("sh")
            .args(["-ec", &env.observe_as::<String>("commands").unwrap()])
            .current_dir(folder.path()),
    );
    assert_eq!(env.observe_as::<i64>("size").unwrap() as usize, bytes(folder.join("tuned.spv")).len());
    let assembly = stock(&folder, "spirv-dis tuned.spv");
    assert_eq!(env.observe_as::<String>("assembly").unwrap(), assembly);

    let opcodes: Vec<_> =
        assembly.lines().filter_map(|line| line.split(' ').find(|word| word.starts_with("Op"))).collect();
    let count = |name: &str| opcodes.iter().filter(|opcode| **opcode == name).count();
    let counts: serde_json::Map<_, _> =
        opcodes.iter().map(|name| (name.to_string(), count(name).into())).collect();
    assert_eq!(env.observe("opcode_counts").unwrap().to_json(), Json::Object(counts));
    let histogram: Vec<i64> = env.observe_as("opcode_histogram").unwrap();
    assert_eq!([histogram[245], histogram.iter().sum()], [count("OpPhi") as i64, opcodes.len() as i64]);
    let in_functions = opcodes.iter().skip_while(|name| **name != "OpFunction").count();
    assert_eq!(env.observe_as::<i64>("instructions").unwrap() as usize, in_functions);

    for level in ["O", "Os"] {
        stock(&folder, &format!("spirv-opt -{level} hash.spv -o stock.spv"));
        let size = env.observe_as::<i64>(&format!("size_{level}")).unwrap();
        assert_eq!(size as usize, bytes(folder.join("stock.spv")).len());
    }
    env.reset().unwrap();
    take(&mut env, "-Os");
    assert_eq!((env.reward("size_Os").unwrap(), env.validate().unwrap()), (1.0, Verdict::Passed));
}

#[test]
fn the_command_lists_spaces_and_doctor_says_what_is_missing() {
    let folder = Folder::new();
    let spaces = folder.json(&["spaces", "--env", ID]);
    assert!(spaces["action_spaces"]["Optimize"].as_array().unwrap().contains(&MISCOMPILING.into()));
    let doctor = |command: &mut Command| String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(doctor(&mut folder.optgym(&["doctor"])).contains("spirv-v0: ready"));
    let bare =
        doctor(folder.optgym(&["doctor"]).env("PATH", folder.path()).env("VK_ICD_FILENAMES", "none.json"));
    for package in ["spirv-tools", "glslang-tools", "mesa-vulkan-drivers"] {
        assert!(bare.contains(package), "{bare}");
    }
}
