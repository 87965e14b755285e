//! Making the device copy of a pointer lead to the device copy of its target.

use super::{Platform, Step, Stop};
use crate::event::Direction;
use crate::plan::{Effects, Link, POINTER, Pointer, TouchId};
use crate::storage::{Buffer, Full, Storage};
use crate::table::{RangeMap, Shard, Span};
use crate::{DeviceAddr, HostRange, MapType};

impl<P: Platform> Step<'_, '_, '_, P> {
    /// Plans the writes for the construct's pointers, and records them in the table.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn attach(&mut self) -> Result<(), Stop> {
        let mut index = 0;
        while let Some(&Pointer { host, link, .. }) = self.construct.pointers.get(index) {
            let holder = match link {
                Link::Items(at) => self.construct.items[at as usize].touch,
                Link::WhenNew | Link::Always => self.find(host, false)?,
                Link::Captured => self.closure_of(host),
            };
            // Most pointers are variables on the stack, which are not mapped.
            if holder != TouchId::NONE || self.observed {
                self.attach_in(holder, index)?;
            }
            index += 1;
        }
        Ok(())
    }

    /// The item that holds a captured pointer: a private copy if there is one.
    #[inline(never)]
    fn closure_of(&self, pointer: HostRange) -> TouchId {
        let items = self.construct.items.iter();
        let private = items.clone().filter(|item| item.has(MapType::PRIVATE));
        let mut touches = private.chain(items).map(|item| item.touch);
        touches.find(|&touch| self.holds(touch, pointer)).unwrap_or(TouchId::NONE)
    }

    #[inline(never)]
    fn attach_in(&mut self, holder: TouchId, index: usize) -> Result<(), Stop> {
        let mut pointer = self.construct.pointers[index];
        pointer.holder = holder;
        pointer.target = match pointer.link {
            Link::Items(at) => self.construct.items[at as usize + 1].touch,
            _ => self.follow(pointer.section)?,
        };
        pointer.written =
            holder != TouchId::NONE && self.is_due(&pointer) && self.write(&pointer)?;
        self.construct.pointers[index] = pointer;
        Ok(())
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn is_due(&self, pointer: &Pointer) -> bool {
        let Pointer { holder, target, link, .. } = *pointer;
        let fresh = |id: TouchId| self.construct.touches[id.index()].has(Effects::FRESH);
        match link {
            _ if self.leads_to_data_in_place(pointer) => true,
            Link::WhenNew => target != TouchId::NONE && (fresh(holder) || fresh(target)),
            Link::Always => target != TouchId::NONE,
            Link::Items(_) | Link::Captured => true,
        }
    }

    /// With zero copy, data has no record to show that it is mapped, or that it is new.
    #[cfg_attr(feature = "inline", inline(always))]
    fn leads_to_data_in_place(&self, pointer: &Pointer) -> bool {
        let has_no_record = pointer.target == TouchId::NONE && pointer.value.0 != 0;
        has_no_record && self.engine.is_zero_copy()
    }

    /// Returns whether the device's copy changes. With no mapped target, it gets the host's value.
    #[cfg_attr(feature = "inline", inline(always))]
    fn write(&mut self, pointer: &Pointer) -> Result<bool, Stop> {
        let touches = &self.construct.touches;
        let (holder, host) = (touches[pointer.holder.index()], pointer.host);
        let value = match touches.get(pointer.target.index()) {
            Some(target) => Some(target.translate(pointer.value)),
            None => self.leads_to_data_in_place(pointer).then_some(DeviceAddr(pointer.value.0)),
        };
        let new = value.map(|value| Span { begin: host.begin.0, end: host.end.0, value });
        let Shard { records, attachments, .. } = self.table.shard(holder.id.shard());
        let record = &mut records[holder.id.index()];
        let (place, next) = attachments.search(host.begin.0);
        let old = next.filter(|old| record.is_listed() && old.begin < host.end.0);
        let unset = holder.has(Effects::FRESH) && new.is_none() && pointer.link != Link::Captured;
        if old == new && host.size() == POINTER && !unset {
            return Ok(false);
        }
        // A copy that was planned without this pointer would carry it to the wrong side.
        if record.copies > 0 {
            return Err(Stop::Wait);
        }
        if record.is_listed() {
            if !holder.has(Effects::FRESH) {
                self.construct.undo.add((holder.id, host, old))?;
            }
            record.attached = true;
            match (old, new) {
                (None, Some(new)) => attachments.insert_at(place, new)?,
                _ => replace(attachments, host, new)?,
            }
        }
        self.construct.touches[pointer.holder.index()].effects |= Effects::ATTACHES;
        self.construct.progress.effects |= Effects::ATTACHES;
        let work = &mut self.construct.work;
        work.patch(holder.translate(host.begin), value.unwrap_or(DeviceAddr(pointer.value.0)))?;
        let bounds = HostRange { begin: host.begin.offset(POINTER), ..host };
        work.copy(Direction::ToDevice, &holder, bounds)?;
        Ok(true)
    }

    /// Puts back the attachments that the construct changed in older records.
    #[cold]
    pub(super) fn undo_attachments(&mut self) {
        for &(id, host, old) in self.construct.undo.iter().rev() {
            if self.table[id].is_listed() {
                // There was room for it before.
                let _ = replace(&mut self.table.shard(id.shard()).attachments, host, old);
            }
        }
        self.construct.undo.keep(0);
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
