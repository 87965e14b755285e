//! Routines that count devices and report on them.

use lighter_runtime::{info, roster};

export! {
    /// The number of devices, without the host.
    fn omp_get_num_devices() -> i32 {
        roster::count() as i32
    }

    /// The same, under the name that libomp looks for first.
    fn __tgt_get_num_devices() -> i32 {
        roster::count() as i32
    }

    /// The host's device number.
    fn omp_get_initial_device() -> i32 {
        roster::count() as i32
    }

    /// The number of the device that the caller runs on: here, the host.
    fn omp_get_device_num() -> i32 {
        roster::count() as i32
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
