//! Users' own programs: flags, manifests, commands, compilation databases and folders.

mod support;

use std::process::Command;

use optgym::proto::bundle::Bundle;
use optgym::{Benchmark, Env, ErrorKind, LoadOptions, Value, Verdict};
use serde_json::json;
use support::*;

const MAIN: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include "x.h"
int main(int argc, char **argv) {
  FILE *in = argc == 3 ? fopen(argv[1], "r") : NULL;
  double x;
  if (!in || fscanf(in, "%lf", &x) != 1) abort();
  printf("%s %.1f\n", argv[2], scaled_root(x));
  return 0;
}
"#;
const HELPER: &str =
    "#include <math.h>\n#include <x.h>\ndouble scaled_root(double x) { return N * cbrt(x); }\n";
const MANIFEST: &str = r#"format_version = 1
sources = ["a.c", "b.c"]
flags = ["-DN=3", "-Iinc"]
libraries = ["m"]

[run]
args = ["data/in.txt", "two words"]
inputs = ["data"]
"#;
const COMMAND: &str = "ccache cc -O2 -flto -MD -DN=3 -Iinc a.c b.c -lm -o prog";
const ARGS: &str = "data/in.txt 'two words'";

fn project() -> Folder {
    let folder = Folder::new();
    folder.write("a.c", MAIN);
    folder.write("b.c", HELPER);
    folder.write("inc/x.h", "double scaled_root(double);\n");
    folder.write("data/in.txt", "27\n");
    folder.write("expected.txt", "two words 9.0\n");
    folder.write("prog.toml", MANIFEST);
    folder
}

fn within(folder: &Folder) -> LoadOptions {
    let mut options = LoadOptions::default();
    options.directory = Some(folder.path().into());
    options
}

fn load(folder: &Folder, name: &str) -> optgym::Result<Benchmark> {
    Benchmark::load_with(name, &within(folder))
}

fn bundle(benchmark: &Benchmark) -> Bundle {
    Bundle::decode(benchmark.program().contents().unwrap()).unwrap()
}

fn verdict_at_oz(benchmark: optgym::Result<Benchmark>) -> Verdict {
    let mut env = started(llvm(), benchmark.unwrap());
    env.step("-Oz").unwrap();
    env.observe_as("Validation").unwrap()
}

#[test]
fn flags_a_manifest_and_a_command_give_one_program_that_validates() {
    let folder = project();
    let digest = load(&folder, "prog.toml").unwrap().digest().to_string();
    let by_flags = ["a.c", "--source=b.c", "--flags=-DN=3 -Iinc", "--link-flags=-lm", "--args", ARGS];
    for way in [&["prog.toml"][..], &by_flags, &["--command", COMMAND, "--args", ARGS]] {
        let result = folder.json(&[&["search", "--steps=1", "--save=r.json"], way].concat());
        assert_eq!(
            (&result["validated"], &result["benchmark_digest"]),
            (&json!(true), &json!(digest)),
            "{result}"
        );
        let mut replay = folder.optgym(&["replay", "../r.json", "--json"]);
        let replayed: serde_json::Value = stdout(replay.current_dir(folder.join("inc"))).parse().unwrap();
        assert!(replayed["same_benchmark"] == true && replayed["validated"] == true, "{replayed}");
    }
    assert_eq!(load(&project(), "prog.toml").unwrap().digest().to_string(), digest, "in another folder");
}

#[test]
fn one_file_is_tuned_alone_and_the_output_is_what_was_expected() {
    let folder = project();
    folder.write("b.toml", format!("tune = 'b.c'\n{MANIFEST}expected_stdout = 'expected.txt'"));
    let alone = load(&folder, "b.toml");
    let text = ir(&mut started(llvm(), alone.clone().unwrap()));
    assert!(text.contains("@scaled_root") && !text.contains("@main"), "{text}");
    assert_eq!(verdict_at_oz(alone), Verdict::Passed);

    folder.write("expected.txt", "two words 6.0\n");
    assert_ne!(verdict_at_oz(load(&folder, "b.toml")), Verdict::Passed);
    let run = folder.json(&["run", "b.toml", "--tune=a.c", "--observe=Ir"]);
    assert!(!run["observations"]["Ir"].as_str().unwrap().contains("@cbrt"));
}

#[test]
fn standard_input_and_output_files_reach_the_program() {
    let folder = Folder::new();
    let source = r#"#include <stdio.h>
int main(int n, char **v) { double x = 0; scanf("%lf", &x); fprintf(fopen(v[1], "w"), "%f\n", x / 3); }"#;
    folder.write("p/a.c", source);
    folder.write("in.txt", "1");
    folder.write("p/golden.txt", "0.3333\n");
    let manifest = "sources = 'a.c'\n[run]\nargs = 'out/r.txt'\nstdin = '../in.txt'\n\
        expected_outputs = { 'out/r.txt' = 'golden.txt' }\n";
    folder.write("p/exact.toml", manifest);
    folder.write("p/near.toml", format!("{manifest}tolerance = 1e-3"));
    assert_eq!(verdict_at_oz(load(&folder, "p/near.toml")), Verdict::Passed);
    assert_ne!(verdict_at_oz(load(&folder, "p/exact.toml")), Verdict::Passed);
}

#[test]
fn each_language_gets_its_own_standard() {
    let folder = Folder::new();
    folder
        .write("a.c", "long cxx(void);\nint main(void) { return __STDC_VERSION__ == 199901 ? cxx() : -1; }");
    folder
        .write("b.cpp", "static_assert(__cplusplus == 201402, \"\");\nextern \"C\" long cxx() { return 0; }");
    folder.write("m.toml", "sources = ['a.c', 'b.cpp']\nflags = '-std=c99 -std=c++14'");
    assert!(ir(&mut started(llvm(), folder.join("m.toml"))).contains("call i64 @cxx"));
}

#[test]
fn a_file_that_an_argument_names_from_afar_goes_with_the_program() {
    let (folder, elsewhere) = (project(), Folder::new());
    let mut options = within(&folder);
    options.run.args = vec![elsewhere.write("n.txt", "8").to_str().unwrap().into(), "x".into()];
    let benchmark = Benchmark::load_with("prog.toml", &options);
    drop(elsewhere);
    assert_eq!(bundle(benchmark.as_ref().unwrap()).run.unwrap().args, ["n.txt", "x"]);
    assert_eq!(verdict_at_oz(benchmark), Verdict::Passed);
}

#[test]
fn own_objects_and_libraries_are_bundled() {
    let folder = project();
    folder.write("lib/link.rsp", "-Lstatic\r\n-lb\r\n");
    for line in [
        "cc -c -fPIC -DN=3 -Iinc b.c -o b.o",
        "gcc -c -flto -DN=3 -Iinc b.c -o slim.o && ar rcT thin.a b.o",
        "mkdir static shared && ar rc static/libb.a b.o",
        "cc -shared -Wl,-soname,libb.so.1 b.o -lm -o shared/libb.so.1 && ln -s libb.so.1 shared/libb.so",
    ] {
        stdout(Command::new("sh").args(["-c", line]).current_dir(folder.path()));
    }
    let mut options = within(&folder);
    options.run.args = vec!["data/in.txt".into(), "two words".into()];
    options.run.expected_stdout = Some("expected.txt".into());
    let benchmarks = [&["b.o"][..], &["static/libb.a"], &["@lib/link.rsp"], &["-L", "shared", "-lb"]]
        .map(|link| Benchmark::from_command(&[&["cc", "-Iinc", "a.c"], link, &["-lm"]].concat(), &options));
    for (file, cause) in [("slim.o", "without -flto"), ("thin.a", "thin archive")] {
        let error = Benchmark::from_command(&["cc", "a.c", file], &options).unwrap_err();
        assert!(error.message().contains(file) && error.message().contains(cause), "{error}");
    }
    drop(folder);
    for benchmark in benchmarks {
        let name = benchmark.as_ref().unwrap().name().to_owned();
        assert_eq!(verdict_at_oz(benchmark), Verdict::Passed, "{name}");
    }
}

/// In the forms of CMake, whose paths are absolute, and of Bear and Meson.
fn write_database(folder: &Folder) {
    let root = folder.path().display();
    let cmake = |flags: &str, file: &str, object: &str| {
        let command = format!("/usr/bin/cc {flags} -I{root}/inc -O3 -o {object} -c {root}/{file}");
        json!({ "directory": format!("{root}/build"), "command": command, "file": format!("{root}/{file}") })
    };
    let arguments =
        ["gcc", "-DN=5", "-I../inc", "-fconserve-stack", "-Werror", "-Wlogical-op", "-c", "../b.c"];
    let entries = json!([
        cmake(r#"-DN=3 -DNAME=\"a\""#, "b.c", "one/b.o"),
        cmake(r#"-DN=3 -DNAME=\"a\""#, "b.c", "two/b.o"),
        { "directory": ".", "arguments": arguments, "file": "../b.c", "output": "b.o" },
        cmake("", "a.c", "a.o"),
        cmake("", "start.S", "start.o"),
        cmake("-x c-header", "build/CMakeFiles/p.dir/cmake_pch.h.c", "cmake_pch.h.gch"),
    ]);
    folder.write("build/compile_commands.json", entries.to_string());
}

#[test]
fn a_compilation_database_has_a_benchmark_for_each_way_to_compile_a_file() {
    let folder = project();
    write_database(&folder);
    let database = "build/compile_commands.json";
    let names = ["a.c", "b.c", "b.c@2"].map(|member| format!("{database}#{member}"));
    assert_eq!(Benchmark::expand(database, &within(&folder)).unwrap(), names);
    assert!(bundle(&load(&folder, &names[1]).unwrap()).units[0].flags.contains(&r#"-DNAME="a""#.into()));
    for (name, factor) in [(&names[1], "double 3.0"), (&names[2], "double 5.0")] {
        assert!(ir(&mut started(llvm(), load(&folder, name).unwrap())).contains(factor), "{name}");
    }

    stdout(&mut folder.optgym(&["search", database, "--steps=1", "--save=r.json"]));
    let replayed = stdout(&mut folder.optgym(&["replay", "r.json", "--json"]));
    let replayed =
        replayed.lines().map(|line| line.parse::<serde_json::Value>().unwrap()["benchmark"].take());
    assert_eq!(replayed.collect::<Vec<_>>(), names);
    let refused = folder.optgym(&["run", database]).output().unwrap();
    assert!(refused.status.code() == Some(1) && stderr(&refused).contains(&names[0]), "{}", stderr(&refused));
}

#[test]
fn clang_takes_what_is_left_of_gccs_optimisation_flags() {
    let folder = project();
    let help = stdout(Command::new("gcc").args(["-Q", "--help=optimizers"]));
    let switches = help
        .lines()
        .filter(|line| line.ends_with("abled]"))
        .filter_map(|line| line.split_whitespace().next());
    let changes_meaning = ["-fwrapv-pointer", "-freg-struct-return", "-fhandle-exceptions"];
    let mut words = vec!["gcc", "-DN=3", "-Iinc", "b.c"];
    words.extend(
        switches
            .filter(|flag| flag.starts_with("-f") && !flag.contains('=') && !changes_meaning.contains(flag)),
    );
    assert!(words.len() > 150, "{help}");
    started(llvm(), Benchmark::from_command(&words, &within(&folder)).unwrap());

    let unknown = ["run", "--command", "gcc -DN=3 -Iinc -fplan9-extensions b.c"];
    assert!(stderr(&folder.optgym(&unknown).output().unwrap()).contains("-fplan9-extensions"));
    stdout(folder.optgym(&unknown).arg("--drop-flags=-fplan9*"));
}

#[test]
fn a_folder_or_a_dataset_stands_for_its_members() {
    let folder = project();
    for name in ["z/late.CPP", "z.ll", "m/early.c", ".git/hidden.c", "build/CMakeFiles/id.c", "notes.txt"] {
        folder.write(
            name,
            if name == "z.ll" { "define void @f() { ret void }" } else { "int f() { return 1; }" },
        );
    }
    folder.write("Cargo.toml", "[package]\nsources = 1\n");
    std::os::unix::fs::symlink("..", folder.join("m/loop")).unwrap();
    let names = Benchmark::expand(".", &within(&folder)).unwrap();
    assert_eq!(names, ["./m/early.c", "./prog.toml", "./z/late.CPP", "./z.ll"]);

    folder.write("m/broken.c", "int f( {");
    let searched = folder.optgym(&["search", "m", "z/", "--steps=1", "--json"]).output().unwrap();
    assert!(searched.status.code() == Some(1) && stderr(&searched).contains("broken.c"));
    assert_eq!(String::from_utf8_lossy(&searched.stdout).lines().count(), 2);

    let members = Benchmark::expand("benchmark://builtin-v0", &LoadOptions::default()).unwrap();
    assert!(members.len() >= 16 && members.contains(&"builtin-v0/json".into()));
    for (set, cause) in [("builtin-v0", "is a dataset"), ("z", "z/late.CPP"), ("inc", "holds no C")] {
        let error = load(&folder, set).unwrap_err();
        assert!(error.message().contains(cause), "{set}: {error}");
    }
}

#[test]
fn freestanding_code_has_the_size_that_stock_tools_give_and_no_run_time() {
    let folder = Folder::new();
    let source = "#include <stdint.h>\nuint32_t crc(const uint8_t *p, int n) {\n  uint32_t c = ~0u;\n\
        while (n--) { c ^= *p++; for (int k = 0; k < 8; k++) c = c >> 1 ^ (c & 1) * POLY; }\n  return ~c;\n}\n";
    folder.write("crc.c", source);
    for (target, cpu) in
        [("riscv32-unknown-elf", "-march=rv32imc"), ("thumbv7m-none-eabi", "-mcpu=cortex-m3")]
    {
        let flags = ["-ffreestanding", "-DPOLY=0xedb88320u", cpu];
        let manifest = format!("sources = ['crc.c']\ntarget = '{target}'\nflags = {flags:?}\n");
        let mut env = started(llvm(), folder.write("crc.toml", manifest));
        env.step("-Oz").unwrap();

        let mut clang = folder.tool("clang");
        clang.args(flags).args(["-target", target, "-Oz", "-Xclang", "-disable-llvm-passes", "-emit-llvm"]);
        stdout(clang.args(["-c", "crc.c"]));
        stdout(folder.tool("opt").args(["-passes=default<Oz>", "crc.bc", "-o", "oz.bc"]));
        stdout(folder.tool("llc").args(["-O2", "-relocation-model=pic", "-filetype=obj", "oz.bc"]));
        assert_eq!(env.observe_as("ObjectTextSizeBytes"), Ok(folder.text_size("oz.o")), "{target}");

        let runtime = env.observe("Runtime").map_err(|error| error.kind());
        assert!(matches!(runtime, Ok(Value::None) | Err(ErrorKind::Unsupported)), "{runtime:?}");
        assert!(matches!(env.observe_as("Validation"), Ok(Verdict::NotRun(_))));
    }
}

#[test]
fn the_way_a_manifest_was_written_makes_no_difference() {
    let folder = project();
    let expected = load(&folder, "prog.toml").unwrap().digest();
    let utf16 = format!("\u{feff}{MANIFEST}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = "sources = ['.\\a.c', 'inc\\..\\b.c']\nflags = '-DN=3 -I.\\inc -lm'\n\
        run = { args = ['data\\in.txt', 'two words'] }";
    for (name, contents) in [
        ("crlf.toml", format!("\u{feff}{}", MANIFEST.replace('\n', "\r\n")).into_bytes()),
        ("accents.TOML", format!("# café\n{MANIFEST}").into_bytes()),
        ("wide #1.toml", utf16),
        ("windows.toml", windows.into()),
        ("wildcards.toml", MANIFEST.replace(r#""a.c", "b.c""#, r#""*.c", "a.c""#).into()),
    ] {
        folder.write(name, contents);
        assert_eq!(load(&folder, name).map(|benchmark| benchmark.digest()), Ok(expected), "{name}");
    }
}

#[test]
fn text_that_is_not_valid_is_refused_with_its_file_and_line() {
    let folder = project();
    for (name, contents, cause) in [
        ("latin1.toml", [b"\n# caf\xe9\n", MANIFEST.as_bytes()].concat(), "line 2 is not valid UTF-8"),
        ("half.toml", b"\xff\xfe\n\0\n\0\0\xd8\n\0".into(), "line 3 is not valid UTF-16"),
    ] {
        folder.write(name, contents);
        let error = load(&folder, name).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
    // A folder still lists the manifest, so that its fault is reported and not passed over.
    let members = Benchmark::expand(folder.path(), &Default::default()).unwrap();
    assert!(members.iter().any(|member| member.ends_with("latin1.toml")), "{members:?}");
}

#[test]
fn a_bad_description_gives_its_file_and_the_cause() {
    let folder = project();
    folder.write("other/in.txt", "");
    folder.write("loop.rsp", "@loop.rsp");
    let entry = |more: &str| format!(r#"[{{"directory": ".", "file": "a.c"{more}}}]"#);
    for (name, contents, cause) in [
        ("m.toml", "", "needs its files"),
        ("m.toml", "sources = ['a.c']\n\nflag = []", "line 3: unknown field `flag`"),
        ("m.toml", "sources = ['a.c']\n[run]\nargv = []", "line 3: unknown field `argv`"),
        ("m.toml", "sources = ['a.c'", "line 1"),
        ("m.toml", "sources = 3", "a string or a list"),
        ("m.toml", "format_version = 2\nnew = 1", "has format 2"),
        ("m.toml", "sources = ['gone.c']", "gone.c: no such file"),
        ("m.toml", "sources = ['*.cpp']", "no file matches"),
        ("m.toml", r#"sources = ["src\a.c"]"#, "single quotes"),
        ("m.toml", r#"sources = ["src\new.c"]"#, "backslash"),
        ("m.toml", "sources = ['a.c']\ntune = ['b.c']", "cannot tune b.c"),
        ("m.toml", "sources = ['a.c']\nflags = 'b.c'", "list it as a source"),
        ("m.toml", "sources = ['a.c']\nflags = '@loop.rsp'", "response files"),
        ("m.toml", "sources = ['a.c']\nlibraries = ['libgone.a']", "libgone.a: no such file"),
        ("m.toml", "sources = ['a.c']\nprofile = 'fast'", "`size` or `speed`"),
        ("m.toml", "sources = ['a.c']\nrun.tolerance = nan", "tolerance"),
        ("m.toml", "sources = ['a.c']\nrun.timeout_seconds = 0", "timeout"),
        ("m.toml", "sources = ['a.c']\nrun.stdin = 'data'", "not a file"),
        (
            "inc/m.toml",
            "sources = '../a.c'\nrun.inputs = ['../data/in.txt', '../other/in.txt']",
            "both be in.txt",
        ),
        ("c.json", "[]", "no entry"),
        ("c.json", "{}", "not a compilation database"),
        ("c.json", &entry("")[..20], "line 1"),
        ("c.json#a.c", &entry(""), "neither command nor arguments"),
        ("c.json#a.c", &entry(r#", "command": "cc 'a.c""#), "quote"),
        ("c.json#a.c@2", &entry(r#", "command": "cc a.c""#), "only 1"),
        ("c.json#x.c", &entry(""), "the choices are a.c"),
    ] {
        let file = name.split('#').next().unwrap();
        folder.write(file, contents);
        let error = load(&folder, name).expect_err(contents).to_string();
        assert!(error.contains(file) && error.contains(cause), "{contents}: {error}");
    }
}
