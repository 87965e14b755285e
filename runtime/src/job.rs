//! Runs one construct on its device: finds the kernel, and drives the engine.

use std::sync::atomic::Ordering::Relaxed;

use lighter_core::device::{Batch, Convention, Fallback, HostMemory, Launch};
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

/// The host address that stands for a `target`'s kernel, and how that takes its arguments.
pub type Region = (HostAddr, Convention);

/// A construct that has its device. An entry point adds the entries, and then runs it.
pub struct Job {
    device: &'static Device,
    /// Whether it prints info lines or is shown to tools.
    is_observed: bool,
    context: Borrowed,
    _deferred: Deferred,
}

impl Job {
    /// `None` if the construct is for the host.
    ///
    /// # Safety
    /// The site, and the name of each entry that the job is given, is zero or the address of a C
    /// string in the calling library. The entries' addresses are as valid as OpenMP demands.
    #[inline(always)]
    pub unsafe fn open(call: Call) -> Option<Self> {
        // Drivers and tools have cancellation points. The simulator defers for its own kernels.
        let _deferred = cancellation::defer_if(|| device::any_remote() || info::is_on());
        let device = selection::select(call.device, call.site)?;
        let mut context = Borrowed::new();
        context.reached = Some((device, call));
        context.construct.start(call.directive, call.site);
        Some(Self { device, is_observed: info::is_on(), context, _deferred })
    }

    /// Its device, and the construct that takes its entries, with mappers expanded.
    #[inline(always)]
    pub fn parts(&mut self) -> (&'static Device, &mut Construct<Growing>) {
        (self.device, &mut self.context.construct)
    }

    /// Takes its entries as the compiler gave them, if anything will show them.
    #[inline(always)]
    pub fn given(&mut self) -> Option<&mut Vec<Entry>> {
        self.is_observed.then_some(&mut self.context.given)
    }

    /// Runs a data construct. A failure ends the program.
    #[inline(always)]
    pub fn run(&mut self) {
        self.run_with(None, LaunchRequest::default);
    }

    /// Runs a `target`, likewise. Most kernels on the simulator need no `request`.
    #[inline(always)]
    pub fn launch(&mut self, region: Region, request: impl FnOnce() -> LaunchRequest) {
        self.run_with(Some(region), request);
    }

    #[inline(always)]
    fn run_with(&mut self, region: Option<Region>, request: impl FnOnce() -> LaunchRequest) {
        if self.is_observed {
            self.context.observe(region, request(), Ok(()));
        } else if let Err(failure) = self.context.execute(self.device, region, request, None) {
            self.context.fail(&failure);
        }
    }

    /// Ends the program, since its entries could not be decoded.
    #[inline(always)]
    pub fn refuse(&mut self, failure: Failure) {
        self.context.observe(None, LaunchRequest::default(), Err(failure));
    }
}

impl Context {
    fn reached(&self) -> (&'static Device, Call) {
        self.reached.expect("a job is open")
    }

    #[cold]
    fn fail(&self, failure: &Failure) -> ! {
        let (device, call) = self.reached();
        failure::of_construct(failure, Some(device), call.directive, call.site)
    }

    /// Puts the tools and the printer around [`execute`](Self::execute).
    #[inline(never)]
    fn observe(
        &mut self,
        region: Option<Region>,
        request: LaunchRequest,
        mut decoded: Result<(), Failure>,
    ) {
        let (device, call) = self.reached();
        // An image is loaded before the construct that needs it begins.
        if let Some(Err(failure)) =
            region.filter(|_| tool::any()).map(|(id, _)| self.kernels.get(device, id).map(drop))
        {
            self.fail(&failure);
        }
        let mut given = std::mem::take(&mut self.given);
        let entries = |visit: &mut dyn FnMut(Entry)| given.iter().copied().for_each(visit);
        let reached = Reached { call, device: device.watched(), entries: &entries };
        let outcome = tool::construct(&reached, |tools| {
            let printer = info::prints().then(|| Printer::of_construct(device, call, &given));
            let printing = printer.as_ref().map(|printer| printer as &dyn Watcher);
            let both = printing.zip(tools).map(|(printer, tools)| Both(printer, tools));
            std::mem::replace(&mut decoded, Ok(()))?;
            self.execute(
                device,
                region,
                || request,
                both.as_ref().map(|both| both as _).or(printing).or(tools),
            )?;
            printer.as_ref().inspect(|printer| printer.tables());
            Ok(())
        });
        outcome.unwrap_or_else(|failure| self.fail(&failure));
        given.clear();
        self.given = given;
    }

    #[inline(always)]
    fn execute(
        &mut self,
        device: &'static Device,
        region: Option<Region>,
        request: impl FnOnce() -> LaunchRequest,
        watcher: Option<&dyn Watcher>,
    ) -> Result<(), Failure> {
        let Self { construct, kernels, reached, .. } = self;
        let kernel = match region {
            Some((id, convention)) => Some((kernels.get(device, id)?, convention)),
            None => None,
        };
        if kernel.is_some() && device.has_functions.load(Relaxed) {
            // SAFETY: it reads only the items that are about to be copied.
            device.engine.translate_function_pointers(construct, &unsafe { Process::new() })?;
        }
        watcher.inspect(|watcher| watcher.decoded(construct));
        let observer = watcher.map(|watcher| watcher as _);
        device.engine.begin(construct, observer)?;
        // A tool stands around the whole construct, so that is waited for here.
        let name = || kernel.map(|(named, _)| named.name);
        if let Some(reached @ (_, Call { nowait: true, .. })) = reached
            && watcher.is_none()
            && kernel.map_or(construct.has_work(), |(named, _)| named.sharer.is_none())
            && let Some(reservation) = nowait::reserve(device, construct)
        {
            let launcher = kernel.map(|(named, convention)| Launcher {
                named,
                convention,
                request: request(),
            });
            return reservation.start(*reached, construct, name(), move |arguments| {
                launcher.map(|launcher| launcher.launch(device, arguments)).transpose()
            });
        }
        let outcome = match kernel {
            Some((named, convention))
                if watcher.is_none()
                    && named.sharer.is_none()
                    && let Some(launch) =
                        named.as_call(device, convention, construct.addresses()) =>
            {
                run_batch(device, construct, &launch)
            }
            Some((named, convention)) => {
                Launcher { named, convention, request: request() }.run(device, construct, watcher)
            }
            None if construct.has_work() => device.accelerator().run(&construct.batch(None)),
            None => Ok(()),
        };
        watcher.inspect(|watcher| watcher.ran());
        let finished = device.engine.finish(construct, outcome, observer);
        finished.map_err(|error| Failure::after_begin(error, name()))
    }
}

impl NamedKernel {
    /// Its launch, if that is one call whatever the construct asks for: a whole region, on a CPU.
    #[inline(always)]
    fn as_call<'a>(
        &self,
        device: &Device,
        convention: Convention,
        arguments: &'a [usize],
    ) -> Option<Launch<'a>> {
        let is_call =
            device.capabilities.grid.is_none() && self.kernel.bounds.mode == Mode::Generic;
        is_call.then(|| Launch::new(self.kernel.id, Grid::SINGLE, convention, arguments))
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

/// A kernel, and how its `target` launches it.
struct Launcher<'a> {
    named: &'a NamedKernel,
    convention: Convention,
    request: LaunchRequest,
}

impl Launcher<'_> {
    /// Tells a watcher, times the kernel for it, and keeps variables in step among libraries.
    #[inline(never)]
    fn run(
        &self,
        device: &Device,
        construct: &Construct<Growing>,
        watcher: Option<&dyn Watcher>,
    ) -> Result<(), DeviceError> {
        let launch = self.launch(device, construct.addresses())?;
        let (NamedKernel { kernel, name, sharer }, request) = (*self.named, self.request.grid);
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
    fn launch<'a>(
        &self,
        device: &Device,
        arguments: &'a [usize],
    ) -> Result<Launch<'a>, DeviceError> {
        let (kernel, request) = (&self.named.kernel, &self.request);
        let on = |grid| Launch::new(kernel.id, grid, self.convention, arguments);
        Ok(match &device.capabilities.grid {
            _ if let Some(call) = self.named.as_call(device, self.convention, arguments) => call,
            // A CPU kernel that was compiled as for a GPU takes its grid as it was asked for.
            None => {
                let asked = Some(request.grid.threads[0]).filter(|&limit| limit != 0);
                let limit = asked.into_iter().chain(kernel.bounds.max_threads).min();
                on(Grid::linear(request.grid.teams[0], limit.unwrap_or(0)))
            }
            Some(limits) => {
                let grid = geometry::grid(limits, &kernel.bounds, &request.grid)?;
                let shared_bytes = request.shared_bytes.max(device.shared_bytes);
                Launch { shared_bytes, fallback: request.fallback, ..on(grid) }
            }
        })
    }
}
