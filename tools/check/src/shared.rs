//! Pinned and managed memory: the host's memory that kernels may rightly use.

use lighter_core::{DeviceAddr, DeviceError, HostAddr, HostRange};
use lighter_device_api::{HostKind, SpecialMemory};

use crate::ledger;

/// How a range came to be shared.
pub enum Sharing {
    Allocated,
    /// The program's own memory, with a count of pins.
    Pinned(usize),
}

impl Sharing {
    pub fn is_pinned(&self) -> bool {
        matches!(self, Self::Pinned(_))
    }
}

/// All checked devices share the memory.
pub struct Shared {
    /// Whether the device answers as a GPU does, which reaches no other memory of the host's.
    pub is_gpu: bool,
}

impl SpecialMemory for Shared {
    fn allocate_host(&self, _: HostKind, size: usize) -> Result<HostAddr, DeviceError> {
        // SAFETY: any size may be asked for.
        let addr = unsafe { libc::malloc(size) } as usize;
        if addr == 0 {
            return Err(DeviceError::OutOfMemory);
        }
        ledger::with(|ledger| ledger.shared.insert(addr..addr + size, Sharing::Allocated));
        Ok(HostAddr(addr))
    }

    fn free_host(&self, HostAddr(addr): HostAddr) -> bool {
        let taken = ledger::with(|ledger| match ledger.shared.at(addr)? {
            (span, Sharing::Allocated) if span.start == addr => {
                ledger.host_released(&span, 0);
                ledger.shared.take(&span)
            }
            _ => None,
        });
        // SAFETY: `allocate_host` returned it, and it was not freed yet.
        taken.flatten().inspect(|_| unsafe { libc::free(addr as *mut _) }).is_some()
    }

    fn pin(&self, range: HostRange) -> Result<DeviceAddr, DeviceError> {
        let span = range.begin.0..range.end.0;
        let pinned = ledger::with(|ledger| {
            let whole =
                ledger.shared.at(span.start).is_some_and(|(known, _)| span.end <= known.end);
            if !whole && ledger.shared.overlapping(&span).next().is_some() {
                return Err(DeviceError::Unsupported("part of this memory is pinned already"));
            }
            match ledger.shared.at_mut(span.start) {
                Some(Sharing::Pinned(pins)) => *pins += 1,
                Some(Sharing::Allocated) => {}
                None => ledger.shared.insert(span, Sharing::Pinned(1)),
            }
            Ok(())
        });
        pinned.transpose().map(|_| DeviceAddr(range.begin.0))
    }

    fn unpin(&self, HostAddr(addr): HostAddr) -> bool {
        let found = ledger::with(|ledger| {
            match ledger.shared.at_mut(addr)? {
                Sharing::Allocated => {}
                Sharing::Pinned(pins @ 2..) => *pins -= 1,
                Sharing::Pinned(_) => _ = ledger.shared.take(&(addr..addr + 1)),
            }
            Some(())
        });
        found.flatten().is_some()
    }

    /// The simulator says yes to any memory, and a program that has asked may act on the answer.
    fn reaches(&self, range: HostRange) -> bool {
        if self.is_gpu {
            let (start, end) = (range.begin.0, range.end.0);
            let reached = ledger::with(|ledger| {
                ledger.is_device(start)
                    || ledger.shared.at(start).is_some_and(|(all, _)| end <= all.end)
            });
            return reached.unwrap_or(false);
        }
        ledger::with(|ledger| ledger.found_accessible(range.begin.0..range.end.0));
        true
    }
}
