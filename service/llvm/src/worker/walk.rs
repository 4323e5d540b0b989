//! The one walk over the module that follows every pass. It does three jobs at once, because visiting the
//! instructions costs more than any of them:
//!
//! - It counts the features.
//! - It takes a fingerprint, from which `had_effect` follows. Local values are numbered as they are first
//!   seen, so an instruction that was deleted and made again is no change.
//! - It puts every use list in the order that reading bitcode gives. Passes depend on that order, so without
//!   this a module in memory would drift from one that `opt` wrote and read back.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::ir::{Function, Instruction, Integer, Kind, Use, Value};
use super::module::Module;
use super::properties::Fingerprint;
use crate::ir::features::{BlockShape, Features, Opcode, Tally};

/// What a walk saw, for comparing with the next.
pub(super) struct Survey {
    pub fingerprint: u64,
    /// The address of each defined global, and whether its name ends in a number, by the hash of its name.
    globals: FxHashMap<u64, (usize, bool)>,
    /// The address and the fingerprint of each function that has a body, in order of address.
    bodies: Vec<(usize, u64)>,
    /// The addresses of the functions with `asm goto`, computed `goto` or funclets, in order.
    delicate: Vec<usize>,
}

impl Survey {
    pub fn is_delicate(&self, function: Function<'_>) -> bool {
        self.delicate.binary_search(&(function.value().raw() as usize)).is_ok()
    }

    pub fn has_changed_since(&self, earlier: &Survey, function: Function<'_>) -> bool {
        let body = |survey: &Survey| {
            let at = survey
                .bodies
                .binary_search_by_key(&(function.value().raw() as usize), |&(address, _)| address);
            at.ok().map(|at| survey.bodies[at].1)
        };
        body(self) != body(earlier)
    }

    /// LLVM settles a clash of names by appending a counter (`@str.7`) that lives in the module, and that only
    /// reading bitcode resets. It may have moved if such a name is new, or a global has taken another's name.
    pub fn may_have_renamed_since(&self, earlier: &Survey) -> bool {
        self.globals.iter().any(|(name, &(address, is_numbered))| {
            earlier.globals.get(name).map_or(is_numbered, |&(earlier_address, _)| earlier_address != address)
        })
    }
}

/// A value that the current function defines or uses.
struct Slot {
    kind: Kind,
    integer: Option<Integer>,
    /// Whether the walk has passed its definition. Only an instruction can be used earlier than that.
    is_defined: bool,
    uses: u32,
    /// The latest use before the definition, as a position in `early_uses`.
    last_early_use: Option<u32>,
}

/// The tables of a walk, kept for their capacity.
#[derive(Default)]
pub(super) struct Walker {
    numbers: FxHashMap<usize, u32>,
    slots: Vec<Slot>,
    blocks: Vec<(u32, BlockShape)>,
    /// The target of each edge that leaves a block with several.
    branching_edges: Vec<u32>,
}

struct Walk<'a, 'm> {
    tables: &'a mut Walker,
    /// Uses before their definitions, each with the previous one of the same value.
    early_uses: Vec<(Use<'m>, Option<u32>)>,
    fingerprint: Fingerprint,
    tally: Tally,
    /// Whether the current function is one for [`Survey::is_delicate`].
    is_delicate: bool,
}

impl Walker {
    pub fn walk(&mut self, module: &mut Module) -> (Survey, Features) {
        let mut walk = Walk {
            tables: self,
            early_uses: Vec::new(),
            fingerprint: Fingerprint::default(),
            tally: Tally::default(),
            is_delicate: false,
        };
        for (name, len) in module.named_metadata() {
            walk.fingerprint.has_debug_info |= name == b"llvm.dbg.cu";
            walk.fingerprint.add_bytes(name);
            walk.fingerprint.add(len as usize);
        }
        let (mut globals, mut bodies, mut delicate) = (FxHashMap::default(), Vec::new(), Vec::new());
        let mut note = |global: Value<'_>| {
            let name = global.name();
            let is_numbered = name.last().is_some_and(u8::is_ascii_digit);
            globals.insert(FxBuildHasher.hash_one(name), (global.raw() as usize, is_numbered));
        };
        for global in module.variables_and_aliases() {
            walk.fingerprint.add_global(global);
            note(global);
        }
        for function in module.functions() {
            walk.fingerprint.add_global(function.value());
            walk.tally.function();
            if function.has_body() {
                let so_far = walk.fingerprint.restart();
                walk.function(function);
                bodies.push((function.value().raw() as usize, walk.fingerprint.finish()));
                walk.fingerprint.add(so_far as usize);
                if std::mem::take(&mut walk.is_delicate) {
                    delicate.push(function.value().raw() as usize);
                }
                note(function.value());
            }
        }
        bodies.sort_unstable();
        delicate.sort_unstable();
        (Survey { fingerprint: walk.fingerprint.finish(), globals, bodies, delicate }, walk.tally.finish())
    }
}

impl<'m> Walk<'_, 'm> {
    fn function(&mut self, function: Function<'m>) {
        self.tables.numbers.clear();
        self.tables.slots.clear();
        self.early_uses.clear();
        for argument in function.arguments() {
            self.number(argument, Some(Kind::Argument));
        }
        for block in function.blocks() {
            let number = self.number(block.value(), Some(Kind::Block));
            self.fingerprint.add(number as usize);
            let mut shape = BlockShape::default();
            for instruction in block.instructions() {
                self.instruction(instruction, &mut shape);
            }
            if shape.successors == 1 {
                self.tables.branching_edges.pop();
            }
            self.tables.blocks.push((number, shape));
        }
        // Only terminators have blocks as operands, so a block's uses are its incoming edges.
        let Walker { slots, blocks, branching_edges, .. } = &mut *self.tables;
        blocks.drain(..).for_each(|(number, shape)| self.tally.block(shape, slots[number as usize].uses));
        branching_edges.drain(..).for_each(|target| self.tally.branching_edge(slots[target as usize].uses));
    }

    #[inline]
    fn number(&mut self, value: Value<'m>, kind: Option<Kind>) -> u32 {
        let Walker { numbers, slots, .. } = &mut *self.tables;
        *numbers.entry(value.raw() as usize).or_insert_with(|| {
            let kind = kind.unwrap_or_else(|| value.kind());
            let integer = if kind == Kind::Integer { value.as_integer() } else { None };
            slots.push(Slot {
                kind,
                integer,
                is_defined: kind != Kind::Instruction,
                uses: 0,
                last_early_use: None,
            });
            slots.len() as u32 - 1
        })
    }

    fn instruction(&mut self, instruction: Instruction<'m>, shape: &mut BlockShape) {
        let opcode = instruction.opcode();
        self.fingerprint.add_instruction(instruction);
        let mut has_constant = false;
        for operand in instruction.operands() {
            let kind = self.operand(operand);
            has_constant |= kind.is_constant();
            shape.successors += u32::from(kind == Kind::Block);
        }
        shape.instructions += 1;
        self.tally.instruction(opcode, has_constant);
        match opcode {
            Opcode::PHI => {
                shape.phis += 1;
                for block in instruction.incoming_blocks() {
                    shape.phi_inputs += 1;
                    let number = self.number(block, Some(Kind::Block));
                    self.fingerprint.add(number as usize);
                }
            }
            Opcode::Switch => {
                for case in instruction.separate_case_values() {
                    self.fingerprint.add(case.raw() as usize);
                    self.tally_integer(case.as_integer());
                }
            }
            Opcode::Br if shape.successors == 1 => self.tally.unconditional_branch(),
            Opcode::Call
                if instruction.value().has_integer_type() && instruction.direct_callee().is_some() =>
            {
                self.tally.integer_call();
            }
            Opcode::CallBr | Opcode::IndirectBr | Opcode::CatchPad | Opcode::CleanupPad => {
                self.is_delicate = true
            }
            _ => {}
        }
        if !matches!(opcode, Opcode::Store | Opcode::Br) {
            self.define(instruction.value());
        }
    }

    /// The reader puts each use at the front of its list as it meets it, so doing the same in the same order
    /// gives its result. A local value's first use can be left, since the others all pass it.
    #[inline]
    fn operand(&mut self, operand: Use<'m>) -> Kind {
        let number = self.number(operand.value(), None);
        let slot = &mut self.tables.slots[number as usize];
        slot.uses += 1;
        let (kind, integer) = (slot.kind, slot.integer);
        match kind {
            Kind::Instruction | Kind::Argument | Kind::Block => {
                self.fingerprint.add(number as usize);
                if !slot.is_defined {
                    let previous = slot.last_early_use.replace(self.early_uses.len() as u32);
                    self.early_uses.push((operand, previous));
                } else if slot.uses > 1 {
                    operand.move_to_front();
                }
                if kind == Kind::Block {
                    self.tables.branching_edges.push(number);
                }
            }
            Kind::Function | Kind::Variable | Kind::Alias | Kind::Composite => {
                self.fingerprint.add(operand.value().raw() as usize);
                operand.move_to_front();
            }
            // No pass asks who uses a plain constant; newer LLVMs do not even record it.
            Kind::Integer | Kind::Data | Kind::Metadata | Kind::InlineAsm => {
                self.fingerprint.add(operand.value().raw() as usize);
                self.tally_integer(integer);
            }
        }
        kind
    }

    /// The reader collects early uses on a placeholder, and moving them over reverses them.
    #[inline]
    fn define(&mut self, value: Value<'m>) {
        let number = self.number(value, Some(Kind::Instruction));
        self.fingerprint.add(number as usize);
        let slot = &mut self.tables.slots[number as usize];
        slot.is_defined = true;
        let mut next = slot.last_early_use.filter(|_| slot.uses > 1);
        while let Some(at) = next {
            let (early, previous) = self.early_uses[at as usize];
            early.move_to_front();
            next = previous;
        }
    }

    #[inline]
    fn tally_integer(&mut self, integer: Option<Integer>) {
        if let Some(Integer { bits, is_zero, is_one }) = integer {
            self.tally.integer_operand(bits, is_zero, is_one);
        }
    }
}
