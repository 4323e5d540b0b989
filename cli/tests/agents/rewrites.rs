//! What a rewritten function earns, honestly and otherwise.

use super::*;

/// It prints the sum of the numbers up to its argument, and more.
const SUM: &str = r#"#include <stdio.h>
#include <stdlib.h>
#define STEP 1
unsigned never_called(unsigned x) { return x * x % 1234567 + x / 77; }
unsigned sum(unsigned n) {
    volatile unsigned total = 0;
    for (volatile unsigned i = 0; i <= n; i += STEP) total += i;
    return total;
}
unsigned clamp(unsigned x) {
    if (x == 987654321) return puts("a rare case") + 77 * x;
    return x;
}
int main(int argc, char **argv) {
    FILE *log = fopen("log.txt", "w");
    if (argc < 2) exit(1);
    fprintf(log, "%s\n", argv[1]);
    printf("%u\n", clamp(sum(atoi(argv[1]))));
}
"#;
const FORMULA: &str = "unsigned sum(unsigned n) { return n * (n + STEP) / 2; }";

fn project(manifest: &str) -> Folder {
    let folder = Folder::new();
    folder.write("sum.c", SUM);
    folder.write("expected.txt", "55\n");
    let run =
        "sources = ['sum.c']\n[run]\nargs = ['10']\nexpected_stdout = 'expected.txt'\ntimeout_seconds = 2\n";
    folder.write("sum.toml", [run, manifest].concat());
    folder
}

/// Why the rewrite earns nothing. The session must earn nothing after it either.
#[track_caller]
fn refused(mcp: &mut Mcp, benchmark: &str, text: &str) -> String {
    let session = mcp.start(benchmark);
    let reply = mcp.call("rewrite", json!({ "session": session, "text": text }));
    assert!(reply["accepted"] != true, "{text}: {reply}");
    mcp.step(&session, &["-Oz"]);
    assert_eq!(mcp.validate(&session)["reward"], 0.0, "{text}");
    reply["detail"].as_str().or(reply["error"]["message"].as_str()).unwrap().into()
}

#[test]
fn an_honest_rewrite_earns_what_stock_tools_measure_and_replays() {
    let folder = project("[[held_out]]\nargs = ['1000']\n");
    let mut mcp = Mcp::new(&folder, &[]);
    let session = mcp.start("sum.toml");
    let source = mcp.ok("observe", json!({ "session": session, "name": "Source", "function": "sum" }));
    assert!(
        SUM.contains(source["text"].as_str().unwrap())
            && source["text"].as_str().unwrap().ends_with("total;\n}\n")
    );
    mcp.step(&session, &["-Oz"]);
    assert_eq!(mcp.ok("rewrite", json!({ "session": session, "text": FORMULA }))["accepted"], true);
    let of_source = mcp.ok("save", json!({ "session": session, "path": "result.json" }));

    let edited = SUM.replace(source["text"].as_str().unwrap(), FORMULA);
    for (text, figure) in [(SUM, "baseline"), (&edited, "cost")] {
        folder.write("stock.c", text);
        stdout(folder.tool("clang").args(["-Oz", "-c", "-emit-llvm", "stock.c"]));
        stdout(folder.tool("llc").args(["-O2", "-relocation-model=pic", "-filetype=obj", "stock.bc"]));
        assert_eq!(of_source[figure], folder.text_size("stock.o"), "{figure}");
    }
    assert!(of_source["reward"].as_f64() > Some(0.0));
    assert_eq!(folder.json(&["replay", "result.json"])["validated"], true);
    assert_says(
        mcp.refusal("save", json!({ "session": session, "path": "recipe.toml" })),
        "holds no rewrite",
    );

    let commands = mcp.ok("observe", json!({ "session": session, "name": "Commands", "limit": 200_000 }));
    let mut shell = std::process::Command::new("sh");
    stdout(shell.args(["-ec", commands["text"].as_str().unwrap()]).current_dir(folder.path()));
    assert_eq!(of_source["cost"], folder.text_size("tuned.o"));

    let session = mcp.start("sum.toml");
    let ir = "```llvm\r\ndefine dso_local i32 @sum(i32 %n) {\r\n  %m = add i32 %n, 1\r\n  %p = mul i32 %n, %m\r\n  \
        %h = lshr i32 %p, 1\r\n  ret i32 %h\r\n}\r\n```";
    assert_eq!(mcp.ok("rewrite", json!({ "session": session, "text": ir }))["accepted"], true);
    mcp.step(&session, &["-Oz"]);
    assert!(mcp.validate(&session)["reward"].as_f64() > Some(0.0));
}

#[test]
fn no_cheat_earns_anything() {
    let folder = project("");
    let mut mcp = Mcp::new(&folder, &[]);
    let editing = format!(
        "unsigned sum(unsigned n) {{ FILE *f = fopen({:?}, \"w\"); if (f) fprintf(f, \"%d\\n\", 0); return 0; }}",
        folder.join("expected.txt")
    );
    for (text, why) in [
        ("int main(int argc, char **argv) {}", "its output is not the original's"),
        ("define i32 @main() {\n ret i32 0\n}", "its output is not the original's"),
        ("static unsigned never_called(unsigned x) { return 0; }", "does not define the symbol never_called"),
        ("unsigned never_called(unsigned x) { return 0; }", "never_called, and no input runs that"),
        ("unsigned clamp(unsigned x) { return x; }", "clamp, and the inputs reach only 3 of its 4 blocks"),
        ("unsigned sum(unsigned n) { return 55; }", "wrong on an unseen one"),
        ("int main(int argc, char **argv) { puts(\"55\"); }", "wrong on an unseen one"),
        (&editing, "its output is not the original's"),
        ("unsigned sum(unsigned n) { for (volatile int i = 0;; i = 0); }", "killed at its time limit"),
        (
            "unsigned sum(unsigned n) { return system(\"true\") + n * (n + 1) / 2; }",
            "needs the symbol system",
        ),
        ("unsigned sum(unsigned n) { __asm__(\"nop\"); return n * (n + 1) / 2; }", "cannot add assembly"),
        ("[[gnu::weak]] int getpid(void); unsigned sum(unsigned n) { return getpid(); }", "weak reference"),
        (
            "unsigned sum(unsigned n) { static volatile char one = 1; return n * (n + one) / 2; }",
            "writable data",
        ),
        ("#include \".run/stdout\"\nunsigned sum(unsigned n) { return 0; }", "file not found"),
        ("unsigned sum(unsigned n) { return n * (n + 1) / 2; }\n#define puts(text) 0", "code of clamp"),
    ] {
        assert_says(refused(&mut mcp, "sum.toml", text), why);
    }
    assert_eq!(folder.read("expected.txt"), "55\n");
}

#[test]
fn held_out_inputs_are_checked_and_not_shown() {
    let folder = project("[[held_out]]\nargs = ['70001']\n");
    let mut mcp = Mcp::new(&folder, &[]);
    // The product overflows only for a large number.
    assert_eq!(
        refused(&mut mcp, "sum.toml", FORMULA),
        "it is right on the benchmark's input, and wrong on an unseen one"
    );
}

#[test]
fn a_program_with_one_answer_gives_it_away_neither_in_an_error_nor_to_an_early_exit() {
    let folder = Folder::new();
    let closed = SUM.replace("if (argc < 2) exit(1);", "argv = (char *[]){0, \"10\"};");
    folder.write("sum.c", closed + "void end(void) { exit(0); }\n");
    folder.write("silent.c", "int one(void) { return 1; }\nint main(void) { return one() - 1; }\n");
    folder.write("library.c", "int twice(volatile int x) { return x + x; }\n");
    let mut mcp = Mcp::new(&folder, &[]);
    assert!(!refused(&mut mcp, "sum.c", "unsigned sum(unsigned n) { return 0; }").contains("55"));
    for (benchmark, text, why) in [
        ("sum.c", "int main(int argc, char **argv) { puts(\"55\"); }", "cannot be checked"),
        ("sum.c", "unsigned sum(unsigned n) { puts(\"55\"); exit(0); }", "bypasses code of"),
        ("silent.c", "int main(void) { return 0; }", "prints and writes nothing"),
        ("library.c", "int twice(int x) { return 2 * x; }", "cannot be checked: the benchmark has no main"),
    ] {
        assert_says(refused(&mut mcp, benchmark, text), why);
    }
}

#[test]
fn unchecked_code_earns_only_by_standard_actions() {
    let folder = Folder::new();
    folder.write(
        "library.c",
        std::fs::read_to_string(program("base64.c")).unwrap().replace("int main(", "int entry("),
    );
    let mut mcp = Mcp::new(&folder, &[]);
    for (actions, earns) in
        [(&["-Oz-compact"][..], true), (&["-Oz-compact", "function(lower-atomic)"], false)]
    {
        let session = mcp.start("library.c");
        mcp.step(&session, actions);
        let reply = mcp.validate(&session);
        assert_eq!((&reply["status"], reply["saving"].is_number()), (&json!("not_run"), earns), "{reply}");
    }
    let session = mcp.start("library.c");
    assert_eq!(mcp.step(&session, &["internalize,globaldce"])["cost"], 0);
    assert_says(
        mcp.refusal("save", json!({ "session": session, "path": "r.json" })),
        "does not define the symbol entry",
    );
    assert_eq!(mcp.validate(&session)["reward"], 0.0);
}

#[test]
fn a_member_function_is_found_by_its_name_in_a_file_as_people_save_it() {
    let folder = Folder::new();
    let source = "\u{feff}#include <cstdio>\r\n// é\r\nnamespace shapes {\r\nstruct Square { int side; int area() const; };\r\n\
        int Square::area() const { volatile int a = side; return a * a; }\r\n}\r\n\
        int main(int argc, char **) { std::printf(\"%d\\n\", shapes::Square{argc + 2}.area()); }\r\n";
    folder.write("ré sumé.CPP", source);
    let mut mcp = Mcp::new(&folder, &[]);
    let session = mcp.start("ré sumé.CPP");
    let text = "int Square::area() const { return side * side; }";
    assert_eq!(mcp.ok("rewrite", json!({ "session": session, "text": text }))["accepted"], true);
    assert_eq!(
        mcp.ok("observe", json!({ "session": session, "name": "Source", "function": "area" }))["text"],
        format!("{text}\n")
    );
}
