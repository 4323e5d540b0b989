//! Deciding what is best. Strategies only propose: a proposal is replayed from the start, and validated,
//! before it is reported.
//!
//! Validation can cost as much as hundreds of steps, so the search builds on its best unchecked between
//! reviews. If that turns out to be wrong, the action to blame is found and banned, and the search steps back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use optgym_proto::{Error, ErrorKind, Result, Value, Verdict};

use super::record::saving;
use super::trial::clock::Clock;
use super::trial::episode::{self, unscoped};
use super::trial::noise::{self, Side};
use super::trial::task::{Task, is_recoverable, measure, validate};
use super::trial::walker::{Candidate, Outcome};
use super::trial::watch::retried;
use super::{Failure, FailureKind, Search};
use crate::Env;

/// The shares of the budget at which the best is validated, besides at the end.
const REVIEWS: [f64; 3] = [0.1, 0.4, 0.75];
/// A long search validates between those too, so that a failure loses little: after this long, and this many times
/// what a validation takes.
const REVIEW_INTERVAL: (Duration, u32) = (Duration::from_secs(10), 30);
/// How many actions may be taken out of a wrong candidate before it is given up.
const MAX_REPAIRS: usize = 4;
/// The most of a budget of time that is kept for the last validation, and for the final measurements.
const VALIDATING_SHARE: f64 = 0.25;
const CONFIRMING_SHARE: f64 = 0.4;

/// A state that the judge has reached and measured itself.
#[derive(Clone)]
pub(super) struct Checked {
    pub find: Candidate,
    /// An action's name belongs to the action space that it was taken in, and that can change.
    pub names: Vec<String>,
    /// `None` until it has been validated. For the initial state, that waits until it is needed.
    pub verdict: Option<Verdict>,
}

pub(super) struct Judge<'a> {
    pub env: &'a mut dyn Env,
    pub task: Arc<Task>,
    pub clock: Arc<Clock>,
    search: &'a Search,
    best: Candidate,
    /// The best that has been validated.
    checked: Checked,
    /// The stock compiler's state, until some validation gives a verdict. If none does, it is still the result.
    stock: Option<Checked>,
    /// Whether the baseline has had its turn. Before that, there is nothing worth reporting.
    has_baseline: bool,
    /// What keeps the initial state from being a result.
    obstacles: Vec<String>,
    reviews_done: usize,
    /// When the last validation ended, and how long it took.
    validated_at: Instant,
    validation_time: Duration,
    banned: Arc<[Value]>,
    excusable: Vec<Value>,
    /// For a noisy objective, an environment in the best state, for candidates to be measured against.
    incumbent: Option<Box<dyn Env>>,
    /// The seconds, steps and figure of each new best.
    pub curve: Vec<[f64; 3]>,
    pub steps: u64,
    pub failed_steps: u64,
    pub rejected: u64,
}

/// Starts an episode with `actions`, one at a time, and returns their names.
fn replay(task: &Task, env: &mut dyn Env, actions: &[Value]) -> Result<Vec<String>> {
    task.go_to(env, &[])?;
    let take = |action| {
        let name = env.action_space().name_of(action);
        episode::apply(env, std::slice::from_ref(action)).map(|_| name)
    };
    actions.iter().map(take).collect()
}

impl<'a> Judge<'a> {
    /// Starts with the initial state. If that has obstacles its cost is infinite, so that any other is better.
    pub fn new(search: &'a Search, env: &'a mut dyn Env, task: Arc<Task>, clock: Arc<Clock>) -> Result<Self> {
        let actions = if task.objective.is_final { task.first_episode.clone() } else { task.prelude.clone() };
        let names = replay(&task, env, &actions)?;
        let figure =
            if task.prelude.is_empty() { task.initial } else { measure(env, &task.objective.observation)? };
        let obstacles = task.obstacles(env)?;
        let cost = if obstacles.is_empty() { task.cost(figure) } else { f64::INFINITY };
        let best = Candidate { actions, cost };
        Ok(Self {
            incumbent: task.is_noisy.then(|| retried(|| env.fork())).transpose()?,
            env,
            clock,
            search,
            checked: Checked { find: best.clone(), names, verdict: None },
            best,
            stock: None,
            has_baseline: false,
            curve: Vec::from_iter(obstacles.is_empty().then_some([0.0, 0.0, figure])),
            obstacles,
            reviews_done: 0,
            validated_at: Instant::now(),
            validation_time: Duration::ZERO,
            banned: Arc::default(),
            excusable: task.resolve(&task.hints.common),
            steps: 0,
            failed_steps: 0,
            rejected: 0,
            task,
        })
    }

    /// Makes the baseline the best, where actions reach it and the initial state is not better.
    pub fn take_baseline(&mut self) -> Result<()> {
        let task = self.task.clone();
        if !task.first_episode.is_empty() {
            self.validate_first_episode()?;
        }
        let find = Candidate { actions: task.to_baseline.clone(), cost: task.cost(task.baseline) };
        let is_better = if task.is_noisy { !task.is_initial_better } else { find.cost < self.best.cost };
        if is_better && !find.actions.is_empty() {
            self.set_best_if_valid(find)?;
        }
        self.has_baseline = true;
        Ok(())
    }

    /// Unlike an initial state, it is the work of actions, and so may be wrong. Any other state is then better.
    fn validate_first_episode(&mut self) -> Result<()> {
        self.complete_verdict()?;
        if let Some(Verdict::Failed(why)) = self.checked.verdict.clone() {
            self.rejected += 1;
            self.report(&self.best.actions, FailureKind::WrongOutput, why);
            (self.checked.find.cost, self.best.cost) = (f64::INFINITY, f64::INFINITY);
            self.curve.clear();
        }
        Ok(())
    }

    /// Whether there is a state to report.
    pub fn has_result(&self) -> bool {
        let has_stock = self.checked.verdict.is_some() || self.stock.is_some();
        (self.has_baseline || has_stock) && self.stock.as_ref().unwrap_or(&self.checked).find.cost.is_finite()
    }

    /// The error of a search that ran its course and has no result.
    pub fn no_result_error(&self) -> Error {
        if let (Some(Verdict::Failed(why)), true) = (&self.checked.verdict, self.obstacles.is_empty()) {
            return Error::unsupported(format!(
                "no episode of the search passed validation; in the first, {why}"
            ));
        }
        Error::unsupported(format!(
            "no state that the search reached can be a result, since {} is not empty; at the start it has {}",
            self.task.hints.obstacles.as_deref().unwrap_or_default(),
            self.obstacles.join(", ")
        ))
    }

    /// Gives up any best that has not been checked, and returns the last that has.
    pub fn roll_back_to_checked(&mut self) -> Checked {
        let checked = self.stock.as_ref().unwrap_or(&self.checked).clone();
        self.set_best(checked.find.clone());
        checked
    }

    /// The time to keep at the end of the budget, for the last validation or the final measurements.
    pub fn reserve(&self) -> Duration {
        match self.task.is_noisy {
            true => self.task.timings.of_confirming(&self.task).min(self.clock.share(CONFIRMING_SHARE)),
            false => self.validation_time.min(self.clock.share(VALIDATING_SHARE)),
        }
    }

    /// An environment of its own for one of the search's threads.
    pub fn fork(&mut self) -> Result<Box<dyn Env>> {
        retried(|| self.env.fork())
    }

    pub fn best(&self) -> &Candidate {
        &self.best
    }

    /// How many steps the search had taken at its last gain.
    pub fn steps_at_best(&self) -> u64 {
        self.curve.last().map_or(0, |point| point[1] as u64)
    }

    pub fn banned(&self) -> Arc<[Value]> {
        self.banned.clone()
    }

    pub fn saving(&self) -> f64 {
        saving(self.task.objective.goal, self.task.reference(), self.task.cost(self.best.cost))
    }

    /// Takes note of a trial that ended after `steps` steps of the search, and returns its best find.
    pub fn record_outcome(&mut self, mut outcome: Outcome, steps: u64) -> Result<Option<Candidate>> {
        self.steps = steps;
        for (_, actions, error) in &outcome.failures {
            self.record_failure(actions, error);
        }
        let find = outcome.finds.pop().map(|(_, find)| find);
        find.iter().try_for_each(|find| self.offer(find))?;
        Ok(find)
    }

    pub fn record_failure(&mut self, actions: &[Value], error: &Error) {
        self.failed_steps += 1;
        self.report_error(actions, error);
    }

    /// Measures the state after `actions`, and makes it the best if it is.
    pub fn consider(&mut self, actions: Vec<Value>) -> Result<()> {
        let (task, actions) = (self.task.clone(), self.task.with_prelude(&actions));
        let mut try_it = || {
            task.go_to(self.env, &actions)?;
            let cost = task.cost(measure(self.env, &task.objective.observation)?);
            Ok(task.obstacles(self.env)?.is_empty().then_some(cost))
        };
        let cost = try_it();
        match self.unless_rejected(&actions, cost)?.flatten() {
            Some(cost) => self.offer(&Candidate { actions, cost }),
            None => Ok(()),
        }
    }

    fn offer(&mut self, find: &Candidate) -> Result<()> {
        if find.cost >= self.best.cost {
            return Ok(());
        }
        if self.incumbent.is_none() && !self.task.objective.is_final {
            self.set_best(find.clone());
            return Ok(());
        }
        // A whole episode cannot be repaired later, and a wrong one would hide the right ones meanwhile.
        if self.incumbent.is_none() || self.best.cost.is_infinite() {
            return self.set_best_if_valid(find.clone());
        }
        // The least of many noisy figures is always too good.
        let (task, clock) = (self.task.clone(), self.clock.clone());
        let reserve = self.reserve() + self.validation_time;
        let (challenger, incumbent) = (&mut *self.env, self.incumbent.as_mut().expect("it was just seen"));
        let figures = clock.sparing(reserve, || {
            task.go_to(challenger, &find.actions)?;
            noise::paired_test(task.objective.goal, |side| match side {
                Side::Incumbent => measure(&mut **incumbent, &task.objective.observation),
                Side::Challenger => measure(challenger, &task.objective.observation),
            })
        });
        match self.unless_rejected(&find.actions, figures.unwrap_or(Ok(None)))?.flatten() {
            Some([_, figure]) => {
                self.set_best_if_valid(Candidate { actions: find.actions.clone(), cost: task.cost(figure) })
            }
            None => Ok(()),
        }
    }

    /// Makes `find` the best, if it passes validation.
    pub fn set_best_if_valid(&mut self, find: Candidate) -> Result<()> {
        self.set_best(find);
        self.validate_best()?;
        if self.task.is_noisy {
            self.go_to(&self.best.actions.clone())?;
            self.incumbent = Some(self.fork()?);
        }
        Ok(())
    }

    /// Makes `find` the best, if only until the next review.
    pub fn set_best(&mut self, find: Candidate) {
        let (goal, figure) = (self.task.objective.goal, self.task.cost(find.cost));
        self.curve.retain(|point| goal.gain(point[2], figure) > 0.0 || point[0] == 0.0 || point[2] == figure);
        if figure.is_finite() && self.curve.last().is_none_or(|point| point[2] != figure) {
            self.curve.push([self.clock.elapsed().as_micros() as f64 / 1e6, self.steps as f64, figure]);
        }
        self.best = find;
    }

    /// Validates the best if it is time to. Returns whether that was wrong, and has been replaced.
    pub fn review(&mut self, fraction: f64) -> Result<bool> {
        let due = REVIEWS.iter().filter(|&&share| share <= fraction).count();
        let is_due = due != std::mem::replace(&mut self.reviews_done, due);
        // Under a budget of steps, nothing may depend on the time.
        let interval = REVIEW_INTERVAL.0.max(REVIEW_INTERVAL.1 * self.validation_time);
        let is_stale = self.clock.limit.is_some() && self.validated_at.elapsed() >= interval;
        // Where the program cannot be run, a review seldom finds a fault. If it costs many steps, one is enough,
        // and a short search has none.
        let cannot_run = matches!(self.checked.verdict, Some(Verdict::NotRun(_)));
        let is_short = self.clock.limit.is_some_and(|limit| limit < interval);
        let is_due = is_due && !(cannot_run && self.task.hints.is_cheap && (due != 2 || is_short));
        if (is_due || is_stale) && !self.clock.is_within(3 * self.validation_time) {
            self.validate_best()
        } else {
            Ok(false)
        }
    }

    /// Validates the initial state, if that is still the best.
    pub fn complete_verdict(&mut self) -> Result<()> {
        if self.checked.verdict.is_none() && self.checked.find.cost.is_finite() {
            self.go_to(&self.checked.find.actions.clone())?;
            (self.checked.verdict, self.stock) = (Some(validate(self.env)?), None);
        }
        Ok(())
    }

    /// Makes the best one that is validated. Returns whether it had to be replaced.
    pub fn validate_best(&mut self) -> Result<bool> {
        let mut candidate = self.best.clone();
        let rejected = self.rejected;
        for _ in 0..MAX_REPAIRS {
            if candidate.actions == self.checked.find.actions {
                break;
            }
            let examined = self.examine(&candidate);
            let examined = self.unless_rejected(&candidate.actions, examined)?.flatten();
            self.stock.take_if(|_| examined.is_some());
            match examined {
                Some(Checked { verdict: Some(Verdict::Failed(why)), .. }) => {
                    tracing::info!(%why, "a candidate was rejected");
                    self.rejected += 1;
                    self.report(&candidate.actions, FailureKind::WrongOutput, why);
                    // An episode that must run to its end has no action to spare.
                    if self.task.is_noisy || self.task.objective.is_final {
                        break;
                    }
                    self.repair(&mut candidate.actions)?;
                }
                Some(checked) => self.checked = checked,
                None => break,
            }
        }
        self.set_best(self.checked.find.clone());
        Ok(self.rejected > rejected)
    }

    /// Replays and validates the candidate, unless it has obstacles or is worse than the best that has been.
    fn examine(&mut self, candidate: &Candidate) -> Result<Option<Checked>> {
        let names = replay(&self.task, self.env, &candidate.actions)?;
        let (mut find, task) = (candidate.clone(), &self.task);
        if !task.is_noisy {
            find.cost = task.cost(measure(self.env, &task.objective.observation)?);
        }
        if !task.is_noisy && find.cost > self.checked.find.cost || !task.obstacles(self.env)?.is_empty() {
            return Ok(None);
        }
        let (checked, began) = (Checked { find, names, verdict: None }, Instant::now());
        if !self.has_baseline && candidate.actions == task.to_baseline {
            self.stock = Some(checked.clone());
        }
        let verdict = Some(validate(self.env)?);
        tracing::debug!(time = ?began.elapsed(), "a candidate has been validated");
        (self.validated_at, self.validation_time) = (Instant::now(), began.elapsed());
        Ok(Some(Checked { verdict, ..checked }))
    }

    /// Takes out the action after which the program is first wrong. It is banned too, though a common one, which
    /// a search can hardly do without, only the second time.
    fn repair(&mut self, actions: &mut Vec<Value>) -> Result<()> {
        let (mut right, mut wrong) = (self.task.prelude_length(actions), actions.len());
        while wrong - right > 1 {
            let middle = (right + wrong) / 2;
            match self.go_to(&actions[..middle]).and_then(|()| validate(self.env)) {
                Err(error) if !is_recoverable(&error) => return Err(error),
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
    fn unless_rejected<T>(&mut self, actions: &[Value], result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if is_recoverable(&error) => {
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
            listener(&Failure { actions, kind, detail, parameters: self.env.base().parameters().to_vec() });
        }
    }

    pub fn go_to(&mut self, actions: &[Value]) -> Result<()> {
        self.task.go_to(self.env, actions)
    }
}
