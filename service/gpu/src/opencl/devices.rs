//! Listing devices, and choosing one.

use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::process::Scratch;

use super::messages::HOW_TO_INSTALL;
use super::protocol::{Device, Reply, Request};
use crate::kernel::job;

/// A GPU's driver can take this long to start.
const LIMIT: Duration = Duration::from_secs(60);

/// Every device. There is at least one.
pub(super) fn list() -> Result<Vec<Device>> {
    let scratch = Scratch::new()?;
    let worker = job::worker(super::ID, LIMIT, Duration::ZERO)?.within(&scratch);
    match job::ask::<Reply>(job::with_drivers(worker, &scratch), &Request::Devices)? {
        (Ok(reply), _) if !reply.devices.is_empty() => Ok(reply.devices),
        (Ok(_), _) => {
            Err(Error::new(ErrorKind::ToolMissing, format!("OpenCL has no device. {HOW_TO_INSTALL}")))
        }
        (Err((_, why)), log) => Err(Error::new(
            ErrorKind::Crashed,
            format!("cannot list the OpenCL devices: {why}\n{log}").trim_end(),
        )),
    }
}

pub(super) fn shown(device: &Device) -> String {
    let [platform, position] = device.position;
    format!("platform {platform}, {}; device {position}, {}", device.platform, device.name)
}

/// The first GPU that fits, or else the first device that does. Each wish is a number, or part of a name.
pub(super) fn choose(all: &[Device], platform: Option<&str>, device: Option<&str>) -> Result<Device> {
    let fits = |wish: Option<&str>, position: usize, name: &str| match wish.map(str::trim) {
        Some(wish) if wish.len() <= 2 && wish.parse::<usize>().is_ok() => wish.parse() == Ok(position),
        Some(wish) => name.to_lowercase().contains(&wish.to_lowercase()),
        None => true,
    };
    let on_platform: Vec<_> = all.iter().filter(|d| fits(platform, d.position[0], &d.platform)).collect();
    let chosen =
        on_platform.iter().filter(|d| fits(device, d.position[1], &d.name)).min_by_key(|d| !d.is_gpu);
    chosen.map(|&device| device.clone()).ok_or_else(|| {
        let (what, wish) = if on_platform.is_empty() { ("platform", platform) } else { ("device", device) };
        let listed: Vec<_> = all.iter().map(shown).collect();
        let wish = wish.unwrap_or_default();
        Error::invalid(format!("unknown OpenCL {what} {wish:?}; the choices are\n  {}", listed.join("\n  ")))
    })
}
