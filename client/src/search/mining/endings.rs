//! Ordering phrases so that each gains the most, for its time, on what those before it have left.

use std::collections::{BinaryHeap, HashSet};

use optgym_proto::{Result, Value};

use super::Lab;
use super::subject::Subject;

/// A gain counts for at most this share of its program, so that no one program decides.
const LARGEST_GAIN: f64 = 0.015;

/// A phrase, and what it did to each subject at that subject's last cost.
struct Record {
    phrase: Vec<Value>,
    /// The cost before, how many actions the gain needed, and the cost after.
    effects: Vec<(f64, usize, f64)>,
}

/// Picks up to `count` of the phrases, some perhaps twice, and leaves each subject after those that helped it.
pub(super) fn order(
    lab: &mut Lab<'_>,
    subjects: &mut [Subject],
    phrases: Vec<Vec<Value>>,
    count: usize,
) -> Result<Vec<Vec<Value>>> {
    let width = subjects.len();
    let untried = |phrase| Record { phrase, effects: vec![(f64::NAN, 0, 0.0); width] };
    let mut seen: HashSet<_> = phrases.iter().map(|phrase| format!("{phrase:?}")).collect();
    let mut records: Vec<_> = phrases.into_iter().map(untried).collect();
    // What a phrase is worth seldom grows as others are taken, so only the leader is tried again.
    // The bits of a positive number order as the number does.
    let mut queue: BinaryHeap<_> = (0..records.len()).map(|at| (u64::MAX, at, usize::MAX)).collect();
    let mut picked = Vec::new();
    while let Some((worth, at, judged_after)) = queue.pop().filter(|_| picked.len() < count) {
        let Record { phrase, effects } = &mut records[at];
        if judged_after != picked.len() {
            let stale: Vec<_> =
                (0..subjects.len()).filter(|&at| effects[at].0 != subjects[at].cost).collect();
            let found = lab.map(&stale, |env, &at| subjects[at].best_along(env, phrase))?;
            for (at, (length, cost)) in stale.into_iter().zip(found) {
                effects[at] = (subjects[at].cost, length, cost);
            }
        }
        let gainers = || effects.iter().enumerate().filter(|(_, (before, _, after))| after < before);
        let Some(length) = gainers().map(|(_, (_, length, _))| *length).max() else { continue };
        if judged_after != picked.len() {
            let share = |(at, (before, _, after)): (usize, &(f64, usize, f64))| {
                ((before - after) / subjects[at].scale).min(LARGEST_GAIN)
            };
            let worth = gainers().map(share).sum::<f64>() / lab.price(&phrase[..length]);
            queue.push((worth.to_bits(), at, picked.len()));
            continue;
        }
        // It may owe its gains to some of its actions alone, and those would then be worth more.
        let without = |at: usize| [&phrase[..at], &phrase[at + 1..length]].concat();
        let mut shorter: Vec<_> = (0..length).map(without).collect();
        shorter.retain(|each| !each.is_empty() && seen.insert(format!("{each:?}")));
        if !shorter.is_empty() {
            queue.push((worth, at, judged_after));
            queue.extend((records.len()..).take(shorter.len()).map(|at| (u64::MAX, at, usize::MAX)));
            records.extend(shorter.into_iter().map(untried));
            continue;
        }
        for (at, &(_, length, cost)) in gainers() {
            subjects[at].actions.extend_from_slice(&phrase[..length]);
            subjects[at].cost = cost;
        }
        picked.push(phrase[..length].to_vec());
        queue.push(((f64::from_bits(worth) / 8.0).to_bits(), at, usize::MAX));
    }
    Ok(picked)
}
