//! What an entry point hands over for a construct, and the choice of its device.

use std::sync::Once;

use lighter_core::device::{Convention, Fallback, HostMemory};
use lighter_core::event::Audience;
use lighter_core::geometry::Request;
use lighter_core::storage::Growing;
use lighter_core::{Construct, Directive, Entry, HostAddr, Site};
use lighter_os::{cancellation, debug, log};
pub use lighter_tool_api::tool::Call;

use crate::device::{self, Device};
use crate::job::Job;
use crate::libomp::{self, Policy};
use crate::{Failure, device_list, failure, info};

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
    /// The way to what their addresses hold.
    const MEMORY: &'static dyn HostMemory;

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

    /// Whether an item at the null address may be an absent optional argument, and no mistake.
    fn has_optional_arguments(&self) -> bool;

    /// Takes the addresses for `use_device_ptr` and `use_device_addr`.
    fn hand_back(&self, addresses: &[usize]);

    /// The grid that a `target` asks for.
    fn request(&self) -> Request;

    /// Its bytes of dynamic shared memory, and what it takes if the device has fewer.
    fn shared_memory(&self) -> (u32, Fallback);
}

/// Runs a construct. Returns false if it is for the host; a failure ends the program.
///
/// # Safety
/// The addresses in `clauses` are as valid as OpenMP demands, and each name and site is zero or
/// the address of a C string in the calling library.
#[inline(always)]
pub unsafe fn run(call: Call, region: Option<Region>, clauses: &impl Clauses) -> bool {
    // Drivers and tools have cancellation points. The simulator defers for its own kernels.
    let _deferred = cancellation::defer_if(|| device::any_remote() || info::is_on());
    let Some(device) = select(call.device, call.site) else { return false };
    let outcome = match info::is_on() {
        false => Job { device, call, region, clauses, watcher: None }.execute(),
        true => Job { device, call, region, clauses, watcher: None }.execute_aloud(),
    };
    if let Err(failure) = outcome {
        failure::of_construct(&failure, Some(device), call.directive, call.site);
    }
    true
}

/// The device for a construct with this `device` clause, where -1 is none; `None` for the host.
#[inline(always)]
pub fn select(number: i64, site: Site) -> Option<&'static Device> {
    let number = if number == -1 { libomp::default_device().into() } else { number };
    device::ready(number).or_else(|| select_other(number, site))
}

/// For the host, or a device that is not ready.
#[inline(never)]
fn select_other(number: i64, site: Site) -> Option<&'static Device> {
    let fail =
        |failure: Failure| -> ! { failure::of_construct(&failure, None, Directive::Target, site) };
    let count = device_list::count();
    // With offload disabled there are no devices.
    match (count == 0).then(libomp::policy) {
        Some(Policy::Mandatory) => fail(Failure::NoDevices),
        Some(Policy::Default) => warn_of_fallback(),
        Some(Policy::Disabled) => {}
        None if number == -1 || number == count as i64 => {}
        None => {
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
    let _whole = crate::uninterrupted();
    WARNED.call_once(|| {
        let reasons = crate::mismatch::explain_absence();
        reasons.iter().for_each(log::warning);
        if !reasons.is_empty() {
            log::warning("Target regions run on the host. Set OMP_TARGET_OFFLOAD=disabled if that is intended.");
        }
    });
}
