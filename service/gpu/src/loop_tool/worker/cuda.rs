//! Running PTX through the CUDA driver. No toolkit is needed.

use std::ops::Range;
use std::time::{Duration, Instant};

use optgym_proto::Result;

use super::super::nest::KERNEL;
use super::super::ptx::BLOCK;
use super::{Arrays, Device, Kernel};
use crate::kernel::driver::{Address, Function, Gpu, Vendor};

pub(super) struct Cuda {
    gpu: Gpu,
    /// The mirror of the arrays, and the floats in it.
    memory: Address,
    floats: usize,
}

pub(super) struct Loaded {
    function: Function,
    blocks: u32,
}

impl Cuda {
    pub fn open(number: i32) -> Result<Self> {
        Ok(Self { gpu: Gpu::open(Vendor::Cuda, number)?, memory: 0, floats: 0 })
    }

    fn address(&self, float: usize) -> Address {
        self.memory + 4 * float as Address
    }

    /// How long the GPU takes over what `enqueue` gives it, `runs` times.
    fn timed(&self, runs: usize, mut enqueue: impl FnMut() -> Result<()>) -> Result<Duration> {
        let started = Instant::now();
        (0..runs).try_for_each(|_| enqueue())?;
        self.gpu.synchronize().map(|()| started.elapsed())
    }
}

impl Device for Cuda {
    type Loaded = Loaded;

    fn name(&self) -> String {
        self.gpu.name.clone()
    }

    fn load(&self, kernel: &Kernel) -> Result<Loaded> {
        Ok(Loaded {
            function: self.gpu.load(&kernel.code, KERNEL)?,
            blocks: kernel.threads.div_ceil(BLOCK) as u32,
        })
    }

    fn run(&self, kernel: &Loaded, arrays: &mut Arrays, runs: usize) -> Result<Duration> {
        let mut addresses = arrays.offsets().map(|offset| self.address(offset));
        let (groups, size) = ([kernel.blocks, 1, 1], [BLOCK as u32, 1, 1]);
        // SAFETY: the kernel takes three addresses.
        self.timed(runs, || unsafe { self.gpu.launch(&kernel.function, groups, size, &mut addresses) })
    }

    fn copy(&self, arrays: &Arrays, elements: usize, runs: usize) -> Result<Duration> {
        let [a, _, c] = arrays.offsets().map(|offset| self.address(offset));
        self.timed(runs, || self.gpu.copy(c, a, 4 * elements))
    }

    /// The arrays grow only to be uploaded whole.
    fn upload(&mut self, arrays: &Arrays, part: Range<usize>) -> Result<()> {
        let wanted = arrays.floats().len();
        if self.floats < wanted {
            if std::mem::take(&mut self.floats) > 0 {
                self.gpu.free(self.memory)?;
            }
            (self.memory, self.floats) = (self.gpu.allocate(4 * wanted)?, wanted);
        }
        self.gpu.upload(self.address(part.start), &arrays.floats()[part])
    }

    fn download(&self, arrays: &mut Arrays, part: Range<usize>) -> Result<()> {
        let from = self.address(part.start);
        self.gpu.download(&mut arrays.floats_mut()[part], from)
    }
}
