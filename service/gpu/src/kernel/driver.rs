//! The CUDA driver and the HIP runtime, loaded at run time. They take the same calls under other names.
//!
//! Only a worker process may open a [`Gpu`].

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::{from_mut, null, null_mut};

use libloading::Library;
use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::process::{Command, Scratch};
use serde::{Deserialize, Serialize};

const OUT_OF_MEMORY: c_int = 2;

type Handle = *mut c_void;
/// An address in the GPU's memory.
pub(crate) type Address = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Vendor {
    Cuda,
    Hip,
}

impl Vendor {
    pub fn name(self) -> &'static str {
        if self == Self::Cuda { "CUDA" } else { "HIP" }
    }
}

/// Lets a command use GPUs, and has their drivers keep what they compile in `cache`.
pub(crate) fn with_drivers(command: Command, cache: &Scratch) -> Command {
    let cache = cache.path();
    let command = command.memory_limit(None).with_devices().writing(cache);
    ["POCL_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME"].iter().fold(command, |c, name| c.env(name, cache))
}

/// The loader's own words, which `libloading` keeps as the error's source.
pub(crate) fn cause(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}

/// The first of `names` that loads. It stays loaded.
pub(crate) fn load_library(names: &[&str]) -> Result<&'static Library, libloading::Error> {
    // SAFETY: these are drivers, whose initialisers are meant to run in any process.
    let load = |name: &str| unsafe { Library::new(name) };
    let loaded =
        load(names[0]).or_else(|error| names[1..].iter().find_map(|name| load(name).ok()).ok_or(error));
    loaded.map(|library| &*Box::leak(Box::new(library)))
}

/// Declares the driver's functions as methods that turn its status into an error.
macro_rules! driver {
    ($($name:ident = $cuda:literal | $hip:literal ($($argument:ident: $type:ty),*);)*) => {
        struct Driver {
            vendor: Vendor,
            library: &'static Library,
            $($name: unsafe extern "C" fn($($type),*) -> c_int,)*
        }

        #[allow(clippy::too_many_arguments)]
        impl Driver {
            fn load(vendor: Vendor) -> Result<Self, libloading::Error> {
                let library = load_library(match vendor {
                    Vendor::Cuda => &["libcuda.so.1"],
                    Vendor::Hip => &["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"],
                })?;
                let is_cuda = vendor == Vendor::Cuda;
                // SAFETY: these are the signatures in `cuda.h` and `hip_runtime_api.h`.
                unsafe { Ok(Self { vendor, library, $($name: *library.get(if is_cuda { $cuda } else { $hip })?,)* }) }
            }

            $(unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                let call = if self.vendor == Vendor::Cuda { $cuda } else { $hip };
                // SAFETY: the caller passes what the driver asks for.
                self.outcome(call, unsafe { (self.$name)($($argument),*) })
            })*
        }
    };
}

driver! {
    init = "cuInit" | "hipInit" (flags: c_uint);
    device = "cuDeviceGet" | "hipDeviceGet" (device: *mut c_int, number: c_int);
    device_name = "cuDeviceGetName" | "hipDeviceGetName" (name: *mut c_char, len: c_int, device: c_int);
    context = "cuDevicePrimaryCtxRetain" | "hipDevicePrimaryCtxRetain" (context: *mut Handle, device: c_int);
    set_context = "cuCtxSetCurrent" | "hipCtxSetCurrent" (context: Handle);
    synchronize = "cuCtxSynchronize" | "hipDeviceSynchronize" ();
    allocate = "cuMemAlloc_v2" | "hipMalloc" (address: *mut Address, bytes: usize);
    free = "cuMemFree_v2" | "hipFree" (address: Address);
    upload = "cuMemcpyHtoD_v2" | "hipMemcpyHtoD" (to: Address, from: *const c_void, bytes: usize);
    download = "cuMemcpyDtoH_v2" | "hipMemcpyDtoH" (to: *mut c_void, from: Address, bytes: usize);
    copy = "cuMemcpyDtoD_v2" | "hipMemcpyDtoD" (to: Address, from: Address, bytes: usize);
    load_module = "cuModuleLoadData" | "hipModuleLoadData" (module: *mut Handle, image: *const u8);
    unload_module = "cuModuleUnload" | "hipModuleUnload" (module: Handle);
    function = "cuModuleGetFunction" | "hipModuleGetFunction" (function: *mut Handle, module: Handle, name: *const c_char);
    launch = "cuLaunchKernel" | "hipModuleLaunchKernel" (
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared_bytes: c_uint, stream: Handle, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
    create_event = "cuEventCreate" | "hipEventCreateWithFlags" (event: *mut Handle, flags: c_uint);
    record_event = "cuEventRecord" | "hipEventRecord" (event: Handle, stream: Handle);
    elapsed = "cuEventElapsedTime" | "hipEventElapsedTime" (milliseconds: *mut f32, start: Handle, end: Handle);
}

impl Driver {
    fn outcome(&self, call: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut text: *const c_char = null();
        // SAFETY: these are the two headers' signatures. Each gives a static C string, or null.
        let text = unsafe {
            if let Ok(describe) = self.library.get::<unsafe extern "C" fn(c_int) -> _>("hipGetErrorString") {
                text = describe(status);
            } else if let Ok(describe) =
                self.library.get::<unsafe extern "C" fn(c_int, _) -> c_int>("cuGetErrorString")
            {
                describe(status, &raw mut text);
            }
            if text.is_null() { c"an unknown error" } else { CStr::from_ptr(text) }
        };
        let kind = if status == OUT_OF_MEMORY { ErrorKind::LimitExceeded } else { ErrorKind::Crashed };
        Err(Error::new(
            kind,
            format!("{call}: {} ({} error {status})", text.to_string_lossy(), self.vendor.name()),
        ))
    }
}

/// A GPU whose context is current on this thread.
pub(crate) struct Gpu {
    driver: &'static Driver,
    pub name: String,
    /// The start and the end of what is being timed.
    events: [Handle; 2],
}

/// A kernel in a loaded module.
pub(crate) struct Function {
    driver: &'static Driver,
    module: Handle,
    function: Handle,
}

/// Numbers, for which any bytes are a value.
pub(crate) trait Plain: Copy {}
impl Plain for u8 {}
impl Plain for f32 {}

impl Gpu {
    /// Fails with `Unsupported` where there is no driver or no such GPU.
    pub fn open(vendor: Vendor, number: c_int) -> Result<Self> {
        let unsupported =
            |why: String| Error::unsupported(format!("{} is not supported here: {why}", vendor.name()));
        let maker = if vendor == Vendor::Cuda { "NVIDIA" } else { "AMD" };
        let driver = Driver::load(vendor).map_err(|error| {
            unsupported(format!("it needs an {maker} GPU and its driver ({})", cause(&error)))
        })?;
        let driver = &*Box::leak(Box::new(driver));
        let (mut device, mut context, mut name, mut events) = (0, null_mut(), [0_u8; 256], [null_mut(); 2]);
        // SAFETY: each pointer is to a live value of the right type and size.
        let mut open = || unsafe {
            driver.init(0)?;
            driver.device(&mut device, number)?;
            driver.device_name(name.as_mut_ptr().cast(), name.len() as c_int, device)?;
            driver.context(&mut context, device)?;
            driver.set_context(context)?;
            events.iter_mut().try_for_each(|event| driver.create_event(event, 0))
        };
        open().map_err(|error| unsupported(format!("GPU {number} cannot be used ({error})")))?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { driver, name, events })
    }

    /// `image` is PTX, a cubin or an AMD code object.
    pub fn load(&self, image: &[u8], kernel: &str) -> Result<Function> {
        let name =
            CString::new(kernel).map_err(|_| Error::invalid("a kernel's name cannot hold a zero byte"))?;
        let (driver, image, mut module) = (self.driver, [image, &[0]].concat(), null_mut());
        // SAFETY: text ends in a zero, ELF says its own length, and the module is the one just loaded.
        unsafe {
            driver.load_module(&mut module, image.as_ptr())?;
            let mut loaded = Function { driver, module, function: null_mut() };
            driver.function(&mut loaded.function, module, name.as_ptr())?;
            Ok(loaded)
        }
    }

    /// Queues a launch.
    ///
    /// # Safety
    /// There must be an argument for each of the kernel's parameters, and at least as large as it.
    pub unsafe fn launch<A>(
        &self,
        kernel: &Function,
        groups: [u32; 3],
        size: [u32; 3],
        arguments: &mut [A],
    ) -> Result<()> {
        let mut pointers: Vec<_> = arguments.iter_mut().map(|argument| from_mut(argument).cast()).collect();
        let ([gx, gy, gz], [x, y, z], pointers) = (groups, size, pointers.as_mut_ptr());
        // SAFETY: the caller vouches for what the pointers lead to.
        unsafe {
            self.driver.launch(kernel.function, gx, gy, gz, x, y, z, 0, null_mut(), pointers, null_mut())
        }
    }

    /// Waits for all that is queued.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes no arguments.
        unsafe { self.driver.synchronize() }
    }

    /// Starts a clock on the GPU, after all that is queued.
    pub fn start_clock(&self) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { self.driver.record_event(self.events[0], null_mut()) }
    }

    /// Waits for all that is queued, and returns the seconds on the clock.
    pub fn stop_clock(&self) -> Result<f64> {
        let ([start, end], mut milliseconds) = (self.events, 0.0);
        // SAFETY: the events and the number are live.
        unsafe {
            self.driver.record_event(end, null_mut())?;
            self.driver.synchronize()?;
            self.driver.elapsed(&mut milliseconds, start, end)?;
        }
        Ok(f64::from(milliseconds) / 1e3)
    }

    pub fn allocate(&self, bytes: usize) -> Result<Address> {
        let mut address = 0;
        // SAFETY: `address` is live.
        unsafe { self.driver.allocate(&mut address, bytes) }.map(|()| address)
    }

    pub fn free(&self, address: Address) -> Result<()> {
        // SAFETY: no memory of this process is involved.
        unsafe { self.driver.free(address) }
    }

    pub fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: no memory of this process is involved.
        unsafe { self.driver.copy(to, from, bytes) }
    }

    pub fn upload(&self, to: Address, from: &[impl Plain]) -> Result<()> {
        // SAFETY: `from` has the bytes that are read.
        unsafe { self.driver.upload(to, from.as_ptr().cast(), size_of_val(from)) }
    }

    pub fn download(&self, to: &mut [impl Plain], from: Address) -> Result<()> {
        // SAFETY: `to` has room for the bytes that are written.
        unsafe { self.driver.download(to.as_mut_ptr().cast(), from, size_of_val(to)) }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // SAFETY: the module is loaded, and every launch has been waited for.
        let _ = unsafe { self.driver.unload_module(self.module) };
    }
}
