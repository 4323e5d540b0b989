//! Sizes for which only the changed functions are compiled, against stock `llc` on the whole module.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use optgym::{Benchmark, CompilerEnv, Env, LoadOptions, Profile};
use serde_json::json;

use crate::support::*;

fn load(name: &str, profile: Profile) -> Benchmark {
    let mut options = LoadOptions::default();
    options.profile = Some(profile);
    Benchmark::load_with(name, &options).unwrap()
}

/// A prefix with the LLVM under test, whose `llc` notes the type and size of each file that it writes.
fn watched(folder: &Folder) -> optgym::EnvBuilder {
    let real = stdout(tool("llvm-config").arg("--prefix"));
    let (real, prefix) = (Path::new(real.trim()), folder.join("llvm"));
    let (llc, log) = (real.join("bin/llc"), folder.join("log"));
    let script = format!("#!/bin/sh\n{llc:?} \"$@\" && echo \"$3 $(wc -c <out.o)\" >>{log:?}\n");
    std::fs::set_permissions(folder.write("llvm/bin/llc", script), PermissionsExt::from_mode(0o755)).unwrap();
    symlink(real.join("lib"), prefix.join("lib")).unwrap();
    llvm().option("llvm", prefix.to_str().unwrap())
}

/// What the latest run of `llc` wrote.
fn last_output(folder: &Folder) -> (String, usize) {
    let log = folder.read("log");
    let (kind, bytes) = log.lines().last().unwrap().split_once(' ').unwrap();
    (kind.trim_start_matches("-filetype=").into(), bytes.parse().unwrap())
}

fn assert_exact(env: &mut CompilerEnv) {
    let [quick, stock] =
        ["ObjectTextSizeQuick", "ObjectTextSizeBytes"].map(|name| env.observe(name).unwrap());
    assert_eq!(quick, stock, "{} after {:?}", env.benchmark().unwrap().name(), env.log());
}

fn check_episodes(benchmarks: &[Benchmark], steps: usize) {
    let folder = Folder::new();
    let builder = watched(&folder);
    for (seed, benchmark) in (0..).zip(benchmarks) {
        let mut env = started(builder.clone(), benchmark);
        assert_exact(&mut env);
        for action in random_actions(&env, seed, steps) {
            if env.step(action).is_ok_and(|step| step.had_effect) {
                assert_exact(&mut env);
            }
        }
    }
    let log = folder.read("log");
    assert!(log.matches("=asm").count() * 4 > log.lines().count(), "few sizes came from pieces:\n{log}");
}

#[test]
fn the_size_from_pieces_is_llcs() {
    check_episodes(
        &[load("builtin-v0/json", Profile::Size), load("builtin-v0/inventory", Profile::Speed)],
        12,
    );
}

#[test]
#[ignore = "long"]
fn the_size_from_pieces_is_llcs_on_libraries() {
    let files = ["lua/lvm", "lua/lparser", "zlib/deflate", "bzip2/bzlib"];
    let both =
        |file| [Profile::Size, Profile::Speed].map(|profile| load(&format!("libs-v0/{file}"), profile));
    check_episodes(&files.map(both).concat(), 16);
}

#[test]
fn a_function_that_has_not_changed_is_not_compiled_again() {
    let folder = Folder::new();
    let rest = "#include <stdexcept>\n\
        int thrower(int x) { try { throw std::runtime_error(\"no\"); } catch (std::exception &) { return x; } }\n\
        int jumper(int x) { static void *to[] = {&&a, &&b}; goto *to[x]; a: return 3; b: return jumper(x / 2); }\n\
        extern \"C\" int small(int x) { int y = x * 2; return y + 1; }\n";
    let source = std::fs::read_to_string(program("inventory.cpp")).unwrap() + rest;
    let mut env = started(watched(&folder), folder.write("a.cpp", source));
    env.observe("ObjectTextSizeQuick").unwrap();
    let (_, whole) = last_output(&folder);

    assert!(env.step("-sroa@small").unwrap().had_effect);
    env.observe("ObjectTextSizeQuick").unwrap();
    let (kind, bytes) = last_output(&folder);
    assert!(kind == "asm" && bytes * 10 < whole, "{kind}: {bytes} of {whole} bytes");
    assert_exact(&mut env);
}

#[test]
fn a_size_search_gives_one_result_with_pieces_without_them_and_with_no_cache() {
    let folder = Folder::new();
    let results = ["emit=changed", "emit=all", "cache_size=0"].map(|option| {
        let search = ["search", "builtin-v0/json", "--objective=ObjectTextSizeBytes", "--steps=8"];
        let result = folder.json(&[&search[..], &["--option", option]].concat());
        json!([result["best"], result["actions"], result["validated"]])
    });
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
}
