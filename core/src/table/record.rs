//! A mapping, with its memory and what other threads must know of it.

use super::ShardSet;
use crate::pool::Ticket;
use crate::{DeviceAddr, Mapping};

/// A record's shard and its place there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RecordId(u32);

impl RecordId {
    #[inline]
    pub fn new(shard: usize, index: u32) -> Self {
        Self(index << 4 | shard as u32)
    }

    #[inline]
    pub fn shard(self) -> usize {
        self.0 as usize % 16
    }

    #[inline]
    pub fn index(self) -> u32 {
        self.0 >> 4
    }
}

/// Whose the device memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    /// There is none yet.
    Pending,
    /// A block from the pool of the record's shard.
    Block(Ticket),
    /// A part of a block that one construct's small items share.
    Pack { shard: u8, index: u32 },
    /// A global of a loaded image.
    Global,
    /// The program's, through `omp_target_associate_ptr`.
    Associated,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub mapping: Mapping,
    pub backing: Backing,
    /// Constructs that will come back to it. It outlives its mapping until they have.
    pub pins: u32,
    /// Constructs that are copying its bytes with no lock held. Attaching waits for them.
    pub copies: u32,
    /// Where the construct that holds the lock may have listed it.
    pub touch: u32,
    /// Constructs that are filling it, draining it or attaching in it. All others wait for them.
    pub busy: u8,
    /// Whether the index finds it. Private copies and unmapped records are not listed.
    pub listed: bool,
    /// Whether it may hold attached pointers.
    pub attached: bool,
    /// The alignment of its memory, as a power of two.
    pub align_log2: u8,
    /// The shards that list it, and that of its memory.
    pub shards: ShardSet,
}

impl Record {
    #[inline]
    pub fn new(mapping: Mapping, backing: Backing) -> Self {
        Self {
            mapping,
            backing,
            pins: 0,
            copies: 0,
            touch: 0,
            busy: 0,
            listed: false,
            attached: false,
            align_log2: 0,
            shards: ShardSet::EMPTY,
        }
    }

    /// Bytes in front of the copy that make it as far from an aligned address as the original.
    #[inline]
    pub fn padding(&self) -> usize {
        self.mapping.host.begin.0 & ((1 << self.align_log2) - 1)
    }

    /// Where its memory starts, with the padding.
    #[inline]
    pub fn allocation(&self) -> DeviceAddr {
        DeviceAddr(self.mapping.device.0 - self.padding())
    }
}
