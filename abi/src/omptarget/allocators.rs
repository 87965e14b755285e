//! LLVM's `llvm_omp_target_*` routines, on which libomp builds its target and pinned allocators.

use lighter_core::HostAddr;
use lighter_device_api::HostKind;
use lighter_runtime::memory::Place;
use lighter_runtime::spaces::allocate_in;
use lighter_tool_api::tool::Caller;

use super::memory::{length, or_report};

/// `omp_access_cgroup`: memory that the threads of a team share.
const ACCESS_CGROUP: u32 = 0;

/// # Safety
/// `addr` is null, or one of these routines returned it.
#[inline(always)]
unsafe fn free(routine: &'static str, addr: usize, device: i32, caller: Caller) {
    if addr != 0 {
        // SAFETY: the caller's promise.
        or_report(routine, (), || unsafe { Place::of(device)?.free_anywhere(addr, caller) });
    }
}

macro_rules! allocators {
    ($($(#[$doc:meta])* $allocate:ident, $free:ident: $kind:expr;)*) => {export! {$(
        $(#[$doc])*
        fn $allocate[caller](size: usize, device: i32) -> usize {
            or_report(stringify!($allocate), 0, || allocate_in(Place::of(device)?, $kind, size, caller.into()))
        }

        /// Frees what the routine above returned.
        fn $free[caller](addr: usize, device: i32) {
            // SAFETY: the program's promise.
            unsafe { free(stringify!($free), addr, device, caller.into()) }
        }
    )*}};
}

allocators! {
    /// Allocates pinned host memory.
    llvm_omp_target_alloc_host, llvm_omp_target_free_host: Some(HostKind::Pinned);
    /// Allocates memory that may move between the host and the device.
    llvm_omp_target_alloc_shared, llvm_omp_target_free_shared: Some(HostKind::Managed);
    /// Allocates device memory.
    llvm_omp_target_alloc_device, llvm_omp_target_free_device: None;
}

export! {
    /// Pins host memory, and returns its address for the device's kernels, or null.
    fn llvm_omp_target_lock_mem(addr: usize, size: usize, device: i32) -> usize {
        if addr == 0 || size == 0 {
            return 0;
        }
        or_report("llvm_omp_target_lock_mem", 0, || Place::of(device)?.lock(HostAddr(addr).range(length(size)?)))
    }

    /// Undoes `llvm_omp_target_lock_mem`.
    fn llvm_omp_target_unlock_mem(addr: usize, device: i32) {
        if addr != 0 {
            or_report("llvm_omp_target_unlock_mem", (), || Place::of(device)?.unlock(HostAddr(addr)));
        }
    }

    /// A team's dynamic shared memory, of which the host has none.
    fn llvm_omp_target_dynamic_shared_alloc() -> usize {
        0
    }

    /// The most shared memory that a team has, before `dyn_groupprivate` takes its fall-back.
    fn omp_get_gprivate_limit(device: i32, access: u32) -> usize {
        or_report("omp_get_gprivate_limit", 0, || {
            let Place::Device(device) = Place::of(device)? else { return Ok(0) };
            let has_some = access == ACCESS_CGROUP && device.capabilities.grid.is_some();
            let bytes = device.accelerator().info().local_memory_bytes.filter(|_| has_some);
            Ok(bytes.unwrap_or(0) as usize)
        })
    }

    /// Whether the device's kernels can use these bytes without a mapping.
    fn omp_target_is_accessible(addr: usize, size: usize, device: i32) -> i32 {
        or_report("omp_target_is_accessible", false, || {
            let (place, size) = (Place::of(device)?, length(size)?);
            Ok(addr != 0 && place.reaches(HostAddr(addr).range(size)))
        })
        .into()
    }
}
