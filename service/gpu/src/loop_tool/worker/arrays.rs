//! The three arrays, and the check of a result.

use std::ops::Range;

use optgym_proto::{Error, ErrorKind, Result};

/// The floats in a page. Each array starts on one, and `c` has one on either side to catch stray writes.
const PAGE: usize = 1024;
/// No sum is negative.
const UNWRITTEN: f32 = -1.0;

/// `a`, `b` and `c` in one block, so that a GPU can mirror them with one allocation.
#[derive(Default)]
pub(super) struct Arrays {
    block: Vec<f32>,
    /// Where in `block` the first page starts.
    start: usize,
    capacity: usize,
}

impl Arrays {
    /// The inputs are scattered whole numbers, so sums are exact, and one from the wrong place shows.
    pub fn new(elements: usize) -> Result<Self> {
        let (capacity, mut block) = (elements.next_multiple_of(PAGE), Vec::<f32>::new());
        let len = 3 * capacity + 3 * PAGE;
        block.try_reserve_exact(len).map_err(|_| {
            Error::new(
                ErrorKind::LimitExceeded,
                format!("there is no memory for 3 arrays of {elements} floats"),
            )
        })?;
        block.extend((0..len as u32).map(|i| (i.wrapping_mul(0x9E37_79B9) >> 9) as f32));
        let start = block.as_ptr().addr().wrapping_neg() % (4 * PAGE) / 4;
        Ok(Self { block, start, capacity })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn floats(&self) -> &[f32] {
        &self.block[self.start..]
    }

    pub fn floats_mut(&mut self) -> &mut [f32] {
        &mut self.block[self.start..]
    }

    /// Where `a`, `b` and `c` start in [`floats`](Self::floats).
    pub fn offsets(&self) -> [usize; 3] {
        [0, self.capacity, 2 * self.capacity + PAGE]
    }

    /// Wipes the first `elements` of `c` and a page on either side, and returns where all that is.
    pub fn clear_output(&mut self, elements: usize) -> Range<usize> {
        let [_, _, c] = self.offsets();
        let output = c - PAGE..c + elements + PAGE;
        self.floats_mut()[output.clone()].fill(UNWRITTEN);
        output
    }

    /// What is wrong, unless exactly the first `elements` of `c` have been written, each with its sum.
    pub fn fault(&self, elements: usize) -> Option<String> {
        let [a, b, c] = self.offsets().map(|offset| &self.floats()[offset..][..elements]);
        if let Some(i) = a.iter().zip(b).zip(c).position(|((a, b), c)| a + b != *c) {
            let found = if c[i] == UNWRITTEN { "was not written".into() } else { format!("is {}", c[i]) };
            return Some(format!("c[{i}] {found}, and should be {}", a[i] + b[i]));
        }
        let start = self.offsets()[2];
        let mut around = (start - PAGE..start).chain(start + elements..start + elements + PAGE);
        let stray = around.find(|&at| self.floats()[at] != UNWRITTEN)?;
        Some(format!("c[{}] was written, and is outside the array", stray as i64 - start as i64))
    }
}
