//! The actions that a search for run time adds to `Optimize`, and how it puts them together.

use std::sync::Arc;

use optgym_proto::{Lever, LeverKind, Racing};

use crate::actions::{Action, PRE_INLINING, Runner};
use crate::codegen::profile;

pub(super) const ADD_ACTIONS: &str = "llvm.add_speed_actions";
pub(super) const CODE_OFFSET: &str = "llvm.set_code_offset";
pub(super) const COUNTS: &str = "FunctionProfileCounts";

/// As in `passes.tsv`. Append, and never reorder.
const ACTIONS: [(&str, &str); 15] = [
    ("-pre-inline", PRE_INLINING),
    ("-O3-simplification", "thinlto-pre-link<O3>"),
    ("-inline-1000", "cgscc(inline) -inline-threshold=1000 -inlinehint-threshold=1000"),
    ("-inline-3000", "cgscc(inline) -inline-threshold=3000 -inlinehint-threshold=3000"),
    ("-O3-less-inlining", "default<O3> -inline-threshold=100 -hot-callsite-threshold=300"),
    ("-O3-unrolling", "default<O3> -unroll-runtime -unroll-count=4"),
    ("-O3-full-unrolling", "default<O3> -unroll-threshold-aggressive=1500"),
    ("-O3-less-unrolling", "default<O3> -unroll-runtime=false -unroll-threshold-aggressive=60"),
    ("-O3-no-vectors", "default<O3> -force-vector-width=1 -force-vector-interleave=1 -slp-threshold=1000"),
    ("-O3-interleaving", "default<O3> -force-vector-interleave=4"),
    ("-O3-selects", "default<O3> -phi-node-folding-threshold=8 -two-entry-phi-node-folding-threshold=16"),
    ("-O3-branches", "default<O3> -phi-node-folding-threshold=0 -two-entry-phi-node-folding-threshold=0"),
    ("-loop-unroll-2", "function(loop-unroll<O3;partial;runtime>) -unroll-count=2"),
    ("-loop-unroll-4", "function(loop-unroll<O3;partial;runtime>) -unroll-count=4"),
    ("-loop-unroll-8", "function(loop-unroll<O3;partial;runtime>) -unroll-count=8"),
];

/// The same for the code generator's options.
const BACK_END: [(&str, &str); 10] = [
    ("-llc-keep-cmov", "-x86-cmov-converter=false"),
    ("-llc-no-jump-tables", "-min-jump-table-entries=100"),
    ("-llc-no-lsr", "-disable-lsr"),
    ("-llc-no-sinking", "-disable-machine-sink"),
    ("-llc-ext-tsp", "-enable-ext-tsp-block-placement"),
    ("-llc-tail-duplication", "-tail-dup-placement-aggressive-threshold=12 -tail-dup-placement-threshold=12"),
    ("-llc-no-scheduling", "-enable-misched=false"),
    ("-llc-align-functions", "-align-all-functions=6"),
    ("-llc-align-loops", "-align-all-functions=6 -x86-experimental-pref-innermost-loop-alignment=6"),
    ("-llc-align-blocks", "-align-all-functions=6 -align-all-nofallthru-blocks=5"),
];

/// In the order of their actions. Each has its values between bars, and the stock compiler's first.
const LEVERS: [(LeverKind, &str); 17] = [
    (LeverKind::Large, "|-pre-inline -profile"),
    (LeverKind::Large, "|-O3-simplification"),
    (LeverKind::Part, "|-always-inline"),
    (LeverKind::Whole, "|-inline-1000|-inline-3000"),
    (
        LeverKind::Whole,
        "-O3|-O3-unrolling|-O3-selects|-O3-full-unrolling|-O3-branches|-O3-less-unrolling|-O3-no-vectors|\
         -O3-less-inlining|-O3-interleaving|-O3-simplification -O3",
    ),
    (LeverKind::Part, "|-simplifycfg-select|-simplifycfg-select-all"),
    (LeverKind::Part, "|-jump-threading-far"),
    (
        LeverKind::Part,
        "|-loop-unroll-4|-loop-unroll-2|-loop-unroll-runtime|-loop-unroll-8|-loop-unroll-large",
    ),
    (LeverKind::Part, "|-slp-vectorizer-eager"),
    (LeverKind::Whole, "|-llc-keep-cmov"),
    (LeverKind::Whole, "|-llc-no-jump-tables"),
    (LeverKind::Whole, "|-llc-no-lsr"),
    (LeverKind::Whole, "|-llc-no-sinking"),
    (LeverKind::Whole, "|-llc-ext-tsp"),
    (LeverKind::Whole, "|-llc-tail-duplication"),
    (LeverKind::Whole, "|-llc-no-scheduling"),
    (LeverKind::Whole, "|-llc-align-functions|-llc-align-loops|-llc-align-blocks"),
];

pub(super) fn actions(runner: Runner) -> Vec<(String, Arc<Action>)> {
    let passes =
        ACTIONS.iter().map(|&(name, definition)| (name.into(), Action::built_in(definition, runner)));
    let options =
        BACK_END.iter().map(|&(name, options)| (name.into(), Action::for_back_end(options, runner)));
    [("-profile".into(), profile::action(String::new()))].into_iter().chain(passes).chain(options).collect()
}

pub(super) fn racing() -> Racing {
    let lever = |(kind, values): (LeverKind, &str)| {
        let mut lever = Lever::default();
        lever.values =
            values.split('|').map(|names| names.split_whitespace().map(String::from).collect()).collect();
        lever.kind = kind;
        lever
    };
    let mut racing = Racing::default();
    (racing.levers, racing.code, racing.hot) =
        (LEVERS.map(lever).into(), "Object".into(), Some(COUNTS.into()));
    (racing.setup, racing.layout) = (Some(ADD_ACTIONS.into()), Some(CODE_OFFSET.into()));
    racing
}
