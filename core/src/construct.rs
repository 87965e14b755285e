//! One construct: its entries, and the scratch space in which the engine plans it.

use crate::device::{Batch, HostMemory, Launch};
use crate::engine::{Failed, Leased};
use crate::plan::{Item, Link, POINTER, Pointer, Progress, Touch, TouchId, Undo, Work};
use crate::storage::{Buffer, List, Storage};
use crate::table::Record;
use crate::{Cause, DeviceError, Entry, Error, HostAddr, HostRange, MapType, Name, Site};

/// Which directive a construct is. `target data` is an `Enter` and an `Exit`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Directive {
    /// `target`: maps, runs a kernel, and unmaps.
    #[default]
    Target,
    /// `target enter data`
    Enter,
    /// `target exit data`
    Exit,
    /// `target update`
    Update,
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

    /// Makes each item whose base is null map nothing, and gives a kernel null for it. That is
    /// how Fortran passes an absent optional argument. Returns whether there was one.
    #[cold]
    pub fn omit_null_items(&mut self) -> bool {
        let mut any = false;
        for item in self.items.iter_mut().filter(|i| !i.has(MapType::LITERAL) && i.base.0 == 0) {
            let translated = item.map & (MapType::TARGET_PARAM | MapType::RETURN_PARAM);
            (item.map, item.touch, any) = (translated | MapType::LITERAL, TouchId::NONE, true);
        }
        any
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
        // A literal's `begin` is its value, which the compiler may leave partly undefined.
        if !map.contains(MapType::LITERAL) && (size.cast_signed() <= 0 || host.end < begin) {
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
        let holder = map & (MapType::MEMBER | MapType::HOLD);
        self.add_item(Entry { base, begin: base, size: POINTER, map: holder, name: Name(0) })?;
        let base = self.pointers.last().map_or(begin, |pointer| pointer.value);
        self.add_item(Entry { base, ..entry })
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn add_pointer(
        &mut self,
        at: HostRange,
        section: HostAddr,
        link: Link,
        host: &(impl HostMemory + ?Sized),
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
