//! optgym's environments for GPU kernels. Programs reach them through `optgym-service`.
//!
//! Invariants:
//! - A driver is loaded at run time, and only by a worker process.
//! - Of `optgym-llvm`, only its `library` is used.

mod datasets;
mod gpu_codegen;
mod kernel;
mod loop_tool;
mod opencl;
mod spirv;

pub use self::gpu_codegen::GpuCodegenV0;
pub use self::loop_tool::LoopToolV0;
pub use self::opencl::OpenClV0;
pub use self::spirv::SpirvV0;
#[doc(hidden)]
pub use self::spirv::{fuzzing, taichi};
