use super::*;

/// Each changes the object, and `llc` knows nothing of the first two.
const FLAGS: [&str; 3] = ["-ffunction-sections", "-fno-pic", "-fno-asynchronous-unwind-tables"];

fn sizes(folder: &Folder, module: &str, id: &str) -> [i64; 2] {
    let asked = ["--observe", "ObjectTextSizeOz", "--observe", "ObjectTextSizeBytes"];
    let action = if id == "llvm-v0" { &["--action=-Oz"][..] } else { &[] };
    let seen = &folder.json(&[&["run", module, "--env", id], &asked[..], action].concat())["observations"];
    ["ObjectTextSizeOz", "ObjectTextSizeBytes"].map(|name| seen[name].as_i64().unwrap())
}

#[test]
fn a_corpus_as_mlgo_extracts_it_gives_the_sizes_of_its_commands() {
    let folder = Folder::new();
    std::fs::create_dir_all(folder.join("my corpus/lib")).unwrap();
    let mut expected = Vec::new();
    for (name, level) in [("calc", "-Oz"), ("csv", "-O2")] {
        let clang = |more: &[&str]| {
            stdout(
                folder
                    .tool("clang")
                    .args(FLAGS)
                    .args([level, "-c", "-o", "a.o"])
                    .args(more)
                    .arg(program(&format!("{name}.c"))),
            )
        };
        clang(&[]);
        expected.push(folder.text_size("a.o"));
        clang(&["-Xclang", "-fembed-bitcode=all"]);
        let dumps = [("llvmbc", "bc"), ("llvmcmd", "cmd")].map(|(section, extension)| {
            format!("--dump-section=.{section}=my corpus/lib/{name}.o.{extension}")
        });
        stdout(folder.tool("llvm-objcopy").args(dumps).args(["a.o", "b.o"]));
    }
    let description = json!({ "has_thinlto": false, "modules": ["lib/calc.o", "lib/csv.o"] });
    folder
        .write("my corpus/corpus_description.json", format!("\u{feff}{description:#}").replace('\n', "\r\n"));
    folder.write("my corpus/unlisted.c", "int x;");

    let modules = ["my corpus/lib/calc.o.bc", "my corpus/lib/csv.o.bc"];
    for name in ["my corpus", "my corpus/corpus_description.json"] {
        assert_eq!(folder.json(&["datasets", name])["benchmarks"], json!(modules));
    }
    for (module, bytes) in modules.iter().zip(&expected) {
        assert_eq!(sizes(&folder, module, "inline-v0"), [*bytes; 2], "{module}");
        assert_eq!(sizes(&folder, module, "regalloc-v0")[0], *bytes, "{module}");
    }
    assert_eq!(sizes(&folder, modules[0], "llvm-v0"), [expected[0]; 2]);

    let result = folder.json(&["search", modules[0], "--env", "inline-v0", "--steps", "8"]);
    assert!(result["validated"] == true && result["best"].as_i64() < result["baseline"].as_i64(), "{result}");

    let mut changed = description.clone();
    changed["global_command_override"] =
        json!(["-cc1", "-triple", "x86_64-pc-linux-gnu", "-emit-obj", "-O1"]);
    folder.write("my corpus/corpus_description.json", changed.to_string());
    stdout(folder.tool("clang").args([
        "-cc1",
        "-emit-obj",
        "-O1",
        "-w",
        "-x",
        "ir",
        modules[0],
        "-o",
        "c.o",
    ]));
    assert_eq!(sizes(&folder, modules[0], "inline-v0")[0], folder.text_size("c.o"));
    assert_ne!(folder.text_size("c.o"), expected[0]);

    changed["global_command_override"] = json!(["<UNSPECIFIED>"]);
    folder.write("my corpus/corpus_description.json", changed.to_string());
    assert!(refusal(&mut folder.optgym(&["run", modules[0]])).contains("has yet to be filled in"));
    folder.write("my corpus/corpus_description.json", description.to_string());
    std::fs::remove_file(folder.join("my corpus/lib/calc.o.cmd")).unwrap();
    assert!(refusal(&mut folder.optgym(&["run", modules[0]])).contains("calc.o.cmd: no such file"));
}

#[test]
fn a_corpus_of_a_build_gives_the_sizes_of_its_objects() {
    let folder = Folder::new();
    folder.write("src/calls.c", format!("#include \"own.h\"\n{CALLS}"));
    folder.write("include/own.h", "int own = N;");
    folder.write("src/lib/é.cpp", std::fs::read(program("inventory.cpp")).unwrap());
    folder.write("src/debug.c", "int x;");
    let cc = format!("{} cc {}", env!("CARGO_BIN_EXE_optgym"), tool("clang").get_program().display());
    let build = format!(
        "{cc} -Oz {0} -Iinclude -DN=3 -MD -c src/calls.c && {cc} -Os {0} -c src/lib/é.cpp && {cc} -c src/debug.c",
        FLAGS.join(" ")
    );
    let made = stdout(&mut folder.optgym(&["corpus", "--json", "-o", "corpus", "--", "sh", "-c", &build]));
    let made: Json = serde_json::from_str(&made).unwrap();
    assert_eq!(made["modules"], json!(["calls.c.o", "lib/é.cpp.o"]));
    assert!(made["left_out"][0].as_str().unwrap().ends_with("debug.c"));

    // It needs nothing of the project.
    ["src", "include"].iter().for_each(|name| std::fs::remove_dir_all(folder.join(name)).unwrap());
    for (module, object) in [("corpus/calls.c.o.bc", "calls.o"), ("corpus/lib/é.cpp.o.bc", "é.o")] {
        assert_eq!(sizes(&folder, module, "inline-v0"), [folder.text_size(object); 2], "{module}");
    }
    assert!(refusal(&mut folder.optgym(&["corpus", "-o", "corpus", "--", "true"])).contains("new or empty"));
    assert!(refusal(&mut folder.optgym(&["corpus", "-o", "other", "--", "true"])).contains("optgym cc"));

    let module = optgym::Benchmark::load(folder.join("corpus/calls.c.o.bc")).unwrap();
    let server = serve("inline-v0", &[], Default::default());
    let error = optgym::connect(server.address()).build().unwrap().reset_to(module).unwrap_err();
    assert!(error.message().contains("--allow-flags"), "{error}");
}
