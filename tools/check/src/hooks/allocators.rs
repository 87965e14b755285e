//! Hooks that learn which blocks of the heap are the host's, and when they go.

use std::ffi::{c_int, c_void};

use super::call::with_caller;
use super::span;
use crate::ledger::{self, Allocator};
use crate::shadow;

/// `BY` is the [`Allocator`] that calls.
pub fn allocator<const BY: u8>(name: &[u8]) -> Option<*const ()> {
    Some(match name {
        b"malloc" => malloc::<BY> as _,
        b"calloc" => calloc::<BY> as _,
        b"aligned_alloc" | b"memalign" => memalign::<BY> as _,
        b"posix_memalign" => posix_memalign::<BY> as _,
        b"valloc" => valloc::<BY> as _,
        b"pvalloc" => pvalloc::<BY> as _,
        b"malloc_usable_size" => malloc_usable_size as _,
        b"realloc" => realloc_from::<BY> as _,
        b"reallocarray" => reallocarray_from::<BY> as _,
        b"free" => free_from as _,
        _ => return None,
    })
}

pub fn allocated<const BY: u8>(block: *mut c_void, size: usize) -> *mut c_void {
    if !block.is_null() && block != libc::MAP_FAILED && size > 0 {
        let by = Allocator::ALL[usize::from(BY)];
        ledger::with(|ledger| ledger.host_allocated(span(block as usize, size), by));
    }
    block
}

unsafe extern "C" fn malloc<const BY: u8>(size: usize) -> *mut c_void {
    // SAFETY: any size may be asked for.
    allocated::<BY>(unsafe { libc::malloc(size) }, size)
}

unsafe extern "C" fn calloc<const BY: u8>(count: usize, size: usize) -> *mut c_void {
    // SAFETY: any count and size may be asked for.
    allocated::<BY>(unsafe { libc::calloc(count, size) }, count.wrapping_mul(size))
}

unsafe extern "C" fn memalign<const BY: u8>(align: usize, size: usize) -> *mut c_void {
    // SAFETY: it checks the alignment itself.
    allocated::<BY>(unsafe { libc::memalign(align, size) }, size)
}

unsafe extern "C" fn posix_memalign<const BY: u8>(
    block: *mut *mut c_void,
    align: usize,
    size: usize,
) -> c_int {
    // SAFETY: the program gives a place for the result.
    let error = unsafe { libc::posix_memalign(block, align, size) };
    if error == 0 {
        // SAFETY: it has just been written.
        allocated::<BY>(unsafe { *block }, size);
    }
    error
}

unsafe extern "C" fn valloc<const BY: u8>(size: usize) -> *mut c_void {
    // SAFETY: a page is a valid alignment.
    unsafe { memalign::<BY>(shadow::PAGE, size) }
}

unsafe extern "C" fn pvalloc<const BY: u8>(size: usize) -> *mut c_void {
    // SAFETY: any size may be asked for.
    unsafe { valloc::<BY>(size.checked_next_multiple_of(shadow::PAGE).unwrap_or(usize::MAX)) }
}

unsafe extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    // SAFETY: the program gives null or a live block of the heap.
    let size = unsafe { libc::malloc_usable_size(block) };
    if size > 0 {
        ledger::with(|ledger| ledger.host_block_widened(block as usize, size));
    }
    size
}

with_caller!(free_from, free);
with_caller!(realloc_from<const BY>, realloc::<BY>);
with_caller!(reallocarray_from<const BY>, reallocarray::<BY>);

unsafe extern "C" fn free(block: *mut c_void, _: usize, _: usize, pc: usize) {
    if !block.is_null() {
        ledger::with(|ledger| {
            let whole = ledger.host_block(block as usize);
            ledger.host_released(&whole, pc);
        });
    }
    // SAFETY: the program gives up null or a live block of the heap.
    unsafe { libc::free(block) }
}

unsafe extern "C" fn realloc<const BY: u8>(
    old: *mut c_void,
    size: usize,
    _: usize,
    pc: usize,
) -> *mut c_void {
    // SAFETY: the program gives null or a live block, and this runs once.
    let resize = || unsafe { libc::realloc(old, size) };
    // Under the lock, no other thread can map the old block's successor in between.
    let watched = ledger::with(|ledger| {
        ledger.settle();
        let (before, new) = (ledger.host_block(old as usize), resize());
        let error = std::io::Error::last_os_error();
        if !old.is_null() && (size == 0 || !new.is_null()) {
            let kept = if new == old { size.min(before.len()) } else { 0 };
            ledger.host_released(&(before.start + kept..before.end), pc);
        }
        (new, error)
    });
    let Some((new, error)) = watched else { return resize() };
    if new.is_null() {
        ledger::set_errno(error.raw_os_error().unwrap_or(libc::ENOMEM));
    }
    allocated::<BY>(new, size)
}

unsafe extern "C" fn reallocarray<const BY: u8>(
    old: *mut c_void,
    count: usize,
    size: usize,
    pc: usize,
) -> *mut c_void {
    // SAFETY: `old` is the program's own. No allocator grants the size that an overflow becomes.
    unsafe { realloc::<BY>(old, count.saturating_mul(size), 0, pc) }
}
