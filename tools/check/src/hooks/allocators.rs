//! Hooks that learn which memory is the host's, and when it goes.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};

use super::span;
use crate::{ledger, shadow};

/// `HOST`: what is allocated is the program's own.
pub fn allocator<const HOST: bool>(name: &[u8]) -> Option<*const ()> {
    Some(match name {
        b"malloc" => malloc::<HOST> as _,
        b"calloc" => calloc::<HOST> as _,
        b"aligned_alloc" | b"memalign" => memalign::<HOST> as _,
        b"posix_memalign" => posix_memalign::<HOST> as _,
        b"valloc" => valloc::<HOST> as _,
        b"pvalloc" => pvalloc::<HOST> as _,
        b"malloc_usable_size" => malloc_usable_size as _,
        b"mmap" | b"mmap64" if HOST => mmap as _,
        b"realloc" => realloc_from::<HOST> as _,
        b"reallocarray" => reallocarray_from::<HOST> as _,
        b"free" => free_from as _,
        b"munmap" => munmap_from as _,
        b"mremap" => mremap as _,
        b"mprotect" => mprotect as _,
        _ => return None,
    })
}

fn allocated<const HOST: bool>(block: *mut c_void, size: usize) -> *mut c_void {
    if !block.is_null() && block != libc::MAP_FAILED && size > 0 {
        ledger::with(|ledger| ledger.host_allocated(span(block as usize, size), HOST));
    }
    block
}

unsafe extern "C" fn malloc<const HOST: bool>(size: usize) -> *mut c_void {
    // SAFETY: any size may be asked for.
    allocated::<HOST>(unsafe { libc::malloc(size) }, size)
}

unsafe extern "C" fn calloc<const HOST: bool>(count: usize, size: usize) -> *mut c_void {
    // SAFETY: any count and size may be asked for.
    allocated::<HOST>(unsafe { libc::calloc(count, size) }, count.wrapping_mul(size))
}

unsafe extern "C" fn memalign<const HOST: bool>(align: usize, size: usize) -> *mut c_void {
    // SAFETY: it checks the alignment itself.
    allocated::<HOST>(unsafe { libc::memalign(align, size) }, size)
}

unsafe extern "C" fn posix_memalign<const HOST: bool>(
    block: *mut *mut c_void,
    align: usize,
    size: usize,
) -> c_int {
    // SAFETY: the program gives a place for the result.
    let error = unsafe { libc::posix_memalign(block, align, size) };
    if error == 0 {
        // SAFETY: it has just been written.
        allocated::<HOST>(unsafe { *block }, size);
    }
    error
}

unsafe extern "C" fn valloc<const HOST: bool>(size: usize) -> *mut c_void {
    // SAFETY: a page is a valid alignment.
    unsafe { memalign::<HOST>(shadow::PAGE, size) }
}

unsafe extern "C" fn pvalloc<const HOST: bool>(size: usize) -> *mut c_void {
    // SAFETY: any size may be asked for.
    unsafe { valloc::<HOST>(size.checked_next_multiple_of(shadow::PAGE).unwrap_or(usize::MAX)) }
}

unsafe extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    // SAFETY: the program gives null or a live block of the heap.
    let size = unsafe { libc::malloc_usable_size(block) };
    if size > 0 {
        ledger::with(|ledger| ledger.host_block_widened(block as usize, size));
    }
    size
}

unsafe extern "C" fn mmap(
    at: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: these are the program's own arguments for `mmap`.
    let block = unsafe { libc::mmap(at, size, protection, flags, file, offset) };
    // A stack may be a kernel's, and a reservation holds whatever the program makes of it.
    let plain = flags & libc::MAP_STACK == 0 && protection != libc::PROT_NONE;
    if plain { allocated::<true>(block, size.next_multiple_of(shadow::PAGE)) } else { block }
}

unsafe extern "C" fn mremap(
    old: *mut c_void,
    old_size: usize,
    size: usize,
    flags: c_int,
    to: usize,
) -> *mut c_void {
    ledger::with(|ledger| ledger.forget(&span(old as usize, old_size)));
    // SAFETY: these are the program's own arguments for `mremap`.
    let block = unsafe { libc::mremap(old, old_size, size, flags, to) };
    if block != libc::MAP_FAILED {
        ledger::with(|ledger| ledger.host_released(&span(old as usize, old_size), 0));
    }
    allocated::<true>(block, size.next_multiple_of(shadow::PAGE))
}

unsafe extern "C" fn mprotect(block: *mut c_void, size: usize, protection: c_int) -> c_int {
    if protection & libc::PROT_READ == 0 {
        ledger::with(|ledger| ledger.forget(&span(block as usize, size)));
    }
    // SAFETY: these are the program's own arguments for `mprotect`.
    unsafe { libc::mprotect(block, size, protection) }
}

/// Declares a hook that calls `$then` with an address in its caller as the fourth argument.
macro_rules! with_caller {
    ($name:ident $(<const $flag:ident>)?, $then:expr) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name $(<const $flag: bool>)? () {
            naked_asm!("mov rcx, [rsp]", "dec rcx", "jmp {}", sym $then)
        }
    };
}

with_caller!(free_from, free);
with_caller!(munmap_from, munmap);
with_caller!(realloc_from<const HOST>, realloc::<HOST>);
with_caller!(reallocarray_from<const HOST>, reallocarray::<HOST>);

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

unsafe extern "C" fn munmap(block: *mut c_void, size: usize, _: usize, pc: usize) -> c_int {
    ledger::with(|ledger| ledger.host_released(&span(block as usize, size), pc));
    // SAFETY: the program gives up these pages.
    unsafe { libc::munmap(block, size) }
}

unsafe extern "C" fn realloc<const HOST: bool>(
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
    allocated::<HOST>(new, size)
}

unsafe extern "C" fn reallocarray<const HOST: bool>(
    old: *mut c_void,
    count: usize,
    size: usize,
    pc: usize,
) -> *mut c_void {
    // SAFETY: `old` is the program's own. No allocator grants the size that an overflow becomes.
    unsafe { realloc::<HOST>(old, count.saturating_mul(size), 0, pc) }
}
