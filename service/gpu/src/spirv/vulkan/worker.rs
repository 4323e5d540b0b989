//! The worker process: the only one that loads a Vulkan driver.

use std::rc::Rc;

use optgym_proto::Result;
use optgym_runtime::cache::Cache;
use optgym_runtime::process::Inbox;

use super::device::Gpu;
use super::loaded::Loaded;
use super::objects::refusal;
use super::protocol::{Execute, Fetch, Load, Select};

/// Workloads stay loaded, so that two can be timed in turn without building either again.
const LOADED_BYTES: usize = 512 << 20;
/// What a pipeline is taken to cost.
const PIPELINE_BYTES: usize = 8 << 20;

pub fn main() -> Result<()> {
    let _ = rustix::thread::set_name(c"optgym-vulkan");
    let open = |wanted: Option<String>| Gpu::open(wanted.as_deref());
    let (mut inbox, gpu) = Inbox::open_device(open, |gpu| gpu.name.clone())?;

    let (gpu, loaded, mut current) = (&*Box::leak(Box::new(gpu)), Cache::new(LOADED_BYTES), None);
    let workload =
        |current: &Option<Rc<Loaded>>| current.clone().ok_or_else(|| refusal("no workload is loaded"));
    while inbox.wait()? {
        inbox.answer(|Select(key)| {
            current = loaded.get(&key);
            Ok(current.is_some())
        })?;
        inbox.answer(|Load { key, workload, shaders, requirements }| {
            let memory: usize = workload.memory.iter().map(|memory| 3 * memory.bytes).sum();
            let new = current.insert(Rc::new(Loaded::new(gpu, &workload, &shaders, &requirements)?)).clone();
            loaded.insert(key, new, memory + PIPELINE_BYTES * workload.dispatches.len());
            Ok(())
        })?;
        inbox.answer(|Execute| workload(&current)?.run())?;
        inbox.answer(|Fetch| Ok(workload(&current)?.fetch()))?;
    }
    Ok(())
}
