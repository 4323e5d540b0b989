//! Recipes and `optgym cc`, in real builds. clang and `llvm-size` are the oracles.

mod support;

use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value as Json, json};
use support::*;

const OPTGYM: &str = env!("CARGO_BIN_EXE_optgym");
const RECIPE: &str = "optgym-recipe.toml";
const FOR_SIZE: [&str; 2] = ["--objective", "ObjectTextSizeBytes"];
const BARE: &str = "--option=action.bare=-passes=forceattrs -force-remove-attribute=uwtable";
const STATS: [&str; 5] = ["-Oz", "-Iinclude", "-DSCALE=100", "-c", "src/stats.c"];

fn project() -> Folder {
    let folder = Folder::new();
    stdout(Command::new("cp").arg("-r").arg(data("project/.")).arg(folder.path()));
    folder
}

/// A build tool, with `optgym` on its path.
fn build_tool(folder: &Folder, name: &str) -> Command {
    let (mut command, home) = (Command::new(name), Path::new(OPTGYM).parent().unwrap());
    command.env("PATH", format!("{}:{}", home.display(), std::env::var("PATH").unwrap()));
    command.current_dir(folder.path()).env_remove("MAKEFLAGS");
    command
}

/// Runs a command that must succeed, and returns its standard error.
#[track_caller]
fn said(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", stderr(&output));
    stderr(&output)
}

fn bytes(folder: &Folder, name: &str) -> Vec<u8> {
    std::fs::read(folder.join(name)).unwrap()
}

/// What the project prints when clang alone builds it.
fn expected_output(folder: &Folder) -> String {
    let sources = ["-Iinclude", "-DSCALE=100", "src/main.cpp", "-xc", "src/stats.c", "-o", "expected"];
    stdout(folder.tool("clang++").args(sources));
    stdout(&mut Command::new(folder.join("expected")))
}

/// Searches, and checks that there was no notice, as there is where the build would get another size.
fn search(folder: &Folder, args: &[&str]) -> Vec<Json> {
    let output =
        folder.optgym(&["search", "--steps=30", "--json"]).args(FOR_SIZE).args(args).output().unwrap();
    assert!(output.status.success() && !stderr(&output).contains("notice"), "{}", stderr(&output));
    String::from_utf8(output.stdout).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

/// A project whose recipe has these actions for `src/stats.c`, and the text size that they give.
fn project_with_recipe(actions: &[&str], options: &[&str]) -> (Folder, i64) {
    let folder = project();
    let words = [&["cc"], &STATS[..]].concat();
    folder
        .write("db.json", json!([{"directory": ".", "file": "src/stats.c", "arguments": words}]).to_string());
    let search = [&["search", "db.json", "--steps=0", "--save=r.json"], &FOR_SIZE[..], options].concat();
    let mut result = folder.json(&search);
    std::fs::remove_file(folder.join(RECIPE)).unwrap();
    result["actions"] = json!(actions);
    folder.write("r.json", result.to_string());
    let replayed = folder.optgym(&["replay", "r.json", "--json"]).output().unwrap().stdout;
    result["best"] = serde_json::from_slice::<Json>(&replayed).unwrap()["best"].take();
    folder.write("r.json", result.to_string());
    assert!(!said(folder.optgym(&search).arg("--resume")).contains("notice"));
    (folder, result["best"].as_i64().unwrap())
}

/// Dropping the unwind tables is a gain that no version of LLVM will take away, and one that shows.
fn project_with_sure_gain() -> (Folder, i64) {
    project_with_recipe(&["bare", "-Oz"], &[BARE])
}

fn has_unwind_tables(folder: &Folder, object: &str) -> bool {
    stdout(folder.tool("llvm-size").args(["-A", object])).contains(".eh_frame")
}

#[test]
fn under_cmake_each_object_has_the_size_that_the_search_reported() {
    let folder = project();
    let mut configure = build_tool(&folder, "cmake");
    configure.args(["-B", "build dir", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]);
    stdout(configure.env("CC", "optgym cc").env("CXX", "optgym c++"));
    let objects =
        ["build dir/CMakeFiles/demo.dir/src/main.cpp.o", "build dir/CMakeFiles/stats.dir/src/stats.c.o"];
    let build = || {
        assert_eq!(said(build_tool(&folder, "cmake").args(["--build", "build dir", "--clean-first"])), "");
        objects.map(|object| folder.text_size(object))
    };
    let plain = build();

    let results = search(&folder, &["build dir/compile_commands.json"]);
    let tuned = build();
    assert_eq!(json!(tuned), json!([results[0]["best"], results[1]["best"]]));
    assert!(tuned.iter().sum::<i64>() < plain.iter().sum(), "{tuned:?} against {plain:?}");
    assert_eq!(stdout(&mut Command::new(folder.join("build dir/demo"))), expected_output(&folder));
    let recipe = folder.read(RECIPE);
    assert!(recipe.contains(&format!("plain_bytes = {}", plain[1])), "{recipe}");
    assert!(!recipe.contains(folder.path().to_str().unwrap()), "{recipe}");
}

#[test]
fn under_make_the_build_lists_its_commands_and_the_recipe_moves_with_the_project() {
    let folder = project();
    let make = |folder: &Folder| {
        let mut make = build_tool(folder, "make");
        make.args(["-B", "CC=optgym cc", "CXX=optgym c++"]);
        make
    };
    for _twice in 0..2 {
        stdout(make(&folder).env("OPTGYM_COMMANDS", folder.join("compile_commands.json")));
    }
    assert_eq!(folder.read("compile_commands.json").parse::<Json>().unwrap().as_array().unwrap().len(), 2);
    let (dependencies, plain) = (folder.read("src/stats.d"), folder.text_size("src/stats.o"));
    let results = search(&folder, &["compile_commands.json#stats.c", "--source", "src/main.cpp"]);
    assert_eq!(results[0]["validated"], true);

    // As a checkout elsewhere would be, with Windows line ends and a new comment.
    let moved = project();
    moved.write(RECIPE, format!("\u{feff}{}", folder.read(RECIPE)).replace('\n', "\r\n"));
    moved.write("src/stats.c", (folder.read("src/stats.c") + "/* The end. */\n").replace('\n', "\r\n"));
    assert_eq!(said(&mut make(&moved)), "");
    assert_eq!(results[0]["best"], moved.text_size("src/stats.o"));
    assert!(moved.text_size("src/stats.o") < plain);
    assert_eq!(moved.read("src/stats.d"), dependencies);
    assert_eq!(stdout(&mut Command::new(moved.join("demo"))), expected_output(&moved));
}

#[test]
fn actions_on_some_functions_or_with_options_give_the_same_object_in_the_build() {
    let actions =
        ["bare", "-sroa@percentile,partition", "-always-inline@swap", "-Oz", "-reg2mem@describe", "-sroa"];
    let (folder, best) = project_with_recipe(&actions, &[BARE]);
    assert!(folder.read(RECIPE).contains("-force-attribute=swap:alwaysinline"));
    assert_eq!(said(folder.optgym(&["cc"]).args(STATS)), "");
    assert_eq!(folder.text_size("stats.o"), best);
}

#[test]
fn a_recipe_is_applied_however_the_command_is_written() {
    let (folder, best) = project_with_sure_gain();
    folder.write("flags.rsp", "-Oz \"-Iinclude\"\n-D SCALE=100\n");
    std::os::unix::fs::symlink(OPTGYM, folder.join("optgym-cc")).unwrap();
    let clang = tool("clang").get_program().to_str().unwrap().to_owned();
    let commands: [&[&str]; 3] = [
        &["optgym", "cc", "@flags.rsp", "-c", "-oout.o", "src/stats.c"],
        &[
            "optgym",
            "cc",
            &clang,
            "@flags.rsp",
            "-g",
            "-Wall",
            "-O2",
            "-xc",
            "-c",
            "src/stats.c",
            "-o",
            "out.o",
        ],
        &["./optgym-cc", "@flags.rsp", "-nostdlib", "-r", "src/stats.c", "-o", "out.o"],
    ];
    for words in commands {
        let program = if words[0] == "optgym" { OPTGYM.into() } else { folder.join(words[0]) };
        assert_eq!(said(build_tool(&folder, program.to_str().unwrap()).args(&words[1..])), "", "{words:?}");
        assert!(!has_unwind_tables(&folder, "out.o"), "{words:?}");
        // A linker adds a note of its own.
        assert!(words.contains(&"-r") || folder.text_size("out.o") == best, "{words:?}");
        std::fs::remove_file(folder.join("out.o")).unwrap();
    }
}

#[test]
fn all_else_is_as_clang_does_it() {
    let (folder, _) = project_with_sure_gain();
    folder.write("broken.c", "int f( {");
    folder.write("start.S", ".text\n");
    let flags = ["-Oz", "-Iinclude", "-DSCALE=100"];
    let cases: [&[&str]; 10] = [
        &["--version"],
        &["-E", "src/stats.c"],
        &["-MM", "src/stats.c"],
        &["-S", "src/stats.c", "-o", "-"],
        &["-c", "src/stats.c", "-o", "-"],
        &["-c", "start.S", "--help"],
        &["-c", "broken.c"],
        &["-c", "absent.c"],
        &["-c", "src/stats.c", "-Weverything"],
        &["-c", "src/stats.c", "-Weverything", "-Werror"],
    ];
    // clang names itself in messages as it was called.
    let seen = |output: Output| {
        let messages = stderr(&output).replace(&format!("clang-{}:", llvm_major()), "clang:");
        (output.status.code(), messages, output.stdout)
    };
    for args in cases {
        let ours = folder.optgym(&["cc"]).args(flags).args(args).output().unwrap();
        assert_eq!(
            seen(ours),
            seen(folder.tool("clang").args(flags).args(args).output().unwrap()),
            "{args:?}"
        );
    }
    let mut from_stdin = folder.optgym(&["cc", "-E", "-P", "-DA=B", "-"]);
    assert_eq!(stdout(from_stdin.stdin(std::fs::File::open(folder.write("in", "A")).unwrap())).trim(), "B");
}

#[test]
fn a_recipe_that_no_longer_applies_gives_a_notice_and_clangs_own_object() {
    let (folder, _) = project_with_sure_gain();
    let check = |file: &str, from: &str, to: &str, flag: &str, why: &str| {
        let original = folder.read(file);
        assert!(original.contains(from), "{from}");
        folder.write(file, original.replacen(from, to, 1));
        let notice = said(folder.optgym(&["cc"]).args(STATS).args([flag, "-o", "ours.o"]));
        assert!(notice.starts_with("optgym: notice: src/stats.c") && notice.contains(why), "{why}: {notice}");
        stdout(folder.tool("clang").args(STATS).args([flag, "-o", "theirs.o"]));
        assert!(bytes(&folder, "ours.o") == bytes(&folder, "theirs.o"), "{why}");
        folder.write(file, original);
    };
    check("src/stats.c", "value > 50", "value > 60", "-w", "it has changed");
    check("src/swap.h", "a && b", "a", "-w", "a header or a macro");
    check(RECIPE, "", "", "-DNDEBUG", "a header or a macro");
    check(RECIPE, "", "", "-fwrapv", "are now -fwrapv");
    check(RECIPE, "", "", "-flto", "with -flto");
    check(RECIPE, "clang = \"", "clang = \"1", "-w", "is for clang 1");
    check(RECIPE, "-passes=forceattrs", "-passes=gone", "-w", "unknown pass name");
    check(RECIPE, "-passes=forceattrs", "-passes=internalize", "-w", "cannot stand in for clang's");
    check(RECIPE, "format_version = 1", "format_version = 9", "-w", "format 9");
    check(RECIPE, "[[file]]", "<<<<<<< HEAD\n[[file]]", "-w", "not a recipe: line 4");

    assert_eq!(said(folder.optgym(&["cc"]).args(STATS).env("OPTGYM_RECIPE", "off")), "");
    assert!(bytes(&folder, "stats.o") == bytes(&folder, "theirs.o"));
}

#[test]
fn a_later_search_keeps_what_is_better_and_spares_other_files() {
    let (folder, best) = project_with_sure_gain();
    let recipe = folder.read(RECIPE);
    let notice = said(folder.optgym(&["search", "db.json", "--steps=0"]).args(FOR_SIZE));
    assert!(notice.contains("an earlier search did better"), "{notice}");
    assert!(folder.read(RECIPE) == recipe && recipe.contains(&format!("tuned_bytes = {best}")));

    // An entry from before there were pins no longer gives the size that it states.
    folder.write(RECIPE, recipe.replace("guarded = true\n", ""));
    assert!(!said(folder.optgym(&["search", "db.json", "--steps=0"]).args(FOR_SIZE)).contains("earlier"));
    assert!(folder.read(RECIPE).contains("guarded = true") && !folder.read(RECIPE).contains("uwtable"));

    let output = folder.optgym(&["search", "db.json", "--steps=0", "--recipe=Makefile"]).output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains("Makefile: not a recipe"));
    assert_eq!(bytes(&folder, "Makefile"), std::fs::read(data("project/Makefile")).unwrap());
}

#[test]
fn a_recipe_in_format_1_keeps_opening() {
    let folder = project();
    let version = stdout(tool("clang").arg("-dumpversion"));
    let stored = std::fs::read_to_string(data("formats/recipe-1.toml")).unwrap();
    folder.write(RECIPE, stored.replace("19.1.7", version.trim()));
    folder.write("two.c", "int kept(void) { return 1; }\nint dropped(void) { return 2; }\n");
    // Its entry matches, and would take a symbol away.
    let notice = said(&mut folder.optgym(&["cc", "-Oz", "-c", "two.c"]));
    assert!(notice.contains("cannot stand in for clang's") && notice.contains("dropped"), "{notice}");
    assert!(stdout(folder.tool("llvm-nm").arg("two.o")).contains("dropped"));
}

#[test]
fn an_entry_from_before_pins_runs_without_its_experimental_passes() {
    let (folder, _) = project_with_recipe(&["bare", "-Oz", "-mergefunc"], &[BARE]);
    let old = folder.read(RECIPE).replace("guarded = true\n", "");
    folder.write(RECIPE, &old);
    let notice = said(folder.optgym(&["cc"]).args(STATS));
    assert!(notice.contains("experimental passes: -mergefunc"), "{notice}");
    assert!(!has_unwind_tables(&folder, "stats.o"));

    folder.write(RECIPE, old.replace("ObjectTextSizeBytes", "IrInstructionCount"));
    assert_eq!(said(folder.optgym(&["cc"]).args(STATS)), "");
}

#[test]
#[ignore = "long"]
fn real_libraries_shrink_in_their_own_builds_and_still_work() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/tune-library");
    let mut saved = 0;
    for (library, objects, suffix) in [("bzip2", "", ".o"), ("lz4", "out/CMakeFiles/lz4_shared.dir", ".c.o")]
    {
        let folder = Folder::new();
        let said = said(build_tool(&folder, script).args([library, "work", "--time=5s"]));
        assert!(!said.contains("optgym: notice") && !said.contains("search measured"), "{said}");
        let found =
            stdout(Command::new("find").arg(folder.join("work/source").join(objects)).args(["-name", "*.o"]));
        for result in optgym::search::SearchResult::load_all(folder.join("work/results.json")).unwrap() {
            let stem = result.benchmark.rsplit(['#', '/']).next().unwrap().trim_end_matches(".c");
            let object = found.lines().find(|path| path.ends_with(&format!("/{stem}{suffix}"))).expect(stem);
            let is_clangs = said.contains(&format!("{}: clang -Oz alone is smaller", result.benchmark));
            let size = folder.text_size(object) as f64;
            assert!(if is_clangs { size < result.best } else { size == result.best }, "{object}: {size}");
        }
        saved += folder.text_size("work/plain.so") - folder.text_size("work/tuned.so");
    }
    assert!(saved > 0);
}
