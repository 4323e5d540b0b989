//! `auto` where the environment gives hints. It tries the prior's starts, and keeps several lines of search
//! going from them. The better a line is, and the more lately it has gained, the more trials it gets.

use std::collections::BTreeMap;
use std::sync::Arc;

use optgym_proto::Value;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::optimizer::{Context, Optimizer};
use super::parts;
use super::space::{SIDEWAYS, SearchSpace, TrialRng, skewed};
use crate::search::trial::episode::unscoped;
use crate::search::trial::walker::{Candidate, Trial};

const MAX_LINES: usize = 8;
/// The share of the budget that may go on trying starts, before any line is followed up.
const OPENING: f64 = 0.1;
/// The same where lines are swept, since the start then decides more.
const SWEPT_OPENING: f64 = 0.17;
/// A line that has gone this many trials without a gain gets half as many.
const PATIENCE: f64 = 22.0;
/// The weight of starting a new line, where that of the best line, just after a gain, is 1.
const RESTART_WEIGHT: f64 = 0.03;
/// A line is swept again once its cost has fallen to this share.
const SWEEP_AGAIN: f64 = 0.993;
const LONGEST_PHRASE: usize = 16;
/// Where measuring is costly, this many phrases share the measurement that confirms them.
const PHRASES_PER_CHECK: usize = 3;

struct Line {
    id: u64,
    find: Candidate,
    /// What it owes to a search of its parts, which the other lines could have too.
    handicap: f64,
    /// Its number of actions at its last gain, and of trials since.
    length_at_gain: usize,
    stale: f64,
    /// Actions that helped an earlier state of this line, and have yet to be tried on the present one.
    overtaken: Vec<Vec<Value>>,
    /// How many of the actions to try separately it has had.
    separately_tried: usize,
    endings_tried: usize,
    /// Its cost when the targeted action was last aimed at every part.
    swept_at: f64,
    /// The position from which its actions have not been checked for being needless, if any.
    unpruned: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Move {
    /// More actions at the end.
    Extend,
    /// The same, but for each part only as far as they help it.
    ExtendParts,
    /// The targeted action on some parts, then tidying.
    Aim,
    /// The same on many parts, each judged by itself.
    AimApart,
    /// Other actions in place of some earlier ones.
    Edit,
    /// The same without the prior, which knows only what has worked before.
    Mutate,
    /// One of the actions that may gain anywhere, put into the line or into a start.
    Insert,
    /// One of those at the end, after a few others that give it something new to find.
    Recast,
    /// The end of another line in place of its own.
    Cross,
}

impl Move {
    /// The factor on its weight where lines are swept. Little is then left to aim at, and a new start pays more.
    fn beside_sweeps(self) -> f64 {
        match self {
            Self::AimApart => 0.3,
            Self::Edit | Self::Mutate => 0.4,
            Self::Aim => 0.6,
            Self::Extend | Self::ExtendParts | Self::Recast => 1.0,
            Self::Insert => 3.0,
            Self::Cross => 4.0,
        }
    }
}

pub(super) struct Guided {
    space: Arc<SearchSpace>,
    /// Whether the targeted action can be judged on every part of a line, at a price worth paying.
    sweeps: bool,
    starts: Vec<Vec<Value>>,
    starts_tried: usize,
    /// Those that can be limited to some parts, and those that tidy up after the targeted action.
    local: Vec<Value>,
    tidy: Vec<Value>,
    separately: Vec<Value>,
    anywhere: Vec<Value>,
    /// Those of the prior's that are not for single parts.
    endings: Vec<Vec<Value>>,
    /// The best first.
    lines: Vec<Line>,
    /// For each trial under way that follows up a line: the line, and its state then.
    under_way: BTreeMap<u64, (u64, Candidate)>,
    /// The kind of move of each such trial that has one.
    moves: BTreeMap<u64, Move>,
    /// The factor on each kind's weight, which rises when it pays and falls when it does not.
    favour: BTreeMap<Move, f64>,
}

impl Line {
    fn new(id: u64, find: Candidate) -> Self {
        Self {
            id,
            length_at_gain: find.actions.len(),
            find,
            handicap: 0.0,
            stale: 0.0,
            overtaken: Vec::new(),
            separately_tried: 0,
            endings_tried: 0,
            swept_at: f64::INFINITY,
            unpruned: Some(0),
        }
    }

    fn standing(&self) -> f64 {
        self.find.cost + self.handicap
    }
}

impl Guided {
    pub fn new(space: Arc<SearchSpace>) -> Self {
        let (task, hints) = (&space.task, &space.task.hints);
        // Without the actions that may not be taken, some starts are empty or alike.
        let mut starts = Vec::new();
        for start in hints.prior.starts.iter().map(|names| task.resolve(names)) {
            if !start.is_empty() && !starts.contains(&start) {
                starts.push(start);
            }
        }
        Self {
            sweeps: hints.is_cheap && hints.targeted.as_ref().is_some_and(|each| each.reach.is_some()),
            starts,
            starts_tried: 0,
            endings: space.endings().1,
            local: task.resolve(&hints.local),
            tidy: hints.targeted.as_ref().map_or(Vec::new(), |targeted| task.resolve(&targeted.then)),
            anywhere: task.resolve(&hints.anywhere),
            separately: task.resolve(&hints.separately),
            lines: Vec::new(),
            under_way: BTreeMap::new(),
            moves: BTreeMap::new(),
            favour: BTreeMap::new(),
            space,
        }
    }

    /// The prior's next start, or once all have been tried, part of one with something else after it.
    fn start(&mut self, rng: &mut TrialRng) -> Trial {
        self.starts_tried += 1;
        if let Some(start) = self.starts.get(self.starts_tried - 1) {
            return Trial::new(&[], start.clone());
        }
        let start = self.starts.choose(rng).unwrap_or(&self.space.task.to_baseline);
        let mut actions = start[..rng.random_range(0..=start.len())].to_vec();
        actions.extend(self.space.phrase(rng, actions.last(), 20));
        Trial::new(&[], actions)
    }

    /// How much to revise and restart. Where the parts are searched by themselves, much of that is done there.
    fn roaming(&self) -> f64 {
        if self.space.task.hints.split.is_some() { 0.57 } else { 1.0 }
    }

    /// The position of the line to follow up, or `None` for a new one.
    fn pick_line(&self, fraction: f64, rng: &mut TrialRng) -> Option<usize> {
        let weight = |&rank: &usize| match self.lines.get(rank) {
            Some(line) => {
                let standing = 0.5_f64.powf(rank as f64 * (0.7 + 3.0 * fraction)).max(0.02);
                standing / (1.0 + (line.stale / PATIENCE).powi(2))
            }
            None => RESTART_WEIGHT * self.roaming().powi(2) * (1.0 - fraction),
        };
        let ranks: Vec<_> = (0..=self.lines.len()).collect();
        ranks.choose_weighted(rng, weight).ok().copied().filter(|&rank| rank < self.lines.len())
    }

    /// Early on, and on short lines, it pays to change what came before. Later it pays to treat parts apart.
    fn pick_move(&self, line: &Line, fraction: f64, rng: &mut TrialRng) -> Move {
        let hints = &self.space.task.hints;
        let revising =
            if hints.is_cheap { 1.0 } else { 0.3 } / (1.0 + (line.find.actions.len() as f64 / 50.0).powi(2));
        let if_has = |has: bool, weight: f64| if has { weight } else { 0.0 };
        let weights = [
            (Move::Extend, 1.0),
            (
                Move::ExtendParts,
                if_has(
                    hints.parts.is_some() && hints.split.is_none() && !self.local.is_empty(),
                    1.0 + 2.0 * fraction,
                ),
            ),
            (Move::Aim, if_has(hints.targeted.is_some(), 1.0)),
            (Move::AimApart, if_has(hints.targeted.as_ref().is_some_and(|each| each.reach.is_some()), 0.8)),
            (Move::Edit, 0.8 * self.roaming() * revising),
            (Move::Mutate, 0.8 * self.roaming() * revising),
            (Move::Insert, if_has(!self.anywhere.is_empty(), 0.4 * (1.0 - fraction))),
            (Move::Recast, if_has(!self.anywhere.is_empty(), 0.8)),
            (Move::Cross, 0.2 * self.roaming() * revising),
        ];
        let favoured = |(kind, weight): &(Move, f64)| {
            weight
                * self.favour.get(kind).unwrap_or(&1.0)
                * if self.sweeps { kind.beside_sweeps() } else { 1.0 }
        };
        weights.choose_weighted(rng, favoured).map_or(Move::Extend, |(chosen, _)| *chosen)
    }

    fn follow_up(&self, line: &Line, kind: Move, mut rng: TrialRng) -> Trial {
        let (mut actions, space) = (line.find.actions.clone(), &self.space);
        let length = 1 + skewed(&mut rng, LONGEST_PHRASE);
        let cut = rng.random_range(0..=actions.len());
        match kind {
            Move::Extend => {
                Trial::new(&actions, space.phrase(&mut rng, actions.last().map(unscoped), length))
            }
            Move::ExtendParts => {
                let rounds = if space.task.hints.is_cheap { 1 } else { PHRASES_PER_CHECK };
                let local_phrase = |_| {
                    let length = 2 + skewed(&mut rng, LONGEST_PHRASE);
                    let phrase = space.phrase(&mut rng, None, length).into_iter();
                    phrase
                        .filter(|action| self.local.contains(action) && !self.separately.contains(action))
                        .collect()
                };
                let mut phrases: Vec<_> = (0..rounds).map(local_phrase).collect();
                // Parts that have changed since may now be helped.
                phrases.extend(
                    self.separately
                        .choose(&mut rng)
                        .filter(|_| rng.random_bool(0.15))
                        .map(|action| vec![action.clone()]),
                );
                Trial::from_fn(move |walker| parts::improve_each(walker, &actions, &phrases))
            }
            Move::Aim => {
                let local = self.local.clone();
                let (tidy, phrase) =
                    (self.tidy.clone(), space.phrase(&mut rng, self.tidy.last(), length / 2));
                Trial::from_fn(move |walker| {
                    walker.go_to(&actions)?;
                    let reached = parts::aim(walker, &mut rng)?;
                    // Tidying the other parts costs time, and may undo their gains.
                    let is_limited = !reached.is_empty() && rng.random_bool(0.6);
                    let limit = |action: Value| match is_limited && local.contains(&action) {
                        true => Value::scoped(action, reached.clone()),
                        false => action,
                    };
                    walker.follow(&Vec::from_iter(tidy.into_iter().chain(phrase).map(limit)))
                })
            }
            Move::AimApart => Trial::from_fn(move |walker| parts::aim_apart(walker, &actions, &mut rng)),
            Move::Edit => {
                let removed = skewed(&mut rng, 5) - 1;
                let added = if removed > 0 && rng.random_bool(0.3) { 0 } else { skewed(&mut rng, 4) };
                let kept: Vec<_> = actions.split_off(cut).into_iter().skip(removed).collect();
                let phrase = space.phrase(&mut rng, actions.last(), added);
                if removed == 0 {
                    insertion(actions, phrase, kept)
                } else {
                    Trial::new(&actions, [phrase, kept].concat())
                }
            }
            Move::Mutate => space.neighbour(&mut rng, actions),
            Move::Insert => {
                if let Some(start) = self.starts.choose(&mut rng).filter(|_| rng.random_bool(0.5)) {
                    actions.clone_from(start);
                }
                let mut rest = actions.split_off(skewed(&mut rng, actions.len() + 1) - 1);
                rest.extend(space.phrase(&mut rng, rest.last(), length / 4));
                if rng.random_bool(0.4) {
                    actions.push(space.common(&mut rng));
                }
                let action = self.anywhere.choose(&mut rng).cloned();
                let times = 1 + usize::from(rng.random_bool(0.3));
                insertion(actions, std::iter::repeat_n(action, times).flatten().collect(), rest)
            }
            Move::Recast => {
                let before: Vec<_> = (0..skewed(&mut rng, 4)).map(|_| space.plain(&mut rng)).collect();
                let action = Vec::from_iter(self.anywhere.choose(&mut rng).cloned());
                let after =
                    [self.tidy.clone(), space.phrase(&mut rng, self.tidy.last(), length / 2)].concat();
                Trial::from_fn(move |walker| {
                    walker.go_to(&actions)?;
                    walker.follow(&before)?;
                    walker.insert(&action, &after)
                })
            }
            Move::Cross => {
                let other = self.lines.choose(&mut rng).map_or(&[][..], |other| &other.find.actions);
                Trial::new(&actions[..cut], other[rng.random_range(0..=other.len())..].to_vec())
            }
        }
    }

    /// The state of each line, the best first, and what it cost before any search of its parts.
    pub fn standings(&self) -> impl Iterator<Item = (&Candidate, f64)> {
        self.lines.iter().map(|line| (&line.find, line.standing()))
    }

    /// Whether the best line has gone so long without a gain that more trials of it promise little.
    pub fn is_dry(&self) -> bool {
        self.lines.first().is_some_and(|line| line.stale > 10.0 * PATIENCE)
    }

    /// The trial of the next action that is worth one of its own on the line of this rank, if any is left.
    pub fn separate_trial(&mut self, rank: usize, number: u64) -> Option<Trial> {
        let line = self.lines.get_mut(rank)?;
        let phrases = [vec![self.separately.get(line.separately_tried)?.clone()]];
        line.separately_tried += 1;
        self.under_way.insert(number, (line.id, line.find.clone()));
        let start = line.find.actions.clone();
        Some(Trial::from_fn(move |walker| parts::improve_each(walker, &start, &phrases)))
    }

    /// The trial that aims the targeted action at every part of the best line, if that has changed much since.
    pub fn sweeping_trial(&mut self, number: u64) -> Option<Trial> {
        let line = self
            .lines
            .first_mut()
            .filter(|line| self.sweeps && line.find.cost < SWEEP_AGAIN * line.swept_at)?;
        line.swept_at = line.find.cost;
        self.under_way.insert(number, (line.id, line.find.clone()));
        let start = line.find.actions.clone();
        Some(Trial::from_fn(move |walker| parts::sweep(walker, &start)))
    }

    /// Takes up what a search of the parts made of a line with this standing, in the place of any earlier such state.
    pub fn adopt(&mut self, id: u64, find: Candidate, standing: f64) {
        self.lines
            .retain(|line| line.handicap == 0.0 || line.find.cost < find.cost || line.standing() < standing);
        self.lines.truncate(MAX_LINES - 1);
        let line = Line { handicap: (standing - find.cost).max(0.0), ..Line::new(id, find) };
        self.lines.insert(0, Line { unpruned: None, separately_tried: usize::MAX, ..line });
        self.lines.sort_by(|a, b| a.standing().total_cmp(&b.standing()));
    }

    fn add_line(&mut self, line: Line) {
        if self.lines.iter().any(|known| known.find.cost == line.find.cost) {
            return;
        }
        if self.lines.len() == MAX_LINES {
            // A line that has had its chance makes way for any other, and otherwise only for a better one.
            let spent = self.lines[1..].iter().rposition(|known| known.stale > PATIENCE).map(|at| at + 1);
            match spent.or(Some(MAX_LINES - 1).filter(|&last| line.find.cost < self.lines[last].standing())) {
                Some(at) => drop(self.lines.remove(at)),
                None => return,
            }
        }
        self.lines.push(line);
    }
}

fn insertion(start: Vec<Value>, added: Vec<Value>, rest: Vec<Value>) -> Trial {
    Trial::from_fn(move |walker| walker.go_to(&start).and_then(|()| walker.insert(&added, &rest)))
}

/// A trial that drops each needless action from position `from` on. A short line is quicker to edit.
fn pruning(mut find: Candidate, from: usize) -> Trial {
    Trial::from_fn(move |walker| {
        for at in (from.max(walker.task.prelude.len())..find.actions.len()).rev() {
            let mut actions = find.actions.clone();
            actions.remove(at);
            walker.go_to(&actions)?;
            let cost = walker.measure()?;
            if cost <= find.cost {
                find = Candidate { actions, cost };
            }
        }
        Ok(())
    })
}

impl Optimizer for Guided {
    fn ask(&mut self, context: &Context<'_>, mut rng: TrialRng) -> Trial {
        if self.lines.is_empty() {
            self.lines.push(Line::new(u64::MAX, context.best.clone()));
        }
        let opening = if self.sweeps { SWEPT_OPENING } else { OPENING };
        // The parts may get all the rest of a short search, so even with no start the whole gets one full phrase.
        let starts = self.starts.len().max(usize::from(self.space.task.hints.split.is_some()));
        let is_opening = self.starts_tried < starts && context.fraction < opening;
        let Some(rank) = self.pick_line(context.fraction, &mut rng).filter(|_| !is_opening) else {
            return self.start(&mut rng);
        };
        if let Some(trial) = self.separate_trial(rank, context.number) {
            return trial;
        }
        if let Some(trial) = (rank == 0).then(|| self.sweeping_trial(context.number)).flatten() {
            return trial;
        }
        let line = &mut self.lines[rank];
        self.under_way.insert(context.number, (line.id, line.find.clone()));
        // A line is pruned once a few trials of it have failed to gain, since gains come in runs.
        let is_settled = self.space.task.hints.is_cheap && rank == 0 && line.stale >= 10.0;
        if let Some(from) = line.unpruned.take_if(|_| is_settled) {
            return pruning(line.find.clone(), from);
        }
        if let Some(actions) =
            self.endings.get(line.endings_tried).filter(|_| rank < 2 && rng.random_bool(0.5))
        {
            line.endings_tried += 1;
            return Trial::new(&line.find.actions, actions.clone());
        }
        if let Some(actions) = line.overtaken.pop() {
            return Trial::new(&line.find.actions, actions);
        }
        let kind = self.pick_move(&self.lines[rank], context.fraction, &mut rng);
        self.moves.insert(context.number, kind);
        self.follow_up(&self.lines[rank], kind, rng)
    }

    fn tell(&mut self, number: u64, find: Option<Candidate>) {
        let least = self.lines.first().map_or(f64::INFINITY, Line::standing);
        match (self.under_way.remove(&number), find) {
            (None, Some(find)) => self.add_line(Line::new(number, find)),
            (None, None) => {}
            (Some((id, before)), find) => {
                let Some(line) = self.lines.iter_mut().find(|line| line.id == id) else { return };
                line.stale += 1.0;
                let Some(find) = find else { return };
                let added =
                    |find: &Candidate| find.actions.strip_prefix(&before.actions[..]).map(<[_]>::to_vec);
                // Two trials of one state may both have gained.
                if find.cost < before.cost && line.find.cost < before.cost {
                    line.overtaken.extend(added(if find.cost < line.find.cost { &line.find } else { &find }));
                }
                if find.cost < line.find.cost {
                    let shared =
                        find.actions.iter().zip(&line.find.actions).take_while(|(a, b)| a == b).count();
                    let from = shared.min(line.length_at_gain);
                    line.unpruned = Some(line.unpruned.map_or(from, |earlier| earlier.min(from)));
                    (line.length_at_gain, line.stale, line.find) = (find.actions.len(), 0.0, find);
                } else if find.cost == line.find.cost && find.actions.len() <= line.length_at_gain + SIDEWAYS
                {
                    (line.length_at_gain, line.find) = (line.length_at_gain.min(find.actions.len()), find);
                }
            }
        }
        self.lines.sort_by(|a, b| a.standing().total_cmp(&b.standing()));
        if let Some(kind) = self.moves.remove(&number) {
            let favour = self.favour.entry(kind).or_insert(1.0);
            let has_paid = self.lines.first().is_some_and(|line| line.standing() < least);
            *favour = if has_paid { *favour + 1.5 } else { (*favour * 0.95).max(0.3) };
        }
    }

    fn roll_back(&mut self, best: &Candidate) {
        self.lines = vec![Line::new(u64::MAX, best.clone())];
        self.under_way.retain(|_, (id, _)| *id != u64::MAX);
    }
}
