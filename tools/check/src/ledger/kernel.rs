//! What a kernel may not do: leave its blocks, or follow a pointer of the host's.

use lighter_symbols::names;

use super::{Ledger, naming};
use crate::access::{Access, Use};
use crate::report::{Label, NameId, Step, Subject, Via};
use crate::shadow::{self, Span, device};

/// No program has memory below this, so an address here is a null pointer with an offset.
const NULL_REACH: isize = 2 << 20;
/// Mappings up to this size are searched for a library's writes at each launch. Larger ones are at
/// a kernel's first launch, its second, its fourth and so on.
const ALWAYS_SEARCHED: usize = 64 << 10;

/// A kernel that is running.
pub struct Launch {
    pub step: Step,
    pub device: usize,
    /// An address in the launching thread's stack, with the program's frames above it.
    pub frame: usize,
    /// The host addresses at which it names mappings.
    pub named: Vec<usize>,
    /// The pointers that it gets as they are.
    pub pointers: Vec<Pointer>,
    /// The instructions that have left a block, each with an address in that block.
    pub strays: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub struct Pointer {
    pub value: usize,
    pub name: NameId,
}

fn is_null(addr: usize) -> bool {
    addr.cast_signed() < NULL_REACH
}

/// The whole pages that hold `span`.
fn pages_of(span: &Span) -> Span {
    shadow::page_of(span.start).start..shadow::page_of(span.end - 1).end
}

impl Ledger {
    pub fn launch(&mut self, launch: Launch) {
        self.settle();
        let thorough = self.reports.launched(launch.step).is_power_of_two();
        let is_alone = self.running.is_empty();
        let mut searched = std::collections::BTreeMap::new();
        for &addr in &launch.named {
            let Some(pair) = self.pair_of(launch.device, addr) else { continue };
            if (thorough || pair.host().len() <= ALWAYS_SEARCHED)
                && pair.history.made != launch.step
            {
                searched.insert(pair.copy, pair.host().clone());
                if is_alone {
                    pair.pass_over_readers(launch.step);
                }
            }
            pair.history.used_by(launch.step);
        }
        if thorough {
            let segments = self.images.overlapping(&(0..usize::MAX));
            let globals = segments.flat_map(|(segment, ())| self.pairs.overlapping(&segment));
            let globals = globals.filter(|(_, pair)| pair.may_have_changed());
            searched.extend(globals.map(|(_, pair)| (pair.copy, pair.host().clone())));
        }
        searched.iter().for_each(|(copy, host)| _ = self.catch_up(*copy, host));
        self.running.push(launch);
    }

    /// The kernel that was launched with this frame has ended.
    pub fn land(&mut self, frame: usize) {
        if self.running.len() == 1 {
            self.end_transit();
        }
        self.running.retain(|launch| launch.frame != frame);
        self.reports.next_occasion();
        self.lent
            .drain(..)
            .for_each(|span| shadow::replace(&span, |state| state == device::VALID, 0));
        self.settle();
    }

    /// The kernel that this thread works for, in code at `pc` if that is not zero. With several
    /// running, it is a guess, and one that looks up a symbol.
    pub(super) fn culprit(&self, addr: usize, pc: usize) -> Option<&Launch> {
        let here = &raw const addr as usize;
        let stack = self.stacks.iter().find(|stack| stack.span.contains(&here));
        let is_own =
            |launch: &Launch| stack.is_some_and(|stack| stack.span.contains(&launch.frame));
        let host = self.pairs.at(addr).map(|(_, pair)| pair.host());
        let names_it = |launch: &Launch| {
            launch.named.iter().any(|named| host.is_some_and(|host| host.contains(named)))
        };
        let line = (self.running.len() > 1).then(|| self.reports.line_of_kernel(pc)).flatten();
        let has_code =
            |launch: &Launch| line.is_some() && line == self.reports.line_of(launch.step);
        self.running
            .iter()
            .max_by_key(|launch| (is_own(launch), has_code(launch), names_it(launch)))
    }

    /// The construct of the kernel that makes an access, for a report.
    pub(super) fn kernel_of(&self, access: &Access) -> Step {
        self.culprit(access.span.start, access.pc).map_or(Step::NONE, |launch| launch.step)
    }

    /// An access of the arena or of an image.
    pub(super) fn device_access(&mut self, access: &Access) {
        let inside = self.confine_to_block(access, |ledger| ledger.kernel_of(access));
        if access.what == Use::Write {
            shadow::fill(&inside, device::VALID);
        }
    }

    /// The live block or the image's segment that `addr` is in or near.
    pub(super) fn bounds(&self, addr: usize) -> Span {
        self.arena.live_near(addr).or_else(|| Some(self.images.at(addr)?.0)).unwrap_or_default()
    }

    /// The part of an access that is in live device memory. Any other part is reported.
    pub(super) fn confine(&mut self, access: &Access, step: Step) -> Span {
        self.confine_to_block(access, |_| step)
    }

    /// The same for a step that is looked for only if there is a report.
    fn confine_to_block(&mut self, access: &Access, step: impl FnOnce(&Self) -> Step) -> Span {
        let span = &access.span;
        let inside = shadow::common(span, &self.bounds(span.start));
        if self.arena.holds(span.start)
            && inside != *span
            && (access.what != Use::Pick || inside.is_empty())
        {
            let outside = if inside.start == span.start && !inside.is_empty() {
                inside.end
            } else {
                span.start
            };
            let origin = self.origin_of(access, outside);
            let ((subject, at), step) = (self.named_subject(origin), step(self));
            let addr = at.wrapping_add(outside.wrapping_sub(origin));
            match self.arena.near(origin).is_some_and(|block| block.freed.is_some()) {
                true => self.reports.use_after_free(access, addr, &subject, step),
                false => self.reports.out_of_section(access, addr, &subject, step),
            }
        }
        inside
    }

    /// As `subject_near`, with the name of the kernel's pointer for a block that has none.
    pub(super) fn named_subject(&self, at: usize) -> (Subject, usize) {
        let (mut subject, addr) = self.subject_near(at);
        if subject.allocated
            && let Some(pointer) = self.pointer_to(at, &subject.label.host)
        {
            (subject.label.name, subject.label.base) = (pointer.name, pointer.value);
        }
        if subject.label.has_members() && subject.label.member_at(addr).is_none() {
            subject.label.pointee = self.reach_of_pointer(addr).and_then(std::num::NonZero::new);
        }
        (subject, addr)
    }

    /// The kernel's pointer into `block` that lies nearest to `addr`.
    fn pointer_to(&self, addr: usize, block: &Span) -> Option<Pointer> {
        let into =
            self.culprit(addr, 0)?.pointers.iter().filter(|pointer| block.contains(&pointer.value));
        into.min_by_key(|pointer| addr.wrapping_sub(pointer.value)).copied()
    }

    /// Whether the debug data shows these bytes to be in an array of numbers, and so no bit-fields.
    pub fn is_number(&self, span: &Span) -> bool {
        let kernel = self.culprit(span.start, 0).map(|launch| launch.step).unwrap_or_default();
        let (subject, _) = self.named_subject(span.start);
        self.reports.number_size(subject.label.name, kernel).is_some_and(|size| size >= span.len())
    }

    /// Judges an access that an interpreter is yet to make, and returns whether it can be made.
    pub fn interpreted_access(&mut self, access: &Access) -> bool {
        let addr = access.span.start;
        let exists = shadow::covers(&access.span) && shadow::is_readable(addr);
        if exists || is_null(addr) {
            self.access(access);
        } else {
            self.follows_host_pointer(access, &access.span);
        }
        exists
    }

    /// An access by an image's code of memory that is not a device's.
    pub(super) fn kernel_leaves_device(&mut self, access: &Access) {
        let addr = access.span.start;
        if is_null(addr) {
            let pointers =
                self.culprit(addr, access.pc).into_iter().flat_map(|launch| &launch.pointers);
            let names: Vec<_> =
                pointers.filter(|pointer| pointer.value == 0).map(|pointer| pointer.name).collect();
            self.reports.null_pointer(access, &names, self.kernel_of(access));
            self.reports.stop();
        }
        let (around, is_hosts) = self.surroundings(addr);
        let allowed =
            self.shared.at(addr).is_some() || self.accessible.overlapping(&around).next().is_some();
        // An interpreted kernel has no stack or library among the host's memory.
        if (is_hosts || access.thread.is_some())
            && !self.unified_memory
            && !allowed
            && !self.is_flangs_own(addr)
        {
            self.follows_host_pointer(access, &around);
        }
        let lent = shadow::common(&around, &pages_of(&access.span));
        shadow::replace(&lent, |state| state == 0, device::VALID);
        if access.what == Use::Write {
            shadow::replace(&access.span, |state| state == device::DERIVED, device::VALID);
        }
        match self.lent.last_mut() {
            Some(last) if (last.start..=last.end).contains(&lent.start) => {
                last.end = last.end.max(lent.end)
            }
            _ => self.lent.push(lent),
        }
    }

    /// A descriptor leads flang's run-time library to the host's tables of a derived type.
    fn is_flangs_own(&self, addr: usize) -> bool {
        self.variables.at(addr).is_some_and(|(_, symbol)| names::is_flangs_own(symbol))
    }

    fn follows_host_pointer(&mut self, access: &Access, around: &Span) {
        let addr = access.span.start;
        let Some((kernel, device)) =
            self.culprit(addr, access.pc).map(|launch| (launch.step, launch.device))
        else {
            return;
        };
        let object = self.allocation_at(addr).map_or(addr..addr, |(object, _)| object);
        let within = if object.is_empty() { around } else { &object };
        let (pointer, via, layout) = match self.pointer_to(addr, within) {
            Some(argument) => (Some(argument), Via::Argument, None),
            None => {
                self.holder_of(access, within).map_or((None, Via::Unknown, None), |(it, at)| {
                    (Some(it), Via::Member, naming::elements(at, it.value))
                })
            }
        };
        let mapped = self
            .copies
            .get(device)
            .and_then(|copies| copies.at(addr).or_else(|| copies.overlapping(&object).next()));
        let mapped =
            mapped.and_then(|(_, &copy)| self.pairs.at(copy)).map(|(_, pair)| pair.subject());
        let name = pointer.map_or_else(|| self.name_of_static(addr), |pointer| pointer.name);
        let label = Label {
            name,
            device,
            base: pointer.map_or(object.start, |pointer| pointer.value),
            host: object,
            layout,
            ..Label::default()
        };
        self.reports.unmapped(access, &label, via, mapped.as_ref(), kernel);
    }

    /// Memory around `addr` that is all the host program's, or all not known to be; and which.
    fn surroundings(&self, addr: usize) -> (Span, bool) {
        // An idle thread other than the main one may be working for a kernel.
        let stack = self.stacks.iter().find(|stack| stack.span.contains(&addr));
        let stack =
            stack.map(|stack| (stack.span.clone(), stack.is_main && !self.running.is_empty()));
        let known = stack
            .or_else(|| self.heap.at(addr).map(|(block, by)| (block, by.is_hosts())))
            .or_else(|| self.statics.at(addr).map(|(segment, ())| (segment, true)));
        let Some((whole, is_hosts)) = known else { return (self.gap_around(addr), false) };
        // A kernel's frames lie below its launch. A coroutine's stack may be any block or array.
        let own = self.allocation_at(addr).map_or(whole.clone(), |(block, _)| block);
        let frames = self.running.iter().map(|launch| launch.frame);
        match frames.filter(|frame| own.contains(frame)).max() {
            Some(border) if addr < border => (own.start..border, false),
            Some(border) => (border..own.end, true),
            None => (whole, is_hosts),
        }
    }

    /// The part of its page in which no known memory lies between `addr` and the edges.
    fn gap_around(&self, addr: usize) -> Span {
        let page = shadow::page_of(addr);
        let blocks = self.heap.overlapping(&page).map(|(block, _)| block);
        let others = blocks.chain(self.statics.overlapping(&page).map(|(segment, ())| segment));
        others.fold(page.clone(), |gap, other| match other.start > addr {
            true => gap.start..gap.end.min(other.start),
            false => gap.start.max(other.end)..gap.end,
        })
    }
}
