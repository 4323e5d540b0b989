//! The vector environment.

use std::sync::Mutex;

use numpy::IntoPyArray;
use optgym::vector::{Autoreset, Order, Outcome};
use optgym::{Env as _, Error, VecEnv};
use optgym_service::process::interrupt;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::benchmarks::{Benchmark, Member, cycle};
use crate::calls::{Detached, blocking, claim, raise};
use crate::convert::{self, Object};
use crate::env::Env;
use crate::extension::extensions_of;

#[pyclass(frozen, module = "optgym._native")]
pub struct Vector {
    envs: Detached<Mutex<VecEnv>>,
    /// As for one environment.
    several: Vec<String>,
}

#[pymethods]
impl Vector {
    #[new]
    fn new(
        py: Python<'_>,
        template: &Env,
        count: usize,
        members: Vec<Member>,
        autoreset: &str,
        jobs: Option<usize>,
    ) -> PyResult<Self> {
        let autoreset = match autoreset {
            "NextStep" => Autoreset::NextStep,
            "SameStep" => Autoreset::SameStep,
            "Disabled" => Autoreset::Disabled,
            other => return Err(raise(Error::invalid(format!("unknown autoreset mode {other:?}")))),
        };
        let template = &mut *claim(&template.0)?;
        let (env, several) = (&mut template.env, &template.several);
        let envs = blocking(py, || {
            let mut builder = VecEnv::copies(env.fork()?, count).autoreset(autoreset).truncate_on_error();
            if !members.is_empty() {
                builder = builder.dealing(cycle(members)?);
            }
            jobs.into_iter().fold(builder, |builder, jobs| builder.jobs(jobs)).query(several.clone()).build()
        })?;
        Ok(Self { envs: Detached::new(Mutex::new(envs)), several: several.observations.clone() })
    }

    fn pending(&self) -> PyResult<usize> {
        Ok(claim(&self.envs)?.pending())
    }

    fn shuffle(&self, seed: u64) -> PyResult<()> {
        claim(&self.envs)?.shuffle(seed).map_err(raise)
    }

    fn send_resets(&self, orders: Vec<(usize, Option<PyRef<'_, Benchmark>>)>) -> PyResult<()> {
        let order = |(slot, benchmark): (_, Option<PyRef<'_, Benchmark>>)| {
            (slot, Order::Reset(benchmark.map(|benchmark| benchmark.0.clone())))
        };
        claim(&self.envs)?.send_batch(orders.into_iter().map(order)).map_err(raise)
    }

    /// With `together`, the outcomes will be received all at once.
    fn send_steps(&self, slots: Vec<usize>, actions: Vec<Object<'_>>, together: bool) -> PyResult<()> {
        let mut envs = claim(&self.envs)?;
        let order = |(&slot, action)| {
            let space = envs.env(slot).map_err(raise)?.action_space();
            let action = convert::action(space, action)?;
            if !space.space.contains(&action) {
                let message = format!("slot {slot}: {} is not in the action space", action.to_json());
                return Err(raise(Error::invalid(message)));
            }
            Ok((slot, Order::Step(action)))
        };
        let orders = slots.iter().zip(&actions).map(order).collect::<PyResult<Vec<_>>>()?;
        if together { envs.send_batch(orders) } else { envs.send(orders) }.map_err(raise)
    }

    /// The columns of `count` outcomes. An interruption loses none: they can be received later.
    fn receive<'py>(&self, py: Python<'py>, count: usize) -> PyResult<Object<'py>> {
        let envs = &mut *claim(&self.envs)?;
        let outcomes = blocking(py, || {
            loop {
                match envs.receive_within(count, interrupt::INTERVAL)? {
                    Some(outcomes) => return Ok(outcomes),
                    None if interrupt::is_asked() => return Err(interrupt::error()),
                    None => {}
                }
            }
        })?;
        let flags = |flag: fn(&Outcome) -> bool| Vec::from_iter(outcomes.iter().map(flag)).into_pyarray(py);
        let slots = Vec::from_iter(outcomes.iter().map(|outcome| outcome.slot as i64)).into_pyarray(py);
        let rewards = Vec::from_iter(outcomes.iter().map(|outcome| outcome.step.reward)).into_pyarray(py);
        let (terminated, truncated) = (flags(|o| o.step.terminated), flags(|o| o.step.truncated));
        let (stepped, no_effect) = (flags(is_plain_step), flags(|o| is_plain_step(o) && !o.step.had_effect));

        let (mut observations, mut events) = (Vec::new(), Vec::new());
        for (row, mut outcome) in outcomes.into_iter().enumerate() {
            observations.push(convert::observation(py, &mut outcome.step, &self.several)?);
            events.extend(self.event(py, outcome)?.map(|info| (row, info)));
        }
        (slots, observations, rewards, terminated, truncated, stepped, no_effect, events)
            .into_bound_py_any(py)
    }

    fn observe<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Vec<Object<'py>>> {
        let envs = &mut *claim(&self.envs)?;
        convert::values(
            py,
            blocking(py, || (0..envs.slots()).map(|slot| envs.env(slot)?.observe(name)).collect())?,
        )
    }

    fn action_masks(&self, py: Python<'_>) -> PyResult<Vec<Option<Vec<bool>>>> {
        let envs = &mut *claim(&self.envs)?;
        blocking(py, || envs.action_masks())
    }

    /// A fork with no wrapper, and the slot's own extensions.
    fn fork(&self, py: Python<'_>, slot: usize) -> PyResult<(Env, Option<Py<PyAny>>)> {
        let envs = &mut *claim(&self.envs)?;
        let env = blocking(py, || envs.env(slot)?.base_mut().fork())?;
        let extensions = extensions_of(py, envs.env(slot).map_err(raise)?);
        Ok((Env::holding(Box::new(env), Default::default()), extensions))
    }

    /// Ends the episodes of the slots that are not busy.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let envs = &mut *claim(&self.envs)?;
        blocking(py, || {
            (0..envs.slots()).try_for_each(|slot| envs.env(slot).map_or(Ok(()), |env| env.close()))
        })
    }
}

/// Whether a single environment's `step` would have given this outcome's info.
fn is_plain_step(outcome: &Outcome) -> bool {
    outcome.started.is_none() && outcome.error.is_none()
}

impl Vector {
    /// The part of an outcome's info that most outcomes lack.
    fn event<'py>(&self, py: Python<'py>, mut outcome: Outcome) -> PyResult<Option<Bound<'py, PyDict>>> {
        let info = match (is_plain_step(&outcome), &mut outcome.step) {
            (true, step) if step.verdict.is_none() && !step.baseline_gains_nothing => return Ok(None),
            (true, step) => convert::info(py, step)?,
            (false, _) => PyDict::new(py),
        };
        if let Some(mut last) = outcome.final_step {
            info.set_item("final_obs", convert::observation(py, &mut last, &self.several)?)?;
            info.set_item("final_info", convert::info(py, &mut last)?)?;
        }
        if let Some(benchmark) = outcome.started {
            info.set_item("benchmark", benchmark.name())?;
        }
        if let Some(error) = outcome.error {
            info.set_item("error", raise(error).into_value(py))?;
        }
        Ok(Some(info))
    }
}
