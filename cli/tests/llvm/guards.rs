//! Tiers, pins and the verifier. The `corners` suite shows that programs stay right; these show how.

use std::collections::BTreeSet;
use std::process::Command;

use optgym::proto::Hints;
use optgym::search::{Budget, Search};
use optgym::{Benchmark, CompilerEnv, Env, ErrorKind, LoadOptions};

use crate::support::*;

fn corner(name: &str) -> std::path::PathBuf {
    data("corners").join(name)
}

fn hints(env: &mut CompilerEnv, objective: &str) -> Hints {
    serde_json::from_str(&env.send_parameter(Hints::PARAMETER, objective).unwrap()).unwrap()
}

fn pass_names(pipeline: &str) -> BTreeSet<&str> {
    let names = pipeline.trim().split([',', '(', ')']).filter_map(|pass| pass.split('<').next());
    names.filter(|name| !name.is_empty()).collect()
}

#[test]
fn an_action_is_standard_just_if_opts_own_levels_run_its_passes() {
    let printed = stdout(tool("opt").args([
        "-passes=default<Oz>,default<O3>",
        "-print-pipeline-passes",
        "/dev/null",
        "-disable-output",
    ]));
    let mut stock = pass_names(&printed);
    // The levels and their parts are printed as what they hold, and loop passes bring these two with them.
    stock.extend(["default", "function-simplification", "scc-oz-module-inliner", "loop-simplify", "lcssa"]);
    let mut env = started(llvm(), Benchmark::from_bytes("a.c", TINY_PROGRAM));
    let experimental = hints(&mut env, "ObjectTextSizeBytes").experimental;
    for name in env.action_space().space.names().unwrap().to_vec() {
        env.reset().unwrap();
        env.step(name.as_str()).unwrap();
        let runs: Vec<Vec<String>> =
            serde_json::from_str(&env.send_parameter("llvm.get_opt_arguments", "").unwrap()).unwrap();
        let passes = pass_names(runs[0][0].strip_prefix("-passes=").unwrap());
        assert_eq!(experimental.contains(&name), !passes.is_subset(&stock), "{name}: {passes:?}");
    }
}

#[test]
fn only_a_search_for_instructions_merges_functions_unasked() {
    let body = "(int x) { return g(g(g(x) * 3 + 1) ^ 5) * g(x - 7) + g(x + 9); }\n";
    let source: String = (0..6).map(|at| format!("int f{at}{body}")).collect();
    let benchmark = Benchmark::from_bytes("twins.c", format!("int g(int);\n{source}"));
    let used = |objective: &str, experimental| {
        let mut search = Search::default();
        (search.objective, search.experimental) = (Some(objective.into()), experimental);
        search.budget = Budget::Steps(if objective == "IrInstructionCount" { 600 } else { 60 });
        search.run(&mut llvm().build().unwrap(), &benchmark, |_| {}).unwrap().experimental_actions
    };
    assert!(!used("IrInstructionCount", false).is_empty());
    assert!(!used("ObjectTextSizeBytes", true).is_empty());
    assert!(used("ObjectTextSizeBytes", false).is_empty());
}

#[test]
fn a_guarded_episode_equals_the_opt_engine_and_stock_tools() {
    let actions = [
        "-sroa@first",
        "-minsize",
        "-sroa",
        "-iroutliner",
        "-inline-75",
        "-partial-inliner",
        "-mergefunc",
        "-O3",
    ];
    for (name, pin) in [
        ("optnone-delay.c", "-force-attribute=delay:optnone"),
        ("own-address.c", "first,optgym-pin=first"),
        ("ram-function.c", "second:optnone"),
        ("wrapping-arithmetic.c", "wrapping:optnone"),
        ("gnu-inline.c", "-passes=always-inline"),
    ] {
        let folder = Folder::new();
        for file in [name, "corners.h"] {
            folder.write(file, std::fs::read(corner(file)).unwrap());
        }
        let [mut env, mut by_opt] =
            ["worker", "opt"].map(|engine| started(llvm().option("engine", engine), folder.join(name)));
        let counts = env.observe("FunctionInstructionCounts").unwrap().to_json();
        let some = counts.as_object().unwrap().keys().next().unwrap();
        let actions = actions.map(|action| action.replace("first", some));
        env.multistep(actions.clone()).unwrap();
        by_opt.multistep(actions).unwrap();
        assert_same_ir(&ir(&mut env), &ir(&mut by_opt), name);
        let commands: String = env.observe_as("Commands").unwrap();
        // Newer LLVMs outline less.
        assert!(commands.contains(pin) || pin.starts_with("wrapping") && llvm_major() > 19, "{commands}");
        stdout(Command::new("sh").args(["-ec", &commands]).current_dir(folder.path()));
        assert_same_ir(&ir(&mut env), &stdout(folder.tool("opt").args(["-S", "tuned.bc"])), &commands);
    }
}

#[test]
fn code_that_is_not_pinned_is_still_outlined_and_merged() {
    let body = "(int *a) { a[0] = a[1] * 3; a[2] = a[3] * 5; a[4] = a[5] * 7; a[6] = a[7] * 9; a[8] = a[9] * 11; }\n";
    let free: String = (0..4).map(|at| format!("void free{at}{body}")).collect();
    let source = format!("{free} __attribute__((section(\".boot\"))) void pinned{body}");
    for action in ["-iroutliner", "-mergefunc"] {
        let mut env = started(llvm(), Benchmark::from_bytes("a.c", source.clone()));
        env.step("-sroa").unwrap();
        let before = env.observe("FunctionInstructionCounts").unwrap().to_json();
        env.step(action).unwrap();
        let after = env.observe("FunctionInstructionCounts").unwrap().to_json();
        assert_eq!(after["pinned"], before["pinned"], "{action}");
        assert!(after["free3"].as_i64() < before["free3"].as_i64(), "{action}: {after}");
    }
}

#[test]
fn an_eager_inliner_leaves_a_function_in_its_section() {
    let source = "void g(int); __attribute__((section(\".ram\"))) void write_flash(int x) { g(x); g(x + 1); }\n\
        void update(int x) { write_flash(x); }\n";
    for action in ["-inline-75", "-O3", "-always-inline@write_flash"] {
        let mut env = started(llvm(), Benchmark::from_bytes("a.c", source));
        env.multistep(["-sroa", action]).unwrap();
        assert!(
            ir(&mut env).contains("call void @write_flash") && !ir(&mut env).contains("noinline"),
            "{action}"
        );
    }
    let mut raw = started(llvm().action_space("PassesAll"), Benchmark::from_bytes("a.c", source));
    raw.step("-always-inline@write_flash").unwrap();
    assert!(!ir(&mut raw).contains("call void @write_flash"));
}

#[test]
fn optnone_in_ir_is_the_authors_unless_the_level_was_zero() {
    let folder = Folder::new();
    folder.write("a.c", "__attribute__((optnone)) void delay(int n) { for (int i = 0; i < n; i++) {} }\n");
    for (level, is_kept) in [("-O0", false), ("-Oz", true)] {
        stdout(folder.tool("clang").args([level, "-emit-llvm", "-c", "a.c"]));
        let mut env = started(llvm(), folder.join("a.bc"));
        assert_eq!(env.step("-sroa").unwrap().had_effect, !is_kept, "{level}");
    }
}

#[test]
fn a_function_that_never_was_is_an_error_and_one_that_has_gone_is_not() {
    let mut env = started(llvm(), Benchmark::from_bytes("a.c", TINY_PROGRAM));
    for action in ["-gvn@mian", "-always-inline@mian", "-frame-pointer@main,mian", "-gvn@printf"] {
        let error = env.step(action).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.message().contains("main"), "{error}");
    }
    env.step("-Oz").unwrap();
    assert!(!ir(&mut env).contains("@square") && !env.step("-gvn@square").unwrap().had_effect);
}

#[test]
fn the_sizes_of_functions_leave_out_those_that_the_code_generator_makes() {
    let mut options = LoadOptions::default();
    options.target = Some("thumbv7em-none-eabi".into());
    let mut env = started(llvm(), Benchmark::load_with(corner("own-address.c"), &options).unwrap());
    let object: Vec<u8> = env.observe_as("Object").unwrap();
    assert!(String::from_utf8_lossy(&object).contains("OUTLINED_FUNCTION_"));
    let sizes = env.observe("FunctionTextSizes").unwrap().to_json().to_string();
    assert!(sizes.contains("first") && !sizes.contains("OUTLINED"), "{sizes}");
}

#[test]
fn a_well_tried_pass_that_breaks_delicate_code_fails_at_its_own_step() {
    let asm_goto = r#"define <2 x i32> @f(<2 x i32> %x) {
          %r = callbr <2 x i32> asm "", "=x,0,!i"(<2 x i32> %x) to label %next [label %other]
        next:
          %twice = add <2 x i32> %r, %r
          ret <2 x i32> %twice
        other:
          ret <2 x i32> %x
        }"#;
    let must_tail = "define i32 @f(i1 %again) {
          br i1 %again, label %call, label %done
        call:
          %r = musttail call i32 @f(i1 false)
          ret i32 %r
        done:
          ret i32 0
        }";
    for (module, pass) in [(asm_goto, "scalarizer"), (must_tail, "mergereturn")] {
        let mut env = started(llvm().action_space("Pipeline"), Benchmark::from_bytes("a.ll", module));
        let (before, error) = (ir(&mut env), env.step(format!("function({pass})").as_str()).unwrap_err());
        assert!(error.to_string().contains(pass) && error.to_string().contains("not valid"), "{error}");
        assert_eq!(ir(&mut env), before);
    }
}

#[test]
fn invalid_ir_earns_nothing_and_the_error_names_the_pass() {
    // The outliner makes a parameter of the argument that says whether a copy is volatile.
    let define = |(name, qualifier)| {
        format!(
            "void {name}(int *a, int *b, {qualifier} struct block *to, struct block *from) {{\n\
             a[0] = b[1] * 3; a[2] = b[3] * 5; a[4] = b[5] * 7; *to = *from; a[6] = b[7] * 9; a[8] = b[9] * 11; }}\n"
        )
    };
    let functions = [("f", ""), ("g", "volatile"), ("h", ""), ("i", "")].map(define).concat();
    let benchmark = Benchmark::from_bytes("a.c", format!("struct block {{ int v[16]; }};\n{functions}"));
    for engine in ["worker", "opt"] {
        let builder = llvm().option("engine", engine).reward("IrInstructionCount");
        let mut raw = started(builder.clone().action_space("Pipeline"), &benchmark);
        raw.step("function(sroa)").unwrap();
        let (before, error) = (ir(&mut raw), raw.step("iroutliner").unwrap_err());
        assert!(error.to_string().contains("iroutliner") && error.to_string().contains("immarg"), "{error}");
        assert_eq!(ir(&mut raw), before);
        assert!(raw.step("function(instcombine<no-verify-fixpoint>)").unwrap().reward > 0.0);

        let mut guarded = started(builder, &benchmark);
        guarded.step("-sroa").unwrap();
        assert!(guarded.step("-iroutliner").unwrap().reward > 0.0);
        assert!(ir(&mut guarded).contains("outlined_ir_func"));
    }
}

#[test]
fn the_scalarizer_never_leaves_instructions_after_an_invoke() {
    let text = "declare ptr @next()\ndeclare i32 @personality(...)\n\
        define void @f(<2 x i32> %v) personality ptr @personality {\n\
          %p = invoke ptr @next() to label %done unwind label %thrown\n\
        done:\n  store <2 x i32> %v, ptr %p\n  ret void\n\
        thrown:\n  %caught = landingpad { ptr, i32 } cleanup\n  resume { ptr, i32 } %caught\n}\n";
    let mut env = started(llvm(), Benchmark::from_bytes("a.ll", text));
    let before = ir(&mut env);
    // Newer LLVMs put them in the right place.
    match env.step("-scalarizer-memory") {
        Ok(_) => assert_eq!(ir(&mut env).matches("store i32").count(), 2),
        Err(error) => assert!(error.message().contains("scalarizer") && ir(&mut env) == before, "{error}"),
    }
}
