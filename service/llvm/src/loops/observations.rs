//! The observations of the loop environments, with their rewards and objectives.

use optgym_proto::{
    Bounds, Formula, Goal, Objective, ObservationSpace, Range, Result, RewardSpace, Space, Value, Verdict,
};
use optgym_runtime::Observations;
use optgym_runtime::execution::Timing;

use super::listing::Listing;
use super::session::Session;
use super::{Choice, Flavour, force};
use crate::codegen;
use crate::representations::{counts, inst2vec, programl};

pub(super) fn all(flavour: Flavour) -> Observations<Session> {
    let mut all = Observations::<Session>::default();
    all.add(ObservationSpace::new("ir", Space::TEXT, ""), |session| session.cursor.ir());
    if flavour == Flavour::LoopOpt {
        let mut indices = inst2vec::indices_space();
        indices.name = "Inst2vec".into();
        all.add(indices, |session| inst2vec::indices(&mut session.cursor));
        all.add(counts::autophase_space(), |session| counts::autophase(&mut session.cursor));
        all.add(counts::autophase_dict_space(), |session| counts::autophase_dict(&mut session.cursor));
        all.add(programl::graph_space(), |session| programl::graph(&mut session.cursor));
    } else {
        let space = Space::IntBox(Bounds::uniform(&[3], 0, i64::MAX));
        all.add(ObservationSpace::new("features", space, vec![0_i64; 3]), |session| {
            Ok(session.cursor.summary().features.by_class().map(i64::from).to_vec())
        });
    }
    let number =
        |name| ObservationSpace::new(name, Space::Double(Range::at_least(0.0)), 0.0).platform_dependent();
    all.add(number("runtime").nondeterministic(), runtime);
    all.add(number("size"), |session| {
        Ok(session.env.programs.executable(&mut session.cursor)?.bytes()?.len() as f64)
    });
    all.add(loops_space(), loops);
    all.add(Verdict::observation_space("validation"), |session| {
        session.env.programs.validate(&mut session.cursor)
    });
    let file = |name| ObservationSpace::new(name, Space::BYTES, Vec::<u8>::new());
    all.add(file("bitcode"), |session| session.cursor.bitcode());
    all.add(file("object").platform_dependent(), |session| codegen::object(&mut session.cursor));
    all.add_action_descriptions(|session| {
        let actions = session.env.action_spaces[session.action_space].1.iter();
        Ok(actions.map(|(name, choice)| (name.clone(), describe(*choice))).collect())
    });

    let description = all.description_mut();
    for cost in ["runtime", "size"] {
        description.rewards.push(RewardSpace::new(cost, cost, Formula::Gain));
        description.objectives.push(Objective::new(cost, Goal::Minimize));
    }
    description.roles.validation = Some("validation".into());
    let outputs = [("ll", "ir"), ("bc", "bitcode"), ("o", "object")];
    description.roles.outputs = outputs.map(|(extension, name)| (extension.into(), name.into())).into();
    all
}

fn describe(choice: Choice) -> String {
    let (transform, loops) = match choice {
        Choice::Move(by) => return format!("Selects the {} loop", if by > 0 { "next" } else { "previous" }),
        Choice::All(transform) => (transform, "every innermost loop"),
        Choice::Selected(transform) => (transform, "the selected loop"),
    };
    match transform {
        force::Transform::Unroll(count) => format!("Unrolls {loops} {count} times"),
        force::Transform::Vectorize(width) => format!("Vectorises {loops} with a width of {width}"),
    }
}

fn loops_space() -> ObservationSpace {
    let fields = [
        ("function", Space::TEXT),
        ("depth", Space::COUNT),
        ("trip_count", Space::Int(Range::at_least(-1))),
        ("body_size", Space::COUNT),
        ("selected", Space::Bool(Range::ANY)),
        ("refused", Space::TEXT),
    ];
    let item = Box::new(Space::Dict(fields.map(|(key, space)| (key.to_owned(), space)).into()));
    let space = Space::SpaceSequence { length: Range::at_least(0), item };
    ObservationSpace::new("loops", space, Value::List(Vec::new()))
}

fn loops(session: &mut Session) -> Result<Value> {
    let ir = session.cursor.ir()?;
    let listing = Listing::new(&session.cursor.engine, &ir)?;
    let own = listing.loops.iter().filter(|found| !force::is_remainder(&listing, found));
    let describe = |(position, found)| {
        let refused = force::refusal(&session.cursor.engine, &listing, found, position)?;
        Ok(Value::dict([
            ("function", found.function.into()),
            ("depth", found.depth.into()),
            ("trip_count", found.trip_count.unwrap_or(-1).into()),
            ("body_size", listing.body(found).count().into()),
            ("selected", (position == session.selected).into()),
            ("refused", refused.unwrap_or_default().into()),
        ]))
    };
    own.enumerate().map(describe).collect::<Result<Vec<_>>>().map(Value::List)
}

/// The mean of the middle three of five runs.
fn runtime(session: &mut Session) -> Result<f64> {
    let program = session.env.programs.runnable(&mut session.cursor)?;
    let mut seconds = Timing { samples: 5, ..Timing::default() }.sample(&program)?;
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[1..4].iter().sum::<f64>() / 3.0)
}
