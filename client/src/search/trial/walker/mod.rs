//! What a strategy's trial has to work with: an environment of its own, and a record of where it has been.

mod part;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use optgym_proto::{Error, ErrorKind, Goal, Result, Value};
use rand::Rng;
use serde::de::DeserializeOwned;

pub(crate) use self::part::{Subject, part_benchmark};
use super::episode::{self, unscoped};
use super::task::{Task, is_recoverable};
use super::watch::{self, retried};
use crate::env::cost_of;
use crate::{Env, Query, Step};

/// A trial is given up once its program is this many times its size at the trial's start.
const MAX_GROWTH: f64 = 5.0;

/// A costly size is not measured where the actions have made the program larger by this share.
const HOPELESS_GROWTH: f64 = 0.05;

/// A state that has been measured.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// The actions that reach it from a reset.
    pub actions: Vec<Value>,
    /// The objective, negated where more is better.
    pub cost: f64,
}

/// What came of a trial. Each event has the number of steps that led to it.
#[derive(Default)]
pub(crate) struct Outcome {
    pub steps: u64,
    /// The measurements of a part, each as that part's share of a step.
    pub shares: f64,
    /// Each is better than the one before, or as good and shorter.
    pub finds: Vec<(u64, Candidate)>,
    pub failures: Vec<(u64, Vec<Value>, Error)>,
}

/// Why a trial cannot go on.
pub(crate) enum Halt {
    /// It has run out of budget, or into a state that is of no use.
    Over,
    Fatal(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Halt::Fatal(error)
    }
}

/// One episode that a strategy wants tried. It runs on one of the search's threads.
pub struct Trial(Box<Walk>);

type Walk = dyn FnOnce(&mut Walker) -> Result<(), Halt> + Send;

impl Trial {
    /// Goes to the state after `start`, such as an earlier candidate's actions, and takes `actions` from there.
    ///
    /// It measures after each of `actions` if that is cheap, and otherwise after the last. One that fails, or may
    /// not be taken, is passed over. Where the objective has a value only at the end of an episode, actions after
    /// the end are dropped, and an episode that they leave unfinished is completed with random ones.
    pub fn new(start: &[Value], actions: Vec<Value>) -> Self {
        let start = start.to_vec();
        Self::from_fn(move |walker| {
            walker.go_to(&start)?;
            walker.follow(&actions)
        })
    }

    /// Ends the search with `error`, and with the best so far.
    pub fn failing(error: Error) -> Self {
        Self::from_fn(|_| Err(Halt::Fatal(error)))
    }

    /// `walk` must depend on nothing but what it has captured, or the search is not repeatable.
    pub(crate) fn from_fn(walk: impl FnOnce(&mut Walker) -> Result<(), Halt> + Send + 'static) -> Self {
        Self(Box::new(walk))
    }
}

/// How the search steers trials that are under way.
pub(crate) struct Signals {
    pub stop: AtomicBool,
    /// No trial that is under way can count for more steps than this.
    pub steps_left: AtomicU64,
    pub steps_taken: AtomicU64,
    /// How long a trial may wait for one call before it is given up.
    pub longest_wait: Duration,
}

/// Makes a call, unless the search stops or runs out of patience first.
fn while_wanted<T>(signals: &Arc<Signals>, call: impl FnMut() -> Result<T>) -> Result<Result<T>, Halt> {
    let (signals, began) = (signals.clone(), Instant::now());
    let is_unwanted = move || signals.stop.load(Relaxed) || began.elapsed() > signals.longest_wait;
    watch::unless(is_unwanted, || retried(call)).ok_or(Halt::Over)
}

pub(crate) struct Walker {
    env: Box<dyn Env>,
    pub task: Arc<Task>,
    signals: Arc<Signals>,
    /// What the trial works on, if not the whole program.
    part: Option<Arc<Subject>>,
    /// Actions that have made the program wrong, and are passed over.
    banned: Arc<[Value]>,
    /// The actions so far, without those that are known to have had no effect.
    path: Vec<Value>,
    has_moved: bool,
    has_ended: bool,
    /// Whether there is an episode whose objective, which has a value only at its end, has yet to be measured.
    awaits_end: bool,
    /// The program's size at the last `go_to`, and now. Both are 0 where the hints name no size.
    sizes: [f64; 2],
    outcome: Outcome,
}

impl Walker {
    pub fn new(env: Box<dyn Env>, task: Arc<Task>, signals: Arc<Signals>) -> Self {
        let (banned, path, outcome) = Default::default();
        Self {
            env,
            task,
            signals,
            part: None,
            banned,
            path,
            has_moved: false,
            has_ended: false,
            awaits_end: false,
            sizes: [0.0; 2],
            outcome,
        }
    }

    pub fn run(&mut self, trial: Trial, banned: Arc<[Value]>) -> Result<Outcome> {
        self.banned = banned;
        let mut halt = trial.0(self);
        if std::mem::take(&mut self.awaits_end) && !matches!(halt, Err(Halt::Fatal(_))) {
            halt = self.measure_at_end();
        }
        let mut outcome = std::mem::take(&mut self.outcome);
        // A trial that measured nothing counts too, or a budget of steps might never run out.
        outcome.steps = outcome.steps.max((outcome.shares == 0.0).into());
        if let Err(Halt::Fatal(error)) = halt { Err(error) } else { Ok(outcome) }
    }

    /// A random action that may be taken now.
    pub fn sample(&mut self, rng: &mut impl Rng) -> Result<Value, Halt> {
        if !episode::has_mask(&*self.env) {
            return Ok(episode::sample_from(self.env.action_space(), &self.task.excluded, rng)?);
        }
        let task = self.task.clone();
        self.with_mask(|env| episode::sample(env, &task.excluded, rng))?.ok_or(Halt::Over)
    }

    /// Makes a call that observes the mask. A state whose mask cannot be had is of no use.
    fn with_mask<T>(&mut self, mut call: impl FnMut(&mut dyn Env) -> Result<T>) -> Result<T, Halt> {
        match while_wanted(&self.signals, || call(&mut *self.env))? {
            Err(error) if is_recoverable(&error) => {
                self.outcome.failures.push((self.outcome.steps, self.path.clone(), error));
                Err(Halt::Over)
            }
            result => Ok(result?),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The actions that lead to the current state.
    pub fn path(&self) -> &[Value] {
        &self.path
    }

    /// The best that this trial has found.
    fn best(&self) -> Option<&Candidate> {
        self.outcome.finds.last().map(|(_, find)| find)
    }

    /// Starts an episode with `actions`, which are not measured.
    pub fn go_to(&mut self, actions: &[Value]) -> Result<(), Halt> {
        self.check_budget()?;
        let benchmark = self.part.as_ref().map_or(&self.task.benchmark, |part| &part.benchmark);
        while_wanted(&self.signals, || self.env.start(Some(benchmark.clone())))??;
        (self.path, self.has_ended) = (Vec::new(), false);
        let actions = if self.part.is_some() { actions.to_vec() } else { self.task.with_prelude(actions) };
        if self.task.objective.is_final || episode::has_mask(&*self.env) {
            self.replay_stepwise(actions)?;
        } else {
            self.apply(&actions, None)?.ok_or(Halt::Over)?;
            self.path = actions;
        }
        (self.has_moved, self.sizes[0], self.awaits_end) =
            (false, self.sizes[1], self.task.objective.is_final);
        Ok(())
    }

    /// A strategy may have changed a list so that some of it is masked out, or comes after the episode's end.
    fn replay_stepwise(&mut self, actions: Vec<Value>) -> Result<(), Halt> {
        self.apply(&[], None)?.ok_or(Halt::Over)?;
        for action in actions {
            if !self.has_ended && !self.is_masked(&action)? {
                self.apply(std::slice::from_ref(&action), None)?.ok_or(Halt::Over)?;
                self.path.push(action);
            }
        }
        Ok(())
    }

    fn is_masked(&mut self, action: &Value) -> Result<bool, Halt> {
        Ok(episode::has_mask(&*self.env) && self.with_mask(|env| episode::is_masked(env, action))?)
    }

    /// Brings the episode to its end, and measures it there.
    fn measure_at_end(&mut self) -> Result<(), Halt> {
        let mut rng = episode::completion_rng();
        while !self.has_ended {
            let action = self.sample(&mut rng)?;
            if self.path.len() >= episode::MAX_ACTIONS || !self.advance(&action)? {
                return Err(Halt::Over);
            }
        }
        self.measure().map(drop)
    }

    /// Takes an action without measuring. Returns whether it had an effect; one that fails has none.
    pub fn advance(&mut self, action: &Value) -> Result<bool, Halt> {
        Ok(self.act(action, None)?.is_some())
    }

    /// Takes an action, and returns the cost if it had an effect. Either way it is a step.
    pub fn step(&mut self, action: &Value) -> Result<Option<f64>, Halt> {
        self.count_step()?;
        let task = self.task.clone();
        let step = self.act(action, Some(self.measured(&task)))?;
        step.map(|step| self.record(&step)).transpose()
    }

    /// The cost of the current state, which is a step.
    pub fn measure(&mut self) -> Result<f64, Halt> {
        self.count_step()?;
        let task = self.task.clone();
        let step = self.apply(&[], Some(self.measured(&task)))?.ok_or(Halt::Over)?;
        self.record(&step)
    }

    fn measured<'t>(&self, task: &'t Task) -> &'t str {
        task.hints.split.as_ref().filter(|_| self.part.is_some()).map_or(task.measured(), |split| &split.cost)
    }

    /// Takes the actions, measuring after each if that is cheap, and otherwise after the last.
    pub fn follow(&mut self, actions: &[Value]) -> Result<(), Halt> {
        let is_final = self.task.objective.is_final;
        if self.measures_each() {
            return actions.iter().try_for_each(|action| self.step(action).map(drop));
        }
        actions.iter().try_for_each(|action| self.advance(action).map(drop))?;
        let is_size = self.task.hints.grows_with_size && self.task.objective.goal == Goal::Minimize;
        let is_hopeless = is_size && self.sizes[1] > (1.0 + HOPELESS_GROWTH) * self.sizes[0] + 10.0;
        if self.has_moved && !is_hopeless && !is_final { self.measure().map(drop) } else { Ok(()) }
    }

    /// As [`follow`](Self::follow) for `added` and then `rest`, unless `added` has no effect. What `rest` alone
    /// gives is known already.
    pub fn insert(&mut self, added: &[Value], rest: &[Value]) -> Result<(), Halt> {
        let before = self.path.len();
        added.iter().try_for_each(|action| match self.measures_each() {
            true => self.step(action).map(drop),
            false => self.advance(action).map(drop),
        })?;
        if self.path.len() > before { self.follow(rest) } else { Ok(()) }
    }

    fn measures_each(&self) -> bool {
        self.task.hints.is_cheap && !self.task.objective.is_final
    }

    /// An observation that holds something for each part of the program.
    pub fn parts<T: DeserializeOwned>(&mut self, observation: &str) -> Result<BTreeMap<String, T>, Halt> {
        let wrong =
            |error| Error::new(ErrorKind::Protocol, format!("{observation} is not as hinted: {error}"));
        Ok(serde_json::from_value(self.observe(observation)?.to_json()).map_err(wrong)?)
    }

    fn observe(&mut self, observation: &str) -> Result<Value, Halt> {
        Ok(self.apply(&[], Some(observation))?.ok_or(Halt::Over)?.observations.pop().unwrap_or_default())
    }

    /// Counts a measurement that the trial makes by other means.
    pub fn count_step(&mut self) -> Result<(), Halt> {
        self.check_budget()?;
        if let Some(part) = &self.part {
            self.outcome.shares += part.share;
            return Ok(());
        }
        self.outcome.steps += 1;
        self.signals.steps_taken.fetch_add(1, Relaxed);
        Ok(())
    }

    fn check_budget(&self) -> Result<(), Halt> {
        let Signals { stop, steps_left, .. } = &*self.signals;
        if stop.load(Relaxed) || self.outcome.steps >= steps_left.load(Relaxed) {
            Err(Halt::Over)
        } else {
            Ok(())
        }
    }

    fn act(&mut self, action: &Value, observation: Option<&str>) -> Result<Option<Step>, Halt> {
        if self.has_ended || self.signals.stop.load(Relaxed) {
            return Err(Halt::Over);
        }
        let is_allowed =
            !self.banned.contains(unscoped(action)) && self.task.allows(self.env.action_space(), action);
        if !is_allowed || self.is_masked(action)? {
            return Ok(None);
        }
        // A decision that changes nothing still brings the end nearer, so a replay needs it.
        let is_final = self.task.objective.is_final;
        let step =
            self.apply(std::slice::from_ref(action), observation)?.filter(|step| step.had_effect || is_final);
        if step.is_some() {
            self.path.push(action.clone());
            self.has_moved = true;
        }
        // Small programs have room to grow by more.
        if self.sizes[1] > MAX_GROWTH * self.sizes[0] + 500.0 {
            self.awaits_end = false;
            return Err(Halt::Over);
        }
        Ok(step)
    }

    /// The step's observations are the program's size, if the hints name one, and then `observation`.
    fn apply(&mut self, actions: &[Value], observation: Option<&str>) -> Result<Option<Step>, Halt> {
        let names = self.task.hints.size.as_deref().into_iter().chain(observation);
        let query = names.fold(Query::default(), Query::observe);
        match while_wanted(&self.signals, || self.env.apply(actions, &query))? {
            Ok(step) => {
                self.has_ended |= step.terminated || step.truncated;
                if self.task.hints.size.is_some() {
                    self.sizes[1] = step.observations[0].as_number().unwrap_or_default();
                }
                Ok(Some(step))
            }
            Err(error) if is_recoverable(&error) => {
                tracing::info!(%error, "a step failed");
                // Where the action space has changed, a trial's later actions may no longer be in it.
                if error.kind() != ErrorKind::InvalidArgument {
                    self.outcome.failures.push((self.outcome.steps, [&self.path, actions].concat(), error));
                }
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Whether something keeps the current state from being a result.
    fn has_obstacles(&mut self) -> Result<bool, Halt> {
        let task = self.task.clone();
        let Some(observation) = &task.hints.obstacles else { return Ok(false) };
        let Some(mut step) = self.apply(&[], Some(observation))? else { return Ok(true) };
        Ok(!task.not_tolerated(step.observations.pop().unwrap_or_default())?.is_empty())
    }

    /// The cost that `step` measured. It is infinite for a state that would be a find but for its obstacles.
    fn record(&mut self, step: &Step) -> Result<f64, Halt> {
        let figure =
            cost_of(&self.task.objective.observation, step.observations.last().unwrap_or(&Value::None))?;
        let cost = self.task.cost(figure);
        if self.best().is_none_or(|best| (cost, self.path.len()) < (best.cost, best.actions.len())) {
            if self.part.is_none() && self.has_obstacles()? {
                return Ok(f64::INFINITY);
            }
            // Without a budget of steps nothing can cut the list short, so only its end matters.
            if self.signals.steps_left.load(Relaxed) == u64::MAX {
                self.outcome.finds.clear();
            }
            self.outcome.finds.push((self.outcome.steps, Candidate { actions: self.path.clone(), cost }));
        }
        Ok(cost)
    }
}
