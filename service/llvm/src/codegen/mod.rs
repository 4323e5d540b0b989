//! From a state to its object, and on to its size, its contract and its program.

pub(crate) mod assembly;
pub(crate) mod contract;
pub(crate) mod estimate;
mod pieces;
pub(crate) mod profile;
pub(crate) mod programs;
pub(crate) mod reproducer;
pub(crate) mod script;
pub(crate) mod size;

use std::path::Path;

use optgym_proto::{Digest, Result};
use optgym_runtime::process::{Command, Scratch, shell_line};

use crate::engine::back_end::{among_files, assembling_unit};
use crate::engine::cursor::Cursor;
use crate::engine::input::Input;
use crate::engine::{Engine, command};

const LLC_ARGS: [&str; 3] = ["-O2", "-relocation-model=pic", "-filetype=obj"];
/// The starts of flags that leave clang's code the size of `llc`'s, which is the quicker to start.
const SAME_AS_LLC: [&str; 15] = [
    "-D",
    "-U",
    "-I",
    "-i",
    "-W",
    "-g",
    "-x",
    "-std=",
    "-pthread",
    "-fPIC",
    "-fvisibility",
    "-fno-strict-aliasing",
    "-fno-asynchronous-unwind-tables",
    "-fno-unwind-tables",
    "-fmacro-prefix-map=",
];

/// Whether `llc` gives the size that the benchmark's own code generator does.
fn is_like_llc(cursor: &Cursor) -> bool {
    let input = &cursor.input;
    let is_same =
        |flag: &String| !flag.starts_with('-') || SAME_AS_LLC.iter().any(|same| flag.starts_with(same));
    let own = input.bundle.units.iter().filter(|unit| !unit.fixed).flat_map(|unit| &unit.flags);
    let is_like = input.backend.is_none() || input.bundle.target.is_none() && own.into_iter().all(is_same);
    is_like && command::unit(&input.bundle).is_none() && cursor.back_end_options().is_empty()
}

/// The other places where the assembler looks.
fn include_folders(input: &Input) -> Vec<String> {
    let Some(first) = assembling_unit(input) else { return Vec::new() };
    let (root, mut all) = ("../".repeat(first.directory.split_terminator('/').count()), Vec::new());
    for unit in input.bundle.units.iter().filter(|unit| !unit.fixed) {
        let values = unit.flags.iter().zip(unit.flags.iter().skip(1).map(Some).chain([None]));
        let folders =
            values.filter_map(|(flag, next)| match flag.trim_start_matches("-Wa,").strip_prefix("-I")? {
                "" => next.map(String::as_str),
                joined => Some(joined),
            });
        let located =
            |folder| Path::new(".").join(&root).join(&unit.directory).join(folder).display().to_string();
        all.extend([""].into_iter().chain(folders).map(located));
    }
    all
}

/// The stock program that makes the object, and its arguments but for the input and the output.
fn generator(cursor: &Cursor) -> (&'static str, Vec<String>) {
    let (folders, options) =
        (include_folders(&cursor.input).into_iter(), cursor.back_end_options().into_iter());
    match &cursor.input.backend {
        Some(args) if command::unit(&cursor.input.bundle).is_some() => (
            "clang",
            args.iter().cloned().chain(options.flat_map(|option| ["-mllvm".into(), option])).collect(),
        ),
        Some(args) => (
            "clang",
            folders
                .flat_map(|folder| ["-Xclang".into(), format!("-I{folder}")])
                .chain(options.flat_map(|option| ["-mllvm".into(), option]))
                .chain(args.clone())
                .collect(),
        ),
        None => {
            let folders = folders.flat_map(|folder| ["-I".into(), folder]);
            ("llc", LLC_ARGS.map(String::from).into_iter().chain(folders).chain(options).collect())
        }
    }
}

/// The same as a command for a shell.
pub(crate) fn command_line(cursor: &Cursor) -> String {
    let (tool, args) = generator(cursor);
    shell_line([cursor.engine.toolchain().shown(tool)].into_iter().chain(args))
}

/// The object of the current state: the one that is measured, validated and written.
pub(crate) fn object(cursor: &mut Cursor) -> Result<Vec<u8>> {
    if let Some(object) = cursor.given_object() {
        return Ok(object.to_vec());
    }
    cursor.note_compiled();
    cursor.engine.clone().file(cursor.key().then("object"), || {
        let bitcode = cursor.bitcode()?;
        object_of(cursor, &bitcode)
    })
}

/// The same, if it has been made already.
fn known_object(cursor: &Cursor) -> Option<Vec<u8>> {
    cursor.engine.values.get(&cursor.key().then("object"))?.try_into().ok()
}

/// As [`compile`], but cached by the hash of the bitcode, since many lists of actions lead to one module.
fn object_of(cursor: &Cursor, bitcode: &[u8]) -> Result<Vec<u8>> {
    let input = &cursor.input;
    if let Some(object) = cursor.given_object() {
        return Ok(object.to_vec());
    } else if input.backend.is_none() && !input.traits.takes_in_files && is_like_llc(cursor) {
        return llc_object(&cursor.engine, bitcode);
    }
    cursor.engine.file(cursor.key_of_code(bitcode).then("object"), || compile(cursor, bitcode))
}

/// The code generator with no input or output yet, and the folder that it may write in.
pub(crate) fn generator_command(cursor: &Cursor) -> Result<(Scratch, Command)> {
    let (engine, (tool, args)) = (&cursor.engine, generator(cursor));
    among_files(&cursor.input, engine.toolchain().command(tool)?.args(args).timeout(engine.settings.timeout))
}

/// Generates the code of a module that has come from the cursor's benchmark.
fn compile(cursor: &Cursor, bitcode: &[u8]) -> Result<Vec<u8>> {
    let (scratch, command) = generator_command(cursor)?;
    let command = command.args(["-", "-o"]).arg(scratch.path().join("out.o"));
    command.stdin(scratch.write("in.bc", bitcode)?).run()?;
    scratch.read("out.o")
}

/// Compiles bitcode with stock `llc`, where `filetype` is the flag that says what to write. The C API can emit
/// objects too, but its code generator knows nothing of the C library, so it gives other code for calls such as
/// `sqrt` and `memcmp`.
fn llc(engine: &Engine, bitcode: &[u8], filetype: &str) -> Result<Vec<u8>> {
    let scratch = Scratch::new()?;
    let llc = engine.toolchain().command("llc")?.args(&LLC_ARGS[..2]).args([filetype, "-o", "out.o"]);
    llc.stdin(scratch.write("in.bc", bitcode)?).within(&scratch).timeout(engine.settings.timeout).run()?;
    scratch.read("out.o")
}

/// The object from `llc`, cached by the hash of the bitcode, since many action lists lead to one module.
fn llc_object(engine: &Engine, bitcode: &[u8]) -> Result<Vec<u8>> {
    engine.file(Digest::of([b"object", bitcode]), || llc(engine, bitcode, LLC_ARGS[2]))
}
