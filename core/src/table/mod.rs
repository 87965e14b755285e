//! All that one device's lock guards: its mappings, their attached pointers, and its pool.
//!
//! Nothing here or in [`rules`](crate::rules) can reach the device, so no driver call is made
//! under the lock.

mod node;
mod ranges;
mod state;

pub(crate) use ranges::{Extent, Gap, RangeMap, Span};
pub(crate) use state::{Backing, MappingId, MappingState, Serial};

use crate::pool::{Allocation, Pool, Ticket};
use crate::storage::{Arena, Full, Storage};
use crate::{Config, DeviceAddr, HostAddr, HostRange};

/// The state of an [`Engine`](crate::Engine).
pub struct Table<S: Storage> {
    pub(crate) config: Config,
    /// The device uses the host's own memory for whatever is not mapped `close`.
    pub(crate) unified_memory: bool,
    /// Likewise, in a program that was not compiled for it.
    pub(crate) zero_copy: bool,
    /// Every attach entry acts as if it said `always`.
    pub(crate) always_attach: bool,
    /// After a thread has had to wait: how many more kernels do not run as one batch.
    pub(crate) contention: u8,
    pub(crate) serial: Serial,
    pub(crate) index: RangeMap<S, MappingId>,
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
    Vacant(Gap),
}

impl<S: Storage> RangeMap<S, MappingId> {
    /// Looks for the lowest mapping that overlaps `range`, which is not empty.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn find(&mut self, range: HostRange) -> Search {
        match self.search(range.begin.0) {
            (_, Some(span)) if span.begin < range.end.0 => Search::Found(span.value),
            (gap, _) => Search::Vacant(gap),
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
            mappings: Arena::default(),
            attachments: RangeMap::default(),
            pool: Pool::new(config.pool),
            allocations: RangeMap::default(),
            unfreed: MappingId::NONE,
        }
    }

    /// The mapping that a pointer leads to: it points into it, or between its base and its start.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn pointed_at(&mut self, addr: HostAddr) -> Option<MappingId> {
        let Span { begin, value: id, .. } = self.index.at_or_after(addr.0)?;
        (begin <= addr.0 || self.mappings[id.0].base <= addr).then_some(id)
    }

    /// Stores a mapping. With the `gap` that a search for it gave, the index lists it too.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn insert(
        &mut self,
        mapping: MappingState,
        gap: Option<Gap>,
    ) -> Result<MappingId, Full> {
        let id = self.mappings.insert(MappingState { listed: gap.is_some(), ..mapping })?;
        let span =
            Span { begin: mapping.host.begin.0, end: mapping.host.end.0, value: MappingId(id) };
        if gap.is_some_and(|gap| self.index.insert_at(gap, span).is_err()) {
            self.mappings[id].listed = false;
            self.mappings.remove(id);
            return Err(Full);
        }
        Ok(span.value)
    }

    /// Takes a mapping and its attachments out of the index, if it is there, and frees it unless
    /// it is pinned.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn remove(&mut self, id: MappingId) {
        let mapping = &mut self.mappings[id.0];
        let HostRange { begin, end } = mapping.host;
        if core::mem::take(&mut mapping.listed) {
            if core::mem::take(&mut mapping.attached) {
                self.attachments.clear(begin.0, end.0);
            }
            self.index.remove(end.0);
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
