//! The observations of the environments for decisions, with their rewards and objectives.

use ndarray::{Array2, ArrayD};
use optgym_proto::{
    Baseline, Bounds, Formula, Goal, Objective, ObservationSpace, Opaque, Range, Result, RewardSpace, Space,
    Value, Verdict,
};
use optgym_runtime::execution::Timing;

use super::session::Session;
use super::{action_names, script};
use crate::advisor::eviction::{CANDIDATES, SELF, element};
use crate::advisor::{Advisor, Decision, LINKONCE_SHARE, View, linkonce_share};
use crate::codegen::{self, assembly, contract, size};
use crate::engine::cursor::{Cursor, JSON};

pub(super) const DEFAULT_ACTION: &str = "default_action";
pub(super) const HEURISTIC_ACTION: &str = "heuristic_action";
pub(super) const CALLER: &str = "caller";
pub(super) const CALLEE: &str = "callee";
pub(super) const FUNCTION: &str = "function";
pub(super) const SIZE: &str = "ObjectTextSizeBytes";
pub(super) const PARTS: &str = "FunctionTextSizes";
const STOCK_SIZE: &str = "ObjectTextSizeOz";
/// No feature is larger than this, or less than its negative.
const BOUND: i64 = 1 << 31;

type Observations = optgym_runtime::Observations<Session>;

pub(super) fn all(advisor: Advisor, features: Vec<String>) -> Observations {
    let mut all = Observations::default();
    match advisor {
        Advisor::Inlining => add_call(&mut all, &features),
        Advisor::Eviction => add_candidates(&mut all, &features),
    }
    add_episode(&mut all, advisor, features);
    add_sizes(&mut all);
    add_files(&mut all);
    if advisor == Advisor::Eviction {
        add_running(&mut all);
    }
    all.add_action_descriptions(move |_| Ok(action_names(advisor).into_iter().map(described).collect()));
    all.add(ObservationSpace::new("Assembly", Space::TEXT, "").platform_dependent(), |session| {
        assembly::disassembly(&mut session.code()?)
    });
    all
}

fn described(action: String) -> (String, String) {
    let line = match action.as_str() {
        "keep" => "Leaves the call as it is".into(),
        "inline" => "Puts the callee's body in the place of the call".into(),
        "self" => "Evicts nothing, so that the live range is split or spilled".into(),
        other => {
            format!("Evicts what holds the register of candidate {}", other.trim_start_matches("evict-"))
        }
    };
    (action, line)
}

fn add_name(all: &mut Observations, name: &str, of: fn(&Decision) -> &str) {
    all.add(ObservationSpace::new(name, Space::TEXT, ""), move |session| {
        Ok(session.episode.decision(View::Names)?.map_or("", of).to_owned())
    });
}

fn add_default(all: &mut Observations, name: &str, actions: usize, at_end: usize) {
    all.add(ObservationSpace::new(name, Space::Discrete(actions), at_end), move |session| {
        Ok(session.episode.default()?.map_or(at_end, usize::from))
    });
}

fn add_call(all: &mut Observations, names: &[String]) {
    let count = names.len();
    let vector = move |session: &mut Session| -> Result<Vec<i64>> {
        let features = session.episode.decision(View::Features)?.into_iter().flat_map(Decision::features);
        let mut vector: Vec<_> = features.map(|(_, own)| (own[0] as i64).clamp(-BOUND, BOUND)).collect();
        vector.resize(count, 0);
        Ok(vector)
    };
    let space = Space::IntBox(Bounds::uniform(&[count], -BOUND, BOUND));
    all.add(ObservationSpace::new("features", space, vec![0_i64; count]), vector);

    let (space, names) = (Space::Int(Range::new(-BOUND, BOUND)), names.to_vec());
    let space = Space::Dict(names.iter().map(|name| (name.clone(), space.clone())).collect());
    let named = move |vector: Vec<i64>| Value::dict(names.iter().zip(vector.into_iter().map(Value::Int)));
    all.add(ObservationSpace::new("features_dict", space, named(vec![0; count])), move |session| {
        vector(session).map(&named)
    });
    add_default(all, DEFAULT_ACTION, 2, 0);
    all.add(ObservationSpace::new(LINKONCE_SHARE, Space::Int(Range::new(0, 100)), 0), |session| {
        session.subject.start().cached(LINKONCE_SHARE, |cursor| Ok(linkonce_share(&cursor.ir()?).into()))
    });
    add_name(all, CALLER, |decision| &decision.function);
    add_name(all, CALLEE, |decision| &decision.callee);
}

fn add_candidates(all: &mut Observations, names: &[String]) {
    let (zeros, bound) = (Array2::<f32>::zeros([CANDIDATES, names.len()]), BOUND as f32);
    let space = |shape: &[usize]| Space::FloatBox(Bounds::uniform(shape, -bound, bound));
    let (shape, default) = (zeros.raw_dim(), zeros.clone().into_dyn());
    let table = move |session: &mut Session| -> Result<ArrayD<f32>> {
        let mut table = Array2::zeros(shape);
        let features = session.episode.decision(View::Features)?.into_iter().flat_map(Decision::features);
        for (mut column, (_, elements)) in table.columns_mut().into_iter().zip(features) {
            let cells = column.iter_mut().enumerate();
            cells.for_each(|(candidate, cell)| {
                *cell = (element(elements, candidate) as f32).clamp(-bound, bound)
            });
        }
        Ok(table.into_dyn())
    };
    all.add(ObservationSpace::new("features", space(zeros.shape()), default.clone()), table);

    let (each, names) = (space(&[CANDIDATES]), names.to_vec());
    let space = Space::Dict(names.iter().map(|name| (name.clone(), each.clone())).collect());
    let named = move |table: ArrayD<f32>| {
        Value::dict(names.iter().zip(table.columns().into_iter().map(|column| column.to_vec().into())))
    };
    all.add(ObservationSpace::new("features_dict", space, named(default)), move |session| {
        table(session).map(&named)
    });
    add_default(all, HEURISTIC_ACTION, CANDIDATES, SELF);
    add_name(all, FUNCTION, |decision| &decision.function);
}

fn strings(name: &str, default: Vec<String>) -> ObservationSpace {
    ObservationSpace::new(name, Space::StringSequence(Range::at_least(0)), default)
}

fn add_episode(all: &mut Observations, advisor: Advisor, features: Vec<String>) {
    all.add(strings("feature_names", features.clone()), move |_| Ok(features.clone()));
    let actions = action_names(advisor).len();
    let space = Space::IntBox(Bounds::uniform(&[actions], 0, 1));
    all.add(ObservationSpace::new("action_mask", space, vec![1_i64; actions]), Session::mask);
    all.add(ObservationSpace::new("over", Space::Bool(Range::ANY), false), Session::is_over);
    let roles = &mut all.description_mut().roles;
    (roles.mask, roles.over) = (Some("action_mask".into()), Some("over".into()));
}

fn add_sizes(all: &mut Observations) {
    let bytes = |name| ObservationSpace::new(name, Space::COUNT, 0).platform_dependent();
    all.add(bytes(SIZE), |session| size::object_text_size(&mut session.code()?));
    all.add(bytes(STOCK_SIZE), |session| size::object_text_size(&mut session.subject.baseline()?));
    all.add(bytes(size::QUICK), |session| size::quick_text_size(&mut session.like_code()?));
    let parts = ObservationSpace::new(PARTS, Space::Opaque(JSON.into()), Opaque::new(JSON, "{}"));
    all.add(parts.platform_dependent(), |session| {
        session.like_code()?.by_function(PARTS, size::function_sizes)
    });

    let description = all.description_mut();
    for (name, formula) in [
        ("ObjectTextSizeOzSaving", Formula::Saving(STOCK_SIZE.into())),
        ("ObjectTextSizeOzRatio", Formula::SizeRatio(STOCK_SIZE.into())),
        (SIZE, Formula::Gain),
    ] {
        description
            .rewards
            .push(RewardSpace::new(name, SIZE, formula).with_initial(STOCK_SIZE).only_at_end());
    }
    let baseline = Baseline::new("-Oz", STOCK_SIZE, Vec::new());
    description.objectives.push(Objective::new(SIZE, Goal::Minimize).with_baseline(baseline).only_at_end());
}

fn add_files(all: &mut Observations) {
    let text = |name| ObservationSpace::new(name, Space::TEXT, "");
    let file = |name| ObservationSpace::new(name, Space::BYTES, Vec::<u8>::new());
    all.add(text("Ir"), |session| session.module()?.ir());
    all.add(file("Bitcode"), |session| session.module()?.bitcode());
    all.add(file("Object").platform_dependent(), |session| codegen::object(&mut session.code()?));
    all.add(text("Commands").platform_dependent(), |session| {
        script::reproduction(&session.subject.clone(), session.completed()?.answers())
    });
    all.add(strings("Notices", Vec::new()), |session| Ok(session.subject.start().input.notices.clone()));
    all.add(Verdict::observation_space("Contract"), |session| contract::verdict(&mut session.code()?));
    all.add(strings(contract::NEW_SYMBOLS, Vec::new()).platform_dependent(), |session| {
        let mut names = Vec::<String>::try_from(contract::new_symbols(&mut session.like_code()?)?)?;
        names.retain(|name| !contract::is_promised(name));
        Ok(names)
    });
    all.add(Verdict::observation_space("Validation"), |session| {
        session.env.clone().programs.validate(&mut session.code()?)
    });

    let roles = &mut all.description_mut().roles;
    (roles.reproduction, roles.notices) = (Some("Commands".into()), Some("Notices".into()));
    roles.validation = Some("Validation".into());
    let outputs = [("ll", "Ir"), ("bc", "Bitcode"), ("o", "Object")];
    roles.outputs = outputs.map(|(extension, name)| (extension.into(), name.into())).into();
}

fn add_running(all: &mut Observations) {
    type State = fn(&mut Session) -> Result<Cursor>;
    let states: [(&str, State); 2] = [("", Session::code), ("Stock", |session| session.subject.stock())];
    for (suffix, state) in states {
        let program =
            move |session: &mut Session| session.env.clone().programs.runnable(&mut state(session)?);
        let counted = ObservationSpace::new(format!("ExecutedInstructions{suffix}"), Space::COUNT, 0);
        all.add(counted.nondeterministic().platform_dependent(), move |session| {
            program(session)?.count_instructions()
        });
        all.add(Timing::samples_space(&format!("Runtime{suffix}")), move |session| {
            program(session).and_then(|program| session.timing.sample(&program))
        });
    }
    let description = all.description_mut();
    for cost in ["ExecutedInstructions", "Runtime"] {
        let stock = format!("{cost}Stock");
        let saving = RewardSpace::new(format!("{cost}Saving"), cost, Formula::Saving(stock.clone()));
        description.rewards.push(saving.only_at_end());
        let baseline = Baseline::new("the stock allocator", stock, Vec::new());
        description
            .objectives
            .push(Objective::new(cost, Goal::Minimize).with_baseline(baseline).only_at_end());
    }
}
