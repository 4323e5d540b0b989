//! The observations of `llvm-v0`, with the rewards and objectives that rest on them.

use optgym_proto::{
    Baseline, Description, Formula, Goal, Objective, ObservationSpace, Opaque, Range, Result, RewardSpace,
    Space, Value, Verdict,
};
use sha1::{Digest as _, Sha1};

use super::session::Session;
use super::{running, script};
use crate::codegen::programs::Programs;
use crate::codegen::{self, contract, size};
use crate::engine::cursor::{Cursor, JSON};
use crate::representations::{self, BitcodeFiles};
use crate::worker::protocol::WorkerRequest;

type Compute = Box<dyn Fn(&mut Session) -> Result<Value> + Send + Sync>;

/// Each observation, with the way to compute it.
#[derive(Default)]
pub(super) struct Observations {
    description: Description,
    computations: Vec<Compute>,
}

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

impl Observations {
    pub fn all() -> Self {
        let mut all = Self::default();
        all.add_module();
        all.add_representations();
        COSTS.iter().for_each(|cost| all.add_cost(cost));
        running::register(&mut all);
        all.add_functions();
        all.add_contract();
        all
    }

    pub fn describe(&self) -> Description {
        self.description.clone()
    }

    pub fn description_mut(&mut self) -> &mut Description {
        &mut self.description
    }

    pub fn compute(&self, name: &str, session: &mut Session) -> Result<Value> {
        self.computations[self.description.observation_index(name)?](session)
    }

    pub(super) fn add(
        &mut self,
        space: ObservationSpace,
        compute: impl Fn(&mut Session) -> Result<Value> + Send + Sync + 'static,
    ) {
        self.description.observations.push(space);
        self.computations.push(Box::new(compute));
    }

    fn add_module(&mut self) {
        let text = |name| ObservationSpace::new(name, Space::TEXT, "");
        let file = |name| ObservationSpace::new(name, Space::BYTES, Vec::<u8>::new());
        self.add(text("Ir"), |session| session.cursor.ir().map(Value::from));
        self.add(
            ObservationSpace::new("IrSha1", Space::String(Range::new(40, 40)), "0".repeat(40)),
            |session| {
                session.cursor.cached("IrSha1", |cursor| {
                    Ok(Sha1::digest(cursor.ir()?)
                        .iter()
                        .map(|byte| format!("{byte:02x}"))
                        .collect::<String>()
                        .into())
                })
            },
        );
        self.add(file("Bitcode"), |session| session.cursor.bitcode().map(Value::from));
        self.add(file("Object").platform_dependent(), |session| {
            session.cursor.with_code(codegen::object).map(Value::from)
        });
        self.add(text("Commands").platform_dependent(), |session| {
            session.cursor.with_code(|cursor| Ok(script::reproduction(cursor).into()))
        });
        let notices =
            ObservationSpace::new("Notices", Space::StringSequence(Range::at_least(0)), Vec::<String>::new());
        self.add(notices, |session| Ok(session.cursor.input.notices.clone().into()));

        let roles = &mut self.description.roles;
        roles.reproduction = Some("Commands".into());
        roles.notices = Some("Notices".into());
        for (extension, observation) in [("ll", "Ir"), ("bc", "Bitcode"), ("o", "Object")] {
            roles.outputs.insert(extension.into(), observation.into());
        }
    }

    fn add_representations(&mut self) {
        for (space, compute) in representations::all() {
            self.add(space, move |session| compute(&mut session.cursor));
        }
        let files = BitcodeFiles::default();
        self.add(BitcodeFiles::space(), move |session| {
            session.llvm.permissions.need_files("the BitcodeFile observation")?;
            files.write(&mut session.cursor)
        });
    }

    fn add_functions(&mut self) {
        let space = |name| ObservationSpace::new(name, Space::Opaque(JSON.into()), Opaque::new(JSON, "{}"));
        for (name, request) in [
            ("FunctionInstructionCounts", WorkerRequest::InstructionCounts as fn(_) -> _),
            ("InliningGrowth", WorkerRequest::InliningGrowth),
        ] {
            self.add(space(name), move |session| {
                session.cursor.by_function(name, |cursor| cursor.ask(request))
            });
        }
        let quick = ObservationSpace::new(size::QUICK, Space::COUNT, 0).platform_dependent();
        self.add(quick, |session| session.cursor.with_size(size::quick_text_size));
        self.add(space("FunctionTextSizes").platform_dependent(), |session| {
            session.cursor.with_size(|cursor| cursor.by_function("FunctionTextSizes", size::function_sizes))
        });
    }

    fn add_contract(&mut self) {
        self.add(Verdict::observation_space("Contract"), |session| {
            session.cursor.with_code(contract::verdict).map(Value::from)
        });
        let names = |name| {
            ObservationSpace::new(name, Space::StringSequence(Range::at_least(0)), Vec::<String>::new())
        };
        self.add(names(contract::NEW_SYMBOLS).platform_dependent(), |session| {
            session.cursor.with_code(contract::new_symbols)
        });
        self.add(names(contract::NEW_SYMBOLS_QUICK), |session| {
            session.cursor.with_code(contract::new_symbols_quick)
        });
    }

    fn add_cost(&mut self, cost: &Cost) {
        let &Cost { name, stem, measure, .. } = cost;
        let space = |name: &str| {
            let mut space = ObservationSpace::new(name, Space::COUNT, 0);
            space.platform_dependent = cost.platform_dependent;
            space
        };
        let at = |level: &str| format!("{stem}{level}");
        self.add(space(name), move |session| session.with_state("", measure));
        for level in ["O0", "O3", "Oz"] {
            self.add(space(&at(level)), move |session| session.with_state(level, measure));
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
        self.description.rewards.extend(rewards);
        let baseline = Baseline::new("-Oz", at("Oz"), vec!["-Oz".into()]);
        self.description.objectives.push(Objective::new(name, Goal::Minimize).with_baseline(baseline));
    }
}
