//! Hooks that learn which pages the host maps, and make room for those that it places itself.

use std::ffi::{c_int, c_void};

use lighter_tool_api::refusal;

use super::allocators::allocated;
use super::call::with_caller;
use super::span;
use crate::ledger::{self, Allocator};
use crate::shadow::{self, PAGE};

/// `BY` is the [`Allocator`] that calls.
pub fn pager<const BY: u8>(name: &[u8]) -> Option<*const ()> {
    Some(match name {
        b"mmap" | b"mmap64" => mmap::<BY> as _,
        b"munmap" => munmap_from as _,
        b"mremap" => mremap::<BY> as _,
        b"mprotect" => mprotect as _,
        b"madvise" => madvise as _,
        b"shmat" => shmat as _,
        _ => return None,
    })
}

/// The program wishes for these addresses. Returns whether the checker is now out of their way.
fn make_room(at: *const c_void, size: usize) -> bool {
    let wanted = span(at as usize, size);
    let make =
        |ledger: &mut ledger::Ledger| !ledger.is_device(wanted.start) && shadow::make_room(&wanted);
    at.is_null() || ledger::with(make).unwrap_or(true)
}

/// The program must have them, or it would fail or go wrong where unchecked it does not.
fn insist_on(at: *const c_void, size: usize) {
    if !make_room(at, size) {
        refusal::refuse(format_args!(
            "cannot check this program: it maps {size} bytes at the fixed address {at:p}, where the checker keeps its own data"
        ));
    }
}

/// What the runtime maps is not recorded: it makes stacks, and a linked allocator makes heaps.
fn mapped<const BY: u8>(block: *mut c_void, size: usize) -> *mut c_void {
    if BY == Allocator::Runtime as u8 { block } else { allocated::<BY>(block, whole_pages(size)) }
}

fn whole_pages(size: usize) -> usize {
    size.checked_next_multiple_of(PAGE).unwrap_or(size)
}

unsafe extern "C" fn mmap<const BY: u8>(
    at: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    if flags & libc::MAP_FIXED != 0 {
        insist_on(at, size);
        ledger::with(|ledger| ledger.forget(&span(at as usize, size)));
    } else {
        // The system refuses these, or finds other addresses, if they are taken.
        make_room(at, size);
    }
    // SAFETY: these are the program's own arguments for `mmap`.
    let block = unsafe { libc::mmap(at, size, protection, flags, file, offset) };
    // A stack may be a kernel's, and a reservation holds whatever the program makes of it.
    let plain = flags & libc::MAP_STACK == 0 && protection != libc::PROT_NONE;
    if plain { mapped::<BY>(block, size) } else { block }
}

unsafe extern "C" fn mremap<const BY: u8>(
    old: *mut c_void,
    old_size: usize,
    size: usize,
    flags: c_int,
    to: *mut c_void,
) -> *mut c_void {
    if flags & libc::MREMAP_FIXED != 0 {
        insist_on(to, size);
    }
    ledger::with(|ledger| ledger.forget(&span(old as usize, old_size)));
    // SAFETY: these are the program's own arguments for `mremap`.
    let block = unsafe { libc::mremap(old, old_size, size, flags, to) };
    if block != libc::MAP_FAILED {
        ledger::with(|ledger| ledger.host_released(&span(old as usize, old_size), 0));
    }
    mapped::<BY>(block, size)
}

unsafe extern "C" fn shmat(id: c_int, at: *const c_void, flags: c_int) -> *mut c_void {
    make_room(at, PAGE);
    // SAFETY: these are the program's own arguments for `shmat`.
    unsafe { libc::shmat(id, at, flags) }
}

unsafe extern "C" fn mprotect(block: *mut c_void, size: usize, protection: c_int) -> c_int {
    if protection & libc::PROT_READ == 0 {
        ledger::with(|ledger| ledger.forget(&span(block as usize, size)));
    }
    // SAFETY: these are the program's own arguments for `mprotect`.
    unsafe { libc::mprotect(block, size, protection) }
}

/// An allocator drops the contents of pages in this way, and hands them out again as zeros.
unsafe extern "C" fn madvise(block: *mut c_void, size: usize, advice: c_int) -> c_int {
    if matches!(advice, libc::MADV_DONTNEED | libc::MADV_FREE) {
        ledger::with(|ledger| ledger.forget(&span(block as usize, size)));
    }
    // SAFETY: these are the program's own arguments for `madvise`.
    unsafe { libc::madvise(block, size, advice) }
}

with_caller!(munmap_from, munmap);

unsafe extern "C" fn munmap(block: *mut c_void, size: usize, _: usize, pc: usize) -> c_int {
    // A program may clear the addresses that it is about to map.
    insist_on(block, size);
    ledger::with(|ledger| ledger.host_released(&span(block as usize, size), pc));
    // SAFETY: the program gives up these pages.
    unsafe { libc::munmap(block, size) }
}
