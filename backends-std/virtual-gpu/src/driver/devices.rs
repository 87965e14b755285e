//! Devices and their contexts.

use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::CUlimit::*;
use cudarc::driver::sys::CUresult::*;

use super::{CURRENT, Context, Result, Status, current, give, status, valid};
use crate::device::*;
use crate::machine::LANES;

const NAME: &[u8] = b"lighter virtual GPU";
const DRIVER_VERSION: i32 = 13_000;
/// In kilohertz.
const CLOCK_RATE: u32 = 1_000_000;

fn device(ordinal: i32) -> Result<&'static Device> {
    DEVICES.get(ordinal as usize).ok_or(CUDA_ERROR_INVALID_DEVICE)
}

pub extern "C" fn cuInit(flags: u32) -> Status {
    status(|| valid(flags == 0).and(device(0).map(drop).or(Err(CUDA_ERROR_NO_DEVICE))))
}

pub extern "C" fn cuDriverGetVersion(version: Option<&mut i32>) -> Status {
    give(version, Ok(DRIVER_VERSION))
}

pub extern "C" fn cuDeviceGetCount(count: Option<&mut i32>) -> Status {
    give(count, Ok(DEVICES.len() as i32))
}

pub extern "C" fn cuDeviceGet(handle: Option<&mut i32>, ordinal: i32) -> Status {
    give(handle, device(ordinal).map(|_| ordinal))
}

pub unsafe extern "C" fn cuDeviceGetName(name: *mut u8, size: i32, ordinal: i32) -> Status {
    status(|| {
        // SAFETY: the buffer has that size.
        device(ordinal).map(|_| unsafe { super::modules::put_text(name, size as usize, NAME) })
    })
}

pub extern "C" fn cuDeviceGetUuid_v2(uuid: Option<&mut [u8; 16]>, ordinal: i32) -> Status {
    let mut bytes = *b"lighter-virtual\0";
    bytes[15] = ordinal as u8;
    give(uuid, device(ordinal).map(|_| bytes))
}

pub extern "C" fn cuDeviceGetAttribute(
    value: Option<&mut u32>,
    attribute: u32,
    ordinal: i32,
) -> Status {
    let known = [
        (CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9),
        (CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0),
        (CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, MAX_BLOCK[0]),
        (CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, MAX_BLOCK[1]),
        (CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, MAX_BLOCK[2]),
        (CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, MAX_GRID[0]),
        (CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, MAX_GRID[1]),
        (CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, MAX_GRID[2]),
        (CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, MAX_THREADS),
        (CU_DEVICE_ATTRIBUTE_WARP_SIZE, LANES as u32),
        (CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, MULTIPROCESSORS),
        (CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2 * MAX_THREADS),
        (CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, SHARED_BYTES as u32),
        (CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, MAX_SHARED_BYTES as u32),
        (CU_DEVICE_ATTRIBUTE_CLOCK_RATE, CLOCK_RATE),
        (CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, CLOCK_RATE),
        (CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 0),
        (CU_DEVICE_ATTRIBUTE_MAX_PITCH, i32::MAX as u32),
        (CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 0),
    ];
    let found = known.into_iter().find(|&(known, _)| known as u32 == attribute);
    give(value, device(ordinal).and(found.map(|(_, value)| value).ok_or(CUDA_ERROR_INVALID_VALUE)))
}

pub extern "C" fn cuDeviceTotalMem_v2(bytes: Option<&mut usize>, ordinal: i32) -> Status {
    give(bytes, device(ordinal).map(|device| device.memory.limit.load(Relaxed)))
}

/// All devices reach each other's memory from the start.
pub extern "C" fn cuDeviceCanAccessPeer(can: Option<&mut i32>, ordinal: i32, peer: i32) -> Status {
    give(can, device(ordinal).and(device(peer)).map(|_| 1))
}

pub extern "C" fn cuCtxEnablePeerAccess(peer: Context, flags: u32) -> Status {
    status(|| valid(peer.is_some() && flags == 0))
}

pub extern "C" fn cuDevicePrimaryCtxRetain(context: Option<&mut Context>, ordinal: i32) -> Status {
    give(context, device(ordinal).map(Some))
}

pub extern "C" fn cuDevicePrimaryCtxRelease_v2(ordinal: i32) -> Status {
    status(|| device(ordinal).map(drop))
}

pub extern "C" fn cuCtxSetCurrent(context: Context) -> Status {
    CURRENT.set(context);
    CUDA_SUCCESS as Status
}

pub extern "C" fn cuCtxSetLimit(limit: u32, bytes: usize) -> Status {
    status(|| {
        let device = current()?;
        if limit == CU_LIMIT_STACK_SIZE as u32 {
            valid(bytes <= MAX_LOCAL_BYTES).map(|()| device.stack_bytes.store(bytes, Relaxed))
        } else {
            valid(limit == CU_LIMIT_MALLOC_HEAP_SIZE as u32)
                .map(|()| device.heap.limit.store(bytes, Relaxed))
        }
    })
}
