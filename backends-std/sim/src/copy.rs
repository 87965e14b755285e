//! Copies within the host's memory.

use std::convert::Infallible;

use lighter_core::strided::{Dim, Strided};

/// # Safety
/// Both ranges are valid.
#[inline(always)]
pub unsafe fn bytes(from: usize, to: usize, size: usize) {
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
        unsafe { bytes(from + row * dim.from_pitch, to + row * dim.to_pitch, run) }
    }
}
