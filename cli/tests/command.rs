//! The `optgym` command, as a user runs it.

mod support;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use rustix::process::Signal;
use serde_json::{Value as Json, json};
use support::*;

fn folder_with_program() -> Folder {
    let folder = Folder::new();
    folder.write("huffman.c", std::fs::read(program("huffman.c")).unwrap());
    folder
}

/// Runs a command that must fail, and returns its exit status and standard error.
fn failure(command: &mut std::process::Command) -> (i32, String) {
    let output = command.output().unwrap();
    (output.status.code().unwrap(), stderr(&output))
}

#[test]
fn doctor_envs_and_spaces_describe_the_install() {
    let folder = Folder::new();
    assert!(stdout(&mut folder.optgym(&["doctor"])).starts_with("llvm-v0: ready"));
    assert_eq!(folder.json(&["envs"])["envs"][0]["id"], "llvm-v0");
    let spaces = folder.json(&["spaces"]);
    assert_eq!(spaces["action_spaces"]["PassesAll"][103], "-mem2reg");
    assert!(spaces["observations"].as_array().unwrap().contains(&json!("Autophase")));
    assert!(spaces["rewards"].as_array().unwrap().contains(&json!("IrInstructionCountOz")));
    assert!(stdout(&mut folder.optgym(&["spaces"])).contains("-mem2reg"));
}

#[test]
fn without_llvm_one_message_says_what_to_install() {
    let folder = folder_with_program();
    for args in [&["search", "huffman.c"][..], &["run", "huffman.c"], &["spaces"], &["serve"]] {
        let (status, message) = failure(folder.optgym(args).env("OPTGYM_LLVM", folder.path()));
        assert_eq!((status, message.lines().count()), (1, 1), "{message}");
        assert!(message.contains("apt-get install llvm-19 clang-19"), "{message}");
    }
    assert_eq!(failure(folder.optgym(&["doctor"]).env("OPTGYM_LLVM", folder.path())).0, 1);
}

#[test]
fn mistakes_exit_1_and_misuse_exits_2() {
    let folder = folder_with_program();
    let cases: [(&[&str], i32, &str); 7] = [
        (&["run", "absent.c"], 1, "absent.c: no such file"),
        (&["run", "builtin-v0/jsno"], 1, "json"),
        (&["run", "huffman.c", "--action=-sora"], 1, "-sroa"),
        (&["search", "huffman.c", "--output", "a.exe"], 1, ".bc, .ll, .o"),
        (&["search", "huffman.c", "--time", "soon"], 2, "20s"),
        (&["search", "huffman.c", "--time", "1s", "--steps", "5"], 2, "cannot be used with"),
        (&["replay", "huffman.c"], 1, "not a search result"),
    ];
    for (args, expected, words) in cases {
        let (status, message) = failure(&mut folder.optgym(args));
        assert!(status == expected && message.contains(words), "{args:?}: {status} {message}");
    }
}

#[test]
fn a_helper_of_another_version_is_refused() {
    let folder = Folder::new();
    let (status, message) = failure(&mut folder.optgym(&["--optgym-helper", "supervisor", "0.0.0"]));
    assert!(status == 1 && message.contains("0.0.0"), "{message}");
    let (_, message) = failure(folder.optgym(&["spaces"]).env("OPTGYM_WORKER", "true"));
    assert!(message.contains("did not answer"), "{message}");
}

#[test]
fn run_reports_steps_and_writes_a_program_that_works() {
    let folder = folder_with_program();
    let args = [
        "run",
        "huffman.c",
        "--action=-Oz",
        "--action",
        "-nothing",
        "--option",
        "action.-nothing=no-op-module",
    ];
    let report =
        folder.json(&[&args[..], &["--reward", "IrInstructionCountOz", "--observe", "InstCount"]].concat());
    let steps = json!([
        {"action": "-Oz", "had_effect": true, "reward": 1.0},
        {"action": "-nothing", "had_effect": false, "reward": 0.0},
    ]);
    assert_eq!(report["steps"], steps);
    assert_eq!(report["observations"]["InstCount"].as_array().unwrap().len(), 70);
    assert!(report["compiler"].as_str().unwrap().starts_with(&llvm_major().to_string()));

    for file in ["out.ll", "out.bc", "out.o"] {
        stdout(folder.optgym(&args).args(["--output", file]));
        stdout(folder.tool("clang").args([file, "-lm", "-o", "program"]));
        let printed = stdout(&mut std::process::Command::new(folder.join("program")));
        assert_eq!(printed, std::fs::read_to_string(program("huffman.out")).unwrap());
    }
    assert_eq!(std::fs::read_dir(folder.join("tmp")).unwrap().count(), 0, "scratch files were left");
}

#[test]
fn a_seeded_search_repeats_with_any_number_of_jobs_and_replays() {
    let folder = folder_with_program();
    let search = |seed: &str, jobs: &str| {
        let mut result =
            folder.json(&["search", "huffman.c", "--steps", "600", "--seed", seed, "--jobs", jobs]);
        result["seconds"] = json!(0);
        result["curve"].as_array_mut().unwrap().iter_mut().for_each(|point| point[0] = json!(0));
        result
    };
    let result = search("1", "1");
    assert_eq!(result, search("1", "3"));
    let random = |seed| folder.json(&["search", "huffman.c", "--strategy=random", "--steps=200", seed]);
    assert_ne!(random("--seed=1")["actions"], random("--seed=2")["actions"]);
    assert_eq!((&result["format_version"], &result["steps"]), (&json!(1), &json!(600)));
    let [initial, baseline, best] = ["initial", "baseline", "best"].map(|key| result[key].as_i64().unwrap());
    assert!(best < baseline && baseline < initial, "{result}");

    // From another folder, and as an editor on Windows would save it.
    let saved = folder.write("result.json", format!("\u{feff}{result:#}").replace('\n', "\r\n"));
    assert_eq!(Folder::new().json(&["replay", saved.to_str().unwrap()])["best"], best);
}

#[test]
fn the_summary_gives_commands_that_reproduce_the_best() {
    let folder = folder_with_program();
    let summary = stdout(&mut folder.optgym(&[
        "search",
        "huffman.c",
        "--steps",
        "60",
        "--objective",
        "ObjectTextSizeBytes",
        "-o",
        "best.o",
    ]));
    let field =
        |label: &str| summary.lines().find_map(|line| line.trim().strip_prefix(label)).expect(label).trim();
    assert!(field("saving").ends_with("% against -Oz") && field("before") != field("-Oz"));
    let commands = summary.split("stock tools:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    assert!(
        commands.starts_with("  sh ") && commands.lines().count() == 1 && summary.lines().count() < 20,
        "{summary}"
    );
    stdout(std::process::Command::new("sh").args(["-ec", commands]));
    assert_eq!(
        [folder.text_size("tuned.o"), folder.text_size("best.o")],
        [field("best").parse::<i64>().unwrap(); 2]
    );
    stdout(&mut folder.optgym(&["replay", field("optgym replay")]));
}

#[test]
fn replay_says_what_has_changed() {
    let folder = folder_with_program();
    let result = folder.json(&["search", "huffman.c", "--steps", "0"]);
    let replay = |key: &str, value: Json| {
        let mut edited = result.clone();
        edited[key] = value;
        folder.write("result.json", edited.to_string());
        failure(&mut folder.optgym(&["replay", "result.json"]))
    };
    assert_eq!(replay("seed", json!(5)), (0, String::new()));
    let cases = [
        ("compiler", json!("10.0.0 x86_64-unknown-linux-gnu"), 0, "compiler version 10.0.0"),
        ("benchmark_digest", json!("00"), 0, "have changed"),
        ("best", json!(1), 1, "not 1"),
        ("format_version", json!(99), 1, "format 99"),
    ];
    for (key, value, expected, words) in cases {
        let (status, message) = replay(key, value);
        assert!(status == expected && message.contains(words), "{key}: {status} {message}");
    }
}

#[test]
fn a_result_in_format_1_keeps_opening() {
    let stored = data("formats/result-1.json");
    let [result] = &optgym::search::SearchResult::load_all(&stored).unwrap()[..] else { panic!() };
    let written: Json = serde_json::from_str(&result.to_json()).unwrap();
    for (key, value) in
        serde_json::from_slice::<Json>(&std::fs::read(&stored).unwrap()).unwrap().as_object().unwrap()
    {
        assert_eq!(&written[key], value, "{key}");
    }
    assert_eq!(Folder::new().json(&["replay", stored.to_str().unwrap()])["same_figure"], true);
}

/// A long search that is well under way.
fn searching(folder: &Folder) -> Child {
    let mut command = folder.optgym(&["search", "huffman.c", "--time", "1h", "--json", "--jobs", "2"]);
    let child = command.stdout(Stdio::piped()).spawn().unwrap();
    let threads = || std::fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().count();
    eventually("the search has started its threads", || threads() >= 3);
    child
}

#[test]
fn ctrl_c_keeps_the_best_so_far() {
    let folder = folder_with_program();
    let child = searching(&folder);
    signal(child.id(), Signal::INT);
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    let result: Json = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(result["stopped"], "interrupted");
    folder.write("result.json", &output.stdout);
    assert_eq!(folder.json(&["replay", "result.json"])["best"], result["best"]);
}

#[test]
fn a_killed_search_leaves_no_process_and_its_files_are_swept() {
    let folder = folder_with_program();
    let mut child = searching(&folder);
    assert!(processes_of(&folder).contains(&"optgym-llvm".to_owned()));
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually("every descendant has gone", || processes_of(&folder).is_empty());
    let leftovers = || std::fs::read_dir(folder.join("tmp")).unwrap().count();
    assert!(leftovers() > 0);
    stdout(&mut folder.optgym(&["spaces"]));
    assert_eq!(leftovers(), 0);
}

#[test]
fn commands_work_through_a_server_which_exits_0_on_sigterm() {
    let folder = folder_with_program();
    let mut server = folder.optgym(&["serve", "--listen", "0"]).stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let search = ["search", "huffman.c", "--steps", "200"];
    let remote = folder.optgym(&search).args(["--json", "--address", &address]).output();
    signal(server.id(), Signal::TERM);
    assert!(server.wait().unwrap().success());

    assert!(address.starts_with("127.0.0.1:"), "{address}");
    let remote: Json = serde_json::from_slice(&remote.unwrap().stdout).unwrap();
    assert_eq!(remote["actions"], folder.json(&search)["actions"]);
    assert_eq!(processes_of(&folder), [""; 0]);
}
