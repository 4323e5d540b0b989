//! `auto` for a time or a rate, where the environment names its levers. It races the large ones, and then changes the whole
//! program and its hot parts as a model suggests. Building and timing never overlap, and no program is entered twice.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use optgym_proto::{Digest, Error, ErrorKind, Goal, LeverKind, Racing, Result, Value};
use optgym_service::lock;
use rand::SeedableRng;

use super::judge::Judge;
use super::levers::{Change, Levers, Setting};
use super::monitor::{Sender, Update};
use super::trial::task::{Task, is_recoverable, measure};
use super::trial::walker::Candidate;
use super::trial::watch::retried;
use super::{Budget, Progress, Search, StopReason, TrialRng};
use crate::Env;
use crate::racing::{self, Belief, Lap, Racer, Standing};
use crate::threads::in_parallel;

/// The candidates of a round, if there are no more jobs than that.
const FIELD: usize = 4;
/// It ends after this many rounds in a row with no gain for each change that it can make.
const PATIENCE: usize = 2;

struct Entrant {
    setting: Setting,
    actions: Vec<Value>,
    /// In the state that those reach.
    env: Box<dyn Env>,
    code: Digest,
}

struct Races<'a, 'j> {
    search: &'a Search,
    judge: &'a mut Judge<'j>,
    news: &'a Sender,
    hints: &'a Racing,
    levers: Levers,
    racer: Racer,
    tried: HashSet<Setting>,
    entered: HashSet<Digest>,
    runs: u64,
    run_time: Duration,
}

/// The hints to race by, if the search is one for that and its best is the baseline. Where actions reach that, the
/// levers must start from it.
pub(super) fn hints<'a>(search: &Search, task: &'a Task, best: &Candidate) -> Option<&'a Racing> {
    let is_open = task.is_noisy && best.actions == task.to_baseline;
    let has_levers = |hints: &&Racing| {
        let levers = Levers::new(task, hints);
        match levers.actions(&Setting::new()) {
            first if first == task.to_baseline => !levers.starts().is_empty(),
            _ => task.to_baseline.is_empty(),
        }
    };
    task.hints.racing.as_ref().filter(|_| is_open && search.may_race()).filter(has_levers)
}

pub(super) fn drive(
    search: &Search,
    judge: &mut Judge<'_>,
    hints: &Racing,
    news: &Sender,
) -> Result<StopReason> {
    let (levers, racer) = (Levers::new(&judge.task, hints), Racer::new(search.seed));
    let (tried, entered, runs, run_time) = Default::default();
    let mut races = Races { search, judge, news, hints, levers, racer, tried, entered, runs, run_time };
    races.run()?;
    Ok(match search.budget {
        _ if races.judge.clock.is_interrupted() => StopReason::Interrupted,
        _ if races.fraction() < 1.0 => StopReason::Exhausted,
        Budget::Time(_) => StopReason::Time,
        Budget::Steps(_) => StopReason::Steps,
    })
}

impl Races<'_, '_> {
    fn run(&mut self) -> Result<()> {
        let baseline = (Setting::new(), self.judge.task.to_baseline.clone());
        let Some(mut best) = self.enter(vec![baseline])?.pop().flatten() else { return Ok(()) };
        // A first guess is raced alone, so that a short search has at least that.
        if self.levers.actions(&Setting::new()) != best.actions {
            self.race_starts(&mut best, &[Setting::new()])?;
        }
        self.tried.insert(Setting::new());
        self.race_starts(&mut best, &self.levers.starts())?;
        let hot = self.hot_parts(&mut best)?;
        self.levers.add_parts(&hot);

        let (mut rng, mut idle) = (TrialRng::seed_from_u64(self.search.seed), 0);
        while self.goes_on() && idle < PATIENCE * self.levers.count() {
            let is_new = |setting: &Setting| !self.tried.contains(setting);
            let plans = self.levers.plan(&best.setting, FIELD.max(self.jobs()), is_new, &mut rng);
            if plans.is_empty() {
                break;
            }
            idle = if self.round(&mut best, &plans)? { 0 } else { idle + 1 };
        }
        Ok(())
    }

    fn race_starts(&mut self, best: &mut Entrant, starts: &[Setting]) -> Result<()> {
        let mut field: Vec<_> = self.build(starts)?.into_iter().flatten().collect();
        let standings = self.race(best, &mut field, Some(racing::LAPS_FOR_STARTS))?;
        if let Some((at, standing)) = racing::leader(&standings).filter(|(_, standing)| standing.gain > 0.0) {
            self.promote(best, field.swap_remove(at), standing)?;
        }
        Ok(())
    }

    fn jobs(&self) -> usize {
        self.search.jobs.unwrap_or_else(super::cores).max(1)
    }

    fn fraction(&self) -> f64 {
        match self.search.budget {
            Budget::Time(time) => {
                self.judge.clock.elapsed().div_duration_f64(time.saturating_sub(self.judge.reserve()))
            }
            Budget::Steps(limit) => self.runs as f64 / limit as f64,
        }
    }

    fn goes_on(&self) -> bool {
        let (fraction, best) = (self.fraction(), self.judge.best().cost);
        let progress =
            Progress { fraction: fraction.min(1.0), steps: self.runs, best, saving: self.judge.saving() };
        let _ = self.news.send(Update::Progress(progress));
        fraction < 1.0 && !self.judge.clock.is_interrupted()
    }

    /// Builds candidates with these changes to `best`, races them and learns from that. Returns whether one has won.
    fn round(&mut self, best: &mut Entrant, plans: &[Vec<Change>]) -> Result<bool> {
        let settings: Vec<_> = plans.iter().map(|changes| Levers::apply(&best.setting, changes)).collect();
        let (mut field, mut entered) = (Vec::new(), Vec::new());
        for (changes, built) in plans.iter().zip(self.build(&settings)?) {
            match built {
                Some(entrant) => {
                    field.push(entrant);
                    entered.push(changes);
                }
                None => self.levers.learn(&best.setting, changes, Belief::NO_GAIN),
            }
        }
        let standings = self.race(best, &mut field, None)?;
        for (changes, standing) in entered.iter().zip(&standings) {
            self.levers.learn(&best.setting, changes, standing.map_or(Belief::FAILED, Standing::belief));
        }
        match racing::leader(&standings).filter(|(_, standing)| standing.is_winner) {
            Some((at, standing)) => self.promote(best, field.swap_remove(at), standing),
            None => Ok(false),
        }
    }

    fn build(&mut self, settings: &[Setting]) -> Result<Vec<Option<Entrant>>> {
        self.tried.extend(settings.iter().cloned());
        let actions = |setting| self.judge.task.with_prelude(&self.levers.actions(setting));
        self.enter(settings.iter().map(|setting| (setting.clone(), actions(setting))).collect())
    }

    /// Compiles them on all cores. One that fails, or whose program has been entered already, has no result.
    fn enter(&mut self, candidates: Vec<(Setting, Vec<Value>)>) -> Result<Vec<Option<Entrant>>> {
        let (task, clock, reserve) =
            (self.judge.task.clone(), self.judge.clock.clone(), self.judge.reserve());
        let (mut settings, mut forks) = (Vec::new(), Vec::new());
        for (setting, actions) in candidates {
            settings.push(setting);
            forks.push((actions, Mutex::new(self.judge.fork()?)));
        }
        let codes = in_parallel(self.jobs(), &forks, |(actions, env)| {
            let env = &mut **lock(env);
            clock.sparing(reserve, || {
                task.go_to(env, actions)?;
                let code = Vec::<u8>::try_from(retried(|| env.observe(&self.hints.code))?)?;
                Ok(task.obstacles(env)?.is_empty().then(|| Digest::of([code])))
            })
        });
        let mut entrants = Vec::new();
        for ((setting, (actions, env)), code) in settings.into_iter().zip(forks).zip(codes) {
            let code = code.map(|code| self.unless_failed(&actions, code)).transpose()?.flatten().flatten();
            let env = env.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner);
            let code = code.filter(|&code| self.entered.insert(code));
            entrants.push(code.map(|code| Entrant { setting, actions, env, code }));
        }
        Ok(entrants)
    }

    /// `None` for an error that is the fault of the actions.
    fn unless_failed<T>(&mut self, actions: &[Value], result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if is_recoverable(&error) => {
                if error.kind() == ErrorKind::Unsupported && self.judge.failed_steps == 0 {
                    let text = format!("the search goes without some actions: {}", error.message());
                    let _ = self.news.send(Update::Cost(text));
                }
                self.judge.record_failure(actions, &error);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// Looks for the fastest of the `field` in so many `laps`, or with none, for one that beats `best`.
    fn race(
        &mut self,
        best: &mut Entrant,
        field: &mut [Entrant],
        laps: Option<usize>,
    ) -> Result<Vec<Option<Standing>>> {
        let (task, clock, count) = (self.judge.task.clone(), self.judge.clock.clone(), field.len());
        let mut racer = std::mem::replace(&mut self.racer, Racer::new(0));
        racer.is_thorough =
            clock.limit.is_some() && self.run_time < clock.elapsed().mul_f64(racing::CHEAP_RUNS);
        let time = |runner: Option<usize>| {
            let entrant = runner.map_or(&mut *best, |at| &mut field[at]);
            let began = Instant::now();
            let run = || measure(&mut *entrant.env, &task.objective.observation);
            let Some(timed) = self.goes_on().then(|| clock.sparing(self.judge.reserve(), run)).flatten()
            else {
                return Ok(Lap::Over);
            };
            (self.runs, self.run_time) = (self.runs + 1, self.run_time + began.elapsed());
            self.judge.steps = self.runs;
            let as_time = |figure| if task.objective.goal == Goal::Minimize { figure } else { 1.0 / figure };
            let seconds = self.unless_failed(&entrant.actions, timed)?.map(as_time);
            Ok(seconds.map_or(Lap::Failed, |seconds| Lap::Seconds(seconds.max(f64::MIN_POSITIVE))))
        };
        let standings = match laps {
            Some(laps) => racer.rank(count, laps, time),
            None => racer.challenge(count, time),
        };
        self.racer = racer;
        standings
    }

    /// Puts `winner` in the place of `best`, if it passes validation.
    fn promote(&mut self, best: &mut Entrant, winner: Entrant, standing: Standing) -> Result<bool> {
        // The cost of a rate is negative.
        let cost = self.judge.best().cost;
        let cost = cost / (cost.signum() * standing.gain).exp();
        self.judge.set_best_if_valid(Candidate { actions: winner.actions.clone(), cost })?;
        let is_valid = self.judge.best().actions == winner.actions;
        tracing::debug!(?standing, is_valid, code = %winner.code, "a candidate has won");
        match is_valid {
            true => *best = winner,
            false => self.levers.ban(&best.setting, &winner.setting),
        }
        Ok(is_valid)
    }

    /// Each part's share of the work.
    fn hot_parts(&mut self, best: &mut Entrant) -> Result<Vec<(String, f64)>> {
        let has_levers = self.hints.levers.iter().any(|lever| lever.kind == LeverKind::Part);
        let Some(name) = self.hints.hot.as_ref().filter(|_| has_levers && self.goes_on()) else {
            return Ok(Vec::new());
        };
        let observed = self.judge.clock.sparing(self.judge.reserve(), || retried(|| best.env.observe(name)));
        let Some(weights) =
            observed.map(|each| self.unless_failed(&best.actions, each)).transpose()?.flatten()
        else {
            return Ok(Vec::new());
        };
        let wrong = |error| Error::new(ErrorKind::Protocol, format!("{name} is not as hinted: {error}"));
        let weights: BTreeMap<String, f64> = serde_json::from_value(weights.to_json()).map_err(wrong)?;
        let total = weights.values().sum::<f64>();
        let mut shares: Vec<_> = weights.into_iter().map(|(name, weight)| (name, weight / total)).collect();
        racing::keep_hot(&mut shares);
        Ok(shares)
    }
}
