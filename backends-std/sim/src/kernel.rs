//! A kernel's identity in a launch, which says what must happen around the call.

use lighter_core::device::{KernelId, Launch};
use lighter_os::cancellation;
use lighter_os::lock::is_single_threaded;

use crate::openmp::{self, DeviceId, Imports, Origin, flang, handoff};
use crate::{call, tools};

/// No address has the bits from here up. They hold the image's imports, and above those the kind.
const IMPORTS_SHIFT: u32 = 56;
const KIND_SHIFT: u32 = 62;

#[derive(Clone, Copy)]
pub enum Kind {
    /// It reaches neither OpenMP nor a cancellation point.
    SelfContained,
    /// Its image calls no OpenMP routine.
    Plain,
    /// It is a whole region, as clang's are.
    Region,
    /// It is one team's part of a region, as flang's are.
    Team,
}

/// Says that the kernel is a region, and that its image needs nothing but a team.
const ORDINARY: usize = 1 << (KIND_SHIFT - 1);

pub fn identify(address: usize, kind: Kind, imports: Imports) -> KernelId {
    let is_ordinary =
        matches!(kind, Kind::Region) && imports - Imports::UNSEEN == Imports::REPLACED;
    let bits = (kind as usize) << KIND_SHIFT | usize::from(imports.bits()) << IMPORTS_SHIFT;
    KernelId(address | bits | if is_ordinary { ORDINARY } else { 0 })
}

#[inline(always)]
fn is(kernel: KernelId, kind: Kind) -> bool {
    kernel.0 >> KIND_SHIFT == kind as usize
}

#[inline(always)]
fn imports(kernel: KernelId) -> Imports {
    Imports::from_bits_truncate((kernel.0 >> IMPORTS_SHIFT) as u8)
}

#[inline(always)]
fn address(kernel: KernelId) -> usize {
    kernel.0 & ((1 << IMPORTS_SHIFT) - 1)
}

/// # Safety
/// The kernel is loaded, and takes the launch's arguments.
#[inline(always)]
pub unsafe fn run(device: DeviceId, launch: &Launch<'_>) {
    // SAFETY: the caller's promise.
    unsafe {
        if is(launch.kernel, Kind::SelfContained) {
            call::kernel(address(launch.kernel), launch);
        } else if is_single_threaded() {
            run_by_kind(device, launch, || false);
        } else {
            cancellation::deferring(|| run_by_kind(device, launch, handoff::on_helper));
        }
    }
}

#[inline(always)]
unsafe fn run_by_kind(device: DeviceId, launch: &Launch<'_>, on_helper: impl FnOnce() -> bool) {
    let kernel = launch.kernel;
    let origin = Origin::new(device, imports(kernel));
    // SAFETY: as for `run`.
    unsafe {
        if is(kernel, Kind::Plain) {
            call::kernel(address(kernel), launch);
        } else if kernel.0 & ORDINARY != 0 && !on_helper() {
            openmp::region(origin, || call::kernel(address(kernel), launch));
        } else {
            run_any(origin, launch);
        }
    }
}

#[inline(never)]
unsafe fn run_any(origin: Origin, launch: &Launch<'_>) {
    let kernel = launch.kernel;
    // SAFETY: as for `run`.
    let call = || unsafe { call::kernel(address(kernel), launch) };
    let teams = || if is(kernel, Kind::Team) { flang::launch(&launch.grid, call) } else { call() };
    let work = || openmp::with_libraries(teams);
    let is_elsewhere = handoff::on_helper()
        || origin.imports.contains(Imports::TASK_QUERIES) && handoff::in_task_of_serial_team();
    // A sanitized image always comes here, since it imports the sanitizer's functions.
    tools::in_order(|| {
        if is_elsewhere { handoff::region(origin, work) } else { openmp::region(origin, work) }
    })
}
