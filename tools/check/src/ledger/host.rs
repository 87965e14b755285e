//! The host's accesses, and the host memory that mappings have spoilt.

use std::sync::Arc;

use super::compare::changed_unseen;
use super::{History, Ledger, Owner, Pair};
use crate::access::{Access, Use};
use crate::report::{Label, Subject};
use crate::shadow::{self, Span, device, host};

/// The story of spoilt host bytes.
pub struct Loss {
    pub subject: Subject,
    /// The address of the first of `bytes`.
    start: usize,
    /// The host's bytes at the time. Once they change, a library has written there.
    bytes: Box<[u8]>,
}

impl Ledger {
    pub(super) fn host_access(&mut self, access: &Access) {
        for part in shadow::pages(access.span.clone()).filter(|part| !shadow::is_all(part, 0)) {
            // A kernel may have used it, as a stack or a library's memory.
            shadow::replace(&part, |flags| flags & device::WRITABLE != 0, 0);
            if access.what == Use::Return {
                return self.frame_may_end(part.start);
            }
            if shadow::has_any(&part, host::ARMED) {
                self.open(&part);
            }
            if access.what == Use::Write {
                shadow::fill(&part, 0);
            } else {
                shadow::clear(&part, host::RETURN);
            }
        }
    }

    /// Drops the marks of the pages, among those of `span`, that a library has written to.
    pub(super) fn review(&mut self, span: &Span) {
        for (whole, loss) in self.losses.overlapping(span) {
            for part in shadow::pages(shadow::common(&whole, span)) {
                let near = shadow::common(&whole, &shadow::page_of(part.start));
                let before = &loss.bytes[near.start - loss.start..][..near.len()];
                if shadow::has_any(&part, host::SPOILT)
                    && changed_unseen(&near, before, host::SPOILT)
                {
                    shadow::clear(&near, host::SPOILT);
                }
            }
        }
    }

    /// Marks the host bytes whose newer copies end with this mapping.
    pub(super) fn mark_lost(&mut self, mut pair: Pair) {
        let (host, mut any) = (pair.host().clone(), false);
        self.review(&host);
        for page in shadow::pages(host.clone()) {
            // SAFETY: the mapping was watched until now, so its host memory is readable.
            if pair.seen_of(&page) == unsafe { shadow::memory(&page) } {
                any |= self.mark_newer(&pair, &page, host::LOST);
            }
        }
        if any {
            self.record_loss(&host, pair.subject(), pair.seen);
            self.await_unwatched_reader(&host);
        }
    }

    pub(super) fn record_loss(&mut self, host: &Span, subject: Subject, bytes: Box<[u8]>) {
        self.losses.cut(host);
        self.losses.insert(host.clone(), Arc::new(Loss { subject, start: host.start, bytes }));
        self.watch_frame(host);
    }

    pub(super) fn host_reaches_device(&mut self, access: &Access) {
        let copy = self.pairs.at(access.span.start).map(|(copy, _)| copy);
        // The rest of an image is left to the host: a simulated device shares its libraries.
        let is_data = copy.is_some() || self.arena.holds(access.span.start);
        // A library, such as MPI, may be one that takes device pointers.
        if is_data && !self.unified_memory && self.reports.object_at(access.pc).is_some() {
            let (subject, addr) = self.subject_near(access.span.start);
            self.reports.host_dereferences(access, addr, &subject);
        }
        if access.what == Use::Write {
            shadow::replace(&access.span, |state| state != 0, device::VALID);
        }
    }

    /// What a device address belongs to or lies near, and the address in that thing's terms.
    pub(super) fn subject_near(&self, addr: usize) -> (Subject, usize) {
        let block = self.arena.near(addr);
        let own =
            block.filter(|block| block.owner == Owner::Construct).map(|block| block.span.start);
        if let Some((_, pair)) = self.pairs.at(addr).or_else(|| self.pairs.at(own?)) {
            return (pair.subject(), pair.on_host(addr));
        }
        let Some(block) = block else { return (Subject::default(), addr) };
        if let Some((label, history)) = block.served.as_deref().cloned() {
            let addr = label.host.start.wrapping_add(addr.wrapping_sub(block.span.start));
            return (Subject { label, history, allocated: false }, addr);
        }
        let label = Label { base: block.span.start, host: block.span.clone(), ..Label::default() };
        let history = History { made: block.made, ended: block.freed, ..History::default() };
        (Subject { label, history, allocated: block.owner == Owner::Program }, addr)
    }
}
