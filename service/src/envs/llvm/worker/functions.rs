//! Figures for each function, by name.

use rustc_hash::FxHashMap;

use super::super::actions::is_plain_name;
use super::ir::{Function, Kind};
use super::module::Module;

/// Inlining is only safe between functions that agree on these.
const MUST_MATCH: [&str; 3] = ["target-cpu", "target-features", "no-builtins"];
/// What inline assembly calls the frame register, on x86, AArch64, Arm and RISC-V.
const FRAME_REGISTERS: [&str; 8] = ["bp", "x29", "w29", "{fp}", "{r7}", "{r11}", "{x8}", "{s0}"];

fn size(function: Function<'_>) -> i64 {
    function.blocks().map(|block| block.instructions().count() as i64).sum()
}

/// The defined functions that an action can name.
fn named(module: &Module) -> impl Iterator<Item = (String, Function<'_>)> {
    module.functions().filter(|function| function.has_body()).filter_map(|function| {
        let name = std::str::from_utf8(function.name()).ok().filter(|name| is_plain_name(name))?;
        Some((name.to_owned(), function))
    })
}

pub(super) fn instruction_counts(module: &Module) -> Vec<(String, i64)> {
    named(module).map(|(name, function)| (name, size(function))).collect()
}

/// For each function that is called and can be inlined, about how many instructions that would add.
pub(super) fn inlining_growth(module: &Module) -> Vec<(String, i64)> {
    // `None` once a call has been seen that must stay a call.
    let mut calls = FxHashMap::<_, Option<i64>>::default();
    for caller in module.functions() {
        let instructions = caller.blocks().flat_map(|block| block.instructions());
        for callee in instructions.filter_map(|instruction| instruction.called_function()) {
            let may_inline = callee.value() != caller.value()
                && MUST_MATCH
                    .iter()
                    .all(|name| callee.string_attribute(name) == caller.string_attribute(name));
            let count = calls.entry(callee.value()).or_insert(Some(0));
            *count = count.filter(|_| may_inline).map(|count| count + 1);
        }
    }
    let growth = |(name, function): (String, Function<'_>)| {
        let calls = (*calls.get(&function.value())?)?;
        let is_barred =
            ["noinline", "alwaysinline", "naked", "strictfp"].iter().any(|name| function.has_attribute(name));
        if is_barred || function.may_be_replaced() {
            return None;
        }
        // Each copy takes the place of a call, and loses its return.
        let goes = function.is_discardable() && function.use_count() == calls as usize;
        Some((name, calls * (size(function) - 2) - if goes { size(function) } else { 0 }))
    };
    named(module).filter_map(growth).collect()
}

/// None at all if any inline assembly may use the frame register, since inlining can take that anywhere.
pub(super) fn frame_pointer_candidates(module: &Module) -> Vec<String> {
    let blocks = module.functions().flat_map(|function| function.blocks());
    let callees =
        blocks.flat_map(|block| block.instructions()).filter_map(|each| each.operands().next_back());
    let mut assembly =
        callees.filter(|last| last.value().kind() == Kind::InlineAsm).map(|last| last.value().print());
    if assembly.any(|text| FRAME_REGISTERS.iter().any(|register| text.contains(register))) {
        return Vec::new();
    }
    named(module).filter(|(_, function)| !function.has_attribute("naked")).map(|(name, _)| name).collect()
}

/// C++ headers have functions that exist nowhere but inlined, and `_FORTIFY_SOURCE` has wrappers, named
/// `memcpy.inline` and so on, that check nothing until they are.
pub(super) fn needs_forced_inlining(module: &Module) -> bool {
    let mut marked = module.functions().filter(|function| function.has_attribute("alwaysinline"));
    marked.any(|function| function.is_never_emitted() || function.name().ends_with(b".inline"))
}
