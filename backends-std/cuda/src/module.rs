//! Cubins and PTX on a device.

use std::ffi::CStr;
use std::sync::OnceLock;

use lighter_core::{DeviceAddr, DeviceError, DeviceRange};
use lighter_device_api::Error;
use lighter_gpu::library::{function, output, text, tolerate, unless};
use lighter_gpu::{Code, Function, Mutex, Result};
use lighter_image::Image;
use lighter_os::log::Component;

use crate::api::CUfunction_attribute::*;
use crate::api::{Api, CUjit_option, CUresult, Handle};

const NOT_FOUND: u32 = CUresult::CUDA_ERROR_NOT_FOUND as u32;
const NO_SUCH_PARAMETER: u32 = CUresult::CUDA_ERROR_INVALID_VALUE as u32;
const LOG_BYTES: usize = 2048;

pub struct Module {
    api: &'static Api,
    handle: Handle,
    /// Whether its kernels may call the driver's `printf`.
    prints: bool,
    /// With lazy loading, the driver may read the image at a kernel's first use.
    _image: Vec<u8>,
}

impl Module {
    pub fn load(api: &'static Api, image: &Image<'_>) -> Result<Self, Error> {
        // PTX must end in a zero.
        let bytes = [image.bytes(), &[0]].concat();
        let prints = memchr::memmem::find(&bytes, b"vprintf").is_some();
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
            (Ok(handle), _) => Ok(Self { api, handle, prints, _image: bytes }),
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
        // SAFETY: the function's module is loaded, and the result has a place.
        let get = |what| output(|value| unsafe { api.cuFuncGetAttribute(value, what, handle) });
        let spare_shared_bytes = get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?;
        Ok(Some(Kernel {
            handle,
            prints: self.prints,
            max_threads: get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            spare_shared_bytes,
            shared_limit: Mutex::new(spare_shared_bytes),
            parameter_bytes: OnceLock::new(),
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
    pub prints: bool,
    max_threads: u32,
    /// The most dynamic shared memory that the driver allowed it at first, and allows it now.
    spare_shared_bytes: u32,
    shared_limit: Mutex<u32>,
    parameter_bytes: OnceLock<Option<usize>>,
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

    /// The size to state for a parameter block of `given` bytes. The driver refuses one that runs
    /// past the last parameter, as the tail padding of a C struct does.
    pub fn block_size(&self, api: &Api, given: usize) -> Result<usize> {
        match *self.parameter_bytes.get_or_init(|| self.end_of_parameters(api)) {
            Some(exact) if exact > given => {
                Err(DeviceError::Unsupported("the kernel takes more bytes of arguments"))
            }
            exact => Ok(exact.unwrap_or(given)),
        }
    }

    /// `None` if the driver does not say, as none did before CUDA 12.4.
    fn end_of_parameters(&self, api: &Api) -> Option<usize> {
        type Query = unsafe extern "C" fn(Handle, usize, &mut usize, &mut usize) -> u32;
        // SAFETY: the type is that of the function in the driver's header.
        let query: Query = unsafe { function(api.library, "cuFuncGetParamInfo") }.ok()?;
        let (mut index, mut end, mut offset, mut size) = (0, 0, 0, 0);
        loop {
            // SAFETY: its module is loaded.
            match unsafe { query(self.handle, index, &mut offset, &mut size) } {
                0 => (index, end) = (index + 1, offset + size),
                status => return (status == NO_SUCH_PARAMETER).then_some(end),
            }
        }
    }
}

impl Function for Kernel {
    fn max_threads(&self) -> u32 {
        self.max_threads
    }

    fn spare_shared_bytes(&self) -> u32 {
        self.spare_shared_bytes
    }
}
