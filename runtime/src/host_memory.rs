//! Host memory that a device reaches: pinned, managed, and locked by the program.

use lighter_core::{DeviceAddr, HostAddr, HostRange};
use lighter_device_api::{HostKind, SpecialMemory};
use lighter_tool_api::tool::{Caller, Routine};

use crate::device;
use crate::memory::{self, Place};
use crate::{Failure, library};

/// The special memory of each device that is in use.
fn started() -> impl Iterator<Item = &'static dyn SpecialMemory> {
    device::started().filter_map(|device| device.accelerator().host_memory())
}

/// Frees pinned or managed memory of any device; false if `addr` is anything else.
#[cold]
pub(crate) fn free(addr: HostAddr) -> bool {
    started().any(|memory| memory.free_host(addr))
}

impl Place {
    /// `None` where all memory is alike.
    fn special(self) -> Option<&'static dyn SpecialMemory> {
        match self {
            Self::Host => None,
            Self::Device(device) => device.accelerator().host_memory(),
        }
    }

    /// Allocates `size` bytes, more than zero, that both the host and this place can use. Zero if
    /// there is not enough memory.
    #[inline(always)]
    pub fn allocate_host(
        self,
        kind: HostKind,
        size: usize,
        caller: Caller,
    ) -> Result<usize, Failure> {
        let Some(memory) = self.special() else { return self.allocate(size, caller) };
        memory
            .allocate_host(kind, size)
            .map_or_else(|e| memory::refused(size, e.into()), |at| Ok(at.0))
    }

    /// Frees memory of any kind, on whichever device has it: libomp names the default device of
    /// the moment, which need not be the one that allocated.
    ///
    /// # Safety
    /// `addr` is from one of the allocating routines, and has not been freed.
    #[inline(always)]
    pub unsafe fn free_anywhere(self, addr: usize, caller: Caller) -> Result<(), Failure> {
        let (Self::Device(likely), copy) = (self, DeviceAddr(addr)) else {
            // SAFETY: the caller's promise.
            return unsafe { self.free_elsewhere(addr, caller) };
        };
        let routine = || {
            likely
                .engine
                .allocation_at(copy)
                .map(|_| Routine::Free { device: likely.watched(), addr: copy })
        };
        match memory::perform(
            routine,
            caller,
            #[inline(always)]
            move || Ok(likely.engine.free(copy)?),
        ) {
            // SAFETY: the caller's promise.
            Err(_) => unsafe { self.free_elsewhere(addr, caller) },
            freed => freed,
        }
    }

    /// # Safety
    /// `addr` is from one of the allocating routines, and has not been freed.
    #[cold]
    unsafe fn free_elsewhere(self, addr: usize, caller: Caller) -> Result<(), Failure> {
        if free(HostAddr(addr)) {
            return Ok(());
        }
        let owner = device::started()
            .find(|device| device.engine.allocation_at(DeviceAddr(addr)).is_some());
        // SAFETY: the caller's promise.
        unsafe { owner.map_or(self, Self::Device).free(addr, caller) }
    }

    /// Pins the program's own memory, and returns its address for this place's kernels.
    pub fn lock(self, range: HostRange) -> Result<usize, Failure> {
        Ok(self.special().map_or(Ok(range.begin.0), |memory| memory.pin(range).map(|at| at.0))?)
    }

    /// Undoes a [`lock`](Self::lock): this place's, or failing that another's.
    pub fn unlock(self, addr: HostAddr) -> Result<(), Failure> {
        let unlocked = self.special().into_iter().chain(started()).any(|memory| memory.unpin(addr));
        if unlocked || self.special().is_none() {
            return Ok(());
        }
        Err(Failure::Other(format!("host address {addr} is not locked")))
    }

    /// Whether kernels here can use `range` at the addresses that it has.
    pub fn reaches(self, range: HostRange) -> bool {
        matches!(self, Self::Device(device) if device.capabilities.zero_copy)
            || self
                .special()
                .is_none_or(|memory| memory.reaches(range) || library::snapshot().unified_memory())
    }
}
