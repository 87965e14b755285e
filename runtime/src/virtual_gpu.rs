//! When the virtual GPU serves a process: on request, or so that `lighter check` can check a
//! library that has no image for the simulator.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lighter_device_api::Backend;
use lighter_image::{Family, Target};
use lighter_os::log::{self, Component};
use lighter_os::settings;

/// The switch that asks for it, or forbids it.
pub const VARIABLE: &str = "LIGHTER_VIRTUAL_GPU";

static SETTING: LazyLock<Option<bool>> = LazyLock::new(|| settings::flag(VARIABLE));
/// Whether `lighter check` has met a library with images for NVIDIA's GPUs and none for the simulator.
static IS_NEEDED: AtomicBool = AtomicBool::new(false);
/// Whether any library has an image for those GPUs, and whether any has only others.
static ANY_NVIDIA: AtomicBool = AtomicBool::new(false);
static ANY_WITHOUT_NVIDIA: AtomicBool = AtomicBool::new(false);

fn is_on() -> bool {
    SETTING.unwrap_or_else(|| IS_NEEDED.load(Relaxed))
}

/// Takes note of the images of a library that is about to register.
pub(crate) fn note(targets: &[&Target]) {
    let has = |family| targets.iter().any(|target| target.family() == Some(family));
    let has_nvidia = has(Family::Nvidia);
    ANY_NVIDIA.fetch_or(has_nvidia, Relaxed);
    ANY_WITHOUT_NVIDIA.fetch_or(!has_nvidia && !targets.is_empty(), Relaxed);
    let is_checked = || crate::tool::early().any(|tool| tool.watches_accesses());
    IS_NEEDED.fetch_or(has_nvidia && !has(Family::X86_64) && is_checked(), Relaxed);
}

/// Whether a back end may give the process devices. The virtual GPU takes the place of real ones,
/// and of all other devices if it can run every library.
pub fn admits(backend: &Backend) -> bool {
    match backend.component {
        Component::VirtualGpu => is_on(),
        Component::Cuda => !is_on(),
        _ => !is_on() || !ANY_NVIDIA.load(Relaxed) || ANY_WITHOUT_NVIDIA.load(Relaxed),
    }
}

/// Warns of what it will not do for the libraries that have registered.
pub(crate) fn warn() {
    match (is_on(), ANY_NVIDIA.load(Relaxed)) {
        (true, true) => lighter_virtual_gpu::warn_of_unserved_libraries(),
        (true, false) if ANY_WITHOUT_NVIDIA.load(Relaxed) => log::warning_once(
            "The virtual GPU is not used: the program has no image for an NVIDIA GPU \
             (--offload-arch=sm_90).",
        ),
        _ => {}
    }
}

/// A sentence for a program that has no device, if the virtual GPU could be one.
pub(crate) fn suggestion() -> Option<String> {
    (!is_on() && ANY_NVIDIA.load(Relaxed)).then(|| {
        format!(
            "To run NVIDIA's code with no GPU, use `lighter run --virtual-gpu` or set {VARIABLE}=1"
        )
    })
}
