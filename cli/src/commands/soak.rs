//! `optgym soak`: many sessions on a server of its own, whose workers are killed and stopped at random.

mod agent;
mod server;
mod usage;

use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use optgym::{Benchmark, EnvBuilder, Result};
use optgym_service::envs;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::json;

use self::agent::{Run, Tally};
use self::server::OwnServer;
use self::usage::{Course, Usage};
use crate::args::key_value;
use crate::output::{print, print_table};

/// How often use is measured in a run.
const SAMPLES: u64 = 60;
const POLL: Duration = Duration::from_millis(5);
/// A stopped worker holds up its session for the one, and memory levels off only once the other is full.
const OPTIONS: [(&str, &str); 2] = [("timeout", "10s"), ("cache_size", "256M")];

#[derive(clap::Args)]
pub struct Args {
    /// The benchmarks
    #[arg(default_values = ["builtin-v0/base64", "builtin-v0/dijkstra", "builtin-v0/fft", "builtin-v0/sudoku"])]
    benchmarks: Vec<String>,

    /// The environment
    #[arg(long, default_value = envs::DEFAULT)]
    env: String,

    /// Set one of the environment's options [default: timeout=10s, cache_size=256M]
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = key_value)]
    options: Vec<(String, String)>,

    /// The steps of all sessions together
    #[arg(long, default_value_t = 100_000, value_parser = positive)]
    steps: u64,

    /// The sessions that run at once
    #[arg(long, default_value_t = 64, value_parser = positive)]
    sessions: u64,

    /// The steps of each episode
    #[arg(long, default_value_t = 40, value_parser = positive)]
    episode_length: u64,

    /// Kill or stop a worker after this many steps; 0 leaves them alone
    #[arg(long, value_name = "STEPS", default_value_t = 500)]
    fault_every: u64,

    /// Also kill and restart the server, this many times
    #[arg(long, value_name = "TIMES", default_value_t = 0)]
    restart_server: u64,

    /// Replay one in this many episodes on an undisturbed compiler; 0 replays none
    #[arg(long, value_name = "EPISODES", default_value_t = 50)]
    replay_every: u64,

    /// What to observe at each step
    #[arg(long, value_name = "NAME", default_value = "Autophase")]
    observe: String,

    /// What to observe at the end of each episode
    #[arg(long, value_name = "NAME", default_value = "Ir")]
    observe_last: String,

    /// Start the server without a sandbox
    #[arg(long)]
    no_sandbox: bool,

    /// The seed of the actions and of the faults
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn positive(text: &str) -> Result<u64, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("expected a whole number above 0")
}

/// What was done to the server, and what it used meanwhile.
#[derive(Default)]
struct Watched {
    killed: u64,
    stopped: u64,
    restarts: u64,
    samples: Vec<Usage>,
}

/// Does each thing when the count of steps says that it is due, until `is_over`.
fn watch(
    args: &Args,
    server: &mut OwnServer,
    steps: &AtomicU64,
    is_over: impl Fn() -> bool,
) -> Result<Watched> {
    let (mut watched, mut rng) = (Watched::default(), ChaCha8Rng::seed_from_u64(args.seed));
    while !is_over() {
        std::thread::sleep(POLL);
        let steps = steps.load(Relaxed).min(args.steps - 1);
        if steps * SAMPLES / args.steps > watched.samples.len() as u64 {
            watched.samples.push(Usage::of(server));
            if !args.json && watched.samples.len().is_multiple_of(6) {
                eprintln!("{steps} steps");
            }
        }
        if steps * (args.restart_server + 1) / args.steps > watched.restarts {
            server.restart()?;
            watched.restarts += 1;
        } else if steps
            .checked_div(args.fault_every)
            .is_some_and(|due| due > watched.killed + watched.stopped)
        {
            let (signal, count) = match rng.random() {
                true => (Signal::KILL, &mut watched.killed),
                false => (Signal::STOP, &mut watched.stopped),
            };
            *count += u64::from(server.signal_a_worker(signal, &mut rng));
        }
        server.check_alive()?;
    }
    Ok(watched)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let known = envs::find(&args.env)?.options();
    let has = |key: &str| known.iter().any(|(name, _)| *name == key);
    let defaults = OPTIONS.iter().filter(|(key, _)| has(key)).map(|&(key, value)| (key.into(), value.into()));
    let options: Vec<_> = defaults.chain(args.options.iter().cloned()).collect();
    let benchmarks = args.benchmarks.iter().map(Benchmark::load).collect::<Result<Vec<_>>>()?;

    // The replays have no caches, and no reason to hurry.
    let with_option = |builder: EnvBuilder, (key, value): &(String, String)| builder.option(key, value);
    let clean =
        args.options.iter().filter(|(key, _)| key != "timeout").fold(optgym::make(&args.env), with_option);
    let clean = if has("cache_size") { clean.option("cache_size", "0") } else { clean };
    let mut clean = clean.observation(&args.observe).build()?;
    optgym::Env::description(&clean).observation_index(&args.observe_last)?;

    let mut server = OwnServer::start(&args.env, &options, args.no_sandbox)?;
    let builder = optgym::connect(server.address()).observation(&args.observe);
    let envs = (0..args.sessions).map(|_| builder.clone().build()).collect::<Result<Vec<_>>>()?;
    let (steps, episodes, tally) = (AtomicU64::new(0), AtomicU64::new(0), Mutex::new(Tally::default()));
    let run = Run { args: &args, benchmarks: &benchmarks, steps: &steps, episodes: &episodes, tally: &tally };
    let started = Instant::now();
    let watched = std::thread::scope(|scope| {
        let agents: Vec<_> = envs.into_iter().map(|env| scope.spawn(|| run.play(env))).collect();
        let watched = watch(&args, &mut server, &steps, || agents.iter().all(|agent| agent.is_finished()));
        watched.inspect_err(|_| episodes.store(u64::MAX / 2, Relaxed))
    })?;
    let (seconds, end) = (started.elapsed().as_secs_f64(), server.stop()?);

    let tally = std::mem::take(&mut *run.tally());
    let differing = tally.kept.iter().filter(|kept| !run.replays(&mut clean, kept)).count();
    let trends = usage::trends(&watched.samples, watched.restarts);
    let is_sound = tally.lost == 0 && differing == 0 && end.is_clean();
    let passed = is_sound && trends.iter().all(|trend| trend.course != Course::Grows);
    let counts = [
        ("steps", steps.into_inner()),
        ("sessions", args.sessions),
        ("episodes", tally.finished),
        ("episodes_lost", tally.lost),
        ("episodes_replayed", tally.kept.len() as u64),
        ("replays_that_differ", differing as u64),
        ("workers_killed", watched.killed),
        ("workers_stopped", watched.stopped),
        ("server_restarts", watched.restarts),
        ("calls_tried_again", tally.retried),
        ("actions_refused", tally.refused),
        ("processes_left", end.processes as u64),
        ("files_left", end.files as u64),
    ];
    if args.json {
        let mut report: serde_json::Value = counts.into_iter().collect();
        (report["seconds"], report["passed"]) = (seconds.into(), passed.into());
        report["server_exited_0"] = end.exited_0.into();
        for trend in trends {
            let (flat, course) = (trend.course == Course::Flat, trend.course.name());
            report[trend.name] =
                json!({ "thirds": trend.thirds, "peak": trend.peak, "flat": flat, "trend": course });
        }
        if !passed {
            report["error"] = json!(optgym::Error::new(optgym::ErrorKind::Internal, "the soak failed"));
        }
        print(report)?;
    } else {
        let rows = counts.map(|(name, count)| vec![name.replace('_', " "), count.to_string()]);
        print_table("", &rows)?;
        print("")?;
        print_table("", &usage::table(&trends))?;
        let exit = if end.exited_0 { "" } else { "; the server did not exit 0" };
        let caveat = usage::caveat(&trends).filter(|_| passed).map(|text| format!(", but {text}"));
        let (verdict, caveat) = (if passed { "passed" } else { "FAILED" }, caveat.unwrap_or_default());
        print(format!("\n{verdict} in {seconds:.0} s{exit}{caveat}"))?;
    }
    Ok(super::exit_code(passed))
}
