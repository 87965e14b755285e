//! The virtual GPU as a shared library with the exports of `libcuda.so.1`. LLVM's runtime runs on
//! it, and the CUDA double runs its kernels through it.
//!
//! | Variable | Effect |
//! |---|---|
//! | `LIBCUDA_HOST_MEMORY=1` | Kernels may use the host's memory, for `unified_shared_memory` |
//! | `LIBCUDA_LAUNCHES=file` | Each launch adds a line to the file |
//!
//! # Safety
//! Each function needs the pointers and handles that NVIDIA's manual asks for.

#![allow(non_snake_case)]

mod launches;
mod llvm;

use cudarc::driver::sys::CUresult::CUDA_SUCCESS;
use lighter_virtual_gpu::driver::{self, Status};

const SUCCESS: Status = CUDA_SUCCESS as Status;

/// Exports functions of the virtual GPU, whatever their parameters: `name`, or `alias = name`.
macro_rules! forward {
    ($($name:ident)*) => { $crate::forward!($($name = $name)*); };
    ($($alias:ident = $name:ident)*) => {$(
        // SAFETY: a jump leaves the arguments and the return address as the caller put them.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $alias() {
            std::arch::naked_asm!("jmp {}", sym driver::$name)
        }
    )*};
}
use forward;

forward! {
    cuGetErrorString cuDriverGetVersion
    cuDeviceGetCount cuDeviceGet cuDeviceGetName cuDeviceGetUuid_v2 cuDeviceGetAttribute
    cuDeviceTotalMem_v2 cuDeviceCanAccessPeer cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2
    cuCtxSetCurrent cuCtxEnablePeerAccess
    cuMemAlloc_v2 cuMemAllocManaged cuMemFree_v2 cuMemGetInfo_v2 cuMemHostAlloc cuMemFreeHost
    cuMemHostRegister_v2 cuMemHostGetDevicePointer_v2 cuMemHostUnregister cuPointerGetAttributes
    cuMemcpyAsync cuMemcpy2DAsync_v2 cuMemsetD32Async
    cuStreamCreate cuStreamDestroy_v2 cuStreamQuery cuStreamSynchronize
    cuEventCreate cuEventDestroy_v2 cuEventRecord cuEventElapsedTime cuEventSynchronize
    cuModuleLoadDataEx cuModuleUnload cuModuleGetGlobal_v2
    cuFuncGetAttribute cuFuncSetAttribute cuFuncGetParamInfo
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> Status {
    if std::env::var_os("LIBCUDA_HOST_MEMORY").is_some_and(|value| value == "1") {
        let mut count = 0;
        driver::cuDeviceGetCount(Some(&mut count));
        (0..count as usize).for_each(lighter_virtual_gpu::share_host_memory);
    }
    driver::cuInit(flags)
}
