//! The action space `schedule`.

use std::fmt;
use std::sync::LazyLock;

/// Only so many of an operation's loops can be named.
pub(crate) const MAX_LOOPS: usize = 8;
pub(crate) const TILE_SIZES: [i64; 21] =
    [1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Stop,
    Next,
    Fuse,
    Parallelize,
    Vectorize,
    Unroll(i64),
    /// An input.
    Pack(usize),
    /// The loop that becomes the innermost.
    Interchange(usize),
    /// A loop, and the size of its tiles.
    Tile(usize, i64),
}

/// Their positions are part of the interface.
pub(crate) static ACTIONS: LazyLock<Vec<Action>> = LazyLock::new(|| {
    let mut all = vec![Action::Stop, Action::Next, Action::Fuse, Action::Parallelize, Action::Vectorize];
    all.extend([2, 4, 8].map(Action::Unroll));
    all.extend((0..3).map(Action::Pack));
    all.extend((0..MAX_LOOPS).map(Action::Interchange));
    all.extend((0..MAX_LOOPS).flat_map(|counter| TILE_SIZES.map(|size| Action::Tile(counter, size))));
    all
});

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Action::Stop => write!(f, "stop"),
            Action::Next => write!(f, "next"),
            Action::Fuse => write!(f, "fuse"),
            Action::Parallelize => write!(f, "parallelize"),
            Action::Vectorize => write!(f, "vectorize"),
            Action::Unroll(factor) => write!(f, "unroll_{factor}"),
            Action::Pack(input) => write!(f, "pack_{input}"),
            Action::Interchange(counter) => write!(f, "interchange_{counter}"),
            Action::Tile(counter, size) => write!(f, "tile_{counter}_{size}"),
        }
    }
}

impl Action {
    pub fn description(self) -> String {
        match self {
            Action::Stop => "End the episode".into(),
            Action::Next => "Go on to the operation that runs before this one".into(),
            Action::Fuse => "Compute the nearest producer inside this operation's tiles".into(),
            Action::Parallelize => "Share the outermost loop of tiles among threads".into(),
            Action::Vectorize => "Compute each tile with vectors".into(),
            Action::Unroll(factor) => format!("Unroll the latest loop of tiles {factor} times"),
            Action::Pack(input) => format!("Copy each tile of input {input} to a contiguous buffer"),
            Action::Interchange(counter) => format!("Make loop {counter} the innermost within a tile"),
            Action::Tile(counter, size) => format!("Add a loop over tiles of {size} along loop {counter}"),
        }
    }
}
