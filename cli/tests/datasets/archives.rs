//! Installing datasets from archives, and from a mirror on loopback.

use super::*;
use crate::support::scripts::script;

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
    stdout(Command::new("tar").args(["-caf", archive, "-C", "tree"]).args(args).current_dir(folder.path()));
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
    let archives: [(_, &[_]); 2] = [("code.tar.bz2", &["cBench-v1"]), ("data.tar.bz2", &["runtime_data"])];
    stdout(&mut install_local(&folder, "cbench-v1", &archives));
    passes(&folder, "cbench-v1/crc32?dataset=2");
    refused(&mut folder.optgym(&["run", "cbench-v1/crc32?dataset=20"]), &["dataset=19"]);
}

#[test]
fn two_cbench_programs_have_fewer_input_sets() {
    let folder = Folder::new();
    let source = "int atoi(const char *);\nint main(int n, char **v) { return atoi(v[1]) == 512 ? 0 : 3; }";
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
        let write = |file: &str, text: &str| folder.write(&format!("tree/{CHSTONE}/{program}/{file}"), text);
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
    let body = "for word; do case $word in -std=*) std=$word ;; esac; done\n\
        case \"$*\" in *f.c* | *gsm.c*) [ \"$std\" = -std=gnu17 ] || exit 1 ;; esac\nexec gcc \"$@\"";
    script(folder.path(), "new-gcc", body);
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
