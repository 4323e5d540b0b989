//! Fresh measurements of a tuned artifact, in turns with the stock one.

use std::ops::Range;

use optgym_proto::Result;
use optgym_service::execution::Comparison;

use super::{Stopwatch, Which, geometric_mean};

/// For each pair, the stock artifact's seconds on each workload, and the tuned one's.
pub struct Pairs(Vec<[Vec<f64>; 2]>);

impl Pairs {
    /// Goes round `layouts`, which are each a stock artifact and a tuned one, while `wants_more` of the pairs so far.
    /// There are always enough for an interval. `None` if a run goes wrong.
    pub fn measure(
        stopwatch: &dyn Stopwatch,
        layouts: &[[&[u8]; 2]],
        which: Which,
        mut wants_more: impl FnMut(&Self) -> bool,
    ) -> Result<Option<Self>> {
        let mut pairs = Self(Vec::new());
        while pairs.len() < Comparison::MIN_PAIRS || wants_more(&pairs) {
            let (files, mut seconds) = (layouts[pairs.len() / 2 % layouts.len()], [Vec::new(), Vec::new()]);
            // They take turns to go first, so that drift favours neither.
            for side in [pairs.len() % 2, 1 - pairs.len() % 2] {
                let timed = stopwatch.time(files[side], which)?;
                if timed.fault.is_some() {
                    return Ok(None);
                }
                seconds[side] = timed.seconds;
            }
            pairs.0.push(seconds);
        }
        Ok(Some(pairs))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Over these workloads. The subject is the stock artifact, so the ratio is the speed-up.
    pub fn compare(&self, workloads: Range<usize>) -> Comparison {
        let mean = |seconds: &[f64]| geometric_mean(&seconds[workloads.clone()]);
        Comparison::of(&Vec::from_iter(self.0.iter().map(|[stock, tuned]| (mean(stock), mean(tuned)))))
    }

    pub fn compare_all(&self) -> Comparison {
        self.compare(0..self.0[0][0].len())
    }
}
