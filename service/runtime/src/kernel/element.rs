//! The types of a kernel's data, and numbers as bytes of those types. All is little-endian.

use std::fmt;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

const NAMES: [(&str, Element); 10] = [
    ("char", Element::I8),
    ("uchar", Element::U8),
    ("short", Element::I16),
    ("ushort", Element::U16),
    ("int", Element::I32),
    ("uint", Element::U32),
    ("long", Element::I64),
    ("ulong", Element::U64),
    ("float", Element::F32),
    ("double", Element::F64),
];

const LANES: [usize; 5] = [2, 3, 4, 8, 16];

impl Element {
    pub fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether `number` is a value of this type. An integer may be written signed or unsigned, as bit patterns
    /// often are.
    pub fn holds(self, number: Number) -> bool {
        let bits = 8 * self.bytes();
        self.is_float() || matches!(number, Number::Int(n) if (-(1 << (bits - 1))..1 << bits).contains(&n))
    }

    /// Appends `number` to `bytes`. An integer that does not fit wraps round.
    pub fn write(self, number: Number, bytes: &mut Vec<u8>) {
        match (self, number) {
            (Self::F32, _) => bytes.extend_from_slice(&(number.as_f64() as f32).to_le_bytes()),
            (Self::F64, _) => bytes.extend_from_slice(&number.as_f64().to_le_bytes()),
            (_, Number::Int(n)) => bytes.extend_from_slice(&n.to_le_bytes()[..self.bytes()]),
            (_, Number::Float(x)) => self.write(Number::Int(x as i128), bytes),
        }
    }

    /// The number in `bytes`, of which there are [`bytes`](Self::bytes).
    pub fn read(self, bytes: &[u8]) -> Number {
        let is_negative = self.is_signed() && bytes.last().is_some_and(|&top| top >= 0x80);
        let mut wide = [if is_negative { 0xff } else { 0 }; 16];
        wide[..bytes.len()].copy_from_slice(bytes);
        let bits = i128::from_le_bytes(wide);
        match self {
            Self::F32 => Number::Float(f32::from_bits(bits as u32).into()),
            Self::F64 => Number::Float(f64::from_bits(bits as u64)),
            _ => Number::Int(bits),
        }
    }

    pub(super) fn show(self, bytes: &[u8]) -> String {
        match self.read(bytes) {
            Number::Float(x) if self == Self::F32 => format!("{:?}", x as f32),
            number => number.to_string(),
        }
    }
}

/// An element or a vector of them, named as in OpenCL C: `uint`, `float4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Type {
    pub element: Element,
    pub lanes: usize,
}

impl Type {
    pub fn all() -> impl Iterator<Item = Self> {
        let shapes = |(_, element)| [1].into_iter().chain(LANES).map(move |lanes| Self { element, lanes });
        NAMES.into_iter().flat_map(shapes)
    }

    /// How many elements one value takes up. A vector of three is padded to four.
    pub fn stride(self) -> usize {
        self.lanes.next_power_of_two()
    }

    pub fn bytes(self) -> usize {
        self.stride() * self.element.bytes()
    }
}

impl From<Element> for Type {
    fn from(element: Element) -> Self {
        Self { element, lanes: 1 }
    }
}

impl TryFrom<String> for Type {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = text.trim_end_matches(|c: char| c.is_ascii_digit());
        let lanes = match &text[name.len()..] {
            "" => Some(1),
            digits => digits.parse().ok().filter(|lanes| LANES.contains(lanes)),
        };
        let element = NAMES.iter().find(|(known, _)| *known == name).map(|(_, element)| *element);
        element.zip(lanes).map(|(element, lanes)| Self { element, lanes }).ok_or_else(|| {
            let names = NAMES.map(|(name, _)| name).join(", ");
            format!("unknown type {text:?}; the types are {names}, and vectors such as float4")
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        NAMES
            .iter()
            .filter(|(_, known)| *known == self.element)
            .try_for_each(|(name, _)| f.write_str(name))?;
        if self.lanes > 1 { write!(f, "{}", self.lanes) } else { Ok(()) }
    }
}

impl From<Type> for String {
    fn from(ty: Type) -> Self {
        ty.to_string()
    }
}

/// A number in a manifest. An integer that TOML cannot hold is written as a string.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Int(n) => n as f64,
            Self::Float(x) => x,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(n) => write!(f, "{n}"),
            Self::Float(x) => write!(f, "{x:?}"),
        }
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Int(n) if i64::try_from(n).is_err() => serializer.collect_str(&n),
            Self::Int(n) => serializer.serialize_i64(n as i64),
            Self::Float(x) => serializer.serialize_f64(x),
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberVisitor)
    }
}

struct NumberVisitor;

impl Visitor<'_> for NumberVisitor {
    type Value = Number;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_i64<E>(self, n: i64) -> Result<Number, E> {
        Ok(Number::Int(n.into()))
    }

    fn visit_u64<E>(self, n: u64) -> Result<Number, E> {
        Ok(Number::Int(n.into()))
    }

    fn visit_f64<E>(self, x: f64) -> Result<Number, E> {
        Ok(Number::Float(x))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Number, E> {
        let parsed =
            text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| i128::from_str_radix(hex, 16));
        parsed.map(Number::Int).map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}
