//! The worker process, which loads generated code, checks what it computes, and times it.

mod arrays;
mod cpu;
mod cuda;

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use optgym_proto::{Digest, Error, ErrorKind, Result};
use optgym_runtime::cache::Cache;
use optgym_runtime::execution::seconds_per_run;
use optgym_runtime::process::Inbox;

use self::arrays::Arrays;
use super::protocol::{CheckKernel, Kernel, Target, TimeCopy, TimeKernel};

/// What a loaded kernel is taken to cost, and how many stay loaded.
const KERNEL_BYTES: usize = 64 << 10;
const LOADED_KERNELS: usize = 1024;

trait Device {
    type Loaded;

    fn name(&self) -> String;

    fn load(&self, kernel: &Kernel) -> Result<Self::Loaded>;

    /// How long `runs` runs take, one after another.
    fn run(&self, kernel: &Self::Loaded, arrays: &mut Arrays, runs: usize) -> Result<Duration>;

    /// How long `runs` copies of the first `elements` of `a` to `c` take.
    fn copy(&self, _arrays: &Arrays, _elements: usize, _runs: usize) -> Result<Duration> {
        Err(Error::unsupported("this device has no copy of its own"))
    }

    /// Sends part of the arrays to a device that has its own memory.
    fn upload(&mut self, _arrays: &Arrays, _part: Range<usize>) -> Result<()> {
        Ok(())
    }

    /// Fetches part of them from there.
    fn download(&self, _arrays: &mut Arrays, _part: Range<usize>) -> Result<()> {
        Ok(())
    }
}

pub(super) fn main() -> Result<()> {
    let _ = rustix::thread::set_name(c"optgym-loops");
    let open = |target| match target {
        Target::Cpu => Ok(None),
        Target::Cuda(number) => cuda::Cuda::open(number).map(Some),
    };
    match Inbox::open_device(open, |gpu| gpu.as_ref().map_or_else(|| cpu::Cpu.name(), Device::name))? {
        (inbox, Some(gpu)) => serve(inbox, gpu),
        (inbox, None) => serve(inbox, cpu::Cpu),
    }
}

fn serve(mut inbox: Inbox, device: impl Device) -> Result<()> {
    let (checked, mut harness) =
        (Cache::new(LOADED_KERNELS * KERNEL_BYTES), Harness { device, arrays: Arrays::default() });
    while inbox.wait()? {
        inbox.answer(|CheckKernel(kernel)| {
            let loaded = harness.device.load(&kernel)?;
            harness.check(&loaded, kernel.elements)
        })?;
        inbox.answer(|TimeKernel(kernel)| harness.time(&kernel, &checked))?;
        inbox.answer(|TimeCopy(elements)| harness.time_copy(elements))?;
    }
    Ok(())
}

struct Harness<D> {
    device: D,
    arrays: Arrays,
}

impl<D: Device> Harness<D> {
    fn make_room(&mut self, elements: usize) -> Result<()> {
        if self.arrays.capacity() < elements {
            self.arrays = Arrays::default();
            self.arrays = Arrays::new(elements)?;
            self.device.upload(&self.arrays, 0..self.arrays.floats().len())?;
        }
        Ok(())
    }

    /// What is wrong with the kernel's result, if anything.
    fn check(&mut self, kernel: &D::Loaded, elements: usize) -> Result<Option<String>> {
        self.make_room(elements)?;
        let output = self.arrays.clear_output(elements);
        self.device.upload(&self.arrays, output.clone())?;
        self.device.run(kernel, &mut self.arrays, 1)?;
        self.device.download(&mut self.arrays, output)?;
        Ok(self.arrays.fault(elements))
    }

    /// Checking takes far longer than running, so a kernel is checked once, as it is loaded.
    fn time(&mut self, kernel: &Kernel, checked: &Cache<Digest, Rc<D::Loaded>>) -> Result<f64> {
        self.make_room(kernel.elements)?;
        let loaded = checked.get_or_try(Digest::of([&kernel.code]), || {
            let loaded = self.device.load(kernel)?;
            match self.check(&loaded, kernel.elements)? {
                None => Ok((Rc::new(loaded), KERNEL_BYTES)),
                Some(fault) => {
                    Err(Error::new(ErrorKind::Crashed, format!("the generated code is wrong: {fault}")))
                }
            }
        })?;
        seconds_per_run(|runs| self.device.run(&loaded, &mut self.arrays, runs))
    }

    fn time_copy(&mut self, elements: usize) -> Result<f64> {
        self.make_room(elements)?;
        seconds_per_run(|runs| self.device.copy(&self.arrays, elements, runs))
    }
}
