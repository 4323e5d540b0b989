//! What can be seen of a state, and the rewards and objectives that rest on that.

use std::collections::BTreeMap;

use md5::{Digest as _, Md5};
use ndarray::Array1;
use optgym_proto::{
    Baseline, Bounds, Description, ErrorKind, Formula, Goal, Objective, ObservationSpace, Range, Result,
    RewardSpace, Space, Value, Verdict,
};
use optgym_runtime::execution::Timing;
use optgym_runtime::sources;

use super::build::{Build, Product};
use super::session::Session;
use super::space::{ABSENT, Flags, OptionSpace};

/// Each cost, with the level that a search has to beat. The first is the default objective.
const COSTS: [(&str, &str); 4] =
    [("text_size", "Os"), ("obj_size", "Os"), ("asm_size", "Os"), ("runtime", "O3")];
/// `COST_LEVEL` is the cost under that level alone.
const LEVELS: [&str; 2] = ["Os", "O3"];

pub(super) fn describe(space: &OptionSpace) -> Description {
    let text = |name: &str| ObservationSpace::new(name, Space::TEXT, "").platform_dependent();
    let size =
        |name: &str| ObservationSpace::new(name, Space::Int(Range::at_least(-1)), -1).platform_dependent();
    let absent = Array1::from_elem(space.options.len(), ABSENT).into_dyn();
    let last = Array1::from_iter(space.options.iter().map(|option| option.count() - 1)).into_dyn();
    let choices = Bounds::new(absent.clone(), last).expect("both have one element for each option");
    // The first eleven are CompilerGym's, in its order.
    let observations = vec![
        ObservationSpace::new("source", Space::TEXT, ""),
        text("rtl"),
        text("asm"),
        size("asm_size"),
        text("asm_hash"),
        text("instruction_counts"),
        ObservationSpace::new("obj", Space::BYTES, Vec::<u8>::new()).platform_dependent(),
        size("obj_size"),
        text("obj_hash"),
        ObservationSpace::new("choices", Space::IntBox(choices), absent).platform_dependent(),
        text("command_line"),
        size("text_size"),
        Timing::samples_space("runtime"),
        Verdict::observation_space("validation"),
    ];

    let mut description = Description::new(vec![space.action_space()], observations);
    for (cost, to_beat) in COSTS {
        description.rewards.push(RewardSpace::new(cost, cost, Formula::Gain));
        for name in LEVELS.map(|level| format!("{cost}_{level}")) {
            description.observations.push(if cost == "runtime" {
                Timing::samples_space(&name)
            } else {
                size(&name)
            });
            description.rewards.push(RewardSpace::new(&name, cost, Formula::GainRatio(name.clone())));
        }
        let flag = format!("-{to_beat}");
        let baseline = Baseline::new(&flag, format!("{cost}_{to_beat}"), vec![flag.clone()]);
        description.objectives.push(Objective::new(cost, Goal::Minimize).with_baseline(baseline));
    }
    description.observations.push(Verdict::observation_space("Contract"));
    let roles = &mut description.roles;
    (roles.validation, roles.reproduction) = (Some("validation".into()), Some("command_line".into()));
    roles.outputs = [("o".into(), "obj".into()), ("s".into(), "asm".into())].into();
    description
}

pub(super) fn observe(session: &Session, name: &str) -> Result<Value> {
    let Session { gcc, input, choices, timeout, timing, .. } = session;
    let (name, flags) = match name.rsplit_once('_') {
        Some((cost, level)) if LEVELS.contains(&level) => (cost, Flags::level(&format!("-{level}"))),
        _ => (name, gcc.space.flags(choices)),
    };
    let build = Build { gcc, input, flags, timeout: *timeout };
    let joined = |product| build.each(product).map(|files| files.concat());
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok(match name {
        "source" => {
            let files = input.tuned.iter().map(|source| sources::contents(&input.bundle, &source.unit));
            files.map(sources::without_bom).map(text).collect::<Vec<_>>().join("\n").into()
        }
        "rtl" => text(&joined(Product::Rtl)?).into(),
        "asm" => text(&joined(Product::Assembly)?).into(),
        "asm_size" => joined(Product::Assembly)?.len().into(),
        "asm_hash" => md5(&joined(Product::Assembly)?).into(),
        "instruction_counts" => {
            serde_json::json!(instruction_counts(&text(&joined(Product::Assembly)?))).to_string().into()
        }
        "obj" => build.object()?.to_vec().into(),
        "obj_size" => build.object()?.len().into(),
        "obj_hash" => md5(&build.object()?).into(),
        "choices" => choices.clone().into(),
        "command_line" => input.command_line(&gcc.toolchain, &build.flags).into(),
        "text_size" => build.text_size()?.into(),
        "runtime" => match build.runnable() {
            // A benchmark that is no program has no run time. Code for another machine is an error.
            Err(error) if error.kind() == ErrorKind::Unsupported && gcc.is_native() => Value::None,
            program => timing.sample(&*program?)?.into(),
        },
        "validation" => build.validate()?.into(),
        "Contract" => build.contract()?.into(),
        other => unreachable!("{other} was not described"),
    })
}

fn md5(bytes: &[u8]) -> String {
    Md5::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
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
