//! Installs of LLVM that are not supported, mixed or incomplete, made of links to the one under test.

mod support;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use optgym::{Benchmark, Env, EnvBuilder, ErrorKind, Verdict};
use support::scripts::*;
use support::*;

fn real_prefix() -> PathBuf {
    stdout(tool("llvm-config").arg("--prefix")).trim().into()
}

/// The folder as a prefix that has the tools under test, and no libLLVM.
fn with_tools(folder: &Folder) -> &str {
    symlink(real_prefix().join("bin"), folder.join("bin")).unwrap();
    folder.path().to_str().unwrap()
}

fn without_library(folder: &Folder) -> EnvBuilder {
    llvm().option("llvm", with_tools(folder)).option("engine", "opt")
}

#[test]
fn a_version_that_is_not_supported_is_passed_over_and_named() {
    let folder = Folder::new();
    folder.write("lib/libLLVM.so.23.0git", "");
    for name in ["llvm-config", "clang", "opt", "llc", "llvm-link"] {
        script(&folder.join("bin"), name, "echo 'LLVM version 23.0.0git'");
    }
    let named = format!("passed over LLVM 23 in {} (not supported)", folder.path().display());
    let optgym = |args: &[&str], choice: &str| {
        let mut command = folder.optgym(args);
        let output =
            command.env("OPTGYM_LLVM", choice).env("PATH", path_with(&folder.join("bin"))).output().unwrap();
        (output.status.success(), format!("{}{}", String::from_utf8_lossy(&output.stdout), stderr(&output)))
    };
    for (choice, works) in [("", true), ("23", false), (folder.path().to_str().unwrap(), false)] {
        let (is_ready, said) = optgym(&["doctor", "--env=llvm-v0"], choice);
        assert!(is_ready == works && said.contains(&named), "{choice}: {said}");
        let (has_run, said) = optgym(&["spaces"], choice);
        assert!(has_run == works && (works || said.contains(&named)), "{choice}: {said}");
    }
}

#[test]
fn tools_get_the_library_of_their_own_version() {
    let other = if llvm_major() == 21 { 20 } else { 21 };
    for is_wrapped in [false, true] {
        let folder = Folder::new();
        folder.write(&format!("lib/libLLVM.so.{other}.1"), "");
        let own = format!("libLLVM-{}.so", llvm_major());
        symlink(real_prefix().join("lib").join(&own), folder.join("lib").join(own)).unwrap();
        match is_wrapped {
            false => drop(with_tools(&folder)),
            true => ["clang", "opt", "llc", "llvm-link"].into_iter().for_each(|name| {
                script(
                    &folder.join("bin"),
                    name,
                    &format!("exec {:?} \"$@\"", real_prefix().join("bin").join(name)),
                );
            }),
        }
        let builder = llvm().option("llvm", folder.path().to_str().unwrap());
        let mut env = started(builder, Benchmark::from_bytes("tiny.c", TINY_PROGRAM));
        assert!(env.compiler_version().unwrap().starts_with(&llvm_major().to_string()));
        assert!(env.step("-sroa").unwrap().had_effect);
    }
}

#[test]
fn without_libllvm_the_error_says_so_and_what_still_works() {
    let folder = Folder::new();
    let error = llvm().option("llvm", with_tools(&folder)).build().unwrap_err();
    let missing = format!("LLVM {} in {} has no libLLVM.so", llvm_major(), folder.path().display());
    assert_eq!(error.kind(), ErrorKind::ToolMissing);
    assert!(error.message().contains(&missing) && error.message().contains("engine=opt"), "{error}");

    let doctor =
        folder.optgym(&["doctor", "--env=llvm-v0"]).env("OPTGYM_LLVM", folder.path()).output().unwrap();
    let report = String::from_utf8_lossy(&doctor.stdout);
    assert!(
        !doctor.status.success() && report.contains(&missing) && report.contains("found    opt"),
        "{report}"
    );
}

/// Instructions that are printed on several lines, and debug records, which are not instructions.
const UNWINDS: &str = "void thrower(int);\n\
    static int pick(int n) { switch (n) { case 1: return 7; case 5: thrower(n); default: return n; } }\n\
    int catcher(int n) { try { return pick(n); } catch (int caught) { return caught; } }\n";

#[test]
fn the_opt_engine_reaches_the_same_states_without_libllvm() {
    let folder = Folder::new();
    let [mut bare, mut whole] = [without_library(&folder), llvm()].map(|builder| builder.build().unwrap());
    assert_eq!(bare.action_space(), whole.action_space());
    folder.write("unwinds.cpp", UNWINDS);
    stdout(folder.tool("clang").args(["-g", "-O0", "-emit-llvm", "-c", "unwinds.cpp"]));
    let seen = [
        "Ir",
        "IrInstructionCount",
        "IrInstructionCountOz",
        "FunctionInstructionCounts",
        "ObjectTextSizeBytes",
    ];
    for benchmark in [folder.join("unwinds.bc"), folder.write("tiny.c", TINY_PROGRAM)] {
        for env in [&mut bare, &mut whole] {
            env.reset_to(&benchmark).unwrap();
        }
        for action in ["-sroa", "-sroa", "-inline"] {
            assert_eq!(bare.step(action).unwrap(), whole.step(action).unwrap(), "{action}");
        }
        assert_eq!(bare.observe_all(&seen).unwrap(), whole.observe_all(&seen).unwrap());
    }
    assert_eq!(bare.validate().unwrap(), Verdict::Passed);
    for name in [
        "Autophase",
        "AutophaseDict",
        "InstCount",
        "InstCountDict",
        "InstCountNorm",
        "InstCountNormDict",
        "Programl",
    ] {
        let error = bare.observe(name).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.message().contains("libLLVM"),
            "{name}: {error}"
        );
    }
    let error = bare.reset_to(Benchmark::from_bytes("wrong.ll", "define nonsense")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidBenchmark);
}

#[test]
fn without_libllvm_pinned_code_is_still_not_inlined() {
    let source = "__attribute__((section(\".fast\"))) static int pinned(int n) { return n + 1; }\n\
        int caller(int n) { return pinned(n); }\n";
    let folder = Folder::new();
    let mut env = started(without_library(&folder), Benchmark::from_bytes("section.c", source));
    assert!(env.step("-sroa").unwrap().had_effect);
    if let Err(error) = env.step("-inline") {
        assert!(error.message().contains("libLLVM"), "{error}");
    }
    assert!(ir(&mut env).contains("@pinned("));
}

/// Bitcode that says that LLVM `major` wrote it, and then breaks off.
fn bitcode_of(folder: &Folder, major: u8) -> PathBuf {
    folder.write("future.c", "int f(void) { return 1; }");
    stdout(folder.tool("clang").args(["-emit-llvm", "-c", "future.c"]));
    let mut bytes = std::fs::read(folder.join("future.bc")).unwrap();
    // After `LLVM` come two digits of six bits each, from bit 158 on.
    let digits = u32::from(52 + major / 10) | u32::from(52 + major % 10) << 6;
    let word = u32::from_le_bytes(bytes[19..23].try_into().unwrap()) & !(0xfff << 6) | digits << 6;
    bytes[19..23].copy_from_slice(&word.to_le_bytes());
    folder.write("future.bc", &bytes[..400])
}

/// The message for `module` alone, and for it beside another file.
fn refusals(builder: EnvBuilder, folder: &Folder, module: &Path) -> [String; 2] {
    let name = module.file_name().unwrap().to_str().unwrap();
    let mut several = optgym::proto::bundle::Bundle::of_file(name, std::fs::read(module).unwrap());
    let other = optgym::proto::bundle::Bundle::of_file("other.c", "int other;");
    several.files.extend(other.files);
    several.units.extend(other.units);
    let mut env = builder.build().unwrap();
    [env.reset_to(folder.join(name)), env.reset_to(Benchmark::from_bundle("several", &several))].map(
        |refused| {
            let error = refused.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidBenchmark, "{error}");
            error.message().to_owned()
        },
    )
}

#[test]
fn ir_from_a_newer_llvm_names_it_and_says_that_none_here_can_read_it() {
    let folder = Folder::new();
    let text = "define void @f() fromthefuture { ret void }\n!0 = !{!\"clang version 47.0.1\"}\n";
    for module in [bitcode_of(&folder, 47), folder.write("future.ll", text)] {
        for message in refusals(llvm(), &folder, &module) {
            let parts = ["future.", "was written by LLVM 47.", "No LLVM that can is installed"];
            assert!(parts.iter().all(|part| message.contains(part)), "{message}");
        }
    }
    for message in refusals(llvm(), &folder, &bitcode_of(&folder, 17)) {
        assert!(!message.contains("was written by"), "damage is not blamed on an older LLVM: {message}");
    }
}

#[test]
#[ignore = "long"]
fn bitcode_from_a_newer_llvm_names_an_installed_one_that_reads_it() {
    let folder = Folder::new();
    folder.write("a.c", "char *next(char *text) { return text + 1; }\nint first(int *p) { return *p; }");
    folder.write("b.rs", "pub fn shout(text: &str) -> String { text.to_uppercase() }");
    let run = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        stdout(std::process::Command::new(words[0]).args(&words[1..]).current_dir(folder.path()))
    };
    run("clang-22 -O1 -emit-llvm -c a.c");
    run("rustc --crate-type=lib --emit=llvm-bc -Copt-level=1 b.rs");
    for module in ["a.bc", "b.bc"].map(|name| folder.join(name)) {
        for message in refusals(llvm().option("llvm", "19"), &folder, &module) {
            assert!(message.contains("was written by LLVM 22.") && message.contains("llvm=22"), "{message}");
        }
        started(llvm().option("llvm", "22"), module);
    }
}
