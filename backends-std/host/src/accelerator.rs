//! A device on a host: the engine's [`Device`], and all that the engine does not need.

use std::ffi::CStr;

use lighter_core::device::KernelId;
use lighter_core::geometry::{GridLimits, KernelBounds};
use lighter_core::info::DeviceInfo;
use lighter_core::{Device, DeviceError, DeviceRange};
use lighter_image::{Image, ImageError, Target};

use crate::log::Component;

/// A kind of device, and the way to find those that this machine has.
#[derive(Clone, Copy, Debug)]
pub struct Backend {
    /// Its name in messages and in the debug filter.
    pub component: Component,
    /// Whether images for a target are this back end's business. It opens no driver.
    pub handles: fn(&Target) -> bool,
    /// Opens the driver and lists its devices, or says why it cannot. It is called at most once,
    /// and leaves all that is costly to [`Accelerator::start`].
    ///
    /// # Safety
    /// The devices follow every address that they are given, so the caller must give them only
    /// valid ones.
    pub discover: unsafe fn() -> Result<Devices, Error>,
}

/// The devices of one back end.
pub type Devices = Vec<Box<dyn Accelerator>>;

/// A device that loads images. It lives until the process ends, and must keep working while
/// exit handlers run.
pub trait Accelerator: Device + Send + Sync {
    /// The images that it runs, in words: `cubins for sm_90, or PTX`.
    fn accepted(&self) -> String;

    /// How well an image for `target` suits it: higher is better, and `None` does not run.
    fn rank(&self, target: &Target) -> Option<u32>;

    /// Its properties.
    fn info(&self) -> DeviceInfo<'_>;

    /// Makes it ready. Only the methods above are called before this has succeeded, once.
    fn start(&self) -> Result<Character, Error>;

    /// Loads a copy of `image` with globals of its own. The bytes need not outlive the call.
    fn load(&self, image: &Image<'_>) -> Result<Box<dyn Module>, Error>;

    /// Sets every byte of `range` to `value`, and waits.
    fn fill(&self, range: DeviceRange, value: u8) -> Result<(), DeviceError>;
}

/// What the runtime adapts to, for one device.
#[derive(Clone, Copy, Debug)]
pub struct Character {
    /// Its grids; `None` if a kernel is one plain call.
    pub grid: Option<GridLimits>,
    /// Whether a batch costs far more than a small copy does, as it does through a driver.
    pub remote: bool,
    /// Bytes of memory.
    pub memory: u64,
    /// Ticks in a second of the clock that kernels read.
    pub clock_hz: u64,
    /// Warps that can be resident at once.
    pub parallelism: u64,
}

/// An image on a device. Dropping it unloads the image, and its kernels with it.
pub trait Module: Send + Sync {
    /// The kernel of this name. Asking twice gives the same one.
    fn kernel(&self, name: &CStr) -> Result<Kernel, Error>;

    /// The global of this name, if there is one.
    fn global(&self, name: &CStr) -> Result<Option<DeviceRange>, Error>;

    /// Runs the image's constructors, once the runtime has set its globals.
    fn construct(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Runs the image's destructors.
    fn destruct(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// A kernel that is ready to launch.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    /// Its name in a launch.
    pub id: KernelId,
    /// What the image and the driver say about its grid.
    pub bounds: KernelBounds,
}

/// Why a back end, a device or an image is of no use.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The device failed.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The image is damaged.
    #[error(transparent)]
    Image(#[from] ImageError),
    /// Anything else, as a phrase for the user.
    #[error("{0}")]
    Other(String),
}
