//! The choice of a construct's device.

use std::sync::Once;

use lighter_core::{Directive, Site};
use lighter_os::{debug, log};

use crate::device::{self, Device};
use crate::libomp::{self, Policy};
use crate::{Failure, device_list, failure};

/// The device for a construct with this `device` clause, where -1 is none; `None` for the host.
#[inline(always)]
pub(crate) fn select(number: i64, site: Site) -> Option<&'static Device> {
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
