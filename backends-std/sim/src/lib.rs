//! The host simulator: devices that run x86-64 images on this processor, each with its own memory
//! and its own copy of every global.

mod bind;
mod call;
mod call_graph;
mod file;
mod fortran;
mod kernel;
mod memory;
mod module;
mod openmp;
mod processor;
mod tools;

use std::alloc::Layout;

use lighter_core::device::{Batch, Launch, Route, Transfer};
use lighter_core::strided::Strided;
use lighter_core::{Device, DeviceAddr, DeviceError, DeviceRange};
use lighter_device_api::info::DeviceInfo;
use lighter_device_api::{Accelerator, Backend, Capabilities, Devices, Error, Module};
use lighter_image::{Image, Target};
use lighter_os::log::Component;
use lighter_os::{copy, debug, pages, settings};

use crate::memory::Memory;
use crate::openmp::DeviceId;
pub use crate::openmp::flang;
pub use crate::openmp::proxy::end_idle as end_idle_threads;

/// The simulator, as a back end.
pub const BACKEND: Backend =
    Backend { component: Component::Sim, handles: |target| *target == Target::X86_64, discover };

/// # Safety
/// See [`Backend::discover`].
unsafe fn discover() -> Result<Devices, Error> {
    let settings::SimulatedDevices { count, bytes } = settings::SimulatedDevices::read();
    debug!(Sim, Device, 1, "{count} devices, each with {bytes} bytes");
    let is_watched = tools::watch_the_heap();
    if is_watched {
        pages::never_compare();
    }
    let device = |index| Simulator {
        index,
        uid: format!("x86_64-{index}"),
        memory: Memory::new(bytes),
        is_watched,
    };
    Ok((0..count).map(|index| Box::new(device(index)) as _).collect())
}

struct Simulator {
    index: u32,
    uid: String,
    memory: Memory,
    /// Whether a checker such as Valgrind watches the heap.
    is_watched: bool,
}

impl Device for Simulator {
    fn allocate(&self, layout: Layout) -> Result<DeviceAddr, DeviceError> {
        tools::in_order(|| self.memory.allocate(layout)).ok_or(DeviceError::OutOfMemory)
    }

    fn free(&self, addr: DeviceAddr, layout: Layout) {
        // SAFETY: `discover`'s caller frees only what it allocated.
        tools::in_order(|| unsafe { self.memory.free(addr, layout) })
    }

    fn mark_padding(&self, padding: DeviceRange) {
        tools::forbid(padding);
    }

    fn run(&self, batch: &Batch<'_>) -> Result<(), DeviceError> {
        // SAFETY: `discover`'s caller gives valid addresses, and kernels that a module returned.
        tools::in_order(|| unsafe {
            batch.uploads.iter().for_each(|t| copy::bytes(t.host.0, t.device.0, t.size));
            batch.patches.iter().for_each(|p| (p.at.0 as *mut usize).write_unaligned(p.value.0));
            if let Some(launch) = &batch.launch {
                kernel::run(launch);
            }
            let is_due = |t: &&Transfer| pages::needs_copy_back(t.device.0, t.host.0, t.size);
            batch
                .downloads
                .iter()
                .filter(is_due)
                .for_each(|t| copy::bytes(t.device.0, t.host.0, t.size));
        });
        Ok(())
    }

    fn launch(&self, launch: &Launch<'_>) -> Result<(), DeviceError> {
        // SAFETY: `discover`'s caller gives a kernel that a module returned, and its arguments.
        unsafe { kernel::run(launch) };
        Ok(())
    }

    fn copy(&self, route: Route, shape: &Strided<'_>) -> Result<(), DeviceError> {
        let (from, to) = match route {
            Route::Upload { from, to } => (from.0, to.0),
            Route::Download { from, to } => (from.0, to.0),
            Route::Across { from, to } => (from.0, to.0),
        };
        // SAFETY: `discover`'s caller gives valid addresses.
        tools::in_order(|| unsafe { copy::strided(from, to, shape) });
        Ok(())
    }
}

impl Accelerator for Simulator {
    fn accepted(&self) -> String {
        "x86_64 images (-fopenmp-targets=x86_64-pc-linux-gnu)".into()
    }

    fn suitability(&self, target: &Target) -> Option<u32> {
        (BACKEND.handles)(target).then_some(1)
    }

    fn info(&self) -> DeviceInfo<'_> {
        let bytes = Some(self.memory.capacity() as u64);
        DeviceInfo {
            uid: Some(&self.uid),
            driver_id: Some(self.index),
            global_memory_bytes: bytes,
            max_allocation_bytes: bytes,
            ..processor::info()
        }
    }

    fn start(&self) -> Result<Capabilities, Error> {
        let memory = self.memory.capacity() as u64;
        Ok(Capabilities {
            grid: None,
            remote: false,
            zero_copy: false,
            memory,
            clock_hz: 1_000_000_000,
            parallelism: 1,
        })
    }

    fn set_number(&self, number: usize) {
        DeviceId(self.index).set_number(number);
    }

    fn pools(&self) -> bool {
        !self.is_watched
    }

    fn load(&self, image: &Image<'_>) -> Result<Box<dyn Module>, Error> {
        Ok(Box::new(module::Loaded::new(DeviceId(self.index), image)?))
    }

    fn fill(&self, range: DeviceRange, value: u8) -> Result<(), DeviceError> {
        // SAFETY: `discover`'s caller gives valid addresses.
        tools::in_order(|| unsafe { (range.begin.0 as *mut u8).write_bytes(value, range.size()) });
        Ok(())
    }
}

pub use processor::info as host_info;
pub use tools::{in_order, order_threads};
