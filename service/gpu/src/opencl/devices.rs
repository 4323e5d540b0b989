//! Listing devices, and choosing one.

use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::process::Scratch;

use super::messages::HOW_TO_INSTALL;
use super::one_shot;
use super::protocol::{Device, ListDevices};
use crate::kernel::driver::with_drivers;

/// A GPU's driver can take this long to start.
const LIMIT: Duration = Duration::from_secs(60);

/// Every device. There is at least one.
pub(super) fn list() -> Result<Vec<Device>> {
    let scratch = Scratch::new()?;
    let worker = one_shot::worker(super::ID, LIMIT, Duration::ZERO)?.within(&scratch);
    match one_shot::ask(with_drivers(worker, &scratch), &ListDevices)? {
        (Ok(devices), _) if !devices.is_empty() => Ok(devices),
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

/// The first GPU that fits, or else the first device that does. Each is named by a number, or by part of a name.
pub(super) fn choose(all: &[Device], platform: Option<&str>, device: Option<&str>) -> Result<Device> {
    let fits = |wanted: Option<&str>, position: usize, name: &str| match wanted.map(str::trim) {
        Some(wanted) if wanted.len() <= 2 && wanted.parse::<usize>().is_ok() => {
            wanted.parse() == Ok(position)
        }
        Some(wanted) => name.to_lowercase().contains(&wanted.to_lowercase()),
        None => true,
    };
    let on_platform: Vec<_> = all.iter().filter(|d| fits(platform, d.position[0], &d.platform)).collect();
    let chosen =
        on_platform.iter().filter(|d| fits(device, d.position[1], &d.name)).min_by_key(|d| !d.is_gpu);
    chosen.map(|&device| device.clone()).ok_or_else(|| {
        let (what, wanted) = if on_platform.is_empty() { ("platform", platform) } else { ("device", device) };
        let listed: Vec<_> = all.iter().map(shown).collect();
        let wanted = wanted.unwrap_or_default();
        Error::invalid(format!(
            "unknown OpenCL {what} {wanted:?}; the choices are\n  {}",
            listed.join("\n  ")
        ))
    })
}
