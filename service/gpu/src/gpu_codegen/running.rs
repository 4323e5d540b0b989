//! Running a state on a GPU, and checking it against the unoptimised module.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use optgym_llvm::library::Cursor;
use optgym_proto::{Digest, Error, ErrorKind, Result};
use optgym_runtime::cache::Cache;
use optgym_runtime::execution::Policy;
use optgym_runtime::process::daemon::{Daemon, START_TIMEOUT, Silence, Turns};
use optgym_runtime::process::{Command, Request, interrupt};

use super::Codegen;
use super::input::Input;
use super::worker::{Finish, LaunchKernel, LoadKernel};
use crate::kernel::driver::{Vendor, with_drivers};
use crate::kernel::run::{Answer, LOG_BYTES, Measured, Run, sample, shortened_log};
use crate::kernel::{Launch, Outcome};

const DATA_BYTES: usize = 512 << 20;

pub(super) struct Device {
    vendor: Vendor,
    number: i32,
    policy: Policy,
    /// There is none until it is needed, or after a run has failed.
    worker: Turns<Option<Daemon>>,
    /// Its name, or why there is none.
    name: Cache<(), Result<String>>,
    launches: Cache<Digest, Arc<Launch>>,
    references: Cache<Digest, Arc<Run>>,
}

impl Device {
    pub fn new(vendor: Vendor, number: i32, policy: Policy) -> Self {
        let (name, launches, references) = (Cache::new(4096), Cache::new(DATA_BYTES), Cache::new(DATA_BYTES));
        Self { vendor, number, policy, worker: Turns::default(), name, launches, references }
    }

    /// Fails with `Unsupported` where there is no such GPU.
    pub fn name(&self) -> Result<String> {
        self.name.get_or_try((), || match self.with_worker(|worker| (worker.device.clone(), true)) {
            Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
            found => Ok((found, 0)),
        })?
    }

    fn run(&self, kernel: &LoadKernel<'_>, limit: Duration) -> Result<Run> {
        let run = self.with_worker(|worker| {
            let answer = measure(worker, kernel, limit);
            let is_sound = answer.is_ok();
            (Run::new((answer, shortened_log(&worker.take_log(2 * LOG_BYTES)))), is_sound)
        })?;
        if run.outcome != Outcome::Pass && interrupt::has_stopped() {
            Err(interrupt::error())
        } else {
            Ok(run)
        }
    }

    fn with_worker<T>(&self, act: impl FnOnce(&mut Daemon) -> (T, bool)) -> Result<T> {
        let prepare = |command: Command, scratch: &_| {
            with_drivers(command.sandboxed(self.policy.sandbox(scratch)), scratch)
        };
        let start_error = |said: &[u8]| {
            let why = format!("the GPU's driver crashed or hung as it started\n{}", shortened_log(said));
            Error::unsupported(why.trim_end())
        };
        self.worker.with(|| Daemon::start(super::ID, &(self.vendor, self.number), prepare, start_error), act)
    }
}

fn measure(worker: &mut Daemon, kernel: &LoadKernel<'_>, limit: Duration) -> Answer<Measured> {
    ask(worker, kernel, START_TIMEOUT)?;
    let seconds = sample(|| ask(worker, &LaunchKernel, limit))?;
    Ok(Measured { seconds, ..ask(worker, &Finish, START_TIMEOUT)? })
}

fn ask<T>(worker: &mut Daemon, request: &impl Request<Reply = Answer<T>>, limit: Duration) -> Answer<T> {
    worker.request(request, limit).map_err(|silence| match silence {
        Silence::TimedOut => (Outcome::Timeout, format!("the time limit of {limit:?} has passed")),
        Silence::Died => (Outcome::Crash, worker.exit_report("the driver's process ended early")),
    })?
}

impl Codegen {
    pub(super) fn run_state(&self, input: &Input, cursor: &mut Cursor) -> Result<Run> {
        let device = &self.device;
        device.policy.check_may_run()?;
        device.name()?;
        let launch = device.launches.get_or_try(input.key, || {
            let launch = input.launch(&self.target)?;
            let weight = launch.weight();
            Ok((Arc::new(launch), weight))
        })?;
        let start = cursor.restarted();
        self.launch(input, cursor, &launch)?.judged(&launch, |attempt| {
            device.references.get_or_try(input.key.then([attempt]), || {
                let run = self.launch(input, &mut start.restarted(), &launch)?;
                let weight = run.weight();
                Ok((Arc::new(run), weight))
            })
        })
    }

    fn launch(&self, input: &Input, cursor: &mut Cursor, launch: &Launch) -> Result<Run> {
        let built = self.built(input, cursor)?;
        let images =
            [&built.object].into_iter().chain(&built.ptx).map(|image| image.clone().into()).collect();
        let limit = input.spec.timeout().unwrap_or(self.device.policy.timeout);
        self.device.run(&LoadKernel { images, launch: Cow::Borrowed(launch) }, limit)
    }
}
