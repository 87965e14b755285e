//! All that one device's lock guards: its mappings, their attached pointers, and its pool.
//!
//! Nothing here or in [`rules`](crate::rules) can reach the device, so no driver call is made
//! under the lock.

mod cache;
mod node;
mod ranges;
mod state;

use cache::{Hints, LARGEST_PARKED, Parked};
pub(crate) use ranges::{Extent, Gap, RangeMap, Span};
pub(crate) use state::{Backing, Listing, MappingId, MappingState, Serial};

use crate::pool::{Allocation, Pool, Ticket};
use crate::storage::{Arena, Full, Storage};
use crate::{Config, DeviceAddr, HostAddr, HostRange};

/// The state of an [`Engine`](crate::Engine).
#[repr(C)]
pub struct Table<S: Storage> {
    /// First, so that it shares the lock's cache line: every construct writes both.
    pub(crate) serial: Serial,
    pub(crate) config: Config,
    /// The device uses the host's own memory for whatever is not mapped `close`.
    pub(crate) unified_memory: bool,
    /// Likewise, in a program that was not compiled for it.
    pub(crate) zero_copy: bool,
    /// Every attach entry acts as if it said `always`.
    pub(crate) always_attach: bool,
    /// After a thread has had to wait: how many more kernels do not run as one batch.
    pub(crate) contention: u8,
    index: RangeMap<S, MappingId>,
    hints: Hints<S>,
    parked: Parked<S>,
    pub(crate) mappings: Arena<S::Mappings, MappingState>,
    /// The attached pointers, by host address, with their values on the device.
    pub(crate) attachments: RangeMap<S, DeviceAddr>,
    pub(crate) pool: Pool<S>,
    /// What the program allocated itself, by device address.
    pub(crate) allocations: RangeMap<S, Ticket>,
    /// The first dead mapping whose memory the device has yet to free. Each one's `pins` names the
    /// next, so that freeing needs no room and cannot fail.
    unfreed: MappingId,
}

/// What the index has for a range.
#[derive(Clone, Copy)]
pub(crate) enum Search {
    Found(MappingId),
    /// An ended mapping that suits, with no references, pins or attachments.
    Parked(MappingId),
    Vacant(Gap),
}

impl MappingState {
    #[inline]
    fn as_found(&self, id: MappingId, suits: impl Fn(&Self) -> bool) -> Option<Search> {
        if self.is_listed() {
            Some(Search::Found(id))
        } else {
            suits(self).then_some(Search::Parked(id))
        }
    }
}

impl<S: Storage> Table<S> {
    pub(crate) fn new(config: Config) -> Self {
        Self {
            config,
            unified_memory: false,
            zero_copy: false,
            always_attach: false,
            contention: 0,
            serial: Serial::default(),
            index: RangeMap::default(),
            hints: Hints::new(),
            parked: Parked::new(config),
            mappings: Arena::default(),
            attachments: RangeMap::default(),
            pool: Pool::new(config.pool),
            allocations: RangeMap::default(),
            unfreed: MappingId::NONE,
        }
    }

    /// The list is asked first, as it is far smaller than a large table.
    #[inline]
    fn is_parked(&mut self, id: MappingId) -> bool {
        self.parked.may_hold(id) && self.mappings[id.0].listing == Listing::Parked
    }

    /// The lowest mapping that ends above `addr`.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn first_from(&mut self, mut addr: usize) -> Option<Span<MappingId>> {
        loop {
            match self.index.at_or_after(addr)? {
                span if self.is_parked(span.value) => addr = span.end,
                span => return Some(span),
            }
        }
    }

    /// The mapping around `addr`, or else some of the unmapped addresses around it.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn extent(&mut self, addr: HostAddr) -> Extent<MappingId> {
        let Extent { range, value } = self.index.extent(addr.0);
        Extent { range, value: value.filter(|&id| !self.is_parked(id)) }
    }

    /// The mapping that was last found for `addr`, or for an address that shares its hint.
    #[inline]
    pub(crate) fn hint(&mut self, addr: HostAddr) -> MappingId {
        self.hints.of(addr).map_or(MappingId::NONE, |hint| *hint)
    }

    /// A guessed mapping, if the index has it and it contains `range`.
    #[inline]
    fn confirm(&self, guess: MappingId, range: HostRange) -> Option<&MappingState> {
        let mapping = self.mappings.get(guess.0)?;
        (mapping.listing != Listing::None && mapping.host.contains(range)).then_some(mapping)
    }

    #[inline]
    pub(crate) fn note_hint(&mut self, addr: HostAddr, id: MappingId) -> MappingId {
        self.hints.of(addr).into_iter().for_each(|hint| *hint = id);
        id
    }

    /// The lowest mapping that overlaps `range`, which is not empty.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn overlapping(&mut self, range: HostRange) -> Option<MappingId> {
        let hint = self.hint(range.begin);
        if let Some(mapping) = self.confirm(hint, range) {
            return mapping.is_listed().then_some(hint);
        }
        let span = self.first_from(range.begin.0).filter(|span| span.begin < range.end.0)?;
        Some(self.note_hint(range.begin, span.value))
    }

    /// The mapping that a pointer leads to: it points into it, or between its base and its start.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn pointed_at(&mut self, addr: HostAddr) -> Option<MappingId> {
        let byte = HostRange { begin: addr, end: HostAddr(addr.0.saturating_add(1)) };
        let hint = self.hint(addr);
        if self.confirm(hint, byte).is_some_and(MappingState::is_listed) {
            return Some(hint);
        }
        let Span { begin, value: id, .. } = self.first_from(addr.0)?;
        (begin <= addr.0 || self.mappings[id.0].base <= addr).then(|| self.note_hint(addr, id))
    }

    /// What [`find`](Self::find) gives, if a guess shows it.
    #[inline]
    pub(crate) fn recall(
        &self,
        guess: MappingId,
        range: HostRange,
        suits: impl Fn(&MappingState) -> bool,
    ) -> Option<Search> {
        self.confirm(guess, range)?.as_found(guess, suits)
    }

    /// Looks for the lowest mapping that overlaps a range which may be mapped next. Parked mappings
    /// in its way are freed, unless one `suits`.
    #[inline]
    pub(crate) fn find(
        &mut self,
        range: HostRange,
        suits: impl Fn(&MappingState) -> bool,
    ) -> Search {
        loop {
            let id = match self.index.search(range.begin.0) {
                (_, Some(span)) if span.begin < range.end.0 => span.value,
                (gap, _) => return Search::Vacant(gap),
            };
            match self.mappings[id.0].as_found(id, &suits) {
                Some(found) => return found,
                None => self.remove(id),
            }
        }
    }

    /// Stores a mapping. With the `gap` that a search for it gave, the index lists it too.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn insert(
        &mut self,
        mapping: MappingState,
        gap: Option<Gap>,
    ) -> Result<MappingId, Full> {
        let listing = if gap.is_some() { Listing::Mapped } else { Listing::None };
        let id = self.mappings.insert(MappingState { listing, ..mapping })?;
        let span =
            Span { begin: mapping.host.begin.0, end: mapping.host.end.0, value: MappingId(id) };
        if gap.is_some_and(|gap| self.index.insert_at(gap, span).is_err()) {
            self.mappings[id].listing = Listing::None;
            self.mappings.remove(id);
            return Err(Full);
        }
        Ok(span.value)
    }

    /// Removes a mapping that one of a construct's so many `items` has ended, or parks it.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn end(&mut self, id: MappingId, items: usize) {
        let (mapping, all_fit) = (&mut self.mappings[id.0], items <= self.parked.places());
        let may_park = all_fit && mapping.pins == 0 && mapping.host.size() <= LARGEST_PARKED;
        let Some(place) = self.parked.place_of(id).filter(|_| may_park) else {
            return self.remove(id);
        };
        mapping.listing = Listing::Parked;
        mapping.detach_all(&mut self.attachments);
        if *place != id {
            let older = core::mem::replace(place, id);
            self.evict(older);
        }
    }

    /// Removes a mapping if it is parked.
    fn evict(&mut self, id: MappingId) {
        if self.mappings.get(id.0).is_some_and(|mapping| mapping.listing == Listing::Parked) {
            self.remove(id);
        }
    }

    /// Takes a mapping and its attachments out of the index, if it is there, and frees it unless
    /// it is pinned.
    #[inline(never)]
    pub(crate) fn remove(&mut self, id: MappingId) {
        let mapping = &mut self.mappings[id.0];
        if core::mem::replace(&mut mapping.listing, Listing::None) != Listing::None {
            mapping.detach_all(&mut self.attachments);
            self.index.remove(mapping.host.end.0);
        }
        if mapping.pins > 0 {
            return;
        }
        if let Backing::Pack(pack) = mapping.backing {
            self.pool.leave_pack(pack);
        } else if mapping.block().and_then(|block| self.pool.free(block)).is_some() {
            mapping.pins = core::mem::replace(&mut self.unfreed, id).0;
            return;
        }
        self.mappings.remove(id.0);
    }

    /// Takes any allocation that holds no data.
    pub(crate) fn take_idle(&mut self) -> Option<Allocation> {
        for place in 0..self.parked.places() {
            let id =
                self.parked.place_of(MappingId(place as u32)).map_or(MappingId::NONE, |id| *id);
            self.evict(id);
        }
        self.pool.take_idle()
    }

    /// Whether the device has memory to free.
    #[inline]
    pub(crate) fn has_surplus(&self) -> bool {
        self.unfreed != MappingId::NONE || self.pool.keeps_too_much()
    }

    /// Takes an allocation that the device must free.
    pub(crate) fn take_surplus(&mut self) -> Option<Allocation> {
        let Some(dead) = self.mappings.get(self.unfreed.0).copied() else {
            return self.pool.take_excess();
        };
        self.mappings.remove(core::mem::replace(&mut self.unfreed, MappingId(dead.pins)).0);
        dead.block()?.direct()
    }
}
