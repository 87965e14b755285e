//! Starting devices ahead of their use, and pausing them.

use lighter_runtime::{Failure, device, device_list, pause};

use super::memory::{FAILED, or_report};

/// libomp's device number for `omp_pause_resource_all`.
const ALL_DEVICES: i32 = -11;

export! {
    /// What libomp calls for `omp_pause_resource` and `omp_pause_resource_all`.
    fn tgt_pause_resource(kind: i32, device: i32) -> i32 {
        or_report("omp_pause_resource", FAILED, || match (kind, device) {
            // The kinds go from `omp_pause_resume` to `omp_pause_stop_tool`.
            (..0 | 4.., _) => Err(Failure::Other(format!("{kind} is no kind of pause"))),
            (_, ALL_DEVICES) => {
                pause::all(kind);
                Ok(0)
            }
            // SAFETY: OpenMP allows the routine only outside parallel regions.
            (_, -1) => Ok(unsafe { pause::host(kind) }),
            _ => pause::device(device).map(|()| 0),
        })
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
