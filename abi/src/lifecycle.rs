//! Starting devices ahead of their use, and pausing them.

use lighter_runtime::{Failure, device, device_list, helper_threads, libomp};

use crate::memory::{FAILED, or_report};

/// libomp's device number for `omp_pause_resource_all`.
const ALL_DEVICES: i32 = -11;

libomp! {
    fn __kmpc_pause_resource(kind: i32) -> i32;
}

/// Gives back what devices keep for reuse. Mappings and allocations stay, even in a hard pause.
fn pause(kind: i32, number: i32) -> Result<i32, Failure> {
    // From `omp_pause_resume` to `omp_pause_stop_tool`.
    if !(0..=3).contains(&kind) {
        return Err(Failure::Other(format!("{kind} is no kind of pause")));
    }
    if matches!(number, ALL_DEVICES | -1) {
        helper_threads::note_host_pause(kind);
    }
    match number {
        ALL_DEVICES => device::trim_all(),
        // libomp knows the host only by its other number.
        // SAFETY: it has no preconditions beyond those of the routine that the program called.
        -1 => return Ok(unsafe { __kmpc_pause_resource(kind) }),
        _ if number as usize >= device_list::count() => {
            return Err(Failure::NoSuchDevice(number.into()));
        }
        _ => device::started().filter(|d| d.number == number as usize).for_each(|d| d.trim()),
    }
    Ok(0)
}

export! {
    /// What libomp calls for `omp_pause_resource` and `omp_pause_resource_all`.
    fn tgt_pause_resource(kind: i32, device: i32) -> i32 {
        or_report("omp_pause_resource", FAILED, || pause(kind, device))
    }

    /// Finds the devices now.
    fn __tgt_rtl_init() {
        device_list::count();
    }

    /// Starts every device now.
    fn __tgt_init_all_rtls() {
        for number in 0..device_list::count() {
            or_report("__tgt_init_all_rtls", None, || device::open(number as i64));
        }
    }

    /// The counterpart of `__tgt_rtl_init`. Other users may remain, so it only pauses the devices.
    fn __tgt_rtl_deinit() {
        device::trim_all();
    }
}
