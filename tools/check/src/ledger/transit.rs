//! Bad values that the threads of an interpreted kernel have loaded only to store them elsewhere.
//! The badness goes with such a copy. One that never arrives in device memory counts as used.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use super::Ledger;
use super::suspects::Bad;
use crate::access::{Access, Side};
use crate::shadow::{self, Span};

/// Whether [`Transit`] holds anything, for those who must not wait for the ledger.
static IS_ANY: AtomicBool = AtomicBool::new(false);

/// A register of one thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Carrier {
    pub team: u64,
    pub thread: u32,
    pub register: u16,
}

/// Each value's bad bits, and its bytes.
#[derive(Default)]
pub struct Transit(FxHashMap<Carrier, (Bad, Vec<u8>)>);

/// While there are such values, the ledger must hear of each copy, good or bad.
pub fn is_any_in_transit() -> bool {
    IS_ANY.load(Relaxed)
}

impl Ledger {
    /// Fills a register, with nothing bad if there is no `load`. Returns false for one that is not
    /// from device memory, and is yet to be judged.
    pub fn pick_up(&mut self, carrier: Carrier, load: Option<&Access>) -> bool {
        if let Some((earlier, _)) = self.take_from(carrier) {
            self.confirm(&earlier.origin, None);
        }
        let Some(load) = load.filter(|load| self.is_device(load.span.start)) else { return false };
        self.admit(load);
        if let Some(bad) = self.load(load, &load.span, 0) {
            // SAFETY: it is device memory, which the kernel is about to read.
            let value = unsafe { shadow::memory(&load.span) }.to_vec();
            self.transit.0.insert(carrier, (bad, value));
            IS_ANY.store(true, Relaxed);
        }
        true
    }

    /// The register is stored, by a write that has been admitted.
    pub fn put_down(&mut self, carrier: Carrier, to: &Span) {
        if let Some((bad, value)) = self.take_from(carrier)
            && (value.len() != to.len() || !self.store(Side::Device, to.start, &value, &bad))
        {
            self.confirm(&bad.origin, None);
        }
    }

    fn take_from(&mut self, carrier: Carrier) -> Option<(Bad, Vec<u8>)> {
        let taken = self.transit.0.remove(&carrier);
        IS_ANY.store(!self.transit.0.is_empty(), Relaxed);
        taken
    }

    /// No kernel is running, so what is left has gone to shared or local memory.
    pub(super) fn end_transit(&mut self) {
        let mut left: Vec<_> = self.transit.0.drain().collect();
        left.sort_by_key(|(carrier, _)| (carrier.team, carrier.thread, carrier.register));
        left.iter().for_each(|(_, (bad, _))| self.confirm(&bad.origin, None));
        IS_ANY.store(false, Relaxed);
    }
}
