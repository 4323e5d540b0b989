//! Objectives that are measured, such as run time. The least of many noisy figures is always too good, so a
//! gain counts only when fresh, interleaved measurements show it.

use optgym_proto::{Goal, Objective, Result};
use optgym_service::execution::{Comparison, median};

use super::task::measure;
use crate::{Benchmark, Env};

/// A challenger may lose one pair in these: by luck alone that happens 2 times in 100.
const DUEL_PAIRS: usize = 9;
const FINAL_PAIRS: usize = 21;

pub(super) fn may_vary(env: &dyn Env, observation: &str) -> Result<bool> {
    let description = env.description();
    Ok(!description.observations[description.observation_index(observation)?].deterministic)
}

/// Whether the observation varies in one state. One that is not promised to repeat may still do so.
pub(super) fn is_noisy(env: &mut dyn Env, observation: &str, first: f64) -> Result<bool> {
    Ok(may_vary(env, observation)? && measure(env, observation)? != first)
}

/// The challenger's cost, if it beats the holder. It stops as soon as that is out of reach.
pub(super) fn duel(
    challenger: &mut dyn Env,
    holder: &mut dyn Env,
    objective: &Objective,
) -> Result<Option<f64>> {
    let (name, mut costs, mut losses) = (&objective.observation, Vec::new(), 0);
    while costs.len() < DUEL_PAIRS && losses < 2 {
        let (held, cost) = match costs.len() % 2 {
            0 => (measure(holder, name)?, measure(challenger, name)?),
            _ => measure(challenger, name).and_then(|cost| Ok((measure(holder, name)?, cost)))?,
        };
        losses += usize::from(objective.goal.gain(held, cost) <= 0.0);
        costs.push(cost);
    }
    Ok((losses < 2).then(|| median(costs)))
}

/// The figures to report for a state whose cost is noisy.
pub(super) struct Confirmed {
    pub initial: f64,
    pub baseline: f64,
    /// The baseline's own figure, unless the difference is beyond the noise.
    pub best: f64,
    /// The 95% interval of best over baseline.
    pub interval: [f64; 2],
}

/// Measures the state of `env` against the objective's baseline, or else against the start.
pub(super) fn confirm(env: &mut dyn Env, benchmark: &Benchmark, objective: &Objective) -> Result<Confirmed> {
    let Objective { observation, baseline, .. } = objective;
    let mut start = env.fork()?;
    start.start(Some(benchmark.clone()))?;
    let against = baseline.as_ref().map_or(observation, |baseline| &baseline.observation);
    let comparison =
        Comparison::interleave(FINAL_PAIRS, || measure(env, observation), || measure(&mut start, against))?;
    let initial = match baseline {
        Some(_) => median((0..3).map(|_| measure(&mut start, observation)).collect::<Result<Vec<_>>>()?),
        None => comparison.baseline,
    };
    let best = comparison.baseline * if comparison.is_significant() { comparison.ratio } else { 1.0 };
    Ok(Confirmed {
        initial,
        baseline: comparison.baseline,
        best,
        interval: [comparison.low, comparison.high],
    })
}

/// The interval of best over baseline, as one of the share saved.
pub(super) fn saving_interval(goal: Goal, ratios: [f64; 2]) -> [f64; 2] {
    let [a, b] = ratios.map(|ratio| goal.gain(1.0, ratio));
    [a.min(b), a.max(b)]
}
