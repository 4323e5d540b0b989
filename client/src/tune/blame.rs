//! Tracing a failed test to a choice.

use optgym_proto::Result;

use crate::linked::choices::{Choice, Choices};

/// The first of the choices that `bad` has and `good` lacks with which the test fails, found by bisection. There is
/// none if it fails even without all of them.
pub fn culprit(
    good: &Choices,
    bad: &Choices,
    mut fails: impl FnMut(&Choices) -> Result<bool>,
) -> Result<Option<Choice>> {
    let mut added: Vec<_> = bad.added_to(good).collect();
    added.dedup();
    // The test fails with the first `high` of them, and not with the first `low`.
    let (mut low, mut high) = (0, added.len());
    if added.is_empty() || bad.without(&added) != *good && fails(&bad.without(&added))? {
        return Ok(None);
    }
    while high - low > 1 {
        let middle = (low + high) / 2;
        *(if fails(&bad.without(&added[middle..]))? { &mut high } else { &mut low }) = middle;
    }
    Ok(Some(added.swap_remove(low)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linked::choices::Scope;

    fn flags(words: &str) -> Choices {
        words.split_whitespace().map(|word| Choice(Scope::Compile, word.into())).collect()
    }

    #[test]
    fn the_choice_that_fails_the_test_is_found_wherever_it_is() {
        for word in ["b", "c", "d", "e", "f"] {
            let found =
                culprit(&flags("a"), &flags("a b c d e f"), |choices| Ok(choices.has(&Scope::Compile, word)));
            assert_eq!(found.unwrap(), Some(Choice(Scope::Compile, word.into())));
        }
        let needs_a = |choices: &Choices| Ok(!choices.has(&Scope::Compile, "a"));
        assert_eq!(culprit(&flags("a"), &flags("b c"), needs_a).unwrap(), None);
    }
}
