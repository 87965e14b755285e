//! What the host's code may not do: read an old or spoilt value, or follow a device pointer.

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

/// Whether the value that an access reads from `part` has one of these flags.
fn sees_any(access: &Access, part: &Span, flags: u8) -> bool {
    // SAFETY: `part` is of an access whose state a check has just read, and the state is not kept.
    access.what.sees_old(unsafe { shadow::state(part) }, |set| set & flags != 0)
}

impl Ledger {
    pub(super) fn host_access(&mut self, access: &Access) {
        // Whether a long copy reads only unwritten bytes is a matter of all of it.
        // SAFETY: a check has just read this state, and it is not kept.
        let states = unsafe { shadow::state(&access.span) };
        let junk = access.what.sees_unset(states, |flags| flags & host::JUNK != 0);
        for part in shadow::pages(access.span.clone()).filter(|part| !shadow::is_all(part, 0)) {
            // A kernel may have used it, as a stack or a library's memory.
            shadow::replace(&part, |flags| flags == device::VALID, 0);
            if access.what == Use::Return {
                return self.frame_may_end(part.start);
            }
            if shadow::has_any(&part, host::ARMED) {
                self.open(&part);
            }
            if access.what == Use::Write {
                shadow::fill(&part, 0);
            } else {
                self.read_behind(access, &part);
                self.read_spoilt(access, &part, junk);
                shadow::clear(&part, host::RETURN);
            }
        }
    }

    /// `part` is open, and lies in one page.
    fn read_behind(&mut self, access: &Access, part: &Span) {
        let is_old = sees_any(access, part, host::BEHIND);
        let Some(addr) = shadow::first_with(part, host::BEHIND).filter(|_| is_old) else { return };
        let byte = addr..addr + 1;
        let pairs =
            self.watched(&byte).into_iter().filter_map(|(_, copy)| Some(self.pairs.at(copy)?.1));
        // SAFETY: both sides of a watched mapping are readable.
        let value = |byte: &Span| unsafe { shadow::memory(byte) };
        let Some(pair) = pairs.max_by_key(|pair| value(&pair.on_device(&byte)) != value(&byte))
        else {
            return;
        };
        let within = shadow::common(pair.host(), &shadow::page_of(addr));
        if !self.is_overwritten(pair, &within) {
            self.reports.stale_host_read(access, addr, &pair.subject());
        }
        self.excuse(&within);
    }

    fn read_spoilt(&mut self, access: &Access, part: &Span, junk: bool) {
        self.review(part);
        let is_old = sees_any(access, part, host::LOST | host::UNDONE);
        let wanted = if is_old { host::LOST | host::UNDONE } else { host::JUNK };
        let Some(addr) = shadow::first_with(part, wanted) else { return };
        let Some((span, loss)) = self.losses.at(addr) else {
            return shadow::clear(part, host::SPOILT);
        };
        if is_old || junk {
            self.reports.lost(access, addr, &loss.subject, shadow::at(addr) & wanted);
        }
        shadow::clear(&shadow::common(&span, &shadow::page_of(addr)), wanted);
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
