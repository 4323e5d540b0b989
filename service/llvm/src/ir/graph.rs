//! A module's ProGraML graph, in the compact form in which it leaves the worker.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::features::Opcode;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// The types that nodes refer to, as LLVM prints them.
    pub types: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Node {
    pub subject: Subject,
    pub function: u32,
    pub block: u32,
}

/// What a node stands for. Each `ty` is a position in [`Graph::types`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Subject {
    External,
    Declaration,
    Instruction(Opcode),
    /// One use of the result of the module's `producer`th instruction.
    Result {
        ty: u32,
        producer: u32,
    },
    Argument {
        ty: u32,
        index: u32,
    },
    /// `index` is a position in [`Listing::constants`].
    Constant {
        ty: u32,
        index: u32,
    },
}

impl Subject {
    /// ProGraML's number for the kind of node.
    pub fn node_type(self) -> u32 {
        match self {
            Subject::External | Subject::Declaration | Subject::Instruction(_) => 0,
            Subject::Result { .. } | Subject::Argument { .. } => 1,
            Subject::Constant { .. } => 2,
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Edge {
    pub source: u32,
    pub target: u32,
    pub flow: Flow,
    pub position: u32,
}

/// In the order of ProGraML's numbers.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Flow {
    Control,
    Data,
    Call,
}

/// The text that goes with a graph. LLVM numbers a whole function to print one instruction, and a whole module
/// to print one global, so those are cut from `ir` instead.
#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    pub ir: ByteBuf,
    pub data_layout: String,
    pub triple: String,
    pub functions: Vec<String>,
    pub constants: Vec<Spelling>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Spelling {
    /// A position among the module's variables and aliases.
    Global(u32),
    Printed(String),
}
