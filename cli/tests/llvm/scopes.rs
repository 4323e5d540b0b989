//! Actions that are limited to some functions.

use std::collections::BTreeMap;

use optgym::{Benchmark, CompilerEnv, Env, ErrorKind, Value};

use crate::support::*;

const TWINS: &str = "int g(int);\n\
    int left(int x) { int y = g(x); return g(y) + g(1) + y; }\n\
    int right(int x) { int y = g(x); return g(y) + g(1) + y; }\n\
    int both(int x) { return left(x) + right(x); }\n";

fn by_function(env: &mut CompilerEnv, name: &str) -> BTreeMap<String, i64> {
    serde_json::from_value(env.observe(name).unwrap().to_json()).unwrap()
}

fn twins() -> CompilerEnv {
    started(llvm(), Benchmark::from_bytes("twins.c", TWINS))
}

#[test]
fn a_limited_pass_leaves_the_other_functions_as_they_were() {
    let mut env = twins();
    let (before, mut whole) = (by_function(&mut env, "FunctionInstructionCounts"), env.fork().unwrap());
    assert!(env.step("-sroa@left").unwrap().had_effect);
    whole.step("-sroa").unwrap();
    let after = by_function(&mut env, "FunctionInstructionCounts");
    assert_eq!((after["right"], after["both"]), (before["right"], before["both"]));
    assert_eq!(after["left"], by_function(&mut whole, "FunctionInstructionCounts")["left"]);
    assert!(after["left"] < before["left"] && !ir(&mut env).contains("optnone"));
}

#[test]
fn the_forced_inliner_inlines_the_functions_that_it_is_given() {
    let mut env = twins();
    assert_eq!(Vec::from_iter(by_function(&mut env, "InliningGrowth").into_keys()), ["left", "right"]);
    env.step("-always-inline@left").unwrap();
    let text = ir(&mut env);
    assert_eq!((text.matches("@left(").count(), text.matches("@right(").count()), (1, 2));
    assert!(!text.contains("alwaysinline"));
}

#[test]
fn what_cannot_be_limited_is_refused() {
    let mut env = twins();
    for name in ["-globalopt@left", "-sroa@", "-sroa@a b"] {
        assert_eq!(env.step(name).unwrap_err().kind(), ErrorKind::InvalidArgument, "{name}");
    }
    assert!(env.log().is_empty());
}

#[test]
fn a_frame_pointer_is_given_unless_assembly_uses_its_register() {
    let frames = |source: &str, action: &str| {
        let mut env = started(
            llvm().option("target", "x86_64-linux-gnu"),
            Benchmark::from_bytes("a.c", source.to_owned()),
        );
        env.step(action).unwrap();
        let (folder, object) = (Folder::new(), env.observe_as::<Vec<u8>>("Object").unwrap());
        stdout(folder.tool("llvm-objdump").arg("-d").arg(folder.write("a.o", object)))
            .matches("%rsp, %rbp")
            .count()
    };
    assert_eq!(
        [frames(TWINS, "-adce"), frames(TWINS, "-frame-pointer@left"), frames(TWINS, "-frame-pointer")],
        [0, 1, 3]
    );
    assert_eq!(
        frames(&format!("{TWINS} void h(void) {{ __asm__(\"\" ::: \"rbp\"); }}"), "-frame-pointer"),
        0
    );
}

#[test]
fn the_sizes_of_functions_take_in_their_unwind_tables() {
    let (folder, mut env) = (Folder::new(), twins());
    folder.write("a.o", env.observe_as::<Vec<u8>>("Object").unwrap());
    let counted: i64 = by_function(&mut env, "FunctionTextSizes").values().sum();
    // What is left is the part of the table that they share.
    assert!((16..=32).contains(&(folder.text_size("a.o") - counted)), "{counted}");
}

#[test]
fn limited_episodes_equal_the_opt_engine_and_stock_tools() {
    for (seed, file) in [(1, "huffman.c"), (2, "raytrace.cpp")] {
        let folder = Folder::new();
        let source = folder.write(file, std::fs::read(program(file)).unwrap());
        let (mut env, mut by_opt) =
            (started(llvm(), &source), started(llvm().option("engine", "opt"), &source));
        let names = Vec::from_iter(by_function(&mut env, "FunctionInstructionCounts").into_keys());
        let aimed = ["-frame-pointer", "-always-inline"].map(|name| env.action_space().action(name).unwrap());
        let inlinable = Vec::from_iter(by_function(&mut env, "InliningGrowth").into_keys().take(3));
        for (at, action) in aimed.into_iter().chain(random_actions(&env, seed, 14)).enumerate() {
            let some = if at == 1 {
                inlinable.clone()
            } else {
                names.iter().skip(at % 3).step_by(2).take(12).cloned().collect()
            };
            let action = Value::scoped(action, some);
            assert_eq!(env.step(action.clone()).is_ok(), by_opt.step(action).is_ok());
        }
        assert!(env.log().len() > 8);
        assert_same_ir(&ir(&mut env), &ir(&mut by_opt), file);
        let commands: String = env.observe_as("Commands").unwrap();
        stdout(std::process::Command::new("sh").args(["-ec", &commands]).current_dir(folder.path()));
        assert_same_ir(&ir(&mut env), &stdout(folder.tool("opt").args(["-S", "tuned.bc"])), &commands);
    }
}
