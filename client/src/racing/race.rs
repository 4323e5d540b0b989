//! Timing entrants in turns with an incumbent, and dropping each as soon as it is behind.

use std::collections::VecDeque;

use optgym_proto::Result;
use optgym_service::execution::median;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::model::Belief;

/// The noise is taken from this many of the latest runs.
const MEMORY: usize = 80;
/// Until it is known, and at the least.
const USUAL_NOISE: f64 = 0.02;
const LEAST_NOISE: f64 = 0.002;
/// A challenger must gain this much, which keeps luck from lengthening a recipe.
const LEAST_GAIN: f64 = 0.003;
/// The laps in which a challenger can win.
const WINNING_LAPS: std::ops::RangeInclusive<usize> = 3..=12;
/// The most laps of the fresh race: usually, and where runs are cheap.
const FRESH_LAPS: (usize, usize) = (6, 16);
/// By how much a change moves the time through the luck of layout alone.
const LUCK: f64 = 0.004;
/// One figure teaches the model no more than this, since it may be due to one of several changes.
const EXTREMES: (f64, f64) = (-0.08, 0.2);

/// What one run comes to.
pub enum Lap {
    Seconds(f64),
    /// The program is out of the race. If it is the incumbent, the race ends with no standings.
    Failed,
    /// The budget has ended, and so has the race.
    Over,
}

/// An entrant against the incumbent, over the laps that both ran.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub gain: f64,
    /// The standard error of that.
    pub error: f64,
    pub laps: usize,
    /// Whether it has won a challenge, and should take the incumbent's place.
    pub is_winner: bool,
}

impl Standing {
    fn leads(&self) -> bool {
        let errors = if self.laps < *WINNING_LAPS.end() { 1.6 } else { 1.0 };
        self.laps >= *WINNING_LAPS.start() && self.gain > LEAST_GAIN.max(errors * self.error)
    }

    /// What it tells of the changes that the entrant has.
    pub fn belief(self) -> Belief {
        let deviation = self.error.hypot(LUCK + 0.2 * self.gain.abs().min(EXTREMES.1));
        Belief { mean: self.gain.clamp(EXTREMES.0, EXTREMES.1), deviation }
    }
}

/// The one that has stayed in the race longest, and of those the fastest.
pub fn leader(standings: &[Option<Standing>]) -> Option<(usize, Standing)> {
    let raced = standings.iter().enumerate().filter_map(|(at, standing)| Some((at, (*standing)?)));
    raced.max_by(|(_, a), (_, b)| a.laps.cmp(&b.laps).then(a.gain.total_cmp(&b.gain)))
}

pub struct Racer {
    /// Whether runs cost so little beside builds that only one that is clearly behind is dropped early.
    pub is_thorough: bool,
    rng: ChaCha8Rng,
    /// By how much a run differed from the same program's last, as a logarithm.
    changes: VecDeque<f64>,
}

/// The mean of the faster half. Whatever disturbs a run makes it slower.
fn undisturbed(times: &[f64]) -> f64 {
    let mut times = times.to_vec();
    times.sort_by(f64::total_cmp);
    times.truncate(times.len().div_ceil(2));
    times.iter().sum::<f64>() / times.len() as f64
}

impl Racer {
    pub fn new(seed: u64) -> Self {
        Self {
            is_thorough: false,
            rng: ChaCha8Rng::seed_from_u64(seed),
            changes: VecDeque::from([USUAL_NOISE; 3]),
        }
    }

    /// The standard deviation of one run, as a share of its time. Half of all changes are below 0.95 of that.
    fn noise(&self) -> f64 {
        (median(self.changes.iter().copied()) / 0.95).max(LEAST_NOISE)
    }

    /// Looks for one entrant that beats the incumbent. The best of several noisy figures is too good, so one that
    /// seems to win has its standing from a fresh race against the incumbent alone.
    pub fn challenge(
        &mut self,
        entrants: usize,
        mut time: impl FnMut(Option<usize>) -> Result<Lap>,
    ) -> Result<Vec<Option<Standing>>> {
        let is_thorough = self.is_thorough;
        let mut standings = self.race(entrants, &mut time, |live| {
            let (leader, is_early) = (live[0].1, live[0].1.laps < *WINNING_LAPS.start());
            let (places, patience) = match (is_early, is_thorough) {
                (true, true) => (live.len(), 1.0),
                (true, false) => (live.len().div_ceil(2), 0.3),
                (false, _) => (live.len().div_ceil(2), -0.3),
            };
            live.truncate(if leader.leads() || leader.laps == *WINNING_LAPS.end() {
                0
            } else {
                places.max(2)
            });
            live.retain(|(_, each)| {
                each.gain + patience * each.error > LEAST_GAIN && each.gain + 2.0 * each.error > leader.gain
            });
        })?;
        if let Some((at, first)) = leader(&standings).filter(|(_, standing)| standing.leads()) {
            let laps = if is_thorough { FRESH_LAPS.1 } else { FRESH_LAPS.0 };
            let fresh = self.race(
                1,
                |runner| time(runner.map(|_| at)),
                |live| {
                    live.retain(|(_, each)| {
                        each.laps < laps && (each.laps < 3 || each.gain.abs() < 3.0 * each.error)
                    });
                },
            )?;
            if let Some(fresh) = fresh[0] {
                let is_winner = fresh.gain > LEAST_GAIN.max(0.7 * fresh.error);
                standings[at] = Some(Standing { laps: first.laps + fresh.laps, is_winner, ..fresh });
            }
        }
        Ok(standings)
    }

    /// Looks for the fastest entrant, whether or not that beats the incumbent.
    pub fn rank(
        &mut self,
        entrants: usize,
        laps: usize,
        time: impl FnMut(Option<usize>) -> Result<Lap>,
    ) -> Result<Vec<Option<Standing>>> {
        self.race(entrants, time, |live| {
            let leader = live[0].1;
            live.retain(|(_, each)| each.laps < 2 || each.gain + 2.0 * each.error > leader.gain);
            if leader.laps >= laps || live.len() == 1 && leader.laps >= *WINNING_LAPS.start() {
                live.clear();
            }
        })
    }

    /// Gives every entrant all the laps.
    pub fn measure(
        &mut self,
        entrants: usize,
        laps: usize,
        time: impl FnMut(Option<usize>) -> Result<Lap>,
    ) -> Result<Vec<Option<Standing>>> {
        self.race(entrants, time, |live| live.retain(|(_, each)| each.laps < laps))
    }

    /// `time` runs an entrant, or with `None` the incumbent. After each lap `narrow` gets those that are still in,
    /// with the leader first.
    fn race(
        &mut self,
        entrants: usize,
        mut time: impl FnMut(Option<usize>) -> Result<Lap>,
        narrow: impl Fn(&mut Vec<(usize, Standing)>),
    ) -> Result<Vec<Option<Standing>>> {
        let (mut standings, mut live) = (vec![None; entrants], Vec::from_iter(0..entrants));
        let (mut times, mut incumbent) = (vec![Vec::new(); entrants], Vec::new());
        while !live.is_empty() {
            let mut order: Vec<_> = live.iter().copied().map(Some).chain([None]).collect();
            order.shuffle(&mut self.rng);
            for runner in order {
                let own = runner.map_or(&mut incumbent, |at| &mut times[at]);
                match (time(runner)?, runner) {
                    (Lap::Over, _) => return Ok(standings),
                    (Lap::Failed, None) => return Ok(vec![None; entrants]),
                    (Lap::Failed, Some(at)) => {
                        standings[at] = None;
                        live.retain(|&each| each != at);
                    }
                    (Lap::Seconds(seconds), _) => {
                        self.changes.extend(own.last().map(|last: &f64| (seconds.ln() - last).abs()));
                        self.changes.drain(..self.changes.len().saturating_sub(MEMORY));
                        own.push(seconds.ln());
                    }
                }
            }
            let (laps, reference) = (incumbent.len(), undisturbed(&incumbent));
            let error = self.noise() * (2.0 / laps as f64).sqrt();
            let standing = |&at: &usize| {
                (at, Standing { gain: reference - undisturbed(&times[at]), error, laps, is_winner: false })
            };
            let mut ranked: Vec<_> = live.iter().map(standing).collect();
            ranked.sort_by(|a, b| b.1.gain.total_cmp(&a.1.gain));
            ranked.iter().for_each(|&(at, standing)| standings[at] = Some(standing));
            if !ranked.is_empty() {
                narrow(&mut ranked);
            }
            live = ranked.into_iter().map(|(at, _)| at).collect();
        }
        Ok(standings)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    /// The standings of entrants that take these times where the incumbent takes 1, and how often each has run.
    fn challenge(seed: u64, times: &[f64]) -> (Vec<Option<Standing>>, Vec<usize>) {
        let (mut rng, mut runs) = (ChaCha8Rng::seed_from_u64(seed), vec![0; times.len()]);
        let time = |runner: Option<usize>| {
            runner.inspect(|&at| runs[at] += 1);
            let outlier = if rng.random_bool(0.05) { 2.0 } else { 1.0 };
            Ok(Lap::Seconds(runner.map_or(1.0, |at| times[at]) * rng.random_range(1.0..1.03) * outlier))
        };
        (Racer::new(seed).challenge(times.len(), time).unwrap(), runs)
    }

    #[test]
    fn a_faster_entrant_wins_and_a_slower_one_is_hardly_run() {
        let races: Vec<_> = (0..100).map(|seed| challenge(seed, &[1.1, 0.95, 1.0, 1.2])).collect();
        let wins =
            |at: usize| races.iter().filter(|(all, _)| all[at].is_some_and(|each| each.is_winner)).count();
        assert!(wins(1) >= 85 && wins(0) + wins(2) + wins(3) <= 3, "{:?}", [0, 1, 2, 3].map(wins));
        assert!(races.iter().map(|(_, runs)| runs[3]).sum::<usize>() < 120);
    }
}
