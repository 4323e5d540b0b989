//! `optgym shell`, and errors as JSON on every command.

use super::*;

#[test]
fn a_script_of_verbs_plays_an_episode_and_goes_on_after_an_error() {
    let folder = Folder::new();
    let script = "\u{feff}step -Oz\r\nstart builtin-v0/base64\r\n# a comment\nstep -sroa 'function(gvn)'\nobserve Ir main\nmore\n\
        undo\rstep -Oz\rfork\nuse s1\nvalidate\nquit\nstep -gvn\n";
    let script = std::fs::File::open(folder.write("script", script)).unwrap();
    let output = folder.optgym(&["shell", "--json"]).stdin(script).output().unwrap();
    let replies: Vec<Json> =
        output.stdout.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    let [refused, _, stepped, first, second, undone, _, fork, validated] = &replies[..] else {
        panic!("{replies:?}")
    };
    assert_says(&refused["error"]["message"], "no session yet");
    assert_eq!(
        [&stepped["actions_taken"], &undone["actions_taken"], &first["page"], &second["page"]],
        [2, 0, 1, 2]
    );
    assert_eq!([&fork["session"], &validated["session"], &validated["status"]], ["s2", "s1", "passed"]);
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn under_json_every_failure_is_one_object() {
    let folder = Folder::new();
    folder.write("broken.c", "int main( {");
    let help = stdout(&mut folder.optgym(&["--help"]));
    let commands =
        help.split_once("Commands:\n").unwrap().1.lines().map_while(|line| line.split_whitespace().next());
    // The arguments of `cc` are the compiler's.
    let misused =
        commands.filter(|name| !["cc", "help"].contains(name)).map(|name| vec![name, "--json", "--absent"]);
    let failing = [
        "search broken.c",
        "search absent.c",
        "run broken.c",
        "evaluate broken.c --policy builtin",
        "check broken.c",
        "replay broken.c",
        "mine broken.c -o prior.json",
        "serve --env absent-v0",
        "mcp absent",
        "shell broken.c",
        "doctor --env absent-v0",
    ];
    for args in misused.chain(failing.map(|line| line.split(' ').chain(["--json"]).collect())) {
        let output = folder.optgym(&args).output().unwrap();
        let printed: Json =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{args:?}: {output:?}"));
        assert!(!output.status.success() && printed["error"]["kind"].is_string(), "{args:?}: {printed}");
        assert!(!printed["error"]["message"].as_str().unwrap().contains("'--json'"), "{args:?}: {printed}");
    }

    // Beside results, standard output stays one for each line.
    folder.write("fine.c", TINY_PROGRAM);
    let output = folder.optgym(&["search", "broken.c", "fine.c", "--steps=2", "--json"]).output().unwrap();
    assert_eq!(serde_json::from_slice::<Json>(&output.stdout).unwrap()["benchmark"], "fine.c");
    let error: Json = serde_json::from_str(stderr(&output).lines().last().unwrap()).unwrap();
    assert_says(&error["error"]["message"], "broken.c");
}
