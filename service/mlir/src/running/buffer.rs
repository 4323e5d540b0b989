//! A tensor's memory: generating inputs, and comparing results.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use crate::payload::{Element, Tensor};

const CACHE_LINE: usize = 64;
/// On each side of the elements, to catch a write that strays. It also leaves them 16 bytes into a cache line, as
/// `malloc` leaves a large array. A schedule that is fast only on aligned tensors would disappoint its user.
const GUARD_BYTES: usize = 4 * CACHE_LINE + 16;
/// As a float this is not a number.
const POISON: u8 = 0xff;

/// A sum in another order is rounded otherwise. An element may be off by this share of its own size and the usual one.
fn tolerance(element: Element) -> f64 {
    if element == Element::F32 { 1e-3 } else { 1e-9 }
}

#[derive(Clone, Copy)]
pub(super) enum Inputs {
    Signed,
    /// For a function such as a logarithm.
    Positive,
}

pub(super) struct Buffer {
    memory: Vec<u8>,
    elements: std::ops::Range<usize>,
    element: Element,
}

impl Buffer {
    pub fn new(tensor: &Tensor) -> Self {
        let memory = vec![POISON; tensor.bytes() + 2 * GUARD_BYTES + CACHE_LINE];
        let start = GUARD_BYTES + memory.as_ptr().align_offset(CACHE_LINE);
        Self {
            memory,
            elements: start..start + tensor.bytes(),
            element: tensor.kind().unwrap_or(Element::Int(1)),
        }
    }

    pub fn pointer(&mut self) -> *mut u8 {
        self.memory[self.elements.start..].as_mut_ptr()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.memory[self.elements.clone()]
    }

    pub fn poison(&mut self) {
        self.memory.fill(POISON);
    }

    /// No integer is zero, since it may be a divisor.
    pub fn generate(&mut self, inputs: Inputs, rng: &mut ChaCha8Rng) {
        let element = self.element;
        for bytes in self.memory[self.elements.clone()].chunks_exact_mut(element.bytes()) {
            let value: f64 = match inputs {
                Inputs::Signed => rng.random_range(-1.0..1.0),
                Inputs::Positive => rng.random_range(0.1..1.0),
            };
            match element {
                Element::F32 => bytes.copy_from_slice(&(value as f32).to_le_bytes()),
                Element::F64 => bytes.copy_from_slice(&value.to_le_bytes()),
                Element::Int(size) => {
                    bytes.copy_from_slice(&((7.0 * value + value.signum()) as i64).to_le_bytes()[..size])
                }
            }
        }
    }

    /// The elements, if they are floats.
    fn floats(&self) -> Box<dyn Iterator<Item = f64> + '_> {
        match self.element {
            Element::F32 => {
                Box::new(self.bytes().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes).into()))
            }
            Element::F64 => {
                Box::new(self.bytes().as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes)))
            }
            Element::Int(_) => Box::new(std::iter::empty()),
        }
    }

    pub fn is_finite(&self) -> bool {
        self.floats().all(f64::is_finite)
    }

    /// Whether it is all infinite or not a number, so that a wrong result would look the same.
    pub fn shows_nothing(&self) -> bool {
        self.floats().next().is_some() && !self.floats().any(f64::is_finite)
    }

    pub fn has_its_guards(&self) -> bool {
        self.memory[..self.elements.start]
            .iter()
            .chain(&self.memory[self.elements.end..])
            .all(|&byte| byte == POISON)
    }

    /// The first way in which it is not `expected`.
    pub fn difference(&self, expected: &Self) -> Option<String> {
        if let Element::Int(size) = self.element {
            let at = self.bytes().iter().zip(expected.bytes()).position(|(ours, theirs)| ours != theirs)?;
            return Some(format!("element {} is not the unscheduled function's", at / size));
        }
        // The geometric mean, so that a few large elements do not excuse errors in the rest.
        let sizes = expected.floats().filter(|value| value.is_normal()).map(|value| value.abs().ln());
        let (count, sum) = sizes.step_by(7).fold((0.0, 0.0), |(count, sum), size| (count + 1.0, sum + size));
        let usual = if count > 0.0 { f64::exp(sum / count) } else { 0.0 };
        let is_close = |ours: f64, theirs: f64| match theirs.is_finite() {
            true => (ours - theirs).abs() <= tolerance(self.element) * (theirs.abs() + usual),
            false => ours == theirs || ours.is_nan() && theirs.is_nan(),
        };
        let (at, (ours, theirs)) =
            self.floats().zip(expected.floats()).enumerate().find(|&(_, (a, b))| !is_close(a, b))?;
        Some(format!("element {at} is {ours}, and the unscheduled function gives {theirs}"))
    }
}
