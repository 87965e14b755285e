//! Finding, or creating, the mapping of each item.

use super::Stop;
use crate::construct::{Effects, Item, Progress};
use crate::storage::Storage;
use crate::table::{Backing, Gap, MappingId, MappingState, Search, Serial, Table};
use crate::{Construct, Directive, MapType, Site};

/// Items that name no mapped storage.
const UNMAPPED: MapType = MapType::LITERAL.union(MapType::PRIVATE);

/// What the items of an entering construct share.
#[derive(Clone, Copy)]
struct Entering {
    serial: Serial,
    site: Site,
    is_target: bool,
    outermost_first: bool,
}

impl<S: Storage> Construct<S> {
    #[inline]
    fn entering(&self) -> Entering {
        Entering {
            serial: self.serial,
            site: self.site,
            is_target: self.is_target(),
            outermost_first: self.progress.outermost_first,
        }
    }
}

impl MappingState {
    /// Makes it a new mapping of this construct, which others wait for.
    #[inline]
    fn renew(&mut self, item: &Item, by: &Entering) {
        (self.name, self.site, self.stamps[0]) = (item.name, by.site, by.serial);
        (self.busy, self.new) = (1, true);
    }
}

impl Item {
    /// Whether an ended mapping has just the memory that a new one would get. A pack is sized for
    /// one kernel, so no data construct may keep it.
    #[inline]
    fn may_revive(&self, ended: &MappingState, by: &Entering) -> bool {
        (ended.host, ended.base) == (self.host, self.base)
            && (by.is_target || matches!(ended.backing, Backing::Block(_)))
    }

    #[inline]
    fn note_created(&mut self, id: MappingId, progress: &mut Progress) {
        (self.mapping, self.effects, progress.creates) = (id, Effects::CREATES, true);
    }
}

impl<S: Storage> Table<S> {
    /// Gives each item its mapping. Those that name bytes go first: in `map(to: p[0:0], a)` with
    /// `p == a`, the pointer finds the array that the later clause maps.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn resolve_entering(&mut self, c: &mut Construct<S>) -> Result<(), Stop> {
        if c.maps.contains(MapType::CLOSE) && self.unified_memory {
            c.drop_unsafe_close();
            // An item that is not `close` must find the mapping of one that is.
            self.create_outermost(c)?;
        }
        while let Err(stop) = self.resolve_sized(c) {
            self.recover(c, stop)?;
        }
        if c.maps.contains(MapType::EMPTY) {
            for (index, item) in c.items.iter_mut().enumerate() {
                if item.map & (UNMAPPED | MapType::EMPTY) == MapType::EMPTY {
                    let found = self.pointed_at(item.host.begin);
                    self.bind(index, item, found, c.serial)?;
                }
            }
        }
        Ok(())
    }

    /// Gives each item of an `exit data` or an `update` the mapping that it lies in, if any.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn resolve_existing(
        &mut self,
        c: &mut Construct<S>,
        directive: Directive,
    ) -> Result<(), Stop> {
        let (serial, exits) = (self.serial.advance(), directive == Directive::Exit);
        for (index, item) in c.items.iter_mut().enumerate() {
            if item.has(UNMAPPED) {
                continue;
            }
            let found = match item.has(MapType::EMPTY) {
                true => self.pointed_at(item.host.begin),
                false => self.containing(item.host, exits && item.has(MapType::IMPLICIT)),
            };
            if let Some(mapping) = self.bind(index, item, found, serial)?.filter(|_| exits)
                && item.claims_count(mapping, serial, directive)
            {
                item.effects = Effects::COUNTS;
            }
        }
        Ok(())
    }

    /// Notes what was found for an item that creates nothing.
    #[inline]
    fn bind(
        &mut self,
        index: usize,
        item: &mut Item,
        found: Option<MappingId>,
        serial: Serial,
    ) -> Result<Option<&mut MappingState>, Stop> {
        item.mapping = found.unwrap_or(MappingId::NONE);
        let mapping = self.mappings.get_mut(item.mapping.0);
        if mapping.as_ref().is_some_and(|mapping| mapping.is_busy_for(serial)) {
            return Err(Stop::Wait);
        }
        let is_absent = || mapping.as_ref().is_none_or(|mapping| mapping.new);
        if item.has(MapType::PRESENT) && is_absent() && !self.unified_memory {
            return Err(Stop::Absent(index as u32));
        }
        Ok(mapping)
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn resolve_sized(&mut self, c: &mut Construct<S>) -> Result<(), Stop> {
        let (by, progress) = (&c.entering(), &mut c.progress);
        // A member mostly lies in the mapping of the item before it.
        let mut structure = MappingId::NONE;
        for (index, item) in (0..).zip(c.items.iter_mut()) {
            if item.has(MapType::LITERAL | MapType::EMPTY) || item.does(Effects::CREATES) {
                continue;
            }
            let is_member = item.map & (MapType::MEMBER | MapType::PTR_AND_OBJ) == MapType::MEMBER;
            let guess = if is_member { structure } else { self.hint(item.host.begin) };
            match self.recall(guess, item.host, |ended| item.may_revive(ended, by)) {
                Some(found) if !item.has(MapType::PRIVATE) => {
                    self.settle(found, index, item, by, progress)?
                }
                _ => self.search_and_settle(index, item, by, progress)?,
            }
            if !item.has(MapType::PTR_AND_OBJ) {
                structure = item.mapping;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn search_and_settle(
        &mut self,
        index: u32,
        item: &mut Item,
        by: &Entering,
        progress: &mut Progress,
    ) -> Result<(), Stop> {
        if item.has(MapType::PRIVATE) {
            return if by.is_target {
                self.create(index, item, None, by, progress)
            } else {
                Ok(())
            };
        }
        let found = self.find(item.host, |ended| item.may_revive(ended, by));
        self.settle(found, index, item, by, progress)?;
        self.note_hint(item.host.begin, item.mapping);
        Ok(())
    }

    /// Gives an entering item the mapping that was found for it, or a new one.
    #[cfg_attr(feature = "inline", inline(always))]
    fn settle(
        &mut self,
        found: Search,
        index: u32,
        item: &mut Item,
        by: &Entering,
        progress: &mut Progress,
    ) -> Result<(), Stop> {
        match found {
            Search::Found(id) => {
                self.check_found(index, item, id, by)?;
                item.mapping = id;
            }
            _ if !self.wants_copy(item) => item.mapping = MappingId::NONE,
            _ if item.has(MapType::PRESENT) => return Err(Stop::Absent(index)),
            Search::Parked(id) => {
                self.revive(id).renew(item, by);
                item.note_created(id, progress);
            }
            Search::Vacant(gap) => self.create(index, item, Some(gap), by, progress)?,
        }
        Ok(())
    }

    #[inline]
    fn wants_copy(&self, item: &Item) -> bool {
        !self.unified_memory || item.has(MapType::CLOSE)
    }

    /// Whether an entering item may use the mapping that it overlaps.
    #[inline]
    fn check_found(
        &self,
        index: u32,
        item: &Item,
        id: MappingId,
        by: &Entering,
    ) -> Result<(), Stop> {
        let mapping = &self.mappings[id.0];
        if mapping.is_busy_for(by.serial) {
            return Err(Stop::Wait);
        }
        if item.has(MapType::PRESENT) && mapping.new && !self.unified_memory {
            return Err(Stop::Absent(index));
        }
        // An implicit item takes a mapped part for the whole, but not one that it could have made.
        let makes_do = || item.has(MapType::IMPLICIT) && (!mapping.new || by.outermost_first);
        match mapping.host.contains(item.host) || makes_do() {
            true => Ok(()),
            false if item.has(MapType::PRESENT) => Err(Stop::Absent(index)),
            false => Err(Stop::Overlap(index, id)),
        }
    }

    /// Creates an item's mapping, with no memory yet. With no gap in the index, it is private.
    #[cfg_attr(feature = "inline", inline(always))]
    fn create(
        &mut self,
        index: u32,
        item: &mut Item,
        gap: Option<Gap>,
        by: &Entering,
        progress: &mut Progress,
    ) -> Result<(), Stop> {
        if item.base.0 == 0 || item.host.begin.0 == 0 {
            return Err(Stop::Null(index));
        }
        let mut mapping =
            MappingState::new(item.host, item.base, item.name, Backing::Pending(index));
        mapping.renew(item, by);
        item.note_created(self.insert(mapping, gap)?, progress);
        progress.unplaced += 1;
        Ok(())
    }

    /// `map(to: p[2:2]) map(from: q[0:8])` with `p == q` must not depend on which comes first.
    /// If an item ran into a mapping of this construct, create the outermost ones and start again.
    #[cold]
    fn recover(&mut self, c: &mut Construct<S>, stop: Stop) -> Result<(), Stop> {
        let clashed = matches!(stop, Stop::Overlap(_, id) if self.mappings[id.0].new);
        if !clashed || c.progress.recovered {
            return Err(stop);
        }
        self.roll_back(c);
        c.progress.recovered = true;
        self.create_outermost(c)
    }

    #[cold]
    fn create_outermost(&mut self, c: &mut Construct<S>) -> Result<(), Stop> {
        c.progress.outermost_first = true;
        for index in 0..c.items.len() {
            let item = &c.items[index];
            if !item.has(UNMAPPED | MapType::EMPTY | MapType::PRESENT) && self.wants_copy(item) {
                self.supersede(c, index)?;
            }
        }
        Ok(())
    }

    /// Creates an item's mapping in place of the new ones inside it, unless another is in the way.
    fn supersede(&mut self, c: &mut Construct<S>, index: usize) -> Result<(), Stop> {
        let (host, by) = (c.items[index].host, &c.entering());
        let gap = loop {
            let id = match self.find(host, |_| false) {
                Search::Found(id) | Search::Parked(id) => id,
                Search::Vacant(gap) => break gap,
            };
            let inner = &self.mappings[id.0];
            let Backing::Pending(creator) = inner.backing else { return Ok(()) };
            if !inner.is_of(by.serial) || inner.host == host || !host.contains(inner.host) {
                return Ok(());
            }
            self.remove(id);
            c.items[creator as usize].effects = Effects::empty();
            c.progress.unplaced -= 1;
        };
        self.create(index as u32, &mut c.items[index], Some(gap), by, &mut c.progress)
    }
}
