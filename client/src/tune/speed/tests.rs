//! The search and its closing on seeded samples, where the truth is known.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use optgym_proto::Result;
use rand::{RngExt, SeedableRng};

use super::closing;
use super::search::{Judge, Search};
use super::track::{Entrant, Track};
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::image::Image;
use crate::linked::menu::{Filter, Knob, Menu};
use crate::linked::tools::{Built, Tool};
use crate::search::{Budget, TrialRng};
use crate::tune::timing::{Fault, Stopwatch, Timed, Which};
use crate::tune::trials::Trials;

/// An artifact is the list of its flags. A flag's factor on the time follows its `*`, and one that starts with `same`
/// changes no code.
struct Flags;

fn file(choices: &Choices) -> String {
    let mut words: Vec<_> =
        choices.each().map(|each| each.1).filter(|word| !word.starts_with("same")).collect();
    words.sort();
    words.join(" ")
}

impl Tool for Flags {
    fn menu(&self, _: Filter<'_>) -> Result<Menu> {
        unreachable!("each test has its own")
    }

    fn build(&self, choices: &Choices) -> Result<Arc<Built>> {
        let image = Image { digest: file(choices), ..Image::default() };
        Ok(Arc::new(Built { file: file(choices).into(), image }))
    }

    /// What is `lucky` is so in one layout alone.
    fn shifted(&self, choices: &Choices, _: usize) -> Option<Vec<u8>> {
        Some(file(choices).replace("lucky*", "").into())
    }
}

/// A machine whose other core is busy: it drifts, has 4% of jitter, and one run in ten is far out.
struct Busy(RefCell<(TrialRng, f64, BTreeMap<String, usize>)>);

impl Stopwatch for Busy {
    fn time(&self, file: &[u8], _: Which) -> Result<Timed> {
        let ((rng, slowness, runs), file) = (&mut *self.0.borrow_mut(), String::from_utf8_lossy(file));
        *runs.entry(file.clone().into()).or_default() += 1;
        *slowness *= rng.random_range(0.995..1.005);
        let outlier = if rng.random_bool(0.1) { rng.random_range(1.1..2.0) } else { 1.0 };
        let seconds = true_time(&file) * *slowness * rng.random_range(1.0..1.04) * outlier;
        Ok(Timed { seconds: vec![seconds], fault: file.contains("wrong").then_some(Fault::Output) })
    }

    fn sample(&self, _: &[u8]) -> Result<Vec<(String, f64)>> {
        Ok(Vec::new())
    }
}

fn true_time(file: &str) -> f64 {
    file.split(' ').filter_map(|word| word.split_once('*')?.1.parse::<f64>().ok()).product()
}

impl Judge for Flags {
    fn passes(&self, _: &[u8]) -> Result<bool> {
        Ok(true)
    }

    fn is_too_soon(&self, _: Duration) -> bool {
        false
    }

    fn on_ban(&self, _: &Choice) {}

    fn on_progress(&self, _: &Track<'_>, _: &Entrant, _: f64) {}
}

struct Searched {
    /// The artifact, if its gain has held against luck.
    confirmed: Option<String>,
    best: String,
    banned: Vec<String>,
    /// How often each artifact ran in the search.
    runs: BTreeMap<String, usize>,
}

/// Searches the `flags`, and 30 more that each give another artifact of the same speed.
fn search(seed: u64, flags: &str, is_random: bool) -> Searched {
    let words = flags.split_whitespace().map(String::from).chain((0..30).map(|at| format!("idle{at}")));
    let knobs = words.map(|word| Knob(vec![vec![Choice(Scope::Compile, word)]])).collect();
    let menu = Menu { knobs, ..Menu::default() };
    let machine = Busy(RefCell::new((TrialRng::seed_from_u64(seed), 1.0, BTreeMap::new())));
    let trials = Trials::new(Budget::Steps(300), Instant::now(), 1, Arc::default());
    let mut track = Track::new(&Flags, &machine, trials, None, seed);
    let stock = Entrant { choices: Choices::default(), built: Flags.build(&Choices::default()).unwrap() };

    let mut search = Search::new(&mut track, &menu, &Flags, stock.clone(), seed);
    if is_random { search.improve_at_random() } else { search.improve() }.unwrap();
    let (chain, runs) = (search.finish().unwrap(), machine.0.borrow().2.clone());
    assert!(track.runs <= 300);
    let (best, _) = closing::pick(&mut track, &chain).unwrap();
    let holds = !best.choices.is_empty()
        && closing::against_luck(&mut track, &stock, &best).unwrap().unwrap().low > 1.0;
    let banned = track.trials.banned.iter().map(|choice| choice.1.clone()).collect();
    Searched { confirmed: holds.then(|| file(&best.choices)), best: file(&best.choices), banned, runs }
}

#[test]
fn choices_that_change_nothing_give_no_gain_in_19_of_20_searches() {
    let gains = (0..100).filter(|&seed| search(seed, "same1 same2", false).confirmed.is_some()).count();
    assert!(gains <= 5, "{gains} in 100");
}

#[test]
fn a_lucky_layout_is_found_and_is_not_taken_for_a_gain() {
    let searches: Vec<_> = (0..20).map(|seed| search(seed, "lucky*0.93", false)).collect();
    assert!(searches.iter().filter(|each| each.best.contains("lucky")).count() >= 16);
    assert!(searches.iter().filter(|each| each.confirmed.is_some()).count() <= 2);
}

#[test]
fn real_gains_are_added_up_and_more_of_them_than_at_random() {
    let flags = "a*1.1 b*0.95 c*1.05 d*0.96 e*1.03 f*1.2 g*0.97 h*1.02 i*0.95";
    let mean = |is_random| {
        let time = |seed| search(seed, flags, is_random).confirmed.map_or(1.0, |file| true_time(&file));
        (0..20).map(time).sum::<f64>() / 20.0
    };
    let (auto, random) = (mean(false), mean(true));
    assert!(auto < 0.88 && auto < random - 0.02, "{auto} and at random {random}");
}

#[test]
fn a_wrong_choice_is_banned_and_a_slow_one_is_dropped_after_a_run_or_two() {
    let searched = search(1, "wrong*0.5 slow*1.3", false);
    assert!(searched.banned == ["wrong*0.5"] && !searched.best.contains("wrong"));
    assert!((1..=2).contains(&searched.runs["slow*1.3"]), "{:?}", searched.runs);
}
