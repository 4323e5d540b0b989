//! What the command writes: files that it must refuse before any work, and text that must stay text.

mod support;

use std::fs::File;
use std::process::Command;

use support::*;

fn folder_with_result() -> Folder {
    let folder = Folder::new();
    folder.write("a.ll", "define void @f() {\n  ret void\n}\n");
    stdout(&mut folder.optgym(&["search", "a.ll", "--steps=0", "--save=r.json"]));
    folder
}

#[track_caller]
fn assert_refused(command: &mut Command, words: &str) {
    let output = command.output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains(words), "{command:?}: {output:?}");
    assert!(output.stdout.is_empty(), "{command:?}: {output:?}");
}

/// A search that was not refused would go on for an hour.
const COMMANDS: [&[&str]; 3] = [&["search", "a.ll", "--time=1h"], &["run", "a.ll"], &["replay", "r.json"]];

#[test]
fn a_folder_that_cannot_be_written_is_refused() {
    let folder = folder_with_result();
    let long = format!("{}.ll", "x".repeat(300));
    // Not even root can make a file in /proc.
    for (command, path) in COMMANDS.into_iter().zip(["/proc/out.ll", "/proc/out.ll", &long]) {
        assert_refused(folder.optgym(command).args(["-o", path]), &format!("cannot write {path}"));
    }
    for option in ["--save", "--csv", "--report", "--failures"] {
        assert_refused(folder.optgym(COMMANDS[0]).args([option, "/proc/out"]), "cannot write /proc/out");
    }
}

#[test]
fn no_output_replaces_an_input_under_any_name() {
    let folder = folder_with_result();
    std::os::unix::fs::symlink("a.ll", folder.join("link.ll")).unwrap();
    for (command, path) in COMMANDS.into_iter().zip(["link.ll", "./a.ll", "tmp/../a.ll"]) {
        assert_refused(folder.optgym(command).args(["-o", path]), "it is named as a benchmark");
    }
    folder.write("src/m.c", "#include \"m.h\"\nint main() { return N; }");
    let files = [
        ("src/m.h", "#define N 0"),
        ("other.ll", "; other"),
        ("in.txt", "input"),
        ("m.toml", "sources = [\"src/m.c\"]"),
    ];
    files.iter().for_each(|(name, text)| drop(folder.write(name, text)));
    for args in [
        &["src", "--report=src/m.h"][..],
        &["src/m.c", "--source=other.ll", "-o", "other.ll"],
        &["--command=cc src/m.c", "--save=src/m.h"],
        &["builtin-v0/json", "--stdin=in.txt", "--csv=in.txt"],
        &["m.toml", "--csv=m.toml"],
        &["a.ll", "--csv=new", "--report=./new"],
    ] {
        assert_refused(folder.optgym(&["search", "--time=1h"]).args(args), "it is named as");
    }
    assert_refused(&mut folder.optgym(&["mine", "r.json", "-o", "r.json"]), "it is named as");
    assert!(files.iter().all(|(name, text)| folder.read(name) == *text));
}

#[test]
fn a_kind_of_file_that_the_benchmark_cannot_give_is_refused() {
    let folder = Folder::new();
    folder.write("a.comp", "#version 450\nvoid main() {}\n");
    stdout(&mut folder.optgym(&["search", "a.comp", "--env=spirv-v0", "--steps=0", "--save=r.json"]));
    for command in [
        &["search", "a.comp", "--env=spirv-v0", "--time=1h"][..],
        &["run", "a.comp", "--env=spirv-v0", "--action=-O"],
        &["replay", "r.json"],
    ] {
        assert_refused(folder.optgym(command).args(["-o", "x.tcm"]), "the output cannot be made");
    }
}

#[test]
fn streams_that_cannot_be_written_cause_no_panic_and_lose_no_result() {
    let (folder, full) = (folder_with_result(), || File::create("/dev/full").unwrap());
    let status = |command: &mut Command| command.stderr(full()).output().unwrap().status.code();
    for args in
        [&["search", "missing.c"][..], &["replay", "a.ll"], &["reduce", "a.ll"], &["datasets", "no-v0"]]
    {
        assert_eq!(status(&mut folder.optgym(args)), Some(1), "{args:?}");
    }
    let search = ["search", "a.ll", "--steps=1", "--log=trace", "--json"];
    assert_eq!(status(&mut folder.optgym(&search)), Some(0));
    assert_eq!(status(folder.optgym(&search).stdout(full())), Some(1));
    let saved = std::fs::read_dir(folder.join("cache/results")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(optgym::search::SearchResult::load_all(saved).unwrap()[0].steps, 1);
}

#[test]
fn control_characters_in_names_reach_no_terminal_and_printed_commands_work() {
    let (folder, odd) = (Folder::new(), "it's\nerror: \x1b[2J\u{9b}");
    let [source, saved, broken] = ["c", "json", "ll"].map(|extension| format!("{odd}/{odd}.{extension}"));
    folder.write(&source, TINY_PROGRAM);
    folder.write(&broken, "define");
    let said = |args: &[&str]| {
        let output = folder.optgym(args).output().unwrap();
        let text = stderr(&output) + &String::from_utf8_lossy(&output.stdout);
        assert!(
            !text.contains(['\x1b', '\u{9b}']) && !text.contains("it's\n") && text.contains("2J"),
            "{text}"
        );
        text
    };
    let summary =
        said(&["search", &source, "--steps=1", "--objective=ObjectTextSizeBytes", "--save", &saved]);
    let commands = summary.lines().skip_while(|line| !line.starts_with("To reproduce"));
    let [reproduce @ .., replay] = &commands.filter(|line| line.starts_with("  ")).collect::<Vec<_>>()[..]
    else {
        panic!("{summary}")
    };
    let shell = |script: String| stdout(Command::new("sh").args(["-ec", &script]).current_dir(folder.path()));
    shell(reproduce.join("\n"));
    assert!(folder.join(odd).join("tuned.o").exists());
    shell(replay.replacen("optgym", env!("CARGO_BIN_EXE_optgym"), 1));

    said(&["replay", &saved]);
    said(&["search", odd, "--steps=1"]);
    said(&["search", &format!("{odd}.c")]);
    said(&["search", &source, "--steps", odd]);
    assert_eq!(folder.json(&["search", &source, "--steps=1"])["benchmark"], source);
}
