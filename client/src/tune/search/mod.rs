//! The search for the choices that make an artifact smallest.
//!
//! It picks a start, then tunes the whole, and then single functions and units too. Those come later because a change
//! to the whole undoes much of what they gained. Within a stage, the budget goes to the moves that have paid lately.

mod groups;
mod inlining;
mod lab;
mod parts;
mod whole;

use optgym_proto::Result;
use rand::seq::IndexedRandom;

use self::inlining::{Callers, Inlining};
pub use self::lab::{Candidate, Lab};
use self::parts::{Hints, Parts};
use self::whole::Knobs;
use super::blame;
use super::settings::interrupted_early;
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::menu::Menu;

// Fractions of the budget.

/// Once one start has worked, no other is tried after this.
const STARTS_UNTIL: f64 = 0.15;
const PARTS_FROM: f64 = 0.4;
const GROUPS: std::ops::Range<f64> = 0.75..0.87;
const TRIMMING_FROM: f64 = 0.93;
const BETWEEN_CHECKPOINTS: f64 = 0.1;

/// A start with LTO is taken though it is this much larger, since better inlining makes up for that.
const HEAD_START: f64 = 0.04;
/// After this fraction, or with room for only so many rounds.
const HINTS_FROM: (f64, u32) = (0.7, 10);
/// Its place among the arms.
const FUNCTIONS: usize = 3;
const TRIMMING_ROUNDS: usize = 6;

/// What the search needs of the project.
pub trait Judge {
    /// Whether the user's test passes on the artifact that these choices give.
    fn passes(&mut self, choices: &Choices) -> Result<bool>;
    /// Whether the test is too slow to be run now, after this long a search since it last ran.
    fn is_too_soon(&self, since: std::time::Duration) -> bool;
    /// `bad` are the choices that have failed.
    fn on_ban(&mut self, choice: &Choice, bad: &Choices);
    /// Takes a best that has passed.
    fn keep(&mut self, lab: &mut Lab<'_>) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Move {
    Knobs,
    Inlining,
    Passes,
    Functions,
    Units,
}

/// What a move has gained lately, and in how many steps.
struct Arm {
    kind: Move,
    gain: f64,
    steps: f64,
    /// The best when it last had nothing to try.
    exhausted_at: Option<u64>,
}

pub struct Search<'a, 'l> {
    lab: &'a mut Lab<'l>,
    menu: &'a Menu,
    judge: &'a mut dyn Judge,
    /// The other starts, of which one may be smaller than all that a short search finds.
    runners_up: Vec<Candidate>,
    /// The last best that passed the test, with the fraction and the time at which it did.
    passed: (Candidate, f64, std::time::Duration),
}

impl<'a, 'l> Search<'a, 'l> {
    pub fn new(lab: &'a mut Lab<'l>, menu: &'a Menu, judge: &'a mut dyn Judge) -> Self {
        Self {
            passed: (lab.best.clone(), 0.0, lab.trials.elapsed()),
            lab,
            menu,
            judge,
            runners_up: Vec::new(),
        }
    }

    /// Goes on from `earlier`, the recipe's choices. The lab's best has passed the test when it returns.
    pub fn run(mut self, earlier: &Choices) -> Result<()> {
        if !self.start(earlier, &self.menu.starts)? {
            self.start(earlier, &self.menu.fallbacks)?;
        }
        self.improve(!earlier.is_empty() && self.lab.best.choices == *earlier)?;
        for start in self
            .runners_up
            .iter()
            .filter(|start| self.lab.trials.is_allowed(&start.choices))
            .collect::<Vec<_>>()
        {
            self.lab.offer(&start.choices, Some(start.bytes));
        }
        self.checkpoint()
    }

    /// Returns whether any has given an artifact that passes.
    fn start(&mut self, earlier: &Choices, starts: &[Choices]) -> Result<bool> {
        let starts = Some(earlier).filter(|earlier| !earlier.is_empty()).into_iter().chain(starts);
        let (starts, mut measured): (Vec<_>, Vec<Candidate>) = (starts.cloned().collect(), Vec::new());
        let (mut rest, stock) = (&starts[..], self.lab.best.clone());
        let is_merged =
            |start: &Candidate| start.choices == *earlier || start.choices.has(&Scope::Compile, "-flto");
        let promise =
            |start: &Candidate| start.bytes as f64 * if is_merged(start) { 1.0 - HEAD_START } else { 1.0 };
        loop {
            while !rest.is_empty()
                && !self.lab.trials.is_interrupted()
                && (measured.is_empty() || self.lab.trials.fraction() < STARTS_UNTIL)
            {
                let (some, first) = (
                    rest.split_off(..rest.len().min(self.lab.trials.round())).unwrap_or_default(),
                    self.lab.trials.steps == 0,
                );
                // What a recipe has is never lost for want of time.
                let all = if first && !earlier.is_empty() {
                    self.lab.measure_until(some, None)
                } else {
                    self.lab.measure(some)
                };
                measured.extend(some.iter().zip(all).filter_map(|(choices, bytes)| {
                    Some(Candidate { choices: choices.clone(), bytes: bytes? })
                }));
            }
            let has_earlier = earlier.is_empty() || measured.iter().any(|start| start.choices == *earlier);
            if self.lab.trials.is_interrupted() && !has_earlier {
                return Err(interrupted_early());
            }
            tracing::debug!(bytes = ?measured.iter().map(|start| start.bytes).collect::<Vec<_>>(), "starts were tried");
            // A start that is larger than the stock build may still lead further, and so may one that merges units.
            measured.retain(|start| self.lab.trials.is_allowed(&start.choices));
            let Some(best) = measured.iter().min_by(|a, b| promise(a).total_cmp(&promise(b))) else {
                return Ok(false);
            };
            let best = best.clone();
            self.lab.best = best.clone();
            self.checkpoint()?;
            if self.lab.best != stock || best == stock {
                self.runners_up = measured;
                return Ok(true);
            }
            measured.retain(|start| *start != best);
        }
    }

    fn improve(&mut self, is_resumed: bool) -> Result<()> {
        let menu = self.menu;
        let callers = Callers::new(&self.lab.tool.calls(&self.lab.best.choices).unwrap_or_default());
        let (mut knobs, mut inlining, mut hints) =
            (Knobs::new(&menu.knobs), Inlining::default(), Hints::new(menu));
        let (mut functions, mut units) = (Parts::of_functions(menu), Parts::of_units(menu));
        let hope = self.lab.best.bytes as f64 / 100.0;
        let arm =
            |(kind, share): (Move, f64)| Arm { kind, gain: hope * share, steps: 4.0, exhausted_at: None };
        let mut arms = [
            (Move::Knobs, 2.0),
            (Move::Inlining, 1.0),
            (Move::Passes, 0.2),
            (Move::Functions, 2.0),
            (Move::Units, 0.2),
        ]
        .map(arm);
        let (mut has_groups, mut last) = (false, Move::Knobs);

        while self.lab.trials.has_room(1) && self.lab.trials.fraction() < TRIMMING_FROM {
            let lab = &mut *self.lab;
            if lab.trials.fraction() > GROUPS.start && !std::mem::replace(&mut has_groups, true) {
                functions.confirm(lab);
                let effective = knobs
                    .effective
                    .iter()
                    .flat_map(|&at| menu.knobs[at].0.iter().flatten())
                    .map(|choice| &choice.1);
                let mut options: Vec<_> = menu
                    .group_flags
                    .iter()
                    .filter(|flag| !lab.best.choices.has(&Scope::Compile, flag))
                    .cloned()
                    .collect();
                let effective: Vec<_> = effective.collect();
                options.retain(|option| knobs.is_in_first_sweep() || effective.contains(&option));
                groups::form(lab, &options, menu.max_groups, GROUPS.end);
            }
            let is_live = |arm: &Arm| arm.exhausted_at != Some(lab.best.bytes);
            let is_for_whole = |arm: &Arm| !matches!(arm.kind, Move::Functions | Move::Units);
            let is_early = lab.trials.fraction() < PARTS_FROM
                && !is_resumed
                && arms.iter().any(|arm| is_live(arm) && is_for_whole(arm));
            let live: Vec<_> = (0..arms.len())
                .filter(|&at| is_live(&arms[at]) && (!is_early || is_for_whole(&arms[at])))
                .collect();
            // Hints are worth nothing until they are taken, which needs some rounds.
            let is_late = lab.trials.fraction() > HINTS_FROM.0 || !lab.trials.has_room(HINTS_FROM.1);
            let must_take_hints = is_late && hints.promise() as f64 > hope / 5.0 && is_live(&arms[FUNCTIONS]);
            let live = if must_take_hints { vec![FUNCTIONS] } else { live };
            let weight = |&at: &usize| ((arms[at].gain + hope / 50.0) / arms[at].steps).powi(2);
            let Ok(&at) = live.choose_weighted(&mut lab.rng, weight) else { break };

            // What a walk has found holds only under the present choices for the whole.
            let (before, steps, promise) = (lab.best.bytes, lab.trials.steps, hints.promise());
            match std::mem::replace(&mut last, arms[at].kind) {
                Move::Functions if last != Move::Functions => functions.confirm(lab),
                Move::Units if last != Move::Units => units.confirm(lab),
                _ => {}
            }
            let (confirmed, confirming) = (before as f64 - lab.best.bytes as f64, lab.trials.steps - steps);
            arms[FUNCTIONS].gain += confirmed.max(0.0);
            let has_tried = match last {
                Move::Knobs => knobs.round(lab, &mut hints),
                Move::Inlining => !menu.inlining.is_empty() && inlining.round(lab, &callers),
                Move::Passes => whole::mutate_passes(lab, menu),
                Move::Functions => functions.round(lab, &mut hints, &callers, false),
                Move::Units => units.round(lab, &mut hints, &callers, false),
            };
            let gain = (before as f64 - lab.best.bytes as f64 - confirmed).max(0.0)
                + hints.promise().saturating_sub(promise) as f64;
            let arm = &mut arms[at];
            (arm.gain, arm.steps) = (
                0.9 * arm.gain + gain,
                0.9 * arm.steps + (lab.trials.steps - steps - confirming).max(1) as f64,
            );
            arm.exhausted_at = (!has_tried).then_some(lab.best.bytes);
            tracing::debug!(kind = ?last, gain, confirmed, steps = lab.trials.steps, best = lab.best.bytes, "a round has ended");
            self.checkpoint_if_due()?;
        }

        for parts in [&mut functions, &mut units] {
            for _ in 0..TRIMMING_ROUNDS {
                if self.lab.trials.has_room(3) {
                    parts.round(self.lab, &mut hints, &callers, true);
                }
            }
            parts.confirm(self.lab);
        }
        whole::trim(self.lab);
        Ok(())
    }

    fn checkpoint_if_due(&mut self) -> Result<()> {
        let (_, fraction, time) = self.passed;
        let is_too_soon = self.lab.trials.time_limit().is_some()
            && self.judge.is_too_soon(self.lab.trials.elapsed() - time);
        if self.lab.trials.fraction() - fraction < BETWEEN_CHECKPOINTS || is_too_soon {
            Ok(())
        } else {
            self.checkpoint()
        }
    }

    /// Tests the best. While it fails, the choice to blame is banned and taken out.
    fn checkpoint(&mut self) -> Result<()> {
        let (lab, judge, good) = (&mut *self.lab, &mut *self.judge, self.passed.0.clone());
        while lab.best != good && !judge.passes(&lab.best.choices)? {
            let bad = std::mem::replace(&mut lab.best, good.clone()).choices;
            // Choices that give no artifact are not the ones that make it wrong.
            let fails = |choices: &Choices| Ok(lab.tool.build(choices).is_ok() && !judge.passes(choices)?);
            let Some(culprit) = (if lab.trials.is_interrupted() {
                None
            } else {
                blame::culprit(&good.choices, &bad, fails)?
            }) else {
                break;
            };
            judge.on_ban(&culprit, &bad);
            let rest = bad.without([&culprit]);
            lab.trials.banned.insert(culprit);
            let bytes = lab.measure(std::slice::from_ref(&rest))[0];
            lab.offer(&rest, bytes);
        }
        self.passed = (lab.best.clone(), lab.trials.fraction(), lab.trials.elapsed());
        judge.keep(lab)
    }
}
