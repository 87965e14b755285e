//! Which bytes of an access are bad, and why.

use super::compare::changed_unseen;
use super::suspects::Origin;
use super::{History, Ledger};
use crate::access::{Access, Side};
use crate::report::{Reports, Step, Subject};
use crate::shadow::{self, Span, device, host};

/// What is wrong with a byte.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Unset,
    StaleOnDevice,
    StaleOnHost,
    /// The end of a mapping has spoilt it. This is the flag that says how.
    Spoilt(u8),
    /// It lies past the edge of a block, in a vector that starts or ends within.
    Outside,
}

impl Kind {
    /// Whether nothing wrote it, as nothing writes padding. Otherwise a better value exists.
    pub fn is_unwritten(self) -> bool {
        matches!(self, Self::Unset | Self::Spoilt(host::JUNK))
    }
}

/// All that a report says of a bad byte, but for the access.
#[derive(Clone)]
pub struct Charge {
    pub kind: Kind,
    pub subject: Subject,
    /// The byte, in the subject's terms.
    pub addr: usize,
    pub step: Step,
}

impl Charge {
    pub fn report(&self, reports: &mut Reports, access: &Access) {
        let &Self { kind, ref subject, addr, step } = self;
        match kind {
            Kind::Unset => reports.uninitialized(access, addr, subject, step),
            Kind::StaleOnDevice => reports.stale_device_read(access, addr, subject, step),
            Kind::StaleOnHost => reports.stale_host_read(access, addr, subject),
            Kind::Spoilt(cause) => reports.lost(access, addr, subject, cause),
            Kind::Outside => reports.out_of_section(access, addr, subject, step),
        }
    }
}

pub enum Source {
    Own(Charge),
    /// It is a copy or a result of another bad value.
    Derived(Origin),
}

/// The worst byte of an access.
pub struct Fault {
    pub at: usize,
    pub source: Source,
}

fn is_old_on_device(state: u8) -> bool {
    matches!(state, device::STALE | device::SUPERSEDED | device::INHERITED)
}

/// Whether a byte in this state is bad.
pub fn is_bad(state: u8, on_device: bool) -> bool {
    state != device::VALID && (on_device || state & host::WRONG != 0)
}

impl Ledger {
    /// The worst of `span`, which is part of an access that has been admitted.
    pub(super) fn fault_in(&mut self, access: &Access, span: &Span) -> Option<Fault> {
        self.review_derived(span);
        match (self.is_device(access.span.start), access.side) {
            (true, Side::Host) if self.running.is_empty() => None,
            (true, _) => self.fault_on_device(access, span),
            (false, Side::Host) => {
                shadow::pages(span.clone()).find_map(|part| self.fault_on_host(&part))
            }
            (false, Side::Device) => {
                self.derived_fault(shadow::first(span, |state| state == device::DERIVED)?)
            }
        }
    }

    fn fault_on_device(&mut self, access: &Access, span: &Span) -> Option<Fault> {
        let inside = shadow::common(span, &self.bounds(span.start));
        if inside.is_empty() {
            return None;
        }
        self.pointers_in(&inside).for_each(|pointer| shadow::fill(&pointer, device::VALID));
        notice_unchecked_writes(&inside);
        let first = |is_it: &dyn Fn(u8) -> bool| shadow::first(span, is_it);
        let at = first(&is_old_on_device)
            .or_else(|| first(&|state| state == device::DERIVED))
            .or_else(|| first(&|state| state != device::VALID))?;
        let ((subject, addr), step) = (self.named_subject(at), self.kernel_of(access));
        let (kind, subject) = match shadow::at(at) {
            device::DERIVED => return self.derived_fault(at),
            device::UNSET => {
                let spoilt = self.losses.at(addr).map_or(0, |_| shadow::at(addr) & host::SPOILT);
                (Kind::Unset, Subject { history: History { spoilt, ..subject.history }, ..subject })
            }
            device::INHERITED => {
                let cause = (shadow::at(addr) & host::UNDONE).max(host::LOST);
                (Kind::Spoilt(cause), self.losses.at(addr)?.1.subject.clone())
            }
            state if is_old_on_device(state) => (Kind::StaleOnDevice, subject),
            _ => self.arena.holds(at).then_some((Kind::Outside, subject))?,
        };
        Some(Fault { at, source: Source::Own(Charge { kind, subject, addr, step }) })
    }

    /// `part` is open, and lies in one page.
    fn fault_on_host(&mut self, part: &Span) -> Option<Fault> {
        let own = |at, kind, subject| Fault {
            at,
            source: Source::Own(Charge { kind, subject, addr: at, step: Step::NONE }),
        };
        if let Some(at) = shadow::first_with(part, host::BEHIND)
            && let Some(subject) = self.newer_copy(at)
        {
            return Some(own(at, Kind::StaleOnHost, subject));
        }
        self.review(part);
        let order = [host::LOST | host::UNDONE, host::DERIVED, host::JUNK];
        let (at, flags) =
            order.iter().find_map(|&flags| Some((shadow::first_with(part, flags)?, flags)))?;
        if flags == host::DERIVED {
            return self.derived_fault(at);
        }
        let Some((_, loss)) = self.losses.at(at) else {
            shadow::clear(part, host::SPOILT);
            return None;
        };
        Some(own(at, Kind::Spoilt(shadow::at(at) & flags), loss.subject.clone()))
    }

    fn derived_fault(&self, at: usize) -> Option<Fault> {
        Some(Fault { at, source: Source::Derived(self.derived.origin_of(at)?) })
    }

    /// The mapping whose copy of a byte that is marked as behind is still the newer.
    fn newer_copy(&mut self, addr: usize) -> Option<Subject> {
        let byte = addr..addr + 1;
        let pairs =
            self.watched(&byte).into_iter().filter_map(|(_, copy)| Some(self.pairs.at(copy)?.1));
        // SAFETY: both sides of a watched mapping are readable.
        let value = |byte: &Span| unsafe { shadow::memory(byte) };
        let pair = pairs.max_by_key(|pair| value(&pair.on_device(&byte)) != value(&byte))?;
        let within = shadow::common(pair.host(), &shadow::page_of(addr));
        let open = self.open.get(&pair.on_device(&within).start);
        if open.is_some_and(|open| !changed_unseen(&within, &open.before, host::BEHIND)) {
            return Some(pair.subject());
        }
        self.excuse_behind(&within);
        None
    }

    /// Takes a fault's page for good from now on, since the rest of it would only say the same again.
    pub(super) fn excuse(&mut self, &Fault { at, ref source }: &Fault) {
        let page = shadow::page_of(at);
        match source {
            Source::Derived(origin) => self.drop_derived(&page, |other| other.shares_cause(origin)),
            Source::Own(Charge { kind: Kind::Outside, .. }) => {}
            Source::Own(_) if self.is_device(at) => self.excuse_on_device(at, &page),
            Source::Own(Charge { kind: Kind::Spoilt(flag), .. }) => {
                let lost = self.losses.at(at).map_or(at..at + 1, |(lost, _)| lost);
                shadow::clear(&shadow::common(&lost, &page), *flag);
            }
            Source::Own(charge) => {
                self.excuse_behind(&shadow::common(&charge.subject.label.host, &page))
            }
        }
    }

    fn excuse_on_device(&mut self, at: usize, page: &Span) {
        let bounds = self.pairs.at(at).map_or_else(|| self.bounds(at), |(copy, _)| copy);
        let (near, state) = (shadow::common(&bounds, page), shadow::at(at));
        shadow::replace(&near, |other| other == state, device::VALID);
        // A stale copy that has been reported must not pass for the newer one.
        if let Some(pair) = self.pairs.at_mut(at).filter(|_| is_old_on_device(state)) {
            pair.see_copy(&(pair.on_host(near.start)..pair.on_host(near.end)));
        }
    }
}

/// A library, or an instruction that is not checked, writes device memory unseen. A word in which
/// any unset byte has lost its poison has been written; one byte alone may be poison by chance.
pub fn notice_unchecked_writes(span: &Span) {
    let words = span.start & !7..span.end.next_multiple_of(8);
    // SAFETY: `span` is device memory, rounding to words reaches no other page, and only the loop
    // uses their states.
    let (states, values) = unsafe { (shadow::state_mut(&words), shadow::memory(&words)) };
    for (states, values) in states.as_chunks_mut::<8>().0.iter_mut().zip(values.as_chunks::<8>().0)
    {
        let is_written = |(&state, &value)| state == device::UNSET && value != device::POISON;
        if *states != [device::VALID; 8] && states.iter().zip(values).any(is_written) {
            states
                .iter_mut()
                .filter(|state| **state == device::UNSET)
                .for_each(|state| *state = device::VALID);
        }
    }
}
