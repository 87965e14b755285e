//! `omp_pause_resource`: devices give back what they keep for reuse. Mappings and allocations stay,
//! even in a hard pause.

use crate::{Failure, device, device_list, helper_threads, libomp};

libomp! {
    fn __kmpc_pause_resource(kind: i32) -> i32;
}

/// Pauses every device. libomp pauses the host next.
pub fn all(kind: i32) {
    helper_threads::note_host_pause(kind);
    device::trim_all();
}

/// Pauses the host, which libomp does not know by the number -1. Returns libomp's status.
///
/// # Safety
/// The thread is outside any parallel region.
pub unsafe fn host(kind: i32) -> i32 {
    helper_threads::note_host_pause(kind);
    // SAFETY: that is all that libomp asks.
    unsafe { __kmpc_pause_resource(kind) }
}

/// Pauses one device.
pub fn device(number: i32) -> Result<(), Failure> {
    if number as usize >= device_list::count() {
        return Err(Failure::NoSuchDevice(number.into()));
    }
    device::if_started(number as usize).inspect(|device| device.trim());
    Ok(())
}
