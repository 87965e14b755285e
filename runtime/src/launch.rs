//! Gives a `target`'s kernel its grid, and runs it with the construct's batch.

use lighter_core::device::{Batch, Convention, Fallback, Launch};
use lighter_core::geometry::{self, Grid, Mode, Request};
use lighter_core::storage::Growing;
use lighter_core::{Construct, DeviceError};
use lighter_tool_api::tool::{Launching, Watcher};

use crate::device::Device;
use crate::loader::NamedKernel;

/// What a `target` asks of its launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchRequest {
    /// Its teams and threads.
    pub grid: Request,
    /// Its bytes of dynamic shared memory.
    pub shared_bytes: u32,
    /// What it takes if the device has fewer.
    pub fallback: Fallback,
}

/// A kernel, and how it takes its arguments.
#[derive(Clone, Copy)]
pub(crate) struct Launcher<'a> {
    pub named: &'a NamedKernel,
    pub convention: Convention,
}

impl Launcher<'_> {
    /// Runs the construct's batch with this kernel in it.
    #[inline(always)]
    pub fn run(
        self,
        device: &Device,
        construct: &Construct<Growing>,
        request: impl FnOnce() -> LaunchRequest,
        watcher: Option<&dyn Watcher>,
    ) -> Result<(), DeviceError> {
        if watcher.is_none() && self.named.sharer.is_none() && !self.has_grid(device) {
            return run_batch(device, construct, &self.on(Grid::SINGLE, construct.addresses()));
        }
        self.run_with_request(device, construct, &request(), watcher)
    }

    /// Also tells a watcher, times the kernel for it, and keeps variables in step among libraries.
    #[inline(never)]
    fn run_with_request(
        self,
        device: &Device,
        construct: &Construct<Growing>,
        request: &LaunchRequest,
        watcher: Option<&dyn Watcher>,
    ) -> Result<(), DeviceError> {
        let launch = self.launch(device, request, construct.addresses())?;
        let (NamedKernel { kernel, name, sharer }, request) = (*self.named, request.grid);
        watcher.inspect(|watcher| watcher.launching(&Launching { name, kernel, launch, request }));
        let timer = watcher.filter(|watcher| watcher.wants_kernel_time());
        if timer.is_none() && sharer.is_none() {
            return run_batch(device, construct, &launch);
        }
        let run = |batch: &Batch<'_>| {
            let Some(timer) = timer else { return device.accelerator().run(batch) };
            device.accelerator().run_timed(batch)?.inspect(|&took| timer.kernel_took(took));
            Ok(())
        };
        let batch = &construct.batch(Some(launch));
        sharer.map_or_else(|| run(batch), |library| device.run_sharing(library.get(), batch, run))
    }

    #[inline(always)]
    pub fn launch<'a>(
        self,
        device: &Device,
        request: &LaunchRequest,
        arguments: &'a [usize],
    ) -> Result<Launch<'a>, DeviceError> {
        let bounds = &self.named.kernel.bounds;
        Ok(match &device.capabilities.grid {
            _ if !self.has_grid(device) => self.on(Grid::SINGLE, arguments),
            // A CPU kernel that was compiled as for a GPU takes its grid as it was asked for.
            None => {
                let asked = Some(request.grid.threads[0]).filter(|&limit| limit != 0);
                let limit = asked.into_iter().chain(bounds.max_threads).min();
                self.on(Grid::linear(request.grid.teams[0], limit.unwrap_or(0)), arguments)
            }
            Some(limits) => {
                let launch = self.on(geometry::grid(limits, bounds, &request.grid)?, arguments);
                let shared_bytes = request.shared_bytes.max(device.shared_bytes);
                Launch { shared_bytes, fallback: request.fallback, ..launch }
            }
        })
    }

    /// False for a whole region on a CPU, which is one call and makes its own teams.
    #[inline(always)]
    fn has_grid(self, device: &Device) -> bool {
        device.capabilities.grid.is_some() || self.named.kernel.bounds.mode != Mode::Generic
    }

    #[inline(always)]
    fn on(self, grid: Grid, arguments: &[usize]) -> Launch<'_> {
        Launch::new(self.named.kernel.id, grid, self.convention, arguments)
    }
}

#[inline(always)]
fn run_batch(
    device: &Device,
    construct: &Construct<Growing>,
    launch: &Launch<'_>,
) -> Result<(), DeviceError> {
    match construct.has_work() {
        true => device.accelerator().run(&construct.batch(Some(*launch))),
        false => device.accelerator().launch(launch),
    }
}
