//! What the server keeps a model from.

use super::*;

#[test]
fn it_reads_and_writes_only_under_its_folders() {
    let folder = Folder::new();
    folder.write("secret/key.c", "#error the secret\n");
    folder.write("project/fine.c", TINY_PROGRAM);
    folder.write("project/package.json", "{}");
    folder.write("project/up.c", "#include \"../secret/key.c\"\n");
    folder.write("project/whole.c", format!("#include {:?}\n", folder.join("secret/key.c")));
    folder.write("project/input.toml", "sources = ['fine.c']\n[run]\nstdin = '../secret/key.c'\n");
    std::os::unix::fs::symlink(folder.join("secret"), folder.join("project/link")).unwrap();
    let mut mcp = Mcp::new(&folder, &["project"]);

    let whole = folder.join("secret/key.c").display().to_string();
    for name in [
        "../secret/key.c",
        "../secret/absent.c",
        "../secret",
        &whole,
        "link/key.c",
        "up.c",
        "whole.c",
        "input.toml",
    ] {
        let reply = mcp.call("start", json!({ "benchmark": name }));
        assert_eq!(reply["error"]["kind"], "permission_denied", "{name}: {reply}");
    }
    assert_says(mcp.refusal("list", json!({ "what": "benchmarks", "match": "link" })), "outside the folders");
    let session = mcp.start("fine.c");
    mcp.step(&session, &["-Oz"]);
    for path in ["../r.json", "link/r.json", "fine.c", "package.json", "input.toml"] {
        mcp.refusal("save", json!({ "session": session, "path": path }));
    }
    assert_eq!([folder.read("project/package.json"), folder.read("project/fine.c")], ["{}", TINY_PROGRAM]);
    assert!(!folder.join("r.json").exists() && !folder.join("secret/r.json").exists());
    assert_says(
        Mcp::new(&folder, &["--no-folders"]).refusal("start", json!({ "benchmark": "project/fine.c" })),
        "given: none",
    );
}

#[test]
fn a_plugin_or_a_command_takes_its_switch() {
    let folder = Folder::new();
    folder.write("a.c", TINY_PROGRAM);
    folder.write("plugin.toml", "sources = ['a.c']\nflags = ['-fplugin=absent.so']\n");
    let start =
        |args, benchmark: &str| Mcp::new(&folder, args).call("start", json!({ "benchmark": benchmark }));
    assert_says(start(&[], "plugin.toml"), "--allow-plugins");
    assert_says(start(&["--allow-plugins"], "plugin.toml"), "unable to load plugin");
    assert_says(start(&[], "command:cc a.c"), "--allow-commands");
    assert!(start(&["--allow-commands"], "command:cc a.c")["session"].is_string());
}
