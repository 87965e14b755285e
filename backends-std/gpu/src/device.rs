//! A whole accelerator, built on a driver.

use std::alloc::Layout;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

use lighter_core::device::{Batch, Convention, Launch, Route, Transfer};
use lighter_core::strided::Strided;
use lighter_core::{Device, DeviceAddr, DeviceRange, HostAddr};
use lighter_device_api::accesses::AccessObserver;
use lighter_device_api::info::DeviceInfo;
use lighter_device_api::{
    Accelerator, Capabilities, Devices, Error, Handles, Interop, Module, Progress, SpecialMemory,
};
use lighter_image::{Image, Target};
use lighter_os::copy;
use lighter_os::spans::Spans;
use parking_lot::RwLock;

use crate::library::tolerate;
use crate::memory::{Block, Visible};
use crate::module::{Kernel, Loaded};
use crate::plan::Plan;
use crate::pool::Pool;
use crate::stream_context::StreamContext;
use crate::{Direction, Driver, Function, Move, Result, Stream};

/// The accelerators for all the devices of one back end.
pub fn devices<D: Driver>(drivers: Vec<D>) -> Devices {
    let state = |driver| State {
        driver,
        contexts: Pool::new(),
        running: AtomicUsize::new(0),
        allocations: RwLock::default(),
        visible: RwLock::default(),
        out_of_memory: OnceLock::new(),
    };
    let family = &*drivers.into_iter().map(state).collect::<Vec<_>>().leak();
    family.iter().map(|state| Box::new(Gpu { state, family }) as _).collect()
}

/// It is never dropped, so it serves exit handlers.
pub struct State<D: Driver> {
    driver: D,
    pub contexts: Pool<Box<StreamContext<D>>>,
    /// How many batches run unattended.
    pub running: AtomicUsize,
    /// Device memory. A global has no block.
    pub allocations: RwLock<Spans<Option<Block<D>>>>,
    pub visible: RwLock<Spans<Visible<D>>>,
    /// See [`Accelerator::set_out_of_memory_handler`].
    pub out_of_memory: OnceLock<fn()>,
}

/// A handle to a device.
pub struct Gpu<D: Driver> {
    state: &'static State<D>,
    family: &'static [State<D>],
}

impl<D: Driver> Copy for Gpu<D> {}

impl<D: Driver> Clone for Gpu<D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D: Driver> Gpu<D> {
    pub(crate) fn state(self) -> &'static State<D> {
        self.state
    }

    pub(crate) fn driver(self) -> &'static D {
        &self.state.driver
    }

    pub(crate) fn read(self, device: DeviceAddr, bytes: &mut [u8]) -> Result {
        let (host, size) = (HostAddr(bytes.as_mut_ptr().expose_provenance()), bytes.len());
        self.run_batch(&Batch { downloads: &[Transfer { host, device, size }], ..Batch::default() })
    }

    pub(crate) fn write(self, device: DeviceAddr, bytes: &[u8]) -> Result {
        let (host, size) = (HostAddr(bytes.as_ptr().expose_provenance()), bytes.len());
        self.run_batch(&Batch { uploads: &[Transfer { host, device, size }], ..Batch::default() })
    }

    /// The other device that holds `addr`, if this one cannot read it there.
    fn unreachable_owner(self, addr: DeviceAddr) -> Result<Option<Self>> {
        let others = self.family.iter().filter(|&state| !std::ptr::eq(state, self.state));
        let mut peers = others.map(|state| Self { state, ..self });
        let owned = |peer: Self| {
            let allocations = peer.state.allocations.read();
            Some((peer, allocations.at(addr.0)?.1.as_ref().map(|block| block.addr)))
        };
        let Some((peer, allocation)) = peers.find_map(owned) else { return Ok(None) };
        self.driver().enter()?;
        Ok((!self.driver().reach(peer.driver(), allocation)?).then_some(peer))
    }

    fn relay(self, peer: Self, [from, to]: [DeviceAddr; 2], shape: &Strided<'_>) -> Result {
        copy::through_host(shape, |source, target, buffer| {
            peer.read(from.offset(source), buffer)?;
            self.write(to.offset(target), buffer)
        })
    }
}

impl<D: Driver> Device for Gpu<D> {
    fn allocate(&self, layout: Layout) -> Result<DeviceAddr> {
        self.allocate_device(layout)
    }

    fn free(&self, addr: DeviceAddr, _: Layout) {
        // The block is freed once the lock is released.
        let _block = self.state.allocations.write().remove(addr.0);
    }

    fn run(&self, batch: &Batch<'_>) -> Result {
        self.run_batch(batch)
    }

    fn copy(&self, route: Route, shape: &Strided<'_>) -> Result {
        let size = shape.size();
        let (direction, from, to) = match route {
            _ if size == 0 => return Ok(()),
            Route::Upload { from: host, to: device } if shape.dims.is_empty() => {
                let uploads = &[Transfer { host, device, size }];
                return self.run_batch(&Batch { uploads, ..Batch::default() });
            }
            Route::Download { from: device, to: host } if shape.dims.is_empty() => {
                let downloads = &[Transfer { host, device, size }];
                return self.run_batch(&Batch { downloads, ..Batch::default() });
            }
            Route::Upload { from, to } => (Direction::Upload, from.0, to.0),
            Route::Download { from, to } => (Direction::Download, from.0, to.0),
            Route::Across { from, to } => match self.unreachable_owner(from)? {
                Some(peer) => return self.relay(peer, [from, to], shape),
                None => (Direction::Across, from.0, to.0),
            },
        };
        let planes = shape.dims.iter().rev().skip(1).map(|dim| dim.count).product();
        let staged = if direction == Direction::Across { [0, 0] } else { [planes, size] };
        self.with_staging(staged, &Plan::default(), |staging| {
            shape.planes(|source, target, rows| {
                let (from, to) = (from + source, to + target);
                staging.plane(Move { direction, from, to, size: shape.run }, rows)
            })
        })
    }
}

impl<D: Driver> Accelerator for Gpu<D> {
    fn accepted(&self) -> String {
        self.driver().accepted()
    }

    fn suitability(&self, target: &Target) -> Option<u32> {
        self.driver().suitability(target)
    }

    fn info(&self) -> DeviceInfo<'_> {
        self.driver().description().info()
    }

    fn start(&self) -> Result<Capabilities, Error> {
        let description = self.driver().description();
        self.driver().start()?;
        trace!(Init, 1, "Started {} ({})", description.product, description.uid);
        Ok(description.capabilities)
    }

    fn set_out_of_memory_handler(&self, handler: fn()) {
        self.state.out_of_memory.get_or_init(|| handler);
    }

    fn share_host_memory(&self) {
        self.driver().share_host_memory();
    }

    fn observe_accesses(&self, observer: &'static dyn AccessObserver) -> bool {
        self.driver().observe_accesses(observer)
    }

    fn load(&self, image: &Image<'_>) -> Result<Box<dyn Module>, Error> {
        Ok(Box::new(Loaded::new(*self, image)?))
    }

    /// Drivers fill whole words, so the odd bytes at either end are copied.
    fn fill(&self, range: DeviceRange, value: u8) -> Result {
        let begin = DeviceAddr(range.begin.0.next_multiple_of(4)).min(range.end);
        let words = range.end.since(begin) / 4;
        let ends = [
            DeviceRange { end: begin, ..range },
            DeviceRange { begin: begin.offset(words * 4), ..range },
        ];
        self.with_staging([2, 6], &Plan::default(), |staging| {
            if words > 0 {
                staging.stream.fill(begin.0, u32::from_ne_bytes([value; 4]), words)?;
            }
            ends.into_iter()
                .try_for_each(|end| staging.send_with(end, |_, bytes| bytes.fill(value)))
        })
    }

    fn begin(&self, batch: &Batch<'_>) -> Progress {
        self.begin_batch(batch)
    }

    fn run_timed(&self, batch: &Batch<'_>) -> Result<Option<u64>> {
        self.run_batch_timed(batch)
    }

    fn host_memory(&self) -> Option<&dyn SpecialMemory> {
        Some(self)
    }

    fn interop(&self, sync: bool) -> Result<Option<Box<dyn Interop>>> {
        let driver = self.driver();
        driver.enter()?;
        Ok(Some(Box::new(Foreign { driver, stream: sync.then(|| driver.stream()).transpose()? })))
    }

    fn launch_details(&self, launch: &Launch<'_>, trip_count: u64) -> Option<String> {
        // SAFETY: the runtime launches only the kernels of modules that it holds.
        let kernel = unsafe { Kernel::<D>::of(launch.kernel) };
        let count = launch.arguments.len() + usize::from(launch.convention != Convention::Plain);
        kernel.function.details(launch.grid, count, trip_count)
    }

    fn trim(&self) {
        self.state.contexts.clear();
    }
}

/// An interop object.
struct Foreign<D: Driver> {
    driver: &'static D,
    stream: Option<D::Stream>,
}

impl<D: Driver> Interop for Foreign<D> {
    fn handles(&self) -> Handles {
        self.driver.handles(self.stream.as_ref())
    }

    fn wait(&mut self) -> Result {
        self.driver.enter()?;
        self.stream.as_mut().map_or(Ok(()), Stream::wait_for_foreign)
    }
}

impl<D: Driver> Drop for Foreign<D> {
    fn drop(&mut self) {
        tolerate(D::COMPONENT, self.wait());
    }
}
