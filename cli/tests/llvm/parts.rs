//! A module for each function, and the estimates that a search measures them by.

use optgym::proto::Part;
use optgym::{Benchmark, CompilerEnv, Env, LoadOptions, Query};
use serde_json::json;

use crate::support::*;

/// It has what a function cannot simply be cut away from: an alias, labels in a table, constants, and a constructor.
const AWKWARD: &str = "static const int primes[] = {2, 3, 5, 7};\n\
    static int counter;\n\
    __attribute__((constructor)) static void start(void) { counter = 1; }\n\
    int third(void) { int at = 2; return primes[at] + counter; }\n\
    int other_name(void) __attribute__((alias(\"third\")));\n\
    int through_alias(int x) { int y = x; return other_name() + y; }\n\
    int jump(int x) { static void *to[] = {&&a, &&b}; goto *to[x]; a: return third(); b: return jump(x / 2); }\n";

fn with_flags(folder: &Folder, target: Option<&str>, flags: &str) -> Benchmark {
    let mut options = LoadOptions::default();
    (options.target, options.flags) =
        (target.map(Into::into), flags.split_whitespace().map(Into::into).collect());
    let source = AWKWARD.lines().filter(|line| target.is_none() || !line.contains("goto"));
    Benchmark::load_with(folder.write("a.c", Vec::from_iter(source).join("\n")), &options).unwrap()
}

fn counts(env: &mut CompilerEnv) -> serde_json::Value {
    env.observe("FunctionInstructionCounts").unwrap().to_json()
}

#[test]
fn passes_do_to_a_function_alone_what_they_do_to_it_in_the_module() {
    let folder = Folder::new();
    let passes = ["-sroa", "-instcombine", "-gvn", "-simplifycfg-late"];
    let programs = ["json.c", "inventory.cpp"].map(|name| Benchmark::load(program(name)).unwrap());
    for benchmark in programs.into_iter().chain([with_flags(&folder, None, "-g")]) {
        let mut whole = started(llvm(), &benchmark);
        whole.step("-always-inline").unwrap();
        let (before, parts) = (counts(&mut whole), whole.observe("FunctionModules").unwrap());
        whole.step_with(passes, &Query::default()).unwrap();
        let (after, parts) = (counts(&mut whole), Part::from_list(parts).unwrap());
        assert_eq!(parts.len(), before.as_object().unwrap().len());
        let has_debug_calls = ir(&mut whole).contains("call void @llvm.dbg");
        for Part { name, size, contents, .. } in parts {
            let mut alone = started(llvm(), Benchmark::from_bytes("part.bc", contents));
            assert_eq!(counts(&mut alone), json!({&name: size}));
            assert!(!ir(&mut alone).contains("!dbg"));
            alone.step_with(passes, &Query::default()).unwrap();
            if !has_debug_calls {
                assert_eq!(
                    [json!(size), counts(&mut alone)[&name].take()],
                    [&before, &after].map(|all| all[&name].clone()),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn the_quick_and_the_estimated_size_are_stock_llvms_on_each_target_and_with_debug_information() {
    let folder = Folder::new();
    for target in [None, Some("thumbv7em-none-eabi"), Some("riscv32-unknown-elf"), Some("wasm32")] {
        let mut env = started(llvm(), with_flags(&folder, target, "-g"));
        env.step("-Oz").unwrap();
        let sizes = ["ObjectTextSizeQuick", "ObjectTextSizeEstimate", "ObjectTextSizeBytes"];
        let sizes = sizes.map(|name| env.observe(name).unwrap().to_json().to_string());
        let object = folder.write("a.o", Vec::<u8>::try_from(env.observe("Object").unwrap()).unwrap());
        let table = stdout(tool("llvm-size").arg(object));
        let stock = table.lines().nth(1).unwrap().split_whitespace().next().unwrap();
        assert_eq!(sizes, [stock; 3], "{target:?}");
    }
}

#[test]
fn only_the_code_generator_shows_a_need_for_memcpy() {
    let source = "struct big { int x[999]; }; int use(int);\n\
        static int half(int x) { return use(x / 2); }\n\
        int copy(struct big *to, struct big *from) { *to = *from; return half(4) + half(6); }\n";
    let mut env =
        started(llvm().option("target", "riscv32-unknown-elf"), Benchmark::from_bytes("a.c", source));
    let observed = ["UndefinedSymbolsQuick", "UndefinedSymbolsEstimate", "Callers"];
    let observed = observed.map(|name| env.observe(name).unwrap().to_json());
    assert_eq!(observed, [json!(["use"]), json!(["memcpy", "use"]), json!({"half": ["copy"]})]);
}
