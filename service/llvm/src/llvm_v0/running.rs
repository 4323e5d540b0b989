//! The observations of `llvm-v0` that build and run the program.

use std::sync::Arc;

use optgym_proto::{
    Baseline, ErrorKind, Formula, Goal, Objective, ObservationSpace, Range, Result, RewardSpace, Space,
    Value, Verdict,
};
use optgym_runtime::execution::{Comparison, Executable, Timing, is_native};

use super::observations::Observations;
use super::session::Session;
use crate::codegen::programs::Programs;
use crate::codegen::size;
use crate::engine::cursor::Cursor;

/// `None` where the benchmark is not a program that can be built or run.
fn if_supported<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        other => other.map(Some),
    }
}

/// A benchmark that is no program has no run time, as in CompilerGym. Code for another machine is an error.
fn measured<T: Into<Value>>(session: &Session, result: Result<T>) -> Result<Value> {
    if !is_native(&session.cursor.input.triple, &session.llvm.engine.hello.triple) {
        return result.map(Into::into);
    }
    Ok(if_supported(result)?.map_or(Value::None, Into::into))
}

/// The text size of the linked program, or of the object where there is no program.
pub(super) fn text_size(programs: &Programs, cursor: &mut Cursor) -> Result<Value> {
    // Whether a benchmark's own commands may build it is up to each service, and the cache is shared.
    let may_build = programs.is_permitted(cursor);
    cursor.cached(
        if may_build { "text size" } else { "object text size, unlinked" },
        |cursor| match may_build.then(|| if_supported(programs.executable(cursor))).transpose()?.flatten() {
            Some(executable) => size::text_size(&cursor.engine, &executable.bytes()?).map(Value::from),
            None => size::object_text_size(cursor),
        },
    )
}

impl Session {
    fn compare_with_o3(&mut self) -> Result<Comparison> {
        self.timing.clone().compare(&*self.timed("")?, &*self.timed("O3")?)
    }

    fn timed(&mut self, level: &str) -> Result<Arc<Executable>> {
        let offset = self.code_offset;
        self.with_code(level, |programs, cursor| programs.shifted(cursor, offset))
    }
}

pub(super) fn register(all: &mut Observations) {
    let answer = |name| ObservationSpace::new(name, Space::Bool(Range::ANY), false).platform_dependent();
    for (name, build) in
        [("IsBuildable", Programs::executable as fn(&_, &mut _) -> _), ("IsRunnable", Programs::runnable)]
    {
        all.add(answer(name), move |session| match session.with_code("O0", build) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
            built => Ok(if_supported(built)?.is_some()),
        });
    }
    all.add(Timing::samples_space("Buildtime"), |session| {
        let builds = (0..session.timing.builds).map(|_| session.with_code("", Programs::time_build));
        Ok(if_supported(builds.collect::<Result<Vec<_>>>())?.map_or(Value::None, Value::from))
    });
    all.add(Verdict::observation_space("Validation"), Session::validate);

    for level in ["", "O0", "O3"] {
        all.add(Timing::samples_space(&format!("Runtime{level}")), move |session| {
            let samples = session.timed(level).and_then(|program| session.timing.sample(&program));
            measured(session, samples)
        });
        let counted = ObservationSpace::new(format!("ExecutedInstructions{level}"), Space::COUNT, 0);
        all.add(counted.nondeterministic().platform_dependent(), move |session| {
            let count =
                session.with_code(level, Programs::runnable).and_then(|program| program.count_instructions());
            measured(session, count)
        });
    }
    all.add(Timing::comparison_space("RuntimeComparisonO3"), |session| {
        let comparison = session.compare_with_o3();
        measured(session, comparison)
    });
    let ratio = ObservationSpace::new("RuntimeRatioO3", Space::Double(Range::at_least(0.0)), 0.0);
    all.add(ratio.nondeterministic().platform_dependent(), |session| {
        let ratio = session.compare_with_o3().map(|comparison| comparison.ratio);
        measured(session, ratio)
    });

    let description = all.description_mut();
    description.roles.validation = Some("Validation".into());
    description.rewards.push(RewardSpace::new("RuntimeRatioO3", "RuntimeRatioO3", Formula::Gain));
    for cost in ["Runtime", "ExecutedInstructions"] {
        let (initial, o3) = (format!("{cost}O0"), format!("{cost}O3"));
        for (suffix, formula) in
            [("", Formula::Gain), ("Norm", Formula::Normalized), ("O3", Formula::GainRatio(o3.clone()))]
        {
            description
                .rewards
                .push(RewardSpace::new(format!("{cost}{suffix}"), cost, formula).with_initial(&initial));
        }
        let baseline = Baseline::new("-O3", o3, vec!["-O3".into()]);
        description.objectives.push(Objective::new(cost, Goal::Minimize).with_baseline(baseline));
    }
}
