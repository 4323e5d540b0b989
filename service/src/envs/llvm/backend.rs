//! Generating code as a build's own clang would.
//!
//! Most flags reach the code generator inside the module. A few do not, such as `-fno-pic` and
//! `-ffunction-sections`, and for those `llc` gives another size than the build gets.

use optgym_proto::bundle::{Bundle, Profile};
use optgym_proto::{Digest, Result};

use super::cursor::Cursor;
use super::size;
use crate::process::{Scratch, shell_line};
use crate::sources::Language;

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

/// The starts of flags that leave clang's code the same as `llc`'s, which is the quicker to start.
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

/// The arguments with which clang generates the code of a benchmark, unless `llc` will do.
pub(super) fn arguments(codegen: Codegen, bundle: &Bundle, languages: &[Language]) -> Option<Vec<String>> {
    let mut tuned = bundle.units.iter().zip(languages).filter(|(unit, _)| !unit.fixed);
    let (Some((unit, Language::C | Language::Cxx)), None, Codegen::Build) =
        (tuned.next(), tuned.next(), codegen)
    else {
        return None;
    };
    let mut args = unit.flags.clone();
    args.extend(bundle.target.iter().map(|target| format!("--target={target}")));
    let differs = |flag: &String| flag.starts_with('-') && !SAME_AS_LLC.iter().any(|s| flag.starts_with(s));
    let rest = [level(bundle.profile)].into_iter().chain(CODEGEN_ARGS).map(String::from);
    args.iter().any(differs).then(|| args.into_iter().chain(rest).collect())
}

/// The stock command that makes the object, without its input and output.
pub(super) fn command_line(cursor: &Cursor) -> String {
    let tool = |name| shell_line([cursor.engine.toolchain().shown(name)]);
    match &cursor.input.backend {
        Some(args) => format!("{} {}", tool("clang"), shell_line(args)),
        None => format!("{} {}", tool("llc"), shell_line(size::LLC_ARGS)),
    }
}

/// The object of the current state.
pub(super) fn object(cursor: &mut Cursor) -> Result<Vec<u8>> {
    let (bitcode, engine) = (&cursor.bitcode()?, &cursor.engine);
    let Some(args) = &cursor.input.backend else { return size::object(engine, bitcode) };
    engine.file(Digest::of(args).then(bitcode), || {
        let scratch = Scratch::new()?;
        let clang = engine.toolchain().command("clang")?.args(args).arg(scratch.write("in.bc", bitcode)?);
        clang.args(["-o", "out.o"]).within(&scratch).timeout(engine.settings.timeout).run()?;
        scratch.read("out.o")
    })
}
