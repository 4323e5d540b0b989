//! The state of an episode, and what each action does to it.

use std::fmt;

/// The actions of the space `split`. Those of `simple` are all but the last.
pub(super) const ACTIONS: [(&str, Action); 5] = [
    ("toggle_mode", Action::ToggleMode),
    ("up", Action::Up),
    ("down", Action::Down),
    ("toggle_thread", Action::ToggleThread),
    ("split", Action::Split),
];

/// `split` has no effect on a nest this deep.
pub(super) const MAX_LOOPS: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    ToggleMode,
    Up,
    Down,
    ToggleThread,
    Split,
}

impl Action {
    pub fn description(self) -> &'static str {
        match self {
            Self::ToggleMode => "Switches between moving the cursor and resizing its loop",
            Self::Up => "Moves the cursor one loop inwards, or makes its loop larger",
            Self::Down => "Moves the cursor one loop outwards, or makes its loop smaller",
            Self::ToggleThread => "Switches the cursor's loop between threads and a plain loop",
            Self::Split => "Splits the cursor's loop into two nested ones",
        }
    }
}

/// It covers `size` times what its child covers, and then `tail` elements more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Loop {
    pub size: usize,
    pub tail: usize,
    pub threaded: bool,
}

const ONCE: Loop = Loop { size: 1, tail: 0, threaded: false };

/// A nest of loops, outermost first. No action changes how many elements it covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Schedule {
    pub loops: Vec<Loop>,
    pub cursor: usize,
    /// Whether `up` and `down` move the cursor. Otherwise they resize.
    pub selecting: bool,
}

impl Schedule {
    pub fn new(elements: usize) -> Self {
        let outermost = Loop { size: elements, tail: 0, threaded: true };
        Self { loops: vec![outermost, ONCE, ONCE], cursor: 0, selecting: false }
    }

    /// The number of elements that the loop at `depth` covers. Below the innermost that is one.
    pub fn covers(&self, depth: usize) -> usize {
        self.loops[depth..].iter().rfold(1, |inner, Loop { size, tail, .. }| size * inner + tail)
    }

    /// Returns whether anything changed.
    pub fn apply(&mut self, action: Action) -> bool {
        let before = self.clone();
        let (depth, Loop { size, tail, .. }) = (self.loops.len(), self.loops[self.cursor]);
        match action {
            Action::ToggleMode => self.selecting ^= true,
            Action::Up if self.selecting => self.cursor = (self.cursor + 1) % depth,
            Action::Down if self.selecting => self.cursor = (self.cursor + depth - 1) % depth,
            Action::Up => self.resize(size + 1),
            Action::Down => self.resize(if tail > 0 { size } else { size - 1 }),
            Action::ToggleThread => self.loops[self.cursor].threaded ^= true,
            Action::Split if depth < MAX_LOOPS => self.loops.insert(self.cursor + 1, ONCE),
            Action::Split => {}
        }
        *self != before
    }

    /// Gives the loop at the cursor this size and no tail. Its parent makes up the difference.
    fn resize(&mut self, size: usize) {
        let Some(parent) = self.cursor.checked_sub(1) else { return };
        let (whole, part) = (self.covers(parent), size * self.covers(self.cursor + 1));
        if (1..=whole).contains(&part) {
            (self.loops[parent].size, self.loops[parent].tail) = (whole / part, whole % part);
            (self.loops[self.cursor].size, self.loops[self.cursor].tail) = (size, 0);
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, Loop { size, tail, threaded }) in self.loops.iter().enumerate() {
            let tail = if *tail > 0 { format!(" tail {tail}") } else { String::new() };
            let mark = if *threaded { " [thread]" } else { "" };
            writeln!(f, "{}for i{depth} in {size}{tail}{mark}", "  ".repeat(depth))?;
        }
        writeln!(f, "{}c[i] = a[i] + b[i]", "  ".repeat(self.loops.len()))
    }
}
