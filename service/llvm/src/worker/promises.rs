//! What instructions promise beyond their operation: `nsw`, fast-math flags, alias information and the like.
//!
//! The outliner and the merger take two instructions for the same whatever they promise, and keep the promises of
//! one. A later pass then relies on them for both.

use rustc_hash::FxHashMap;

use super::ir::Function;
use super::module::Module;
use super::properties::Fingerprint;
use crate::ir::features::Opcode;

/// The hash of a function's promises, in order. The code of a callee that `is_outlined` counts as its own.
pub(super) fn of(function: Function<'_>, is_outlined: &dyn Fn(Function<'_>) -> bool) -> u64 {
    let mut fingerprint = Fingerprint::default();
    add(&mut fingerprint, function, is_outlined);
    fingerprint.finish()
}

fn add(fingerprint: &mut Fingerprint, function: Function<'_>, is_outlined: &dyn Fn(Function<'_>) -> bool) {
    use Opcode::*;
    let is_marker = |callee: Function<'_>| {
        [&b"llvm.lifetime."[..], b"llvm.dbg."].iter().any(|s| callee.name().starts_with(s))
    };
    for instruction in function.instructions() {
        match (instruction.opcode(), instruction.called_function()) {
            (_, Some(callee)) if is_outlined(callee) => add(fingerprint, callee, &|_| false),
            // Outlining adds and removes these.
            (_, Some(callee)) if is_marker(callee) => {}
            (Ret | Br | Switch | Unreachable | PHI | Alloca | BitCast | AddrSpaceCast, _) => {}
            (Load | Store, _) => fingerprint.add_access_metadata(instruction),
            _ => fingerprint.add_instruction(instruction),
        }
    }
}

/// The promises of each function, for a comparison after outlining.
pub(super) struct Promises(FxHashMap<Vec<u8>, u64>);

impl Promises {
    pub fn before_outlining(module: &Module) -> Self {
        Self(
            module.functions().map(|function| (function.name().to_vec(), of(function, &|_| false))).collect(),
        )
    }

    /// The functions that now call outlined code which promises something else than their own did.
    pub fn broken<'m>(&self, module: &'m Module) -> impl Iterator<Item = Function<'m>> {
        let is_outlined =
            |function: Function<'_>| function.has_body() && !self.0.contains_key(function.name());
        let differs = move |function: &Function<'_>| {
            self.0.get(function.name()).is_some_and(|&before| before != of(*function, &is_outlined))
        };
        module.functions().filter(differs)
    }
}
