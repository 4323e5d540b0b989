//! Actions that users define.

use optgym::{Benchmark, Env, ErrorKind, Verdict};

use crate::support::*;

fn tiny() -> Benchmark {
    Benchmark::from_bytes("tiny.c", TINY_PROGRAM)
}

#[test]
fn a_pipeline_or_a_threshold_is_an_action_of_one_session_only() {
    let server = serve("llvm-v0", &[], optgym_service::Permissions::ALL);
    let [mut env, mut other] =
        [(); 2].map(|()| started(optgym::connect(server.address()), "builtin-v0/json"));
    let len = env.action_space().space.discrete_len().unwrap();
    assert_eq!(env.send_parameter("llvm.add_action", "tidy=function(sroa,adce)").unwrap(), len.to_string());
    env.send_parameter("llvm.add_action", "greedy=-passes=cgscc(inline) -inline-threshold=5000").unwrap();
    assert!(env.step("tidy").unwrap().had_effect);
    let mut stock = env.fork().unwrap();
    env.step("greedy").unwrap();
    stock.step("-inline").unwrap();
    assert_ne!(ir(&mut env), ir(&mut stock));

    assert_eq!(other.step(len).unwrap_err().kind(), ErrorKind::InvalidArgument);
    other.multistep(["-sroa", "-adce", "-inline"]).unwrap();
    assert_eq!(ir(&mut other), ir(&mut stock));
    env.reset().unwrap();
    assert_eq!(env.action_space(), other.action_space());
}

#[test]
fn newer_built_in_actions_take_neither_the_position_nor_the_name_of_a_users() {
    let builder = llvm().option("action.-flatten-cfg", "function(sroa)");
    let mut env = started(builder, tiny());
    let names = env.action_space().space.names().unwrap().to_vec();
    let position = |name: &str| names.iter().position(|each| each == name).unwrap();
    assert_eq!(position("-flatten-cfg"), position("-frame-pointer") + 1);
    assert_eq!(names.iter().filter(|name| *name == "-flatten-cfg").count(), 1);
    let mut add =
        || env.send_parameter("llvm.add_action", "-gvn-far=function(instcombine<no-verify-fixpoint>)");
    assert_eq!(add().unwrap(), position("-gvn-far").to_string());
    assert_eq!(add().unwrap_err().kind(), ErrorKind::InvalidArgument);

    let mut stock = started(llvm(), tiny());
    env.multistep(["-flatten-cfg", "-gvn-far"]).unwrap();
    stock.multistep(["-sroa", "-instcombine"]).unwrap();
    assert_eq!(ir(&mut env), ir(&mut stock));
}

#[test]
fn bad_definitions_are_refused_and_opt_arguments_need_permission() {
    let server = serve("llvm-v0", &[], Default::default());
    let mut env = started(optgym::connect(server.address()), tiny());
    let cases = [
        ("a=function(no-such-pass)", ErrorKind::InvalidArgument),
        ("-sroa=function(adce)", ErrorKind::InvalidArgument),
        ("two words=function(adce)", ErrorKind::InvalidArgument),
        ("a=-passes=adce", ErrorKind::PermissionDenied),
    ];
    for (definition, kind) in cases {
        assert_eq!(
            env.send_parameter("llvm.add_action", definition).unwrap_err().kind(),
            kind,
            "{definition}"
        );
    }
}

#[test]
fn a_plugin_is_an_action_and_validation_catches_what_it_breaks() {
    let folder = Folder::new();
    let flags = stdout(tool("llvm-config").arg("--cxxflags"));
    let mut compile = folder.tool("clang++");
    stdout(
        compile
            .args(flags.split_whitespace())
            .args(["-shared", "-fPIC", "-o", "my plugin.so"])
            .arg(data("plugin.cpp")),
    );
    let definition =
        format!("break=-load-pass-plugin='{}' -passes=add-to-sub", folder.join("my plugin.so").display());
    let source =
        "int printf(const char *, ...);\nint main(int argc, char **argv) { printf(\"%d\\n\", argc + 5); }";
    let mut env =
        started(llvm().parameter("llvm.add_action", definition), Benchmark::from_bytes("a.c", source));
    env.multistep(["-sroa", "break"]).unwrap();
    let expected = r#"standard output differs at line 1: expected "6", got "-4""#;
    assert_eq!(env.observe_as::<Verdict>("Validation").unwrap(), Verdict::Failed(expected.into()));
}
