//! [`Space`] to and from its message.

use ndarray::ArrayD;

use super::compiler_gym::space::{Original, Value as Kind};
use super::{compiler_gym as pb, malformed, pack, push_type_id, read_all, type_ids, unpack};
use crate::space::PERMUTATION;
use crate::{Bounds, Error, ErrorKind, Range, Result, Sequence, Space};

const COMMANDLINE: &str = "compiler_gym.CommandlineSpace";

macro_rules! ranges {
    ($($message:ident($scalar:ty)),*) => {$(
        impl From<Range<$scalar>> for pb::$message {
            fn from(Range { min, max }: Range<$scalar>) -> Self {
                Self { min, max }
            }
        }

        impl From<pb::$message> for Range<$scalar> {
            fn from(pb::$message { min, max }: pb::$message) -> Self {
                Self { min, max }
            }
        }
    )*};
}

ranges!(BooleanRange(bool), Int64Range(i64), FloatRange(f32), DoubleRange(f64));

macro_rules! write_box {
    ($message:ident, $bounds:expr) => {
        pb::$message { low: Some($bounds.low().clone().into()), high: Some($bounds.high().clone().into()) }
    };
}

macro_rules! write_sequence {
    ($message:ident, $sequence:expr) => {
        pb::$message {
            length_range: Some($sequence.length.into()),
            scalar_range: Some($sequence.element.into()),
        }
    };
}

impl From<&Space> for pb::Space {
    fn from(space: &Space) -> Self {
        let list = |spaces: &[Space]| pb::ListSpace { space: spaces.iter().map(Self::from).collect() };
        let kind = match space {
            Space::Bool(range) => Kind::BooleanValue((*range).into()),
            Space::Int(range) => Kind::Int64Value((*range).into()),
            Space::Float(range) => Kind::FloatValue((*range).into()),
            Space::Double(range) => Kind::DoubleValue((*range).into()),
            Space::String(length) => {
                Kind::StringValue(pb::StringSpace { length_range: Some((*length).into()) })
            }
            Space::BoolBox(b) => Kind::BooleanBox(write_box!(BooleanBox, b)),
            Space::ByteBox(b) => Kind::ByteBox(write_box!(ByteBox, b)),
            Space::IntBox(b) => Kind::Int64Box(write_box!(Int64Box, b)),
            Space::FloatBox(b) => Kind::FloatBox(write_box!(FloatBox, b)),
            Space::DoubleBox(b) => Kind::DoubleBox(write_box!(DoubleBox, b)),
            Space::BoolSequence(s) => Kind::BooleanSequence(write_sequence!(BooleanSequenceSpace, s)),
            Space::ByteSequence(s) => Kind::ByteSequence(write_sequence!(ByteSequenceSpace, s)),
            Space::IntSequence(s) => Kind::Int64Sequence(write_sequence!(Int64SequenceSpace, s)),
            Space::FloatSequence(s) => Kind::FloatSequence(write_sequence!(FloatSequenceSpace, s)),
            Space::DoubleSequence(s) => Kind::DoubleSequence(write_sequence!(DoubleSequenceSpace, s)),
            Space::BytesSequence(length) => {
                Kind::BytesSequence(pb::BytesSequenceSpace { length_range: Some((*length).into()) })
            }
            Space::StringSequence(length) => {
                let strings = Space::SpaceSequence { length: *length, item: Box::new(Space::TEXT) };
                return stand_in(&strings, Original::StringSequence);
            }
            Space::SpaceSequence { length, item } => Kind::SpaceSequence(Box::new(pb::SpaceSequenceSpace {
                length_range: Some((*length).into()),
                space: Some(Box::new(Self::from(&**item))),
            })),
            Space::Discrete(len) => Kind::Discrete(pb::DiscreteSpace { n: saturated(*len) }),
            Space::NamedDiscrete(names) if names.is_empty() => {
                return stand_in(&Space::Discrete(0), Original::NoNames);
            }
            Space::Commandline(names) if names.is_empty() => {
                return stand_in(&Space::Discrete(0), Original::NoFlags);
            }
            Space::NamedDiscrete(names) => {
                Kind::NamedDiscrete(pb::NamedDiscreteSpace { name: names.clone() })
            }
            Space::Commandline(names) => {
                Kind::AnyValue(pack(COMMANDLINE, &pb::CommandlineSpace { name: names.clone() }))
            }
            Space::Permutation { first, len } => {
                let len = saturated(*len);
                let element = Range::new(*first, first.saturating_add(len - 1));
                let sequence = Space::IntSequence(Sequence { length: Range::new(len, len), element });
                return Self { type_id: Some(PERMUTATION.to_owned()), ..Self::from(&sequence) };
            }
            Space::List(spaces) => Kind::SpaceList(list(spaces)),
            Space::Dict(spaces) => {
                let space = spaces.iter().map(|(key, space)| (key.clone(), space.into())).collect();
                Kind::SpaceDict(pb::DictSpace { space })
            }
            Space::Union(spaces) => Kind::SpaceUnion(list(spaces)),
            Space::Opaque(format) => {
                return Self { opaque_format: Some(format.clone()), ..Self::from(&Space::TEXT) };
            }
            Space::Custom { type_id, space } => {
                let mut message = Self::from(&**space);
                push_type_id(type_id.clone(), &mut message.type_id, &mut message.inner_type_id);
                return message;
            }
        };
        Self { value: Some(kind), ..Self::default() }
    }
}

/// CompilerGym's client cannot convert some spaces, and one such makes it refuse the whole environment.
fn stand_in(space: &Space, original: Original) -> pb::Space {
    pb::Space { stands_for: original.into(), ..space.into() }
}

fn saturated(len: usize) -> i64 {
    i64::try_from(len).unwrap_or(i64::MAX)
}

impl TryFrom<pb::Space> for Space {
    type Error = Error;

    fn try_from(message: pb::Space) -> Result<Self> {
        let original = message.stands_for();
        let ids = type_ids(message.type_id, message.inner_type_id)?;
        let kind = message.value.ok_or_else(|| malformed("a space is missing or of an unknown kind"))?;
        let space = match (plain(kind)?, message.opaque_format, original) {
            (space, None, Original::Same) => space,
            (Space::String(_), Some(format), Original::Same) => Space::Opaque(format),
            (Space::SpaceSequence { length, .. }, None, Original::StringSequence) => {
                Space::StringSequence(length)
            }
            (Space::Discrete(0), None, Original::NoNames) => Space::NamedDiscrete(Vec::new()),
            (Space::Discrete(0), None, Original::NoFlags) => Space::Commandline(Vec::new()),
            _ => return Err(malformed("a space has `opaque_format` or `stands_for` on the wrong kind")),
        };
        ids.into_iter().try_rfold(space, |space, type_id| match type_id.as_str() {
            PERMUTATION => permutation(&space),
            _ => Ok(Space::Custom { type_id, space: Box::new(space) }),
        })
    }
}

/// Reads a space field that must be set.
pub(super) fn required(message: Option<pb::Space>) -> Result<Space> {
    message.unwrap_or_default().try_into()
}

fn plain(kind: Kind) -> Result<Space> {
    Ok(match kind {
        Kind::BooleanValue(range) => Space::Bool(range.into()),
        Kind::Int64Value(range) => Space::Int(range.into()),
        Kind::FloatValue(range) => Space::Float(range.into()),
        Kind::DoubleValue(range) => Space::Double(range.into()),
        Kind::StringValue(s) => Space::String(range(s.length_range)),
        Kind::BooleanBox(b) => Space::BoolBox(bounds(b.low, b.high)?),
        Kind::ByteBox(b) => Space::ByteBox(bounds(b.low, b.high)?),
        Kind::Int64Box(b) => Space::IntBox(bounds(b.low, b.high)?),
        Kind::FloatBox(b) => Space::FloatBox(bounds(b.low, b.high)?),
        Kind::DoubleBox(b) => Space::DoubleBox(bounds(b.low, b.high)?),
        Kind::BooleanSequence(s) => Space::BoolSequence(sequence(s.length_range, s.scalar_range)),
        Kind::ByteSequence(s) => Space::ByteSequence(sequence(s.length_range, s.scalar_range)),
        Kind::Int64Sequence(s) => Space::IntSequence(sequence(s.length_range, s.scalar_range)),
        Kind::FloatSequence(s) => Space::FloatSequence(sequence(s.length_range, s.scalar_range)),
        Kind::DoubleSequence(s) => Space::DoubleSequence(sequence(s.length_range, s.scalar_range)),
        Kind::BytesSequence(s) => Space::BytesSequence(range(s.length_range)),
        Kind::StringSequence(s) => Space::StringSequence(range(s.length_range)),
        Kind::SpaceSequence(s) => {
            let item = Box::new(required(s.space.map(|item| *item))?);
            Space::SpaceSequence { length: range(s.length_range), item }
        }
        Kind::Discrete(pb::DiscreteSpace { n }) => {
            Space::Discrete(n.try_into().map_err(|_| malformed(format!("a discrete space has {n} members")))?)
        }
        Kind::NamedDiscrete(space) => Space::NamedDiscrete(space.name),
        Kind::AnyValue(any) => Space::Commandline(unpack::<pb::CommandlineSpace>(COMMANDLINE, &any)?.name),
        Kind::SpaceList(list) => Space::List(read_all(list.space)?),
        Kind::SpaceDict(dict) => {
            let spaces = dict.space.into_iter().map(|(key, space)| Ok((key, space.try_into()?)));
            Space::Dict(spaces.collect::<Result<_>>()?)
        }
        Kind::SpaceUnion(list) => Space::Union(read_all(list.space)?),
    })
}

fn range<T>(message: Option<impl Into<Range<T>>>) -> Range<T> {
    message.map_or(Range::ANY, Into::into)
}

fn sequence<T>(length: Option<pb::Int64Range>, element: Option<impl Into<Range<T>>>) -> Sequence<T> {
    Sequence { length: range(length), element: range(element) }
}

fn bounds<T: Clone, M: TryInto<ArrayD<T>, Error = Error>>(
    low: Option<M>,
    high: Option<M>,
) -> Result<Bounds<T>> {
    let (low, high) = low.zip(high).ok_or_else(|| malformed("a box lacks one of its bounds"))?;
    Bounds::new(low.try_into()?, high.try_into()?).map_err(|e| e.with_kind(ErrorKind::Protocol))
}

fn permutation(space: &Space) -> Result<Space> {
    let Space::IntSequence(Sequence { length, element }) = space else {
        return Err(malformed("a permutation must be a sequence of integers"));
    };
    if let (Some(first), Some(last), Some(len)) = (element.min, element.max, length.min)
        && length.max == Some(len)
        && i128::from(last) - i128::from(first) + 1 == i128::from(len)
        && let Ok(len) = usize::try_from(len)
    {
        return Ok(Space::Permutation { first, len });
    }
    Err(malformed(format!(
        "a permutation must be exactly as long as its range is wide, but its length is {length:?} and its \
         elements are {element:?}"
    )))
}
