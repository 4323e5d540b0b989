//! The worker process, which loads code objects through CUDA or HIP and launches their kernels.
//!
//! A driver takes about a second to start, so one worker serves every run until one fails.
//! Its greeting is a vendor and a GPU's number. Each run is a [`LoadKernel`], some [`LaunchKernel`]s and a [`Finish`].

use std::borrow::Cow;

use optgym_proto::{Error, Result};
use optgym_runtime::process::{Inbox, Request};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::kernel::driver::{Address, Function, Gpu, Vendor};
use crate::kernel::run::{Answer, Event, Measured};
use crate::kernel::{Kind, Launch, Outcome};

/// The drivers take no parameter that is larger.
const PARAMETER_BYTES: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct LoadKernel<'a> {
    /// The first that the GPU takes is used.
    pub images: Vec<ByteBuf>,
    /// It has a name and a work-group size, and an argument for each of the kernel's parameters.
    pub launch: Cow<'a, Launch>,
}

impl Request for LoadKernel<'_> {
    const NAME: &'static str = "load";
    type Reply = Answer<()>;
}

/// The reply is the kernel's seconds.
#[derive(Serialize, Deserialize)]
pub(super) struct LaunchKernel;

impl Request for LaunchKernel {
    const NAME: &'static str = "launch";
    type Reply = Answer<f64>;
}

/// Unloads the kernel. The reply is what the last launch left, with no time in all.
#[derive(Serialize, Deserialize)]
pub(super) struct Finish;

impl Request for Finish {
    const NAME: &'static str = "finish";
    type Reply = Answer<Measured>;
}

pub(super) fn main() -> Result<()> {
    let open = |(vendor, number): (Vendor, i32)| Gpu::open(vendor, number);
    let (mut inbox, gpu) = Inbox::open_device(open, |gpu| gpu.name.clone())?;
    let (mut loaded, none) = (None, || (Outcome::LaunchFailure, "no kernel is loaded".to_owned()));
    while inbox.wait()? {
        inbox.answer(|request: LoadKernel<'_>| Loaded::new(&gpu, request).map(|new| loaded = Some(new)))?;
        inbox.answer(|LaunchKernel| loaded.as_mut().ok_or_else(none)?.launch())?;
        inbox.answer(|Finish| loaded.take().ok_or_else(none)?.finish())?;
    }
    Ok(())
}

fn as_outcome(outcome: Outcome) -> impl Fn(Error) -> (Outcome, String) {
    move |error| (outcome, error.to_string())
}

fn timed(gpu: &Gpu, kind: &str, name: &str, work: impl FnOnce() -> Result<()>) -> Answer<Event> {
    gpu.start_clock().and_then(|()| work()).map_err(as_outcome(Outcome::LaunchFailure))?;
    let seconds = gpu.stop_clock().map_err(as_outcome(Outcome::Crash))?;
    Ok(Event { kind: kind.into(), name: name.into(), seconds })
}

struct Loaded<'a> {
    gpu: &'a Gpu,
    launch: Launch,
    kernel: Function,
    /// Of each argument that is not a scalar.
    addresses: Vec<Option<Address>>,
    parameters: Vec<[u8; PARAMETER_BYTES]>,
    /// Of the last launch.
    events: Vec<Event>,
}

impl<'a> Loaded<'a> {
    fn new(gpu: &'a Gpu, LoadKernel { images, launch }: LoadKernel<'_>) -> Answer<Self> {
        let name = launch.name.as_deref().unwrap_or_default();
        let kernel = gpu
            .load(&images[0], name)
            .or_else(|error| images.get(1).map_or(Err(error), |other| gpu.load(other, name)))
            .map_err(as_outcome(Outcome::BuildFailure))?;

        let (mut addresses, mut parameters) =
            (Vec::new(), vec![[0; PARAMETER_BYTES]; launch.arguments.len()]);
        for (argument, parameter) in launch.arguments.iter().zip(&mut parameters) {
            let address = (argument.kind != Kind::Scalar).then(|| gpu.allocate(argument.data.len()));
            let address = address.transpose().map_err(as_outcome(Outcome::LaunchFailure))?;
            let bytes =
                address.map_or_else(|| argument.data.to_vec(), |address| address.to_le_bytes().to_vec());
            parameter.iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte);
            addresses.push(address);
        }
        Ok(Self { gpu, launch: launch.into_owned(), kernel, addresses, parameters, events: Vec::new() })
    }

    /// Every launch starts from the same data, so the last leaves what the first would.
    fn launch(&mut self) -> Answer<f64> {
        let Self { gpu, launch, kernel, addresses, parameters, events } = self;
        events.clear();
        for (argument, address) in launch.arguments.iter().zip(addresses) {
            let Some(address) = *address else { continue };
            events.push(timed(gpu, "write", &argument.name, || gpu.upload(address, &argument.data[..]))?);
        }
        let (name, local) =
            (launch.name.as_deref().unwrap_or_default(), launch.grid.local.as_deref().unwrap_or_default());
        let (groups, size) =
            (launch.grid.groups(local), [0, 1, 2].map(|axis| local.get(axis).map_or(1, |&size| size as u32)));
        // SAFETY: the service has counted the kernel's parameters, and none can be larger than its argument.
        let event = timed(gpu, "kernel", name, || unsafe { gpu.launch(kernel, groups, size, parameters) })?;
        events.push(event.clone());
        Ok(event.seconds)
    }

    fn finish(self) -> Answer<Measured> {
        let (gpu, mut measured) = (self.gpu, Measured { events: self.events, ..Measured::default() });
        for (argument, address) in self.launch.arguments.iter().zip(self.addresses) {
            let mut bytes = Vec::<u8>::new();
            if let Some(address) = address.filter(|_| argument.is_checked) {
                bytes.resize(argument.data.len(), 0);
                let read = || gpu.download(&mut bytes[..], address);
                measured.events.push(timed(gpu, "read", &argument.name, read)?);
            }
            measured.buffers.push(bytes.into());
            address.map_or(Ok(()), |address| gpu.free(address)).map_err(as_outcome(Outcome::Crash))?;
        }
        Ok(measured)
    }
}
