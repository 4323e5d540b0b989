use optgym::Benchmark;
use optgym::search::{Budget, Search, SearchResult, Strategy};

fn search(id: &str, name: &str, strategy: Strategy, jobs: usize) -> SearchResult {
    let mut search = Search::default();
    (search.budget, search.strategy, search.jobs) = (Budget::Steps(16), strategy, Some(jobs));
    search.run(&mut optgym::make(id).build().unwrap(), &Benchmark::load(name).unwrap(), |_| {}).unwrap()
}

#[test]
#[ignore = "long"]
fn flipping_beats_stock_and_random_episodes_and_repeats_on_any_number_of_jobs() {
    let [one, two] = [1, 2].map(|jobs| search("inline-v0", "builtin-v0/json", Strategy::Auto, jobs));
    assert_eq!((&one.actions, one.best, one.steps), (&two.actions, two.best, 16));
    assert!(one.validated && one.initial == one.baseline && one.saving() > 0.02, "{one:?}");
    assert!(one.best < search("inline-v0", "builtin-v0/json", Strategy::Random, 2).best);
    assert!(one.contributions.len() == one.actions.len() && one.contributions.iter().any(|&lost| lost > 0.0));
}

#[test]
fn a_search_of_evictions_gains_and_replays() {
    let result = search("regalloc-v0", "builtin-v0/btree", Strategy::Auto, 2);
    assert!(result.validated && result.best < result.initial.min(result.baseline), "{result:?}");
    let mut env = result.env_builder(None).unwrap().build().unwrap();
    assert_eq!(
        result.replay(&mut env, &result.load_benchmark(&[]).unwrap()).unwrap().same_figure,
        Some(true)
    );
}

#[test]
fn a_search_never_reports_an_episode_that_is_wrong() {
    // The stock inliner keeps `site`. The program is smaller with it inlined, and then finds one address twice.
    let text = r#"
        int puts(const char *);
        static void *site(const char *text) { puts(text); puts(text); return __builtin_return_address(0); }
        int main(void) { puts(site("a") == site("b") ? "same" : "other"); }"#;
    let mut env = optgym::make("inline-v0").option("pins", "open").build().unwrap();
    let mut search = Search::default();
    search.budget = Budget::Steps(12);
    let result = search.run(&mut env, &Benchmark::from_bytes("a.c", text), |_| {}).unwrap();
    assert!(result.validated && result.rejected > 0 && result.best == result.baseline, "{result:?}");
}
