//! A device on a host: the engine's [`Device`], and all that the engine does not need.

use std::ffi::CStr;

use lighter_core::device::{Batch, KernelId, Launch, Transfer};
use lighter_core::geometry::{GridLimits, KernelBounds};
use lighter_core::{Device, DeviceAddr, DeviceError, DeviceRange, HostAddr, HostRange};
use lighter_image::{Image, ImageError, Target};
use lighter_os::log::Component;

use crate::accesses::AccessObserver;
use crate::info::DeviceInfo;

/// More devices than any machine has.
pub const MOST_DEVICES: usize = 256;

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
    fn suitability(&self, target: &Target) -> Option<u32>;

    /// Its properties.
    fn info(&self) -> DeviceInfo<'_>;

    /// Makes it ready. Only the methods above are called before this has succeeded, once.
    fn start(&self) -> Result<Capabilities, Error>;

    /// Tells it its OpenMP device number, before it loads an image.
    fn set_number(&self, _number: usize) {}

    /// Gives it a function that frees idle memory, for when its own buffers do not fit. It may call
    /// that during a batch or a copy, but not from [`Device::allocate`], where the engine holds locks.
    fn set_out_of_memory_handler(&self, _handler: fn()) {}

    /// Whether its blocks may be shared between mappings, and kept for reuse.
    fn pools(&self) -> bool {
        true
    }

    /// Lets its kernels use any memory of the host's, as `requires unified_shared_memory` asks.
    fn share_host_memory(&self) {}

    /// Has it hand its kernels' accesses to `observer`; false if it cannot see them.
    fn observe_accesses(&self, _observer: &'static dyn AccessObserver) -> bool {
        false
    }

    /// Loads a copy of `image` with globals of its own. The bytes need not outlive the call.
    fn load(&self, image: &Image<'_>) -> Result<Box<dyn Module>, Error>;

    /// Sets every byte of `range` to `value`, and waits.
    fn fill(&self, range: DeviceRange, value: u8) -> Result<(), DeviceError>;

    /// Starts what [`Device::run`] does, and returns what is still running, if anything is.
    /// The batch need not outlive the call; the memory that it names must outlive the work.
    fn begin(&self, batch: &Batch<'_>) -> Progress {
        self.run(batch).map(|()| None)
    }

    /// Does what [`Device::run`] does, and returns the nanoseconds that the kernel took by the
    /// device's own clock, if it has one. That adds no wait.
    fn run_timed(&self, batch: &Batch<'_>) -> Result<Option<u64>, DeviceError> {
        self.run(batch).map(|()| None)
    }

    /// Its special kinds of host memory; `None` if kernels can use any host memory as it is.
    fn host_memory(&self) -> Option<&dyn SpecialMemory> {
        None
    }

    /// The driver's handles, with a stream of their own if `sync`; `None` if it has no driver.
    fn interop(&self, _sync: bool) -> Result<Option<Box<dyn Interop>>, DeviceError> {
        Ok(None)
    }

    /// What it adds to the info line of a launch.
    fn launch_details(&self, _launch: &Launch<'_>, _trip_count: u64) -> Option<String> {
        None
    }

    /// Gives back the streams and buffers that it keeps for reuse.
    fn trim(&self) {}
}

impl dyn Accelerator {
    /// Reads `size` bytes of its memory.
    ///
    /// # Safety
    /// They are allocated, or belong to a loaded image.
    pub unsafe fn download(&self, device: DeviceAddr, size: usize) -> Result<Vec<u8>, DeviceError> {
        let mut bytes = vec![0; size];
        let transfer = Transfer { host: HostAddr(bytes.as_mut_ptr() as usize), device, size };
        if size > 0 {
            self.run(&Batch { downloads: &[transfer], ..Batch::default() })?;
        }
        Ok(bytes)
    }

    /// Writes each piece to its address, in one batch.
    ///
    /// # Safety
    /// Each address has room for its piece, in an allocation or a loaded image's variable.
    pub unsafe fn upload(&self, pieces: &[(DeviceAddr, &[u8])]) -> Result<(), DeviceError> {
        let transfer = |&(device, bytes): &(_, &[u8])| Transfer {
            host: HostAddr(bytes.as_ptr() as usize),
            device,
            size: bytes.len(),
        };
        self.run(&Batch {
            uploads: &Vec::from_iter(pieces.iter().map(transfer)),
            ..Batch::default()
        })
    }
}

/// What is left of a batch: `None` once it is done. After an error, nothing is still running.
pub type Progress = Result<Option<Box<dyn Running>>, DeviceError>;

/// A batch that a device has started. Dropping it waits, and abandons its downloads.
pub trait Running: Send {
    /// Finishes the batch if the device has, and else returns at once.
    fn poll(self: Box<Self>) -> Progress;
}

/// Host memory that a device's kernels and copy engines reach directly.
pub trait SpecialMemory {
    /// Allocates some. The size is not zero.
    fn allocate_host(&self, kind: HostKind, size: usize) -> Result<HostAddr, DeviceError>;

    /// Frees what `allocate_host` returned; false if `addr` is anything else.
    fn free_host(&self, addr: HostAddr) -> bool;

    /// Pins the program's own memory, and returns its address for kernels. Pins of memory that
    /// is pinned already are counted.
    fn pin(&self, range: HostRange) -> Result<DeviceAddr, DeviceError>;

    /// Undoes a `pin` of the memory that holds `addr`; false if there was none.
    fn unpin(&self, addr: HostAddr) -> bool;

    /// Whether `range` lies in one block, of any kind, that kernels find at the same address.
    fn reaches(&self, range: HostRange) -> bool;
}

/// The kinds of [`SpecialMemory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostKind {
    /// It stays on the host.
    Pinned,
    /// It may move to whichever side uses it.
    Managed,
}

/// An OpenMP interop object. Dropping it waits for its stream and releases that.
pub trait Interop: Send {
    /// What it hands to the program.
    fn handles(&self) -> Handles;

    /// Waits for all that the program has put on its stream.
    fn wait(&mut self) -> Result<(), DeviceError>;
}

/// A driver's own handles, as OpenMP's interop properties name them. Zero: there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Handles {
    /// OpenMP's number and name for the foreign runtime.
    pub runtime: (u32, &'static CStr),
    /// OpenMP's number and name for the vendor.
    pub vendor: (u32, &'static CStr),
    pub platform: usize,
    pub device: usize,
    pub context: usize,
    pub stream: usize,
}

/// What the runtime adapts to, for one device.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// Its grids; `None` if it lays out teams and threads itself. A generic kernel is then one
    /// plain call, and any other gets the numbers that were asked for, with zero for no clause.
    pub grid: Option<GridLimits>,
    /// Whether a batch costs far more than a small copy does, as it does through a driver.
    pub remote: bool,
    /// Whether its kernels use mapped data in the host's memory, though no program asks for that.
    pub zero_copy: bool,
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

    /// Where a symbol is, if the image is loaded into this process as a library.
    fn host_address(&self, _name: &CStr) -> Option<usize> {
        None
    }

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

impl PartialEq<DeviceError> for Error {
    fn eq(&self, other: &DeviceError) -> bool {
        matches!(self, Self::Device(error) if error == other)
    }
}
