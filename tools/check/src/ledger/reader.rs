//! Results that are lost in memory which unchecked code may read, as Python's is.
//!
//! Nothing tells whether it does. So there is a warning if they are still lost when the checked
//! code returns to it, and none for memory that the checked code owns or has since written.

use super::{Allocator, Ledger};
use crate::access::WIDEST;
use crate::shadow::{self, Span, host};

#[derive(Default)]
pub struct Readers {
    /// Whether the checked code is a library that unchecked code calls.
    are_unwatched: bool,
    /// Whether it has a library of its own to give results to, such as BLAS or HDF5.
    has_library: bool,
    /// Such losses, each with the start of the stack of the thread that is yet to return.
    awaited: Vec<(Span, usize)>,
}

impl Ledger {
    pub fn has_unwatched_caller(&mut self) {
        self.readers.are_unwatched = true;
    }

    pub fn has_unwatched_library(&mut self) {
        self.readers.has_library = true;
    }

    /// Results of a bad value have been copied back to `host`. Where their use may never be seen,
    /// that is their use, unless they are only the fringe of an array.
    pub(super) fn deliver_results(&mut self, host: &Span) {
        let is_array_for_library = self.readers.has_library && host.len() > WIDEST;
        if (is_array_for_library || self.reader_is_unwatched(host))
            && let Some(origin) = self.main_source_of(host)
        {
            self.confirm(&origin, None);
        }
    }

    /// Whether this host memory belongs to code whose reads are not seen.
    pub fn reader_is_unwatched(&self, span: &Span) -> bool {
        let addr = span.start;
        self.readers.are_unwatched
            && self.heap.at(addr).is_none_or(|(_, &by)| by == Allocator::Library)
            && self.statics.at(addr).is_none()
            && self.stack_at(addr).is_none()
            && self.shared.at(addr).is_none_or(|(_, how)| how.is_pinned())
    }

    /// A loss has just been recorded for `host`.
    pub(super) fn await_unwatched_reader(&mut self, host: &Span) {
        if !self.reader_is_unwatched(host) {
            return;
        }
        let here = &raw const host as usize;
        let step = self.losses.at(host.start).and_then(|(_, loss)| loss.subject.history.ended);
        // After a tail call, or in a deferred task, no checked function of this thread is to return.
        let will_return = self.reports.object_at(self.reports.caller(step.unwrap_or_default()));
        match self.stack_at(here).filter(|_| will_return.is_some()).map(|it| it.span.clone()) {
            Some(stack) => {
                self.mark_returns(&(here..stack.end));
                self.readers.awaited.retain(|(old, _)| old != host);
                self.readers.awaited.push((host.clone(), stack.start));
            }
            None => self.warn_if_lost(host),
        }
    }

    /// Checked code returns, or jumps away, to the address at `slot`.
    pub(super) fn may_leave_checked_code(&mut self, slot: usize) {
        let stays = |to: usize| self.reports.object_at(to).is_some() || self.code.at(to).is_none();
        if self.readers.awaited.is_empty() || shadow::word(slot).is_none_or(stays) {
            return;
        }
        let stack = self.stack_at(slot).map(|stack| stack.span.start);
        let due = self.readers.awaited.extract_if(.., |(_, own)| Some(*own) == stack);
        due.collect::<Vec<_>>().iter().for_each(|(host, _)| self.warn_if_lost(host));
    }

    fn warn_if_lost(&mut self, host: &Span) {
        self.review(host);
        if let Some(addr) = shadow::first_with(host, host::LOST)
            && let Some((_, loss)) = self.losses.at(addr)
        {
            self.reports.possibly_lost(&loss.subject);
        }
    }
}
