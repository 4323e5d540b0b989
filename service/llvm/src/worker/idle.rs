//! Passes that have nothing to do unless the module declares an intrinsic or has debug information.
//!
//! They are a sixth of `PassesAll`, and the walk after one would cost more than the pass.

use super::module::Module;
use crate::actions::Passes;

const DEBUG: &[&str] = &["llvm.dbg."];
const COROUTINES: &[&str] = &["llvm.coro."];
const GUARDS: &[&str] = &["llvm.experimental.guard", "llvm.experimental.widenable.condition"];

/// The starts of the names of the functions or metadata that a pipeline needs one of.
fn needs(pipeline: &str) -> Option<&'static [&'static str]> {
    Some(match pipeline {
        // Value names are discarded, and attributes are forced only by options.
        "no-op-module" | "function(instnamer)" | "forceattrs" => &[],
        "function(add-discriminators)" | "function(redundant-dbg-inst-elim)" => DEBUG,
        "strip-debug-declare" | "insert-gcov-profiling" => DEBUG,
        "coro-early" | "coro-cleanup" | "function(coro-elide)" => COROUTINES,
        "function(guard-widening)" | "function(lower-guard-intrinsic)" => GUARDS,
        "function(lower-widenable-condition)" => GUARDS,
        "function(alignment-from-assumptions)" => &["llvm.assume"],
        "function(lower-constant-intrinsics)" => &["llvm.is.constant", "llvm.objectsize"],
        "function(lower-expect)" => &["llvm.expect"],
        "function(lower-matrix-intrinsics)" => &["llvm.matrix."],
        "globalsplit" => &["llvm.type."],
        _ => return None,
    })
}

/// Whether the passes are sure to leave the module as it is.
pub(super) fn is_idle(Passes { pipeline, options, .. }: &Passes, module: &Module) -> bool {
    needs(pipeline.as_str()).filter(|_| options.is_empty()).is_some_and(|starts| {
        let functions = module.functions().map(|function| function.name());
        let mut names = functions.chain(module.named_metadata().map(|(name, _)| name));
        !names.any(|name| starts.iter().any(|start| name.starts_with(start.as_bytes())))
    })
}
