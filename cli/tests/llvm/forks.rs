//! Forks, as a tree search makes them.

use std::collections::BTreeSet;

use optgym::{Env, Query};

use crate::support::*;

#[test]
fn forks_that_take_one_step_share_a_worker_and_keep_their_states() {
    // A limit of its own gives it workers that no other test uses.
    let mut root = started(llvm().option("timeout", "77s"), program("json.c"));
    root.step("-sroa").unwrap();
    let actions = ["-gvn", "-instcombine", "-simplifycfg", "-licm", "-early-cse", "-reassociate"];
    let children = actions.map(|action| {
        let mut child = root.fork().unwrap();
        child.step(action).unwrap();
        child
    });

    let mut replayed = started(llvm().option("cache_size", "0"), program("json.c"));
    let mut workers = BTreeSet::new();
    for (action, mut child) in actions.into_iter().zip(children) {
        replayed.reset().unwrap();
        replayed.step_with(["-sroa", action], &Query::default()).unwrap();
        assert_eq!(ir(&mut child), ir(&mut replayed), "{action}");
        workers.insert(child.send_parameter("llvm.get_worker_pid", "").unwrap());
    }
    assert_eq!(workers.len(), 1, "{workers:?}");
}
