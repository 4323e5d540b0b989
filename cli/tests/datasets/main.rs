//! Datasets: listing, sampling, splitting, fetching, and that their programs run.

mod archives;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use optgym::{Benchmark, Dataset, Env, ErrorKind, Profile, Split, Verdict};
use support::{Folder, ir, llvm, started, stderr, stdout};

fn names(dataset: &str) -> Vec<String> {
    Dataset::open(dataset).unwrap().names().unwrap()
}

/// Runs a command that must fail with a message that has all of `words`.
#[track_caller]
fn refused(command: &mut Command, words: &[&str]) {
    let output = command.output().unwrap();
    let message = stderr(&output);
    assert_eq!(output.status.code(), Some(1), "{message}");
    let error = message.split_once("error: ").map_or("", |(_, error)| error);
    assert!(words.iter().all(|word| error.contains(word)), "{words:?} are not all in {message}");
}

/// What is in the cache of datasets, but for locks and seals.
fn cached(folder: &Folder) -> Vec<String> {
    let entries = folder.join("cache/datasets").read_dir().unwrap();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| !name.ends_with(".lock") && !name.ends_with(".seal"))
        .collect()
}

mod listing {
    use super::*;

    #[test]
    fn the_embedded_datasets_hold_every_program_in_the_tree() {
        for (dataset, folder) in [("builtin-v0", ""), ("loops-v0", "loops")] {
            let files = support::program(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
            let outputs = files.filter(|path| path.extension().is_some_and(|extension| extension == "out"));
            let expected: BTreeSet<_> =
                outputs.map(|path| format!("{dataset}/{}", path.file_stem().unwrap().display())).collect();
            assert_eq!(names(dataset), Vec::from_iter(expected));
        }
        let bytes = Benchmark::load("loops-v0/dot").unwrap().program().contents().cloned().unwrap();
        assert_eq!(optgym::proto::bundle::Bundle::decode(&bytes).unwrap().profile, Profile::Speed);
    }

    #[test]
    fn no_library_is_on_both_sides_of_the_split() {
        let side = |split| Dataset::open("libs-v0").unwrap().split(split).names().unwrap();
        let libraries = |names: Vec<String>| -> BTreeSet<String> {
            names.iter().map(|name| name.split('/').nth(1).unwrap().to_owned()).collect()
        };
        let (train, test) = (side(Split::Train), side(Split::Test));
        assert_eq!(train.len() + test.len(), BTreeSet::from_iter(names("libs-v0")).len());
        let (train, test) = (libraries(train), libraries(test));
        assert!(train.is_disjoint(&test));
        // Published results depend on the split, so it must not move.
        assert_eq!((train.len(), Vec::from_iter(test)), (10, vec!["brotli".into(), "lz4".into()]));
    }

    #[test]
    fn a_part_ends_at_a_slash() {
        assert_eq!(names("libs-v0/lz4/lz4"), ["libs-v0/lz4/lz4"]);
        assert_eq!(names("benchmark://libs-v0/sqlite"), ["libs-v0/sqlite", "libs-v0/sqlite/sqlite3"]);
        assert_eq!(names("libs-v0/sqlite/"), names("libs-v0/sqlite"));
        let error = Dataset::open("libs-v0/lz").unwrap().names().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BenchmarkNotFound);
        assert!(error.message().contains("lz4"), "{error}");
    }

    #[test]
    fn a_sample_follows_from_its_seed() {
        for name in ["libs-v0", "csmith-v0"] {
            let dataset = Dataset::open(name).unwrap();
            let sample = dataset.sample(100, 1).unwrap();
            assert_eq!(BTreeSet::from_iter(&sample).len(), 100);
            assert_eq!(dataset.sample(10, 1).unwrap(), sample[..10]);
            assert_ne!(dataset.sample(10, 2).unwrap(), sample[..10]);
            let printed = Folder::new().json(&["datasets", name, "--sample", "100", "--seed", "1"]);
            assert_eq!(printed["benchmarks"], serde_json::json!(sample));
        }
        assert_eq!(
            Dataset::open("loops-v0").unwrap().sample(1000, 0).unwrap().len(),
            names("loops-v0").len()
        );
    }

    #[test]
    fn a_generator_splits_too() {
        let csmith = Dataset::open("csmith-v0").unwrap();
        let side = |split| BTreeSet::from_iter(csmith.clone().split(split).sample(1000, 0).unwrap());
        let test = side(Split::Test);
        assert!(test.len() == 1000 && test.is_disjoint(&side(Split::Train)));
        let held_out = csmith.sample(1000, 0).unwrap().iter().filter(|name| test.contains(*name)).count();
        assert!((150..250).contains(&held_out), "{held_out}");
    }

    #[test]
    fn a_folder_splits_the_same_wherever_it_is() {
        let folder = Folder::new();
        let held_out = |place: &str| {
            (0..30).for_each(|n| drop(folder.write(&format!("{place}/src/f{n}.c"), format!("int f{n};"))));
            let test = Dataset::open(folder.join(place)).unwrap().split(Split::Test);
            let names = test.sample(100, 3).unwrap();
            let first = names[0].rsplit('/').next().unwrap().trim_end_matches(".c");
            assert!(
                ir(&mut started(llvm(), test.benchmark(&names[0]).unwrap())).contains(&format!("@{first} "))
            );
            names.iter().map(|name| name.rsplit('/').next().unwrap().to_owned()).collect::<Vec<_>>()
        };
        let here = held_out("here");
        assert!(here.len() < 15, "{here:?}");
        assert_eq!(here, held_out("else/wh\u{e8}re it is"));
    }

    #[test]
    fn mistakes_get_a_way_forward() {
        let folder = Folder::new();
        refused(&mut folder.optgym(&["datasets", "lib-v0"]), &["libs-v0"]);
        refused(&mut folder.optgym(&["datasets", "csmith-v0"]), &["endless", "--sample"]);
        refused(&mut folder.optgym(&["run", "csmith-v0/x"]), &["takes a seed"]);
        refused(&mut folder.optgym(&["run", "libs-v0/zlib/deflat"]), &["zlib/deflate"]);
        refused(&mut folder.optgym(&["run", "npb-v0/1"]), &["optgym datasets npb-v0 --install"]);
        refused(
            folder.optgym(&["run", "csmith-v0/1", "--env", "llvm-v0"]).env("PATH", ""),
            &["apt-get install csmith"],
        );
        assert!(cached(&folder).is_empty());
    }

    #[test]
    fn an_exported_benchmark_builds_with_stock_tools() {
        let folder = Folder::new();
        folder.json(&["datasets", "loops-v0/dot", "--export", "out"]);
        stdout(folder.tool("clang").args(["-O1", "out/dot.c", "-lm", "-o", "dot"]));
        assert_eq!(stdout(&mut Command::new(folder.join("dot"))), folder.read("out/dot.out"));
        refused(&mut folder.optgym(&["datasets", "loops-v0/dot", "--export", "out"]), &["not empty"]);
    }
}

mod generators {
    use super::*;

    #[test]
    fn csmith_gives_the_stock_program_and_it_runs() {
        let folder = Folder::new();
        Benchmark::load("csmith-v0/3").unwrap().export(folder.join("out")).unwrap();
        let stock = stdout(Command::new("csmith").args(["--seed", "3"]).current_dir(folder.path()));
        assert_eq!(folder.read("out/csmith-3.c"), stock);
        validates("csmith-v0/3", &["-O3"]);
    }

    #[test]
    fn llvm_stress_is_that_of_the_environments_llvm() {
        let folder = Folder::new();
        folder.write("stock.ll", stdout(folder.tool("llvm-stress").arg("--seed=7")));
        let stock = folder.json(&["run", "stock.ll", "--observe", "Autophase"]);
        let choice = std::env::var("OPTGYM_LLVM").unwrap_or_else(|_| support::llvm_major().to_string());
        let mut run = folder.optgym(&["run", "llvm-stress-v0/7", "--observe", "Autophase", "--json"]);
        let printed =
            stdout(run.args(["--option", &format!("llvm={choice}")]).env("OPTGYM_LLVM", "/nowhere"));
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&printed).unwrap()["observations"],
            stock["observations"]
        );
    }

    #[test]
    fn a_service_makes_them_from_a_name_alone() {
        use optgym::proto::{Program, Service};
        let options = optgym::Options::default();
        let llvm = optgym_service::envs::find("llvm-v0").unwrap();
        let service = llvm.open(&options, optgym_service::Permissions::default()).unwrap();
        for name in ["csmith-v0/3", "llvm-stress-v0/3", "loops-v0/dot"] {
            service.start_session(Program::named(format!("benchmark://{name}")), 0, &[]).unwrap();
        }
        for uri in ["generator://csmith-v0/3", "generator://llvm-stress-v0/3"] {
            service.start_session(Program::named(uri), 0, &[]).unwrap();
        }
    }

    #[test]
    fn compilergyms_scheme_for_generators_names_the_same_benchmarks() {
        let folder = Folder::new();
        for (dataset, seed) in [("llvm-stress-v0", 1), ("csmith-v0", 3)] {
            let (plain, uri) = (format!("{dataset}/{seed}"), format!("generator://{dataset}/{seed}"));
            assert_eq!(ir(&mut started(llvm(), &*uri)), ir(&mut started(llvm(), &*plain)));
            assert_eq!(names(&uri), [plain]);
            let sample = |name: &str| Dataset::open(name).unwrap().sample(3, 0).unwrap();
            assert_eq!(sample(&format!("generator://{dataset}")), sample(dataset));
            assert!(!Benchmark::load(&uri).unwrap().export(folder.join(dataset)).unwrap().is_empty());
        }
        refused(&mut folder.optgym(&["run", "generator://llvm-stress-v0/x"]), &["takes a seed"]);
    }
}

/// The benchmark validates after `-Oz`, from the command line.
#[track_caller]
fn passes(folder: &Folder, name: &str) {
    let result = folder.json(&["run", name, "--action=-Oz", "--observe", "Validation"]);
    let verdict = &result["observations"]["Validation"];
    assert_eq!(verdict["status"], "passed", "{name}: {verdict}");
}

/// The benchmark validates as it is, and after each of `actions` alone.
fn validates(name: &str, actions: &[&str]) {
    let mut env = started(llvm().option("timeout", "20m"), name);
    for action in [None].into_iter().chain(actions.iter().copied().map(Some)) {
        env.reset().unwrap();
        action.into_iter().for_each(|action| drop(env.step(action).unwrap()));
        assert_eq!(env.observe_as::<Verdict>("Validation").unwrap(), Verdict::Passed, "{name}, {action:?}");
    }
}

mod programs {
    use super::*;

    const LEVELS: [&str; 2] = ["-Oz", "-O3"];

    #[test]
    fn a_few_validate_at_each_level() {
        ["builtin-v0/json", "builtin-v0/raytrace", "loops-v0/dot"]
            .iter()
            .for_each(|name| validates(name, &LEVELS));
    }

    #[test]
    #[ignore = "long"]
    fn every_embedded_program_validates_at_each_level() {
        [names("builtin-v0"), names("loops-v0")].concat().iter().for_each(|name| validates(name, &LEVELS));
    }

    #[test]
    #[ignore = "long"]
    fn every_library_validates_at_each_level() {
        let linked = names("libs-v0").into_iter().filter(|name| name.split('/').count() == 2);
        linked.for_each(|name| validates(&name, &LEVELS));
    }

    #[test]
    #[ignore = "long"]
    fn every_library_file_compiles_to_some_code() {
        let mut env = llvm().build().unwrap();
        let is_empty = |name: &String| {
            env.reset_to(name).unwrap();
            env.observe_as::<i64>("IrInstructionCount").unwrap() == 0
        };
        let files = names("libs-v0").into_iter().filter(|name| name.split('/').count() == 3);
        assert_eq!(files.filter(is_empty).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn a_library_comes_through_cargo_and_validates() {
        let folder = Folder::new();
        passes(&folder, "libs-v0/bzip2");
        passes(&folder, "libs-v0/bzip2/huffman");
        assert_eq!(cached(&folder), ["bzip2-sys-0.1.13"]);
        let ir = folder.json(&["run", "libs-v0/bzip2/huffman", "--observe", "Ir"]).to_string();
        assert!(ir.contains("@BZ2_hbAssignCodes") && !ir.contains("@BZ2_blockSort") && !ir.contains("@main"));
    }

    #[test]
    fn cargo_follows_its_own_configuration_and_another_crate_is_refused() {
        let folder = Folder::new();
        let config = "[source.crates-io]\nreplace-with = 'own'\n[source.own]\ndirectory = 'crates'\n";
        folder.write("home/config.toml", config);
        folder.write("crates/bzip2-sys/Cargo.toml", "[package]\nname = 'bzip2-sys'\nversion = '0.1.13'\n");
        folder.write("crates/bzip2-sys/src/lib.rs", "");
        folder.write("crates/bzip2-sys/.cargo-checksum.json", r#"{"files": {}, "package": "abc123"}"#);
        let mut run = folder.optgym(&["run", "libs-v0/bzip2"]);
        run.env("CARGO_HOME", folder.join("home")).env("CARGO_NET_OFFLINE", "true");
        refused(&mut run, &["bzip2-sys 0.1.13", "SHA-256 is abc123"]);
        refused(run.env("CARGO", "/nowhere"), &["apt-get install cargo"]);
        assert_eq!(cached(&folder), [""; 0]);
    }
}
