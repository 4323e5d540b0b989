//! What `optgym doctor` says of LLVM.

use optgym_runtime::options::OptionReader;
use optgym_runtime::{Check, execution};

use crate::engine::{Engine, Settings};
use crate::representations;
use crate::toolchain::Toolchain;

/// What `doctor` reports, for an environment that is of no use without the `required` tools.
pub(crate) fn checks_for(required: &[&str]) -> Vec<Check> {
    let engine = Settings::read(&mut OptionReader::new(&Default::default())).and_then(Engine::shared);
    let library = Check::required("LLVM", engine.as_deref().map(describe).map_err(Clone::clone));
    // Without libLLVM, the tools are still of use.
    let Ok(toolchain) = engine.map(|engine| engine.toolchain().clone()).or_else(|_| Toolchain::find(None))
    else {
        return vec![library];
    };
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

fn describe(engine: &Engine) -> String {
    let toolchain = engine.toolchain();
    let place = toolchain.library.as_ref().unwrap_or(&toolchain.prefix).display();
    format!("{} ({place}){}", engine.version(), toolchain.others_passed_over())
}
