//! One construct: its items, and the scratch space in which the engine plans it.

mod events;
mod item;
mod work;

pub(crate) use events::Snapshot;
pub(crate) use item::{Effects, Item, Link, POINTER, Pointer, Reattached, Section};
pub(crate) use work::Work;

use crate::count::RefCounts;
use crate::device::{Batch, HostMemory, Launch};
use crate::pool::Delivery;
use crate::rules::{Placing, Stop};
use crate::storage::{Buffer, List, Storage};
use crate::strided::{Dim, Strided};
use crate::table::{MappingId, Serial};
use crate::{Cause, DeviceAddr, Entry, Error, HostAddr, HostRange, MapType, Name, Site};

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

/// What a construct holds in the table while the lock is free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Nothing.
    #[default]
    Idle,
    /// New mappings, for which the device is allocating. No count has changed.
    Allocating,
    /// A `target`'s references and pins, until its kernel has run.
    Running,
    /// Pins, until its last copies are made.
    Copying,
}

/// How far a construct has come, and a summary that lets steps with nothing to do be skipped.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Progress {
    pub stage: Stage,
    /// The effects of its items that call for a later step.
    pub effects: Effects,
    /// Its items have been decided at least once.
    pub begun: bool,
    /// It takes snapshots, for an observer.
    pub observed: bool,
    /// Each of its items holds a pin.
    pub pins_all: bool,
    /// Other constructs wait for its uploads.
    pub uploading: bool,
    /// Its copies back travel in one batch with its kernel.
    pub one_batch: bool,
    /// The outermost of its overlapping items were given their mappings first.
    pub outermost_first: bool,
    /// It has started again for that, since it last took the lock.
    pub recovered: bool,
    /// Unmapped items use the host's own memory. Only an observer is told.
    pub unified_memory: bool,
    /// It has left memory for the device to free.
    pub has_surplus: bool,
    /// It creates mappings.
    pub creates: bool,
    /// How many of those it has to find memory for.
    pub unplaced: u32,
}

/// The items of one construct and all scratch space for running it. Keep one for each thread and
/// reuse it, and the steady state allocates nothing.
pub struct Construct<S: Storage> {
    pub(crate) directive: Directive,
    pub(crate) site: Site,
    /// Every flag that any entry has.
    pub(crate) maps: MapType,
    /// The flag of the items that ask for an address.
    translated: MapType,
    pub(crate) items: List<S::Items, Item>,
    pub(crate) pointers: List<S::Items, Pointer>,
    pub(crate) sections: List<S::Dimensions, Section>,
    pub(crate) dims: List<S::Dimensions, Dim>,
    pub(crate) addresses: List<S::Items, usize>,
    pub(crate) reattached: List<S::Items, Reattached>,
    pub(crate) work: Work<S>,
    pub(crate) progress: Progress,
    /// Its stamp on the mappings that it creates or ends.
    pub(crate) serial: Serial,
    pub(crate) placing: Placing,
    pub(crate) delivery: Delivery,
    /// Why its last look at the table ended early.
    pub(crate) stop: Stop,
    pub(crate) snapshot: Snapshot<S>,
    /// Why it last failed. Keeping that here keeps every step's result small.
    pub(crate) error: Error,
}

impl<S: Storage> Default for Construct<S> {
    fn default() -> Self {
        let (uploads, patches, fresh, downloads) = Default::default();
        let (items, pointers, sections, dims, addresses, reattached) = Default::default();
        Self {
            directive: Directive::default(),
            site: Site::default(),
            maps: MapType::empty(),
            translated: MapType::TARGET_PARAM,
            items,
            pointers,
            sections,
            dims,
            addresses,
            reattached,
            work: Work { uploads, patches, fresh, downloads },
            progress: Progress::default(),
            serial: Serial::default(),
            placing: Placing::default(),
            delivery: None,
            stop: Stop::Wait,
            snapshot: Snapshot::default(),
            error: Cause::Busy.into(),
        }
    }
}

impl<S: Storage> Construct<S> {
    /// Begins a new construct, with no items.
    #[inline]
    pub fn start(&mut self, directive: Directive, site: Site) {
        (self.directive, self.site, self.maps) = (directive, site, MapType::empty());
        self.translated =
            if self.is_target() { MapType::TARGET_PARAM } else { MapType::RETURN_PARAM };
        self.items.keep(0);
        self.pointers.keep(0);
        self.addresses.keep(0);
        self.progress = Progress::default();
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

    /// Adds to an `Update` the runs of `shape`, from `entry.begin` on. Its two pitches are the same.
    pub fn add_strided(&mut self, entry: Entry, shape: &Strided<'_>) -> Result<(), Error> {
        if !self.maps.contains(MapType::STRIDED) {
            self.sections.keep(0);
            self.dims.keep(0);
        }
        if shape.size() == 0 {
            return Ok(());
        }
        let (item, first) = (self.items.len(), self.dims.len());
        let size = shape.source_extent().unwrap_or(usize::MAX);
        self.add_item(Entry { size, map: entry.map | MapType::STRIDED, ..entry })?;
        shape.dims.iter().try_for_each(|&dim| self.dims.add(dim))?;
        let (run, dims) = (shape.run, first..self.dims.len());
        Ok(self.sections.add(Section { item, run, dims, device: DeviceAddr(0) })?)
    }

    /// Whether an item that must have bytes is a section of a null pointer.
    #[inline]
    pub fn has_null_items(&self) -> bool {
        self.maps.contains(MapType::NULL_BASE)
    }

    /// Makes each item whose base is null map nothing, and gives a kernel null for it. That is
    /// how Fortran passes an absent optional argument.
    #[cold]
    pub fn omit_null_items(&mut self) {
        for item in self.items.iter_mut().filter(|item| item.base.0 == 0) {
            item.map &= MapType::TARGET_PARAM | MapType::RETURN_PARAM;
            item.map |= MapType::LITERAL;
        }
    }

    /// Every flag that any entry has.
    #[inline]
    pub fn maps(&self) -> MapType {
        self.maps
    }

    /// The contiguous items, as entries.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let contiguous = self.items.iter().filter(|item| !item.has(MapType::STRIDED));
        contiguous.map(|&Item { host, base, name, map, .. }| Entry {
            base,
            begin: host.begin,
            size: host.size(),
            map: map & MapType::all(),
            name,
        })
    }

    /// How many items there are.
    #[inline]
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

    /// Forgets all that was decided.
    #[cold]
    pub(crate) fn reset(&mut self) {
        for item in self.items.iter_mut() {
            if let Some(address) = self.addresses.get_mut(item.address as usize) {
                *address = item.base.0;
            }
            (item.mapping, item.effects) = (MappingId::NONE, Effects::empty());
        }
        self.pointers.iter_mut().for_each(|pointer| pointer.written = None);
        self.reattached.keep(0);
        self.work.clear();
        self.progress = Progress { observed: self.progress.observed, ..Progress::default() };
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub(crate) fn add_item(&mut self, entry: Entry) -> Result<(), Error> {
        let Entry { base, begin, size, mut map, name } = entry;
        let host = begin.range(size);
        // A literal's `begin` is its value, which the compiler may leave partly undefined.
        if !map.contains(MapType::LITERAL) {
            map |= MapType::STORAGE;
            if size.cast_signed() <= 0 || host.end < begin || base.0 == 0 {
                map |= entry.classify()?;
            }
        }
        self.maps |= map;
        let mut address = Item::NO_ADDRESS;
        if map.intersects(self.translated) {
            address = self.addresses.len() as u32;
            // What is not mapped keeps the host's value.
            self.addresses.add(base.0)?;
        }
        let (mapping, effects, counts) = (MappingId::NONE, Effects::empty(), RefCounts::default());
        let item = Item { host, base, name, map, address, mapping, effects, counts, taken: 0 };
        Ok(self.items.add(item)?)
    }

    /// An entry whose `base` is the address of a pointer. Before clang 22, `map(s.p[0:n])` is one
    /// `PTR_AND_OBJ` entry; it becomes an item for `s.p`, an item for the section, and a pointer.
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

    #[inline]
    pub(crate) fn add_pointer(
        &mut self,
        at: HostRange,
        section: HostAddr,
        link: Link,
        host: &(impl HostMemory + ?Sized),
    ) -> Result<(), Error> {
        if self.enters() {
            let value = host.read_pointer(at.begin);
            self.pointers.add(Pointer { host: at, value, section, link, written: None })?;
        }
        Ok(())
    }
}
