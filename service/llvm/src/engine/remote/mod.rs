//! The service's handle to a worker.

mod printed;
mod stock;

use std::fs::File;
use std::io::{self, ErrorKind as Io};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Exit, Result};
use optgym_runtime::process::affinity::{Placement, on_claimed_core};
use optgym_runtime::process::channel::Channel;
use optgym_runtime::process::{Command, Owner, Scratch, Supervised, helper, interrupt, kills};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;

use self::stock::Stock;
use crate::toolchain::Toolchain;
use crate::worker::protocol::{Hello, Question, Reply, WorkerRequest};

/// Starting and forking do no work on a module, so a short limit on steps does not apply to them.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(20);

/// A first worker and all its forks. They die together when the last handle to any of them is dropped.
struct ProcessTree {
    _supervisor: Supervised,
    /// Their working folder, for the odd pass that writes a file.
    _scratch: Scratch,
    owner: Owner,
}

/// Something that holds a module and answers requests about it.
pub(crate) enum Worker {
    Process(Process),
    Stock(Stock),
}

impl Worker {
    /// Starts the worker that others are forked from. It is a process if the toolchain has libLLVM.
    pub fn start(toolchain: &Toolchain, memory_limit: usize) -> Result<(Self, Hello)> {
        match &toolchain.library {
            Some(library) => kills::retry(|| Process::start(library, memory_limit))
                .map(|(process, hello)| (Self::Process(process), hello)),
            None => Stock::start(toolchain, memory_limit).map(|(stock, hello)| (Self::Stock(stock), hello)),
        }
    }

    /// An exact copy, module and all.
    pub fn fork(&mut self) -> Result<Self> {
        match self {
            Self::Process(process) => process.fork().map(Self::Process),
            Self::Stock(stock) => Ok(Self::Stock(stock.clone())),
        }
    }

    pub fn ask<'a, T: DeserializeOwned>(
        &mut self,
        question: impl Question<'a, T>,
        timeout: Duration,
    ) -> Result<T> {
        let request = &WorkerRequest::new(question);
        match self {
            Self::Process(process) => {
                let reply = process.exchange(request, &[], timeout);
                process.interpret(reply, || describe(request))
            }
            Self::Stock(stock) => stock.ask(request, timeout),
        }
    }

    fn process(&self) -> Option<&Process> {
        if let Self::Process(process) = self { Some(process) } else { None }
    }

    pub fn pid(&self) -> Option<i32> {
        self.process()?.pid.map(|pid| pid.as_raw_nonzero().get())
    }

    /// Whether a request has found it dead or hung.
    pub fn is_lost(&self) -> bool {
        self.process().is_some_and(|process| process.is_lost)
    }

    pub fn is_alive(&self) -> bool {
        self.process().is_none_or(|process| !process.is_lost && !process.channel.is_closed(Duration::ZERO))
    }
}

/// A process that has loaded libLLVM.
pub(crate) struct Process {
    channel: Channel,
    stderr: File,
    /// Unknown for a tree's first worker, which is left to its supervisor.
    pid: Option<Pid>,
    placement: Placement,
    timeout: Duration,
    /// Whether it has died or stopped answering.
    is_lost: bool,
    tree: Arc<ProcessTree>,
}

/// The two ends of a new worker's socket, and its standard error.
fn descriptors_for_worker() -> io::Result<(UnixStream, UnixStream, File)> {
    let (ours, theirs) = UnixStream::pair()?;
    Ok((ours, theirs, memfd_create("optgym-stderr", MemfdFlags::CLOEXEC)?.into()))
}

impl Process {
    /// Starts the first worker of a tree.
    fn start(library: &Path, memory_limit: usize) -> Result<(Self, Hello)> {
        let failed = |error| Error::io("cannot start an LLVM worker", error);
        let (ours, theirs, stderr) = descriptors_for_worker().map_err(failed)?;
        let (program, args) = helper::invocation(crate::ID)?;
        let scratch = Scratch::new()?;
        let command = Command::new(program).args(args).within(&scratch).memory_limit(Some(memory_limit));
        let supervisor = command.start_daemon(theirs, stderr.try_clone().map_err(failed)?)?;
        let tree = Arc::new(ProcessTree {
            _supervisor: supervisor,
            _scratch: scratch,
            owner: Owner::this_process(),
        });
        let mut worker = Self::new(ours, stderr, None, tree);
        let hello = worker.exchange(&library.as_os_str(), &[], STARTUP_TIMEOUT);
        if hello.as_ref().is_err_and(is_hang_up) && !worker.read_stderr().is_empty() {
            return Err(helper::failure(&worker.read_stderr()));
        }
        match worker.interpret(hello, || (format!("loading {}", library.display()), Vec::new())) {
            Ok(hello) => Ok((worker, hello)),
            // What is no helper at all ends in silence too.
            Err(error) if kills::was_killed(&error) => {
                Err(error.context("the optgym helper did not answer").with_kind(ErrorKind::ToolMissing))
            }
            Err(error) => Err(error),
        }
    }

    fn new(socket: UnixStream, stderr: File, pid: Option<Pid>, tree: Arc<ProcessTree>) -> Self {
        let (channel, placement) = (Channel::new(socket), Placement::default());
        Self { channel, stderr, pid, placement, timeout: Duration::ZERO, is_lost: false, tree }
    }

    fn fork(&mut self) -> Result<Self> {
        let (ours, theirs, stderr) =
            descriptors_for_worker().map_err(|error| Error::io("cannot fork an LLVM worker", error))?;
        let request = WorkerRequest::new(WorkerRequest::Fork);
        let reply = self.exchange(&request, &[theirs.as_fd(), stderr.as_fd()], STARTUP_TIMEOUT);
        let pid = self.interpret(reply, || describe(&request))?;
        let mut fork = Self::new(ours, stderr, Pid::from_raw(pid), self.tree.clone());
        fork.placement = self.placement;
        Ok(fork)
    }

    fn exchange<T: DeserializeOwned>(
        &mut self,
        message: &impl serde::Serialize,
        descriptors: &[std::os::fd::BorrowedFd<'_>],
        timeout: Duration,
    ) -> io::Result<Reply<T>> {
        if self.is_lost {
            return Err(Io::BrokenPipe.into());
        }
        if timeout != self.timeout {
            self.channel.set_timeout(timeout)?;
            self.timeout = timeout;
        }
        if !self.placement.suits()
            && let Some(pid) = self.live_pid()
        {
            self.placement.adjust(pid);
        }
        on_claimed_core(|| match self.channel.send(message, descriptors) {
            // A worker that has died may still have left word of how.
            Err(error) if !matches!(error.kind(), Io::BrokenPipe | Io::ConnectionReset) => Err(error),
            _ => self.channel.receive(),
        })
    }

    /// Only the worker holds the other end of the socket, so while that is open the pid is still its own.
    fn live_pid(&self) -> Option<Pid> {
        self.pid.filter(|_| self.tree.owner.is_this_process() && !self.channel.is_closed(Duration::ZERO))
    }

    /// `describe` gives what the worker was doing, in words and as arguments of `opt`.
    fn interpret<T>(
        &mut self,
        reply: io::Result<Reply<T>>,
        describe: impl FnOnce() -> (String, Vec<String>),
    ) -> Result<T> {
        let exit = match reply {
            Ok(Reply::Done(value)) => return Ok(value),
            Ok(Reply::Refused(error)) => return Err(error),
            Ok(Reply::Died(exit)) => Ok(exit),
            Err(error) if matches!(error.kind(), Io::WouldBlock | Io::TimedOut) => Ok(Exit::TimedOut),
            Err(error) if is_hang_up(&error) => Ok(Exit::Signal(libc::SIGKILL)),
            Err(error) => Err(error),
        };
        if !std::mem::replace(&mut self.is_lost, true) {
            optgym_runtime::metrics::WORKER_RESTARTS.increment();
        }
        if interrupt::has_stopped() {
            return Err(interrupt::error());
        }
        let (doing, args) = describe();
        let exit = exit.map_err(|error| match error.kind() {
            Io::InvalidData => Error::new(
                ErrorKind::Protocol,
                format!("the LLVM worker's reply to {doing} cannot be decoded: {error}"),
            ),
            _ => Error::io(format_args!("cannot talk to the LLVM worker about {doing}"), error),
        })?;
        let error = match exit {
            Exit::TimedOut => {
                Error::new(ErrorKind::Timeout, format!("LLVM spent over {:?} {doing}", self.timeout))
            }
            _ if kills::is_kill(exit) => {
                Error::new(ErrorKind::Crashed, format!("the LLVM worker was killed while {doing}"))
            }
            _ => Error::new(ErrorKind::Crashed, format!("LLVM crashed while {doing}")),
        };
        let command = ["optgym-llvm".to_owned()].into_iter().chain(args).collect();
        Err(error.with_process(command, exit, &self.read_stderr()))
    }

    /// The end of what it has printed during the current request.
    fn read_stderr(&self) -> Vec<u8> {
        let len = self.stderr.metadata().map_or(0, |metadata| metadata.len());
        let mut tail = vec![0; len.min(1 << 16) as usize];
        let start = len - tail.len() as u64;
        self.stderr.read_exact_at(&mut tail, start).map(|()| tail).unwrap_or_default()
    }
}

/// Whether the worker's end of the socket has closed.
fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), Io::UnexpectedEof | Io::BrokenPipe | Io::ConnectionReset)
}

/// What a worker does for a request, in words and as arguments of `opt`.
fn describe(request: &WorkerRequest<'_>) -> (String, Vec<String>) {
    match request {
        WorkerRequest::Run { runs, .. } | WorkerRequest::Outline { runs, .. } => {
            (format!("running {}", runs[0].pipeline), runs[0].opt_run().to_words())
        }
        WorkerRequest::Import { name, .. } => (format!("reading {name}"), Vec::new()),
        _ => ("handling the module".to_owned(), Vec::new()),
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(pid) = self.live_pid() {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}
