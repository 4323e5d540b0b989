//! Files as people really have them.

use optgym::{Benchmark, Env, ErrorKind, LoadOptions};

use crate::support::*;

const SOURCE: &str = "int twice(int x) {\n  int y = x;\n  return y + y;\n}\n";

fn count(env: &mut impl Env) -> i64 {
    env.observe_as("IrInstructionCount").unwrap()
}

#[test]
fn unoptimised_clang_output_can_be_optimised_with_a_notice() {
    let folder = Folder::new();
    folder.write("a.c", SOURCE);
    for (flag, file) in [("-S", "a.ll"), ("-c", "a.bc")] {
        stdout(folder.tool("clang").args(["-O0", "-emit-llvm", flag, "a.c", "-o", file]));
        let mut env = started(llvm(), folder.join(file));
        assert!(env.step("-mem2reg").unwrap().had_effect);
        assert_eq!(count(&mut env), 2);
        assert!(env.observe_as::<Vec<String>>("Notices").unwrap()[0].contains("optnone"));

        let commands: String = env.observe_as("Commands").unwrap();
        stdout(std::process::Command::new("sh").args(["-ec", &commands]).current_dir(folder.path()));
        assert_same_ir(&ir(&mut env), &stdout(folder.tool("opt").args(["-S", "tuned.bc"])), &commands);
    }
}

#[test]
fn a_bad_file_gives_its_name_and_the_cause_and_the_next_reset_works() {
    let (folder, mut env) = (Folder::new(), started(llvm(), "builtin-v0/json"));
    let (bitcode, text) = (env.observe_as::<Vec<u8>>("Bitcode").unwrap(), ir(&mut env));
    let cases: [(&str, &[u8], &str); 13] = [
        ("empty.c", b"", "empty"),
        ("empty.ll", b"\n", "empty"),
        ("empty.bc", b"", "empty"),
        ("cut.bc", &bitcode[..bitcode.len() / 8 * 4], "error"),
        ("cut.ll", &text.as_bytes()[..text.len() / 2], "error"),
        ("cut.c", &SOURCE.as_bytes()[..30], "expected"),
        ("text.bc", text.as_bytes(), "not LLVM bitcode"),
        ("bitcode.c", &bitcode, "holds LLVM bitcode"),
        ("c.ll", SOURCE.as_bytes(), "expected top-level entity"),
        ("object.bc", b"\x7fELF\x02\x01\x01", "machine code"),
        ("notes.txt", SOURCE.as_bytes(), "known extensions"),
        ("wide.c", b"\xff\xfei\0n\0t\0", "UTF-16"),
        ("invalid.ll", b"define i32 @f() {\n%a = add i32 %a, 1\nret i32 %a\n}", "not valid"),
    ];
    for (name, contents, cause) in cases {
        let error = env.reset_to(folder.write(name, contents)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidBenchmark, "{name}: {error}");
        assert!(error.to_string().contains(name) && error.to_string().contains(cause), "{name}: {error}");
        env.reset_to(folder.write("good.c", SOURCE)).unwrap();
        assert!(env.step("-sroa").unwrap().had_effect);
    }
    let missing = env.reset_to(folder.join("missing.c")).unwrap_err();
    assert!(missing.kind() == ErrorKind::BenchmarkNotFound && missing.message().contains("missing.c"));
}

#[test]
fn the_way_a_file_was_saved_makes_no_difference() {
    let folder = Folder::new();
    let mut env = started(llvm(), folder.write("clean.c", SOURCE));
    let (expected, text) = (env.observe("Autophase").unwrap(), ir(&mut env));
    let variants = [
        ("crlf.c", SOURCE.replace('\n', "\r\n").into_bytes()),
        ("bom.c", format!("\u{feff}{SOURCE}").into_bytes()),
        ("latin1.c", [b"/* caf\xe9 */\n", SOURCE.as_bytes()].concat()),
        ("mes données/é $(x) 'q'?.c", SOURCE.into()),
        ("-dash.c", SOURCE.into()),
        ("@at.c", SOURCE.into()),
        ("UPPER.C", SOURCE.into()),
        ("upper.CPP", SOURCE.into()),
        ("windows.LL", format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes()),
    ];
    for (name, contents) in variants {
        env.reset_to(folder.write(name, contents)).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(env.observe("Autophase").unwrap(), expected, "{name}");
    }
}

#[test]
fn headers_travel_with_the_source_and_the_location_does_not() {
    let load = |folder: &Folder| {
        folder.write("inc/x.h", "#define NEXT \"../common/y.h\"\n#include NEXT\n");
        folder.write("common/y.h", "#include <stddef.h>\n#define Y (size_t)(N * 2)\n");
        folder.write("src/a.c", "#include <x.h>\nlong f(void) { return Y; }\n");
        let mut options = LoadOptions::default();
        options.directory = Some(folder.path().into());
        options.flags = vec!["-Iinc".into(), "-DN=21".into()];
        Benchmark::load_with("src/a.c", &options).unwrap()
    };
    // Each folder is gone by the time the benchmark is compiled.
    let (first, second) = (load(&Folder::new()), load(&Folder::new()));
    assert_eq!(first.digest(), second.digest());
    assert!(ir(&mut started(llvm(), first)).contains("ret i64 42"));
}
