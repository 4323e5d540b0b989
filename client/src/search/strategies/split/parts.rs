//! Sharing trials out among the parts of one state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use optgym_proto::{Part, Value};
use optgym_service::lock;
use rand::RngExt;

use super::attempts::{Attempt, Gain, Walk};
use super::experience::Experience;
use super::{Slot, merge};
use crate::search::strategies::space::{SearchSpace, TrialRng, skewed};
use crate::search::trial::walker::{Subject, Trial, part_benchmark};

/// What a trial costs beyond its part's own size, in the same units.
const OVERHEAD: f64 = 60.0;
/// The [dryness](Entry::dryness) at which trials on the whole promise more.
const DRY: f64 = 4.0;
/// An ending that has gained this share of a part's cost, on average, is as likely to be tried as a new phrase.
const EVEN_PROMISE: f64 = 0.0007;
const LONGEST_PHRASE: usize = 10;

struct Entry {
    name: String,
    subject: Arc<Subject>,
    size: f64,
    /// What it is likely to gain, for what a trial of it costs.
    worth: f64,
    walk: Walk,
    /// The attempts since its last gain, and the trials under way.
    stale: f64,
    busy: usize,
    endings_tried: BTreeSet<usize>,
}

/// A trial under way.
struct Pending {
    part: usize,
    /// For each attempt, the ending that it tries, if any.
    endings: Vec<Option<usize>>,
    slot: Slot<(Walk, Vec<Option<Gain>>)>,
}

pub(super) struct Parts {
    /// The actions that lead to the state that was split.
    start: Vec<Value>,
    entries: Vec<Entry>,
    pending: BTreeMap<u64, Pending>,
    is_cheap: bool,
    /// What the parts have gained since they were last merged.
    unmerged: f64,
}

impl Entry {
    /// A large part has more places to gain in, so it is slower to run dry.
    fn dryness(&self) -> f64 {
        self.stale / self.size.max(1.0).sqrt()
    }

    /// About what a trial would gain for its time.
    fn promise(&self) -> f64 {
        let freshness = if self.walk.best.cost.is_infinite() { 2.0 } else { 1.0 / (1.0 + self.dryness()) };
        // Of two trials at once, only the better counts.
        self.worth * freshness / (1.0 + 100.0 * self.busy as f64)
    }
}

impl Parts {
    /// The parts are those of the state after the first `shared` of `actions`, and each begins with the rest.
    pub fn new(space: &SearchSpace, parts: Vec<Part>, actions: &[Value], shared: usize) -> Self {
        let hints = &space.task.hints;
        let split = hints.split.clone().unwrap_or_default();
        let whole = parts.iter().map(|part| part.size as f64).sum::<f64>() + OVERHEAD;
        // A costly objective is that of generated code, where gains are partly chance and so do not all add up.
        let exponent = if hints.is_cheap { 1.0 } else { 0.7 };
        let entry = |Part { name, size, contents, .. }| Entry {
            subject: Subject::new(part_benchmark(&split, contents), (size as f64 + OVERHEAD) / whole),
            size: size as f64,
            worth: (size as f64).powf(exponent) / (size as f64 + OVERHEAD),
            walk: Walk::new(merge::of_part(&actions[shared..], &name)),
            stale: 0.0,
            busy: 0,
            endings_tried: BTreeSet::new(),
            name,
        };
        Self {
            start: actions[..shared].to_vec(),
            entries: parts.into_iter().map(entry).collect(),
            pending: BTreeMap::new(),
            is_cheap: hints.is_cheap,
            unmerged: 0.0,
        }
    }

    pub fn are_dry(&self) -> bool {
        self.entries.iter().all(|entry| entry.dryness() > DRY)
    }

    pub fn awaits(&self, number: u64) -> bool {
        self.pending.contains_key(&number)
    }

    pub fn has_gained(&self) -> bool {
        self.unmerged > 0.0
    }

    /// The actions that give the whole every part's best.
    pub fn merge(&self) -> Vec<Value> {
        tracing::debug!(gain = self.unmerged, "merging the parts");
        let lists = self.entries.iter().map(|entry| (&*entry.name, &*entry.walk.best.actions));
        [self.start.clone(), merge::interleave(lists.collect())].concat()
    }

    pub fn note_merged(&mut self) {
        self.unmerged = 0.0;
    }

    pub fn ask(&mut self, number: u64, experience: &Experience, rng: &mut TrialRng) -> Trial {
        let by_promise =
            |a: &usize, b: &usize| self.entries[*a].promise().total_cmp(&self.entries[*b].promise());
        let part = (0..self.entries.len()).max_by(by_promise).expect("there is a part");
        let entry = &mut self.entries[part];
        entry.busy += 1;
        // Handing a trial to a thread must cost little beside the trial.
        let count = if self.is_cheap { (600.0 / (entry.size + OVERHEAD)).ceil() as usize } else { 1 };
        let (endings, attempts): (_, Vec<_>) = (0..count).map(|_| attempt(entry, experience, rng)).unzip();
        let (subject, mut walk, slot) = (entry.subject.clone(), entry.walk.clone(), Slot::default());
        self.pending.insert(number, Pending { part, endings, slot: slot.clone() });
        Trial::on_part(subject, move |walker| {
            walk.begin(walker)?;
            let mut gains = Vec::new();
            let ended =
                attempts.iter().try_for_each(|each| walk.attempt(walker, each).map(|gain| gains.push(gain)));
            *lock(&slot) = Some((walk, gains));
            ended
        })
    }

    pub fn tell(&mut self, number: u64, experience: &mut Experience) {
        let Some(Pending { part, endings, slot }) = self.pending.remove(&number) else { return };
        let entry = &mut self.entries[part];
        entry.busy -= 1;
        let Some((walk, gains)) = lock(&slot).take() else {
            // It cannot be loaded or measured.
            entry.stale += 1e6;
            return;
        };
        for (ending, gain) in endings.into_iter().zip(gains) {
            let share = gain.as_ref().map_or(0.0, |(gain, _)| gain / walk.best.cost.max(1.0));
            entry.stale = if gain.is_some() { 0.3 * entry.stale } else { entry.stale + 1.0 };
            self.unmerged += gain.as_ref().map_or(0.0, |(gain, _)| *gain);
            match (ending, gain) {
                (Some(ending), _) => experience.note_ending(ending, share),
                (None, Some((_, needed))) if !needed.is_empty() => {
                    entry.endings_tried.insert(experience.note_new(needed, share));
                }
                (None, _) => {}
            }
        }
        // Another trial of the same part may have ended meanwhile.
        if walk.best.cost <= entry.walk.best.cost {
            entry.walk = walk;
        }
    }
}

/// The next attempt on a part, and the number of its ending if it is one.
fn attempt(entry: &mut Entry, experience: &Experience, rng: &mut TrialRng) -> (Option<usize>, Attempt) {
    let at_end = |added| Attempt { place: 1.0, removed: 0, added, tolerance: 0.0 };
    if let Some((number, actions, promise)) = experience.ending(&entry.endings_tried)
        && rng.random_bool(promise.powi(2) / (promise.powi(2) + EVEN_PROMISE.powi(2)))
    {
        entry.endings_tried.insert(number);
        return (Some(number), at_end(actions.to_vec()));
    }
    let tolerance = if rng.random_bool(0.15) { 0.02 } else { 0.0 };
    let (length, choice) = (3 + skewed(rng, LONGEST_PHRASE), rng.random::<f64>());
    let attempt = if choice < 0.05 {
        let mut added = experience.phrase(rng, 6 + length);
        added.extend(
            entry.walk.best.actions.iter().filter(|each| experience.separately.contains(each)).cloned(),
        );
        Attempt { place: 0.0, removed: usize::MAX, added, tolerance }
    } else if choice < 0.3 {
        let removed = skewed(rng, 4) - 1;
        let length = if removed > 0 && rng.random_bool(0.3) { 0 } else { skewed(rng, 4) };
        Attempt { place: rng.random(), removed, added: experience.phrase(rng, length), tolerance }
    } else {
        Attempt { tolerance, ..at_end(experience.phrase(rng, length)) }
    };
    (None, attempt)
}
