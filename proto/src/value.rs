//! Actions and observations.

use std::collections::BTreeMap;

use ndarray::{Array1, ArrayD, ArrayViewD};
use serde_json::{Value as Json, json};

use crate::{Error, Result};

/// The two opaque formats that CompilerGym's client can read.
pub(crate) const JSON_FORMAT: &str = "json://";
pub(crate) const GRAPH_FORMAT: &str = "json://networkx/MultiDiGraph";

const SCOPED: &str = "optgym.scoped";

/// The most axes that a tensor from outside may have. It is NumPy's limit too.
pub(crate) const MAX_AXES: usize = 32;

/// An action or an observation: a member of a [`Space`](crate::Space).
///
/// Take one apart with `match`, or with `try_into()` for the Rust type that it holds.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Value {
    /// No value, such as the run time of a program that cannot run.
    #[default]
    None,
    Bool(bool),
    Int(i64),
    Float(f32),
    Double(f64),
    String(String),
    BoolTensor(ArrayD<bool>),
    /// With one axis, this is also how a file's bytes travel.
    ByteTensor(ArrayD<u8>),
    IntTensor(ArrayD<i64>),
    FloatTensor(ArrayD<f32>),
    DoubleTensor(ArrayD<f64>),
    StringTensor(ArrayD<String>),
    List(Vec<Value>),
    Dict(BTreeMap<String, Value>),
    Opaque(Opaque),
    /// A value that carries a user's own `type_id`.
    Custom {
        type_id: String,
        value: Box<Value>,
    },
}

/// Bytes in a named format.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Opaque {
    /// How to read `data`. Formats that start with `json://` hold JSON.
    pub format: String,
    /// The encoded value.
    pub data: Vec<u8>,
}

impl Opaque {
    /// Wraps `data`, which is in `format`.
    pub fn new(format: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        Self { format: format.into(), data: data.into() }
    }
}

impl Value {
    /// How many lists, dictionaries and custom types enclose its innermost part.
    pub fn depth(&self) -> usize {
        match self {
            Value::List(items) => 1 + items.iter().map(Self::depth).max().unwrap_or(0),
            Value::Dict(items) => 1 + items.values().map(Self::depth).max().unwrap_or(0),
            Value::Custom { value, .. } => 1 + value.depth(),
            _ => 0,
        }
    }

    /// The variant in words, for messages.
    pub fn kind(&self) -> &'static str {
        match self {
            Value::None => "no value",
            Value::Bool(_) => "a boolean",
            Value::Int(_) => "an integer",
            Value::Float(_) => "a float",
            Value::Double(_) => "a double",
            Value::String(_) => "a string",
            Value::BoolTensor(_) => "a boolean tensor",
            Value::ByteTensor(_) => "a byte tensor",
            Value::IntTensor(_) => "an integer tensor",
            Value::FloatTensor(_) => "a float tensor",
            Value::DoubleTensor(_) => "a double tensor",
            Value::StringTensor(_) => "a string tensor",
            Value::List(_) => "a list",
            Value::Dict(_) => "a dict",
            Value::Opaque(_) => "an opaque value",
            Value::Custom { .. } => "a custom value",
        }
    }

    /// A scalar of any numeric type as an `f64`.
    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Value::Int(n) => Some(n as f64),
            Value::Float(n) => Some(n.into()),
            Value::Double(n) => Some(n),
            _ => None,
        }
    }

    /// A dict of the given entries.
    pub fn dict<K: Into<String>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        Value::Dict(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    /// An action that is limited to the named parts of the program, such as functions. It is no member of an
    /// action space, and only some environments take it. Its name is the action's, `@`, and the parts with commas
    /// between.
    pub fn scoped(action: Value, parts: Vec<String>) -> Self {
        Value::Custom { type_id: SCOPED.into(), value: Box::new(Value::List(vec![action, parts.into()])) }
    }

    /// The action and the parts, if this is [`scoped`](Self::scoped).
    pub fn as_scoped(&self) -> Option<(&Value, &[String])> {
        let Value::Custom { type_id, value } = self else { return None };
        let Value::List(items) = &**value else { return None };
        match &items[..] {
            [action, Value::StringTensor(parts)] if type_id == SCOPED => Some((action, parts.as_slice()?)),
            _ => None,
        }
    }

    /// The value as plain JSON: tensors become nested arrays, and opaque JSON is parsed.
    pub fn to_json(&self) -> Json {
        match self {
            Value::None => Json::Null,
            Value::Bool(v) => json!(v),
            Value::Int(v) => json!(v),
            Value::Float(v) => json!(v),
            Value::Double(v) => json!(v),
            Value::String(v) => json!(v),
            Value::BoolTensor(v) => nested(v.view()),
            Value::ByteTensor(v) => nested(v.view()),
            Value::IntTensor(v) => nested(v.view()),
            Value::FloatTensor(v) => nested(v.view()),
            Value::DoubleTensor(v) => nested(v.view()),
            Value::StringTensor(v) => nested(v.view()),
            Value::List(items) => items.iter().map(Value::to_json).collect(),
            Value::Dict(items) => items.iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
            Value::Opaque(Opaque { format, data }) => format
                .starts_with("json://")
                .then(|| serde_json::from_slice(data).ok())
                .flatten()
                .unwrap_or_else(|| json!({ "format": format, "data": data })),
            Value::Custom { type_id, value } => json!({ "type_id": type_id, "value": value.to_json() }),
        }
    }

    fn mismatch(&self, wanted: &str) -> Error {
        Error::invalid(format!("expected {wanted}, but this is {}", self.kind()))
    }
}

fn nested<T: Clone + Into<Json>>(tensor: ArrayViewD<'_, T>) -> Json {
    match tensor.ndim() {
        0 => tensor.first().cloned().map_or(Json::Null, Into::into),
        1 => tensor.iter().cloned().collect(),
        _ => tensor.outer_iter().map(nested).collect(),
    }
}

/// `From` and `TryFrom` between a variant and the type that it holds.
macro_rules! holds {
    ($($variant:ident($type:ty) $wanted:literal,)*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Value::$variant(value)
            }
        }

        impl TryFrom<Value> for $type {
            type Error = Error;

            fn try_from(value: Value) -> Result<Self> {
                match value {
                    Value::$variant(inner) => Ok(inner),
                    other => Err(other.mismatch($wanted)),
                }
            }
        }
    )*};
}

holds! {
    Bool(bool) "a boolean",
    Int(i64) "an integer",
    Float(f32) "a float",
    Double(f64) "a double",
    String(String) "a string",
    BoolTensor(ArrayD<bool>) "a boolean tensor",
    ByteTensor(ArrayD<u8>) "a byte tensor",
    IntTensor(ArrayD<i64>) "an integer tensor",
    FloatTensor(ArrayD<f32>) "a float tensor",
    DoubleTensor(ArrayD<f64>) "a double tensor",
    StringTensor(ArrayD<String>) "a string tensor",
    List(Vec<Value>) "a list",
    Dict(BTreeMap<String, Value>) "a dict",
    Opaque(Opaque) "an opaque value",
}

/// A `Vec` becomes a tensor with one axis, and any tensor flattens to a `Vec` in row-major order.
macro_rules! vectors {
    ($($type:ty),*) => {$(
        impl From<Vec<$type>> for Value {
            fn from(items: Vec<$type>) -> Self {
                Array1::from(items).into_dyn().into()
            }
        }

        impl TryFrom<Value> for Vec<$type> {
            type Error = Error;

            fn try_from(value: Value) -> Result<Self> {
                ArrayD::<$type>::try_from(value).map(row_major)
            }
        }
    )*};
}

vectors!(bool, u8, i64, f32, f64, String);

/// The elements in row-major order, without copying them where they lie that way already.
pub(crate) fn row_major<T>(tensor: ArrayD<T>) -> Vec<T> {
    if !tensor.is_standard_layout() {
        return tensor.into_iter().collect();
    }
    let len = tensor.len();
    let (mut items, offset) = tensor.into_raw_vec_and_offset();
    items.drain(..offset.unwrap_or(0));
    items.truncate(len);
    items
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Value::String(text.to_owned())
    }
}

impl From<i32> for Value {
    fn from(n: i32) -> Self {
        Value::Int(n.into())
    }
}

impl From<usize> for Value {
    fn from(n: usize) -> Self {
        Value::Int(i64::try_from(n).unwrap_or(i64::MAX))
    }
}
