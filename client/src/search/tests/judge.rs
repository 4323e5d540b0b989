use std::sync::mpsc;

use super::*;
use crate::search::judge::Judge;
use crate::search::preparation::prepare;
use crate::search::trial::clock::Clock;
use crate::search::trial::walker::{Candidate, Outcome};

/// It starts at 100, and its baseline is 99.
fn fake() -> Fake {
    let cost = |taken: &[&str]| 100 + count(taken, "up") - count(taken, "down") - 50 * count(taken, "wrong");
    Fake { baseline: &["down"], ..Fake::new(&["down", "up", "wrong", "crash"], cost) }
}

fn with_judge(fake: Fake, test: impl FnOnce(&mut Judge<'_>)) {
    let (search, mut env, clock) = (settings("auto", 1), fake.env(), Clock::start(None, Arc::default()));
    let task = prepare(&search, &mut env, &benchmark(), None, &clock, &mpsc::channel().0).unwrap();
    let mut judge = Judge::new(&search, &mut env, Arc::new(task), clock).unwrap();
    judge.take_baseline().unwrap();
    test(&mut judge);
}

/// A trial claims that these actions have this cost.
fn claim(judge: &mut Judge<'_>, actions: &[&str], cost: f64) {
    let candidate = Candidate { actions: judge.task.resolve(&names(actions)), cost };
    judge.record_outcome(Outcome { finds: vec![(1, candidate)], ..Outcome::default() }, 1).unwrap();
}

fn spelled(judge: &Judge<'_>, actions: &[Value]) -> String {
    actions.iter().map(|action| judge.task.space.name_of(action)).collect::<Vec<_>>().join(" ")
}

fn best(judge: &Judge<'_>) -> String {
    format!("{}: {}", judge.best().cost, spelled(judge, &judge.best().actions))
}

#[test]
fn the_first_best_is_the_better_of_the_baseline_and_the_initial_state() {
    with_judge(fake(), |judge| assert_eq!(best(judge), "99: down"));
    with_judge(Fake { baseline: &["up"], ..fake() }, |judge| assert_eq!(best(judge), "100: "));
}

#[test]
fn a_claimed_cost_is_measured_again() {
    with_judge(fake(), |judge| {
        claim(judge, &["down", "down"], 1.0);
        judge.validate_best().unwrap();
        assert_eq!(best(judge), "98: down down");
        claim(judge, &["up"], 1.0);
        judge.validate_best().unwrap();
        assert_eq!(best(judge), "98: down down");
    });
}

#[test]
fn a_wrong_best_stands_until_the_next_review_and_then_loses_only_the_action_to_blame() {
    with_judge(fake(), |judge| {
        claim(judge, &["down", "wrong", "down", "wrong"], -2.0);
        assert!(!judge.review(0.05).unwrap());
        assert_eq!(judge.best().cost, -2.0);
        assert!(judge.review(0.1).unwrap());
        assert_eq!((best(judge), judge.rejected), ("98: down down".into(), 1));
        assert_eq!(spelled(judge, &judge.banned()), "wrong");
        assert_eq!(judge.curve.last().unwrap()[2], 98.0);
    });
}

#[test]
fn a_common_action_is_banned_only_the_second_time() {
    with_judge(fake().hinting(|hints| hints.common = names(&["wrong"])), |judge| {
        for banned in ["", "wrong"] {
            claim(judge, &["down", "wrong"], 49.0);
            assert!(judge.validate_best().unwrap());
            assert_eq!(spelled(judge, &judge.banned()), banned);
        }
    });
}

#[test]
fn a_best_that_crashes_when_it_is_replayed_is_rejected() {
    with_judge(fake(), |judge| {
        claim(judge, &["down", "down", "crash"], 98.0);
        assert!(judge.validate_best().unwrap());
        assert_eq!((best(judge), judge.rejected), ("99: down".into(), 1));
    });
}

#[test]
fn a_noisy_gain_counts_only_if_fresh_measurements_show_it() {
    with_judge(Fake { is_noisy: true, ..fake() }, |judge| {
        claim(judge, &["down", "up", "down"], 1.0);
        assert_eq!(best(judge), "99: down");
        claim(judge, &["down", "down"], 1.0);
        assert_eq!(best(judge), "98: down down");
    });
}
