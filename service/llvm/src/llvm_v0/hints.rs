//! What `llvm-v0` tells a search.

use optgym_proto::{Hints, Prior, Split, Targeted};

use crate::actions::{Action, Catalog, FORCED_INLINER, Runner};
use crate::codegen::contract::{NEW_SYMBOLS, NEW_SYMBOLS_QUICK, UNDEFINED_SYMBOLS_QUICK};
use crate::codegen::{estimate, size};
use crate::engine::input::Input;

/// `scripts/mine-priors.py` writes these.
const INSTRUCTIONS_PRIOR: &str = include_str!("priors/instructions.json");
const OPTIMISED_PRIOR: &str = include_str!("priors/instructions-optimised.json");
const BYTES_PRIOR: &str = include_str!("priors/bytes.json");

const COMMON: &str = "-adce -aggressive-instcombine -bdce -correlated-propagation -deadargelim -dse -early-cse \
    -early-cse-memssa -elim-avail-extern -globaldce -globalopt -gvn -gvn-hoist -simplifycfg-sink -indvars -inline \
    -instcombine -instsimplify -ipsccp -iroutliner -jump-threading -licm -load-store-vectorizer -loop-deletion \
    -loop-rotate -mem2reg -memcpyopt -mergefunc -mldst-motion -newgvn -reassociate -reg2mem -sccp -simplifycfg \
    -simplifycfg-late -slp-vectorizer -sroa";
/// In instructions, as it is loaded.
const LARGE_MODULE: usize = 30_000;
const FRAME_POINTER: &str = "-frame-pointer";
const AFTER_INLINING: &str = "-sroa -early-cse-memssa -instcombine -simplifycfg-late";

fn names(list: &str) -> Vec<String> {
    list.split(' ').map(String::from).collect()
}

fn prior(json: &str) -> Prior {
    serde_json::from_str(json).expect("a test reads each prior")
}

pub(super) fn hints(
    objective: &str,
    input: &Input,
    catalog: &Catalog,
    runner: Runner,
    actions: &[(String, std::sync::Arc<Action>)],
) -> Hints {
    let mut hints = Hints::default();
    hints.size = Some("IrInstructionCount".into());
    hints.prelude.extend(input.traits.lowering.map(|_| FORCED_INLINER.into()));
    hints.common = names(COMMON);
    hints.experimental = catalog.experimental().into_iter().map(String::from).collect();
    hints.is_exact = objective == "ExecutedInstructions";
    hints.allows_experimental = objective == "IrInstructionCount";
    hints.obstacles = match objective {
        "IrInstructionCount" => Some(NEW_SYMBOLS_QUICK.into()),
        // The baseline of a run is `-O3`, whose symbols are the stock ones only in that profile.
        "Runtime" | "ExecutedInstructions" if input.stock_level() != "O3" => None,
        _ => Some(NEW_SYMBOLS.into()),
    };
    let (parts, mined) = match objective {
        "IrInstructionCount" if input.summary.features.look_optimised() => {
            ("FunctionInstructionCounts", OPTIMISED_PRIOR)
        }
        "IrInstructionCount" => ("FunctionInstructionCounts", INSTRUCTIONS_PRIOR),
        "ObjectTextSizeBytes" | "TextSizeBytes" => ("FunctionTextSizes", BYTES_PRIOR),
        _ => return hints,
    };
    hints.grows_with_size = true;
    (hints.is_cheap, hints.parts, hints.prior) =
        (objective == "IrInstructionCount", Some(parts.into()), prior(mined));
    // A search measures a large module only a few times, with most of it changed, and validates what it measured.
    let is_large =
        input.summary.features.instructions() > LARGE_MODULE && !input.traits.has_debug_information;
    hints.stand_in = (objective == "ObjectTextSizeBytes" && !is_large).then(|| size::QUICK.into());
    let mut split = Split::default();
    (split.observation, split.extension) = ("FunctionModules".into(), "bc".into());
    (split.cost, split.needs) = match hints.is_cheap {
        true => (objective.into(), Some(UNDEFINED_SYMBOLS_QUICK.into())),
        false => (estimate::SIZE.into(), Some(estimate::SYMBOLS.into())),
    };
    hints.split = Some(split).filter(|_| runner == Runner::Worker);
    let those = |holds: fn(&Action) -> bool| {
        actions.iter().filter(|(_, action)| holds(action)).map(|(name, _)| name.clone()).collect()
    };
    (hints.local, hints.slow) = (those(Action::is_local), those(Action::is_slow));
    if hints.is_cheap {
        hints.local.retain(|name| name != FRAME_POINTER);
        // Code that is alike at one point has been made different by the next pass.
        hints.anywhere = names("-iroutliner -iroutliner-linkonce");
    } else {
        // Where a function costs least beside its body, it pays to inline least.
        let are_functions_cheap = input.triple.starts_with("x86_64") && !input.traits.has_unwind_tables;
        let first = names(if are_functions_cheap { "-Oz-compact" } else { "-Oz-compact-inlining" });
        // The merger counts only where experimental actions are allowed.
        hints.prior.starts.insert(0, [first, names("-mergefunc")].concat());
        // Without a frame pointer, each push and pop needs a line in the unwind table.
        hints.separately.extend(input.traits.has_unwind_tables.then(|| FRAME_POINTER.into()));
    }
    let mut targeted = Targeted::default();
    (targeted.action, targeted.observation) = (FORCED_INLINER.into(), "InliningGrowth".into());
    targeted.reach = Some("Callers".into());
    targeted.then = names(AFTER_INLINING);
    hints.targeted = Some(targeted);
    hints
}
