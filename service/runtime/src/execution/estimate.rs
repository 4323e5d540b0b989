//! Robust estimates from noisy measurements.
//!
//! Run times have a long tail and drift, so nothing here assumes a distribution: the estimate is a median, and
//! its interval a pair of order statistics, as in the sign test.

use optgym_proto::{Result, Value};

/// The most that the chance of a false difference may be.
const ALPHA: f64 = 0.05;

/// The middle of the samples, or NaN if there are none.
pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let sorted = sorted(samples);
    let Some(last) = sorted.len().checked_sub(1) else { return f64::NAN };
    sorted[last / 2].midpoint(sorted[sorted.len() / 2])
}

fn sorted(samples: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples
}

/// How many samples can be dropped from each end of `n` with the rest still spanning the true median.
/// `None` if even all of them are too few, which is below 6.
fn droppable(n: usize) -> Option<usize> {
    // The terms of a binomial distribution, in logarithms so that a large `n` does not underflow.
    let (mut log_term, mut tail) = (-(n as f64) * 2_f64.ln(), 0.0);
    let within_alpha = |&k: &usize| {
        tail += log_term.exp();
        log_term += ((n - k) as f64 / (k + 1) as f64).ln();
        2.0 * tail <= ALPHA
    };
    (0..n).take_while(within_alpha).last()
}

/// One program's measurements against another's.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The subject's median.
    pub subject: f64,
    /// The baseline's median.
    pub baseline: f64,
    /// The median of subject over baseline, pair by pair.
    pub ratio: f64,
    /// The lower end of an interval that holds the true ratio at least 95 times in 100.
    pub low: f64,
    /// Its upper end. With fewer than 6 pairs the interval is from 0 to infinity.
    pub high: f64,
}

impl Comparison {
    /// The fewest pairs that can show a difference.
    pub const MIN_PAIRS: usize = 6;

    /// Measures the two in pairs. They take turns to go first, so that drift favours neither.
    pub fn interleave(
        pairs: usize,
        mut subject: impl FnMut() -> Result<f64>,
        mut baseline: impl FnMut() -> Result<f64>,
    ) -> Result<Self> {
        let pair = |index: usize| match index % 2 {
            0 => Ok((subject()?, baseline()?)),
            _ => baseline().and_then(|baseline| Ok((subject()?, baseline))),
        };
        (0..pairs).map(pair).collect::<Result<Vec<_>>>().map(|pairs| Self::of(&pairs))
    }

    /// Of pairs that have been measured, each with the subject first.
    #[doc(hidden)]
    pub fn of(pairs: &[(f64, f64)]) -> Self {
        let ratios = sorted(
            pairs
                .iter()
                .map(|&(subject, baseline)| if subject == baseline { 1.0 } else { subject / baseline }),
        );
        let ends = droppable(ratios.len()).map(|k| (ratios[k], ratios[ratios.len() - 1 - k]));
        let (low, high) = ends.unwrap_or((0.0, f64::INFINITY));
        let (subject, baseline) =
            (median(pairs.iter().map(|pair| pair.0)), median(pairs.iter().map(|pair| pair.1)));
        Self { subject, baseline, ratio: median(ratios), low, high }
    }

    /// Whether the two differ by more than the noise.
    pub fn is_significant(&self) -> bool {
        self.low > 1.0 || self.high < 1.0
    }
}

impl From<Comparison> for Value {
    fn from(comparison: Comparison) -> Self {
        let Comparison { subject, baseline, ratio, low, high } = comparison;
        let numbers = [
            ("seconds", subject),
            ("baseline_seconds", baseline),
            ("ratio", ratio),
            ("low", low),
            ("high", high),
        ];
        let entries = numbers.map(|(key, number)| (key, number.into()));
        Value::dict(entries.into_iter().chain([("significant", comparison.is_significant().into())]))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// 100 trials on a machine that slows by 2% with each run, with 10% of jitter and one run in ten far out.
    fn trials(true_ratio: f64) -> Vec<Comparison> {
        let trial = |seed| {
            let machine = RefCell::new((ChaCha8Rng::seed_from_u64(seed), 1.0));
            let run = |work: f64| {
                let (rng, slowness) = &mut *machine.borrow_mut();
                *slowness *= 1.02;
                let outlier = if rng.random_bool(0.1) { rng.random_range(2.0..10.0) } else { 1.0 };
                Ok(work * *slowness * rng.random_range(1.0..1.1) * outlier)
            };
            Comparison::interleave(15, || run(true_ratio), || run(1.0)).unwrap()
        };
        (0..100).map(trial).collect()
    }

    #[test]
    fn a_program_does_not_differ_from_itself() {
        assert!(trials(1.0).iter().filter(|trial| !trial.is_significant()).count() >= 90);
    }

    #[test]
    fn twice_the_work_is_found_and_the_interval_holds_it() {
        let trials = trials(2.0);
        assert!(trials.iter().filter(|trial| trial.low > 1.0).count() >= 90);
        assert!(trials.iter().filter(|trial| (trial.low..trial.high).contains(&2.0)).count() >= 90);
        assert!(trials.iter().all(|trial| (trial.ratio - 2.0).abs() < 0.2));
    }

    #[test]
    fn the_interval_is_the_sign_tests() {
        // The textbook ranks for a median at 95%: 1 of 6, 2 of 9, 4 of 15, 40 of 100.
        assert_eq!([5, 6, 9, 15, 100].map(droppable), [None, Some(0), Some(1), Some(3), Some(39)]);
        assert!(droppable(5000).is_some_and(|k| (2400..2500).contains(&k)));
    }
}
