//! Observations to Python, and actions from it.

use numpy::ndarray::ArrayViewD;
use numpy::{IntoPyArray, ToPyArray};
use optgym::{ActionSpace, Error, Step, Value};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use crate::calls::raise;

pub type Object<'py> = Bound<'py, PyAny>;

pub fn value(py: Python<'_>, value: Value) -> PyResult<Object<'_>> {
    match value {
        Value::Bool(v) => v.into_bound_py_any(py),
        Value::Int(v) => v.into_bound_py_any(py),
        Value::Float(v) => v.into_bound_py_any(py),
        Value::Double(v) => v.into_bound_py_any(py),
        Value::String(v) => v.into_bound_py_any(py),
        // For a feature vector, a copy costs less than the object that would keep Rust's memory alive.
        Value::IntTensor(v) if v.len() <= 1024 => Ok(v.to_pyarray(py).into_any()),
        Value::IntTensor(v) => Ok(v.into_pyarray(py).into_any()),
        Value::BoolTensor(v) => Ok(v.into_pyarray(py).into_any()),
        Value::ByteTensor(v) => Ok(v.into_pyarray(py).into_any()),
        Value::FloatTensor(v) => Ok(v.into_pyarray(py).into_any()),
        Value::DoubleTensor(v) => Ok(v.into_pyarray(py).into_any()),
        Value::StringTensor(v) => strings(py, v.view()),
        Value::List(items) => Ok(PyTuple::new(py, values(py, items)?)?.into_any()),
        Value::Dict(items) => named(py, items),
        Value::Opaque(opaque) => py
            .import("optgym.spaces")?
            .call_method1("_decode", (opaque.format, PyBytes::new(py, &opaque.data))),
        Value::Custom { value: inner, .. } => self::value(py, *inner),
        _ => Ok(py.None().into_bound(py)),
    }
}

pub fn values(py: Python<'_>, items: Vec<Value>) -> PyResult<Vec<Object<'_>>> {
    items.into_iter().map(|item| value(py, item)).collect()
}

fn named<K: AsRef<str>>(py: Python<'_>, items: impl IntoIterator<Item = (K, Value)>) -> PyResult<Object<'_>> {
    let dict = PyDict::new(py);
    items.into_iter().try_for_each(|(key, item)| dict.set_item(key.as_ref(), value(py, item)?))?;
    Ok(dict.into_any())
}

/// Lists, since an array of strings would pad each to the length of the longest.
fn strings<'py>(py: Python<'py>, tensor: ArrayViewD<'_, String>) -> PyResult<Object<'py>> {
    match tensor.ndim() {
        0 => tensor.first().into_bound_py_any(py),
        1 => Ok(PyList::new(py, tensor.iter())?.into_any()),
        _ => tensor
            .outer_iter()
            .map(|row| strings(py, row))
            .collect::<PyResult<Vec<_>>>()?
            .into_bound_py_any(py),
    }
}

/// Takes from a step what the agent sees: its own observation, or a dict of the last ones, by these names.
pub fn observation<'py>(py: Python<'py>, step: &mut Step, names: &[String]) -> PyResult<Object<'py>> {
    if names.is_empty() {
        return value(py, std::mem::take(&mut step.observation));
    }
    let last = step.observations.split_off(step.observations.len().saturating_sub(names.len()));
    // With several observations, a step has one of its own only if that is the histogram.
    let counts = Some(std::mem::take(&mut step.observation)).filter(|counts| *counts != Value::None);
    named(
        py,
        names.iter().map(String::as_str).zip(last).chain(counts.map(|counts| ("action_histogram", counts))),
    )
}

pub fn info<'py>(py: Python<'py>, step: &mut Step) -> PyResult<Bound<'py, PyDict>> {
    let info = PyDict::new(py);
    info.set_item(intern!(py, "action_had_no_effect"), !step.had_effect)?;
    if step.baseline_gains_nothing {
        info.set_item(intern!(py, "baseline_gains_nothing"), true)?;
    }
    if let Some(verdict) = step.verdict.take() {
        info.set_item(intern!(py, "validation"), value(py, verdict.into())?)?;
    }
    Ok(info)
}

/// The member of `space` that a position, a name or a plain value stands for.
pub fn action(space: &ActionSpace, action: &Object<'_>) -> PyResult<Value> {
    if let Ok(name) = action.cast::<PyString>() {
        return space.action(&name.to_cow()?).map_err(raise);
    }
    if space.space.discrete_len().is_none() {
        let json = action.py().import("optgym.spaces")?.call_method1("_as_json", (action,))?;
        let json: String = json.extract()?;
        return match space.action(&json).map_err(raise)? {
            Value::String(_) => Err(raise(Error::invalid(format!("an action is a string here, not {json}")))),
            member => Ok(member),
        };
    }
    // This takes whatever has `__index__`, as NumPy's integers and 0-d arrays do.
    match action.extract::<i64>() {
        Ok(position) if !action.is_instance_of::<PyBool>() => Ok(Value::Int(position)),
        _ => Err(raise(Error::invalid(format!("an action is a position or a name, not {}", action.repr()?)))),
    }
}

pub fn from_json<T: serde::de::DeserializeOwned>(what: &str, json: &str) -> PyResult<T> {
    let parsed = serde_json::from_str(json).and_then(serde_json::from_value);
    parsed.map_err(|error| raise(Error::invalid(format!("{what}: {error}"))))
}
