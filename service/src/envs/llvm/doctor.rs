//! What `optgym doctor` says of LLVM.

use super::engine::{Engine, Settings};
use super::representations;
use crate::envs::Check;
use crate::execution;
use crate::options::OptionReader;

/// What `doctor` reports, for an environment that is of no use without the `required` tools.
pub(crate) fn checks_for(required: &[&str]) -> Vec<Check> {
    let engine = match Settings::read(&mut OptionReader::new(&Default::default())).and_then(Engine::shared) {
        Ok(engine) => engine,
        Err(error) => return vec![Check::required("LLVM", Err(error))],
    };
    let toolchain = engine.toolchain();
    let library =
        Check::required("LLVM", Ok(format!("{} ({})", engine.version(), toolchain.library.display())));
    let tools = [
        ("clang", "C and C++ input"),
        ("opt", "the opt engine"),
        ("llc", "object files and their size"),
        ("llvm-link", "benchmarks of several files"),
    ];
    let tools = tools.map(|(tool, purpose)| {
        let found = toolchain.tool(tool).map(|path| path.display().to_string());
        match required.contains(&tool) {
            true => Check::required(tool, found),
            false => Check::optional(&format!("{tool}, for {purpose}"), found),
        }
    });
    [library]
        .into_iter()
        .chain(tools)
        .chain(execution::checks())
        .chain([representations::inst2vec::check()])
        .collect()
}
