//! What "validated" promises: the object keeps its contract, it is the one that ships, and its code ran.

use std::process::Command;

use optgym::{Benchmark, CompilerEnv, Env, LoadOptions, Verdict};

use crate::support::scripts::script;
use crate::support::*;

const LIBRARY: &str = "int triple(int x) { return 3 * x; }\n";
const CALLER: &str = "int triple(int); int main(int argc, char **argv) { return triple(argc) != 3; }\n";

/// `tuned`, with `main` as the rest of its program.
fn program_of(
    folder: &Folder,
    name: &str,
    tuned: &str,
    main: &str,
    change: impl FnOnce(&mut LoadOptions),
) -> Benchmark {
    let mut options = LoadOptions::default();
    let (path, main) = (folder.write(name, tuned), folder.write(&format!("main-{name}"), main));
    (options.sources, options.tune) =
        (vec![main.to_str().unwrap().into()], vec![path.to_str().unwrap().into()]);
    change(&mut options);
    Benchmark::load_with(path, &options).unwrap()
}

fn verdict_after_oz(env: &mut CompilerEnv) -> Verdict {
    env.step("-Oz").unwrap();
    env.validate().unwrap()
}

#[test]
fn a_program_that_never_runs_the_tuned_code_validates_nothing() {
    let (folder, idle) = (Folder::new(), "int main(void) { return 0; }\n");
    let initialised = format!(
        "extern \"C\" int puts(const char *); static int said = puts(\"hello\");\n\
         inline int shared() {{ return 0; }} int (*kept)() = shared; {LIBRARY}"
    );
    let sharing =
        "inline int shared() { return 0; } int (*volatile own)() = shared; int main() { return own(); }\n";
    for (name, tuned, main, is_run) in [
        ("a.c", LIBRARY, CALLER, true),
        ("b.c", LIBRARY, idle, false),
        ("c.cpp", &initialised, CALLER, true),
        ("d.cpp", &initialised, sharing, false),
        ("e.c", &format!("__attribute__((weak)) {LIBRARY}"), &format!("{LIBRARY}{CALLER}"), false),
    ] {
        let debug = |options: &mut LoadOptions| options.flags.push("-g".into());
        let verdict = verdict_after_oz(&mut started(llvm(), program_of(&folder, name, tuned, main, debug)));
        let is_excused =
            matches!(&verdict, Verdict::NotRun(why) if why.contains("never runs the tuned code"));
        assert!(if is_run { verdict == Verdict::Passed } else { is_excused }, "{name}: {verdict:?}");
    }
}

#[test]
fn the_object_that_is_validated_is_the_one_that_ships() {
    // Only the code generator is told of this flag, and its objects link only with others that had it.
    let emulated = |options: &mut LoadOptions| options.flags.push("-femulated-tls".into());
    let (tuned, main) = (
        "extern __thread int n; int triple(int x) { return n * x; }",
        format!("__thread int n = 3; {CALLER}"),
    );
    let folder = Folder::new();
    let benchmark = program_of(&folder, "a.c", tuned, &main, emulated);
    assert_eq!(
        verdict_after_oz(&mut started(llvm().option("codegen", "build"), &benchmark)),
        Verdict::Passed
    );
    assert_ne!(verdict_after_oz(&mut started(llvm(), &benchmark)), Verdict::Passed);
}

#[test]
fn an_object_that_has_lost_a_symbol_fails_though_nothing_can_run() {
    for target in ["x86_64-linux-gnu", "thumbv7em-none-eabi", "wasm32"] {
        let builder = llvm().option("target", target).option("action.hide", "internalize");
        let mut env = started(builder, Benchmark::from_bytes("a.c", LIBRARY));
        assert!(matches!(verdict_after_oz(&mut env), Verdict::NotRun(_)));
        assert_eq!(Verdict::try_from(env.observe("Contract").unwrap()).unwrap(), Verdict::Passed);
        env.step("hide").unwrap();
        assert_eq!(env.validate().unwrap(), Verdict::Failed("it does not define the symbol triple".into()));
    }
}

#[test]
fn no_best_needs_a_symbol_that_the_stock_object_does_not() {
    // C99 gives this function no definition here, so calling it is smaller, and does not link.
    let source = "inline int mix(int a, int b) { return a * 3 + b; }\n\
        void absent(void); static int never(void) { return 0; }\n\
        int f(int x) { if (never()) absent(); return mix(x, x) + mix(x, 2); }\n";
    let folder = Folder::new();
    let mut env = started(llvm(), folder.write("a.c", source));
    for name in ["NewSymbols", "NewSymbolsQuick"] {
        let needed = std::collections::BTreeSet::from_iter(env.observe_as::<Vec<String>>(name).unwrap());
        assert_eq!(Vec::from_iter(needed), ["absent", "mix"]);
    }
    for objective in ["IrInstructionCount", "ObjectTextSizeBytes"] {
        stdout(&mut folder.optgym(&["search", "a.c", "--objective", objective, "--steps=30", "-o", "a.o"]));
        assert_eq!(stdout(folder.tool("llvm-nm").args(["-u", "a.o"])), "");
    }
}

#[test]
fn a_program_that_links_only_when_optimised_is_validated_against_the_stock_build() {
    let (folder, tuned) =
        (Folder::new(), "inline int thrice(int x) { return 3 * x; } int triple(int x) { return thrice(x); }");
    let mut env = started(llvm(), program_of(&folder, "a.c", tuned, CALLER, |_| {}));
    env.step("-sroa").unwrap();
    assert!(matches!(env.validate().unwrap(), Verdict::Failed(why) if why.contains("thrice")));
    assert_eq!(verdict_after_oz(&mut env), Verdict::Passed);
}

#[test]
fn a_linker_that_is_killed_once_says_nothing_about_the_program() {
    // The links are those of the reference, the candidate and the control.
    for fatal in 1..=3 {
        let folder = Folder::new();
        let count = folder.join("count").display().to_string();
        let body =
            format!("echo >> '{count}'\n[ $(wc -l < '{count}') = {fatal} ] && kill -KILL $$\nexec ld \"$@\"");
        let flag = format!("--ld-path={}", script(folder.path(), "linker", &body).display());
        let benchmark = program_of(&folder, "a.c", LIBRARY, CALLER, |options| options.link_flags.push(flag));
        assert_eq!(verdict_after_oz(&mut started(llvm(), benchmark)), Verdict::Passed, "link {fatal}");
        assert_eq!(folder.read("count").len(), 4);
    }
}

#[test]
fn bitcode_that_is_not_position_independent_links() {
    let folder = Folder::new();
    folder.write("a.c", "#include <stdio.h>\nint main(void) { int (*volatile say)(const char *) = puts; say(\"a\"); fputs(\"b\", stdout); }");
    stdout(folder.tool("clang").args(["-O1", "-fno-pic", "-emit-llvm", "-c", "a.c"]));
    assert_eq!(verdict_after_oz(&mut started(llvm(), folder.join("a.bc"))), Verdict::Passed);
}

#[test]
fn files_that_assembly_takes_in_reach_the_object() {
    let folder = Folder::new();
    folder.write("src/outer.txt", "first edition\0");
    folder.write("data/inner.txt", "second edition\0");
    let source = "int puts(const char *); extern const char outer[], inner[];\n\
        __asm__(\".pushsection .rodata\\nouter: .incbin \\\"outer.txt\\\"\\n.popsection\");\n\
        int main(void) {\n\
          __asm__(\".pushsection .rodata\\ninner: .incbin \\\"inner.txt\\\"\\n.popsection\");\n\
          return puts(outer) < 0 || puts(inner) < 0;\n\
        }\n";
    let mut options = LoadOptions::default();
    options.flags = vec![format!("-I{}", folder.join("data").display())];
    let benchmark = Benchmark::load_with(folder.write("src/a.c", source), &options).unwrap();
    for (key, value) in [("codegen", "llc"), ("codegen", "build"), ("engine", "opt")] {
        let mut env = started(llvm().option(key, value), &benchmark);
        assert_eq!(verdict_after_oz(&mut env), Verdict::Passed, "{value}");
        let object: Vec<u8> = env.observe_as("Object").unwrap();
        assert_eq!(String::from_utf8_lossy(&object).matches(" edition").count(), 2);
        let commands: String = env.observe_as("Commands").unwrap();
        stdout(Command::new("sh").args(["-ec", &commands]).current_dir(folder.path()));
        assert!(std::fs::read(folder.join("tuned.o")).unwrap() == object, "{commands}");
    }
}
