//! How much memory a work group shares. A driver need not check that against its limit.
//!
//! Vulkan lets a device lay shared variables out as it does a storage buffer, with a Boolean taking 32 bits, and
//! counts only those that the entry point uses.

use std::collections::{HashMap, HashSet};

use spirv::{Decoration, Op, StorageClass};

use super::binary::{Instruction, Shader, string};

#[derive(Clone, Copy)]
struct Extent {
    bytes: u64,
    alignment: u64,
}

impl Extent {
    const EMPTY: Self = Self { bytes: 0, alignment: 1 };

    fn scalar(bits: u32) -> Self {
        let bytes = u64::from(bits / 8).max(1);
        Self { bytes, alignment: bytes }
    }

    /// Where something with this alignment would start, after it.
    fn padded(self, alignment: u64) -> u64 {
        self.bytes.div_ceil(alignment).saturating_mul(alignment)
    }

    fn repeated(self, count: u32) -> Self {
        Self { bytes: self.padded(self.alignment).saturating_mul(count.into()), ..self }
    }

    fn followed_by(self, next: Self) -> Self {
        let bytes = self.padded(next.alignment).saturating_add(next.bytes);
        Self { bytes, alignment: self.alignment.max(next.alignment) }
    }
}

/// The bytes that `entry` shares, with each specialisation constant at its default.
pub(super) fn bytes(shader: &Shader, entry: &str) -> u64 {
    let (mut extents, mut values) = (HashMap::<u32, Extent>::new(), HashMap::<u32, Vec<u32>>::new());
    let (mut blocks, mut pointees, used) = (HashSet::new(), HashMap::new(), used_by(shader, entry));
    let (mut plain, mut largest_block) = (Extent::EMPTY, 0);
    for instruction in shader.instructions() {
        let of = |ty: &u32| extents.get(ty).copied().unwrap_or(Extent::EMPTY);
        let (id, extent) = match (instruction.op(), &instruction.operands[..]) {
            (Some(Op::TypeBool), &[id]) => (id, Extent::scalar(32)),
            (Some(Op::TypeInt | Op::TypeFloat), &[id, bits, ..]) => (id, Extent::scalar(bits)),
            (Some(Op::TypeVector), &[id, item, count]) => {
                let alignment = of(&item).alignment.saturating_mul(if count == 2 { 2 } else { 4 });
                (id, Extent { alignment, ..of(&item).repeated(count) })
            }
            (Some(Op::TypeMatrix), &[id, column, count]) => (id, of(&column).repeated(count)),
            (Some(Op::TypeArray), &[id, item, length]) => {
                // A length that cannot be worked out is at least 1.
                let length = values.get(&length).and_then(|value| value.first().copied());
                (id, of(&item).repeated(length.unwrap_or(1)))
            }
            (Some(Op::TypeStruct), [id, members @ ..]) => {
                (*id, members.iter().map(of).fold(Extent::EMPTY, Extent::followed_by).repeated(1))
            }
            (Some(Op::TypePointer), &[id, _, pointee]) => {
                pointees.insert(id, pointee);
                (id, Extent::scalar(64))
            }
            (Some(Op::Decorate), &[id, kind]) if kind == Decoration::Block as u32 => {
                blocks.insert(id);
                continue;
            }
            (Some(Op::Variable), &[pointer, id, class, ..]) if class == StorageClass::Workgroup as u32 => {
                match pointees.get(&pointer).filter(|_| used.contains(&id)) {
                    // Shared blocks all start at the same address.
                    Some(ty) if blocks.contains(ty) => largest_block = of(ty).bytes.max(largest_block),
                    Some(ty) => plain = plain.followed_by(of(ty)),
                    None => {}
                }
                continue;
            }
            (Some(Op::Function), _) => break,
            (Some(op), [_, id, operands @ ..]) => {
                values.extend(constant(op, operands, &values).map(|value| (*id, value)));
                continue;
            }
            _ => continue,
        };
        extents.insert(id, extent);
    }
    plain.bytes.saturating_add(largest_block)
}

/// The components of a constant that may be an array's length.
fn constant(op: Op, operands: &[u32], values: &HashMap<u32, Vec<u32>>) -> Option<Vec<u32>> {
    let scalar = |id: &u32| values.get(id)?.first().copied();
    let value = match (op, operands) {
        (Op::Constant | Op::SpecConstant, &[low, ..]) => low,
        (Op::ConstantTrue | Op::SpecConstantTrue, _) => 1,
        (Op::ConstantFalse | Op::SpecConstantFalse, _) => 0,
        (Op::ConstantComposite | Op::SpecConstantComposite, _) => {
            return operands.iter().map(scalar).collect();
        }
        (Op::SpecConstantOp, [operation, rest @ ..]) => match (Op::from_u32(*operation)?, rest) {
            (Op::CompositeExtract, [whole, at]) => *values.get(whole)?.get(*at as usize)?,
            (Op::Select, [condition, a, b]) => scalar(if scalar(condition)? != 0 { a } else { b })?,
            (Op::UConvert | Op::SConvert, [a]) => scalar(a)?,
            (Op::LogicalNot, [a]) => (scalar(a)? == 0).into(),
            (op, [a, b]) => arithmetic(op, scalar(a)?, scalar(b)?)?,
            _ => return None,
        },
        _ => return None,
    };
    Some(vec![value])
}

fn arithmetic(op: Op, a: u32, b: u32) -> Option<u32> {
    let (signed_a, signed_b) = (a.cast_signed(), b.cast_signed());
    Some(match op {
        Op::IAdd => a.wrapping_add(b),
        Op::ISub => a.wrapping_sub(b),
        Op::IMul => a.wrapping_mul(b),
        Op::UDiv => a.checked_div(b)?,
        Op::SDiv => signed_a.checked_div(signed_b)?.cast_unsigned(),
        Op::UMod => a.checked_rem(b)?,
        Op::SMod | Op::SRem if signed_a >= 0 && signed_b > 0 => a % b,
        Op::ShiftLeftLogical => a.checked_shl(b)?,
        Op::ShiftRightLogical => a.checked_shr(b)?,
        Op::ShiftRightArithmetic => signed_a.checked_shr(b)?.cast_unsigned(),
        Op::BitwiseAnd | Op::LogicalAnd => a & b,
        Op::BitwiseOr | Op::LogicalOr => a | b,
        Op::BitwiseXor => a ^ b,
        Op::IEqual | Op::LogicalEqual => (a == b).into(),
        Op::INotEqual | Op::LogicalNotEqual => (a != b).into(),
        Op::ULessThan => (a < b).into(),
        Op::ULessThanEqual => (a <= b).into(),
        Op::UGreaterThan => (a > b).into(),
        Op::UGreaterThanEqual => (a >= b).into(),
        Op::SLessThan => (signed_a < signed_b).into(),
        Op::SLessThanEqual => (signed_a <= signed_b).into(),
        Op::SGreaterThan => (signed_a > signed_b).into(),
        Op::SGreaterThanEqual => (signed_a >= signed_b).into(),
        _ => return None,
    })
}

/// The operands of an instruction that can be a variable or a function.
fn references(instruction: &Instruction) -> &[u32] {
    let operands = &instruction.operands[..];
    let is_atomic = (Op::AtomicLoad as u32..=Op::AtomicXor as u32).contains(&instruction.opcode);
    let part = match instruction.op() {
        Some(Op::Load | Op::AccessChain | Op::InBoundsAccessChain | Op::PtrAccessChain) => operands.get(2..3),
        Some(Op::Store | Op::CopyMemory) => operands.get(..2),
        Some(Op::ExtInst) => operands.get(4..),
        Some(Op::FunctionCall | Op::CopyObject | Op::Select | Op::Phi | Op::ReturnValue) => Some(operands),
        Some(Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT) => Some(operands),
        _ => is_atomic.then_some(operands),
    };
    part.unwrap_or_default()
}

/// The ids that an entry point refers to, itself or through the functions that it calls.
fn used_by(shader: &Shader, entry: &str) -> HashSet<u32> {
    let (mut pending, mut bodies, mut function) = (Vec::new(), HashMap::<u32, Vec<u32>>::new(), None);
    for instruction in shader.instructions() {
        match (instruction.op(), &instruction.operands[..], function) {
            (Some(Op::EntryPoint), [_, id, name @ ..], _) if string(name) == entry => pending.push(*id),
            (Some(Op::Function), &[_, id, ..], _) => function = Some(id),
            (_, _, Some(id)) => bodies.entry(id).or_default().extend(references(&instruction)),
            _ => {}
        }
    }
    let mut used = HashSet::new();
    while let Some(id) = pending.pop() {
        used.insert(id);
        pending.extend(bodies.remove(&id).unwrap_or_default());
    }
    used
}
