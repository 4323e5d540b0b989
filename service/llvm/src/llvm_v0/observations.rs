//! The observations of `llvm-v0`, with the rewards and objectives that rest on them.

use std::collections::{BTreeMap, BTreeSet};

use optgym_proto::{
    Baseline, Formula, Goal, Objective, ObservationSpace, Opaque, Part, Range, Result, RewardSpace, Space,
    Value, Verdict,
};
use sha1::{Digest as _, Sha1};

use super::session::Session;
use super::{remarks, running, speed};
use crate::codegen::programs::Programs;
use crate::codegen::{self, assembly, contract, estimate, profile, script, size};
use crate::engine::cursor::{Cursor, JSON};
use crate::representations::{self, BitcodeFiles, counts};
use crate::rewrites;
use crate::worker::protocol::{Extracted, WorkerRequest};

pub(super) type Observations = optgym_runtime::Observations<Session>;

/// A figure to make small, which has baselines and rewards.
struct Cost {
    name: &'static str,
    /// What the names of its baselines and rewards start with.
    stem: &'static str,
    platform_dependent: bool,
    measure: fn(&Programs, &mut Cursor) -> Result<Value>,
}

const COSTS: [Cost; 3] = [
    Cost {
        name: "IrInstructionCount",
        stem: "IrInstructionCount",
        platform_dependent: false,
        measure: |_, cursor| Ok(cursor.summary().features.instructions().into()),
    },
    Cost {
        name: "ObjectTextSizeBytes",
        stem: "ObjectTextSize",
        platform_dependent: true,
        measure: |_, cursor| cursor.with_size(size::object_text_size),
    },
    Cost {
        name: "TextSizeBytes",
        stem: "TextSize",
        platform_dependent: true,
        measure: |programs, cursor| cursor.with_size(|cursor| running::text_size(programs, cursor)),
    },
];

pub(super) fn all() -> Observations {
    let mut all = Observations::default();
    add_module(&mut all);
    add_representations(&mut all);
    COSTS.iter().for_each(|cost| add_cost(&mut all, cost));
    running::register(&mut all);
    add_functions(&mut all);
    add_contract(&mut all);
    add_parts(&mut all);
    let counts = ObservationSpace::new(speed::COUNTS, Space::Opaque(JSON.into()), Opaque::new(JSON, "{}"));
    all.add(counts.nondeterministic().platform_dependent(), |session| {
        let counts = BTreeMap::from_iter(session.with_code("", profile::counts)?);
        Ok(Opaque::new(JSON, serde_json::json!(counts).to_string()))
    });
    all.add(counts::autophase_norm_space(), |session| counts::autophase_norm(&mut session.cursor));
    add_explanations(&mut all);
    all
}

/// What a person or a language model reads.
fn add_explanations(all: &mut Observations) {
    let text = |name| ObservationSpace::new(name, Space::TEXT, "");
    all.add_action_descriptions(Session::action_descriptions);
    all.add(text("Source"), |Session { cursor, rewrites, .. }| {
        rewrites::source::whole(cursor, &rewrites::sources(cursor, rewrites))
    });
    all.add(text("Assembly").platform_dependent(), |session| session.cursor.with_code(assembly::disassembly));
    // Two ways to one module give other remarks.
    all.add(text("Remarks").nondeterministic(), |session| remarks::of_last_action(&mut session.cursor));
    let coverage =
        ObservationSpace::new("FunctionCoverage", Space::Opaque(JSON.into()), Opaque::new(JSON, "{}"));
    all.add(coverage.nondeterministic().platform_dependent(), |Session { llvm, cursor, .. }| {
        Ok(Opaque::new(JSON, serde_json::json!(llvm.checker.coverage(&llvm.programs, cursor)?).to_string()))
    });
}

fn add_module(all: &mut Observations) {
    let text = |name| ObservationSpace::new(name, Space::TEXT, "");
    let file = |name| ObservationSpace::new(name, Space::BYTES, Vec::<u8>::new());
    all.add(text("Ir"), |session| session.cursor.ir());
    all.add(ObservationSpace::new("IrSha1", Space::String(Range::new(40, 40)), "0".repeat(40)), |session| {
        session.cursor.cached("IrSha1", |cursor| Ok(hex::encode(Sha1::digest(cursor.ir()?)).into()))
    });
    all.add(file("Bitcode"), |session| session.cursor.bitcode());
    all.add(file("Object").platform_dependent(), |session| session.cursor.with_code(codegen::object));
    all.add(text("Commands").platform_dependent(), |session| {
        session.cursor.with_code(|cursor| Ok(script::reproduction(cursor)))
    });
    all.add(names("Notices"), |session| Ok(session.cursor.input.notices.clone()));

    let roles = &mut all.description_mut().roles;
    roles.reproduction = Some("Commands".into());
    roles.notices = Some("Notices".into());
    for (extension, observation) in [("ll", "Ir"), ("bc", "Bitcode"), ("o", "Object")] {
        roles.outputs.insert(extension.into(), observation.into());
    }
}

fn add_representations(all: &mut Observations) {
    for (space, compute) in representations::all() {
        all.add(space, move |session| compute(&mut session.cursor));
    }
    let files = BitcodeFiles::default();
    all.add(BitcodeFiles::space(), move |session| {
        session.llvm.permissions.need_files("the BitcodeFile observation")?;
        files.write(&mut session.cursor)
    });
}

fn add_functions(all: &mut Observations) {
    let space = |name| ObservationSpace::new(name, Space::Opaque(JSON.into()), Opaque::new(JSON, "{}"));
    for (name, request) in [
        ("FunctionInstructionCounts", WorkerRequest::InstructionCounts as fn(_) -> _),
        ("InliningGrowth", WorkerRequest::InliningGrowth),
    ] {
        all.add(space(name), move |session| session.cursor.by_function(name, |cursor| cursor.ask(request)));
    }
    let quick = ObservationSpace::new(size::QUICK, Space::COUNT, 0).platform_dependent();
    all.add(quick, |session| session.cursor.with_size(size::quick_text_size));
    all.add(space("FunctionTextSizes").platform_dependent(), |session| {
        session.cursor.with_size(|cursor| cursor.by_function("FunctionTextSizes", size::function_sizes))
    });
}

fn add_contract(all: &mut Observations) {
    all.add(Verdict::observation_space("Contract"), |session| session.cursor.with_code(contract::verdict));
    all.add(names(contract::NEW_SYMBOLS).platform_dependent(), |session| {
        session.cursor.with_code(contract::new_symbols)
    });
    all.add(names(contract::NEW_SYMBOLS_QUICK), |session| {
        session.cursor.with_code(contract::new_symbols_quick)
    });
}

/// What a search needs to take the functions one by one.
fn add_parts(all: &mut Observations) {
    all.add(Part::observation_space("FunctionModules"), |session| {
        let modules = session.cursor.with_code(|cursor| cursor.ask(WorkerRequest::Extract))?.into_iter();
        let part = |each: Extracted| Part::new(each.name, each.instructions, each.bitcode.into_vec());
        Ok(Part::list(modules.map(part)))
    });
    all.add(
        ObservationSpace::new("Callers", Space::Opaque(JSON.into()), Opaque::new(JSON, "{}")),
        |session| {
            let mut callers = BTreeMap::<_, BTreeSet<_>>::new();
            for (caller, callees) in session.cursor.ask(WorkerRequest::Callees)? {
                for callee in callees {
                    callers.entry(callee).or_default().insert(caller.clone());
                }
            }
            Ok(Opaque::new(JSON, serde_json::json!(callers).to_string()))
        },
    );
    all.add(ObservationSpace::new(estimate::SIZE, Space::COUNT, 0).platform_dependent(), |session| {
        session.cursor.with_size(|cursor| estimate::size(cursor, session.llvm.overrides.codegen))
    });
    all.add(names(estimate::SYMBOLS).platform_dependent(), |session| {
        session.cursor.with_code(|cursor| estimate::symbols(cursor, session.llvm.overrides.codegen))
    });
    all.add(names(contract::UNDEFINED_SYMBOLS_QUICK), |session| {
        session.cursor.with_code(contract::undefined_symbols_quick)
    });
}

fn names(name: &str) -> ObservationSpace {
    ObservationSpace::new(name, Space::StringSequence(Range::at_least(0)), Vec::<String>::new())
}

fn add_cost(all: &mut Observations, cost: &Cost) {
    let &Cost { name, stem, measure, .. } = cost;
    let space = |name: &str| {
        let mut space = ObservationSpace::new(name, Space::COUNT, 0);
        space.platform_dependent = cost.platform_dependent;
        space
    };
    let at = |level: &str| format!("{stem}{level}");
    all.add(space(name), move |session| session.with_state("", measure));
    for level in ["O0", "O3", "Oz"] {
        all.add(space(&at(level)), move |session| session.with_state(level, measure));
    }

    let formulas = [
        (name.to_owned(), Formula::Gain),
        (at("Norm"), Formula::Normalized),
        (at("O3"), Formula::GainRatio(at("O3"))),
        (at("Oz"), Formula::GainRatio(at("Oz"))),
        (at("OzRatio"), Formula::SizeRatio(at("Oz"))),
        (at("OzSaving"), Formula::Saving(at("Oz"))),
    ];
    let rewards =
        formulas.map(|(reward, formula)| RewardSpace::new(reward, name, formula).with_initial(at("O0")));
    all.description_mut().rewards.extend(rewards);
    let baseline = Baseline::new("-Oz", at("Oz"), vec!["-Oz".into()]);
    all.description_mut().objectives.push(Objective::new(name, Goal::Minimize).with_baseline(baseline));
}
