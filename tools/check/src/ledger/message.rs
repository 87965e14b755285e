//! What a message-passing library does to mapped memory, and to device memory that it is given.

use super::{Launch, Ledger};
use crate::access::{Access, Side, Use};
use crate::shadow::Span;

impl Ledger {
    /// The library has written these host bytes, perhaps where no hook saw it and some time ago.
    /// So they are newer than any copy, whatever a kernel has done to that.
    pub fn received(&mut self, runs: &[Span]) {
        self.settle();
        for (part, copy) in runs.iter().flat_map(|run| self.watched(run)).collect::<Vec<_>>() {
            self.pairs.at_mut(copy).into_iter().for_each(|pair| pair.see_copy(&part));
            self.catch_up(copy, &part);
        }
    }

    /// A GPU-aware library reaches device memory as a kernel does. `pc` is in the call of `routine`.
    pub fn library_reaches_device(
        &mut self,
        routine: &'static str,
        pc: usize,
        what: Use,
        runs: &[Span],
    ) {
        self.settle();
        let step = self.reports.step(routine, Default::default(), pc + 1);
        let frame = &raw const step as usize;
        let (named, pointers, strays) = Default::default();
        self.running.push(Launch { step, device: 0, frame, named, pointers, strays });
        runs.iter().for_each(|run| self.access(&Access::new(Side::Device, what, run.clone(), 0)));
        self.running.pop();
    }
}
