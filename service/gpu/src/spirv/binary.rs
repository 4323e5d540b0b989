//! A SPIR-V module as bytes, and as a list of instructions.
//!
//! `rspirv` does not suit. It refuses a whole module for one opcode or operand that its grammar lacks, or for a
//! string that is not UTF-8, where the installed `spirv-opt` may take both. It also panics on some damaged modules,
//! such as one that is cut short within a string.

use std::collections::BTreeMap;

use bytes::Bytes;
use optgym_proto::{Digest, Error, Result};
use spirv::Op;

const HEADER_WORDS: usize = 5;
const BOUND_WORD: usize = 3;

/// A little-endian module whose instructions all end within it. Cloning is cheap.
#[derive(Clone, Debug)]
pub(super) struct Shader {
    pub bytes: Bytes,
    pub digest: Digest,
}

pub(super) struct Instruction {
    pub opcode: u32,
    pub operands: Vec<u32>,
}

impl Instruction {
    pub fn op(&self) -> Option<Op> {
        Op::from_u32(self.opcode)
    }

    pub fn is_type(&self) -> bool {
        (Op::TypeVoid as u32..=Op::TypeForwardPointer as u32).contains(&self.opcode)
    }
}

impl Shader {
    pub fn is_spirv(bytes: &[u8]) -> bool {
        let magic = spirv::MAGIC_NUMBER;
        bytes.starts_with(&magic.to_le_bytes()) || bytes.starts_with(&magic.to_be_bytes())
    }

    pub fn new(mut bytes: Bytes) -> Result<Self> {
        if !Self::is_spirv(&bytes) {
            return Err(Error::invalid_benchmark(
                "the file is not SPIR-V; assembly takes the extension .spvasm",
            ));
        } else if bytes.starts_with(&spirv::MAGIC_NUMBER.to_be_bytes()) {
            bytes = bytes.chunks(4).flat_map(|word| word.iter().rev().copied()).collect();
        }
        let mut at = 4 * HEADER_WORDS;
        while let Some(&[_, _, low, high]) = bytes.get(at..at + 4).filter(|word| word[2..] != [0, 0]) {
            at += 4 * usize::from(u16::from_le_bytes([low, high]));
        }
        if at != bytes.len() {
            return Err(Error::invalid_benchmark(
                "the SPIR-V is cut short, or damaged as by changing line ends",
            ));
        }
        Ok(Self { digest: Digest::of([&bytes]), bytes })
    }

    /// Major and minor.
    pub fn version(&self) -> (u8, u8) {
        (self.bytes[6], self.bytes[5])
    }

    /// A number above all its ids.
    pub fn id_bound(&self) -> u32 {
        words(&self.bytes).nth(BOUND_WORD).unwrap_or(0)
    }

    /// A module of the same version with other instructions.
    pub fn rebuilt(&self, instructions: &[Instruction], id_bound: u32) -> Result<Self> {
        let mut all: Vec<_> = words(&self.bytes).take(HEADER_WORDS).collect();
        all[BOUND_WORD] = id_bound;
        for Instruction { opcode, operands } in instructions {
            all.push((1 + operands.len() as u32) << 16 | opcode);
            all.extend(operands);
        }
        Self::new(all.into_iter().flat_map(u32::to_le_bytes).collect())
    }

    /// How many instructions its functions have, but for those that say which line of source they are from.
    pub fn instructions_in_functions(&self) -> usize {
        let ops = self.instructions().map(|instruction| instruction.op());
        ops.skip_while(|&op| op != Some(Op::Function))
            .filter(|op| !matches!(op, Some(Op::Line | Op::NoLine)))
            .count()
    }

    pub fn instructions(&self) -> impl Iterator<Item = Instruction> {
        let mut words = words(&self.bytes).skip(HEADER_WORDS);
        std::iter::from_fn(move || {
            let first = words.next()?;
            let operands = words.by_ref().take((first >> 16) as usize - 1).collect();
            Some(Instruction { opcode: first & 0xffff, operands })
        })
    }
}

pub(super) fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
}

/// The string at the start of some operands.
pub(super) fn string(operands: &[u32]) -> String {
    let bytes = operands.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
}

/// How often each opcode occurs, by number.
pub(super) fn histogram(shaders: &[Shader]) -> BTreeMap<u32, usize> {
    let mut counts = BTreeMap::new();
    for instruction in shaders.iter().flat_map(Shader::instructions) {
        *counts.entry(instruction.opcode).or_default() += 1;
    }
    counts
}

pub(super) fn opcode_name(opcode: u32) -> String {
    Op::from_u32(opcode).map_or_else(|| format!("Op{opcode}"), |op| format!("Op{op:?}"))
}
