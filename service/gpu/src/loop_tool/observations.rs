//! What can be seen of a schedule, and the reward and the objective that rest on that.

use std::sync::LazyLock;

use ndarray::Array2;
use optgym_proto::{
    Baseline, Bounds, Formula, Goal, Objective, ObservationSpace, Range, RewardSpace, Sequence, Space,
    Verdict,
};
use optgym_runtime::Observations;

use super::nest::Nest;
use super::schedule::{ACTIONS, Loop, MAX_LOOPS};
use super::{MAX_ELEMENTS, Session, c, ptx};

pub(super) static OBSERVATIONS: LazyLock<Observations<Session>> = LazyLock::new(all);

fn all() -> Observations<Session> {
    let text = |name| ObservationSpace::new(name, Space::TEXT, "");
    let rate = |name| {
        let space = ObservationSpace::new(name, Space::Double(Range::at_least(0.0)), 0.0);
        space.nondeterministic().platform_dependent()
    };
    let most = MAX_ELEMENTS as i64;
    let state =
        ObservationSpace::new("action_state", Space::IntBox(Bounds::uniform(&[3], 0, most)), vec![0_i64; 3]);
    let rows = Sequence { length: Range::new(0, MAX_LOOPS as i64), element: Range::new(0, most) };
    let loops =
        ObservationSpace::new("loops", Space::IntSequence(rows), Array2::<i64>::zeros((0, 3)).into_dyn());

    let mut all = Observations::<Session>::default();
    all.add(rate("flops"), |Session { runner, target, schedule }| runner.gigaflops(*target, schedule));
    all.add(text("loop_tree"), |session| Ok(session.schedule.to_string()));
    all.add(state, |Session { schedule, .. }| {
        let Loop { size, tail, .. } = schedule.loops[schedule.cursor];
        Ok(vec![schedule.cursor as i64, size as i64, tail as i64])
    });
    all.add(loops, |session| {
        let row = |&Loop { size, tail, threaded }| [size as i64, tail as i64, threaded.into()];
        Ok(Array2::from(Vec::from_iter(session.schedule.loops.iter().map(row))).into_dyn())
    });
    all.add(text("mode"), |session| Ok(if session.schedule.selecting { "select" } else { "size" }));
    all.add(text("c").platform_dependent(), |session| {
        Ok(c::generate(&Nest::new(&session.schedule, session.runner.threads)))
    });
    all.add(text("ptx"), |session| Ok(ptx::generate(&Nest::new(&session.schedule, usize::MAX))));
    all.add(text("device").platform_dependent(), |session| session.runner.device(session.target));
    all.add(rate("reference_flops"), |Session { runner, target, schedule }| {
        runner.reference_gigaflops(*target, schedule.covers(0))
    });
    all.add(Verdict::observation_space("validation"), |Session { runner, target, schedule }| {
        runner.validate(*target, schedule)
    });
    all.add_action_descriptions(|_| {
        Ok(ACTIONS.map(|(name, action)| (name.into(), action.description().into())).into())
    });

    let description = all.description_mut();
    description.rewards.push(RewardSpace::new("flops", "flops", Formula::Gain).maximize());
    let reference = Baseline::new("reference", "reference_flops", Vec::new());
    description.objectives.push(Objective::new("flops", Goal::Maximize).with_baseline(reference));
    description.roles.validation = Some("validation".into());
    description.roles.outputs = ["c", "ptx"].map(|name| (name.into(), name.into())).into();
    all
}
