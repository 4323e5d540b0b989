//! The worker process: the only one that loads a Vulkan driver.

use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;

use optgym_proto::{Error, Result};
use optgym_runtime::cache::Cache;
use optgym_runtime::process::channel::Channel;

use super::device::Gpu;
use super::loaded::Loaded;
use super::objects::refusal;
use super::protocol::{Job, Reply, Request};

/// Jobs stay loaded, so that two can be timed in turn without building either again.
const LOADED_BYTES: usize = 512 << 20;
/// What a pipeline is taken to cost.
const PIPELINE_BYTES: usize = 8 << 20;

pub fn main() -> Result<()> {
    serve().map_err(|error| Error::io("the Vulkan worker failed", error))
}

fn serve() -> io::Result<()> {
    let _ = rustix::thread::set_name(c"optgym-vulkan");
    let mut channel = Channel::new(io::stdout().as_fd().try_clone_to_owned()?.into());
    rustix::stdio::dup2_stdout(io::stderr())?;
    let gpu = Gpu::open(channel.receive::<Option<String>>()?.as_deref());
    channel.send(&gpu.as_ref().map(|gpu| &gpu.name), &[])?;
    let Ok(gpu) = gpu else { return Ok(()) };

    let (gpu, loaded, mut current) = (&*Box::leak(Box::new(gpu)), Cache::new(LOADED_BYTES), None);
    let job = |current: &Option<Rc<Loaded>>| current.clone().ok_or_else(|| refusal("no job is loaded"));
    while let Ok(request) = channel.receive::<Request<Job>>() {
        match request {
            Request::Select(key) => {
                current = loaded.get(&key);
                channel.send(&Reply::Ok(current.is_some()), &[])?;
            }
            Request::Load { key, job, shaders, needs } => {
                let memory: usize = job.memory.iter().map(|memory| 3 * memory.bytes).sum();
                let reply = Loaded::new(gpu, &job, &shaders, &needs).map(|new| {
                    let new = current.insert(Rc::new(new)).clone();
                    loaded.insert(key, new, memory + PIPELINE_BYTES * job.dispatches.len());
                });
                channel.send(&reply, &[])?;
            }
            Request::Run => channel.send(&job(&current).and_then(|job| job.run()), &[])?,
            Request::Fetch => channel.send(&job(&current).map(|job| job.fetch()), &[])?,
        }
    }
    Ok(())
}
