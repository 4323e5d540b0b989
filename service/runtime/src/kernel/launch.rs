//! One launch of a kernel with all its data, and whether what it leaves behind is right.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Kind, Number, Type};

/// What a launch leaves in each argument, in the order of [`Launch::arguments`]. Only those for which
/// [`Argument::is_checked`] holds are read, so the rest may be empty.
pub type Buffers = Vec<ByteBuf>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The kernel or entry point. `None` for the only one.
    pub name: Option<String>,
    pub grid: Grid,
    pub arguments: Vec<Argument>,
}

/// Both lists have one to three sizes, and equally many.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    /// The work items in all.
    pub global: Vec<usize>,
    /// The work items in a group. `None` leaves that to the kernel or the driver.
    pub local: Option<Vec<usize>>,
}

impl Grid {
    /// How many groups of the size `local` cover the grid, in three dimensions.
    pub fn groups(&self, local: &[usize]) -> [u32; 3] {
        let at = |sizes: &[usize], axis| sizes.get(axis).copied().unwrap_or(1).max(1);
        std::array::from_fn(|axis| at(&self.global, axis).div_ceil(at(local, axis)) as u32)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    /// What messages call it.
    pub name: String,
    pub kind: Kind,
    pub ty: Type,
    /// Its bytes before the launch. Of a [`Kind::Local`], only the length counts.
    pub data: ByteBuf,
    /// What it must begin with afterwards, if the manifest says.
    pub expected: Option<ByteBuf>,
    /// Whether it is a buffer whose contents are compared afterwards.
    pub is_checked: bool,
    /// How far a float may be from the right one: relatively, or absolutely where that is under 1.
    pub tolerance: f64,
    /// Vulkan's descriptor set.
    pub set: u32,
    /// Vulkan's binding, for a buffer or a uniform.
    pub binding: u32,
}

impl Launch {
    /// Whether the manifest says what some buffer must hold.
    pub fn has_expectations(&self) -> bool {
        self.arguments.iter().any(|argument| argument.expected.is_some())
    }

    /// How `actual` departs from what the manifest expects, or, in a buffer that it does not give in full, from
    /// `reference`. `None` if all is right.
    pub fn difference(&self, actual: &Buffers, reference: Option<&Buffers>) -> Option<String> {
        let mut checked = self.arguments.iter().enumerate().filter(|(_, argument)| argument.is_checked);
        checked.find_map(|(at, argument)| {
            let unspecified =
                reference.and_then(|buffers| buffers.get(at)).filter(|_| !argument.is_specified());
            let actual = actual.get(at).map_or(&[][..], |bytes| bytes);
            argument
                .expected
                .iter()
                .chain(unspecified)
                .find_map(|expected| argument.difference(expected, actual))
        })
    }

    /// The bytes that it holds.
    pub fn weight(&self) -> usize {
        self.arguments.iter().map(|a| a.data.len() + a.expected.as_ref().map_or(0, |bytes| bytes.len())).sum()
    }
}

impl Argument {
    /// Whether the manifest says what all of it must hold.
    pub fn is_specified(&self) -> bool {
        self.expected.as_ref().is_some_and(|expected| expected.len() >= self.data.len())
    }

    /// The first wrong element of `actual`, and how many there are.
    pub fn difference(&self, expected: &[u8], actual: &[u8]) -> Option<String> {
        let (name, Type { element, lanes }, stride) = (&self.name, self.ty, self.ty.stride());
        if actual.starts_with(expected) {
            return None;
        } else if actual.len() < expected.len() {
            return Some(format!("{name} has {} bytes, not {}", actual.len(), expected.len()));
        }
        let is_right = |a: &[u8], b: &[u8]| match (element.read(a), element.read(b)) {
            (Number::Float(x), Number::Float(y)) if x.is_finite() => {
                (x - y).abs() <= self.tolerance * x.abs().max(1.0)
            }
            (Number::Float(x), Number::Float(y)) => x == y || x.is_nan() && y.is_nan(),
            (x, y) => x == y,
        };
        let pairs = expected.chunks_exact(element.bytes()).zip(actual.chunks_exact(element.bytes()));
        let mut wrong =
            pairs.enumerate().filter(|&(at, (a, b))| at % stride < lanes && a != b && !is_right(a, b));
        let (at, (a, b)) = wrong.next()?;
        let lane = if lanes > 1 { format!(".s{:x}", at % stride) } else { String::new() };
        Some(format!(
            "{name}[{}]{lane} is {}, not {} ({} of {} elements differ)",
            at / stride,
            element.show(b),
            element.show(a),
            1 + wrong.count(),
            expected.len() / self.ty.bytes() * lanes,
        ))
    }
}
