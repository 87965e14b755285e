//! Ranges of memory that kernels may use, and a cache of those that instructions have used last.

use std::ops::Range;
use std::sync::Arc;

use super::Row;
use crate::memory::Allocation;

/// A range of generic addresses, and where its bytes are.
#[derive(Clone, Copy, Default)]
pub struct Region {
    pub start: u64,
    pub size: u64,
    /// What is added to an address in it to get the host's.
    pub shift: u64,
}

impl Region {
    #[inline(always)]
    pub fn new(start: u64, size: usize, host: usize) -> Self {
        Self { start, size: size as u64, shift: (host as u64).wrapping_sub(start) }
    }

    /// Global memory, whose addresses are the host's.
    pub fn global(range: &Range<usize>) -> Self {
        Self::new(range.start as u64, range.len(), range.start)
    }

    /// Whether all of these bytes are in it.
    #[inline(always)]
    pub fn holds(self, address: u64, size: u64) -> bool {
        size <= self.size && address.wrapping_sub(self.start) <= self.size - size
    }

    /// Whether any is.
    pub fn touches(self, address: u64, size: u64) -> bool {
        self.size > 0
            && address < self.start + self.size
            && self.start < address.saturating_add(size)
    }
}

/// Entries for instructions, and then for addresses.
const FOR_SITES: usize = 256;
const FOR_ADDRESSES: usize = 1024;

/// One core's cache. Each load and store has an entry, which it shares with few others. Further
/// entries go by address, for an access whose lanes each lead to another allocation.
pub struct Regions {
    entries: [Region; FOR_SITES + FOR_ADDRESSES],
    /// Keeps the bytes of each entry valid.
    owners: [Option<Arc<Allocation>>; FOR_SITES + FOR_ADDRESSES],
    filled: Vec<usize>,
    /// The host's address for each lane of an access, or its offset from a common one.
    pub(super) pointers: Row<u64>,
}

impl Default for Regions {
    fn default() -> Self {
        let (entries, owners) = ([Region::default(); _], [const { None }; _]);
        Self { entries, owners, filled: Vec::new(), pointers: [0; _] }
    }
}

/// Addresses within 256 bytes share an entry. The odd factor spreads those of any stride.
fn entry_for(address: u64) -> usize {
    let hash = (address >> 8).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    FOR_SITES + (hash >> (u64::BITS - FOR_ADDRESSES.ilog2())) as usize
}

impl Regions {
    #[inline(always)]
    pub(super) fn get(&self, entry: u8) -> Region {
        self.entries[usize::from(entry)]
    }

    pub(super) fn set(&mut self, entry: u8, region: Region, owner: Option<Arc<Allocation>>) {
        self.fill(entry.into(), region, owner);
    }

    /// Notes that `address` lies in device memory that no tool watches.
    pub(super) fn remember(&mut self, address: u64, allocation: Arc<Allocation>) {
        self.fill(entry_for(address), Region::global(&allocation.range), Some(allocation));
    }

    /// Whether these bytes are in a remembered allocation. If so, it becomes that of `entry`.
    pub(super) fn recall(&mut self, address: u64, size: u64, entry: Option<u8>) -> bool {
        let index = entry_for(address);
        let is_known = self.entries[index].holds(address, size);
        if let Some(entry) = entry.filter(|_| is_known) {
            self.set(entry, self.entries[index], self.owners[index].clone());
        }
        is_known
    }

    fn fill(&mut self, index: usize, region: Region, owner: Option<Arc<Allocation>>) {
        if self.entries[index].size == 0 {
            self.filled.push(index);
        }
        (self.entries[index], self.owners[index]) = (region, owner);
    }

    /// Forgets all, since memory may be freed between kernels.
    pub fn clear(&mut self) {
        for index in self.filled.drain(..) {
            (self.entries[index], self.owners[index]) = Default::default();
        }
    }
}
