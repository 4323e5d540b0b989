//! The worker process, which loads kernels, checks what they compute, and times them.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use libloading::Library;
use optgym_proto::{Digest, Error, ErrorKind, Result};
use optgym_runtime::cache::Cache;
use optgym_runtime::execution::{load_library, seconds_per_run};
use optgym_runtime::process::Inbox;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::buffer::{Buffer, Inputs};
use super::protocol::{Check, Kernel, Time};
use crate::build::ENTRY;

/// The tensors of the benchmarks that were run last. The latest is kept whatever its size.
const PROBLEMS_BYTES: usize = 1 << 30;
const REMEMBERED_KERNELS: usize = 1 << 16;
/// An unscheduled function that takes this long would use up a search's time, so its least time of a few stands for all.
const SLOW: Duration = Duration::from_millis(100);
const SLOW_RUNS: (usize, Duration) = (3, Duration::from_secs(1));

struct Loaded {
    entry: unsafe extern "C" fn(*const *mut u8),
    _library: Library,
}

impl Loaded {
    fn new(code: &[u8]) -> Result<Self> {
        // SAFETY: the library is what the builder links, which defines the entry with this type. This process exists
        // so that a fault in it harms nothing else.
        let (library, entry) = unsafe { load_library(code, ENTRY) }?;
        Ok(Self { entry, _library: library })
    }

    /// How long so many runs take.
    fn run(&self, inputs: &mut [Buffer], outputs: &mut [Buffer], runs: usize) -> Duration {
        let pointers = Vec::from_iter(inputs.iter_mut().chain(outputs).map(Buffer::pointer));
        let began = Instant::now();
        for _ in 0..runs {
            // SAFETY: there is a buffer of the right size for each argument and result of the function.
            unsafe { (self.entry)(pointers.as_ptr()) };
        }
        began.elapsed()
    }
}

/// A benchmark's inputs, and what its unscheduled function makes of them.
struct Problem {
    inputs: Vec<Buffer>,
    inputs_digest: Digest,
    outputs: Vec<Buffer>,
    expected: Vec<Buffer>,
    /// The unscheduled function's time, if it is slow.
    slow: Option<Duration>,
    right: HashSet<Digest>,
}

impl Problem {
    fn new(kernel: &Kernel) -> Result<Self> {
        let [mut inputs, mut outputs, mut expected] = [&kernel.arguments, &kernel.results, &kernel.results]
            .map(|tensors| Vec::from_iter(tensors.iter().map(Buffer::new)));
        let (unscheduled, mut rng) = (Loaded::new(&kernel.unscheduled)?, ChaCha8Rng::seed_from_u64(0));
        let mut times = Vec::new();
        for kind in [Inputs::Signed, Inputs::Positive] {
            inputs.iter_mut().for_each(|input| input.generate(kind, &mut rng));
            times = vec![unscheduled.run(&mut inputs, &mut expected, 1)];
            if expected.iter().all(Buffer::is_finite) {
                break;
            }
        }
        if expected.iter().any(Buffer::shows_nothing) {
            return Err(Error::unsupported(
                "on generated inputs a result has no finite element, so no schedule can be checked",
            ));
        }
        while times.len() < SLOW_RUNS.0 && times.iter().sum::<Duration>() < SLOW_RUNS.1 {
            times.push(unscheduled.run(&mut inputs, &mut outputs, 1));
        }
        let slow = times.into_iter().min().filter(|least| *least >= SLOW);
        let inputs_digest = Digest::of(inputs.iter().map(Buffer::bytes));
        Ok(Self {
            inputs,
            inputs_digest,
            outputs,
            expected,
            slow,
            right: [Digest::of([&kernel.unscheduled])].into(),
        })
    }

    /// What is wrong with the kernel, if anything. It is run only the first time.
    fn fault(&mut self, code: &[u8]) -> Result<Option<String>> {
        let digest = Digest::of([code]);
        if self.right.contains(&digest) {
            return Ok(None);
        }
        self.outputs.iter_mut().for_each(Buffer::poison);
        Loaded::new(code)?.run(&mut self.inputs, &mut self.outputs, 1);
        if !self.inputs.iter().chain(&self.outputs).all(Buffer::has_its_guards)
            || Digest::of(self.inputs.iter().map(Buffer::bytes)) != self.inputs_digest
        {
            return Err(Error::new(ErrorKind::Crashed, "the scheduled code writes outside its results"));
        }
        let mut pairs = self.outputs.iter().zip(&self.expected).enumerate();
        let fault = pairs
            .find_map(|(at, (ours, theirs))| Some(format!("in result {at}, {}", ours.difference(theirs)?)));
        if fault.is_none() && self.right.len() < REMEMBERED_KERNELS {
            self.right.insert(digest);
        }
        Ok(fault)
    }

    fn time(&mut self, kernel: &Kernel) -> Result<f64> {
        if let Some(fault) = self.fault(&kernel.scheduled)? {
            return Err(Error::new(ErrorKind::Crashed, format!("the scheduled code is wrong: {fault}")));
        } else if let Some(time) = self.slow.filter(|_| kernel.scheduled == kernel.unscheduled) {
            return Ok(time.as_secs_f64());
        }
        let loaded = Loaded::new(&kernel.scheduled)?;
        seconds_per_run(|runs| Ok(loaded.run(&mut self.inputs, &mut self.outputs, runs)))
    }
}

pub(crate) fn main() -> Result<()> {
    let _ = rustix::thread::set_name(c"optgym-mlir");
    // OpenMP's threads outlive any one kernel, so its library must too.
    // SAFETY: loading LLVM's OpenMP runtime has no requirements.
    let open = |openmp: Option<PathBuf>| Ok(openmp.and_then(|path| unsafe { Library::new(path) }.ok()));
    let (mut inbox, openmp) = Inbox::open_device(open, |_| String::new())?;
    std::mem::forget(openmp);

    let problems = Cache::<Digest, Rc<RefCell<Problem>>>::new(PROBLEMS_BYTES);
    let problem = |kernel: &Kernel| {
        // Two functions of different shapes may compile to the same code.
        let types = Vec::from_iter(kernel.arguments.iter().chain(&kernel.results).map(ToString::to_string));
        problems.get_or_try(Digest::of(&types).then(&kernel.unscheduled), || {
            let tensors = kernel.arguments.iter().chain(&kernel.results).chain(&kernel.results);
            let bytes = tensors.map(|tensor| tensor.bytes()).sum::<usize>().min(PROBLEMS_BYTES / 2);
            Ok((Rc::new(RefCell::new(Problem::new(kernel)?)), bytes))
        })
    };
    while inbox.wait()? {
        inbox.answer(|Check(kernel)| problem(&kernel)?.borrow_mut().fault(&kernel.scheduled))?;
        inbox.answer(|Time(kernel)| problem(&kernel)?.borrow_mut().time(&kernel))?;
    }
    Ok(())
}
