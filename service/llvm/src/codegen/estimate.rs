//! Objects from the code generator in the worker, which spares starting `llc`. It is set up much as `llc` is, but knows
//! nothing of the C library, so a call such as `sqrt` or `memcmp` can get other code.

use std::borrow::Cow;

use optgym_proto::{Digest, Result, Value};
use serde_bytes::Bytes;

use super::contract::undefined_symbols;
use super::size::text_size;
use crate::engine::back_end::Codegen;
use crate::engine::cursor::Cursor;
use crate::worker::protocol::{Machine, WorkerRequest};

pub(crate) const SIZE: &str = "ObjectTextSizeEstimate";
pub(crate) const SYMBOLS: &str = "UndefinedSymbolsEstimate";

fn object(cursor: &mut Cursor, codegen: Codegen) -> Result<Vec<u8>> {
    let is_position_independent = codegen == Codegen::Llc || !cursor.input.traits.is_position_dependent;
    let machine = Machine { is_position_independent, ..Machine::default() };
    let bitcode = cursor.ask(WorkerRequest::Stripped)?;
    // Many lists of actions lead to one module.
    let key = Digest::of([SIZE.as_bytes(), &[is_position_independent.into()], &bitcode]);
    cursor.engine.clone().file(key, || {
        let request =
            |reply| WorkerRequest::Estimate(Cow::Borrowed(Bytes::new(&bitcode)), machine.clone(), reply);
        Ok(cursor.ask(request)?.into_vec())
    })
}

pub(crate) fn size(cursor: &mut Cursor, codegen: Codegen) -> Result<Value> {
    cursor
        .cached(SIZE, |cursor| text_size(&cursor.engine.clone(), &object(cursor, codegen)?).map(Value::from))
}

pub(crate) fn symbols(cursor: &mut Cursor, codegen: Codegen) -> Result<Vec<String>> {
    undefined_symbols(cursor.engine.clone().toolchain(), &object(cursor, codegen)?)
}
