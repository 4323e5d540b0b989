//! The candidates of an eviction: up to 32 registers, in the order of allocation, and then the range that wants one.

use super::Decision;

pub(crate) const CANDIDATES: usize = 33;
/// With this answer nothing is evicted, and the range is split or spilled.
pub(crate) const SELF: usize = CANDIDATES - 1;
/// The stage from which a range can only be spilled.
const SPILLING_STAGE: f64 = 4.0;

/// A candidate's element of a feature. A feature with one element is the same for all.
pub(crate) fn element(elements: &[f64], candidate: usize) -> f64 {
    match elements.get(candidate).or(elements.first()) {
        // A range that cannot be spilled has an infinite weight, which LLVM divides by the largest.
        Some(value) if value.is_nan() => 1.0,
        value => value.copied().unwrap_or_default(),
    }
}

fn of(decision: &Decision, feature: &str, candidate: usize) -> f64 {
    element(decision.feature(feature).unwrap_or_default(), candidate)
}

pub(crate) fn allows(decision: &Decision, candidate: usize) -> bool {
    candidate < CANDIDATES && of(decision, "mask", candidate) != 0.0
}

/// The greedy allocator's rule, as far as the features show it: evict only lighter ranges, unless that is urgent or
/// wins a hint, and break the fewest hints.
pub(super) fn heuristic(decision: &Decision) -> u8 {
    let of = |feature, candidate| of(decision, feature, candidate);
    let cost = |candidate| (of("nr_broken_hints", candidate), of("use_def_density", candidate));
    let is_hint = |candidate| of("is_hint", candidate) != 0.0;
    let is_worth_it = |&candidate: &usize| {
        !allows(decision, SELF)
            || of("nr_urgent", candidate) > 0.0
            || cost(candidate).1 < cost(SELF).1
            || is_hint(candidate) && cost(candidate).0 == 0.0 && of("max_stage", candidate) < SPILLING_STAGE
    };
    let mut best = None;
    for candidate in (0..SELF).filter(|&candidate| allows(decision, candidate)).filter(is_worth_it) {
        if best.is_none_or(|best| !is_hint(best) && cost(candidate) < cost(best)) {
            best = Some(candidate);
        }
    }
    best.unwrap_or(SELF) as u8
}
