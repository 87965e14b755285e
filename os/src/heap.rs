//! The process's heap, with huge pages for lists that have grown large.
//!
//! A table of many mappings is read at random, so with small pages most of its look-ups would miss
//! the TLB as well as the cache, and filling it would take a fault for every forty mappings.

use std::alloc::{GlobalAlloc, Layout, System};

const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;

/// The system's allocator. Only a block that grows gets huge pages: it is densely used.
#[derive(Debug)]
pub struct Heap;

// SAFETY: each call goes to the system's allocator.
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
        // SAFETY: the contract is the same.
        let block = unsafe { System.realloc(block, layout, size) };
        if size >= HUGE_PAGE && !block.is_null() {
            // All of the block's pages, since `malloc` cannot move a mapping that has been split.
            let before = block.addr() % PAGE;
            // SAFETY: this advice changes no contents.
            unsafe {
                libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE)
            };
        }
        block
    }
}
