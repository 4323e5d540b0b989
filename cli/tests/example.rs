//! The Rust examples: an agent, and `example-v0` both built in and as a service that optgym knows nothing of.

#[path = "../../examples/q_learning.rs"]
#[expect(dead_code, reason = "the test gives it fewer episodes than its `main` does")]
mod q_learning;
mod support;
#[path = "../../examples/toy_compiler.rs"]
#[expect(dead_code, reason = "the tests start the server in place of its `main`")]
mod toy_compiler;

use std::sync::Arc;

use optgym::{Benchmark, Env};
use optgym_service::SessionTable;
use optgym_service::server::Server;
use serde_json::json;
use support::{Folder, assert_conforms, started, stdout};

const FOO: &str = "example-v0/foo";

#[test]
fn it_conforms_on_its_own_benchmarks_and_on_any_other() {
    for name in [FOO, "example-v0/bar", "builtin-v0/json"] {
        assert_conforms("example-v0", &[], "default", &Benchmark::load(name).unwrap());
    }
}

#[test]
fn the_order_of_its_rewrites_matters() {
    let after = |actions: [&str; 3]| {
        let mut env = started(optgym::make("example-v0"), FOO);
        env.multistep(actions).unwrap();
        (env.observe_as::<String>("ir").unwrap(), env.observe_as::<f64>("runtime").unwrap())
    };
    assert_eq!(after(["c", "a", "b"]), ("Mul(30)\nAdd(3)\nShl(2)\n".into(), 5.0));
    assert_eq!(after(["b", "c", "a"]), ("Shl(1)\nMul(15)\nAdd(3)\nShl(2)\n".into(), 6.0));
}

#[test]
fn every_command_drives_it_by_address_and_by_name() {
    let server = Server::start(Arc::new(SessionTable::new(toy_compiler::Toy)), "0").unwrap();
    for place in [format!("--address={}", server.address()), "--env=example-v0".into()] {
        let folder = Folder::new();
        let spaces = folder.json(&["spaces", &place]);
        assert_eq!(spaces["action_spaces"], json!({ "default": ["a", "b", "c"] }));
        assert_eq!(spaces["observations"], json!(["ir", "features", "runtime", "validation"]));

        let run = folder.json(&["run", FOO, &place, "--action=b", "--observe=features", "--reward=runtime"]);
        assert_eq!(run["steps"], json!([{ "action": "b", "had_effect": true, "reward": 4.0 }]));
        assert_eq!(run["observations"]["features"], json!([3, 2, 2]));

        let found = folder.json(&["search", FOO, &place, "--steps=2000", "--save=found.json"]);
        assert_eq!([&found["initial"], &found["best"]].map(|cost| cost.as_f64()), [Some(15.0), Some(5.0)]);
        assert_eq!(found["validated"], true);
        assert_eq!(folder.json(&["replay", "found.json"])["same_figure"], true);

        folder.write("any.c", "int main(void) { return 0; }\n");
        assert!(stdout(&mut folder.optgym(&["check", "any.c", &place])).lines().all(|l| l.starts_with("ok")));
    }
}

#[test]
fn q_learning_beats_a_random_policy() {
    let program = support::program("loops/saxpy.c");
    let (random, learnt) = q_learning::train(program.to_str().unwrap(), 40, 0).unwrap();
    assert!(learnt > random + 0.1, "{learnt} against {random}");
}
