//! The functions that only LLVM's runtime asks for. It refuses a driver that lacks any of them.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cudarc::driver::sys::CUlimit::CU_LIMIT_STACK_SIZE;
use cudarc::driver::sys::CUresult::CUDA_ERROR_NOT_SUPPORTED;
use lighter_virtual_gpu::driver::{self, Event, Status, Stream};

use crate::{SUCCESS, forward};

// Addresses are unified and work is done before its call returns, so these need no code of their own.
forward! {
    cuDeviceGetUuid = cuDeviceGetUuid_v2
    cuEventDestroy = cuEventDestroy_v2
    cuEventQuery = cuEventSynchronize
    cuMemAllocAsync = cuMemAlloc_v2
    cuMemFreeAsync = cuMemFree_v2
    cuMemcpyHtoDAsync_v2 = cuMemcpyAsync
    cuMemcpyDtoHAsync_v2 = cuMemcpyAsync
    cuMemcpyDtoDAsync_v2 = cuMemcpyAsync
}

macro_rules! unsupported {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> Status {
            eprintln!("the tests' libcuda does not serve {}", stringify!($name));
            CUDA_ERROR_NOT_SUPPORTED as Status
        }
    )*};
}

// No OpenMP program makes it call these.
unsupported! {
    cuCtxGetDevice cuStreamAddCallback cuOccupancyMaxPotentialBlockSize
    cuMemsetD8Async cuMemsetD16Async cuMemsetD2D8Async cuMemsetD2D16Async cuMemsetD2D32Async
}

/// The size of the stack or of the heap: NVIDIA's default, or the last that was set on any device.
fn size_of(limit: u32) -> &'static AtomicUsize {
    static STACK: AtomicUsize = AtomicUsize::new(1024);
    static HEAP: AtomicUsize = AtomicUsize::new(8 << 20);
    if limit == CU_LIMIT_STACK_SIZE as u32 { &STACK } else { &HEAP }
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetLimit(limit: u32, bytes: usize) -> Status {
    size_of(limit).store(bytes, Relaxed);
    driver::cuCtxSetLimit(limit, bytes)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetLimit(bytes: &mut usize, limit: u32) -> Status {
    *bytes = size_of(limit).load(Relaxed);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxGetState(_: i32, flags: &mut u32, is_active: &mut i32) -> Status {
    (*flags, *is_active) = (0, 0);
    SUCCESS
}

/// The flags say how a thread waits, and none ever does.
#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxSetFlags_v2(_device: i32, _flags: u32) -> Status {
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocHost_v2(address: Option<&mut usize>, size: usize) -> Status {
    driver::cuMemHostAlloc(address, size, 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoD_v2(to: usize, from: usize, size: usize) -> Status {
    // SAFETY: the caller vouches for the ends.
    unsafe { driver::cuMemcpyAsync(to, from, size, None) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoH_v2(to: usize, from: usize, size: usize) -> Status {
    // SAFETY: the caller vouches for the ends.
    unsafe { cuMemcpyHtoD_v2(to, from, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyPeerAsync(
    to: usize,
    _to_context: usize,
    from: usize,
    _from_context: usize,
    size: usize,
    stream: Option<&Stream>,
) -> Status {
    // SAFETY: the caller vouches for the ends.
    unsafe { driver::cuMemcpyAsync(to, from, size, stream) }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(_stream: Option<&Stream>, event: &Event, _flags: u32) -> Status {
    driver::cuEventSynchronize(event)
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchHostFunc(
    _stream: Option<&Stream>,
    function: extern "C" fn(*mut c_void),
    data: *mut c_void,
) -> Status {
    function(data);
    SUCCESS
}
