//! The server under test. No process but it and its descendants is ever signalled.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use optgym::{Error, ErrorKind, Result};
use optgym_service::limits;
use optgym_service::process::Scratch;
use rand::Rng;
use rand::seq::IndexedRandom;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

/// How long the server's descendants get to follow it.
const AFTERMATH: Duration = Duration::from_secs(2);

pub struct OwnServer {
    command: Command,
    child: Child,
    /// Holds its socket, its cache and its temporary files.
    folder: Scratch,
}

/// What a server that was told to stop has left.
pub struct End {
    pub exited_0: bool,
    pub processes: usize,
    pub files: usize,
}

impl End {
    pub fn is_clean(&self) -> bool {
        self.exited_0 && self.processes == 0 && self.files == 0
    }
}

pub struct Process {
    pub pid: u32,
    parent: u32,
    name: String,
    /// Tells it from a later process with the same pid.
    started: String,
}

impl Process {
    fn read(pid: u32) -> Option<Self> {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        let (parent, started) = (fields.get(1)?.parse().ok()?, fields.get(19)?.to_string());
        (fields[0] != "Z").then(|| Self { pid, parent, name: name.into(), started })
    }

    fn is_alive(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.started == self.started)
    }

    fn signal(&self, signal: Signal) -> Option<()> {
        let handle = pidfd_open(Pid::from_raw(self.pid as i32)?, PidfdFlags::empty()).ok()?;
        self.is_alive().then(|| pidfd_send_signal(handle, signal).ok())?
    }
}

fn failed(error: io::Error) -> Error {
    Error::io("cannot run the server", error)
}

/// Returns once it is listening.
fn spawn(command: &mut Command) -> Result<Child> {
    let mut child = command.spawn().map_err(failed)?;
    if child.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next()).is_none() {
        let status = child.wait().map_err(failed)?;
        return Err(Error::new(ErrorKind::CommandFailed, format!("the server did not start: {status}")));
    }
    Ok(child)
}

impl OwnServer {
    pub fn start(env: &str, options: &[(String, String)], no_sandbox: bool) -> Result<Self> {
        let folder = Scratch::new()?;
        std::fs::create_dir(folder.path().join("tmp")).map_err(failed)?;
        let mut command = Command::new(std::env::current_exe().map_err(failed)?);
        command.args(["serve", "--allow-programs", "--env", env, "--listen", &address_in(&folder)]);
        command.args(options.iter().map(|(key, value)| format!("--option={key}={value}")));
        command.args(limits::get().rows().iter().map(|(name, value, _)| format!("--limit={name}={value}")));
        command.args(no_sandbox.then_some("--no-sandbox")).stdout(Stdio::piped());
        command.env("TMPDIR", folder.path().join("tmp")).env("OPTGYM_CACHE", folder.path().join("cache"));
        let follow = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?);
        // SAFETY: `follow` makes one system call. Only the main thread spawns, so the signal comes with its end.
        unsafe { command.pre_exec(follow) };
        Ok(Self { child: spawn(&mut command)?, command, folder })
    }

    pub fn address(&self) -> String {
        address_in(&self.folder)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn check_alive(&mut self) -> Result<()> {
        let died = |status| Err(Error::new(ErrorKind::Crashed, format!("the server has died: {status}")));
        self.child.try_wait().map_err(failed)?.map_or(Ok(()), died)
    }

    pub fn descendants(&self) -> Vec<Process> {
        let pids = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut children: HashMap<u32, Vec<Process>> = HashMap::new();
        for process in pids.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?)) {
            children.entry(process.parent).or_default().push(process);
        }
        let (mut found, mut at) = (children.remove(&self.pid()).unwrap_or_default(), 0);
        while let Some(parent) = found.get(at) {
            found.extend(children.remove(&parent.pid).unwrap_or_default());
            at += 1;
        }
        found
    }

    /// Signals a worker or a compiler, if there is one. Those are what a supervisor has started.
    pub fn signal_a_worker(&self, signal: Signal, rng: &mut impl Rng) -> bool {
        let (mut above, mut workers, all) = (Vec::new(), Vec::new(), self.descendants());
        for process in &all {
            let is_worker = above.contains(&process.parent);
            above.extend((is_worker || process.name == "optgym-watch").then_some(process.pid));
            workers.extend(is_worker.then_some(process));
        }
        workers.choose(rng).and_then(|worker| worker.signal(signal)).is_some()
    }

    /// Kills it with no warning, and starts another.
    pub fn restart(&mut self) -> Result<()> {
        self.child.kill().and_then(|()| self.child.wait()).map_err(failed)?;
        self.child = spawn(&mut self.command)?;
        Ok(())
    }

    pub fn stop(mut self) -> Result<End> {
        let mut left = self.descendants();
        kill_process(Pid::from_child(&self.child), Signal::TERM).map_err(|errno| failed(errno.into()))?;
        let (status, ended) = (self.child.wait().map_err(failed)?, Instant::now());
        while !left.is_empty() && ended.elapsed() < AFTERMATH {
            std::thread::sleep(Duration::from_millis(10));
            left.retain(Process::is_alive);
        }
        let files = std::fs::read_dir(self.folder().join("tmp")).map_err(failed)?.count();
        Ok(End { exited_0: status.success(), processes: left.len(), files })
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn address_in(folder: &Scratch) -> String {
    format!("unix:{}", folder.path().join("socket").display())
}
