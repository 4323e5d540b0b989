//! The worker process, which is the only one to load an OpenCL driver.

mod api;
mod typedefs;

use std::time::Duration;

use opencl_sys as cl;
use optgym_proto::{Error, Result, position_by_name};

use self::api::{Api, Object};
use super::messages::with_first_error;
use super::one_shot::{self, Received, Stop};
use super::protocol::{Build, Device, ListDevices, ListParameters, RunKernel};
use crate::kernel::generated::Parameter;
use crate::kernel::run::{Event, Measured};
use crate::kernel::{Argument, Grid, Kind, Launch, Outcome};

pub(super) fn main() -> Result<()> {
    let mut request = Received::read()?;
    request
        .answer(|ListDevices| Ok(devices(&Api::load()?).into_iter().map(|(device, _)| device).collect()))?;
    request.answer(|ListParameters { build, kernel }| {
        let api = Api::load()?;
        let kernel = Kernel::build(&api, &build, kernel.as_deref())?;
        let mut parameters = kernel.parameters().map_err(as_outcome(Outcome::LaunchFailure))?;
        // A type that stays unknown is refused by name, when its data is to be made.
        let _ = typedefs::resolve(&kernel, &build, &mut parameters);
        Ok(parameters)
    })?;
    request.answer(|RunKernel { build, launch, grid, limit }| {
        Kernel::build(&Api::load()?, &build, launch.name.as_deref())?.run(&launch, grid, limit)
    })?;
    Err(request.unanswered())
}

fn as_outcome(outcome: Outcome) -> impl Fn(String) -> Stop {
    move |detail| Stop::Kernel(outcome, detail)
}

/// Every device that answers. One faulty driver must not hide the others.
fn devices(api: &Api) -> Vec<(Device, Object)> {
    let describe = |position, platform, device| -> api::Result<Device> {
        Ok(Device {
            position,
            platform: api.platform_info(platform, cl::CL_PLATFORM_NAME)?.text(),
            name: api.device_info(device, cl::CL_DEVICE_NAME)?.text(),
            driver: api.device_info(device, cl::CL_DRIVER_VERSION)?.text(),
            is_gpu: api.device_info(device, cl::CL_DEVICE_TYPE)?.number() & cl::CL_DEVICE_TYPE_GPU as usize
                != 0,
            largest_group: api.device_info(device, cl::CL_DEVICE_MAX_WORK_GROUP_SIZE)?.number(),
        })
    };
    let mut found = Vec::new();
    for (p, platform) in api.platforms().unwrap_or_default().into_iter().enumerate() {
        for (d, device) in api.devices(platform).unwrap_or_default().into_iter().enumerate() {
            found.extend(describe([p, d], platform, device).map(|described| (described, device)));
        }
    }
    found
}

struct Kernel<'a> {
    api: &'a Api,
    name: String,
    device: Object,
    is_gpu: bool,
    context: Object,
    kernel: Object,
}

impl<'a> Kernel<'a> {
    fn build(api: &'a Api, build: &Build, name: Option<&str>) -> Result<Self, Stop> {
        let unusable = |why: String| Error::unsupported(format!("{} cannot be used: {why}", build.device));
        let (_, device) =
            devices(api).into_iter().find(|(device, _)| *device == build.device).ok_or_else(|| {
                unusable("it is no longer listed; if the sandbox hides it, set the option run=direct".into())
            })?;
        let context = api.context(device).map_err(unusable)?;

        let failed = as_outcome(Outcome::BuildFailure);
        let program = api.program(context, &build.source).map_err(&failed)?;
        let built = api.build(program, device, &build.options);
        let log = api.build_log(program, device).map(|log| log.text()).unwrap_or_default();
        eprintln!("{log}");
        built.map_err(|why| failed(with_first_error(&why, &log)))?;

        let names = api.program_info(program, cl::CL_PROGRAM_KERNEL_NAMES).map(|names| names.text());
        let names = names.unwrap_or_default();
        let names: Vec<_> = names.split(';').filter(|name| !name.is_empty()).collect();
        let name = match (name, &names[..]) {
            (_, []) => Err("the source has no kernel".to_owned()),
            (None, [only]) => Ok(*only),
            (None, _) => Err(format!(
                "the source has the kernels {}; name one with the option kernel",
                names.join(", ")
            )),
            (Some(name), _) => {
                position_by_name("kernel", name, names.iter()).map(|_| name).map_err(|e| e.to_string())
            }
        };
        let name = name.map_err(|why| Stop::Error(Error::invalid_benchmark(why)))?.to_owned();
        let kernel = api.kernel(program, &name).map_err(failed)?;
        Ok(Self { api, name, device, is_gpu: build.device.is_gpu, context, kernel })
    }

    fn parameters(&self) -> api::Result<Vec<Parameter>> {
        let parameter = |index| {
            let info = |key| self.api.parameter_info(self.kernel, index, key);
            let kind = match info(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER)?.number() as u32 {
                cl::CL_KERNEL_ARG_ADDRESS_GLOBAL => Kind::Buffer,
                cl::CL_KERNEL_ARG_ADDRESS_CONSTANT => Kind::Uniform,
                cl::CL_KERNEL_ARG_ADDRESS_LOCAL => Kind::Local,
                _ => Kind::Scalar,
            };
            Ok(Parameter {
                name: info(cl::CL_KERNEL_ARG_NAME)?.text(),
                kind,
                type_name: info(cl::CL_KERNEL_ARG_TYPE_NAME)?.text(),
            })
        };
        (0..self.api.kernel_info(self.kernel, cl::CL_KERNEL_NUM_ARGS)?.number()).map(parameter).collect()
    }

    /// Sets every argument, and returns the buffer of each that has one.
    fn bind(&self, arguments: &[Argument]) -> api::Result<Vec<Option<Object>>> {
        let Self { api, kernel, name, context, .. } = self;
        let wanted = api.kernel_info(*kernel, cl::CL_KERNEL_NUM_ARGS)?.number();
        if wanted != arguments.len() {
            return Err(format!(
                "{name} has {wanted} parameters, and the manifest {} arguments",
                arguments.len()
            ));
        }
        let bind = |index, Argument { kind, data, .. }: &Argument| match kind {
            Kind::Scalar => api.set_scalar(*kernel, index, data).map(|()| None),
            Kind::Local => api.set_local(*kernel, index, data.len()).map(|()| None),
            Kind::Buffer | Kind::Uniform => {
                let buffer = api.buffer(*context, data.len())?;
                api.set_buffer(*kernel, index, buffer).map(|()| Some(buffer))
            }
        };
        let named =
            |(index, argument)| bind(index, argument).map_err(|why| format!("{}: {why}", argument.name));
        arguments.iter().enumerate().map(named).collect()
    }

    /// A GPU's driver refuses a kernel that needs too much local memory, but PoCL aborts.
    fn check_local_memory(&self) -> api::Result<()> {
        if self.is_gpu {
            return Ok(());
        }
        let asked = self.api.local_bytes(self.kernel, self.device)?;
        let most = self.api.device_info(self.device, cl::CL_DEVICE_LOCAL_MEM_SIZE)?.number();
        match asked <= most {
            true => Ok(()),
            false => Err(format!("the size of the local memory is {asked}, and the device allows {most}")),
        }
    }

    /// Every launch starts from the same data, so the last leaves what the first would.
    fn run(&self, launch: &Launch, grid: Grid, limit: Duration) -> Result<Measured, Stop> {
        let (api, refused, faulted) =
            (self.api, &as_outcome(Outcome::LaunchFailure), &as_outcome(Outcome::Crash));
        let queue = api.queue(self.context, self.device).map_err(refused)?;
        let buffers = self.bind(&launch.arguments).map_err(refused)?;
        self.check_local_memory().map_err(refused)?;
        let local = grid.local.or(api.required_size(self.kernel, self.device).map_err(refused)?);
        let event = |kind: &str, name: &str, seconds| Event { kind: kind.into(), name: name.into(), seconds };

        // PoCL generates its code at the first launch, and a GPU's driver may never say that a kernel has started.
        let (mut events, mut may_compile) = (Vec::new(), !self.is_gpu);
        let seconds = one_shot::time(limit, || {
            events.clear();
            for (argument, buffer) in launch.arguments.iter().zip(&buffers) {
                let Some(buffer) = buffer else { continue };
                events.push(event(
                    "write",
                    &argument.name,
                    api.write(queue, *buffer, &argument.data).map_err(refused)?,
                ));
            }
            let launched =
                api.enqueue(queue, self.kernel, &grid.global, local.as_deref()).map_err(refused)?;
            if std::mem::take(&mut may_compile) {
                one_shot::untimed(limit, || api.wait_for_start(queue, launched)).map_err(faulted)?;
            }
            let seconds = api.finish(launched).map_err(faulted)?;
            events.push(event("kernel", &self.name, seconds));
            Ok(seconds)
        })?;

        let mut contents = Vec::new();
        for (argument, buffer) in launch.arguments.iter().zip(&buffers) {
            let mut bytes = Vec::new();
            if let Some(buffer) = buffer.filter(|_| argument.is_checked) {
                bytes.resize(argument.data.len(), 0);
                events.push(event(
                    "read",
                    &argument.name,
                    api.read(queue, buffer, &mut bytes).map_err(faulted)?,
                ));
            }
            contents.push(bytes.into());
        }
        Ok(Measured { buffers: contents, events, seconds })
    }
}
