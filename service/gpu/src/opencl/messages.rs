//! How the service and its worker both word OpenCL's failures.

pub(super) const HOW_TO_INSTALL: &str = "Install your GPU's OpenCL driver, or PoCL to run kernels on the CPU. On Debian or \
    Ubuntu: `sudo apt-get install pocl-opencl-icd`";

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

pub(super) fn status_name(status: i32) -> String {
    let nth = |list: &'static str, first: i32| {
        list.split(' ').nth(usize::try_from(first.checked_sub(status)?).ok()?)
    };
    let name = nth(FAILURES, -1).map(|name| format!("CL_{name}"));
    name.or(nth(INVALID, -30).map(|name| format!("CL_INVALID_{name}"))).unwrap_or(format!("error {status}"))
}

/// `why` a build failed, with the first error in its log.
pub(super) fn with_first_error(why: &str, log: &str) -> String {
    let line = log.lines().find(|line| line.contains("error")).or(log.lines().next());
    line.map_or(why.into(), |line| format!("{why}: {:.300}", line.trim()))
}
