//! Interop objects: a device's driver handles, lent to the program.

use std::sync::Mutex;

use lighter_core::{DeviceError, Directive, Site};
use lighter_device_api::{Handles, Interop};
use lighter_os::{cancellation, debug};

use crate::device::Device;
use crate::{Failure, failure, lock, lock_across_forks, selection, source};

type Callback = Box<dyn FnOnce() + Send>;

/// What an `omp_interop_t` points at.
pub struct Object {
    /// Its device.
    pub device: &'static Device,
    /// What the program may read.
    pub handles: Handles,
    foreign: Mutex<Box<dyn Interop>>,
    callbacks: Mutex<Vec<Callback>>,
}

impl Object {
    /// An object for the device with this number, where -1 is the default device. `None` for the
    /// host and for a device with no driver; a failure ends the program.
    ///
    /// # Safety
    /// `site` is zero or the address of a C string.
    pub unsafe fn new(number: i64, site: Site) -> Option<Self> {
        let _deferred = cancellation::defer();
        let device = selection::select(number, site)?;
        let (at, number) = (source::location(site), device.number);
        debug!(
            Omptarget,
            Interop, 1, "The construct at {at} asks for the handles of device {number}"
        );
        let foreign =
            device.accelerator().interop(true).unwrap_or_else(|e| fail(device, e, site))?;
        let (handles, foreign) = (foreign.handles(), Mutex::new(foreign));
        debug!(Omptarget, Interop, 2, "It gets {handles:x?}");
        Some(Self { device, handles, foreign, callbacks: Mutex::default() })
    }

    /// Waits for all that the program has put on the stream; a failure ends the program.
    ///
    /// # Safety
    /// `site` is zero or the address of a C string.
    pub unsafe fn wait(&self, site: Site) {
        let _deferred = cancellation::defer();
        debug!(Omptarget, Interop, 1, "Waiting for the stream at {:#x}", self.handles.stream);
        let callbacks = std::mem::take(&mut *lock(&self.callbacks));
        lock_across_forks(&self.foreign)
            .wait()
            .unwrap_or_else(|error| fail(self.device, error, site));
        callbacks.into_iter().for_each(|callback| callback());
    }

    /// Adds to what the next [`wait`](Self::wait) does last.
    pub fn after_wait(&self, callback: Callback) {
        lock(&self.callbacks).push(callback);
    }
}

fn fail(device: &Device, error: DeviceError, site: Site) -> ! {
    let text = format!("The interop construct failed on device {}: {error}.", device.number);
    failure::of_construct(&Failure::Other(text), Some(device), Directive::Target, site)
}
