//! A program, or a part of one, that lists of actions are tried on.

use std::ops::Range;

use optgym_proto::{Goal, Result, Value};

use crate::search::trial::task::{is_recoverable, measure};
use crate::{Benchmark, CompilerEnv, Env, Query};

#[derive(Clone)]
pub(super) struct Subject {
    pub benchmark: Benchmark,
    pub observation: String,
    pub goal: Goal,
    /// Whether to measure after each action.
    pub is_cheap: bool,
    /// The figure that its gains count as a share of: the baseline of the whole program.
    pub scale: f64,
    /// Its state, and the cost there.
    pub actions: Vec<Value>,
    pub cost: f64,
}

impl Subject {
    /// The costs on the way through `phrase`, each with the number of actions that led to it. The list ends where an
    /// action fails.
    fn costs(&self, env: &mut CompilerEnv, phrase: &[Value]) -> Result<Vec<(usize, f64)>> {
        let (mut costs, mut has_moved) = (Vec::new(), phrase.is_empty());
        let mut walk = || {
            env.reset_to(&self.benchmark)?;
            env.apply(&self.actions, &Query::default())?;
            for taken in phrase.len().min(1)..=phrase.len() {
                has_moved |=
                    env.apply(&phrase[taken.saturating_sub(1)..taken], &Query::default())?.had_effect;
                if (self.is_cheap || taken == phrase.len()) && std::mem::take(&mut has_moved) {
                    costs.push((taken, self.goal.gain(measure(env, &self.observation)?, 0.0)));
                }
            }
            Ok(())
        };
        match walk() {
            Err(error) if !is_recoverable(&error) && !is_refusal(&error) => Err(error),
            _ => Ok(costs),
        }
    }

    /// The least cost on the way through `phrase`, and how many actions first reach it.
    pub fn best_along(&self, env: &mut CompilerEnv, phrase: &[Value]) -> Result<(usize, f64)> {
        let costs = self.costs(env, phrase)?.into_iter();
        Ok(costs.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((0, f64::INFINITY)))
    }

    /// The stretches of `actions` that each lead to a new least cost.
    pub fn gains_along(&self, env: &mut CompilerEnv, actions: &[Value]) -> Result<Vec<Range<usize>>> {
        let (mut least, mut start, mut stretches) = (self.cost, 0, Vec::new());
        for (end, cost) in (Self { is_cheap: true, ..self.clone() }).costs(env, actions)? {
            if cost < least {
                stretches.push(start..end);
                (least, start) = (cost, end);
            }
        }
        Ok(stretches)
    }

    /// The same subject, measured after these actions from a reset. `None` if that fails.
    pub fn at(&self, env: &mut CompilerEnv, actions: &[Value]) -> Result<Option<Self>> {
        let moved = Self { actions: actions.to_vec(), ..self.clone() };
        let (_, cost) = moved.best_along(env, &[])?;
        Ok(cost.is_finite().then_some(Self { cost, ..moved }))
    }
}

/// A part may not load by itself.
fn is_refusal(error: &optgym_proto::Error) -> bool {
    error.kind() == optgym_proto::ErrorKind::InvalidBenchmark
}
