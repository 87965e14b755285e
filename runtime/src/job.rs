//! Runs one construct on its device: finds the kernel, and drives the engine.

use std::sync::atomic::Ordering::Relaxed;

use lighter_core::device::{Convention, HostMemory};
use lighter_core::storage::Growing;
use lighter_core::{Construct, Entry, HostAddr};
use lighter_os::cancellation::{self, Deferred};
pub use lighter_tool_api::tool::Call;
use lighter_tool_api::tool::{Reached, Watcher};

use crate::device::{self, Device};
use crate::info::{self, Printer};
pub use crate::launch::LaunchRequest;
use crate::launch::Launcher;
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
            let watcher = both.as_ref().map(|both| both as _).or(printing).or(tools);
            self.execute(device, region, || request, watcher)?;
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
            Some((id, convention)) => {
                Some(Launcher { named: kernels.get(device, id)?, convention })
            }
            None => None,
        };
        if kernel.is_some() && device.has_functions.load(Relaxed) {
            // SAFETY: it reads only the items that are about to be copied.
            device.engine.translate_function_pointers(construct, &unsafe { Process::new() })?;
        }
        watcher.inspect(|watcher| watcher.decoded(construct));
        let (observer, name) =
            (watcher.map(|watcher| watcher as _), || kernel.map(|one| one.named.name));
        device.engine.begin(construct, observer)?;
        // A tool stands around the whole construct, so an observed one is waited for here.
        if let (Some(reached @ (_, Call { nowait: true, .. })), None) = (reached, watcher)
            && kernel.map_or(construct.has_work(), |kernel| kernel.named.sharer.is_none())
            && let Some(reservation) = nowait::reserve(device, construct)
        {
            let request = request();
            return reservation.start(*reached, construct, name(), move |arguments| {
                kernel.map(|kernel| kernel.launch(device, &request, arguments)).transpose()
            });
        }
        let outcome = match kernel {
            Some(kernel) => kernel.run(device, construct, request, watcher),
            None if construct.has_work() => device.accelerator().run(&construct.batch(None)),
            None => Ok(()),
        };
        watcher.inspect(|watcher| watcher.ran());
        let finished = device.engine.finish(construct, outcome, observer);
        finished.map_err(|error| Failure::after_begin(error, name()))
    }
}
