//! A kernel's identity in a launch, which says what must happen around the call.

use lighter_core::device::{KernelId, Launch};

use crate::call;
use crate::openmp::{self, DeviceId, Origin, flang};

/// The kind is in the bits from here up, which no address has.
const KIND_SHIFT: u32 = 62;
/// The bit below says that the image allows quiet teams.
const QUIET: usize = 1 << (KIND_SHIFT - 1);
const ADDRESS: usize = QUIET - 1;

#[derive(Clone, Copy)]
pub enum Kind {
    /// Its image calls no OpenMP routine.
    Plain,
    /// It is a whole region, as clang's are.
    Region,
    /// It is one team's part of a region, as flang's are.
    Team,
}

pub fn identify(address: usize, kind: Kind, allows_quiet: bool) -> KernelId {
    KernelId(address | (kind as usize) << KIND_SHIFT | if allows_quiet { QUIET } else { 0 })
}

fn origin(device: DeviceId, kernel: KernelId) -> Origin {
    Origin { device, allows_quiet: kernel.0 & QUIET != 0 }
}

fn address(kernel: KernelId) -> usize {
    kernel.0 & ADDRESS
}

/// # Safety
/// The kernel is loaded, and takes the launch's arguments.
#[inline(always)]
pub unsafe fn run(device: DeviceId, launch: &Launch<'_>) {
    // SAFETY: the caller's promise.
    unsafe {
        match launch.kernel.0 >> KIND_SHIFT {
            kind if kind == Kind::Plain as usize => call::kernel(address(launch.kernel), launch),
            kind if kind == Kind::Region as usize => {
                openmp::region(origin(device, launch.kernel), || {
                    call::kernel(address(launch.kernel), launch)
                });
            }
            _ => run_teams(device, launch),
        }
    }
}

#[inline(never)]
unsafe fn run_teams(device: DeviceId, launch: &Launch<'_>) {
    // SAFETY: as for `run`.
    let team = || unsafe { call::kernel(address(launch.kernel), launch) };
    openmp::region(origin(device, launch.kernel), || flang::launch(&launch.grid, team));
}
