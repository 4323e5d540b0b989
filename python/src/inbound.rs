//! Values and spaces from Python, for what users write in it. The package has brought them into a few plain forms.

use numpy::{Element, PyReadonlyArrayDyn};
use optgym::proto::{Bounds, Opaque, Range, Sequence};
use optgym::{Error, Space, Value};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::calls::raise;
use crate::convert::Object;

fn array<T: Element + Clone>(object: &Object<'_>) -> Option<numpy::ndarray::ArrayD<T>> {
    object
        .extract::<PyReadonlyArrayDyn<'_, T>>()
        .ok()
        .map(|array| array.as_array().as_standard_layout().to_owned())
}

/// A tuple is the format and the bytes of an opaque value.
pub fn value(object: &Object<'_>) -> PyResult<Value> {
    Ok(if object.is_none() {
        Value::None
    } else if object.is_instance_of::<PyBool>() {
        Value::Bool(object.extract()?)
    } else if object.is_instance_of::<PyInt>() {
        Value::Int(object.extract()?)
    } else if object.is_instance_of::<PyFloat>() {
        Value::Double(object.extract()?)
    } else if object.is_instance_of::<PyString>() {
        Value::String(object.extract()?)
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        bytes.as_bytes().to_vec().into()
    } else if object.is_instance_of::<PyTuple>() {
        let (format, data): (String, Bound<'_, PyBytes>) = object.extract()?;
        Value::Opaque(Opaque::new(format, data.as_bytes()))
    } else if let Ok(items) = object.cast::<PyList>() {
        Value::List(items.iter().map(|item| value(&item)).collect::<PyResult<_>>()?)
    } else if let Ok(items) = object.cast::<PyDict>() {
        Value::Dict(
            items.iter().map(|(key, item)| Ok((key.extract()?, value(&item)?))).collect::<PyResult<_>>()?,
        )
    } else {
        let tensor = (array(object).map(Value::IntTensor))
            .or_else(|| array(object).map(Value::FloatTensor))
            .or_else(|| array(object).map(Value::DoubleTensor))
            .or_else(|| array(object).map(Value::BoolTensor))
            .or_else(|| array(object).map(Value::ByteTensor));
        tensor.ok_or_else(|| raise(Error::invalid(format!("{} is no observation", object.get_type()))))?
    })
}

/// The inverse of [`describe::space`](crate::describe::space), for the kinds that Gymnasium has.
pub fn space(described: &Object<'_>) -> PyResult<Space> {
    let field = |at: usize| described.get_item(at);
    fn range<'py, T: FromPyObjectOwned<'py>>(ends: Object<'py>) -> PyResult<Range<T>> {
        let end = |at: usize| ends.get_item(at)?.extract::<Option<T>>().map_err(Into::<PyErr>::into);
        Ok(Range { min: end(0)?, max: end(1)? })
    }
    fn bounds<T: Element + Clone>(low: &Object<'_>, high: &Object<'_>) -> Option<Bounds<T>> {
        Bounds::new(array(low)?, array(high)?).ok()
    }
    let unknown = || raise(Error::invalid(format!("the space {described} cannot be described")));
    let kind: String = field(0)?.extract()?;
    let dtype = field(1)?.extract::<String>().unwrap_or_default();
    Ok(match (kind.as_str(), dtype.as_str()) {
        ("scalar", "bool") => Space::Bool(range(field(2)?)?),
        ("scalar", "int64") => Space::Int(range(field(2)?)?),
        ("scalar", "float64") => Space::Double(range(field(2)?)?),
        ("text", _) => Space::String(range(field(1)?)?),
        ("array", "uint8") => Space::BYTES,
        ("array", "int64") => Space::IntSequence(Sequence::ANY),
        ("array", "float32") => Space::FloatSequence(Sequence::ANY),
        ("array", "float64") => Space::DoubleSequence(Sequence::ANY),
        ("box", _) => {
            let (low, high) = (&field(1)?, &field(2)?);
            (bounds(low, high).map(Space::IntBox))
                .or_else(|| bounds(low, high).map(Space::FloatBox))
                .or_else(|| bounds(low, high).map(Space::DoubleBox))
                .or_else(|| bounds(low, high).map(Space::BoolBox))
                .or_else(|| bounds(low, high).map(Space::ByteBox))
                .ok_or_else(unknown)?
        }
        ("discrete", _) => Space::Discrete(field(1)?.extract()?),
        ("named", _) => Space::NamedDiscrete(field(1)?.extract()?),
        ("tuple", _) => {
            Space::List(field(1)?.try_iter()?.map(|item| space(&item?)).collect::<PyResult<_>>()?)
        }
        ("dict", _) => {
            let entries: Vec<(String, Object<'_>)> = field(1)?.extract()?;
            Space::Dict(
                entries.into_iter().map(|(key, item)| Ok((key, space(&item)?))).collect::<PyResult<_>>()?,
            )
        }
        _ => return Err(unknown()),
    })
}
