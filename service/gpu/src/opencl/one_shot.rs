//! A worker process that answers one request and exits.
//!
//! OpenCL's worker is not kept between runs, since each run has a sandbox and a working folder of its own. It reads
//! the request's name and the request from standard input, and writes the reply to standard output. All else that it
//! or the driver prints is the log. So a driver that crashes or hangs costs one run, and still leaves its log.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Exit, Result};
use optgym_runtime::process::{Command, Request, Scratch, helper};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::kernel::Outcome;
use crate::kernel::run::{Answer, sample, shortened_log};

/// The warm-up and the samples, each of which has the time limit of a run. Few are made if they are slow.
const SLOW_LAUNCHES: u32 = 2;

/// Why a worker has no answer.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Stop {
    /// The kernel is at fault.
    Kernel(Outcome, String),
    Error(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// The command that starts the worker of the environment `id`, with room to build and then to launch.
pub(super) fn worker(id: &str, build_limit: Duration, run_limit: Duration) -> Result<Command> {
    let (program, args) = helper::invocation(id)?;
    Ok(Command::new(program).args(args).timeout(build_limit + SLOW_LAUNCHES * run_limit))
}

/// Has a [`worker`] answer `request`. Also returns its log.
pub(super) fn ask<R: Request>(worker: Command, request: &R) -> Result<(Answer<R::Reply>, String)> {
    let scratch = Scratch::new()?;
    let bytes = postcard::to_stdvec(&(R::NAME, request))
        .map_err(|error| Error::io("a request", io::Error::other(error)))?;
    let output = worker.reading(scratch.path()).stdin(scratch.write("request", bytes)?).output()?;
    let log = shortened_log(&output.stderr);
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

/// The worker's side: the one request that has come to it.
pub(super) struct Received {
    bytes: Vec<u8>,
    replies: File,
}

fn failed(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::io("the worker failed", io::Error::other(error))
}

impl Received {
    /// Reads the request, and sends what is printed from then on to standard error.
    pub fn read() -> Result<Self> {
        let replies = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(failed)?);
        rustix::stdio::dup2_stdout(io::stderr()).map_err(failed)?;
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes).map_err(failed)?;
        Ok(Self { bytes, replies })
    }

    /// Does nothing unless the request is an `R`. Once it has answered it ends the process at once, since some
    /// drivers crash as they unload.
    pub fn answer<R: Request + DeserializeOwned>(
        &mut self,
        work: impl FnOnce(R) -> Result<R::Reply, Stop>,
    ) -> Result<()> {
        let (name, request) = postcard::take_from_bytes::<&str>(&self.bytes).map_err(failed)?;
        if name != R::NAME {
            return Ok(());
        }
        let reply = work(postcard::from_bytes(request).map_err(failed)?);
        self.replies.write_all(&postcard::to_stdvec(&reply).map_err(failed)?).map_err(failed)?;
        // SAFETY: a null stream means all of them, and nothing runs after `_exit`.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(0)
        }
    }

    /// The error for a request that no [`answer`](Self::answer) took.
    pub fn unanswered(self) -> Error {
        Error::new(ErrorKind::Protocol, "the worker does not know the request")
    }
}

/// In a worker: [`sample`]s a kernel, and kills the process if one launch takes longer than `limit`.
pub(super) fn time(limit: Duration, mut launch: impl FnMut() -> Result<f64, Stop>) -> Result<f64, Stop> {
    sample(|| {
        set_alarm(limit);
        let seconds = launch();
        set_alarm(Duration::ZERO);
        seconds
    })
}

/// Within a launch of [`time`]: does `work` that is no part of the launch, and then starts its `limit` afresh.
pub(super) fn untimed<T>(limit: Duration, work: impl FnOnce() -> T) -> T {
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
