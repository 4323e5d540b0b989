//! The one way to start a process.
//!
//! Each command runs under a supervisor, a small process that holds a lifeline to this one. When the command
//! ends, passes a limit, or this process dies, the supervisor kills everything that the command started.

#[doc(hidden)]
pub mod affinity;
#[doc(hidden)]
pub mod channel;
mod child;
#[doc(hidden)]
pub mod daemon;
#[doc(hidden)]
pub mod helper;
#[doc(hidden)]
pub mod interrupt;
#[doc(hidden)]
pub mod kills;
mod per_process;
mod permit;
mod sandbox;
mod scratch;
mod supervisor;
mod worker;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

pub use child::Child;
use optgym_proto::{Error, ErrorKind, Exit, Result};
#[doc(hidden)]
pub use per_process::PerProcess;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};
pub use sandbox::confine;
#[doc(hidden)]
pub use sandbox::{Sandbox, expose_toolchain, widened};
pub use scratch::Scratch;
pub use worker::{Inbox, Request, Worker};

use self::channel::Channel;
use self::permit::Permit;
use self::supervisor::{Order, Report};
use crate::limits;

/// How a command ends when its supervisor is killed.
const KILLED: Exit = Exit::Signal(libc::SIGKILL);

/// A program to run, with its limits. There is no shell, and the locale is `C`.
#[derive(Clone, Debug)]
pub struct Command {
    order: Order,
    timeout: Duration,
    output_limit: usize,
    /// What it needs to reach, if it is confined.
    sandbox: Sandbox,
    confinement: Confinement,
    /// Whether it is run again after a kill from outside.
    is_repeatable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Confinement {
    /// Once this process has called [`confine`].
    AsOthers,
    Always,
    Never,
}

/// How a command ended, and what it wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// How it ended.
    pub exit: Exit,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
    /// The time from its start to its end, as its parent saw it.
    pub elapsed: Duration,
}

impl Command {
    /// A command with the [`limits`] of a child process.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let limits = limits::get();
        let order = Order {
            argv: vec![program.as_ref().to_owned()],
            env: vec![("LC_ALL".into(), "C".into())],
            directory: None,
            stdin: None,
            memory: Some(limits.child_memory as u64),
            file_size: limits.child_file_size as u64,
            inherits_env: true,
            is_daemon: false,
        };
        Self {
            order,
            timeout: limits.child_time,
            output_limit: limits.child_output,
            sandbox: sandbox::initial(),
            confinement: Confinement::AsOthers,
            is_repeatable: true,
        }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.order.argv.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Sets an environment variable. The rest are inherited.
    pub fn env(mut self, key: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.order.env.push((key.into(), value.into()));
        self
    }

    /// Runs it in a scratch folder, which takes its temporary files too. If it is confined, it can write
    /// nowhere else.
    pub fn within(mut self, scratch: &Scratch) -> Self {
        self.sandbox.writable.push(scratch.path().into());
        self.current_dir(scratch.path()).env("TMPDIR", scratch.path())
    }

    /// Sets its working folder.
    pub fn current_dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.order.directory = Some(directory.as_ref().into());
        self
    }

    /// Gives it a file as standard input, which is otherwise empty.
    pub fn stdin(mut self, file: impl Into<PathBuf>) -> Self {
        self.order.stdin = Some(file.into().into());
        self
    }

    /// Sets its deadline.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Limits its address space in bytes. GPU drivers reserve so much that they need `None`.
    pub fn memory_limit(mut self, bytes: Option<usize>) -> Self {
        self.order.memory = bytes.map(|bytes| bytes as u64);
        self
    }

    /// Limits what it writes to standard output and error together.
    pub fn output_limit(mut self, bytes: usize) -> Self {
        self.output_limit = bytes;
        self
    }

    /// Limits the size of each file that it writes.
    #[doc(hidden)]
    pub fn file_size_limit(mut self, bytes: usize) -> Self {
        self.order.file_size = bytes as u64;
        self
    }

    /// Passes on no environment variables but those set here, and the paths that find programs and libraries.
    #[doc(hidden)]
    pub fn bare_env(mut self) -> Self {
        self.order.inherits_env = false;
        let paths =
            ["PATH", "LD_LIBRARY_PATH"].into_iter().filter_map(|key| Some((key, std::env::var_os(key)?)));
        paths.fold(self, |command, (key, value)| command.env(key, value))
    }

    /// With a sandbox, it is confined to that whether or not other commands are.
    #[doc(hidden)]
    pub fn sandboxed(mut self, sandbox: Option<Sandbox>) -> Self {
        if let Some(sandbox) = sandbox {
            (self.sandbox, self.confinement) = (sandbox, Confinement::Always);
        }
        self
    }

    /// Lets it read a file or folder even if it is confined.
    #[doc(hidden)]
    pub fn reading(mut self, path: impl Into<PathBuf>) -> Self {
        self.sandbox.readable.push(path.into());
        self
    }

    /// Lets it write in a folder even if it is confined.
    #[doc(hidden)]
    pub fn writing(mut self, path: impl Into<PathBuf>) -> Self {
        self.sandbox.writable.push(path.into());
        self
    }

    /// Lets it reach the GPUs even if it is confined. Its pids then mean nothing outside.
    #[doc(hidden)]
    pub fn with_devices(mut self) -> Self {
        self.sandbox.has_devices = true;
        self
    }

    /// Exempts it from [`confine`]. Nothing in it may be a client's, unless that client may run commands.
    #[doc(hidden)]
    pub fn unconfined(mut self) -> Self {
        self.confinement = Confinement::Never;
        self
    }

    /// Keeps it from being run again after a kill from outside, for a command that would find what its first
    /// run left.
    #[doc(hidden)]
    pub fn once(mut self) -> Self {
        self.is_repeatable = false;
        self
    }

    fn is_confined(&self) -> bool {
        match self.confinement {
            Confinement::AsOthers => sandbox::is_confining(),
            other => other == Confinement::Always,
        }
    }

    /// Runs it. Any end but exit status 0 is an error that carries the command, the status and stderr.
    pub fn run(&self) -> Result<Output> {
        let output = self.repeated(kills::is_kill)?;
        if output.exit == Exit::Code(0) { Ok(output) } else { Err(self.failure(&output)) }
    }

    /// The error that [`run`](Self::run) gives for this output.
    pub fn failure(&self, output: &Output) -> Error {
        let name = Path::new(&self.order.argv[0]).file_name().unwrap_or_default().to_string_lossy();
        let (kind, what) = match output.exit {
            Exit::Code(_) => (ErrorKind::CommandFailed, "failed".to_owned()),
            Exit::TimedOut => (ErrorKind::Timeout, format!("did not finish in {:?}", self.timeout)),
            Exit::TooMuchOutput => {
                (ErrorKind::LimitExceeded, format!("wrote over {} bytes", self.output_limit))
            }
            Exit::Signal(libc::SIGXFSZ) => {
                (ErrorKind::LimitExceeded, format!("wrote a file of over {} bytes", self.order.file_size))
            }
            exit if kills::is_kill(exit) => (ErrorKind::Crashed, "was killed".to_owned()),
            _ => (ErrorKind::Crashed, "crashed".to_owned()),
        };
        Error::new(kind, format!("{name} {what}")).with_process(self.words(), output.exit, &output.stderr)
    }

    /// The program and its arguments.
    pub fn words(&self) -> Vec<String> {
        self.order.argv.iter().map(|word| word.to_string_lossy().into_owned()).collect()
    }

    /// Runs it, and reports how it ended. Only a failure to start it is an error.
    ///
    /// If it or its supervisor is killed from outside, it is run up to twice more.
    pub fn output(&self) -> Result<Output> {
        self.repeated(kills::is_kill)
    }

    fn repeated(&self, is_kill: impl Fn(Exit) -> bool) -> Result<Output> {
        let killed = |output: &Result<Output>| output.as_ref().is_ok_and(|output| is_kill(output.exit));
        let attempt = || {
            let output = self.attempt();
            if killed(&output) {
                crate::metrics::WORKER_RESTARTS.increment();
            }
            output
        };
        kills::retry_while(|output| self.is_repeatable && killed(output), attempt)
    }

    fn attempt(&self) -> Result<Output> {
        let _permit = Permit::acquire();
        let started = Instant::now();
        let mut supervised = Supervised::start(self, Stdio::piped(), Stdio::piped(), &[])?;
        let stdout = supervised.supervisor.stdout.take().map(OwnedFd::from);
        let stderr = supervised.supervisor.stderr.take().map(OwnedFd::from);
        let mut streams = [stdout, stderr].map(|pipe| (pipe.map(File::from), Vec::new()));

        // The supervisor keeps both pipes open until it has reported and cleaned up.
        let stopped =
            self.collect(&mut streams, &mut supervised, started).map_err(|error| self.cannot_run(error))?;
        if interrupt::has_stopped() {
            return Err(interrupt::error());
        }
        let [(_, stdout), (_, stderr)] = streams;
        if let Some(exit) = stopped {
            return Ok(Output { exit, stdout, stderr, elapsed: started.elapsed() });
        }
        match supervised.last_report() {
            Some(Report::Ended { exit, elapsed }) => Ok(Output { exit, stdout, stderr, elapsed }),
            Some(Report::NotStarted { errno }) => Err(self.not_started(errno)),
            _ if supervised.was_killed() => {
                Ok(Output { exit: KILLED, stdout, stderr, elapsed: started.elapsed() })
            }
            _ => Err(helper::failure(&stderr)),
        }
    }

    fn cannot_run(&self, error: std::io::Error) -> Error {
        Error::io(format!("cannot run {}", self.order.argv[0].display()), error)
    }

    fn not_started(&self, errno: i32) -> Error {
        let error = self.cannot_run(std::io::Error::from_raw_os_error(errno));
        if errno == libc::ENOENT { error.with_kind(ErrorKind::ToolMissing) } else { error }
    }

    /// Reads both streams to their ends, unless a limit comes first.
    fn collect(
        &self,
        streams: &mut [(Option<File>, Vec<u8>); 2],
        supervised: &mut Supervised,
        started: Instant,
    ) -> std::io::Result<Option<Exit>> {
        let mut chunk = vec![0; 1 << 16];
        while streams.iter().any(|(pipe, _)| pipe.is_some()) {
            let Some(left) = self.timeout.checked_sub(started.elapsed()).filter(|_| !interrupt::is_asked())
            else {
                return Ok(Some(Exit::TimedOut));
            };
            let open = streams.iter().filter_map(|(pipe, _)| pipe.as_ref());
            let mut fds: Vec<_> = open.map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
            match poll(&mut fds, Timespec::try_from(left.min(interrupt::INTERVAL)).ok().as_ref()) {
                // What a killed supervisor leaves behind can hold the pipes open.
                Ok(0) if supervised.has_ended() && supervised.was_killed() => return Ok(Some(KILLED)),
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            let ready: Vec<bool> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
            let open = streams.iter_mut().filter(|(pipe, _)| pipe.is_some());
            for ((pipe, bytes), _) in open.zip(ready).filter(|(_, ready)| *ready) {
                match pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(&mut chunk))? {
                    0 => *pipe = None,
                    len => bytes.extend_from_slice(&chunk[..len]),
                }
            }
            if streams.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > self.output_limit {
                return Ok(Some(Exit::TooMuchOutput));
            }
        }
        Ok(None)
    }

    /// Starts it with no deadline and a socket as its standard output. It, and whatever it forks, lives until
    /// the handle is dropped.
    #[doc(hidden)]
    pub fn start_daemon(mut self, socket: UnixStream, stderr: File) -> Result<Supervised> {
        self.order.is_daemon = true;
        // The service learns of the daemon's death from its socket closing, so a sandbox must not inherit a copy.
        Supervised::start(&self, Stdio::null(), stderr.into(), &[socket.as_fd()])
    }
}

/// A running supervisor. Dropping this kills all that it supervises.
#[doc(hidden)]
pub struct Supervised {
    supervisor: std::process::Child,
    lifeline: Channel,
    /// The command's process group, once it has been reported. One in a sandbox has no number outside it.
    group: Option<Pid>,
    is_confined: bool,
    owner: Owner,
}

impl Supervised {
    /// With `streams`, which are the command's standard output or its input and output, it may outlive this thread.
    fn start(command: &Command, stdout: Stdio, stderr: Stdio, streams: &[BorrowedFd<'_>]) -> Result<Self> {
        let Command { order, sandbox, .. } = command;
        let failed = |error| Error::io("cannot start the optgym helper", error);
        let (ours, theirs) = UnixStream::pair().map_err(failed)?;
        let (program, args) = helper::invocation(supervisor::ROLE)?;
        tracing::trace!(argv = ?order.argv, "spawn");
        let mut supervisor = match command.is_confined() {
            true => sandbox.around(&program, !streams.is_empty())?,
            false => std::process::Command::new(program),
        };
        // Its own group keeps a terminal's Ctrl-C from it: the caller decides what an interrupt ends.
        let supervisor = supervisor
            .arg0("optgym")
            .env_remove(optgym_proto::wire::TOKEN_VARIABLE)
            .args(args)
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(stdout)
            .stderr(stderr)
            .spawn()
            .map_err(failed)?;
        let mut lifeline = Channel::new(ours);
        // A helper that cannot take the order says why on stderr, which the caller reads.
        let _ = lifeline.send(order, streams);
        let (is_confined, owner) = (command.is_confined(), Owner::this_process());
        Ok(Self { supervisor, lifeline, group: None, is_confined, owner })
    }

    /// Waits for the report of how the command ended. `None` if the supervisor ends without one.
    fn last_report(&mut self) -> Option<Report> {
        loop {
            match self.lifeline.receive().ok()? {
                Report::Started { group } => self.group = Pid::from_raw(group).filter(|_| !self.is_confined),
                last => {
                    self.group = None;
                    return Some(last);
                }
            }
        }
    }

    fn has_ended(&mut self) -> bool {
        matches!(self.supervisor.try_wait(), Ok(Some(_)))
    }

    /// Waits for a supervisor that is ending, and says whether it was killed from outside. If so, this kills what
    /// it left in its own process group and the command's, lest that disturb the next attempt.
    fn was_killed(&mut self) -> bool {
        let Ok(status) = self.supervisor.wait() else { return false };
        let exit = status.signal().map_or(Exit::Code(status.code().unwrap_or(0)), Exit::Signal);
        if !kills::is_kill_or_relayed(exit) {
            return false;
        }
        let _ = kill_process_group(Pid::from_child(&self.supervisor), Signal::KILL);
        if !self.is_confined && self.lifeline.is_closed(Duration::ZERO) {
            self.last_report();
        }
        if let Some(group) = self.group.take() {
            let _ = kill_process_group(group, Signal::KILL);
        }
        true
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        if !self.owner.is_this_process() {
            return;
        }
        if !self.lifeline.hang_up(Duration::from_secs(10)) {
            let _ = self.supervisor.kill();
        }
        let _ = self.supervisor.wait();
    }
}

/// The process that made a handle. A copy of the handle in a forked child must kill and delete nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Owner(u32);

impl Owner {
    pub fn this_process() -> Self {
        Self(std::process::id())
    }

    pub fn is_this_process(self) -> bool {
        self == Self::this_process()
    }
}

/// Joins words into a line that a POSIX shell splits back into the same words.
// `shlex` would quote every `-flag=value`, which makes a compiler's command hard to read.
pub fn shell_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quote = |word: S| {
        let word = word.as_ref();
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_=+./,:@".contains(c);
        if !word.is_empty() && word.chars().all(plain) {
            return word.to_owned();
        }
        format!("'{}'", word.replace('\'', r"'\''"))
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}
