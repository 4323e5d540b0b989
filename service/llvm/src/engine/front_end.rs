//! Compiling a benchmark's sources to one module of unoptimised bitcode.

use std::path::Path;

use optgym_proto::bundle::{Bundle, Profile, Unit};
use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::process::{Scratch, interrupt};
use optgym_runtime::sources::{self, Language};

use super::Engine;

/// A tool that fails or dies on the benchmark as it was given has found fault with the benchmark.
pub(super) fn blame_benchmark(error: Error) -> Error {
    match error.kind() {
        ErrorKind::CommandFailed | ErrorKind::Crashed => error.with_kind(ErrorKind::InvalidBenchmark),
        _ => error,
    }
}

/// The arguments that make clang read a unit, up to but without those for what it should produce.
pub(crate) fn clang_input_args(bundle: &Bundle, unit: &Unit, language: Language) -> Vec<String> {
    let mut args = unit.flags.clone();
    args.extend(bundle.target.iter().map(|target| format!("--target={target}")));
    // `-Oz` depends on the `minsize` attribute, which only the front end adds.
    args.push(if bundle.profile == Profile::Speed { "-O2" } else { "-Oz" }.into());
    let stated = match language {
        Language::C => Some("c"),
        Language::Cxx | Language::CapitalC => Some("c++"),
        Language::IrText | Language::Bitcode => Some("ir"),
        Language::Assembly => None,
    };
    args.extend(stated.into_iter().flat_map(|name| ["-x".to_owned(), name.to_owned()]));
    args.push(sources::argument(unit));
    args
}

/// Unoptimised bitcode that carries the attributes of an optimised build, and no trace of the folder.
pub(crate) const BITCODE_ARGS: [&str; 5] =
    ["-Xclang", "-disable-llvm-passes", "-fdebug-compilation-dir=.", "-emit-llvm", "-c"];

/// The units to tune as one module, with a name for messages.
pub(super) fn compile_and_link(
    engine: &Engine,
    bundle: &Bundle,
    languages: &mut [Language],
) -> Result<(String, Vec<u8>)> {
    let scratch = sources::unpack(bundle)?;
    let is_tuned = |&at: &usize| !bundle.units[at].fixed && languages[at] != Language::Assembly;
    let tuned: Vec<_> = (0..languages.len()).filter(is_tuned).collect();
    let path = |at: usize| scratch.path().join(format!("{at}.bc"));
    let found = interrupt::side_by_side(&tuned, |&at| {
        let (unit, output) = (&bundle.units[at], path(at));
        let compile_as =
            |language| compile(engine, bundle, unit, language, &scratch, &output).map(|()| language);
        match languages[at] {
            ir @ (Language::IrText | Language::Bitcode) => {
                scratch.write(&output, sources::without_bom(sources::contents(bundle, unit))).map(|_| ir)
            }
            Language::CapitalC => compile_as(Language::C).or_else(|_| compile_as(Language::Cxx)),
            known => compile_as(known),
        }
    })?;
    tuned.iter().zip(found).for_each(|(&at, language)| languages[at] = language);
    let modules: Vec<_> = tuned.iter().map(|&at| path(at)).collect();
    let names: Vec<_> = tuned.iter().map(|&at| bundle.units[at].source.as_str()).collect();
    let (name, module) = match &modules[..] {
        [] => return Err(Error::invalid_benchmark("the benchmark has no C, C++ or LLVM IR to tune")),
        [only] => (names[0].to_owned(), only.as_path()),
        _ => {
            let name = format!("{} and {} more", names[0], names.len() - 1);
            let link = engine.toolchain().command("llvm-link")?.args(&modules).args(["-o", "linked.bc"]);
            let linked = link.within(&scratch).timeout(engine.settings.timeout).run();
            let linked = linked.map_err(|e| engine.toolchain().blame_newer_llvm(bundle, blame_benchmark(e)));
            linked.map_err(|error| error.context(format!("cannot link {name}")))?;
            (name, Path::new("linked.bc"))
        }
    };
    Ok((name, scratch.read(module)?))
}

fn compile(
    engine: &Engine,
    bundle: &Bundle,
    unit: &Unit,
    language: Language,
    scratch: &Scratch,
    output: &Path,
) -> Result<()> {
    let clang = engine
        .toolchain()
        .command("clang")?
        .args(clang_input_args(bundle, unit, language))
        .args(BITCODE_ARGS);
    let clang = clang.arg("-o").arg(output).within(scratch).current_dir(sources::directory(scratch, unit));
    let compiled = clang.timeout(engine.settings.timeout).run();
    compiled
        .map(drop)
        .map_err(|error| blame_benchmark(error).context(format!("cannot compile {}", unit.source)))
}
