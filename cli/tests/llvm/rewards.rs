//! Baselines and rewards, against stock `opt`, `llc` and `llvm-size`.

use optgym::{Benchmark, Env, Query};

use crate::support::*;

/// Counts instructions in printed IR: the lines of function bodies that are indented by exactly two spaces.
fn count_instructions(ir: &str) -> i64 {
    ir.lines()
        .filter(|line| line.starts_with("  ") && !line.starts_with("   ") && !line.starts_with("  ]"))
        .count() as i64
}

#[test]
fn baselines_equal_the_stock_compiler() {
    for file in ["json.c", "nbody.c", "inventory.cpp"] {
        let (folder, mut env) = (Folder::new(), started(llvm(), program(file)));
        stdout(
            folder
                .tool("clang")
                .args(["-Oz", "-Xclang", "-disable-llvm-passes", "-emit-llvm", "-S", "-o", "in.ll"])
                .arg(program(file)),
        );
        for (level, passes) in [("O0", "no-op-module"), ("O3", "default<O3>"), ("Oz", "default<Oz>")] {
            stdout(folder.tool("opt").args(["-S", "in.ll", "-o", "out.ll", "-passes", passes]));
            stdout(folder.tool("llc").args([
                "-O2",
                "-relocation-model=pic",
                "-filetype=obj",
                "out.ll",
                "-o",
                "out.o",
            ]));
            let ours = ["IrInstructionCount", "ObjectTextSize"]
                .map(|stem| env.observe_as::<i64>(&format!("{stem}{level}")).unwrap());
            assert_eq!(
                ours,
                [count_instructions(&folder.read("out.ll")), folder.text_size("out.o")],
                "{file} {level}"
            );
        }
    }
}

#[test]
fn the_oz_action_alone_scores_exactly_one() {
    for engine in ["worker", "opt"] {
        let mut env =
            started(llvm().option("engine", engine).reward("IrInstructionCountOz"), "builtin-v0/huffman");
        let query = ["ObjectTextSizeOz", "ObjectTextSizeOzRatio", "IrInstructionCountOzSaving"]
            .into_iter()
            .fold(Query::default(), Query::reward);
        let step = env.step_with(["-Oz"], &query).unwrap();
        assert_eq!(
            (step.reward, step.rewards, step.baseline_gains_nothing),
            (1.0, vec![1.0, 1.0, 0.0], false)
        );
        assert_eq!(env.reward("IrInstructionCountOz").unwrap(), 0.0, "a reward is reported once");
    }
}

#[test]
fn a_program_that_oz_does_not_shrink_gets_a_bounded_reward_and_a_flag() {
    let minimal = "define i32 @f(i32 %a, i32 %b, i1 %c) {\n%s = add i32 %a, %b\nbr i1 %c, label %call, label %end\n\
        call:\ncall void @g()\nbr label %end\nend:\nret i32 %s\n}\ndeclare void @g()\n";
    let mut env =
        started(llvm().reward("IrInstructionCountOz"), Benchmark::from_bytes("minimal.ll", minimal));
    let step = env.step("-reg2mem").unwrap();
    let score = env.score("IrInstructionCountOz").unwrap();
    assert_eq!((score.initial, score.baseline), (5.0, Some(5.0)));
    assert!(step.baseline_gains_nothing && score.current > 5.0);
    assert_eq!(step.reward, (5.0 - score.current) / 5.0);
}

#[test]
fn text_size_equals_llc_for_other_targets() {
    let source = "static const int table[] = {3, 1, 4, 1, 5};\n\
        int sum(int n) { int s = 0; for (int i = 0; i < n; i++) s += table[i % 5] * i; return s; }\n";
    for target in [
        "riscv32-unknown-elf",
        "thumbv7m-none-eabi",
        "aarch64-linux-gnu",
        "arm64-apple-macosx",
        "x86_64-pc-windows-msvc",
    ] {
        let (folder, mut env) =
            (Folder::new(), started(llvm().option("target", target), Benchmark::from_bytes("sum.c", source)));
        env.multistep(["-sroa", "-instcombine"]).unwrap();
        folder.write("out.bc", env.observe_as::<Vec<u8>>("Bitcode").unwrap());
        stdout(folder.tool("llc").args([
            "-O2",
            "-relocation-model=pic",
            "-filetype=obj",
            "out.bc",
            "-o",
            "out.o",
        ]));
        assert!(ir(&mut env).contains(&format!("target triple = \"{}", &target[..5])), "{target}");
        assert_eq!(
            env.observe_as::<i64>("ObjectTextSizeBytes").unwrap(),
            folder.text_size("out.o"),
            "{target}"
        );
    }
}
