//! Devices for programs that choose them and load their images themselves, as liboffload's do.

use std::sync::Mutex;

use lighter_core::info::{DeviceInfo, DeviceType};
use lighter_device_api::{Accelerator, Capabilities, Error, Module};
use lighter_image::Image;
use lighter_os::debug;

use crate::device::{self, Device};
use crate::device_list::{self, Listed};
use crate::{Failure, lock, uninterrupted};

/// Devices that were started while they had no OpenMP number.
static UNNUMBERED: Mutex<Vec<(Listed, &'static Device)>> = Mutex::new(Vec::new());

/// Every device of every back end, whether or not a registered image suits it.
pub fn discover() -> Vec<Listed> {
    let _whole = uninterrupted();
    device::expect_remote();
    let mut all = Vec::new();
    for (backend, devices) in device_list::backends() {
        if let Err(error) = devices() {
            let name = backend.component.name();
            debug!(Omptarget, Device, 1, "The {name} back end is unavailable: {error}");
        }
        all.extend(
            devices().iter().flatten().map(|found| Listed { backend, accelerator: &**found }),
        );
    }
    all
}

/// The properties of the host itself.
pub fn host_info() -> DeviceInfo<'static> {
    let (kind, name) = (Some(DeviceType::Host), Some("Host"));
    DeviceInfo { kind, platform: name, name, uid: Some("HOST"), ..lighter_sim::host_info() }
}

/// Starts a device, once. It is OpenMP's if that knows it; otherwise messages call it `index`.
pub fn open(listed: Listed, index: usize) -> Result<&'static Device, Failure> {
    let _whole = uninterrupted();
    let is_it = |other| same(other, listed);
    let number =
        (0..device_list::count()).find(|&number| device_list::get(number).is_some_and(is_it));
    if let Some(device) = number.map(|number| device::open(number as i64)).transpose()?.flatten() {
        return Ok(device);
    }
    let device = Device::start(index, listed)
        .map_err(|error| Failure::Other(format!("cannot start device {index}: {error}")))?;
    lock(&UNNUMBERED).push((listed, device));
    Ok(device)
}

pub(crate) fn unnumbered() -> Vec<&'static Device> {
    lock(&UNNUMBERED).iter().map(|&(_, device)| device).collect()
}

/// What a device is like, if it was started before it had an OpenMP number.
pub(crate) fn capabilities(listed: Listed) -> Option<Capabilities> {
    let started = lock(&UNNUMBERED);
    started.iter().find(|(other, _)| same(*other, listed)).map(|(_, device)| device.capabilities)
}

fn same(one: Listed, other: Listed) -> bool {
    std::ptr::addr_eq(one.accelerator, other.accelerator)
}

/// Reads an image, if it is one that the device runs.
pub fn accept<'a>(accelerator: &dyn Accelerator, bytes: &'a [u8]) -> Result<Image<'a>, Error> {
    let refuse = |found: &dyn std::fmt::Display| {
        Error::Other(format!(
            "the device runs {}, but the image is {found}",
            accelerator.accepted()
        ))
    };
    let image = Image::parse(bytes).map_err(|error| refuse(&error))?;
    lighter_jit::suitability(accelerator, image.target()).ok_or_else(|| refuse(image.target()))?;
    Ok(image)
}

/// Loads an image that no library has registered, and runs its constructors.
pub fn load(device: &Device, bytes: &[u8]) -> Result<Box<dyn Module>, Error> {
    let _whole = uninterrupted();
    let image = accept(device.accelerator(), bytes)?;
    let (module, _) = device.load_module(&image, &Default::default())?;
    module.construct().map(|()| module)
}
