//! A stream's events, and how the host waits for them.
//!
//! The driver's own wait spins to its end, and only that wait notices a hang. So a long wait sleeps
//! between polls here, and both it and a poll ask now and then whether the device is lost.

use std::cell::Cell;
use std::time::{Duration, Instant};

use lighter_gpu::library::{output, tolerate, unless};
use lighter_gpu::{MAX_IN_FLIGHT, Result, SPIN, STAMP, Signals};
use lighter_os::log::Component;

use crate::api::*;
use crate::device::LevelZero;

/// A sleep lasts this part of the wait so far, which bounds how late it ends.
const SLEEP_DIVISOR: u32 = 32;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// Asking for the device's status takes a system call for each engine.
const STATUS_PERIOD: Duration = Duration::from_millis(100);

pub struct EventPool {
    api: &'static Api,
    context: Handle,
    device: Handle,
    handle: Handle,
    /// The pool of the one event that keeps times, which costs more; zero until it is needed.
    stamps: Cell<Handle>,
    /// The event of a kernel whose `printf` output the driver still holds.
    pub kernel: Cell<Option<Handle>>,
    /// When the status was last asked for; `None` once the driver has shown that it cannot tell.
    status_asked: Cell<Option<Instant>>,
}

impl EventPool {
    pub fn new(device: &LevelZero) -> Result<Self> {
        let (api, context, device) =
            (device.platform.api, device.platform.context(), device.device);
        let ((stamps, kernel), status_asked) = (Default::default(), Some(Instant::now()).into());
        let mut pool = Self { api, context, device, handle: 0, stamps, kernel, status_asked };
        pool.handle = pool.make(0, MAX_IN_FLIGHT as u32)?;
        Ok(pool)
    }

    fn make(&self, flags: u32, count: u32) -> Result<Handle> {
        let description = typed!(ze_event_pool_desc_t, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
            flags: ZE_EVENT_POOL_FLAG_HOST_VISIBLE | flags, count: count);
        // SAFETY: the device has started, and the result has a place.
        output(|pool| unsafe {
            self.api.zeEventPoolCreate(self.context, &description, 1, &self.device, pool)
        })
    }

    /// Spins for at most `time`, and says whether the event is signalled.
    fn spin(&self, event: Handle, time: Duration) -> Result<bool> {
        let timeout = time.as_nanos().try_into().unwrap_or(u64::MAX);
        // SAFETY: the stream owns the event.
        let result = unsafe { self.api.zeEventHostSynchronize(event, timeout) };
        Ok(unless(ZE_RESULT_NOT_READY, result)?.is_some())
    }

    /// An error if the device is found to be lost. False if the driver cannot tell, as none could
    /// until late in 2023.
    fn check_status(&self) -> Result<bool> {
        if self.status_asked.get().is_some_and(|asked| asked.elapsed() >= STATUS_PERIOD) {
            // SAFETY: the device is the driver's.
            let status = unsafe { self.api.zeDeviceGetStatus(self.device) };
            let told = unless(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, status)?;
            self.status_asked.set(told.map(|()| Instant::now()));
        }
        Ok(self.status_asked.get().is_some())
    }

    fn sleep_until(&self, event: Handle) -> Result {
        let began = Instant::now();
        while self.check_status()? {
            std::thread::sleep(((SPIN + began.elapsed()) / SLEEP_DIVISOR).min(LONGEST_SLEEP));
            if self.spin(event, Duration::ZERO)? {
                return Ok(());
            }
        }
        self.spin(event, Duration::MAX).map(drop)
    }
}

impl Signals for EventPool {
    type Signal = Handle;

    fn create(&self, index: usize) -> Result<Handle> {
        if index == STAMP && self.stamps.get() == 0 {
            self.stamps.set(self.make(ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP, 1)?);
        }
        let (pool, index) =
            if index == STAMP { (self.stamps.get(), 0) } else { (self.handle, index) };
        let description = typed!(ze_event_desc_t, ZE_STRUCTURE_TYPE_EVENT_DESC,
            index: index as u32, signal: ZE_EVENT_SCOPE_FLAG_HOST, wait: ZE_EVENT_SCOPE_FLAG_HOST);
        // SAFETY: the index is free and within the pool, and the result has a place.
        output(|event| unsafe { self.api.zeEventCreate(pool, &description, event) })
    }

    fn destroy(&self, event: Handle) {
        // SAFETY: the stream owns the event, and nothing refers to it any more.
        tolerate(Component::LevelZero, unsafe { self.api.zeEventDestroy(event) });
    }

    fn reset(&self, event: Handle) -> Result {
        // SAFETY: the stream owns the event, and its last operation is done.
        unsafe { self.api.zeEventHostReset(event) }
    }

    fn test(&self, event: Handle, _: &[Handle]) -> Result<bool> {
        // SAFETY: the stream keeps the event alive during the call.
        let status = unless(ZE_RESULT_NOT_READY, unsafe { self.api.zeEventQueryStatus(event) })?;
        status.map_or_else(|| self.check_status().map(|_| false), |()| Ok(true))
    }

    /// The driver prints a kernel's output in a wait for that kernel's own event.
    fn wait(&self, event: Handle, before: &[Handle]) -> Result {
        if !self.spin(event, SPIN)? {
            self.sleep_until(event)?;
        }
        match self.kernel.take() {
            Some(kernel) if before.contains(&kernel) => self.spin(kernel, Duration::ZERO).map(drop),
            kernel => {
                self.kernel.set(kernel.filter(|&kernel| kernel != event));
                Ok(())
            }
        }
    }
}

impl Drop for EventPool {
    fn drop(&mut self) {
        for pool in [self.handle, self.stamps.get()].into_iter().filter(|&pool| pool != 0) {
            // SAFETY: the stream has destroyed its events.
            tolerate(Component::LevelZero, unsafe { self.api.zeEventPoolDestroy(pool) });
        }
    }
}
