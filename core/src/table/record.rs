//! A mapping, with its memory and what other threads must know of it.

use super::{ShardSet, Span};
use crate::count::Tally;
use crate::pool::{Block, Ticket};
use crate::{DeviceAddr, HostAddr, HostRange, Mapping, Name, Site};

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

/// A shared block has its place in a shard, as a record has.
pub(crate) type PackId = RecordId;

/// Whose the device memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    /// There is none yet.
    Pending,
    /// A block from the pool of the record's shard.
    Block(Ticket),
    /// A part of a block that one construct's small items share.
    Pack(PackId),
    /// A global of a loaded image.
    Global,
    /// A function of a loaded image.
    Function,
    /// The program's, through `omp_target_associate_ptr`.
    Associated,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub host: HostRange,
    pub base: HostAddr,
    pub device: DeviceAddr,
    pub name: Name,
    pub site: Site,
    pub tally: Tally,
    pub backing: Backing,
    /// Constructs that will come back to it. It outlives its mapping until they have.
    pub pins: u32,
    /// Constructs that are copying its bytes with no lock held, so about one for each thread at
    /// most. Attaching waits for them.
    pub copies: u16,
    /// Where the construct that holds the lock may have listed it.
    pub touch: u32,
    /// Constructs that are filling it, draining it or attaching in it. All others wait for them.
    pub busy: u8,
    /// Whether it may hold attached pointers.
    pub attached: bool,
    /// The alignment of its memory, as a power of two.
    pub align_log2: u8,
    /// The shards whose index finds it: none for a private copy, or once it is unmapped.
    pub listing: ShardSet,
    /// The shards that ending it needs: those, its own, and that of its memory.
    pub shards: ShardSet,
    /// The lanes that may have a lease on it.
    pub lessees: ShardSet,
}

impl Record {
    /// A record with no memory and no references, that is in no shard.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn new(host: HostRange, base: HostAddr, name: Name, site: Site) -> Self {
        Self {
            host,
            base,
            device: DeviceAddr(0),
            name,
            site,
            tally: Tally::default(),
            backing: Backing::Pending,
            pins: 0,
            copies: 0,
            touch: 0,
            busy: 0,
            attached: false,
            align_log2: 0,
            listing: ShardSet::EMPTY,
            shards: ShardSet::EMPTY,
            lessees: ShardSet::EMPTY,
        }
    }

    pub fn mapping(&self) -> Mapping {
        let Self { host, base, device, name, site, tally, .. } = *self;
        Mapping { host, base, device, counts: tally.into(), name, site }
    }

    /// Its entry in an index.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn span(&self, id: RecordId) -> Span<RecordId> {
        Span { begin: self.host.begin.0, end: self.host.end.0, value: id }
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub fn is_listed(&self) -> bool {
        self.listing != ShardSet::EMPTY
    }

    /// Whether ending it concerns no construct, lease or attachment, and no shard but its `home`.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn is_alone(&self, home: usize) -> bool {
        let unused = self.pins == 0 && self.lessees == ShardSet::EMPTY && !self.attached;
        unused && self.shards == ShardSet::single(home)
    }

    /// Bytes in front of the copy that make it as far from an aligned address as the original.
    #[inline]
    pub fn padding(&self) -> usize {
        self.host.begin.0 & ((1 << self.align_log2) - 1)
    }

    /// Its memory, if that is a block of its own.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn block(&self) -> Option<Block> {
        let Backing::Block(ticket) = self.backing else { return None };
        Some(Block { addr: self.allocation(), size: self.padding() + self.host.size(), ticket })
    }

    /// Where its memory starts, with the padding.
    #[inline]
    pub fn allocation(&self) -> DeviceAddr {
        DeviceAddr(self.device.0 - self.padding())
    }
}
