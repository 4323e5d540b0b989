//! What `llvm-v0` tells a search.

use optgym_proto::{Hints, Prior, Targeted};

use crate::actions::{Action, Catalog, FORCED_INLINER};
use crate::codegen::contract::{NEW_SYMBOLS, NEW_SYMBOLS_QUICK};
use crate::engine::input::Input;

/// `scripts/mine-priors.py` writes these.
const INSTRUCTIONS_PRIOR: &str = include_str!("priors/instructions.json");
const BYTES_PRIOR: &str = include_str!("priors/bytes.json");

const COMMON: &str = "-adce -aggressive-instcombine -bdce -correlated-propagation -deadargelim -dse -early-cse \
    -early-cse-memssa -elim-avail-extern -globaldce -globalopt -gvn -gvn-hoist -simplifycfg-sink -indvars -inline \
    -instcombine -instsimplify -ipsccp -iroutliner -jump-threading -licm -load-store-vectorizer -loop-deletion \
    -loop-rotate -mem2reg -memcpyopt -mergefunc -mldst-motion -newgvn -reassociate -reg2mem -sccp -simplifycfg \
    -simplifycfg-late -slp-vectorizer -sroa";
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
        "IrInstructionCount" => ("FunctionInstructionCounts", INSTRUCTIONS_PRIOR),
        "ObjectTextSizeBytes" | "TextSizeBytes" => ("FunctionTextSizes", BYTES_PRIOR),
        _ => return hints,
    };
    (hints.is_cheap, hints.parts, hints.prior) =
        (objective == "IrInstructionCount", Some(parts.into()), prior(mined));
    hints.stand_in = (objective == "ObjectTextSizeBytes").then(|| crate::codegen::size::QUICK.into());
    hints.local =
        actions.iter().filter(|(_, action)| action.is_local()).map(|(name, _)| name.clone()).collect();
    if hints.is_cheap {
        // Code that is alike at one point has been made different by the next pass.
        hints.anywhere = names("-iroutliner -iroutliner-linkonce");
    } else {
        // Without a frame pointer, each push and pop needs a line in the unwind table.
        hints.separately = names("-frame-pointer");
    }
    let mut targeted = Targeted::default();
    (targeted.action, targeted.observation) = (FORCED_INLINER.into(), "InliningGrowth".into());
    targeted.then = names(AFTER_INLINING);
    hints.targeted = Some(targeted);
    hints
}
