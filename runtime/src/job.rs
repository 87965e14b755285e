//! Runs one construct on its device: has its entries decoded, and drives the engine.

use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::Relaxed;

use lighter_core::device::{Batch, Launch};
use lighter_core::event::Audience;
use lighter_core::geometry::{self, Grid, Mode, Request};
use lighter_core::storage::Growing;
use lighter_core::{Construct, DeviceError, Entry, Error};
use lighter_tool_api::tool::{Call, Launching, Reached, Watcher};

use crate::construct::{Clauses, Region};
use crate::device::{self, Device};
use crate::info::{self, Printer};
use crate::loader::NamedKernel;
use crate::thread::Context;
use crate::tool::Both;
use crate::{Failure, nowait, thread, tool};

/// A construct that has its device.
pub(crate) struct Job<'a, C> {
    pub device: &'static Device,
    pub call: Call,
    pub region: Option<Region>,
    pub clauses: &'a C,
    pub watcher: Option<&'a dyn Watcher>,
}

impl<C: Clauses> Job<'_, C> {
    /// Runs it inside the tools, and with the printer.
    #[inline(never)]
    pub fn execute_aloud(self) -> Result<(), Failure> {
        let Self { device, call, region, clauses, .. } = self;
        if let Some(region) = region.filter(|_| tool::any()) {
            // An image is loaded before the construct that needs it begins.
            thread::with(|context| context.kernels.get(device, region.id).map(drop))?;
        }
        let entries = |visit: &mut dyn FnMut(Entry)| clauses.entries().for_each(visit);
        tool::construct(&Reached { call, device: device.watched(), entries: &entries }, |tools| {
            if !info::prints() {
                return self.execute_watched(tools);
            }
            let printer = Printer::of_construct(device, call, clauses.entries());
            match tools {
                Some(tools) => self.execute_watched(Some(&Both(&printer, tools))),
                None => self.execute_watched(Some(&printer)),
            }?;
            printer.tables();
            Ok(())
        })
    }

    #[inline(never)]
    fn execute_watched(&self, watcher: Option<&dyn Watcher>) -> Result<(), Failure> {
        Job { watcher, ..*self }.execute()
    }

    #[inline(always)]
    pub fn execute(self) -> Result<(), Failure> {
        thread::with(
            #[inline(always)]
            |Context { construct, device, kernels, .. }| {
                *device = Some(self.device);
                let kernel = match self.region {
                    Some(region) => Some((kernels.get(self.device, region.id)?, region)),
                    None => None,
                };
                self.begin(construct)?;
                self.complete(construct, kernel)
            },
        )
    }

    #[inline(always)]
    fn audience(&self) -> Audience<'_> {
        self.watcher.map(|watcher| watcher as _)
    }

    #[inline(always)]
    fn begin(&self, construct: &mut Construct<Growing>) -> Result<(), Failure> {
        construct.start(self.call.directive, self.call.site);
        self.clauses.decode(construct, self.device, self.audience())?;
        if self.region.is_some() && self.device.has_functions.load(Relaxed) {
            self.device.engine.translate_function_pointers(construct, C::MEMORY)?;
        }
        self.watcher.inspect(|watcher| watcher.decoded(construct));
        match self.device.engine.begin(construct, self.audience()) {
            Ok(()) => Ok(()),
            Err(error) => {
                let has_optionals = self.clauses.has_optional_arguments();
                begin_again(self.device, has_optionals, construct, self.audience(), error)
            }
        }
    }

    /// Has the device do the planned work, and finishes the construct or leaves that to its task.
    #[inline(always)]
    fn complete(
        &self,
        construct: &mut Construct<Growing>,
        kernel: Option<(&NamedKernel, Region)>,
    ) -> Result<(), Failure> {
        let Self { device, call, watcher, .. } = *self;
        let name = || kernel.map(|(kernel, _)| kernel.name);
        if call.nowait
            && watcher.is_none()
            && kernel.is_none_or(|(kernel, _)| kernel.sharer.is_none())
            && (kernel.is_some() || construct.has_work())
            && let Some(reservation) = nowait::reserve(device, construct)
        {
            return reservation.start((device, call), construct, name(), |arguments| {
                kernel.map(|kernel| self.launch(kernel, arguments)).transpose()
            });
        }
        let outcome = match kernel {
            Some(kernel) => self.run_kernel(construct, kernel),
            None => self.run_transfers(construct),
        };
        watcher.inspect(|watcher| watcher.ran());
        let finished = device.engine.finish(construct, outcome, self.audience());
        finished.map_err(|error| Failure::after_begin(error, name()))
    }

    #[inline(always)]
    fn run_kernel(
        &self,
        construct: &Construct<Growing>,
        kernel: (&NamedKernel, Region),
    ) -> Result<(), DeviceError> {
        let (accelerator, launch) =
            (self.device.accelerator(), self.launch(kernel, construct.addresses())?);
        let NamedKernel { kernel, name, sharer } = *kernel.0;
        if let Some(watcher) = self.watcher {
            let request = self.clauses.request();
            watcher.launching(&Launching { name, kernel, launch, request });
        }
        if self.watcher.is_some() || sharer.is_some() {
            return run_attended(self.device, self.watcher, sharer, &construct.batch(Some(launch)));
        }
        match construct.has_work() {
            true => accelerator.run(&construct.batch(Some(launch))),
            false => accelerator.launch(&launch),
        }
    }

    #[inline(always)]
    fn run_transfers(&self, construct: &Construct<Growing>) -> Result<(), DeviceError> {
        if !construct.addresses().is_empty() {
            self.clauses.hand_back(construct.addresses());
        }
        if construct.has_work() {
            self.device.accelerator().run(&construct.batch(None))
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    fn launch<'a>(
        &self,
        (kernel, region): (&NamedKernel, Region),
        arguments: &'a [usize],
    ) -> Result<Launch<'a>, DeviceError> {
        let (kernel, device) = (&kernel.kernel, self.device);
        let on = |grid| Launch::new(kernel.id, grid, region.convention, arguments);
        Ok(match &device.capabilities.grid {
            None if kernel.bounds.mode == Mode::Generic => on(Grid::SINGLE),
            // A CPU kernel that was compiled as for a GPU takes its grid as it was asked for.
            None => {
                let Request { teams, threads, .. } = self.clauses.request();
                let asked = Some(threads[0]).filter(|&limit| limit != 0);
                let limit = asked.into_iter().chain(kernel.bounds.max_threads).min();
                on(Grid::linear(teams[0], limit.unwrap_or(0)))
            }
            Some(limits) => {
                let grid = geometry::grid(limits, &kernel.bounds, &self.clauses.request())?;
                let (bytes, fallback) = self.clauses.shared_memory();
                Launch { shared_bytes: bytes.max(device.shared_bytes), fallback, ..on(grid) }
            }
        })
    }
}

/// Runs the batch of a kernel that is watched, or whose library is a `sharer` of variables.
#[cold]
fn run_attended(
    device: &Device,
    watcher: Option<&dyn Watcher>,
    sharer: Option<NonZeroUsize>,
    batch: &Batch<'_>,
) -> Result<(), DeviceError> {
    let run = |batch: &Batch<'_>| {
        let Some(watcher) = watcher.filter(|watcher| watcher.wants_kernel_time()) else {
            return device.accelerator().run(batch);
        };
        device.accelerator().run_timed(batch)?.inspect(|&took| watcher.kernel_took(took));
        Ok(())
    };
    sharer.map_or_else(|| run(batch), |library| device.run_sharing(library.get(), batch, run))
}

/// A failed `begin` changes nothing, so it can be tried again: without absent optional arguments,
/// or when more memory may be free.
#[cold]
fn begin_again(
    device: &Device,
    has_optionals: bool,
    construct: &mut Construct<Growing>,
    audience: Audience<'_>,
    error: Error,
) -> Result<(), Failure> {
    let mut outcome = Err(error);
    if has_optionals && construct.omit_null_items() {
        outcome = device.engine.begin(construct, audience);
    }
    if outcome.is_err_and(|error| error.is_out_of_memory()) {
        device::trim_all();
        outcome = device.engine.begin(construct, audience);
    }
    Ok(outcome?)
}
