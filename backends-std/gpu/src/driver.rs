//! What a back end implements: a thin translation to one vendor's driver.

use std::ffi::CStr;

use lighter_core::device::{DriverError, Launch};
use lighter_core::geometry::Grid;
use lighter_core::strided::Dim;
use lighter_core::{DeviceError, DeviceRange, HostRange};
use lighter_device_api::accesses::AccessObserver;
use lighter_device_api::{Error, Handles};
use lighter_image::{Image, Target};
use lighter_os::log::Component;

use crate::Description;

/// The result of a driver call.
pub type Result<T = (), E = DeviceError> = std::result::Result<T, E>;

/// How many events a stream has.
pub const EVENTS: usize = 4;

/// Every allocation is aligned to this.
pub const ALIGNMENT: usize = 256;

/// One GPU. Addresses are followed without a check: see [`lighter_device_api::Backend::discover`].
pub trait Driver: Send + Sync + Sized + 'static {
    /// Its streams.
    type Stream: Stream<Self::Function>;
    /// An image that it has loaded. Dropping it unloads the image.
    type Code: Code<Self::Function>;
    /// A kernel in such an image.
    type Function: Function;

    /// The back end's name in messages.
    const COMPONENT: Component;
    /// The kernels that run an image's constructors and its destructors.
    const STRUCTORS: Option<[&'static CStr; 2]>;
    /// Whether the device runtime of LLVM 19 to 21 takes its heap from us, and not from the driver.
    const SUPPLIES_HEAP: bool = false;
    /// Whether allocating and freeing are sure not to wait for a running kernel.
    const ALLOCATES_BESIDE_KERNELS: bool = false;

    /// See [`lighter_device_api::Accelerator::accepted`].
    fn accepted(&self) -> String;

    /// See [`lighter_device_api::Accelerator::suitability`].
    fn suitability(&self, target: &Target) -> Option<u32>;

    /// Its properties.
    fn description(&self) -> &Description;

    /// See [`lighter_device_api::Accelerator::start`]. A failure leaves nothing behind.
    fn start(&self) -> Result {
        Ok(())
    }

    /// See [`lighter_device_api::Accelerator::share_host_memory`].
    fn share_host_memory(&self) {}

    /// See [`lighter_device_api::Accelerator::observe_accesses`].
    fn observe_accesses(&self, _observer: &'static dyn AccessObserver) -> bool {
        false
    }

    /// Directs the calling thread's next calls to this device.
    fn enter(&self) -> Result {
        Ok(())
    }

    /// Does as much of [`enter`](Self::enter) as a launch or a wait needs.
    fn enter_for_launch(&self) -> Result {
        self.enter()
    }

    /// Allocates memory, aligned to [`ALIGNMENT`].
    fn allocate(&self, memory: Memory, size: usize) -> Result<usize>;

    /// Frees memory that nothing uses any more.
    fn free(&self, memory: Memory, addr: usize) -> Result;

    /// Pins host memory and returns its address on the device.
    fn pin(&self, range: HostRange) -> Result<usize>;

    /// Undoes [`pin`](Self::pin).
    fn unpin(&self, addr: usize) -> Result;

    /// How best to copy a long `range` of the program's memory, which [`pin`](Self::pin) has not
    /// pinned. So many `threads` would share the work of staging it.
    fn host_access(&self, _range: HostRange, _threads: usize) -> HostAccess {
        HostAccess::Staged
    }

    /// Lets this device's streams read an `allocation` of `peer`'s, or else a global of it; false
    /// if they cannot.
    fn reach(&self, peer: &Self, allocation: Option<usize>) -> Result<bool>;

    /// Makes a stream. Dropping it destroys it.
    fn stream(&'static self) -> Result<Self::Stream>;

    /// Loads an image, whose bytes need not outlive the call.
    fn load(&'static self, image: &Image<'_>) -> Result<Self::Code, Error>;

    /// The handles for an interop object.
    fn handles(&self, stream: Option<&Self::Stream>) -> Handles;
}

/// The kinds of memory that a driver allocates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// On the device.
    Device,
    /// On the host, at an address that the device can use too.
    Pinned,
    /// On either, at one address.
    Managed,
}

/// How a stream reaches a range of the program's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostAccess {
    /// Through staging memory.
    Staged,
    /// In place, at this address: the program has pinned it, or the driver needs no pin.
    Direct(usize),
    /// In place, under a [`pin`](Driver::pin) that lasts as long as the batch. Such pins may
    /// overlap. If the driver refuses one, the range is staged.
    Pin,
}

/// Which way a copy goes. A host end is pinned, or as [`Driver::host_access`] has allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Direction {
    Upload,
    Download,
    Across,
}

/// Bytes to copy. Each end lies within one allocation.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Move {
    pub direction: Direction,
    pub from: usize,
    pub to: usize,
    pub size: usize,
}

impl Move {
    /// The upload or download between `device` and the bytes that a stream finds at `host`.
    pub(crate) fn between(host: usize, device: DeviceRange, direction: Direction) -> Self {
        let (size, device) = (device.size(), device.begin.0);
        match direction {
            Direction::Upload => Self { direction, from: host, to: device, size },
            _ => Self { direction, from: device, to: host, size },
        }
    }
}

/// Work that runs in order, apart from the host. One thread uses a stream at a time.
pub trait Stream<F>: Send {
    /// Queues a copy.
    fn copy(&mut self, bytes: Move) -> Result;

    /// Queues a copy of several rows, of which `first` is one and no pitch is less than its size.
    /// False, with nothing queued, if the driver cannot do this shape.
    fn copy_rows(&mut self, first: Move, rows: Dim) -> Result<bool>;

    /// Queues the setting of `count` aligned 32-bit words.
    fn fill(&mut self, addr: usize, word: u32, count: usize) -> Result;

    /// Queues a kernel, whose arguments are all in `launch`. If it is `timed`, the device times it.
    /// There is a [`wait`](Self::wait) between any two.
    fn launch(&mut self, function: &F, launch: &Launch<'_>, timed: bool) -> Result;

    /// The nanoseconds that the last timed kernel took, once it has been [waited](Self::wait) for.
    fn kernel_time(&self) -> Result<u64>;

    /// Records an event, numbered below [`EVENTS`], after the work so far.
    fn record_event(&mut self, event: usize) -> Result;

    /// Waits for the work before an event.
    fn wait_for_event(&mut self, event: usize) -> Result;

    /// Whether all work is done.
    fn is_idle(&mut self) -> Result<bool>;

    /// Waits for all work.
    fn wait(&mut self) -> Result;

    /// Waits for all work, including what the program has queued through an interop handle.
    fn wait_for_foreign(&mut self) -> Result {
        self.wait()
    }
}

/// An image on a device.
pub trait Code<F>: Send + Sync {
    /// The kernel of this name, if there is one.
    fn function(&self, name: &CStr) -> Result<Option<F>>;

    /// The global of this name, if there is one.
    fn global(&self, name: &CStr) -> Result<Option<DeviceRange>>;
}

/// A kernel on a device.
pub trait Function: Send + Sync {
    /// The most threads that its registers and its attributes allow in a block.
    fn max_threads(&self) -> u32;

    /// What its own variables leave of a block's shared memory.
    fn spare_shared_bytes(&self) -> u32;

    /// What the back end adds to the info line of a launch.
    fn details(&self, _grid: Grid, _arguments: usize, _trip_count: u64) -> Option<String> {
        None
    }
}

/// How a back end sorts its driver's error codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The device has no more memory.
    OutOfMemory,
    /// A kernel died.
    Fault,
    /// Anything else.
    Failure,
}

impl Severity {
    /// The error for a call that returned `code`, which means `text` if it is known.
    #[cold]
    pub fn error(self, call: &'static str, code: u32, text: Option<&'static str>) -> DeviceError {
        let cause = DriverError { call, code: code.into(), text: text.unwrap_or("unknown error") };
        match self {
            Self::OutOfMemory => DeviceError::OutOfMemory,
            Self::Fault => DeviceError::Fault { cause, address: None },
            Self::Failure => DeviceError::Driver(cause),
        }
    }
}

/// The length of so many ticks of a clock.
pub fn nanoseconds(ticks: u64, clock_hz: u64) -> u64 {
    (u128::from(ticks) * 1_000_000_000 / u128::from(clock_hz.max(1))) as u64
}
