//! The part of OpenCL 1.2 that the worker uses, through the system's loader. Nothing is released but events,
//! since a worker does one job and exits.

use std::ffi::{CString, c_char, c_void};
use std::ptr::{null, null_mut};

use optgym_proto::{Error, ErrorKind};

use crate::kernel::driver::{cause, load_library};

pub(super) const PLATFORM_NAME: u32 = 0x0902;
pub(super) const DEVICE_TYPE: u32 = 0x1000;
pub(super) const DEVICE_MAX_WORK_GROUP_SIZE: u32 = 0x1004;
pub(super) const DEVICE_LOCAL_MEM_SIZE: u32 = 0x1023;
pub(super) const DEVICE_NAME: u32 = 0x102b;
pub(super) const DRIVER_VERSION: u32 = 0x102d;
pub(super) const PROGRAM_KERNEL_NAMES: u32 = 0x1168;
pub(super) const KERNEL_NUM_ARGS: u32 = 0x1191;
pub(super) const ARG_ADDRESS_QUALIFIER: u32 = 0x1196;
pub(super) const ARG_TYPE_NAME: u32 = 0x1198;
pub(super) const ARG_NAME: u32 = 0x119a;
pub(super) const ADDRESS_GLOBAL: usize = 0x119b;
pub(super) const ADDRESS_LOCAL: usize = 0x119c;
pub(super) const ADDRESS_CONSTANT: usize = 0x119d;
pub(super) const TYPE_GPU: usize = 4;
const PROGRAM_BUILD_LOG: u32 = 0x1183;
const KERNEL_COMPILE_WORK_GROUP_SIZE: u32 = 0x11b1;
const KERNEL_LOCAL_MEM_SIZE: u32 = 0x11b2;
const EVENT_STATUS: u32 = 0x11d3;
/// The statuses of an event that has not started.
const SUBMITTED_OR_QUEUED: [usize; 2] = [2, 3];
const PROFILING_START: u32 = 0x1282;
const PROFILING_END: u32 = 0x1283;
const TYPE_ALL: u64 = 0xffff_ffff;
const QUEUE_PROFILING: u64 = 2;
const MEM_READ_WRITE: u64 = 1;

/// The statuses from -1 down, and from -30 down, without `CL_` and `CL_INVALID_`.
const FAILURES: &str = "DEVICE_NOT_FOUND DEVICE_NOT_AVAILABLE COMPILER_NOT_AVAILABLE MEM_OBJECT_ALLOCATION_FAILURE \
    OUT_OF_RESOURCES OUT_OF_HOST_MEMORY PROFILING_INFO_NOT_AVAILABLE MEM_COPY_OVERLAP IMAGE_FORMAT_MISMATCH \
    IMAGE_FORMAT_NOT_SUPPORTED BUILD_PROGRAM_FAILURE MAP_FAILURE MISALIGNED_SUB_BUFFER_OFFSET \
    EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST COMPILE_PROGRAM_FAILURE LINKER_NOT_AVAILABLE LINK_PROGRAM_FAILURE \
    DEVICE_PARTITION_FAILED KERNEL_ARG_INFO_NOT_AVAILABLE";
const INVALID: &str = "VALUE DEVICE_TYPE PLATFORM DEVICE CONTEXT QUEUE_PROPERTIES COMMAND_QUEUE HOST_PTR MEM_OBJECT \
    IMAGE_FORMAT_DESCRIPTOR IMAGE_SIZE SAMPLER BINARY BUILD_OPTIONS PROGRAM PROGRAM_EXECUTABLE KERNEL_NAME \
    KERNEL_DEFINITION KERNEL ARG_INDEX ARG_VALUE ARG_SIZE KERNEL_ARGS WORK_DIMENSION WORK_GROUP_SIZE WORK_ITEM_SIZE \
    GLOBAL_OFFSET EVENT_WAIT_LIST EVENT OPERATION GL_OBJECT BUFFER_SIZE MIP_LEVEL GLOBAL_WORK_SIZE";

pub(in super::super) fn status_name(status: i32) -> String {
    let nth = |list: &'static str, first: i32| {
        list.split(' ').nth(usize::try_from(first.checked_sub(status)?).ok()?)
    };
    let name = nth(FAILURES, -1).map(|name| format!("CL_{name}"));
    name.or(nth(INVALID, -30).map(|name| format!("CL_INVALID_{name}"))).unwrap_or(format!("error {status}"))
}

/// The call that failed, and its status.
pub(super) type Result<T> = std::result::Result<T, String>;

fn check(call: &str, status: i32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(format!("{call} gave {}", status_name(status))) }
}

/// An object that the driver has made. The driver checks that it is of the kind that a call takes.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Object(*mut c_void);

const NONE: Object = Object(null_mut());

type Any = *const c_void;
type Out = *mut c_void;

macro_rules! api {
    ($($name:ident($($type:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Api {
            $($name: unsafe extern "C" fn($($type),*) -> $result,)*
        }

        impl Api {
            fn find() -> std::result::Result<Self, libloading::Error> {
                let library = load_library(&["libOpenCL.so.1", "libOpenCL.so"])?;
                // SAFETY: these are the signatures in `CL/cl.h`.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?,)* }) }
            }
        }
    };
}

api! {
    clGetPlatformIDs(u32, *mut Object, *mut u32) -> i32;
    clGetPlatformInfo(Object, u32, usize, Out, *mut usize) -> i32;
    clGetDeviceIDs(Object, u64, u32, *mut Object, *mut u32) -> i32;
    clGetDeviceInfo(Object, u32, usize, Out, *mut usize) -> i32;
    clCreateContext(Any, u32, *const Object, Any, Any, *mut i32) -> Object;
    clCreateCommandQueue(Object, Object, u64, *mut i32) -> Object;
    clCreateProgramWithSource(Object, u32, *const *const u8, *const usize, *mut i32) -> Object;
    clBuildProgram(Object, u32, *const Object, *const c_char, Any, Any) -> i32;
    clGetProgramBuildInfo(Object, Object, u32, usize, Out, *mut usize) -> i32;
    clGetProgramInfo(Object, u32, usize, Out, *mut usize) -> i32;
    clCreateKernel(Object, *const c_char, *mut i32) -> Object;
    clGetKernelInfo(Object, u32, usize, Out, *mut usize) -> i32;
    clGetKernelArgInfo(Object, u32, u32, usize, Out, *mut usize) -> i32;
    clGetKernelWorkGroupInfo(Object, Object, u32, usize, Out, *mut usize) -> i32;
    clSetKernelArg(Object, u32, usize, Any) -> i32;
    clCreateBuffer(Object, u64, usize, Out, *mut i32) -> Object;
    clEnqueueWriteBuffer(Object, Object, u32, usize, usize, Any, u32, Any, *mut Object) -> i32;
    clEnqueueReadBuffer(Object, Object, u32, usize, usize, Out, u32, Any, *mut Object) -> i32;
    clEnqueueNDRangeKernel(Object, Object, u32, Any, *const usize, *const usize, u32, Any, *mut Object) -> i32;
    clFlush(Object) -> i32;
    clGetEventInfo(Object, u32, usize, Out, *mut usize) -> i32;
    clWaitForEvents(u32, *const Object) -> i32;
    clGetEventProfilingInfo(Object, u32, usize, Out, *mut usize) -> i32;
    clReleaseEvent(Object) -> i32;
}

/// The answer to one of the `Info` calls.
pub(super) struct Info(Vec<u8>);

impl Info {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).trim_end_matches('\0').trim().to_owned()
    }

    pub fn number(&self) -> usize {
        self.0.iter().take(size_of::<usize>()).rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
    }
}

/// Makes an `Info` call twice: for the size of the answer, and for the answer.
macro_rules! info {
    ($api:ident.$name:ident($($argument:expr),*)) => {{
        let mut size = 0;
        // SAFETY: with no buffer, only the size is written.
        check(stringify!($name), unsafe { ($api.$name)($($argument,)* 0, null_mut(), &mut size) })?;
        let mut bytes = vec![0_u8; size];
        // SAFETY: the buffer has the size that is given.
        let status = unsafe { ($api.$name)($($argument,)* size, bytes.as_mut_ptr().cast(), null_mut()) };
        check(stringify!($name), status).map(|()| Info(bytes))
    }};
}

/// Makes a call that returns an object, and has its status as its last parameter.
macro_rules! create {
    ($api:ident.$name:ident($($argument:expr),*)) => {{
        let mut status = 0;
        // SAFETY: every pointer is null where that is allowed, or to data that outlives the call.
        let object = unsafe { ($api.$name)($($argument,)* &mut status) };
        check(stringify!($name), status).map(|()| object)
    }};
}

/// Makes a call that returns its status.
macro_rules! call {
    ($api:ident.$name:ident($($argument:expr),*)) => {
        // SAFETY: every pointer is null where that is allowed, or to data of the stated size. Transfers block,
        // so the driver keeps none of them.
        check(stringify!($name), unsafe { ($api.$name)($($argument),*) })
    };
}

fn c_text(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| format!("{text:?} holds a zero byte"))
}

impl Api {
    pub fn load() -> optgym_proto::Result<Self> {
        Self::find().map_err(|error| {
            Error::new(
                ErrorKind::ToolMissing,
                format!("OpenCL was not found ({}). {}", cause(&error), super::HOW),
            )
        })
    }

    pub fn platforms(&self) -> Vec<Object> {
        let (mut found, mut count) = (vec![NONE; 64], 0);
        let listed = call!(self.clGetPlatformIDs(found.len() as u32, found.as_mut_ptr(), &mut count));
        found.truncate(listed.map_or(0, |()| count as usize));
        found
    }

    pub fn devices(&self, platform: Object) -> Vec<Object> {
        let (mut found, mut count) = (vec![NONE; 256], 0);
        let listed = call!(self.clGetDeviceIDs(
            platform,
            TYPE_ALL,
            found.len() as u32,
            found.as_mut_ptr(),
            &mut count
        ));
        found.truncate(listed.map_or(0, |()| count as usize));
        found
    }

    pub fn platform_info(&self, platform: Object, key: u32) -> Result<Info> {
        info!(self.clGetPlatformInfo(platform, key))
    }

    pub fn device_info(&self, device: Object, key: u32) -> Result<Info> {
        info!(self.clGetDeviceInfo(device, key))
    }

    pub fn program_info(&self, program: Object, key: u32) -> Result<Info> {
        info!(self.clGetProgramInfo(program, key))
    }

    pub fn build_log(&self, program: Object, device: Object) -> Result<Info> {
        info!(self.clGetProgramBuildInfo(program, device, PROGRAM_BUILD_LOG))
    }

    pub fn kernel_info(&self, kernel: Object, key: u32) -> Result<Info> {
        info!(self.clGetKernelInfo(kernel, key))
    }

    pub fn parameter_info(&self, kernel: Object, index: usize, key: u32) -> Result<Info> {
        info!(self.clGetKernelArgInfo(kernel, index as u32, key))
    }

    /// The work-group size that the kernel's source requires, if it does.
    pub fn required_size(&self, kernel: Object, device: Object) -> Result<Option<Vec<usize>>> {
        let Info(bytes) =
            info!(self.clGetKernelWorkGroupInfo(kernel, device, KERNEL_COMPILE_WORK_GROUP_SIZE))?;
        let sizes: Vec<_> = bytes.as_chunks().0.iter().map(|bytes| usize::from_ne_bytes(*bytes)).collect();
        Ok(Some(sizes).filter(|sizes| sizes.len() == 3 && !sizes.contains(&0)))
    }

    /// The bytes of local memory that a work group needs, with those of the arguments that have been set.
    pub fn local_bytes(&self, kernel: Object, device: Object) -> Result<usize> {
        Ok(info!(self.clGetKernelWorkGroupInfo(kernel, device, KERNEL_LOCAL_MEM_SIZE))?.number())
    }

    pub fn context(&self, device: Object) -> Result<Object> {
        create!(self.clCreateContext(null(), 1, &device, null(), null()))
    }

    pub fn queue(&self, context: Object, device: Object) -> Result<Object> {
        create!(self.clCreateCommandQueue(context, device, QUEUE_PROFILING))
    }

    /// `source` must not be empty, since a length of zero stands for a C string.
    pub fn program(&self, context: Object, source: &[u8]) -> Result<Object> {
        assert!(!source.is_empty());
        create!(self.clCreateProgramWithSource(context, 1, &source.as_ptr(), &source.len()))
    }

    pub fn build(&self, program: Object, device: Object, options: &str) -> Result<()> {
        let options = c_text(options)?;
        call!(self.clBuildProgram(program, 1, &device, options.as_ptr(), null(), null()))
    }

    pub fn kernel(&self, program: Object, name: &str) -> Result<Object> {
        let name = c_text(name)?;
        create!(self.clCreateKernel(program, name.as_ptr()))
    }

    pub fn buffer(&self, context: Object, bytes: usize) -> Result<Object> {
        create!(self.clCreateBuffer(context, MEM_READ_WRITE, bytes, null_mut()))
    }

    pub fn set_buffer(&self, kernel: Object, index: usize, buffer: Object) -> Result<()> {
        call!(self.clSetKernelArg(kernel, index as u32, size_of::<Object>(), (&raw const buffer).cast()))
    }

    pub fn set_scalar(&self, kernel: Object, index: usize, bytes: &[u8]) -> Result<()> {
        call!(self.clSetKernelArg(kernel, index as u32, bytes.len(), bytes.as_ptr().cast()))
    }

    pub fn set_local(&self, kernel: Object, index: usize, bytes: usize) -> Result<()> {
        call!(self.clSetKernelArg(kernel, index as u32, bytes, null()))
    }

    /// Returns the seconds that it took, as [`read`](Self::read) does.
    pub fn write(&self, queue: Object, buffer: Object, bytes: &[u8]) -> Result<f64> {
        let (mut event, from) = (NONE, bytes.as_ptr().cast());
        call!(self.clEnqueueWriteBuffer(queue, buffer, 1, 0, bytes.len(), from, 0, null(), &mut event))?;
        self.finish(event)
    }

    pub fn read(&self, queue: Object, buffer: Object, bytes: &mut [u8]) -> Result<f64> {
        let (mut event, to) = (NONE, bytes.as_mut_ptr().cast());
        call!(self.clEnqueueReadBuffer(queue, buffer, 1, 0, bytes.len(), to, 0, null(), &mut event))?;
        self.finish(event)
    }

    /// Returns the launch's event.
    pub fn enqueue(
        &self,
        queue: Object,
        kernel: Object,
        global: &[usize],
        local: Option<&[usize]>,
    ) -> Result<Object> {
        assert!(local.is_none_or(|local| local.len() >= global.len()));
        let (mut event, axes, local) = (NONE, global.len() as u32, local.map_or(null(), <[_]>::as_ptr));
        call!(self.clEnqueueNDRangeKernel(
            queue,
            kernel,
            axes,
            null(),
            global.as_ptr(),
            local,
            0,
            null(),
            &mut event
        ))?;
        Ok(event)
    }

    pub fn wait_for_start(&self, queue: Object, event: Object) -> Result<()> {
        call!(self.clFlush(queue))?;
        while SUBMITTED_OR_QUEUED.contains(&info!(self.clGetEventInfo(event, EVENT_STATUS))?.number()) {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        Ok(())
    }

    /// Waits for an event, releases it, and returns the seconds from its start to its end.
    pub fn finish(&self, event: Object) -> Result<f64> {
        call!(self.clWaitForEvents(1, &event))?;
        let nanoseconds = |key| info!(self.clGetEventProfilingInfo(event, key)).map(|time| time.number());
        let seconds = nanoseconds(PROFILING_END)?.saturating_sub(nanoseconds(PROFILING_START)?) as f64 / 1e9;
        call!(self.clReleaseEvent(event)).map(|()| seconds)
    }
}
