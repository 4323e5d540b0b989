//! One piece of work for a GPU driver, in a process of its own.
//!
//! The worker reads its request from standard input and writes its answer to standard output. All else that it or
//! the driver prints is the log. So a driver that crashes or hangs costs one run, and still leaves its log.
//! `gpu-codegen-v0` keeps its worker between runs, and takes from here only how one is set up and timed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use optgym_proto::{Error, Exit, Result};
use optgym_runtime::execution::median;
use optgym_runtime::process::{Command, Scratch, helper};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Outcome;

pub(crate) const LOG_BYTES: usize = 64 << 10;
/// After the warm-up, launches go on until there are this many, or they add up to this long.
const SAMPLES: usize = 7;
const SAMPLING_SECONDS: f64 = 0.04;
/// A first launch that takes this long has no need of a warm-up.
const LONG_SECONDS: f64 = 0.25;
/// The warm-up and the samples, each of which has the time limit of a run. Few are made if they are slow.
const SLOW_LAUNCHES: u32 = 2;

/// Why a worker has no answer.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Stop {
    /// The kernel is at fault.
    Kernel(Outcome, String),
    Error(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// A worker's answer, or the outcome that took its place with a detail.
pub(crate) type Answer<T> = Result<T, (Outcome, String)>;

/// The command that starts the worker of the environment `id`, with room to build and then to launch.
pub(crate) fn worker(id: &str, build_limit: Duration, run_limit: Duration) -> Result<Command> {
    let (program, args) = helper::invocation(id)?;
    Ok(Command::new(program).args(args).timeout(build_limit + SLOW_LAUNCHES * run_limit))
}

/// Lets a command use GPUs, and has their drivers keep what they compile in `cache`.
pub(crate) fn with_drivers(command: Command, cache: &Scratch) -> Command {
    let cache = cache.path();
    let command = command.memory_limit(None).with_devices().writing(cache);
    ["POCL_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME"].iter().fold(command, |c, name| c.env(name, cache))
}

/// Has a [`worker`] answer `request`. Also returns its log.
pub(crate) fn ask<T: DeserializeOwned>(
    worker: Command,
    request: &impl Serialize,
) -> Result<(Answer<T>, String)> {
    let scratch = Scratch::new()?;
    let bytes =
        postcard::to_stdvec(request).map_err(|error| Error::io("a request", io::Error::other(error)))?;
    let output = worker.reading(scratch.path()).stdin(scratch.write("request", bytes)?).output()?;
    let log = shortened(&output.stderr);
    let answer = match (output.exit, postcard::from_bytes(&output.stdout)) {
        (Exit::Code(0), Ok(Ok(answer))) => Ok(answer),
        (Exit::Code(0), Ok(Err(Stop::Kernel(outcome, detail)))) => Err((outcome, detail)),
        (Exit::Code(0), Ok(Err(Stop::Error(error)))) => return Err(error),
        (Exit::Signal(libc::SIGALRM), _) => {
            Err((Outcome::Timeout, "the kernel passed its time limit".into()))
        }
        (exit, _) => Err((Outcome::of_exit(exit), format!("the driver's process ended early: {exit}"))),
    };
    Ok((answer, log))
}

pub(crate) fn shortened(log: &[u8]) -> String {
    let cut = if log.len() > LOG_BYTES { "\n[...]" } else { "" };
    format!("{}{cut}", String::from_utf8_lossy(&log[..log.len().min(LOG_BYTES)]).trim())
}

/// The `main` of a worker. It never returns once it has answered, since some drivers crash as they unload.
pub(crate) fn serve<R: DeserializeOwned, T: Serialize>(
    work: impl FnOnce(R) -> Result<T, Stop>,
) -> Result<()> {
    let talk = || {
        let mut answers = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        rustix::stdio::dup2_stdout(io::stderr())?;
        let mut request = Vec::new();
        io::stdin().read_to_end(&mut request)?;
        let answer = work(postcard::from_bytes(&request).map_err(io::Error::other)?);
        answers.write_all(&postcard::to_stdvec(&answer).map_err(io::Error::other)?)
    };
    talk().map_err(|error: io::Error| Error::io("the worker failed", error))?;
    // SAFETY: a null stream means all of them, and nothing runs after `_exit`.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(0)
    }
}

/// In a worker: [`sample`]s a kernel, and kills the process if one launch takes longer than `limit`.
pub(crate) fn time(limit: Duration, mut launch: impl FnMut() -> Result<f64, Stop>) -> Result<f64, Stop> {
    sample(|| {
        set_alarm(limit);
        let seconds = launch();
        set_alarm(Duration::ZERO);
        seconds
    })
}

/// Launches a kernel a few times, and returns the median of the seconds that `once` reports.
pub(crate) fn sample<E>(mut once: impl FnMut() -> Result<f64, E>) -> Result<f64, E> {
    let (first, mut samples) = (once()?, Vec::new());
    if first > LONG_SECONDS {
        return Ok(first);
    }
    while samples.len() < SAMPLES && samples.iter().sum::<f64>() < SAMPLING_SECONDS {
        samples.push(once()?);
    }
    Ok(median(samples))
}

/// Within a launch of [`time`]: does `work` that is no part of the launch, and then starts its `limit` afresh.
pub(crate) fn off_the_clock<T>(limit: Duration, work: impl FnOnce() -> T) -> T {
    set_alarm(Duration::ZERO);
    let result = work();
    set_alarm(limit);
    result
}

/// Zero turns it off.
fn set_alarm(after: Duration) {
    let time =
        |time: Duration| libc::timeval { tv_sec: time.as_secs() as _, tv_usec: time.subsec_micros() as _ };
    let timer = libc::itimerval { it_interval: time(Duration::ZERO), it_value: time(after) };
    // SAFETY: `timer` is live, and the old value may be null.
    unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, std::ptr::null_mut()) };
}
