//! The back end for AMD GPUs, on ROCm's HSA runtime.

mod api;
mod device;
mod locks;
mod module;
mod properties;
mod queue;
mod stream;
mod system;

use lighter_device_api::{Backend, Devices, Error};
use lighter_image::Target;
use lighter_os::log::Component;

pub use crate::api::LAYOUT;
use crate::device::Hsa;
use crate::system::System;

/// AMD GPUs.
pub const BACKEND: Backend = Backend {
    component: Component::Hsa,
    handles: |target| matches!(target, Target::Amdgpu(_)),
    discover,
};

/// The runtime applies `ROCR_VISIBLE_DEVICES`.
unsafe fn discover() -> Result<Devices, Error> {
    let system = System::open()?;
    let all = system.gpus.iter().zip(0..).map(|(&agent, number)| Hsa::new(system, agent, number));
    Ok(lighter_gpu::devices(all.collect::<Result<_, _>>()?))
}
