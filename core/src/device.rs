//! What the engine asks of a device, and of the host's memory.

use core::alloc::Layout;
use core::fmt;

use crate::geometry::Grid;
use crate::strided::Strided;
use crate::{DeviceAddr, DeviceRange, HostAddr};

/// Memory that kernels run on. A device translates; the engine has decided everything.
///
/// Any thread may call any method at any time. Host addresses are the program's own, so an
/// implementation that follows them relies on the program for their validity.
pub trait Device {
    /// Allocates memory. The size is not zero.
    fn allocate(&self, layout: Layout) -> Result<DeviceAddr, DeviceError>;

    /// Frees what [`allocate`](Self::allocate) returned for the same `layout`.
    fn free(&self, addr: DeviceAddr, layout: Layout);

    /// Hears that the first bytes of a block hold nothing until it is freed, if there is no pool.
    fn mark_padding(&self, _padding: DeviceRange) {}

    /// Does the uploads, the launch and the downloads, in that order, and waits for them.
    /// After an error, nothing of the batch is still running.
    fn run(&self, batch: &Batch<'_>) -> Result<(), DeviceError>;

    /// Runs a batch that has only a launch.
    fn launch(&self, launch: &Launch<'_>) -> Result<(), DeviceError> {
        self.run(&Batch { launch: Some(*launch), ..Batch::default() })
    }

    /// Copies regularly spaced runs, and waits. No byte between the runs changes.
    fn copy(&self, route: Route, shape: &Strided<'_>) -> Result<(), DeviceError>;
}

impl<D: Device + ?Sized> Device for &D {
    fn allocate(&self, layout: Layout) -> Result<DeviceAddr, DeviceError> {
        D::allocate(self, layout)
    }

    fn free(&self, addr: DeviceAddr, layout: Layout) {
        D::free(self, addr, layout);
    }

    fn mark_padding(&self, padding: DeviceRange) {
        D::mark_padding(self, padding);
    }

    #[inline]
    fn run(&self, batch: &Batch<'_>) -> Result<(), DeviceError> {
        D::run(self, batch)
    }

    fn launch(&self, launch: &Launch<'_>) -> Result<(), DeviceError> {
        D::launch(self, launch)
    }

    fn copy(&self, route: Route, shape: &Strided<'_>) -> Result<(), DeviceError> {
        D::copy(self, route, shape)
    }
}

/// The host's memory, as far as the engine reads it.
pub trait HostMemory {
    /// The value of the pointer that is stored at `addr`.
    fn read_pointer(&self, addr: HostAddr) -> HostAddr;
}

/// All that a device does for one construct between two waits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Batch<'a> {
    /// Host to device. They may overlap each other; then they hold the same bytes.
    pub uploads: &'a [Transfer],
    /// Pointers to store after the uploads, in order. They may overwrite those, and each other.
    pub patches: &'a [Patch],
    /// Memory that is new in this batch. Bytes in it that nothing above names may be
    /// overwritten, so all that goes to one of these ranges can travel as one copy.
    pub fresh: &'a [DeviceRange],
    /// The kernel to run.
    pub launch: Option<Launch<'a>>,
    /// Device to host. No other host byte may change.
    pub downloads: &'a [Transfer],
}

/// Bytes to copy, in a direction that the context gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// Their place on the host.
    pub host: HostAddr,
    /// Their place on the device, inside one allocation or global.
    pub device: DeviceAddr,
    /// How many; not zero.
    pub size: usize,
}

/// A pointer to store in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patch {
    /// Where; not always aligned.
    pub at: DeviceAddr,
    /// What.
    pub value: DeviceAddr,
}

/// Where a [`Device::copy`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// From the host to the device.
    Upload {
        /// The first run of the source.
        from: HostAddr,
        /// The first run of the destination.
        to: DeviceAddr,
    },
    /// From the device to the host.
    Download {
        /// The first run of the source.
        from: DeviceAddr,
        /// The first run of the destination.
        to: HostAddr,
    },
    /// Both ends are on this device, or `from` is on another device of the same back end.
    Across {
        /// The first run of the source.
        from: DeviceAddr,
        /// The first run of the destination.
        to: DeviceAddr,
    },
}

/// One run of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// Which kernel.
    pub kernel: KernelId,
    /// How many blocks and threads.
    pub grid: Grid,
    /// Bytes of dynamic shared memory for each block.
    pub shared_bytes: u32,
    /// What the blocks get if the device has fewer.
    pub fallback: Fallback,
    /// How the kernel takes `arguments`.
    pub convention: Convention,
    /// The program's arguments, one word each, without the launch environment.
    pub arguments: &'a [usize],
    /// How many bytes at the end of `arguments` only fill the last word.
    pub padding: u8,
}

impl<'a> Launch<'a> {
    /// One that has no dynamic shared memory, and whole words as its arguments.
    pub const fn new(
        kernel: KernelId,
        grid: Grid,
        convention: Convention,
        arguments: &'a [usize],
    ) -> Self {
        let (shared_bytes, fallback, padding) = (0, Fallback::Abort, 0);
        Self { kernel, grid, shared_bytes, fallback, convention, arguments, padding }
    }
}

/// The `fallback` modifier of `dyn_groupprivate`, with LLVM's numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fallback {
    /// The launch fails.
    #[default]
    Abort = 0,
    /// A null pointer.
    Null = 1,
    /// Global memory.
    DefaultMem = 2,
}

/// A kernel, in the terms of the device that loaded it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelId(pub usize);

/// Where a kernel expects the launch environment, an argument that the device supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// It takes none. The arguments are its parameter block, word by word.
    Plain,
    /// Before the arguments.
    EnvironmentFirst,
    /// After the arguments. A kernel for a CPU takes one array of pointers to all of them.
    EnvironmentLast,
}

/// Why a device could not do as it was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceError {
    /// There is not enough device memory.
    OutOfMemory,
    /// A driver call failed.
    Driver(DriverError),
    /// The kernel was started and died.
    Fault {
        /// What the driver reported.
        cause: DriverError,
        /// The address of the bad access, if the driver gives it.
        address: Option<DeviceAddr>,
    },
    /// The device cannot do this, for the reason given.
    Unsupported(&'static str),
}

/// Makes a `call`, and if that runs out of memory, makes it once more after `reclaim`.
pub fn retry_out_of_memory<T, E: PartialEq<DeviceError>>(
    mut call: impl FnMut() -> Result<T, E>,
    reclaim: impl FnOnce() -> Result<(), E>,
) -> Result<T, E> {
    match call() {
        Err(error) if error == DeviceError::OutOfMemory => reclaim().and_then(|()| call()),
        outcome => outcome,
    }
}

/// A failure in a driver's own terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DriverError {
    /// The function that failed.
    pub call: &'static str,
    /// What it returned.
    pub code: i64,
    /// What the code means.
    pub text: &'static str,
}

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed: {} (code {})", self.call, self.text, self.code)
    }
}

impl fmt::Display for DeviceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutOfMemory => f.write_str("out of device memory"),
            Self::Driver(error) => error.fmt(f),
            Self::Fault { cause, address: None } => write!(f, "the kernel faulted: {cause}"),
            Self::Fault { cause, address: Some(at) } => {
                write!(f, "the kernel faulted at {at}: {cause}")
            }
            Self::Unsupported(why) => f.write_str(why),
        }
    }
}

impl core::error::Error for DeviceError {}
