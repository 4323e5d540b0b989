//! The type of a tensor whose shape is static.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Element {
    F32,
    F64,
    /// An integer of this many bytes.
    Int(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tensor {
    pub shape: Vec<i64>,
    /// As MLIR writes it.
    pub element: String,
}

impl Tensor {
    /// A scalar is taken as a tensor with no dimensions. `None` for a dynamic or an empty shape.
    pub fn parse(text: &str) -> Option<Self> {
        let Some(mut rest) = text.strip_prefix("tensor<").and_then(|rest| rest.strip_suffix('>')) else {
            let is_scalar = text.chars().all(|letter| letter.is_ascii_alphanumeric());
            return is_scalar.then(|| Self { shape: Vec::new(), element: text.into() });
        };
        let mut shape = Vec::new();
        while rest.starts_with(|first: char| !first.is_ascii_alphabetic()) {
            let (size, after) = rest.split_once('x')?;
            shape.push(size.parse().ok().filter(|size| *size > 0)?);
            rest = after;
        }
        Some(Self { shape, ..Self::parse(rest)? })
    }

    /// `None` for a type that cannot be passed to a kernel.
    pub fn kind(&self) -> Option<Element> {
        Some(match &*self.element {
            "f32" => Element::F32,
            "f64" => Element::F64,
            "i8" => Element::Int(1),
            "i16" => Element::Int(2),
            "i32" => Element::Int(4),
            "i64" => Element::Int(8),
            _ => return None,
        })
    }

    pub fn bytes(&self) -> usize {
        let element = self.kind().map_or(8, Element::bytes);
        self.shape.iter().fold(element, |bytes, &size| bytes.saturating_mul(size as usize))
    }
}

impl std::fmt::Display for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shape = String::from_iter(self.shape.iter().map(|size| format!("{size}x")));
        write!(f, "tensor<{shape}{}>", self.element)
    }
}

impl Element {
    pub fn bytes(self) -> usize {
        match self {
            Element::F32 => 4,
            Element::F64 => 8,
            Element::Int(bytes) => bytes,
        }
    }

    pub fn in_c(self) -> String {
        match self {
            Element::F32 => "float".into(),
            Element::F64 => "double".into(),
            Element::Int(bytes) => format!("int{}_t", 8 * bytes),
        }
    }
}
