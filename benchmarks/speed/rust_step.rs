//! The Rust side of `python_step.py`. For each line of actions, it plays an episode and prints µs a step.

use optgym::{Env, Result};
use optgym_speed::timed;

fn main() -> Result<()> {
    optgym::run_helper_if_asked();
    let benchmark = std::env::args().nth(1).expect("python_step.py names a benchmark");
    let builder = optgym::make("llvm-v0").observation("Autophase").reward("IrInstructionCountOz");
    let mut env = builder.benchmark(benchmark).build()?;
    for line in std::io::stdin().lines().map_while(|line| line.ok()) {
        let actions: Vec<usize> = line.split(' ').map(|word| word.parse().expect("a position")).collect();
        env.reset()?;
        let time = timed(|| actions.iter().try_for_each(|&action| env.step(action).map(drop)))?;
        println!("{}", time.as_secs_f64() * 1e6 / actions.len() as f64);
    }
    Ok(())
}
