//! The cost of each representation, on one core, against the walk that gives Autophase and against printing the
//! IR; and the memory that each takes.
//!
//! The walk is timed as a step that runs no pass. Printing is the `Ir` observation less the verifier, which is
//! timed as a pass. All take turns, and each figure is a median. Files named as arguments are measured in place
//! of the built-in module.

use std::time::Duration;

use optgym::{Benchmark, CompilerEnv, Env, Error, Result};
use optgym_speed::{Module, pin_to_one_core, timed};

const PASSES: [&str; 2] = ["no-op-module", "verify"];
const OBSERVATIONS: [&str; 8] = [
    "Ir",
    "ProgramlTensors",
    "ProgramlJson",
    "Inst2vecPreprocessedText",
    "Inst2vecEmbeddingIndices",
    "Inst2vec",
    "LexedIr",
    "LexedIrTuple",
];

fn main() -> Result<()> {
    optgym::run_helper_if_asked();
    let files = std::env::args().skip(1).filter(|arg| !arg.starts_with("--"));
    let mut modules = files.map(|file| Module::of(Benchmark::load(file)?)).collect::<Result<Vec<_>>>()?;
    if modules.is_empty() {
        modules.push(Module::of_size(60_000)?);
    }
    pin_to_one_core();
    let mut env = optgym::make("llvm-v0").option("cache_size", "0").action_space("Pipeline").build()?;
    modules.iter().try_for_each(|module| measure(&mut env, module))
}

fn measure(env: &mut CompilerEnv, module: &Module) -> Result<()> {
    env.reset_to(&module.benchmark)?;
    let (mut steps, mut times) = (PASSES.map(|_| Vec::new()), OBSERVATIONS.map(|_| Vec::new()));
    let mut peaks = [0; OBSERVATIONS.len()];
    for _ in 0..(600_000 / module.instructions.max(1)).clamp(3, 21) {
        for (pass, times) in PASSES.iter().zip(&mut steps) {
            times.push(timed(|| env.step(*pass))?);
        }
        for ((name, times), peak) in OBSERVATIONS.iter().zip(&mut times).zip(&mut peaks) {
            reset_peak()?;
            let before = peak_megabytes()?;
            times.push(timed(|| env.observe(name))?);
            *peak = (peak_megabytes()? - before).max(*peak);
        }
    }
    let ([walk, verify], times) = (steps.map(median_ms), times.map(median_ms));
    let print = times[0] - (verify - walk);
    println!("LLVM {}, one core, {} instructions", env.compiler_version()?, module.instructions);
    println!("the walk takes {walk:.2} ms, and printing {print:.1} ms");
    println!("observation                     ms   /walk  /print  service's MB");
    for ((name, ms), peak) in OBSERVATIONS.iter().zip(times).zip(peaks) {
        println!("{name:25} {ms:8.1} {:7.1} {:7.2} {peak:13}", ms / walk, ms / print);
    }
    Ok(())
}

fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

/// Gives freed memory back, and lowers the peak to what is resident now.
fn reset_peak() -> Result<()> {
    // SAFETY: the call has no preconditions.
    unsafe { libc::malloc_trim(0) };
    std::fs::write("/proc/self/clear_refs", "5").map_err(|error| Error::io("cannot reset the peak", error))
}

fn peak_megabytes() -> Result<i64> {
    let status = std::fs::read_to_string("/proc/self/status").map_err(|error| Error::io("status", error))?;
    let kilobytes =
        status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next()?.parse().ok());
    Ok(kilobytes.map(|kilobytes: i64| kilobytes * 1024 / 1_000_000).expect("Linux reports the peak"))
}
