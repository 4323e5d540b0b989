//! A graph as NetworkX's node-link JSON. It is ten times the size of the IR, so it is written straight into
//! one buffer.

use optgym_proto::{Error, ErrorKind, Result};
use serde_json::json;

use super::printed::{Printed, name_and_opcode};
use super::vocabulary::{DECLARATION, EXTERNAL, Vocabulary, type_text};
use crate::ir::graph::{Graph, Listing, Node, Spelling, Subject};

pub(super) const EMPTY: &str = r#"{"directed":true,"graph":{},"links":[],"multigraph":true,"nodes":[]}"#;

pub(super) fn write(graph: &Graph, listing: &Listing) -> Result<Vec<u8>> {
    let ir = str::from_utf8(&listing.ir).map_or_else(|_| String::from_utf8_lossy(&listing.ir), Into::into);
    let printed = Printed::cut(&ir);
    let instructions =
        graph.nodes.iter().filter(|node| matches!(node.subject, Subject::Instruction(_))).count();
    if printed.instructions.len() != instructions {
        let message = format!("LLVM printed {} of {instructions} instructions", printed.instructions.len());
        return Err(Error::new(ErrorKind::Internal, message));
    }

    let mut out = Writer(Vec::with_capacity(ir.len() + 112 * graph.nodes.len() + 72 * graph.edges.len()));
    let functions: Vec<_> =
        listing.functions.iter().map(|name| json!({ "module": 0, "name": name })).collect();
    let features =
        json!({ "llvm_data_layout": [listing.data_layout], "llvm_target_triple": [listing.triple] });
    let header = json!({ "function": functions, "module": [{ "features": features, "name": "-" }] });
    out.raw(r#"{"directed":true,"graph":"#).raw(&header.to_string()).raw(r#","links":["#);
    for edge in &graph.edges {
        out.raw(r#"{"flow":"#).number(edge.flow as u32).raw(r#","key":0,"position":"#).number(edge.position);
        out.raw(r#","source":"#).number(edge.source).raw(r#","target":"#).number(edge.target).raw("},");
    }
    out.end_list().raw(r#","multigraph":true,"nodes":["#);
    let mut texts = Texts { graph, listing, printed, next_instruction: 0, joined: String::new() };
    for (node, id) in graph.nodes.iter().zip(0_u32..) {
        let Node { subject, function, block } = *node;
        out.raw(r#"{"block":"#).number(block).raw(r#","function":"#).number(function);
        out.raw(r#","id":"#).number(id).raw(r#","type":"#).number(subject.node_type());
        texts.write(subject, &mut out);
        out.raw("},");
    }
    out.end_list().raw("}");
    Ok(out.0)
}

struct Texts<'a> {
    graph: &'a Graph,
    listing: &'a Listing,
    printed: Printed<'a>,
    next_instruction: usize,
    joined: String,
}

impl Texts<'_> {
    /// Writes the `text` and `features` of the next node.
    fn write(&mut self, subject: Subject, out: &mut Writer) {
        let Self { graph, listing, printed, next_instruction, joined } = self;
        let (mut weights, type_of) = (None, |ty: u32| graph.types[ty as usize].as_str());
        joined.clear();
        let (text, full_text) = match subject {
            Subject::External => {
                out.raw(r#","text":"#).string(EXTERNAL);
                return;
            }
            Subject::Declaration => (DECLARATION, ""),
            Subject::Instruction(opcode) => {
                let line = printed.instructions[*next_instruction];
                *next_instruction += 1;
                weights = printed.branch_weights(line);
                (Vocabulary::get().opcode(opcode).unwrap_or_else(|| name_and_opcode(line).1), line)
            }
            Subject::Result { ty, producer } => {
                let text = type_text(type_of(ty));
                joined.extend([text, " ", name_and_opcode(printed.instructions[producer as usize]).0]);
                (text, joined.as_str())
            }
            Subject::Argument { ty, index } => {
                joined.extend([type_of(ty), " %", &index.to_string()]);
                (type_text(type_of(ty)), joined.as_str())
            }
            Subject::Constant { ty, index } => match &listing.constants[index as usize] {
                Spelling::Global(at) => (type_text(type_of(ty)), printed.globals[*at as usize]),
                Spelling::Printed(constant) => (type_text(type_of(ty)), constant.as_str()),
            },
        };
        out.raw(r#","text":"#).string(text).raw(r#","features":{"full_text":["#).string(full_text).raw("]");
        if let Some(weights) = weights {
            if let [taken, not_taken] = weights[..] {
                out.raw(r#","llvm_profile_true_weight":["#).number(taken);
                out.raw(r#"],"llvm_profile_false_weight":["#).number(not_taken).raw("]");
            }
            out.raw(r#","llvm_profile_total_weight":["#).number(weights.iter().sum::<u64>()).raw("]");
        }
        out.raw("}");
    }
}

struct Writer(Vec<u8>);

impl Writer {
    #[inline]
    fn raw(&mut self, json: &str) -> &mut Self {
        self.0.extend_from_slice(json.as_bytes());
        self
    }

    #[inline]
    fn number(&mut self, number: impl Into<u64>) -> &mut Self {
        serde_json::to_writer(&mut self.0, &number.into()).expect("a Vec takes every write");
        self
    }

    fn string(&mut self, text: &str) -> &mut Self {
        serde_json::to_writer(&mut self.0, text).expect("a Vec takes every write");
        self
    }

    /// Closes a list in which a comma follows each item.
    fn end_list(&mut self) -> &mut Self {
        self.0.pop_if(|last| *last == b',');
        self.raw("]")
    }
}
