//! CompilerGym's action space, in which one action is a whole schedule for a matrix multiplication.

use std::collections::BTreeMap;

use optgym_proto::{Bounds, Range, Result, Space, Value};

use super::{Action, Schedule};

pub(crate) fn space() -> Space {
    fn dict<const N: usize>(fields: [(&str, Space); N]) -> Space {
        Space::Dict(fields.map(|(name, space)| (name.into(), space)).into())
    }
    let named = |names: &str| Space::NamedDiscrete(names.split(' ').map(Into::into).collect());
    let tile_options = dict([
        ("tile_sizes", Space::IntBox(Bounds::uniform(&[3], 1, u32::MAX.into()))),
        ("interchange_vector", Space::Permutation { first: 0, len: 3 }),
        ("promote", Space::Bool(Range::ANY)),
        ("promote_full_tile", Space::Bool(Range::ANY)),
        ("loop_type", named("loops affine_loops")),
    ]);
    let vectorize_options = dict([
        ("vectorize_to", named("dot matmul outer_product")),
        ("vector_transfer_split", named("none linalg_copy vector_transfer")),
        ("unroll_vector_transfers", Space::Bool(Range::ANY)),
    ]);
    let level = dict([("tile_options", tile_options), ("vectorize_options", vectorize_options)]);
    Space::SpaceSequence { length: Range::new(1, 4), item: Box::new(level) }
}

fn field(dict: &Value, path: [&str; 2]) -> Result<Value> {
    path.into_iter()
        .try_fold(dict.clone(), |value, name| Ok(BTreeMap::try_from(value)?.remove(name).unwrap_or_default()))
}

/// Schedules the last three loops of the heaviest operation. What cannot apply is passed over.
pub(crate) fn apply(schedule: &mut Schedule, levels: &[Value]) -> Result<()> {
    schedule.cursor = schedule.payload.heaviest();
    let first = schedule.operation().bounds.len().saturating_sub(3);
    for level in levels {
        let sizes = Vec::<i64>::try_from(field(level, ["tile_options", "tile_sizes"])?)?;
        for at in Vec::<i64>::try_from(field(level, ["tile_options", "interchange_vector"])?)? {
            schedule.apply(Action::Tile(first + at as usize, sizes[at as usize]));
        }
        if bool::try_from(field(level, ["tile_options", "promote"])?)? {
            (0..2).for_each(|input| _ = schedule.apply(Action::Pack(input)));
        }
        schedule.uses_dot_products = field(level, ["vectorize_options", "vectorize_to"])? == Value::Int(0);
    }
    schedule.apply(Action::Vectorize);
    Ok(())
}
