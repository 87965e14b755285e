//! The back end for Intel GPUs, on the Level Zero loader.

mod api;
mod device;
mod events;
mod module;
mod properties;
mod stream;

use lighter_device_api::{Backend, Devices, Error};
use lighter_image::Target;
use lighter_os::log::Component;

pub use crate::api::LAYOUT;
use crate::api::{Api, ZE_INIT_FLAG_GPU_ONLY, list};
use crate::device::{LevelZero, Platform};
use crate::properties::Properties;

/// Intel GPUs.
pub const BACKEND: Backend = Backend {
    component: Component::LevelZero,
    handles: |target| matches!(target, Target::SpirV | Target::Zebin),
    discover,
};

/// The drivers apply `ZE_AFFINITY_MASK`.
unsafe fn discover() -> Result<Devices, Error> {
    let (api, mut found) = (Api::open()?, Vec::new());
    // SAFETY: the flag is valid, and `list` gives each call room for its count.
    let drivers = unsafe {
        api.zeInit(ZE_INIT_FLAG_GPU_ONLY)?;
        list(0, |count, drivers| api.zeDriverGet(count, drivers))?
    };
    lighter_gpu::exit::watch();
    for driver in drivers {
        let platform = Platform::new(api, driver);
        // SAFETY: `zeDriverGet` gave the driver, and `list` gives the call room for its count.
        for device in list(0, |count, devices| unsafe { api.zeDeviceGet(driver, count, devices) })?
        {
            let properties = Properties::query(platform, device, found.len() as u32)?;
            found.extend(properties.map(|properties| LevelZero { platform, device, properties }));
        }
    }
    Ok(lighter_gpu::devices(found))
}
