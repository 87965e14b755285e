//! The back end for NVIDIA GPUs, on `libcuda.so.1` or on the virtual GPU.

mod api;
mod device;
mod module;
mod pins;
mod properties;
mod stream;

use lighter_device_api::{Backend, Devices, Error};
use lighter_gpu::exit;
use lighter_gpu::library::output;
use lighter_image::Target;
use lighter_os::log::Component;

use crate::api::Api;
use crate::device::Cuda;

/// NVIDIA GPUs. The driver applies `CUDA_VISIBLE_DEVICES`.
pub const BACKEND: Backend = Backend {
    component: Component::Cuda,
    handles: |target| matches!(target, Target::Cubin(_) | Target::Ptx(_)),
    discover: || discover(Api::open()?, false),
};

/// The virtual GPU, which stands where the driver would.
pub const VIRTUAL_GPU: Backend = Backend {
    component: Component::VirtualGpu,
    discover: || discover(Api::bind(&virtual_function)?, true),
    ..BACKEND
};

fn virtual_function(name: &str) -> Result<*const (), Error> {
    let missing = || Error::Other(format!("the virtual GPU has no {name}"));
    lighter_virtual_gpu::driver::symbol(name).ok_or_else(missing)
}

fn discover(api: &'static Api, is_virtual: bool) -> Result<Devices, Error> {
    // SAFETY: the calls get a valid flag and a place for their result.
    let count =
        unsafe { api.cuInit(0).and_then(|()| output(|count| api.cuDeviceGetCount(count))) }?;
    exit::watch();
    let all = (0..count).map(|ordinal| Cuda::new(api, ordinal, is_virtual));
    Ok(lighter_gpu::devices(all.collect::<Result<_, _>>()?))
}
