//! What can be seen of a state, and the rewards and objectives that rest on that.

use optgym_llvm::library::{Cursor, counts};
use optgym_proto::{
    Baseline, Description, Formula, Goal, Objective, ObservationSpace, Range, Result, RewardSpace, Space,
    Value,
};
use optgym_runtime::Observations;

use super::back::{Built, Usage};
use super::input::{Input, check_kernels};
use super::session::Session;
use super::target::Target;
use super::{Codegen, passes};
use crate::kernel::run;

/// A figure of the built code, from that code and the usage of each kernel that is measured.
type Figure = fn(&Built, &[(&str, Usage)]) -> Option<i64>;

/// Of several kernels, the worst counts.
const FIGURES: [(&str, Figure); 4] = [
    ("code_size", |built, _| Some(built.code_size)),
    ("registers", |_, kernels| kernels.iter().map(|(_, usage)| usage.registers).max()),
    ("spills", |_, kernels| Some(kernels.iter().map(|(_, usage)| usage.spills).sum())),
    ("occupancy", |_, kernels| kernels.iter().map(|(_, usage)| usage.occupancy).min()),
];

/// The name of the observation that gives a figure for the baseline.
fn of_baseline(figure: &str) -> String {
    format!("{figure}_O3")
}

fn fields(usage: &Usage) -> [(&'static str, i64); 7] {
    [
        ("code_size", usage.code_size),
        ("registers", usage.registers),
        ("scalar_registers", usage.scalar_registers),
        ("spills", usage.spills),
        ("occupancy", usage.occupancy),
        ("stack_bytes", usage.stack_bytes),
        ("local_bytes", usage.local_bytes),
    ]
}

pub(super) fn all(target: &Target) -> Observations<Session> {
    let count = |name: &str| ObservationSpace::new(name, Space::COUNT, 0_i64);
    let text = |name| ObservationSpace::new(name, Space::TEXT, "");
    let file = |name| ObservationSpace::new(name, Space::BYTES, Vec::<u8>::new());
    let usage = fields(&Usage::default()).map(|(key, _)| (key.to_owned(), Space::COUNT));
    let item = Box::new(Space::Dict(usage.into_iter().chain([("name".into(), Space::TEXT)]).collect()));
    let kernels = Space::SpaceSequence { length: Range::at_least(0), item };

    let mut all = Observations::<Session>::default();
    for (name, figure) in FIGURES {
        all.add(count(name), move |Session { env, input, cursor, .. }| measure(figure, env, input, cursor));
    }
    for (name, figure) in FIGURES {
        all.add(count(&of_baseline(name)), move |Session { env, input, cursor, .. }| {
            measure(figure, env, input, &mut stock(env, cursor)?)
        });
    }
    let kernels = ObservationSpace::new("kernels", kernels, Value::List(Vec::new()));
    all.add(kernels, |Session { env, input, cursor, .. }| {
        let entry = |(name, usage): (&str, Usage)| {
            let figures = fields(&usage).map(|(key, figure)| (key, figure.into()));
            Value::dict(figures.into_iter().chain([("name", name.into())]))
        };
        Ok(Value::List(input.usages(&*env.built(input, cursor)?)?.into_iter().map(entry).collect()))
    });
    all.add(text("ir"), |session| session.cursor.ir());
    all.add(text("assembly"), |Session { env, input, cursor, .. }| {
        check_kernels(&cursor.ir()?, &input.kernels)?;
        Ok(String::from_utf8_lossy(&env.assembly(&cursor.bitcode()?, &env.target)?).into_owned())
    });
    all.add(file("bitcode"), |session| session.cursor.bitcode());
    all.add(file("code_object"), |Session { env, input, cursor, .. }| {
        Ok(env.built(input, cursor)?.object.clone())
    });
    all.add(counts::autophase_space(), |session| counts::autophase(&mut session.cursor));
    all.add(text("device").nondeterministic().platform_dependent(), |session| session.env.device.name());
    run::add_observations(&mut all);
    all.add(run::seconds_space(&of_baseline("runtime")), |Session { env, input, cursor, .. }| {
        env.run_state(input, &mut stock(env, cursor)?)?.seconds()
    });

    let description = all.description_mut();
    for figure in FIGURES.map(|(name, _)| name).into_iter().chain(["runtime"]) {
        add_goal(description, figure);
    }
    let own = if target.is_amd() { ["s", "hsaco"] } else { ["ptx", "cubin"] };
    let outputs = [("ll", "ir"), ("bc", "bitcode"), (own[0], "assembly"), (own[1], "code_object")];
    description.roles.outputs = outputs.map(|(extension, name)| (extension.into(), name.into())).into();
    all.add_action_descriptions(|session| {
        Ok(session
            .env
            .actions
            .iter()
            .map(|(name, action)| (name.to_string(), action.description(name)))
            .collect())
    });
    all
}

/// Adds a figure's rewards and its objective.
fn add_goal(description: &mut Description, figure: &str) {
    let (stock, is_more_better) = (of_baseline(figure), figure == "occupancy");
    for (name, formula) in [(figure, Formula::Gain), (&stock, Formula::Saving(stock.clone()))] {
        let reward = RewardSpace::new(name, figure, formula);
        // The baseline often has no spills, and nothing is a share of that.
        if figure != "spills" || name == figure {
            description.rewards.push(if is_more_better { reward.maximize() } else { reward });
        }
    }
    let goal = if is_more_better { Goal::Maximize } else { Goal::Minimize };
    let baseline = Baseline::new(passes::BASELINE, stock, vec![passes::BASELINE.into()]);
    description.objectives.push(Objective::new(figure, goal).with_baseline(baseline));
}

/// The benchmark after the baseline's pipeline alone.
fn stock(env: &Codegen, cursor: &Cursor) -> Result<Cursor> {
    let mut stock = cursor.restarted();
    stock.apply(env.baseline())?;
    Ok(stock)
}

fn measure(figure: Figure, env: &Codegen, input: &Input, cursor: &mut Cursor) -> Result<i64> {
    let built = env.built(input, cursor)?;
    Ok(figure(&built, &input.usages(&built)?).unwrap_or_default())
}
