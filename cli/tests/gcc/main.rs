//! `gcc-v0`, against GCC and binutils run by hand.

mod containers;
mod results;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::process::Command;

use optgym::{
    Benchmark, CompilerEnv, Env, EnvBuilder, ErrorKind, LoadOptions, Query, Result, Value, Verdict,
};
use optgym_service::Permissions;
use serde_json::{Value as Json, json};
use support::{Folder, TINY_PROGRAM, data, started, stderr, stdout};

const EMPTY_MAIN: &str = "int main(void) { return 0; }\n";

fn gcc(name: &str) -> EnvBuilder {
    optgym::make("gcc-v0").option("gcc", name)
}

/// GCC with the option `-DFAULT`, whose values go wrong as they say.
fn faulty() -> EnvBuilder {
    gcc(data("gcc/faulty-gcc").to_str().unwrap()).option("define.FAULT", "crash,hang,miscompile")
}

fn newest_gcc() -> String {
    std::env::var("OPTGYM_TEST_NEW_GCC").expect("OPTGYM_TEST_NEW_GCC must name a GCC of version 14 or later")
}

fn tiny() -> Benchmark {
    Benchmark::from_bytes("tiny.c", TINY_PROGRAM)
}

/// Takes the actions in one step, which also asks for the text size.
fn act(env: &mut CompilerEnv, names: &[&str]) -> Result<optgym::Step> {
    let actions: Vec<_> = names.iter().map(|name| env.action_space().action(name).unwrap()).collect();
    env.apply(&actions, &Query::default().observe("text_size"))
}

fn text(env: &mut CompilerEnv, name: &str) -> String {
    env.observe_as(name).unwrap()
}

fn shell(folder: &Folder, script: &str) -> String {
    stdout(Command::new("sh").args(["-ec", script]).current_dir(folder.path()))
}

fn text_size(folder: &Folder, file: &str) -> i64 {
    shell(folder, &format!("size {file} | awk 'NR == 2 {{ print $1 }}'")).trim().parse().unwrap()
}

fn options(env: &mut CompilerEnv) -> Vec<Json> {
    let spec: Json = serde_json::from_str(&env.send_parameter("gcc_spec", "").unwrap()).unwrap();
    spec["options"].as_array().unwrap().clone()
}

fn set_choices(env: &mut CompilerEnv, choices: &[i64]) -> Result<String> {
    env.send_parameter("choices", &choices.iter().map(i64::to_string).collect::<Vec<_>>().join(","))
}

#[test]
fn it_conforms() {
    support::assert_conforms("gcc-v0", &[("gcc", "gcc")], "default", &tiny());
}

fn assert_options_are_read(name: &str, versions: std::ops::RangeInclusive<u32>) {
    let major: u32 = stdout(Command::new(name).arg("-dumpversion")).trim()[..2].parse().unwrap();
    assert!(versions.contains(&major), "{name} is GCC {major}");
    let mut env = started(gcc(name).option("unsafe", "true"), tiny());
    assert!(env.compiler_version().unwrap().starts_with(&format!("GCC {major}.")));
    let by_name = |option: Json| (option["name"].as_str().unwrap().to_owned(), option);
    let options: BTreeMap<_, _> = options(&mut env).into_iter().map(by_name).collect();

    // The help without -Q is another listing than the one that is read, and shows an alias as "Same as".
    let mut help = Command::new(name);
    help.args(["--help=optimizers", "--help=params"]).env("LC_ALL", "C").env("COLUMNS", "9999");
    let help = stdout(&mut help);
    let listed = help.lines().filter(|line| line.starts_with("  -") && !line.starts_with("  -O"));
    let is_alias = |line: &str| line.contains("Same as -") && !line.contains("-freciprocal-math");
    let listed = listed.filter(|line| !is_alias(line) && !line.contains("-fassume-phsa"));
    let names = listed.map(|line| line.split_whitespace().next().unwrap().split(['<', '[']).next().unwrap());
    let names: Vec<_> = names.map(|name| name.replace("-fno-", "-f")).collect();
    let missing: Vec<_> = names.iter().filter(|name| !options.contains_key(*name)).collect();
    assert!(names.len() > 500 && missing.is_empty(), "{missing:?}");
    let extra: Vec<_> = options.keys().filter(|name| !names.contains(name)).collect();
    assert_eq!(extra, ["-O"]);

    let flags = |name: &str| options[name]["flags"].as_array().expect(name).clone();
    let range = |name: &str| [&options[name]["min"], &options[name]["max"]].map(|end| end.as_i64().unwrap());
    assert_eq!(flags("-O").contains(&json!("-Oz")), major >= 12);
    assert_eq!(flags("-ftree-vectorize"), ["-ftree-vectorize", "-fno-tree-vectorize"]);
    assert_eq!(flags("-fstack-protector-all"), ["-fstack-protector-all"]);
    assert!(flags("-fthreadsafe-statics").contains(&json!("-fno-threadsafe-statics")));
    assert_eq!(flags("-fexcess-precision=").contains(&json!("-fexcess-precision=16")), major >= 12);
    let hidden = if major <= 12 { "--param=evrp-mode=ranger" } else { "-finline-stringops=memcpy" };
    assert!(flags(hidden.trim_end_matches(char::is_alphabetic)).contains(&json!(hidden)));
    assert_eq!(range("--param=max-combine-insns="), [2, 4]);
    assert_eq!(range("--param=prefetch-minimum-stride="), [0, i32::MAX.into()]);
    assert_eq!(range("-falign-loops="), [0, 65536]);
}

#[test]
fn options_are_read_from_gcc_11_and_12() {
    assert_options_are_read("gcc-11", 11..=11);
    assert_options_are_read("gcc-12", 12..=12);
}

#[test]
#[ignore = "long"]
fn options_are_read_from_a_new_gcc() {
    assert_options_are_read(&newest_gcc(), 14..=99);
}

/// Compiles an empty `main` with each end of each option that `wanted` picks by position and name.
fn assert_ends_compile(name: &str, levels: &[i64], wanted: impl Fn(usize, &str) -> bool) {
    let mut env = started(gcc(name).option("unsafe", "true"), Benchmark::from_bytes("empty.c", EMPTY_MAIN));
    let (options, mut failures) = (options(&mut env), Vec::new());
    for (at, option) in options.iter().enumerate().filter(|(at, o)| wanted(*at, o["name"].as_str().unwrap()))
    {
        let span = || option["max"].as_i64().unwrap() - option["min"].as_i64().unwrap();
        let last = option["flags"].as_array().map_or_else(span, |flags| flags.len() as i64 - 1);
        for (&level, end) in levels.iter().flat_map(|level| [(level, 0), (level, last)]) {
            let mut choices = vec![-1; options.len()];
            choices[0] = level;
            choices[at] = end;
            set_choices(&mut env, &choices).unwrap();
            failures.extend(env.observe("obj_size").err().map(|error| error.to_string()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_ends_of_known_traps_and_of_a_sample_compile_under_cc() {
    let traps = "live-patching protector threadsafe falign pack-struct patchable -mode= -debug= interference \
        dse-max-object insn-uid minimum-stride excess-precision";
    assert_ends_compile("cc", &[2], |at, name| {
        at % 16 == 0 || traps.split(' ').any(|trap| name.contains(trap))
    });
}

#[test]
#[ignore = "long"]
fn both_ends_of_every_option_compile_under_every_gcc() {
    for name in ["cc", "gcc-11", &newest_gcc()] {
        assert_ends_compile(name, &[-1, 2], |_, _| true);
    }
}

#[test]
fn actions_and_parameters_set_choices() {
    let mut env = started(gcc("gcc").option("define.BLOCK", "8,16,32"), tiny());
    let names = env.action_space().space.names().unwrap().to_vec();
    let has = |name: &str| names.iter().any(|known| known == name);
    assert!(has("-fexcess-precision=standard") && has("--param=max-combine-insns=4"));
    assert!(has("--param=inline-min-speedup+=10") && !has("--param=inline-min-speedup+=100"));
    for flag in
        ["-Ofast", "-ffast-math", "-fpack-struct", "-fshort-enums", "-fshort-wchar", "-fpack-struct=1"]
    {
        assert!(!has(flag), "{flag}");
    }

    let (up, down) = ("--param=max-sched-insn-conflict-delay+=1", "--param=max-sched-insn-conflict-delay-=1");
    assert!(!act(&mut env, &[down]).unwrap().had_effect);
    act(&mut env, &[up; 12]).unwrap();
    act(&mut env, &["-DBLOCK=16", "-O1", "-O2", "-fno-dce"]).unwrap();
    let line = "gcc -O2 -fno-dce --param=max-sched-insn-conflict-delay=10 -DBLOCK=16 -w -c tiny.c -o tuned.o";
    assert_eq!(text(&mut env, "command_line"), line);

    let choices: Vec<i64> = env.observe_as("choices").unwrap();
    env.reset().unwrap();
    assert_eq!(set_choices(&mut env, &choices).unwrap(), "");
    let ending_in = |last| [&choices[..choices.len() - 1], &[last]].concat();
    for wrong in [choices[1..].to_vec(), [&choices[..], &[0]].concat(), ending_in(3), ending_in(-2)] {
        assert_eq!(set_choices(&mut env, &wrong).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
    assert_eq!(env.send_parameter("timeout", "soon").unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(text(&mut env.fork().unwrap(), "command_line"), line);
}

/// Runs the state's command line in `folder`, and compares `tuned.o` with the observations.
fn assert_object_is_as_by_hand(env: &mut CompilerEnv, folder: &Folder) {
    let line = text(env, "command_line");
    shell(folder, &line);
    let object = std::fs::read(folder.join("tuned.o")).unwrap();
    assert!(env.observe_as::<Vec<u8>>("obj").unwrap() == object, "{line}");
    assert_eq!(env.observe("obj_size").unwrap(), object.len().into());
    assert_eq!(text(env, "obj_hash"), shell(folder, "md5sum tuned.o")[..32]);
    assert_eq!(env.observe("text_size").unwrap(), text_size(folder, "tuned.o").into());
}

#[test]
fn products_equal_those_of_the_command_line() {
    let folder = Folder::new();
    let cxx = "#include <cstdio>\nint main(int n, char **) { try { throw n; } catch (int e) { printf(\"%d\", e); } }";
    let latin_1 = [b"\xef\xbb\xbf/* caf\xe9 */\r\n", TINY_PROGRAM.as_bytes()].concat();
    let files = [
        ("a.c", TINY_PROGRAM.as_bytes(), "-DX"),
        ("b.cpp", cxx.as_bytes(), "-g"),
        ("mon été.C", &latin_1, "-g"),
    ];
    for (seed, (name, source, flag)) in (0..).zip(files) {
        let mut options = LoadOptions::default();
        options.flags.push(flag.into());
        let mut env =
            started(gcc("gcc"), Benchmark::load_with(folder.write(name, source), &options).unwrap());
        act(&mut env, &["-O2"]).unwrap();
        for action in support::random_actions(&env, seed, 25) {
            env.step(action).unwrap();
        }
        assert_object_is_as_by_hand(&mut env, &folder);
        shell(&folder, &text(&mut env, "command_line").replace(" -c ", " -S ").replace("tuned.o", "tuned.s"));
        let assembly = folder.read("tuned.s");
        assert_eq!(text(&mut env, "asm"), assembly);
        assert_eq!(env.observe("asm_size").unwrap(), assembly.len().into());
        assert_eq!(text(&mut env, "asm_hash"), shell(&folder, "md5sum tuned.s")[..32]);
        assert_eq!(env.observe_as::<Verdict>("validation").unwrap(), Verdict::Passed, "{name}");
    }
}

#[test]
fn counts_baselines_and_rewards_agree_with_stock_tools() {
    let folder = Folder::new();
    let mut env = started(gcc("gcc"), folder.write("a.c", TINY_PROGRAM).as_path());
    assert_eq!(text(&mut env, "source"), TINY_PROGRAM);
    shell(
        &folder,
        "gcc -c a.c -fdump-rtl-dfinish=a.rtl -fdump-noaddr; gcc -Os -c a.c -o s.o; gcc -O3 -c a.c -o 3.o",
    );
    assert_eq!(text(&mut env, "rtl"), folder.read("a.rtl"));
    let counts: BTreeMap<String, usize> =
        serde_json::from_str(&text(&mut env, "instruction_counts")).unwrap();
    let listing = shell(&folder, "objdump -d --no-show-raw-insn a.o");
    assert_eq!(counts.values().sum::<usize>(), listing.matches(":\t").count());
    assert_eq!(counts["ret"], 2);

    let [initial, os, o3] = ["a.o", "s.o", "3.o"].map(|file| text_size(&folder, file));
    assert_eq!(
        ["text_size_Os", "text_size_O3"].map(|name| env.observe(name).unwrap()),
        [os.into(), o3.into()]
    );
    act(&mut env, &["-Os"]).unwrap();
    assert_eq!(
        ["text_size", "text_size_Os"].map(|name| env.reward(name).unwrap()),
        [(initial - os) as f64, 1.0]
    );
    env.send_parameter("gcc.set_runtimes_per_observation_count", "3").unwrap();
    assert_eq!(env.observe_as::<Vec<f64>>("runtime").unwrap().len(), 3);
    assert!(env.reward("runtime_O3").unwrap().is_finite());
}

/// A program of two files in two folders, with a header, a macro, a library, arguments and an input file.
fn project() -> Folder {
    let folder = Folder::new();
    let main = "#include <stdio.h>\n#include <stdlib.h>\n#include \"x.h\"\n\
        int main(int argc, char **argv) {\n\
          double x;\n\
          if (argc != 3 || fscanf(fopen(argv[1], \"r\"), \"%lf\", &x) != 1) return 1;\n\
          printf(\"%.3f\\n\", root(x) * atoi(argv[2]));\n\
        }\n";
    folder.write("a.c", main);
    folder.write(
        "lib/b.c",
        "#include <math.h>\n#include \"x.h\"\ndouble root(double x) { return pow(x, 1.0 / N); }\n",
    );
    folder.write("inc/x.h", "double root(double x);\n");
    folder.write("in.txt", "27\n");
    folder.write("expected.txt", "6.000\n");
    let manifest = "sources = ['a.c', 'lib/b.c']\nflags = '-DN=3 -Iinc -g'\nlibraries = ['m']\n\
        [run]\nargs = ['in.txt', '2']\nexpected_stdout = 'expected.txt'\n";
    folder.write("all.toml", manifest);
    folder.write("one.toml", format!("tune = ['lib/b.c']\n{manifest}"));
    folder
}

#[test]
fn a_program_of_several_files_validates_and_one_can_be_tuned_alone() {
    let folder = project();
    for (manifest, symbols) in [("all.toml", "main\nroot\n"), ("one.toml", "root\n")] {
        let mut env = started(gcc("gcc"), folder.join(manifest).as_path());
        act(&mut env, &["-O3", "-fno-omit-frame-pointer"]).unwrap();
        assert_eq!(env.observe_as::<Verdict>("validation").unwrap(), Verdict::Passed);
        assert_eq!(env.observe_as::<Vec<f64>>("runtime").unwrap().len(), 1);
        assert_object_is_as_by_hand(&mut env, &folder);
        assert_eq!(shell(&folder, "nm -gj --defined-only tuned.o"), symbols);
    }
}

#[test]
fn a_flag_that_crashes_or_hangs_gcc_costs_one_step() {
    let mut env = started(faulty(), tiny());
    act(&mut env, &["-O1"]).unwrap();
    let before = text(&mut env, "command_line");
    for (flag, timeout, kind) in
        [("-DFAULT=hang", "0.5", ErrorKind::Timeout), ("-DFAULT=crash", "", ErrorKind::Crashed)]
    {
        env.send_parameter("timeout", timeout).unwrap();
        let error = act(&mut env, &["-O2", flag]).unwrap_err();
        assert!(error.kind() == kind && error.process().unwrap().command.contains(&flag.into()), "{error}");
        assert_eq!(text(&mut env, "command_line"), before);
    }
    assert!(act(&mut env, &["-Os"]).unwrap().had_effect);

    // A step that asks for nothing compiles nothing, so it is the query that fails.
    env.step(env.action_space().action("-DFAULT=crash").unwrap()).unwrap();
    assert_eq!(env.observe("obj").unwrap_err().kind(), ErrorKind::Crashed);
    assert!(text(&mut env, "command_line").contains("-Os -DFAULT=crash"));
}

#[test]
fn wrong_code_fails_validation() {
    let source = "int puts(const char *);\nint main(int n, char **v) { if (n) puts(\"right\"); }";
    let mut env = started(faulty(), Benchmark::from_bytes("a.c", source));
    act(&mut env, &["-DFAULT=miscompile"]).unwrap();
    let verdict = env.observe_as::<Verdict>("validation").unwrap();
    assert!(matches!(&verdict, Verdict::Failed(why) if why.contains("expected \"right\"")), "{verdict:?}");
}

#[test]
fn faulty_benchmarks_and_options_are_named() {
    let mut env = gcc("gcc").observation("text_size").build().unwrap();
    for (name, source, words) in
        [("a.c", "int main( {", "a.c:1"), ("b.c", " ", "empty"), ("c.ll", ";", "LLVM IR")]
    {
        let error = env.reset_to(Benchmark::from_bytes(name, source)).unwrap_err();
        let said = error.to_string();
        assert!(
            error.kind() == ErrorKind::InvalidBenchmark && said.contains(name) && said.contains(words),
            "{said}"
        );
    }
    env.reset_to(Benchmark::from_bytes("library", "int table[4];")).unwrap();
    assert!(matches!(env.observe_as("validation").unwrap(), Verdict::NotRun(why) if why.contains("main")));
    assert_eq!([env.observe("runtime").unwrap(), env.observe("rtl").unwrap()], [Value::None, "".into()]);

    let cases = [
        ("gcc", "no-such-gcc", "apt-get install gcc"),
        ("gcc", "true", "is not GCC"),
        ("gcc", "docker:", "names no image"),
        ("define.N", "1,,2", "define.BLOCK=8,16,32"),
        ("flags.level", "-O2 -O3", "two actions called -O2"),
    ];
    for (key, value, words) in cases {
        let error = optgym::make("gcc-v0").option(key, value).build().unwrap_err();
        assert!(error.message().contains(words), "{error}");
    }
}

#[test]
fn a_server_refuses_a_wrapper_unless_it_allows_commands() {
    let mut bundle = optgym::proto::bundle::Bundle::of_file("a.c", EMPTY_MAIN);
    bundle.units[0].flags = vec!["-wrapper".into(), "env".into()];
    for (permissions, refusal) in
        [(Permissions::default(), Some(ErrorKind::PermissionDenied)), (Permissions::ALL, None)]
    {
        let server = support::serve("gcc-v0", &[("gcc", "gcc")], permissions);
        let mut env = optgym::connect(server.address()).observation("obj_size").build().unwrap();
        assert_eq!(
            env.reset_to(Benchmark::from_bundle("a", &bundle)).err().map(|error| error.kind()),
            refusal
        );
    }
}

#[test]
fn options_are_cached_by_compiler_and_objects_by_choices() {
    let folder = Folder::new();
    folder.write("a.c", TINY_PROGRAM);
    std::fs::copy(data("gcc/faulty-gcc"), folder.join("compiler")).unwrap();
    // What optgym prints, and how often it ran GCC with `word`.
    let run = |args: &[&str], word: &str| {
        let log = folder.write("log", "");
        let mut command = folder.optgym(args);
        command.args(["--env=gcc-v0", "--json"]).env("OPTGYM_GCC", "./compiler").env("GCC_LOG", log);
        (stdout(command.env("LC_ALL", "de_DE.UTF-8")), folder.read("log").matches(word).count())
    };
    let spaces = || run(&["spaces"], "--help=params");
    let (listing, reads) = spaces();
    assert_eq!((reads, spaces()), (1, (listing.clone(), 0)));

    let entry = std::fs::read_dir(folder.join("cache/gcc")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(&entry, std::fs::read_to_string(&entry).unwrap().replace("-fno-dce", "-fno-ecd")).unwrap();
    assert_eq!([spaces(), spaces()], [(listing.clone(), 1), (listing.clone(), 0)]);
    folder.write("compiler", folder.read("compiler") + "# Upgraded.\n");
    assert_eq!(spaces(), (listing, 1));

    let steps = ["run", "a.c", "--action=-O1", "--action=-O2", "--action=-O1", "--observe=choices"];
    assert_eq!(run(&steps, "a.c").1, 0);
    assert_eq!(run(&[&steps[..], &["--reward=obj_size", "--observe=obj_hash"]].concat(), "a.c").1, 3);
}

#[test]
fn the_command_line_can_search_and_replay_it() {
    let folder = Folder::new();
    folder.write("a.c", TINY_PROGRAM);
    // Few enough actions that a short search is sure to meet the one that helps.
    let actions =
        "--only-actions=-O1,-O3,-Os,-fno-asynchronous-unwind-tables,-fno-inline,-funroll-loops,-fno-dce";
    let search = |jobs| {
        let args = ["search", "a.c", "--env=gcc-v0", actions, "--steps=80", "--patience=3", "--jobs", jobs];
        let mut result = folder.json(&[&args[..], &["--save=r.json", "--output=best.o"]].concat());
        (result["seconds"], result["curve"]) = Default::default();
        result
    };
    let result = search("1");
    assert_eq!(result, search("3"));
    shell(&folder, "gcc -Os -c a.c");
    assert_eq!(
        [&result["baseline"], &result["best"]],
        [text_size(&folder, "a.o"), text_size(&folder, "best.o")].map(Json::from).each_ref()
    );
    assert!(result["best"].as_i64() < result["baseline"].as_i64() && result["validated"] == true, "{result}");
    let replayed = folder.json(&["replay", "r.json"]);
    assert_eq!((&replayed["best"], &replayed["validated"]), (&result["best"], &json!(true)));

    folder.json(&["run", "a.c", "--env=gcc-v0", "--action=-O2", "--output=best.s"]);
    assert_eq!(folder.read("best.s"), shell(&folder, "gcc -O2 -S a.c -o -"));
}

#[test]
#[ignore = "long"]
fn a_search_of_1000_steps_beats_os() {
    let folder = Folder::new();
    for name in ["builtin-v0/base64", "builtin-v0/sudoku"] {
        let result = folder.json(&["search", name, "--env=gcc-v0", "--steps=1000"]);
        assert!(
            result["best"].as_i64() < result["baseline"].as_i64() && result["validated"] == true,
            "{result}"
        );
    }
}
