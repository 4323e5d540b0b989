//! Running shaders. The driver lives in a [`worker`] process, so a shader that hangs or crashes takes only that.

mod device;
mod loaded;
mod objects;
mod pipeline;
mod protocol;
pub(super) mod worker;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::Duration;

use optgym_proto::{Digest, Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use self::protocol::Request;
pub(super) use self::protocol::{Bound, Descriptor, Dispatch, Failure, Job, Memory, Reply, Texels};
use super::binary::Shader;
use super::reflect::Interface;
use crate::kernel::Outcome;
use crate::lock;
use crate::metrics::WORKER_RESTARTS;
use crate::process::channel::Channel;
use crate::process::{Command, Owner, Scratch, Supervised, helper, interrupt};

/// A driver can take this long to start, however short the limit on a run is.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// The drivers' caches would fill the user's home with shaders that are run once, and Mesa's choice of a default
/// device would look for a display.
const QUIET_DRIVERS: [(&str, &str); 3] =
    [("MESA_SHADER_CACHE_DISABLE", "true"), ("__GL_SHADER_DISK_CACHE", "0"), ("NODEVICE_SELECT", "1")];

/// One device, which runs one job at a time. Its worker starts when it is first needed.
pub(super) struct Device {
    pub wanted: Option<String>,
    worker: Mutex<Option<Worker>>,
    /// Held by whoever is next, so that a thread that measures without pause cannot starve another.
    queue: Mutex<()>,
}

/// A job with its shaders.
pub(super) struct Work<'a> {
    /// It names both.
    pub key: Digest,
    pub job: &'a Job,
    pub shaders: &'a [Shader],
    pub build_timeout: Duration,
    pub run_timeout: Duration,
}

/// A job that is on the device, and has had the first run, which is slower than the rest.
pub(super) struct Ready<'a> {
    worker: &'a mut Worker,
    timeout: Duration,
}

impl Device {
    pub fn new(wanted: Option<String>) -> Self {
        Self { wanted, worker: Mutex::default(), queue: Mutex::default() }
    }

    pub fn name(&self) -> Result<String> {
        self.with_worker(|worker| (worker.device.clone(), true))
    }

    /// The outer error is no fault of the shaders. The inner one is.
    pub fn with<T>(&self, work: &Work<'_>, act: impl Fn(&mut Ready<'_>) -> Reply<T>) -> Result<Reply<T>> {
        let attempt = || {
            self.with_worker(|worker| match worker.load(work).and_then(|mut ready| act(&mut ready)) {
                Ok(value) => (Ok(value), true),
                // A device may not survive a failure.
                Err(failure) => {
                    WORKER_RESTARTS.increment();
                    (Err(failure), false)
                }
            })
        };
        // A worker that died may have been killed from outside. A second death is the shader's doing.
        let reply = match attempt()? {
            Err(Failure { outcome: Outcome::Crash, .. }) => attempt()?,
            reply => reply,
        };
        if reply.is_err() && interrupt::has_stopped() { Err(interrupt::error()) } else { Ok(reply) }
    }

    /// `act` also says whether the worker can be used again.
    fn with_worker<T>(&self, act: impl FnOnce(&mut Worker) -> (T, bool)) -> Result<T> {
        let mut slot = {
            let _next = lock(&self.queue);
            lock(&self.worker)
        };
        slot.take_if(|worker| !worker.owner.is_this_process());
        if slot.take_if(|worker| worker.channel.is_closed(Duration::ZERO)).is_some() {
            WORKER_RESTARTS.increment();
        }
        let mut worker = slot.take().map_or_else(|| Worker::start(&self.wanted), Ok)?;
        let (value, is_sound) = act(&mut worker);
        *slot = is_sound.then_some(worker);
        Ok(value)
    }
}

impl Ready<'_> {
    /// Runs it from its first data, and returns the seconds that the dispatches took.
    pub fn run(&mut self) -> Reply<f64> {
        self.worker.ask(Request::Run, "the shader", self.timeout)
    }

    /// What the last run left in each memory.
    pub fn fetch(&mut self) -> Reply<Vec<ByteBuf>> {
        self.worker.ask(Request::Fetch, "reading the results", START_TIMEOUT)
    }
}

struct Worker {
    device: String,
    channel: Channel,
    stderr: File,
    owner: Owner,
    _supervisor: Supervised,
    _scratch: Scratch,
}

impl Worker {
    fn start(wanted: &Option<String>) -> Result<Self> {
        let failed = |error| Error::io("cannot start the Vulkan worker", error);
        let (scratch, (program, args)) = (Scratch::new()?, helper::invocation(super::ID)?);
        let (ours, theirs) = UnixStream::pair().map_err(failed)?;
        let stderr = tempfile::tempfile_in(scratch.path()).map_err(failed)?;
        let command = Command::new(program).args(args).within(&scratch).with_devices().memory_limit(None);
        let command = QUIET_DRIVERS.iter().fold(command, |command, (key, value)| command.env(key, value));
        let mut worker = Self {
            device: String::new(),
            channel: Channel::new(ours),
            _supervisor: command.start_daemon(theirs, stderr.try_clone().map_err(failed)?)?,
            stderr,
            owner: Owner::this_process(),
            _scratch: scratch,
        };
        worker.device = match worker.exchange::<Result<String>>(wanted, START_TIMEOUT) {
            Ok(device) => device?,
            Err(_) if interrupt::has_stopped() => return Err(interrupt::error()),
            Err(_) => return Err(helper::failure(worker.said().as_bytes())),
        };
        Ok(worker)
    }

    fn load(&mut self, work: &Work<'_>) -> Reply<Ready<'_>> {
        let (key, job, building) = (work.key.to_string(), work.job, "building the shader");
        let is_loaded: bool = self.ask(Request::Select(key.clone()), building, work.build_timeout)?;
        let mut ready = Ready { worker: self, timeout: work.run_timeout };
        if !is_loaded {
            let shaders = work.shaders.iter().map(|shader| shader.bytes.to_vec().into()).collect();
            let capabilities =
                work.shaders.iter().flat_map(|shader| Interface::of(shader).capabilities).collect();
            let request = Request::Load { key, job, shaders, capabilities };
            ready.worker.ask::<()>(request, building, work.build_timeout)?;
            ready.run()?;
        }
        Ok(ready)
    }

    fn exchange<T: DeserializeOwned>(
        &mut self,
        message: &impl Serialize,
        timeout: Duration,
    ) -> io::Result<T> {
        self.channel.set_timeout(timeout)?;
        self.channel.send(message, &[])?;
        self.channel.receive()
    }

    fn ask<T: DeserializeOwned>(
        &mut self,
        request: Request<&Job>,
        what: &str,
        timeout: Duration,
    ) -> Reply<T> {
        self.exchange(&request, timeout).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                Failure::new(Outcome::Timeout, format!("{what} did not finish in {timeout:?}"))
            }
            _ => Failure::new(
                Outcome::Crash,
                format!("{what} killed the driver's process\n{}", self.said()).trim_end(),
            ),
        })?
    }

    /// The start of its standard error.
    fn said(&self) -> String {
        let (mut file, mut said) = (&self.stderr, Vec::new());
        let _ = file.rewind().and_then(|()| file.take(1000).read_to_end(&mut said));
        String::from_utf8_lossy(&said).into_owned()
    }
}
