//! How far each of LLVM's passes is trusted.

use super::Pipeline;

/// The passes that `-Oz` or `-O3` runs, in every supported LLVM. A test compares this with what `opt` prints.
const STANDARD: &str = "adce aggressive-instcombine alignment-from-assumptions always-inline argpromotion bdce \
    called-value-propagation callsite-splitting constmerge constraint-elimination coro-cleanup coro-early coro-elide \
    coro-split correlated-propagation deadargelim div-rem-pairs dse early-cse ee-instrument elim-avail-extern \
    float2int forceattrs function-attrs globaldce globalopt gvn indvars infer-alignment inferattrs \
    inject-tli-mappings inline instcombine instsimplify ipsccp jump-threading libcalls-shrinkwrap licm loop-deletion \
    loop-distribute loop-idiom loop-instsimplify loop-load-elim loop-rotate loop-simplifycfg loop-sink loop-unroll \
    loop-unroll-full loop-vectorize lower-constant-intrinsics lower-expect mem2reg memcpyopt mldst-motion \
    reassociate rpo-function-attrs sccp simple-loop-unswitch simplifycfg slp-vectorizer speculative-execution sroa \
    tailcallelim vector-combine";
/// Adaptors, parts of the stock pipelines, and the two passes that run before every loop pass.
const STOCK_PARTS: &str = "module cgscc function loop loop-mssa default function-simplification \
    scc-oz-module-inliner loop-simplify lcssa no-op-module";
/// Not standard, but simple, or run by one of LLVM's code generators on every compilation. `scalarizer` is left out,
/// since it takes an `invoke`'s result apart in the block that the `invoke` ends.
const WELL_TRIED: &str = "add-discriminators break-crit-edges canonicalize-aliases consthoist cross-dso-cfi dce \
    globalsplit guard-widening infer-address-spaces instnamer load-store-vectorizer loop-data-prefetch \
    loop-predication loop-reduce lower-atomic loweratomic lower-guard-intrinsic lower-invoke lowerinvoke \
    lower-matrix-intrinsics lower-switch lowerswitch lower-widenable-condition mergeicmps mergereturn module-inline \
    name-anon-globals nary-reassociate partially-inline-libcalls pgo-memop-opt redundant-dbg-inst-elim reg2mem \
    rewrite-statepoints-for-gc sancov-module separate-const-offset-from-gep sink slsr strip \
    strip-dead-prototypes strip-debug-declare strip-nondebug";

fn has_only(pipeline: &Pipeline, lists: &[&str]) -> bool {
    let is_listed = |name| lists.iter().any(|list| list.split_whitespace().any(|known| known == name));
    pipeline.names().all(is_listed)
}

/// Whether the stock compiler runs these passes too, if with other parameters. The rest are experimental.
pub(crate) fn is_standard(pipeline: &Pipeline) -> bool {
    has_only(pipeline, &[STANDARD, STOCK_PARTS])
}

/// Whether the passes can be relied on to leave ordinary IR valid. The verifier costs as much as a step.
pub(crate) fn keeps_ir_valid(pipeline: &Pipeline) -> bool {
    has_only(pipeline, &[STANDARD, STOCK_PARTS, WELL_TRIED])
}
