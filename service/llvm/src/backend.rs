//! Generating code as a build's own clang would.
//!
//! Most flags reach the code generator inside the module. A few do not, such as `-fno-pic` and
//! `-ffunction-sections`, and for those `llc` gives another size than the build gets.

use std::path::Path;

use optgym_proto::Result;
use optgym_proto::bundle::{Bundle, Profile, Unit};
use optgym_runtime::process::{Command, Scratch, shell_line};
use optgym_runtime::sources::{self, Language};

use super::cursor::Cursor;
use super::input::Input;
use super::size;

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

/// The unit from whose folder the module's assembly names the files that it takes in.
pub(super) fn assembling_unit(input: &Input) -> Option<&Unit> {
    input.bundle.units.iter().find(|unit| input.traits.takes_in_files && !unit.fixed)
}

/// A scratch folder, and `command` set to run where it finds the files that the module takes in.
pub(super) fn among_files(input: &Input, command: Command) -> Result<(Scratch, Command)> {
    let Some(unit) = assembling_unit(input) else {
        let scratch = Scratch::new()?;
        let command = command.within(&scratch);
        return Ok((scratch, command));
    };
    let scratch = sources::unpack(&input.bundle)?;
    let command = command.within(&scratch).current_dir(sources::directory(&scratch, unit));
    Ok((scratch, command))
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
fn generator(input: &Input) -> (&'static str, Vec<String>) {
    let folders = include_folders(input).into_iter();
    match &input.backend {
        Some(args) => (
            "clang",
            folders
                .flat_map(|folder| ["-Xclang".into(), format!("-I{folder}")])
                .chain(args.clone())
                .collect(),
        ),
        None => {
            let folders = folders.flat_map(|folder| ["-I".into(), folder]);
            ("llc", size::LLC_ARGS.map(String::from).into_iter().chain(folders).collect())
        }
    }
}

/// The same as a command for a shell.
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
    let (engine, (tool, args)) = (&cursor.engine, generator(&cursor.input));
    let (scratch, command) = among_files(&cursor.input, engine.toolchain().command(tool)?.args(args))?;
    let command = command.args(["-", "-o"]).arg(scratch.path().join("out.o"));
    command.stdin(scratch.write("in.bc", bitcode)?).timeout(engine.settings.timeout).run()?;
    scratch.read("out.o")
}
