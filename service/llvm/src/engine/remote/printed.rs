//! What can be told of a module from the text that `opt` prints.

use crate::actions::is_plain_name;
use crate::worker::protocol::{Lowering, Traits};

/// Parts of the attributes of functions that are entered in a special way.
const ENTRY_ATTRIBUTES: &str = "naked interrupt signal saved_registers cmse_ patchable- fentry-call instrument \
    split-stack stackrealign zero-call-used-regs";
/// Parts of the names of intrinsics that read a function's frame.
const FRAME_INTRINSICS: &str = "returnaddress frameaddress sponentry eh.dwarf.cfa";

pub(super) struct Printed(pub Vec<u8>);

/// A function that has a body.
struct Definition<'a> {
    header: &'a str,
    name: &'a str,
    instructions: usize,
}

fn mentions(text: &str, words: &str) -> bool {
    words.split_whitespace().any(|word| text.contains(word))
}

impl Printed {
    /// LLVM escapes every byte that is not ASCII, except in the module's name on the first line.
    fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.split(|&byte| byte == b'\n').filter_map(|line| str::from_utf8(line).ok())
    }

    fn after<'a>(&'a self, start: &'a str) -> impl Iterator<Item = &'a str> {
        self.lines().filter_map(move |line| line.strip_prefix(start))
    }

    /// An instruction is indented by two spaces, and its further lines and debug records by more.
    fn definitions(&self) -> Vec<Definition<'_>> {
        let mut definitions: Vec<Definition<'_>> = Vec::new();
        for line in self.lines() {
            if let Some(header) = line.strip_prefix("define ") {
                let name = header.split_once('@').and_then(|(_, rest)| rest.split('(').next());
                definitions.push(Definition {
                    header,
                    name: name.unwrap_or_default().trim_matches('"'),
                    instructions: 0,
                });
            } else if let (Some(rest), Some(last)) = (line.strip_prefix("  "), definitions.last_mut()) {
                last.instructions +=
                    usize::from(!rest.starts_with([' ', ']', ';']) && !rest.starts_with("uselistorder"));
            }
        }
        definitions
    }

    pub fn instructions(&self) -> usize {
        self.definitions().iter().map(|definition| definition.instructions).sum()
    }

    /// For each function that an action can name.
    pub fn instruction_counts(&self) -> Vec<(String, i64)> {
        let named = self.definitions().into_iter().filter(|definition| is_plain_name(definition.name));
        named.map(|definition| (definition.name.to_owned(), definition.instructions as i64)).collect()
    }

    pub fn triple(&self) -> String {
        self.after("target triple = ").next().unwrap_or_default().trim_matches('"').to_owned()
    }

    /// How many functions with a body have an attribute. A comment before each lists them.
    pub fn defined_with(&self, attribute: &str) -> usize {
        let pairs = self.lines().zip(self.lines().skip(1)).filter(|(_, next)| next.starts_with("define "));
        let lists = pairs.filter_map(|(line, _)| line.strip_prefix("; Function Attrs:"));
        lists.filter(|list| list.split(' ').any(|word| word == attribute)).count()
    }

    /// Whether `optnone` and `noinline` are the author's, and not those of `-O0`.
    pub fn is_optimised_build(&self) -> bool {
        let [noinline, forced] = ["noinline", "alwaysinline"].map(|name| self.defined_with(name));
        2 * (noinline + forced) <= self.definitions().len()
            || noinline == 0
            || self.after("  ").any(|instruction| instruction.contains(", !tbaa"))
    }

    /// Where the text leaves a doubt, these err on the side of caution.
    pub fn traits(&self, is_optimised_build: bool) -> Traits {
        let has_attribute = |words| self.after("attributes #").any(|group| mentions(group, words));
        let assembly =
            || self.after("module asm ").chain(self.after("  ").filter(|line| line.contains(" asm ")));
        let is_special = |Definition { header, .. }: &Definition<'_>| {
            let is_convention = |word: &str| {
                (word.contains("cc") || word.contains("_kernel"))
                    && !word.starts_with(['%', '"'])
                    && word != "fastcc"
            };
            header.split('@').next().unwrap_or_default().split(' ').any(is_convention)
                || header.contains(" section ") && !header.contains(" section \".text.startup\"")
        };
        let intrinsics =
            self.after("declare ").filter_map(|line| line.split_once("@llvm.")?.1.split('(').next());
        let lowering = [
            (
                has_attribute("dontcall-error \"instrument-function-entry\"")
                    || assembly().any(takes_a_constant),
                Lowering::Folding,
            ),
            (has_attribute("presplitcoroutine"), Lowering::Coroutines),
            (self.after("declare ").any(|line| line.contains("@llvm.objectsize")), Lowering::ObjectSizes),
            (has_attribute("alwaysinline"), Lowering::ForcedInlining),
        ];
        let definitions = self.definitions();
        Traits {
            is_optimised_build,
            has_optnone: self.defined_with("optnone") > 0,
            has_inlining_pins: has_attribute(ENTRY_ATTRIBUTES)
                || definitions.iter().any(is_special)
                || intrinsics.into_iter().any(|name| mentions(name, FRAME_INTRINSICS)),
            lowering: lowering.into_iter().find(|(is_needed, _)| *is_needed).map(|(_, lowering)| lowering),
            is_delicate: true,
            takes_in_files: assembly().any(|line| mentions(line, ".incbin .include")),
            is_position_dependent: !self.after("!").any(|line| line.contains("!\"PIC Level\"")),
            functions: definitions.iter().map(|definition| definition.name.to_owned()).collect(),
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
