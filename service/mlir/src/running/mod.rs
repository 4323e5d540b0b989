//! Checking and timing kernels. They run in a worker, one at a time.

mod buffer;
mod protocol;
pub(crate) mod worker;

use optgym_proto::{ErrorKind, Result, Verdict};
use optgym_runtime::Permissions;
use optgym_runtime::process::daemon::{Daemon, Turns, retry_crash};
use optgym_runtime::process::{Command, Request, helper};

use self::protocol::{Check, Kernel, Time};
use crate::build::Builder;
use crate::schedule::Schedule;

pub(crate) const ID: &str = "mlir-v0";

pub(crate) struct Runner {
    pub builder: Builder,
    pub threads: usize,
    pub permissions: Permissions,
    worker: Turns<Option<Daemon>>,
}

impl Runner {
    pub fn new(builder: Builder, threads: usize, permissions: Permissions) -> Self {
        Self { builder, threads, permissions, worker: Turns::default() }
    }

    /// Whether the schedule gives the unscheduled function's results.
    pub fn validate(&self, schedule: &Schedule) -> Result<Verdict> {
        match self.ask(schedule, Check) {
            Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) => {
                Ok(Verdict::NotRun(error.message().into()))
            }
            fault => Ok(fault?.map_or(Verdict::Passed, Verdict::Failed)),
        }
    }

    pub fn seconds(&self, schedule: &Schedule) -> Result<f64> {
        self.ask(schedule, Time)
    }

    fn ask<T, R: Request<Reply = Result<T>>>(
        &self,
        schedule: &Schedule,
        request: fn(Kernel) -> R,
    ) -> Result<T> {
        self.permissions.need_programs("running a kernel")?;
        let (payload, tools) = (&schedule.payload, &self.builder.tools);
        let request = request(Kernel {
            scheduled: self.builder.library(schedule)?.to_vec(),
            unscheduled: self.builder.library(&Schedule::new(payload.clone()))?.to_vec(),
            arguments: payload.arguments.clone(),
            results: payload.results.clone(),
        });
        let prepare = |command: Command, _: &_| command.env("OMP_NUM_THREADS", self.threads.to_string());
        let start = || Daemon::start(ID, &tools.openmp().ok(), prepare, helper::failure);
        retry_crash(|| {
            self.worker.with(start, |daemon| {
                let reply = daemon.run_code(&request, tools.timeout);
                // A kernel that was wrong may have harmed anything in the process.
                let is_sound = reply.as_ref().is_ok_and(Result::is_ok);
                (reply, is_sound)
            })?
        })?
    }
}
