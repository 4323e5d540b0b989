//! The protocol between an environment and its worker process. Each kind of request is a type that names the type of
//! its reply, so neither side can take a reply for something else.
//!
//! The worker is first greeted, and answers with its device's name or an error. After that each request is two
//! messages, its [`Request::NAME`] and itself, and has one in reply.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::channel::Channel;
use super::daemon::{Daemon, Silence, Turns};
use super::{helper, interrupt};

/// Something that a worker can be asked.
pub trait Request: Serialize {
    /// Tells it from the same worker's other requests.
    const NAME: &'static str;
    /// What the worker answers with.
    type Reply: Serialize + DeserializeOwned;
}

/// An environment's worker process, for code that may crash or hang: this executable again, supervised, in
/// [`Environment::run_worker`](crate::Environment::run_worker).
///
/// It starts at the first request, and again after it has died or been killed. Threads take turns with it.
pub struct Worker {
    env: &'static str,
    daemon: Turns<Option<Daemon>>,
}

impl Worker {
    /// The worker of the environment with this id.
    pub fn new(env: &'static str) -> Self {
        Self { env, daemon: Turns::default() }
    }

    /// Sends a request and waits for its reply. A worker that dies gives [`ErrorKind::Crashed`], with what it
    /// printed. One that is silent for `timeout` is killed, and gives [`ErrorKind::Timeout`].
    pub fn ask<R: Request>(&self, request: &R, timeout: Duration) -> Result<R::Reply> {
        let start = || Daemon::start(self.env, &(), |command, _| command, helper::failure);
        self.daemon.with(start, |daemon| {
            let reply = daemon.request(request, timeout).map_err(|silence| match silence {
                Silence::TimedOut if interrupt::has_stopped() => interrupt::error(),
                Silence::TimedOut => {
                    Error::new(ErrorKind::Timeout, format!("the worker did not answer in {timeout:?}"))
                }
                Silence::Died => Error::new(ErrorKind::Crashed, daemon.exit_report("the worker died")),
            });
            let is_sound = reply.is_ok();
            (reply, is_sound)
        })?
    }
}

/// The worker's side: the requests that come to it.
///
/// ```no_run
/// # use optgym_runtime::process::{Inbox, Request};
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Square(i64);
///
/// impl Request for Square {
///     const NAME: &str = "square";
///     type Reply = i64;
/// }
///
/// let mut inbox = Inbox::open()?;
/// while inbox.wait()? {
///     inbox.answer(|Square(number)| number * number)?;
/// }
/// # Ok::<(), optgym_proto::Error>(())
/// ```
pub struct Inbox {
    /// Open until the process ends. The service reads the log when it closes, and must find the worker's error there.
    channel: ManuallyDrop<Channel>,
    /// The name of the request that has come and has not been answered.
    waiting: Option<String>,
}

fn cut_off(error: io::Error) -> Error {
    Error::io("the worker lost its service", error)
}

impl Inbox {
    /// Takes over this process's standard output, which is how a [`Worker`] reaches it. Whatever is printed from
    /// then on goes to standard error, and is shown if the worker dies.
    pub fn open() -> Result<Self> {
        Self::open_device(|()| Ok(()), |()| String::new()).map(|(inbox, ())| inbox)
    }

    /// The same for the worker of a `Daemon`, whose greeting says what device to `open`.
    #[doc(hidden)]
    pub fn open_device<W: DeserializeOwned, D>(
        open: impl FnOnce(W) -> Result<D>,
        name: impl FnOnce(&D) -> String,
    ) -> Result<(Self, D)> {
        let socket = io::stdout().as_fd().try_clone_to_owned().map_err(cut_off)?;
        let mut channel = ManuallyDrop::new(Channel::new(socket.into()));
        rustix::stdio::dup2_stdout(io::stderr()).map_err(|error| cut_off(error.into()))?;
        let device = open(channel.receive().map_err(cut_off)?);
        channel.send(&device.as_ref().map(name), &[]).map_err(cut_off)?;
        Ok((Self { channel, waiting: None }, device?))
    }

    /// Waits for the next request. `false` means that there will be no more. It is an error if the last one found
    /// no [`answer`](Self::answer).
    pub fn wait(&mut self) -> Result<bool> {
        if let Some(name) = &self.waiting {
            return Err(Error::new(ErrorKind::Protocol, format!("the worker does not answer {name:?}")));
        }
        self.waiting = self.channel.receive().ok();
        Ok(self.waiting.is_some())
    }

    /// Answers the request that has come, if it is an `R`, and otherwise does nothing.
    pub fn answer<R: Request + DeserializeOwned>(&mut self, reply: impl FnOnce(R) -> R::Reply) -> Result<()> {
        if self.waiting.take_if(|name| name == R::NAME).is_none() {
            return Ok(());
        }
        let request = self.channel.receive().map_err(cut_off)?;
        self.channel.send(&reply(request), &[]).map_err(cut_off)
    }
}
