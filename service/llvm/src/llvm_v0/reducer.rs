//! Shrinking a module with `llvm-reduce`.

use std::path::Path;

use optgym_proto::{Options, Result};
use optgym_runtime::reduction::{Reducer, ReducerRun};

use crate::toolchain::Toolchain;

pub(crate) const LLVM_REDUCE: Reducer = Reducer {
    name: "llvm-reduce",
    extensions: &["ll"],
    command,
    strict_flags: &[],
    undefined_signs: Some(undefined_signs),
};

fn toolchain(options: &Options) -> Result<Toolchain> {
    Toolchain::find(options.get("llvm").cloned())
}

fn command(job: &ReducerRun<'_>) -> Result<Vec<String>> {
    let program = toolchain(job.options)?.tool("llvm-reduce")?.to_string_lossy().into_owned();
    let mut words = vec![program, format!("--test={}", job.test), job.file.to_owned()];
    if job.is_run {
        // These make a function read arguments that its callers do not pass, or take the target away.
        words.push("--skip-delta-passes=operands-to-args,module-data".into());
    }
    Ok(words)
}

/// The complaints of LLVM's `lint`, and the undefined values. Once variables are in registers, a read of one
/// that was never written is such a value too.
fn undefined_signs(options: &Options, file: &Path) -> Result<usize> {
    let opt = toolchain(options)?.command("opt")?.args(["-passes=function(sroa,lint)", "-S", "-o", "-"]);
    let output = opt.arg(file).output()?;
    let (module, complaints) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let words = module.split(|c: char| !c.is_ascii_alphanumeric() && !"_.%@".contains(c));
    let undefined = words.filter(|word| matches!(*word, "undef" | "poison")).count();
    // Each complaint is followed by its instruction, indented.
    Ok(undefined + complaints.lines().filter(|line| !line.starts_with(' ')).count())
}
