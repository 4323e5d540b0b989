//! What a rewrite has changed. That is read from the IR, since its text can reach further than it says.

use std::collections::{BTreeMap, HashMap, HashSet};

use optgym_proto::{Digest, Error, Result};

use crate::ir::text::{self, Line, bare};

/// The functions of `old` that `new` lacks, or has with other code.
pub(super) fn replaced_functions(old: &str, new: &str) -> Vec<String> {
    let new = fingerprints(new);
    let changed = fingerprints(old).into_iter().filter(|(name, own)| new.get(name) != Some(own));
    changed.map(|(name, _)| name.to_owned()).collect()
}

/// For each function, a hash of its code and of the variables, types and attributes that it names. The numbers that
/// LLVM gives those shift when another function changes, so they are left out.
fn fingerprints(ir: &str) -> BTreeMap<&str, Digest> {
    let definitions: HashMap<_, _> = text::lines(ir)
        .filter_map(
            |line| if let Line::Named(name, definition) = line { Some((name, definition)) } else { None },
        )
        .filter(|(name, _)| !name.starts_with('!'))
        .collect();
    let is_numbered = |name: &str| match definitions.get(name) {
        Some(definition) => !name.starts_with('@') || definition.starts_with("private "),
        None => name.starts_with('!'),
    };
    let plain = |text| replacing(text, |name| is_numbered(name).then(String::new));
    let meanings: HashMap<_, _> =
        definitions.iter().map(|(&name, definition)| (name, Digest::of([plain(definition)]))).collect();
    let meaning = |name: &str| {
        let own = if is_numbered(name) { "" } else { name };
        Some(meanings.get(name).map_or(own.into(), |meaning| format!("{own}{meaning}")))
    };

    let (mut all, mut current) = (BTreeMap::new(), None);
    for line in ir.lines() {
        let is_code = match Line::of(line) {
            Line::Define(header) => {
                current = Some(bare(header.name));
                true
            }
            other => matches!(other, Line::Instruction(_) | Line::Continuation),
        };
        if let Some(name) = current.filter(|_| is_code) {
            let hash = all.entry(name).or_insert(Digest::of([""]));
            *hash = hash.then(replacing(line, meaning));
        }
    }
    all
}

/// The text, with what `other` gives in the place of each name.
fn replacing(text: &str, other: impl Fn(&str) -> Option<String>) -> String {
    let (mut replaced, mut end) = (String::new(), 0);
    for (at, name) in text::names(text) {
        replaced.extend([&text[end..at], other(name).as_deref().unwrap_or(name)]);
        end = at + name.len();
    }
    replaced + &text[end..]
}

/// Assembly could hide any amount of code from a count of instructions. It and weak references could each reach the
/// system with no new symbol.
pub(super) fn check_additions(old: &str, new: &str) -> Result<()> {
    fn delicate(ir: &str) -> HashSet<&str> {
        let of = |line| match line {
            Line::Assembly(text) => Some(text),
            Line::Instruction(text) => text.split_once(" asm ")?.1.split('"').nth(1),
            Line::Declare(header) => header.before.contains("extern_weak").then_some(header.name),
            Line::Named(name, definition) => definition.starts_with("extern_weak").then_some(name),
            _ => None,
        };
        text::lines(ir).filter_map(of).collect()
    }
    match delicate(new).is_subset(&delicate(old)) {
        true => Ok(()),
        false => Err(Error::invalid("a rewrite cannot add assembly or a weak reference")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renumbering_is_no_change_and_new_data_or_code_is() {
        let module = |string: &str, number: u8, result: u8| {
            format!(
                "@.str.{number} = private constant [1 x i8] c\"{string}\"\n\
                 define ptr @f() #{number} {{\n  ret ptr @.str.{number}, !x !{number}\n}}\n\
                 define i8 @g() {{\n  ret i8 {result}\n}}\nattributes #{number} = {{ cold }}\n"
            )
        };
        let old = module("a", 1, 0);
        assert_eq!(replaced_functions(&old, &module("a", 2, 0)), [""; 0]);
        assert_eq!(replaced_functions(&old, &module("b", 1, 0)), ["f"]);
        assert_eq!(replaced_functions(&old, &module("a", 2, 1)), ["g"]);
        assert_eq!(replaced_functions(&old, ""), ["f", "g"]);
    }
}
