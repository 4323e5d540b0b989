//! One slot: an environment, and what happens when its episodes end.

use std::sync::Arc;

use optgym_service::catch_panic;

use crate::wrappers::Cycle;
use crate::{Benchmark, Env, Error, Query, Result, Step, Value};

/// What follows the end of a slot's episode. These are Gymnasium's three modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Autoreset {
    /// The slot's next step ignores its action, resets, and earns nothing.
    #[default]
    NextStep,
    /// The step that ends the episode also resets. It gives the new episode's observations, and the old one's
    /// are in [`Outcome::final_step`].
    SameStep,
    /// The slot refuses steps until it is reset.
    Disabled,
}

/// What a slot is to do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Order {
    /// Take this action, given by its position or its name.
    Step(Value),
    /// Start an episode on this benchmark, or else on the next of the cycle, or else on the last one.
    Reset(Option<Benchmark>),
}

impl Order {
    /// An order to take an action.
    pub fn step(action: impl Into<Value>) -> Self {
        Self::Step(action.into())
    }
}

/// What came of an [`Order`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The slot that carried it out.
    pub slot: usize,
    /// The step. That of a reset has only observations, and that of a failure repeats the slot's last ones.
    pub step: Step,
    /// The benchmark, if an episode has just started.
    pub started: Option<Benchmark>,
    /// Under [`Autoreset::SameStep`], the step that ended an episode, with its own observations.
    pub final_step: Option<Step>,
    /// Why the step or the reset failed. A slot that could not start its next episode tries again at its next
    /// step, unless autoreset is disabled.
    pub error: Option<Error>,
}

#[derive(Default)]
pub(super) struct Rules {
    pub autoreset: Autoreset,
    pub truncate_on_error: bool,
    pub query: Query,
}

pub(super) struct Slot {
    pub env: Box<dyn Env>,
    pub index: usize,
    cycle: Option<Cycle>,
    rules: Arc<Rules>,
    needs_reset: bool,
    was_over_at_reset: bool,
    /// The observations that were last given out: the environment's own, and the query's.
    seen: (Value, Vec<Value>),
}

impl Slot {
    pub(super) fn new(index: usize, env: Box<dyn Env>, cycle: Option<Cycle>, rules: Arc<Rules>) -> Self {
        let seen = (Value::None, vec![Value::None; rules.query.observations.len()]);
        Self { env, index, cycle, rules, needs_reset: false, was_over_at_reset: false, seen }
    }

    pub(super) fn shuffle(&mut self, seed: u64) {
        if let Some(cycle) = &mut self.cycle {
            cycle.shuffle(seed);
        }
    }

    pub(super) fn carry_out(&mut self, order: Order) -> Outcome {
        let mut outcome = Outcome { slot: self.index, ..Outcome::default() };
        outcome.step.rewards = vec![0.0; self.rules.query.rewards.len()];
        let result = catch_panic("the environment", || match order {
            Order::Reset(benchmark) => self.reset(benchmark, &mut outcome),
            Order::Step(action) if !self.needs_reset => self.step(action, &mut outcome),
            Order::Step(_) if self.rules.autoreset == Autoreset::Disabled => {
                Err(Error::invalid("the episode has ended, and autoreset is disabled: reset this slot"))
            }
            Order::Step(_) => self.reset(None, &mut outcome),
        });
        outcome.error = result.err();
        (outcome.step.observation, outcome.step.observations) = self.seen.clone();
        outcome
    }

    fn step(&mut self, action: Value, outcome: &mut Outcome) -> Result<()> {
        let action = (!self.was_over_at_reset || !self.env.base().is_over()).then_some(action);
        let stepped = self.env.step_with(action, &self.rules.query).map(|mut step| {
            self.seen = (std::mem::take(&mut step.observation), std::mem::take(&mut step.observations));
            outcome.step = step;
        });
        outcome.step.truncated |= stepped.is_err() && self.rules.truncate_on_error;
        self.needs_reset = outcome.step.terminated || outcome.step.truncated;
        if self.needs_reset && self.rules.autoreset == Autoreset::SameStep {
            let (observation, observations) = self.seen.clone();
            outcome.final_step = Some(Step { observation, observations, ..outcome.step.clone() });
            return stepped.and(self.reset(None, outcome));
        }
        stepped
    }

    fn reset(&mut self, benchmark: Option<Benchmark>, outcome: &mut Outcome) -> Result<()> {
        // If a benchmark that the caller chose will not start, the old episode goes on.
        self.needs_reset |= benchmark.is_none();
        let benchmark = benchmark.map(Ok).or_else(|| self.cycle.as_mut().map(Cycle::advance)).transpose()?;
        let observation = self.env.start(benchmark)?;
        (self.needs_reset, self.was_over_at_reset) = (true, self.env.base().is_over());
        let asked = self.rules.query.observations.iter().map(|name| self.env.observe(name));
        self.seen = (observation, asked.collect::<Result<_>>()?);
        self.needs_reset = false;
        outcome.started = self.env.base().benchmark().cloned();
        Ok(())
    }
}
