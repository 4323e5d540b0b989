//! Each kind of build gets smaller, and stays so when it is built again.

use super::*;

const NATIVELY: &str = "{} | cmp - expected.txt";
const SIZE_FLAGS: &str = "-Os -ffunction-sections -fdata-sections -fno-asynchronous-unwind-tables";

#[track_caller]
fn check(project: &Project, test: &str, args: &[&str]) -> Value {
    let stock = project.build_stock();
    check_against(stock, project, test, args)
}

#[track_caller]
fn check_against(stock: u64, project: &Project, test: &str, args: &[&str]) -> Value {
    let result = project.tune(&[&["--test", test], args].concat());
    assert_eq!((figure(&result, "stock"), figure(&result, "best")), (stock, project.size()));
    assert!(project.size() < stock && result["validated"] == true, "{result}");
    assert_eq!(result["left_alone"], serde_json::json!({}));

    let tuned = project.bytes(project.artifact);
    std::fs::remove_file(project.path(project.artifact)).unwrap();
    assert_eq!(project.build(), "");
    assert!(project.bytes(project.artifact) == tuned, "a second build gives another artifact");
    project.assert_passes(test);
    assert_eq!(project.tune(&["--check"])["validated"], true);
    result
}

#[test]
fn gcc_for_arm() {
    check(&Project::gcc(""), ON_ARM, &["--steps=8"]);
}

#[test]
fn gcc_for_arm_with_lto_and_debug_information() {
    let project = Project::gcc("-g -flto -Wl,-u,vectors");
    check(&project, ON_ARM, &["--steps=30"]);
    assert_has(&project.sh("readelf --debug-dump=decodedline app.elf"), &["frame.c"]);
}

#[test]
#[ignore = "long"]
fn clang_for_arm_with_each_kind_of_lto() {
    for flags in ["-g", "-flto", "-flto=thin -g"] {
        let project = Project::clang(flags);
        check(&project, ON_ARM, &["--steps=16"]);
        assert_eq!(
            project.sh("readelf --debug-dump=decodedline app.elf").contains("frame.c"),
            flags.contains("-g")
        );
    }
}

#[test]
fn clang_for_risc_v() {
    let project = Project::clang_for("--target=riscv32-unknown-elf -march=rv32imac", "");
    check(&project, "qemu-riscv32 {} | cmp - expected.txt", &["--steps=8"]);
}

#[test]
#[ignore = "slow"]
fn clang_for_webassembly() {
    let build = "for name in frame filter; do {CC} $FLAGS -c $name.c; done; llvm-ar-19 rcs libframe.a frame.o filter.o; \
        {CC} $FLAGS main.c board.c -L. -lframe -Wl,--strip-all -nodefaultlibs -lc -o app.wasm";
    for flags in ["", "-flto"] {
        let build = format!(
            // Debian's C library is under this name of the target, which clang 22 deprecates.
            "FLAGS='--target=wasm32-wasi -Wno-deprecated -Oz {flags}'; {}",
            build.replace("19", &llvm_major().to_string())
        );
        let project = Project::new(&clang(), &build, "app.wasm");
        project.write("wasi.mjs", include_str!("../../../benchmarks/tune/support/wasi.mjs"));
        check(
            &project,
            "node --no-warnings --experimental-wasi-unstable-preview1 wasi.mjs {} | cmp - expected.txt",
            &["--steps=12"],
        );
    }
}

#[test]
#[ignore = "long"]
fn one_command_that_compiles_links_and_strips() {
    for compiler in ["gcc".into(), clang()] {
        let project = Project::new(
            &compiler,
            "{CC} -O2 -MMD -s main.c board.c frame.c filter.c -o app -Wl,-Map=app.map",
            "app",
        );
        let result = check(&project, NATIVELY, &["--steps=6"]);
        assert!(!result["symbols"].as_array().unwrap().is_empty() && project.symbols().lines().count() < 8);
        assert!(project.read("app.map").contains("main") && project.sh("cat app*.d").contains("logger.h"));
    }
}

#[test]
fn cmake_and_ninja_with_cxx_that_throws() {
    let project = Project::new(&clang(), "cmake --build ../build >&2 -- --quiet 2>/dev/null", "../build/app");
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(app C CXX)\nadd_library(frame STATIC frame.c filter.c)\n\
         add_executable(app main.c board.c first.cpp)\ntarget_link_libraries(app frame)\n\
         add_executable(other other.c)\nenable_testing()\nadd_test(NAME app COMMAND app)\n",
    );
    project.write("other.c", "int main(void) { return 0; }\n");
    project.write(
        "first.cpp",
        "#include <stdlib.h>\nstatic volatile int count = 2;\nstruct Guard { ~Guard() { count = count - 1; } };\n\
         static void fail() { Guard guard; if (count) throw 7; }\n\
         static int first = [] { try { fail(); } catch (int) { if (count == 1) return 0; } exit(1); }();\n",
    );
    let configure = |folder: &str, launcher: &str| {
        let compilers = format!("CC='{launcher}{}' CXX='{launcher}{}'", clang(), clang().replace('-', "++-"));
        project.sh(&format!("{compilers} cmake -G Ninja -B ../{folder} -DCMAKE_BUILD_TYPE=MinSizeRel"));
    };
    configure("build", "");
    let stock = project.build_stock();
    let other = project.bytes("../build/other");
    project.sh("rm -r ../build");
    configure("build", "optgym cc ");
    check_against(stock, &project, "cd ../build && ctest", &["--steps=6"]);
    assert!(project.bytes("../build/other") == other);
}

#[test]
fn meson_with_a_thin_archive() {
    let project = Project::new("gcc", "ninja --quiet -C build >/dev/null", "build/app");
    project.write(
        "meson.build",
        "project('app', 'c')\nframe = static_library('frame', 'frame.c', 'filter.c')\n\
         executable('app', 'main.c', 'board.c', link_with: frame)\n",
    );
    project.sh("CC=gcc meson setup build --buildtype=minsize");
    let stock = project.build_stock();
    project.sh("rm -r build; CC='optgym cc gcc' meson setup build --buildtype=minsize");
    check_against(stock, &project, NATIVELY, &["--steps=6"]);
    assert!(project.bytes("build/libframe.a").starts_with(b"!<thin>"));
}

#[test]
#[ignore = "slow"]
fn a_shared_library_keeps_its_exports_and_can_still_be_interposed() {
    for compiler in ["gcc".into(), clang()] {
        let build = format!(
            "{{CC}} {SIZE_FLAGS} -fPIC -c frame.c filter.c mid.c; {{CC}} -shared frame.o filter.o mid.o -o libframe.so"
        );
        let project = Project::new(&compiler, &build, "libframe.so");
        project.write(
            "mid.c",
            "#include \"logger.h\"\nint mid(void) { struct filter f; filter_reset(&f); return f.level; }\n",
        );
        project.write("own.c", "#include \"logger.h\"\nint mid(void);\nvoid filter_reset(struct filter *f) { f->level = 9; }\nint main(void) { return mid() != 9; }\n");
        project.build_stock();
        let exports = || project.sh("nm -D --defined-only libframe.so | cut -d' ' -f2-");
        let before = exports();
        project.sh(
            "for name in main own; do gcc $name.c board.c -L. -lframe -Wl,-rpath,'$ORIGIN' -o $name; done",
        );
        check(&project, "./main | cmp - expected.txt", &["--steps=24"]);
        assert_eq!(exports(), before);
        project.sh("./own");
    }
}

#[test]
fn flags_alone_give_the_same_artifact_with_no_optgym() {
    for project in [Project::gcc("$(MORE)"), Project::clang("$(MORE)")] {
        // With flags alone, nothing else keeps the vector table under LTO.
        project.edit("board.c", "section(\".vectors\")", "used, section(\".vectors\")");
        project.edit("Makefile", "$(LDFLAGS) $^", "$(LDFLAGS) $(MORE_LINK) $^");
        project.edit("Makefile", "\t$(CC) $(CFLAGS)", "\t$(CC) $(filter-out $(MORE),$(CFLAGS))");
        let result = check(&project, ON_ARM, &["--steps=16", "--flags-only"]);
        let line = |name: &str| {
            shlex::try_join(result[name].as_array().unwrap().iter().map(|flag| flag.as_str().unwrap()))
                .unwrap()
        };
        project.sh(&format!("rm {RECIPE}"));
        let mut pasted = project.shell(&project.build.replace("{CC}", &project.compiler));
        stdout(pasted.env("MORE", line("compile_flags")).env("MORE_LINK", line("link_flags")));
        assert_eq!(project.size(), figure(&result, "best"));
        project.assert_passes(ON_ARM);
    }
}
