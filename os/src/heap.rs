//! The process's heap, with huge pages for lists that have grown large.
//!
//! A table of many mappings is read at random, so with small pages most of its look-ups would miss
//! the TLB as well as the cache, and filling it would take a fault for every forty mappings.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;

/// The system's allocator. Only a block that grows gets huge pages: it is densely used.
#[derive(Debug)]
pub struct Heap;

// SAFETY: every block is `malloc`'s, which frees and resizes one whatever alignment it was given.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let huge = Layout::from_size_align(size, layout.align().max(HUGE_PAGE));
        // SAFETY: the old block is valid for its layout, and the new one is larger.
        unsafe {
            let Some(huge) = huge.ok().filter(|_| size >= HUGE_PAGE.max(layout.size())) else {
                return System.realloc(block, layout, size);
            };
            let moved = System.alloc(huge);
            if !moved.is_null() {
                libc::madvise(moved.cast(), size & !(HUGE_PAGE - 1), libc::MADV_HUGEPAGE);
                moved.copy_from_nonoverlapping(block, layout.size());
                System.dealloc(block, layout);
            }
            moved
        }
    }
}
