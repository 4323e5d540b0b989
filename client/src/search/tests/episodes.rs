//! Masks, and episodes that end.

use super::*;
use crate::search::StopReason;
use crate::wrappers::ActionSubset;
use crate::{Query, Step};

const STRATEGIES: [&str; 6] = ["auto", "random", "greedy", "hill-climbing", "genetic", "suffix"];

/// Ends a search that takes a masked action. A search would pass over the service's own refusal.
struct Strict(Box<dyn Env>);

impl Env for Strict {
    fn base(&self) -> &CompilerEnv {
        self.0.base()
    }

    fn base_mut(&mut self) -> &mut CompilerEnv {
        self.0.base_mut()
    }

    fn action_space(&self) -> &ActionSpace {
        self.0.action_space()
    }

    fn start(&mut self, benchmark: Option<Benchmark>) -> Result<Value> {
        self.0.start(benchmark)
    }

    fn apply(&mut self, actions: &[Value], query: &Query) -> Result<Step> {
        self.0.apply(actions, query).map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))
    }

    fn fork(&mut self) -> Result<Box<dyn Env>> {
        Ok(Box::new(Strict(self.0.fork()?)))
    }
}

fn strict(fake: Fake) -> Strict {
    Strict(Box::new(fake.env()))
}

/// Each `inline` gains 1, up to 4, and no two in a row are allowed. `never` would gain more.
fn inliner(length: Option<usize>) -> Fake {
    let cost = |taken: &[&str]| 100 - count(taken, "inline").min(4) - 10 * count(taken, "never");
    let mask = |taken: &[&str], action: &str| {
        action != "never" && (action != "inline" || taken.last() != Some(&action))
    };
    let actions: &[&str] =
        if length.is_some() { &["never", "keep", "inline"] } else { &["never", "move", "inline"] };
    Fake { mask: Some(mask), length, ..Fake::new(actions, cost) }
}

#[test]
fn no_strategy_takes_an_action_that_is_masked_out() {
    for (strategy, is_cheap) in STRATEGIES.into_iter().flat_map(|name| [(name, false), (name, true)]) {
        let fake =
            inliner(None).hinting(|hints| (hints.is_cheap, hints.prelude) = (is_cheap, names(&["never"])));
        let result = run(&settings(strategy, 300), strict(fake));
        assert_eq!(
            (result.best, result.actions.join(" ")),
            (96.0, ["inline"; 4].join(" move ")),
            "{strategy}"
        );
    }
}

#[test]
fn the_mask_follows_a_subset_that_renumbers_the_actions() {
    let env = ActionSubset::only(strict(inliner(None)), ["inline", "never", "move"]).unwrap();
    assert_eq!(run(&settings("auto", 100), env).best, 96.0);
}

#[test]
fn an_objective_that_comes_at_the_end_gives_a_whole_episode_that_replays() {
    // Only every other call gains by being inlined, from the second on.
    let cost = |taken: &[&str]| 100 - taken.chunks(2).map(|pair| count(&pair[1..], "inline")).sum::<i64>();
    let fake = Fake { cost, ..inliner(Some(7)) };
    for strategy in STRATEGIES {
        let [one, three] = [1, 3]
            .map(|jobs| run(&Search { jobs: Some(jobs), ..settings(strategy, 200) }, strict(fake.clone())));
        assert_eq!((&one.actions, one.actions.len()), (&three.actions, 7), "{strategy}");
        let replay = one.replay(&mut fake.clone().env(), &benchmark()).unwrap();
        assert_eq!((replay.best, replay.initial), (one.best, one.initial), "{strategy}");
        // The other two only add to an episode.
        if !matches!(strategy, "greedy" | "suffix") {
            assert!(one.best == 97.0 && one.initial > 97.0, "{one:?}");
        }
    }
}

#[test]
fn a_wrong_episode_is_no_result_even_where_the_first_one_is_wrong() {
    let cost = |taken: &[&str]| 100 - count(taken, "inline") - 10 * count(taken, "wrong");
    let fake = Fake { length: Some(6), ..Fake::new(&["keep", "inline", "wrong"], cost) };
    let result = run(&settings("random", 300), fake.env());
    assert!(result.initial <= 90.0, "the first episode must be wrong for this test: {result:?}");
    assert!(result.validated && result.best < 100.0 && result.rejected > 1, "{result:?}");
}

#[test]
fn an_episode_that_is_over_at_reset_is_its_own_result_at_once() {
    let search = Search { budget: Budget::Time(std::time::Duration::from_secs(30)), ..Search::default() };
    let result = run(&search, strict(inliner(Some(0))));
    assert_eq!((result.best, result.steps, result.stopped), (100.0, 0, Some(StopReason::Exhausted)));
    assert!(result.actions.is_empty() && result.validated && result.is_finished());
}
