//! A supervised command that is talked to over its standard input and output while it runs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use optgym_proto::{Error, Exit, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::supervisor::Report;
use super::{Command, KILLED, Output, Supervised, interrupt};

/// A running command. Dropping this kills it, and all that it started.
///
/// The command's deadline and output limit hold for each call, and not for its whole life, which may include long
/// waits for an agent. After an error it is of no more use.
pub struct Child {
    command: Command,
    stdin: Option<Pipe>,
    stdout: BufReader<Pipe>,
    stderr: File,
    started: Instant,
    supervised: Supervised,
}

impl Command {
    /// Starts it with pipes as its standard input and output.
    pub fn spawn(self) -> Result<Child> {
        let failed = |error| self.cannot_run(error);
        let (their_input, stdin) = io::pipe().map_err(failed)?;
        let (stdout, their_output) = io::pipe().map_err(failed)?;
        let stdin = Pipe::new(stdin.into()).map_err(failed)?;
        let stdout = Pipe::new(stdout.into()).map_err(failed)?;
        let stderr = tempfile::tempfile().map_err(failed)?;
        let log = stderr.try_clone().map_err(failed)?.into();
        let theirs = [their_input.as_fd(), their_output.as_fd()];
        let supervised = Supervised::start(&self, Stdio::null(), log, &theirs)?;
        let (stdin, stdout, started) = (Some(stdin), BufReader::new(stdout), Instant::now());
        Ok(Child { command: self, stdin, stdout, stderr, started, supervised })
    }
}

impl Child {
    /// Writes to its standard input.
    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        let stdin = self.stdin.as_mut().expect("only `finish` closes it");
        stdin.allow(self.command.timeout);
        stdin.write_all(bytes).map_err(|error| self.failure(&error))
    }

    /// The next line of its output, without the newline. `None` once it has closed its output.
    pub fn read_line(&mut self) -> Result<Option<String>> {
        let mut line = self.read(|output, line| output.read_until(b'\n', line))?;
        let is_at_end = line.is_empty();
        line.pop_if(|last| *last == b'\n');
        Ok((!is_at_end).then(|| String::from_utf8_lossy(&line).into_owned()))
    }

    /// The next `len` bytes of its output.
    pub fn read_bytes(&mut self, len: usize) -> Result<Vec<u8>> {
        let bytes = self.read(|output, bytes| output.take(len as u64).read_to_end(bytes))?;
        if bytes.len() < len { Err(self.failure(&io::ErrorKind::UnexpectedEof.into())) } else { Ok(bytes) }
    }

    /// What it has written to standard error so far, but for the first `skipped` bytes.
    #[doc(hidden)]
    pub fn errors_since(&self, skipped: u64) -> Result<Vec<u8>> {
        let read = self.stderr.metadata().and_then(|file| {
            let len = file.len().saturating_sub(skipped).min(self.command.output_limit as u64);
            let mut bytes = vec![0; len as usize];
            self.stderr.read_exact_at(&mut bytes, skipped).map(|()| bytes)
        });
        read.map_err(|error| self.command.cannot_run(error))
    }

    /// Closes its input and waits for its end. The result has what was left of its output. As with
    /// [`Command::run`], any end but exit status 0 is an error.
    pub fn finish(mut self) -> Result<Output> {
        self.stdin = None;
        let stdout = self.read(|output, bytes| output.read_to_end(bytes))?;
        let exit = self.wait()?;
        let output = Output { stdout, ..self.output(exit) };
        if exit == Exit::Code(0) { Ok(output) } else { Err(self.command.failure(&output)) }
    }

    fn read(
        &mut self,
        read: impl FnOnce(&mut dyn BufRead, &mut Vec<u8>) -> io::Result<usize>,
    ) -> Result<Vec<u8>> {
        let (limit, mut bytes) = (self.command.output_limit, Vec::new());
        self.stdout.get_mut().allow(self.command.timeout);
        match read(&mut (&mut self.stdout).take((limit as u64).saturating_add(1)), &mut bytes) {
            Ok(len) if len <= limit => Ok(bytes),
            Ok(_) => Err(self.command.failure(&self.output(Exit::TooMuchOutput))),
            Err(error) => Err(self.failure(&error)),
        }
    }

    /// The error for a pipe that has failed, which is told by how the command ended.
    fn failure(&mut self, error: &io::Error) -> Error {
        let exit = if error.kind() == io::ErrorKind::TimedOut { Ok(Exit::TimedOut) } else { self.wait() };
        match exit {
            _ if interrupt::has_stopped() => interrupt::error(),
            Ok(exit) => self.command.failure(&self.output(exit)),
            Err(error) => error,
        }
    }

    fn wait(&mut self) -> Result<Exit> {
        let Self { supervised, command, .. } = self;
        supervised.lifeline.set_timeout(command.timeout).map_err(|error| command.cannot_run(error))?;
        match supervised.last_report() {
            Some(Report::Ended { exit, .. }) => Ok(exit),
            Some(Report::NotStarted { errno }) => Err(command.not_started(errno)),
            _ if supervised.lifeline.is_closed(Duration::ZERO) => Ok(KILLED),
            _ => Ok(Exit::TimedOut),
        }
    }

    fn output(&self, exit: Exit) -> Output {
        let (mut file, mut stderr) = (&self.stderr, Vec::new());
        let _ =
            file.rewind().and_then(|()| file.take(self.command.output_limit as u64).read_to_end(&mut stderr));
        Output { exit, stdout: Vec::new(), stderr, elapsed: self.started.elapsed() }
    }
}

/// Our end of a pipe, which fails with `TimedOut` instead of waiting past a deadline or an interrupt.
struct Pipe {
    file: File,
    since: Instant,
    allowed: Duration,
}

impl Pipe {
    fn new(end: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&end, true)?;
        Ok(Self { file: end.into(), since: Instant::now(), allowed: Duration::ZERO })
    }

    fn allow(&mut self, time: Duration) {
        (self.since, self.allowed) = (Instant::now(), time);
    }

    fn when_ready(
        &self,
        ready: PollFlags,
        mut transfer: impl FnMut(&File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            let left = self.allowed.checked_sub(self.since.elapsed()).filter(|_| !interrupt::is_asked());
            let wait = left.ok_or(io::ErrorKind::TimedOut)?.min(interrupt::INTERVAL);
            match transfer(&self.file) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let _ =
                        poll(&mut [PollFd::new(&self.file, ready)], Timespec::try_from(wait).ok().as_ref());
                }
                done => return done,
            }
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::IN, |mut file| file.read(bytes))
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::OUT, |mut file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
