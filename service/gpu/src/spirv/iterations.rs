//! Counting a shader's loop iterations as it runs, to find a loop that never ends.
//!
//! Such a loop would hang a GPU. lavapipe leaves every loop after 65,535 iterations in all, and goes on as if it had
//! ended, so there the shader can even give the right results, and only a count tells.

use std::cell::Cell;
use std::collections::BTreeMap;

use optgym_proto::Result;
use spirv::{Decoration, Op, StorageClass};

use super::binary::{Instruction, Shader};
use super::vulkan::{Bound, Descriptor, Memory, Workload};

/// A GPU gets through this many in well under a second.
pub(super) const DEFAULT_MOST: u32 = 1_000_000;
/// Work items that run side by side share lavapipe's allowance, so one of them can be cut short well below it.
pub(super) const MOST_ON_LAVAPIPE: u32 = 50_000;

/// What a work item does once it has looped too often, besides reporting it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Then {
    /// SPIR-V does not allow this of every loop, such as one within another's continue construct.
    Return,
    GoOn,
}

pub(super) fn is_lavapipe(device: &str) -> bool {
    device.starts_with("llvmpipe")
}

pub(super) fn has_loops(shader: &Shader) -> bool {
    shader.instructions().any(|instruction| instruction.op() == Some(Op::LoopMerge))
}

/// The same work, which fetches only its last memory, the report. Returns it with the report's binding.
pub(super) fn with_report(workload: &Workload) -> (Workload, u32) {
    let (mut workload, memory) = (workload.clone(), Some(workload.memory.len()));
    workload.memory.iter_mut().for_each(|memory| memory.is_fetched = false);
    workload.memory.push(Memory { bytes: 4, data: Default::default(), image: None, is_fetched: true });
    let taken = workload.dispatches.iter().flat_map(|dispatch| &dispatch.bindings).map(|bound| bound.binding);
    let binding = taken.max().map_or(0, |last| last.wrapping_add(1));
    for dispatch in &mut workload.dispatches {
        dispatch.bindings.push(Bound { set: 0, binding, descriptor: Descriptor::Storage, memory });
    }
    (workload, binding)
}

fn new(op: Op, operands: &[u32]) -> Instruction {
    Instruction { opcode: op as u32, operands: operands.to_vec() }
}

/// The ids of what is added to a module.
struct Counter {
    bound: Cell<u32>,
    bool: u32,
    /// The function that counts, and returns whether the count is over the limit.
    tick: u32,
    /// The zero of each type that a function returns, but for void.
    zeros: BTreeMap<u32, u32>,
}

/// A shader that writes 1 to the report if a work item loops over `most` times. It does so at once, since a driver
/// that sees a loop to be endless drops all that follows it.
pub(super) fn with_counter(shader: &Shader, binding: u32, most: u32, then: Then) -> Result<Shader> {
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
    let (void, predicate) = (declare(Op::TypeVoid, &[]), declare(Op::TypeFunction, &[bool]));
    let [zero, one, limit, block, own_pointer, block_pointer, field_pointer, count, report, tick] =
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
        new(Op::Constant, &[uint, limit, most]),
        new(Op::TypeStruct, &[block, uint]),
        new(Op::TypePointer, &[own_pointer, private, uint]),
        new(Op::TypePointer, &[block_pointer, class, block]),
        new(Op::TypePointer, &[field_pointer, class, uint]),
        new(Op::Variable, &[own_pointer, count, private, zero]),
        new(Op::Variable, &[block_pointer, report, class]),
    ]);
    let functions = old.iter().filter(|one| one.op() == Some(Op::Function) && then == Then::Return);
    let returned = functions.map(|function| function.operands[0]).filter(|&ty| ty != void);
    let zeros: BTreeMap<_, _> = returned.map(|ty| (ty, id())).collect();
    declarations.extend(zeros.iter().map(|(&ty, &zero)| new(Op::ConstantNull, &[ty, zero])));
    let [start, before, after, is_over, over, field, done] = [(); 7].map(|()| id());

    let (counter, mut all) = (Counter { bound, bool, tick, zeros }, Vec::new());
    for mut instruction in counter.call_in_loops(old, then) {
        match instruction.op() {
            Some(Op::EntryPoint) if shader.version() >= (1, 4) => {
                instruction.operands.extend([count, report])
            }
            Some(Op::Function) => all.append(&mut declarations),
            // Decorations end where the types begin.
            op if instruction.is_type() || op == Some(Op::Line) => all.append(&mut decorations),
            _ => {}
        }
        all.push(instruction);
    }
    all.extend([
        new(Op::Function, &[bool, tick, 0, predicate]),
        new(Op::Label, &[start]),
        new(Op::Load, &[uint, before, count]),
        new(Op::IAdd, &[uint, after, before, one]),
        new(Op::Store, &[count, after]),
        new(Op::UGreaterThan, &[bool, is_over, before, limit]),
        new(Op::SelectionMerge, &[done, 0]),
        new(Op::BranchConditional, &[is_over, over, done]),
        new(Op::Label, &[over]),
        new(Op::AccessChain, &[field_pointer, field, report, zero]),
        new(Op::Store, &[field, one]),
        new(Op::Branch, &[done]),
        new(Op::Label, &[done]),
        new(Op::ReturnValue, &[is_over]),
        new(Op::FunctionEnd, &[]),
    ]);
    shader.rebuilt(&all, counter.bound.get())
}

impl Counter {
    fn id(&self) -> u32 {
        self.bound.replace(self.bound.get() + 1)
    }

    /// Each loop's header calls `tick`. To return, it is split, and its own branch moves to the last piece.
    fn call_in_loops(&self, old: Vec<Instruction>, then: Then) -> Vec<Instruction> {
        let (mut all, mut last_pieces) = (Vec::new(), BTreeMap::new());
        let (mut label, mut returned) = (0, 0);
        for mut instruction in old {
            match instruction.op() {
                Some(Op::Function) => returned = instruction.operands[0],
                Some(Op::Label) => label = instruction.operands[0],
                Some(Op::LoopMerge) => {
                    let [is_over, test, leave, stay, last] = [(); 5].map(|()| self.id());
                    all.push(new(Op::FunctionCall, &[self.bool, is_over, self.tick]));
                    if then == Then::Return {
                        last_pieces.insert(label, last);
                        // A loop of one block is its own continue target.
                        if instruction.operands[1] == label {
                            instruction.operands[1] = last;
                        }
                        let zero = self.zeros.get(&returned);
                        all.extend([
                            instruction,
                            new(Op::Branch, &[test]),
                            new(Op::Label, &[test]),
                            new(Op::SelectionMerge, &[stay, 0]),
                            new(Op::BranchConditional, &[is_over, leave, stay]),
                            new(Op::Label, &[leave]),
                            zero.map_or(new(Op::Return, &[]), |&zero| new(Op::ReturnValue, &[zero])),
                            new(Op::Label, &[stay]),
                            new(Op::Branch, &[last]),
                            new(Op::Label, &[last]),
                        ]);
                        continue;
                    }
                }
                _ => {}
            }
            all.push(instruction);
        }
        let phis = all.iter_mut().filter(|instruction| instruction.op() == Some(Op::Phi));
        for parent in phis.flat_map(|phi| phi.operands.iter_mut().skip(3).step_by(2)) {
            *parent = *last_pieces.get(parent).unwrap_or(parent);
        }
        all
    }
}
