//! Turns schedules into code, and has a worker process run it.

use std::path::PathBuf;
use std::time::Duration;

use optgym_proto::{Digest, Error, ErrorKind, Result, Verdict};
use optgym_runtime::cache::Cache;
use optgym_runtime::metrics::WORKER_RESTARTS;
use optgym_runtime::options::OptionReader;
use optgym_runtime::process::daemon::{Daemon, START_TIMEOUT, Turns, retry_crash};
use optgym_runtime::process::{Command, Request, Scratch, helper};

use super::nest::Nest;
use super::protocol::{CheckKernel, Kernel, Target, TimeCopy, TimeKernel};
use super::schedule::Schedule;
use super::{c, ptx};

/// A GPU thread takes a few milliseconds over this many elements.
const TIMED_PER_GPU_THREAD: usize = 1 << 13;
const NATIVE: Option<&str> =
    if cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) { Some("-march=native") } else { None };

/// What all the sessions of one environment share.
pub(super) struct Runner {
    cc: String,
    pub threads: usize,
    pub gpu: Target,
    timeout: Duration,
    /// By source and flags. The compiler is the same for as long as this lives.
    libraries: Cache<Digest, Vec<u8>>,
    /// Held while compiling too, so that nothing of ours disturbs a measurement.
    workers: Turns<Vec<Worker>>,
}

impl Runner {
    pub fn read(options: &mut OptionReader) -> Result<Self> {
        let threads = options.threads()?;
        let gpu = options.parsed("gpu", "a GPU's number, from 0", |text| text.parse::<u16>().ok())?;
        Ok(Self {
            cc: options.text("cc").unwrap_or_else(|| "cc".into()),
            threads,
            gpu: Target::Cuda(gpu.unwrap_or(0).into()),
            timeout: options.duration("timeout", Duration::from_secs(120))?,
            libraries: Cache::new(optgym_runtime::limits::get().memory_cache / 32),
            workers: Turns::default(),
        })
    }

    fn cc(&self) -> Result<PathBuf> {
        let found = which::which(&self.cc).ok().and_then(|path| std::path::absolute(path).ok());
        found.ok_or_else(|| {
            let advice = "install gcc or clang, or name one with the option cc";
            Error::new(ErrorKind::ToolMissing, format!("the C compiler {} was not found; {advice}", self.cc))
        })
    }

    pub fn cc_version(&self) -> Result<String> {
        let output = Command::new(self.cc()?).arg("--version").timeout(START_TIMEOUT).run()?;
        Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().to_owned())
    }

    /// The device's name, or why it cannot be used.
    pub fn device(&self, target: Target) -> Result<String> {
        self.with_worker(target, |worker| Ok(worker.daemon.device.clone()))
    }

    pub fn validate(&self, target: Target, schedule: &Schedule) -> Result<Verdict> {
        let fault = self.ask(target, || self.kernel(target, schedule).map(CheckKernel))?;
        Ok(fault.map_or(Verdict::Passed, Verdict::Failed))
    }

    pub fn gigaflops(&self, target: Target, schedule: &Schedule) -> Result<f64> {
        let schedule = if target == Target::Cpu { schedule.clone() } else { shortened(schedule) };
        let seconds = self.ask(target, || self.kernel(target, &schedule).map(TimeKernel))?;
        Ok(rate(schedule.covers(0), seconds))
    }

    /// What a plain loop reaches on the CPU, or what a GPU would at the bandwidth of its own copy.
    pub fn reference_gigaflops(&self, target: Target, elements: usize) -> Result<f64> {
        if target != Target::Cpu {
            // A copy moves two floats for each element, and an addition three.
            return Ok(rate(elements, self.ask(target, || Ok(TimeCopy(elements)))?) * 2.0 / 3.0);
        }
        let threads = self.threads.min(elements);
        let plain = || self.compile(&c::plain(elements, threads), c::PLAIN_FLAGS);
        Ok(rate(elements, self.ask(target, || Ok(TimeKernel(Kernel { code: plain()?, threads, elements })))?))
    }

    fn kernel(&self, target: Target, schedule: &Schedule) -> Result<Kernel> {
        let nest = Nest::new(schedule, if target == Target::Cpu { self.threads } else { usize::MAX });
        let code = match target {
            Target::Cpu => self.compile(&c::generate(&nest), c::FLAGS)?,
            Target::Cuda(_) => ptx::generate(&nest).into_bytes(),
        };
        Ok(Kernel { code, threads: nest.threads(), elements: schedule.covers(0) })
    }

    fn compile(&self, source: &str, flags: &[&str]) -> Result<Vec<u8>> {
        self.libraries.get_or_try(Digest::of(flags.iter().chain([&source])), || {
            let scratch = Scratch::new()?;
            scratch.write("kernel.c", source)?;
            let output = ["-fPIC", "-shared", "-nostdlib", "kernel.c", "-o", "kernel.so"];
            let cc = Command::new(self.cc()?).args(flags).args(NATIVE).args(output);
            cc.within(&scratch).timeout(self.timeout).run()?;
            scratch.read("kernel.so").map(|library| (library.clone(), library.len()))
        })
    }

    fn ask<T, R: Request<Reply = Result<T>>>(
        &self,
        target: Target,
        request: impl Fn() -> Result<R>,
    ) -> Result<T> {
        retry_crash(|| self.with_worker(target, |worker| worker.ask(&request()?, self.timeout)))
    }

    /// A worker is not used again after an error, since a GPU's context may not survive one.
    fn with_worker<T>(&self, target: Target, work: impl FnOnce(&mut Worker) -> Result<T>) -> Result<T> {
        let mut workers = self.workers.wait();
        workers.retain(|worker| !worker.daemon.is_inherited());
        let mut worker = match workers.iter().position(|worker| worker.target == target) {
            Some(at) => workers.swap_remove(at),
            None => Worker::start(target)?,
        };
        work(&mut worker).inspect(|_| workers.push(worker)).inspect_err(|_| WORKER_RESTARTS.increment())
    }
}

fn rate(elements: usize, seconds: f64) -> f64 {
    elements as f64 / seconds / 1e9
}

/// The schedule with fewer iterations of its outermost loop, if that is serial and would keep a GPU for long.
/// One `toggle_thread` from the start leaves a single thread with every element, which takes many seconds.
fn shortened(schedule: &Schedule) -> Schedule {
    let affordable = TIMED_PER_GPU_THREAD * Nest::new(schedule, usize::MAX).threads();
    let mut short = schedule.clone();
    if !schedule.loops[0].threaded && schedule.covers(0) > affordable {
        (short.loops[0].size, short.loops[0].tail) = ((affordable / schedule.covers(1)).max(1), 0);
    }
    short
}

/// A worker process, which keeps its arrays and loaded kernels from one request to the next.
struct Worker {
    target: Target,
    daemon: Daemon,
}

impl Worker {
    fn start(target: Target) -> Result<Self> {
        // The driver's cache of compiled PTX would only fill the user's home with one-off kernels.
        let prepare = |command: Command, _: &_| command.env("CUDA_CACHE_DISABLE", "1");
        Ok(Self { target, daemon: Daemon::start(super::ID, &target, prepare, helper::failure)? })
    }

    fn ask<T>(&mut self, request: &impl Request<Reply = Result<T>>, timeout: Duration) -> Result<T> {
        self.daemon.run_code(request, timeout)?
    }
}
