//! CUDA's driver API, as far as the CUDA back end calls it. Each function is as NVIDIA's manual
//! describes it, and `cuda.h` has its C types.
//!
//! All work is done before its call returns, so streams and events have nothing to wait for. As on a
//! GPU, the fault of a kernel is reported by later calls.
//!
//! # Safety
//! Each function needs the pointers and handles that the manual asks for.

#![allow(non_snake_case, missing_docs, clippy::missing_safety_doc)]

mod devices;
mod launch;
mod memory;
mod modules;
mod streams;

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::sys::CUresult::{self, *};

pub use self::devices::*;
pub use self::launch::*;
pub use self::memory::*;
pub use self::modules::*;
pub use self::streams::*;
use crate::device::Device;

/// A `CUresult`, which is returned as a number since it may be any.
pub type Status = u32;

type Result<T = ()> = std::result::Result<T, CUresult>;

/// A context is the address of its device.
type Context = Option<&'static Device>;

thread_local!(static CURRENT: Cell<Context> = const { Cell::new(None) });

fn current() -> Result<&'static Device> {
    CURRENT.get().ok_or(CUDA_ERROR_INVALID_CONTEXT)
}

fn status(work: impl FnOnce() -> Result) -> Status {
    work().err().unwrap_or(CUDA_SUCCESS) as Status
}

/// The same for work that a device does not do once a kernel has died on it.
fn unless_dead(device: Result<&Device>, work: impl FnOnce() -> Result) -> Status {
    match device.map(|device| device.fault.load(Relaxed)) {
        Ok(0) => status(work),
        Ok(fault) => fault,
        Err(error) => error as Status,
    }
}

/// Stores the result of a call.
fn give<T>(place: Option<&mut T>, value: Result<T>) -> Status {
    status(|| {
        *place.ok_or(CUDA_ERROR_INVALID_VALUE)? = value?;
        Ok(())
    })
}

fn valid(holds: bool) -> Result {
    holds.then_some(()).ok_or(CUDA_ERROR_INVALID_VALUE)
}

pub extern "C" fn cuGetErrorString(code: Status, text: Option<&mut *const c_char>) -> Status {
    const TEXTS: [(CUresult, &CStr); 17] = [
        (CUDA_SUCCESS, c"no error"),
        (CUDA_ERROR_INVALID_VALUE, c"an argument is invalid"),
        (CUDA_ERROR_OUT_OF_MEMORY, c"out of memory"),
        (CUDA_ERROR_NO_DEVICE, c"there is no device"),
        (CUDA_ERROR_INVALID_DEVICE, c"no device has this number"),
        (CUDA_ERROR_INVALID_IMAGE, c"the image is of no use"),
        (CUDA_ERROR_INVALID_PTX, c"the PTX is damaged"),
        (CUDA_ERROR_INVALID_CONTEXT, c"there is no current context"),
        (CUDA_ERROR_NOT_FOUND, c"there is no such symbol"),
        (CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, c"some of the memory is pinned already"),
        (CUDA_ERROR_ILLEGAL_ADDRESS, c"illegal memory access"),
        (CUDA_ERROR_MISALIGNED_ADDRESS, c"misaligned address"),
        (CUDA_ERROR_HARDWARE_STACK_ERROR, c"stack overflow"),
        (CUDA_ERROR_ILLEGAL_INSTRUCTION, c"illegal instruction"),
        (CUDA_ERROR_INVALID_PC, c"invalid program counter"),
        (CUDA_ERROR_ASSERT, c"an assertion failed"),
        (CUDA_ERROR_LAUNCH_FAILED, c"the kernel died"),
    ];
    let known = TEXTS.iter().find(|(known, _)| *known as Status == code).map(|(_, text)| *text);
    give(text, known.map(CStr::as_ptr).ok_or(CUDA_ERROR_INVALID_VALUE))
}

macro_rules! symbols {
    ($($name:ident)*) => {
        /// The address of the function with this name, as `dlsym` finds it in a real driver.
        pub fn symbol(name: &str) -> Option<*const ()> {
            match name {
                $(stringify!($name) => Some($name as *const ()),)*
                _ => None,
            }
        }
    };
}

symbols! {
    cuGetErrorString cuInit cuDriverGetVersion
    cuDeviceGetCount cuDeviceGet cuDeviceGetName cuDeviceGetUuid_v2 cuDeviceGetAttribute
    cuDeviceTotalMem_v2 cuDeviceCanAccessPeer cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2
    cuCtxSetCurrent cuCtxSetLimit cuCtxEnablePeerAccess
    cuMemAlloc_v2 cuMemAllocManaged cuMemFree_v2 cuMemHostAlloc cuMemFreeHost
    cuMemHostRegister_v2 cuMemHostGetDevicePointer_v2 cuMemHostUnregister cuPointerGetAttributes
    cuMemcpyAsync cuMemcpy2DAsync_v2 cuMemsetD32Async
    cuStreamCreate cuStreamDestroy_v2 cuStreamQuery cuStreamSynchronize
    cuEventCreate cuEventDestroy_v2 cuEventRecord cuEventElapsedTime cuEventSynchronize
    cuModuleLoadDataEx cuModuleUnload cuModuleGetFunction cuModuleGetGlobal_v2
    cuFuncGetAttribute cuFuncSetAttribute cuFuncGetParamInfo cuLaunchKernel
}
