//! Keeps a thread of a batch and the worker that it waits for on one core.
//!
//! The two never run at once. Left to itself, the kernel wakes each on an idle core, and in a virtual machine that
//! can take longer than a step.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Mutex;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::PerProcess;
use crate::lock;

static CLAIMED: PerProcess<Mutex<CpuSet>> = PerProcess::new();

thread_local! {
    static CORE: Cell<Option<usize>> = const { Cell::new(None) };
}

/// This thread's claim to a core that no other thread of the process has claimed.
///
/// It should be brief, since it knows nothing of other processes.
pub struct CoreClaim(usize, PhantomData<*const ()>);

impl CoreClaim {
    /// Claims the core that the thread is on, or else another that it may use, if any is left.
    pub fn take() -> Option<Self> {
        let allowed = sched_getaffinity(None).ok().filter(|_| CORE.get().is_none())?;
        let mut claimed = lock(CLAIMED.get());
        let mut cores = [sched_getcpu()].into_iter().chain(0..CpuSet::MAX_CPU);
        let core =
            cores.find(|&core| core < CpuSet::MAX_CPU && allowed.is_set(core) && !claimed.is_set(core))?;
        claimed.set(core);
        CORE.set(Some(core));
        Some(Self(core, PhantomData))
    }
}

impl Drop for CoreClaim {
    fn drop(&mut self) {
        CORE.set(None);
        lock(CLAIMED.get()).unset(self.0);
    }
}

/// The core that a worker was last confined to. A fork of it starts there too.
#[derive(Clone, Copy, Default)]
pub struct Placement(Option<usize>);

impl Placement {
    /// Whether the worker is where this thread wants it: on its core, or free if it has claimed none.
    pub fn suits(self) -> bool {
        self.0 == CORE.get()
    }

    /// Puts it there.
    pub fn adjust(&mut self, worker: Pid) {
        self.0 = CORE.get();
        let cores = self.0.map_or_else(|| sched_getaffinity(None), |core| Ok(only(core)));
        let _ = cores.and_then(|cores| sched_setaffinity(Some(worker), &cores));
    }
}

/// Holds this thread to its core, if it has claimed one, while it waits for a worker. At other times it is free,
/// so no thread or process that it starts is confined.
pub fn on_claimed_core<T>(wait: impl FnOnce() -> T) -> T {
    let Some((core, Ok(allowed))) = CORE.get().map(|core| (core, sched_getaffinity(None))) else {
        return wait();
    };
    let _ = sched_setaffinity(None, &only(core));
    let result = wait();
    let _ = sched_setaffinity(None, &allowed);
    result
}

/// The set of one core.
pub fn only(core: usize) -> CpuSet {
    let mut cores = CpuSet::new();
    cores.set(core);
    cores
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_and_its_worker_share_a_core_only_while_it_is_claimed() {
        let mut child =
            std::process::Command::new("cat").stdin(std::process::Stdio::piped()).spawn().unwrap();
        let (worker, mut placement) = (Pid::from_child(&child), Placement::default());
        let cores = |pid| sched_getaffinity(pid).unwrap();
        let (all, claim) = (cores(None), CoreClaim::take().unwrap());
        let other = std::thread::spawn(|| CoreClaim::take().map(|claim| claim.0)).join().unwrap();
        assert!(other != Some(claim.0) && other.is_some() == (all.count() > 1) && !placement.suits());

        placement.adjust(worker);
        assert_eq!(on_claimed_core(|| [cores(None), cores(Some(worker))]), [only(claim.0); 2]);
        assert!(placement.suits() && cores(None) == all);

        drop(claim);
        assert!(!placement.suits());
        placement.adjust(worker);
        assert_eq!(on_claimed_core(|| [cores(None), cores(Some(worker))]), [all; 2]);
        child.wait().unwrap();
    }
}
