//! What the engine decides about a construct: its items' records, and the work for the device.

use bitflags::bitflags;

use crate::count::Share;
use crate::device::{Batch, Launch, Patch, Transfer};
use crate::event::Direction;
use crate::storage::{Buffer, Full, List, Storage};
use crate::table::{RecordId, ShardSet, Span};
use crate::{DeviceAddr, DeviceRange, HostAddr, HostRange, MapType, Name};

pub(crate) const POINTER: usize = size_of::<usize>();

/// A place in a construct's `touches`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TouchId(pub u32);

impl TouchId {
    /// The item has no record. Looking it up in `touches` finds nothing.
    pub const NONE: Self = Self(u32::MAX);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Bytes to map, a value to pass, or an address to translate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Item {
    pub host: HostRange,
    pub base: HostAddr,
    pub name: Name,
    pub map: MapType,
    pub touch: TouchId,
}

impl Item {
    #[inline]
    pub fn has(&self, any: MapType) -> bool {
        self.map.intersects(any)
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
    pub holder: TouchId,
    pub target: TouchId,
    /// Whether the plan writes it.
    pub written: bool,
}

bitflags! {
    /// What a construct does to a record.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Effects: u8 {
        /// Makes it.
        const FRESH = 1;
        /// Unmaps it.
        const LAST = 1 << 1;
        /// Copies its bytes.
        const COPIES = 1 << 2;
        /// Changes one of its attached pointers.
        const ATTACHES = 1 << 3;
        /// Finds it deleted by another thread, after the kernel.
        const LOST = 1 << 4;
        /// Has marked it busy.
        const BUSY = 1 << 5;
    }
}

/// A record that a construct uses, listed once however many items name it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Touch {
    pub id: RecordId,
    pub host: HostRange,
    pub device: DeviceAddr,
    /// What the construct adds to the counts, or takes from them.
    pub share: Share,
    pub effects: Effects,
}

impl Touch {
    #[inline]
    pub fn translate(&self, addr: HostAddr) -> DeviceAddr {
        self.device.offset(addr.since(self.host.begin))
    }

    #[inline]
    pub fn has(&self, any: Effects) -> bool {
        self.effects.intersects(any)
    }

    #[inline]
    pub fn transfer(&self, host: HostRange) -> Transfer {
        Transfer { host: host.begin, device: self.translate(host.begin), size: host.size() }
    }
}

/// How to put an attachment back: its record, its place, and what was there.
pub(crate) type Undo = (RecordId, HostRange, Option<Span<DeviceAddr>>);

/// What the device has yet to do.
pub(crate) struct Work<S: Storage> {
    pub uploads: List<S::Items, Transfer>,
    pub patches: List<S::Items, Patch>,
    pub fresh: List<S::Items, DeviceRange>,
    pub downloads: List<S::Items, Transfer>,
    pub bytes: usize,
}

impl<S: Storage> Work<S> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Adds a copy of a part of a record, unless it is empty.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn copy(
        &mut self,
        direction: Direction,
        touch: &Touch,
        host: HostRange,
    ) -> Result<(), Full> {
        self.bytes += host.size();
        match direction {
            _ if host.is_empty() => Ok(()),
            Direction::ToDevice => self.uploads.add(touch.transfer(host)),
            Direction::ToHost => self.downloads.add(touch.transfer(host)),
        }
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub fn patch(&mut self, at: DeviceAddr, value: DeviceAddr) -> Result<(), Full> {
        self.bytes += POINTER;
        self.patches.add(Patch { at, value })
    }

    #[inline]
    pub fn clear(&mut self) {
        self.uploads.keep(0);
        self.patches.keep(0);
        self.fresh.keep(0);
        self.downloads.keep(0);
        self.bytes = 0;
    }

    #[inline]
    pub fn batch<'a>(&'a self, launch: Option<Launch<'a>>) -> Batch<'a> {
        let Self { uploads, patches, fresh, downloads, .. } = self;
        Batch { uploads, patches, fresh, launch, downloads }
    }
}

/// What a construct holds between two looks at the table.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Progress {
    /// The shards that its records need.
    pub shards: ShardSet,
    /// All that it does to any of its records.
    pub effects: Effects,
    /// Its records count it among their pins.
    pub pinned: bool,
    /// Its records count it among their copies and busy marks.
    pub in_flight: bool,
    /// It has given its shares back, and only its last copies remain.
    pub left: bool,
    /// Its copies back travel with its kernel.
    pub fused: bool,
    /// How many records it makes.
    pub fresh: u32,
    /// Its outermost items have their records already.
    pub sorted: bool,
}
