//! `optgym reduce`, with real compilers and reducers. Each reproducer is run with no optgym in reach.

mod support;

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output, Stdio};

use optgym::Env;
use rustix::process::Signal;
use serde_json::{Value as Json, json};
use support::*;

const CRASH: &str = "--option=action.crash=function(trigger-crash-function)";
/// It has no loop, so no miscompiled form of it runs for ever.
const PROGRAM: &str = "int printf(const char *, ...);\n\
    int clamp(int x, int low, int high) { return x < low ? low : x > high ? high : x; }\n\
    int mix(int x, int y) { return (x * 31 ^ y) % 1000; }\n\
    int larger(int x, int y) { return x > y ? x : y; }\n\
    int next(int x) { return x + 5; }\n\
    int main(int argc, char **argv) {\n\
      printf(\"%d\\n\", clamp(mix(argc, 7), 2, 90));\n\
      printf(\"%d\\n\", next(argc));\n\
      printf(\"%d\\n\", larger(argc, 3));\n\
    }\n";

fn folder_with_program() -> Folder {
    let folder = Folder::new();
    folder.write("my prog.c", PROGRAM);
    folder
}

fn reduce(folder: &Folder, args: &[&str]) -> Json {
    folder.json(&[&["reduce", "my prog.c"], args].concat())
}

/// The size before and after the stage with this name.
fn stage(report: &Json, name: &str) -> [u64; 2] {
    let stage = report["stages"].as_array().unwrap().iter().find(|stage| stage["name"] == name).expect(name);
    ["before", "after"].map(|key| stage[key].as_u64().unwrap())
}

/// Runs a copy of the reproducer in `name`.
fn reproduce(folder: &Folder, name: &str) -> Output {
    let elsewhere = Folder::new();
    stdout(Command::new("cp").arg("-r").arg(folder.join(name)).arg(elsewhere.join("a copy")));
    assert!(!elsewhere.read("a copy/reproduce.sh").contains("optgym "));
    Command::new(elsewhere.join("a copy/reproduce.sh")).env("PATH", "/usr/bin:/bin").output().unwrap()
}

#[test]
fn a_miscompile_among_50_actions_is_reduced_to_its_action_and_a_smaller_program() {
    let folder = folder_with_program();
    let flags = stdout(tool("llvm-config").arg("--cxxflags"));
    let mut compile = folder.tool("clang++");
    stdout(
        compile.args(flags.split_whitespace()).args(["-shared", "-fPIC", "-obad.so"]).arg(data("plugin.cpp")),
    );
    let env = llvm().build().unwrap();
    let named = |action| format!("--action={}", env.action_space().name_of(&action));
    let mut args: Vec<_> = random_actions(&env, 1, 49).into_iter().map(named).collect();
    args.insert(31, "--action=bad".into());
    args.push(format!(
        "--option=action.bad=-load-pass-plugin={} -passes=add-to-sub",
        folder.join("bad.so").display()
    ));
    args.extend(["--reducer=llvm-reduce", "--tries=25"].map(String::from));

    let report = reduce(&folder, &args.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!((&report["symptom"], &report["actions"]), (&json!("wrong_output"), &json!(["bad"])));
    let [before, after] = stage(&report, "llvm-reduce");
    assert!(stage(&report, "actions") == [50, 1] && after < before, "{report}");
    assert_eq!(folder.read("reduced/program/reduced.ll").len() as u64, after);
    assert_eq!(folder.read("my prog.c"), PROGRAM);

    let shown = reproduce(&folder, "reduced");
    assert!(
        shown.status.code() == Some(1) && String::from_utf8_lossy(&shown.stdout).contains("< 6\n---\n> -4\n")
    );
    // The smaller program is a sound one: without the action, it is right.
    folder.write(
        "reduced/reproduce.sh",
        folder.read("reduced/reproduce.sh").replace("add-to-sub", "'default<O3>'"),
    );
    assert!(reproduce(&folder, "reduced").status.success());
}

#[test]
fn a_crash_is_reduced_by_c_vise_and_then_by_llvm_reduce() {
    let folder = folder_with_program();
    let report = reduce(&folder, &[CRASH, "--action=-sroa", "--action=crash", "--action=-gvn", "--tries=15"]);
    assert_eq!((&report["symptom"], &report["actions"]), (&json!("crash"), &json!(["crash"])));
    let (source, module) = (stage(&report, "cvise"), stage(&report, "llvm-reduce"));
    assert!(source[1] < source[0] && module[1] < module[0], "{report}");
    assert_eq!([&report["stages"][0]["finished"], &report["stages"][1]["finished"]], [true, false]);
    assert_eq!(folder.read("reduced/source/my prog.c").len() as u64, source[1]);
    let shown = reproduce(&folder, "reduced");
    assert!(!shown.status.success() && stderr(&shown).contains("trigger-crash"), "{}", stderr(&shown));
    // A reduction is a saved failure itself.
    assert_eq!(folder.json(&["reduce", "reduced", "--time=0"])["symptom"], "crash");
}

#[test]
fn a_reducer_that_is_stopped_stays_stopped_even_if_it_ignores_signals() {
    let folder = folder_with_program();
    let script = "#!/bin/sh\ntrap '' TERM INT HUP\necho started >>\"$LOG\"\nshift 5\n\
        while echo >>\"$2\"; do \"$1\"; done\n";
    std::fs::set_permissions(folder.write("bin/cvise", script), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", folder.join("bin").display(), std::env::var("PATH").unwrap());
    let args = ["reduce", "my prog.c", CRASH, "--action=crash", "--reducer=cvise", "--tries=3"];
    stdout(folder.optgym(&args).env("PATH", path).env("LOG", folder.join("log")));
    assert_eq!(folder.read("log"), "started\n");
    assert_eq!(processes_of(&folder), [""; 0]);
}

#[test]
fn a_crash_on_one_function_keeps_its_scope() {
    let folder = folder_with_program();
    let report = reduce(&folder, &[CRASH, "--action=-sroa@next", "--action=crash@mix", "--time=0"]);
    assert_eq!(report["actions"], json!(["crash@mix"]));
    assert!(stderr(&reproduce(&folder, "reduced")).contains("on function \"mix\""));
    // With nothing done to it, the program is kept as it was.
    assert_eq!(folder.read("reduced/program/my prog.c"), PROGRAM);
}

#[test]
fn a_datasets_benchmark_is_reduced_and_not_made_again_from_its_name() {
    let folder = Folder::new();
    for (name, tries) in [("builtin-v0/base64", "--tries=20"), ("llvm-stress-v0/3", "--time=0")] {
        let args =
            ["reduce", name, CRASH, "--action=crash", "--reducer=llvm-reduce", tries, "-o", &name[..4]];
        folder.json(&args);
        // The pass crashes on any function, so one must stay.
        assert!(folder.read(&format!("{name:.4}/program/reduced.ll")).contains("define "), "{name}");
        assert!(stderr(&reproduce(&folder, &name[..4])).contains("trigger-crash"), "{name}");
    }
}

#[test]
fn the_users_test_decides_what_is_interesting() {
    let folder = folder_with_program();
    let actions =
        ["-adce", "-sroa", "-licm", "-simplifycfg", "-instcombine", "-dse"].map(|a| format!("--action={a}"));
    let mut args: Vec<_> = actions.iter().map(String::as_str).collect();
    let test = "--test=grep -q 'call i32 @llvm.smax' {}";
    args.extend([test, "--time=0"]);
    let report = reduce(&folder, &args);
    assert!(report["actions"].as_array().unwrap().contains(&json!("-instcombine")), "{report}");
    assert!(stage(&report, "actions")[1] <= 3, "{report}");

    folder.json(&["reduce", "reduced", test, "--reducer=llvm-reduce", "--tries=60", "-o", "smaller"]);
    assert!(!folder.read("smaller/program/reduced.ll").contains("@mix("));
    assert!(reproduce(&folder, "smaller").status.success());
}

#[test]
#[ignore = "long"]
fn gcc_crashes_hangs_and_miscompiles_are_reduced_too() {
    let folder = folder_with_program();
    folder.write("my prog.c", PROGRAM.replace("return x + 5;", "if (x) x += 5; return x;"));
    let gcc = format!("--option=gcc={}", data("gcc/faulty-gcc").display());
    let cases = [
        ("crash", "crash", "Segmentation"),
        ("hang", "timeout", "TERM"),
        ("miscompile", "wrong_output", "> 1"),
    ];
    for (fault, symptom, sign) in cases {
        let (action, output) = (format!("--action=-DFAULT={fault}"), format!("--output={fault}"));
        let mut args = vec!["--env=gcc-v0", &gcc, "--option=define.FAULT=crash,hang,miscompile", &output];
        args.extend(match fault {
            "hang" => ["--option=timeout=2s", "--time=0"],
            "crash" => ["--action=-O2", "--tries=8"],
            _ => ["--action=-O2", "--time=0"],
        });
        let report = reduce(&folder, &[&args[..], &[&action]].concat());
        assert_eq!((&report["symptom"], &report["actions"]), (&json!(symptom), &json!([&action[9..]])));
        assert!(fault != "crash" || stage(&report, "cvise")[1] < stage(&report, "cvise")[0], "{report}");
        let shown = reproduce(&folder, fault);
        let text = stderr(&shown) + &String::from_utf8_lossy(&shown.stdout);
        assert!(!shown.status.success() && text.contains(sign), "{fault}: {text}");
    }
}

#[test]
fn what_does_not_fail_is_refused_and_nothing_is_written() {
    let folder = folder_with_program();
    folder.write("taken/file", "");
    let cases: [(&[&str], &str); 5] = [
        (&["--action=-sroa"], "does not crash, time out or give wrong output"),
        (&["--test=false"], "does not exit 0"),
        (&["--test=./absent"], "cannot run ./absent"),
        (&["--reducer=creduce"], "llvm-reduce"),
        (&[CRASH, "--action=crash", "--output=taken"], "taken is in use"),
    ];
    for (args, why) in cases {
        let output = folder.optgym(&["reduce", "my prog.c"]).args(args).output().unwrap();
        assert!(
            output.status.code() == Some(1) && stderr(&output).contains(why),
            "{args:?}: {}",
            stderr(&output)
        );
    }
    assert!(!folder.join("reduced").exists());
}

#[test]
fn a_watcher_reduces_what_a_search_saves_and_sets_aside_what_it_cannot() {
    let folder = folder_with_program();
    let mut watch = folder.optgym(&["reduce", "--watch", "--time=0", "--json"]);
    let watcher = watch.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    folder.write("cache/failures/.new/failure.json", "{");
    std::fs::rename(folder.join("cache/failures/.new"), folder.join("cache/failures/damaged")).unwrap();
    let search =
        ["search", "my prog.c", CRASH, "--only-actions=sroa,crash", "--strategy=random", "--steps=30"];
    let notice = stderr(&folder.optgym(&search).output().unwrap());
    let saved =
        notice.split("can shrink ").nth(1).map(|rest| std::path::PathBuf::from(rest.lines().next().unwrap()));
    let is_done = || saved.as_ref().is_none_or(|saved| saved.join("reduced/reproduce.sh").exists());
    eventually("both are dealt with", || {
        is_done() && folder.join("cache/failures/damaged/not-reduced.txt").exists()
    });
    signal(watcher.id(), Signal::INT);
    let output = watcher.wait_with_output().unwrap();

    assert!(output.status.success() && saved.expect(&notice).join("failure.json").exists());
    assert_eq!(serde_json::from_slice::<Json>(&output.stdout).unwrap()["actions"], json!(["crash"]));
    assert_eq!(folder.read("cache/failures/damaged/failure.json"), "{");
    assert!(
        stderr(&folder.optgym(&["reduce"]).output().unwrap())
            .contains("no failure that is yet to be reduced")
    );
    assert_eq!(processes_of(&folder), [""; 0]);
}

#[test]
fn a_failure_in_format_1_keeps_opening() {
    let folder = Folder::new();
    let report =
        folder.json(&["reduce", data("formats/failure-1").to_str().unwrap(), "--time=0", "-o", "out"]);
    assert_eq!((stage(&report, "actions"), &report["actions"]), ([2, 1], &json!(["crash"])));
}
