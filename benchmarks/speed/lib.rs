//! What the speed benchmarks share: modules of a given size, and a quiet core.

use std::time::{Duration, Instant};

use optgym::proto::bundle::Bundle;
use optgym::{Benchmark, Env, Result};
use optgym_service::datasets;
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

/// Keeps this thread, and every thread and process that it starts, on one core.
pub fn pin_to_one_core() {
    let mut one = CpuSet::new();
    one.set(sched_getcpu());
    sched_setaffinity(None, &one).expect("a process may narrow its own affinity");
}

/// How long `work` takes.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let started = Instant::now();
    work().map(|_| started.elapsed())
}

/// Unoptimised bitcode, and its number of instructions.
pub struct Module {
    /// The bitcode.
    pub bitcode: Vec<u8>,
    /// The same, as a benchmark.
    pub benchmark: Benchmark,
    /// Its number of instructions.
    pub instructions: i64,
}

impl Module {
    /// The module that a benchmark loads as.
    pub fn of(benchmark: Benchmark) -> Result<Self> {
        let mut env = optgym::make("llvm-v0").build()?;
        env.reset_to(benchmark)?;
        let bitcode: Vec<u8> = env.observe_as("Bitcode")?;
        let benchmark = Benchmark::from_bytes("module.bc", bitcode.clone());
        Ok(Self { bitcode, benchmark, instructions: env.observe_as("IrInstructionCount")? })
    }

    /// The C programs of `builtin-v0`, linked, and repeated until there are at least this many instructions.
    pub fn of_size(instructions: i64) -> Result<Self> {
        let (mut linked, mut total) = (Bundle::default(), 0);
        for name in datasets::builtin_names("builtin-v0").into_iter().cycle() {
            let mut program = datasets::make(&format!("builtin-v0/{name}")).expect("the name was listed")?;
            if program.units[0].source.ends_with(".c") {
                total += Self::of(Benchmark::from_bundle(name, &program))?.instructions;
                program.units[0].flags.push(format!("-Dmain=main_{}", linked.units.len()));
                linked.units.append(&mut program.units);
                linked.files.append(&mut program.files);
            }
            if total >= instructions {
                break;
            }
        }
        Self::of(Benchmark::from_bundle("linked", &linked))
    }
}
