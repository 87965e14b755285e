//! The mapping table of one device.
//!
//! It is split into shards by host address, so that threads on unrelated data do not contend.
//! A thread locks the shards that it needs as it meets them. It waits for a lock only in
//! ascending order; if another one is taken, it backs out and starts again in order.

mod node;
mod ranges;
mod record;
mod shard;

use core::mem::ManuallyDrop;
use core::ops::{Index, IndexMut};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(crate) use ranges::{Place, RangeMap, Span};
pub(crate) use record::{Backing, PackId, Record, RecordId};
pub(crate) use shard::{Pack, Shard, ShardSet};

use crate::lock::Locking;
use crate::storage::{Full, Storage};
use crate::{HostAddr, HostRange};

pub(crate) struct Table<S: Storage, L: Locking> {
    shards: S::Shards<L::Mutex<Shard<S>>>,
    /// Whether each shard has ever had a section whose base is in an earlier region. A pointer
    /// from there leads to it, though the pointer's own shard does not list it.
    far_sections: S::Shards<AtomicBool>,
}

impl<S: Storage, L: Locking> Table<S, L> {
    pub fn new() -> Self {
        let shards = S::shards(|_| L::mutex(Shard::default()));
        Self { shards, far_sections: S::shards(|_| AtomicBool::new(false)) }
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub fn mutex(&self, shard: usize) -> &L::Mutex<Shard<S>> {
        &self.shards.as_ref()[shard]
    }

    /// Makes sure that a pointer to its base will find a new record of this shard.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn note_base(&self, shard: usize, record: &Record) {
        if !ShardSet::is_narrow::<S>(record.base, record.host.begin) {
            let flag = &self.far_sections.as_ref()[shard];
            // A store would take the line from the threads that read it.
            if !flag.load(Relaxed) {
                flag.store(true, Relaxed);
            }
        }
    }
}

type Held<'a, S, L> = Option<<L as Locking>::Guard<'a, Shard<S>>>;

/// This shard is taken, and waiting for it now could deadlock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Contended(pub u8);

/// Why a record was not stored.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    Contended(Contended),
    Full,
}

impl From<Contended> for Refusal {
    fn from(contended: Contended) -> Self {
        Self::Contended(contended)
    }
}

impl From<Full> for Refusal {
    fn from(Full: Full) -> Self {
        Self::Full
    }
}

/// What the index has for a range.
#[derive(Clone, Copy)]
pub(crate) enum Search {
    Found(RecordId),
    Vacant(Place),
}

/// The shards that a thread has locked.
pub(crate) struct Locked<'a, 't: 'a, S: Storage + 'a, L: Locking> {
    table: &'a Table<S, L>,
    /// `held` says which to drop, which is quicker than looking at each.
    guards: ManuallyDrop<S::Shards<Held<'a, S, L>>>,
    held: ShardSet,
    /// Whether a shard that it needed was taken.
    pub contended: bool,
    pub token: L::Token<'t>,
}

impl<'a, 't, S: Storage, L: Locking> Locked<'a, 't, S, L> {
    /// Holds no lock yet.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn new(table: &'a Table<S, L>, token: L::Token<'t>) -> Self {
        let guards = ManuallyDrop::new(S::shards(|_| None));
        Self { table, guards, held: ShardSet::EMPTY, contended: false, token }
    }

    /// Locks `shards`, when none is held yet.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn lock(&mut self, shards: ShardSet) {
        for shard in shards {
            self.hold(shard, L::lock(self.table.mutex(shard), self.token));
        }
        self.held = shards;
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn hold(&mut self, shard: usize, guard: L::Guard<'a, Shard<S>>) {
        // There is no earlier guard to drop.
        core::mem::forget(self.guards.as_mut()[shard].replace(guard));
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub fn held(&self) -> ShardSet {
        self.held
    }

    /// Makes sure that `shards` are locked.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn need(&mut self, shards: ShardSet) -> Result<(), Contended> {
        let mut missing = shards.without(self.held);
        if missing == ShardSet::EMPTY { Ok(()) } else { missing.try_for_each(|s| self.add(s)) }
    }

    /// A shard, which is locked first if it is not yet.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn reach(&mut self, shard: usize) -> Result<&mut Shard<S>, Contended> {
        if self.guards.as_ref()[shard].is_none() {
            self.add(shard)?;
        }
        Ok(self.shard(shard))
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn add(&mut self, shard: usize) -> Result<(), Contended> {
        let guard = match L::try_lock(self.table.mutex(shard), self.token) {
            Some(guard) => guard,
            None => self.wait_for(shard).ok_or(Contended(shard as u8))?,
        };
        self.hold(shard, guard);
        self.held |= ShardSet::single(shard);
        Ok(())
    }

    #[cold]
    fn wait_for(&mut self, shard: usize) -> Held<'a, S, L> {
        self.contended = true;
        self.held.precedes(shard).then(|| L::lock(self.table.mutex(shard), self.token))
    }

    /// A shard that is locked.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn shard(&mut self, shard: usize) -> &mut Shard<S> {
        self.guards.as_mut()[shard].as_mut().expect("the shard is locked")
    }

    /// A record whose shard may not be locked yet.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn record(&mut self, id: RecordId) -> Result<&mut Record, Contended> {
        Ok(&mut self.reach(id.shard())?.records[id.index()])
    }

    /// Looks for a record that overlaps `range`, which is not empty: the one with its first byte,
    /// if there is one.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn search(&mut self, range: HostRange) -> Result<Search, Contended> {
        let home = ShardSet::home::<S>(range.begin);
        let vacant = match self.reach(home)?.index.search(range.begin.0) {
            (_, Some(span)) if span.begin < range.end.0 => return Ok(Search::Found(span.value)),
            (place, _) => Search::Vacant(place),
        };
        if ShardSet::is_narrow::<S>(range.begin, range.last()) {
            return Ok(vacant);
        }
        Ok(self.search_beyond(home, range)?.map_or(vacant, Search::Found))
    }

    #[cold]
    fn search_beyond(
        &mut self,
        home: usize,
        range: HostRange,
    ) -> Result<Option<RecordId>, Contended> {
        let mut others = ShardSet::spanned::<S>(range).without(ShardSet::single(home));
        self.need(others)?;
        let found =
            others.find_map(|s| self.shard(s).index.overlapping(range.begin.0, range.end.0));
        Ok(found.map(|span| span.value))
    }

    /// The record that a pointer leads to: it points into it, or between its base and its start.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn pointed_at(&mut self, addr: HostAddr) -> Result<Option<RecordId>, Contended> {
        let mut next = self.reach(ShardSet::home::<S>(addr))?.index.at_or_after(addr.0);
        match next {
            Some(span) if span.begin <= addr.0 => return Ok(Some(span.value)),
            Some(span) if ShardSet::is_narrow::<S>(addr, HostAddr(span.begin)) => {}
            _ => next = self.nearest_far_section(addr)?,
        }
        let Some(Span { value: id, .. }) = next else { return Ok(None) };
        Ok((self.record(id)?.base <= addr).then_some(id))
    }

    #[inline(never)]
    fn nearest_far_section(&mut self, addr: HostAddr) -> Result<Option<Span<RecordId>>, Contended> {
        let mut nearest = None;
        for (shard, flag) in self.table.far_sections.as_ref().iter().enumerate() {
            if flag.load(Relaxed) {
                let next = self.reach(shard)?.index.at_or_after(addr.0);
                nearest = nearest.into_iter().chain(next).min_by_key(|span: &Span<_>| span.begin);
            }
        }
        Ok(nearest)
    }

    /// Stores a record. With the `place` that a search for it gave, the index finds it too: in
    /// each shard that has one of its bytes.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn store(&mut self, record: Record, place: Option<Place>) -> Result<RecordId, Refusal> {
        let (host, home) = (record.host, ShardSet::home::<S>(record.host.begin));
        self.table.note_base(home, &record);
        let id = self.reach(home)?.store(home, record, place)?;
        if place.is_some() && !ShardSet::is_narrow::<S>(host.begin, host.last()) {
            self.list_beyond(id)?;
        }
        Ok(id)
    }

    /// Lists a new record in its further shards, or else removes it.
    #[cold]
    fn list_beyond(&mut self, id: RecordId) -> Result<(), Refusal> {
        let span = self[id].span(id);
        let listed =
            ShardSet::spanned::<S>(self[id].host).without(self[id].listing).try_for_each(|shard| {
                self.reach(shard)?.index.insert(span)?;
                let record = &mut self[id];
                record.listing |= ShardSet::single(shard);
                record.shards = record.listing;
                Ok(())
            });
        listed.inspect_err(|_| {
            self.unlist(id);
            self.shard(id.shard()).records.remove(id.index());
        })
    }

    /// Takes a record and its attachments out of the index, if it is there. Its shards are locked.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn unlist(&mut self, id: RecordId) {
        let shard = self.shard(id.shard());
        let record = &mut shard.records[id.index()];
        let (HostRange { begin, end }, listing) =
            (record.host, core::mem::take(&mut record.listing));
        if core::mem::take(&mut record.attached) {
            shard.attachments.clear(begin.0, end.0);
        }
        if listing == ShardSet::single(id.shard()) {
            shard.index.remove(end.0);
        } else {
            self.unlist_from(listing, end);
        }
    }

    #[inline(never)]
    fn unlist_from(&mut self, shards: ShardSet, end: HostAddr) {
        shards.for_each(|shard| self.shard(shard).index.remove(end.0));
    }
}

impl<S: Storage, L: Locking> Index<RecordId> for Locked<'_, '_, S, L> {
    type Output = Record;

    #[cfg_attr(feature = "inline", inline(always))]
    fn index(&self, id: RecordId) -> &Record {
        let shard = self.guards.as_ref()[id.shard()].as_ref().expect("the shard is locked");
        &shard.records[id.index()]
    }
}

impl<S: Storage, L: Locking> IndexMut<RecordId> for Locked<'_, '_, S, L> {
    #[cfg_attr(feature = "inline", inline(always))]
    fn index_mut(&mut self, id: RecordId) -> &mut Record {
        &mut self.shard(id.shard()).records[id.index()]
    }
}

impl<S: Storage, L: Locking> Drop for Locked<'_, '_, S, L> {
    #[cfg_attr(feature = "inline", inline(always))]
    fn drop(&mut self) {
        for shard in self.held {
            drop(self.guards.as_mut()[shard].take());
        }
    }
}
