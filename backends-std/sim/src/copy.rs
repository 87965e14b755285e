//! Copies within the host's memory.

use std::convert::Infallible;
use std::thread;

use lighter_core::strided::{Dim, Strided};
use lighter_os::threads;

/// One core cannot use all of the memory's bandwidth. A thread is worth starting for this much.
const BYTES_PER_THREAD: usize = 4 << 20;
const MOST_THREADS: usize = 8;

/// # Safety
/// Both ranges are valid.
#[inline(always)]
pub unsafe fn bytes(from: usize, to: usize, size: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if size < 4 * BYTES_PER_THREAD {
            piece(from, to, size)
        } else {
            in_parallel(from, to, size)
        }
    }
}

#[inline(never)]
unsafe fn in_parallel(from: usize, to: usize, size: usize) {
    // Counting the cores reads files.
    let _deferred = lighter_os::cancellation::defer();
    let cores = if from.abs_diff(to) < size {
        1
    } else {
        thread::available_parallelism().map_or(1, usize::from)
    };
    let share =
        size.div_ceil(cores.min(size / BYTES_PER_THREAD).min(MOST_THREADS)).next_multiple_of(4096);
    threads::in_parallel(size.div_ceil(share), |index| {
        let start = index * share;
        // SAFETY: as for `bytes`; each share is taken once.
        unsafe { piece(from + start, to + start, share.min(size - start)) };
    });
}

#[inline(always)]
unsafe fn piece(from: usize, to: usize, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy(from as *const u8, to as *mut u8, size) }
}

/// Copies the runs of `shape` from one address in this process to another.
///
/// # Safety
/// Every run is valid at both ends.
pub unsafe fn strided(from: usize, to: usize, shape: &Strided<'_>) {
    // SAFETY: the caller's promise.
    unsafe {
        if shape.dims.is_empty() {
            return bytes(from, to, shape.run);
        }
        let Ok(()) = shape.planes(|from_offset, to_offset, dim| {
            let (from, to) = (from + from_offset, to + to_offset);
            // With the size as a constant, a run is one load and one store.
            match shape.run {
                1 => rows(from, to, 1, dim),
                2 => rows(from, to, 2, dim),
                4 => rows(from, to, 4, dim),
                8 => rows(from, to, 8, dim),
                16 => rows(from, to, 16, dim),
                run => rows(from, to, run, dim),
            }
            Ok::<(), Infallible>(())
        });
    }
}

#[inline(always)]
unsafe fn rows(from: usize, to: usize, run: usize, dim: Dim) {
    for row in 0..dim.count {
        // SAFETY: as for `strided`.
        unsafe { piece(from + row * dim.from_pitch, to + row * dim.to_pitch, run) }
    }
}
