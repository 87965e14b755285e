//! Puts what the engine has decided into the order in which LLVM prints it, for an observer.
//!
//! Each item records its effects and counts as they are decided. The snapshot adds what only the
//! table knows, so that the observer is called with no lock held.

use super::{Construct, Effects, Item, Link, POINTER, Pointer};
use crate::device::{Patch, Transfer};
use crate::event::{Change, Direction, Event, Found, Observer};
use crate::storage::{List, Storage};
use crate::{Count, DeviceAddr, Directive, HostRange, MapType, Mapping};

/// The mappings that a construct met, as it left them.
pub(crate) struct Snapshot<S: Storage> {
    /// For each item: its mapping, and where the memory of that starts.
    pub items: List<S::Items, Option<(Mapping, DeviceAddr)>>,
    /// For each pointer, if any was looked at: the mappings of its holder and of its target.
    pub pointers: List<S::Items, [Option<Mapping>; 2]>,
}

impl<S: Storage> Default for Snapshot<S> {
    fn default() -> Self {
        Self { items: Default::default(), pointers: Default::default() }
    }
}

impl<S: Storage> Construct<S> {
    /// What the construct does before its batch runs.
    #[inline(never)]
    pub(crate) fn emit_begun(&self, observer: &dyn Observer) {
        match self.directive {
            Directive::Target | Directive::Enter => self.emit_entered(observer),
            Directive::Exit => self.emit_left(observer),
            Directive::Update => self.emit_updated(observer),
        }
        if self.is_target() {
            return self.emit_arguments(observer);
        }
        observer.observe(&Event::Wait);
        observer.observe(&Event::Flush);
    }

    fn emit_entered(&self, observer: &dyn Observer) {
        let mut objects = self.seen_pointers(|link| matches!(link, Link::Items(_))).peekable();
        for (index, item) in self.items.iter().enumerate() {
            if !item.has(MapType::LITERAL | MapType::PRIVATE | MapType::LOOKUP) {
                self.emit_item_entered(index, item, observer);
            }
            let follows = |(pointer, _): &(&Pointer, _)| match pointer.link {
                Link::Items(holder) => (holder as usize) < index,
                _ => false,
            };
            if let Some((pointer, [holder, _])) = objects.next_if(follows) {
                emit_attach(pointer, holder, observer);
            }
        }
        for (pointer, [holder, target]) in
            self.seen_pointers(|link| matches!(link, Link::WhenNew | Link::Always))
        {
            emit_look_up(target.as_ref(), pointer.section.range(0), observer);
            emit_look_up(target.and(holder.as_ref()), pointer.host, observer);
            emit_attach(pointer, holder, observer);
        }
    }

    fn emit_item_entered(&self, index: usize, item: &Item, observer: &dyn Observer) {
        let Some(Some((mapping, allocation))) = self.snapshot.items.get(index) else {
            if self.progress.unified_memory && !item.host.is_empty() {
                observer.observe(&Event::Shared(item.host));
            } else if item.has(MapType::all()) && !item.has(MapType::IMPLICIT | MapType::MEMBER) {
                observer.observe(&Event::Unmapped(item.name));
            }
            return;
        };
        let counts = item.does(Effects::COUNTS);
        let change = if counts { Change::Incremented } else { Change::Suppressed };
        let found = item.found(mapping, change);
        observer.observe(&if counts
            && matches!(item.counts.0, [1, 0] | [0, 1])
            && !is_permanent(mapping)
        {
            let mapping = Mapping { counts: found.counts, ..*mapping };
            Event::Created { mapping, allocation: *allocation }
        } else {
            let (implicit, name) = (item.has(MapType::IMPLICIT), Some(item.name));
            Event::Found(Found { implicit, name, ..found })
        });
        item.emit_copy(mapping, Effects::UPLOADS, observer);
    }

    fn emit_arguments(&self, observer: &dyn Observer) {
        for (_, item, mapping) in self.seen_items() {
            if item.has(MapType::TARGET_PARAM) && !item.has(MapType::PRIVATE) {
                emit_look_up(Some(mapping), item.host, observer);
            }
        }
        for (_, item, mapping) in self.seen_items() {
            if item.has(MapType::PRIVATE) {
                item.emit_copy(mapping, Effects::UPLOADS, observer);
            }
        }
        for (pointer, [holder, target]) in self.seen_pointers(|link| link == Link::Captured) {
            emit_look_up(target.as_ref(), pointer.section.range(0), observer);
            emit_attach(pointer, holder, observer);
        }
    }

    /// What an `exit data` does, or a `target` after its kernel.
    #[inline(never)]
    pub(crate) fn emit_left(&self, observer: &dyn Observer) {
        for (index, item, mapping) in self.seen_items().rev() {
            if item.has(MapType::LOOKUP | MapType::PRIVATE) || item.does(Effects::ORPHANS) {
                continue;
            }
            let change = match (item.does(Effects::COUNTS), item.does(Effects::ENDS)) {
                (_, true) if item.has(MapType::DELETE) && !self.is_target() => Change::ResetLast,
                (_, true) => Change::DecrementedLast,
                (true, false) => Change::Decremented,
                (false, false) => Change::Suppressed,
            };
            let is_ended = (mapping.counts.dynamic, mapping.counts.hold) == (Count::Finite(0), 0);
            if !self.is_holder(index) || change != Change::Suppressed && is_ended {
                observer.observe(&Event::Found(item.found(mapping, change)));
            }
            item.emit_copy(mapping, Effects::DOWNLOADS, observer);
        }
    }

    /// Whether an item is only the pointer of the next one.
    fn is_holder(&self, index: usize) -> bool {
        let next = self.items.get(index + 1);
        self.items[index].host.size() == POINTER
            && next.is_some_and(|next| next.has(MapType::PTR_AND_OBJ))
    }

    fn emit_updated(&self, observer: &dyn Observer) {
        for (index, item, mapping) in self.seen_items() {
            if !item.has(MapType::STRIDED) {
                emit_look_up(Some(mapping), item.host, observer);
                item.emit_copy(mapping, Effects::UPLOADS | Effects::DOWNLOADS, observer);
            } else if let Ok(at) = self.sections.binary_search_by_key(&index, |one| one.item)
                && let Some(direction) = item.direction()
            {
                let (shape, device) = (self.shape_of(&self.sections[at]), self.sections[at].device);
                let host = item.host.begin;
                let Mapping { counts, name, .. } = *mapping;
                observer.observe(&Event::CopyStrided {
                    direction,
                    host,
                    device,
                    shape,
                    counts,
                    name,
                });
            }
        }
    }

    /// The mappings that are gone once the construct has finished.
    #[inline(never)]
    pub(crate) fn emit_removed(&self, observer: &dyn Observer) {
        for (_, item, mapping) in self.seen_items().rev() {
            if item.does(Effects::ENDS) {
                observer.observe(&Event::Removed(*mapping));
            }
        }
    }

    /// The items that have a mapping, with their indices.
    fn seen_items(&self) -> impl DoubleEndedIterator<Item = (usize, &Item, &Mapping)> {
        let all = self.items.iter().zip(self.snapshot.items.iter()).enumerate();
        all.filter_map(|(index, (item, seen))| Some((index, item, &seen.as_ref()?.0)))
    }

    fn seen_pointers(
        &self,
        chosen: fn(Link) -> bool,
    ) -> impl Iterator<Item = (&Pointer, &[Option<Mapping>; 2])> {
        let all = self.pointers.iter().zip(self.snapshot.pointers.iter());
        all.filter(move |(pointer, _)| chosen(pointer.link))
    }
}

impl Item {
    fn found(&self, mapping: &Mapping, change: Change) -> Found {
        let counts = self.counts.to_counts(is_permanent(mapping));
        let unchanged = Found::unchanged(self.host, mapping.translate(self.host.begin), counts);
        Found { change, hold: self.has(MapType::HOLD), ..unchanged }
    }

    /// Its copy, if it makes one of these `ways`.
    fn emit_copy(&self, mapping: &Mapping, ways: Effects, observer: &dyn Observer) {
        let host = self.host.intersection(mapping.host);
        if self.does(ways) && !host.is_empty() {
            let uploads = self.does(ways & Effects::UPLOADS);
            let direction = if uploads { Direction::ToDevice } else { Direction::ToHost };
            let device = mapping.translate(host.begin);
            let transfer = Transfer { host: host.begin, device, size: host.size() };
            observer.observe(&Event::Copy { direction, transfer, name: mapping.name });
        }
    }
}

fn is_permanent(mapping: &Mapping) -> bool {
    mapping.counts.dynamic == Count::Infinite
}

fn emit_look_up(mapping: Option<&Mapping>, host: HostRange, observer: &dyn Observer) {
    if let Some(mapping) = mapping {
        let found = Found::unchanged(host, mapping.translate(host.begin), mapping.counts);
        observer.observe(&Event::Found(found));
    }
}

fn emit_attach(pointer: &Pointer, holder: &Option<Mapping>, observer: &dyn Observer) {
    if let (Some(value), Some(holder)) = (pointer.written, holder) {
        let host = pointer.host.begin;
        let patch = Patch { at: holder.translate(host), value };
        observer.observe(&Event::Attach { host, patch, name: holder.name });
    }
}
