//! The best `loop_tool-v0` schedule that a search finds: on the CPU against a plain `-O3` loop on the same
//! threads, and on a GPU against the bandwidth of its device-to-device copy.
//!
//! The search is that of `optgym search --time 30s`. Its result is then measured afresh, in turns with the
//! reference. Benchmarks named as arguments are searched in place of the usual ones.

use std::time::Duration;

use optgym::search::{Budget, Search};
use optgym::{Benchmark, CompilerEnv, Env, ErrorKind, Result};
use optgym_service::execution::Comparison;

/// On the CPU: arrays that fit in the caches, and arrays that do not.
const BENCHMARKS: [&str; 3] =
    ["loop_tool-cpu-v0/1048576", "loop_tool-cpu-v0/67108864", "loop_tool-cuda-v0/67108864"];
const PAIRS: usize = 21;
/// Two floats are read for each addition, and one is written.
const BYTES_PER_FLOP: f64 = 12.0;

fn main() -> Result<()> {
    optgym::run_helper_if_asked();
    let mut names: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    if names.is_empty() {
        names = BENCHMARKS.map(String::from).into();
    }
    let mut search = Search::default();
    search.budget = Budget::Time(Duration::from_secs(30));

    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("{}, {cores} threads", optgym::make("loop_tool-v0").build()?.compiler_version()?);
    for name in names {
        let (mut env, benchmark) = (optgym::make("loop_tool-v0").build()?, Benchmark::load(&name)?);
        match env.reset_to(&benchmark) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                println!("\n{error}");
                continue;
            }
            other => drop(other?),
        }
        println!("\n{name} on {}", env.observe_as::<String>("device")?);
        report("start", &mut env)?;
        let result = search.run(&mut env, &benchmark, |_| ())?;
        report("best", &mut env)?;
        println!("  {} steps, validated: {}", result.steps, result.validated);
        env.observe_as::<String>("loop_tree")?.lines().for_each(|line| println!("  {line}"));
    }
    Ok(())
}

fn report(label: &str, env: &mut CompilerEnv) -> Result<()> {
    let mut other = env.fork()?;
    let Comparison { subject, baseline, ratio, low, high, .. } =
        Comparison::interleave(PAIRS, || env.observe_as("flops"), || other.observe_as("reference_flops"))?;
    let [ratio, low, high] = [ratio, low, high].map(|share| 100.0 * share);
    let (bandwidth, reference) = (BYTES_PER_FLOP * subject, BYTES_PER_FLOP * baseline);
    println!(
        "  {label:5} {subject:.1} GFLOP/s, {bandwidth:.0} GB/s: {ratio:.0}% of the reference's {reference:.0} GB/s \
         (95% interval {low:.0}% to {high:.0}%)"
    );
    Ok(())
}
