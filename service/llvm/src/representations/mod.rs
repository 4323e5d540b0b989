//! The observations that represent a module to a model, under CompilerGym's names.
//!
//! Each is a function of a [`Cursor`] with its space beside it, so that any environment on this engine can
//! offer it.

mod bitcode_file;
pub mod counts;
mod cpu;
pub(crate) mod inst2vec;
pub(crate) mod lexer;
pub(crate) mod programl;
mod tokens;

use optgym_proto::{ObservationSpace, Result, Value};

pub(crate) use self::bitcode_file::BitcodeFiles;
use crate::engine::cursor::Cursor;

type Compute = fn(&mut Cursor) -> Result<Value>;

/// All but [`BitcodeFiles`], which has a folder to keep.
pub(crate) fn all() -> Vec<(ObservationSpace, Compute)> {
    vec![
        (counts::inst_count_space(), counts::inst_count),
        (counts::autophase_space(), counts::autophase),
        (counts::inst_count_dict_space(), counts::inst_count_dict),
        (counts::inst_count_norm_space(), counts::inst_count_norm),
        (counts::inst_count_norm_dict_space(), counts::inst_count_norm_dict),
        (counts::autophase_dict_space(), counts::autophase_dict),
        (programl::graph_space(), programl::graph),
        (programl::json_space(), programl::json),
        (programl::text_space(), programl::text),
        (programl::tensors_space(), programl::tensors),
        (programl::vocabulary_space(), programl::vocabulary),
        (lexer::columns_space(), lexer::columns),
        (lexer::tuples_space(), lexer::tuples),
        (inst2vec::text_space(), inst2vec::text),
        (inst2vec::indices_space(), inst2vec::indices),
        (inst2vec::embeddings_space(), inst2vec::embeddings),
        (cpu::info_space(), cpu::info),
    ]
}
