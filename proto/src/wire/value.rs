//! [`Value`] to and from `Event`.

use super::compiler_gym::event::Value as Kind;
use super::compiler_gym::{self as pb};
use super::{malformed, pack, push_type_id, read_all, type_ids, unpack};
use crate::value::{GRAPH_FORMAT, JSON_FORMAT};
use crate::{Error, Opaque, Result, Value};

const OPAQUE: &str = "compiler_gym.Opaque";

impl pb::Event {
    /// A value as a server sends it. This differs from `From` in one way: an opaque value that CompilerGym's
    /// client would fail on goes as a byte tensor, with its format in a field that only optgym reads.
    pub fn observation(value: Value) -> Self {
        event(value, |Opaque { format, data }| {
            if [JSON_FORMAT, GRAPH_FORMAT].contains(&format.as_str()) && !data.is_empty() {
                return packed(Opaque { format, data });
            }
            pb::Event { opaque_format: Some(format), ..Value::from(data).into() }
        })
    }
}

impl From<Value> for pb::Event {
    fn from(value: Value) -> Self {
        event(value, packed)
    }
}

fn packed(Opaque { format, data }: Opaque) -> pb::Event {
    pb::Event {
        value: Some(Kind::AnyValue(pack(OPAQUE, &pb::Opaque { format, data }))),
        ..Default::default()
    }
}

fn event(value: Value, write_opaque: fn(Opaque) -> pb::Event) -> pb::Event {
    let nested = |value| event(value, write_opaque);
    let kind = match value {
        Value::None => return pb::Event::default(),
        Value::Bool(v) => Kind::BooleanValue(v),
        Value::Int(v) => Kind::Int64Value(v),
        Value::Float(v) => Kind::FloatValue(v),
        Value::Double(v) => Kind::DoubleValue(v),
        Value::String(v) => Kind::StringValue(v),
        Value::BoolTensor(v) => Kind::BooleanTensor(v.into()),
        Value::ByteTensor(v) => Kind::ByteTensor(v.into()),
        Value::IntTensor(v) => Kind::Int64Tensor(v.into()),
        Value::FloatTensor(v) => Kind::FloatTensor(v.into()),
        Value::DoubleTensor(v) => Kind::DoubleTensor(v.into()),
        Value::StringTensor(v) => Kind::StringTensor(v.into()),
        Value::List(items) => {
            Kind::EventList(pb::ListEvent { event: items.into_iter().map(nested).collect() })
        }
        Value::Dict(items) => {
            let event = items.into_iter().map(|(key, item)| (key, nested(item))).collect();
            Kind::EventDict(pb::DictEvent { event })
        }
        Value::Opaque(opaque) => return write_opaque(opaque),
        Value::Custom { type_id, value } => {
            let mut message = nested(*value);
            push_type_id(type_id, &mut message.type_id, &mut message.inner_type_id);
            return message;
        }
    };
    pb::Event { value: Some(kind), ..Default::default() }
}

impl TryFrom<pb::Event> for Value {
    type Error = Error;

    fn try_from(message: pb::Event) -> Result<Self> {
        let ids = type_ids(message.type_id, message.inner_type_id)?;
        let value = match (message.value.map_or(Ok(Value::None), plain)?, message.opaque_format) {
            (value, None) => value,
            (bytes @ Value::ByteTensor(_), Some(format)) => Opaque::new(format, Vec::try_from(bytes)?).into(),
            (other, Some(_)) => return Err(malformed(format!("{} has an opaque format", other.kind()))),
        };
        Ok(ids.into_iter().rfold(value, |value, type_id| Value::Custom { type_id, value: Box::new(value) }))
    }
}

fn plain(kind: Kind) -> Result<Value> {
    Ok(match kind {
        Kind::BooleanValue(v) => Value::Bool(v),
        Kind::Int64Value(v) => Value::Int(v),
        Kind::FloatValue(v) => Value::Float(v),
        Kind::DoubleValue(v) => Value::Double(v),
        Kind::StringValue(v) => Value::String(v),
        Kind::BooleanTensor(v) => Value::BoolTensor(v.try_into()?),
        Kind::ByteTensor(v) => Value::ByteTensor(v.try_into()?),
        Kind::Int64Tensor(v) => Value::IntTensor(v.try_into()?),
        Kind::FloatTensor(v) => Value::FloatTensor(v.try_into()?),
        Kind::DoubleTensor(v) => Value::DoubleTensor(v.try_into()?),
        Kind::StringTensor(v) => Value::StringTensor(v.try_into()?),
        Kind::EventList(list) => Value::List(read_all(list.event)?),
        Kind::EventDict(dict) => {
            let items = dict.event.into_iter().map(|(key, item)| Ok((key, item.try_into()?)));
            Value::Dict(items.collect::<Result<_>>()?)
        }
        Kind::AnyValue(any) => {
            let pb::Opaque { format, data } = unpack(OPAQUE, &any)?;
            Value::Opaque(Opaque { format, data })
        }
    })
}
