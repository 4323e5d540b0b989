//! Finding the fastest of many programs with few runs: a race, and a model that says which are worth entering.
//!
//! A gain is the logarithm of a speed-up, so gains add. Nothing here proves one, since the best of many noisy figures is
//! always too good. That takes fresh pairs.

mod model;
mod race;

pub use self::model::{Belief, Model, Term};
pub use self::race::{Lap, Racer, Standing, leader};

/// The most laps that rank the settings of the large levers.
pub const LAPS_FOR_STARTS: usize = 8;
/// The most changes that a candidate has for the model to learn from.
pub const MAX_CHANGES: usize = 3;
/// A change is worth another try if it is believed to gain this much.
pub const PROMISING: f64 = 0.001;
/// Runs are cheap while they have taken less than this share of a budget of time.
pub const CHEAP_RUNS: f64 = 0.35;
/// A gain must hold with the code moved by these many bytes, which gives a function each other place in a cache line. The
/// place that the search saw is left out, since a winner may have been picked for its luck there.
pub const OFFSETS: [usize; 3] = [80, 160, 240];
/// A function is hot with this share of the time, and at most so many are.
const HOT: (f64, usize) = (0.025, 10);

/// Leaves the hot ones of these functions, with the hottest first.
pub fn keep_hot(shares: &mut Vec<(String, f64)>) {
    shares.retain(|(_, share)| *share >= HOT.0);
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    shares.truncate(HOT.1);
}
