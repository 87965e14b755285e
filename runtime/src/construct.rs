//! Runs one construct: chooses its device, has its entries decoded, and drives the engine.

use std::sync::Once;

use lighter_core::device::{Batch, Convention, Launch};
use lighter_core::event::Audience;
use lighter_core::geometry::{self, Grid, Mode, Request};
use lighter_core::storage::Growing;
use lighter_core::{Construct, DeviceError, Directive, Entry, HostAddr, Site};
pub use lighter_host::tool::Call;
use lighter_host::tool::{Launching, Reached, Watcher};
use lighter_host::{debug, log};

use crate::device::{self, Device};
use crate::info::{self, Printer};
use crate::libomp::{self, Policy};
use crate::loader::NamedKernel;
use crate::thread::Context;
use crate::tool::{self, Both};
use crate::{Failure, failure, nowait, roster, thread};

/// The kernel of a `target`, and what it asks for.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// The host address that stands for the kernel.
    pub id: HostAddr,
    /// How it takes its arguments.
    pub convention: Convention,
}

/// A construct's clauses, in whatever form the compiler gave them.
pub trait Clauses {
    /// The entries as they were given, for the info lines.
    fn entries(&self) -> impl ExactSizeIterator<Item = Entry> + Clone;

    /// Adds the entries to `construct`, with mappers expanded. Sections that are not contiguous
    /// go straight to the device's engine, before any other entry is added.
    fn decode(
        &self,
        construct: &mut Construct<Growing>,
        device: &Device,
        audience: Audience<'_>,
    ) -> Result<(), Failure>;

    /// Takes the addresses for `use_device_ptr` and `use_device_addr`.
    fn hand_back(&self, addresses: &[usize]);

    /// The grid and the bytes of dynamic shared memory that a `target` asks for.
    fn request(&self) -> (Request, u32);
}

/// Runs a construct. Returns false if it is for the host; a failure ends the program.
///
/// # Safety
/// The addresses in `clauses` are as valid as OpenMP demands, and each name and site is zero or
/// the address of a C string in the calling library.
#[inline(always)]
pub unsafe fn run(call: Call, region: Option<Region>, clauses: &impl Clauses) -> bool {
    let number = if call.device == -1 { libomp::default_device().into() } else { call.device };
    let Some(device) = device::ready(number).or_else(|| select(number, call.site)) else {
        return false;
    };
    let outcome = match info::is_on() {
        false => execute(device, call, region, clauses, None),
        true => execute_aloud(device, call, region, clauses),
    };
    if let Err(failure) = outcome {
        failure::of_construct(&failure, Some(device), call.directive, call.site);
    }
    true
}

/// The device for a construct, or `None` for the host.
#[cold]
pub fn select(number: i64, site: Site) -> Option<&'static Device> {
    let fail =
        |failure: Failure| -> ! { failure::of_construct(&failure, None, Directive::Target, site) };
    let count = roster::count();
    match libomp::policy() {
        Policy::Mandatory if count == 0 => fail(Failure::NoDevices),
        Policy::Default if count == 0 => warn_of_fallback(),
        Policy::Disabled => {}
        _ if number == -1 || number == count as i64 => {}
        _ => {
            return device::open(number)
                .unwrap_or_else(|f| fail(f))
                .or_else(|| fail(Failure::NoSuchDevice(number)));
        }
    }
    debug!(
        Omptarget,
        Interface,
        1,
        "The construct at {} is for the host",
        crate::source::location(site)
    );
    None
}

fn warn_of_fallback() {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        let reasons = crate::mismatch::explain_absence();
        reasons.iter().for_each(log::warning);
        if !reasons.is_empty() {
            log::warning("Target regions run on the host. Set OMP_TARGET_OFFLOAD=disabled if that is intended.");
        }
    });
}

/// Runs a construct inside the tools, and with the printer.
#[inline(never)]
fn execute_aloud(
    device: &'static Device,
    call: Call,
    region: Option<Region>,
    clauses: &impl Clauses,
) -> Result<(), Failure> {
    if let Some(region) = region.filter(|_| tool::any()) {
        // An image is loaded before the construct that needs it begins.
        thread::with(|context| context.kernels.get(device, region.id).map(drop))?;
    }
    let entries = |visit: &mut dyn FnMut(Entry)| clauses.entries().for_each(visit);
    let run =
        |watcher: Option<&dyn Watcher>| execute_watched(device, call, region, clauses, watcher);
    tool::construct(&Reached { call, device: device.watched(), entries: &entries }, |tools| {
        if !info::prints() {
            return run(tools);
        }
        let printer = Printer::of_construct(device, call, clauses.entries());
        match tools {
            Some(tools) => run(Some(&Both(&printer, tools))),
            None => run(Some(&printer)),
        }?;
        printer.tables();
        Ok(())
    })
}

#[inline(never)]
fn execute_watched(
    device: &'static Device,
    call: Call,
    region: Option<Region>,
    clauses: &impl Clauses,
    watcher: Option<&dyn Watcher>,
) -> Result<(), Failure> {
    execute(device, call, region, clauses, watcher)
}

#[inline(always)]
fn execute(
    device: &'static Device,
    call: Call,
    region: Option<Region>,
    clauses: &impl Clauses,
    watcher: Option<&dyn Watcher>,
) -> Result<(), Failure> {
    let audience: Audience<'_> = watcher.map(|watcher| watcher as _);
    thread::with(
        #[inline(always)]
        |Context { construct, kernels, .. }| {
            let kernel = match region {
                Some(region) => Some(kernels.get(device, region.id)?),
                None => None,
            };
            construct.start(call.directive, call.site);
            clauses.decode(construct, device, audience)?;
            watcher.inspect(|watcher| watcher.decoded(construct));
            if let Err(error) = device.engine.begin(construct, audience) {
                begin_again(device, construct, audience, error)?;
            }
            if call.nowait
                && audience.is_none()
                && (kernel.is_some() || construct.has_work())
                && let Some(reservation) = nowait::reserve(device, construct)
            {
                return reservation.start(
                    (device, call),
                    construct,
                    kernel.map(|k| k.name),
                    |words| Some(launch(device, kernel?, region?, clauses, words)),
                );
            }
            let outcome = match kernel.zip(region) {
                Some((kernel, region)) => {
                    let launch = launch(device, kernel, region, clauses, construct.addresses());
                    if let Some(watcher) = watcher {
                        let (NamedKernel { kernel, name }, request) =
                            (*kernel, clauses.request().0);
                        watcher.launching(&Launching { name, kernel, launch, request });
                    }
                    match (watcher.filter(|w| w.wants_kernel_time()), construct.has_work()) {
                        (Some(watcher), _) => {
                            run_timed(device, &construct.batch(Some(launch)), watcher)
                        }
                        (None, true) => device.accelerator().run(&construct.batch(Some(launch))),
                        (None, false) => device.accelerator().launch(&launch),
                    }
                }
                None => {
                    if !construct.addresses().is_empty() {
                        clauses.hand_back(construct.addresses());
                    }
                    if construct.has_work() {
                        device.accelerator().run(&construct.batch(None))
                    } else {
                        Ok(())
                    }
                }
            };
            watcher.inspect(|watcher| watcher.ran());
            let finished = device.engine.finish(construct, outcome, audience);
            finished.map_err(|error| Failure::after_begin(error, kernel.map(|kernel| kernel.name)))
        },
    )
}

fn run_timed(device: &Device, batch: &Batch<'_>, watcher: &dyn Watcher) -> Result<(), DeviceError> {
    device.accelerator().run_timed(batch)?.inspect(|&took| watcher.kernel_took(took));
    Ok(())
}

/// A failed `begin` changes nothing, so it can be tried again when more memory may be free.
#[cold]
fn begin_again(
    device: &Device,
    construct: &mut Construct<Growing>,
    audience: Audience<'_>,
    error: lighter_core::Error,
) -> Result<(), Failure> {
    if !error.is_out_of_memory() {
        return Err(error.into());
    }
    device::trim_all();
    Ok(device.engine.begin(construct, audience)?)
}

#[inline(always)]
fn launch<'a>(
    device: &Device,
    &NamedKernel { kernel, .. }: &NamedKernel,
    Region { convention, .. }: Region,
    clauses: &impl Clauses,
    arguments: &'a [usize],
) -> Launch<'a> {
    let (grid, shared_bytes) = match &device.character.grid {
        None if kernel.bounds.mode == Mode::Generic => (Grid::SINGLE, 0),
        None => {
            let Request { teams, threads, .. } = clauses.request().0;
            let limit = Some(threads[0]).filter(|&limit| limit != 0).or(kernel.bounds.max_threads);
            (Grid::linear(teams[0], limit.unwrap_or(0)), 0)
        }
        Some(limits) => {
            let (request, shared_bytes) = clauses.request();
            (
                geometry::grid(limits, &kernel.bounds, &request),
                shared_bytes.max(device.shared_bytes),
            )
        }
    };
    Launch { kernel: kernel.id, grid, shared_bytes, convention, arguments }
}
