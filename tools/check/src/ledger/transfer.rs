//! Copies to, from and within device memory, and what they do to the state of each side.

use super::Ledger;
use super::chunk::Verdict;
use super::pairs::{Pair, Watch};
use crate::access::{Access, Side, Use};
use crate::report::Step;
use crate::shadow::{self, Span, device, host};

/// # Safety
/// They are of one length, `from` can be read and `to` can be written.
unsafe fn copy_bytes(from: &Span, to: &Span) {
    // SAFETY: the caller promises that both can be used so.
    unsafe { std::ptr::copy(from.start as *const u8, to.start as *mut u8, from.len()) };
}

impl Ledger {
    /// The mapping that makes `copy` the copy of `host`.
    fn own_pair(&mut self, host: &Span, copy: &Span) -> Option<&mut Pair> {
        let pair = self.pairs.at_mut(copy.start)?;
        (pair.on_host(copy.start) == host.start && host.end <= pair.host().end).then_some(pair)
    }

    /// The start of a routine's range, as far as it is live device memory. A miss is reported.
    fn usable(&mut self, span: &Span, what: Use, step: Step) -> Span {
        if !self.arena.holds(span.start) || span.is_empty() {
            return span.clone();
        }
        let inside = self.confine(&Access::new(Side::Device, what, span.clone(), 0), step);
        if inside.start == span.start { inside } else { span.start..span.start }
    }

    /// How much of a mapping's host memory a transfer may touch, after a finding about it. The
    /// finding may be mistaken, so only what is certainly not the program's is left out: pages that
    /// are not there and, from a write, what has been freed or lies past the end of a heap block.
    fn safe_length(&mut self, host: &Span, copy: &Span, writes_host: bool) -> usize {
        let Some((watch, start)) =
            self.own_pair(host, copy).map(|pair| (pair.watch, pair.host().start))
        else {
            return copy.len();
        };
        if watch == Watch::Full || !self.reports.has_errors() {
            return copy.len();
        }
        let end = match self.examine_block(start) {
            _ if !writes_host => host.end,
            Verdict::EndsAt(end) => end,
            _ if watch == Watch::Freed && self.allocation_at(start).is_none() => host.start,
            _ => host.end,
        };
        let pages = shadow::pages(host.start..end.clamp(host.start, host.end));
        pages.take_while(|page| shadow::is_readable(page.start)).map(|page| page.len()).sum()
    }

    /// The host's and the device's bytes of a transfer.
    fn ends(&mut self, host: usize, copy: &Span, what: Use, step: Step) -> (Span, Span) {
        self.settle();
        let whole = self.usable(copy, what, step);
        let size = self.safe_length(&(host..host + whole.len()), &whole, what != Use::Write);
        if what == Use::Write {
            shadow::fill(&self.device_part(&whole), device::VALID);
        }
        (host..host + size, whole.start..whole.start + size)
    }

    /// `span` if it is device memory, and nothing for a pointer that is passed off as a device's.
    fn device_part(&self, span: &Span) -> Span {
        if self.is_device(span.start) { span.clone() } else { 0..0 }
    }

    pub fn upload(&mut self, from: usize, to: &Span, step: Step) {
        let (host, copy) = self.ends(from, to, Use::Write, step);
        // SAFETY: the program names both ends, and `ends` has cut them to what is there.
        unsafe { copy_bytes(&host, &copy) };
        let Some(pair) = self.own_pair(&host, &copy) else {
            return self.carry_to_device(host, copy.start, step);
        };
        (pair.history.uploaded, pair.history.idle_to) = (Some(step), None);
        pair.see_copy(&host);
        pair.uploads += 1;
        let (own, uploads) = (pair.copy, pair.uploads);
        if pair.watch == Watch::Full && self.losses.overlapping(&host).next().is_some() {
            self.review(&host);
            // SAFETY: the two sides of a mapping never overlap, and only the loop uses their states.
            let (states, flags) = unsafe { (shadow::state_mut(&copy), shadow::state(&host)) };
            for (state, flags) in states.iter_mut().zip(flags) {
                if flags & host::SPOILT != 0 {
                    *state =
                        if flags & host::JUNK != 0 { device::UNSET } else { device::INHERITED };
                }
            }
        }
        self.carry_derived(&host, copy.start);
        for (part, other) in self.watched(&host).into_iter().filter(|&(_, other)| other != own) {
            self.rival_served(other, &part, uploads);
        }
    }

    /// Admits a transfer's access of host memory that is not the other side of its mapping. `None`
    /// if that has no flags.
    fn routine_access(&mut self, what: Use, span: Span, step: Step) -> Option<Access> {
        // SAFETY: the routine uses these bytes. If they are not the program's, reading their state
        // faults in its place.
        let has_flags = !shadow::all(unsafe { shadow::state(&span) }, 0);
        let access =
            has_flags.then(|| Access::new(Side::Host, what, span, self.reports.caller(step)));
        access.inspect(|access| self.admit(access))
    }

    /// Gives the bad bytes of such memory to the copy that has been made of it.
    fn carry_to_device(&mut self, host: Span, to: usize, step: Step) {
        if let Some(read) = self.routine_access(Use::Copy, host, step) {
            let pieces = self.bad_pieces(&read);
            self.store_pieces(&read, pieces, to);
        }
    }

    /// `implied`: the program did not ask for it by an update or a routine.
    pub fn download(&mut self, from: &Span, to: usize, step: Step, implied: bool) {
        self.check_copy_back(from.start, step);
        let (host, copy) = self.ends(to, from, Use::Copy, step);
        let Some(pair) = self.own_pair(&host, &copy) else {
            self.routine_access(Use::Write, host.clone(), step);
            // SAFETY: the program names both ends, and `ends` has cut them to what is there.
            unsafe { copy_bytes(&copy, &host) };
            return self.mark_download(&host, &copy, None, step);
        };
        // SAFETY: they are the two sides of a mapping, cut by `ends`. A constant in read-only
        // memory is left alone, as the simulator does.
        unsafe {
            if lighter_os::pages::needs_copy_back(copy.start, host.start, copy.len()) {
                copy_bytes(&copy, &host);
            }
        }
        pair.see_copy(&host);
        pair.history.downloaded = Some(step);
        let own = pair.copy;
        if pair.watch == Watch::Full {
            self.mark_download(&host, &copy, Some(implied), step);
        }
        if let Some(pair) = self.pairs.at_mut(own).filter(|pair| *pair.host() == host) {
            (pair.history.kernels, pair.history.idle_from) = ([None; 3], None);
        }
        for (part, other) in self.watched(&host).into_iter().filter(|&(_, other)| other != own) {
            self.rival_arrived(other, &part);
        }
    }

    /// `implied` is given if the copy is the host memory's own.
    fn mark_download(&mut self, host: &Span, copy: &Span, implied: Option<bool>, step: Step) {
        let (source, own) = (self.device_part(copy), implied.is_some());
        self.drop_derived(host, |_| true);
        if shadow::is_all(&source, device::VALID) || self.is_device(host.start) {
            for (lost, _) in self.losses.overlapping(host) {
                shadow::clear(&shadow::common(&lost, host), host::SPOILT);
            }
            return self.losses.cut(host);
        }
        self.carry_derived(&source, host.start);
        self.deliver_results(host);
        super::faults::notice_unchecked_writes(&source);
        // SAFETY: the download has just written it.
        let arrived = unsafe { shadow::memory(host) };
        let mut spoilt = false;
        // SAFETY: one is device memory and the other is not, and only the loop uses their states.
        let (flags, states) = unsafe { (shadow::state_mut(host), shadow::state_mut(&source)) };
        for (flags, state) in flags.iter_mut().zip(states) {
            let new = match *state {
                device::UNSET => host::JUNK,
                device::STALE if implied == Some(true) => host::UNDONE,
                device::INHERITED if own => continue,
                _ => 0,
            };
            spoilt |= new != 0;
            *flags = *flags & !host::SPOILT | new;
            if own && new != host::JUNK && *state != device::DERIVED {
                *state = device::VALID;
            }
        }
        if spoilt {
            let (mut subject, addr) = self.subject_near(copy.start);
            subject.history.downloaded = Some(step);
            // A routine may have put the bytes anywhere.
            subject.label.base = subject.label.base.wrapping_add(host.start.wrapping_sub(addr));
            self.record_loss(host, subject, arrived.into());
        }
    }

    pub fn across(&mut self, from: &Span, to: usize, step: Step) {
        self.settle();
        let from = self.usable(from, Use::Copy, step);
        let to = self.usable(&(to..to + from.len()), Use::Write, step);
        let from = from.start..from.start + to.len();
        // SAFETY: the program names both, and they have been cut to live memory of one length.
        unsafe { copy_bytes(&from, &to) };
        // SAFETY: it is device memory, and its state is copied before that of `to` is taken.
        let states = unsafe { shadow::state(&self.device_part(&from)) };
        let unset: Vec<_> = states.iter().map(|&state| state == device::UNSET).collect();
        let sources = unset.into_iter().chain(std::iter::repeat(false));
        // SAFETY: it is device memory, and only the loop uses its state.
        let states = unsafe { shadow::state_mut(&self.device_part(&to)) };
        for (state, unset) in states.iter_mut().zip(sources) {
            *state = if unset { device::UNSET } else { device::VALID };
        }
        self.carry_derived(&self.device_part(&from), to.start);
    }

    pub fn fill(&mut self, span: &Span, value: u8, step: Step) {
        self.settle();
        let span = self.usable(span, Use::Write, step);
        // SAFETY: the program names it, and it has been cut to live memory.
        unsafe { shadow::memory_mut(&span) }.fill(value);
        shadow::fill(&self.device_part(&span), device::VALID);
    }

    /// Stores a pointer to another mapping's copy.
    pub fn attach(&mut self, at: usize, value: usize) {
        let span = at..at + size_of::<usize>();
        // SAFETY: the engine attaches a pointer only within a live copy.
        unsafe { shadow::memory_mut(&span) }.copy_from_slice(&value.to_le_bytes());
        shadow::fill(&self.device_part(&span), device::VALID);
        self.attached.insert(at);
    }
}
