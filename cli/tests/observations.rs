//! The observations that represent a module: graphs, tokens, embeddings and named counts.

mod support;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use optgym::{CompilerEnv, Env, ErrorKind};
use optgym_service::Permissions;
use serde_json::{Value as Json, json};
use support::*;

const REPRESENTATIONS: [&str; 13] = [
    "InstCountDict",
    "InstCountNorm",
    "InstCountNormDict",
    "AutophaseDict",
    "Programl",
    "ProgramlJson",
    "ProgramlTensors",
    "LexedIr",
    "LexedIrTuple",
    "Inst2vecPreprocessedText",
    "Inst2vecEmbeddingIndices",
    "Inst2vec",
    "CpuInfo",
];

fn observe(env: &mut CompilerEnv, name: &str) -> Json {
    env.observe(name).unwrap().to_json()
}

fn items(json: &Json) -> &[Json] {
    json.as_array().unwrap()
}

fn column(rows: &Json, key: &str) -> Json {
    items(rows).iter().map(|row| row[key].clone()).collect()
}

fn full_text(node: &Json) -> &str {
    node["features"]["full_text"][0].as_str().unwrap_or_default()
}

/// Each module under `data/features`, with what CompilerGym 0.2.5 gave for it.
fn recorded() -> Vec<(PathBuf, Json)> {
    let files = std::fs::read_dir(data("features")).unwrap().map(|entry| entry.unwrap().path());
    let values = |file: &Path| serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let files = files.filter(|path| path.extension().unwrap() == "json");
    let all: Vec<_> = files.map(|file| (file.with_extension("ll"), values(&file))).collect();
    assert_eq!(all.len(), 7);
    all
}

#[test]
fn programl_counts_equal_compilergym() {
    for (file, expected) in recorded() {
        let mut env = started(llvm(), &file);
        let graph = observe(&mut env, "Programl");
        // LLVM 22 leaves spare declarations behind when it upgrades lifetime markers in text.
        let markers = |text: String| text.matches("declare void @llvm.lifetime").count();
        let spare = markers(ir(&mut env)) - markers(std::fs::read_to_string(&file).unwrap());
        for (name, list, key, value, extra) in [
            ("programl_instruction_nodes", "nodes", "type", 0, spare),
            ("programl_variable_nodes", "nodes", "type", 1, 0),
            ("programl_control_edges", "links", "flow", 0, 0),
            ("programl_call_edges", "links", "flow", 2, 2 * spare),
        ] {
            let count = items(&graph[list]).iter().filter(|item| item[key] == value).count();
            assert_eq!(count - extra, expected[name], "{name} of {file:?}");
        }
    }
}

#[test]
fn programl_operands_keep_their_llvm_10_positions_and_texts() {
    let folder = Folder::new();
    let text = r#"
        %pair = type { i32, i8 }
        @g = global i32 7
        define <2 x i32> @f(<2 x i32> %v, i8 %unused, i32 %x) {
          %p = load %pair, ptr @g
          %e = extractvalue %pair %p, 0
          %s = shufflevector <2 x i32> %v, <2 x i32> zeroinitializer, <2 x i32> <i32 1, i32 0>
          switch i32 %x, label %a [ i32 3, label %a
                                    i32 4, label %a ], !prof !0
        a:
          ret <2 x i32> %s
        }
        !0 = !{!"branch_weights", i32 1, i32 2, i32 4}"#;
    let graph = observe(&mut started(llvm(), folder.write("a.ll", text)), "ProgramlJson");
    let node = |id: &Json| &graph["nodes"][id.as_u64().unwrap() as usize];
    let uses = items(&graph["links"]).iter().filter(|e| e["flow"] == 1 && node(&e["target"])["type"] == 0);
    let show = |e: &Json| {
        let (user, operand) = (node(&e["target"])["text"].as_str().unwrap(), full_text(node(&e["source"])));
        format!("{user} {}: {operand}", e["position"])
    };
    let expected = [
        "extractvalue 0: struct %4",
        "load 0: @g = global i32 7",
        "ret 0: <2 x i32> %6",
        "shufflevector 0: <2 x i32> %0",
        "shufflevector 1: <2 x i32> zeroinitializer",
        "shufflevector 2: <2 x i32> <i32 1, i32 0>",
        "switch 0: i32 %2",
        "switch 2: i32 3",
        "switch 4: i32 4",
    ];
    assert_eq!(Vec::from_iter(uses.map(show).collect::<BTreeSet<_>>()), expected);
    let switch = items(&graph["nodes"]).iter().find(|node| node["text"] == "switch").unwrap();
    assert!(full_text(switch).ends_with("    i32 4, label %7\n  ], !prof !0"), "{switch}");
    assert_eq!(switch["features"]["llvm_profile_total_weight"], json!([7]));
}

#[test]
fn programl_of_one_state_is_the_same_in_four_processes() {
    let folder = Folder::new();
    // Left to itself, LLVM would print the unnamed type in this constant as an address.
    let unnamed =
        "%0 = type { i8 }\ndefine void @unnamed(ptr %p) {\nstore %0 { i8 1 }, ptr %p\nret void\n}\n";
    folder.write("a.ll", std::fs::read_to_string(data("features/lexer-raw.ll")).unwrap() + unnamed);
    let args = ["run", "a.ll", "--action=-sroa", "--observe=Programl", "--observe=ProgramlTensors"];
    let outputs: BTreeSet<_> = (0..4).map(|_| stdout(&mut folder.optgym(&args))).collect();
    assert_eq!(outputs.len(), 1);
    assert!(outputs.first().unwrap().contains(" { i8 1 }"));
}

/// Checks that each representation is in its space, and that they agree with each other.
fn check_representations(env: &mut CompilerEnv) {
    for name in REPRESENTATIONS {
        let (value, description) = (env.observe(name).unwrap(), env.description());
        let space = &description.observations[description.observation_index(name).unwrap()];
        assert!(space.space.contains(&value) && space.space.contains(&space.default), "{name}");
    }
    check_graph(env);

    let (lexed, tuples) = (observe(env, "LexedIr"), observe(env, "LexedIrTuple"));
    for (at, key) in ["token_id", "token_kind", "token_category", "token_value"].into_iter().enumerate() {
        assert!(items(&tuples).iter().map(|tuple| &tuple[at]).eq(items(&lexed[key])), "{key}");
    }
    let count = |kind| items(&lexed["token_kind"]).iter().filter(|known| *known == kind).count();
    let counts = observe(env, "InstCountDict");
    assert_eq!((count("Error"), json!(count("kw_store"))), (0, counts["StoreCount"].clone()));

    let statements = env.observe_as::<Vec<String>>("Inst2vecPreprocessedText").unwrap().len();
    assert_eq!(env.observe_as::<Vec<i64>>("Inst2vecEmbeddingIndices").unwrap().len(), statements);
    assert_eq!(env.observe_as::<ndarray::ArrayD<f32>>("Inst2vec").unwrap().shape(), [statements, 200]);
}

fn check_graph(env: &mut CompilerEnv) {
    let (graph, tensors) = (observe(env, "ProgramlJson"), observe(env, "ProgramlTensors"));
    let (nodes, links) = (&graph["nodes"], &graph["links"]);
    assert_eq!(tensors["edge_index"], json!([column(links, "source"), column(links, "target")]));
    for key in ["flow", "position"] {
        assert_eq!(tensors[format!("edge_{key}")], column(links, key));
    }
    for key in ["type", "function", "block"] {
        assert_eq!(tensors[format!("node_{key}")], column(nodes, key));
    }
    let words: Vec<String> = env.observe_as("ProgramlVocabulary").unwrap();
    assert_eq!(items(nodes).len(), items(&tensors["node_text"]).len());
    for (node, number) in items(nodes).iter().zip(items(&tensors["node_text"])) {
        let (text, word) = (node["text"].as_str().unwrap(), &words[number.as_u64().unwrap() as usize]);
        let is_known = words.iter().any(|known| known == text);
        assert!(if is_known { word == text } else { word.starts_with('[') }, "{word} for {node}");
        // The text is cut from the printed module, and one slip would shift all that follows.
        if node["type"] == 0 && !full_text(node).is_empty() {
            assert!(full_text(node).split([' ', ',']).take(4).any(|word| word == text), "{node}");
        }
    }
}

#[test]
fn tensors_agree_with_the_json() {
    recorded().iter().for_each(|(file, _)| check_graph(&mut started(llvm(), file)));
}

#[test]
fn the_numbers_of_node_texts_are_fixed() {
    let words: Vec<String> =
        started(llvm(), data("formats/identity.ll")).observe_as("ProgramlVocabulary").unwrap();
    let documented = [1, 3, 69, 70, 85, 89, 136].map(|at| words[at].as_str());
    assert_eq!(documented, ["[external]", "ret", "freeze", "ptr", "struct", "<2 x i1>", "<64 x ptr>"]);
}

#[test]
fn named_and_normalised_counts_follow_the_vectors() {
    let mut env = started(llvm(), data("features/corners-raw.ll"));
    let (counts, autophase) = (observe(&mut env, "InstCountDict"), observe(&mut env, "AutophaseDict"));
    assert_eq!([&counts["TotalInstsCount"], &counts["TotalFuncsCount"], &counts["PHICount"]], [12, 3, 2]);
    assert_eq!([&autophase["const32Bit"], &autophase["numConstOnes"], &autophase["testUnary"]], [6, 5, 1]);
    let norm: Vec<f32> = env.observe_as("InstCountNorm").unwrap();
    assert_eq!((norm.len(), &norm[..2]), (69, &[5.0 / 12.0, 0.25][..]));
    assert_eq!(observe(&mut env, "InstCountNormDict")["TotalFuncsDensity"], 0.25);
}

#[test]
fn a_module_with_no_code_has_every_representation() {
    let folder = Folder::new();
    check_representations(&mut started(
        llvm(),
        folder.write("a.ll", "declare void @f()\ndeclare void @g()\n"),
    ));
}

fn check_an_episode(env: &mut CompilerEnv) {
    assert_ne!(observe(env, "InstCountDict")["InvokeCount"], 0);
    check_representations(env);
    for action in ["-sroa", "-Oz"] {
        assert!(env.step(action).unwrap().had_effect, "{action}");
    }
    check_representations(env);
}

#[test]
fn cxx_with_exceptions_and_debug_info_has_every_representation() {
    let folder = Folder::new();
    let source = "struct Guard { long id; ~Guard(); };\nint risky(int);\n\
                  template <class T> T attempt(T x) {\n  Guard guard{x};\n\
                  try { if (x < 0) throw 1.5; return risky(x); } catch (int n) { return n; } catch (...) { throw; }\n}\n\
                  int entry(int x) { return attempt(x); }\n";
    folder.write("a.cpp", source);
    let flags = ["-g", "-Oz", "-Xclang", "-disable-llvm-passes", "-emit-llvm", "-c", "a.cpp"];
    stdout(folder.tool("clang").args(flags));
    check_an_episode(&mut started(llvm(), folder.join("a.bc")));
}

fn bitcode_from_rustc(folder: &Folder) -> PathBuf {
    folder.write("a.rs", "pub fn shout(words: &[&str]) -> String { words.concat().to_uppercase() + \"!\" }");
    let flags = ["--crate-type=lib", "--emit=llvm-bc", "-Copt-level=1", "-Cno-prepopulate-passes", "a.rs"];
    stdout(std::process::Command::new("rustc").args(flags).current_dir(folder.path()));
    folder.join("a.bc")
}

#[test]
#[ignore = "long"]
fn bitcode_from_rustc_has_every_representation() {
    let folder = Folder::new();
    check_an_episode(&mut started(llvm().option("llvm", "22"), bitcode_from_rustc(&folder)));
}

#[test]
#[ignore = "long"]
fn bitcode_from_a_newer_llvm_is_refused_with_both_versions() {
    let folder = Folder::new();
    let mut env = llvm().option("llvm", "19").build().unwrap();
    let error = env.reset_to(bitcode_from_rustc(&folder)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidBenchmark);
    assert!(["a.bc", "-rust-", "LLVM 19"].iter().all(|part| error.message().contains(part)), "{error}");
}

#[test]
fn loading_loses_nothing_but_value_names() {
    let folder = Folder::new();
    let source = "asm(\".globl marker\");\n__attribute__((section(\".mine\"), used)) static int kept = 3;\n\
                  inline int shared(int x) { return x + kept; }\nint entry(int x) { return shared(x); }\n";
    folder.write("a.cpp", source);
    let flags = ["-g", "-O1", "-Xclang", "-disable-llvm-passes", "-emit-llvm", "-S", "a.cpp"];
    stdout(folder.tool("clang").args(flags));
    folder.write("a.ll", folder.read("a.ll") + "!my.notes = !{!900}\n!900 = !{!\"keep me\"}\n");
    let loaded = ir(&mut started(llvm(), folder.join("a.ll")));
    for part in
        ["!DILocalVariable(name: \"x\"", "!my.notes", "keep me", "comdat any", "\".mine\"", ".globl marker"]
    {
        assert!(loaded.contains(part), "{part} is missing from\n{loaded}");
    }
    stdout(folder.tool("opt").args(["a.ll", "-o", "a.bc"]));
    assert_same_ir(&loaded, &stdout(folder.tool("opt").args(["-discard-value-names", "-S", "a.bc"])), "a.ll");
}

#[test]
fn inst2vec_gives_compilergyms_indices_and_embeddings() {
    let folder = Folder::new();
    let mut env = started(llvm(), folder.write("a.ll", "@a = global i32 5, align 4\n@b = global ptr null\n"));
    assert_eq!(env.observe_as::<Vec<i64>>("Inst2vecEmbeddingIndices").unwrap(), [1, 8564]);
    let rows: ndarray::ArrayD<f32> = env.observe_as("Inst2vec").unwrap();
    assert_eq!([rows[[0, 0]], rows[[1, 199]]], [-0.29506433, 0.44808227]);
}

#[test]
fn inst2vec_installs_nothing_from_the_wrong_wheel() {
    let folder = Folder::new();
    folder.write("a.ll", "declare void @f()\n");
    folder.write("wrong.whl", "PK");
    let optgym =
        |args: &[&str], wheel| folder.optgym(args).env("OPTGYM_COMPILER_GYM_WHEEL", wheel).output().unwrap();
    for (wheel, cause) in [("wrong.whl", "SHA-256"), ("missing.whl", "No such file")] {
        let output = optgym(&["run", "a.ll", "--observe=Inst2vec"], wheel);
        assert_eq!(output.status.code(), Some(1));
        assert!(stderr(&output).contains(wheel) && stderr(&output).contains(cause), "{}", stderr(&output));
    }
    let report = optgym(&["doctor", "--env=llvm-v0"], "wrong.whl");
    assert!(report.status.success() && String::from_utf8_lossy(&report.stdout).contains("not installed yet"));
    assert!(optgym(&["run", "a.ll", "--observe=Inst2vecPreprocessedText"], "wrong.whl").status.success());

    folder.write("cache/models/inst2vec-v1/dictionary.pickle", b"\x80\x03}(X\xff\xff");
    assert!(stderr(&optgym(&["run", "a.ll", "--observe=Inst2vec"], "wrong.whl")).contains("is damaged"));
}

#[test]
fn cpu_info_agrees_with_lscpu() {
    let info = observe(&mut started(llvm(), data("formats/identity.ll")), "CpuInfo");
    let table = stdout(std::process::Command::new("lscpu").arg("--parse=CORE"));
    let cores: BTreeSet<_> = table.lines().filter(|line| !line.starts_with('#')).collect();
    assert_eq!((info.as_object().unwrap().len(), &info["cores_count"]), (12, &json!(cores.len())));
}

#[test]
fn bitcode_files_are_new_need_permission_and_end_with_the_service() {
    let module = data("features/corners-raw.ll");
    let mut env = started(llvm(), &module);
    let [first, second] = [(); 2].map(|()| env.observe_as::<String>("BitcodeFile").unwrap());
    std::fs::remove_file(first).unwrap();
    assert_eq!(std::fs::read(second).unwrap(), env.observe_as::<Vec<u8>>("Bitcode").unwrap());

    let server = serve("llvm-v0", &[], Permissions::default());
    let refused = started(optgym::connect(server.address()), &module).observe("BitcodeFile").unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::PermissionDenied);

    let folder = Folder::new();
    let path = stdout(&mut folder.optgym(&["run", module.to_str().unwrap(), "--observe=BitcodeFile"]));
    assert!(Path::new(&path).starts_with(folder.join("tmp")), "{path}");
    assert_eq!(std::fs::read_dir(folder.join("tmp")).unwrap().count(), 0);
}
