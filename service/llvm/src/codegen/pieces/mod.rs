//! An object put together from the assembly of each function, so that only those that changed are compiled.
//!
//! The sizes of functions do not add up to the object's, since a jump from one to another is as short as their
//! distance allows. So it is assembly that is cached, and the whole is assembled again.

mod assembly;
mod keys;

use optgym_proto::{Digest, ErrorKind, Result};
use optgym_runtime::process::Scratch;

use self::keys::Outline;
use crate::engine::Engine;
use crate::engine::cursor::Cursor;
use crate::worker::protocol::{Keep, WorkerRequest};

/// Under this many instructions, starting the assembler costs what leaving out functions saves.
const WORTH_CUTTING: usize = 1500;

/// An object with the text of the current state's. It is for measuring: its data may differ.
pub(super) fn object(cursor: &mut Cursor) -> Result<Vec<u8>> {
    cursor.note_compiled();
    if cursor.given_object().is_some() {
        return super::object(cursor);
    } else if cursor.input.traits.has_debug_information && cursor.engine.toolchain().library.is_some() {
        return without_debug_information(cursor);
    } else if !applies(cursor) {
        return whole(cursor);
    } else if let Some(object) = super::known_object(cursor) {
        return Ok(object);
    }
    let engine = cursor.engine.clone();
    engine.file(cursor.key().then("object from pieces"), || match from_pieces(cursor) {
        // If the fault is the module's, `llc` will find it again.
        Err(error) if matches!(error.kind(), ErrorKind::CommandFailed | ErrorKind::ToolMissing) => {
            tracing::debug!(%error, "compiling the whole module instead of its pieces");
            whole(cursor)
        }
        object => object?.map_or_else(|| whole(cursor), Ok),
    })
}

fn whole(cursor: &mut Cursor) -> Result<Vec<u8>> {
    if cursor.input.backend.is_none() {
        return super::object(cursor);
    }
    let bitcode = cursor.bitcode()?;
    compile(cursor, &bitcode)
}

/// Debug information is not meant to change the code, and writing it can take as long.
fn without_debug_information(cursor: &mut Cursor) -> Result<Vec<u8>> {
    cursor.engine.clone().file(cursor.key().then("object without debug information"), || {
        let bitcode = cursor.ask(WorkerRequest::Stripped)?;
        compile(cursor, &bitcode)
    })
}

fn compile(cursor: &Cursor, bitcode: &[u8]) -> Result<Vec<u8>> {
    match super::is_like_llc(cursor) && !cursor.input.traits.takes_in_files {
        true => super::llc_object(&cursor.engine, bitcode),
        false => super::object_of(cursor, bitcode),
    }
}

/// On other targets, the code generator outlines across functions and merges their globals.
fn applies(cursor: &Cursor) -> bool {
    let (triple, settings) = (&cursor.input.triple, &cursor.engine.settings);
    settings.emits_pieces
        && settings.cache_size > 0
        && triple.starts_with("x86_64-")
        && triple.contains("-linux")
        && super::is_like_llc(cursor)
        && !cursor.input.traits.takes_in_files
        && cursor.summary().features.instructions() >= WORTH_CUTTING
}

/// `None` for a module that cannot be cut up.
fn from_pieces(cursor: &mut Cursor) -> Result<Option<Vec<u8>>> {
    let (engine, ir) = (cursor.engine.clone(), cursor.ask(WorkerRequest::UnverifiedIr)?);
    // Many lists of actions lead to one module.
    let module = Digest::of([b"object from pieces", &ir[..]]);
    if let Some(known) = engine.values.get(&module) {
        return known.try_into().map(Some);
    }
    let Some(outline) = str::from_utf8(&ir).ok().and_then(Outline::of) else { return Ok(None) };
    let cached = |key| engine.values.get(key).and_then(|piece| String::try_from(piece).ok());
    let pieces: Vec<_> = outline.functions.iter().map(|function| cached(&function.key)).collect();
    let plan = outline.plan(|at| pieces[at].is_none());

    let bitcode = cursor.ask_a_copy(|reply| WorkerRequest::Abridge(plan.clone(), reply))?;
    let listing = String::from_utf8_lossy(&super::llc(&engine, &bitcode, "-filetype=asm")?).into_owned();
    let (fresh, data) = assembly::cut(&listing);
    if fresh.len() != plan.iter().filter(|&&keep| keep != Keep::Name).count() {
        return Ok(None);
    }
    let (mut fresh, mut whole) = (fresh.iter(), String::new());
    for ((function, piece), keep) in outline.functions.iter().zip(pieces).zip(plan) {
        match (piece, (keep != Keep::Name).then(|| fresh.next()).flatten()) {
            (Some(piece), _) => whole.push_str(&piece),
            (None, Some(part)) => {
                // As it is, since a table in the data may point to its labels.
                part.write(&mut whole);
                let piece = part.portable(function.name, &function.key.to_string()[..12]);
                engine.values.insert(function.key, piece.as_str().into(), piece.len());
            }
            (None, None) => unreachable!("every function without a piece was compiled"),
        }
    }
    data.write(&mut whole);
    let object = assemble(&engine, &cursor.input.triple, &whole)?;
    engine.values.insert(module, object.clone().into(), object.len());
    Ok(Some(object))
}

fn assemble(engine: &Engine, triple: &str, assembly: &str) -> Result<Vec<u8>> {
    let scratch = Scratch::new()?;
    let assembler = engine.toolchain().command("llvm-mc")?.arg(format!("-triple={triple}"));
    let assembler = assembler.args(["-filetype=obj", "-position-independent", "-o", "out.o"]);
    assembler
        .stdin(scratch.write("in.s", assembly)?)
        .within(&scratch)
        .timeout(engine.settings.timeout)
        .run()?;
    scratch.read("out.o")
}
