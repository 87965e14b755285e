//! The driver's functions and error codes.
//!
//! The types are `cudarc`'s. Its own wrappers are not called, since they panic when a symbol is
//! missing and return an enum that a newer driver's codes do not fit.

use std::ffi::{c_char, c_void};

pub use cudarc::driver::sys::*;
use lighter_core::DeviceError;
use lighter_gpu::{Severity, driver_api};

/// A context, module, function, stream or event. The driver lets any thread use one.
pub type Handle = usize;

driver_api! {
    Api, "libcuda.so.1", cuGetErrorString;
    fn cuInit(flags: u32);
    fn cuDriverGetVersion(version: *mut i32);
    fn cuDeviceGetCount(count: *mut i32);
    fn cuDeviceGet(device: *mut CUdevice, ordinal: i32);
    fn cuDeviceGetName(name: *mut u8, size: i32, device: CUdevice);
    fn cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: CUdevice);
    fn cuDeviceGetAttribute(value: *mut u32, attribute: CUdevice_attribute, device: CUdevice);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    fn cuDeviceCanAccessPeer(can: *mut i32, device: CUdevice, peer: CUdevice);
    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: CUdevice);
    fn cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    fn cuCtxSetCurrent(context: Handle);
    fn cuCtxSetLimit(limit: CUlimit, value: usize);
    fn cuCtxEnablePeerAccess(peer: Handle, flags: u32);
    fn cuMemAlloc_v2(addr: *mut usize, size: usize);
    fn cuMemAllocManaged(addr: *mut usize, size: usize, flags: CUmemAttach_flags);
    fn cuMemFree_v2(addr: usize);
    fn cuMemHostAlloc(addr: *mut usize, size: usize, flags: u32);
    fn cuMemFreeHost(addr: usize);
    fn cuMemHostRegister_v2(addr: usize, size: usize, flags: u32);
    fn cuMemHostGetDevicePointer_v2(device: *mut usize, host: usize, flags: u32);
    fn cuMemHostUnregister(addr: usize);
    fn cuPointerGetAttributes(
        count: u32, attributes: *const CUpointer_attribute, values: *const *mut u64, addr: usize,
    );
    fn cuMemcpyAsync(to: usize, from: usize, size: usize, stream: Handle);
    fn cuMemcpy2DAsync_v2(copy: *const CUDA_MEMCPY2D, stream: Handle);
    fn cuMemsetD32Async(addr: usize, word: u32, count: usize, stream: Handle);
    fn cuStreamCreate(stream: *mut Handle, flags: CUstream_flags);
    fn cuStreamDestroy_v2(stream: Handle);
    fn cuStreamQuery(stream: Handle);
    fn cuStreamSynchronize(stream: Handle);
    fn cuEventCreate(event: *mut Handle, flags: CUevent_flags);
    fn cuEventDestroy_v2(event: Handle);
    fn cuEventRecord(event: Handle, stream: Handle);
    fn cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle);
    fn cuEventSynchronize(event: Handle);
    fn cuModuleLoadDataEx(
        module: *mut Handle, image: *const u8,
        count: u32, options: *mut CUjit_option, values: *mut usize,
    );
    fn cuModuleUnload(module: Handle);
    fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    fn cuModuleGetGlobal_v2(addr: *mut usize, size: *mut usize, module: Handle, name: *const c_char);
    fn cuFuncGetAttribute(value: *mut u32, attribute: CUfunction_attribute, function: Handle);
    fn cuFuncSetAttribute(function: Handle, attribute: CUfunction_attribute, value: u32);
    fn cuLaunchKernel(
        function: Handle, blocks_x: u32, blocks_y: u32, blocks_z: u32,
        threads_x: u32, threads_y: u32, threads_z: u32, shared_bytes: u32,
        stream: Handle, parameters: *mut *mut c_void, extra: *const usize,
    );
}

/// The errors with which the driver reports a kernel that died, in any later call.
const FAULTS: [CUresult; 9] = [
    CUresult::CUDA_ERROR_ILLEGAL_ADDRESS,
    CUresult::CUDA_ERROR_LAUNCH_TIMEOUT,
    CUresult::CUDA_ERROR_ASSERT,
    CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR,
    CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION,
    CUresult::CUDA_ERROR_MISALIGNED_ADDRESS,
    CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE,
    CUresult::CUDA_ERROR_INVALID_PC,
    CUresult::CUDA_ERROR_LAUNCH_FAILED,
];

impl Api {
    fn failure(&self, call: &'static str, code: u32) -> DeviceError {
        if code == CUresult::CUDA_ERROR_DEINITIALIZED as u32 {
            crate::exit::wait();
        }
        let severity = match code {
            _ if code == CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32 => Severity::OutOfMemory,
            _ if FAULTS.iter().any(|&fault| fault as u32 == code) => Severity::Fault,
            _ => Severity::Failure,
        };
        severity.error(call, code, self.text(code))
    }
}
