//! A sampling profiler that needs no hardware counter and no privilege: it stops the program now and then, and reads
//! from `/proc` where each thread is.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getpid, kill_process};

const BETWEEN_SAMPLES: Duration = Duration::from_micros(250);
/// After this many samples, it looks for new processes.
const BETWEEN_SEARCHES: usize = 16;
/// A thread that has not stopped by then is passed over.
const TIME_TO_STOP: Duration = Duration::from_millis(20);

/// A process that has the artifact's code in its memory.
struct Target {
    pid: Pid,
    /// Each with the offset in the file at which it starts.
    code: Vec<(Range<u64>, u64)>,
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// The file called `name` of each of a process's threads.
fn of_threads(pid: Pid, name: &str) -> Vec<std::path::PathBuf> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", pid.as_raw_nonzero()));
    threads.into_iter().flatten().flatten().map(|thread| thread.path().join(name)).collect()
}

fn descendants(pid: Pid) -> Vec<Pid> {
    let listed: String = of_threads(pid, "children").iter().flat_map(std::fs::read_to_string).collect();
    let children = listed.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?));
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

impl Target {
    fn of(pid: Pid, artifact: &Path) -> Option<Self> {
        let maps = std::fs::read(format!("/proc/{}/maps", pid.as_raw_nonzero())).ok()?;
        let inode = artifact.metadata().ok()?.ino().to_string();
        let code = |line: &str| {
            let words: Vec<_> = line.split_whitespace().collect();
            let (start, end) = words.first()?.split_once('-')?;
            let is_ours = *words.get(4)? == inode || line.ends_with(artifact.to_str()?);
            (is_ours && words[1].contains('x')).then_some((hex(start)?..hex(end)?, hex(words[2])?))
        };
        let code: Vec<_> = String::from_utf8_lossy(&maps).lines().filter_map(code).collect();
        (!code.is_empty()).then_some(Self { pid, code })
    }

    /// For each thread that is not in a system call, its offset in the artifact, or `None` if it is in other code.
    fn sample(&self) -> Vec<Option<u64>> {
        if kill_process(self.pid, Signal::STOP).is_err() {
            return Vec::new();
        }
        let stopped = Instant::now();
        let address = |thread: &std::path::PathBuf| loop {
            let state = std::fs::read_to_string(thread).ok()?;
            if !state.starts_with("running") || stopped.elapsed() > TIME_TO_STOP {
                return hex(state.strip_prefix("-1 ")?.split_whitespace().last()?);
            }
            std::thread::yield_now();
        };
        let addresses: Vec<_> = of_threads(self.pid, "syscall").iter().filter_map(address).collect();
        let _ = kill_process(self.pid, Signal::CONT);
        let offset = |address: u64| {
            let (range, offset) = self.code.iter().find(|(range, _)| range.contains(&address))?;
            Some(address - range.start + offset)
        };
        addresses.into_iter().map(offset).collect()
    }
}

/// Samples those of this process's descendants that use the file at `artifact`, while `run` is at work.
pub fn sample<T>(artifact: &Path, run: impl FnOnce() -> T) -> (T, Vec<Option<u64>>) {
    let has_ended = AtomicBool::new(false);
    let work = || (run(), has_ended.store(true, Relaxed)).0;
    crate::threads::both(work, || {
        let mut samples = Vec::new();
        while !has_ended.load(Relaxed) {
            let all = descendants(getpid()).into_iter();
            let targets: Vec<_> = all.filter_map(|pid| Target::of(pid, artifact)).collect();
            for _ in 0..if targets.is_empty() { 1 } else { BETWEEN_SEARCHES } {
                std::thread::sleep(BETWEEN_SAMPLES);
                samples.extend(targets.iter().flat_map(Target::sample));
            }
        }
        samples
    })
}
