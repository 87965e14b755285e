//! Mappings: how they begin and end, and what is remembered of them.

use std::alloc::Layout;

use lighter_core::{Entry, Mapping};

use super::{Ledger, Owner, Stack, naming};
use crate::report::{Label, StackId, Step, Subject};
use crate::shadow::{self, Span, device, host};

/// Host memory and its copy.
pub struct Pair {
    pub label: Label,
    pub history: History,
    /// The address of the copy of the first byte.
    pub copy: usize,
    /// The host's bytes when they were last looked at. While they are still these, a copy that
    /// differs is newer. Empty if they could not be read.
    pub seen: Box<[u8]>,
    /// What associated memory held beforehand, which is no newer than the host's bytes. A transfer
    /// puts poison in its place. Empty for other mappings.
    earlier: Box<[u8]>,
    pub watch: Watch,
    /// How often host bytes have been copied to it.
    pub uploads: u64,
    /// Whether what kernels write to it is meant to be dropped, as a Fortran scalar's is.
    pub private: bool,
}

/// How far a mapping's host memory can be relied on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watch {
    Full,
    /// Its function has returned, so the memory is readable but no longer the variable's.
    OutOfScope,
    /// It may not be readable.
    Off,
    /// It has been freed.
    Freed,
}

#[derive(Clone, Copy, Default)]
pub struct History {
    pub made: Step,
    /// The calls that led there.
    pub stack: StackId,
    pub uploaded: Option<Step>,
    pub downloaded: Option<Step>,
    /// The first kernel that may have changed it since all of it was copied back, and the last two
    /// others that named it.
    pub kernels: [Option<Step>; 3],
    /// The last construct whose `to`, or `from`, copied nothing since the mapping stayed.
    pub idle_to: Option<Step>,
    pub idle_from: Option<Step>,
    pub ended: Option<Step>,
    /// The last end of a data region that has `to` for it.
    pub closed_with_to: Option<Step>,
    /// Whether the host has written to it since it was mapped.
    pub host_wrote: bool,
    /// If a report is about an unwritten byte of the copy, the flags that say how the host's is spoilt.
    pub spoilt: u8,
}

impl History {
    pub fn used_by(&mut self, kernel: Step) {
        match self.kernels {
            kernels if kernels.contains(&Some(kernel)) => {}
            [None, ..] => self.kernels[0] = Some(kernel),
            [first, second, third] => self.kernels = [first, third.or(second), Some(kernel)],
        }
    }
}

impl Pair {
    pub fn host(&self) -> &Span {
        &self.label.host
    }

    /// The copy of these host bytes.
    pub fn on_device(&self, host: &Span) -> Span {
        let start = self.copy + (host.start - self.host().start);
        start..start + host.len()
    }

    /// The host address that corresponds to an address of the copy, or near it.
    pub fn on_host(&self, addr: usize) -> usize {
        self.host().start.wrapping_add(addr.wrapping_sub(self.copy))
    }

    pub fn seen_of(&mut self, host: &Span) -> &mut [u8] {
        let offsets = self.offsets(host);
        &mut self.seen[offsets]
    }

    /// What [`Self::earlier`] has for these host bytes, which lie in one page.
    pub fn earlier_of(&self, host: &Span) -> &[u8] {
        self.earlier.get(self.offsets(host)).unwrap_or(&[device::POISON; shadow::PAGE])
    }

    fn offsets(&self, host: &Span) -> Span {
        host.start - self.host().start..host.end - self.host().start
    }

    /// Whether the host's bytes are not known to be those that were last seen.
    pub fn may_have_changed(&self) -> bool {
        // SAFETY: the host memory of a mapping that is fully watched is readable.
        self.watch != Watch::Full || *self.seen != *unsafe { shadow::memory(self.host()) }
    }

    /// Forgets the kernels before `next` if they have changed nothing, so that a writer is blamed.
    pub fn pass_over_readers(&mut self, next: Step) {
        // SAFETY: a copy stays readable while its mapping lasts.
        let copy = unsafe { shadow::memory(&self.on_device(self.host())) };
        if self.history.kernels[0].is_some_and(|first| first != next) && *self.seen == *copy {
            self.history.kernels = [None; 3];
        }
    }

    /// Takes the copy of these host bytes for what the host was last seen to have.
    pub fn see_copy(&mut self, host: &Span) {
        if !self.seen.is_empty() {
            // SAFETY: a copy stays readable while its mapping lasts.
            let copy = unsafe { shadow::memory(&self.on_device(host)) };
            self.seen_of(host).copy_from_slice(copy);
        }
        let offsets = self.offsets(host);
        self.earlier.get_mut(offsets).unwrap_or_default().fill(device::POISON);
    }

    pub fn subject(&self) -> Subject {
        Subject { label: self.label.clone(), history: self.history, allocated: false }
    }
}

/// A copy of host memory, if all of it can be read.
fn snapshot(host: &Span, known_readable: bool) -> Option<Box<[u8]>> {
    let readable =
        known_readable || shadow::pages(host.clone()).all(|page| shadow::is_readable(page.start));
    readable.then(|| {
        let mut bytes = Vec::<u8>::with_capacity(host.len());
        let start = bytes.as_ptr() as usize;
        shadow::prefer_huge_pages(&(start..start + host.len()));
        // SAFETY: it has just been found readable.
        bytes.extend_from_slice(unsafe { shadow::memory(host) });
        bytes.into()
    })
}

impl Ledger {
    pub fn allocate(
        &mut self,
        layout: Layout,
        reach: usize,
        owner: Owner,
        step: Step,
    ) -> Option<usize> {
        self.arena.allocate(layout, reach, owner, (step, self.reports.stack_of(step)))
    }

    pub fn free(&mut self, addr: usize, step: Step) {
        let Some(span) = self.arena.live_near(addr) else { return };
        let served = self.unpair(&span, step);
        self.arena.free(addr, step);
        if let Some(block) =
            self.arena.near_mut(addr).filter(|block| block.owner == Owner::Construct)
        {
            block.served = served.map(Box::new);
        }
    }

    /// A construct has made a mapping in a block of its own.
    pub fn mapped(
        &mut self,
        device: usize,
        mapping: &Mapping,
        entries: &[Entry],
        step: Step,
        private: bool,
    ) {
        let copy = mapping.device.0;
        let Some(block) = self.arena.near_mut(copy).filter(|block| block.freed.is_none()) else {
            return;
        };
        // What precedes the copy only keeps its alignment.
        shadow::fill(&(block.span.start..copy), 0);
        block.span.start = copy;
        let mut label = self.label(device, mapping, entries, step);
        label.host.end = naming::end_of_members(mapping, entries).unwrap_or(label.host.end);
        let fits = self.check_extent(&label, step);
        self.pair(label, copy, step, if fits { Watch::Full } else { Watch::Off });
        self.pairs.at_mut(copy).into_iter().for_each(|pair| pair.private = private);
    }

    /// A global, or memory that the program has associated. The copy has its values already.
    pub fn adopt(&mut self, device: usize, mapping: &Mapping, step: Step) {
        let label = self.label(device, mapping, &[], step);
        let (host, copy) =
            (label.host.clone(), mapping.device.0..mapping.device.0 + label.host.len());
        let is_global = self.images.at(copy.start).is_some();
        let in_block = self
            .arena
            .live_near(copy.start)
            .is_some_and(|block| shadow::common(&block, &copy) == copy);
        if self.pairs.overlapping(&copy).next().is_some() || !is_global && !in_block {
            return;
        }
        self.pair(label, copy.start, step, Watch::Full);
        let Some(pair) = self.pairs.at_mut(copy.start) else { return };
        if is_global {
            // Both sides started from one initializer, but for the addresses in it.
            pair.see_copy(&host);
            let word = |bytes: &[u8; 8]| usize::from_le_bytes(*bytes);
            let copies = pair.seen.as_chunks().0.iter().map(word);
            // SAFETY: a global is readable while its library is loaded.
            let originals = unsafe { shadow::memory(&host) }.as_chunks().0.iter().map(word);
            let is_address =
                |value: usize| (1..128).contains(&(value >> 40)) && shadow::is_readable(value);
            // A GPU's function has an address that is none of the host's.
            let addresses = copies.zip(originals).zip(copy.clone().step_by(8));
            let addresses = addresses.filter(|&((copy, original), _)| {
                is_address(copy) || copy >> 47 != 0 && is_address(original)
            });
            self.attached.extend(addresses.map(|(_, at)| at));
            self.catch_up(copy.start, &host);
        } else if !shadow::is_all(&copy, device::UNSET) {
            // SAFETY: the copy lies in a live block.
            pair.earlier = unsafe { shadow::memory(&copy) }[..].into();
        }
    }

    fn pair(&mut self, label: Label, copy: usize, made: Step, watch: Watch) {
        self.settle();
        let host = label.host.clone();
        // The program's frames lie above this one.
        let here = &raw const host as usize;
        let on_stack = |stack: &Stack| stack.span.contains(&here) && host.end <= stack.span.end;
        let known = here < host.start && self.stacks.iter().any(on_stack)
            || self
                .allocation_at(host.start)
                .is_some_and(|(block, _)| host.end <= block.end && block.start % shadow::PAGE != 0);
        let seen = (watch == Watch::Full).then(|| snapshot(&host, known)).flatten();
        let watch = if seen.is_some() { watch } else { Watch::Off };
        self.copies.resize_with(self.copies.len().max(label.device + 1), Default::default);
        // Another thread may have made this mapping before the last one's block was freed.
        while self.copies[label.device].take(&host).is_some() {}
        self.copies[label.device].insert(host.clone(), copy);
        let history = History { made, stack: self.reports.stack_of(made), ..History::default() };
        let (seen, earlier) = (seen.unwrap_or_default(), Box::default());
        let pair = Pair { label, history, copy, seen, earlier, watch, uploads: 0, private: false };
        self.pairs.insert(copy..copy + host.len(), Box::new(pair));
        if watch == Watch::Full {
            shadow::prefer_huge_state(&host);
            arm(&host);
            self.watch_frame(&host);
        }
    }

    /// Ends the mappings whose copies lie in `span`, and marks the results that go with them.
    fn unpair(&mut self, span: &Span, step: Step) -> Option<(Label, History)> {
        self.settle();
        let mut last = None;
        while let Some((copy, mut pair)) = self.pairs.take(span) {
            let host = pair.host().clone();
            let index = &mut self.copies[pair.label.device];
            if index.at(host.start).is_some_and(|(_, &listed)| listed == copy.start) {
                index.take(&host);
            }
            pair.history.ended = Some(step);
            last = Some((pair.label.clone(), pair.history));
            if pair.watch == Watch::Full {
                shadow::clear(&host, host::ARMED | host::BEHIND);
                self.watched(&host).iter().for_each(|(part, _)| arm(part));
                if !pair.private && self.arena.is_constructs(copy.start) {
                    self.mark_lost(*pair);
                }
            }
        }
        self.attached.extract_if(span.clone(), |_| true).for_each(drop);
        last
    }

    /// `omp_target_disassociate_ptr`
    pub fn disassociate(&mut self, device: usize, addr: usize, step: Step) {
        if let Some(copy) = self.pair_of(device, addr).map(|pair| pair.on_device(pair.host())) {
            self.unpair(&copy, step);
            shadow::replace(
                &copy,
                |state| matches!(state, device::STALE | device::SUPERSEDED),
                device::VALID,
            );
        }
    }

    /// The mapping of a host address.
    pub fn pair_of(&mut self, device: usize, addr: usize) -> Option<&mut Pair> {
        let (_, &copy) = self.copies.get(device)?.at(addr)?;
        self.pairs.at_mut(copy).map(Box::as_mut)
    }

    /// The parts of `host` that are mapped, each with the address of its mapping's copy.
    pub(super) fn mappings_in(&self, host: &Span) -> Vec<(Span, usize)> {
        let found = self.copies.iter().flat_map(|copies| copies.overlapping(host));
        found.map(|(span, &copy)| (shadow::common(&span, host), copy)).collect()
    }

    /// Those of them whose host memory is watched.
    pub(super) fn watched(&self, host: &Span) -> Vec<(Span, usize)> {
        let mut found = self.mappings_in(host);
        found.retain(|&(_, copy)| {
            self.pairs.at(copy).is_some_and(|(_, pair)| pair.watch == Watch::Full)
        });
        found
    }

    /// Reports the mappings that constructs made and did not end, and the blocks that are not freed.
    pub fn report_leaks(&mut self) {
        for pair in self.pairs.values() {
            // A `target` that is under way at the exit has not had the chance.
            if self.arena.is_constructs(pair.copy)
                && pair.watch != Watch::Freed
                && !self.reports.is_target(pair.history.made)
            {
                self.reports.leaked(&pair.label, &pair.history);
            }
        }
        for block in self.arena.programs() {
            self.reports.allocation_leaked(&block.span, block.made, block.stack);
        }
    }

    pub fn image_loaded(&mut self, segments: impl Iterator<Item = Span>) {
        for segment in segments {
            shadow::fill(&segment, device::VALID);
            self.images.insert(segment, ());
        }
    }

    pub fn image_unloading(&mut self, extent: &Span) {
        self.unpair(extent, Step::NONE);
        while let Some((segment, ())) = self.images.take(extent) {
            shadow::fill(&segment, 0);
        }
    }
}

/// Makes the host's next access of these mapped bytes come to the ledger.
pub fn arm(span: &Span) {
    shadow::update(span, |old| {
        host::ARMED | if old == device::VALID { 0 } else { old & (host::SPOILT | host::DERIVED) }
    });
}
