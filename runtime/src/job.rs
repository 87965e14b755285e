//! Runs one construct on its device: finds the kernel, and drives the engine.

use std::sync::atomic::Ordering::Relaxed;

use lighter_core::device::{Batch, Convention, Fallback, HostMemory, Launch};
use lighter_core::geometry::{self, Grid, KernelBounds, Mode, Request};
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

    /// Takes what a `target` asks of its launch.
    #[inline(always)]
    pub fn request(&mut self, request: LaunchRequest) {
        self.context.request = request;
    }

    /// Runs it. A failure ends the program.
    #[inline(always)]
    pub fn run(&mut self, region: Option<Region>) {
        if self.is_observed {
            self.context.observe(region, Ok(()));
        } else if let Err(failure) = self.context.execute(self.device, region, None) {
            self.context.fail(&failure);
        }
    }

    /// Ends the program, since its entries could not be decoded.
    #[inline(always)]
    pub fn refuse(&mut self, failure: Failure) {
        self.context.observe(None, Err(failure));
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
    fn observe(&mut self, region: Option<Region>, mut decoded: Result<(), Failure>) {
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
        watcher: Option<&dyn Watcher>,
    ) -> Result<(), Failure> {
        let Self { construct, kernels, request, reached, .. } = self;
        let kernel = match region {
            Some((id, convention)) => {
                Some(Launcher { named: kernels.get(device, id)?, convention, request })
            }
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
        if let Some((_, call @ Call { nowait: true, .. })) = reached
            && watcher.is_none()
            && let Some(started) = leave_running((device, *call), construct, kernel)
        {
            return started;
        }
        let outcome = match kernel {
            Some(kernel) => kernel.run(device, construct, watcher),
            None if construct.has_work() => device.accelerator().run(&construct.batch(None)),
            None => Ok(()),
        };
        watcher.inspect(|watcher| watcher.ran());
        let finished = device.engine.finish(construct, outcome, observer);
        finished
            .map_err(|error| Failure::after_begin(error, kernel.map(|kernel| kernel.named.name)))
    }
}

/// Starts the batch of a `nowait` construct and leaves the rest to its task, if that is of use.
#[inline(never)]
fn leave_running(
    (device, call): (&'static Device, Call),
    construct: &mut Construct<Growing>,
    kernel: Option<Launcher<'_>>,
) -> Option<Result<(), Failure>> {
    kernel.map_or(construct.has_work(), |kernel| kernel.named.sharer.is_none()).then_some(())?;
    let (reservation, name) =
        (nowait::reserve(device, construct)?, kernel.map(|one| one.named.name));
    Some(reservation.start((device, call), construct, name, |arguments| {
        kernel.map(|kernel| kernel.launch(device, arguments)).transpose()
    }))
}

/// A kernel, and how its `target` launches it.
#[derive(Clone, Copy)]
struct Launcher<'a> {
    named: &'a NamedKernel,
    convention: Convention,
    request: &'a LaunchRequest,
}

impl Launcher<'_> {
    #[inline(always)]
    fn run(
        self,
        device: &Device,
        construct: &Construct<Growing>,
        watcher: Option<&dyn Watcher>,
    ) -> Result<(), DeviceError> {
        let launch = self.launch(device, construct.addresses())?;
        if watcher.is_some() || self.named.sharer.is_some() {
            return self.run_watched_or_sharing(device, construct, &launch, watcher);
        }
        match construct.has_work() {
            true => device.accelerator().run(&construct.batch(Some(launch))),
            false => device.accelerator().launch(&launch),
        }
    }

    /// Tells a watcher, times the kernel for it, and keeps variables in step among libraries.
    #[inline(never)]
    fn run_watched_or_sharing(
        self,
        device: &Device,
        construct: &Construct<Growing>,
        &launch: &Launch<'_>,
        watcher: Option<&dyn Watcher>,
    ) -> Result<(), DeviceError> {
        let (NamedKernel { kernel, name, sharer }, request) = (*self.named, self.request.grid);
        watcher.inspect(|watcher| watcher.launching(&Launching { name, kernel, launch, request }));
        let run = |batch: &Batch<'_>| {
            let Some(watcher) = watcher.filter(|watcher| watcher.wants_kernel_time()) else {
                return device.accelerator().run(batch);
            };
            device.accelerator().run_timed(batch)?.inspect(|&took| watcher.kernel_took(took));
            Ok(())
        };
        let batch = &construct.batch(Some(launch));
        sharer.map_or_else(|| run(batch), |library| device.run_sharing(library.get(), batch, run))
    }

    #[inline(always)]
    fn launch<'a>(
        self,
        device: &Device,
        arguments: &'a [usize],
    ) -> Result<Launch<'a>, DeviceError> {
        let kernel = &self.named.kernel;
        let mut launch = Launch::new(kernel.id, Grid::SINGLE, self.convention, arguments);
        if device.capabilities.grid.is_some() || kernel.bounds.mode != Mode::Generic {
            self.request.apply(device, &kernel.bounds, &mut launch)?;
        }
        Ok(launch)
    }
}

impl LaunchRequest {
    #[inline(never)]
    fn apply(
        &self,
        device: &Device,
        bounds: &KernelBounds,
        launch: &mut Launch<'_>,
    ) -> Result<(), DeviceError> {
        let Some(limits) = &device.capabilities.grid else {
            // A CPU kernel that was compiled as for a GPU takes its grid as it was asked for.
            let asked = Some(self.grid.threads[0]).filter(|&limit| limit != 0);
            let limit = asked.into_iter().chain(bounds.max_threads).min();
            launch.grid = Grid::linear(self.grid.teams[0], limit.unwrap_or(0));
            return Ok(());
        };
        launch.grid = geometry::grid(limits, bounds, &self.grid)?;
        (launch.shared_bytes, launch.fallback) =
            (self.shared_bytes.max(device.shared_bytes), self.fallback);
        Ok(())
    }
}
