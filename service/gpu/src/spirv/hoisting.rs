//! The one miscompile that is looked for without a run.
//!
//! An old `spirv-opt` moves a load out of a loop whatever the loop stores. What is left is often far smaller, so a
//! size search is sure to find it, and in a shader that cannot be run nothing else would stop it.

use std::collections::{HashMap, HashSet};

use optgym_proto::Result;
use spirv::Op;

use super::binary::Shader;
use super::session::Session;

const PASS: &str = "--loop-invariant-code-motion";

/// How the episode has moved a load of memory that its shader writes, if it has. A sound `spirv-opt` never does.
pub(super) fn find(Session { spirv, input, log, .. }: &Session) -> Result<Option<String>> {
    let mut shaders = input.shaders.clone();
    let end = log.iter().rposition(|(flag, _)| flag == PASS).map_or(0, |last| last + 1);
    for (flag, at) in &log[..end] {
        let tuned = spirv.optimise(input, &shaders[*at], flag)?;
        if flag == PASS && blocks_of_loads(&shaders[*at]) != blocks_of_loads(&tuned) {
            let name = &input.names[*at];
            return Ok(Some(format!("{PASS} took a load of memory that {name} writes out of a loop")));
        }
        shaders[*at] = tuned;
    }
    Ok(None)
}

/// The label of the block that holds each load from a variable that is written.
fn blocks_of_loads(shader: &Shader) -> HashMap<u32, u32> {
    let (mut variables, mut written, mut loads, mut block) = (HashMap::new(), HashSet::new(), Vec::new(), 0);
    for instruction in shader.instructions() {
        let variable = |pointer: &u32| *variables.get(pointer).unwrap_or(pointer);
        match (instruction.op(), &instruction.operands[..]) {
            (Some(Op::Label), &[label]) => block = label,
            (Some(Op::AccessChain | Op::InBoundsAccessChain), [_, id, base, ..]) => {
                variables.insert(*id, variable(base));
            }
            (Some(Op::Load), [_, id, pointer, ..]) => loads.push((*id, variable(pointer), block)),
            (Some(Op::Store | Op::CopyMemory | Op::AtomicStore), [pointer, ..]) => {
                written.insert(variable(pointer));
            }
            (Some(Op::FunctionCall), [_, _, _, arguments @ ..]) => {
                written.extend(arguments.iter().map(variable))
            }
            (_, [_, _, pointer, ..]) if CHANGING_ATOMICS.contains(&instruction.opcode) => {
                written.insert(variable(pointer));
            }
            _ => {}
        }
    }
    loads
        .into_iter()
        .filter(|(_, variable, _)| written.contains(variable))
        .map(|(id, _, at)| (id, at))
        .collect()
}

const CHANGING_ATOMICS: std::ops::RangeInclusive<u32> = Op::AtomicExchange as u32..=Op::AtomicXor as u32;
