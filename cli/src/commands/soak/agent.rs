//! Random episodes, played as a training run would: a call that fails is made again.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use optgym::proto::Digest;
use optgym::{Benchmark, CompilerEnv, Env, Error, ErrorKind, Result, Value};
use optgym_service::lock;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::Args;

/// An action that fails this often does so by itself, and is left out.
const ATTEMPTS: usize = 4;
/// Anything else that fails this often has lost the episode.
const LAST_ATTEMPTS: usize = 8;

#[derive(Default)]
pub struct Tally {
    pub finished: u64,
    pub lost: u64,
    pub retried: u64,
    pub refused: u64,
    /// The episodes to replay.
    pub kept: Vec<Episode>,
}

pub struct Episode {
    number: u64,
    actions: Vec<Value>,
    /// The hash of every observation, in order.
    seen: Digest,
}

pub struct Run<'a> {
    pub args: &'a Args,
    pub benchmarks: &'a [Benchmark],
    pub steps: &'a AtomicU64,
    pub episodes: &'a AtomicU64,
    pub tally: &'a Mutex<Tally>,
}

fn after(seen: Digest, observation: &Value) -> Digest {
    match observation {
        Value::String(text) => seen.then(text),
        other => seen.then(other.to_json().to_string()),
    }
}

impl Run<'_> {
    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        lock(self.tally)
    }

    /// Plays episodes until all have been handed out.
    pub fn play(&self, mut env: CompilerEnv) {
        let count = self.args.steps.div_ceil(self.args.episode_length);
        while let number = self.episodes.fetch_add(1, Relaxed)
            && number < count
        {
            match self.episode(&mut env, number) {
                Ok(episode) => {
                    let mut tally = self.tally();
                    tally.finished += 1;
                    tally
                        .kept
                        .extend((number.checked_rem(self.args.replay_every) == Some(0)).then_some(episode));
                }
                Err(error) => {
                    eprintln!("episode {number} was lost: {error}");
                    self.tally().lost += 1;
                }
            }
        }
    }

    fn benchmark(&self, episode: u64) -> &Benchmark {
        // Episodes are kept at a fixed interval, which must not always meet the same benchmark.
        let turn = episode + episode.checked_div(self.args.replay_every).unwrap_or(0);
        &self.benchmarks[turn as usize % self.benchmarks.len()]
    }

    fn episode(&self, env: &mut CompilerEnv, number: u64) -> Result<Episode> {
        let mut rng = ChaCha8Rng::seed_from_u64(self.args.seed);
        rng.set_stream(number + 1);
        let first = self.insist(LAST_ATTEMPTS, || env.reset_to(self.benchmark(number)))?;
        let (mut actions, mut seen, mut refused) = (Vec::new(), after(Digest::of([""]), &first), 0);
        while (actions.len() as u64) < self.args.episode_length {
            let action = env.action_space().space.sample(&mut rng)?;
            let step = match self.insist(ATTEMPTS, || env.step(action.clone())) {
                Err(error) if refused < self.args.episode_length && is_compilers(&error) => {
                    tracing::info!(episode = number, %error, "an action was refused");
                    self.tally().refused += 1;
                    refused += 1;
                    continue;
                }
                step => step?,
            };
            self.steps.fetch_add(1, Relaxed);
            actions.push(action);
            seen = after(seen, &step.observation);
            if step.terminated {
                break;
            }
        }
        let last = self.insist(LAST_ATTEMPTS, || env.observe(&self.args.observe_last))?;
        Ok(Episode { number, actions, seen: after(seen, &last) })
    }

    fn insist<T>(&self, attempts: usize, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        for _ in 1..attempts {
            match call() {
                Err(error) if error.kind() != ErrorKind::Transport => {
                    tracing::info!(%error, "trying again");
                    self.tally().retried += 1;
                }
                outcome => return outcome,
            }
        }
        call()
    }

    /// Whether `env` sees all that the episode saw.
    pub fn replays(&self, env: &mut CompilerEnv, episode: &Episode) -> bool {
        let mut replay = || {
            let mut seen = after(Digest::of([""]), &env.reset_to(self.benchmark(episode.number))?);
            for action in &episode.actions {
                seen = after(seen, &env.step(action.clone())?.observation);
            }
            Ok(after(seen, &env.observe(&self.args.observe_last)?))
        };
        let replayed: Result<Digest> = replay();
        match &replayed {
            Ok(seen) if *seen == episode.seen => return true,
            Ok(_) => eprintln!("episode {} differs from its replay", episode.number),
            Err(error) => eprintln!("episode {} cannot be replayed: {error}", episode.number),
        }
        false
    }
}

/// Whether the compiler could not do it, which leaves the episode as it was.
fn is_compilers(error: &Error) -> bool {
    use ErrorKind::{CommandFailed, Crashed, LimitExceeded, Timeout};
    matches!(error.kind(), Crashed | CommandFailed | Timeout | LimitExceeded)
}
