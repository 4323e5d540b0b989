//! Object files and their text size.

use optgym_proto::{Digest, Error, ErrorKind, Result, Value};

use super::cursor::Cursor;
use super::engine::Engine;
use crate::execution::elf_text_size;
use crate::process::Scratch;

pub(super) const LLC_ARGS: [&str; 3] = ["-O2", "-relocation-model=pic", "-filetype=obj"];

/// Compiles bitcode with stock `llc`. The C API can emit objects too, but its code generator knows nothing of
/// the C library, so it gives other code for calls such as `sqrt` and `memcmp`.
pub(super) fn compile(engine: &Engine, bitcode: &[u8]) -> Result<Vec<u8>> {
    let scratch = Scratch::new()?;
    let llc = engine.toolchain().command("llc")?.args(LLC_ARGS).args(["-o", "out.o"]);
    llc.stdin(scratch.write("in.bc", bitcode)?).within(&scratch).timeout(engine.settings.timeout).run()?;
    scratch.read("out.o")
}

/// As [`compile`], but cached by the hash of the bitcode, since many action lists lead to one module.
pub(crate) fn object(engine: &Engine, bitcode: &[u8]) -> Result<Vec<u8>> {
    let object = engine.values.get_or_try(Digest::of([b"object", bitcode]), || {
        compile(engine, bitcode).map(|object| (object.clone().into(), object.len()))
    });
    object?.try_into()
}

pub(super) fn object_text_size(cursor: &mut Cursor) -> Result<Value> {
    cursor.cached("object text size", |cursor| {
        let (bitcode, engine) = (cursor.bitcode()?, &cursor.engine);
        text_size(engine, &object(engine, &bitcode)?).map(Value::from)
    })
}

/// The `text` column of `llvm-size`, which takes in read-only data and unwind tables.
pub(super) fn text_size(engine: &Engine, file: &[u8]) -> Result<i64> {
    if let Some(size) = elf_text_size(file) {
        return Ok(size);
    }
    let scratch = Scratch::new()?;
    let size =
        engine.toolchain().command("llvm-size")?.arg("--format=berkeley").arg(scratch.write("in.o", file)?);
    let table = String::from_utf8_lossy(&size.within(&scratch).run()?.stdout).into_owned();
    let text = table.lines().nth(1).and_then(|row| row.split_whitespace().next()?.parse().ok());
    text.ok_or_else(|| {
        Error::new(ErrorKind::CommandFailed, format!("llvm-size printed no size: {table:.200}"))
    })
}
