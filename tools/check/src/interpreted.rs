//! The accesses of kernels that a device interprets, as the virtual GPU does. They meet the same
//! shadow and the same ledger as those of rewritten code.

use lighter_device_api::accesses::{AccessObserver, KernelAccess, Purpose};

use crate::access::{Access, Side, Use};
use crate::ledger::{self, Carrier};
use crate::shadow::{self, Span, device};

pub struct Observer;

impl AccessObserver for Observer {
    fn allows(&self, bytes: Span, purpose: Purpose) -> bool {
        let is_move = matches!(purpose, Purpose::Copy { through: Some(_), .. } | Purpose::Paste(_));
        if !shadow::covers(&bytes) || is_move && ledger::is_any_in_transit() {
            return false;
        }
        // SAFETY: they have a state, and nothing below takes it again.
        let states = unsafe { shadow::state_mut(&bytes) };
        let common = states.iter().fold(u8::MAX, |common, state| common & state);
        let makes_valid = purpose.is_store() && common & device::WRITABLE != 0;
        if makes_valid && common != device::VALID {
            states.fill(device::VALID);
        }
        makes_valid || common == device::VALID
    }

    fn judge(&self, KernelAccess { bytes, purpose, thread }: &KernelAccess) -> bool {
        let access = |what, span| {
            let thread = Some(Box::new(thread.clone()));
            Access { thread, ..Access::new(Side::Device, what, span, 0) }
        };
        let judge = |what, span| {
            ledger::with(|ledger| ledger.interpreted_access(&access(what, span))).unwrap_or(false)
        };
        let carrier = |register| Carrier { team: thread.team, thread: thread.thread, register };
        let is_number = || ledger::with(|ledger| ledger.is_number(bytes)).unwrap_or(false);
        match *purpose {
            Purpose::Merge if is_number() => judge(Use::Value, bytes.clone()),
            Purpose::Write | Purpose::Merge => judge(Use::Write, bytes.clone()),
            Purpose::Value => judge(Use::Value, bytes.clone()),
            Purpose::Part => judge(Use::Pick, bytes.clone()),
            Purpose::Copy { before, after, through } => {
                let start = bytes.start.saturating_sub(before.into());
                let is_padding =
                    is_padding(bytes, &(start..bytes.end.saturating_add(after.into())));
                let load = (!is_padding).then(|| access(Use::Value, bytes.clone()));
                let is_carried = through.and_then(|register| {
                    ledger::with(|ledger| ledger.pick_up(carrier(register), load.as_ref()))
                });
                is_padding || is_carried == Some(true) || judge(Use::Value, bytes.clone())
            }
            Purpose::Paste(register) => {
                let can_be_made = judge(Use::Write, bytes.clone());
                ledger::with(|ledger| ledger.put_down(carrier(register), bytes));
                can_be_made
            }
            Purpose::Vector { count, used, read } => {
                elements(bytes, count).all(|(bit, element)| {
                    let is_idle = read & bit == 0 || used & bit == 0 && is_padding(&element, bytes);
                    is_idle || judge(Use::Value, element)
                })
            }
        }
    }

    fn watches(&self, addr: usize) -> bool {
        ledger::with(|ledger| ledger.is_device(addr)).unwrap_or(false)
    }
}

/// The bytes of each element of a vector, with its bit in the masks.
fn elements(vector: &Span, count: u8) -> impl Iterator<Item = (u8, Span)> {
    let size = vector.len() / usize::from(count);
    let starts = vector.clone().step_by(size).zip(0..u8::BITS);
    starts.map(move |(start, index)| (1 << index, start..start + size))
}

/// GPU code copies a structure in small pieces. One that nothing has written is taken for padding
/// if anything else in the `whole` has been written.
fn is_padding(piece: &Span, whole: &Span) -> bool {
    if !shadow::covers(whole) || !shadow::is_all(piece, device::UNSET) {
        return false;
    }
    let (before, after) = (whole.start..piece.start, piece.end..whole.end);
    // SAFETY: both lie in `whole`, which has a state, and it is only read.
    let (before, after) = unsafe { (shadow::state(&before), shadow::state(&after)) };
    meets_written(before.iter().rev()) || meets_written(after.iter())
}

/// Whether unset bytes lead to a written one, and not to the edge of their block.
fn meets_written<'a>(mut states: impl Iterator<Item = &'a u8>) -> bool {
    states.find(|&&state| state != device::UNSET).is_some_and(|state| state & device::WRITABLE != 0)
}
