//! Figures for each function, by name.

use rustc_hash::{FxHashMap, FxHashSet};

use super::attributes::Attribute;
use super::ir::{Function, Kind};
use super::module::Module;
use super::pins::Pins;
use crate::actions::{Hazard, is_plain_name};

/// What inline assembly calls the frame register, on x86, AArch64, Arm and RISC-V.
const FRAME_REGISTERS: [&str; 8] = ["bp", "x29", "w29", "{fp}", "{r7}", "{r11}", "{x8}", "{s0}"];
/// What `-ffixed-r7` and its like give.
const RESERVED_FRAME_REGISTERS: [&[u8]; 3] = [b"+reserve-r7", b"+reserve-r11", b"+reserve-x8"];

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
    let pinned = Pins::of(module, true).against(Hazard::ForcedInlining);
    let pinned: FxHashSet<_> = pinned.into_iter().map(Function::value).collect();
    let mut calls = FxHashMap::<_, i64>::default();
    let instructions = module.functions().flat_map(Function::instructions);
    for callee in instructions.filter_map(|instruction| instruction.called_function()) {
        *calls.entry(callee.value()).or_default() += 1;
    }
    let growth = |(name, function): (String, Function<'_>)| {
        let calls = *calls.get(&function.value())?;
        if pinned.contains(&function.value()) || function.has_attribute("alwaysinline") {
            return None;
        }
        // Each copy takes the place of a call, and loses its return.
        let goes = function.is_discardable() && function.value().users().count() == calls as usize;
        Some((name, calls * (size(function) - 2) - if goes { size(function) } else { 0 }))
    };
    named(module).filter_map(growth).collect()
}

/// None at all if any inline assembly may use the frame register, since inlining can take that anywhere.
pub(super) fn frame_pointer_candidates(module: &Module, is_optimised_build: bool) -> Vec<String> {
    let blocks = module.functions().flat_map(|function| function.blocks());
    let callees =
        blocks.flat_map(|block| block.instructions()).filter_map(|each| each.operands().next_back());
    let mut assembly =
        callees.filter(|last| last.value().kind() == Kind::InlineAsm).map(|last| last.value().print());
    if assembly.any(|text| FRAME_REGISTERS.iter().any(|register| text.contains(register))) {
        return Vec::new();
    }
    let is_reserving = |attribute: Attribute<'_>| match attribute {
        Attribute::String { key: b"target-features", value, .. } => {
            value.split(|&byte| byte == b',').any(|feature| RESERVED_FRAME_REGISTERS.contains(&feature))
        }
        _ => false,
    };
    let pins = Pins::of(module, is_optimised_build);
    let mut free = names(pins.with_free_frames().filter(|function| !function.attributes().any(is_reserving)));
    free.retain(|name| is_plain_name(name));
    free
}

/// The functions with a body that each one calls.
pub(super) fn calls(module: &Module) -> Vec<(String, Vec<String>)> {
    let callees = |function: Function<'_>| {
        let called = function.instructions().filter_map(|instruction| instruction.called_function());
        names(called.filter(|callee| callee.has_body()))
    };
    named(module).map(|(name, function)| (name, callees(function))).collect()
}

pub(super) fn names<'m>(functions: impl IntoIterator<Item = Function<'m>>) -> Vec<String> {
    functions.into_iter().map(|function| String::from_utf8_lossy(function.name()).into_owned()).collect()
}
