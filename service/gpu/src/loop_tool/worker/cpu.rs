//! Running a shared library's kernel on threads.

use std::ffi::c_long;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use libloading::Library;
use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::execution::load_library;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::super::nest::KERNEL;
use super::{Arrays, Device, Kernel};

/// How long a thread spins at a barrier before it gives its core to others.
const SPINS: usize = 500;

type Function = unsafe extern "C" fn(*const f32, *const f32, *mut f32, c_long);

pub(super) struct Cpu;

pub(super) struct Loaded {
    function: Function,
    threads: usize,
    _library: Library,
}

impl Device for Cpu {
    type Loaded = Loaded;

    fn name(&self) -> String {
        let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        model.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).to_owned()
    }

    fn load(&self, kernel: &Kernel) -> Result<Loaded> {
        // SAFETY: the library is compiled from generated C that defines one function, of this type. This
        // process exists so that a fault in it harms nothing else.
        let (library, function) = unsafe { load_library(&kernel.code, KERNEL) }?;
        Ok(Loaded { function, threads: kernel.threads, _library: library })
    }

    /// Threads meet after every run, as they would in a program, but starting them is not timed.
    fn run(
        &self,
        &Loaded { function, threads, .. }: &Loaded,
        arrays: &mut Arrays,
        runs: usize,
    ) -> Result<Duration> {
        let base = arrays.floats_mut().as_mut_ptr().expose_provenance();
        let (offsets, arrivals, cores) = (arrays.offsets(), AtomicUsize::new(0), allowed_cores());
        let work = |thread: usize| {
            // Each batch has new threads. On the same cores as the last, they find their part in the cache.
            if threads > 1 && !cores.is_empty() {
                let _ = sched_setaffinity(
                    None,
                    &optgym_runtime::process::affinity::only(cores[thread % cores.len()]),
                );
            }
            let [a, b, c] =
                offsets.map(|offset| std::ptr::with_exposed_provenance_mut::<f32>(base + 4 * offset));
            wait_at_barrier(&arrivals, threads);
            let started = Instant::now();
            for run in 0..runs {
                // SAFETY: the arrays hold all that the kernel covers, and no two threads write one element.
                unsafe { function(a, b, c, thread as c_long) };
                if threads > 1 {
                    wait_at_barrier(&arrivals, (run + 2) * threads);
                }
            }
            started.elapsed()
        };
        std::thread::scope(|scope| {
            let start = |thread| {
                std::thread::Builder::new().spawn_scoped(scope, move || work(thread)).unwrap_or_else(
                    |error| {
                        // Those already started would wait at the barrier for ever.
                        eprintln!("cannot start {threads} threads: {error}");
                        std::process::exit(1)
                    },
                )
            };
            let started: Vec<_> = (0..threads).map(start).collect();
            // A thread that was late to leave the first barrier has missed some of the others' work.
            let longest = started.into_iter().filter_map(|thread| thread.join().ok()).max();
            longest.ok_or_else(|| Error::new(ErrorKind::Internal, "a kernel's threads panicked"))
        })
    }
}

fn allowed_cores() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect()
}

/// Counts this thread in, and waits until there have been `expected` arrivals in all. It spins, since waking a
/// thread takes longer than many a run.
fn wait_at_barrier(arrivals: &AtomicUsize, expected: usize) {
    arrivals.fetch_add(1, Ordering::AcqRel);
    for spin in (0..).take_while(|_| arrivals.load(Ordering::Acquire) < expected) {
        if spin < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}
