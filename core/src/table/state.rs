//! A mapping as the table keeps it: with its memory, and what other threads must know of it.

use super::RangeMap;
use crate::count::RefCounts;
use crate::pool::{Block, Ticket};
use crate::storage::Storage;
use crate::{DeviceAddr, HostAddr, HostRange, Mapping, Name, Owner, Site};

/// A mapping's place in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MappingId(pub u32);

impl MappingId {
    /// Looking this up finds nothing.
    pub const NONE: Self = Self(u32::MAX);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Numbers the passes that constructs make over the table. A mapping that bears the number of a
/// pass was met in that pass, so no list of visited mappings is kept or cleared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Serial(u64);

impl Serial {
    /// Goes on to the next number.
    #[inline]
    pub fn advance(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

/// Whether the index has a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Listing {
    /// No: it is a private copy, or has been unmapped.
    None,
    Mapped,
    /// Yes, but it has ended, and look-ups pass over it.
    Parked,
}

/// Whose the device memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    /// There is none yet. The item with this index is creating the mapping.
    Pending(u32),
    /// A block of its own.
    Block(Ticket),
    /// A part of the pool's pack with this index.
    Pack(u32),
    /// Not the pool's. The mapping is permanent.
    Foreign(Owner),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MappingState {
    pub host: HostRange,
    pub device: DeviceAddr,
    pub counts: RefCounts,
    /// For each count, the last pass that changed it. Creating or ending it sets the first.
    pub stamps: [Serial; 2],
    /// Items that will come back to it. Its memory outlives a `delete` until they have.
    pub pins: u32,
    /// Transfers that all other constructs wait for: its first copy, its last, or an attachment.
    pub busy: u32,
    /// Its other copies in flight. Only attachments wait for them.
    pub shared_copies: u32,
    pub listing: Listing,
    /// Whether the construct that creates it has yet to fill it.
    pub new: bool,
    /// Whether it may hold attached pointers.
    pub attached: bool,
    /// The alignment of its memory, as a power of two.
    pub align_log2: u8,
    pub backing: Backing,
    pub base: HostAddr,
    pub name: Name,
    pub site: Site,
}

impl MappingState {
    /// One with no memory and no references.
    #[inline]
    pub fn new(host: HostRange, base: HostAddr, name: Name, backing: Backing) -> Self {
        Self {
            host,
            device: DeviceAddr(0),
            counts: RefCounts::default(),
            stamps: Default::default(),
            pins: 0,
            busy: 0,
            shared_copies: 0,
            listing: Listing::None,
            new: false,
            attached: false,
            align_log2: 0,
            backing,
            base,
            name,
            site: Site::default(),
        }
    }

    pub fn to_mapping(self) -> Mapping {
        let Self { host, base, device, name, site, counts, .. } = self;
        Mapping { host, base, device, counts: counts.to_counts(self.is_permanent()), name, site }
    }

    #[inline]
    pub fn translate(&self, addr: HostAddr) -> DeviceAddr {
        self.device.offset(addr.since(self.host.begin))
    }

    #[inline]
    pub fn is_listed(&self) -> bool {
        self.listing == Listing::Mapped
    }

    /// Whether this pass created or ended it.
    #[inline]
    pub fn is_of(&self, pass: Serial) -> bool {
        self.stamps[0] == pass
    }

    #[inline]
    pub fn detach_all<S: Storage>(&mut self, attachments: &mut RangeMap<S, DeviceAddr>) {
        if self.attached {
            self.attached = false;
            attachments.clear(self.host.begin.0, self.host.end.0);
        }
    }

    #[inline]
    fn is_permanent(&self) -> bool {
        matches!(self.backing, Backing::Foreign(_)) && self.is_listed()
    }

    #[inline]
    pub fn is_referenced(&self) -> bool {
        !self.counts.is_zero() || self.is_permanent()
    }

    /// Whether a construct other than the one with this serial is creating, ending or attaching it.
    #[inline]
    pub fn is_busy_for(&self, serial: Serial) -> bool {
        self.busy > 0 && !self.is_of(serial)
    }

    /// Its memory, if that is a block of its own.
    #[inline]
    pub fn block(&self) -> Option<Block> {
        let Backing::Block(ticket) = self.backing else { return None };
        let addr = self.allocation();
        Some(Block { addr, size: self.device.since(addr) + self.host.size(), ticket })
    }

    /// Where its memory starts. Padding puts the copy as far from an aligned address as the original.
    #[inline]
    pub fn allocation(&self) -> DeviceAddr {
        DeviceAddr(self.device.0 - (self.host.begin.0 & ((1 << self.align_log2) - 1)))
    }
}
