//! A device as the tool sees it: its start and its end, and the handle to its trace.

use std::ffi::CString;
use std::sync::atomic::{
    AtomicBool, AtomicU64, Ordering::Acquire, Ordering::Relaxed, Ordering::Release,
};
use std::sync::{Mutex, OnceLock, PoisonError};

use lighter_os::log::Component;
use lighter_tool_api::tool::{Loaded, Watched};

use crate::api::{Finalize, Initialize, Load};
use crate::link::callback;
use crate::trace::Trace;
use crate::tracing;

/// What an `ompt_device_t *` points at.
pub struct Device {
    pub number: i32,
    pub processors: i32,
    /// Whether a launch has a block for each team.
    pub has_grids: bool,
    pub trace: Trace,
    kind: CString,
    /// Whether the tool has been told of its start, and not of its end.
    open: AtomicBool,
    /// The device that was started before it.
    earlier: Option<&'static Device>,
}

/// The newest device. The lock is held while the tool is told of a start or an end.
static NEWEST: Mutex<Option<&'static Device>> = Mutex::new(None);
/// By device number.
static DEVICES: [OnceLock<&'static Device>; lighter_device_api::MOST_DEVICES] =
    [const { OnceLock::new() }; _];

impl Device {
    /// The tool hears of the device first, if it has not yet or has been told of its end.
    pub fn of(watched: Watched) -> &'static Self {
        let slot = &DEVICES[watched.number];
        if let Some(device) = slot.get().filter(|device| device.open.load(Acquire)) {
            return device;
        }
        let mut newest = NEWEST.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = *newest;
        let device =
            *slot.get_or_init(|| newest.insert(Box::leak(Box::new(Self::new(watched, earlier)))));
        if !device.open.load(Acquire) {
            if let Some(initialize) = callback::<Initialize>() {
                let handle = std::ptr::from_ref(device).cast();
                initialize(
                    device.number,
                    device.kind.as_ptr(),
                    handle,
                    tracing::lookup,
                    std::ptr::null(),
                );
            }
            device.open.store(true, Release);
        }
        device
    }

    fn new(watched: Watched, earlier: Option<&'static Self>) -> Self {
        let (number, info) = (watched.number as i32, watched.engine.device().info());
        let kind = match watched.backend.component {
            Component::Sim => "generic-64bit".into(),
            other => [info.vendor, info.name].map(|word| word.unwrap_or(other.name())).join(";"),
        };
        Self {
            number,
            processors: info.compute_units.map_or(1, |units| units as i32),
            has_grids: watched.capabilities.grid.is_some(),
            trace: Trace::new(number),
            kind: CString::new(kind).unwrap_or_default(),
            open: AtomicBool::new(false),
            earlier,
        }
    }

    pub fn loaded(&self, loaded: &Loaded<'_>) {
        static MODULES: AtomicU64 = AtomicU64::new(1);
        let (bytes, id) = (loaded.image.bytes(), MODULES.fetch_add(1, Relaxed));
        if let Some(load) = callback::<Load>() {
            // The specification's values for an image that is in memory, and in no file of its own.
            load(
                self.number,
                std::ptr::null(),
                -1,
                usize::MAX,
                bytes.len(),
                bytes.as_ptr() as usize,
                usize::MAX,
                id,
            );
        }
    }

    /// Stops each trace, hands over what is left of it, and tells the tool that the devices have ended.
    pub fn close_all() {
        let newest = NEWEST.lock().unwrap_or_else(PoisonError::into_inner);
        for device in std::iter::successors(*newest, |device| device.earlier) {
            if device.open.swap(false, Release) {
                device.trace.stop();
                callback::<Finalize>().inspect(|finalize| finalize(device.number));
            }
        }
    }
}
