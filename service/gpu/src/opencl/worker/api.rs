//! The part of OpenCL 1.2 that the worker uses, through the system's loader. Nothing is released but events,
//! since a worker answers one message and exits.
//!
//! The signatures and constants are those of `opencl-sys`. `cl3` would load the library for us, but it calls the
//! C functions through pointers that have Rust's calling convention, and takes no source that is not UTF-8.

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};

use opencl_sys as cl;
use optgym_proto::{Error, ErrorKind};

use super::super::messages::{HOW_TO_INSTALL, status_name};
use crate::kernel::driver::{cause, load_library};

/// The call that failed, and its status.
pub(super) type Result<T> = std::result::Result<T, String>;

fn check(call: &str, status: i32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(format!("{call} gave {}", status_name(status))) }
}

/// An object that the driver has made. The driver checks that it is of the kind that a call takes.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Object(*mut c_void);

macro_rules! api {
    ($($name:ident: $type:ident,)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Api {
            $($name: opencl_sys::cl_function_types::$type,)*
        }

        impl Api {
            fn find() -> std::result::Result<Self, libloading::Error> {
                let library = load_library(&["libOpenCL.so.1", "libOpenCL.so"])?;
                // SAFETY: each has the type that `opencl-sys` gives for its name.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?,)* }) }
            }
        }
    };
}

api! {
    clGetPlatformIDs: clGetPlatformIDs_t,
    clGetPlatformInfo: clGetPlatformInfo_t,
    clGetDeviceIDs: clGetDeviceIDs_t,
    clGetDeviceInfo: clGetDeviceInfo_t,
    clCreateContext: clCreateContext_t,
    clCreateCommandQueue: clCreateCommandQueue_t,
    clCreateProgramWithSource: clCreateProgramWithSource_t,
    clBuildProgram: clBuildProgram_t,
    clGetProgramBuildInfo: clGetProgramBuildInfo_t,
    clGetProgramInfo: clGetProgramInfo_t,
    clCreateKernel: clCreateKernel_t,
    clGetKernelInfo: clGetKernelInfo_t,
    clGetKernelArgInfo: clGetKernelArgInfo_t,
    clGetKernelWorkGroupInfo: clGetKernelWorkGroupInfo_t,
    clSetKernelArg: clSetKernelArg_t,
    clCreateBuffer: clCreateBuffer_t,
    clEnqueueWriteBuffer: clEnqueueWriteBuffer_t,
    clEnqueueReadBuffer: clEnqueueReadBuffer_t,
    clEnqueueNDRangeKernel: clEnqueueNDRangeKernel_t,
    clFlush: clFlush_t,
    clGetEventInfo: clGetEventInfo_t,
    clWaitForEvents: clWaitForEvents_t,
    clGetEventProfilingInfo: clGetEventProfilingInfo_t,
    clReleaseEvent: clReleaseEvent_t,
}

/// One of the functions. `opencl-sys` makes each an `Option`, which is `None` for a symbol whose address is null.
macro_rules! function {
    ($api:ident.$name:ident) => {
        $api.$name.ok_or(concat!(stringify!($name), " is missing"))?
    };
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
        let (function, mut size) = (function!($api.$name), 0);
        // SAFETY: with no buffer, only the size is written.
        check(stringify!($name), unsafe { function($($argument,)* 0, null_mut(), &mut size) })?;
        let mut bytes = vec![0_u8; size];
        // SAFETY: the buffer has the size that is given.
        let status = unsafe { function($($argument,)* size, bytes.as_mut_ptr().cast(), null_mut()) };
        check(stringify!($name), status).map(|()| Info(bytes))
    }};
}

/// Makes a call that returns an object, and has its status as its last parameter.
macro_rules! create {
    ($api:ident.$name:ident($($argument:expr),*)) => {{
        let (function, mut status) = (function!($api.$name), 0);
        // SAFETY: every pointer is null where that is allowed, or to data that outlives the call.
        let object = unsafe { function($($argument,)* &mut status) };
        check(stringify!($name), status).map(|()| Object(object))
    }};
}

/// Makes a call that returns its status.
macro_rules! call {
    ($api:ident.$name:ident($($argument:expr),*)) => {{
        let function = function!($api.$name);
        // SAFETY: every pointer is null where that is allowed, or to data of the stated size. Transfers block,
        // so the driver keeps none of them.
        check(stringify!($name), unsafe { function($($argument),*) })
    }};
}

fn c_text(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| format!("{text:?} holds a zero byte"))
}

impl Api {
    pub fn load() -> optgym_proto::Result<Self> {
        Self::find().map_err(|error| {
            Error::new(
                ErrorKind::ToolMissing,
                format!("OpenCL was not found ({}). {HOW_TO_INSTALL}", cause(&error)),
            )
        })
    }

    pub fn platforms(&self) -> Result<Vec<Object>> {
        let (mut found, mut count) = ([null_mut(); 64], 0);
        call!(self.clGetPlatformIDs(found.len() as u32, found.as_mut_ptr(), &mut count))?;
        Ok(found.into_iter().take(count as usize).map(Object).collect())
    }

    pub fn devices(&self, platform: Object) -> Result<Vec<Object>> {
        let (mut found, mut count, kind) = ([null_mut(); 256], 0, cl::CL_DEVICE_TYPE_ALL);
        call!(self.clGetDeviceIDs(platform.0, kind, found.len() as u32, found.as_mut_ptr(), &mut count))?;
        Ok(found.into_iter().take(count as usize).map(Object).collect())
    }

    pub fn platform_info(&self, platform: Object, key: u32) -> Result<Info> {
        info!(self.clGetPlatformInfo(platform.0, key))
    }

    pub fn device_info(&self, device: Object, key: u32) -> Result<Info> {
        info!(self.clGetDeviceInfo(device.0, key))
    }

    pub fn program_info(&self, program: Object, key: u32) -> Result<Info> {
        info!(self.clGetProgramInfo(program.0, key))
    }

    pub fn build_log(&self, program: Object, device: Object) -> Result<Info> {
        info!(self.clGetProgramBuildInfo(program.0, device.0, cl::CL_PROGRAM_BUILD_LOG))
    }

    pub fn kernel_info(&self, kernel: Object, key: u32) -> Result<Info> {
        info!(self.clGetKernelInfo(kernel.0, key))
    }

    pub fn parameter_info(&self, kernel: Object, index: usize, key: u32) -> Result<Info> {
        info!(self.clGetKernelArgInfo(kernel.0, index as u32, key))
    }

    /// The work-group size that the kernel's source requires, if it does.
    pub fn required_size(&self, kernel: Object, device: Object) -> Result<Option<Vec<usize>>> {
        let Info(bytes) =
            info!(self.clGetKernelWorkGroupInfo(kernel.0, device.0, cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE))?;
        let sizes: Vec<_> = bytes.as_chunks().0.iter().map(|bytes| usize::from_ne_bytes(*bytes)).collect();
        Ok(Some(sizes).filter(|sizes| sizes.len() == 3 && !sizes.contains(&0)))
    }

    /// The bytes of local memory that a work group needs, with those of the arguments that have been set.
    pub fn local_bytes(&self, kernel: Object, device: Object) -> Result<usize> {
        Ok(info!(self.clGetKernelWorkGroupInfo(kernel.0, device.0, cl::CL_KERNEL_LOCAL_MEM_SIZE))?.number())
    }

    pub fn context(&self, device: Object) -> Result<Object> {
        create!(self.clCreateContext(null(), 1, &device.0, None, null_mut()))
    }

    pub fn queue(&self, context: Object, device: Object) -> Result<Object> {
        create!(self.clCreateCommandQueue(context.0, device.0, cl::CL_QUEUE_PROFILING_ENABLE))
    }

    /// `source` must not be empty, since a length of zero stands for a C string.
    pub fn program(&self, context: Object, source: &[u8]) -> Result<Object> {
        assert!(!source.is_empty());
        create!(self.clCreateProgramWithSource(context.0, 1, &mut source.as_ptr().cast(), &source.len()))
    }

    pub fn build(&self, program: Object, device: Object, options: &str) -> Result<()> {
        let options = c_text(options)?;
        call!(self.clBuildProgram(program.0, 1, &device.0, options.as_ptr(), None, null_mut()))
    }

    pub fn kernel(&self, program: Object, name: &str) -> Result<Object> {
        let name = c_text(name)?;
        create!(self.clCreateKernel(program.0, name.as_ptr()))
    }

    pub fn buffer(&self, context: Object, bytes: usize) -> Result<Object> {
        create!(self.clCreateBuffer(context.0, cl::CL_MEM_READ_WRITE, bytes, null_mut()))
    }

    pub fn set_buffer(&self, kernel: Object, index: usize, buffer: Object) -> Result<()> {
        call!(self.clSetKernelArg(kernel.0, index as u32, size_of::<Object>(), (&raw const buffer).cast()))
    }

    pub fn set_scalar(&self, kernel: Object, index: usize, bytes: &[u8]) -> Result<()> {
        call!(self.clSetKernelArg(kernel.0, index as u32, bytes.len(), bytes.as_ptr().cast()))
    }

    pub fn set_local(&self, kernel: Object, index: usize, bytes: usize) -> Result<()> {
        call!(self.clSetKernelArg(kernel.0, index as u32, bytes, null()))
    }

    /// Returns the seconds that it took, as [`read`](Self::read) does.
    pub fn write(&self, queue: Object, buffer: Object, bytes: &[u8]) -> Result<f64> {
        let (mut event, from) = (null_mut(), bytes.as_ptr().cast());
        call!(self.clEnqueueWriteBuffer(queue.0, buffer.0, 1, 0, bytes.len(), from, 0, null(), &mut event))?;
        self.finish(Object(event))
    }

    pub fn read(&self, queue: Object, buffer: Object, bytes: &mut [u8]) -> Result<f64> {
        let (mut event, to) = (null_mut(), bytes.as_mut_ptr().cast());
        call!(self.clEnqueueReadBuffer(queue.0, buffer.0, 1, 0, bytes.len(), to, 0, null(), &mut event))?;
        self.finish(Object(event))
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
        let (mut event, axes, local) = (null_mut(), global.len() as u32, local.map_or(null(), <[_]>::as_ptr));
        call!(self.clEnqueueNDRangeKernel(
            queue.0,
            kernel.0,
            axes,
            null(),
            global.as_ptr(),
            local,
            0,
            null(),
            &mut event
        ))?;
        Ok(Object(event))
    }

    pub fn wait_for_start(&self, queue: Object, event: Object) -> Result<()> {
        call!(self.clFlush(queue.0))?;
        let status = || info!(self.clGetEventInfo(event.0, cl::CL_EVENT_COMMAND_EXECUTION_STATUS));
        while matches!(status()?.number() as i32, cl::CL_SUBMITTED | cl::CL_QUEUED) {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        Ok(())
    }

    /// Waits for an event, releases it, and returns the seconds from its start to its end.
    pub fn finish(&self, event: Object) -> Result<f64> {
        call!(self.clWaitForEvents(1, &event.0))?;
        let nanoseconds = |key| info!(self.clGetEventProfilingInfo(event.0, key)).map(|time| time.number());
        let seconds = nanoseconds(cl::CL_PROFILING_COMMAND_END)?
            .saturating_sub(nanoseconds(cl::CL_PROFILING_COMMAND_START)?) as f64
            / 1e9;
        call!(self.clReleaseEvent(event.0)).map(|()| seconds)
    }
}
