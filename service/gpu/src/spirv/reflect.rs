//! What a shader asks of its host: entry points, bindings, and the layout of its blocks.
//!
//! The module must have passed `spirv-val`, though one that has not gives an error and no panic.
//!
//! `spirq` does not suit. It leaves the work-group size unresolved where `LocalSizeId` or the built-in
//! `WorkgroupSize` gives it, and copies each type into every type that holds it, with no limit on the work.

use std::collections::{BTreeMap, HashMap};

use optgym_proto::{Error, Result};
use spirv::{BuiltIn, Decoration, Dim, ExecutionMode, ExecutionModel, Op, StorageClass};

use super::binary::{Instruction, Shader, string};
use super::vulkan::Descriptor;
use crate::kernel::Element;

/// The most work that one block's layout may take, in types visited.
const MAX_VISITS: usize = 1 << 22;
const MAX_DEPTH: usize = 64;

/// A number's type. A 16-bit float is handled as its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Scalar {
    pub element: Element,
    pub is_half: bool,
}

impl Scalar {
    pub const HALF: Self = Self { element: Element::U16, is_half: true };

    pub fn bytes(self) -> usize {
        self.element.bytes()
    }
}

impl From<Element> for Scalar {
    fn from(element: Element) -> Self {
        Self { element, is_half: false }
    }
}

/// A set and a binding in it.
pub(super) type Slot = (u32, u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Image {
    pub rank: usize,
    /// SPIR-V's number for it. 0 if the shader leaves it open.
    pub format: u32,
    pub sampled: Scalar,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Binding {
    /// `None` for one that cannot be supplied, such as an array of descriptors.
    pub descriptor: Option<Descriptor>,
    pub image: Option<Image>,
    /// The id of its type.
    pub ty: u32,
}

/// The numbers in a block.
#[derive(Default)]
pub(super) struct Layout {
    pub numbers: Vec<(usize, Scalar)>,
    /// Whether it has an array that is as long as its buffer allows.
    pub is_open: bool,
    visits: usize,
}

#[derive(Default)]
pub(super) struct Interface {
    pub capabilities: Vec<u32>,
    /// The compute entry points, each with its work-group size.
    pub entries: BTreeMap<String, [usize; 3]>,
    pub bindings: BTreeMap<Slot, Binding>,
    /// The id of the push constants' type.
    pub push_constants: Option<u32>,
    /// Types and constants, by id.
    definitions: HashMap<u32, Instruction>,
    /// The first operand of each decoration of an id, or of one of its members.
    decorations: HashMap<(u32, Option<u32>, u32), u32>,
}

impl Interface {
    pub fn of(shader: &Shader) -> Self {
        let mut this = Self::default();
        let (mut names, mut modes, mut variables) = (Vec::new(), Vec::new(), Vec::new());
        for instruction in shader.instructions() {
            let first = |rest: &[u32]| rest.first().copied().unwrap_or(0);
            match (instruction.op(), &instruction.operands[..]) {
                (Some(Op::Capability), &[capability]) => this.capabilities.push(capability),
                (Some(Op::EntryPoint), [model, id, name @ ..])
                    if *model == ExecutionModel::GLCompute as u32 =>
                {
                    names.push((*id, string(name)));
                }
                (Some(Op::ExecutionMode | Op::ExecutionModeId), &[id, mode, x, y, z]) => {
                    modes.push((id, ExecutionMode::from_u32(mode), [x, y, z]));
                }
                (Some(Op::Decorate), [id, kind, rest @ ..]) => {
                    this.decorations.insert((*id, None, *kind), first(rest));
                }
                (Some(Op::MemberDecorate), [id, member, kind, rest @ ..]) => {
                    this.decorations.insert((*id, Some(*member), *kind), first(rest));
                }
                (Some(Op::Variable), &[ty, id, class, ..]) => variables.push((ty, id, class)),
                (Some(Op::Constant | Op::SpecConstant), &[_, id, ..])
                | (Some(Op::ConstantComposite | Op::SpecConstantComposite), &[_, id, ..]) => {
                    this.definitions.insert(id, instruction);
                }
                (Some(Op::Function), _) => break,
                (Some(op), &[id, ..]) if instruction.is_type() && op != Op::TypeForwardPointer => {
                    this.definitions.insert(id, instruction);
                }
                _ => {}
            }
        }
        for (id, name) in names {
            let stated =
                modes.iter().filter(|(of, ..)| *of == id).find_map(|&(_, mode, sizes)| match mode? {
                    ExecutionMode::LocalSize => Some(sizes.map(|size| size as usize)),
                    ExecutionMode::LocalSizeId => this.constants(&sizes),
                    _ => None,
                });
            this.entries.extend(this.built_in_group_size().or(stated).map(|size| (name, size)));
        }
        variables.into_iter().for_each(|(pointer, id, class)| this.add_variable(pointer, id, class));
        this
    }

    fn decoration(&self, id: u32, member: Option<u32>, kind: Decoration) -> Option<u32> {
        self.decorations.get(&(id, member, kind as u32)).copied()
    }

    fn definition(&self, id: u32) -> Option<(Op, &[u32])> {
        self.definitions
            .get(&id)
            .and_then(|instruction| Some((instruction.op()?, &instruction.operands[1..])))
    }

    /// A specialisation constant counts as its default.
    fn constant(&self, id: u32) -> Option<usize> {
        match self.definition(id)? {
            (Op::Constant | Op::SpecConstant, &[_, value, ..]) => Some(value as usize),
            _ => None,
        }
    }

    fn constants(&self, ids: &[u32]) -> Option<[usize; 3]> {
        ids.iter().map(|&id| self.constant(id)).collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    fn built_in_group_size(&self) -> Option<[usize; 3]> {
        let wanted = (Decoration::BuiltIn as u32, BuiltIn::WorkgroupSize as u32);
        let marked = self.decorations.iter().filter(|((.., kind), value)| (*kind, **value) == wanted);
        self.constants(self.definition(marked.map(|((id, ..), _)| *id).min()?)?.1.get(1..)?)
    }

    fn add_variable(&mut self, pointer: u32, id: u32, class: u32) {
        let Some((Op::TypePointer, &[_, ty])) = self.definition(pointer) else { return };
        let class = StorageClass::from_u32(class);
        if class == Some(StorageClass::PushConstant) {
            self.push_constants = Some(ty);
        }
        let Some(binding) = self.decoration(id, None, Decoration::Binding) else { return };
        let is_storage = class == Some(StorageClass::StorageBuffer)
            || self.decoration(ty, None, Decoration::BufferBlock).is_some();
        let (descriptor, image) = match self.definition(ty) {
            Some((Op::TypeStruct, _)) if is_storage => (Some(Descriptor::Storage), None),
            Some((Op::TypeStruct, _)) => (Some(Descriptor::Uniform), None),
            Some((Op::TypeSampler, _)) => (Some(Descriptor::Sampler), None),
            Some((Op::TypeSampledImage, &[image])) => {
                self.image(image).map(|(_, image)| (Descriptor::Texture, image)).unzip()
            }
            _ => self.image(ty).unzip(),
        };
        let set = self.decoration(id, None, Decoration::DescriptorSet).unwrap_or(0);
        // Where several variables share a binding, the first gives its data.
        self.bindings.entry((set, binding)).or_insert(Binding { descriptor, image, ty });
    }

    /// Only a plain image: no depth, layers or samples.
    fn image(&self, ty: u32) -> Option<(Descriptor, Image)> {
        let (Op::TypeImage, &[sampled, dim, 0 | 2, 0, 0, usage, format, ..]) = self.definition(ty)? else {
            return None;
        };
        let rank = 1 + [Dim::Dim1D, Dim::Dim2D, Dim::Dim3D].iter().position(|&known| known as u32 == dim)?;
        let descriptor = if usage == 2 { Descriptor::StorageImage } else { Descriptor::SampledImage };
        Some((descriptor, Image { rank, format, sampled: self.scalar(sampled)? }))
    }

    fn scalar(&self, ty: u32) -> Option<Scalar> {
        use Element::*;
        Some(match self.definition(ty)? {
            (Op::TypeFloat, [16, ..]) => Scalar::HALF,
            (Op::TypeFloat, [32]) => F32.into(),
            (Op::TypeFloat, [64]) => F64.into(),
            (Op::TypeInt, &[bits, signed]) => {
                let sizes = if signed == 1 { [I8, I16, I32, I64] } else { [U8, U16, U32, U64] };
                sizes.into_iter().find(|element| 8 * element.bytes() == bits as usize)?.into()
            }
            _ => return None,
        })
    }

    /// The layout of the block `ty`, where an array of no stated length has `open_length` items.
    pub fn layout(&self, ty: u32, open_length: usize) -> Result<Layout> {
        let mut layout = Layout::default();
        self.lay_out(ty, Place { offset: 0, depth: 0, member: None, open_length }, &mut layout).ok_or_else(
            || {
                Error::unsupported(
                    "it is very large, or holds a pointer or an array whose length is worked out",
                )
            },
        )?;
        Ok(layout)
    }

    fn lay_out(&self, ty: u32, place: Place, layout: &mut Layout) -> Option<()> {
        layout.visits += 1;
        if layout.visits > MAX_VISITS || place.depth > MAX_DEPTH {
            return None;
        }
        let of_member = |kind| place.member.and_then(|(id, member)| self.decoration(id, Some(member), kind));
        let stride = || Some(self.decoration(ty, None, Decoration::ArrayStride)? as usize);
        let (item, count, stride) = match self.definition(ty)? {
            (Op::TypeStruct, members) => {
                return (0..).zip(members).try_for_each(|(at, &member)| {
                    let offset = self.decoration(ty, Some(at), Decoration::Offset)? as usize;
                    self.lay_out(member, Place { member: Some((ty, at)), ..place.inner(offset)? }, layout)
                });
            }
            (Op::TypeVector, &[item, count]) => (item, count as usize, self.scalar(item)?.bytes()),
            (Op::TypeArray, &[item, length]) => (item, self.constant(length)?, stride()?),
            (Op::TypeRuntimeArray, &[item]) => {
                layout.is_open = true;
                (item, place.open_length, stride()?)
            }
            (Op::TypeMatrix, &[column, columns]) => {
                let (Op::TypeVector, &[item, rows]) = self.definition(column)? else { return None };
                let is_by_rows = of_member(Decoration::RowMajor).is_some();
                let (lines, each) = if is_by_rows { (rows, columns) } else { (columns, rows) };
                let (stride, bytes) =
                    (of_member(Decoration::MatrixStride)? as usize, self.scalar(item)?.bytes());
                let mut cells =
                    (0..lines as usize).flat_map(|line| (0..each as usize).map(move |at| (line, at)));
                return cells.try_for_each(|(line, at)| {
                    self.lay_out(item, place.inner(line * stride + at * bytes)?, layout)
                });
            }
            _ => return self.scalar(ty).map(|scalar| layout.numbers.push((place.offset, scalar))),
        };
        (0..count).try_for_each(|at| self.lay_out(item, place.inner(at.checked_mul(stride)?)?, layout))
    }
}

#[derive(Clone, Copy)]
struct Place {
    offset: usize,
    depth: usize,
    /// The nearest struct member around it, whose decorations say how a matrix is stored.
    member: Option<(u32, u32)>,
    open_length: usize,
}

impl Place {
    fn inner(self, offset: usize) -> Option<Self> {
        Some(Self { offset: self.offset.checked_add(offset)?, depth: self.depth + 1, ..self })
    }
}
