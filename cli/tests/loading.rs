//! What a user's own compiler accepts loads as the same program, or the error names what cannot be done.

mod support;

use std::os::unix::fs::symlink;
use std::process::Command;

use optgym::{Benchmark, Env, LoadOptions, Verdict};
use serde_json::json;
use support::*;

const DATABASE: &str = "compile_commands.json";

fn within(folder: &Folder) -> LoadOptions {
    let mut options = LoadOptions::default();
    options.directory = Some(folder.path().into());
    options
}

fn shell(folder: &Folder, line: &str) -> String {
    stdout(Command::new("sh").args(["-c", line]).current_dir(folder.path()))
}

/// Loads a command that its own compiler accepts.
#[track_caller]
fn load(folder: &Folder, line: &str) -> optgym::Result<Benchmark> {
    shell(folder, line);
    Benchmark::load_with(format!("command:{line}"), &within(folder))
}

/// The IR of a benchmark whose files have gone, as they have for a server.
fn ir_without(folder: Folder, benchmark: Benchmark) -> String {
    drop(folder);
    ir(&mut started(llvm(), benchmark))
}

#[test]
fn mesons_precompiled_header_is_found_before_and_after_the_build() {
    for compiler in ["gcc", tool("clang").get_program().to_str().unwrap()] {
        let folder = Folder::new();
        folder.write("pch/common.h", "#define N 4711\n");
        folder.write("a.c", "int n = N;\n");
        folder.write("meson.build", "project('p', 'c')\nstatic_library('a', 'a.c', c_pch: 'pch/common.h')\n");
        for step in [&format!("CC={compiler} meson setup build"), "ninja -C build"] {
            shell(&folder, step);
            let names = Benchmark::expand(format!("build/{DATABASE}"), &within(&folder)).unwrap();
            let [name] = &names[..] else { panic!("{names:?}") };
            let benchmark = Benchmark::load_with(name, &within(&folder)).unwrap();
            assert!(ir(&mut started(llvm(), benchmark)).contains("i32 4711"), "{compiler}: {step}");
        }
    }
}

#[test]
fn gccs_precompiled_header_needs_its_text() {
    let folder = Folder::new();
    folder.write("common.h", "#define N 4711\n");
    folder.write("a.c", "#include \"common.h\"\nint n = N;\n");
    shell(&folder, "gcc common.h");
    let beside = load(&folder, "gcc -include common.h -c a.c").unwrap();
    std::fs::remove_file(folder.join("common.h")).unwrap();
    let error = load(&folder, "gcc -c a.c").unwrap_err();
    assert!(error.message().contains("only as the precompiled header"), "{error}");
    assert!(ir_without(folder, beside).contains("i32 4711"));
}

#[test]
fn a_cross_gccs_library_types_and_enums_are_those_that_clang_gets() {
    let folder = Folder::new();
    let source = "#include <inttypes.h>\n#include <newlib.h>\n#include <string.h>\nenum e { A };\n\
        _Static_assert(sizeof(enum e) == ENUM && sizeof(int_fast8_t) == 4 && sizeof(__fp16) == 2, \"\");\n\
        _Static_assert(_Generic((uint32_t)0, unsigned long: 1) && _Generic(INT32_C(1), long: 1), \"\");\n\
        #ifndef _WANT_REENT_SMALL\n#error not newlib-nano\n#endif\n\
        void blink(uint32_t *state, const char *pattern) { *state ^= strlen(pattern); }\n";
    folder.write("a.c", source);
    // A toolchain's `cc` does not say in its name what it is for.
    folder.write("script", "#!/bin/sh\nexec arm-none-eabi-gcc \"$@\"\n");
    shell(&folder, "install script cc");
    for (compiler, flags) in [("arm-none-eabi-gcc", "-DENUM=1"), ("./cc", "-DENUM=4 -fno-short-enums")] {
        let line = format!(
            "{compiler} -Os -mcpu=cortex-m4 -mthumb -mfp16-format=ieee --specs=nano.specs {flags} -c a.c"
        );
        let benchmark = load(&folder, &line).unwrap();
        assert!(
            benchmark.notices().concat().contains("without -mfp16-format=ieee"),
            "{:?}",
            benchmark.notices()
        );
        let mut env = started(llvm(), benchmark);
        assert!(
            ir(&mut env).contains("thumbv7em") && env.observe_as::<i64>("ObjectTextSizeBytes").unwrap() > 0
        );
    }
    // This one changes what the program computes.
    let other =
        load(&folder, "arm-none-eabi-gcc -mfp16-format=alternative -specs=nano.specs -DENUM=1 -c a.c");
    let error = llvm().build().unwrap().reset_to(other.unwrap()).unwrap_err();
    assert!(error.to_string().contains("-mfp16-format=alternative"), "{error}");
}

#[test]
fn a_path_that_goes_up_from_a_link_leads_where_it_does_on_the_disk() {
    for (includes, flags) in [
        ("#include \"inc/../x.h\"", "a.c"),
        ("#include <up.h>", "-Iinc a.c"),
        ("#include <x.h>", "-Iinc/.. a.c"),
        ("", "-include inc/../x.h a.c"),
        ("", "inc/b.c"),
    ] {
        let folder = Folder::new();
        folder.write("real/x.h", "int n = 4711;\n");
        folder.write("real/inc/up.h", "#include \"../x.h\"\n");
        folder.write("real/inc/b.c", "#include \"../x.h\"\n#include \"../../x.h\"\n");
        folder.write("x.h", "int m = 42;\n");
        folder.write("a.c", format!("{includes}\n#include \"x.h\"\n"));
        symlink("real/inc", folder.join("inc")).unwrap();
        let benchmark = load(&folder, &format!("gcc -c {flags}")).unwrap();
        let text = ir_without(folder, benchmark);
        assert!(text.contains("i32 4711") && text.contains("i32 42"), "{includes} {flags}: {text}");
    }
}

#[test]
fn a_header_with_several_paths_is_still_included_once() {
    let folder = Folder::new();
    let header = folder.write("real/x.h", "#pragma once\nint n = 4711;\n");
    folder.write("empty/unused", "");
    symlink("real", folder.join("inc")).unwrap();
    symlink("real/x.h", folder.join("y.h")).unwrap();
    let names = ["inc/x.h", "y.h", "empty/../real/x.h", header.to_str().unwrap()];
    folder.write("a.c", names.map(|name| format!("#include \"{name}\"\n")).concat());
    let benchmark = load(&folder, "gcc -c a.c").unwrap();
    assert!(ir_without(folder, benchmark).contains("i32 4711"));
}

#[test]
fn a_header_that_only_the_preprocessor_can_name_is_bundled() {
    let pasted = "#define TEXT(x) #x\n#define NAME(x) TEXT(boards/x.h)\n#include NAME(BOARD)\n";
    for (source, header, text, flags) in [
        (pasted, "boards/one.h", "", "-DBOARD=one"),
        ("#include <stdio.h>\n", "with space/features.h", "#include_next <features.h>", "'-Wp,-Iwith space'"),
    ] {
        let folder = Folder::new();
        folder.write(header, format!("{text}\n#define N 4711\n"));
        folder.write("a.c", format!("{source}int n = N;\n"));
        let benchmark = load(&folder, &format!("gcc {flags} -c a.c")).unwrap();
        assert!(ir_without(folder, benchmark).contains("i32 4711"), "{header}");
    }
}

#[test]
fn assembly_takes_in_the_file_that_the_builds_assembler_finds() {
    let source = "#include <stdio.h>\n#define FILE_NAME \"banner.txt\"\n\
        #define TAKE(file) asm(\".pushsection .rodata; banner: .incbin \\\"\" file \"\\\"; .byte 0; .popsection\")\n\
        asm(\".include \\\"more.inc\\\"\");\nTAKE(FILE_NAME);\n\
        extern const char banner[], more[];\nint main(void) { printf(\"%s %.4s\", banner, more); }\n";
    for (place, flags) in [("build", ""), ("data", "-I../data"), ("data", "-Wa,-I,../data")] {
        let folder = Folder::new();
        folder.write("src/a.c", source);
        folder.write("src/banner.txt", "wrong");
        folder.write("build/expected", "right more");
        folder.write(&format!("{place}/banner.txt"), "right");
        folder.write(
            &format!("{place}/more.inc"),
            ".pushsection .rodata\nmore: .incbin \"more.txt\"\n.popsection\n",
        );
        folder.write(&format!("{place}/more.txt"), "more");
        let line = format!("cd build && gcc {flags} ../src/a.c");
        assert_eq!(shell(&folder, &format!("{line} && ./a.out")), "right more");
        let mut options = within(&folder);
        options.run.expected_stdout = Some("build/expected".into());
        let benchmark = Benchmark::load_with(format!("command:{line}"), &options).unwrap();
        drop(folder);
        let mut env = started(llvm(), benchmark);
        env.step("-Oz").unwrap();
        assert_eq!(env.observe_as("Validation"), Ok(Verdict::Passed), "{flags}");
    }
}

#[test]
fn a_database_has_one_benchmark_for_a_driver_and_the_commands_that_it_ran() {
    let folder = Folder::new();
    folder.write("a.c", "int n;\n");
    folder.write("b.inc", "int m;\n");
    let entry = |file: &str, command: &str| json!({ "directory": ".", "file": file, "command": command });
    let entries = [
        entry("a.c", "/usr/bin/clang -cc1 -emit-obj -main-file-name a.c -Os -o a.o -x c a.c"),
        entry("a.c", "/usr/lib/gcc/cc1 -quiet a.c -o a.s"),
        entry("a.c", "/nowhere/clang -c -Os a.c"),
        entry("b.inc", "cc -x c -c b.inc"),
    ];
    folder.write(DATABASE, json!(entries).to_string());
    let names = Benchmark::expand(DATABASE, &within(&folder)).unwrap();
    assert_eq!(names, ["a.c", "b.inc"].map(|file| format!("{DATABASE}#{file}")));
    for name in names {
        started(llvm(), Benchmark::load_with(name, &within(&folder)).unwrap());
    }
    folder.write(DATABASE, json!(entries[..2]).to_string());
    let error = Benchmark::expand(DATABASE, &within(&folder)).unwrap_err();
    assert!(error.message().contains("internal commands"), "{error}");
}

#[test]
fn a_flag_for_another_product_is_named_and_changes_no_size() {
    let folder = Folder::new();
    folder.write("a.c", TINY_PROGRAM);
    let load =
        |flags: &str| Benchmark::load_with(format!("command:cc -O2 {flags} a.c"), &within(&folder)).unwrap();
    assert!(load("").notices().is_empty() && load("-flto -fno-lto").notices().is_empty());
    for flag in ["-flto=thin", "-fembed-bitcode", "--coverage", "-fprofile-instr-generate", "-fstack-usage"] {
        assert!(load(flag).notices().concat().contains(flag), "{flag}");
        assert_eq!(load(flag).digest(), load("").digest(), "{flag}");
    }
}

#[test]
fn only_a_compiler_is_asked_and_never_with_a_plugin() {
    let folder = Folder::new();
    folder.write("a.c", "#include <x.h>\n");
    folder.write("inc/x.h", "int n;\n");
    folder.write(
        "script",
        format!(
            "#!/bin/sh\necho \"$0 $*\" >> {}\nexec arm-none-eabi-gcc \"$@\"\n",
            folder.join("log").display()
        ),
    );
    shell(&folder, "install script my-gcc && install script deploy");
    for program in ["my-gcc", "deploy"] {
        let name = format!("command:./{program} -fplugin=./x.so -Iinc -c a.c -o a.o");
        Benchmark::load_with(name, &within(&folder)).unwrap();
    }
    let log = folder.read("log");
    assert!(
        log.contains("-dM") && ["deploy", "plugin", "a.o"].iter().all(|word| !log.contains(word)),
        "{log}"
    );
}

#[test]
fn run_and_search_say_which_flags_were_left_out() {
    let folder = Folder::new();
    folder.write("a.c", TINY_PROGRAM);
    for command in [&["run"][..], &["search", "--steps=1"]] {
        let output = folder.optgym(command).args(["--command", "cc -O2 --coverage a.c"]).output().unwrap();
        let said = stderr(&output);
        assert!(
            output.status.success() && said.contains("notice: ") && said.contains("without --coverage"),
            "{said}"
        );
    }
}
