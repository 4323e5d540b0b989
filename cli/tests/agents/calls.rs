//! Episodes by the tools, and calls that go wrong.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use optgym::agents::{Settings, Toolbox};

use super::*;

#[test]
fn an_episode_has_the_figures_of_stock_tools_and_can_be_undone_forked_and_saved() {
    let folder = Folder::new();
    folder.write("p.c", std::fs::read(program("base64.c")).unwrap());
    let mut mcp = Mcp::new(&folder, &[]);
    let session = mcp.start("p.c");
    let (first, stock) = (mcp.step(&session, &["sroa"]), mcp.step(&session, &["default<Oz>"]));
    assert!(stock["cost"].as_i64() < first["cost"].as_i64());
    let fork = mcp.ok("fork", json!({ "session": session }))["session"].take();
    assert_eq!(mcp.ok("undo", json!({ "session": session }))["cost"], first["cost"]);
    mcp.ok("undo", json!({ "session": session }));
    assert_says(mcp.refusal("undo", json!({ "session": session })), "nothing to undo");
    assert_eq!(mcp.validate(&fork)["cost"], stock["cost"]);

    let found = mcp.ok("search", json!({ "session": session, "steps": 12 }));
    let saved = mcp.ok("save", json!({ "session": session, "path": "result.json" }));
    assert!(saved["reward"].as_f64() > Some(0.0) && saved["cost"] == found["cost"], "{saved}");
    assert_eq!(folder.json(&["replay", "result.json", "-o", "best.o"])["same_figure"], true);
    assert_eq!(saved["cost"], folder.text_size("best.o"));

    let recorded = mcp.ok("save", json!({ "session": session, "path": "optgym-recipe.toml" }));
    let clang = tool("clang").get_program().to_string_lossy().into_owned();
    stdout(&mut folder.optgym(&["cc", &clang, "-Oz", "-c", "p.c", "-o", "built.o"]));
    stdout(folder.tool("clang").args(["-Oz", "-c", "p.c", "-o", "stock.o"]));
    assert_eq!(
        [&recorded["tuned_bytes"], &recorded["plain_bytes"]],
        ["built.o", "stock.o"].map(|it| json!(folder.text_size(it))).each_ref()
    );
    assert!(folder.text_size("built.o") < folder.text_size("stock.o"));
    assert_eq!(mcp.ok("undo", json!({ "session": session }))["actions_taken"], 0);
}

#[test]
fn a_wrong_call_says_what_to_do_and_changes_nothing() {
    let folder = Folder::new();
    let mut mcp = Mcp::new(&folder, &["--sessions=2", "--search-time=2s"]);
    let session = mcp.start("builtin-v0/base64");
    for (tool, arguments, expected) in [
        ("stpe", json!({}), "step"),
        ("step", json!({ "session": session }), "actions is missing. The call is step(session, actions)"),
        ("step", json!({ "session": session, "action": "-Oz" }), "no argument \"action\""),
        ("step", json!({ "session": session, "actions": {} }), "a list of strings"),
        ("step", json!({ "session": session, "actions": [] }), "is empty"),
        ("step", json!({ "session": session, "actions": ["-Oz", "-srao"] }), "the nearest are -sroa"),
        ("step", json!({ "session": session, "actions": ["function(srao)"] }), "srao"),
        ("step", json!({ "session": session, "actions": ["x".repeat(100_000)] }), "unknown action"),
        ("step", json!({ "session": session, "actions": [100_000] }), "out of range"),
        (
            "step",
            json!({ "session": "nope", "actions": ["-Oz"] }),
            "call start for a new one, or use one of s1",
        ),
        ("observe", json!({ "session": session, "name": "IR" }), "Ir"),
        ("observe", json!({ "session": session, "name": "Ir", "function": "mian" }), "main"),
        ("observe", json!({ "session": session, "name": "Ir", "page": 999 }), "page must be from 1 to"),
        ("observe", json!({ "session": session, "name": "Ir", "page": -1 }), "a whole number"),
        ("list", json!({ "what": "actions" }), "give one"),
        ("search", json!({ "session": session, "seconds": 1e9 }), "at most 2"),
        (
            "rewrite",
            json!({ "session": session, "text": "static int fail(const char *w) { oops }" }),
            "undeclared",
        ),
        (
            "rewrite",
            json!({ "session": session, "text": "define i32 @main() {\n ret i32 %x\n}" }),
            "ret i32 %x",
        ),
        ("start", json!({ "benchmark": "builtin-v0/jsno" }), "json"),
        ("start", json!({ "benchmark": "builtin-v0/json", "objective": "Bytes" }), "ObjectTextSizeBytes"),
    ] {
        assert_says(mcp.refusal(tool, arguments), expected);
    }
    for line in ["not json", "[]", r#"{"jsonrpc": "2.0", "id": "x", "method": "tools/call", "params": 3}"#] {
        mcp.send(line);
    }
    let reply = mcp.ok("step", json!({ "session": session, "actions": "-Oz" }));
    assert_eq!((&reply["actions_taken"], &reply["cost"]), (&json!(1), &reply["baseline"]));

    let [idle, _] = [(); 2].map(|()| {
        mcp.ok("observe", json!({ "session": session, "name": "IrInstructionCount" }));
        mcp.ok("fork", json!({ "session": session }))["session"].take()
    });
    assert_says(mcp.refusal("close", json!({ "session": idle })), "At most 2 stay open");
    mcp.ok("close", json!({ "session": session }));
}

#[test]
fn one_session_answers_while_another_searches_and_a_search_can_be_cancelled() {
    let folder = Folder::new();
    let mut mcp = Mcp::new(&folder, &["--search-time=1h"]);
    let (busy, other) = (mcp.start("builtin-v0/json"), mcp.start("builtin-v0/base64"));
    let search = json!({ "name": "search", "arguments": { "session": busy, "seconds": 3600 } });
    let id = mcp.request("tools/call", search);
    assert_eq!(mcp.step(&other, &["-sroa"])["had_effect"], true);
    mcp.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
    assert_eq!(mcp.step(&busy, &["-sroa"])["actions_taken"], 1);
}

#[test]
fn a_cancelled_call_leaves_its_session_however_quick_it_is() {
    let toolbox = Toolbox::new(Settings::default()).unwrap();
    let call = |tool, arguments: &Json, is_cancelled| {
        toolbox.call(tool, arguments, &Arc::new(AtomicBool::new(is_cancelled)))
    };
    let start = json!({ "env": "example-v0", "benchmark": "example-v0/foo" });
    let session = call("start", &start, false).unwrap()["session"].take();
    let step = json!({ "session": session, "actions": ["a"] });
    assert_eq!(call("step", &step, false).unwrap()["actions_taken"], 1);
    assert!(call("undo", &json!({ "session": session }), true).is_err());
    assert!(call("step", &step, true).is_err());
    assert_eq!(call("step", &step, false).unwrap()["actions_taken"], 2);
}

#[test]
fn pages_are_together_the_whole_text() {
    let folder = Folder::new();
    let mut mcp = Mcp::new(&folder, &[]);
    let (session, mut text) = (mcp.start("builtin-v0/base64"), String::new());
    for page in 1.. {
        let reply = mcp.ok("observe", json!({ "session": session, "name": "Ir", "page": page }));
        text += reply["text"].as_str().unwrap();
        if reply["pages"] == page {
            assert!(page > 5 && reply["more"].is_null());
            break;
        }
        assert_says(&reply["more"], &format!("page {}", page + 1));
    }
    assert_eq!(text, ir(&mut started(llvm(), "builtin-v0/base64")));
}

#[test]
fn every_environment_describes_its_actions_and_takes_one() {
    let folder = Folder::new();
    folder.write(
        "k.comp",
        "#version 450\nlayout(binding = 0) buffer B { int a[]; };\nvoid main() { a[0] = 1; }\n",
    );
    folder.write("k.cl", "kernel void k(global int *a) { a[0] = 1; }\n");
    let mut mcp = Mcp::new(&folder, &[]);
    for (env, benchmark) in [
        ("llvm-v0", "builtin-v0/base64"),
        ("gcc-v0", "builtin-v0/base64"),
        ("inline-v0", "builtin-v0/base64"),
        ("regalloc-v0", "builtin-v0/base64"),
        ("loop-opt-v0", "loops-v0/saxpy"),
        ("loop_tool-v0", "loop_tool-cpu-v0/1024"),
        ("mlir-v0", "linalg-v0/matmul-8x8x8"),
        ("spirv-v0", "k.comp"),
        ("gpu-codegen-v0", "k.cl"),
    ] {
        let objective = (env == "loop-opt-v0").then_some("size");
        let state = mcp.ok("start", json!({ "benchmark": benchmark, "env": env, "objective": objective }));
        let session = &state["session"];
        let listed = mcp.ok("list", json!({ "what": "actions", "session": session, "limit": 200_000 }));
        let lines: Vec<_> =
            listed["text"].as_str().unwrap().lines().map(|line| line.split_once(": ")).collect();
        assert!(
            !lines.is_empty() && lines.iter().all(|line| line.is_some_and(|(_, text)| text.len() > 8)),
            "{listed}"
        );
        assert!(
            mcp.step(session, &[state["some_actions"][0].as_str().unwrap()])["cost"].is_number(),
            "{env}"
        );
    }
}

#[test]
#[ignore = "long"]
fn no_reply_on_sqlite_is_long() {
    let folder = Folder::new();
    let mut mcp = Mcp::new(&folder, &[]);
    let session = mcp.ok("start", json!({ "benchmark": "libs-v0/sqlite" }))["session"].take();
    mcp.step(&session, &["-sroa", "-inline"]);
    for name in
        ["Ir", "Source", "Diff", "InstructionChanges", "Remarks", "FunctionInstructionCounts", "Callers"]
    {
        assert!(
            mcp.ok("observe", json!({ "session": session, "name": name }))["pages"].as_u64() > Some(5),
            "{name}"
        );
    }
    for name in ["Ir", "Source", "Assembly"] {
        let reply =
            mcp.ok("observe", json!({ "session": session, "name": name, "function": "sqlite3VdbeExec" }));
        assert_says(&reply["text"], "sqlite3VdbeExec");
    }
}
