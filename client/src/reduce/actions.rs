//! Finding a short list that still fails.

use std::collections::HashSet;
use std::hash::Hash;

/// A part of `items`, which fail, from which no one item can be taken. For a list that fails in the same way,
/// `fails` gives the length of the start of it that does.
pub(super) fn minimise<T: Clone + Eq + Hash, E>(
    mut items: Vec<T>,
    mut fails: impl FnMut(&[T]) -> Result<Option<usize>, E>,
) -> Result<Vec<T>, E> {
    let mut tried = HashSet::from([items.clone()]);
    let mut take = |items: &mut Vec<T>, mut candidate: Vec<T>| {
        let needed = if tried.insert(candidate.clone()) { fails(&candidate)? } else { None };
        if let Some(needed) = needed {
            candidate.truncate(needed);
            *items = candidate;
        }
        Ok(needed.is_some())
    };
    // Most crashes need only the action that crashed, and for a hang each try is slow.
    let last = Vec::from_iter(items.last().cloned());
    take(&mut items, last)?;

    let mut size = items.len().div_ceil(2);
    while !items.is_empty() {
        let (mut at, before) = (0, items.len());
        while at < items.len() {
            let without = [&items[..at], &items[items.len().min(at + size)..]].concat();
            if !take(&mut items, without)? {
                at += size;
            }
        }
        if size == 1 && items.len() == before {
            break;
        }
        size = size.div_ceil(2);
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    fn needed(culprits: &[u32]) -> (Vec<u32>, usize) {
        let mut tests = 0;
        let fails = |list: &[u32]| {
            tests += 1;
            Ok::<_, ()>(culprits.iter().all(|culprit| list.contains(culprit)).then_some(list.len()))
        };
        (super::minimise((0..200).collect(), fails).unwrap(), tests)
    }

    #[test]
    fn only_the_culprits_stay_and_few_tries_find_them() {
        for culprits in [&[][..], &[0], &[199], &[77], &[3, 150], &[10, 11, 12, 199]] {
            let (left, tests) = needed(culprits);
            assert_eq!(left, culprits);
            assert!(tests <= 2 + 20 * culprits.len(), "{tests} tests for {culprits:?}");
        }
    }
}
