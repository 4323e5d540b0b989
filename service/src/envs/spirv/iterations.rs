//! Counting a shader's loop iterations as it runs.
//!
//! lavapipe leaves every loop after 65,535 iterations in all, and goes on as if it had ended. A shader that would
//! hang a GPU can thus give the right results there, and only a count tells.

use optgym_proto::Result;
use spirv::{Decoration, MemoryModel, Op, Scope, StorageClass};

use super::binary::{Instruction, Shader};
use super::vulkan::{Bound, Descriptor, Job, Memory};

/// Work items that run side by side share lavapipe's allowance, so one of them can be cut short well below it.
pub(super) const MOST: u32 = 50_000;

pub(super) fn cuts_loops_short(device: &str) -> bool {
    device.starts_with("llvmpipe")
}

pub(super) fn has_loops(shader: &Shader) -> bool {
    shader.instructions().any(|instruction| instruction.op() == Some(Op::LoopMerge))
}

/// The same work, which fetches only its last memory: the most iterations that any work item went through.
pub(super) fn counting(job: &Job, shaders: &[Shader]) -> Result<(Job, Vec<Shader>)> {
    let (mut job, memory) = (job.clone(), Some(job.memory.len()));
    job.memory.iter_mut().for_each(|memory| memory.is_fetched = false);
    job.memory.push(Memory { bytes: 4, data: Default::default(), image: None, is_fetched: true });
    let taken = job.dispatches.iter().flat_map(|dispatch| &dispatch.bindings).map(|bound| bound.binding);
    let binding = taken.max().map_or(0, |last| last.wrapping_add(1));
    for dispatch in &mut job.dispatches {
        dispatch.bindings.push(Bound { set: 0, binding, descriptor: Descriptor::Storage, memory });
    }
    Ok((job, shaders.iter().map(|shader| with_counter(shader, binding)).collect::<Result<_>>()?))
}

fn with_counter(shader: &Shader, binding: u32) -> Result<Shader> {
    let new = |op: Op, operands: &[u32]| Instruction { opcode: op as u32, operands: operands.to_vec() };
    let (old, mut bound) = (Vec::from_iter(shader.instructions()), shader.id_bound());
    let mut id = || {
        bound += 1;
        bound - 1
    };
    let find =
        |op, rest: &[u32]| old.iter().find(|one| one.op() == Some(op) && one.operands.get(1..) == Some(rest));
    let known_uint = find(Op::TypeInt, &[32, 0]).map(|ty| ty.operands[0]);
    let uint = known_uint.unwrap_or_else(&mut id);
    let [zero, one, scope, block, own_pointer, block_pointer, field_pointer, count, most] =
        [(); 9].map(|()| id());
    let private = StorageClass::Private as u32;
    let (class, kind) = match shader.version() >= (1, 3) {
        true => (StorageClass::StorageBuffer as u32, Decoration::Block),
        false => (StorageClass::Uniform as u32, Decoration::BufferBlock),
    };
    let is_vulkan_model = find(Op::MemoryModel, &[MemoryModel::Vulkan as u32]).is_some();
    let reach = if is_vulkan_model { Scope::QueueFamily } else { Scope::Device };

    let mut decorations = vec![
        new(Op::Decorate, &[block, kind as u32]),
        new(Op::MemberDecorate, &[block, 0, Decoration::Offset as u32, 0]),
        new(Op::Decorate, &[most, Decoration::DescriptorSet as u32, 0]),
        new(Op::Decorate, &[most, Decoration::Binding as u32, binding]),
    ];
    let mut declarations = Vec::from_iter(known_uint.is_none().then(|| new(Op::TypeInt, &[uint, 32, 0])));
    declarations.extend([
        new(Op::Constant, &[uint, zero, 0]),
        new(Op::Constant, &[uint, one, 1]),
        new(Op::Constant, &[uint, scope, reach as u32]),
        new(Op::TypeStruct, &[block, uint]),
        new(Op::TypePointer, &[own_pointer, private, uint]),
        new(Op::TypePointer, &[block_pointer, class, block]),
        new(Op::TypePointer, &[field_pointer, class, uint]),
        new(Op::Variable, &[own_pointer, count, private, zero]),
        new(Op::Variable, &[block_pointer, most, class]),
    ]);

    let mut all = Vec::new();
    for mut instruction in old {
        match instruction.op() {
            Some(Op::EntryPoint) if shader.version() >= (1, 4) => instruction.operands.extend([count, most]),
            Some(Op::Function) => all.append(&mut declarations),
            Some(Op::LoopMerge) => {
                let (before, after) = (id(), id());
                all.push(new(Op::Load, &[uint, before, count]));
                all.push(new(Op::IAdd, &[uint, after, before, one]));
                all.push(new(Op::Store, &[count, after]));
            }
            Some(Op::Return) => {
                let (total, field) = (id(), id());
                all.push(new(Op::Load, &[uint, total, count]));
                all.push(new(Op::AccessChain, &[field_pointer, field, most, zero]));
                all.push(new(Op::AtomicUMax, &[uint, id(), field, scope, zero, total]));
            }
            // Decorations end where the types begin.
            op if instruction.is_type() || op == Some(Op::Line) => all.append(&mut decorations),
            _ => {}
        }
        all.push(instruction);
    }
    shader.rebuilt(&all, bound)
}
