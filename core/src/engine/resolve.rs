//! Finding, or making, the record for each item.

use super::{Platform, Step, Stop};
use crate::count::Share;
use crate::plan::{Effects, Item, Touch, TouchId};
use crate::storage::Buffer;
use crate::table::{Backing, Place, Record, RecordId, Search};
use crate::{Cause, Count, DeviceAddr, Directive, HostAddr, HostRange, MapType, Mapping};

/// Items that name no mapped storage.
const UNMAPPED: MapType = MapType::LITERAL.union(MapType::PRIVATE);

impl<P: Platform> Step<'_, '_, '_, P> {
    /// Gives each item its record. Those that name bytes go first, so that a pointer finds data
    /// that a later clause maps.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn resolve_entering(&mut self) -> Result<(), Stop> {
        if self.construct.maps.contains(MapType::CLOSE) && self.engine.is_unified() {
            self.construct.drop_unsafe_close();
            // An item that is not `close` must find the record of one that is.
            self.make_outermost()?;
        }
        while let Err(stop) = self.cover_all() {
            self.recover(stop)?;
        }
        self.resolve_empty_items()
    }

    /// Gives each item the record that it lies in, if there is one.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn resolve_existing(&mut self) -> Result<(), Stop> {
        let exits = self.construct.directive == Directive::Exit;
        let mut index = 0;
        while let Some(&Item { host, map, .. }) = self.construct.items.get(index) {
            if !map.intersects(UNMAPPED | MapType::EMPTY) {
                let touch = self.find(host, exits && map.contains(MapType::IMPLICIT))?;
                self.bind_found(index, map, touch)?;
            }
            index += 1;
        }
        self.resolve_empty_items()
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn cover_all(&mut self) -> Result<(), Stop> {
        let (mut index, mut parent) = (0, TouchId::NONE);
        while let Some(&Item { host, map, .. }) = self.construct.items.get(index) {
            if !map.intersects(MapType::LITERAL | MapType::EMPTY) {
                let touch = match map & (MapType::PRIVATE | MapType::MEMBER | MapType::PRESENT) {
                    // This saves a search for each element of an array of structures.
                    MapType::MEMBER if self.holds(parent, host) => parent,
                    kind if kind.contains(MapType::PRIVATE) => self.make_private(index)?,
                    _ => self.cover(index, host, map)?,
                };
                parent = if map.contains(MapType::PTR_AND_OBJ) { parent } else { touch };
                self.bind(index, map, touch);
            }
            index += 1;
        }
        Ok(())
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn holds(&self, touch: TouchId, host: HostRange) -> bool {
        self.construct.touches.get(touch.index()).is_some_and(|touch| touch.host.contains(host))
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn cover(&mut self, index: usize, host: HostRange, map: MapType) -> Result<TouchId, Stop> {
        match self.table.search(host)? {
            Search::Found(id) => {
                let (touch, mapped) = self.touch(id)?;
                if map.contains(MapType::PRESENT) || !mapped.contains(host) {
                    self.check_found(index, touch)?;
                }
                Ok(touch)
            }
            Search::Vacant(_) if !self.wants_copy(map) => Ok(TouchId::NONE),
            Search::Vacant(_) if map.contains(MapType::PRESENT) => {
                Err(self.refuse(index, Cause::Absent))
            }
            Search::Vacant(place) => self.make(index, Some(place)),
        }
    }

    /// For an item that must be present, or that does not lie inside the record that it met.
    #[inline(never)]
    fn check_found(&mut self, index: usize, touch: TouchId) -> Result<(), Stop> {
        let (item, touch) = (self.construct.items[index], self.construct.touches[touch.index()]);
        let fresh = touch.has(Effects::FRESH);
        if fresh && item.has(MapType::PRESENT) && !self.engine.is_unified() {
            return Err(self.refuse(index, Cause::Absent));
        }
        // An implicit item takes a mapped part for the whole, but not one that it could have made.
        let makes_do = item.has(MapType::IMPLICIT) && (!fresh || self.construct.progress.sorted);
        if touch.host.contains(item.host) || makes_do {
            return Ok(());
        }
        if item.has(MapType::PRESENT) {
            return Err(self.refuse(index, Cause::Absent));
        }
        Err(self.refuse(index, Cause::Overlap(self.table[touch.id].mapping())))
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn wants_copy(&self, map: MapType) -> bool {
        !self.engine.is_unified() || map.contains(MapType::CLOSE)
    }

    #[cold]
    fn refuse(&mut self, index: usize, cause: Cause) -> Stop {
        let Item { name, host, .. } = self.construct.items[index];
        self.fail(cause.about(name, host))
    }

    /// `map(to: p[2:2]) map(from: q[0:8])` with `p == q` must not depend on which comes first.
    /// If an item ran into a record of this construct, make the outermost ones and start again.
    #[cold]
    fn recover(&mut self, stop: Stop) -> Result<(), Stop> {
        let is_new =
            |other: Mapping| (other.counts.dynamic, other.counts.hold) == (Count::Finite(0), 0);
        let clashed = matches!(self.construct.error.cause, Cause::Overlap(other) if is_new(other));
        if stop != Stop::Failed || !clashed || self.construct.progress.sorted {
            return Err(stop);
        }
        self.back_out();
        self.make_outermost()
    }

    #[cold]
    fn make_outermost(&mut self) -> Result<(), Stop> {
        self.construct.progress.sorted = true;
        for index in 0..self.construct.items.len() {
            let Item { host, map, .. } = self.construct.items[index];
            if !map.intersects(UNMAPPED | MapType::EMPTY | MapType::PRESENT) && self.wants_copy(map)
            {
                self.supersede(index, host)?;
            }
        }
        Ok(())
    }

    /// Makes a record for an item in place of the new ones inside it, unless another is in the way.
    fn supersede(&mut self, index: usize, host: HostRange) -> Result<(), Stop> {
        loop {
            let id = match self.table.search(host)? {
                Search::Found(id) => id,
                Search::Vacant(place) => return self.make(index, Some(place)).map(drop),
            };
            let record = *self.table.record(id)?;
            if record.backing != Backing::Pending || !host.contains(record.host) {
                return Ok(());
            }
            self.table.unlist(id);
            self.destroy(id);
            self.construct.progress.fresh -= 1;
            let (touches, at) = (&mut self.construct.touches, record.touch as usize);
            let last = touches.len() - 1;
            touches.swap(at, last);
            touches.keep(last);
            if let Some(moved) = touches.get(at) {
                self.table[moved.id].touch = record.touch;
            }
        }
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn resolve_empty_items(&mut self) -> Result<(), Stop> {
        if !self.construct.maps.contains(MapType::EMPTY) {
            return Ok(());
        }
        for index in 0..self.construct.items.len() {
            let Item { host, map, .. } = self.construct.items[index];
            if map & (UNMAPPED | MapType::EMPTY) == MapType::EMPTY {
                let touch = self.follow(host.begin)?;
                self.bind_found(index, map, touch)?;
            }
        }
        Ok(())
    }

    /// The record that a pointer leads to.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn follow(&mut self, pointer: HostAddr) -> Result<TouchId, Stop> {
        match self.table.pointed_at(pointer)? {
            Some(id) => Ok(self.touch(id)?.0),
            None => Ok(TouchId::NONE),
        }
    }

    /// The record that contains `range`, or that overlaps it if that is enough.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn find(&mut self, range: HostRange, may_overlap: bool) -> Result<TouchId, Stop> {
        let Search::Found(id) = self.table.search(range)? else { return Ok(TouchId::NONE) };
        let (touch, mapped) = self.touch(id)?;
        Ok(if may_overlap || mapped.contains(range) { touch } else { TouchId::NONE })
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn bind_found(&mut self, index: usize, map: MapType, touch: TouchId) -> Result<(), Stop> {
        let absent =
            || self.construct.touches.get(touch.index()).is_none_or(|t| t.has(Effects::FRESH));
        if map.contains(MapType::PRESENT) && absent() && !self.engine.is_unified() {
            return Err(self.refuse(index, Cause::Absent));
        }
        self.bind(index, map, touch);
        Ok(())
    }

    /// Notes an item's record, and its part in the record's counts.
    #[cfg_attr(feature = "inline", inline(always))]
    fn bind(&mut self, index: usize, map: MapType, touch: TouchId) {
        let construct = &mut *self.construct;
        construct.items[index].touch = touch;
        if let Some(touch) = construct.touches.get_mut(touch.index()) {
            touch.share.count(map, construct.directive);
        }
    }

    /// Lists a record among those of the construct, once. Returns its range too.
    #[cfg_attr(feature = "inline", inline(always))]
    fn touch(&mut self, id: RecordId) -> Result<(TouchId, HostRange), Stop> {
        let (record, touches) = (self.table.record(id)?, &mut self.construct.touches);
        let Record { host, device, touch, .. } = *record;
        if touches.get(touch as usize).is_some_and(|touch| touch.id == id) {
            return Ok((TouchId(touch), host));
        }
        if record.busy > 0 {
            return Err(Stop::Wait);
        }
        let touch = touches.len() as u32;
        record.touch = touch;
        touches.add(Touch {
            id,
            host,
            device,
            share: Share::default(),
            effects: Effects::empty(),
        })?;
        Ok((TouchId(touch), host))
    }

    #[inline(never)]
    fn make_private(&mut self, index: usize) -> Result<TouchId, Stop> {
        if self.construct.is_target() { self.make(index, None) } else { Ok(TouchId::NONE) }
    }

    /// Makes a record, with no memory yet. With no place in the index, it is private.
    #[cfg_attr(feature = "inline", inline(always))]
    fn make(&mut self, index: usize, place: Option<Place>) -> Result<TouchId, Stop> {
        let Item { host, base, name, .. } = self.construct.items[index];
        if base.0 == 0 || host.begin.0 == 0 {
            return Err(self.refuse(index, Cause::Null));
        }
        let touch = self.construct.touches.len() as u32;
        let id = self
            .table
            .store(Record { touch, ..Record::new(host, base, name, self.construct.site) }, place)?;
        let (device, share) = (DeviceAddr(0), Share::default());
        if let Err(full) =
            self.construct.touches.add(Touch { id, host, device, share, effects: Effects::FRESH })
        {
            self.discard(id);
            return Err(full.into());
        }
        self.construct.progress.fresh += 1;
        Ok(TouchId(touch))
    }
}
