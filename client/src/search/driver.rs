//! Runs a strategy's trials on all cores, until the budget is spent.
//!
//! Under a budget of time, the strategy learns of each trial as it ends. Under a budget of steps it learns of
//! them in the order that it proposed them, and is always a set number of trials ahead. Neither that order nor
//! that number depends on the threads, which is what makes a search repeatable.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use optgym_proto::{Error, Result, Value};
use optgym_service::catch_panic;
use rand::SeedableRng;

use super::judge::Judge;
use super::monitor::{Sender, TICK, Update, is_long};
use super::strategies::{Context, SearchSpace, TrialRng};
use super::trial::walker::{Outcome, Signals, Trial, Walker};
use super::trimming::trimming_steps;
use super::{Budget, Progress, Search, StopReason};

/// How long a step that is under way may take to finish once the search has stopped.
const GRACE: Duration = Duration::from_secs(1);
/// The least and the most of a budget of time that is left for trimming the result.
const TRIMMING_SHARE: (f64, f64) = (0.03, 0.2);

/// A trial's number, the trial, and the actions that it must pass over.
type QueuedTrial = (u64, Trial, Arc<[Value]>);

/// The threads, which stop when this is dropped.
struct Pool {
    size: usize,
    trials: Option<crossbeam_channel::Sender<QueuedTrial>>,
    outcomes: mpsc::Receiver<(u64, Result<Outcome>)>,
    signals: Arc<Signals>,
}

impl Pool {
    fn start(size: usize, judge: &mut Judge<'_>, steps: u64, longest_wait: Duration) -> Result<Self> {
        let signals = Arc::new(Signals {
            stop: AtomicBool::new(false),
            steps_left: AtomicU64::new(steps),
            steps_taken: AtomicU64::new(0),
            longest_wait,
        });
        let ((trials, queue), (sender, outcomes)) = (crossbeam_channel::unbounded(), mpsc::channel());
        for _ in 0..size {
            let (queue, sender) = (queue.clone(), sender.clone());
            let mut walker = Walker::new(judge.fork()?, judge.task.clone(), signals.clone());
            let work = move || {
                for (number, trial, banned) in queue {
                    let _ =
                        sender.send((number, catch_panic("a search thread", || walker.run(trial, banned))));
                }
                // The channel closing is the sign that the environment is gone.
                drop(walker);
                drop(sender);
            };
            let thread = std::thread::Builder::new().name("optgym-search".into()).spawn(work);
            thread.map_err(|error| Error::io("cannot start a search thread", error))?;
        }
        Ok(Self { size, trials: Some(trials), outcomes, signals })
    }

    fn stop(&mut self) {
        self.signals.stop.store(true, Relaxed);
        self.trials = None;
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.stop();
    }
}

pub(super) fn drive(search: &Search, judge: &mut Judge<'_>, news: &Sender) -> Result<StopReason> {
    if judge.task.is_over_at_reset {
        return Ok(StopReason::Exhausted);
    }
    let (clock, space) = (judge.clock.clone(), Arc::new(SearchSpace::new(judge.task.clone())));
    let mut optimizer = match &search.custom {
        Some(custom) => custom.start(),
        None => search.strategy.start(&space, search.patience),
    };
    let limit = if let Budget::Steps(limit) = search.budget { Some(limit) } else { None };
    let is_noisy = judge.task.is_noisy;
    let size = search.jobs.unwrap_or(if is_noisy { 1 } else { super::cores() }).max(1);
    // One pass that runs away must not take the whole budget. The baseline has shown what is usual.
    let longest_wait = match search.budget {
        Budget::Time(time) if !is_noisy => (time / 10).max(10 * clock.elapsed()).max(GRACE),
        _ => Duration::MAX,
    };
    let mut pool = Pool::start(size, judge, limit.unwrap_or(u64::MAX), longest_wait)?;

    let (mut proposed, mut learned, mut spent, mut last_tick) = (0, 0, 0, Instant::now());
    // Trials that were proposed before the best turned out to be wrong may have built on it.
    let mut trusted_from = 0;
    let (mut ended, mut shares) = (BTreeMap::new(), 0.0_f64);
    let stopped = loop {
        let reserve =
            judge.reserve() + judge.task.baseline_time * 3 / 4 * u32::from(optimizer.has_conclusion());
        let share_of = |time: Duration| clock.elapsed().div_duration_f64(time.saturating_sub(reserve));
        let fraction = match search.budget {
            Budget::Time(time) if is_noisy => share_of(time),
            Budget::Time(time) => {
                let share = share_of(time);
                let share_per_step = share * size as f64 / spent.max(1) as f64;
                let trimming = share_per_step * trimming_steps(&judge.task, judge.best().actions.len());
                share / (1.0 - trimming.clamp(TRIMMING_SHARE.0, TRIMMING_SHARE.1))
            }
            Budget::Steps(limit) => spent as f64 / limit as f64,
        };
        if clock.is_interrupted() {
            break StopReason::Interrupted;
        } else if fraction.is_nan() || fraction >= 1.0 {
            break if limit.is_some() { StopReason::Steps } else { StopReason::Time };
        }
        let is_spent = optimizer.patience().is_some_and(|steps| spent > steps + 10 * judge.steps_at_best());
        if is_spent && limit.is_none() {
            break StopReason::Exhausted;
        }
        if judge.review(fraction)? {
            optimizer.roll_back(judge.best());
            trusted_from = proposed;
        }
        if last_tick.elapsed() >= TICK {
            let (steps, best) = (pool.signals.steps_taken.load(Relaxed), judge.task.cost(judge.best().cost));
            let _ = news.send(Update::Progress(Progress { fraction, steps, best, saving: judge.saving() }));
            last_tick = Instant::now();
        }

        // The further ahead, the more cores are busy, and the later each trial builds on the others.
        let lead = if limit.is_some() && !is_noisy { (learned / 32).clamp(2, 32) } else { pool.size as u64 };
        while proposed < learned + lead {
            let mut rng = TrialRng::seed_from_u64(search.seed);
            rng.set_stream(proposed);
            let context = Context { number: proposed, fraction, best: judge.best(), space: &space };
            if proposed > learned && !optimizer.is_ready(&context) {
                break;
            }
            let trial = optimizer.ask(&context, rng);
            let _ = pool.trials.as_ref().map(|trials| trials.send((proposed, trial, judge.banned())));
            proposed += 1;
        }

        let next = |ended: &mut BTreeMap<u64, Outcome>| match limit {
            Some(_) => ended.remove_entry(&learned),
            None => ended.pop_first(),
        };
        let Some((number, mut outcome)) = next(&mut ended) else {
            if let Ok((number, outcome)) = pool.outcomes.recv_timeout(TICK) {
                ended.insert(number, outcome?);
            }
            continue;
        };
        shares += outcome.shares;
        pool.signals.steps_taken.fetch_add(shares as u64, Relaxed);
        (outcome.steps, shares) = (outcome.steps + shares as u64, shares.fract());
        let allowed = limit.map_or(u64::MAX, |limit| limit - spent);
        outcome.finds.retain(|(step, _)| *step <= allowed && number >= trusted_from);
        outcome.failures.retain(|(step, ..)| *step < allowed);
        (learned, spent) = (learned + 1, spent + outcome.steps.min(allowed));
        if let Some(limit) = limit {
            pool.signals.steps_left.store(limit - spent, Relaxed);
        }
        optimizer.tell(number, judge.record_outcome(outcome, spent)?);
    };

    tracing::debug!(?stopped, reserve = ?judge.reserve(), "the trials are over");
    pool.stop();
    let deadline = Instant::now() + GRACE;
    while let Ok((number, outcome)) =
        pool.outcomes.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        ended.extend(outcome.ok().map(|outcome| (number, outcome)));
    }
    if stopped != StopReason::Steps {
        for (_, outcome) in ended.split_off(&trusted_from) {
            spent += outcome.steps;
            judge.record_outcome(outcome, spent)?;
        }
    }
    if let Some(actions) = optimizer.conclude().filter(|_| stopped != StopReason::Interrupted) {
        judge.consider(actions)?;
    }
    if stopped == StopReason::Time && spent == 0 && is_long(&clock, clock.elapsed()) {
        let text = format!("no step was taken in {:.0?}; a search of it needs more time", clock.elapsed());
        let _ = news.send(Update::Cost(text));
    }
    Ok(stopped)
}
