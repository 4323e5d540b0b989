use super::*;

const LETTERS: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
const KEY: [&str; 9] = ["j", "c", "h", "a", "a", "f", "i", "b", "e"];

#[test]
fn it_tries_the_starts_of_the_prior_and_builds_on_them() {
    // Nothing gains but `KEY`, and then `d` after it.
    let cost = |taken: &[&str]| taken.strip_prefix(&KEY[..]).map_or(100, |rest| 50 - count(rest, "d").min(3));
    let fake = Fake::new(&LETTERS, cost).hinting(|hints| hints.is_cheap = true);
    let search = settings("auto", 1000);
    assert_eq!(run(&search, fake.clone().env()).best, 100.0);
    let result = run(&search, fake.hinting(|hints| hints.prior.starts = vec![names(&KEY)]).env());
    assert_eq!(result.actions, names(&[&KEY[..], &["d"; 3]].concat()));
}

#[test]
fn among_few_actions_it_repeats_one_for_longer_than_chance_would() {
    let cost = |taken: &[&str]| 100 - i64::from(taken.windows(25).any(|run| count(run, "a") == 25));
    let best = |strategy| run(&settings(strategy, 200), Fake::new(&LETTERS[..4], cost).env()).best;
    assert_eq!([best("auto"), best("suffix")], [99.0, 100.0]);
}

#[test]
fn it_takes_an_experimental_action_only_if_it_is_asked_to() {
    for is_cheap in [false, true] {
        let fake = Fake::new(&LETTERS[..3], |taken| 100 - count(taken, "b").min(1)).hinting(|hints| {
            (hints.is_cheap, hints.experimental) = (is_cheap, names(&["b"]));
            hints.prior.starts = vec![names(&["a", "b"])];
        });
        let found = |experimental| {
            run(&Search { experimental, ..settings("auto", 100) }, fake.clone().env()).experimental_actions
        };
        assert_eq!([found(false), found(true)], [names(&[]), names(&["b"])]);
    }
}

#[test]
fn it_does_not_go_on_without_hints_that_failed() {
    let fake = Fake { hints: Err(Error::new(ErrorKind::Internal, "no table")), ..Fake::new(&LETTERS, |_| 1) };
    let error = settings("auto", 1).run(&mut fake.env(), &benchmark(), |_| ()).unwrap_err().to_string();
    assert!(error.contains("hints") && error.contains("no table"), "{error}");
}
