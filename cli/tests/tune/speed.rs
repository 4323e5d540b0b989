//! Tuning for speed. No test here depends on how fast a program is: where a gain is needed, the workload sleeps longer
//! for an artifact that still has the function `mix`, which LTO removes.

use super::*;

const FAVOURS_LTO: &str = "{} 3000 && if nm {} | grep -qw mix; then sleep 0.1; fi";
const PROFILES: &str = "optgym-recipe.profiles/app";

/// `tests/data/hot`, built for this machine.
pub(super) fn hot(compiler: &str, flags: &str) -> Project {
    let build = format!(
        "{{CC}} {flags} -c main.c; {{CC}} {flags} -c kernels.c; {{CC}} {flags} main.o kernels.o -o app"
    );
    let project = Project::new(compiler, &build, "app");
    for name in ["main.c", "kernels.c"] {
        project.write(name, std::fs::read(data("hot").join(name)).unwrap());
    }
    project
}

fn number(result: &Value, name: &str) -> f64 {
    result[name].as_f64().unwrap()
}

fn code_of(project: &Project, function: &str) -> String {
    let listing =
        project.sh(&format!("llvm-objdump-{} -d --no-show-raw-insn --no-leading-addr app", llvm_major()));
    let body = listing.split("\n\n").find(|body| body.starts_with(&format!("<{function}")));
    body.unwrap_or_else(|| panic!("no {function} in {listing}")).to_owned()
}

#[test]
#[ignore = "long"]
fn a_gain_is_shown_on_a_held_out_workload_and_the_build_then_gives_it() {
    for compiler in [clang(), "gcc".into()] {
        let project = hot(&compiler, "-O2 -g");
        project.build_stock();
        let (expected, held_out) = (project.sh("./app 7"), FAVOURS_LTO.replace("3000", "2000 more"));
        let args =
            ["--objective=speed", "--steps=30", "--report=page.html", "--run", FAVOURS_LTO, "--held-out"];
        let result = project.tune(&[&args[..], &[&held_out]].concat());
        let (speedup, held) = (number(&result, "speedup"), &result["workloads"][1]);
        assert!(result["interval"][0].as_f64() > Some(1.0) && result["validated"] == true, "{result}");
        assert!((number(&result, "stock") / number(&result, "best") - speedup).abs() < 1e-9);
        assert!(held["held_out"] == true && held["interval"] == result["interval"], "{result}");
        assert_has(&result["contributions"][0]["added"].to_string(), &["-flto in compile"]);
        assert_has(&project.read("page.html"), &["(held out)", " ms<", "Which choice gave what"]);
        assert_eq!(project.path(PROFILES).exists(), project.read(RECIPE).contains("-fprofile-use"));

        let tuned = project.bytes("app");
        assert_eq!((project.size(), project.build()), (figure(&result, "best_bytes"), String::new()));
        assert!(project.sh("./app 7") == expected && !project.symbols().contains(" mix\n"));
        assert_eq!(project.bytes("app").len(), tuned.len());
        let checked = project.tune(&["--check"]);
        assert!(checked["objective"] == "speed" && checked["validated"] == true, "{checked}");
    }
}

#[test]
#[ignore = "slow"]
fn a_profile_stays_beside_the_recipe_and_guides_an_edited_program() {
    for compiler in [clang(), "gcc".into()] {
        let project = hot(&compiler, "-O2");
        // The linker puts first what a profile shows to be cold or hot.
        let unused = "__attribute__((used)) int unused(int x) { return x / 7; }\n";
        project.write("kernels.c", project.read("kernels.c") + unused);
        let is_guided = "nm -n {} | grep -w -m 1 'unused\\|scramble\\|_start' | grep -qv _start";
        let run = format!("{{}} 3000 && if ! {is_guided}; then sleep 0.1; fi");
        project.tune(&["--objective=speed", "--steps=20", "--run", &run]);
        assert_has(&project.read(RECIPE), &["-fprofile-use", "objective = \"speed\""]);

        project.edit("main.c", "unsigned hash = 0;", "unsigned hash = 0;\n    if (argc > 5) puts(argv[5]);");
        project.edit("kernels.c", "unsigned mix", "/* A new line. */\nunsigned mix");
        project.sh("cp -a . ../moved");
        assert_eq!(
            stderr(&project.shell(&format!("cd ../moved; {}", project.build_line())).output().unwrap()),
            ""
        );
        project.sh(&is_guided.replace("{}", "../moved/app"));

        project.sh(&format!("rm -r {PROFILES}"));
        assert_has(&project.build(), &["app is linked without its recipe", "profile", "is missing"]);
        assert_has(&project.refusal(&["--check"]), &["is missing"]);
    }
}

#[test]
#[ignore = "long"]
fn the_hot_functions_are_found_with_no_counters() {
    let result = hot("gcc", "-O2").tune(&["--objective=speed", "--steps=1", "--run={} 40000"]);
    let hot = result["hot"].as_array().unwrap();
    let mut names: Vec<_> = hot.iter().take(2).map(|each| each["name"].as_str().unwrap()).collect();
    names.sort();
    assert_eq!(names, ["scramble", "total"]);
}

#[test]
fn a_function_and_a_loop_get_choices_of_their_own_and_sums_keep_their_order() {
    let project = hot(&clang(), "-O2");
    project.build_stock();
    let expected = project.sh("./app 7");
    let with = |compile: &str, functions: &str| {
        let entry =
            format!("objective = 'speed'\npasses = 'simplification-O3 each O3'\ncompile = '-flto {compile}'");
        project.set_recipe(&format!("{entry}\n[artifact.functions]\n{functions}"));
        assert_eq!(project.build(), "");
        project.sh("./app 7")
    };
    let count = |function, instruction| code_of(&project, function).matches(instruction).count();
    assert_eq!(with("", "scramble = 'unroll=1@scramble.1'\ntotal = 'unroll=1@total.1'"), expected);
    assert_eq!((count("scramble", "shrl\t$0x3"), count("total", "addss")), (1, 1));
    assert_eq!(
        with("", "scramble = '-unroll-runtime -unroll-count=8'\ntotal = 'unroll=1@total.1'"),
        expected
    );
    assert!(count("scramble", "shrl\t$0x3") >= 8 && count("total", "addss") == 1);
    assert_eq!(with("", "total = 'vectorize=8@total.1 interleave=2@total.1'\ngone = 'apart'"), expected);
    assert_eq!(count("total", "addps"), 0);
    assert!(with("-ffast-math", "") != expected && count("total", "addps") > 0);
}

#[test]
#[ignore = "slow"]
fn what_gives_something_up_is_advice_until_it_is_allowed() {
    let project = hot(&clang(), "-O2");
    let run = "{} 3000 && if nm {} | grep -qw mix; then sleep 0.1; fi && if ! objdump -h {} | grep -q bolt; then sleep 0.05; fi";
    let args = ["--objective=speed", "--steps=8", "--run", run];
    let result = project.tune(&args);
    let advice = result["advice"].as_array().unwrap().iter().find(|advice| advice["allow"] == "bolt");
    assert!(advice.is_some_and(|advice| number(advice, "speedup") > 1.0), "{result}");
    assert!(!project.read(RECIPE).contains("bolt") && !project.path(PROFILES).join("bolt.yaml").exists());

    let expected = project.sh("./app 7");
    project.tune(&[&args[..], &["--allow=bolt"]].concat());
    project.edit("main.c", "is negative", "is below zero");
    assert_eq!((project.build(), project.sh("./app 7")), (String::new(), expected));
    project.sh("objdump -h app | grep -q bolt");
}

#[test]
fn a_candidate_that_prints_something_else_or_is_too_large_is_never_taken() {
    let project = hot("gcc", "-O2");
    let stock = project.build_stock();
    let wrong = "{} 3000 && if nm {} | grep -qw mix; then sleep 0.05; else echo wrong; fi";
    project.tune(&["--objective=speed", "--steps=12", "--run", wrong]);
    assert!(project.symbols().contains(" mix\n"), "{}", project.read(RECIPE));

    project.sh(&format!("rm {RECIPE}"));
    let favours_growth = format!(
        "{{}} 3000 && if [ $(size {{}} | awk 'END {{ print $1 + $2 }}') -le {stock} ]; then sleep 0.05; fi"
    );
    let limit = format!("--max-bytes={stock}");
    project.tune(&["--objective=speed", "--steps=12", "--run", &favours_growth, &limit]);
    assert!(project.size() <= stock);
    assert_has(
        &project.refusal(&["--objective=speed", "--run={} 9000", "--max-bytes=100"]),
        &["over the limit of 100"],
    );
}

#[test]
#[ignore = "slow"]
fn a_search_for_size_leaves_out_what_slows_a_workload_too_much() {
    let project = hot("gcc", "-O2");
    let run = "{} 3000 && if nm {} | grep -qw mix; then sleep 0.01; else sleep 0.15; fi";
    let result = project.tune(&["--steps=12", "--run", run, "--max-slowdown=60%"]);
    assert!(figure(&result, "best") < figure(&result, "stock") && result["validated"] == true, "{result}");
    assert!(project.symbols().contains(" mix\n") && result["interval"][1].as_f64() > Some(0.6), "{result}");
    assert!(!project.read(RECIPE).contains("banned"));
    project.tune(&["--steps=12"]);
    assert!(!project.symbols().contains(" mix\n"));
}

#[test]
fn a_stored_recipe_for_speed_still_applies() {
    let project = hot(&clang(), "-O2");
    project.build_stock();
    let expected = project.sh("./app 7");
    project.write(RECIPE, std::fs::read(data("formats/recipe-2-speed.toml")).unwrap());
    assert_eq!((project.build(), project.sh("./app 7")), (String::new(), expected));
    assert!(code_of(&project, "scramble").matches("shrl\t$0x3").count() >= 8);
}

#[test]
fn a_function_that_is_compiled_apart_takes_its_table_of_labels_along() {
    let project = hot(&clang(), "-O2");
    let interpreter = r#"#include <stdio.h>
        __attribute__((constructor)) static void greet(void) { fputs("=", stdout); }
        __attribute__((noinline)) static int run(const char *code) {
            static const void *const labels[] = {&&add, &&twice, &&end};
            int value = 0;
            goto *labels[*code++ - 'a'];
            add: value++; goto *labels[*code++ - 'a'];
            twice: value *= 2; goto *labels[*code++ - 'a'];
            end: return value;
        }
        int main(int argc, char **argv) { printf("%d", run(argv[1])); }
    "#;
    project.write("main.c", interpreter);
    for entry in ["objective = 'speed'\npasses = 'simplification-O3 each O3'", "passes = 'Oz'"] {
        project
            .set_recipe(&format!("{entry}\ncompile = '-flto'\n[artifact.functions]\nrun = '-disable-lsr'"));
        assert_eq!((project.build(), project.sh("./app aabac")), (String::new(), "=5".into()));
        assert_has(&project.symbols(), &[" run.llvm."]);
    }
}
