//! The hook through which tools watch the runtime.
//!
//! A tool stands around each construct and routine: it is handed the rest of the work, and keeps
//! what it needs on its own stack. Names and sites are tokens, which [`crate::source`] reads.

use std::ffi::CStr;
use std::ops::Range;

use lighter_core::device::Launch;
use lighter_core::event::Observer;
use lighter_core::geometry::Request;
use lighter_core::storage::Growing;
use lighter_core::strided::Strided;
use lighter_core::{Construct, DeviceAddr, Directive, Engine, Entry, HostAddr, HostRange, Site};
use lighter_core::{Mapping, Name, Platform};
use lighter_device_api::{Accelerator, Backend, Capabilities, Kernel};
use lighter_image::Image;

/// Something that watches a process. Any thread may call any method, with no table lock held.
#[allow(unused_variables)]
pub trait Tool: Sync {
    /// The library that holds `addr` is registering its images. That is before its other
    /// constructors, while no thread runs its code. Only a tool that starts with the first library
    /// is told.
    fn library_opening(&self, addr: usize, unified_memory: bool) {}

    /// Whether it needs devices that show it their kernels' accesses. Only a tool that starts with
    /// the first library is asked.
    fn watches_accesses(&self) -> bool {
        false
    }

    /// The device to use in place of one that is about to be started.
    fn wrap(
        &self,
        number: usize,
        backend: &'static Backend,
        accelerator: &'static dyn Accelerator,
    ) -> &'static dyn Accelerator {
        accelerator
    }

    /// A device has been started, and has no image yet.
    fn device_started(&self, device: Watched) {}

    /// An image is on a device with its globals mapped, and its constructors are about to run.
    fn image_loaded(&self, device: Watched, image: &Loaded<'_>) {}

    /// Stands around a construct on a device. It must call `proceed` once, which returns whether
    /// the construct succeeded. If not, the program ends after this has returned.
    fn construct(&self, construct: &Reached<'_>, proceed: Proceed<'_>) {
        proceed(None);
    }

    /// Stands around a memory routine. It must call `proceed` once, which returns `None` for a
    /// failure, and otherwise the address that was allocated or zero.
    fn routine(&self, routine: &Routine<'_>, caller: Caller, proceed: Perform<'_>) {
        proceed();
    }

    /// The program has been given the device address of the mapped `host`, by `omp_get_mapped_ptr`.
    fn address_taken(&self, device: Watched, host: HostAddr) {}

    /// The library at these addresses is being closed, or the process is exiting. The tokens that
    /// point into it can be read now, and perhaps never again.
    fn library_closing(&self, addresses: Range<usize>) {}

    /// After that, if no other library with images is open. Devices may yet be used again.
    fn last_library_closing(&self) {}

    /// The process ends, after the program's own destructors. Other threads may still be running.
    fn end(&self, ending: Ending) {}

    /// After that: the status to exit with, in place of the program's own or of an abort.
    fn exit_status(&self) -> Option<i32> {
        None
    }

    /// The program's images have given it no device, for this reason.
    fn no_device(&self, why: &str) {}

    /// The runtime has printed an error, on the thread that made the call.
    fn failed(&self, failed: &Failed<'_>) {}
}

/// A construct or a routine that the runtime could not perform.
#[derive(Clone, Copy, Default)]
pub struct Failed<'a> {
    /// The routine's name, or `a construct`.
    pub what: &'static str,
    /// Where the construct is.
    pub site: Site,
    /// The variable that it failed for.
    pub name: Name,
    /// The address that was to be freed, and is no live block.
    pub unknown_block: Option<usize>,
    /// The cause, as a sentence.
    pub text: &'a str,
    /// The likely fix, as a sentence.
    pub advice: Option<&'a str>,
}

/// The rest of a construct, which takes the tool's watcher for it.
pub type Proceed<'a> = &'a mut dyn FnMut(Option<&dyn Watcher>) -> bool;

/// The rest of a routine.
pub type Perform<'a> = &'a mut dyn FnMut() -> Option<usize>;

/// Follows one construct: the engine's events, and the steps below, in the order that they happen.
#[allow(unused_variables)]
pub trait Watcher: Observer {
    /// The [entries](Construct::entries) are known, with mappers expanded, and none is mapped yet.
    fn decoded(&self, construct: &Construct<Growing>) {}

    /// The kernel is about to run. On a remote device, the transfers that have been told since
    /// the last `Flush` travel with it, and so may those that are told after it.
    fn launching(&self, kernel: &Launching<'_>) {}

    /// Whether the device is to time the kernel.
    fn wants_kernel_time(&self) -> bool {
        false
    }

    /// The kernel ran for so long, by the device's own clock.
    fn kernel_took(&self, nanoseconds: u64) {}

    /// The construct's main batch is done: its kernel, or a data construct's transfers.
    fn ran(&self) {}
}

/// What tools may ask of a device's engine.
pub trait EngineView: Sync {
    /// See [`Engine::device`].
    fn device(&self) -> &'static dyn Accelerator;

    /// See [`Engine::mapping_at`].
    fn mapping_at(&self, addr: HostAddr) -> Option<Mapping>;
}

impl<P: Platform<Device = &'static dyn Accelerator>> EngineView for Engine<P>
where
    Self: Sync,
{
    fn device(&self) -> &'static dyn Accelerator {
        *Engine::device(self)
    }

    fn mapping_at(&self, addr: HostAddr) -> Option<Mapping> {
        Engine::mapping_at(self, addr)
    }
}

/// A device that has been started.
#[derive(Clone, Copy)]
pub struct Watched {
    /// Its OpenMP device number.
    pub number: usize,
    /// Its kind.
    pub backend: &'static Backend,
    /// What it is like.
    pub capabilities: &'static Capabilities,
    /// Its mappings and its accelerator.
    pub engine: &'static dyn EngineView,
}

/// The address in the program that a call returns to; zero if it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Caller(pub usize);

/// One directive, as the program reached it.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Which.
    pub directive: Directive,
    /// Where.
    pub site: Site,
    /// The number in its `device` clause; -1 for the default device.
    pub device: i64,
    /// Whether it has a `nowait` clause.
    pub nowait: bool,
    /// The code that called.
    pub caller: Caller,
}

/// A construct that is about to run.
pub struct Reached<'a> {
    /// The directive.
    pub call: Call,
    /// Where it runs.
    pub device: Watched,
    /// Visits the entries as the compiler gave them.
    pub entries: Entries<'a>,
}

/// Calls its argument with each entry.
pub type Entries<'a> = &'a dyn Fn(&mut dyn FnMut(Entry));

/// A kernel that is about to run.
pub struct Launching<'a> {
    /// Its symbol.
    pub name: &'static CStr,
    /// What its module returned for that.
    pub kernel: Kernel,
    /// Its grid and arguments.
    pub launch: Launch<'a>,
    /// What the construct asked for.
    pub request: Request,
}

/// An image on a device.
pub struct Loaded<'a> {
    /// Its bytes.
    pub image: &'a Image<'a>,
    /// Its `declare target` variables.
    pub globals: &'a [Mapping],
}

/// An address, and the device that it belongs to; `None` is the host.
pub type Address = (Option<Watched>, usize);

/// A call of a device memory routine. The `_async` forms are told when they run.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Routine<'a> {
    /// `omp_target_alloc` on a device.
    Allocate { device: Watched, size: usize },
    /// `omp_target_free` on a device.
    Free { device: Watched, addr: DeviceAddr },
    /// `omp_target_memcpy` and its kin, with a device at one end at least. A copy between
    /// different back ends is told as its pieces, to the host and from it.
    Copy { from: Address, to: Address, shape: Strided<'a> },
    /// `omp_target_memset` on a device.
    Fill { device: Watched, addr: DeviceAddr, size: usize, value: u8 },
    /// `omp_target_associate_ptr`.
    Associate { device: Watched, host: HostRange, copy: DeviceAddr },
    /// `omp_target_disassociate_ptr`.
    Disassociate { device: Watched, host: HostAddr },
}

/// How a process ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It exits.
    Exit,
    /// The runtime has reported a fatal error, and aborts next.
    Abort,
}
