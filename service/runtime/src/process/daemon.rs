//! A worker process that holds a device's driver from one request to the next, and taking turns with it.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::channel::Channel;
use super::{Command, Owner, Request, Scratch, Supervised, helper, interrupt, kills};
use crate::lock;
use crate::metrics::WORKER_RESTARTS;

/// A driver can take this long to start, however short the limit on a run is.
pub const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How much of a worker's log goes into an error.
const REPORTED_BYTES: usize = 1000;

pub struct Daemon {
    /// The name of the device that it has opened.
    pub device: String,
    channel: Channel,
    log: File,
    /// Why its last reply could not be read, if one came.
    garbled: Option<String>,
    owner: Owner,
    _process: (Supervised, Scratch),
}

/// Why a daemon gave no answer.
pub enum Silence {
    /// Or the wait was given up, which [`interrupt::has_stopped`] tells.
    TimedOut,
    /// Or its reply could not be read, which [`Daemon::exit_report`] and its log tell.
    Died,
}

impl Daemon {
    /// Starts the worker of the environment `id`, which answers `wanted` with a device's name or an error. If it
    /// does neither, `blame` makes the error from what it printed.
    pub fn start(
        id: &str,
        wanted: &impl Serialize,
        prepare: impl Fn(Command, &Scratch) -> Command,
        blame: fn(&[u8]) -> Error,
    ) -> Result<Self> {
        let attempt = || {
            let mut daemon = Self::spawn(id, &prepare)?;
            match daemon.ask::<Result<String>>(wanted, START_TIMEOUT) {
                Ok(device) => Ok(Ok(Self { device: device?, ..daemon })),
                Err(_) if interrupt::has_stopped() => Err(interrupt::error()),
                Err(silence) => Ok(Err((silence, daemon.take_log(REPORTED_BYTES)))),
            }
        };
        // One that dies without a word may have been killed from outside.
        let started = kills::retry_while(
            |started| matches!(started, Ok(Err((Silence::Died, said))) if said.is_empty()),
            attempt,
        );
        started?.map_err(|(_, said)| blame(&said))
    }

    fn spawn(id: &str, prepare: impl Fn(Command, &Scratch) -> Command) -> Result<Self> {
        let failed = |error| Error::io(format_args!("cannot start a worker of {id}"), error);
        let (scratch, (program, args)) = (Scratch::new()?, helper::invocation(id)?);
        let (ours, theirs) = UnixStream::pair().map_err(failed)?;
        let log = tempfile::tempfile_in(scratch.path()).map_err(failed)?;
        let command = prepare(Command::new(program).args(args), &scratch);
        let command = command.within(&scratch).with_devices().memory_limit(None);
        let process = (command.start_daemon(theirs, log.try_clone().map_err(failed)?)?, scratch);
        let (channel, owner) = (Channel::new(ours), Owner::this_process());
        Ok(Self { device: String::new(), channel, log, garbled: None, owner, _process: process })
    }

    /// Sends a request that the worker's `Inbox` answers.
    pub fn request<R: Request>(&mut self, request: &R, timeout: Duration) -> Result<R::Reply, Silence> {
        let named = self.channel.set_timeout(timeout).and_then(|()| self.channel.send(&R::NAME, &[]));
        named.map_err(|_| Silence::Died)?;
        self.ask(request, timeout)
    }

    /// The same for a request that runs generated code, which is blamed if there is no answer.
    pub fn run_code<R: Request>(&mut self, request: &R, timeout: Duration) -> Result<R::Reply> {
        self.request(request, timeout).map_err(|silence| match silence {
            _ if interrupt::has_stopped() => interrupt::error(),
            Silence::TimedOut => {
                Error::new(ErrorKind::Timeout, format!("the generated code did not finish in {timeout:?}"))
            }
            Silence::Died => Error::new(
                ErrorKind::Crashed,
                self.exit_report("the process that runs the generated code died"),
            ),
        })
    }

    fn ask<T: DeserializeOwned>(
        &mut self,
        message: &impl Serialize,
        timeout: Duration,
    ) -> Result<T, Silence> {
        let sent = self.channel.set_timeout(timeout).and_then(|()| self.channel.send(message, &[]));
        sent.and_then(|()| self.channel.receive()).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => Silence::TimedOut,
            io::ErrorKind::InvalidData => {
                let why = self.garbled.insert(format!("the worker's reply cannot be decoded: {error}"));
                let _ = writeln!(self.log, "{why}");
                Silence::Died
            }
            _ => Silence::Died,
        })
    }

    /// The start of what it has printed since this was last called. It shares the file's position.
    pub fn take_log(&mut self, limit: usize) -> Vec<u8> {
        let (mut file, mut bytes) = (&self.log, Vec::new());
        let _ = file.rewind().and_then(|()| file.take(limit as u64).read_to_end(&mut bytes));
        let _ = file.set_len(0).and_then(|()| file.rewind());
        bytes
    }

    /// `what` happened, and then what it printed.
    pub fn exit_report(&mut self, what: &str) -> String {
        let said = String::from_utf8_lossy(&self.take_log(REPORTED_BYTES)).into_owned();
        let text = match self.garbled.take() {
            Some(why) => format!("{why}\n{}", said.replace(&why, "")),
            None => format!("{what}\n{said}"),
        };
        text.trim_end().to_owned()
    }

    /// Whether it belongs to the process that this one was forked from.
    pub fn is_inherited(&self) -> bool {
        !self.owner.is_this_process()
    }
}

/// Asks once more if a worker died, since it may have been killed from outside. A second death is the code's doing.
pub fn retry_crash<T>(ask: impl Fn() -> Result<T>) -> Result<T> {
    ask().or_else(|error| if error.kind() == ErrorKind::Crashed { ask() } else { Err(error) })
}

/// Lets one thread at a time use a device, so that runs do not disturb each other.
#[derive(Default)]
pub struct Turns<T = ()> {
    turn: Mutex<T>,
    /// Held by whoever is next, so that a thread that measures without pause cannot starve another.
    queue: Mutex<()>,
}

impl<T> Turns<T> {
    pub fn wait(&self) -> MutexGuard<'_, T> {
        let _next = lock(&self.queue);
        lock(&self.turn)
    }
}

impl Turns<Option<Daemon>> {
    /// Takes a turn with the daemon, which is started if there is none. `act` also says whether it can be used
    /// again, since a device may not survive a failure.
    pub fn with<T>(
        &self,
        start: impl FnOnce() -> Result<Daemon>,
        act: impl FnOnce(&mut Daemon) -> (T, bool),
    ) -> Result<T> {
        let mut slot = self.wait();
        slot.take_if(|daemon| daemon.is_inherited());
        if slot.take_if(|daemon| daemon.channel.is_closed(Duration::ZERO)).is_some() {
            WORKER_RESTARTS.increment();
        }
        let mut daemon = slot.take().map_or_else(start, Ok)?;
        let (value, is_sound) = act(&mut daemon);
        if is_sound {
            *slot = Some(daemon);
        } else {
            WORKER_RESTARTS.increment();
        }
        Ok(value)
    }
}
