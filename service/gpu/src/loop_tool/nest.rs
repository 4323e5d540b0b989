//! A schedule as both code generators see it: which thread does what, and what is vectorised.
//!
//! Every thread runs the whole nest, and takes only its own part of each threaded loop. Its number is read
//! as digits, one for each such loop, with the innermost lowest. So neighbouring threads touch neighbouring
//! elements, and none ever waits for another.

use super::schedule::{Loop, Schedule};

/// The name of the generated function.
pub(super) const KERNEL: &str = "add_arrays";

pub(super) struct Level {
    pub size: usize,
    /// The elements in one iteration.
    pub stride: usize,
    pub tail: usize,
    /// Into how many parts the iterations are divided. A thread's is `thread / (team / parts) % parts`.
    pub parts: usize,
    /// The number of threads that share one pass through this loop.
    pub team: usize,
    /// Whether its iterations are done several at a time.
    pub is_vector: bool,
}

/// The loops, outermost first. Inner ones that run once and have no tail are left out.
pub(super) struct Nest(pub Vec<Level>);

impl Nest {
    /// Outer loops get threads first. A threaded loop for which none are left runs as any other.
    pub fn new(schedule: &Schedule, mut threads: usize) -> Self {
        let mut levels = Vec::new();
        for (depth, &Loop { size, tail, threaded }) in schedule.loops.iter().enumerate() {
            let (stride, parts) = (schedule.covers(depth + 1), if threaded { size.min(threads) } else { 1 });
            threads /= parts;
            if depth == 0 || size > 1 || tail > 0 {
                let is_vector = depth > 0 && stride == 1 && parts == 1;
                levels.push(Level { size, stride, tail, parts, team: parts, is_vector });
            }
        }
        for depth in (1..levels.len()).rev() {
            levels[depth - 1].team *= levels[depth].team;
        }
        Self(levels)
    }

    /// The number of threads that have work.
    pub fn threads(&self) -> usize {
        self.0[0].team
    }
}

/// Source text, line by line.
#[derive(Default)]
pub(super) struct Lines(pub String);

impl Lines {
    pub fn push(&mut self, depth: usize, line: impl AsRef<str>) {
        self.0.extend(["  ".repeat(depth).as_str(), line.as_ref(), "\n"]);
    }
}
