//! Changing the counts, and keeping mappings safe while the lock is free.

use crate::construct::{Effects, Item, Stage};
use crate::storage::{Buffer, Storage};
use crate::table::{MappingId, MappingState, Serial, Table};
use crate::{Construct, Directive, MapType};

impl Item {
    /// Whether the item changes a count. A data construct changes each count once, however many of
    /// its items share the mapping: `enter data map(to: s.a, s.b)` is an entry for `s` and two
    /// members, and `exit data map(from: s)` ends it. A `target` gives back all that it takes, so
    /// there every item but a member counts, as under LLVM.
    #[inline]
    pub(super) fn claims_count(
        &self,
        mapping: &mut MappingState,
        pass: Serial,
        directive: Directive,
    ) -> bool {
        if self.has(MapType::LOOKUP | MapType::PRIVATE) {
            return false;
        }
        let last = core::mem::replace(&mut mapping.stamps[self.map.count_index()], pass);
        last != pass || directive == Directive::Target && !self.has(MapType::MEMBER)
    }

    /// What leaving takes from a count. `delete` on an item that does not count leaves the last
    /// reference to the one that does, which comes earlier and so is released later.
    #[inline]
    fn takes(&self, count: u32, directive: Directive) -> u32 {
        let own = u32::from(self.does(Effects::COUNTS));
        let deletes = self.map & (MapType::DELETE | MapType::LOOKUP) == MapType::DELETE;
        if directive == Directive::Exit && deletes {
            count.saturating_sub(1 - own)
        } else {
            count.min(own)
        }
    }
}

impl<S: Storage> Table<S> {
    /// Raises the counts, and translates the kernel's arguments or what `use_device_ptr` and
    /// `use_device_addr` ask for. A `target` also pins its mappings for its kernel.
    #[inline]
    pub(super) fn add_references(&mut self, c: &mut Construct<S>, directive: Directive) {
        let (pass, is_target) = (self.serial.advance(), directive == Directive::Target);
        let (observed, mut mapped) = (c.progress.observed, c.items.len());
        let (mappings, addresses) = (self.mappings.slots(), &mut *c.addresses);
        for item in c.items.iter_mut() {
            let Some(mapping) = mappings.get_mut(item.mapping.index()) else {
                if item.has(MapType::NULL_IF_ABSENT) && !self.unified_memory {
                    addresses.get_mut(item.address as usize).into_iter().for_each(|at| *at = 0);
                }
                mapped -= 1;
                continue;
            };
            if let Some(address) = addresses.get_mut(item.address as usize) {
                *address = mapping.translate(item.base).0;
            }
            if item.claims_count(mapping, pass, directive) {
                let count = &mut mapping.counts.0[item.map.count_index()];
                *count = count.saturating_add(1);
                item.effects |= Effects::COUNTS;
            }
            if observed {
                item.counts = mapping.counts;
            }
            mapping.pins += u32::from(is_target);
        }
        if is_target && mapped > 0 {
            (c.progress.stage, c.progress.pins_all) = (Stage::Running, true);
        }
    }

    /// Lowers the counts, last item first, and drops the pins. A mapping that this ends stays listed
    /// and busy until it is [retired](Self::retire), so that no other construct maps the data again
    /// before it is back.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn release_references(&mut self, c: &mut Construct<S>, directive: Directive) {
        let (serial, pins) = (self.serial.advance(), u32::from(directive != Directive::Exit));
        let observed = c.progress.observed;
        let (mappings, mut summary) = (self.mappings.slots(), Effects::empty());
        for item in c.items.iter_mut().rev() {
            let Some(mapping) = mappings.get_mut(item.mapping.index()) else { continue };
            let count = &mut mapping.counts.0[item.map.count_index()];
            let taken = item.takes(*count, directive);
            let left = *count - taken;
            (*count, item.taken) = (left, taken);
            mapping.pins -= pins;
            if observed {
                item.counts = mapping.counts;
            }
            if left > 0 || mapping.is_referenced() {
                continue;
            }
            if taken > 0 {
                (mapping.stamps[0], mapping.busy) = (serial, mapping.busy + 1);
                item.effects |= Effects::ENDS;
            } else if !mapping.is_of(serial) {
                mapping.pins += 1;
                item.effects |= Effects::ORPHANS;
            }
            summary |= item.effects;
        }
        (c.serial, c.progress.pins_all) = (serial, false);
        c.progress.effects = summary & (Effects::ENDS | Effects::ORPHANS);
    }

    /// Gives back to the counts what an `exit data` took.
    #[cold]
    pub(super) fn restore_references(&mut self, c: &mut Construct<S>) {
        for item in c.items.iter_mut() {
            let Some(mapping) = self.mappings.get_mut(item.mapping.0) else { continue };
            let was_ending = item.does(Effects::ENDS);
            mapping.busy -= u32::from(was_ending);
            item.effects -= Effects::ENDS;
            // One that another thread has ended meanwhile stays ended, though it may still be listed.
            if was_ending || mapping.is_referenced() {
                let count = &mut mapping.counts.0[item.map.count_index()];
                *count = count.saturating_add(item.taken);
            }
        }
    }

    /// Leaves an entering construct ready for its batch. Until its uploads are done, other
    /// constructs wait for the mappings that it creates or attaches in.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn begin_uploads(&mut self, c: &mut Construct<S>, directive: Directive) {
        c.progress.uploading = true;
        if !c.has_work() {
            c.progress.effects = Effects::empty();
            return self.end_copies(c);
        }
        for change in c.reattached.iter() {
            let holder = &mut self.mappings[change.holder.0];
            (holder.busy, holder.pins) = (holder.busy + 1, holder.pins + 1);
        }
        c.progress.stage =
            if directive == Directive::Target { Stage::Running } else { Stage::Copying };
        self.begin_copies(c, directive);
    }

    /// Ends a leaving or updating construct now, unless it has copies to make.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn begin_last_copies(&mut self, c: &mut Construct<S>, directive: Directive) {
        if c.has_work() || directive == Directive::Update && c.has_sections() {
            c.progress.stage = Stage::Copying;
            self.begin_copies(c, directive);
        } else {
            self.retire(c);
        }
    }

    /// Marks the copies that run beside other constructs, and pins the mappings that the construct
    /// will come back to. A `target` is never undone, so it otherwise needs only those that it ends.
    #[inline]
    fn begin_copies(&mut self, c: &mut Construct<S>, directive: Directive) {
        if directive == Directive::Target && !c.progress.effects.contains(Effects::SHARED_COPY) {
            return;
        }
        let pins = u32::from(!core::mem::replace(&mut c.progress.pins_all, true));
        let mappings = self.mappings.slots();
        for item in c.items.iter() {
            let Some(mapping) = mappings.get_mut(item.mapping.index()) else { continue };
            mapping.pins += pins;
            mapping.shared_copies += u32::from(item.does(Effects::SHARED_COPY));
        }
    }

    /// The planned copies are over, so nothing need wait for them any more.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn end_copies(&mut self, c: &mut Construct<S>) {
        c.work.clear();
        let mappings = self.mappings.slots();
        if core::mem::take(&mut c.progress.uploading) {
            for item in c.items.iter().filter(|item| item.does(Effects::CREATES)) {
                let mapping = &mut mappings[item.mapping.index()];
                (mapping.new, mapping.busy) = (false, 0);
            }
            c.reattached.iter().for_each(|change| mappings[change.holder.index()].busy -= 1);
        }
        if c.progress.effects.contains(Effects::SHARED_COPY) {
            c.progress.effects -= Effects::SHARED_COPY;
            for item in c.items.iter_mut().filter(|item| item.does(Effects::SHARED_COPY)) {
                mappings[item.mapping.index()].shared_copies -= 1;
                item.effects -= Effects::SHARED_COPY;
            }
        }
    }

    /// Drops the construct's pins, and removes the mappings that it ended.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn retire(&mut self, c: &mut Construct<S>) {
        c.progress.stage = Stage::Idle;
        if c.progress.pins_all {
            for item in c.items.iter().filter(|item| item.mapping != MappingId::NONE) {
                self.unpin(item.mapping, &mut c.progress.has_surplus);
            }
        }
        if c.progress.effects.contains(Effects::ORPHANS) || !c.reattached.is_empty() {
            self.unpin_others(c);
        }
        if c.progress.effects.contains(Effects::ENDS) {
            // Backwards, since the index is quickest to lose what it gained last.
            for item in c.items.iter().rev().filter(|item| item.does(Effects::ENDS)) {
                self.unmap(item.mapping, c.items.len());
            }
            c.progress.has_surplus = self.has_surplus();
        }
    }

    #[inline(never)]
    fn unpin_others(&mut self, c: &mut Construct<S>) {
        let orphans = c.items.iter().filter(|item| item.does(Effects::ORPHANS));
        for id in orphans.map(|item| item.mapping).chain(c.reattached.iter().map(|one| one.holder))
        {
            self.unpin(id, &mut c.progress.has_surplus);
        }
        c.reattached.keep(0);
    }

    /// Whoever drops the last pin of a mapping that is not listed frees it.
    #[inline]
    fn unpin(&mut self, id: MappingId, has_surplus: &mut bool) {
        let mapping = &mut self.mappings[id.0];
        mapping.pins -= 1;
        if !mapping.is_listed() {
            *has_surplus = self.free_unlisted(id);
        }
    }

    #[inline(never)]
    fn free_unlisted(&mut self, id: MappingId) -> bool {
        self.remove(id);
        self.has_surplus()
    }
}
