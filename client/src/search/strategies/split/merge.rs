//! One list of actions for the whole, from a list for each part.

use optgym_proto::Value;

use crate::search::trial::episode::unscoped;

/// A list in which each part's actions come in their order, limited to the parts whose turn they are. The shortest is
/// too hard to find, so the next action is always the one that the most unfinished work is waiting for.
pub(super) fn interleave(mut lists: Vec<(&str, &[Value])>) -> Vec<Value> {
    let mut merged = Vec::new();
    loop {
        let mut waiting: Vec<(&Value, usize)> = Vec::new();
        for (next, rest) in lists.iter().filter_map(|(_, list)| list.split_first()) {
            match waiting.iter_mut().find(|(action, _)| *action == next) {
                Some((_, weight)) => *weight += (1 + rest.len()).pow(2),
                None => waiting.push((next, (1 + rest.len()).pow(2))),
            }
        }
        let Some(&(action, _)) = waiting.iter().max_by_key(|(_, weight)| *weight) else { return merged };
        let mut names = Vec::new();
        for (name, list) in lists.iter_mut().filter(|(_, list)| list.first() == Some(action)) {
            names.push(name.to_owned());
            *list = &list[1..];
        }
        merged.push(if names.len() == lists.len() {
            action.clone()
        } else {
            Value::scoped(action.clone(), names)
        });
    }
}

/// How many of the actions come before the `local` ones at their end, which can be revised for each part.
pub(in crate::search) fn before_local_tail(actions: &[Value], local: &[Value]) -> usize {
    actions.iter().rposition(|action| !local.contains(unscoped(action))).map_or(0, |at| at + 1)
}

/// The actions that reach one part, without their limits.
pub(in crate::search) fn of_part(actions: &[Value], name: &str) -> Vec<Value> {
    let own = |action: &Value| match action.as_scoped() {
        Some((action, names)) => names.iter().any(|each| each == name).then(|| action.clone()),
        None => Some(action.clone()),
    };
    actions.iter().filter_map(own).collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::search::strategies::space::TrialRng;

    #[test]
    fn each_part_gets_its_own_actions_and_shares_what_it_can() {
        let mut rng = TrialRng::seed_from_u64(0);
        for count in [1, 2, 5, 200] {
            let mut list =
                |_| (0..rng.random_range(0..8)).map(|_| Value::Int(rng.random_range(0..5))).collect();
            let lists: Vec<Vec<Value>> = (0..count).map(&mut list).collect();
            let names: Vec<_> = (0..count).map(|at| format!("f{at}")).collect();
            let merged =
                interleave(names.iter().zip(&lists).map(|(name, list)| (&**name, &**list)).collect());
            names.iter().zip(&lists).for_each(|(name, list)| assert_eq!(&of_part(&merged, name), list));
            assert!(merged.len() <= 5 * 7, "{} actions for {count} parts", merged.len());
        }
    }
}
