//! Runs one construct on its device: finds the kernel, and drives the engine.

use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::Relaxed;

use lighter_core::device::{Batch, Convention, Fallback, HostMemory, Launch};
use lighter_core::event::Audience;
use lighter_core::geometry::{self, Grid, Mode, Request};
use lighter_core::storage::Growing;
use lighter_core::{Construct, DeviceError, Entry, HostAddr};
use lighter_os::cancellation::{self, Deferred};
pub use lighter_tool_api::tool::Call;
use lighter_tool_api::tool::{Launching, Reached, Watcher};

use crate::device::{self, Device};
use crate::info::{self, Printer};
use crate::loader::NamedKernel;
use crate::thread::{Borrowed, Context};
use crate::tool::Both;
use crate::{Failure, failure, nowait, selection, tool};

/// The memory of this process.
#[derive(Clone, Copy)]
pub struct Process(());

impl Process {
    /// # Safety
    /// Each address that is read through it is null, or that of a pointer.
    #[inline(always)]
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl HostMemory for Process {
    #[inline(always)]
    fn read_pointer(&self, addr: HostAddr) -> HostAddr {
        // SAFETY: `new`'s caller promised a pointer there. Null is an absent optional argument.
        HostAddr(if addr.0 == 0 { 0 } else { unsafe { (addr.0 as *const usize).read_unaligned() } })
    }
}

/// The kernel of a `target`, and what it asks for.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// The host address that stands for the kernel.
    pub id: HostAddr,
    /// How it takes its arguments.
    pub convention: Convention,
    /// Its grid.
    pub request: Request,
    /// Its bytes of dynamic shared memory.
    pub shared_bytes: u32,
    /// What it takes if the device has fewer.
    pub fallback: Fallback,
}

/// A construct that has its device. An entry point adds the entries, and then runs it.
pub struct Job {
    device: &'static Device,
    call: Call,
    /// Whether it prints info lines or is shown to tools.
    is_observed: bool,
    context: Borrowed,
    _deferred: Deferred,
}

impl Job {
    /// `None` if the construct is for the host.
    #[inline(always)]
    pub fn open(call: Call) -> Option<Self> {
        // Drivers and tools have cancellation points. The simulator defers for its own kernels.
        let _deferred = cancellation::defer_if(|| device::any_remote() || info::is_on());
        let device = selection::select(call.device, call.site)?;
        let mut context = Borrowed::new();
        context.device = Some(device);
        context.construct.start(call.directive, call.site);
        Some(Self { device, call, is_observed: info::is_on(), context, _deferred })
    }

    /// Where it runs.
    #[inline(always)]
    pub fn device(&self) -> &'static Device {
        self.device
    }

    /// Takes its entries, with mappers expanded.
    #[inline(always)]
    pub fn construct(&mut self) -> &mut Construct<Growing> {
        &mut self.context.construct
    }

    /// Takes its entries as the compiler gave them, if anything will show them.
    #[inline(always)]
    pub fn given(&mut self) -> Option<&mut Vec<Entry>> {
        self.is_observed.then_some(&mut self.context.given)
    }

    /// Runs it, if it could be `decoded`. A failure ends the program.
    ///
    /// # Safety
    /// The addresses in its entries are as valid as OpenMP demands, and each name and site is zero
    /// or the address of a C string in the calling library.
    #[inline(always)]
    pub unsafe fn run(&mut self, region: Option<Region>, decoded: Result<(), Failure>) {
        let Self { device, call, .. } = *self;
        let run = Run { device, call, region, watcher: None };
        let outcome = match self.is_observed {
            false => decoded.and_then(|()| run.execute(&mut self.context)),
            true => run.observe(&mut self.context, decoded),
        };
        if let Err(failure) = outcome {
            failure::of_construct(&failure, Some(device), call.directive, call.site);
        }
    }
}

/// What a job needs besides its thread's context.
#[derive(Clone, Copy)]
struct Run<'a> {
    device: &'static Device,
    call: Call,
    region: Option<Region>,
    watcher: Option<&'a dyn Watcher>,
}

impl Run<'_> {
    /// Puts the tools and the printer around [`execute`](Self::execute).
    #[inline(never)]
    fn observe(self, context: &mut Context, decoded: Result<(), Failure>) -> Result<(), Failure> {
        let Self { device, call, region, .. } = self;
        if let Some(region) = region.filter(|_| tool::any()) {
            // An image is loaded before the construct that needs it begins.
            context.kernels.get(device, region.id)?;
        }
        let (mut given, mut decoded) = (std::mem::take(&mut context.given), Some(decoded));
        let entries = |visit: &mut dyn FnMut(Entry)| given.iter().copied().for_each(visit);
        let reached = Reached { call, device: device.watched(), entries: &entries };
        let outcome = tool::construct(&reached, |tools| {
            let printer = info::prints().then(|| Printer::of_construct(device, call, &given));
            let printing = printer.as_ref().map(|printer| printer as &dyn Watcher);
            let both = printing.zip(tools).map(|(printer, tools)| Both(printer, tools));
            let watcher = both.as_ref().map(|both| both as _).or(printing).or(tools);
            decoded.take().transpose()?;
            Run { watcher, ..self }.execute(context)?;
            printer.inspect(Printer::tables);
            Ok(())
        });
        given.clear();
        context.given = given;
        outcome
    }

    #[inline(always)]
    fn observer(&self) -> Audience<'_> {
        self.watcher.map(|watcher| watcher as _)
    }

    #[inline(always)]
    fn execute(self, Context { construct, kernels, .. }: &mut Context) -> Result<(), Failure> {
        let Self { device, call, watcher, .. } = self;
        let kernel = match self.region {
            Some(region) => Some((kernels.get(device, region.id)?, region)),
            None => None,
        };
        if kernel.is_some() && device.has_functions.load(Relaxed) {
            // SAFETY: it reads only the items that are about to be copied.
            device.engine.translate_function_pointers(construct, &unsafe { Process::new() })?;
        }
        watcher.inspect(|watcher| watcher.decoded(construct));
        device.engine.begin(construct, self.observer())?;
        let name = || kernel.map(|(kernel, _)| kernel.name);
        // A tool stands around the whole construct, so that is waited for here.
        if call.nowait
            && watcher.is_none()
            && kernel.is_none_or(|(kernel, _)| kernel.sharer.is_none())
            && (kernel.is_some() || construct.has_work())
            && let Some(reservation) = nowait::reserve(device, construct)
        {
            return reservation.start((device, call), construct, name(), move |arguments| {
                kernel.map(|kernel| launch(device, kernel, arguments)).transpose()
            });
        }
        let outcome = match kernel {
            Some(kernel) => self.run_kernel(construct, kernel),
            None if construct.has_work() => device.accelerator().run(&construct.batch(None)),
            None => Ok(()),
        };
        watcher.inspect(|watcher| watcher.ran());
        let finished = device.engine.finish(construct, outcome, self.observer());
        finished.map_err(|error| Failure::after_begin(error, name()))
    }

    #[inline(always)]
    fn run_kernel(
        &self,
        construct: &Construct<Growing>,
        kernel: (&NamedKernel, Region),
    ) -> Result<(), DeviceError> {
        let launch = launch(self.device, kernel, construct.addresses())?;
        let (&NamedKernel { kernel, name, sharer }, Region { request, .. }) = kernel;
        if let Some(watcher) = self.watcher {
            watcher.launching(&Launching { name, kernel, launch, request });
        }
        if self.watcher.is_some() || sharer.is_some() {
            return run_timed_or_sharing(
                self.device,
                self.watcher,
                sharer,
                &construct.batch(Some(launch)),
            );
        }
        match construct.has_work() {
            true => self.device.accelerator().run(&construct.batch(Some(launch))),
            false => self.device.accelerator().launch(&launch),
        }
    }
}

#[inline(always)]
fn launch<'a>(
    device: &Device,
    (NamedKernel { kernel, .. }, region): (&NamedKernel, Region),
    arguments: &'a [usize],
) -> Result<Launch<'a>, DeviceError> {
    let on = |grid| Launch::new(kernel.id, grid, region.convention, arguments);
    Ok(match &device.capabilities.grid {
        None if kernel.bounds.mode == Mode::Generic => on(Grid::SINGLE),
        // A CPU kernel that was compiled as for a GPU takes its grid as it was asked for.
        None => {
            let Request { teams, threads, .. } = region.request;
            let asked = Some(threads[0]).filter(|&limit| limit != 0);
            let limit = asked.into_iter().chain(kernel.bounds.max_threads).min();
            on(Grid::linear(teams[0], limit.unwrap_or(0)))
        }
        Some(limits) => {
            let grid = geometry::grid(limits, &kernel.bounds, &{ region.request })?;
            let shared_bytes = region.shared_bytes.max(device.shared_bytes);
            Launch { shared_bytes, fallback: region.fallback, ..on(grid) }
        }
    })
}

/// Runs the batch of a kernel that a tool may time, or whose library is a `sharer` of variables.
#[cold]
fn run_timed_or_sharing(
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
