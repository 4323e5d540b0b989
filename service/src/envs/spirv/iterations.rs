//! Counting a shader's loop iterations as it runs.
//!
//! lavapipe leaves every loop after 65,535 iterations in all, and goes on as if it had ended. A shader that would
//! hang a GPU can thus give the right results there, and only a count tells.

use std::cell::Cell;

use optgym_proto::Result;
use spirv::{Decoration, Op, StorageClass};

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

/// The same work, which fetches only its last memory. That stays zero unless a work item loops over [`MOST`] times.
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

/// Each loop calls a new function that counts. A report at the shader's end would not do: a driver that sees a loop
/// to be endless drops all that follows it.
fn with_counter(shader: &Shader, binding: u32) -> Result<Shader> {
    let new = |op: Op, operands: &[u32]| Instruction { opcode: op as u32, operands: operands.to_vec() };
    let (old, bound) = (Vec::from_iter(shader.instructions()), Cell::new(shader.id_bound()));
    let id = || bound.replace(bound.get() + 1);
    let mut declarations = Vec::new();
    // A module may declare each of these only once.
    let mut declare = |op, rest: &[u32]| {
        let known = old.iter().find(|one| one.op() == Some(op) && one.operands.get(1..) == Some(rest));
        known.map(|one| one.operands[0]).unwrap_or_else(|| {
            let ty = id();
            declarations.push(new(op, &[&[ty], rest].concat()));
            ty
        })
    };
    let (uint, bool) = (declare(Op::TypeInt, &[32, 0]), declare(Op::TypeBool, &[]));
    let void = declare(Op::TypeVoid, &[]);
    let procedure = declare(Op::TypeFunction, &[void]);
    let [zero, one, most, block, own_pointer, block_pointer, field_pointer, count, report, tick] =
        [(); 10].map(|()| id());
    let private = StorageClass::Private as u32;
    let (class, kind) = match shader.version() >= (1, 3) {
        true => (StorageClass::StorageBuffer as u32, Decoration::Block),
        false => (StorageClass::Uniform as u32, Decoration::BufferBlock),
    };
    let mut decorations = vec![
        new(Op::Decorate, &[block, kind as u32]),
        new(Op::MemberDecorate, &[block, 0, Decoration::Offset as u32, 0]),
        new(Op::Decorate, &[report, Decoration::DescriptorSet as u32, 0]),
        new(Op::Decorate, &[report, Decoration::Binding as u32, binding]),
    ];
    declarations.extend([
        new(Op::Constant, &[uint, zero, 0]),
        new(Op::Constant, &[uint, one, 1]),
        new(Op::Constant, &[uint, most, MOST]),
        new(Op::TypeStruct, &[block, uint]),
        new(Op::TypePointer, &[own_pointer, private, uint]),
        new(Op::TypePointer, &[block_pointer, class, block]),
        new(Op::TypePointer, &[field_pointer, class, uint]),
        new(Op::Variable, &[own_pointer, count, private, zero]),
        new(Op::Variable, &[block_pointer, report, class]),
    ]);

    let mut all = Vec::new();
    for mut instruction in old {
        match instruction.op() {
            Some(Op::EntryPoint) if shader.version() >= (1, 4) => {
                instruction.operands.extend([count, report])
            }
            Some(Op::Function) => all.append(&mut declarations),
            Some(Op::LoopMerge) => all.push(new(Op::FunctionCall, &[void, id(), tick])),
            // Decorations end where the types begin.
            op if instruction.is_type() || op == Some(Op::Line) => all.append(&mut decorations),
            _ => {}
        }
        all.push(instruction);
    }
    let [before, after, is_over, over, field, done] = [(); 6].map(|()| id());
    all.extend([
        new(Op::Function, &[void, tick, 0, procedure]),
        new(Op::Label, &[id()]),
        new(Op::Load, &[uint, before, count]),
        new(Op::IAdd, &[uint, after, before, one]),
        new(Op::Store, &[count, after]),
        new(Op::IEqual, &[bool, is_over, before, most]),
        new(Op::SelectionMerge, &[done, 0]),
        new(Op::BranchConditional, &[is_over, over, done]),
        new(Op::Label, &[over]),
        new(Op::AccessChain, &[field_pointer, field, report, zero]),
        new(Op::Store, &[field, one]),
        new(Op::Branch, &[done]),
        new(Op::Label, &[done]),
        new(Op::Return, &[]),
        new(Op::FunctionEnd, &[]),
    ]);
    shader.rebuilt(&all, bound.get())
}
