//! What a host, and the other stages of a pipeline, can rely on in a shader of any stage.
//!
//! Ids and names change from pass to pass, so each term is known by what the host knows it by: a binding's
//! number, say. An invalid module gives some terms, and no panic.

use std::collections::{BTreeSet, HashMap};

use optgym_proto::Digest;
use spirv::{BuiltIn, Decoration, ExecutionMode, ExecutionModel, Op, StorageClass};

use super::binary::{Instruction, Shader, string};
use super::launch::label;

/// The most members of blocks that are listed. Structs within structs can have exponentially many.
const MAX_MEMBERS: usize = 1 << 16;
/// The decorations that say where a variable's or a member's data is, and how it is read.
const PLACING: [Decoration; 16] = {
    use Decoration::*;
    [
        BufferBlock,
        RowMajor,
        ArrayStride,
        MatrixStride,
        BuiltIn,
        NoPerspective,
        Flat,
        Patch,
        Centroid,
        Sample,
        Invariant,
        Location,
        Component,
        Index,
        InputAttachmentIndex,
        SpecId,
    ]
};

/// Something in words, with a hash of its type, value and decorations. Variables may share a binding, and so the words.
pub(super) type Term = (String, Digest);

pub(super) struct Terms {
    /// Entry points with their modes, inputs, outputs and built-ins; bindings; and push constants.
    pub interface: BTreeSet<Term>,
    pub specialisation_constants: BTreeSet<Term>,
    /// The members of the bindings and push constants, by offset. `None` if there are too many.
    pub members: Option<BTreeSet<Term>>,
}

/// An id, or one of its members.
type Target = (u32, Option<u32>);

#[derive(Default)]
struct Declarations {
    /// Each decoration, with its first operand.
    decorations: HashMap<Target, BTreeSet<(u32, u32)>>,
    /// The operands of each type, after its id.
    types: HashMap<u32, (Op, Vec<u32>)>,
    /// The type of each global variable, which is a pointer, and its storage class.
    variables: HashMap<u32, (u32, Option<StorageClass>)>,
    /// A hash of each type and constant that does not depend on ids.
    shapes: HashMap<u32, Digest>,
}

fn hash(words: impl IntoIterator<Item = u32>) -> Digest {
    Digest::of(words.into_iter().map(u32::to_le_bytes))
}

/// The name of an enumerant, or its number if it is newer than those known.
fn named<T: std::fmt::Debug>(number: u32, parse: fn(u32) -> Option<T>) -> String {
    parse(number).map_or_else(|| number.to_string(), |known| format!("{known:?}"))
}

impl Terms {
    pub fn of(shader: &Shader) -> Self {
        let header: Vec<_> = shader.instructions().take_while(|one| one.op() != Some(Op::Function)).collect();
        let mut all = Declarations::default();
        header.iter().for_each(|instruction| all.add(instruction));

        let mut interface = all.entry_points(&header);
        let (mut specialisation_constants, mut blocks) = (BTreeSet::new(), Vec::new());
        for (&id, &shape) in &all.shapes {
            if let Some(number) = all.decoration((id, None), Decoration::SpecId) {
                specialisation_constants.insert((format!("specialisation constant {number}"), shape));
            }
            // The work-group size, which overrides the entry points' own.
            interface.extend(all.built_in((id, None)).map(|name| (name, shape)));
        }
        for (&id, &(pointer, class)) in &all.variables {
            let set = all.decoration((id, None), Decoration::DescriptorSet).unwrap_or(0);
            let name = match all.decoration((id, None), Decoration::Binding) {
                Some(binding) => label((set, binding)),
                None if class == Some(StorageClass::PushConstant) => "the block of push constants".into(),
                None => continue,
            };
            interface.insert((name.clone(), all.placed((id, None), pointer)));
            blocks.push((name, pointer));
        }
        Self { interface, specialisation_constants, members: all.members(blocks) }
    }

    /// All but the members, which a pass may drop as long as the others keep their offsets.
    pub fn whole(&self) -> impl Iterator<Item = &Term> {
        self.interface.iter().chain(&self.specialisation_constants)
    }

    pub fn has(&self, name: &str) -> bool {
        self.whole().any(|(own, _)| own == name)
    }
}

impl Declarations {
    fn add(&mut self, instruction: &Instruction) {
        let Some(op) = instruction.op() else { return };
        let first = |rest: &[u32]| rest.first().copied().unwrap_or(0);
        match (op, &instruction.operands[..]) {
            (Op::Decorate, [id, kind, rest @ ..]) => self.decorate((*id, None), [(*kind, first(rest))]),
            (Op::MemberDecorate, [id, member, kind, rest @ ..]) => {
                self.decorate((*id, Some(*member)), [(*kind, first(rest))]);
            }
            (Op::GroupDecorate | Op::GroupMemberDecorate, [group, targets @ ..]) => {
                let shared = self.decorations.get(&(*group, None)).cloned().unwrap_or_default();
                for target in targets.chunks(if op == Op::GroupDecorate { 1 } else { 2 }) {
                    self.decorate((target[0], target.get(1).copied()), shared.iter().copied());
                }
            }
            (Op::Variable, &[pointer, id, class, ..]) => {
                self.variables.insert(id, (pointer, StorageClass::from_u32(class)));
            }
            (Op::TypeForwardPointer, _) => {}
            (_, [id, operands @ ..]) if instruction.is_type() => {
                self.shapes.insert(*id, self.shape_of_type(op, *id, operands));
                self.types.insert(*id, (op, operands.into()));
            }
            (_, [ty, id, operands @ ..]) if CONSTANTS.contains(&instruction.opcode) => {
                let (literals, ids) = match op {
                    Op::ConstantComposite | Op::SpecConstantComposite => (&[][..], operands),
                    // Which of its operands are ids depends on the operation.
                    Op::SpecConstantOp => (operands.get(..1).unwrap_or_default(), &[][..]),
                    _ => (operands, &[][..]),
                };
                let shape = self.placed((*id, None), *ty).then(self.composed(op, literals, ids));
                self.shapes.insert(*id, shape);
            }
            _ => {}
        }
    }

    fn decorate(&mut self, target: Target, decorations: impl IntoIterator<Item = (u32, u32)>) {
        self.decorations.entry(target).or_default().extend(decorations);
    }

    fn decoration(&self, target: Target, kind: Decoration) -> Option<u32> {
        self.decorations.get(&target)?.iter().find(|(own, _)| *own == kind as u32).map(|&(_, value)| value)
    }

    fn placing(&self, target: Target) -> Digest {
        let all = self.decorations.get(&target).into_iter().flatten();
        hash(
            all.filter(|(own, _)| PLACING.iter().any(|&kind| kind as u32 == *own)).flat_map(|&(a, b)| [a, b]),
        )
    }

    /// The hash of something of the type `ty`, with its decorations.
    fn placed(&self, target: Target, ty: u32) -> Digest {
        self.placing(target).then(self.composed(Op::Nop, &[], &[ty]))
    }

    fn composed(&self, op: Op, literals: &[u32], ids: &[u32]) -> Digest {
        let own = hash(literals.iter().copied().chain([op as u32]));
        ids.iter().filter_map(|id| self.shapes.get(id)).fold(own, |hash, shape| hash.then(shape))
    }

    fn shape_of_type(&self, op: Op, id: u32, operands: &[u32]) -> Digest {
        let (first, rest) = operands.split_at(operands.len().min(1));
        let shape = match op {
            Op::TypeStruct if self.decoration((id, Some(0)), Decoration::Offset).is_some() => hash([]),
            Op::TypeStruct => {
                Digest::of((0..).zip(operands).map(|(at, &ty)| self.placed((id, Some(at)), ty)))
            }
            // What an address points to may be declared before it or after.
            Op::TypePointer if first == [StorageClass::PhysicalStorageBuffer as u32] => hash([op as u32]),
            Op::TypePointer => self.composed(op, first, rest),
            Op::TypeVector | Op::TypeMatrix | Op::TypeImage => self.composed(op, rest, first),
            Op::TypeArray | Op::TypeRuntimeArray | Op::TypeSampledImage | Op::TypeFunction => {
                self.composed(op, &[], operands)
            }
            _ => self.composed(op, operands, &[]),
        };
        shape.then(self.placing((id, None)))
    }

    /// The struct that a type is, holds or points to, with the types of its members.
    fn struct_in(&self, mut ty: u32) -> Option<(u32, &[u32])> {
        for _ in 0..self.types.len() {
            ty = match self.types.get(&ty)? {
                (Op::TypeStruct, members) => return Some((ty, members)),
                (Op::TypeArray | Op::TypeRuntimeArray, operands) => *operands.first()?,
                (Op::TypePointer, operands)
                    if *operands.first()? != StorageClass::PhysicalStorageBuffer as u32 =>
                {
                    *operands.get(1)?
                }
                _ => return None,
            };
        }
        None
    }

    fn built_in(&self, target: Target) -> Option<String> {
        let number = self.decoration(target, Decoration::BuiltIn)?;
        Some(format!("the built-in {}", named(number, BuiltIn::from_u32)))
    }

    fn entry_points(&self, header: &[Instruction]) -> BTreeSet<Term> {
        let (mut terms, mut entries) = (BTreeSet::new(), Vec::new());
        for instruction in header {
            match (instruction.op(), &instruction.operands[..]) {
                (Some(Op::EntryPoint), [model, function, rest @ ..]) => {
                    let model = named(*model, ExecutionModel::from_u32);
                    let entry = format!("the {model} entry point {:?}", string(rest));
                    let variables = rest.iter().skip_while(|word| !word.to_le_bytes().contains(&0)).skip(1);
                    let passed = variables.flat_map(|&id| self.inputs_and_outputs(id));
                    terms.extend(passed.map(|(name, shape)| (format!("{name} of {entry}"), shape)));
                    terms.insert((entry.clone(), hash([])));
                    entries.push((*function, entry));
                }
                (Some(op @ (Op::ExecutionMode | Op::ExecutionModeId)), [function, mode, rest @ ..]) => {
                    let (literals, ids) = rest.split_at(if op == Op::ExecutionMode { rest.len() } else { 0 });
                    let (mode, shape) =
                        (named(*mode, ExecutionMode::from_u32), self.composed(op, literals, ids));
                    let own = entries.iter().filter(|(of, _)| of == function);
                    terms.extend(own.map(|(_, entry)| (format!("the mode {mode} of {entry}"), shape)));
                }
                _ => {}
            }
        }
        terms
    }

    /// What a variable passes between stages. A block such as `gl_PerVertex` passes each of its members.
    fn inputs_and_outputs(&self, id: u32) -> Vec<Term> {
        let (pointer, way) = match self.variables.get(&id) {
            Some(&(pointer, Some(StorageClass::Input))) => (pointer, "input"),
            Some(&(pointer, Some(StorageClass::Output))) => (pointer, "output"),
            _ => return Vec::new(),
        };
        let name = |target| {
            let of = |kind, word| self.decoration(target, kind).map(|number| format!(" {word} {number}"));
            let place = [(Decoration::Component, "component"), (Decoration::Index, "index")];
            let place: String = place.into_iter().filter_map(|(kind, word)| of(kind, word)).collect();
            let located = || Some(format!("the {way} at{}{place}", of(Decoration::Location, "location")?));
            self.built_in(target).map(|name| format!("{name}, an {way}")).or_else(located)
        };
        let members = self.struct_in(pointer).into_iter();
        let members =
            members.flat_map(|(ty, members)| (0..members.len() as u32).map(move |at| (ty, Some(at))));
        let shape = self.placed((id, None), pointer);
        members.chain([(id, None)]).filter_map(name).map(|name| (name, shape)).collect()
    }

    /// The members of these blocks, and of the structs in them.
    fn members(&self, blocks: Vec<(String, u32)>) -> Option<BTreeSet<Term>> {
        let mut pending: Vec<_> = blocks.iter().map(|(name, ty)| (name, *ty, 0, hash([]))).collect();
        let (mut terms, mut count) = (BTreeSet::new(), 0..MAX_MEMBERS);
        while let Some((block, ty, start, outer)) = pending.pop() {
            let Some((id, members)) = self.struct_in(ty) else { continue };
            for (at, &ty) in (0..).zip(members) {
                count.next()?;
                let offset = self.decoration((id, Some(at)), Decoration::Offset).unwrap_or(0);
                let (offset, shape) =
                    (start + u64::from(offset), outer.then(self.placed((id, Some(at)), ty)));
                terms.insert((format!("the member at offset {offset} of {block}"), shape));
                pending.push((block, ty, offset, shape));
            }
        }
        Some(terms)
    }
}

const CONSTANTS: std::ops::RangeInclusive<u32> = Op::ConstantTrue as u32..=Op::SpecConstantOp as u32;
