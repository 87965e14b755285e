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

/// One core's cache. Each load and store has an entry, which it shares with few others.
pub struct Regions {
    entries: [Region; 256],
    /// Keeps the bytes of each entry valid.
    owners: [Option<Arc<Allocation>>; 256],
    filled: Vec<u8>,
    /// The host's address for each lane of an access, or its offset from a common one.
    pub(super) pointers: Row<u64>,
}

impl Default for Regions {
    fn default() -> Self {
        let (entries, owners) = ([Region::default(); _], [const { None }; _]);
        Self { entries, owners, filled: Vec::new(), pointers: [0; _] }
    }
}

impl Regions {
    #[inline(always)]
    pub(super) fn get(&self, entry: u8) -> Region {
        self.entries[usize::from(entry)]
    }

    pub(super) fn set(&mut self, entry: u8, region: Region, owner: Option<Arc<Allocation>>) {
        if self.get(entry).size == 0 {
            self.filled.push(entry);
        }
        (self.entries[usize::from(entry)], self.owners[usize::from(entry)]) = (region, owner);
    }

    /// Forgets all, since memory may be freed between kernels.
    pub fn clear(&mut self) {
        for entry in self.filled.drain(..).map(usize::from) {
            (self.entries[entry], self.owners[entry]) = Default::default();
        }
    }
}
