//! The unmodified CompilerGym 0.2.5 client against optgym, and the form in which it spawns a service.

#[path = "../support/mod.rs"]
mod support;

use std::path::Path;
use std::process::Command;

use optgym::Env;
use rustix::process::Signal;
use support::{Folder, eventually, processes_of, signal, started, stderr};

/// Runs a class of the tests in `client.py`.
fn client_tests(class: &str) {
    let run = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../tools/compilergym/run");
    assert!(run.exists(), "CompilerGym's client is not installed; run `scripts/setup test`");
    let folder = Folder::new();
    let mut command = Command::new(run);
    command.args(["python", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compilergym/client.py"), class]);
    let output =
        command.env("OPTGYM", env!("CARGO_BIN_EXE_optgym")).env("TMPDIR", folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    eventually("every server has gone", || processes_of(&folder).is_empty());
}

#[test]
fn its_client_works_by_address() {
    client_tests("ByAddress");
}

#[test]
fn its_client_spawns_optgym() {
    client_tests("Spawned");
}

#[test]
fn its_client_spawns_gcc_v0() {
    client_tests("Gcc");
}

#[test]
fn a_spawned_server_outlasts_ctrl_c_and_exits_0_on_sigterm() {
    let folder = Folder::new();
    let extra = "--env example-v0 --log=error";
    let mut command =
        folder.optgym(&["--working_dir=.", "--alsologtostderr", "-v=2", "--logbuflevel=-1", extra]);
    let mut server = command.env("COMPILER_GYM_SERVICE_ARGS", extra).spawn().unwrap();
    eventually("the port is published", || folder.join("port.txt").exists());
    signal(server.id(), Signal::INT);
    let mut env = started(optgym::connect(folder.read("port.txt")), "example-v0/foo");
    assert_eq!(env.description().roles.env, "example-v0");
    assert!(env.step("b").unwrap().had_effect);
    signal(server.id(), Signal::TERM);
    assert_eq!(server.wait().unwrap().code(), Some(0));
}

#[test]
fn bad_arguments_are_named() {
    let folder = Folder::new();
    for (args, code, cause) in [
        (["--working_dir=absent", "--port=0"], 1, "absent/port.txt"),
        (["--working_dir=.", "--prot=1"], 2, "--prot"),
    ] {
        let output = folder.optgym(&args).output().unwrap();
        assert!(output.status.code() == Some(code) && stderr(&output).contains(cause), "{}", stderr(&output));
    }
}
