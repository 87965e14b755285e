//! Copies within the host's memory, and the ways in which long copies are split.

use std::convert::Infallible;

use lighter_core::strided::{Dim, Strided};

use crate::{cancellation, threads};

/// One core cannot use all of the memory's bandwidth. A thread is worth starting for this much.
const BYTES_PER_THREAD: usize = 4 << 20;
const MOST_THREADS: usize = 8;
/// How much passes through the host at a time between devices that cannot reach each other.
const STAGING_BYTES: usize = 4 << 20;

/// Copies bytes, on several threads if there are many.
///
/// # Safety
/// Both ranges are valid.
#[inline(always)]
pub unsafe fn bytes(from: usize, to: usize, size: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if size < 4 * BYTES_PER_THREAD { serial(from, to, size) } else { parallel(from, to, size) }
    }
}

/// Copies bytes on the calling thread.
///
/// # Safety
/// Both ranges are valid.
#[inline(always)]
pub unsafe fn serial(from: usize, to: usize, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy(from as *const u8, to as *mut u8, size) }
}

#[inline(never)]
unsafe fn parallel(from: usize, to: usize, size: usize) {
    let _deferred = cancellation::defer();
    let threads = if from.abs_diff(to) < size { 1 } else { threads_for(size, BYTES_PER_THREAD) };
    // SAFETY: each part lies in the caller's ranges, and ranges that overlap are one part.
    in_parts(size, threads, |start, size| unsafe { serial(from + start, to + start, size) });
}

/// How many threads should share a copy, if each is to have at least `bytes_per_thread`.
#[inline]
pub fn threads_for(size: usize, bytes_per_thread: usize) -> usize {
    match (size / bytes_per_thread).min(MOST_THREADS) {
        0 | 1 => 1,
        wanted => threads::available().min(wanted),
    }
}

/// Shares `size` bytes, more than zero, among threads. `work` gets each part's offset and size.
pub fn in_parts(size: usize, threads: usize, work: impl Fn(usize, usize) + Sync) {
    let part = size.div_ceil(threads).next_multiple_of(4096);
    threads::in_parallel(size.div_ceil(part), |index| {
        work(index * part, part.min(size - index * part))
    });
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
            rows(from + from_offset, to + to_offset, shape.run, dim);
            Ok::<(), Infallible>(())
        });
    }
}

/// Copies `run` bytes at each step of `dim`.
///
/// # Safety
/// Every run is valid at both ends.
#[inline(always)]
pub unsafe fn rows(from: usize, to: usize, run: usize, dim: Dim) {
    let all = (0..dim.count).map(|row| (from + row * dim.from_pitch, to + row * dim.to_pitch));
    // SAFETY: the caller's promise.
    unsafe {
        // With the size as a constant, a run is one load and one store.
        match run {
            1 => all.for_each(|(from, to)| serial(from, to, 1)),
            2 => all.for_each(|(from, to)| serial(from, to, 2)),
            4 => all.for_each(|(from, to)| serial(from, to, 4)),
            8 => all.for_each(|(from, to)| serial(from, to, 8)),
            16 => all.for_each(|(from, to)| serial(from, to, 16)),
            _ => all.for_each(|(from, to)| serial(from, to, run)),
        }
    }
}

/// Moves `shape` between devices through a buffer on the host. For each piece, `relay` gets the
/// offsets at the source and at the destination, and a buffer of the piece's size.
pub fn through_host<E>(
    shape: &Strided<'_>,
    mut relay: impl FnMut(usize, usize, &mut [u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut buffer = vec![0; shape.run.min(STAGING_BYTES)];
    shape.runs(|source, target| {
        (0..shape.run).step_by(STAGING_BYTES).try_for_each(|done| {
            relay(source + done, target + done, &mut buffer[..STAGING_BYTES.min(shape.run - done)])
        })
    })
}
