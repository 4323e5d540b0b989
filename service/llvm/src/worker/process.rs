//! The worker as a process: its socket, forking, and reporting its own death.
//!
//! A fork is not the service's child, so the service cannot wait for it. Instead a dying worker writes how it
//! died to its socket. One that says nothing was killed by SIGKILL.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};

use libc::{c_int, c_void};
use optgym_proto::Exit;
use optgym_runtime::process::channel::{Channel, frame};

use super::protocol::Reply;

const FATAL_SIGNALS: [c_int; 11] = {
    use libc::*;
    [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS, SIGXFSZ, SIGTERM, SIGINT, SIGHUP]
};

static SOCKET: AtomicI32 = AtomicI32::new(-1);
/// The message for each fatal signal, made beforehand because a handler cannot allocate.
static EXIT_REPORTS: OnceLock<[Vec<u8>; FATAL_SIGNALS.len()]> = OnceLock::new();

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Takes the socket from standard output, and sends whatever LLVM prints there to standard error. The socket
/// stays open until the process ends, so that a worker that fails can still say how it died.
pub(super) fn take_socket() -> io::Result<ManuallyDrop<Channel>> {
    let _ = rustix::thread::set_name(c"optgym-llvm");
    let socket = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    SOCKET.store(socket.as_raw_fd(), Ordering::Relaxed);
    EXIT_REPORTS.get_or_init(|| FATAL_SIGNALS.map(|signal| last_words(Exit::Signal(signal))));
    // SAFETY: a zeroed `sigaction` is valid, and `on_signal` makes only async-signal-safe calls. It runs on the
    // alternate stack that Rust gives the main thread, so it survives a stack overflow. Ignoring SIGCHLD has
    // the kernel reap forks.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as extern "C" fn(c_int) as usize;
        action.sa_flags = libc::SA_ONSTACK;
        for signal in FATAL_SIGNALS {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
        libc::signal(libc::SIGCHLD, libc::SIG_IGN);
        on_exit(on_exit_call, std::ptr::null_mut());
        // Passes free and allocate the same memory over and over; handing it back would fault it in again.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
    }
    Ok(ManuallyDrop::new(Channel::new(socket.into())))
}

fn last_words(exit: Exit) -> Vec<u8> {
    frame(&Reply::<()>::Died(exit)).unwrap_or_default()
}

fn say_and_exit(words: &[u8]) -> ! {
    // SAFETY: `send` reads only the slice, and both calls are async-signal-safe.
    unsafe {
        libc::send(SOCKET.load(Ordering::Relaxed), words.as_ptr().cast(), words.len(), libc::MSG_NOSIGNAL)
    };
    exit_quietly()
}

extern "C" fn on_signal(signal: c_int) {
    let index = FATAL_SIGNALS.iter().position(|&fatal| fatal == signal);
    say_and_exit(EXIT_REPORTS.get().zip(index).map_or(&[], |(words, index)| &words[index]))
}

extern "C" fn on_exit_call(status: c_int, _: *mut c_void) {
    say_and_exit(&last_words(Exit::Code(status)))
}

/// Ends the process without running LLVM's destructors.
pub(super) fn exit_quietly() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(0) }
}

/// Forgets what earlier requests printed, so that an error shows only its own output.
pub(super) fn clear_stderr() {
    use rustix::fs::{SeekFrom, ftruncate, seek, tell};
    if tell(io::stderr()).is_ok_and(|offset| offset > 0) {
        let _ = ftruncate(io::stderr(), 0).and_then(|()| seek(io::stderr(), SeekFrom::Start(0)));
    }
}

/// Forks. The request brought the copy's socket and standard error, and in the copy `channel` becomes that
/// socket. Returns the copy's pid in the original, and `None` in the copy.
pub(super) fn fork(channel: &mut Channel) -> io::Result<Option<i32>> {
    let missing = |_| io::Error::other("its descriptors did not arrive");
    let [socket, stderr]: [OwnedFd; 2] = channel.take_descriptors().try_into().map_err(missing)?;
    // Its buffer makes malloc merge what LLVM has freed. After the fork, that would copy every page that it touched.
    let (number, of_copy) = (socket.as_raw_fd(), Channel::new(socket.into()));
    // SAFETY: the worker has one thread, so the copy inherits no lock that is held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            SOCKET.store(number, Ordering::Relaxed);
            *channel = of_copy;
            rustix::process::setpgid(None, None)?;
            rustix::stdio::dup2_stdout(&stderr)?;
            rustix::stdio::dup2_stderr(&stderr)?;
            Ok(None)
        }
        pid => Ok(Some(pid)),
    }
}
