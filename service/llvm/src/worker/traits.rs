//! What has to be known of a module as it is loaded.

use super::attributes::Assembly;
use super::ir::{Function, Instruction};
use super::module::Module;
use super::pins::Pins;
use super::protocol::{Lowering, Traits};

/// The constraints of inline assembly that take only a constant, on any target.
const IMMEDIATE_CONSTRAINTS: &[u8] = b"insEFIJKLMNOPSW^";

fn defined(module: &Module) -> impl Iterator<Item = Function<'_>> {
    module.functions().filter(|function| function.has_body())
}

fn instructions(module: &Module) -> impl Iterator<Item = Instruction<'_>> {
    defined(module).flat_map(Function::instructions)
}

/// Whether the front end ran for some level above `-O0`, so that `optnone` and `noinline` are the author's.
pub(super) fn is_optimised_build(module: &Module) -> bool {
    let with = |name| defined(module).filter(|function| function.has_attribute(name)).count();
    2 * (with("noinline") + with("alwaysinline")) <= defined(module).count()
        || with("noinline") == 0
        || instructions(module).any(Instruction::has_alias_information)
}

pub(super) fn traits(module: &Module, is_optimised_build: bool) -> Traits {
    let pins = Pins::of(module, is_optimised_build);
    let declares = |start: &[u8]| module.functions().any(|function| function.name().starts_with(start));
    let has_optnone = defined(module).any(|function| function.has_attribute("optnone"));
    let has_coroutines = defined(module).any(|function| function.has_attribute("presplitcoroutine"));
    let is_instrumented =
        defined(module).any(|function| function.has_string_attribute("instrument-function-entry"));
    let lowering = [
        (is_instrumented || instructions(module).any(needs_folding), Lowering::Folding),
        (has_coroutines, Lowering::Coroutines),
        (declares(b"llvm.objectsize"), Lowering::ObjectSizes),
        (pins.needs_forced_inlining(), Lowering::ForcedInlining),
    ];
    let inline_assembly = instructions(module).filter_map(|each| Some(each.callee()?.as_assembly()?.text));
    let takes_in_a_file = |text: &[u8]| {
        [&b".incbin"[..], b".include"].iter().any(|word| text.windows(word.len()).any(|w| w == *word))
    };
    Traits {
        is_optimised_build,
        has_optnone,
        has_inlining_pins: pins.may_bar_inlining(),
        lowering: lowering.into_iter().find(|(is_needed, _)| *is_needed).map(|(_, lowering)| lowering),
        is_delicate: has_optnone
            || declares(b"llvm.coro.")
            || instructions(module).any(Instruction::is_must_tail_call),
        takes_in_files: inline_assembly.chain([module.assembly()]).any(takes_in_a_file),
        is_position_dependent: !module.has_flag("PIC Level"),
        has_debug_information: module.has_debug_information(),
        has_unwind_tables: defined(module).any(|function| function.has_attribute("uwtable")),
        functions: defined(module)
            .map(|function| String::from_utf8_lossy(function.name()).into_owned())
            .collect(),
    }
}

/// Whether the code generator refuses the instruction until the optimiser has done its work: a call that must be
/// found to be dead, or assembly whose constant is not yet one.
fn needs_folding(instruction: Instruction<'_>) -> bool {
    let Some(callee) = instruction.callee() else { return false };
    let Some(Assembly { constraints, .. }) = callee.as_assembly() else {
        return callee.as_function().is_some_and(|callee| callee.has_string_attribute("dontcall-error"));
    };
    let has_operand = |code: &&[u8]| match code.first() {
        Some(b'=') => code.contains(&b'*'),
        first => !matches!(first, None | Some(b'~' | b'!')),
    };
    let codes = constraints.split(|&byte| byte == b',').filter(has_operand);
    codes.zip(instruction.operands()).any(|(code, operand)| {
        code.iter().all(|letter| IMMEDIATE_CONSTRAINTS.contains(letter))
            && !operand.value().kind().is_constant()
    })
}
