//! Running a state on a GPU, and checking it against the unoptimised module.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use optgym_proto::{Digest, Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Codegen;
use super::input::Input;
use super::worker::{Order, Work};
use crate::cache::Cache;
use crate::envs::llvm::cursor::Cursor;
use crate::execution::Policy;
use crate::kernel::driver::Vendor;
use crate::kernel::job::{self, Answer, Turns};
use crate::kernel::run::{Measured, Run};
use crate::kernel::{Launch, Outcome};
use crate::lock;
use crate::metrics::WORKER_RESTARTS;
use crate::process::channel::Channel;
use crate::process::{Command, Owner, Scratch, Supervised, helper, interrupt};

/// For a driver to start, and to compile PTX.
const START_LIMIT: Duration = Duration::from_secs(120);
const DATA_BYTES: usize = 512 << 20;

pub(super) struct Device {
    vendor: Vendor,
    number: i32,
    policy: Policy,
    turns: Turns,
    /// There is none until it is needed, or after a run has failed.
    worker: Mutex<Option<Worker>>,
    /// Its name, or why there is none.
    name: Cache<(), Result<String>>,
    launches: Cache<Digest, Arc<Launch>>,
    references: Cache<Digest, Arc<Run>>,
}

impl Device {
    pub fn new(vendor: Vendor, number: i32, policy: Policy) -> Self {
        let (name, launches, references) = (Cache::new(4096), Cache::new(DATA_BYTES), Cache::new(DATA_BYTES));
        let (turns, worker) = Default::default();
        Self { vendor, number, policy, turns, worker, name, launches, references }
    }

    /// Fails with `Unsupported` where there is no such GPU.
    pub fn name(&self) -> Result<String> {
        self.name.get_or_try((), || match self.with_worker(|worker| (worker.gpu.clone(), true)) {
            Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
            found => Ok((found, 0)),
        })?
    }

    fn run(&self, work: &Work<'_>, limit: Duration) -> Result<Run> {
        let run = self.with_worker(|worker| {
            let answer = worker.run(work, limit);
            let is_sound = answer.is_ok();
            (Run::new((answer, worker.take_log())), is_sound)
        })?;
        if run.outcome != Outcome::Pass && interrupt::has_stopped() {
            Err(interrupt::error())
        } else {
            Ok(run)
        }
    }

    /// `act` also says whether the worker can be used again.
    fn with_worker<T>(&self, act: impl FnOnce(&mut Worker) -> (T, bool)) -> Result<T> {
        let _turn = self.turns.wait();
        let mut slot = lock(&self.worker);
        let is_live =
            |worker: &Worker| worker.owner.is_this_process() && !worker.channel.is_closed(Duration::ZERO);
        let mut worker = slot.take().filter(is_live).map_or_else(|| Worker::start(self), Ok)?;
        let (value, is_sound) = act(&mut worker);
        if is_sound {
            *slot = Some(worker);
        } else {
            WORKER_RESTARTS.increment();
        }
        Ok(value)
    }
}

struct Worker {
    gpu: String,
    channel: Channel,
    log: File,
    owner: Owner,
    _process: (Supervised, Scratch),
}

impl Worker {
    fn start(device: &Device) -> Result<Self> {
        let (scratch, (program, args)) = (Scratch::new()?, helper::invocation(super::ID)?);
        let ends = || -> io::Result<_> {
            let log = tempfile::tempfile_in(scratch.path())?;
            Ok((UnixStream::pair()?, log.try_clone()?, log))
        };
        let ((ours, theirs), stderr, log) =
            ends().map_err(|error| Error::io("cannot start a worker", error))?;
        let command = Command::new(program).args(args).sandboxed(device.policy.sandbox(&scratch));
        let supervised =
            job::with_drivers(command.within(&scratch), &scratch).start_daemon(theirs, stderr)?;
        let (channel, owner) = (Channel::new(ours), Owner::this_process());
        let mut worker = Self { gpu: String::new(), channel, log, owner, _process: (supervised, scratch) };
        worker.gpu = match worker.ask::<Result<String>>(&(device.vendor, device.number), START_LIMIT) {
            Ok(name) => name?,
            Err(_) if interrupt::has_stopped() => return Err(interrupt::error()),
            Err((_, why)) => {
                let why = format!("the GPU cannot be opened: {why}\n{}", worker.take_log());
                return Err(Error::unsupported(why.trim_end()));
            }
        };
        Ok(worker)
    }

    fn run(&mut self, work: &Work<'_>, limit: Duration) -> Answer<Measured> {
        self.ask::<Answer<()>>(work, START_LIMIT)??;
        let seconds = job::sample(|| self.ask::<Answer<f64>>(&Order::Launch, limit)?)?;
        Ok(Measured { seconds, ..self.ask::<Answer<Measured>>(&Order::Finish, START_LIMIT)?? })
    }

    fn ask<T: DeserializeOwned>(&mut self, message: &impl Serialize, limit: Duration) -> Answer<T> {
        let sent = self.channel.set_timeout(limit).and_then(|()| self.channel.send(message, &[]));
        sent.and_then(|()| self.channel.receive()).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => {
                (Outcome::Timeout, format!("the time limit of {limit:?} has passed"))
            }
            _ => (Outcome::Crash, "the driver's process ended early".into()),
        })
    }

    /// What it has printed since this was last called. It shares the file's position.
    fn take_log(&mut self) -> String {
        let (mut file, mut bytes) = (&self.log, Vec::new());
        let _ = file.rewind().and_then(|()| file.take(2 * job::LOG_BYTES as u64).read_to_end(&mut bytes));
        let _ = file.set_len(0).and_then(|()| file.rewind());
        job::shortened(&bytes)
    }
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
        self.device.run(&Work { images, launch: Cow::Borrowed(launch) }, limit)
    }
}
