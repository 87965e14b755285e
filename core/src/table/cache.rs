//! Caches for programs that run the same constructs again and again. They change only how soon a
//! look-up answers. Storage that cannot grow has none, since they would take room from mappings.

use super::MappingId;
use crate::pool::SLAB_BYTES;
use crate::storage::{Buffer, Capacity, List, Storage};
use crate::{Config, HostAddr};

const HINTS_LOG2: u32 = 10;
const MOST_PARKED: usize = 256;
/// With its padding, a mapping of this size fits in a slab.
pub const LARGEST_PARKED: usize = SLAB_BYTES / 2;

/// For an item's first address, the mapping that was last found for it. The finder checks it.
pub(crate) struct Hints<S: Storage>(List<S::Pool, MappingId>);

impl<S: Storage> Hints<S> {
    pub fn new() -> Self {
        Self(filled::<S>(1 << HINTS_LOG2))
    }

    #[inline]
    pub fn of(&mut self, addr: HostAddr) -> Option<&mut MappingId> {
        // The golden ratio spreads addresses at any regular distance evenly.
        let spread = (addr.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0.get_mut((spread >> (64 - HINTS_LOG2)) as usize).filter(|_| S::Pool::GROWS)
    }
}

/// Small mappings that have ended, but keep their memory and their place in the index in case the
/// same range is mapped again. Each has the one place that its number gives it. A revived one
/// stays there, so that threads which keep mapping their own data only read this list.
pub(crate) struct Parked<S: Storage>(List<S::Pool, MappingId>);

impl<S: Storage> Parked<S> {
    /// Each may keep a slab from the pool. A remote device parks nothing: there it counts for more
    /// that a construct's new items lie together and travel as one copy.
    pub fn new(Config { remote, pool, .. }: Config) -> Self {
        let places = (pool.waste() / SLAB_BYTES).min(MOST_PARKED).checked_ilog2();
        Self(filled::<S>(
            places.filter(|_| !remote && pool.largest >= SLAB_BYTES).map_or(0, |log2| 1 << log2),
        ))
    }

    #[inline]
    pub fn places(&self) -> usize {
        if S::Pool::GROWS { self.0.len() } else { 0 }
    }

    pub fn at(&self, place: usize) -> MappingId {
        self.0[place]
    }

    #[inline]
    pub fn place_of(&mut self, id: MappingId) -> Option<&mut MappingId> {
        let mask = self.0.len().wrapping_sub(1);
        self.0.get_mut(id.index() & mask).filter(|_| S::Pool::GROWS)
    }

    #[inline]
    pub fn may_hold(&mut self, id: MappingId) -> bool {
        self.place_of(id).is_some_and(|place| *place == id)
    }
}

/// A list of so many empty places, or of none.
fn filled<S: Storage>(places: usize) -> List<S::Pool, MappingId> {
    let mut list = List::<S::Pool, _>::default();
    if S::Pool::GROWS && list.make_room(places).is_ok() {
        (0..places).for_each(|_| _ = list.add(MappingId::NONE));
    }
    list
}
