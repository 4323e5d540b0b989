//! A grid and arguments for an OpenCL kernel whose manifest, if it has one, gives none.

use optgym_proto::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{ArgumentSpec, Element, Fill, Kind, Number, Type};

/// The side of a grid of one, two and three dimensions.
const SIDES: [usize; 3] = [1024, 256, 32];
/// A buffer has room for a square matrix with the longest side, unless its elements are large.
const BUFFER_VALUES: usize = 1 << 20;
const BUFFER_BYTES: usize = 16 << 20;
/// Devices have far less constant and local memory.
const SMALL_BYTES: usize = 16 << 10;

/// One of a kernel's parameters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Parameter {
    pub name: String,
    pub kind: Kind,
    /// As OpenCL spells it, such as `float4*`.
    pub type_name: String,
}

impl Parameter {
    /// The name of its type, or of what it points to.
    pub fn base_name(&self) -> &str {
        self.type_name.trim_end_matches(['*', ' '])
    }

    pub fn base_type(&self) -> Option<Type> {
        Type::try_from(self.base_name().replace("unsigned ", "u")).ok()
    }
}

pub(crate) fn grid(dimensions: usize) -> Vec<usize> {
    vec![SIDES[dimensions - 1]; dimensions]
}

/// Random buffers. Each integer scalar is the grid's first size, since most are a length or a width.
pub(crate) fn arguments(parameters: &[Parameter], global: &[usize]) -> Result<Vec<ArgumentSpec>> {
    let items = global.iter().fold(1, |items: usize, &size| items.saturating_mul(size));
    let argument = |parameter @ Parameter { name, kind, type_name }: &Parameter| {
        let ty = parameter.base_type().ok_or_else(|| {
            Error::unsupported(format!(
                "no data can be made for {name}, of the type {type_name}; describe the arguments in a manifest"
            ))
        })?;
        let count = match kind {
            Kind::Buffer => BUFFER_VALUES.min(BUFFER_BYTES / ty.bytes()).max(items),
            Kind::Scalar => 1,
            Kind::Uniform | Kind::Local => SMALL_BYTES / ty.bytes(),
        };
        let mut argument = ArgumentSpec::new(name, *kind, ty, count);
        if *kind == Kind::Scalar && !ty.element.is_float() && ty.element.bytes() >= 4 {
            argument.value = Some(Number::Int(global[0] as i128));
        }
        Ok(argument)
    };
    parameters.iter().map(argument).collect()
}

/// The data that CLSmith's kernels assume, for those of their parameters that it has a name for.
pub(crate) fn as_for_clsmith(argument: &mut ArgumentSpec, global: &[usize], counters_per_group: usize) {
    let items = global.iter().fold(1, |items: usize, &size| items.saturating_mul(size));
    let listed = |numbers: &mut dyn Iterator<Item = i128>| Some(numbers.map(Number::Int).collect::<Vec<_>>());
    let (count, values) = match argument.name.as_deref().unwrap_or_default() {
        "result" if argument.ty == Element::U64.into() => (items, None),
        "g_atomic_input" | "g_special_values" => (items.saturating_mul(counters_per_group.max(1)), None),
        "g_atomic_reduction" => (items, None),
        "g_comm_values" => (items, listed(&mut (1..=1))),
        "emi_input" => (1024, listed(&mut (1..=1024).rev())),
        "sequence_input" => {
            let longest = global.iter().copied().max().unwrap_or(1).min(BUFFER_VALUES);
            (longest, listed(&mut (10..).take(longest)))
        }
        _ => return,
    };
    argument.check = Some(argument.name.as_deref() == Some("result"));
    (argument.count, argument.fill) = (Some(count.into()), values.is_none().then_some(Fill::Zero));
    argument.values = values;
}
