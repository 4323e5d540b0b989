//! Tabular Q-learning: finds a short order of LLVM passes that shrinks one program.
//!
//! Run it with `cargo run --release --example q_learning -- [BENCHMARK] [EPISODES] [SEED]`.

use std::collections::HashMap;

use optgym::wrappers::{ActionSubset, StepLimit};
use optgym::{Env, Error, Result, Value};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

/// A table needs few actions and short episodes.
const PASSES: [&str; 8] =
    ["-sroa", "-instcombine", "-simplifycfg", "-gvn", "-adce", "-loop-rotate", "-jump-threading", "-licm"];
const EPISODE_LENGTH: usize = 5;
/// The compiler is deterministic, so there is little noise to average away.
const LEARNING_RATE: f64 = 0.8;

/// The steps taken so far, and the program's Autophase features. Pass orders that give the same features share
/// what has been learnt.
type State = (usize, Vec<i64>);
/// For each state, the reward that each action is expected to lead to by the end of the episode.
type Table = HashMap<State, [f64; PASSES.len()]>;

fn state(steps: usize, observation: Value) -> Result<State> {
    Ok((steps, observation.try_into()?))
}

/// The best action in a state, and its value.
fn best(table: &Table, state: &State) -> (usize, f64) {
    let values = table.get(state).copied().unwrap_or_default();
    values.into_iter().enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
}

/// Plays and learns from one episode, in which a share `epsilon` of the actions are random.
fn episode(
    env: &mut impl Env,
    table: &mut Table,
    epsilon: f64,
    rng: &mut ChaCha8Rng,
) -> Result<(f64, Vec<&'static str>)> {
    let (mut now, mut history) = (state(0, env.reset()?)?, Vec::new());
    loop {
        let explores = rng.random_bool(epsilon);
        let action = if explores { rng.random_range(0..PASSES.len()) } else { best(table, &now).0 };
        let step = env.step(PASSES[action])?;
        let next = state(now.0 + 1, step.observation)?;
        history.push((std::mem::replace(&mut now, next.clone()), action, step.reward, next));
        if step.terminated || step.truncated {
            break;
        }
    }
    // Going backwards carries a late reward to the start in one episode. No action is ever taken in a last
    // state, so its value stays 0.
    for (state, action, reward, next) in history.iter().rev() {
        let target = reward + best(table, next).1;
        let value = &mut table.entry(state.clone()).or_default()[*action];
        *value += LEARNING_RATE * (target - *value);
    }
    Ok((history.iter().map(|step| step.2).sum(), history.iter().map(|step| PASSES[step.1]).collect()))
}

/// Trains, and returns the mean reward of a random policy and the reward of the learnt one.
pub fn train(benchmark: &str, episodes: u64, seed: u64) -> Result<(f64, f64)> {
    // This reward sums to 1 over an episode that removes as many instructions as -Oz does.
    let env = optgym::make("llvm-v0").observation("Autophase").reward("IrInstructionCountOz");
    let env = ActionSubset::only(env.benchmark(benchmark).build()?, PASSES)?;
    let mut env = StepLimit::new(env, EPISODE_LENGTH);
    let (mut table, mut rng) = (Table::new(), ChaCha8Rng::seed_from_u64(seed));

    let mut random = 0.0;
    for _ in 0..20 {
        random += episode(&mut env, &mut Table::new(), 1.0, &mut rng)?.0 / 20.0;
    }
    println!("random policy: {random:.3} of what -Oz removes");

    for done in 0..episodes {
        episode(&mut env, &mut table, 1.0 - done as f64 / episodes as f64, &mut rng)?;
        if (done + 1) % episodes.div_ceil(10) == 0 {
            let (greedy, _) = episode(&mut env, &mut table, 0.0, &mut rng)?;
            println!("episode {:5}: {greedy:.3}, {} states", done + 1, table.len());
        }
    }

    let (greedy, passes) = episode(&mut env, &mut table, 0.0, &mut rng)?;
    println!("learnt policy: {greedy:.3} with {}", passes.join(" "));
    Ok((random, greedy))
}

fn main() -> Result<()> {
    optgym::run_helper_if_asked();
    let argument = |at, default: &str| std::env::args().nth(at).unwrap_or(default.into());
    let number = |text: String| text.parse().map_err(|_| Error::invalid(format!("{text:?} is not a number")));
    train(&argument(1, "builtin-v0/dijkstra"), number(argument(2, "1000"))?, number(argument(3, "0"))?)
        .map(drop)
}
