//! The back end for NVIDIA GPUs, on `libcuda.so.1`.

mod api;
mod device;
mod exit;
mod module;
mod pins;
mod properties;
mod stream;

use lighter_gpu::library::output;
use lighter_host::log::Component;
use lighter_host::{Backend, Devices, Error};
use lighter_image::Target;

use crate::api::Api;
use crate::device::Cuda;

/// NVIDIA GPUs.
pub const BACKEND: Backend = Backend {
    component: Component::Cuda,
    handles: |target| matches!(target, Target::Cubin(_) | Target::Ptx(_)),
    discover,
};

/// The driver applies `CUDA_VISIBLE_DEVICES`.
unsafe fn discover() -> Result<Devices, Error> {
    let api = Api::open()?;
    // SAFETY: the calls get a valid flag and a place for their result.
    let count =
        unsafe { api.cuInit(0).and_then(|()| output(|count| api.cuDeviceGetCount(count))) }?;
    exit::watch();
    let all = (0..count).map(|ordinal| Cuda::new(api, ordinal));
    Ok(lighter_gpu::devices(all.collect::<Result<_, _>>()?))
}
