//! What a trial does with one part.

use optgym_proto::Value;

use crate::search::strategies::space::SIDEWAYS;
use crate::search::trial::walker::{Candidate, Halt, Walker};

/// A change to a part's list of actions.
#[derive(Clone)]
pub(super) struct Attempt {
    /// Where it is made, from 0 at the start to 1 at the end.
    pub place: f64,
    pub removed: usize,
    pub added: Vec<Value>,
    /// The share by which the walk may get worse for it.
    pub tolerance: f64,
}

/// Where the search of one part stands.
#[derive(Clone)]
pub(super) struct Walk {
    /// Its cost is infinite until it has been measured.
    pub best: Candidate,
    /// What attempts change. It may be a little worse than the best, on its way out of a dead end.
    current: Candidate,
}

/// What an attempt gained, and those of its added actions that were needed.
pub(super) type Gain = (f64, Vec<Value>);

impl Walk {
    pub fn new(actions: Vec<Value>) -> Self {
        let best = Candidate { actions, cost: f64::INFINITY };
        Self { current: best.clone(), best }
    }

    /// Measures the first state, unless that has been done.
    pub fn begin(&mut self, walker: &mut Walker) -> Result<(), Halt> {
        if self.best.cost.is_infinite() {
            walker.go_to(&[])?;
            self.best.actions.iter().try_for_each(|action| walker.advance(action).map(drop))?;
            walker.note_needs()?;
            walker.measure()?;
            self.best = walker.take_best().ok_or(Halt::Over)?;
            self.current = self.best.clone();
        }
        Ok(())
    }

    pub fn attempt(&mut self, walker: &mut Walker, attempt: &Attempt) -> Result<Option<Gain>, Halt> {
        let actions = &self.current.actions;
        let cut = ((attempt.place * (actions.len() + 1) as f64) as usize).min(actions.len());
        let kept = &actions[cut.saturating_add(attempt.removed).min(actions.len())..];
        let found = match cut + kept.len() == actions.len() {
            true => best_of(walker, &actions[..cut], |walker| walker.insert(&attempt.added, kept))?,
            false => best_along(walker, &actions[..cut], &[&attempt.added, kept].concat())?,
        };
        let Some(mut found) = found else {
            return Ok(None);
        };
        if found.cost < self.best.cost {
            if walker.task.hints.is_cheap {
                prune(walker, &mut found, cut..cut + attempt.added.len())?;
            }
            walker.go_to(&found.actions)?;
            if walker.has_new_needs()? {
                return Ok(None);
            }
            let mut added = attempt.added.iter();
            let needed = found.actions[cut..].iter().take_while(|action| added.any(|each| each == *action));
            let gain = (self.best.cost - found.cost, needed.cloned().collect());
            (self.best, self.current) = (found.clone(), found);
            return Ok(Some(gain));
        }
        let is_close = found.cost <= self.current.cost.max(self.best.cost * (1.0 + attempt.tolerance));
        if found.cost == self.best.cost && found.actions.len() < self.best.actions.len() {
            walker.go_to(&found.actions)?;
            if !walker.has_new_needs()? {
                self.best = found.clone();
            }
        }
        if is_close && found.actions.len() <= self.best.actions.len() + SIDEWAYS {
            self.current = found;
        } else if is_close {
            self.current = self.best.clone();
        }
        Ok(None)
    }
}

/// The best state on the way from `start` through `actions`. Where measuring is costly, that is their end.
fn best_along(walker: &mut Walker, start: &[Value], actions: &[Value]) -> Result<Option<Candidate>, Halt> {
    best_of(walker, start, |walker| {
        if actions.is_empty() { walker.measure().map(drop) } else { walker.follow(actions) }
    })
}

fn best_of(
    walker: &mut Walker,
    start: &[Value],
    walk: impl FnOnce(&mut Walker) -> Result<(), Halt>,
) -> Result<Option<Candidate>, Halt> {
    match walker.go_to(start).and_then(|()| walk(walker)) {
        Err(Halt::Fatal(error)) => Err(Halt::Fatal(error)),
        _ => Ok(walker.take_best()),
    }
}

/// Drops those of the actions in `range` that `found` is no worse without.
fn prune(walker: &mut Walker, found: &mut Candidate, range: std::ops::Range<usize>) -> Result<(), Halt> {
    for at in range.rev() {
        if at + 1 < found.actions.len()
            && let Some(shorter) = best_along(walker, &found.actions[..at], &found.actions[at + 1..])?
            && shorter.cost <= found.cost
        {
            *found = shorter;
        }
    }
    Ok(())
}
