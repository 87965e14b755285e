//! What a construct's entries become, and what the engine decides about each.

use core::ops::Range;

use bitflags::bitflags;

use crate::count::RefCounts;
use crate::event::Direction;
use crate::table::{MappingId, Span};
use crate::{DeviceAddr, HostAddr, HostRange, MapType, Name};

pub(crate) const POINTER: usize = size_of::<usize>();

/// A list item: bytes to map, a value to pass, or an address to translate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Item {
    pub host: HostRange,
    pub base: HostAddr,
    pub name: Name,
    pub map: MapType,
    /// Its place in the construct's `addresses`, or [`NO_ADDRESS`](Self::NO_ADDRESS).
    pub address: u32,
    pub mapping: MappingId,
    pub effects: Effects,
    /// The mapping's counts just after this item changed them.
    pub counts: RefCounts,
    /// What it took from its count, to give back if the construct fails.
    pub taken: u32,
}

impl Item {
    pub const NO_ADDRESS: u32 = u32::MAX;

    #[inline]
    pub fn has(&self, any: MapType) -> bool {
        self.map.intersects(any)
    }

    #[inline]
    pub fn does(&self, any: Effects) -> bool {
        self.effects.intersects(any)
    }

    /// The way that an update copies it.
    #[inline]
    pub fn direction(&self) -> Option<Direction> {
        let from = self.has(MapType::FROM).then_some(Direction::ToHost);
        from.or(self.has(MapType::TO).then_some(Direction::ToDevice))
    }
}

bitflags! {
    /// What an item does to its mapping.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Effects: u8 {
        /// Changes one of its counts.
        const COUNTS = 1;
        /// Creates it.
        const CREATES = 1 << 1;
        /// Takes its last reference.
        const ENDS = 1 << 2;
        /// Copies bytes to it.
        const UPLOADS = 1 << 3;
        /// Copies bytes from it.
        const DOWNLOADS = 1 << 4;
        /// Makes a copy while other constructs may use it too, which has yet to end.
        const SHARED_COPY = 1 << 5;
        /// Finds that it is private, or that another thread has deleted it, and keeps it pinned.
        const ORPHANS = 1 << 6;
    }
}

/// When a [`Pointer`] is attached, and how its two ends are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    /// `map(s.p[0:n])` from clang 22 on: when either end is new.
    WhenNew,
    /// The same with `always`.
    Always,
    /// `PTR_AND_OBJ`: always. This item is the pointer, and the next is its target.
    Items(u32),
    /// In a closure or a private descriptor: always. An item holds the pointer.
    Captured,
}

/// A pointer whose device copy is to lead to the device copy of its target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pointer {
    /// The pointer, or a descriptor that starts with it.
    pub host: HostRange,
    /// What it holds.
    pub value: HostAddr,
    /// The first byte of the section that it leads to.
    pub section: HostAddr,
    pub link: Link,
    /// What the construct writes to its device copy, if anything.
    pub written: Option<DeviceAddr>,
}

/// An attachment that a construct changed in a mapping that it did not create.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reattached {
    pub holder: MappingId,
    pub host: HostRange,
    /// What to put back if the construct fails.
    pub before: Option<Span<DeviceAddr>>,
}

/// An array section that is not contiguous. Its item reaches from its first byte to its last.
#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub item: usize,
    /// The bytes in each run.
    pub run: usize,
    /// Its part of the construct's `dims`.
    pub dims: Range<usize>,
    /// The copy of its first byte.
    pub device: DeviceAddr,
}
