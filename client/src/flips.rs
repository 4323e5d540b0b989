//! Trying many changes in one compilation.
//!
//! A change to inlining or allocation shows only in a few functions, which are its reach. So one compilation can take
//! any changes whose reaches do not meet, and each is judged by the costs within its own. That is an estimate, which
//! the caller confirms on the whole.

use std::collections::{BTreeMap, BTreeSet};

/// Changes, each with its reach.
pub(crate) type Pack<C, P> = Vec<(C, BTreeSet<P>)>;

/// Takes from `queue`, whose likeliest is the first, each change whose reach meets that of none before it.
pub(crate) fn pack<C, P: Ord + Clone>(queue: &mut Vec<C>, reach: impl Fn(&C) -> BTreeSet<P>) -> Pack<C, P> {
    let (mut pack, mut taken) = (Vec::new(), BTreeSet::new());
    for change in std::mem::take(queue) {
        let own = reach(&change);
        if own.is_disjoint(&taken) {
            taken.extend(own.iter().cloned());
            pack.push((change, own));
        } else {
            queue.push(change);
        }
    }
    pack
}

/// By how much the costs within `reach` have fallen. A part that is not there costs nothing.
pub(crate) fn gain<P: Ord>(reach: &BTreeSet<P>, before: &BTreeMap<P, u64>, after: &BTreeMap<P, u64>) -> f64 {
    let sum = |costs: &BTreeMap<P, u64>| reach.iter().filter_map(|part| costs.get(part)).sum::<u64>() as f64;
    sum(before) - sum(after)
}

/// `name`, and all that its code goes on to, where `next` gives those that take in the code of one.
pub(crate) fn spread<'a, I: IntoIterator<Item = &'a str>>(
    name: &'a str,
    next: impl Fn(&'a str) -> I,
) -> BTreeSet<&'a str> {
    let (mut found, mut pending) = (BTreeSet::from([name]), vec![name]);
    while let Some(name) = pending.pop() {
        pending.extend(next(name).into_iter().filter(|&other| found.insert(other)));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pack_has_no_two_changes_that_meet_and_the_rest_keep_their_order() {
        let mut queue = vec!["ab", "bc", "d", "ca", "e", "de"];
        let packed = pack(&mut queue, |change| change.chars().collect());
        assert_eq!(packed.iter().map(|(change, _)| *change).collect::<Vec<_>>(), ["ab", "d", "e"]);
        assert_eq!(queue, ["bc", "ca", "de"]);
        assert_eq!(gain(&packed[0].1, &[('a', 5), ('b', 9), ('d', 1)].into(), &[('a', 11)].into()), 3.0);
    }
}
