//! The calls by which libomp uses the memory spaces of devices.

use lighter_runtime::spaces::{self, Resource};

use super::memory::or_report;

/// The head of libomp's memory space.
#[repr(C)]
struct Space {
    predefined: usize,
    count: i32,
    resources: *const Resource,
}

/// The head of libomp's allocator.
#[repr(C)]
pub struct Allocator<'a> {
    space: &'a Space,
    kind: usize,
    alignment: usize,
}

impl Allocator<'_> {
    fn resources(&self) -> &[Resource] {
        // SAFETY: only libomp makes a space, from what `__tgt_get_mem_resources` gave it.
        unsafe { std::slice::from_raw_parts(self.space.resources, self.space.count as usize) }
    }
}

export! {
    /// Counts the resources of some devices and, unless `out` is null, lists them.
    fn __tgt_get_mem_resources(count: i32, devices: *const i32, with_host: i32, _space: usize, out: *mut Resource) -> i32 {
        // SAFETY: libomp passes `count` devices, and room for as many resources as it was told of.
        unsafe {
            let devices = std::slice::from_raw_parts(devices, count.max(0) as usize);
            let found = spaces::of_devices(devices, with_host != 0).unwrap_or_default();
            if !out.is_null() {
                out.copy_from_nonoverlapping(found.as_ptr(), found.len());
            }
            found.len() as i32
        }
    }

    /// `omp_alloc`, for an allocator of such a space.
    fn __tgt_omp_alloc[caller](size: usize, allocator: &Allocator<'_>) -> usize {
        or_report("omp_alloc", 0, || spaces::allocate(allocator.resources(), size, allocator.alignment, caller.into()))
    }

    /// `omp_free`, for the same.
    fn __tgt_omp_free[caller](addr: usize, allocator: &Allocator<'_>) {
        // SAFETY: OpenMP demands a live block of this allocator.
        or_report("omp_free", (), || unsafe { spaces::free(allocator.resources(), addr, caller.into()) });
    }
}
