//! inst2vec (Ben-Nun, Jakobovits and Hoefler, 2018): the module as a sequence of embedded statements.

mod data;
mod pickle;
pub(crate) mod statements;
mod structs;

use ndarray::Array2;
use optgym_proto::{ObservationSpace, Range, Result, Sequence, Space, Value};

pub(crate) use self::data::check;
use self::data::{Data, UNKNOWN, WIDTH};
use super::Cursor;

pub(crate) fn text_space() -> ObservationSpace {
    let space = Space::StringSequence(Range::at_least(0));
    ObservationSpace::new("Inst2vecPreprocessedText", space, Vec::<String>::new())
}

pub(crate) fn text(cursor: &mut Cursor) -> Result<Value> {
    Ok(statements::map(&cursor.ir()?, str::to_owned).into())
}

pub(crate) fn indices_space() -> ObservationSpace {
    let unknown = i64::from(UNKNOWN);
    let space = Space::IntSequence(Sequence { length: Range::at_least(0), element: Range::new(0, unknown) });
    ObservationSpace::new("Inst2vecEmbeddingIndices", space, vec![unknown])
}

pub(crate) fn indices(cursor: &mut Cursor) -> Result<Value> {
    let data = Data::get()?;
    Ok(statements::map(&cursor.ir()?, |statement| i64::from(data.index(statement))).into())
}

/// The default is zeros, since describing the space must not install anything.
pub(crate) fn embeddings_space() -> ObservationSpace {
    let default = Array2::<f32>::zeros((1, WIDTH)).into_dyn();
    ObservationSpace::new("Inst2vec", Space::FloatSequence(Sequence::ANY), default)
}

pub(crate) fn embeddings(cursor: &mut Cursor) -> Result<Value> {
    let data = Data::get()?;
    let rows = statements::map(&cursor.ir()?, |statement| data.embedding(data.index(statement)));
    let matrix = Array2::from_shape_vec((rows.len(), WIDTH), rows.concat());
    Ok(matrix.expect("each row has the width").into_dyn().into())
}
