//! The text size of objects, and of their functions.

use std::collections::{BTreeMap, BTreeSet};

use object::{Endian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind};
use optgym_proto::{Error, ErrorKind, Result, Value};
use optgym_runtime::execution::elf_text_size;
use optgym_runtime::process::Scratch;
use wasmparser::{Parser, Payload};

use super::pieces;
use crate::engine::Engine;
use crate::engine::cursor::Cursor;
use crate::toolchain::Toolchain;

pub(crate) const QUICK: &str = "ObjectTextSizeQuick";

pub(crate) fn object_text_size(cursor: &mut Cursor) -> Result<Value> {
    cursor.cached("object text size", |cursor| {
        text_size(&cursor.engine.clone(), &super::object(cursor)?).map(Value::from)
    })
}

/// The same figure, for which only the functions that have changed are compiled.
pub(crate) fn quick_text_size(cursor: &mut Cursor) -> Result<Value> {
    cursor.cached("quick text size", |cursor| {
        text_size(&cursor.engine.clone(), &pieces::object(cursor)?).map(Value::from)
    })
}

/// The bytes of each function's code, unwind table and, roughly, jump tables. Its other constants are not counted.
pub(crate) fn function_sizes(cursor: &mut Cursor) -> Result<Vec<(String, i64)>> {
    // The code generator adds functions of its own, at which no action can be aimed.
    let (file, own) = (pieces::object(cursor)?, BTreeSet::from_iter(cursor.functions()?));
    let Ok(file) = ::object::File::parse(&*file) else { return Ok(Vec::new()) };
    let mut functions = BTreeMap::new();
    for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition())
    {
        if let (Some(section), Ok(name)) = (symbol.section_index(), symbol.name()) {
            functions.insert((section.0, symbol.address()), (name, symbol.size() as i64));
        }
    }
    for section in file.sections() {
        let (name, data) = (section.name().unwrap_or_default(), section.data().unwrap_or_default());
        let word = |at: u64| {
            let bytes = data.get(at as usize..)?.first_chunk()?;
            Some(i64::from(file.endianness().read_i32(*bytes)))
        };
        for (at, relocation) in
            section.relocations().filter(|_| name == ".eh_frame" || name.starts_with(".rodata"))
        {
            let mut charge = || {
                let RelocationTarget::Symbol(target) = relocation.target() else { return None };
                let target = file.symbol_by_index(target).ok()?;
                let addend = if relocation.has_implicit_addend() { word(at)? } else { relocation.addend() };
                let (code, address) =
                    (target.section_index()?.0, target.address().checked_add_signed(addend)?);
                let (_, (_, size)) = functions.range_mut((code, 0)..=(code, address)).next_back()?;
                // An unwind entry has its length two words before the address of its function.
                *size += if name == ".eh_frame" {
                    4 + word(at.checked_sub(8)?)?
                } else {
                    (relocation.size() / 8).into()
                };
                Some(())
            };
            charge();
        }
    }
    Ok(functions
        .into_values()
        .filter(|(name, _)| own.contains(*name))
        .map(|(name, size)| (name.into(), size))
        .collect())
}

/// The `text` column of `llvm-size`, which takes in read-only data and unwind tables.
pub(crate) fn text_size(engine: &Engine, file: &[u8]) -> Result<i64> {
    text_size_with(engine.toolchain(), file)
}

fn wasm_code_size(file: &[u8]) -> Option<i64> {
    Parser::new(0).parse_all(file).map_while(Result::ok).find_map(|payload| match payload {
        Payload::CodeSectionStart { range, .. } => Some(range.len() as i64),
        _ => None,
    })
}

pub(crate) fn text_size_with(toolchain: &Toolchain, file: &[u8]) -> Result<i64> {
    if let Some(size) = elf_text_size(file).or_else(|| wasm_code_size(file)) {
        return Ok(size);
    }
    let scratch = Scratch::new()?;
    let size = toolchain.command("llvm-size")?.arg("--format=berkeley").arg(scratch.write("in.o", file)?);
    let table = String::from_utf8_lossy(&size.within(&scratch).run()?.stdout).into_owned();
    let text = table.lines().nth(1).and_then(|row| row.split_whitespace().next()?.parse().ok());
    text.ok_or_else(|| {
        Error::new(ErrorKind::CommandFailed, format!("llvm-size printed no size: {table:.200}"))
    })
}
