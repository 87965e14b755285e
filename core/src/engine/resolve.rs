//! Finding, or making, the record for each item.

use core::sync::atomic::Ordering::Relaxed;

use super::{Platform, Step, Stop, View};
use crate::construct::{Effects, Item, Touch, TouchId};
use crate::count::Share;
use crate::storage::Buffer;
use crate::table::{Backing, Record, RecordId, ShardSet};
use crate::{Cause, Counts, DeviceAddr, Directive, HostRange, MapType, Mapping};

/// Items that name no mapped storage.
const UNMAPPED: MapType = MapType::LITERAL.union(MapType::PRIVATE);

impl<P: Platform> Step<'_, '_, '_, P> {
    /// Gives each item its record. Those that name bytes go first, so that a pointer finds data
    /// that a later clause maps.
    #[inline(always)]
    pub(super) fn resolve_entering(&mut self) -> Result<(), Stop> {
        if let Err(stop) = self.cover_all() {
            self.cover_largest_first(stop)?;
        }
        if self.construct.has_empty_item {
            self.resolve_empty_items()?;
        }
        Ok(())
    }

    /// Gives each item the record that it lies in, if there is one.
    #[inline(always)]
    pub(super) fn resolve_existing(&mut self) -> Result<(), Stop> {
        let may_overlap = match self.construct.directive {
            Directive::Exit => MapType::IMPLICIT,
            _ => MapType::empty(),
        };
        for index in 0..self.construct.items.len() {
            let item = self.construct.items[index];
            if !item.has(UNMAPPED) && !item.host.is_empty() {
                let touch = self.find(item.host, item.has(may_overlap))?;
                self.bind_found(index, &item, touch)?;
            }
        }
        if self.construct.has_empty_item {
            self.resolve_empty_items()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn cover_all(&mut self) -> Result<(), Stop> {
        let mut parent = TouchId::NONE;
        for index in 0..self.construct.items.len() {
            let item = self.construct.items[index];
            if item.has(MapType::LITERAL) || item.host.is_empty() {
                continue;
            }
            let touch = if item.has(MapType::PRIVATE) {
                self.make_private(&item)?
            } else if self.is_member_of(&item, parent) {
                parent
            } else {
                self.cover(&item)?
            };
            if !item.has(MapType::PTR_AND_OBJ) {
                parent = touch;
            }
            self.bind(index, &item, touch);
        }
        Ok(())
    }

    /// Saves a search for each element of a mapped array of structures.
    #[inline(always)]
    fn is_member_of(&self, item: &Item, parent: TouchId) -> bool {
        let contains = |touch: &Touch| touch.host.contains(item.host);
        item.map & (MapType::MEMBER | MapType::PRESENT) == MapType::MEMBER
            && self.construct.touches.get(parent.index()).is_some_and(contains)
    }

    #[inline(always)]
    fn cover(&mut self, item: &Item) -> Result<TouchId, Stop> {
        let Some(id) = self.table.overlapping(item.host)? else {
            return match self.wants_copy(item) {
                false => Ok(TouchId::NONE),
                true if item.has(MapType::PRESENT) => Err(item.error(Cause::Absent).into()),
                true => self.make_listed(item),
            };
        };
        let found = self.touch(id)?;
        let touch = &self.construct.touches[found.index()];
        let fresh = touch.has(Effects::FRESH);
        if fresh && item.has(MapType::PRESENT) && self.wants_copy(item) {
            return Err(item.error(Cause::Absent).into());
        }
        // An implicit item takes a mapped part for the whole, but not one that it could have made.
        let makes_do = || item.has(MapType::IMPLICIT) && (!fresh || self.construct.progress.sorted);
        if touch.host.contains(item.host) || makes_do() {
            return Ok(found);
        }
        Err(item.error(Cause::Overlap(self.table[id].mapping)).into())
    }

    #[inline(always)]
    fn wants_copy(&self, item: &Item) -> bool {
        !self.engine.unified_memory.load(Relaxed) || item.has(MapType::CLOSE)
    }

    /// `map(to: p[2:2]) map(from: q[0:8])` with `p == q` must not depend on which comes first.
    /// If an item ran into a record of this construct, make the outermost ones and start again.
    #[cold]
    fn cover_largest_first(&mut self, stop: Stop) -> Result<(), Stop> {
        let Stop::Failed(crate::Error { cause: Cause::Overlap(other), .. }) = stop else {
            return Err(stop);
        };
        if !other.counts.is_zero() {
            return Err(stop);
        }
        self.back_out();
        for index in 0..self.construct.items.len() {
            let item = self.construct.items[index];
            if !item.has(UNMAPPED | MapType::PRESENT)
                && !item.host.is_empty()
                && self.wants_copy(&item)
            {
                self.supersede(&item)?;
            }
        }
        self.construct.progress.sorted = true;
        self.cover_all()
    }

    /// Makes a record for `item` in place of the new ones inside it, unless another is in the way.
    fn supersede(&mut self, item: &Item) -> Result<(), Stop> {
        while let Some(id) = self.table.overlapping(item.host)? {
            let record = self.table[id];
            if record.backing != Backing::Pending || !item.host.contains(record.mapping.host) {
                return Ok(());
            }
            self.table.unlist(id);
            self.destroy(id);
            let (touches, at) = (&mut self.construct.touches, record.touch as usize);
            let last = touches.len() - 1;
            touches.swap(at, last);
            touches.keep(last);
            if let Some(moved) = touches.get(at) {
                self.table[moved.id].touch = record.touch;
            }
        }
        self.make_listed(item).map(drop)
    }

    fn resolve_empty_items(&mut self) -> Result<(), Stop> {
        for index in 0..self.construct.items.len() {
            let item = self.construct.items[index];
            if !item.has(UNMAPPED) && item.host.is_empty() {
                let touch = self.table.pointed_at(item.host.begin)?.map(|id| self.touch(id));
                self.bind_found(index, &item, touch.unwrap_or(Ok(TouchId::NONE))?)?;
            }
        }
        Ok(())
    }

    /// The record that contains `range`, or that overlaps it if that is enough.
    #[inline(always)]
    pub(super) fn find(&mut self, range: HostRange, may_overlap: bool) -> Result<TouchId, Stop> {
        match self.table.overlapping(range)? {
            Some(id) if may_overlap || self.table[id].mapping.host.contains(range) => {
                self.touch(id)
            }
            _ => Ok(TouchId::NONE),
        }
    }

    #[inline(always)]
    fn bind_found(&mut self, index: usize, item: &Item, touch: TouchId) -> Result<(), Stop> {
        if touch == TouchId::NONE && item.has(MapType::PRESENT) && self.wants_copy(item) {
            return Err(item.error(Cause::Absent).into());
        }
        self.bind(index, item, touch);
        Ok(())
    }

    /// Notes an item's record, and its part in the record's counts. A data construct changes a
    /// count once, however many of its items share the record. A `target` gives back all that it
    /// takes, so there each item but a member counts.
    #[inline(always)]
    fn bind(&mut self, index: usize, item: &Item, touch: TouchId) {
        let construct = &mut *self.construct;
        let mut counted = false;
        if let Some(touch) = construct.touches.get_mut(touch.index()) {
            let amount = touch.share.select(item.has(MapType::HOLD));
            counted = !item.has(MapType::LOOKUP | MapType::PRIVATE)
                && match construct.directive {
                    Directive::Target => *amount == 0 || !item.has(MapType::MEMBER),
                    Directive::Enter | Directive::Exit => *amount == 0,
                    Directive::Update => false,
                };
            *amount += u32::from(counted);
            if item.has(MapType::DELETE) && construct.directive == Directive::Exit {
                *amount = Share::ALL;
            }
        }
        let item = &mut construct.items[index];
        item.touch = touch;
        item.map.set(MapType::COUNTED, counted);
    }

    /// Lists a record among those of the construct, once.
    #[inline(always)]
    pub(super) fn touch(&mut self, id: RecordId) -> Result<TouchId, Stop> {
        let (record, touches) = (&mut self.table[id], &mut self.construct.touches);
        if touches.get(record.touch as usize).is_none_or(|touch| touch.id != id) {
            if record.busy > 0 {
                return Err(Stop::Wait);
            }
            record.touch = touches.len() as u32;
            let Mapping { host, device, .. } = record.mapping;
            touches.add(Touch {
                id,
                host,
                device,
                share: Share::default(),
                effects: Effects::empty(),
            })?;
        }
        Ok(TouchId(record.touch))
    }

    #[inline(always)]
    fn make_listed(&mut self, item: &Item) -> Result<TouchId, Stop> {
        let shards = View::<P>::listing(item.host, item.base);
        self.table.need(shards)?;
        let (id, touch) = self.make(item)?;
        self.table.list(id, shards)?;
        Ok(touch)
    }

    fn make_private(&mut self, item: &Item) -> Result<TouchId, Stop> {
        if self.construct.directive != Directive::Target {
            return Ok(TouchId::NONE);
        }
        self.table.need(ShardSet::single(ShardSet::home::<P::Storage>(item.host.begin)))?;
        Ok(self.make(item)?.1)
    }

    /// Makes a record, with no memory yet.
    #[inline(always)]
    fn make(&mut self, item: &Item) -> Result<(RecordId, TouchId), Stop> {
        let Item { host, base, name, .. } = *item;
        if base.0 == 0 || host.begin.0 == 0 {
            return Err(item.error(Cause::Null).into());
        }
        let (device, site) = (DeviceAddr(0), self.construct.site);
        let mapping = Mapping { host, base, device, counts: Counts::ZERO, name, site };
        let touch = self.construct.touches.len() as u32;
        let id = self.table.store(Record { touch, ..Record::new(mapping, Backing::Pending) })?;
        let added = Touch { id, host, device, share: Share::default(), effects: Effects::FRESH };
        self.construct.touches.add(added).inspect_err(|_| self.destroy(id))?;
        self.construct.progress.effects |= Effects::FRESH;
        Ok((id, TouchId(touch)))
    }
}
