//! Guesses which steps of a batch will take longest, so that they can start first.
//!
//! A batch ends with its last step, and a few actions take many times as long as the rest. One of those that
//! starts late keeps one core busy while all the others wait.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rustc_hash::FxBuildHasher;

/// Actions and players beyond this many share their figures, which only makes the guess worse.
const CELLS: usize = 1024;
/// How much of an error is put down to the player, whose program changes, and how much to the action.
const PLAYER_RATE: f32 = 0.2;
const ACTION_RATE: f32 = 0.3;
/// A step from a cache takes next to no time, and says little about the next.
const LEAST_SECONDS: f32 = 50e-6;

/// Takes the logarithm of a step's time to be a figure for its action plus one for its player: a slot or a
/// session. Threads update it without locks, since an update that is lost does no harm.
pub struct Forecast {
    players: Vec<AtomicU32>,
    actions: Vec<AtomicU32>,
}

/// A step's player and action.
#[derive(Clone, Copy)]
pub struct Turn(usize, usize);

impl Turn {
    /// For an action that is given by its position.
    pub fn new(player: usize, action: usize) -> Self {
        Self(player % CELLS, action % CELLS)
    }

    /// For one that is given by its name.
    pub fn named(player: usize, action: &str) -> Self {
        Self::new(player, FxBuildHasher.hash_one(action) as usize)
    }
}

impl Default for Forecast {
    fn default() -> Self {
        let zeros = || (0..CELLS).map(|_| AtomicU32::new(0)).collect();
        Self { players: zeros(), actions: zeros() }
    }
}

impl Forecast {
    /// Puts the slowest first. Before them, in their order, go the items that have no turn.
    pub fn sort<T>(&self, items: &mut [T], turn: impl Fn(&T) -> Option<Turn>) {
        items.sort_by_cached_key(|item| turn(item).map(|turn| (-1000.0 * self.expected(turn)) as i32));
    }

    /// Runs `work`, and learns from how long it takes.
    pub fn timing<T>(&self, turn: Option<Turn>, work: impl FnOnce() -> T) -> T {
        let Some(turn) = turn else { return work() };
        let (started, result) = (Instant::now(), work());
        self.learn(turn, started.elapsed().as_secs_f32());
        result
    }

    fn expected(&self, Turn(player, action): Turn) -> f32 {
        read(&self.players[player]) + read(&self.actions[action])
    }

    fn learn(&self, turn: Turn, seconds: f32) {
        let error = (seconds / LEAST_SECONDS).max(1.0).ln() - self.expected(turn);
        for (cell, rate) in [(&self.players[turn.0], PLAYER_RATE), (&self.actions[turn.1], ACTION_RATE)] {
            cell.store((read(cell) + rate * error).to_bits(), Relaxed);
        }
    }
}

fn read(cell: &AtomicU32) -> f32 {
    f32::from_bits(cell.load(Relaxed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_that_was_never_seen_is_ranked_by_its_player_and_its_action() {
        let (forecast, sizes, costs) = (Forecast::default(), [1.0, 30.0], [1e-3, 1e-2, 4e-3]);
        let mut turns: Vec<_> = (0..6).map(|at| Some((at / 3, at % 3))).collect();
        for &(player, action) in turns[..5].iter().flatten().cycle().take(100) {
            forecast.learn(Turn::new(player, action), sizes[player] * costs[action]);
        }
        turns.push(None);
        forecast.sort(&mut turns, |turn| turn.map(|(player, action)| Turn::new(player, action)));
        let slowest_first = [(1, 1), (1, 2), (1, 0), (0, 1), (0, 2), (0, 0)].map(Some);
        assert_eq!(turns, [&[None], &slowest_first[..]].concat());
    }
}
