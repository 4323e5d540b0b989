//! `InstCount` and `Autophase`, with their named and normalised forms.

use optgym_proto::{Bounds, ObservationSpace, Range, Result, Space, Value};

use super::Cursor;
use crate::ir::features::{AUTOPHASE_NAMES, Features, INST_COUNT_LEN, Opcode};

pub(crate) fn inst_count_space() -> ObservationSpace {
    vector_space("InstCount", INST_COUNT_LEN)
}

pub(crate) fn inst_count(cursor: &mut Cursor) -> Result<Value> {
    Ok(vector(&features(cursor)?.inst_count))
}

/// The space of [`autophase`].
pub fn autophase_space() -> ObservationSpace {
    vector_space("Autophase", AUTOPHASE_NAMES.len())
}

/// AutoPhase's 56 features of the module.
pub fn autophase(cursor: &mut Cursor) -> Result<Value> {
    Ok(vector(&features(cursor)?.autophase))
}

/// Without libLLVM, only the number of instructions is known.
fn features(cursor: &Cursor) -> Result<&Features> {
    let toolchain = cursor.engine.toolchain();
    if toolchain.library.is_some() { Ok(&cursor.summary().features) } else { Err(toolchain.needs_library()) }
}

fn vector_space(name: &str, len: usize) -> ObservationSpace {
    ObservationSpace::new(name, Space::IntBox(Bounds::uniform(&[len], 0, i64::MAX)), vec![0_i64; len])
}

fn vector(counts: &[u32]) -> Value {
    counts.iter().map(|&count| i64::from(count)).collect::<Vec<_>>().into()
}

pub(crate) fn autophase_dict_space() -> ObservationSpace {
    dict_space("AutophaseDict", AUTOPHASE_NAMES.iter().map(|&name| name.to_owned()), Space::COUNT, 0)
}

pub(crate) fn autophase_dict(cursor: &mut Cursor) -> Result<Value> {
    Ok(Value::dict(AUTOPHASE_NAMES.iter().copied().zip(counts(&features(cursor)?.autophase))))
}

/// Some features count operands, so a share has no upper bound.
pub(crate) fn autophase_norm_space() -> ObservationSpace {
    let len = AUTOPHASE_NAMES.len();
    let space = Space::FloatBox(Bounds::uniform(&[len], 0.0, f32::INFINITY));
    ObservationSpace::new("AutophaseNorm", space, vec![0.0_f32; len])
}

pub(crate) fn autophase_norm(cursor: &mut Cursor) -> Result<Value> {
    let features = features(cursor)?;
    Ok(shares(features, &features.autophase).collect::<Vec<_>>().into())
}

/// The names of the elements of `Autophase`, and of `InstCount`.
pub fn feature_names() -> (Vec<String>, Vec<String>) {
    (AUTOPHASE_NAMES.iter().map(|&name| name.to_owned()).collect(), inst_count_names("").collect())
}

pub(crate) fn inst_count_dict_space() -> ObservationSpace {
    dict_space("InstCountDict", inst_count_names("Count"), Space::COUNT, 0)
}

pub(crate) fn inst_count_dict(cursor: &mut Cursor) -> Result<Value> {
    Ok(Value::dict(inst_count_names("Count").zip(counts(&features(cursor)?.inst_count))))
}

/// Declarations can outnumber instructions, so a density has no upper bound.
pub(crate) fn inst_count_norm_space() -> ObservationSpace {
    let len = INST_COUNT_LEN - 1;
    let space = Space::FloatBox(Bounds::uniform(&[len], 0.0, f32::INFINITY));
    ObservationSpace::new("InstCountNorm", space, vec![0.0_f32; len])
}

pub(crate) fn inst_count_norm(cursor: &mut Cursor) -> Result<Value> {
    Ok(densities(features(cursor)?).collect::<Vec<_>>().into())
}

pub(crate) fn inst_count_norm_dict_space() -> ObservationSpace {
    dict_space(
        "InstCountNormDict",
        inst_count_names("Density").skip(1),
        Space::Float(Range::at_least(0.0)),
        0.0_f32,
    )
}

pub(crate) fn inst_count_norm_dict(cursor: &mut Cursor) -> Result<Value> {
    Ok(Value::dict(inst_count_names("Density").skip(1).zip(densities(features(cursor)?).map(Value::from))))
}

fn inst_count_names(suffix: &str) -> impl Iterator<Item = String> {
    let names = ["TotalInsts", "TotalBlocks", "TotalFuncs"].iter().chain(Opcode::NAMES);
    names.map(move |name| format!("{name}{suffix}"))
}

fn counts(vector: &[u32]) -> impl Iterator<Item = Value> {
    vector.iter().map(|&count| Value::Int(count.into()))
}

/// Every count but the number of instructions, divided by that.
fn densities(features: &Features) -> impl Iterator<Item = f32> {
    shares(features, &features.inst_count[1..])
}

fn shares(features: &Features, counts: &[u32]) -> impl Iterator<Item = f32> {
    let total = features.instructions().max(1) as f64;
    counts.iter().map(move |&count| (f64::from(count) / total) as f32)
}

fn dict_space(
    name: &str,
    keys: impl Iterator<Item = String>,
    item: Space,
    zero: impl Into<Value> + Copy,
) -> ObservationSpace {
    let (spaces, default) = keys.map(|key| ((key.clone(), item.clone()), (key, zero.into()))).unzip();
    ObservationSpace::new(name, Space::Dict(spaces), Value::Dict(default))
}
