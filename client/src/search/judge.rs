//! Deciding what is best. Strategies only propose: a proposal is replayed from the start, and validated,
//! before it is reported.
//!
//! Validation can cost as much as hundreds of steps, so the search builds on its best unchecked between
//! reviews. If that turns out to be wrong, the action to blame is found and banned, and the search steps back.

use std::sync::Arc;
use std::time::Instant;

use optgym_proto::{Error, ErrorKind, Result, Value, Verdict};

use super::record::saving;
use super::task::{Task, is_bad_luck, measure, obstacles, unscoped};
use super::walker::{Find, Outcome};
use super::{Failure, FailureKind, Search, noise};
use crate::{Env, Query};

/// The shares of the budget at which the best is validated, besides at the end.
const REVIEWS: [f64; 3] = [0.1, 0.4, 0.75];
/// How many actions may be taken out of a wrong candidate before it is given up.
const MAX_REPAIRS: usize = 4;

pub(super) struct Judge<'a> {
    pub env: &'a mut dyn Env,
    pub task: Arc<Task>,
    search: &'a Search,
    started: Instant,
    best: Find,
    /// The best that has been validated, and its verdict. That of the initial state waits until it is needed.
    pub checked: (Find, Option<Verdict>),
    reviews_done: usize,
    banned: Arc<[Value]>,
    excusable: Vec<Value>,
    /// For a noisy objective, an environment in the best state, for candidates to be measured against.
    holder: Option<Box<dyn Env>>,
    /// The seconds, steps and figure of each new best.
    pub curve: Vec<[f64; 3]>,
    steps: u64,
    pub failed_steps: u64,
    pub rejected: u64,
}

impl<'a> Judge<'a> {
    /// Starts with the better of the initial state and the baseline, where actions reach that. An initial state
    /// that has obstacles has an infinite cost, so that any other is better.
    pub fn new(search: &'a Search, env: &'a mut dyn Env, task: Arc<Task>, started: Instant) -> Result<Self> {
        env.start(Some(task.benchmark.clone()))?;
        env.apply(&task.prelude, &Query::default())?;
        let figure =
            if task.prelude.is_empty() { task.initial } else { measure(env, &task.objective.observation)? };
        let is_clear = obstacles(env, &task.hints)?.is_empty();
        let cost = if is_clear { task.cost(figure) } else { f64::INFINITY };
        let best = Find { actions: task.prelude.clone(), cost };
        let mut judge = Self {
            holder: task.is_noisy.then(|| env.fork()).transpose()?,
            env,
            search,
            started,
            checked: (best.clone(), None),
            best,
            reviews_done: 0,
            banned: Arc::default(),
            excusable: task.resolve(&task.hints.common),
            curve: Vec::from_iter(is_clear.then_some([0.0, 0.0, figure])),
            steps: 0,
            failed_steps: 0,
            rejected: 0,
            task: task.clone(),
        };
        if !task.to_baseline.is_empty() {
            judge.offer(&Find { actions: task.to_baseline.clone(), cost: task.cost(task.baseline) })?;
            judge.settle()?;
        }
        Ok(judge)
    }

    /// An environment of its own for one of the search's threads.
    pub fn fork(&mut self) -> Result<Box<dyn Env>> {
        self.env.fork()
    }

    pub fn best(&self) -> &Find {
        &self.best
    }

    pub fn banned(&self) -> Arc<[Value]> {
        self.banned.clone()
    }

    pub fn saving(&self) -> f64 {
        saving(self.task.objective.goal, self.task.baseline, self.task.cost(self.best.cost))
    }

    /// Takes note of a trial that ended after `steps` steps of the search, and returns its best find.
    pub fn take_in(&mut self, mut outcome: Outcome, steps: u64) -> Result<Option<Find>> {
        self.steps = steps;
        for (_, actions, error) in &outcome.failures {
            self.failed_steps += 1;
            self.report_error(actions, error);
        }
        let find = outcome.finds.pop().map(|(_, find)| find);
        find.iter().try_for_each(|find| self.offer(find))?;
        Ok(find)
    }

    fn offer(&mut self, find: &Find) -> Result<()> {
        if find.cost >= self.best.cost {
            return Ok(());
        }
        if self.holder.is_none() {
            self.crown(find.clone());
            return Ok(());
        }
        // The least of many noisy figures is always too good.
        let duel = self.go_to(&find.actions).and_then(|()| {
            if self.best.cost.is_infinite() {
                return Ok(Some(self.task.cost(find.cost)));
            }
            noise::duel(self.env, self.holder.as_mut().expect("it was just seen"), &self.task.objective)
        });
        if let Some(figure) = self.unless_unlucky(&find.actions, duel)?.flatten() {
            self.crown(Find { actions: find.actions.clone(), cost: self.task.cost(figure) });
            self.settle()?;
            self.go_to(&self.best.actions.clone())?;
            self.holder = Some(self.env.fork()?);
        }
        Ok(())
    }

    /// Makes `find` the best, if only until the next review.
    pub fn crown(&mut self, find: Find) {
        let (goal, figure) = (self.task.objective.goal, self.task.cost(find.cost));
        self.curve.retain(|point| goal.gain(point[2], figure) > 0.0 || point[0] == 0.0 || point[2] == figure);
        if figure.is_finite() && self.curve.last().is_none_or(|point| point[2] != figure) {
            self.curve.push([self.started.elapsed().as_micros() as f64 / 1e6, self.steps as f64, figure]);
        }
        self.best = find;
    }

    /// Validates the best if it is time to. Returns whether that was wrong, and has been replaced.
    pub fn review(&mut self, fraction: f64) -> Result<bool> {
        let due = REVIEWS.iter().filter(|&&share| share <= fraction).count();
        if due == std::mem::replace(&mut self.reviews_done, due) {
            return Ok(false);
        }
        self.settle()
    }

    /// Makes the best one that is validated. Returns whether it had to be replaced.
    pub fn settle(&mut self) -> Result<bool> {
        let mut candidate = self.best.clone();
        let rejected = self.rejected;
        for _ in 0..MAX_REPAIRS {
            if candidate.actions == self.checked.0.actions {
                break;
            }
            let examined = self.examine(&candidate);
            match self.unless_unlucky(&candidate.actions, examined)? {
                Some(Some((_, Verdict::Failed(why)))) => {
                    tracing::info!(%why, "a candidate was rejected");
                    self.rejected += 1;
                    self.report(&candidate.actions, FailureKind::WrongOutput, why);
                    if self.task.is_noisy {
                        break;
                    }
                    self.repair(&mut candidate.actions)?;
                }
                Some(Some((cost, verdict))) => {
                    self.checked = (Find { cost, ..candidate.clone() }, Some(verdict))
                }
                _ => break,
            }
        }
        self.crown(self.checked.0.clone());
        Ok(self.rejected > rejected)
    }

    /// The candidate's cost and verdict, unless it has obstacles or is worse than the best that has been validated.
    fn examine(&mut self, candidate: &Find) -> Result<Option<(f64, Verdict)>> {
        self.go_to(&candidate.actions)?;
        if !obstacles(self.env, &self.task.hints)?.is_empty() {
            return Ok(None);
        }
        if self.task.is_noisy {
            return Ok(Some((candidate.cost, self.env.validate()?)));
        }
        let cost = self.task.cost(measure(self.env, &self.task.objective.observation)?);
        (cost <= self.checked.0.cost).then(|| Ok((cost, self.env.validate()?))).transpose()
    }

    /// Takes out the action after which the program is first wrong. It is banned too, though a common one, which
    /// a search can hardly do without, only the second time.
    fn repair(&mut self, actions: &mut Vec<Value>) -> Result<()> {
        let (mut right, mut wrong) = (self.task.prelude_length(actions), actions.len());
        while wrong - right > 1 {
            let middle = (right + wrong) / 2;
            match self.go_to(&actions[..middle]).and_then(|()| self.env.validate()) {
                Err(error) if !is_bad_luck(&error) => return Err(error),
                Err(_) | Ok(Verdict::Failed(_)) => wrong = middle,
                Ok(_) => right = middle,
            }
        }
        if right == actions.len() {
            return Ok(());
        }
        let culprit = unscoped(&actions.remove(right)).clone();
        if let Some(at) = self.excusable.iter().position(|common| *common == culprit) {
            self.excusable.swap_remove(at);
        } else {
            actions.retain(|action| *unscoped(action) != culprit);
            self.banned = self.banned.iter().cloned().chain([culprit]).collect();
        }
        *actions = self.task.with_prelude(actions);
        Ok(())
    }

    /// `None` for an error that is the fault of the actions, which then count as rejected.
    fn unless_unlucky<T>(&mut self, actions: &[Value], result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if is_bad_luck(&error) => {
                tracing::info!(%error, "a candidate was rejected");
                self.rejected += 1;
                self.report_error(actions, &error);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn report_error(&self, actions: &[Value], error: &Error) {
        match error.kind() {
            ErrorKind::Crashed => self.report(actions, FailureKind::Crash, error.to_string()),
            ErrorKind::Timeout => self.report(actions, FailureKind::Timeout, error.to_string()),
            _ => {}
        }
    }

    fn report(&self, actions: &[Value], kind: FailureKind, detail: String) {
        if let Some(listener) = &self.search.on_failure {
            let actions = actions.iter().map(|action| self.task.space.name_of(action)).collect();
            listener(&Failure { actions, kind, detail });
        }
    }

    pub fn go_to(&mut self, actions: &[Value]) -> Result<()> {
        self.env.start(Some(self.task.benchmark.clone()))?;
        self.env.apply(actions, &Query::default()).map(drop)
    }
}
