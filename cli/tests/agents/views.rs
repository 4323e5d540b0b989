//! The observations for readers, and pipelines among named actions, from a client of either transport.

use optgym::Env;
use optgym_service::Permissions;

use super::*;

#[test]
fn a_function_a_diff_and_remarks_agree_with_stock_tools() {
    let (folder, server) = (Folder::new(), serve("llvm-v0", &[], Permissions::default()));
    for builder in [llvm(), optgym::connect(server.address())] {
        let mut env = started(builder, "builtin-v0/base64");
        env.step("-sroa").unwrap();
        let text = |env: &mut optgym::CompilerEnv, name| env.observe_as::<String>(name).unwrap();
        let (old, counts) =
            (text(&mut env, "Ir@main"), env.observe("FunctionInstructionCounts").unwrap().to_json());
        folder.write("before.ll", ir(&mut env));
        env.multistep(["-simplifycfg@main", "-inline"]).unwrap();

        let (diff, new) = (text(&mut env, "Diff@main"), text(&mut env, "Ir@main"));
        assert!(ir(&mut env).contains(&new), "{new}");
        let removed = diff.lines().filter(|line| line.starts_with('-')).count();
        assert!(removed < old.lines().count() / 2, "{diff}");
        for (name, text) in [("old", old), ("diff", diff), ("new", new)] {
            folder.write(name, text);
        }
        let script = r"sed -Ei 's/([%!#])[0-9]+/\1/g; s/[0-9]+: +;/: ;/' old diff new; patch -F0 old diff; cmp old new";
        stdout(std::process::Command::new("sh").args(["-ec", script]).current_dir(folder.path()));

        let changes = env.observe("InstructionChanges").unwrap().to_json();
        assert_eq!(changes["build_digit_values"], json!([counts["build_digit_values"], 0]));
        assert!(env.observe("SizeChanges").unwrap().to_json()["main"].is_array());

        let remarks = text(&mut env, "Remarks@main");
        let opt = folder
            .tool("opt")
            .args(["-passes=inline", "-pass-remarks=inline", "-disable-output", "before.ll"])
            .output();
        let said = stderr(&opt.unwrap());
        let done =
            said.lines().find_map(|line| line.find("'build_digit_values' inlined").map(|at| &line[at..]));
        assert_says(remarks, done.unwrap());

        folder.write("a.o", env.observe_as::<Vec<u8>>("Object").unwrap());
        let listing = stdout(folder.tool("llvm-objdump").args(["-d", "--disassemble-symbols=main", "a.o"]));
        assert_eq!(
            text(&mut env, "Assembly@main").matches("callq").count(),
            listing.matches("callq").count()
        );
    }
}

#[test]
fn a_name_and_a_pipeline_do_the_same_in_every_action_space() {
    let server = serve("llvm-v0", &[], Permissions::default());
    let after = |builder: optgym::EnvBuilder, actions: &[&str]| {
        let mut env = started(builder, "builtin-v0/base64");
        env.multistep(actions.iter().copied()).unwrap();
        ir(&mut env)
    };
    let expected = after(llvm(), &["-sroa", "-functionattrs"]);
    for space in ["Optimize", "PassesAll", "Pipeline"] {
        for actions in [
            ["-sroa", "functionattrs"],
            ["sroa", "-passes=function-attrs"],
            ["function(sroa)", "-functionattrs"],
        ] {
            assert_same_ir(
                &after(optgym::connect(server.address()).action_space(space), &actions),
                &expected,
                space,
            );
        }
    }
    // Stock `opt` aborts on this module if the name has no parameter.
    assert_same_ir(
        &after(llvm(), &["function(instcombine)"]),
        &after(llvm(), &["-instcombine"]),
        "instcombine",
    );
    let mut subset =
        optgym::wrappers::ActionSubset::only(started(llvm(), "builtin-v0/base64"), ["-sroa"]).unwrap();
    assert!(subset.step("default<Oz>").is_err());

    let folder = Folder::new();
    let run = ["run", "builtin-v0/base64", "--action=sroa,gvn", "--save=r.json", "--observe=Diff@encode"];
    assert_says(stdout(&mut folder.optgym(&run)), "<encode>:\n@@");
    assert_eq!(folder.json(&["replay", "r.json"])["same_figure"], true);
}
