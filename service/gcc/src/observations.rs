//! What can be seen of a state, and the rewards and objectives that rest on that.

use std::collections::BTreeMap;

use md5::{Digest as _, Md5};
use ndarray::Array1;
use object::{Object, ObjectSymbol, SymbolKind};
use optgym_proto::{
    Baseline, Bounds, ErrorKind, Formula, Goal, Objective, ObservationSpace, Opaque, Range, Result,
    RewardSpace, Space, Value, Verdict,
};
use optgym_runtime::execution::Timing;
use optgym_runtime::{Observations, sources};

use super::build::{Build, Product};
use super::session::Session;
use super::space::{ABSENT, Flags, OptionSpace};
use super::{discovery, help};

const JSON: &str = "json://";

/// A figure to make small, which has baselines and rewards.
#[derive(Clone, Copy)]
struct Cost {
    name: &'static str,
    /// The level that a search has to beat.
    to_beat: &'static str,
    space: fn(&str) -> ObservationSpace,
    measure: fn(&Session, Build<'_>) -> Result<Value>,
}

const TEXT_SIZE: Cost =
    Cost { name: "text_size", to_beat: "Os", space: size, measure: |_, build| Ok(build.text_size()?.into()) };
const OBJ_SIZE: Cost = Cost {
    name: "obj_size",
    to_beat: "Os",
    space: size,
    measure: |_, build| Ok(build.object()?.len().into()),
};
const ASM_SIZE: Cost = Cost {
    name: "asm_size",
    to_beat: "Os",
    space: size,
    measure: |_, build| Ok(joined(&build, Product::Assembly)?.len().into()),
};
const RUNTIME: Cost = Cost { name: "runtime", to_beat: "O3", space: Timing::samples_space, measure: runtime };
/// `COST_LEVEL` is the cost under that level alone.
const LEVELS: [&str; 2] = ["Os", "O3"];

pub(super) fn all(space: &OptionSpace) -> Observations<Session> {
    let text = |name: &str| ObservationSpace::new(name, Space::TEXT, "").platform_dependent();
    let assembly = |session: &Session| joined(&session.build(), Product::Assembly);
    let absent = Array1::from_elem(space.options.len(), ABSENT).into_dyn();
    let last = Array1::from_iter(space.options.iter().map(|option| option.count() - 1)).into_dyn();
    let choices = Bounds::new(absent.clone(), last).expect("both have one element for each option");

    // The first eleven are CompilerGym's, in its order.
    let mut all = Observations::<Session>::default();
    all.add(ObservationSpace::new("source", Space::TEXT, ""), |Session { input, .. }| {
        let files = input.tuned.iter().map(|source| sources::contents(&input.bundle, &source.unit));
        Ok(files.map(sources::without_bom).map(lossy).collect::<Vec<_>>().join("\n"))
    });
    all.add(text("rtl"), |session| Ok(lossy(&joined(&session.build(), Product::Rtl)?)));
    all.add(text("asm"), move |session| Ok(lossy(&assembly(session)?)));
    ASM_SIZE.add_to(&mut all);
    all.add(text("asm_hash"), move |session| Ok(md5(&assembly(session)?)));
    all.add(text("instruction_counts"), move |session| {
        Ok(serde_json::json!(instruction_counts(&lossy(&assembly(session)?))).to_string())
    });
    all.add(ObservationSpace::new("obj", Space::BYTES, Vec::<u8>::new()).platform_dependent(), |session| {
        Ok(session.build().object()?.to_vec())
    });
    OBJ_SIZE.add_to(&mut all);
    all.add(text("obj_hash"), |session| Ok(md5(&session.build().object()?)));
    let choices = ObservationSpace::new("choices", Space::IntBox(choices), absent).platform_dependent();
    all.add(choices, |session| Ok(session.choices.clone()));
    all.add(text("command_line"), |session| {
        Ok(session.input.command_line(&session.gcc.toolchain, &session.build().flags))
    });
    TEXT_SIZE.add_to(&mut all);
    RUNTIME.add_to(&mut all);
    all.add(Verdict::observation_space("validation"), |session| session.build().validate());
    // The first is the default objective.
    for cost in [TEXT_SIZE, OBJ_SIZE, ASM_SIZE, RUNTIME] {
        cost.add_baselines_to(&mut all);
    }
    all.add(Verdict::observation_space("Contract"), |session| session.build().contract());
    all.add_action_descriptions(|Session { gcc, .. }| {
        Ok(gcc.space.action_descriptions(&help::sentences(&discovery::manual(&gcc.toolchain)?)))
    });
    let sizes =
        ObservationSpace::new("FunctionTextSizes", Space::Opaque(JSON.into()), Opaque::new(JSON, "{}"));
    all.add(sizes.platform_dependent(), |session| {
        Ok(Opaque::new(JSON, serde_json::json!(function_sizes(&session.build().object()?)).to_string()))
    });

    let roles = &mut all.description_mut().roles;
    (roles.validation, roles.reproduction) = (Some("validation".into()), Some("command_line".into()));
    roles.outputs = [("o".into(), "obj".into()), ("s".into(), "asm".into())].into();
    all
}

impl Cost {
    fn add_to(self, all: &mut Observations<Session>) {
        all.add((self.space)(self.name), move |session| (self.measure)(session, session.build()));
    }

    /// Adds the cost under each level, with its rewards and its objective.
    fn add_baselines_to(self, all: &mut Observations<Session>) {
        let Self { name, to_beat, space, measure } = self;
        all.description_mut().rewards.push(RewardSpace::new(name, name, Formula::Gain));
        for level in LEVELS {
            let stock = format!("{name}_{level}");
            all.add(space(&stock), move |session| {
                measure(session, session.build_with(Flags::level(&format!("-{level}"))))
            });
            all.description_mut().rewards.push(RewardSpace::new(
                &stock,
                name,
                Formula::GainRatio(stock.clone()),
            ));
        }
        let flag = format!("-{to_beat}");
        let baseline = Baseline::new(&flag, format!("{name}_{to_beat}"), vec![flag.clone()]);
        all.description_mut().objectives.push(Objective::new(name, Goal::Minimize).with_baseline(baseline));
    }
}

fn size(name: &str) -> ObservationSpace {
    ObservationSpace::new(name, Space::Int(Range::at_least(-1)), -1).platform_dependent()
}

fn runtime(session: &Session, build: Build<'_>) -> Result<Value> {
    match build.runnable() {
        // A benchmark that is no program has no run time. Code for another machine is an error.
        Err(error) if error.kind() == ErrorKind::Unsupported && session.gcc.is_native() => Ok(Value::None),
        program => session.timing.sample(&*program?).map(Value::from),
    }
}

/// The product of every tuned source, one after another.
fn joined(build: &Build<'_>, product: Product) -> Result<Vec<u8>> {
    build.each(product).map(|files| files.concat())
}

/// The bytes of each function's own code.
fn function_sizes(object: &[u8]) -> BTreeMap<String, u64> {
    let file = object::File::parse(object).ok();
    let symbols = file.iter().flat_map(|file| file.symbols());
    let functions = symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition());
    functions.filter_map(|symbol| Some((symbol.name().ok()?.to_owned(), symbol.size()))).collect()
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn md5(bytes: &[u8]) -> String {
    hex::encode(Md5::digest(bytes))
}

/// How often each mnemonic occurs. Labels, directives, comments and x86's prefixes are not instructions.
fn instruction_counts(assembly: &str) -> BTreeMap<&str, usize> {
    let is_lead = |word: &&str| {
        word.ends_with(':') || ["rep", "repz", "repnz", "lock", "notrack", "data16", "rex64"].contains(word)
    };
    let mut counts = BTreeMap::new();
    for line in assembly.lines() {
        let mut words = line.split([' ', '\t', ';']).filter(|word| !word.is_empty()).skip_while(is_lead);
        if let Some(word) = words.next().filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic())) {
            *counts.entry(word).or_default() += 1;
        }
    }
    counts
}
