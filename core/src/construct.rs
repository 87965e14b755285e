//! One construct: its items, and the work that the engine plans for them.

use bitflags::bitflags;

use crate::count::Share;
use crate::device::{Batch, HostMemory, Launch, Patch, Transfer};
use crate::engine::{Failed, Leased};
use crate::event::Direction;
use crate::storage::{Buffer, Full, List, Storage};
use crate::table::{Record, RecordId, ShardSet, Span};
use crate::{
    Cause, DeviceAddr, DeviceError, DeviceRange, Entry, Error, HostAddr, HostRange, MapType, Name,
    Site,
};

pub(crate) const POINTER: usize = size_of::<usize>();

/// Which directive a construct is. `target data` is an `Enter` and an `Exit`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Directive {
    #[default]
    Target,
    Enter,
    Exit,
    Update,
}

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
    /// Its copies back travel with its kernel.
    pub fused: bool,
    /// How many records it makes.
    pub fresh: u32,
    /// Its outermost items have their records already.
    pub sorted: bool,
}

/// The items of one construct and all scratch space for running it. Keep one for each thread and
/// reuse it, and the steady state allocates nothing.
pub struct Construct<S: Storage> {
    pub(crate) directive: Directive,
    pub(crate) site: Site,
    /// Every flag that any entry has.
    pub(crate) maps: MapType,
    pub(crate) items: List<S::Items, Item>,
    pub(crate) pointers: List<S::Items, Pointer>,
    pub(crate) touches: List<S::Items, Touch>,
    /// For an observer: each touched record before its counts changed.
    pub(crate) before: List<S::Items, Record>,
    pub(crate) undo: List<S::Items, Undo>,
    pub(crate) addresses: List<S::Items, usize>,
    pub(crate) leased: List<S::Pool, Leased>,
    /// Where its thread keeps leases, once it has had to wait for a lock.
    pub(crate) lane: Option<u8>,
    pub(crate) work: Work<S>,
    pub(crate) progress: Progress,
    /// Why it last failed. Keeping that here keeps every step's result small.
    pub(crate) error: Error,
}

impl<S: Storage> Default for Construct<S> {
    fn default() -> Self {
        let (uploads, patches, fresh, downloads) = Default::default();
        let (items, pointers, touches, before, undo, addresses) = Default::default();
        Self {
            directive: Directive::default(),
            site: Site::default(),
            maps: MapType::empty(),
            items,
            pointers,
            touches,
            before,
            undo,
            addresses,
            leased: Default::default(),
            lane: None,
            work: Work { uploads, patches, fresh, downloads, bytes: 0 },
            progress: Progress::default(),
            error: Cause::Busy.into(),
        }
    }
}

impl<S: Storage> Construct<S> {
    /// Begins a new construct, with no items.
    #[inline]
    pub fn start(&mut self, directive: Directive, site: Site) {
        (self.directive, self.site) = (directive, site);
        self.restart();
    }

    /// Drops the entries that have been added.
    #[inline]
    pub fn restart(&mut self) {
        self.maps = MapType::empty();
        self.items.keep(0);
        self.pointers.keep(0);
    }

    /// Adds an entry. The order of entries matters only to the kernel's arguments and to events.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn add(&mut self, entry: Entry, host: &impl HostMemory) -> Result<(), Error> {
        let Entry { base, begin, size, map, .. } = entry;
        if !map.intersects(MapType::ATTACH | MapType::PTR_AND_OBJ) {
            return self.add_item(entry);
        }
        self.maps |= map;
        if map.intersects(MapType::PTR_AND_OBJ | MapType::PRIVATE) {
            return self.add_indirect(entry, host);
        }
        let link = if map.contains(MapType::ALWAYS) { Link::Always } else { Link::WhenNew };
        self.add_pointer(base.range(size.max(POINTER)), begin, link, host)
    }

    /// Every flag that any entry has.
    #[inline]
    pub fn maps(&self) -> MapType {
        self.maps
    }

    /// The items, as entries.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry> {
        self.items.iter().map(|&Item { host, base, name, map, .. }| Entry {
            base,
            begin: host.begin,
            size: host.size(),
            map: map - MapType::COUNTED - MapType::EMPTY,
            name,
        })
    }

    /// How many items there are.
    pub fn items(&self) -> usize {
        self.items.len()
    }

    /// Which directive it is.
    #[inline]
    pub fn directive(&self) -> Directive {
        self.directive
    }

    /// Whether it is a `Target`.
    #[inline]
    pub fn is_target(&self) -> bool {
        self.directive == Directive::Target
    }

    /// Once it has begun: whether its batch has any transfers.
    #[inline]
    pub fn has_work(&self) -> bool {
        !self.work.is_empty()
    }

    /// Once it has begun: the kernel's arguments for a `Target`, and for an `Enter` the device
    /// address of each `RETURN_PARAM` entry.
    #[inline]
    pub fn addresses(&self) -> &[usize] {
        &self.addresses
    }

    /// Once it has begun: what the device must do before it can finish.
    #[inline]
    pub fn batch<'a>(&'a self, launch: Option<Launch<'a>>) -> Batch<'a> {
        self.work.batch(launch)
    }

    #[inline]
    pub(crate) fn enters(&self) -> bool {
        matches!(self.directive, Directive::Target | Directive::Enter)
    }

    /// Keeps a device's failure as the construct's error.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn note(&mut self, outcome: Result<(), DeviceError>) -> Result<(), Failed> {
        outcome.map_err(|error| {
            self.error = error.into();
            Failed
        })
    }

    /// Forgets all that was decided.
    #[inline]
    pub(crate) fn reset(&mut self) {
        self.touches.keep(0);
        self.undo.keep(0);
        self.addresses.keep(0);
        self.work.clear();
        self.progress = Progress::default();
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn add_item(&mut self, entry: Entry) -> Result<(), Error> {
        let Entry { base, begin, size, mut map, name } = entry;
        let host = begin.range(size);
        if (size.cast_signed() <= 0 || host.end < begin) && !map.contains(MapType::LITERAL) {
            entry.check()?;
            map |= MapType::EMPTY;
        }
        self.maps |= map;
        Ok(self.items.add(Item { host, base, name, map, touch: TouchId::NONE })?)
    }

    /// An entry whose `base` is the address of a pointer.
    #[cfg_attr(feature = "inline", inline(always))]
    fn add_indirect(&mut self, entry: Entry, host: &impl HostMemory) -> Result<(), Error> {
        let Entry { base, begin, map, .. } = entry;
        let pointer = base.range(POINTER);
        if map.contains(MapType::LITERAL) {
            // For `this`, `begin` is the field again and not what it holds.
            let section = if begin == base { host.read_pointer(base) } else { begin };
            return self.add_pointer(pointer, section, Link::Captured, host);
        }
        if map.contains(MapType::PRIVATE) {
            self.add_item(Entry { begin: base, map: map | MapType::TO, ..entry })?;
            return self.add_pointer(pointer, begin, Link::Captured, host);
        }
        if self.directive == Directive::Update {
            return self.add_item(entry);
        }
        self.add_pointer(pointer, begin, Link::Items(self.items.len() as u32), host)?;
        let holder = map & (MapType::MEMBER | MapType::HOLD | MapType::CLOSE);
        self.add_item(Entry { base, begin: base, size: POINTER, map: holder, name: Name(0) })?;
        let base = self.pointers.last().map_or(begin, |pointer| pointer.value);
        self.add_item(Entry { base, ..entry })
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn add_pointer(
        &mut self,
        at: HostRange,
        section: HostAddr,
        link: Link,
        host: &impl HostMemory,
    ) -> Result<(), Error> {
        if self.enters() {
            let (value, holder, target) =
                (host.read_pointer(at.begin), TouchId::NONE, TouchId::NONE);
            self.pointers.add(Pointer {
                host: at,
                value,
                section,
                link,
                holder,
                target,
                written: false,
            })?;
        }
        Ok(())
    }
}
