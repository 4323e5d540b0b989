//! A tuned object is the user's own compilation, or the unit is left alone with a notice.

mod support;

use std::process::Command;

use serde_json::json;
use support::*;

const RECIPE: &str = "optgym-recipe.toml";
/// A search whose one action drops the unwind tables: a sure gain, which shows in the object.
const SEARCH: [&str; 6] = [
    "search",
    "--objective=ObjectTextSizeBytes",
    "--option=action.bare=-passes=forceattrs,default<Oz> -force-remove-attribute=uwtable",
    "--only-actions=bare",
    "--steps=2",
    "-j1",
];
const MAIN: &str = "int printf(const char *, ...), get(int);\nint main(void) { printf(\"%d\", get(9)); }\n";
const CHECKED: &str =
    "int get(int i) {\n#ifdef CHECKED\n  if (i > 3) return -1;\n#endif\n  return i * i;\n}\n";

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// Runs a command that must succeed, and returns its standard error.
#[track_caller]
fn said(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", stderr(&output));
    stderr(&output)
}

fn project(source: &str) -> Folder {
    let folder = Folder::new();
    folder.write("a.c", source);
    folder.write("main.c", MAIN);
    folder
}

/// Compiles, searches and compiles again. It returns what the search said, and what the last compilation did.
#[track_caller]
fn tune(folder: &Folder, line: &str) -> (String, String) {
    said(folder.optgym(&["cc"]).args(words(line)).env("OPTGYM_COMMANDS", folder.join("db.json")));
    let searched = said(folder.optgym(&SEARCH).arg("db.json#a.c"));
    (searched, said(folder.optgym(&["cc", "-w"]).args(words(line))))
}

fn sections(folder: &Folder, object: &str) -> String {
    stdout(folder.tool("llvm-size").args(["-A", object]))
}

/// What the program prints with the tuned `a.o`.
#[track_caller]
fn tuned_output(folder: &Folder, line: &str) -> String {
    let (searched, compiled) = tune(folder, line);
    assert!(!searched.contains("notice") && compiled.is_empty(), "{line}: {searched}{compiled}");
    assert!(!sections(folder, "a.o").contains(".eh_frame"), "{line}: it was not tuned");
    stdout(folder.tool("clang").args(["main.c", "a.o", "-o", "program"]));
    stdout(&mut Command::new(folder.join("program")))
}

/// Checks that `line` gives clang's own object and a notice with `why`.
#[track_caller]
fn assert_left_alone(folder: &Folder, line: &str, why: &str) {
    stdout(folder.tool("clang").args(words(line)));
    let stock = std::fs::read(folder.join("a.o")).unwrap();
    let notice = said(folder.optgym(&["cc"]).args(words(line)));
    assert!(
        notice.contains("a.c is compiled without its recipe") && notice.contains(why),
        "{line}: {notice}"
    );
    assert!(std::fs::read(folder.join("a.o")).unwrap() == stock, "{line}");
}

#[test]
fn the_last_level_says_whether_there_is_fast_math() {
    let source = "volatile double zero;\nint get(int i) { double x = zero / zero; return x != x; }\n";
    for (levels, sees_nan) in [("-Ofast -O3", "1"), ("-O3 -Ofast", "0"), ("-Ofast -fno-fast-math", "1")] {
        assert_eq!(tuned_output(&project(source), &format!("{levels} -c a.c")), sees_nan, "{levels}");
    }
}

#[test]
fn the_code_sees_the_macros_of_the_builds_own_level() {
    let source =
        "#ifdef __OPTIMIZE_SIZE__\n#define N 1\n#else\n#define N 2\n#endif\nint get(int i) { return N; }\n";
    let folder = project(source);
    assert_eq!(tuned_output(&folder, "-O2 -c a.c"), "2");
    assert_left_alone(&folder, "-Os -c a.c", "a header or a macro");
}

#[test]
fn a_flags_value_does_not_swallow_the_next_flag() {
    for flags in [
        "-fdebug-compilation-dir . -DCHECKED",
        "-mthread-model posix -DCHECKED -MD -MQ a.c",
        "--std c99 --define-macro CHECKED --output a.o",
        "-Xclang -D -Xclang CHECKED",
    ] {
        assert_eq!(tuned_output(&project(CHECKED), &format!("-Oz {flags} -c a.c")), "-1", "{flags}");
    }
}

#[test]
fn the_macros_of_a_precompiled_header_count() {
    for (header, precompile, flags) in [
        ("#define CHECKED\n", "-Oz -o cfg.pch", "-Oz -include-pch cfg.pch"),
        ("#define CHECKED\n", "-O2 -o cfg.h.pch", "-O2 -include cfg.h"),
        ("struct once { int i; };\n", "-O2 -DCHECKED -o cfg.pch", "-O2 -include-pch cfg.pch"),
        ("struct once { int i; };\n", "-Os -include first.h -o cfg.pch", "-Os -include-pch cfg.pch"),
    ] {
        let folder = project(CHECKED);
        folder.write("cfg.h", header);
        folder.write("first.h", "#define CHECKED\n");
        stdout(folder.tool("clang").args(["-x", "c-header", "cfg.h"]).args(words(precompile)));
        assert_eq!(tuned_output(&folder, &format!("{flags} -c a.c")), "-1", "{precompile}");
    }
}

#[test]
fn under_cmake_a_file_with_a_precompiled_header_has_the_recipes_size() {
    let folder = project(CHECKED);
    folder.write("cfg.h", "#pragma once\nstruct once { int i; };\n#define CHECKED\n");
    folder.write("a.c", format!("#include \"cfg.h\"\n{CHECKED}"));
    let lists = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(a a.c)\n\
        target_precompile_headers(a PRIVATE cfg.h)\n";
    folder.write("CMakeLists.txt", lists);
    let cmake = |line| {
        let compiler = format!("{} cc", env!("CARGO_BIN_EXE_optgym"));
        said(Command::new("cmake").args(words(line)).env("CC", compiler).current_dir(folder.path()))
    };
    cmake("-B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_EXPORT_COMPILE_COMMANDS=ON");
    // The header is not yet precompiled the first time.
    for _twice in 0..2 {
        let best = folder.json(&[&SEARCH[..], &["build/compile_commands.json"]].concat())["best"].take();
        assert_eq!(cmake("--build build --clean-first"), "");
        assert_eq!(best, folder.text_size("build/CMakeFiles/a.dir/a.c.o"));
        assert!(!sections(&folder, "build/CMakeFiles/a.dir/a.c.o").contains(".eh_frame"));
    }
}

#[test]
fn a_debug_build_gets_clangs_own_object() {
    let folder = project(CHECKED);
    assert_eq!(tuned_output(&folder, "-O0 -Oz -c a.c"), "81");
    for (levels, why) in [("-g", "debug build"), ("-Oz -O0", "-O0"), ("-Og", "-Og"), ("--optimize=0", "-O0")]
    {
        assert_left_alone(&folder, &format!("{levels} -c a.c"), why);
    }
    let folder = project(CHECKED);
    let (searched, compiled) = tune(&folder, "-g -c a.c");
    assert!(searched.contains("debug build") && compiled.is_empty(), "{searched}{compiled}");
    assert!(!folder.read(RECIPE).contains("a.c"));
}

#[test]
fn a_flag_that_makes_another_product_leaves_the_unit_alone() {
    let folder = project(CHECKED);
    tuned_output(&folder, "-Oz -flto -fno-lto -c a.c");
    folder.write("lto.cfg", "-flto=thin\n");
    for (flags, why) in [
        ("-fembed-bitcode", "-fembed-bitcode"),
        ("-fprofile-instr-generate", "-fprofile-instr-generate"),
        ("-fsanitize=address", "-fsanitize"),
        ("-g -gsplit-dwarf", "-gsplit-dwarf"),
        ("-fstack-usage", "-fstack-usage"),
        ("-fsave-optimization-record", "-fsave-optimization-record"),
        ("--config=./lto.cfg", "-flto"),
        ("-save-temps", "-save-temps"),
        ("-fno-integrated-as", "-fno-integrated-as"),
    ] {
        assert_left_alone(&folder, &format!("-Oz {flags} -c a.c"), why);
    }
}

#[test]
fn a_search_records_nothing_for_a_unit_that_the_build_must_leave_alone() {
    for (flags, why) in [
        ("--coverage", "--coverage"),
        ("-fembed-bitcode", "-fembed-bitcode"),
        // No table names this one.
        ("-Xclang -fmerge-functions", "add the pass mergefunc"),
    ] {
        let folder = project(CHECKED);
        let (searched, compiled) = tune(&folder, &format!("-Oz {flags} -c a.c"));
        assert!(searched.contains("leave it alone") && searched.contains(why), "{flags}: {searched}");
        assert!(compiled.is_empty() && sections(&folder, "a.o").contains(".eh_frame"), "{flags}: {compiled}");
    }
}

#[test]
fn the_control_catches_a_compiler_that_does_more_than_its_driver_says() {
    let folder = project(CHECKED);
    tuned_output(&folder, "-Oz -c a.c");
    let clang = tool("clang").get_program().to_str().unwrap().to_owned();
    let script = format!(
        "#!/bin/sh\ncase $1 in -###|-dump*) ;; *) set -- -DCHECKED \"$@\" ;; esac\nexec {clang} \"$@\"\n"
    );
    folder.write("script", script);
    stdout(Command::new("install").args(["script", "sly-clang"]).current_dir(folder.path()));
    let notice = said(&mut folder.optgym(&["cc", "./sly-clang", "-Oz", "-c", "a.c"]));
    assert!(notice.contains("even with no tuning"), "{notice}");
    assert!(sections(&folder, "a.o").contains(".eh_frame"));
}

#[test]
fn the_assemblers_options_and_files_are_honoured() {
    let source = "asm(\".pushsection .rodata; blob: .incbin \\\"blob.bin\\\"; .popsection\");\n\
        extern const char blob[];\nint get(int i) { return blob[0]; }\n";
    let folder = project(source);
    folder.write("blob.bin", "A");
    assert_eq!(tuned_output(&folder, "-O2 -Wa,--noexecstack -c a.c"), "65");

    // LLVM does not search the assembler's folders when it writes bitcode.
    folder.write("data/blob.bin", "B");
    std::fs::remove_file(folder.join("blob.bin")).unwrap();
    assert_left_alone(&folder, "-O2 -Wa,-Idata -c a.c", "blob.bin");
    let (searched, _) = tune(&folder, "-O2 -Wa,-Idata -c a.c");
    assert!(searched.contains("leave it alone"), "{searched}");
}

#[test]
fn a_recorded_command_line_is_the_builds_own() {
    let folder = project(CHECKED);
    tuned_output(&folder, "-Os -frecord-command-line -c a.c");
    let recorded = stdout(folder.tool("llvm-readelf").args(["-p", ".GCC.command.line", "a.o"]));
    assert!(recorded.contains("-Os") && !recorded.contains("-###"), "{recorded}");
}

#[test]
fn a_command_that_compiles_several_files_and_links_gets_the_tuned_one() {
    let folder = project(CHECKED);
    let (_, compiled) = tune(&folder, "-Os -DCHECKED main.c a.c -o program");
    assert_eq!((&*compiled, &*stdout(&mut Command::new(folder.join("program")))), ("", "-1"));
    stdout(folder.tool("clang").args(words("-Os -DCHECKED main.c a.c -o stock")));
    assert!(folder.text_size("program") < folder.text_size("stock"));
}

#[test]
fn an_entry_is_validated_only_if_the_build_gets_the_object_that_ran() {
    for (value, is_validated) in [("\"fixed\"", true), ("__DATE__ __TIME__", false)] {
        let folder = project(&format!("int puts(const char *);\nint main(void) {{ puts({value}); }}\n"));
        folder.write(
            "db.json",
            json!([{"directory": ".", "file": "a.c", "command": "cc -Os -g -c a.c"}]).to_string(),
        );
        // A search compiles with a fixed date, and a build with today's.
        let searched = said(folder.optgym(&SEARCH).arg("db.json").env_remove("SOURCE_DATE_EPOCH"));
        assert!(folder.read(RECIPE).contains(&format!("validated = {is_validated}")), "{value}: {searched}");
        assert_eq!(searched.contains("the entry is not validated"), !is_validated, "{value}: {searched}");
    }
}
