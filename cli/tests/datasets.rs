//! Datasets: listing, sampling, splitting, fetching, and that their programs run.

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

mod archives {
    use super::*;

    /// A web server on a loopback port that gives one reply to everything.
    struct Mirror {
        url: String,
        requests: Arc<AtomicUsize>,
    }

    impl Mirror {
        fn new(status: &str, stated_length: usize, body: &[u8]) -> Self {
            let head =
                format!("HTTP/1.1 {status}\r\nContent-Length: {stated_length}\r\nConnection: close\r\n\r\n");
            let reply = [head.as_bytes(), body].concat();
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let mirror =
                Self { url: format!("http://{}/", listener.local_addr().unwrap()), requests: Arc::default() };
            let requests = mirror.requests.clone();
            std::thread::spawn(move || {
                for mut stream in listener.incoming().flatten() {
                    let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
                    lines.find(String::is_empty);
                    requests.fetch_add(1, Ordering::Relaxed);
                    let _ = stream.write_all(&reply);
                }
            });
            mirror
        }

        fn install(&self, folder: &Folder, args: &[&str]) -> Command {
            let mut command = folder.optgym(&["datasets", "blas-v0", "--install"]);
            command.args(args).env("OPTGYM_MIRROR", &self.url).env("no_proxy", "127.0.0.1");
            command
        }
    }

    /// Runs stock `tar` on what is in `tree`, and returns the checksum of the archive.
    fn pack(folder: &Folder, archive: &str, args: &[&str]) -> String {
        stdout(
            Command::new("tar").args(["-caf", archive, "-C", "tree"]).args(args).current_dir(folder.path()),
        );
        stdout(Command::new("sha256sum").arg(folder.join(archive)))[..64].to_owned()
    }

    fn write_bitcode(folder: &Folder, path: &str, source: &str) {
        folder.write("source.c", source);
        let output = folder.write(path, "");
        stdout(folder.tool("clang").args(["-O1", "-emit-llvm", "-c", "source.c", "-o"]).arg(output));
    }

    /// A stand-in for the archive of `blas-v0`, and its checksum.
    fn blas(folder: &Folder) -> (Vec<u8>, String) {
        write_bitcode(folder, "tree/blas-v0/1.bc", "int one(void) { return 1; }");
        write_bitcode(folder, "tree/blas-v0/more/2.bc", "int two(void) { return 2; }");
        let sha256 = pack(folder, "blas.tar.bz2", &["."]);
        (std::fs::read(folder.join("blas.tar.bz2")).unwrap(), sha256)
    }

    /// Installs from local archives. The mirror is an empty folder, so that no mistake can reach the web.
    fn install_local(folder: &Folder, dataset: &str, archives: &[(&str, &[&str])]) -> Command {
        let mut command = folder.optgym(&["datasets", dataset]);
        for (archive, args) in archives {
            command.args(["--archive", archive, "--sha256", &pack(folder, archive, args)]);
        }
        command.env("OPTGYM_MIRROR", format!("file://{}", folder.join("tmp").display()));
        command
    }

    #[test]
    fn a_bad_download_leaves_nothing_and_the_next_one_works() {
        let folder = Folder::new();
        let (archive, sha256) = blas(&folder);
        let (whole, half) = (archive.len(), &archive[..archive.len() / 2]);
        let file = "llvm_bitcodes-10.0.0-blas-v0.tar.bz2";
        for (mirror, cause) in [
            (Mirror::new("404 Not Found", 0, b""), "404"),
            (Mirror::new("200 OK", whole, half), "cannot download"),
            (Mirror::new("200 OK", half.len(), half), "SHA-256"),
        ] {
            refused(&mut mirror.install(&folder, &["--sha256", &sha256]), &[file, cause]);
            assert_eq!(cached(&folder), [""; 0]);
        }
        let mirror = Mirror::new("200 OK", whole, &archive);
        refused(&mut mirror.install(&folder, &[]), &[&sha256, "should have e724a8114709"]);
        assert_eq!(cached(&folder), [""; 0]);
        stdout(&mut mirror.install(&folder, &["--sha256", &sha256]));
        assert_eq!(folder.json(&["datasets", "blas-v0"])["installed"], true);
    }

    #[test]
    fn eight_installs_at_once_give_one_good_copy() {
        let folder = Folder::new();
        let (archive, sha256) = blas(&folder);
        let mirror = Mirror::new("200 OK", archive.len(), &archive);
        let start = |_| {
            mirror
                .install(&folder, &["--sha256", &sha256])
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        };
        for child in [(); 8].map(start) {
            let output = child.wait_with_output().unwrap();
            assert_eq!(output.stdout, b"blas-v0 is installed: 2 benchmarks\n", "{}", stderr(&output));
        }
        assert_eq!((mirror.requests.load(Ordering::Relaxed), cached(&folder).len()), (1, 1));
        assert!(folder.json(&["run", "blas-v0/more/2", "--observe", "Ir"]).to_string().contains("@two"));
        refused(&mut folder.optgym(&["run", "blas-v0/more/../1"]), &["unknown blas-v0 benchmark"]);
    }

    #[test]
    fn an_archive_stays_in_its_folder_and_within_its_limit() {
        let folder = Folder::new();
        let install = |archive, args: &[&str]| install_local(&folder, "blas-v0", &[(archive, args)]);
        folder.write("tree/file", "x");
        refused(&mut install("up.tar", &["-P", "--transform=s,^,../,", "file"]), &["lies outside"]);
        let absolute = format!("--transform=s,^,{}/,", folder.path().display());
        refused(&mut install("absolute.tar", &["-P", &absolute, "file"]), &["lies outside"]);
        refused(&mut install("other.tar", &["file"]), &["no folder blas-v0"]);
        std::fs::File::create(folder.join("tree/zeros")).unwrap().set_len(65 << 20).unwrap();
        refused(&mut install("large.tar.gz", &["zeros"]), &["unpacks to more than"]);
        assert_eq!(cached(&folder), [""; 0]);

        // A link to the test's folder, and then a file under the link's name.
        std::os::unix::fs::symlink(folder.path(), folder.join("tree/blas-v0")).unwrap();
        folder.write("tree/1.bc", "x");
        stdout(&mut install("link.tar", &["--transform=s,^1,blas-v0/1,", "blas-v0", "1.bc"]));
        assert!(!folder.join("1.bc").exists() && !folder.join("file").exists());
    }

    #[test]
    fn cbench_runs_on_its_data() {
        let folder = Folder::new();
        let source = r#"#include <stdio.h>
            int main(int argc, char **argv) {
                return argc != 2 || fgetc(fopen("_finfo_dataset", "r")) != '1' || fgetc(fopen(argv[1], "r")) != 'c';
            }"#;
        write_bitcode(&folder, "tree/cBench-v1/crc32.bc", source);
        folder.write("tree/runtime_data/telecom_data/3.pcm", "c");
        let archives: [(_, &[_]); 2] =
            [("code.tar.bz2", &["cBench-v1"]), ("data.tar.bz2", &["runtime_data"])];
        stdout(&mut install_local(&folder, "cbench-v1", &archives));
        passes(&folder, "cbench-v1/crc32?dataset=2");
        refused(&mut folder.optgym(&["run", "cbench-v1/crc32?dataset=20"]), &["dataset=19"]);
    }

    #[test]
    fn two_cbench_programs_have_fewer_input_sets() {
        let folder = Folder::new();
        let source =
            "int atoi(const char *);\nint main(int n, char **v) { return atoi(v[1]) == 512 ? 0 : 3; }";
        write_bitcode(&folder, "tree/cBench-v1/bitcount.bc", source);
        write_bitcode(&folder, "tree/cBench-v1/stringsearch2.bc", "int main(void) { return 0; }");
        for file in ["1.txt", "1.s.txt", "2.txt", "2.s.txt"] {
            folder.write(&format!("tree/runtime_data/office_data/{file}"), "text");
        }
        let archives: [(_, &[_]); 2] = [("code.tar", &["cBench-v1"]), ("data.tar", &["runtime_data"])];
        stdout(&mut install_local(&folder, "cbench-v1", &archives));
        // Only a run that exits with 0 has a time.
        let timed = |name: &str| folder.optgym(&["run", &format!("cbench-v1/{name}"), "--observe=Runtime"]);
        stdout(&mut timed("bitcount?dataset=1"));
        refused(&mut timed("bitcount"), &["1125000"]);
        refused(&mut timed("bitcount?dataset=2"), &["dataset=0 to dataset=1"]);
        passes(&folder, "cbench-v1/stringsearch2?dataset=0");
        refused(&mut timed("stringsearch2?dataset=1"), &["the only input set is dataset=0"]);
    }

    const CHSTONE: &str = "patmos_HLS-e62d878ceb91e5a18007ca2e0a9602ee44ff7d59/benchmarks/CHStone";

    #[test]
    fn all_of_chstone_compiles_with_its_files_that_have_no_extension() {
        let folder = Folder::new();
        let mains = "adpcm/adpcm aes/aes blowfish/bf dfadd/dfadd dfdiv/dfdiv dfmul/dfmul dfsin/dfsin gsm/gsm \
            jpeg/main mips/mips motion/mpeg2 sha/sha_driver";
        for (program, main) in mains.split(' ').map(|path| path.split_once('/').unwrap()) {
            let write =
                |file: &str, text: &str| folder.write(&format!("tree/{CHSTONE}/{program}/{file}"), text);
            write(&format!("{main}.c"), "#include \"part.c\"\nint main() { return ONE - one; }\n");
            if program.starts_with("df") {
                write("part.c", "#include \"softfloat-macros\"\n#include \"softfloat-specialize\"\n");
                write("softfloat-macros", "#define ONE 1\n");
                write("softfloat-specialize", "int one = 1;\n");
            } else {
                write("part.c", "#define ONE 1\nint one = 1;\n");
            }
        }
        stdout(&mut install_local(&folder, "chstone-v0", &[("chstone.tar.gz", &[CHSTONE])]));
        let listed = stdout(&mut folder.optgym(&["datasets", "chstone-v0"]));
        assert_eq!(listed.lines().count(), 12);
        for name in listed.lines() {
            let result = folder.json(&["run", name, "--observe=IrInstructionCount"]);
            assert!(result["observations"]["IrInstructionCount"].as_i64() > Some(0), "{result}");
        }
    }

    /// Installs a program that is not C23 in each dataset of old C, and validates them under the compiler `gcc`.
    fn assert_old_c_validates(folder: &Folder, gcc: &str) {
        let source = "typedef int bool;\n#define false 0\nint twice();\nstatic nothing() { return; }\n\
            main() { char *p = 0; int *q = p; long n = q; nothing(); return twice(n) + later(); }\n\
            int twice(n) long n; { bool typeof_unqual = false; return 2 * n + typeof_unqual; }\n\
            later() { return 0; }\n";
        let datasets = [
            ("anghabench-v1", "AnghaBench-d8034ac8562b8c978376008f4b33df01b8887b19", "a/f.c", "a/f"),
            ("jotaibench-v0", "jotaibench/jotaibench-v0", "f.c", "f"),
            ("chstone-v0", CHSTONE, "gsm/gsm.c", "gsm"),
        ];
        for (dataset, root, file, member) in datasets {
            folder.write(&format!("tree/{root}/{file}"), source);
            stdout(&mut install_local(folder, dataset, &[("old.tar", &[root])]));
            let (name, gcc) = (format!("{dataset}/{member}"), format!("--option=gcc={gcc}"));
            let result = folder.json(&["run", &name, "--env=gcc-v0", &gcc, "--observe=validation"]);
            assert_eq!(result["observations"]["validation"]["status"], "passed", "{result}");
        }
    }

    #[test]
    fn old_c_is_not_compiled_as_c23() {
        let folder = Folder::new();
        // GCC 12 has none of C23's keywords, so the stand-in looks at the last standard that it is given.
        let script = "#!/bin/sh\nfor word; do case $word in -std=*) std=$word ;; esac; done\n\
            case \"$*\" in *f.c* | *gsm.c*) [ \"$std\" = -std=gnu17 ] || exit 1 ;; esac\nexec gcc \"$@\"\n";
        stdout(Command::new("chmod").arg("+x").arg(folder.write("new-gcc", script)));
        assert_old_c_validates(&folder, "./new-gcc");
        passes(&folder, "jotaibench-v0/f");
    }

    #[test]
    #[ignore = "long"]
    fn old_c_compiles_under_a_new_gcc() {
        let gcc =
            std::env::var("OPTGYM_TEST_NEW_GCC").expect("OPTGYM_TEST_NEW_GCC must name a GCC of 15 or later");
        assert_old_c_validates(&Folder::new(), &gcc);
    }

    #[test]
    fn sources_written_for_old_compilers_load() {
        let folder = Folder::new();
        folder.write(
            &format!("tree/{CHSTONE}/jpeg/main.c"),
            "#include \"part.c\"\nmain() { return later(); }\nlater() { return part; }",
        );
        folder.write(&format!("tree/{CHSTONE}/jpeg/part.c"), "int part;");
        stdout(&mut install_local(&folder, "chstone-v0", &[("chstone.tar.gz", &[CHSTONE])]));
        passes(&folder, "chstone-v0/jpeg");

        folder.write(
            "tree/ProgramData/1/7.txt",
            b"// caf\xe9\r\nvoid main()\r\n{ char text[MAX]; cin >> text; }\r\n",
        );
        stdout(&mut install_local(&folder, "poj104-v1", &[("poj.tar.gz", &["ProgramData"])]));
        assert!(folder.json(&["run", "poj104-v1/1/7", "--observe", "Ir"]).to_string().contains("i32 @main("));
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
