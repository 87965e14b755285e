//! Allocations and copies.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::sys::CUresult::*;
use cudarc::driver::sys::{CUDA_MEMCPY2D, CUmemorytype, CUpointer_attribute};

use super::streams::{Stream, device_of};
use super::{Result, Status, current, give, status, unless_dead, valid};
use crate::memory::{Allocation, Budget, Kind};

const ALIGNMENT: usize = 256;

fn allocate(kind: Kind, size: usize, budget: Option<&'static Budget>) -> Result<usize> {
    valid(size > 0)?;
    let new = Allocation::new(kind, size, ALIGNMENT, budget);
    new.map(|new| new.range.start).ok_or(CUDA_ERROR_OUT_OF_MEMORY)
}

fn free(address: usize, kind: &Kind) -> Status {
    status(|| {
        Allocation::free(address, kind).map(|freed| freed.unlist()).ok_or(CUDA_ERROR_INVALID_VALUE)
    })
}

fn span(start: usize, size: usize) -> Result<Range<usize>> {
    Ok(start..start.checked_add(size).ok_or(CUDA_ERROR_INVALID_VALUE)?)
}

fn allocation_at(address: usize) -> Result<Range<usize>> {
    let found = Allocation::touching(&span(address, 1)?);
    found.map(|found| found.range.clone()).ok_or(CUDA_ERROR_INVALID_VALUE)
}

/// Bytes that start in an allocation must end in it. Any others are the host's.
fn fits(start: usize, size: usize) -> Result {
    let end = span(start, size)?.end;
    valid(start != 0 && allocation_at(start).ok().is_none_or(|allocation| end <= allocation.end))
}

pub extern "C" fn cuMemAlloc_v2(address: Option<&mut usize>, size: usize) -> Status {
    give(address, current().and_then(|device| allocate(Kind::Device, size, Some(&device.memory))))
}

pub extern "C" fn cuMemAllocManaged(
    address: Option<&mut usize>,
    size: usize,
    _flags: u32,
) -> Status {
    give(address, allocate(Kind::Device, size, None))
}

pub extern "C" fn cuMemFree_v2(address: usize) -> Status {
    free(address, &Kind::Device)
}

pub extern "C" fn cuMemGetInfo_v2(free: &mut usize, total: &mut usize) -> Status {
    status(|| {
        let memory = &current()?.memory;
        *total = memory.limit.load(Relaxed);
        *free = total.saturating_sub(memory.used.load(Relaxed));
        Ok(())
    })
}

pub extern "C" fn cuMemHostAlloc(address: Option<&mut usize>, size: usize, _flags: u32) -> Status {
    give(address, allocate(Kind::Pinned, size, None))
}

pub extern "C" fn cuMemFreeHost(address: usize) -> Status {
    free(address, &Kind::Pinned)
}

pub unsafe extern "C" fn cuMemHostRegister_v2(address: usize, size: usize, _flags: u32) -> Status {
    status(|| {
        valid(address != 0 && size > 0)?;
        let is_new = Allocation::register(span(address, size)?);
        is_new.then_some(()).ok_or(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
    })
}

pub extern "C" fn cuMemHostGetDevicePointer_v2(
    address: Option<&mut usize>,
    host: usize,
    _flags: u32,
) -> Status {
    give(address, allocation_at(host).map(|_| host))
}

pub extern "C" fn cuMemHostUnregister(address: usize) -> Status {
    free(address, &Kind::Registered)
}

/// Only for the number of the buffer, which is zero for pageable memory.
pub extern "C" fn cuPointerGetAttributes(
    count: u32,
    attribute: &u32,
    value: &mut Option<&mut u64>,
    address: usize,
) -> Status {
    let is_id = *attribute == CUpointer_attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID as u32;
    let id = allocation_at(address).map_or(0, |found| found.start as u64);
    give(value.as_deref_mut(), valid(count == 1 && is_id).map(|()| id))
}

/// # Safety
/// Each end is in an allocation, or else valid memory of the host's.
unsafe fn copy_rows(to: [usize; 2], from: [usize; 2], width: usize, height: usize) -> Result {
    if width == 0 || height == 0 {
        return Ok(());
    }
    for [start, pitch] in [to, from] {
        fits(start, pitch.saturating_mul(height - 1).saturating_add(width))?;
    }
    for row in 0..height {
        let [to, from] = [to, from].map(|[start, pitch]| (start + row * pitch) as *mut u8);
        // SAFETY: the caller vouches for the ends, and they fit their allocations.
        unsafe { to.copy_from(from, width) };
    }
    Ok(())
}

pub unsafe extern "C" fn cuMemcpyAsync(
    to: usize,
    from: usize,
    size: usize,
    stream: Option<&Stream>,
) -> Status {
    // SAFETY: the caller vouches for the ends.
    unless_dead(device_of(stream), || unsafe { copy_rows([to, 0], [from, 0], size, 1) })
}

/// Only for unified addresses, with no offset.
pub unsafe extern "C" fn cuMemcpy2DAsync_v2(
    copy: &CUDA_MEMCPY2D,
    stream: Option<&Stream>,
) -> Status {
    unless_dead(device_of(stream), || {
        valid(
            [copy.srcMemoryType, copy.dstMemoryType] == [CUmemorytype::CU_MEMORYTYPE_UNIFIED; 2],
        )?;
        valid([copy.srcXInBytes, copy.srcY, copy.dstXInBytes, copy.dstY] == [0; 4])?;
        let (to, from) =
            ([copy.dstDevice as usize, copy.dstPitch], [copy.srcDevice as usize, copy.srcPitch]);
        // SAFETY: the caller vouches for the ends.
        unsafe { copy_rows(to, from, copy.WidthInBytes, copy.Height) }
    })
}

pub unsafe extern "C" fn cuMemsetD32Async(
    address: usize,
    word: u32,
    count: usize,
    stream: Option<&Stream>,
) -> Status {
    unless_dead(device_of(stream), || {
        valid(address.is_multiple_of(4)).and(fits(address, count.saturating_mul(4)))?;
        // SAFETY: the caller vouches for the words, and they are aligned.
        unsafe { std::slice::from_raw_parts_mut(address as *mut u32, count) }.fill(word);
        Ok(())
    })
}
