//! A printed module, cut into the pieces that nodes quote.

use rustc_hash::FxHashMap;

use crate::ir::text::Line;

#[derive(Default)]
pub(super) struct Printed<'a> {
    /// Each without its indent. Some take several lines.
    pub instructions: Vec<&'a str>,
    /// The definitions of variables, then of aliases.
    pub globals: Vec<&'a str>,
    /// The operands of each node of branch weights, by its name.
    weights: FxHashMap<&'a str, &'a str>,
}

impl<'a> Printed<'a> {
    pub fn cut(ir: &'a str) -> Self {
        let (mut printed, mut start, mut instruction_start) = (Self::default(), 0, 0);
        for line in ir.split('\n') {
            match Line::of(line) {
                Line::Continuation => {
                    if let Some(last) = printed.instructions.last_mut() {
                        *last = &ir[instruction_start..start + line.len()];
                    }
                }
                Line::Instruction(instruction) => {
                    instruction_start = start + line.len() - instruction.len();
                    printed.instructions.push(instruction);
                }
                Line::Named(name, _) if name.starts_with('@') => printed.globals.push(line),
                Line::Named(name, node) => {
                    printed
                        .weights
                        .extend(node.strip_prefix("!{!\"branch_weights\"").map(|rest| (name, rest)));
                }
                _ => {}
            }
            start += line.len() + 1;
        }
        printed
    }

    pub fn branch_weights(&self, instruction: &str) -> Option<Vec<u64>> {
        if self.weights.is_empty() {
            return None;
        }
        let name = instruction.rsplit_once(", !prof ")?.1.split(',').next()?;
        let operands = self.weights.get(name)?.trim_end_matches('}').split(", i32 ").skip(1);
        // A weight is unsigned, but is printed like any other `i32`.
        operands.map(|weight| weight.parse::<i32>().ok().map(|weight| u64::from(weight as u32))).collect()
    }
}

/// The name of an instruction's result, if it has one, and its opcode. Values have numbers for names.
pub(super) fn name_and_opcode(instruction: &str) -> (&str, &str) {
    let mut words = instruction.split(' ');
    let first = words.next().unwrap_or_default();
    if first.starts_with('%') { (first, words.nth(1).unwrap_or_default()) } else { ("", first) }
}
