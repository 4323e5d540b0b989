//! Running PTX through the CUDA driver, which is loaded at run time. No toolkit is needed.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use libloading::Library;
use optgym_proto::{Error, ErrorKind, Result};

use super::super::nest::KERNEL;
use super::super::ptx::BLOCK;
use super::{Arrays, Device, Kernel};

const OUT_OF_MEMORY: c_int = 2;

type Handle = *mut c_void;
/// An address in the GPU's memory.
type Address = u64;

/// Declares the driver's functions as methods that turn its status into an error.
macro_rules! driver {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        struct Driver {
            $($name: unsafe extern "C" fn($($type),*) -> c_int,)*
            describe: unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int,
            _library: Library,
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Driver {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: these are the signatures in `cuda.h`, and the library outlives the pointers.
                unsafe {
                    let library = Library::new("libcuda.so.1")?;
                    Ok(Self {
                        $($name: *library.get(stringify!($name))?,)*
                        describe: *library.get("cuGetErrorString")?,
                        _library: library,
                    })
                }
            }

            $(unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                // SAFETY: the caller passes what the driver asks for.
                self.outcome(stringify!($name), unsafe { (self.$name)($($argument),*) })
            })*
        }
    };
}

driver! {
    cuInit(flags: c_uint);
    cuDeviceGet(device: *mut c_int, number: c_int);
    cuDeviceGetName(name: *mut c_char, len: c_int, device: c_int);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuCtxSetCurrent(context: Handle);
    cuCtxSynchronize();
    cuMemAlloc_v2(address: *mut Address, bytes: usize);
    cuMemFree_v2(address: Address);
    cuMemcpyHtoD_v2(to: Address, from: *const f32, bytes: usize);
    cuMemcpyDtoH_v2(to: *mut f32, from: Address, bytes: usize);
    cuMemcpyDtoD_v2(to: Address, from: Address, bytes: usize);
    cuModuleLoadData(module: *mut Handle, image: *const c_char);
    cuModuleUnload(module: Handle);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared_bytes: c_uint, stream: Handle, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
}

impl Driver {
    fn outcome(&self, call: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut text = null();
        // SAFETY: the driver leaves in `text` a static C string, or null.
        let text = unsafe {
            (self.describe)(status, &mut text);
            if text.is_null() { c"an unknown error" } else { CStr::from_ptr(text) }
        };
        let kind = if status == OUT_OF_MEMORY { ErrorKind::LimitExceeded } else { ErrorKind::Crashed };
        Err(Error::new(kind, format!("{call}: {} (CUDA error {status})", text.to_string_lossy())))
    }
}

/// A GPU whose context is current on this thread.
pub(super) struct Gpu {
    driver: &'static Driver,
    name: String,
    /// The mirror of the arrays, and the floats in it.
    memory: Address,
    floats: usize,
}

pub(super) struct Loaded {
    driver: &'static Driver,
    module: Handle,
    function: Handle,
    blocks: c_uint,
}

impl Gpu {
    pub fn open(number: c_int) -> Result<Self> {
        let unsupported = |why: String| Error::unsupported(format!("CUDA is not supported here: {why}"));
        let driver = Driver::load().map_err(|error| {
            unsupported(format!("it needs an NVIDIA GPU and its driver ({})", super::cause(&error)))
        })?;
        let driver = &*Box::leak(Box::new(driver));
        let (mut device, mut context, mut name) = (0, null_mut(), [0_u8; 256]);
        // SAFETY: each pointer is to a live value of the right type and size.
        let mut open = || unsafe {
            driver.cuInit(0)?;
            driver.cuDeviceGet(&mut device, number)?;
            driver.cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int, device)?;
            driver.cuDevicePrimaryCtxRetain(&mut context, device)?;
            driver.cuCtxSetCurrent(context)
        };
        open().map_err(|error| unsupported(format!("GPU {number} cannot be used ({error})")))?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { driver, name, memory: 0, floats: 0 })
    }

    fn address(&self, float: usize) -> Address {
        self.memory + 4 * float as Address
    }

    /// How long the GPU takes over what `enqueue` gives it, `runs` times.
    fn timed(&self, runs: usize, mut enqueue: impl FnMut() -> Result<()>) -> Result<Duration> {
        let started = Instant::now();
        (0..runs).try_for_each(|_| enqueue())?;
        // SAFETY: it takes no arguments.
        unsafe { self.driver.cuCtxSynchronize() }.map(|()| started.elapsed())
    }
}

impl Device for Gpu {
    type Loaded = Loaded;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn load(&self, kernel: &Kernel) -> Result<Loaded> {
        let text =
            |bytes: &[u8]| CString::new(bytes).map_err(|_| Error::invalid("PTX cannot hold a zero byte"));
        let (ptx, name) = (text(&kernel.code)?, text(KERNEL.as_bytes())?);
        let (driver, mut module) = (self.driver, null_mut());
        let blocks = kernel.threads.div_ceil(BLOCK) as c_uint;
        // SAFETY: both strings end in a zero, and the module is the one just loaded.
        unsafe {
            driver.cuModuleLoadData(&mut module, ptx.as_ptr())?;
            let mut loaded = Loaded { driver, module, function: null_mut(), blocks };
            driver.cuModuleGetFunction(&mut loaded.function, module, name.as_ptr())?;
            Ok(loaded)
        }
    }

    fn run(&self, kernel: &Loaded, arrays: &mut Arrays, runs: usize) -> Result<Duration> {
        let mut addresses = arrays.offsets().map(|offset| self.address(offset));
        let mut arguments = addresses.each_mut().map(|address| std::ptr::from_mut(address).cast());
        let (Loaded { function, blocks, .. }, block, arguments) =
            (kernel, BLOCK as c_uint, arguments.as_mut_ptr());
        // SAFETY: the kernel takes three addresses, and `arguments` points at three.
        self.timed(runs, || unsafe {
            self.driver.cuLaunchKernel(
                *function,
                *blocks,
                1,
                1,
                block,
                1,
                1,
                0,
                null_mut(),
                arguments,
                null_mut(),
            )
        })
    }

    fn copy(&self, arrays: &Arrays, elements: usize, runs: usize) -> Result<Duration> {
        let [a, _, c] = arrays.offsets().map(|offset| self.address(offset));
        // SAFETY: no memory of this process is involved.
        self.timed(runs, || unsafe { self.driver.cuMemcpyDtoD_v2(c, a, 4 * elements) })
    }

    fn upload(&mut self, arrays: &Arrays, part: Range<usize>) -> Result<()> {
        let (start, from, wanted) = (part.start, &arrays.floats()[part], arrays.floats().len());
        // SAFETY: `from` has the bytes that are read. The arrays grow only to be uploaded whole.
        unsafe {
            if self.floats < wanted {
                if std::mem::take(&mut self.floats) > 0 {
                    self.driver.cuMemFree_v2(self.memory)?;
                }
                self.driver.cuMemAlloc_v2(&mut self.memory, 4 * wanted)?;
                self.floats = wanted;
            }
            self.driver.cuMemcpyHtoD_v2(self.address(start), from.as_ptr(), size_of_val(from))
        }
    }

    fn download(&self, arrays: &mut Arrays, part: Range<usize>) -> Result<()> {
        let (from, to) = (self.address(part.start), &mut arrays.floats_mut()[part]);
        // SAFETY: `to` has room for the bytes that are written.
        unsafe { self.driver.cuMemcpyDtoH_v2(to.as_mut_ptr(), from, size_of_val(to)) }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the module is loaded, and every launch has been waited for.
        let _ = unsafe { self.driver.cuModuleUnload(self.module) };
    }
}
