//! The supervisor: the parent of one command, and the reaper of all that it starts.
//!
//! Its standard input is the lifeline, a socket on which it gets its order and gives its report. It is a
//! subreaper, so even a process that detaches itself stays its descendant. `PR_SET_PDEATHSIG` alone would not
//! do, since that reaches only direct children, and fires when the spawning thread ends.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use optgym_proto::Exit;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, getpid, getppid, getrlimit, kill_process, kill_process_group,
    set_child_subreaper, set_parent_process_death_signal, setrlimit, wait,
};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::channel::Channel;

pub(super) const ROLE: &str = "supervisor";
/// How often to check that the service lives, in case a process forked from it holds the lifeline open.
const PARENT_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Order {
    pub argv: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub directory: Option<OsString>,
    pub stdin: Option<OsString>,
    pub memory: Option<u64>,
    pub file_size: u64,
    pub inherits_env: bool,
    /// Whether the command's forks outlive it, until the lifeline closes.
    pub is_daemon: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    NotStarted {
        errno: i32,
    },
    /// The command's process group, for the service to end if the supervisor is killed.
    Started {
        group: i32,
    },
    Ended {
        exit: Exit,
        elapsed: Duration,
    },
}

pub(super) fn main() -> io::Result<()> {
    let service = getppid();
    let _ = rustix::thread::set_name(c"optgym-watch");
    let mut lifeline = Channel::new(io::stdin().as_fd().try_clone_to_owned()?.into());
    let order: Order = lifeline.receive()?;
    set_child_subreaper(Some(getpid()))?;
    let mut child_ended = signal_socket(&[SIGCHLD])?;
    let told_to_stop = signal_socket(&[SIGTERM, SIGINT, SIGHUP])?;

    let started = Instant::now();
    let command = match spawn(&order, lifeline.take_descriptors()) {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            eprintln!("cannot run {}: {error}", order.argv[0].display());
            return lifeline
                .send(&Report::NotStarted { errno: error.raw_os_error().unwrap_or(libc::EINVAL) }, &[]);
        }
    };

    let _ = lifeline.send(&Report::Started { group: command.as_raw_nonzero().get() }, &[]);

    let mut report = None;
    while report.is_none() && getppid() == service {
        let watched = [lifeline.as_fd(), told_to_stop.as_fd(), child_ended.as_fd()];
        let mut fds = watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let _ = poll(&mut fds, Some(&PARENT_CHECK));
        if !fds[0].revents().is_empty() {
            break;
        }
        if !fds[1].revents().is_empty() {
            report = Some(Report::Ended { exit: super::KILLED, elapsed: started.elapsed() });
            break;
        }
        let _ = child_ended.read(&mut [0; 256]);
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid == command && !order.is_daemon {
                let signal = || Exit::Signal(status.terminating_signal().unwrap_or(0));
                let exit = status.exit_status().map_or_else(signal, Exit::Code);
                report = Some(Report::Ended { exit, elapsed: started.elapsed() });
            }
        }
    }
    kill_descendants();
    report.map_or(Ok(()), |report| lifeline.send(&report, &[]))
}

/// A socket that becomes readable when one of the signals arrives.
fn signal_socket(signals: &[i32]) -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    for &signal in signals {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(reader)
}

fn spawn(order: &Order, mut streams: Vec<OwnedFd>) -> io::Result<std::process::Child> {
    let mut command = std::process::Command::new(&order.argv[0]);
    if !order.inherits_env {
        command.env_clear();
    }
    command.args(&order.argv[1..]).envs(order.env.iter().cloned()).process_group(0);
    command.stdin(File::open(order.stdin.as_deref().unwrap_or("/dev/null".as_ref()))?);
    if let Some(stdout) = streams.pop() {
        command.stdout(stdout);
    }
    if let Some(stdin) = streams.pop() {
        command.stdin(stdin);
    }
    if let Some(directory) = &order.directory {
        command.current_dir(directory);
    }
    let limits =
        [(Resource::As, order.memory), (Resource::Core, Some(0)), (Resource::Fsize, Some(order.file_size))];
    let confine = move || {
        for (resource, limit) in limits {
            if let Some(limit) = limit {
                let limit = Some(limit.min(getrlimit(resource).current.unwrap_or(u64::MAX)));
                setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
            }
        }
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: `confine` makes only system calls, and this process has one thread.
    unsafe { command.pre_exec(confine) }.spawn()
}

/// Kills children until none is left. Each death hands this process the orphans, so that reaches them all.
fn kill_descendants() {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => continue,
            Ok(None) => {}
            Err(_) => return,
        }
        for child in children() {
            let _ = kill_process_group(child, Signal::KILL);
            let _ = kill_process(child, Signal::KILL);
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}

fn children() -> Vec<Pid> {
    let me = std::process::id().to_string();
    let pid = |text: &str| Pid::from_raw(text.parse().ok()?);
    if let Ok(listed) = std::fs::read_to_string(format!("/proc/{me}/task/{me}/children")) {
        return listed.split_whitespace().filter_map(pid).collect();
    }
    // Some kernels are built without that file.
    let child = |entry: std::fs::DirEntry| {
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let parent = stat.rsplit_once(')')?.1.split_whitespace().nth(1)?;
        pid(entry.file_name().to_str()?).filter(|_| parent == me)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
