//! A module's own command: a job of `clang -cc1`, as a corpus records it.

use optgym_proto::Result;
use optgym_proto::bundle::{Bundle, Unit};
use optgym_runtime::process::{Command, Scratch};
use optgym_runtime::sources;

use super::Engine;

/// With these, the command takes up a ThinLTO link's work, which is done once a module has been optimised.
const THIN_LTO: [&str; 2] = ["-fthinlto-index=", "-thinlto-assume-merged"];

/// The one unit that a benchmark tunes, if it has a command.
pub(crate) fn unit(bundle: &Bundle) -> Option<&Unit> {
    let mut tuned = bundle.units.iter().filter(|unit| !unit.fixed);
    tuned.next().filter(|unit| !unit.command.is_empty() && tuned.next().is_none())
}

/// The arguments with which it compiles its module. `action` says what to make, such as `-emit-obj`.
pub(crate) fn arguments(unit: &Unit, action: &str) -> Vec<String> {
    let last = [action, "-w", "-x", "ir", &sources::argument(unit)].map(String::from);
    ["-cc1".to_owned()].into_iter().chain(unit.command.clone()).chain(last).collect()
}

/// Those with which it generates code for the bitcode file that follows, as it is.
pub(super) fn back_end_arguments(unit: &Unit) -> Vec<String> {
    let mut args = vec!["-cc1".to_owned()];
    for arg in &unit.command {
        match THIN_LTO.iter().any(|start| arg.starts_with(start)) {
            true => drop(args.pop_if(|last| last == "-mllvm")),
            false => args.push(arg.clone()),
        }
    }
    args.extend(["-emit-obj", "-w", "-disable-llvm-passes", "-x", "ir"].map(String::from));
    args
}

/// The same as a command with no output yet, and the folder of its files.
pub(crate) fn prepared(
    engine: &Engine,
    bundle: &Bundle,
    unit: &Unit,
    action: &str,
) -> Result<(Scratch, Command)> {
    let (scratch, clang) = (sources::unpack(bundle)?, engine.toolchain().command("clang")?);
    let clang = clang.args(arguments(unit, action)).timeout(engine.settings.timeout).within(&scratch);
    let clang = clang.current_dir(sources::directory(&scratch, unit));
    Ok((scratch, clang))
}

/// The object that it gives.
pub(crate) fn object(engine: &Engine, bundle: &Bundle, unit: &Unit) -> Result<Vec<u8>> {
    let (scratch, clang) = prepared(engine, bundle, unit, "-emit-obj")?;
    clang.arg("-o").arg(scratch.path().join("out.o")).run()?;
    scratch.read("out.o")
}
