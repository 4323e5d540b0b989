//! What can be told of a module from the text that `opt` prints.

use crate::actions::is_plain_name;
use crate::ir::text::{self, Header, Line};
use crate::worker::protocol::{Lowering, Traits};

/// Parts of the attributes of functions that are entered in a special way.
const ENTRY_ATTRIBUTES: &str = "naked interrupt signal saved_registers cmse_ patchable- fentry-call instrument \
    split-stack stackrealign zero-call-used-regs";
/// Parts of the names of intrinsics that read a function's frame.
const FRAME_INTRINSICS: &str = "returnaddress frameaddress sponentry eh.dwarf.cfa";

pub(super) struct Printed(pub Vec<u8>);

fn mentions(text: &str, words: &str) -> bool {
    words.split_whitespace().any(|word| text.contains(word))
}

impl Printed {
    /// LLVM escapes every byte that is not ASCII, except in the module's name on the first line.
    fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.split(|&byte| byte == b'\n').filter_map(|line| str::from_utf8(line).ok())
    }

    /// What `part` finds in any line.
    fn find<'a, T>(&'a self, part: impl Fn(Line<'a>) -> Option<T>) -> impl Iterator<Item = T> {
        self.lines().map(Line::of).filter_map(part)
    }

    /// Each function that has a body, and how many instructions that has.
    fn definitions(&self) -> Vec<(Header<'_>, usize)> {
        let mut definitions = Vec::new();
        for line in self.lines() {
            match (Line::of(line), definitions.last_mut()) {
                (Line::Define(header), _) => definitions.push((header, 0)),
                (Line::Instruction(_), Some((_, instructions))) => *instructions += 1,
                _ => {}
            }
        }
        definitions
    }

    /// The definitions whose names have this sigil.
    fn named(&self, sigil: char) -> impl Iterator<Item = &str> {
        self.find(move |line| match line {
            Line::Named(name, definition) if name.starts_with(sigil) => Some(definition),
            _ => None,
        })
    }

    pub fn instructions(&self) -> usize {
        self.definitions().iter().map(|(_, instructions)| instructions).sum()
    }

    /// For each function that an action can name.
    pub fn instruction_counts(&self) -> Vec<(String, i64)> {
        let counts = self.definitions().into_iter().map(|(header, count)| (text::bare(header.name), count));
        counts
            .filter(|(name, _)| is_plain_name(name))
            .map(|(name, count)| (name.into(), count as i64))
            .collect()
    }

    pub fn triple(&self) -> String {
        text::triple(&String::from_utf8_lossy(&self.0)).to_owned()
    }

    /// How many functions with a body have an attribute. A comment before each lists them.
    pub fn defined_with(&self, attribute: &str) -> usize {
        let pairs = self
            .lines()
            .zip(self.lines().skip(1))
            .filter(|(_, next)| matches!(Line::of(next), Line::Define(_)));
        let lists = pairs.filter_map(|(line, _)| line.strip_prefix("; Function Attrs:"));
        lists.filter(|list| list.split(' ').any(|word| word == attribute)).count()
    }

    /// Whether `optnone` and `noinline` are the author's, and not those of `-O0`.
    pub fn is_optimised_build(&self) -> bool {
        let [noinline, forced] = ["noinline", "alwaysinline"].map(|name| self.defined_with(name));
        2 * (noinline + forced) <= self.definitions().len()
            || noinline == 0
            || self.lines().any(|line| line.starts_with("  ") && line.contains(", !tbaa"))
    }

    /// Where the text leaves a doubt, these err on the side of caution.
    pub fn traits(&self, is_optimised_build: bool) -> Traits {
        let has_attribute = |words| self.named('#').any(|group| mentions(group, words));
        let assembly = || {
            self.find(|line| match line {
                Line::Assembly(text) => Some(text),
                Line::Instruction(text) => text.contains(" asm ").then_some(text),
                _ => None,
            })
        };
        let is_special = |(Header { before, after, .. }, _): &(Header<'_>, usize)| {
            let is_convention = |word: &str| {
                (word.contains("cc") || word.contains("_kernel"))
                    && !word.starts_with(['%', '"'])
                    && word != "fastcc"
            };
            before.split(' ').any(is_convention)
                || after.contains(" section ") && !after.contains(" section \".text.startup\"")
        };
        let intrinsics = || {
            self.find(|line| {
                if let Line::Declare(header) = line { header.name.strip_prefix("@llvm.") } else { None }
            })
        };
        let lowering = [
            (
                has_attribute("dontcall-error \"instrument-function-entry\"")
                    || assembly().any(takes_a_constant),
                Lowering::Folding,
            ),
            (has_attribute("presplitcoroutine"), Lowering::Coroutines),
            (intrinsics().any(|name| name.starts_with("objectsize")), Lowering::ObjectSizes),
            (has_attribute("alwaysinline"), Lowering::ForcedInlining),
        ];
        let definitions = self.definitions();
        Traits {
            is_optimised_build,
            has_optnone: self.defined_with("optnone") > 0,
            has_inlining_pins: has_attribute(ENTRY_ATTRIBUTES)
                || definitions.iter().any(is_special)
                || intrinsics().any(|name| mentions(name, FRAME_INTRINSICS)),
            lowering: lowering.into_iter().find(|(is_needed, _)| *is_needed).map(|(_, lowering)| lowering),
            is_delicate: true,
            takes_in_files: assembly().any(|line| mentions(line, ".incbin .include")),
            is_position_dependent: !self.named('!').any(|node| node.contains("!\"PIC Level\"")),
            has_debug_information: self.named('!').any(|node| node.contains("!DICompileUnit(")),
            has_unwind_tables: has_attribute("uwtable"),
            functions: definitions.iter().map(|(header, _)| text::bare(header.name).to_owned()).collect(),
        }
    }
}

/// Whether a call of inline assembly has an operand that must be a constant, and one that is not.
fn takes_a_constant(call: &str) -> bool {
    let Some((start, operands)) = call.split_once("\"(") else { return false };
    let mut constraints = start.rsplit('"').next().unwrap_or_default().split(',');
    let is_immediate =
        |code: &str| !code.is_empty() && code.chars().all(|letter| "insEFIJKLMNOPSW^".contains(letter));
    operands.contains('%') && constraints.any(is_immediate)
}
