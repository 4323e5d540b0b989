use std::process::{Command, Output};

use optgym::search::SearchResult;

use super::*;

const RECIPE: &str = "optgym-recipe.toml";

fn cc(folder: &Folder, args: &[&str]) -> Output {
    let output = folder.optgym(&["cc"]).arg(tool("clang").get_program()).args(args).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    output
}

/// The sizes of a source's object from clang alone, and from `optgym cc`, and what that says.
fn built(folder: &Folder, flags: &[&str], source: &str) -> (i64, i64, String) {
    stdout(folder.tool("clang").args(flags).args(["-c", source, "-o", "stock.o"]));
    let said = stderr(&cc(folder, &[flags, &["-c", source, "-o", "own.o"]].concat()));
    (folder.text_size("stock.o"), folder.text_size("own.o"), said)
}

fn with_policy(policy: &Json) -> Folder {
    let folder = Folder::new();
    folder.write("src/calls.c", CALLS);
    folder.write("policies/mine.json", policy.to_string());
    stdout(&mut folder.optgym(&["evaluate", "--policy", "policies/mine.json", "--recipe", RECIPE]));
    folder
}

#[test]
fn a_build_gets_what_the_environment_gives_for_the_same_policy() {
    // Some versions of LLVM do not tell this feature beside the default.
    for policy in [rule("callee_basic_block_count", 1.5), rule("default_action", 0.5)] {
        let folder = with_policy(&policy);
        let evaluate =
            ["evaluate", "src/calls.c", "--policy", "policies/mine.json", "--option", "codegen=build"];
        let result = folder.json(&evaluate);
        let [baseline, best] = ["baseline", "best"].map(|key| result[key].as_i64().unwrap());
        assert_eq!(built(&folder, &["-Oz"], "src/calls.c"), (baseline, best, String::new()));
        assert_eq!(baseline == best, policy["features"][0] == "default_action");
    }
}

#[test]
fn a_policy_applies_to_any_file_and_leaves_the_rest_of_a_command_as_it_is() {
    let folder = with_policy(&rule("callee_users", -1.0));
    let recipe = folder.read(RECIPE);
    assert!(
        recipe.ends_with("format_version = 3\n\n[policy]\ninline = \"policies/mine.json\"\n"),
        "{recipe}"
    );
    folder.write(
        "new/other.c",
        format!("#warning mind\n{}", CALLS.replace("first", "second").replace("main", "rest")),
    );
    let output = cc(&folder, &["-Oz", "-g", "src/calls.c", "new/other.c", "-o", "own"]);
    assert!(
        stderr(&output).contains("warning: mind")
            && !stderr(&output).contains("optgym")
            && output.stdout.is_empty()
    );
    stdout(folder.tool("clang").args(["-Oz", "src/calls.c", "new/other.c", "-o", "stock"]));
    let run = |name| stdout(&mut Command::new(folder.join(name)));
    assert_eq!(run("own"), run("stock"));
    let bytes = |program, function| {
        let symbols = stdout(folder.tool("llvm-nm").args(["--print-size", "--radix=d", program]));
        let line = symbols.lines().find(|line| line.ends_with(function)).unwrap();
        line.split(' ').nth(1).unwrap().parse::<u32>().unwrap()
    };
    assert!(
        [" first", " second"].into_iter().all(|function| bytes("own", function) > bytes("stock", function))
    );

    let object = |flags: &[&str]| {
        cc(&folder, &[flags, &["-c", "src/calls.c"]].concat());
        std::fs::read(folder.join("calls.o")).unwrap()
    };
    assert!(
        object(&["-Oz", "-g", "-MD"]) == object(&["-Oz", "-g"])
            && folder.read("calls.d").starts_with("calls.o:")
    );
    let (stock, own, said) = built(&folder, &["-O2"], "src/calls.c");
    assert_eq!((own, &*said), (stock, ""));
    assert!(stderr(&cc(&folder, &["-Oz", "-flto", "-c", "src/calls.c"])).contains("with -flto"));

    folder.write("src/bad.c", "int f( {");
    let said =
        refusal(folder.optgym(&["cc"]).arg(tool("clang").get_program()).args(["-Oz", "-c", "src/bad.c"]));
    assert!(said.matches("bad.c:1:8: error").count() >= 1 && !said.contains("optgym"), "{said}");
}

#[test]
fn a_build_with_a_damaged_policy_is_the_stock_one_and_check_fails() {
    let folder = with_policy(&rule("callee_users", -1.0));
    let clang = tool("clang").get_program().to_str().unwrap().to_owned();
    let check =
        ["tune", "--check", "--", env!("CARGO_BIN_EXE_optgym"), "cc", &clang, "-Oz", "-c", "src/calls.c"];
    stdout(&mut folder.optgym(&check));
    for contents in ["{".into(), rule("gone", 0.0).to_string()] {
        folder.write("policies/mine.json", contents);
        let (stock, own, said) = built(&folder, &["-Oz"], "src/calls.c");
        assert!(stock == own && said.contains("mine.json"), "{said}");
        assert!(refusal(&mut folder.optgym(&check)).contains("the policy cannot be applied"));
    }
}

#[test]
fn an_episode_becomes_an_entry_and_a_short_one_cannot_hang_the_build() {
    for id in ENVS {
        let folder = Folder::new();
        let source = folder.write("calc.c", std::fs::read(program("calc.c")).unwrap());
        let found = folder.json(&["search", "calc.c", "--env", id, "--steps", "24"]);
        let mut env = started(optgym::make(id), source);
        env.multistep(found["actions"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()))
            .unwrap();
        SearchResult::save_all(&[SearchResult::of_episode(&mut env, None).unwrap()], folder.join("r.json"))
            .unwrap();
        stdout(&mut folder.optgym(&["replay", "r.json", "--recipe", RECIPE]));
        let (stock, own, said) = built(&folder, &["-Oz"], "calc.c");
        assert!(own == size(&mut env) && own < stock && said.is_empty(), "{id}: {stock} {own} {said}");

        let recipe = folder.read(RECIPE);
        let (start, end) = (recipe.find("<<<").unwrap(), recipe.rfind(|c: char| c.is_ascii_digit()).unwrap());
        let first = &recipe[start..][..recipe[start..].find(' ').unwrap()];
        folder.write(RECIPE, format!("{}{first}{}", &recipe[..start], &recipe[end + 1..]));
        let (stock, own, said) = built(&folder, &["-Oz"], "calc.c");
        assert!(
            own == stock && said.contains("1 decisions are given, and the compiler asks for more"),
            "{said}"
        );
    }
}
