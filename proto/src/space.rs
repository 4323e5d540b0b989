//! The sets that actions and observations come from.

use std::collections::BTreeMap;

use ndarray::ArrayD;

/// The one `type_id` that belongs to the protocol.
pub(crate) const PERMUTATION: &str = "permutation";

/// A closed interval. A missing end is unbounded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Range<T> {
    /// The least member.
    pub min: Option<T>,
    /// The greatest member.
    pub max: Option<T>,
}

impl<T> Range<T> {
    /// Every value.
    pub const ANY: Self = Self { min: None, max: None };

    /// From `min` to `max`, both included.
    pub const fn new(min: T, max: T) -> Self {
        Self { min: Some(min), max: Some(max) }
    }

    /// `min` and above.
    pub const fn at_least(min: T) -> Self {
        Self { min: Some(min), max: None }
    }
}

/// The tensors of one shape that lie between two, element by element.
#[derive(Clone, Debug, PartialEq)]
pub struct Bounds<T> {
    low: ArrayD<T>,
    high: ArrayD<T>,
}

impl<T: Clone> Bounds<T> {
    /// Bounds for each element. The two must have one shape.
    pub fn new(low: ArrayD<T>, high: ArrayD<T>) -> crate::Result<Self> {
        if low.shape() != high.shape() {
            let (low, high) = (low.shape(), high.shape());
            return Err(crate::Error::invalid(format!("a box's bounds have shapes {low:?} and {high:?}")));
        }
        Ok(Self { low, high })
    }

    /// The same bounds for every element.
    pub fn uniform(shape: &[usize], low: T, high: T) -> Self {
        Self { low: ArrayD::from_elem(shape, low), high: ArrayD::from_elem(shape, high) }
    }

    /// The least value of each element.
    pub fn low(&self) -> &ArrayD<T> {
        &self.low
    }

    /// The greatest value of each element.
    pub fn high(&self) -> &ArrayD<T> {
        &self.high
    }
}

/// Tensors whose first axis varies in length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sequence<T> {
    /// The length of the first axis.
    pub length: Range<i64>,
    /// The range of every element.
    pub element: Range<T>,
}

impl<T> Sequence<T> {
    /// Any length, any elements.
    pub const ANY: Self = Self { length: Range::at_least(0), element: Range::ANY };
}

/// A set of [`Value`](crate::Value)s.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Space {
    Bool(Range<bool>),
    Int(Range<i64>),
    Float(Range<f32>),
    Double(Range<f64>),
    /// Strings, by their length in characters.
    String(Range<i64>),
    BoolBox(Bounds<bool>),
    ByteBox(Bounds<u8>),
    IntBox(Bounds<i64>),
    FloatBox(Bounds<f32>),
    DoubleBox(Bounds<f64>),
    BoolSequence(Sequence<bool>),
    ByteSequence(Sequence<i64>),
    IntSequence(Sequence<i64>),
    FloatSequence(Sequence<f32>),
    DoubleSequence(Sequence<f64>),
    /// Lists of byte tensors, by the length of the list.
    BytesSequence(Range<i64>),
    /// String tensors, by the length of the first axis.
    StringSequence(Range<i64>),
    /// Lists whose items all come from one space.
    SpaceSequence {
        length: Range<i64>,
        item: Box<Space>,
    },
    /// The integers from 0 to one less than this.
    Discrete(usize),
    /// Positions in a list of names.
    NamedDiscrete(Vec<String>),
    /// Positions in a list of command-line flags.
    Commandline(Vec<String>),
    /// Orderings of the `len` integers that start at `first`.
    Permutation {
        first: i64,
        len: usize,
    },
    /// Lists with one item from each space.
    List(Vec<Space>),
    /// Dicts with one item from each space.
    Dict(BTreeMap<String, Space>),
    /// The members of any of these spaces.
    Union(Vec<Space>),
    /// Opaque values of this format.
    Opaque(String),
    /// A space that carries a user's own `type_id`, which may be anything but `permutation`.
    Custom {
        type_id: String,
        space: Box<Space>,
    },
}

impl Space {
    /// How many other spaces enclose its innermost part.
    pub fn depth(&self) -> usize {
        match self {
            Space::List(parts) | Space::Union(parts) => 1 + parts.iter().map(Self::depth).max().unwrap_or(0),
            Space::Dict(parts) => 1 + parts.values().map(Self::depth).max().unwrap_or(0),
            Space::SpaceSequence { item: inner, .. } | Space::Custom { space: inner, .. } => {
                1 + inner.depth()
            }
            _ => 0,
        }
    }

    /// Strings of any length.
    pub const TEXT: Self = Space::String(Range::at_least(0));
    /// The bytes of a file.
    pub const BYTES: Self = Space::ByteSequence(Sequence::ANY);
    /// Integers from zero up.
    pub const COUNT: Self = Space::Int(Range::at_least(0));

    /// The names of the members, in a space that has them.
    pub fn names(&self) -> Option<&[String]> {
        match self {
            Space::NamedDiscrete(names) | Space::Commandline(names) => Some(names),
            _ => None,
        }
    }

    /// The number of members, in a space whose members are the integers from 0.
    pub fn discrete_len(&self) -> Option<usize> {
        match self {
            Space::Discrete(len) => Some(*len),
            _ => self.names().map(<[String]>::len),
        }
    }
}
