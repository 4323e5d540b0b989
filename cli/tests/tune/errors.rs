//! Builds that cannot be tuned say why, before any search.

use super::*;

#[test]
fn each_fault_of_a_build_is_named() {
    let make = "make -sB CC='{CC}'";
    for (build, artifact, test, expected) in [
        ("make -sB CC='{CC}' EXTRA=-Dframe=", "app.elf", "true", &["the build failed", "main.c"][..]),
        ("echo broken; false", "app.elf", "true", &["the build failed", "broken"]),
        ("make -sB", "app.elf", "true", &["recorded nothing", "make:", "CMake:", "Meson:"]),
        (
            "make -sB; rm app.elf; make -s CC='{CC}'",
            "app.elf",
            "true",
            &["none of the artifact's code", "did not compile it"],
        ),
        (
            "make -sB CC='{CC}'; arm-none-eabi-ld -T link.ld *.o -o by.elf",
            "by.elf",
            "true",
            &["did not link by.elf", "it linked app.elf"],
        ),
        (make, "app.bin", "true", &["did not make the artifact app.bin", "it linked app.elf"]),
        (make, "libframe.a", "true", &["neither an ELF file", "it linked app.elf"]),
        ("make -sB CC='{CC}' EXTRA=-O0", "app.elf", "true", &["none of the artifact's code", "debug build"]),
        (make, "app.elf", "echo no board; exit 3", &["the test fails on the stock build", "no board"]),
    ] {
        let project = Project::new(ARM_GCC, build, artifact);
        let message = project.refusal(&["--test", test]);
        assert_has(&message, expected);
        assert!(!message.contains("searching") && !project.path(RECIPE).exists(), "{message}");
    }
}

#[test]
fn an_error_in_a_source_is_the_compilers_own() {
    for (project, choices) in [(Project::gcc(""), "compile = '-flto'"), (Project::clang(""), "passes = 'Oz'")]
    {
        project.set_recipe(choices);
        for (old, new) in [
            ("filter_reset(&filter)", "filter_reset(&filter"),
            ("filter_reset(&filter", "extern void gone(void); gone("),
        ] {
            project.edit("main.c", old, new);
            let [ours, own] = [project.build_line(), project.build.replace("{CC}", &project.compiler)]
                .map(|line| project.shell(&line).env("LC_ALL", "C").output().unwrap());
            assert_eq!((ours.status.code(), stderr(&ours)), (Some(2), stderr(&own)));
        }
    }
}
