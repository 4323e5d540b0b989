//! `auto` for an episode of decisions. It sweeps through flips of the best episode, many in one compilation, and keeps
//! those that gain when they are tried on the whole.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use optgym_proto::{Decisions, Result};
use optgym_service::lock;
use rand::SeedableRng;
use rand::seq::SliceRandom;

use super::decisions::moves::{Layout, Move, Stage};
use super::decisions::play::{Plan, Played, Scope, Taken};
use super::judge::Judge;
use super::monitor::{Sender, Update};
use super::trial::task::{Task, is_recoverable};
use super::{Budget, Progress, Search, StopReason, Strategy, TrialRng};
use crate::flips::{self, Pack};
use crate::threads::in_parallel;
use crate::{Env, Policy};

/// The compilations of a round under a budget of steps, where nothing may depend on the number of jobs.
const ROUND: usize = 4;
/// How often winners that do not gain together are halved.
const MAX_HALVINGS: usize = 3;

/// The hints to flip by, if the search is one for that.
pub(super) fn hints<'a>(search: &Search, task: &'a Task) -> Option<&'a Decisions> {
    let is_open = search.strategy == Strategy::Auto && search.custom.is_none();
    task.hints.decisions.as_ref().filter(|_| is_open && !task.is_noisy && !task.is_over_at_reset)
}

struct Flipper<'a, 'j> {
    search: &'a Search,
    judge: &'a mut Judge<'j>,
    news: &'a Sender,
    hints: &'a Decisions,
    /// Those that no trial is using.
    envs: Mutex<Vec<Box<dyn Env>>>,
    /// It takes the decisions that the best episode does not have.
    policy: Option<Policy>,
    best: Played,
    layout: Layout,
    /// The first episode, which is the default's, until the search has left it.
    fallback: Option<Played>,
    /// Once a best has been wrong, each is validated before it is built on.
    is_wary: bool,
    /// For each flip that has been tried, what it loses for each decision that it changes.
    regrets: HashMap<(Scope, usize), f64>,
    /// The costs in a move's reach when it was tried. It is not tried again while they stand.
    tried: HashMap<Move, Vec<u64>>,
}

/// Searches, and returns why it stopped and what another action would lose at each decision of the best.
pub(super) fn drive(
    search: &Search,
    judge: &mut Judge<'_>,
    hints: &Decisions,
    news: &Sender,
) -> Result<(StopReason, Vec<f64>)> {
    let builtin = || Policy::load("builtin").ok().filter(|policy| policy.check(judge.env).is_ok());
    let policy = search.policy.clone().or_else(builtin);
    let envs = (0..search.jobs.unwrap_or_else(super::cores).max(1)).map(|_| judge.fork());
    let envs = Mutex::new(envs.collect::<Result<_>>()?);
    let (best, regrets, tried) = Default::default();
    let layout = Layout::of(&best);
    let mut flipper = Flipper {
        search,
        judge,
        news,
        hints,
        envs,
        policy,
        best,
        layout,
        fallback: None,
        is_wary: false,
        regrets,
        tried,
    };
    flipper.run()?;
    let stopped = match search.budget {
        _ if flipper.judge.clock.is_interrupted() => StopReason::Interrupted,
        _ if flipper.fraction() < 1.0 => StopReason::Exhausted,
        Budget::Time(_) => StopReason::Time,
        Budget::Steps(_) => StopReason::Steps,
    };
    flipper.judge.validate_best()?;
    let is_reported = flipper.judge.best().actions == flipper.best.candidate().actions;
    Ok((stopped, if is_reported { flipper.contributions() } else { Vec::new() }))
}

impl Flipper<'_, '_> {
    fn run(&mut self) -> Result<()> {
        let policies = [None].into_iter().chain(self.policy.clone().map(Some)).collect::<Vec<_>>();
        let empty = Played::default();
        let plan = |policy| Plan { base: &empty, flips: HashMap::new(), policy: Option::as_ref(policy) };
        let results = self.trials(&policies.iter().map(plan).collect::<Vec<_>>());
        let mut starts = self.count(results)?.into_iter();
        let Some(default) = starts.next().flatten() else { return Ok(()) };
        self.adopt(default);
        match starts.next().flatten() {
            Some(played) if played.cost <= self.best.cost => drop(self.offer(played)?),
            _ => self.policy = None,
        }

        let (mut rng, mut stage) = (TrialRng::seed_from_u64(self.search.seed), 0);
        while stage < Stage::ALL.len() && self.goes_on() {
            let mut queue = self.layout.moves(&self.best, Stage::ALL[stage], self.hints.subject.is_some());
            queue.retain(|change| self.is_new(change));
            if self.search.seed != 0 {
                queue.shuffle(&mut rng);
            }
            let before = self.best.cost;
            while !queue.is_empty() && self.goes_on() {
                self.round(&mut queue)?;
            }
            // What has changed may let the likelier moves gain again.
            stage = if self.best.cost < before { 0 } else { stage + 1 };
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
            Budget::Steps(limit) => self.judge.steps as f64 / limit as f64,
        }
    }

    fn goes_on(&self) -> bool {
        let (fraction, Judge { steps, task, .. }) = (self.fraction(), &*self.judge);
        let (best, saving) = (task.cost(self.judge.best().cost), self.judge.saving());
        let progress = Progress { fraction: fraction.min(1.0), steps: *steps, best, saving };
        let _ = self.news.send(Update::Progress(progress));
        fraction < 1.0 && !self.judge.clock.is_interrupted()
    }

    /// Without the costs of parts, every move shows in the whole.
    fn reach(&self, change: &Move) -> BTreeSet<String> {
        if self.judge.task.hints.parts.is_some() {
            self.layout.reach(&self.best, change)
        } else {
            [String::new()].into()
        }
    }

    fn costs_in(&self, reach: &BTreeSet<String>) -> Vec<u64> {
        let cost = |part: &String| self.best.parts.get(part).copied().unwrap_or_default();
        if self.best.parts.is_empty() {
            vec![self.best.cost.to_bits()]
        } else {
            reach.iter().map(cost).collect()
        }
    }

    fn is_new(&self, change: &Move) -> bool {
        change.iter().all(|flip| self.layout.changed(&self.best, flip).next().is_some())
            && self.tried.get(change).is_none_or(|costs| *costs != self.costs_in(&self.reach(change)))
    }

    /// Plays as many of the plans as the budget allows, side by side. One that ran out of time has no result.
    fn trials(&self, plans: &[Plan<'_>]) -> Vec<Option<Result<Played>>> {
        let (task, clock, reserve, hints) =
            (&self.judge.task, &self.judge.clock, self.judge.reserve(), self.hints);
        let room = match self.search.budget {
            Budget::Steps(limit) => limit.saturating_sub(self.judge.steps) as usize,
            Budget::Time(_) => usize::MAX,
        };
        let envs = &self.envs;
        in_parallel(self.jobs(), &plans[..plans.len().min(room)], |plan| {
            let mut env = lock(envs).pop().expect("there is one for each job");
            let played = clock.sparing(reserve, || plan.play(task, hints, &mut *env));
            lock(envs).push(env);
            played
        })
    }

    /// Counts the trials, and gives the episodes of those that did not fail.
    fn count(&mut self, results: Vec<Option<Result<Played>>>) -> Result<Vec<Option<Played>>> {
        self.judge.steps += results.iter().flatten().count() as u64;
        let episode = |result: Option<Result<Played>>| match result.transpose() {
            Err(error) if is_recoverable(&error) => {
                tracing::info!(%error, "a step failed");
                self.judge.failed_steps += 1;
                Ok(None)
            }
            other => other,
        };
        results.into_iter().map(episode).collect()
    }

    /// Plays the best again with each of the sets of moves.
    fn with_moves<'m>(&mut self, sets: impl Iterator<Item = Vec<&'m Move>>) -> Result<Vec<Option<Played>>> {
        let (base, policy) = (&self.best, self.policy.as_ref());
        let plan =
            |set: Vec<&Move>| Plan { base, flips: set.into_iter().flatten().cloned().collect(), policy };
        let results = self.trials(&sets.map(plan).collect::<Vec<_>>());
        self.count(results)
    }

    fn round(&mut self, queue: &mut Vec<Move>) -> Result<()> {
        let size = if self.judge.clock.limit.is_some() { ROUND.max(2 * self.jobs()) } else { ROUND };
        queue.retain(|change| self.is_new(change));
        let packs = (0..size).map(|_| flips::pack(queue, |change| self.reach(change)));
        let packs: Vec<Pack<Move, String>> = packs.take_while(|pack| !pack.is_empty()).collect();
        let episodes =
            self.with_moves(packs.iter().map(|pack| pack.iter().map(|(change, _)| change).collect()))?;

        let (mut winners, mut lowest) = (Vec::new(), None::<Played>);
        for (pack, played) in packs.into_iter().zip(episodes) {
            for (change, reach) in &pack {
                self.tried.insert(change.clone(), self.costs_in(reach));
                let Some(played) = &played else { continue };
                let gain = match pack.len() {
                    1 => self.best.cost - played.cost,
                    _ => flips::gain(reach, &self.best.parts, &played.parts),
                };
                self.note_regret(change, gain);
                winners.extend((gain > 0.0).then(|| (gain, change.clone())));
            }
            lowest = lowest.into_iter().chain(played).min_by(|a, b| a.cost.total_cmp(&b.cost));
        }
        winners.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut winners: Vec<_> = winners.into_iter().map(|(_, change)| change).collect();
        let together = flips::pack(&mut winners, |change| self.reach(change));
        // Those that meet a better one are tried again after it.
        winners.iter().for_each(|change| drop(self.tried.remove(change)));
        queue.splice(..0, winners);
        if self.judge.task.hints.parts.is_some() {
            self.confirm(&together.iter().map(|(change, _)| change).collect::<Vec<_>>(), 0)?;
        }
        lowest.map_or(Ok(false), |played| self.offer(played))?;

        if self.judge.review(self.fraction())? {
            self.is_wary = true;
            self.fallback.take().into_iter().for_each(|played| self.adopt(played));
        }
        Ok(())
    }

    fn confirm(&mut self, winners: &[&Move], halvings: usize) -> Result<()> {
        if winners.is_empty() || halvings > MAX_HALVINGS {
            return Ok(());
        }
        let played = self.with_moves([winners.to_vec()].into_iter())?.pop().flatten();
        if played.map_or(Ok(false), |played| self.offer(played))? || winners.len() == 1 {
            return Ok(());
        }
        let (first, second) = winners.split_at(winners.len() / 2);
        [first, second].into_iter().try_for_each(|half| self.confirm(half, halvings + 1))
    }

    /// Builds on the episode from now on, if it is better.
    fn offer(&mut self, played: Played) -> Result<bool> {
        if played.cost >= self.best.cost {
            return Ok(false);
        }
        let candidate = played.candidate();
        if candidate.cost < self.judge.best().cost {
            match self.is_wary {
                true => self.judge.set_best_if_valid(candidate.clone())?,
                false => self.judge.set_best(candidate.clone()),
            }
            if self.judge.best().actions != candidate.actions {
                return Ok(false);
            }
        }
        let earlier = std::mem::take(&mut self.best);
        self.fallback.get_or_insert(earlier);
        self.adopt(played);
        Ok(true)
    }

    fn adopt(&mut self, played: Played) {
        (self.layout, self.best) = (Layout::of(&played), played);
    }

    fn note_regret(&mut self, change: &Move, gain: f64) {
        let [flip] = &change[..] else { return };
        let changed: Vec<_> = self.layout.changed(&self.best, flip).collect();
        let share = gain / changed.len() as f64;
        if share > 0.0 && share.is_finite() {
            // It will be taken, and then it is going back that loses.
            self.regrets.insert((flip.0.clone(), self.best.decisions[changed[0]].action), share);
        }
        self.regrets.insert(flip.clone(), -share);
    }

    /// For each decision, the least that any flip of it has been seen to lose.
    fn contributions(&self) -> Vec<f64> {
        let least = |taken: &Taken| {
            let flips = taken
                .site
                .scopes()
                .into_iter()
                .flat_map(|scope| taken.others.iter().map(move |&other| (scope.clone(), other)));
            let regrets =
                flips.filter_map(|flip| self.regrets.get(&flip).copied()).filter(|regret| regret.is_finite());
            regrets.reduce(f64::min).map_or(0.0, |regret| (regret.max(0.0) * 100.0).round() / 100.0)
        };
        self.best.decisions.iter().map(least).collect()
    }
}
