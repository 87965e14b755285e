//! The separately locked parts of the table, and which of them an address belongs to.

use core::num::NonZeroU16;
use core::ops::{BitOr, BitOrAssign};

use super::{Place, RangeMap, Record, RecordId, Span};
use crate::pool::{Block, Lifetime, Slabs, Ticket};
use crate::storage::{Arena, Full, Storage};
use crate::{DeviceAddr, HostAddr, HostRange};

/// Addresses are dealt to the shards in regions of 4 MiB, so that the stacks and heaps of
/// different threads seldom meet, and few mappings cross a border.
const REGION_LOG2: u32 = 22;

/// A block that several records share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pack {
    pub block: Block,
    pub users: u32,
    pub life: Lifetime,
}

/// A record lives in the shard of its first byte, and is listed in each shard that it reaches.
// The alignment keeps two locks off one pair of cache lines.
#[cfg_attr(target_pointer_width = "64", repr(align(128)))]
pub(crate) struct Shard<S: Storage> {
    pub index: RangeMap<S, RecordId>,
    pub records: Arena<S::Mappings, Record>,
    /// The attached pointers in `records`, by host address, with their values on the device.
    pub attachments: RangeMap<S, DeviceAddr>,
    pub packs: Arena<S::Pool, Pack>,
    pub slabs: Slabs<S>,
    /// What the program allocated itself, by device address.
    pub allocations: RangeMap<S, Ticket>,
    /// The small one of those that it freed last, which a loop is about to ask for again.
    pub freed: Option<Span<Ticket>>,
}

impl<S: Storage> Default for Shard<S> {
    fn default() -> Self {
        Self {
            index: RangeMap::default(),
            records: Arena::default(),
            attachments: RangeMap::default(),
            packs: Arena::default(),
            slabs: Slabs::default(),
            allocations: RangeMap::default(),
            freed: None,
        }
    }
}

impl<S: Storage> Shard<S> {
    /// Stores a record whose `home` is this shard. With the `place` that a search for it gave,
    /// the index finds it too.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn store(
        &mut self,
        home: usize,
        mut record: Record,
        place: Option<Place>,
    ) -> Result<RecordId, Full> {
        record.shards = ShardSet::single(home);
        record.listing = if place.is_some() { record.shards } else { ShardSet::EMPTY };
        let id = RecordId::new(home, self.records.insert(record)?);
        if let Some(place) = place
            && self.index.insert_at(place, record.span(id)).is_err()
        {
            self.records[id.index()].listing = ShardSet::EMPTY;
            self.records.remove(id.index());
            return Err(Full);
        }
        Ok(id)
    }

    /// A record that the index has found, if it lives in this shard, which is `home`.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn resident(&self, home: usize, id: RecordId) -> Option<&Record> {
        self.records.get(id.index()).filter(|_| id.shard() == home)
    }

    /// Removes a listed record that [is alone](Record::is_alone).
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn remove_alone(&mut self, id: RecordId) {
        let record = &mut self.records[id.index()];
        record.listing = ShardSet::EMPTY;
        self.index.remove(record.host.end.0);
        self.records.remove(id.index());
    }
}

/// Some of the shards. It iterates in ascending order, which is the order of locking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ShardSet(pub u16);

impl ShardSet {
    pub const EMPTY: Self = Self(0);

    #[inline]
    pub fn count<S: Storage>() -> usize {
        size_of::<S::Shards<u8>>()
    }

    #[inline]
    pub fn all<S: Storage>() -> Self {
        Self(u16::MAX >> (16 - Self::count::<S>()))
    }

    #[inline]
    pub fn single(shard: usize) -> Self {
        Self(1 << shard)
    }

    /// The shard of an address.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn home<S: Storage>(addr: HostAddr) -> usize {
        // The golden ratio spreads regions at any regular distance evenly.
        let spread = ((addr.0 >> REGION_LOG2) as u32).wrapping_mul(0x9e37_79b9);
        (spread >> 28) as usize % Self::count::<S>()
    }

    /// Whether all addresses from `first` to `last` are sure to have one shard.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn is_narrow<S: Storage>(first: HostAddr, last: HostAddr) -> bool {
        Self::count::<S>() == 1 || (first.0 ^ last.0) >> REGION_LOG2 == 0
    }

    /// The shards of all bytes of a range that is not empty.
    pub fn spanned<S: Storage>(range: HostRange) -> Self {
        let (first, last) = (range.begin.0 >> REGION_LOG2, (range.end.0 - 1) >> REGION_LOG2);
        let of_region =
            |region: usize| Self::single(Self::home::<S>(HostAddr(region << REGION_LOG2)));
        match last - first {
            0..32 => (first..last + 1).map(of_region).fold(Self::EMPTY, BitOr::bitor),
            _ => Self::all::<S>(),
        }
    }

    #[inline]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether every shard here comes before `shard`.
    #[inline]
    pub fn precedes(self, shard: usize) -> bool {
        self.0 >> shard == 0
    }
}

impl BitOr for ShardSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for ShardSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl Iterator for ShardSet {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let shard = NonZeroU16::new(self.0)?.trailing_zeros() as usize;
        self.0 &= self.0 - 1;
        Some(shard)
    }
}
