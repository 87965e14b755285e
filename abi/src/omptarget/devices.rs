//! Routines that count devices and report on them.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null;
use std::sync::OnceLock;

use lighter_device_api::MOST_DEVICES;
use lighter_runtime::{device_list, info};

const HOST_UID: &CStr = c"HOST";
const INVALID_DEVICE: i32 = -2;

/// The name of the device with this number, which lives as long as the process.
fn uid(device: usize) -> Option<&'static CStr> {
    static UIDS: [OnceLock<Option<CString>>; MOST_DEVICES] = [const { OnceLock::new() }; _];
    let read = || CString::new(device_list::get(device)?.accelerator.info().uid?).ok();
    let known = UIDS[..device_list::count()].get(device)?;
    let _whole = known.get().is_none().then(lighter_runtime::uninterrupted);
    known.get_or_init(read).as_deref()
}

macro_rules! device_count {
    ($($(#[$doc:meta])* $name:ident;)*) => {
        export! { $($(#[$doc])* fn $name() -> i32 { device_list::count() as i32 })* }
    };
}

device_count! {
    /// The number of devices, without the host.
    omp_get_num_devices;
    /// The same, under the name that libomp looks for first.
    __tgt_get_num_devices;
    /// The host's device number.
    omp_get_initial_device;
    /// The number of the device that the caller runs on: here, the host.
    omp_get_device_num;
}

export! {
    /// A name for a device that is the same in every process, or null.
    fn omp_get_uid_from_device(device: i32) -> *const c_char {
        if device == -1 || device as usize == device_list::count() {
            return HOST_UID.as_ptr();
        }
        uid(device as usize).map_or(null(), CStr::as_ptr)
    }

    /// The number of the device with that name, or `omp_invalid_device`.
    fn omp_get_device_from_uid(name: *const c_char) -> i32 {
        if name.is_null() {
            return INVALID_DEVICE;
        }
        // SAFETY: OpenMP demands a C string.
        let (name, count) = (unsafe { CStr::from_ptr(name) }, device_list::count());
        let found = (0..count).find(|&device| uid(device) == Some(name));
        found.or((name == HOST_UID).then_some(count)).map_or(INVALID_DEVICE, |device| device as i32)
    }

    /// Replaces the value of `LIBOMPTARGET_INFO`.
    fn __tgt_set_info_flag(mask: u32) {
        info::set(mask);
    }

    /// Prints a device's properties to stdout. Returns 0 if there is no such device.
    fn __tgt_print_device_info(device: i64) -> i32 {
        info::print_device(device).into()
    }

    /// Prints every device's mappings to stdout.
    fn ompx_dump_mapping_tables() {
        info::dump_tables();
    }
}
