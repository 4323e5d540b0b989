//! Random search.
//!
//! Episodes are numbered, and each draws from its own stream of the seed. Under a budget of steps they count
//! in that order, whichever thread ran them and whenever it finished, which is what makes a search repeatable.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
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
            Event::Ended { steps } => (self.spent, self.current) = (self.spent + steps, self.current + 1),
            _ => {}
        }
    }

    /// Offers the candidates, best first, so that most need no checking.
    fn submit(&mut self, judge: &mut Judge<'_>) -> Result<()> {
        let goal = judge.objective.goal;
        self.candidates.sort_by(|a, b| goal.gain(0.0, b.1).total_cmp(&goal.gain(0.0, a.1)));
        self.candidates.drain(..).try_for_each(|(actions, cost)| judge.consider(actions, cost))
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
    });
    // Dropping `events` stops the threads too, so an early return leaves none running.
    let events = start_threads(search, judge, &shared)?;
    let mut ledger =
        Ledger { limit, waiting: BTreeMap::new(), current: 0, spent: 0, failed: 0, candidates: Vec::new() };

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
        if last_tick.elapsed() >= TICK {
            ledger.submit(judge)?;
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

    shared.stop.store(true, Relaxed);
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
    ledger.submit(judge)?;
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

/// Runs one episode, and returns the number of steps that it took.
fn episode(env: &mut dyn Env, shared: &Shared, number: u64, mut report: impl FnMut(Event)) -> Result<u64> {
    let Objective { observation, goal, .. } = &shared.objective;
    let query = Query::default().observe(observation);
    let mut rng = ChaCha8Rng::seed_from_u64(shared.seed);
    rng.set_stream(number);
    env.start(Some(shared.benchmark.clone()))?;

    let (mut actions, mut best, mut step, mut fruitless) = (Vec::new(), shared.initial, 0, 0);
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
