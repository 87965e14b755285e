//! One device's memory: the host's heap, up to a capacity.

use std::alloc::{self, Layout};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lighter_core::DeviceAddr;
use lighter_os::debug;

const HUGE_PAGE: usize = 2 << 20;

pub struct Memory {
    capacity: usize,
    used: AtomicUsize,
}

impl Memory {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, used: AtomicUsize::new(0) }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn allocate(&self, layout: Layout) -> Option<DeviceAddr> {
        let size = layout.size();
        let within = |used: usize| used.checked_add(size).filter(|&used| used <= self.capacity);
        self.used.fetch_update(Relaxed, Relaxed, within).ok()?;
        // SAFETY: a device is never asked for zero bytes.
        let addr = unsafe { alloc::alloc(layout) } as usize;
        if addr == 0 {
            self.used.fetch_sub(size, Relaxed);
            return None;
        }
        prefer_huge_pages(addr, size);
        debug!(Sim, Alloc, 2, "Allocated {size} bytes at {}", DeviceAddr(addr));
        Some(DeviceAddr(addr))
    }

    /// # Safety
    /// `allocate` returned `addr` for `layout`, and nothing uses it any more.
    pub unsafe fn free(&self, addr: DeviceAddr, layout: Layout) {
        debug!(Sim, Alloc, 2, "Freed {} bytes at {addr}", layout.size());
        // SAFETY: the caller's promise.
        unsafe { alloc::dealloc(addr.0 as *mut u8, layout) };
        self.used.fetch_sub(layout.size(), Relaxed);
    }
}

/// Page faults are most of the cost of the first copy into a large block.
fn prefer_huge_pages(addr: usize, size: usize) {
    if size >= 2 * HUGE_PAGE {
        let start = addr.next_multiple_of(HUGE_PAGE);
        let length = (addr + size - start) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies in the block, and the advice changes no byte of it.
        unsafe { libc::madvise(start as *mut _, length, libc::MADV_HUGEPAGE) };
    }
}
