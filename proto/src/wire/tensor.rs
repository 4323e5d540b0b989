//! Arrays to and from the tensor messages.

use ndarray::ArrayD;

use super::{compiler_gym as pb, malformed};
use crate::value::{MAX_AXES, row_major};
use crate::{Error, Result};

/// A shape such as `[1 << 40, 0]` takes a few bytes to send, and terabytes to write out as nested arrays.
const MAX_EMPTY_ROWS: usize = 1 << 20;

fn array<T>(shape: &[u64], values: Vec<T>) -> Result<ArrayD<T>> {
    if shape.len() > MAX_AXES {
        return Err(malformed(format!("a tensor has {} axes, and the limit is {MAX_AXES}", shape.len())));
    }
    let count = values.len();
    let axes: Vec<usize> = shape.iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX)).collect();
    let array = ArrayD::from_shape_vec(axes, values)
        .map_err(|_| malformed(format!("a tensor of shape {shape:?} cannot hold {count} values")))?;
    // The product cannot overflow: ndarray has checked that of all the axes that are not zero.
    if count == 0 && array.shape().iter().take_while(|&&len| len > 0).product::<usize>() > MAX_EMPTY_ROWS {
        return Err(malformed(format!("a tensor of shape {shape:?} has over {MAX_EMPTY_ROWS} empty rows")));
    }
    Ok(array)
}

macro_rules! tensors {
    ($($message:ident($element:ty)),*) => {$(
        impl From<ArrayD<$element>> for pb::$message {
            fn from(array: ArrayD<$element>) -> Self {
                Self { shape: array.shape().iter().map(|&len| len as u64).collect(), value: row_major(array) }
            }
        }

        impl TryFrom<pb::$message> for ArrayD<$element> {
            type Error = Error;

            fn try_from(message: pb::$message) -> Result<Self> {
                array(&message.shape, message.value)
            }
        }
    )*};
}

tensors! {
    BooleanTensor(bool), ByteTensor(u8), Int64Tensor(i64), FloatTensor(f32), DoubleTensor(f64),
    StringTensor(String)
}
