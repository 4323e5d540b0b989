//! Racing an environment's levers. Only an action that ends in `-code` changes the program.

use std::sync::Mutex;

use optgym_proto::{Lever, LeverKind, Racing};

use super::*;

const ACTIONS: &[&str] =
    &["large-code", "stock", "same", "good-code", "better-code", "bad-code", "wrong-code", "crash"];

fn time(taken: &[&str]) -> i64 {
    let gains = [
        ("large-code", 100),
        ("good-code", 40),
        ("better-code", 80),
        ("bad-code", -300),
        ("wrong-code", 200),
    ];
    1000 - gains.iter().map(|(name, gain)| gain * count(taken, name)).sum::<i64>()
}

fn racing(cost: fn(&[&str]) -> i64) -> Fake {
    let lever = |(at, values): (usize, &str)| {
        let mut lever = Lever::default();
        lever.kind = if at == 0 { LeverKind::Large } else { LeverKind::Whole };
        lever.values =
            values.split('|').map(|value| names(&Vec::from_iter(value.split_whitespace()))).collect();
        lever
    };
    let levers = [
        "|large-code",
        "stock",
        "|same",
        "|good-code|better-code|absent",
        "|bad-code",
        "|wrong-code",
        "|crash",
    ];
    let mut hints = Racing::default();
    (hints.levers, hints.code) = (levers.into_iter().enumerate().map(lever).collect(), "code".into());
    Fake { is_noisy: true, baseline: &["stock"], ..Fake::new(ACTIONS, cost) }
        .hinting(|all| all.racing = Some(hints))
}

#[test]
fn gains_add_up_in_the_levers_order_and_what_is_wrong_or_crashes_is_left_out() {
    let result = run(&settings("auto", 300), racing(time).env());
    assert_eq!(
        Vec::from_iter(result.actions.iter().filter(|name| *name != "same")),
        ["large-code", "stock", "better-code"]
    );
    assert!(result.best == 820.0 && result.validated, "{result:?}");
    assert!(result.rejected > 0 && result.failed_steps > 0 && result.steps <= 300, "{result:?}");
}

#[test]
fn one_program_is_never_timed_as_two_candidates() {
    static TIMED: Mutex<Vec<Vec<String>>> = Mutex::new(Vec::new());
    let recorded = |taken: &[&str]| {
        TIMED.lock().unwrap().extend((!taken.is_empty()).then(|| names(taken)));
        time(taken)
    };
    run(&settings("auto", 300), racing(recorded).env());
    let timed = TIMED.lock().unwrap();
    let code =
        |taken: &Vec<String>| Vec::from_iter(taken.iter().filter(|name| name.ends_with("-code")).cloned());
    assert!(
        timed.len() > 20
            && timed.iter().all(|one| timed.iter().all(|other| one == other || code(one) != code(other)))
    );
}

#[test]
fn another_strategy_takes_no_notice_of_the_levers() {
    let result = run(&settings("hill-climbing", 600), racing(time).env());
    assert!(result.best < 820.0, "{:?}", result.actions);
}

#[test]
fn with_no_actions_for_the_baseline_the_first_values_are_a_guess_and_a_rate_is_raised() {
    let rate = |taken: &[&str]| if taken.is_empty() { 100 } else { 2000 - time(taken) };
    let guess =
        |hints: &mut Hints| hints.racing.as_mut().unwrap().levers[1].values = vec![names(&["good-code"])];
    let fake = Fake { goal: Goal::Maximize, baseline: &[], ..racing(rate) }.hinting(guess);
    let result = run(&settings("auto", 300), fake.clone().env());
    let actions = Vec::from_iter(result.actions.iter().filter(|name| *name != "same"));
    assert!(actions == ["large-code", "good-code", "better-code"] && result.best == 1220.0, "{result:?}");
    assert_eq!(run(&settings("auto", 4), fake.env()).actions, ["good-code"]);
}
