//! Running trials side by side, within a budget.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use optgym_proto::{Error, Result};

use crate::linked::choices::{Choice, Choices};
use crate::search::{Budget, StopReason, watch};
use crate::threads::in_parallel;

/// With a budget of steps, a round has this many trials on any number of cores, so the result is the same on all.
const FIXED_ROUND: usize = 4;
/// A trial that takes this many times as long as the usual one is given up.
const PATIENCE: u32 = 20;

pub struct Trials {
    pub budget: Budget,
    pub jobs: usize,
    pub banned: BTreeSet<Choice>,
    pub steps: u64,
    /// The first error of a trial.
    pub failure: Option<Error>,
    /// The time to leave for what follows the search.
    pub reserve: Duration,
    /// How long a trial has taken lately.
    pub trial_time: Duration,
    /// A trial is given up after this long, if not sooner.
    pub longest_trial: Duration,
    started: Instant,
    interrupt: Arc<AtomicBool>,
}

impl Trials {
    pub fn new(budget: Budget, started: Instant, jobs: usize, interrupt: Arc<AtomicBool>) -> Self {
        let (banned, steps, failure, reserve, trial_time) = Default::default();
        let longest_trial = Duration::MAX;
        Self { budget, jobs, banned, steps, failure, reserve, trial_time, longest_trial, started, interrupt }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn time_limit(&self) -> Option<Duration> {
        if let Budget::Time(limit) = self.budget { Some(limit) } else { None }
    }

    /// At least half of the time is for searching, whatever is reserved.
    pub fn search_time(&self) -> Option<Duration> {
        self.time_limit().map(|limit| limit.saturating_sub(self.reserve).max(limit / 2))
    }

    /// How much of the budget has gone, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        let spent = match self.budget {
            Budget::Steps(limit) => self.steps as f64 / limit as f64,
            _ => self.elapsed().as_secs_f64() / self.search_time().unwrap_or_default().as_secs_f64(),
        };
        spent.min(1.0)
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.load(Relaxed)
    }

    /// Whether there is room for this many rounds, one after another.
    pub fn has_room(&self, rounds: u32) -> bool {
        let has_time = self.search_time().is_none_or(|time| self.elapsed() + self.trial_time * rounds < time);
        has_time && self.fraction() < 1.0 && !self.is_interrupted()
    }

    /// How many trials a round should have. Where they have been quick, two for each core leave the cores less idle.
    pub fn round(&self) -> usize {
        match self.search_time() {
            Some(time) if self.steps > 0 && self.trial_time * 200 < time => 2 * self.jobs,
            Some(_) => self.jobs,
            None => FIXED_ROUND,
        }
    }

    pub fn is_allowed(&self, choices: &Choices) -> bool {
        self.banned.iter().all(|Choice(scope, word)| !choices.has(scope, word))
    }

    /// Runs `trial` on each, until `end`. A trial that fails, or has a banned choice, has no result.
    pub fn each<T: Send>(
        &mut self,
        all: &[Choices],
        end: Option<Duration>,
        trial: impl Fn(&Choices) -> Result<T> + Sync,
    ) -> Vec<Option<T>> {
        let end = end.map(|time| self.started + time);
        // The first trials do work that later ones reuse, so nothing is known of the usual time until they end.
        let patience = Some(self.longest_trial.min(self.trial_time * PATIENCE + Duration::from_secs(10)))
            .filter(|_| end.is_some() && self.steps > 0);
        let (interrupt, allowed) = (
            &self.interrupt,
            Vec::from_iter(all.iter().map(|each| Some(each).filter(|each| self.is_allowed(each)))),
        );
        let results = in_parallel(self.jobs, &allowed, |choices| {
            let (interrupt, started) = (interrupt.clone(), Instant::now());
            let is_over = move || {
                interrupt.load(Relaxed)
                    || end.is_some_and(|end| Instant::now() > end)
                    || patience.is_some_and(|limit| started.elapsed() > limit)
            };
            let choices = choices.filter(|_| !is_over())?;
            Some((watch::unless(is_over, || trial(choices))?, started.elapsed()))
        });
        self.steps += all.len() as u64;
        if let Some(longest) = results.iter().flatten().map(|(_, time)| *time).max() {
            self.trial_time = longest.max(self.trial_time * 3 / 4);
        }
        for error in results.iter().flatten().filter_map(|(result, _)| result.as_ref().err()) {
            tracing::debug!(%error, "a trial failed");
            self.failure.get_or_insert_with(|| error.clone());
        }
        results.into_iter().map(|result| result?.0.ok()).collect()
    }

    /// Why the search has ended.
    pub fn stopped(&self) -> StopReason {
        match self.budget {
            _ if self.is_interrupted() => StopReason::Interrupted,
            _ if self.fraction() < 0.9 && self.has_room(2) => StopReason::Exhausted,
            Budget::Steps(_) => StopReason::Steps,
            _ => StopReason::Time,
        }
    }
}
