//! The accesses of kernels that a device interprets, as the virtual GPU does. They meet the same
//! shadow and the same ledger as those of rewritten code.

use lighter_host::accesses::{AccessObserver, KernelAccess, Purpose};

use crate::access::{Access, Side, Use};
use crate::ledger;
use crate::shadow::{self, Span, device};

pub struct Observer;

impl AccessObserver for Observer {
    fn allows(&self, bytes: Span, purpose: Purpose) -> bool {
        let states = if shadow::covers(&bytes) { shadow::state(&bytes) } else { return false };
        let common = states.iter().fold(u8::MAX, |common, state| common & state);
        let makes_valid = purpose == Purpose::Write && common & device::WRITABLE != 0;
        if makes_valid && common != device::VALID {
            states.fill(device::VALID);
        }
        makes_valid || common == device::VALID
    }

    fn judge(&self, KernelAccess { bytes, purpose, thread }: &KernelAccess) -> bool {
        let what = match purpose {
            Purpose::Write => Use::Write,
            Purpose::Copy if is_padding(bytes) => return true,
            Purpose::Value | Purpose::Copy => Use::Value,
            Purpose::Part => Use::Pick,
        };
        let thread = Some(Box::new(thread.clone()));
        let access = Access { thread, ..Access::new(Side::Device, what, bytes.clone(), 0) };
        ledger::with(|ledger| ledger.interpreted_access(&access)).unwrap_or(false)
    }

    fn watches(&self, addr: usize) -> bool {
        ledger::with(|ledger| ledger.is_device(addr)).unwrap_or(false)
    }
}

/// GPU code copies a structure in small pieces. One that nothing has written is taken for padding
/// if what is written ends in the middle of its eight bytes, or of the eight before them.
fn is_padding(bytes: &Span) -> bool {
    let before = (bytes.start & !7).saturating_sub(8)..bytes.start;
    let last_written = || shadow::state(&before).iter().rposition(|&state| state == device::VALID);
    shadow::covers(&(before.start..bytes.end))
        && shadow::all(shadow::state(bytes), device::UNSET)
        && last_written().is_some_and(|offset| offset % 8 != 7)
}
