//! The search for speed. It races the starts, which differ in the large levers, then changes the whole artifact, and
//! then the hot functions and loops. Each winner becomes the incumbent, and all of them are kept for the closing race.

mod apart;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use optgym_proto::{Digest, Result};
use rand::SeedableRng;
use rand::seq::IndexedRandom;

use super::levers::{Change, Levers};
use super::track::{Entrant, Rules, Track, Verdict, leader};
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::menu::Menu;
use crate::racing::{Belief, LAPS_FOR_STARTS, MAX_CHANGES, PROMISING};
use crate::search::TrialRng;
use crate::tune::blame;
use crate::tune::timing::{Fault, Which};

// Fractions of the budget.

/// Once one start has been built, no other is begun after this.
const STARTS_UNTIL: f64 = 0.15;
/// Where hot functions can be compiled by themselves, and where they cannot.
const WHOLE_UNTIL: (f64, f64) = (0.35, 0.55);

/// If the hot functions have less of the time than this, the whole artifact's levers stay in use beside theirs.
const MOST_OF_THE_TIME: f64 = 0.5;
/// A random candidate has this many changes.
const RANDOM_CHANGES: usize = 4;

/// What the search needs of the project.
pub trait Judge {
    /// Whether the user's test passes on an artifact.
    fn passes(&self, file: &[u8]) -> Result<bool>;
    /// Whether the test is too slow to be run now, after this long a search since it last ran.
    fn is_too_soon(&self, since: Duration) -> bool;
    fn on_ban(&self, choice: &Choice);
    /// `speedup` is the incumbent's by the races so far, and too good.
    fn on_progress(&self, track: &Track<'_>, best: &Entrant, speedup: f64);
}

pub struct Search<'a, 't> {
    pub track: &'a mut Track<'t>,
    menu: &'a Menu,
    judge: &'a dyn Judge,
    rng: TrialRng,
    levers: Levers,
    /// The stock artifact and then each incumbent, with its gain over the stock one.
    chain: Vec<(Entrant, f64)>,
    /// How many of those have passed the test, and when it last ran.
    passed: (usize, Duration),
    /// The code that functions have had, and the change that first gave each.
    fingerprints: HashMap<Digest, Change>,
    /// The changes whose code is known to be new.
    screened: HashSet<Change>,
}

impl<'a, 't> Search<'a, 't> {
    pub fn new(
        track: &'a mut Track<'t>,
        menu: &'a Menu,
        judge: &'a dyn Judge,
        stock: Entrant,
        seed: u64,
    ) -> Self {
        let (rng, passed) = (TrialRng::seed_from_u64(seed), (1, track.trials.elapsed()));
        let (levers, fingerprints, screened) = Default::default();
        Self { track, menu, judge, rng, levers, chain: vec![(stock, 0.0)], passed, fingerprints, screened }
    }

    /// Races the starts and `earlier`, the recipe's choices. The best goes on even if it is no faster than the stock
    /// artifact, which may have no levers.
    pub fn start(&mut self, earlier: &Choices) -> Result<()> {
        let starts = Some(earlier).filter(|earlier| !earlier.is_empty()).into_iter().chain(&self.menu.starts);
        let (starts, mut built) = (Vec::from_iter(starts.cloned()), Vec::new());
        for some in starts.chunks(self.track.trials.jobs) {
            let trials = &self.track.trials;
            let has_any = built.iter().any(Option::is_some);
            if has_any && (trials.fraction() > STARTS_UNTIL || !trials.has_room(4)) || trials.is_interrupted()
            {
                break;
            }
            // What a recipe has is never lost for want of time.
            let end = trials.search_time().filter(|_| !some.contains(earlier));
            built.extend(self.track.build(some, end));
        }
        let stock = self.best().clone();
        let mut verdicts = self.track.enter(&stock, built, Rules::Rank(LAPS_FOR_STARTS))?;
        while let Some((best, standing)) = leader(&verdicts).map(|(best, standing)| (best.clone(), standing))
        {
            // The same with no profile, so that the closing race can tell what the profile gave.
            let plain = self.menu.profile.iter().map(|profile| best.choices.without([profile]));
            let plain = plain.filter(|plain| *plain != best.choices).find_map(|plain| {
                verdicts.iter().find_map(|verdict| match verdict {
                    Verdict::Raced(each, standing) if each.choices == plain => {
                        Some((each.clone(), standing.gain))
                    }
                    _ => None,
                })
            });
            self.chain.extend(plain.into_iter().chain([(best.clone(), standing.gain)]));
            if self.checkpoint()? {
                return Ok(());
            }
            let is_out =
                |each: &Entrant| each.choices == best.choices || !self.track.trials.is_allowed(&each.choices);
            verdicts.retain(|verdict| !matches!(verdict, Verdict::Raced(each, _) if is_out(each)));
        }
        let mut wrong = starts.iter().zip(&verdicts).filter(|(_, verdict)| is_wrong(verdict));
        wrong.next().map_or(Ok(()), |(choices, _)| self.blame(&stock.choices, choices))
    }

    /// Spends the rest of the budget.
    pub fn improve(&mut self) -> Result<()> {
        let is_cheap = self.menu.apart.is_some();
        if self.chain.len() == 1 && is_cheap || !self.track.trials.has_room(1) {
            return Ok(());
        }
        let is_resumed = self.best().choices.functions().next().is_some();
        let (spots, starts) = (self.take_apart()?, self.chain.len());
        self.levers.set_whole(self.menu, &spots, &self.best().choices.clone());
        self.rounds(match (spots.is_empty(), is_resumed, is_cheap) {
            (true, ..) => 1.0,
            (_, true, _) => 0.0,
            (.., true) => WHOLE_UNTIL.0,
            (.., false) => WHOLE_UNTIL.1,
        })?;

        let spots = if self.chain.len() == starts { spots } else { self.hot_spots(&self.best().clone())? };
        if !self.track.trials.has_room(2) || spots.is_empty() || !self.set_apart(&spots)? {
            return self.rounds(1.0);
        }
        if is_cheap && spots.iter().map(|spot| spot.share).sum::<f64>() >= MOST_OF_THE_TIME {
            self.levers.clear();
        }
        self.levers.add_hot(self.menu, &spots);
        self.rounds(1.0)
    }

    /// What [`improve`](Self::improve) is compared with: random changes, each timed once, and a race of the best few.
    pub fn improve_at_random(&mut self) -> Result<()> {
        let spots = self.take_apart()?;
        self.levers.set_whole(self.menu, &spots, &self.best().choices.clone());
        self.levers.add_hot(self.menu, &spots);
        let (base, mut timed) = (self.best().clone(), Vec::new());
        let changes = self.levers.changes(&base.choices);
        while self.track.trials.has_room(1) && self.track.trials.fraction() < 0.85 && !changes.is_empty() {
            let mut draw = |_| Vec::from_iter(changes.sample(&mut self.rng, RANDOM_CHANGES).copied());
            let all: Vec<_> =
                (0..8).map(&mut draw).map(|some| self.levers.apply(&base.choices, &some)).collect();
            let built = self.track.build(&all, self.track.trials.search_time());
            for verdict in self.track.enter(&base, built, Rules::Measure(1))? {
                if let Verdict::Raced(entrant, standing) = verdict {
                    timed.push((standing.gain, entrant));
                }
            }
            timed.sort_by(|a, b| b.0.total_cmp(&a.0));
            timed.truncate(8);
        }
        let best: Vec<_> = timed.into_iter().map(|(_, entrant)| entrant).collect();
        let verdicts = self.track.race(&base, &best, Rules::Rank(20), |track| track.trials.has_room(0))?;
        if let Some((best, standing)) = leader(&verdicts).filter(|(_, standing)| standing.gain > 0.0) {
            self.promote(best.clone(), standing.gain);
        }
        Ok(())
    }

    /// The stock artifact and then each incumbent. The last has passed the test.
    pub fn finish(mut self) -> Result<Vec<Entrant>> {
        self.checkpoint()?;
        Ok(self.chain.into_iter().map(|(entrant, _)| entrant).collect())
    }

    fn best(&self) -> &Entrant {
        &self.chain.last().expect("the stock artifact stays").0
    }

    fn gain(&self) -> f64 {
        self.chain.last().map_or(0.0, |(_, gain)| *gain)
    }

    fn promote(&mut self, entrant: Entrant, gain: f64) {
        tracing::debug!(gain, total = self.gain() + gain, choices = ?entrant.choices, "a candidate has won");
        self.chain.push((entrant, self.gain() + gain));
        self.screened.clear();
    }

    fn rounds(&mut self, until: f64) -> Result<()> {
        while self.track.trials.has_room(1) && self.track.trials.fraction() < until && self.round(until)? {
            if std::mem::take(&mut self.track.has_incumbent_failed) {
                self.chain.truncate((self.chain.len() - 1).max(1));
                self.passed.0 = self.passed.0.min(self.chain.len());
            }
            let since = self.track.trials.elapsed() - self.passed.1;
            if self.track.trials.time_limit().is_none() || !self.judge.is_too_soon(since) {
                self.checkpoint()?;
            }
            self.judge.on_progress(self.track, self.best(), self.gain().exp());
        }
        Ok(())
    }

    /// Builds some candidates, races them and learns from that. Returns false if there is nothing new to try.
    fn round(&mut self, until: f64) -> Result<bool> {
        let (best, plans) = (self.best().clone(), self.plan(until));
        let all: Vec<_> = plans.iter().map(|changes| self.levers.apply(&best.choices, changes)).collect();
        let built = self.track.build(&all, self.track.trials.search_time());
        let verdicts = self.track.enter(&best, built, Rules::Challenge)?;
        for ((changes, choices), verdict) in plans.iter().zip(&all).zip(&verdicts) {
            let gain = match verdict {
                Verdict::Raced(_, standing) => standing.belief(),
                Verdict::Fault(_) | Verdict::None if changes.len() > 1 => Belief::FAILED,
                Verdict::Known if changes.len() > 1 => continue,
                _ => {
                    changes.iter().for_each(|&change| self.levers.mark_inert(change));
                    continue;
                }
            };
            tracing::debug!(?gain, added = ?Vec::from_iter(choices.added_to(&best.choices)), "a candidate was tried");
            self.levers.learn(&best.choices, changes, gain);
        }
        for (choices, _) in all.iter().zip(&verdicts).filter(|(_, verdict)| is_wrong(verdict)) {
            self.blame(&best.choices, choices)?;
        }
        if let Some((winner, standing)) = leader(&verdicts).filter(|(_, standing)| standing.is_winner) {
            let at = all.iter().position(|choices| *choices == winner.choices).expect("it was entered");
            self.levers.doubt_around(&plans[at]);
            self.promote(winner.clone(), standing.gain);
        }
        Ok(!plans.is_empty())
    }

    /// The changes of each candidate for a round: all that are believed to gain together, and then some to learn from.
    fn plan(&mut self, until: f64) -> Vec<Vec<Change>> {
        let (choices, trials) = (self.best().choices.clone(), &self.track.trials);
        let mut drawn = self.levers.draw(&choices, &mut self.rng);
        let is_slow = trials.search_time().is_some_and(|time| trials.trial_time * 40 > time);
        let count = if is_slow { trials.jobs } else { (2 * trials.jobs).max(6) };
        // With time for each change to have a candidate of its own, its figure is the clearer.
        let builds = trials.search_time().map_or(f64::INFINITY, |time| {
            time.mul_f64((until - trials.fraction()).max(0.0)).div_duration_f64(trials.trial_time)
                * trials.jobs as f64
        });
        let for_whole = ((drawn.len() as f64 / builds / 2.0).ceil() as usize).clamp(1, MAX_CHANGES);

        let mut promising: Vec<_> =
            drawn.iter().map(|&change| (self.levers.expect(&choices, change), change)).collect();
        promising.retain(|(belief, _)| belief.mean > PROMISING);
        promising.sort_by(|a, b| b.0.mean.total_cmp(&a.0.mean));
        let mut promising: Vec<_> = promising.into_iter().map(|(_, change)| change).collect();
        let mut plans = self.combine(&mut promising, 1, |_| 2 * MAX_CHANGES);

        drawn.retain(|change| !plans.iter().flatten().any(|planned| planned == change));
        let mut drawn = self.screen(drawn, count * MAX_CHANGES);
        let size = |is_for_whole| if is_for_whole { for_whole } else { MAX_CHANGES };
        plans.extend(self.combine(&mut drawn, count - plans.len(), size));
        plans
    }

    /// Takes up to `count` new candidates from the front of `changes`. `size` says how many changes one may have, by
    /// whether they are for the whole.
    fn combine(
        &self,
        changes: &mut Vec<Change>,
        count: usize,
        size: impl Fn(bool) -> usize,
    ) -> Vec<Vec<Change>> {
        let mut plans = Vec::new();
        while plans.len() < count && !changes.is_empty() {
            let mut plan = vec![changes.remove(0)];
            let size = size(self.levers.function_of(plan[0]).is_none());
            changes.retain(|&change| {
                let fits =
                    plan.len() < size && plan.iter().all(|&other| self.levers.go_together(change, other));
                plan.extend(fits.then_some(change));
                !fits
            });
            if self.track.is_new(&self.levers.apply(&self.best().choices, &plan)) {
                plans.push(plan);
            }
        }
        plans
    }

    /// The first `count` or so of the changes that are worth a run. One for a function is compiled by itself first, and
    /// dropped if it gives the code that the function has, or that another change has given.
    fn screen(&mut self, mut changes: Vec<Change>, count: usize) -> Vec<Change> {
        let (best, tool, mut kept) = (self.best().choices.clone(), self.track.tool, Vec::new());
        changes.retain(|&change| self.track.is_new(&self.levers.apply(&best, &[change])));
        for some in changes.chunks(count.div_ceil(2)) {
            if kept.len() >= count / 2 || !self.track.trials.has_room(1) {
                break;
            }
            let needs_it = |change: &Change| {
                self.levers.function_of(*change).is_some() && !self.screened.contains(change)
            };
            let (unknown, known): (Vec<_>, Vec<_>) = some.iter().copied().partition(needs_it);
            let all: Vec<_> = unknown.iter().map(|&change| self.levers.apply(&best, &[change])).collect();
            let fingerprints = self.track.prepare(&all, self.track.trials.search_time(), |choices| {
                let changed = choices
                    .functions()
                    .find(|(name, words)| best.get(&Scope::Function((*name).clone())) != *words);
                let Some((function, _)) = changed else { return Ok(None) };
                Ok(tool.fingerprint(&best, function)?.zip(tool.fingerprint(choices, function)?))
            });
            for (change, fingerprints) in unknown.into_iter().zip(fingerprints) {
                let is_new = fingerprints.is_some_and(|both| {
                    both.is_none_or(|(old, new)| {
                        old != new && *self.fingerprints.entry(new).or_insert(change) == change
                    })
                });
                match is_new {
                    true => kept.extend(self.screened.insert(change).then_some(change)),
                    false => self.levers.mark_inert(change),
                }
            }
            kept.extend(known);
        }
        kept
    }

    fn is_right(&self, file: &[u8]) -> Result<bool> {
        Ok(self.track.stopwatch.time(file, Which::All)?.fault.is_none() && self.judge.passes(file)?)
    }

    /// Runs the test and all workloads on the incumbent. If it fails, the choice to blame is banned, the search goes
    /// back to the last that passed, and this returns false.
    fn checkpoint(&mut self) -> Result<bool> {
        let has_passed = self.chain.len() == self.passed.0 || self.is_right(&self.best().built.file)?;
        if !has_passed {
            let bad = self.best().choices.clone();
            self.chain.truncate(self.passed.0);
            self.blame(&self.best().choices.clone(), &bad)?;
        }
        if self.chain.len() != self.passed.0 || !has_passed {
            self.passed = (self.chain.len(), self.track.trials.elapsed());
        }
        Ok(has_passed)
    }

    fn blame(&mut self, good: &Choices, bad: &Choices) -> Result<()> {
        if !self.track.trials.has_room(0) || !self.track.trials.is_allowed(bad) {
            return Ok(());
        }
        // Choices that give no artifact are not the ones that make it wrong.
        let fails = |choices: &Choices| {
            self.track
                .tool
                .build(choices)
                .map_or(Ok(false), |built| self.is_right(&built.file).map(|is_right| !is_right))
        };
        if let Some(culprit) = blame::culprit(good, bad, fails)? {
            self.judge.on_ban(&culprit);
            self.track.trials.banned.insert(culprit);
        }
        Ok(())
    }
}

fn is_wrong(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Fault(Fault::Output | Fault::Status))
}
