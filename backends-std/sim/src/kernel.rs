//! A kernel's identity in a launch, which says what must happen around the call.

use lighter_core::device::{KernelId, Launch};

use crate::call;
use crate::openmp::flang::{self, Parallelism};
use crate::openmp::{self, DeviceId};

/// The kind is in the bits from here up, which no address has.
const KIND_SHIFT: u32 = 62;
const ADDRESS: usize = (1 << KIND_SHIFT) - 1;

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
        let (kind, address) = (launch.kernel.0 >> KIND_SHIFT, launch.kernel.0 & ADDRESS);
        match kind {
            _ if kind == Kind::Plain as usize => call::kernel(address, launch),
            _ if kind == Kind::Region as usize => {
                openmp::region(device, || call::kernel(address, launch))
            }
            _ if kind == Kind::Team as usize => {
                run_teams(device, address, launch, Parallelism::Teams)
            }
            _ => run_teams(device, address, launch, Parallelism::Threads),
        }
    }
}

#[inline(never)]
unsafe fn run_teams(
    device: DeviceId,
    address: usize,
    launch: &Launch<'_>,
    parallelism: Parallelism,
) {
    // SAFETY: as for `run`.
    let team = || unsafe { call::kernel(address, launch) };
    openmp::region(device, || flang::launch(&launch.grid, parallelism, team));
}
