//! `auto` where the program comes apart. It searches the whole and the parts in turn.
//!
//! A change to the whole helps some parts and hurts others, and costs time for all of them. By itself, each part keeps
//! every gain, and a trial costs only what that part does. But only the whole shows what actions across parts can give.

mod attempts;
mod experience;
mod merge;
mod parts;

use std::sync::{Arc, Mutex};

use optgym_proto::{Part, Value};
use optgym_service::lock;

use self::experience::Experience;
pub(in crate::search) use self::merge::{before_local_tail, of_part};
use self::parts::Parts;
use super::guided::Guided;
use super::optimizer::{Context, Optimizer};
use super::space::{SearchSpace, TrialRng};
use crate::search::trial::walker::{Candidate, Trial};

/// The shares of the search at which the whole and the parts change places. The whole goes first.
const TURNS: [f64; 3] = [0.45, 0.7, 0.87];
/// The same where measuring is costly, which makes a trial on the whole dearer beside one on a part.
const COSTLY_TURNS: [f64; 3] = [0.3, 0.55, 0.8];
/// When the parts of the best line have run dry, those of the next get their turn, down to this rank.
const MAX_RANK: usize = 4;
/// If the stock compiler takes more of the budget than this, the parts get all that is left after the first turn.
const MAX_BASELINE_SHARE: f64 = 0.02;

/// What a trial leaves for the strategy, beside its best state.
type Slot<T> = Arc<Mutex<Option<T>>>;

enum Stage {
    Whole,
    /// The state after the first so many of these actions is being split.
    Splitting(Vec<Value>, usize, Slot<Vec<Part>>),
    Parts,
    Merging,
}

pub(super) struct Alternating {
    space: Arc<SearchSpace>,
    whole: Guided,
    parts: Option<Parts>,
    /// The standing of each line that has been split. The parts are those of the last.
    split: Vec<f64>,
    experience: Experience,
    stage: Stage,
    /// The share of the budget that had gone before the first trial.
    began: Option<f64>,
    /// The trial that leads to the next stage. Others are not waited for, since one of them may run away.
    awaited: Option<u64>,
    has_heard: bool,
}

impl Alternating {
    pub fn new(space: Arc<SearchSpace>) -> Self {
        Self {
            whole: Guided::new(space.clone()),
            parts: None,
            split: Vec::new(),
            experience: Experience::new(&space),
            stage: Stage::Whole,
            began: None,
            awaited: None,
            has_heard: false,
            space,
        }
    }

    fn progress(&self, context: &Context<'_>) -> f64 {
        self.began.map_or(0.0, |began| (context.fraction - began) / (1.0 - began))
    }

    fn is_turn_of_parts(&self, context: &Context<'_>) -> bool {
        let Some(began) = self.began else { return false };
        // After the first, a trial on the whole is begun only if it should end in its turn.
        let share = self.space.task.baseline_share;
        let turns = if self.space.task.hints.is_cheap { TURNS } else { COSTLY_TURNS };
        let ended =
            turns.iter().filter(|&&end| self.progress(context) + share / (1.0 - began) >= end).count();
        self.whole.is_dry() || if share > MAX_BASELINE_SHARE { ended > 0 } else { ended % 2 == 1 }
    }

    /// The best line whose parts may still gain.
    fn open_line(&self) -> Option<(&Candidate, f64)> {
        let current = self.split.last().filter(|_| self.parts.as_ref().is_some_and(|parts| !parts.are_dry()));
        let is_open = |(_, standing): &(_, f64)| current == Some(standing) || !self.split.contains(standing);
        self.whole.standings().take(MAX_RANK).find(is_open)
    }

    fn is_stage_over(&self, context: &Context<'_>) -> bool {
        match self.stage {
            Stage::Whole => self.is_turn_of_parts(context) && self.open_line().is_some(),
            Stage::Parts => !self.is_turn_of_parts(context) || self.parts.as_ref().is_none_or(Parts::are_dry),
            Stage::Splitting(..) | Stage::Merging => true,
        }
    }

    /// Goes on with the parts that there are, or returns the trial that gets others.
    fn turn_to_parts(&mut self) -> Option<Trial> {
        self.stage = Stage::Parts;
        let (line, standing) = self.open_line().filter(|(_, standing)| !self.split.contains(standing))?;
        let shared = before_local_tail(&line.actions, &self.experience.local);
        let (start, slot) = (line.actions[..shared].to_vec(), Slot::default());
        self.stage = Stage::Splitting(line.actions.clone(), shared, slot.clone());
        self.split.push(standing);
        Some(Trial::from_fn(move |walker| {
            walker.go_to(&start)?;
            *lock(&slot) = Some(walker.split()?);
            Ok(())
        }))
    }

    /// Returns the trial that merges the parts, if they have gained.
    fn turn_to_whole(&mut self) -> Option<Trial> {
        let merged = self.conclude();
        self.parts.iter_mut().for_each(Parts::note_merged);
        self.stage = if merged.is_some() { Stage::Merging } else { Stage::Whole };
        merged.map(|actions| {
            Trial::from_fn(move |walker| walker.go_to(&actions).and_then(|()| walker.measure().map(drop)))
        })
    }
}

impl Optimizer for Alternating {
    fn is_ready(&self, context: &Context<'_>) -> bool {
        self.awaited.is_none() && (self.has_heard || !self.is_stage_over(context))
    }

    fn ask(&mut self, context: &Context<'_>, mut rng: TrialRng) -> Trial {
        while self.is_stage_over(context) {
            tracing::debug!(context.fraction, context.best.cost, "a stage of the search is over");
            let trial = match self.stage {
                Stage::Whole => (self.whole.separate_trial(0, context.number))
                    .or_else(|| self.whole.sweeping_trial(context.number))
                    .or_else(|| self.turn_to_parts()),
                _ => self.turn_to_whole(),
            };
            if let Some(trial) = trial {
                self.awaited = Some(context.number);
                return trial;
            }
        }
        self.began.get_or_insert(context.fraction);
        match (&self.stage, &mut self.parts) {
            (Stage::Parts, Some(parts)) => parts.ask(context.number, &self.experience, &mut rng),
            _ => self.whole.ask(&Context { fraction: self.progress(context), ..*context }, rng),
        }
    }

    fn tell(&mut self, number: u64, find: Option<Candidate>) {
        let was_awaited = self.awaited.take_if(|awaited| *awaited == number).is_some();
        self.has_heard = true;
        match (&mut self.stage, &mut self.parts) {
            (Stage::Splitting(actions, shared, slot), _) if was_awaited => {
                let parts = lock(slot).take().filter(|parts| !parts.is_empty());
                self.parts = parts.map(|parts| Parts::new(&self.space, parts, actions, *shared));
                self.stage = Stage::Parts;
            }
            (_, Some(parts)) if parts.awaits(number) => parts.tell(number, &mut self.experience),
            (Stage::Merging, _) if was_awaited => {
                if let Some((find, &standing)) = find.zip(self.split.last()) {
                    self.whole.adopt(number, find, standing);
                }
                self.stage = Stage::Whole;
            }
            _ => self.whole.tell(number, find),
        }
    }

    fn roll_back(&mut self, best: &Candidate) {
        self.whole.roll_back(best);
        self.awaited = None;
        (self.stage, self.parts, self.split) = (Stage::Whole, None, Vec::new());
    }

    fn patience(&self) -> Option<u64> {
        self.open_line().is_none().then_some(if self.space.task.hints.is_cheap { 30_000 } else { 3_000 })
    }

    fn has_conclusion(&self) -> bool {
        self.parts.as_ref().is_some_and(Parts::has_gained)
    }

    fn conclude(&mut self) -> Option<Vec<Value>> {
        self.parts.as_ref().filter(|parts| parts.has_gained()).map(Parts::merge)
    }
}
