//! What can be seen of a schedule, and the rewards and objectives that rest on that.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ndarray::ArrayD;
use optgym_proto::{
    Baseline, Bounds, Formula, Goal, Objective, ObservationSpace, Range, Result, RewardSpace, Space, Value,
    Verdict,
};
use optgym_runtime::Observations;
use optgym_runtime::execution::{Comparison, Timing};

use crate::build;
use crate::schedule::{ACTIONS, MAX_LOOPS, Schedule};
use crate::session::Session;

/// The operands that have an access matrix, and the dimensions of each.
const OPERANDS: usize = 4;
const RANK: usize = 6;
const LARGEST: i64 = 1 << 36;

type Feature = (&'static str, &'static [usize], fn(&Schedule) -> Vec<i64>);

/// Each is cut or padded with zeros to its shape.
const FEATURES: [Feature; 12] = [
    ("bounds", &[MAX_LOOPS], |it| it.operation().bounds.clone()),
    ("tile", &[MAX_LOOPS], |it| it.nest().tile()),
    ("iterator_kinds", &[MAX_LOOPS], |it| {
        it.operation().is_reduction.iter().map(|&is| 1 + i64::from(is)).collect()
    }),
    ("order", &[MAX_LOOPS], |it| it.nest().order.iter().map(|&counter| counter as i64).collect()),
    ("access_matrices", &[OPERANDS, RANK, MAX_LOOPS], access_matrices),
    ("inputs", &[1], |it| vec![it.operation().inputs as i64]),
    ("arithmetic", &[1], |it| vec![it.operation().arithmetic as i64]),
    ("operations_left", &[1], |it| vec![it.cursor as i64]),
    ("tilings", &[1], |it| vec![it.nest().depth() as i64]),
    ("is_fused", &[1], |it| vec![it.nest().host.is_some().into()]),
    ("is_parallel", &[1], |it| vec![it.nests[it.nest().host.unwrap_or(it.cursor)].is_parallel().into()]),
    ("is_vectorized", &[1], |it| vec![it.nest().is_vectorized.into()]),
];

fn access_matrices(schedule: &Schedule) -> Vec<i64> {
    let mut factors = [[[0; MAX_LOOPS]; RANK]; OPERANDS];
    for (matrix, operand) in factors.iter_mut().zip(&schedule.operation().operands) {
        for (row, subscript) in matrix.iter_mut().zip(&operand.subscripts) {
            subscript
                .iter()
                .filter(|term| term.0 < MAX_LOOPS)
                .for_each(|&(counter, factor)| row[counter] = factor);
        }
    }
    factors.as_flattened().as_flattened().to_vec()
}

fn feature((_, shape, values): &Feature, schedule: &Schedule) -> ArrayD<i64> {
    let mut values = values(schedule).into_iter();
    ArrayD::from_shape_simple_fn(*shape, || values.next().unwrap_or(0))
}

pub(crate) static OBSERVATIONS: LazyLock<Observations<Session>> = LazyLock::new(|| {
    let mut all = Observations::default();
    add_static(&mut all);
    add_measured(&mut all);

    let description = all.description_mut();
    let speedup =
        |name| RewardSpace::new(name, "gflops", Formula::SizeRatio("gflops_unscheduled".into())).maximize();
    description.rewards = vec![
        speedup("speedup"),
        speedup("final_speedup").only_at_end(),
        RewardSpace::new("gflops", "gflops", Formula::Gain).maximize(),
        RewardSpace::new("runtime", "Runtime", Formula::Gain),
    ];
    let unscheduled = |observation| Baseline::new("unscheduled", observation, Vec::new());
    description.objectives = vec![
        Objective::new("gflops", Goal::Maximize).with_baseline(unscheduled("gflops_unscheduled")),
        Objective::new("Runtime", Goal::Minimize).with_baseline(unscheduled("RuntimeUnscheduled")),
    ];
    let roles = &mut description.roles;
    (roles.mask, roles.validation) = (Some("action_mask".into()), Some("validation".into()));
    roles.reproduction = Some("Commands".into());
    roles.outputs =
        [("mlir", "Module"), ("o", "Object"), ("h", "Header")].map(|(a, b)| (a.into(), b.into())).into();
    all
});

fn add_static(all: &mut Observations<Session>) {
    let text = |name| ObservationSpace::new(name, Space::TEXT, "");
    let counts = |shape: &[usize], most| Space::IntBox(Bounds::uniform(shape, 0, most));
    let vector =
        |name, length, most| ObservationSpace::new(name, counts(&[length], most), vec![0_i64; length]);

    let length = FEATURES.iter().map(|(_, shape, _)| shape.iter().product::<usize>()).sum();
    all.add(vector("features", length, LARGEST), |session| {
        Ok(Vec::from_iter(FEATURES.iter().flat_map(|each| feature(each, &session.schedule))))
    });
    let spaces = FEATURES.map(|(name, shape, _)| (name.to_owned(), counts(shape, LARGEST)));
    let zeros = Value::dict(FEATURES.map(|(name, shape, _)| (name, ArrayD::<i64>::zeros(shape).into())));
    all.add(ObservationSpace::new("features_dict", Space::Dict(spaces.into()), zeros), |session| {
        Ok(Value::dict(FEATURES.map(|each| (each.0, feature(&each, &session.schedule).into()))))
    });
    all.add(vector("action_mask", ACTIONS.len(), 1), |session| {
        Ok(Vec::from_iter(ACTIONS.iter().map(|&action| i64::from(session.schedule.allows(action)))))
    });
    all.add(text("Ir"), |Session { mlir, schedule, .. }| mlir.runner.builder.ir(schedule));
    all.add(text("Schedule"), |Session { mlir, schedule, .. }| Ok(mlir.runner.builder.script(schedule)));
    all.add(text("Module").platform_dependent(), |Session { mlir, schedule, .. }| {
        Ok(mlir.runner.builder.replayable(schedule))
    });
    all.add(text("Commands").platform_dependent(), |Session { mlir, schedule, .. }| {
        mlir.runner.builder.commands(schedule)
    });
    all.add(text("Header"), |session| Ok(build::header(&session.schedule)));
    all.add(
        ObservationSpace::new("Object", Space::BYTES, Vec::<u8>::new()).platform_dependent(),
        |session| Ok(session.mlir.runner.builder.object(&session.schedule)?.to_vec()),
    );
    all.add(ObservationSpace::new("flop_count", Space::COUNT, 0_i64), |session| {
        Ok(session.schedule.payload.flops() as i64)
    });
    all.add(
        ObservationSpace::new("IsRunnable", Space::Bool(Range::ANY), false).platform_dependent(),
        |session| Ok(session.mlir.runner.permissions.need_programs("").is_ok()),
    );
    all.add_action_descriptions(|_| {
        Ok(BTreeMap::from_iter(ACTIONS.iter().map(|action| (action.to_string(), action.description()))))
    });
}

fn add_measured(all: &mut Observations<Session>) {
    let own: fn(&Session) -> Schedule = |session| session.schedule.clone();
    let unscheduled: fn(&Session) -> Schedule = |session| Schedule::new(session.schedule.payload.clone());
    for (rate, time, pick) in
        [("gflops", "Runtime", own), ("gflops_unscheduled", "RuntimeUnscheduled", unscheduled)]
    {
        let space = ObservationSpace::new(rate, Space::Double(Range::at_least(0.0)), 0.0);
        all.add(space.nondeterministic().platform_dependent(), move |session| {
            Ok(session.schedule.payload.flops() / session.mlir.runner.seconds(&pick(session))? / 1e9)
        });
        all.add(Timing::samples_space(time), move |session| {
            let (Timing { warmups, samples, .. }, schedule) = (session.timing, pick(session));
            let times: Result<Vec<_>> =
                (0..warmups + samples).map(|_| session.mlir.runner.seconds(&schedule)).collect();
            Ok(times?.split_off(warmups))
        });
    }
    all.add(Timing::comparison_space("RuntimeComparison"), move |session| {
        let (runner, baseline) = (&session.mlir.runner, unscheduled(session));
        Comparison::interleave(
            session.timing.pairs,
            || runner.seconds(&session.schedule),
            || runner.seconds(&baseline),
        )
    });
    all.add(Verdict::observation_space("validation"), |session| {
        session.mlir.runner.validate(&session.schedule)
    });
}
