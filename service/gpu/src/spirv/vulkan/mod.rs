//! Running shaders. The driver lives in a [`worker`] process, so a shader that hangs or crashes takes only that.

mod device;
mod loaded;
mod objects;
mod pipeline;
mod protocol;
pub(super) mod worker;

use std::borrow::Cow;
use std::time::Duration;

use optgym_proto::{Digest, Result};
use optgym_runtime::process::daemon::{Daemon, START_TIMEOUT, Silence, Turns};
use optgym_runtime::process::{Command, Request, helper, interrupt};
use serde_bytes::ByteBuf;

pub(super) use self::protocol::{Bound, Descriptor, Dispatch, Failure, Memory, Reply, Texels, Workload};
use self::protocol::{Execute, Fetch, Load, Requirements, Select};
use super::binary::Shader;
use super::reflect::Interface;
use super::shared_memory;
use crate::kernel::Outcome;

/// The drivers' caches would fill the user's home with shaders that are run once, and Mesa's choice of a default
/// device would look for a display.
const QUIET_DRIVERS: [(&str, &str); 3] =
    [("MESA_SHADER_CACHE_DISABLE", "true"), ("__GL_SHADER_DISK_CACHE", "0"), ("NODEVICE_SELECT", "1")];

/// One device, which runs one workload at a time. Its worker starts when it is first needed.
pub(super) struct Device {
    /// The id of the environment whose worker it starts.
    environment: &'static str,
    pub wanted: Option<String>,
    worker: Turns<Option<Daemon>>,
}

/// A workload with its shaders.
pub(super) struct Submission<'a> {
    /// It names both.
    pub key: Digest,
    pub workload: &'a Workload,
    pub shaders: &'a [Shader],
    pub build_timeout: Duration,
    pub run_timeout: Duration,
}

/// A workload that is on the device, and has had the first run, which is slower than the rest.
pub(super) struct Ready<'a> {
    worker: &'a mut Daemon,
    timeout: Duration,
}

impl Device {
    pub fn new(environment: &'static str, wanted: Option<String>) -> Self {
        Self { environment, wanted, worker: Turns::default() }
    }

    pub fn name(&self) -> Result<String> {
        self.with_worker(|worker| (worker.device.clone(), true))
    }

    /// The outer error is no fault of the shaders. The inner one is.
    pub fn with<T>(
        &self,
        submission: &Submission<'_>,
        act: impl Fn(&mut Ready<'_>) -> Reply<T>,
    ) -> Result<Reply<T>> {
        let attempt = || {
            self.with_worker(|worker| {
                let reply = Ready::load(worker, submission).and_then(|mut ready| act(&mut ready));
                let is_sound = reply.is_ok();
                (reply, is_sound)
            })
        };
        // A worker that died may have been killed from outside. A second death is the shader's doing.
        let reply = match attempt()? {
            Err(Failure { outcome: Outcome::Crash, .. }) => attempt()?,
            reply => reply,
        };
        if reply.is_err() && interrupt::has_stopped() { Err(interrupt::error()) } else { Ok(reply) }
    }

    fn with_worker<T>(&self, act: impl FnOnce(&mut Daemon) -> (T, bool)) -> Result<T> {
        let prepare = |command: Command, _: &_| {
            QUIET_DRIVERS.iter().fold(command, |command, (key, value)| command.env(key, value))
        };
        self.worker.with(|| Daemon::start(self.environment, &self.wanted, prepare, helper::failure), act)
    }
}

impl<'a> Ready<'a> {
    fn load(worker: &'a mut Daemon, submission: &Submission<'_>) -> Reply<Self> {
        let (key, workload, building) =
            (submission.key.to_string(), submission.workload, "building the shader");
        let mut ready = Self { worker, timeout: submission.run_timeout };
        if !ready.ask(Select(key.clone()), building, submission.build_timeout)? {
            let shaders = submission.shaders.iter().map(|shader| shader.bytes.to_vec().into()).collect();
            let capabilities =
                submission.shaders.iter().flat_map(|shader| Interface::of(shader).capabilities).collect();
            let shared = |one: &Dispatch| shared_memory::bytes(&submission.shaders[one.shader], &one.entry);
            let requirements = Requirements {
                capabilities,
                shared_bytes: workload.dispatches.iter().map(shared).max().unwrap_or(0),
            };
            ready.ask(
                Load { key, workload: Cow::Borrowed(workload), shaders, requirements },
                building,
                submission.build_timeout,
            )?;
            ready.run()?;
        }
        Ok(ready)
    }

    /// Runs it from its first data, and returns the seconds that the dispatches took.
    pub fn run(&mut self) -> Reply<f64> {
        self.ask(Execute, "the shader", self.timeout)
    }

    /// What the last run left in each memory.
    pub fn fetch(&mut self) -> Reply<Vec<ByteBuf>> {
        self.ask(Fetch, "reading the results", START_TIMEOUT)
    }

    fn ask<T>(&mut self, request: impl Request<Reply = Reply<T>>, what: &str, timeout: Duration) -> Reply<T> {
        self.worker.request(&request, timeout).map_err(|silence| match silence {
            Silence::TimedOut => {
                Failure::new(Outcome::Timeout, format!("{what} did not finish in {timeout:?}"))
            }
            Silence::Died => Failure::new(
                Outcome::Crash,
                self.worker.exit_report(&format!("{what} killed the driver's process")),
            ),
        })?
    }
}
