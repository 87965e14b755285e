//! Making the device copy of a pointer lead to the device copy of its target.
//!
//! `map(to: s, s.p[0:n])` is an entry for `s`, one for the section, and an attach entry with the
//! address of `s.p`. The mapping of `s` is the pointer's *holder*, and the section's is its *target*.

use super::Stop;
use crate::construct::{Item, Link, POINTER, Pointer, Reattached};
use crate::storage::{Buffer, Full, Storage};
use crate::table::{MappingId, RangeMap, Span, Table};
use crate::{Construct, DeviceAddr, HostRange, MapType};

impl<S: Storage> Table<S> {
    /// Plans the writes for the construct's pointers, and records them in the table.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn attach(&mut self, c: &mut Construct<S>) -> Result<(), Stop> {
        let mut index = 0;
        while let Some(pointer) = c.pointers.get(index) {
            let holder = self.holder_of(pointer, &c.items);
            if holder != MappingId::NONE {
                self.attach_in(holder, c, index)?;
            }
            index += 1;
        }
        Ok(())
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn holder_of(&mut self, pointer: &Pointer, items: &[Item]) -> MappingId {
        match pointer.link {
            Link::Items(at) => items[at as usize].mapping,
            Link::Captured => self.closure_of(pointer.host, items),
            _ => self.holder_at(pointer.host).unwrap_or(MappingId::NONE),
        }
    }

    /// The mapping of the item that holds a captured pointer: a private copy if there is one.
    #[inline(never)]
    fn closure_of(&self, pointer: HostRange, items: &[Item]) -> MappingId {
        let private = items.iter().filter(|item| item.has(MapType::PRIVATE));
        let mut mappings = private.chain(items).map(|item| item.mapping);
        mappings.find(|&id| self.holds(id, pointer)).unwrap_or(MappingId::NONE)
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn target_of(&mut self, pointer: &Pointer, items: &[Item]) -> MappingId {
        match pointer.link {
            Link::Items(at) => items[at as usize + 1].mapping,
            _ => self.pointed_at(pointer.section).unwrap_or(MappingId::NONE),
        }
    }

    #[inline(never)]
    fn attach_in(&mut self, id: MappingId, c: &mut Construct<S>, index: usize) -> Result<(), Stop> {
        let pointer = &c.pointers[index];
        let target = self.target_of(pointer, &c.items);
        let (holder, target) = (&self.mappings[id.0], self.mappings.get(target.0));
        if holder.is_busy_for(c.serial) || target.is_some_and(|one| one.is_busy_for(c.serial)) {
            return Err(Stop::Wait);
        }
        let value = match (target, pointer.link) {
            (Some(target), Link::WhenNew) if !(holder.new || target.new || self.always_attach) => {
                return Ok(());
            }
            (Some(target), _) => Some(target.translate(pointer.value)),
            // With zero copy, data has no mapping to show that it is mapped, or that it is new.
            (None, _) if self.zero_copy && pointer.value.0 != 0 => {
                Some(DeviceAddr(pointer.value.0))
            }
            (None, Link::WhenNew | Link::Always) => return Ok(()),
            (None, Link::Items(_) | Link::Captured) => None,
        };
        self.set_pointer(id, c, index, value)
    }

    /// Attaches a pointer to `value`. With none, it is detached and gets the host's value.
    #[inline]
    fn set_pointer(
        &mut self,
        id: MappingId,
        c: &mut Construct<S>,
        index: usize,
        value: Option<DeviceAddr>,
    ) -> Result<(), Stop> {
        let (pointer, holder) = (&mut c.pointers[index], &mut self.mappings[id.0]);
        let host = pointer.host;
        let after = value.map(|value| Span { begin: host.begin.0, end: host.end.0, value });
        let (gap, next) = self.attachments.search(host.begin.0);
        let before = next.filter(|old| holder.is_listed() && old.begin < host.end.0);
        let is_unset = holder.new && after.is_none() && pointer.link != Link::Captured;
        if before == after && host.size() == POINTER && !is_unset {
            return Ok(());
        }
        // A copy that was planned without this pointer would carry it to the wrong side.
        if holder.shared_copies > 0 {
            return Err(Stop::Wait);
        }
        if holder.is_listed() {
            if !holder.new {
                c.reattached.add(Reattached { holder: id, host, before })?;
            }
            holder.attached = true;
            match (before, after) {
                (None, Some(after)) => self.attachments.insert_at(gap, after)?,
                _ => replace(&mut self.attachments, host, after)?,
            }
        }
        let written = *pointer.written.insert(value.unwrap_or(DeviceAddr(pointer.value.0)));
        Ok(c.work.patch(holder, host, written)?)
    }

    /// Puts back the attachments that the construct changed in older mappings.
    #[cold]
    pub(super) fn undo_attachments(&mut self, c: &Construct<S>) {
        for &Reattached { holder, host, before } in c.reattached.iter().rev() {
            if self.mappings[holder.0].is_listed() {
                // There was room for it before.
                _ = replace(&mut self.attachments, host, before);
            }
        }
    }
}

#[inline(never)]
fn replace<S: Storage>(
    attachments: &mut RangeMap<S, DeviceAddr>,
    host: HostRange,
    with: Option<Span<DeviceAddr>>,
) -> Result<(), Full> {
    attachments.clear(host.begin.0, host.end.0);
    with.map_or(Ok(()), |span| attachments.insert(span))
}
