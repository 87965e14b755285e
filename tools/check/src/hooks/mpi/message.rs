//! Tells the ledger of the bytes that are sent and received.

use super::datatype::Layout;
use super::relay::Call;
use crate::access::{Side, Use};
use crate::hooks::call::needs_ledger;
use crate::hooks::span;
use crate::shadow::{self, Span};
use crate::{ledger, process};

/// A buffer, or a place for one.
pub struct Message {
    pub address: usize,
    pub layout: Layout,
}

impl Message {
    pub fn send(&self, call: &Call) {
        for run in self.on_host(call, Use::Copy, usize::MAX) {
            call.caller().uses(run);
        }
    }

    /// So many bytes have arrived, at most.
    pub fn receive(&self, call: &Call, size: usize) {
        let runs = self.on_host(call, Use::Write, size);
        if !runs.is_empty() {
            runs.iter().for_each(|run| call.caller().writes(run.clone()));
            ledger::with(|ledger| ledger.received(&runs));
        }
    }

    /// Deals with a buffer in device memory. Returns the runs of any other that need the ledger.
    fn on_host(&self, call: &Call, what: Use, size: usize) -> Vec<Span> {
        let mut runs = self.runs(size);
        let is_device = |first: &Span| ledger::with(|ledger| ledger.is_device(first.start));
        let side =
            if runs.first().and_then(is_device) == Some(true) { Side::Device } else { Side::Host };
        // What the host has written in an open page is not yet in the state of its copy.
        runs.retain(|run| side == Side::Device || shadow::covers(run) && needs_ledger(side, run));
        if side == Side::Device {
            process::note_stack();
            let (name, pc, runs) = (&call.entry.name, call.caller().pc, std::mem::take(&mut runs));
            ledger::with(|ledger| ledger.library_reaches_device(name, pc, what, &runs));
        }
        runs
    }

    /// The first `size` bytes, with neighbouring runs joined.
    fn runs(&self, mut size: usize) -> Vec<Span> {
        let mut runs = Vec::<Span>::new();
        self.layout.runs(self.address, &mut |start, length| {
            let run = span(start, Some(length.min(size)).filter(|&length| length > 0)?);
            size -= run.len();
            match runs.last_mut() {
                Some(last) if last.end == run.start => last.end = run.end,
                _ => runs.push(run),
            }
            Some(())
        });
        runs
    }
}
