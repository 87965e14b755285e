//! Changing the counts, and keeping mappings safe while the lock is free.

use crate::construct::{Effects, Item, Stage};
use crate::storage::{Buffer, Storage};
use crate::table::{MappingId, MappingState, Serial, Table};
use crate::{Construct, Directive, MapType};

impl Item {
    /// Decides whether the item changes a count. A data construct changes each count once, however
    /// many of its items share the mapping: `enter data map(to: s.a, s.b)` is an entry for `s` and
    /// two members, and `exit data map(from: s)` ends it. A `target` gives back all that it takes,
    /// so there every item but a member counts, as under LLVM.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn claim_count(
        &mut self,
        mapping: &mut MappingState,
        pass: Serial,
        directive: Directive,
    ) {
        if !self.has(MapType::LOOKUP | MapType::PRIVATE) {
            let is_first = mapping.stamp.claim(pass, self.has(MapType::HOLD));
            if is_first || directive == Directive::Target && !self.has(MapType::MEMBER) {
                self.effects |= Effects::COUNTS;
            }
        }
    }

    /// What leaving takes from a count. `delete` on an item that does not count leaves the last
    /// reference to the one that does, which comes earlier and so is released later.
    #[inline]
    fn takes(&self, count: u32, exits: bool) -> u32 {
        let own = u32::from(self.does(Effects::COUNTS));
        match exits && self.map & (MapType::DELETE | MapType::LOOKUP) == MapType::DELETE {
            true => count.saturating_sub(1 - own),
            false => count.min(own),
        }
    }

    /// Takes or drops the item's pin.
    #[inline]
    fn set_pin(&mut self, mapping: &mut MappingState, pinned: bool) {
        mapping.pins = mapping.pins + u32::from(pinned) - u32::from(self.does(Effects::PINS));
        self.effects.set(Effects::PINS, pinned);
    }
}

impl<S: Storage> Table<S> {
    /// Raises the counts, and translates the kernel's arguments or what `use_device_ptr` and
    /// `use_device_addr` ask for. A `target` also pins its mappings for its kernel.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn add_references(&mut self, c: &mut Construct<S>) {
        let (pass, directive) = (self.serial.advance(), c.directive);
        let (mappings, addresses) = (self.mappings.slots(), &mut *c.addresses);
        for item in c.items.iter_mut() {
            let Some(mapping) = mappings.get_mut(item.mapping.index()) else {
                if item.has(MapType::NULL_IF_ABSENT) && !self.unified_memory {
                    addresses.get_mut(item.address as usize).into_iter().for_each(|at| *at = 0);
                }
                continue;
            };
            if let Some(address) = addresses.get_mut(item.address as usize) {
                *address = mapping.translate(item.base).0;
            }
            item.claim_count(mapping, pass, directive);
            if item.does(Effects::COUNTS) {
                let count = mapping.counts.selected(item.map);
                *count = count.saturating_add(1);
            }
            if c.observed {
                item.counts = mapping.counts;
            }
            if directive == Directive::Target {
                mapping.pins += 1;
                item.effects |= Effects::PINS;
            }
        }
    }

    /// Lowers the counts, last item first. A mapping that this ends stays listed and busy until it
    /// is [retired](Self::retire), so that no other construct maps the data before it is back.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn release_references(&mut self, c: &mut Construct<S>) {
        let (serial, exits) = (self.serial.advance(), c.directive == Directive::Exit);
        let (mappings, mut summary) = (self.mappings.slots(), Effects::empty());
        for item in c.items.iter_mut().rev() {
            let Some(mapping) = mappings.get_mut(item.mapping.index()) else { continue };
            let count = mapping.counts.selected(item.map);
            item.taken = item.takes(*count, exits);
            *count -= item.taken;
            let is_referenced = *count > 0 || mapping.is_referenced();
            if c.observed {
                item.counts = mapping.counts;
            }
            item.set_pin(mapping, !is_referenced);
            if is_referenced {
                continue;
            }
            if item.taken > 0 {
                (mapping.stamp, mapping.busy) = (serial, mapping.busy + 1);
                item.effects |= Effects::ENDS;
            } else if mapping.stamp != serial {
                item.effects |= Effects::LOST;
            }
            summary |= item.effects;
        }
        (c.serial, c.progress.effects) = (serial, summary & (Effects::ENDS | Effects::PINS));
    }

    /// Gives back to the counts what an `exit data` took.
    #[cold]
    pub(super) fn restore_references(&mut self, c: &mut Construct<S>) {
        for item in c.items.iter_mut() {
            let Some(mapping) = self.mappings.get_mut(item.mapping.0) else { continue };
            mapping.busy -= u32::from(item.does(Effects::ENDS));
            item.effects -= Effects::ENDS;
            // Another thread may have deleted it meanwhile.
            if mapping.listed {
                *mapping.counts.selected(item.map) += item.taken;
            }
        }
        self.retire(c);
    }

    /// Leaves an entering construct ready for its batch. Until its uploads are done, other
    /// constructs wait for the mappings that it creates or attaches in.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn begin_uploads(&mut self, c: &mut Construct<S>) {
        c.progress.stage = if c.is_target() { Stage::Running } else { Stage::Idle };
        if c.has_work() {
            c.progress.uploading = true;
            for change in c.reattached.iter() {
                let holder = &mut self.mappings[change.holder.0];
                (holder.busy, holder.pins) = (holder.busy + 1, holder.pins + 1);
            }
            if !c.is_target() {
                c.progress.stage = Stage::Copying;
            }
            self.begin_copies(c);
        } else if c.progress.created > 0 {
            c.progress.uploading = true;
            c.progress.effects -= Effects::SHARED_COPY;
            self.end_copies(c);
        } else {
            c.progress.effects -= Effects::SHARED_COPY;
        }
    }

    /// Ends a leaving or updating construct now, unless it has copies to make.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn begin_last_copies(&mut self, c: &mut Construct<S>) {
        if c.has_work() || c.has_sections() {
            c.progress.stage = Stage::Copying;
            self.begin_copies(c);
        } else {
            self.retire(c);
        }
    }

    /// Marks the copies that run beside other constructs, and pins all that the construct will come
    /// back to. A `target` has pinned what it creates or ends already.
    #[cfg_attr(feature = "inline", inline(always))]
    fn begin_copies(&mut self, c: &mut Construct<S>) {
        if c.is_target() && !c.progress.effects.contains(Effects::SHARED_COPY) {
            return;
        }
        c.progress.effects |= Effects::PINS;
        let mappings = self.mappings.slots();
        for item in c.items.iter_mut() {
            let Some(mapping) = mappings.get_mut(item.mapping.index()) else { continue };
            item.set_pin(mapping, true);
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
        if !c.progress.effects.contains(Effects::PINS) && c.reattached.is_empty() {
            return;
        }
        // Backwards, since the index is quickest to lose what it gained last.
        for item in c.items.iter_mut().rev().filter(|item| item.does(Effects::PINS)) {
            item.effects -= Effects::PINS;
            self.unpin(item.mapping, item.does(Effects::ENDS));
        }
        if !c.reattached.is_empty() {
            self.unpin_holders(c);
        }
        c.progress.has_surplus = self.has_surplus();
    }

    #[inline(never)]
    fn unpin_holders(&mut self, c: &mut Construct<S>) {
        c.reattached.iter().for_each(|change| self.unpin(change.holder, false));
        c.reattached.keep(0);
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn unpin(&mut self, id: MappingId, ends: bool) {
        let mapping = &mut self.mappings[id.0];
        mapping.pins -= 1;
        if ends || !mapping.listed {
            self.remove(id);
        }
    }
}
