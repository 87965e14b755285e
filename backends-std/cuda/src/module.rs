//! Cubins and PTX on a device.

use std::ffi::CStr;

use lighter_core::{DeviceAddr, DeviceRange};
use lighter_gpu::library::{output, text, tolerate, unless};
use lighter_gpu::{Code, Function, Mutex, Result};
use lighter_host::Error;
use lighter_host::log::Component;
use lighter_image::Image;

use crate::api::CUfunction_attribute::*;
use crate::api::{Api, CUjit_option, CUresult, Handle};

const NOT_FOUND: u32 = CUresult::CUDA_ERROR_NOT_FOUND as u32;
const LOG_BYTES: usize = 2048;

pub struct Module {
    api: &'static Api,
    handle: Handle,
    /// With lazy loading, the driver may read the image at a kernel's first use.
    _image: Vec<u8>,
}

impl Module {
    pub fn load(api: &'static Api, image: &Image<'_>) -> Result<Self, Error> {
        // PTX must end in a zero.
        let bytes = [image.bytes(), &[0]].concat();
        let mut log = [0; LOG_BYTES];
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values = [log.as_mut_ptr().expose_provenance(), log.len()];
        // SAFETY: the image is whole, and each option has its value.
        let loaded = output(|module| unsafe {
            api.cuModuleLoadDataEx(
                module,
                bytes.as_ptr(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        });
        match (loaded, text(&log)) {
            (Ok(handle), _) => Ok(Self { api, handle, _image: bytes }),
            (Err(error), log) if log.is_empty() => Err(error.into()),
            (Err(error), log) => Err(Error::Other(format!("{error}: {log}"))),
        }
    }
}

impl Code<Kernel> for Module {
    fn function(&self, name: &CStr) -> Result<Option<Kernel>> {
        let api = self.api;
        // SAFETY: the module is loaded, and the result has a place.
        let found =
            output(|out| unsafe { api.cuModuleGetFunction(out, self.handle, name.as_ptr()) });
        let Some(handle) = unless(NOT_FOUND, found)? else { return Ok(None) };
        // SAFETY: likewise.
        let get = |what| output(|value| unsafe { api.cuFuncGetAttribute(value, what, handle) });
        Ok(Some(Kernel {
            handle,
            max_threads: get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            shared_limit: Mutex::new(get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?),
        }))
    }

    fn global(&self, name: &CStr) -> Result<Option<DeviceRange>> {
        let mut size = 0;
        // SAFETY: the module is loaded, and the results have a place.
        let found = output(|addr| unsafe {
            self.api.cuModuleGetGlobal_v2(addr, &raw mut size, self.handle, name.as_ptr())
        });
        Ok(unless(NOT_FOUND, found)?.map(|addr| DeviceAddr(addr).range(size)))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: none of its kernels is running.
        tolerate(Component::Cuda, unsafe { self.api.cuModuleUnload(self.handle) });
    }
}

pub struct Kernel {
    pub handle: Handle,
    max_threads: u32,
    /// The most dynamic shared memory that the driver now allows it.
    shared_limit: Mutex<u32>,
}

impl Kernel {
    /// A kernel gets more than 48 KiB of shared memory only if it asks first.
    pub fn allow_shared(&self, api: &Api, bytes: u32) -> Result {
        let mut limit = self.shared_limit.lock();
        if bytes > *limit {
            let attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: its module is loaded.
            unsafe { api.cuFuncSetAttribute(self.handle, attribute, bytes) }?;
            *limit = bytes;
        }
        Ok(())
    }
}

impl Function for Kernel {
    fn max_threads(&self) -> u32 {
        self.max_threads
    }
}
