//! Making the device copy of a pointer lead to the device copy of its target.

use super::{Platform, Step, Stop};
use crate::construct::{Effects, Link, POINTER, Pointer, TouchId};
use crate::event::Direction;
use crate::storage::Buffer;
use crate::table::Span;
use crate::{DeviceAddr, HostRange, MapType};

impl<P: Platform> Step<'_, '_, '_, P> {
    /// Plans the writes for the construct's pointers, and records them in the table.
    pub(super) fn attach(&mut self) -> Result<(), Stop> {
        for index in 0..self.construct.pointers.len() {
            let pointer = self.construct.pointers[index];
            let (holder, target) = self.find_ends(&pointer)?;
            let pointer = Pointer { holder, target, ..pointer };
            let written =
                holder != TouchId::NONE && self.is_due(&pointer) && self.write(&pointer)?;
            self.construct.pointers[index] = Pointer { written, ..pointer };
        }
        Ok(())
    }

    #[inline(always)]
    fn find_ends(&mut self, pointer: &Pointer) -> Result<(TouchId, TouchId), Stop> {
        let items = &self.construct.items;
        let holder = match pointer.link {
            Link::Items(at) => return Ok((items[at as usize].touch, items[at as usize + 1].touch)),
            Link::WhenNew | Link::Always => self.find(pointer.host, false)?,
            Link::Captured => {
                let touches = &self.construct.touches;
                let holds = |id: &TouchId| {
                    touches.get(id.index()).is_some_and(|t| t.host.contains(pointer.host))
                };
                let private = items.iter().filter(|item| item.has(MapType::PRIVATE));
                private
                    .chain(items.iter())
                    .map(|item| item.touch)
                    .find(holds)
                    .unwrap_or(TouchId::NONE)
            }
        };
        if holder == TouchId::NONE && !self.observed {
            return Ok((holder, TouchId::NONE));
        }
        let target = self.table.pointed_at(pointer.section)?.map(|id| self.touch(id));
        Ok((holder, target.unwrap_or(Ok(TouchId::NONE))?))
    }

    #[inline(always)]
    fn is_due(&self, &Pointer { holder, target, link, .. }: &Pointer) -> bool {
        let fresh = |id: TouchId| self.construct.touches[id.index()].has(Effects::FRESH);
        match link {
            Link::WhenNew => target != TouchId::NONE && (fresh(holder) || fresh(target)),
            Link::Always => target != TouchId::NONE,
            Link::Items(_) | Link::Captured => true,
        }
    }

    /// Returns whether the device's copy changes. With no mapped target, it gets the host's value.
    #[inline(always)]
    fn write(&mut self, pointer: &Pointer) -> Result<bool, Stop> {
        let touches = &self.construct.touches;
        let (holder, host) = (touches[pointer.holder.index()], pointer.host);
        let value =
            touches.get(pointer.target.index()).map(|target| target.translate(pointer.value));
        let new = value.map(|value| Span { begin: host.begin.0, end: host.end.0, value });
        let shard = self.table.shard(holder.id.shard());
        let record = &shard.records[holder.id.index()];
        let old = record
            .attached
            .then(|| shard.attachments.overlapping(host.begin.0, host.end.0))
            .flatten();
        let unset = holder.has(Effects::FRESH) && new.is_none() && pointer.link != Link::Captured;
        if old == new && host.size() == POINTER && !unset {
            return Ok(false);
        }
        // A copy that was planned without this pointer would carry it to the wrong side.
        if record.copies > 0 {
            return Err(Stop::Wait);
        }
        if record.listed {
            if !holder.has(Effects::FRESH) {
                self.construct.undo.add((holder.id, host, old))?;
            }
            if old.is_some() {
                self.table.detach(holder.id, host);
            }
            new.map(|span| self.table.attach(holder.id, span)).transpose()?;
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
            if self.table[id].listed {
                self.table.detach(id, host);
                // There was room for it before.
                let _ = old.map(|span| self.table.attach(id, span));
            }
        }
        self.construct.undo.keep(0);
    }
}
