//! ProGraML (Cummins et al., 2021): the module as a graph of control, data and calls.

mod node_link;
mod printed;
mod vocabulary;

use ndarray::Array2;
use optgym_proto::{ObservationSpace, Opaque, Range, Result, Sequence, Space, Value};

use self::vocabulary::Vocabulary;
use super::Cursor;
use crate::ir::graph::{Edge, Graph, Node};
use crate::worker::protocol::WorkerRequest;

const GRAPH_FORMAT: &str = "json://networkx/MultiDiGraph";
const JSON_FORMAT: &str = "json://";

pub(crate) fn graph_space() -> ObservationSpace {
    node_link_space("Programl", GRAPH_FORMAT)
}

pub(crate) fn graph(cursor: &mut Cursor) -> Result<Value> {
    node_link(cursor, GRAPH_FORMAT)
}

pub(crate) fn json_space() -> ObservationSpace {
    node_link_space("ProgramlJson", JSON_FORMAT)
}

pub(crate) fn json(cursor: &mut Cursor) -> Result<Value> {
    node_link(cursor, JSON_FORMAT)
}

pub(crate) fn text_space() -> ObservationSpace {
    ObservationSpace::new("ProgramlText", Space::TEXT, node_link::EMPTY)
}

/// The JSON, for a client to keep as text. Python takes longer to parse it than this takes to write it.
pub(crate) fn text(cursor: &mut Cursor) -> Result<Value> {
    Ok(String::from_utf8(written(cursor)?).expect("JSON is UTF-8").into())
}

fn node_link_space(name: &str, format: &str) -> ObservationSpace {
    ObservationSpace::new(name, Space::Opaque(format.into()), Opaque::new(format, node_link::EMPTY))
}

fn node_link(cursor: &mut Cursor, format: &str) -> Result<Value> {
    Ok(Opaque::new(format, written(cursor)?).into())
}

fn written(cursor: &mut Cursor) -> Result<Vec<u8>> {
    let (graph, listing) = cursor.ask(WorkerRequest::GraphWithListing)?;
    node_link::write(&graph, &listing)
}

pub(crate) fn tensors_space() -> ObservationSpace {
    let column = |element| Space::IntSequence(Sequence { length: Range::at_least(0), element });
    let (kinds, any) = (Range::new(0, 2), Range::at_least(0));
    let spaces = [
        ("node_type", column(kinds)),
        ("node_text", column(Range::new(0, Vocabulary::get().words.len() as i64 - 1))),
        ("node_function", column(any)),
        ("node_block", column(any)),
        ("edge_index", Space::IntSequence(Sequence { length: Range::new(2, 2), element: any })),
        ("edge_flow", column(kinds)),
        ("edge_position", column(any)),
    ];
    let space = Space::Dict(spaces.into_iter().map(|(key, space)| (key.to_owned(), space)).collect());
    ObservationSpace::new("ProgramlTensors", space, tensors_of(&Graph::default()))
}

pub(crate) fn tensors(cursor: &mut Cursor) -> Result<Value> {
    Ok(tensors_of(&cursor.ask(WorkerRequest::Graph)?))
}

fn tensors_of(Graph { nodes, edges, types }: &Graph) -> Value {
    fn column<T>(items: &[T], field: impl Fn(&T) -> u32) -> Value {
        items.iter().map(|item| i64::from(field(item))).collect::<Vec<_>>().into()
    }
    let word_of = Vocabulary::get().encoder(types);
    let ends = edges.iter().map(|edge| edge.source).chain(edges.iter().map(|edge| edge.target));
    let edge_index = Array2::from_shape_vec((2, edges.len()), ends.map(i64::from).collect());
    Value::dict([
        ("node_type", column(nodes, |node: &Node| node.subject.node_type())),
        ("node_text", column(nodes, |node| word_of(node.subject))),
        ("node_function", column(nodes, |node| node.function)),
        ("node_block", column(nodes, |node| node.block)),
        ("edge_index", edge_index.expect("each edge has two ends").into_dyn().into()),
        ("edge_flow", column(edges, |edge: &Edge| edge.flow as u32)),
        ("edge_position", column(edges, |edge| edge.position)),
    ])
}

pub(crate) fn vocabulary_space() -> ObservationSpace {
    let words = Vocabulary::get().words.clone();
    let len = words.len() as i64;
    ObservationSpace::new("ProgramlVocabulary", Space::StringSequence(Range::new(len, len)), words)
}

/// What each number in `node_text` stands for.
pub(crate) fn vocabulary(_: &mut Cursor) -> Result<Value> {
    Ok(Vocabulary::get().words.clone().into())
}
