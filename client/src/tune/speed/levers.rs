//! The changes that a search for speed can make, and what it has come to expect of each.

use std::collections::{BTreeSet, HashSet};

use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::menu::{Knob, Menu, Values};
use crate::linked::tools::HotSpot;
use crate::racing::{Belief, Model, Term};
use crate::search::TrialRng;

/// A loop gets knobs of its own with this share of the whole time, and a function has at most so many such loops.
const HOT_LOOPS: (f64, usize) = (0.04, 4);
/// Inlining is chosen for the functions with this share.
const WORTH_INLINING: f64 = 0.04;

/// A knob, and the code that it is for.
struct Lever {
    knob: Knob,
    /// With none it is for the whole artifact.
    function: Option<String>,
    /// With none it is for the whole function.
    of_loop: Option<String>,
    /// Of the time.
    share: f64,
    /// Its place in its table.
    rank: usize,
}

/// A lever, and the value that it is to have, if any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Change(usize, Option<usize>);

#[derive(Default)]
pub struct Levers {
    all: Vec<Lever>,
    model: Model,
    /// Changes that were found to give no new code.
    inert: HashSet<Change>,
}

impl Lever {
    fn terms(&self, value: Option<usize>, sign: f64) -> Vec<Term> {
        let Some(words) = value.map(|value| &self.knob.0[value]) else { return Vec::new() };
        let plain: Vec<_> = words.iter().map(|word| word.1.split('@').next()).collect();
        let (own, common) = (format!("{words:?}"), format!("{plain:?}"));
        Term::of_choice(own, common, sign * self.share, self.rank, value.unwrap_or(0)).into()
    }
}

impl Levers {
    /// Puts those for the whole artifact in the place of all others. What the model has learned stays.
    pub fn set_whole(&mut self, menu: &Menu, spots: &[HotSpot], choices: &Choices) {
        self.clear();
        let lever = |(rank, knob): (usize, &Knob)| Lever {
            knob: knob.clone(),
            function: None,
            of_loop: None,
            share: 1.0,
            rank,
        };
        self.all.extend(menu.knobs.iter().enumerate().map(lever));
        // A hot function may be better inside its callers, and one whose loop is hot may be better by itself.
        let mut named = BTreeSet::new();
        for spot in spots {
            let inlined = spot.loops.iter().filter_map(|(name, share)| {
                Some((Scope::NoInline, name.rsplit_once('.')?.0, spot.share * share))
            });
            let inlined = inlined.filter(|(_, name, _)| *name != spot.name);
            let own = if choices.has(&Scope::NoInline, &spot.name) { Scope::NoInline } else { Scope::Inline };
            for (scope, name, share) in inlined.chain([(own, &*spot.name, spot.share)]) {
                let is_open = menu.inlining.contains(&scope) && name != "main" && share >= WORTH_INLINING;
                if is_open && named.insert(name) {
                    let knob = Knob(vec![vec![Choice(scope, name.into())]]);
                    self.all.push(Lever {
                        knob,
                        function: None,
                        of_loop: None,
                        share: share.sqrt(),
                        rank: 0,
                    });
                }
            }
        }
    }

    pub fn clear(&mut self) {
        (self.all, self.inert) = Default::default();
    }

    /// Adds those of each function, and of its hottest loops.
    pub fn add_hot(&mut self, menu: &Menu, spots: &[HotSpot]) {
        for HotSpot { name, share, loops } in spots {
            let mut add = |knobs: &[Values], of_loop: Option<&String>, share: f64| {
                let suffix = of_loop.map(|name| format!("@{name}")).unwrap_or_default();
                let choice = |word: &String| Choice(Scope::Function(name.clone()), format!("{word}{suffix}"));
                for (rank, values) in knobs.iter().enumerate() {
                    let knob = Knob(values.iter().map(|words| words.iter().map(choice).collect()).collect());
                    self.all.push(Lever {
                        knob,
                        function: Some(name.clone()),
                        of_loop: of_loop.cloned(),
                        share,
                        rank,
                    });
                }
            };
            add(&menu.function_knobs, None, *share);
            let mut loops: Vec<_> =
                loops.iter().filter(|(_, of_function)| share * of_function >= HOT_LOOPS.0).collect();
            loops.sort_by(|a, b| b.1.total_cmp(&a.1));
            for (name, of_function) in loops.into_iter().take(HOT_LOOPS.1) {
                add(&menu.loop_knobs, Some(name), share * of_function.sqrt());
            }
        }
    }

    pub fn function_of(&self, change: Change) -> Option<&str> {
        self.all[change.0].function.as_deref()
    }

    /// Whether both can be made in one candidate, and still be told apart. Those for the same code get in each other's
    /// way, but for the whole artifact there is no other way to save builds.
    pub fn go_together(&self, one: Change, other: Change) -> bool {
        let (first, second) = (&self.all[one.0], &self.all[other.0]);
        match (&first.function, &second.function) {
            (None, None) => one.0 != other.0,
            (Some(one), Some(other)) => {
                one != other
                    || first.of_loop.as_ref().zip(second.of_loop.as_ref()).is_some_and(|(a, b)| a != b)
            }
            _ => false,
        }
    }

    pub fn apply(&self, choices: &Choices, changes: &[Change]) -> Choices {
        changes
            .iter()
            .fold(choices.clone(), |choices, &Change(at, value)| self.all[at].knob.set(&choices, value))
    }

    pub fn mark_inert(&mut self, change: Change) {
        self.inert.insert(change);
    }

    /// Every change that can be made to `choices`.
    pub fn changes(&self, choices: &Choices) -> Vec<Change> {
        let of_lever = |(at, lever): (usize, &Lever)| {
            let now = lever.knob.value_in(choices);
            let values = (0..lever.knob.0.len()).map(Some).chain([None]);
            values.filter(move |value| *value != now).map(move |value| Change(at, value))
        };
        self.all.iter().enumerate().flat_map(of_lever).filter(|change| !self.inert.contains(change)).collect()
    }

    fn terms(&self, choices: &Choices, changes: &[Change]) -> Vec<Term> {
        let of_change = |&Change(at, value): &Change| {
            let lever = &self.all[at];
            [lever.terms(value, 1.0), lever.terms(lever.knob.value_in(choices), -1.0)].concat()
        };
        changes.iter().flat_map(of_change).collect()
    }

    pub fn expect(&self, choices: &Choices, change: Change) -> Belief {
        self.model.predict(&self.terms(choices, &[change]))
    }

    /// The changes, in the order of a gain that is drawn for each from what is believed of it.
    pub fn draw(&self, choices: &Choices, rng: &mut TrialRng) -> Vec<Change> {
        let mut draw = |change: Change| (self.expect(choices, change).hope(rng), change);
        let mut drawn: Vec<_> = self.changes(choices).into_iter().map(&mut draw).collect();
        drawn.sort_by(|a, b| b.0.total_cmp(&a.0));
        drawn.into_iter().map(|(_, change)| change).collect()
    }

    /// Takes in what the `changes` to `choices` have gained together.
    pub fn learn(&mut self, choices: &Choices, changes: &[Change], gain: Belief) {
        self.model.observe(&self.terms(choices, changes), gain);
    }

    /// After `changes` have been kept, what was learned of the same code holds less.
    pub fn doubt_around(&mut self, changes: &[Change]) {
        let functions: BTreeSet<_> = changes.iter().map(|change| &self.all[change.0].function).collect();
        for lever in self.all.iter().filter(|lever| functions.contains(&lever.function)) {
            for value in 0..lever.knob.0.len() {
                self.model.doubt(&lever.terms(Some(value), 1.0)[0], 0.1);
            }
        }
    }
}
