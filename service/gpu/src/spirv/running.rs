//! Running a state's shaders: whether they still give the original's results, and how long they take.

use std::collections::BTreeSet;
use std::sync::Arc;

use optgym_proto::{Digest, Error, ErrorKind, Result, Verdict};
use optgym_runtime::execution::Timing;

use super::Spirv;
use super::binary::{Shader, words};
use super::input::Input;
use super::iterations::{self, MOST_ON_LAVAPIPE, Then};
use super::launch::label;
use super::plan::Plan;
use super::reflect::Interface;
use super::vulkan::{Failure, Ready, Reply, Submission, Workload};
use crate::kernel::{Argument, Number, Outcome};

/// The most numbers that the observation `outputs` holds.
const MAX_SHOWN: usize = 1 << 22;

/// What the original shaders leave in each of the plan's views. `None` where that varies from run to run.
pub(super) struct Reference {
    results: Vec<Option<Vec<u8>>>,
    /// Why equal results would not show that the shaders are right.
    doubt: Option<String>,
}

/// Some shaders in the place of a benchmark's own.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub spirv: &'a Spirv,
    pub input: &'a Input,
    pub shaders: &'a [Shader],
}

fn require<T>(reply: Reply<T>) -> Result<T> {
    reply.map_err(|Failure { outcome, detail }| {
        outcome.require_pass(&detail).expect_err("a failure is no pass")
    })
}

/// How `actual` departs from what the manifest expects, or, unless that is all of it, from what the original gave.
fn difference(argument: &Argument, original: Option<&[u8]>, actual: &[u8]) -> Option<String> {
    let Some(expected) = &argument.expected else { return argument.difference(original?, actual) };
    let Some(difference) = argument.difference(expected, actual) else {
        return argument.difference(original.filter(|_| !argument.is_specified())?, actual);
    };
    let is_inherited = original.is_some_and(|original| argument.difference(expected, original).is_some());
    Some(if is_inherited { format!("the original is wrong too: {difference}") } else { difference })
}

impl Candidate<'_> {
    fn key(self) -> Digest {
        self.shaders.iter().fold(self.input.digest, |key, shader| key.then(shader.digest))
    }

    fn plan(self) -> Result<Arc<Plan>> {
        self.spirv.permissions.need_programs("running shaders")?;
        self.spirv.plans.get_or_try(self.input.digest, || {
            let unrunnable =
                |error: Error| error.with_kind(ErrorKind::Unsupported).context("it cannot be run");
            let plan = Arc::new(self.input.plan().map_err(unrunnable)?);
            Ok((plan.clone(), plan.weight()))
        })
    }

    /// What would make it unsafe to hand these shaders to a driver, or to their host.
    fn incompatibility(self, plan: &Plan) -> Result<Option<Failure>> {
        if let Some(fault) = self.spirv.first_fault(self.input, self.shaders)? {
            return Ok(Some(Failure::new(Outcome::BuildFailure, fault.to_string())));
        }
        let interfaces: Vec<_> = self.shaders.iter().map(Interface::of).collect();
        let changed = plan.workload.dispatches.iter().find_map(|dispatch| {
            let Interface { entries, bindings, .. } = &interfaces[dispatch.shader];
            let supplied = |slot| dispatch.bindings.iter().find(|bound| (bound.set, bound.binding) == slot);
            let mut new = bindings
                .iter()
                .filter(|&(&slot, now)| supplied(slot).map(|b| b.descriptor) != now.descriptor);
            let what = match new.next() {
                Some((&slot, _)) => label(slot),
                None if entries.get(&dispatch.entry) != Some(&dispatch.local) => "the entry point".into(),
                None if self.input.module().is_some() && bindings.len() < dispatch.bindings.len() => {
                    "the bindings".into()
                }
                None => return None,
            };
            Some(format!("{what} of {} changed", self.input.names[dispatch.shader]))
        });
        Ok(changed.map(|detail| Failure::new(Outcome::LaunchFailure, detail)))
    }

    fn on_device<T>(self, workload: &Workload, act: impl Fn(&mut Ready<'_>) -> Reply<T>) -> Result<Reply<T>> {
        let Self { spirv, input, shaders } = self;
        let own_limit = input.spec.as_ref().and_then(|spec| spec.timeout());
        let run_timeout =
            own_limit.map_or(spirv.run_timeout, |own| own.min(optgym_runtime::limits::get().requested_time));
        let build_timeout = spirv.tools.timeout;
        spirv.device.with(&Submission { key: self.key(), workload, shaders, build_timeout, run_timeout }, act)
    }

    /// Whether the device itself ends loops, so that a shader can be run before they are counted.
    fn cuts_loops_short(self) -> Result<bool> {
        Ok(self.spirv.max_iterations >= MOST_ON_LAVAPIPE
            && iterations::is_lavapipe(&self.spirv.device.name()?))
    }

    /// Runs copies of the shaders that count their loops' iterations. Fails if a work item has too many.
    fn loops_end(self, plan: &Plan) -> Result<Reply<()>> {
        let Self { spirv, input, shaders } = self;
        if !shaders.iter().any(iterations::has_loops) {
            return Ok(Ok(()));
        }
        let (most, why) = match self.cuts_loops_short()? {
            true => (MOST_ON_LAVAPIPE, "and lavapipe cuts such loops short"),
            false => (spirv.max_iterations, "the most that the option max_iterations allows"),
        };
        let (workload, binding) = iterations::with_report(&plan.workload);
        let counting = |shader: &Shader| {
            let returning = iterations::with_counter(shader, binding, most, Then::Return)?;
            if spirv.fault(input, &returning)?.is_none() {
                return Ok(returning);
            }
            let counted = iterations::with_counter(shader, binding, most, Then::GoOn)?;
            spirv.fault(input, &counted)?.map_or(Ok(counted), |fault| {
                Err(fault.with_kind(ErrorKind::Unsupported).context("its loops cannot be counted"))
            })
        };
        let shaders = shaders.iter().map(counting).collect::<Result<Vec<_>>>()?;
        let memory = Candidate { spirv, input, shaders: &shaders }
            .on_device(&workload, |workload| workload.fetch())?;
        Ok(memory.and_then(|memory| match memory.last().and_then(|report| words(report).next()) {
            Some(0) => Ok(()),
            _ => Err(Failure::new(Outcome::Timeout, format!("a work item loops over {most} times, {why}"))),
        }))
    }

    /// Fails if the loops of a run that has ended did so only because the device cut them short.
    fn loops_ended(self, plan: &Plan) -> Result<Reply<()>> {
        if self.cuts_loops_short()? { self.loops_end(plan) } else { Ok(Ok(())) }
    }

    /// What a run leaves in each view.
    fn results(self, plan: &Plan) -> Result<Reply<Vec<Vec<u8>>>> {
        if let Some(incompatibility) = self.incompatibility(plan)? {
            return Ok(Err(incompatibility));
        } else if !self.cuts_loops_short()?
            && let Err(endless) = self.loops_end(plan)?
        {
            return Ok(Err(endless));
        }
        let memory =
            self.on_device(&plan.workload, |workload| workload.run().and_then(|_| workload.fetch()))?;
        Ok(memory.map(|memory| plan.views.iter().map(|view| view.read(&memory)).collect()))
    }

    fn reference(self, plan: &Plan) -> Result<Arc<Reference>> {
        self.spirv.references.get_or_try(self.input.digest, || {
            let original = Self { shaders: &self.input.shaders, ..self };
            let unrunnable = |Failure { outcome, detail }| {
                Error::unsupported(format!("the original cannot be run: {outcome}: {detail}"))
            };
            let run = || original.results(plan)?.map_err(unrunnable);
            let (first, second) = (run()?, run()?);
            original.loops_ended(plan)?.map_err(unrunnable)?;
            let mut reference = Reference { results: Vec::new(), doubt: None };
            let mut idle: BTreeSet<_> = plan.owners.iter().collect();
            for ((view, first), second) in plan.views.iter().zip(first).zip(second) {
                let argument = &view.argument;
                if argument.expected.is_some() || argument.data != first {
                    idle.remove(&view.owner);
                }
                let varies = argument.difference(&first, &second);
                reference.results.push(varies.is_none().then_some(first));
                if let Some(how) = varies.filter(|_| !argument.is_specified()) {
                    reference.doubt = Some(format!("the original's results vary from run to run: {how}"));
                }
            }
            if let Some(owner) = idle.first() {
                reference.doubt =
                    Some(format!("{owner} changes nothing with this data; give it other data in a manifest"));
            }
            Ok((Arc::new(reference), plan.weight()))
        })
    }

    /// Runs it, and compares its results with the manifest's or else the original's.
    pub fn check(self) -> Result<Reply<()>> {
        let plan = self.plan()?;
        let results = match self.results(&plan)? {
            Ok(results) => results,
            Err(failure) => return Ok(Err(failure)),
        };
        let reference = match self.reference(&plan) {
            Ok(reference) => reference,
            Err(error) => return self.loops_ended(&plan)?.map_or_else(|own| Ok(Err(own)), |()| Err(error)),
        };
        let mut views = plan.views.iter().zip(&reference.results).zip(results);
        let wrong = views
            .find_map(|((view, original), actual)| difference(&view.argument, original.as_deref(), &actual));
        if let Some(detail) = wrong {
            return Ok(Err(Failure::new(Outcome::WrongOutput, detail)));
        }
        Ok(self.loops_ended(&plan)?.inspect(|()| self.spirv.passed.insert(self.key(), (), 0)))
    }

    pub fn validate(self) -> Result<Verdict> {
        use ErrorKind::{PermissionDenied, ToolMissing, Unsupported};
        let doubt = match self.plan().and_then(|plan| self.reference(&plan)) {
            Ok(reference) => reference.doubt.clone(),
            Err(error) if [Unsupported, ToolMissing, PermissionDenied].contains(&error.kind()) => {
                let fault = self.spirv.first_fault(self.input, self.shaders)?;
                let invalid = |fault: Error| Outcome::BuildFailure.verdict(&fault.to_string());
                return Ok(fault.map_or(Verdict::NotRun(error.to_string()), invalid));
            }
            Err(error) => return Err(error),
        };
        Ok(match self.check()? {
            Ok(()) => doubt.map_or(Verdict::Passed, Verdict::NotRun),
            // Here an endless loop hides the wrong output, until a later pass folds it away. `reduce` takes two
            // failures that start alike for one, and so can drop that pass.
            Err(Failure { outcome: outcome @ (Outcome::WrongOutput | Outcome::Timeout), detail })
                if !self.cuts_loops_short()? =>
            {
                Verdict::Failed(format!("the run is not right ({outcome}): {detail}"))
            }
            Err(Failure { outcome, detail }) => outcome.verdict(&detail),
        })
    }

    /// The seconds of each sample. A wrong result is an error.
    pub fn time(self, timing: &Timing) -> Result<Vec<f64>> {
        if self.spirv.passed.get(&self.key()).is_none() {
            require(self.check()?)?;
        }
        let runs =
            |workload: &mut Ready<'_>| (0..timing.warmups + timing.samples).map(|_| workload.run()).collect();
        let mut seconds: Vec<f64> = require(self.on_device(&self.plan()?.workload, runs)?)?;
        Ok(seconds.split_off(timing.warmups))
    }

    /// The numbers in each view after a run, by name. One that JSON cannot hold is a string.
    pub fn outputs(self) -> Result<serde_json::Value> {
        let plan = self.plan()?;
        let count: usize =
            plan.views.iter().map(|view| view.argument.data.len() / view.argument.ty.element.bytes()).sum();
        if count > MAX_SHOWN {
            return Err(Error::unsupported(format!(
                "there are {count} numbers, and at most {MAX_SHOWN} are shown"
            )));
        }
        let shown = plan.views.iter().zip(require(self.results(&plan)?)?).map(|(view, bytes)| {
            let element = view.argument.ty.element;
            let numbers = bytes.chunks_exact(element.bytes()).map(|bytes| match element.read(bytes) {
                Number::Float(x) if !x.is_finite() => x.to_string().into(),
                number => serde_json::json!(number),
            });
            (view.argument.name.clone(), numbers.collect::<serde_json::Value>())
        });
        Ok(shown.collect())
    }
}
