//! How many times a program is run for each observation of its run time.

use optgym_proto::{Error, ObservationSpace, Range, Result, Sequence, Space, Value};

use super::{Comparison, Executable};
use crate::Answer;

const MAX_RUNS: usize = 10_000;

/// A session's counts, which its parameters set.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub warmups: usize,
    pub samples: usize,
    /// For a comparison with the baseline.
    pub pairs: usize,
    pub builds: usize,
}

impl Default for Timing {
    /// CompilerGym's defaults.
    fn default() -> Self {
        Self { warmups: 0, samples: 1, pairs: 15, builds: 1 }
    }
}

impl Timing {
    /// Answers `PREFIX.get_COUNT` and `PREFIX.set_COUNT`. `None` for any other key.
    pub fn parameter(&mut self, prefix: &str, key: &str, value: &str) -> Option<Result<Answer>> {
        let (verb, name) = key.strip_prefix(prefix)?.strip_prefix('.')?.split_once('_')?;
        let (count, least) = match name {
            "warmup_runs_count_per_runtime_observation" => (&mut self.warmups, 0),
            "runtimes_per_observation_count" => (&mut self.samples, 1),
            "pairs_per_runtime_comparison" => (&mut self.pairs, Comparison::MIN_PAIRS),
            "buildtimes_per_observation_count" => (&mut self.builds, 1),
            _ => return None,
        };
        match (verb, value.trim().parse()) {
            ("get", _) => Some(Ok(Answer::read(count))),
            ("set", Ok(new)) if (least..=MAX_RUNS).contains(&new) => {
                *count = new;
                Some(Ok(Answer::changed(new)))
            }
            ("set", _) => {
                Some(Err(Error::invalid(format!("{key} takes {least} to {MAX_RUNS}, not {value:?}"))))
            }
            _ => None,
        }
    }

    /// The seconds of each run after the warm-ups.
    pub fn sample(&self, program: &Executable) -> Result<Vec<f64>> {
        self.warm_up(program)?;
        (0..self.samples).map(|_| program.time()).collect()
    }

    pub fn compare(&self, subject: &Executable, baseline: &Executable) -> Result<Comparison> {
        self.warm_up(subject).and_then(|()| self.warm_up(baseline))?;
        Comparison::interleave(self.pairs, || subject.time(), || baseline.time())
    }

    fn warm_up(&self, program: &Executable) -> Result<()> {
        (0..self.warmups).try_for_each(|_| program.time().map(drop))
    }

    /// An observation space for samples of seconds.
    pub fn samples_space(name: &str) -> ObservationSpace {
        let space =
            Space::DoubleSequence(Sequence { length: Range::at_least(0), element: Range::at_least(0.0) });
        ObservationSpace::new(name, space, Vec::<f64>::new()).nondeterministic().platform_dependent()
    }

    /// An observation space for a [`Comparison`].
    pub fn comparison_space(name: &str) -> ObservationSpace {
        let numbers = ["seconds", "baseline_seconds", "ratio", "low", "high"];
        let fields = numbers.map(|key| (key.to_owned(), Space::Double(Range::at_least(0.0))));
        let space = Space::Dict(
            fields.into_iter().chain([("significant".into(), Space::Bool(Range::ANY))]).collect(),
        );
        let zeros = numbers.map(|key| (key, Value::Double(0.0)));
        let default = Value::dict(zeros.into_iter().chain([("significant", false.into())]));
        ObservationSpace::new(name, space, default).nondeterministic().platform_dependent()
    }
}
