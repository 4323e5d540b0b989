//! Generating code as a build's own clang would.
//!
//! Most flags reach the code generator inside the module. A few do not, such as `-fno-pic` and
//! `-ffunction-sections`, and for those `llc` gives another size than the build gets.

use std::path::Path;

use optgym_proto::Result;
use optgym_proto::bundle::{Bundle, Profile};

use super::cursor::Cursor;
use super::input::Input;
use super::size;
use crate::process::{Scratch, shell_line};
use crate::sources::{self, Language};

/// What makes the object that is measured and written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Codegen {
    #[default]
    Llc,
    /// clang, with the benchmark's own flags.
    Build,
}

impl Codegen {
    pub const CHOICES: [(&str, Codegen); 2] = [("llc", Codegen::Llc), ("build", Codegen::Build)];
}

/// The starts of flags that leave clang's code the size of `llc`'s, which is the quicker to start.
const SAME_AS_LLC: [&str; 13] = [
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
    "-fmacro-prefix-map=",
];

pub(super) fn level(profile: Profile) -> &'static str {
    if profile == Profile::Speed { "-O2" } else { "-Oz" }
}

/// After a source's own flags, these have clang generate code for the bitcode file that follows, as it is.
pub(super) const CODEGEN_ARGS: [&str; 7] =
    ["-w", "-Qunused-arguments", "-Xclang", "-disable-llvm-passes", "-c", "-x", "ir"];

/// The arguments with which clang generates the code of a benchmark, if that is for clang to do.
pub(super) fn arguments(codegen: Codegen, bundle: &Bundle, languages: &[Language]) -> Option<Vec<String>> {
    let mut tuned = bundle.units.iter().zip(languages).filter(|(unit, _)| !unit.fixed);
    let (Some((unit, Language::C | Language::Cxx)), None, Codegen::Build) =
        (tuned.next(), tuned.next(), codegen)
    else {
        return None;
    };
    let mut args = unit.flags.clone();
    args.extend(bundle.target.iter().map(|target| format!("--target={target}")));
    Some(
        args.into_iter()
            .chain([level(bundle.profile)].into_iter().chain(CODEGEN_ARGS).map(String::from))
            .collect(),
    )
}

/// Whether `llc` gives the size that the benchmark's own code generator does.
pub(super) fn is_like_llc(input: &Input) -> bool {
    let is_same =
        |flag: &String| !flag.starts_with('-') || SAME_AS_LLC.iter().any(|same| flag.starts_with(same));
    let own = input.bundle.units.iter().filter(|unit| !unit.fixed).flat_map(|unit| &unit.flags);
    input.backend.is_none() || input.bundle.target.is_none() && own.into_iter().all(is_same)
}

/// Where the assembler looks for a file that the module takes in, from the bundle's root.
fn include_flags(input: &Input) -> Vec<String> {
    let mut flags = Vec::new();
    for unit in input.bundle.units.iter().filter(|unit| input.traits.takes_in_files && !unit.fixed) {
        let values = unit.flags.iter().zip(unit.flags.iter().skip(1).map(Some).chain([None]));
        let folders = values.filter_map(|(flag, next)| match flag.strip_prefix("-I")? {
            "" => next.map(String::as_str),
            joined => Some(joined),
        });
        let from_root = |folder| format!("-I{}", Path::new(".").join(&unit.directory).join(folder).display());
        flags.extend([""].into_iter().chain(folders).map(from_root));
    }
    flags
}

/// The stock program that makes the object, and its arguments but for the input and the output.
fn generator(input: &Input) -> (&'static str, Vec<String>) {
    match &input.backend {
        Some(args) => ("clang", [include_flags(input), args.clone()].concat()),
        None => ("llc", [size::LLC_ARGS.map(String::from).to_vec(), include_flags(input)].concat()),
    }
}

/// The same as a command for the bundle's root.
pub(super) fn command_line(cursor: &Cursor) -> String {
    let (tool, args) = generator(&cursor.input);
    shell_line([cursor.engine.toolchain().shown(tool)].into_iter().chain(args))
}

/// The object of the current state: the one that is measured, validated and written.
pub(crate) fn object(cursor: &mut Cursor) -> Result<Vec<u8>> {
    let bitcode = cursor.bitcode()?;
    object_of(cursor, &bitcode)
}

/// As [`compile`], but cached by the hash of the bitcode, since many lists of actions lead to one module.
pub(super) fn object_of(cursor: &Cursor, bitcode: &[u8]) -> Result<Vec<u8>> {
    let input = &cursor.input;
    if input.backend.is_none() && !input.traits.takes_in_files {
        return size::object(&cursor.engine, bitcode);
    }
    cursor.engine.file(input.key.then("object").then(bitcode), || compile(cursor, bitcode))
}

/// Generates the code of a module that has come from the cursor's benchmark.
pub(super) fn compile(cursor: &Cursor, bitcode: &[u8]) -> Result<Vec<u8>> {
    let (engine, input, (tool, args)) = (&cursor.engine, &cursor.input, generator(&cursor.input));
    let scratch = if input.traits.takes_in_files { sources::unpack(&input.bundle)? } else { Scratch::new()? };
    let command =
        engine.toolchain().command(tool)?.args(args).arg("-").stdin(scratch.write("in.bc", bitcode)?);
    let mut command = command.arg("-o").arg(scratch.path().join("out.o")).within(&scratch);
    if input.traits.takes_in_files {
        command = command.current_dir(scratch.path().join("src"));
    }
    command.timeout(engine.settings.timeout).run()?;
    scratch.read("out.o")
}
