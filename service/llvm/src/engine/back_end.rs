//! How a benchmark's code is to be generated: by `llc`, or as a build's own clang would.
//!
//! Most flags reach the code generator inside the module. A few do not, such as `-fno-pic` and
//! `-ffunction-sections`, and for those `llc` gives another size than the build gets.

use optgym_proto::Result;
use optgym_proto::bundle::{Bundle, Profile, Unit};
use optgym_runtime::process::{Command, Scratch};
use optgym_runtime::sources::{self, Language};

use super::command;
use super::input::Input;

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

pub(crate) fn level(profile: Profile) -> &'static str {
    if profile == Profile::Speed { "-O2" } else { "-Oz" }
}

/// After a source's own flags, these have clang generate code for the bitcode file that follows, as it is.
const CODEGEN_ARGS: [&str; 7] =
    ["-w", "-Qunused-arguments", "-Xclang", "-disable-llvm-passes", "-c", "-x", "ir"];

/// The arguments with which clang generates the code of a benchmark, if that is for clang to do.
pub(crate) fn arguments(codegen: Codegen, bundle: &Bundle, languages: &[Language]) -> Option<Vec<String>> {
    if let Some(unit) = command::unit(bundle) {
        return Some(command::back_end_arguments(unit));
    }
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

/// The unit from whose folder the module's assembly names the files that it takes in.
pub(crate) fn assembling_unit(input: &Input) -> Option<&Unit> {
    input.bundle.units.iter().find(|unit| input.traits.takes_in_files && !unit.fixed)
}

/// A scratch folder, and `command` set to run where it finds the files that the module takes in.
pub(crate) fn among_files(input: &Input, command: Command) -> Result<(Scratch, Command)> {
    let Some(unit) = assembling_unit(input) else {
        let scratch = Scratch::new()?;
        let command = command.within(&scratch);
        return Ok((scratch, command));
    };
    let scratch = sources::unpack(&input.bundle)?;
    let command = command.within(&scratch).current_dir(sources::directory(&scratch, unit));
    Ok((scratch, command))
}
