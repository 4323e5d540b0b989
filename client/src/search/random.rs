//! Random search.
//!
//! Episodes are numbered, and each draws from its own stream of the seed. Under a budget of steps they count
//! in that order, whichever thread ran them and whenever it finished, which is what makes a search repeatable.
//!
//! Random actions from a reset seldom come near a stock compiler, so episodes also start from the baseline and
//! from the best so far. Under a budget of steps, that is the best of the earlier generations of episodes.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use optgym_proto::{Error, ErrorKind, Objective, Result, Value};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::judge::{Judge, is_bad_luck};
use super::{Budget, Progress, Search, StopReason, Tally};
use crate::env::cost_of;
use crate::{Benchmark, Env, Query};

const TICK: Duration = Duration::from_millis(50);
/// How long a step that is under way may take to finish once the search has stopped.
const GRACE: Duration = Duration::from_secs(1);
/// Where episodes start, in rotation. Those that may have to wait for the last generation come last.
const ORIGINS: [Origin; 4] = [Origin::Baseline, Origin::Reset, Origin::Best, Origin::Best];
/// The most episodes in a generation. Small ones build on each other sooner, and large ones fill more cores.
const LARGEST_GENERATION: u64 = 64;

#[derive(Clone, Copy)]
enum Origin {
    Reset,
    Baseline,
    Best,
}

/// The first episode of the generation that `episode` is in. Each adds about a quarter to those before it.
fn generation_start(episode: u64) -> u64 {
    let (round, mut start) = (ORIGINS.len() as u64, 0);
    loop {
        let size = (start / 4 / round * round).clamp(round, LARGEST_GENERATION);
        if size == LARGEST_GENERATION || episode < start + size {
            return episode - (episode - start) % size;
        }
        start += size;
    }
}

enum Event {
    /// The episode's best so far, reached after this many steps.
    Improved {
        step: u64,
        actions: Vec<Value>,
        cost: f64,
    },
    Failed {
        step: u64,
    },
    Ended {
        steps: u64,
    },
}

/// What the threads share.
struct Shared {
    benchmark: Benchmark,
    objective: Objective,
    initial: f64,
    seed: u64,
    patience: usize,
    next_episode: AtomicU64,
    steps: AtomicU64,
    /// No episode that is under way can count for more steps than this.
    steps_left: AtomicU64,
    stop: AtomicBool,
    /// The judge's best actions, and the number of episodes that they are the best of.
    best: Mutex<(Vec<Value>, u64)>,
    best_changed: Condvar,
}

impl Shared {
    fn publish(&self, judge: &Judge<'_>, episodes: u64) {
        *self.best.lock().unwrap_or_else(PoisonError::into_inner) = (judge.best_actions.clone(), episodes);
        self.best_changed.notify_all();
    }

    /// The best for `episode` to start from. No later best can be published until that episode has ended.
    fn best_before(&self, episode: u64) -> Vec<Value> {
        let (needed, best) =
            (generation_start(episode), self.best.lock().unwrap_or_else(PoisonError::into_inner));
        let best = self.best_changed.wait_while(best, |best| best.1 < needed && !self.stop.load(Relaxed));
        best.unwrap_or_else(PoisonError::into_inner).0.clone()
    }
}

/// Stops the threads when it is dropped, so that an early return leaves none running or waiting.
struct Stopper<'a>(&'a Shared);

impl Drop for Stopper<'_> {
    fn drop(&mut self) {
        let _best = self.0.best.lock();
        self.0.stop.store(true, Relaxed);
        self.0.best_changed.notify_all();
    }
}

/// Sorts the threads' events into what counts, and what may count once earlier episodes have ended.
struct Ledger {
    /// `None` where everything counts at once.
    limit: Option<u64>,
    waiting: BTreeMap<u64, Vec<Event>>,
    current: u64,
    /// The steps of the episodes before `current`.
    spent: u64,
    failed: u64,
    candidates: Vec<(Vec<Value>, f64)>,
    /// For a generation that has ended since the last submission: the episode after it, and its candidates' count.
    closed: Option<(u64, usize)>,
}

impl Ledger {
    fn record(&mut self, episode: u64, event: Event) {
        if self.limit.is_none() {
            return self.count(event);
        }
        self.waiting.entry(episode).or_default().push(event);
        while let Some(events) = self.waiting.remove(&self.current) {
            events.into_iter().for_each(|event| self.count(event));
        }
    }

    fn count(&mut self, event: Event) {
        let in_budget = |step: u64| self.limit.is_none_or(|limit| self.spent + step <= limit);
        match event {
            Event::Improved { step, actions, cost } if in_budget(step) => {
                self.candidates.push((actions, cost))
            }
            Event::Failed { step } if in_budget(step) => self.failed += 1,
            Event::Ended { steps } => {
                (self.spent, self.current) = (self.spent + steps, self.current + 1);
                if self.limit.is_some() && generation_start(self.current) == self.current {
                    self.closed = Some((self.current, self.candidates.len()));
                }
            }
            _ => {}
        }
    }

    /// Has the candidates judged, and tells the threads of the best that they may build on.
    fn submit(&mut self, judge: &mut Judge<'_>, shared: &Shared) -> Result<()> {
        if let Some((episodes, count)) = self.closed.take() {
            self.offer(count, judge)?;
            shared.publish(judge, episodes);
        }
        self.offer(self.candidates.len(), judge)?;
        if self.limit.is_none() {
            shared.publish(judge, u64::MAX);
        }
        Ok(())
    }

    /// Offers the first `count` candidates, best first, so that most need no checking.
    fn offer(&mut self, count: usize, judge: &mut Judge<'_>) -> Result<()> {
        let goal = judge.objective.goal;
        self.candidates[..count].sort_by(|a, b| goal.gain(0.0, b.1).total_cmp(&goal.gain(0.0, a.1)));
        self.candidates.drain(..count).try_for_each(|(actions, cost)| judge.consider(actions, cost))
    }
}

pub(super) fn search(
    search: &Search,
    judge: &mut Judge<'_>,
    started: Instant,
    mut progress: impl FnMut(Progress),
) -> Result<Tally> {
    let limit = if let Budget::Steps(limit) = search.budget { Some(limit) } else { None };
    let shared = Arc::new(Shared {
        benchmark: judge.benchmark.clone(),
        objective: judge.objective.clone(),
        initial: judge.initial,
        seed: search.seed,
        patience: search.patience.max(1),
        next_episode: AtomicU64::new(0),
        steps: AtomicU64::new(0),
        steps_left: AtomicU64::new(limit.unwrap_or(u64::MAX)),
        stop: AtomicBool::new(false),
        best: Mutex::new((judge.best_actions.clone(), if limit.is_some() { 0 } else { u64::MAX })),
        best_changed: Condvar::new(),
    });
    let stopper = Stopper(&shared);
    let events = start_threads(search, judge, &shared)?;
    let mut ledger = Ledger {
        limit,
        waiting: BTreeMap::new(),
        current: 0,
        spent: 0,
        failed: 0,
        candidates: Vec::new(),
        closed: None,
    };

    let mut last_tick = Instant::now();
    let stopped = loop {
        let fraction = match search.budget {
            Budget::Time(time) => started.elapsed().div_duration_f64(time),
            Budget::Steps(limit) => ledger.spent as f64 / limit as f64,
        };
        if search.interrupt.load(Relaxed) {
            break StopReason::Interrupted;
        } else if fraction.is_nan() || fraction >= 1.0 {
            break if limit.is_some() { StopReason::Steps } else { StopReason::Time };
        }
        match events.recv_timeout(TICK) {
            Ok(message) => message.map(|(episode, event)| ledger.record(episode, event))?,
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(_) => return Err(Error::new(ErrorKind::Internal, "the search's threads have panicked")),
        }
        shared.steps_left.store(limit.map_or(u64::MAX, |limit| limit.saturating_sub(ledger.spent)), Relaxed);
        if last_tick.elapsed() >= TICK || ledger.closed.is_some() {
            ledger.submit(judge, &shared)?;
            progress(Progress {
                fraction,
                steps: shared.steps.load(Relaxed),
                best: judge.best,
                saving: judge.saving(),
            });
            // Checking candidates can be slow. Taking in all that came meanwhile skips those already beaten.
            for message in events.try_iter().take(1 << 16) {
                message.map(|(episode, event)| ledger.record(episode, event))?;
            }
            last_tick = Instant::now();
        }
    };

    drop(stopper);
    let mut steps = limit.unwrap_or_default();
    if stopped != StopReason::Steps {
        ledger.limit = None;
        std::mem::take(&mut ledger.waiting).into_values().flatten().for_each(|event| ledger.count(event));
    }
    let deadline = Instant::now() + GRACE;
    while let Ok(message) = events.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
        message.into_iter().for_each(|(episode, event)| ledger.record(episode, event));
    }
    if stopped != StopReason::Steps {
        steps = shared.steps.load(Relaxed);
    }
    ledger.submit(judge, &shared)?;
    Ok(Tally { steps, failed_steps: ledger.failed, stopped })
}

type Message = Result<(u64, Event)>;

fn start_threads(
    search: &Search,
    judge: &mut Judge<'_>,
    shared: &Arc<Shared>,
) -> Result<mpsc::Receiver<Message>> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (sender, events) = mpsc::channel();
    for _ in 0..search.jobs.unwrap_or(if judge.is_measured() { 1 } else { cores }).max(1) {
        let (mut env, shared, sender) = (judge.fork()?, shared.clone(), sender.clone());
        let work = move || {
            while !shared.stop.load(Relaxed) {
                let number = shared.next_episode.fetch_add(1, Relaxed);
                let ended =
                    episode(env.as_mut(), &shared, number, |event| drop(sender.send(Ok((number, event)))));
                if sender.send(ended.map(|steps| (number, Event::Ended { steps }))).is_err() {
                    break;
                }
            }
            // The channel closing is the sign that the environment is gone.
            drop(env);
            drop(sender);
        };
        let thread = std::thread::Builder::new().name("optgym-search".into()).spawn(work);
        thread.map_err(|error| Error::io("cannot start a search thread", error))?;
    }
    Ok(events)
}

/// Takes `env` to where the episode starts, and returns the actions that lead there and their cost. They are no
/// steps of the search, since that state has been measured before.
fn begin(env: &mut dyn Env, shared: &Shared, number: u64, query: &Query) -> Result<(Vec<Value>, f64)> {
    let Objective { observation, baseline, .. } = &shared.objective;
    env.start(Some(shared.benchmark.clone()))?;
    let actions = match ORIGINS[number as usize % ORIGINS.len()] {
        Origin::Reset => Vec::new(),
        Origin::Baseline => {
            let names = baseline.iter().flat_map(|baseline| &baseline.actions);
            names.map(|name| env.action_space().action(name)).collect::<Result<_>>().unwrap_or_default()
        }
        Origin::Best => shared.best_before(number),
    };
    if !actions.is_empty() && !shared.stop.load(Relaxed) {
        match env.apply(&actions, query) {
            Ok(step) if !step.terminated && !step.truncated => {
                return Ok((actions, cost_of(observation, &step.observations[0])?));
            }
            Err(error) if !is_bad_luck(&error) => return Err(error),
            _ => drop(env.start(None)?),
        }
    }
    Ok((Vec::new(), shared.initial))
}

/// Runs one episode, and returns the number of steps that it took.
fn episode(env: &mut dyn Env, shared: &Shared, number: u64, mut report: impl FnMut(Event)) -> Result<u64> {
    let Objective { observation, goal, .. } = &shared.objective;
    let query = Query::default().observe(observation);
    let mut rng = ChaCha8Rng::seed_from_u64(shared.seed);
    rng.set_stream(number);
    let (mut actions, mut best) = begin(env, shared, number, &query)?;

    let (mut step, mut fruitless) = (0, 0);
    while fruitless < shared.patience && step < shared.steps_left.load(Relaxed) && !shared.stop.load(Relaxed)
    {
        let action = env.action_space().space.sample(&mut rng)?;
        let outcome = env.apply(std::slice::from_ref(&action), &query);
        (step, fruitless) = (step + 1, fruitless + 1);
        shared.steps.fetch_add(1, Relaxed);
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(error) if is_bad_luck(&error) => {
                tracing::info!(%error, "a step failed");
                report(Event::Failed { step });
                continue;
            }
            Err(error) => return Err(error),
        };
        if outcome.had_effect {
            actions.push(action);
            let cost = cost_of(observation, &outcome.observations[0])?;
            if goal.gain(best, cost) > 0.0 {
                (best, fruitless) = (cost, 0);
                report(Event::Improved { step, actions: actions.clone(), cost });
            }
        }
        if outcome.terminated || outcome.truncated {
            break;
        }
    }
    Ok(step)
}
