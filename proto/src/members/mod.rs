//! The members of a space: testing for one, drawing one, and reading one from JSON.

mod json;
mod sample;

use ndarray::ArrayD;

use crate::{Bounds, Range, Sequence, Space, Value};

impl Space {
    /// Whether `value` is a member. Types must match exactly: `Int(1)` is in no space of doubles. NaN is only
    /// in a range that has neither end.
    pub fn contains(&self, value: &Value) -> bool {
        match (self, value) {
            (Space::Bool(range), Value::Bool(v)) => within(range, v),
            (Space::Int(range), Value::Int(v)) => within(range, v),
            (Space::Float(range), Value::Float(v)) => within(range, v),
            (Space::Double(range), Value::Double(v)) => within(range, v),
            (Space::String(length), Value::String(text)) => fits(length, text.chars().count()),
            (Space::BoolBox(bounds), Value::BoolTensor(v)) => in_box(bounds, v),
            (Space::ByteBox(bounds), Value::ByteTensor(v)) => in_box(bounds, v),
            (Space::IntBox(bounds), Value::IntTensor(v)) => in_box(bounds, v),
            (Space::FloatBox(bounds), Value::FloatTensor(v)) => in_box(bounds, v),
            (Space::DoubleBox(bounds), Value::DoubleTensor(v)) => in_box(bounds, v),
            (Space::BoolSequence(sequence), Value::BoolTensor(v)) => in_sequence(sequence, v),
            (Space::ByteSequence(Sequence { length, element }), Value::ByteTensor(v)) => {
                let signed = is_signed(element);
                let number = |byte: u8| if signed { i64::from(byte as i8) } else { i64::from(byte) };
                first_axis_fits(length, v) && v.iter().all(|&byte| within(element, &number(byte)))
            }
            (Space::IntSequence(sequence), Value::IntTensor(v)) => in_sequence(sequence, v),
            (Space::FloatSequence(sequence), Value::FloatTensor(v)) => in_sequence(sequence, v),
            (Space::DoubleSequence(sequence), Value::DoubleTensor(v)) => in_sequence(sequence, v),
            (Space::BytesSequence(length), Value::List(items)) => {
                fits(length, items.len()) && items.iter().all(|item| matches!(item, Value::ByteTensor(_)))
            }
            (Space::StringSequence(length), Value::StringTensor(v)) => first_axis_fits(length, v),
            (Space::SpaceSequence { length, item }, Value::List(items)) => {
                fits(length, items.len()) && items.iter().all(|value| item.contains(value))
            }
            (Space::Discrete(_) | Space::NamedDiscrete(_) | Space::Commandline(_), Value::Int(index)) => {
                usize::try_from(*index).is_ok_and(|index| Some(index) < self.discrete_len())
            }
            (Space::Permutation { first, len }, Value::IntTensor(v)) => {
                v.shape() == [*len] && is_permutation(*first, v)
            }
            (Space::List(spaces), Value::List(items)) => {
                spaces.len() == items.len()
                    && spaces.iter().zip(items).all(|(space, item)| space.contains(item))
            }
            (Space::Dict(spaces), Value::Dict(items)) => {
                spaces.keys().eq(items.keys())
                    && spaces.values().zip(items.values()).all(|(space, item)| space.contains(item))
            }
            (Space::Union(spaces), _) => spaces.iter().any(|space| space.contains(value)),
            (Space::Opaque(format), Value::Opaque(opaque)) => *format == opaque.format,
            (Space::Custom { type_id, space }, Value::Custom { type_id: its_id, value }) => {
                type_id == its_id && space.contains(value)
            }
            _ => false,
        }
    }
}

fn within<T: PartialOrd>(range: &Range<T>, value: &T) -> bool {
    range.min.as_ref().is_none_or(|min| min <= value) && range.max.as_ref().is_none_or(|max| value <= max)
}

fn fits(length: &Range<i64>, len: usize) -> bool {
    i64::try_from(len).is_ok_and(|len| within(length, &len))
}

fn first_axis_fits<T>(length: &Range<i64>, tensor: &ArrayD<T>) -> bool {
    tensor.shape().first().is_some_and(|&len| fits(length, len))
}

fn in_box<T: Clone + PartialOrd>(bounds: &Bounds<T>, tensor: &ArrayD<T>) -> bool {
    let limits = bounds.low().iter().zip(bounds.high());
    tensor.shape() == bounds.low().shape() && limits.zip(tensor).all(|((low, high), v)| low <= v && v <= high)
}

fn in_sequence<T: PartialOrd>(sequence: &Sequence<T>, tensor: &ArrayD<T>) -> bool {
    first_axis_fits(&sequence.length, tensor) && tensor.iter().all(|v| within(&sequence.element, v))
}

/// Whether a range of bytes is one of signed bytes, as CompilerGym's services write them.
fn is_signed(range: &Range<i64>) -> bool {
    range.min.is_some_and(|min| min < 0) && range.max.is_some_and(|max| max <= i8::MAX.into())
}

fn is_permutation(first: i64, tensor: &ArrayD<i64>) -> bool {
    let mut seen = vec![false; tensor.len()];
    tensor.iter().all(|n| {
        let slot = n.checked_sub(first).and_then(|offset| seen.get_mut(usize::try_from(offset).ok()?));
        slot.is_some_and(|seen| !std::mem::replace(seen, true))
    })
}
