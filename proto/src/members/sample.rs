//! Drawing random members.

use ndarray::ArrayD;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

use super::is_signed;
use crate::value::GRAPH_FORMAT;
use crate::{Bounds, Error, ErrorKind, Opaque, Range, Result, Sequence, Space, Value};

/// How far an integer strays from its one bound, or from zero if it has none.
const INT_SPREAD: i64 = 100;
/// How far a length passes its minimum where it has no maximum, and where it has one.
const OPEN_LENGTH_SPREAD: i64 = 8;
const LENGTH_SPREAD: i64 = 1024;
/// A space may come from a peer, and must not be able to ask for all of memory in one allocation.
const MAX_LENGTH: usize = 1 << 24;

const EMPTY_GRAPH: &str = r#"{"directed":true,"graph":{},"links":[],"multigraph":true,"nodes":[]}"#;

impl Space {
    /// A random member, which depends only on the state of `rng`. An empty space is an error.
    ///
    /// Bounded ranges are drawn from evenly. Without an end, an integer stays within 100 of the other end or
    /// of zero, a real number is an exponential draw away from it, and a length is at most 8 over its
    /// minimum. No length is more than 1,024 over its minimum.
    pub fn sample<R: Rng + ?Sized>(&self, rng: &mut R) -> Result<Value> {
        Ok(match self {
            Space::Bool(range) => bool::draw(*range, rng)?.into(),
            Space::Int(range) => i64::draw(*range, rng)?.into(),
            Space::Float(range) => f32::draw(*range, rng)?.into(),
            Space::Double(range) => f64::draw(*range, rng)?.into(),
            Space::String(length) => text(*length, rng)?.into(),
            Space::BoolBox(bounds) => in_box(bounds, rng)?.into(),
            Space::ByteBox(bounds) => in_box(bounds, rng)?.into(),
            Space::IntBox(bounds) => in_box(bounds, rng)?.into(),
            Space::FloatBox(bounds) => in_box(bounds, rng)?.into(),
            Space::DoubleBox(bounds) => in_box(bounds, rng)?.into(),
            Space::BoolSequence(sequence) => in_sequence(sequence, rng)?.into(),
            Space::ByteSequence(sequence) => bytes(sequence, rng)?.into(),
            Space::IntSequence(sequence) => in_sequence(sequence, rng)?.into(),
            Space::FloatSequence(sequence) => in_sequence(sequence, rng)?.into(),
            Space::DoubleSequence(sequence) => in_sequence(sequence, rng)?.into(),
            Space::BytesSequence(length) => {
                Value::List(repeat(*length, rng, |rng| Space::BYTES.sample(rng))?)
            }
            Space::StringSequence(length) => repeat(*length, rng, |rng| text(Range::ANY, rng))?.into(),
            Space::SpaceSequence { length, item } => {
                Value::List(repeat(*length, rng, |rng| item.sample(rng))?)
            }
            Space::Discrete(len) => index(*len, rng)?,
            Space::NamedDiscrete(names) | Space::Commandline(names) => index(names.len(), rng)?,
            Space::Permutation { first, len } => {
                let items = (0..allowed(*len)? as i64).map(|offset| first.checked_add(offset));
                let mut items: Vec<i64> = items.collect::<Option<_>>().ok_or_else(empty)?;
                items.shuffle(rng);
                items.into()
            }
            Space::List(spaces) => Value::List(spaces.iter().map(|s| s.sample(rng)).collect::<Result<_>>()?),
            Space::Dict(spaces) => {
                let items = spaces.iter().map(|(key, space)| Ok((key.clone(), space.sample(rng)?)));
                Value::Dict(items.collect::<Result<_>>()?)
            }
            Space::Union(spaces) => {
                let mut order: Vec<&Space> = spaces.iter().collect();
                order.shuffle(rng);
                order.into_iter().find_map(|space| space.sample(rng).ok()).ok_or_else(empty)?
            }
            Space::Opaque(format) => {
                let data = match format.as_str() {
                    GRAPH_FORMAT => EMPTY_GRAPH.into(),
                    json if json.starts_with("json://") => i64::draw(Range::ANY, rng)?.to_string().into(),
                    _ => bytes(&Sequence::ANY, rng)?,
                };
                Opaque::new(format, data).into()
            }
            Space::Custom { type_id, space } => {
                Value::Custom { type_id: type_id.clone(), value: Box::new(space.sample(rng)?) }
            }
        })
    }
}

fn empty() -> Error {
    Error::invalid("cannot sample an empty space")
}

fn allowed(len: usize) -> Result<usize> {
    if len > MAX_LENGTH {
        let message = format!("cannot sample {len} items; the limit is {MAX_LENGTH}");
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    Ok(len)
}

trait Draw: Copy {
    fn draw<R: Rng + ?Sized>(range: Range<Self>, rng: &mut R) -> Result<Self>;
}

impl Draw for i64 {
    fn draw<R: Rng + ?Sized>(range: Range<Self>, rng: &mut R) -> Result<Self> {
        let min = range.min.unwrap_or(range.max.unwrap_or(0).saturating_sub(INT_SPREAD));
        let max = range.max.unwrap_or(range.min.unwrap_or(0).saturating_add(INT_SPREAD));
        if min <= max { Ok(rng.random_range(min..=max)) } else { Err(empty()) }
    }
}

impl Draw for u8 {
    fn draw<R: Rng + ?Sized>(range: Range<Self>, rng: &mut R) -> Result<Self> {
        let range = Range::new(range.min.unwrap_or(0).into(), range.max.unwrap_or(u8::MAX).into());
        i64::draw(range, rng).map(|n| n as u8)
    }
}

impl Draw for bool {
    fn draw<R: Rng + ?Sized>(range: Range<Self>, rng: &mut R) -> Result<Self> {
        let range = Range::new(range.min.unwrap_or(false).into(), range.max.unwrap_or(true).into());
        i64::draw(range, rng).map(|n| n == 1)
    }
}

impl Draw for f64 {
    fn draw<R: Rng + ?Sized>(range: Range<Self>, rng: &mut R) -> Result<Self> {
        let (min, max) = (range.min.unwrap_or(f64::NEG_INFINITY), range.max.unwrap_or(f64::INFINITY));
        if min.is_nan() || max.is_nan() || min > max {
            return Err(empty());
        }
        let unit: f64 = rng.random();
        let exponential = -(1.0 - unit).ln();
        let drawn = match (min.is_finite(), max.is_finite()) {
            // Unlike `max - min`, this cannot overflow.
            (true, true) => min * (1.0 - unit) + max * unit,
            (true, false) => min + exponential,
            (false, true) => max - exponential,
            (false, false) if rng.random() => exponential,
            (false, false) => -exponential,
        };
        Ok(drawn.clamp(min, max))
    }
}

impl Draw for f32 {
    fn draw<R: Rng + ?Sized>(range: Range<Self>, rng: &mut R) -> Result<Self> {
        // Rounding cannot cross a bound, since the bounds are themselves `f32`s.
        let range = Range { min: range.min.map(f64::from), max: range.max.map(f64::from) };
        f64::draw(range, rng).map(|n| n as f32)
    }
}

fn index<R: Rng + ?Sized>(len: usize, rng: &mut R) -> Result<Value> {
    i64::draw(Range::new(0, i64::try_from(len).unwrap_or(i64::MAX) - 1), rng).map(Value::Int)
}

fn repeat<T, R: Rng + ?Sized>(
    length: Range<i64>,
    rng: &mut R,
    mut item: impl FnMut(&mut R) -> Result<T>,
) -> Result<Vec<T>> {
    let min = length.min.unwrap_or(0).max(0);
    let max = length.max.unwrap_or(min.saturating_add(OPEN_LENGTH_SPREAD));
    let len = i64::draw(Range::new(min, max.min(min.saturating_add(LENGTH_SPREAD))), rng)?;
    let len = allowed(usize::try_from(len).unwrap_or(usize::MAX))?;
    let items: Result<Vec<T>> = (0..len).map(|_| item(rng)).collect();
    // Where no item can be drawn, the sequence with no items may still be a member.
    items.or_else(|error| if min == 0 { Ok(Vec::new()) } else { Err(error) })
}

fn text<R: Rng + ?Sized>(length: Range<i64>, rng: &mut R) -> Result<String> {
    repeat(length, rng, |rng| Ok(rng.random_range('a'..='z'))).map(String::from_iter)
}

fn bytes<R: Rng + ?Sized>(Sequence { length, element }: &Sequence<i64>, rng: &mut R) -> Result<Vec<u8>> {
    let (least, most) = if is_signed(element) { (-128, 127) } else { (0, 255) };
    let range = Range::new(element.min.unwrap_or(least).max(least), element.max.unwrap_or(most).min(most));
    repeat(*length, rng, |rng| i64::draw(range, rng).map(|n| n as u8))
}

fn in_sequence<T: Draw, R: Rng + ?Sized>(sequence: &Sequence<T>, rng: &mut R) -> Result<Vec<T>> {
    repeat(sequence.length, rng, |rng| T::draw(sequence.element, rng))
}

fn in_box<T: Draw, R: Rng + ?Sized>(bounds: &Bounds<T>, rng: &mut R) -> Result<ArrayD<T>> {
    let mut tensor = bounds.low().clone();
    for (element, &high) in tensor.iter_mut().zip(bounds.high()) {
        *element = T::draw(Range::new(*element, high), rng)?;
    }
    Ok(tensor)
}
