//! The worker process, which loads a code object through CUDA or HIP and launches one of its kernels.

use std::borrow::Cow;
use std::time::Duration;

use optgym_proto::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::kernel::driver::{Gpu, Vendor};
use crate::kernel::job::{self, Stop};
use crate::kernel::run::{Event, Measured};
use crate::kernel::{Kind, Launch, Outcome};

/// The drivers take no parameter that is larger.
const PARAMETER_BYTES: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Request<'a> {
    pub vendor: Vendor,
    pub gpu: i32,
    /// Without one, the GPU is only opened.
    pub work: Option<Work<'a>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Work<'a> {
    /// The first that the GPU takes is used.
    pub images: Vec<ByteBuf>,
    /// It has a name and a work-group size, and an argument for each of the kernel's parameters.
    pub launch: Cow<'a, Launch>,
    pub limit: Duration,
}

/// The GPU's name, and what was measured.
pub(super) type Reply = (String, Measured);

pub(super) fn main() -> Result<()> {
    job::serve(|request: Request<'_>| -> Result<Reply, Stop> {
        let gpu = Gpu::open(request.vendor, request.gpu)?;
        let measured = request.work.map(|work| run(&gpu, &work)).transpose()?;
        Ok((gpu.name, measured.unwrap_or_default()))
    })
}

fn as_outcome(outcome: Outcome) -> impl Fn(Error) -> Stop {
    move |error| Stop::Kernel(outcome, error.to_string())
}

/// Every launch starts from the same data, so the last leaves what the first would.
fn run(gpu: &Gpu, Work { images, launch, limit }: &Work<'_>) -> Result<Measured, Stop> {
    let (refused, faulted) = (&as_outcome(Outcome::LaunchFailure), &as_outcome(Outcome::Crash));
    let name = launch.name.as_deref().unwrap_or_default();
    let kernel = gpu
        .load(&images[0], name)
        .or_else(|error| images.get(1).map_or(Err(error), |other| gpu.load(other, name)));
    let kernel = kernel.map_err(as_outcome(Outcome::BuildFailure))?;

    let (mut addresses, mut parameters) = (Vec::new(), vec![[0; PARAMETER_BYTES]; launch.arguments.len()]);
    for (argument, parameter) in launch.arguments.iter().zip(&mut parameters) {
        let address = (argument.kind != Kind::Scalar)
            .then(|| gpu.allocate(argument.data.len()))
            .transpose()
            .map_err(refused)?;
        let bytes = address.map_or_else(|| argument.data.to_vec(), |address| address.to_le_bytes().to_vec());
        parameter.iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte);
        addresses.push(address);
    }
    let local = launch.grid.local.as_deref().unwrap_or_default();
    let (groups, size) =
        (launch.grid.groups(local), [0, 1, 2].map(|axis| local.get(axis).map_or(1, |&size| size as u32)));
    let timed = |kind: &str, name: &str, work: &mut dyn FnMut() -> Result<()>| {
        gpu.start_clock().and_then(|()| work()).map_err(refused)?;
        Ok::<_, Stop>(Event {
            kind: kind.into(),
            name: name.into(),
            seconds: gpu.stop_clock().map_err(faulted)?,
        })
    };

    let mut events = Vec::new();
    let seconds = job::time(*limit, || {
        events.clear();
        for (argument, address) in launch.arguments.iter().zip(&addresses) {
            let Some(address) = *address else { continue };
            events.push(timed("write", &argument.name, &mut || gpu.upload(address, &argument.data[..]))?);
        }
        // SAFETY: the service has counted the kernel's parameters, and none can be larger than its argument.
        let event =
            timed("kernel", name, &mut || unsafe { gpu.launch(&kernel, groups, size, &mut parameters) })?;
        events.push(event.clone());
        Ok(event.seconds)
    })?;

    let mut buffers = Vec::new();
    for (argument, address) in launch.arguments.iter().zip(&addresses) {
        let mut bytes = Vec::<u8>::new();
        if let Some(address) = address.filter(|_| argument.is_checked) {
            bytes.resize(argument.data.len(), 0);
            events.push(timed("read", &argument.name, &mut || gpu.download(&mut bytes[..], address))?);
        }
        buffers.push(bytes.into());
    }
    Ok(Measured { buffers, events, seconds })
}
