//! All that one device's lock guards: its mappings, their attached pointers, and its pool.
//!
//! Nothing here or in [`rules`](crate::rules) can reach the device, so no driver call is made
//! under the lock.

mod cache;
mod lookup;
mod node;
mod ranges;
mod state;

use core::ops::Range;

use cache::{Hints, LARGEST_PARKED, Parked};
pub(crate) use lookup::Search;
pub(crate) use ranges::{Gap, RangeMap, Span};
pub(crate) use state::{Backing, Listing, MappingId, MappingState, Serial};

use crate::pool::{Allocation, Pool, Ticket};
use crate::storage::{Arena, Full, Storage};
use crate::{Config, DeviceAddr};

/// The state of an [`Engine`](crate::Engine).
#[repr(C)]
pub struct Table<S: Storage> {
    /// First, so that it shares the lock's cache line: every construct writes both.
    pub(crate) serial: Serial,
    /// How many mappings have ended since one was last revived.
    ended: usize,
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
    /// Addresses at which the index has nothing.
    vacancy: Range<usize>,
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

impl<S: Storage> Table<S> {
    pub(crate) fn new(config: Config) -> Self {
        Self {
            ended: 0,
            config,
            unified_memory: false,
            zero_copy: false,
            always_attach: false,
            contention: 0,
            serial: Serial::default(),
            index: RangeMap::default(),
            hints: Hints::new(),
            vacancy: 0..0,
            parked: Parked::new(config),
            mappings: Arena::default(),
            attachments: RangeMap::default(),
            pool: Pool::new(config.pool),
            allocations: RangeMap::default(),
            unfreed: MappingId::NONE,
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
        if span.begin < self.vacancy.end {
            self.vacancy.start = self.vacancy.start.max(span.end);
        }
        Ok(span.value)
    }

    /// Lists a parked mapping again.
    #[inline]
    pub(crate) fn revive(&mut self, id: MappingId) -> &mut MappingState {
        let mapping = &mut self.mappings[id.0];
        (mapping.listing, self.ended) = (Listing::Mapped, 0);
        mapping
    }

    /// Removes a mapping that one of a construct's so many `items` has ended, or parks it.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn unmap(&mut self, id: MappingId, items: usize) {
        let (mapping, places) = (&mut self.mappings[id.0], self.parked.places());
        self.ended = self.ended.wrapping_add(1);
        // While nothing is mapped again, a few are still parked, to notice when that changes.
        let may_pay = items <= places && (self.ended <= places || self.ended.is_multiple_of(17));
        let may_park = may_pay && mapping.pins == 0 && mapping.host.size() <= LARGEST_PARKED;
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
        (0..self.parked.places()).for_each(|place| self.evict(self.parked.at(place)));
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
