//! Where a kernel's arguments and return values go, in each release's layout.

use optgym_proto::{Error, Result};

use super::super::reflect::Scalar;
use super::metadata::{Attributes, Context, Kernel, Member, Type};
use crate::kernel::Element;

/// Up to Taichi 1.6, the sizes of argument N are row N of a table that follows the arguments.
const SIZES_PER_ROW: usize = 12;
const MAX_SCALARS: usize = 1 << 16;

pub(super) struct Signature {
    pub parameters: Vec<Parameter>,
    /// The size of the uniform buffer that holds them.
    pub bytes: usize,
    /// The offset of each number that is returned.
    pub returns: Vec<(usize, Scalar)>,
}

pub(super) struct Parameter {
    /// Its position, where the release records no names.
    pub name: String,
    pub passing: Passing,
}

pub(super) enum Passing {
    /// A scalar, a matrix or a struct: the offset of each of its numbers.
    Value(Vec<(usize, Scalar)>),
    /// An ndarray or a texture.
    Array(Array),
}

pub(super) struct Array {
    pub scalar: Scalar,
    /// The numbers in each of its items.
    pub lanes: usize,
    /// Taichi 1.6 does not record it.
    pub rank: Option<usize>,
    /// The offsets of its sizes.
    pub sizes: Vec<usize>,
}

pub(super) fn scalar(dtype: u32) -> Result<Scalar> {
    use Element::*;
    let element = match dtype {
        0 => return Ok(Scalar::HALF),
        1..=6 => [F32, F64, I8, I16, I32, I64][dtype as usize - 1],
        // 7 is a boolean, which takes a word.
        7..=11 => [U32, U8, U16, U32, U64][dtype as usize - 7],
        _ => return Err(Error::unsupported(format!("Taichi's data type {dtype} is unknown"))),
    };
    Ok(element.into())
}

pub(super) fn product(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
}

impl Signature {
    pub fn of(Kernel { context, .. }: &Kernel) -> Result<Self> {
        let mut parameters = Vec::new();
        while let Some(attributes) = context.arguments.get(parameters.len()) {
            let at = parameters.len();
            // Taichi 1.7 puts an underscore before the name of an array.
            let marked = |name: &&str| attributes.is_array && context.shape_bytes.is_none() && name.len() > 1;
            let name = attributes.name.as_deref().filter(|name| !name.is_empty());
            let name = name.filter(marked).and_then(|name| name.strip_prefix('_')).or(name);
            let name = name.map_or_else(|| at.to_string(), str::to_owned);
            let passing = passing(context, at, attributes).map_err(|error| error.context(&name))?;
            parameters.push(Parameter { name, passing });
        }
        let mut returns = Vec::new();
        match &context.return_type {
            Some(ty) => flatten(ty, 0, &mut returns)?,
            None => context.returns.iter().try_for_each(|value| flatten_plain(value, &mut returns))?,
        }
        let bytes = context.argument_bytes.saturating_add(context.shape_bytes.unwrap_or(0));
        Ok(Self { parameters, bytes, returns })
    }
}

fn members(ty: &Type) -> &[Member] {
    ty.content.members.as_deref().unwrap_or_default()
}

fn passing(context: &Context, at: usize, attributes: &Attributes) -> Result<Passing> {
    let missing = || Error::invalid_benchmark("args_type_ does not describe it");
    let member =
        context.argument_type.as_ref().map(|ty| members(ty).get(at).ok_or_else(missing)).transpose()?;
    let mut numbers = Vec::new();
    if !attributes.is_array {
        match member {
            Some(member) => flatten(&member.ty, member.offset, &mut numbers)?,
            None => flatten_plain(attributes, &mut numbers)?,
        }
        return Ok(Passing::Value(numbers));
    }
    let sizes = match member.and_then(|member| Some((member.offset, members(&member.ty).first()?))) {
        Some((offset, shape)) => {
            flatten(&shape.ty, offset.saturating_add(shape.offset), &mut numbers)?;
            numbers.drain(..).map(|(offset, _)| offset).collect()
        }
        None if context.shape_bytes.is_none() => Vec::new(),
        None => {
            let row = at * SIZES_PER_ROW..(at + 1) * SIZES_PER_ROW;
            row.map(|word| context.argument_bytes.saturating_add(4 * word)).collect()
        }
    };
    let (scalar, lanes, rank) = match member.and_then(|member| member.ty.content.pointee.as_ref()) {
        Some(item) => {
            flatten(item, 0, &mut numbers)?;
            (numbers.first().ok_or_else(missing)?.1, numbers.len(), None)
        }
        None => {
            let rank = usize::try_from(attributes.field_dim).ok().filter(|&rank| rank <= sizes.len());
            (scalar(attributes.dtype)?, product(&attributes.element_shape), Some(rank.ok_or_else(missing)?))
        }
    };
    Ok(Passing::Array(Array { scalar, lanes: lanes.max(1), rank, sizes }))
}

fn flatten(ty: &Type, offset: usize, numbers: &mut Vec<(usize, Scalar)>) -> Result<()> {
    let content = &ty.content;
    if let Some(members) = &content.members {
        return members
            .iter()
            .try_for_each(|one| flatten(&one.ty, offset.saturating_add(one.offset), numbers));
    }
    let dtype = content.dtype.or(content.element.as_ref().and_then(|element| element.content.dtype));
    let dtype = dtype.ok_or_else(|| Error::unsupported("it holds an array, as an argument pack does"))?;
    repeat(scalar(dtype)?, product(content.shape.as_deref().unwrap_or_default()), offset, numbers)
}

fn flatten_plain(value: &Attributes, numbers: &mut Vec<(usize, Scalar)>) -> Result<()> {
    let scalar = scalar(value.dtype)?;
    repeat(scalar, (value.stride / scalar.bytes()).max(1), value.offset_in_mem, numbers)
}

fn repeat(scalar: Scalar, count: usize, offset: usize, numbers: &mut Vec<(usize, Scalar)>) -> Result<()> {
    if count > MAX_SCALARS - numbers.len() {
        return Err(Error::unsupported(format!("it has over {MAX_SCALARS} numbers")));
    }
    numbers.extend((0..count).map(|at| (offset.saturating_add(at * scalar.bytes()), scalar)));
    Ok(())
}
