//! The throughput of the vector environment: all cores against one, and batched gRPC against embedded.
//!
//! Each contender runs the same seeded `PassesAll` episodes with Autophase and reward, without `-attributor`, in
//! eight slots for each core. They take turns so that drift cancels. Each has a prefix cache of its own and no
//! episode repeats, so that saves next to nothing. Resets are timed too. The servers are in this process.

use std::num::NonZero;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use optgym::vector::{Autoreset, Order};
use optgym::wrappers::ActionSubset;
use optgym::{Benchmark, Env, EnvBuilder, Options, Result, VecEnv};
use optgym_service::server::Server;
use optgym_service::{Permissions, envs};
use optgym_speed::{Module, pin_to_one_core, timed};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

const EPISODE_LENGTH: usize = 45;
const ACTIONS: usize = 123;

/// A row of actions for each slot.
type Episodes = Vec<Vec<usize>>;
type Contender = Box<dyn FnMut(&Episodes) -> Result<()>>;

fn main() -> Result<()> {
    optgym::run_helper_if_asked();
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let slots = 8 * cores;
    let small = Benchmark::from_bytes("saxpy.c", &include_bytes!("../../programs/loops/saxpy.c")[..]);
    println!("{cores} cores, {slots} slots, steps a second");
    println!(
        "instructions  one core  embedded  first half ready  gRPC batched  gRPC singly  cores/one  gRPC/embedded"
    );
    for (module, rounds) in [(Module::of(small)?, 12), (Module::of_size(10_000)?, 1)] {
        let servers = [server(0)?, server(1)?];
        let vector = |builder| vector(builder, &module.benchmark, slots);
        let mut contenders = [
            one_core(module.benchmark.clone()),
            in_step(vector(embedded(2))?),
            first_ready(vector(embedded(3))?),
            in_step(vector(optgym::connect(servers[0].address()))?),
            first_ready(vector(optgym::connect(servers[1].address()))?),
        ];
        let (mut rng, mut totals) = (ChaCha8Rng::seed_from_u64(0), [Duration::ZERO; 5]);
        for round in 0..=rounds {
            // The first round only warms up.
            let length = if round == 0 { 1 } else { EPISODE_LENGTH };
            let episodes =
                (0..slots).map(|_| (0..length).map(|_| rng.random_range(0..ACTIONS)).collect()).collect();
            for (contender, total) in contenders.iter_mut().zip(&mut totals) {
                *total += timed(|| contender(&episodes))? * u32::from(round > 0);
            }
        }
        let [one, embedded, ready, batched, singly] =
            totals.map(|total| (rounds * slots * EPISODE_LENGTH) as f64 / total.as_secs_f64());
        println!(
            "{:12} {one:9.0} {embedded:9.0} {ready:17.0} {batched:13.0} {singly:12.0} {:10.2} {:14.2}",
            module.instructions,
            embedded / one,
            batched / embedded,
        );
    }
    Ok(())
}

/// Environments in one process share workers and caches, unless their limits differ.
fn own_timeout(contender: usize) -> String {
    format!("{}s", 120 + contender)
}

fn embedded(contender: usize) -> EnvBuilder {
    optgym::make("llvm-v0").option("timeout", own_timeout(contender))
}

fn server(contender: usize) -> Result<Server> {
    let options = Options::from([("timeout".into(), own_timeout(contender))]);
    Server::start(Arc::new(envs::find("llvm-v0")?.open(&options, Permissions::default())?), "0")
}

fn env(builder: EnvBuilder, benchmark: &Benchmark) -> Result<impl Env + use<>> {
    let builder = builder.action_space("PassesAll").observation("Autophase").reward("IrInstructionCountOz");
    ActionSubset::without(builder.benchmark(benchmark).build()?, ["-attributor"])
}

fn vector(builder: EnvBuilder, benchmark: &Benchmark, slots: usize) -> Result<VecEnv> {
    VecEnv::copies(env(builder, benchmark)?, slots).autoreset(Autoreset::Disabled).build()
}

/// One plain environment, on a thread that is pinned before it starts any process.
fn one_core(benchmark: Benchmark) -> Contender {
    let ((ask, asked), (answer, answered)) =
        (std::sync::mpsc::channel::<Episodes>(), std::sync::mpsc::channel());
    thread::spawn(move || -> Result<()> {
        pin_to_one_core();
        let mut env = env(embedded(4), &benchmark)?;
        for episodes in asked {
            let _ = answer.send(episodes.iter().try_for_each(|actions| {
                env.reset()?;
                actions.iter().try_for_each(|&action| env.step(action).map(drop))
            }));
        }
        Ok(())
    });
    Box::new(move |episodes| {
        let _ = ask.send(episodes.clone());
        answered.recv().expect("the environment can be made")
    })
}

fn in_step(mut envs: VecEnv) -> Contender {
    Box::new(move |episodes| {
        envs.reset()?;
        for at in 0..episodes[0].len() {
            let outcomes = envs.step(episodes.iter().map(|actions| actions[at]))?;
            outcomes.into_iter().try_for_each(|outcome| outcome.error.map_or(Ok(()), Err))?;
        }
        Ok(())
    })
}

fn first_ready(mut envs: VecEnv) -> Contender {
    Box::new(move |episodes| {
        let mut actions: Vec<_> = episodes.iter().map(|actions| actions.iter()).collect();
        envs.send((0..envs.slots()).map(|slot| (slot, Order::Reset(None))))?;
        while envs.pending() > 0 {
            let mut orders = Vec::new();
            for outcome in envs.receive(envs.pending().div_ceil(2))? {
                outcome.error.map_or(Ok(()), Err)?;
                orders
                    .extend(actions[outcome.slot].next().map(|&action| (outcome.slot, Order::step(action))));
            }
            envs.send(orders)?;
        }
        Ok(())
    })
}
