//! Trials on one part of the program, which is a benchmark of its own.

use std::sync::{Arc, Mutex};

use optgym_proto::{ErrorKind, Part, Split};
use optgym_service::lock;

use super::{Candidate, Halt, Outcome, Trial, Walker, is_recoverable};
use crate::Benchmark;

pub(crate) fn part_benchmark(split: &Split, contents: Vec<u8>) -> Benchmark {
    Benchmark::from_bytes(&format!("part.{}", split.extension), contents)
}

/// A part of the program, for trials to work on.
pub(crate) struct Subject {
    pub(super) benchmark: Benchmark,
    /// The share of a step that measuring it counts for.
    pub(super) share: f64,
    /// What it may need from outside.
    needs: Mutex<Vec<String>>,
}

impl Subject {
    pub fn new(benchmark: Benchmark, share: f64) -> Arc<Self> {
        Arc::new(Self { benchmark, share: share.min(1.0), needs: Mutex::default() })
    }
}

impl Trial {
    /// A trial on a part. What it finds, and how it fails, says nothing of the whole, so the search does not hear of it.
    pub(crate) fn on_part(
        subject: Arc<Subject>,
        walk: impl FnOnce(&mut Walker) -> Result<(), Halt> + Send + 'static,
    ) -> Self {
        Self::from_fn(move |walker| {
            let share = subject.share;
            walker.part = Some(subject);
            let ended = walk(walker);
            walker.part = None;
            walker.outcome = Outcome { shares: walker.outcome.shares.max(share), ..Outcome::default() };
            match ended {
                Err(Halt::Fatal(error))
                    if error.kind() == ErrorKind::InvalidBenchmark || is_recoverable(&error) =>
                {
                    Err(Halt::Over)
                }
                ended => ended,
            }
        })
    }
}

impl Walker {
    /// The parts of the current state.
    pub fn split(&mut self) -> Result<Vec<Part>, Halt> {
        let task = self.task.clone();
        Ok(Part::from_list(self.observe(&task.hints.split.as_ref().ok_or(Halt::Over)?.observation)?)?)
    }

    /// The best that a trial on a part has found since it last asked.
    pub fn take_best(&mut self) -> Option<Candidate> {
        self.outcome.finds.drain(..).next_back().map(|(_, find)| find)
    }

    /// What the part needs from outside in its current state, and may not.
    fn new_needs(&mut self) -> Result<Vec<String>, Halt> {
        let (task, part) = (self.task.clone(), self.part.clone().ok_or(Halt::Over)?);
        let Some(name) = task.hints.split.as_ref().and_then(|split| split.needs.as_ref()) else {
            return Ok(Vec::new());
        };
        let mut needs = Vec::<String>::try_from(self.observe(name)?)?;
        needs.retain(|need| !lock(&part.needs).contains(need));
        Ok(needs)
    }

    pub fn has_new_needs(&mut self) -> Result<bool, Halt> {
        Ok(!self.new_needs()?.is_empty())
    }

    /// Allows the part what it needs now.
    pub fn note_needs(&mut self) -> Result<(), Halt> {
        let new = self.new_needs()?;
        self.part.iter().for_each(|part| lock(&part.needs).extend_from_slice(&new));
        Ok(())
    }
}
