//! The actions: those of `llvm-v0` that suit a kernel, and the GPUs' own.

use std::sync::Arc;

use optgym_llvm::library::{Action, Engine, Runner};
use optgym_proto::{Hints, Result};

use super::target::Target;

pub(super) const BASELINE: &str = "-O3";

/// Kernels have no use for a frame pointer, and cannot be merged, since one cannot call another.
const LEFT_OUT: [&str; 3] = ["-frame-pointer", "-mergefunc", "-iroutliner"];

/// Those that start with `amdgpu` do nothing for another target, so that every action has one position.
const OWN: [(&str, &str); 9] = [
    ("-infer-address-spaces", "function(infer-address-spaces)"),
    ("-structurizecfg", "function(lower-switch,fix-irreducible,unify-loop-exits,structurizecfg)"),
    ("-loop-unroll-partial", "function(loop-unroll<O3;partial;no-runtime>)"),
    ("-scalarizer-memory", "function(scalarizer<load-store>)"),
    ("-amdgpu-attributor", "amdgpu-attributor"),
    ("-amdgpu-lower-kernel-attributes", "function(amdgpu-lower-kernel-attributes)"),
    ("-amdgpu-promote-alloca", "function(amdgpu-promote-alloca)"),
    ("-amdgpu-promote-alloca-to-vector", "function(amdgpu-promote-alloca-to-vector)"),
    ("-amdgpu-simplifylib", "function(amdgpu-simplifylib)"),
];

const COMMON: &str = "-O3 -Oz -minsize -inline -sroa -instcombine -gvn -newgvn -gvn-hoist -early-cse-memssa -licm -sink \
    -simplifycfg-late -simplifycfg-select -reassociate -nary-reassociate -slsr -separate-const-offset-from-gep \
    -load-store-vectorizer -slp-vectorizer -scalarizer -loop-rotate -loop-reduce -loop-unroll -indvars -globaldce";

pub(super) fn actions(engine: &Engine, target: &Target) -> Result<Vec<(&'static str, Arc<Action>)>> {
    let shared = engine
        .catalog()?
        .optimize
        .iter()
        .filter(|(name, _)| !LEFT_OUT.iter().any(|out| name.starts_with(out)))
        .filter(|(name, _)| OWN.iter().all(|(own, _)| own != name));
    let own = OWN.map(|(name, pipeline)| match name {
        _ if name.starts_with("-amdgpu") && !target.is_amd() => (name, "no-op-module"),
        "-scalarizer-memory" if engine.toolchain().major < 20 => {
            (name, "function(scalarizer) -scalarize-load-store")
        }
        _ => (name, pipeline),
    });
    Ok(own
        .iter()
        .chain(shared)
        .map(|&(name, definition)| (name, Action::built_in(definition, Runner::Worker)))
        .collect())
}

pub(super) fn hints() -> Hints {
    let mut hints = Hints::default();
    hints.common = COMMON.split(' ').map(String::from).collect();
    hints
}
