//! The devices of every back end, whether or not a registered image suits them, and then the host.

use std::ptr;
use std::sync::{LazyLock, OnceLock};

use lighter_device_api::info::{DeviceInfo, DeviceType};
use lighter_device_api::{Capabilities, SpecialMemory};
use lighter_os::debug;
use lighter_os::log::Component;

use super::{Code, Result, session};
use crate::device_list::{self, Listed};
use crate::memory::Place;
use crate::{Failure, device, uninterrupted};

/// A device that may not have been started yet. Its address is its handle.
pub struct Device {
    index: usize,
    /// `None` for the host.
    pub(super) listed: Option<Listed>,
    started: OnceLock<Result<&'static device::Device>>,
}

static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let _whole = uninterrupted();
    device::expect_remote();
    let mut all = Vec::new();
    for (backend, devices) in device_list::backends() {
        if let Err(error) = devices() {
            let name = backend.component.name();
            debug!(Omptarget, Device, 1, "The {name} back end is unavailable: {error}");
        }
        all.extend(devices().iter().flatten().map(|it| Listed { backend, accelerator: &**it }));
    }
    let all = all.into_iter().map(Some).chain([None]).enumerate();
    all.map(|(index, listed)| Device { index, listed, started: OnceLock::new() }).collect()
});

impl Device {
    /// Every device. The first call opens the drivers.
    pub fn all() -> Result<&'static [Self]> {
        session::check().map(|()| &DEVICES[..])
    }

    /// The one with this handle.
    pub fn of(handle: usize) -> Result<&'static Self> {
        let device = Self::all()?.iter().find(|device| device.handle() == handle);
        device.ok_or_else(|| Code::InvalidDevice.bad_handle(handle, "device"))
    }

    /// The first device of the platform with this handle.
    pub fn first_of_platform(handle: usize) -> Result<&'static Self> {
        let device = Self::all()?.iter().find(|device| device.platform() == handle);
        device.ok_or_else(|| Code::InvalidPlatform.bad_handle(handle, "platform"))
    }

    /// Its handle.
    pub fn handle(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// The handle of its platform: an address inside the first device of its back end.
    pub fn platform(&self) -> usize {
        let first = DEVICES.iter().find(|other| other.backend() == self.backend());
        first.unwrap_or(self).handle() + align_of::<Self>()
    }

    /// `None` for the host.
    pub fn backend(&self) -> Option<Component> {
        self.listed.map(|listed| listed.backend.component)
    }

    /// Its properties.
    pub fn info(&self) -> DeviceInfo<'static> {
        let (kind, name, uid) = (Some(DeviceType::Host), Some("Host"), Some("HOST"));
        let host = || DeviceInfo { kind, platform: name, name, uid, ..lighter_sim::host_info() };
        self.listed.map_or_else(host, |listed| listed.accelerator.info())
    }

    /// Where its memory is. The first call starts the device.
    #[inline]
    pub(super) fn place(&self) -> Result<Place> {
        let Some(listed) = self.listed else { return Ok(Place::Host) };
        let started = self.started.get().unwrap_or_else(|| self.start_once(listed));
        started.clone().map(Place::Device)
    }

    /// `None` if it can use any host memory. It has been started.
    pub(super) fn host_memory(&self) -> Option<&'static dyn SpecialMemory> {
        self.listed?.accelerator.host_memory()
    }

    #[cold]
    fn start_once(&self, listed: Listed) -> &Result<&'static device::Device> {
        let _whole = uninterrupted();
        self.started.get_or_init(|| Ok(self.start(listed)?))
    }

    /// Shares OpenMP's device, if OpenMP has a number for it. Otherwise messages use its index.
    fn start(&self, listed: Listed) -> std::result::Result<&'static device::Device, Failure> {
        let is_it = |other: Listed| ptr::addr_eq(other.accelerator, listed.accelerator);
        let number = (0..device_list::count()).find(|&n| device_list::get(n).is_some_and(is_it));
        if let Some(device) = number.map(|n| device::open(n as i64)).transpose()?.flatten() {
            return Ok(device);
        }
        device::Device::start(self.index, listed)
            .map_err(|error| Failure::Other(format!("cannot start device {}: {error}", self.index)))
    }
}

/// The devices that liboffload started while they had no OpenMP number.
pub(crate) fn unnumbered() -> impl Iterator<Item = &'static device::Device> {
    let all = LazyLock::get(&DEVICES).into_iter().flatten();
    let started = all.filter_map(|device| device.started.get()?.as_deref().ok());
    started.filter(|&device| !device::started().any(|numbered| ptr::eq(numbered, device)))
}

/// The capabilities of such a device, whose back end must not be started again.
pub(crate) fn capabilities(listed: Listed) -> Option<Capabilities> {
    let device = unnumbered().find(|device| ptr::addr_eq(device.unwatched, listed.accelerator));
    device.map(|device| device.capabilities)
}
