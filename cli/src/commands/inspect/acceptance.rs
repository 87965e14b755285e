//! Asks this machine's devices about an image, as the runtime does.

use std::cell::OnceCell;

use lighter_device_api::{Backend, Devices, Error};
use lighter_image::{Family, Image, Target};
use lighter_runtime::virtual_gpu;
use serde::Serialize;

/// The back ends, each of which opens its driver only for an image that is its business.
pub struct Machine(Vec<(&'static Backend, OnceCell<Result<Devices, Error>>)>);

#[derive(Default, Serialize)]
pub struct Acceptance {
    pub accepted: bool,
    /// The devices that accept the image.
    pub devices: Vec<String>,
    /// Why none does.
    pub reason: Option<String>,
}

impl Acceptance {
    pub fn refused(reason: impl Into<String>) -> Self {
        Self { accepted: false, devices: Vec::new(), reason: Some(reason.into()) }
    }
}

impl Machine {
    pub fn new(backends: &'static [Backend]) -> Self {
        let serving = backends.iter().filter(|backend| virtual_gpu::admits(backend));
        Self(serving.map(|backend| (backend, OnceCell::new())).collect())
    }

    pub fn acceptance(&self, image: &Image<'_>) -> Acceptance {
        let target = image.target();
        let (mut devices, mut reasons) = (Vec::new(), Vec::new());
        for (backend, found) in
            self.0.iter().filter(|(backend, _)| lighter_jit::handles(backend, target))
        {
            let name = backend.component.name();
            // SAFETY: the devices are only asked what they accept, and are given no address.
            match found.get_or_init(|| unsafe { (backend.discover)() }) {
                Err(error) => reasons.push(format!("{name} is unavailable: {error}")),
                Ok(found) if found.is_empty() => reasons.push(format!("{name} has no devices")),
                Ok(found) => {
                    for (number, device) in found.iter().enumerate() {
                        let label = format!("{name} device {number}");
                        match lighter_jit::suitability(&**device, target) {
                            Some(_) => devices.push(label),
                            None => reasons.push(format!("{label} runs {}", device.accepted())),
                        }
                    }
                }
            }
        }
        match (devices.is_empty(), reasons.is_empty()) {
            (false, _) => match lighter_jit::check(image) {
                Ok(()) => Acceptance { accepted: true, devices, reason: None },
                Err(error) => Acceptance::refused(error.to_string()),
            },
            (true, false) => Acceptance::refused(reasons.join("; ")),
            (true, true) => Acceptance::refused(format!("no back end runs {target}")),
        }
    }
}

/// Whether the virtual GPU can run an image, or why not; `None` unless it is for NVIDIA's GPUs.
pub fn on_virtual_gpu(image: &Image<'_>) -> Option<Result<(), String>> {
    (image.target().family() == Some(Family::Nvidia)).then(|| match image.target() {
        Target::Bitcode(_) => lighter_jit::check(image).map_err(|error| error.to_string()),
        _ => lighter_virtual_gpu::validate(image.bytes()).map(drop),
    })
}
