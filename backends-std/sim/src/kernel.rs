//! A kernel's identity in a launch, which says what must happen around the call.

use lighter_core::device::{KernelId, Launch};

use crate::call;
use crate::openmp::flang::{self, Parallelism};
use crate::openmp::{self, DeviceId};

/// The kind is in the bits from here up, which no address has.
const KIND_SHIFT: u32 = 62;

#[derive(Clone, Copy)]
pub enum Kind {
    /// It calls no OpenMP routine.
    Plain,
    /// It is a whole region, as clang's are.
    Region,
    /// It is one team's part of a region, and the whole of that is a `parallel` construct.
    ParallelTeam,
    /// It is one team's part of any other region.
    Team,
}

pub fn identify(address: usize, kind: Kind) -> KernelId {
    KernelId(address | (kind as usize) << KIND_SHIFT)
}

/// # Safety
/// The kernel is loaded, and takes the launch's arguments.
#[inline(always)]
pub unsafe fn run(device: DeviceId, launch: &Launch<'_>) {
    // SAFETY: the caller's promise.
    unsafe {
        match launch.kernel.0 >> KIND_SHIFT {
            0 => call::kernel(launch.kernel.0, launch),
            kind => run_as_region(device, launch, kind),
        }
    }
}

#[inline(never)]
unsafe fn run_as_region(device: DeviceId, launch: &Launch<'_>, kind: usize) {
    let address = launch.kernel.0 & ((1 << KIND_SHIFT) - 1);
    // SAFETY: as for `run`.
    let call = || unsafe { call::kernel(address, launch) };
    openmp::region(device, || match kind {
        _ if kind == Kind::Region as usize => call(),
        _ if kind == Kind::Team as usize => flang::launch(&launch.grid, Parallelism::Teams, call),
        _ => flang::launch(&launch.grid, Parallelism::Threads, call),
    });
}
