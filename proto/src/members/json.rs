//! Reading members back from JSON, which needs the space to tell a float from a double, or a tensor from a
//! list.

use ndarray::ArrayD;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::value::MAX_AXES;
use crate::{Bounds, Opaque, Space, Value};

impl Space {
    /// The member whose [`Value::to_json`] is `json`, if there is one. In a union the first space that has
    /// one wins. JSON has no infinity or NaN, so those do not come back.
    pub(crate) fn member_from_json(&self, json: &Json) -> Option<Value> {
        self.read(json).filter(|value| self.contains(value))
    }

    /// `json` as the type of value that this space holds, in range or not.
    fn read(&self, json: &Json) -> Option<Value> {
        Some(match self {
            Space::Bool(_) => Value::Bool(json.as_bool()?),
            Space::Int(_) | Space::Discrete(_) | Space::NamedDiscrete(_) | Space::Commandline(_) => {
                Value::Int(json.as_i64()?)
            }
            Space::Float(_) => Value::Float(json.as_f64()? as f32),
            Space::Double(_) => Value::Double(json.as_f64()?),
            Space::String(_) => json.as_str()?.into(),
            Space::BoolBox(bounds) => in_box(bounds, json)?.into(),
            Space::ByteBox(bounds) => in_box(bounds, json)?.into(),
            Space::IntBox(bounds) => in_box(bounds, json)?.into(),
            Space::FloatBox(bounds) => in_box(bounds, json)?.into(),
            Space::DoubleBox(bounds) => in_box(bounds, json)?.into(),
            Space::BoolSequence(_) => Value::BoolTensor(any_shape(json)?),
            Space::ByteSequence(_) => Value::ByteTensor(any_shape(json)?),
            Space::IntSequence(_) | Space::Permutation { .. } => Value::IntTensor(any_shape(json)?),
            Space::FloatSequence(_) => Value::FloatTensor(any_shape(json)?),
            Space::DoubleSequence(_) => Value::DoubleTensor(any_shape(json)?),
            Space::StringSequence(_) => Value::StringTensor(any_shape(json)?),
            Space::BytesSequence(_) => list(json, |_, item| Space::BYTES.read(item))?,
            Space::SpaceSequence { item: space, .. } => list(json, |_, item| space.read(item))?,
            Space::List(spaces) => list(json, |index, item| spaces.get(index)?.read(item))?,
            Space::Dict(spaces) => {
                let read = |(key, item): (&String, _)| Some((key.clone(), spaces.get(key)?.read(item)?));
                Value::Dict(json.as_object()?.iter().map(read).collect::<Option<_>>()?)
            }
            Space::Union(spaces) => spaces.iter().find_map(|space| space.member_from_json(json))?,
            Space::Opaque(format) if format.starts_with("json://") => {
                Opaque::new(format, json.to_string()).into()
            }
            Space::Opaque(_) => {
                Opaque::new(json.get("format")?.as_str()?, Vec::deserialize(json.get("data")?).ok()?).into()
            }
            Space::Custom { space, .. } => Value::Custom {
                type_id: json.get("type_id")?.as_str()?.to_owned(),
                value: Box::new(space.read(json.get("value")?)?),
            },
        })
    }
}

fn list(json: &Json, read: impl Fn(usize, &Json) -> Option<Value>) -> Option<Value> {
    let items = json.as_array()?.iter().enumerate().map(|(index, item)| read(index, item));
    items.collect::<Option<_>>().map(Value::List)
}

/// The shape comes from the box, since `[]` does not show the axes after an empty one.
fn in_box<T: Clone + DeserializeOwned>(bounds: &Bounds<T>, json: &Json) -> Option<ArrayD<T>> {
    tensor(bounds.low().shape(), json)
}

fn any_shape<T: DeserializeOwned>(json: &Json) -> Option<ArrayD<T>> {
    let levels = std::iter::successors(json.as_array(), |rows| rows.first()?.as_array());
    tensor(&levels.map(Vec::len).take(MAX_AXES).collect::<Vec<_>>(), json)
}

fn tensor<T: DeserializeOwned>(shape: &[usize], json: &Json) -> Option<ArrayD<T>> {
    let mut level = vec![json];
    for &len in shape {
        let rows = level.into_iter().map(|row| row.as_array().filter(|row| row.len() == len));
        level = rows.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect();
    }
    let elements = level.into_iter().map(|element| T::deserialize(element).ok());
    ArrayD::from_shape_vec(shape, elements.collect::<Option<_>>()?).ok()
}
