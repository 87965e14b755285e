//! Telling an observer what a construct does, item by item, in the order that LLVM prints it.
//!
//! The engine decides for all items at once. The story is rebuilt here, outside the locks, from
//! each record as it was before: its counts are stepped through the items.

use crate::count::Share;
use crate::device::Patch;
use crate::event::{Change, Direction, Event, Found, Observer};
use crate::plan::{Effects, Item, Link, POINTER, Pointer, Touch, TouchId};
use crate::storage::Storage;
use crate::{Construct, DeviceAddr, Directive, HostRange, MapType};

impl<S: Storage> Construct<S> {
    /// Counts the items again, to mark those that change a count.
    pub(super) fn mark_counted(&mut self) {
        self.touches.iter_mut().for_each(|touch| touch.share = Share::default());
        for item in self.items.iter_mut() {
            let touch = self.touches.get_mut(item.touch.index());
            let counts = touch.is_some_and(|touch| touch.share.count(item.map, self.directive));
            item.map.set(MapType::COUNTED, counts);
        }
    }

    pub(super) fn tell_entering(&mut self, unified_memory: bool, observer: &dyn Observer) {
        let mut next = 0;
        for index in 0..self.items.len() {
            let item = self.items[index];
            if !item.has(MapType::LITERAL | MapType::PRIVATE | MapType::LOOKUP) {
                self.tell_entered(&item, unified_memory, observer);
            }
            while let Some(pointer) = self.pointers.get(next) {
                match pointer.link {
                    Link::Items(holder) if holder as usize >= index => break,
                    Link::Items(_) => self.tell_attached(pointer, observer),
                    _ => {}
                }
                next += 1;
            }
        }
        for pointer in
            self.pointers.iter().filter(|p| matches!(p.link, Link::WhenNew | Link::Always))
        {
            self.tell_looked_up(pointer.target, pointer.section.range(0), observer);
            if pointer.target != TouchId::NONE {
                self.tell_looked_up(pointer.holder, pointer.host, observer);
            }
            self.tell_attached(pointer, observer);
        }
        if self.directive == Directive::Target {
            self.tell_arguments(observer);
        }
    }

    fn tell_entered(&mut self, item: &Item, unified_memory: bool, observer: &dyn Observer) {
        let Some(&touch) = self.touches.get(item.touch.index()) else {
            if unified_memory && !item.host.is_empty() {
                observer.observe(&Event::Shared(item.host));
            } else if !item.map.is_empty() && !item.has(MapType::IMPLICIT | MapType::MEMBER) {
                observer.observe(&Event::Unmapped(item.name));
            }
            return;
        };
        let record = &mut self.before[item.touch.index()];
        let (new, counted) = (record.tally.is_zero(), item.has(MapType::COUNTED));
        record.tally.add(item.share(counted.into()));
        if new && counted {
            observer.observe(&Event::Created {
                mapping: record.mapping(),
                allocation: record.allocation(),
            });
        } else {
            let change = if counted { Change::Incremented } else { Change::Suppressed };
            let found = Found {
                change,
                hold: item.has(MapType::HOLD),
                ..self.found(item.touch, item.host)
            };
            let implicit = item.has(MapType::IMPLICIT);
            observer.observe(&Event::Found(Found { implicit, name: Some(item.name), ..found }));
        }
        if item.uploads(&touch) {
            self.tell_copy(item, Direction::ToDevice, observer);
        }
    }

    fn tell_arguments(&self, observer: &dyn Observer) {
        let arguments = self.items.iter().filter(|item| item.has(MapType::TARGET_PARAM));
        for item in arguments.filter(|item| !item.has(MapType::PRIVATE)) {
            self.tell_looked_up(item.touch, item.host, observer);
        }
        for item in
            self.items.iter().filter(|item| item.map.contains(MapType::PRIVATE | MapType::TO))
        {
            self.tell_copy(item, Direction::ToDevice, observer);
        }
        for pointer in self.pointers.iter().filter(|pointer| pointer.link == Link::Captured) {
            self.tell_looked_up(pointer.target, pointer.section.range(0), observer);
            self.tell_attached(pointer, observer);
        }
    }

    pub(super) fn tell_leaving(&mut self, observer: &dyn Observer) {
        for index in (0..self.items.len()).rev() {
            let item = self.items[index];
            let Some(&touch) = self.touches.get(item.touch.index()) else { continue };
            if item.has(MapType::LOOKUP) || touch.has(Effects::LOST) {
                continue;
            }
            let deletes = item.has(MapType::DELETE) && self.directive == Directive::Exit;
            let counted = item.has(MapType::COUNTED);
            let counts = &mut self.before[item.touch.index()].tally;
            let taken = counts.take(item.share(if deletes { Share::ALL } else { counted.into() }));
            let change = match (counted, counts.is_zero()) {
                (true, true) if deletes => Change::ResetLast,
                (true, true) => Change::DecrementedLast,
                (true, false) => Change::Decremented,
                (false, _) => Change::Suppressed,
            };
            // A member that deletes leaves the last reference for its parent to take.
            counts.add(item.share((!counted && taken != Share::default()).into()));
            if !self.is_holder(index) || change != Change::Suppressed && touch.has(Effects::LAST) {
                let hold = item.has(MapType::HOLD);
                observer.observe(&Event::Found(Found {
                    change,
                    hold,
                    ..self.found(item.touch, item.host)
                }));
            }
            if item.downloads(touch.effects) {
                self.tell_copy(&item, Direction::ToHost, observer);
            }
        }
    }

    /// Whether an item is only the pointer of the next one.
    fn is_holder(&self, index: usize) -> bool {
        let next = self.items.get(index + 1);
        self.items[index].host.size() == POINTER
            && next.is_some_and(|next| next.has(MapType::PTR_AND_OBJ))
    }

    pub(super) fn tell_updating(&self, observer: &dyn Observer) {
        for item in self.items.iter() {
            self.tell_looked_up(item.touch, item.host, observer);
            if let Some(direction) = item.direction() {
                self.tell_copy(item, direction, observer);
            }
        }
    }

    pub(super) fn tell_removed(&self, observer: &dyn Observer) {
        let records = self.touches.iter().zip(self.before.iter()).rev();
        for (_, record) in records.filter(|(touch, _)| touch.has(Effects::LAST)) {
            observer.observe(&Event::Removed(record.mapping()));
        }
    }

    fn found(&self, touch: TouchId, host: HostRange) -> Found {
        let mapping = self.before[touch.index()].mapping();
        Found::unchanged(host, mapping.translate(host.begin), mapping.counts)
    }

    fn tell_looked_up(&self, touch: TouchId, host: HostRange, observer: &dyn Observer) {
        if touch != TouchId::NONE {
            observer.observe(&Event::Found(self.found(touch, host)));
        }
    }

    fn tell_copy(&self, item: &Item, direction: Direction, observer: &dyn Observer) {
        let part = |touch: &Touch| touch.transfer(item.host.intersection(touch.host));
        if let Some(transfer @ crate::device::Transfer { size: 1.., .. }) =
            self.touches.get(item.touch.index()).map(part)
        {
            let name = self.before[item.touch.index()].name;
            observer.observe(&Event::Copy { direction, transfer, name });
        }
    }

    fn tell_attached(&self, pointer: &Pointer, observer: &dyn Observer) {
        if pointer.written {
            let (holder, host) =
                (self.before[pointer.holder.index()].mapping(), pointer.host.begin);
            let target = self.touches.get(pointer.target.index());
            let value = target.map_or(DeviceAddr(pointer.value.0), |t| t.translate(pointer.value));
            let patch = Patch { at: holder.translate(host), value };
            observer.observe(&Event::Attach { host, patch, name: holder.name });
        }
    }
}

impl Item {
    /// This much of the count that the item selects.
    fn share(&self, amount: u32) -> Share {
        let mut share = Share::default();
        *share.select(self.has(MapType::HOLD)) = amount;
        share
    }
}
