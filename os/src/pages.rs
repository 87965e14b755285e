//! Whether the program's memory may be read and written, found out without a fault.

use std::ptr::null;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const PAGE: usize = 4096;
/// From this size on, asking the system costs less than comparing the bytes might.
static ASKED_BYTES: AtomicUsize = AtomicUsize::new(64 << 10);

/// Has [`needs_copy_back`] compare only read-only memory. A checker such as Valgrind would report
/// a comparison of bytes that were never written, and must see each copy.
pub fn never_compare() {
    ASKED_BYTES.store(0, Relaxed);
}

/// Whether to copy `size` bytes back to the program's memory at `to`.
///
/// `tofrom` is the default for a constant too, and that may lie in read-only memory: in a program's
/// file, or in a mapped one. No kernel has changed it, so there is nothing to copy. Bytes that
/// did change are always copied, since the program may be waiting for the fault to unprotect them.
///
/// # Safety
/// Both ranges can be read.
#[inline(always)]
pub unsafe fn needs_copy_back(from: usize, to: usize, size: usize) -> bool {
    // SAFETY: the caller's promise.
    let differs = || unsafe {
        // Results mostly differ from their first word on, which saves the call.
        let first = |addr: usize| (addr as *const u64).read_unaligned();
        size >= size_of::<u64>() && first(from) != first(to)
            || libc::memcmp(from as *const _, to as *const _, size) != 0
    };
    size >= ASKED_BYTES.load(Relaxed) && !is_read_only(to) || differs()
}

/// Whether a write to the page of `addr` would fault.
#[inline(never)]
pub fn is_read_only(addr: usize) -> bool {
    // SAFETY: the advice changes no byte.
    let advised = unsafe { libc::madvise((addr & !(PAGE - 1)) as _, 1, libc::MADV_POPULATE_WRITE) };
    // The advice is also refused for a device's pages, and before Linux 5.14. With no operand,
    // `FUTEX_WAKE_OP` adds zero to the word, atomically.
    advised != 0 && futex_faults(libc::FUTEX_WAKE_OP, addr, libc::FUTEX_OP_ADD << 28)
}

/// Whether the page of `addr` can be read.
pub fn is_readable(addr: usize) -> bool {
    !futex_faults(libc::FUTEX_CMP_REQUEUE, addr, 0)
}

/// Whether a futex operation that touches the word around `addr`, for no waiters, finds a fault.
fn futex_faults(operation: i32, addr: usize, argument: i32) -> bool {
    let (operation, word) = (operation | libc::FUTEX_PRIVATE_FLAG, addr & !3);
    // SAFETY: the system checks the address, and neither operation changes the word.
    let result =
        unsafe { libc::syscall(libc::SYS_futex, word, operation, 0, null::<u8>(), word, argument) };
    result < 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_variables_and_null_are_told_apart() {
        static CONSTANT: [u32; 2] = [1, 2];
        let variable = std::hint::black_box([3u32; 2]);
        let addresses = [(&raw const CONSTANT).addr(), (&raw const variable).addr(), 0];
        assert_eq!(addresses.map(is_read_only), [true, false, true]);
        assert_eq!(addresses.map(is_readable), [true, true, false]);
        assert!(!futex_faults(libc::FUTEX_WAKE_OP, addresses[1], libc::FUTEX_OP_ADD << 28));
        assert_eq!(std::hint::black_box(&variable), &[3; 2]);
    }
}
