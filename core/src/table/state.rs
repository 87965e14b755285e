//! A mapping as the table keeps it: with its memory, and what other threads must know of it.

use crate::count::RefCounts;
use crate::pool::{Block, Ticket};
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Serial(u64);

impl Serial {
    /// Goes on to the next number. The two lowest bits are left for [`claim`](Self::claim).
    #[inline]
    pub fn advance(&mut self) -> Self {
        self.0 += 4;
        *self
    }

    /// Notes that the latest `pass` changes the hold count, or else the dynamic one. Returns
    /// whether it had not before.
    #[inline]
    pub fn claim(&mut self, pass: Self, hold: bool) -> bool {
        let (before, bit) = (self.0.max(pass.0), 1 + u64::from(hold));
        self.0 = before | bit;
        before & bit == 0
    }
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
    /// The last pass that created, counted or ended it.
    pub stamp: Serial,
    /// Items that will come back to it. Its memory outlives a `delete` until they have.
    pub pins: u32,
    /// Transfers that all other constructs wait for: its first copy, its last, or an attachment.
    pub busy: u32,
    /// Its other copies in flight. Only attachments wait for them.
    pub shared_copies: u32,
    /// Whether the index finds it: not a private copy, nor once it is unmapped.
    pub listed: bool,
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
            stamp: Serial::default(),
            pins: 0,
            busy: 0,
            shared_copies: 0,
            listed: false,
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
    fn is_permanent(&self) -> bool {
        matches!(self.backing, Backing::Foreign(_)) && self.listed
    }

    #[inline]
    pub fn is_referenced(&self) -> bool {
        !self.counts.is_zero() || self.is_permanent()
    }

    /// Whether a construct other than the one with this serial is creating, ending or attaching it.
    #[inline]
    pub fn is_busy_for(&self, serial: Serial) -> bool {
        self.busy > 0 && self.stamp != serial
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
