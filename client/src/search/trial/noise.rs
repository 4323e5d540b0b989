//! Objectives that are measured, such as run time. The least of many noisy figures is always too good, so a
//! gain counts only when fresh, interleaved measurements show it.

use std::time::{Duration, Instant};

use optgym_proto::{Goal, Result};
use optgym_service::execution::{Comparison, median};

use super::clock::Clock;
use super::task::{Task, measure};
use super::watch::{retried, still_wanted};
use crate::Env;
use crate::racing::OFFSETS;

/// A challenger may lose one pair in these: by luck alone that happens 2 times in 100.
const TEST_PAIRS: usize = 9;
const FINAL_PAIRS: usize = 21;
/// A share of the budget.
const OVERRUN: f64 = 0.05;
const INITIAL_SAMPLES: usize = 3;

pub(crate) fn may_vary(env: &dyn Env, observation: &str) -> Result<bool> {
    let description = env.description();
    Ok(!description.observations[description.observation_index(observation)?].deterministic)
}

/// How long measurements take.
#[derive(Clone, Copy, Default)]
pub(crate) struct Timings {
    /// The first of a state, which builds its program.
    pub first: Duration,
    /// A later one of the initial state, and of the baseline.
    pub initial: Duration,
    pub baseline: Duration,
}

impl Timings {
    /// How long the final measurements take with this many pairs.
    fn of_pairs(&self, task: &Task, pairs: usize) -> Duration {
        let best = if task.to_baseline.is_empty() { self.initial } else { self.baseline };
        (best + self.baseline) * pairs as u32
    }

    pub fn of_confirming(&self, task: &Task) -> Duration {
        self.first + self.of_pairs(task, FINAL_PAIRS) + self.initial * INITIAL_SAMPLES as u32
    }

    /// With fewer pairs than this takes, no gain can show.
    pub fn of_the_fewest_pairs(&self, task: &Task) -> Duration {
        self.of_pairs(task, Comparison::MIN_PAIRS)
    }
}

/// One of the two that are compared.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Incumbent,
    Challenger,
}

/// The incumbent's figure and the challenger's. They take turns to go first, so that drift favours neither.
fn pair(number: usize, measure: &mut impl FnMut(Side) -> Result<f64>) -> Result<[f64; 2]> {
    still_wanted()?;
    match number % 2 {
        0 => Ok([measure(Side::Incumbent)?, measure(Side::Challenger)?]),
        _ => measure(Side::Challenger).and_then(|figure| Ok([measure(Side::Incumbent)?, figure])),
    }
}

fn medians(pairs: &[[f64; 2]]) -> [f64; 2] {
    [0, 1].map(|side| median(pairs.iter().map(|pair| pair[side])))
}

/// The incumbent's figure and the challenger's, if the challenger wins. It stops as soon as that is out of reach.
pub(crate) fn paired_test(
    goal: Goal,
    mut measure: impl FnMut(Side) -> Result<f64>,
) -> Result<Option<[f64; 2]>> {
    let (mut pairs, mut losses) = (Vec::new(), 0);
    while pairs.len() < TEST_PAIRS && losses < 2 {
        let [held, figure] = pair(pairs.len(), &mut measure)?;
        losses += usize::from(goal.gain(held, figure) <= 0.0);
        pairs.push([held, figure]);
    }
    Ok((losses < 2).then(|| medians(&pairs)))
}

/// The figures to report for a state whose cost is noisy.
pub(crate) struct Confirmed {
    pub initial: f64,
    pub baseline: f64,
    /// The baseline's own figure, unless the difference is beyond the noise.
    pub best: f64,
    /// The 95% interval of best over baseline. There is none where the baseline is 0.
    pub interval: Option<[f64; 2]>,
}

/// Measures the state of `env` against the task's reference. Where time is short, it makes do with fewer pairs.
pub(crate) fn confirm(env: &mut dyn Env, task: &Task, clock: &Clock) -> Result<Confirmed> {
    let observation = &task.objective.observation;
    let stock = task.objective.baseline.as_ref().filter(|_| !task.is_initial_better);
    let against = stock.map_or(observation, |baseline| &baseline.observation);
    let mut start = retried(|| env.fork())?;
    task.go_to(&mut *start, &task.first_episode)?;
    let layout = task.hints.racing.as_ref().and_then(|racing| racing.layout.as_ref());
    let has_time = |time| !clock.is_interrupted() && !clock.is_within(time);
    let (mut pairs, mut pair_time) = (Vec::new(), Duration::MAX);
    // With few pairs one disturbed run hides a gain, so quick ones may overrun the budget a little.
    let is_quick =
        |time: Duration| !clock.is_interrupted() && time <= clock.share(OVERRUN) / FINAL_PAIRS as u32;
    let wants_more = |count, time| count < FINAL_PAIRS && (has_time(time) || is_quick(time));
    while pairs.len() < Comparison::MIN_PAIRS || wants_more(pairs.len(), pair_time) {
        let began = Instant::now();
        let mut measure_side = |side| {
            let (env, name): (&mut dyn Env, _) =
                if side == Side::Incumbent { (&mut *start, against) } else { (&mut *env, observation) };
            let offset = OFFSETS[pairs.len() / 2 % OFFSETS.len()].to_string();
            layout.map(|key| retried(|| env.send_parameter(key, &offset))).transpose()?;
            let figure = measure(env, name)?;
            layout.map(|key| retried(|| env.send_parameter(key, "0"))).transpose()?;
            Ok(figure)
        };
        pairs.push(pair(pairs.len(), &mut measure_side)?);
        pair_time = pair_time.min(began.elapsed());
    }

    let [mut held, mut figures] = [0, 1].map(|side| pairs.iter().map(move |pair| pair[side]));
    let (subject, baseline) = (|| Ok(figures.next().unwrap_or(0.0)), || Ok(held.next().unwrap_or(0.0)));
    let comparison = Comparison::interleave(pairs.len(), subject, baseline)?;
    let interval =
        Some([comparison.low, comparison.high]).filter(|ends| ends.iter().all(|end| end.is_finite()));
    let best = match comparison.is_significant() {
        false => comparison.baseline,
        true if interval.is_none() || comparison.low == comparison.high => comparison.subject,
        true => comparison.baseline * comparison.ratio,
    };
    let mut initial = vec![if stock.is_some() { task.initial } else { comparison.baseline }];
    while stock.is_some() && initial.len() < INITIAL_SAMPLES && has_time(task.timings.initial) {
        initial.push(measure(&mut *start, observation)?);
    }
    Ok(Confirmed { initial: median(initial), baseline: comparison.baseline, best, interval })
}

/// The interval of best over baseline, as one of the share saved.
pub(crate) fn saving_interval(goal: Goal, ratios: [f64; 2]) -> [f64; 2] {
    let [a, b] = ratios.map(|ratio| goal.gain(1.0, ratio));
    [a.min(b), a.max(b)]
}
