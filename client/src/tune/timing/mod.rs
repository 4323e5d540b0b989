//! Timing the user's workloads on candidates.

mod pairs;
mod sampling;
mod workloads;

use optgym_proto::Result;

pub use self::pairs::Pairs;
pub use self::workloads::Workloads;

/// Which of the workloads to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Which {
    /// Those that are not held out.
    Seen,
    All,
}

/// How a run differs from the stock artifact's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It ran to its end, and printed something else.
    Output,
    Status,
    /// It took many times as long, and was ended.
    Timeout,
}

/// One run of each workload, up to the first that fails.
pub struct Timed {
    pub seconds: Vec<f64>,
    pub fault: Option<Fault>,
}

impl Timed {
    /// Each workload counts the same, however long it takes.
    pub fn mean(&self) -> f64 {
        geometric_mean(&self.seconds)
    }
}

fn geometric_mean(seconds: &[f64]) -> f64 {
    (seconds.iter().map(|each| each.ln()).sum::<f64>() / seconds.len() as f64).exp()
}

pub trait Stopwatch {
    /// Runs workloads on the artifact `file`. Nothing else of optgym's may be at work meanwhile.
    fn time(&self, file: &[u8], which: Which) -> Result<Timed>;

    /// The artifact's functions, each with its share of the time, and the hottest first. Empty if that cannot be seen.
    fn sample(&self, file: &[u8]) -> Result<Vec<(String, f64)>>;
}
