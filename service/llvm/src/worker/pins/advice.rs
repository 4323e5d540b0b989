//! The functions whose calls only the stock inliner may decide on.
//!
//! LLVM offers an advisor only the calls that it can inline. Yet some code is right only if it is inlined, or only if
//! it is not, and its author has counted on what the stock compiler does.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    ASSEMBLY, ENTRY, ENTRY_ATTRIBUTES, FRAME_ADDRESS, FRAME_INTRINSICS, Pins, SECTION, START_UP_SECTIONS,
    Surveyed, starts_with_any,
};
use crate::worker::ir::{Function, Instruction};

const REGISTER_INTRINSICS: &str = "llvm.read_register llvm.read_volatile_register llvm.write_register";
/// C code asks this to leave out a call that would not link. C++ libraries ask it only to pick the better code.
const IS_CONSTANT: &str = "llvm.is.constant";
const MANGLED: &str = "_Z";

impl<'m> Pins<'m> {
    pub(super) fn against_advice(&self) -> Vec<Function<'m>> {
        let (mut callees, mut callers) =
            (FxHashMap::<_, Vec<_>>::default(), FxHashMap::<_, Vec<_>>::default());
        for (caller, callee) in self.calls() {
            let [caller, callee] = [caller, callee].map(|each| each.function.value());
            callees.entry(caller).or_default().push(callee);
            callers.entry(callee).or_default().push(caller);
        }
        let mut pinned = FxHashSet::default();
        // What a section or a handler calls may have to be in it, and a return address is that of some caller.
        for (reasons, edges) in [(ENTRY | SECTION, callees), (FRAME_ADDRESS, callers)] {
            let first = self.functions.iter().filter(|each| each.reasons & reasons != 0);
            let mut pending: Vec<_> = first.map(|each| each.function.value()).collect();
            let mut reached = FxHashSet::from_iter(pending.clone());
            while let Some(function) = pending.pop() {
                pending
                    .extend(edges.get(&function).into_iter().flatten().filter(|&&next| reached.insert(next)));
            }
            pinned.extend(reached);
        }
        let is_pinned = |each: &&Surveyed<'m>| {
            let calls = |starts| {
                let mut callees = each.function.instructions().filter_map(Instruction::called_function);
                callees.any(|callee| starts_with_any(callee.name(), starts))
            };
            // C's `inline` alone promises no definition, where C++'s `extern template` does.
            let is_c = !starts_with_any(each.function.name(), MANGLED);
            pinned.contains(&each.function.value())
                || each.reasons & ASSEMBLY != 0
                || calls(REGISTER_INTRINSICS)
                || is_c && (each.function.is_never_emitted() || calls(IS_CONSTANT))
        };
        self.functions.iter().filter(is_pinned).map(|each| each.function).collect()
    }
}

/// False only if the front end's printed `module` has no such function. It spares starting a worker.
pub(crate) fn may_have_advice_pins(module: &str) -> bool {
    let mut is_c = false;
    module.lines().any(|line| {
        if let Some((head, rest)) = line.strip_prefix("define ").and_then(|line| line.split_once('@')) {
            is_c = !rest.starts_with(MANGLED);
            let is_convention = |word: &str| word.ends_with("cc") || word.ends_with("_kernel");
            let section = rest.split_once(" section \"").map(|(_, name)| name.as_bytes());
            head.split(' ').any(is_convention)
                || is_c && head.contains("available_externally")
                || section.is_some_and(|name| !START_UP_SECTIONS.iter().any(|start| name.starts_with(start)))
        } else if let Some(name) = line.strip_prefix("declare ").and_then(|line| line.split('@').nth(1)) {
            starts_with_any(name.as_bytes(), REGISTER_INTRINSICS)
                || name
                    .strip_prefix("llvm.")
                    .is_some_and(|name| starts_with_any(name.as_bytes(), FRAME_INTRINSICS))
        } else if line.starts_with("attributes #") {
            line.contains(" naked ")
                || ENTRY_ATTRIBUTES.split_whitespace().any(|name| line.contains(&format!("\"{name}\"")))
        } else {
            line.starts_with(' ') && (line.contains(" asm ") || is_c && line.contains(IS_CONSTANT))
        }
    })
}
