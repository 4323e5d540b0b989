//! An environment's description as plain Python data, from which `optgym.spaces` builds Gymnasium's spaces.

use numpy::{Element, ToPyArray};
use optgym::proto::{Bounds, Formula, Range, Sequence};
use optgym::{Description, Space};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::{self, Object};

/// A tuple of the space's kind and its fields.
pub fn space<'py>(py: Python<'py>, space: &Space) -> PyResult<Object<'py>> {
    fn ends<T: Copy>(range: &Range<T>) -> (Option<T>, Option<T>) {
        (range.min, range.max)
    }
    fn boxed<'py, T: Element + Clone>(py: Python<'py>, bounds: &Bounds<T>) -> PyResult<Object<'py>> {
        ("box", bounds.low().to_pyarray(py), bounds.high().to_pyarray(py)).into_bound_py_any(py)
    }
    fn array<'py, T: Copy + IntoPyObject<'py>>(
        py: Python<'py>,
        dtype: &str,
        of: &Sequence<T>,
    ) -> PyResult<Object<'py>> {
        ("array", dtype, ends(&of.element), ends(&of.length)).into_bound_py_any(py)
    }
    let each =
        |spaces: &[Space]| spaces.iter().map(|item| self::space(py, item)).collect::<PyResult<Vec<_>>>();
    let items =
        |item: &Space, length| ("sequence", self::space(py, item)?, ends(length)).into_bound_py_any(py);
    match space {
        Space::Bool(range) => ("scalar", "bool", ends(range)).into_bound_py_any(py),
        Space::Int(range) => ("scalar", "int64", ends(range)).into_bound_py_any(py),
        Space::Float(range) => ("scalar", "float32", ends(range)).into_bound_py_any(py),
        Space::Double(range) => ("scalar", "float64", ends(range)).into_bound_py_any(py),
        Space::String(length) => ("text", ends(length)).into_bound_py_any(py),
        Space::BoolBox(bounds) => boxed(py, bounds),
        Space::ByteBox(bounds) => boxed(py, bounds),
        Space::IntBox(bounds) => boxed(py, bounds),
        Space::FloatBox(bounds) => boxed(py, bounds),
        Space::DoubleBox(bounds) => boxed(py, bounds),
        Space::BoolSequence(of) => array(py, "bool", of),
        // Bytes come unsigned, even from a service that declares them signed.
        Space::ByteSequence(of) => array(py, "uint8", &Sequence::<i64> { element: Range::ANY, ..*of }),
        Space::IntSequence(of) => array(py, "int64", of),
        Space::FloatSequence(of) => array(py, "float32", of),
        Space::DoubleSequence(of) => array(py, "float64", of),
        Space::BytesSequence(length) => items(&Space::BYTES, length),
        Space::StringSequence(length) => items(&Space::TEXT, length),
        Space::SpaceSequence { length, item } => items(item, length),
        Space::Discrete(len) => ("discrete", len).into_bound_py_any(py),
        Space::NamedDiscrete(names) => ("named", names).into_bound_py_any(py),
        Space::Commandline(names) => ("flags", names).into_bound_py_any(py),
        Space::Permutation { first, len } => ("permutation", first, len).into_bound_py_any(py),
        Space::List(spaces) => ("tuple", each(spaces)?).into_bound_py_any(py),
        Space::Union(spaces) => ("union", each(spaces)?).into_bound_py_any(py),
        Space::Dict(spaces) => {
            let entries = spaces.iter().map(|(key, item)| Ok((key, self::space(py, item)?)));
            ("dict", entries.collect::<PyResult<Vec<_>>>()?).into_bound_py_any(py)
        }
        Space::Custom { space, .. } => self::space(py, space),
        Space::Opaque(format) => ("opaque", format).into_bound_py_any(py),
        _ => ("opaque", "").into_bound_py_any(py),
    }
}

/// An observation's space, and what stands in where it has no value.
pub fn observation<'py>(
    py: Python<'py>,
    of: &Description,
    at: usize,
) -> PyResult<(Object<'py>, Object<'py>)> {
    let observation = &of.observations[at];
    Ok((space(py, &observation.space)?, convert::value(py, observation.default.clone())?))
}

/// All but the spaces themselves, which are converted when they are asked for.
pub fn summary<'py>(py: Python<'py>, description: &Description) -> PyResult<Bound<'py, PyDict>> {
    let Description { action_spaces, observations, rewards, roles, .. } = description;
    let summary = PyDict::new(py);
    summary.set_item("env", &roles.env)?;
    summary.set_item("action_spaces", Vec::from_iter(action_spaces.iter().map(|space| &space.name)))?;
    let flags = observations.iter().map(|o| (&o.name, (o.deterministic, o.platform_dependent)));
    summary.set_item("observations", Vec::from_iter(flags))?;
    summary.set_item("rewards", Vec::from_iter(rewards.iter().map(|reward| (&reward.name, &reward.cost))))?;
    summary.set_item("outputs", &roles.outputs)?;
    summary.set_item("reproduction", &roles.reproduction)?;
    let stock = description.objectives.first().and_then(|objective| objective.baseline.as_ref());
    summary.set_item("baseline", stock.map(|stock| (&stock.label, &stock.actions)))?;
    summary.set_item("has_mask", roles.mask.is_some())?;
    summary.set_item("has_end", description.objectives.iter().any(|objective| objective.is_final))?;
    summary.set_item("default_observation", default_observation(description))?;
    summary.set_item("default_reward", default_reward(description))?;
    summary.set_item("rendering", rendering(description))?;
    Ok(summary)
}

/// Autophase, which most published agents use, or else the first vector that any policy could take.
fn default_observation(description: &Description) -> Option<&str> {
    let all = || description.observations.iter();
    let is_vector =
        |space: &Space| matches!(space, Space::IntBox(_) | Space::FloatBox(_) | Space::DoubleBox(_));
    let vector = || all().find(|o| o.deterministic && is_vector(&o.space));
    all().find(|o| o.name == "Autophase").or_else(vector).or(all().next()).map(|o| o.name.as_str())
}

/// The gain in the first objective, against its baseline if there is such a reward.
fn default_reward(description: &Description) -> Option<&str> {
    let objective = description.objectives.first();
    let on_it = || description.rewards.iter().filter(|r| objective.is_none_or(|o| o.observation == r.cost));
    let ratio = objective.and_then(|o| Some(Formula::GainRatio(o.baseline.as_ref()?.observation.clone())));
    let against_baseline = on_it().find(|reward| Some(&reward.formula) == ratio.as_ref());
    against_baseline.or(on_it().next()).map(|reward| reward.name.as_str())
}

/// The text that shows the state: the program as it would be written out, or else the first text.
fn rendering(description: &Description) -> Option<&str> {
    let texts = || description.observations.iter().filter(|o| matches!(o.space, Space::String(_)));
    let written = texts().find(|o| description.roles.outputs.values().any(|name| *name == o.name));
    written.or(texts().next()).map(|o| o.name.as_str())
}
