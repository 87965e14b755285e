//! The mapping table of one device.
//!
//! It is split into shards by host address, so that threads on unrelated data do not contend.
//! A thread locks the shards that it needs as it meets them. It waits for a lock only in
//! ascending order; if another one is taken, it backs out and starts again in order.

mod ranges;
mod record;
mod shard;

use core::mem::ManuallyDrop;
use core::ops::{Index, IndexMut};

pub(crate) use ranges::{RangeMap, Span};
pub(crate) use record::{Backing, Record, RecordId};
pub(crate) use shard::{Pack, Shard, ShardSet};

use crate::lock::Locking;
use crate::storage::{Full, Storage};
use crate::{DeviceAddr, HostAddr, HostRange, Mapping};

pub(crate) type Table<S, L> = <S as Storage>::Shards<<L as Locking>::Mutex<Shard<S>>>;

type Held<'a, S, L> = Option<<L as Locking>::Guard<'a, Shard<S>>>;

/// This shard is taken, and waiting for it now could deadlock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Contended(pub usize);

/// The shards that a thread has locked.
pub(crate) struct Locked<'a, 't: 'a, S: Storage + 'a, L: Locking> {
    table: &'a Table<S, L>,
    /// `held` says which to drop, which is quicker than looking at each.
    guards: ManuallyDrop<S::Shards<Held<'a, S, L>>>,
    held: ShardSet,
    pub token: L::Token<'t>,
}

impl<'a, 't, S: Storage, L: Locking> Locked<'a, 't, S, L> {
    /// Holds no lock yet.
    #[inline(always)]
    pub fn new(table: &'a Table<S, L>, token: L::Token<'t>) -> Self {
        let guards = ManuallyDrop::new(S::shards(|_| None));
        Self { table, guards, held: ShardSet::EMPTY, token }
    }

    /// Locks `shards`, which come after all that are held.
    #[inline(always)]
    pub fn lock(&mut self, shards: ShardSet) {
        for shard in shards {
            self.guards.as_mut()[shard] = Some(L::lock(&self.table.as_ref()[shard], self.token));
        }
        self.held |= shards;
    }

    #[inline]
    pub fn held(&self) -> ShardSet {
        self.held
    }

    /// Makes sure that `shards` are locked.
    #[inline(always)]
    pub fn need(&mut self, shards: ShardSet) -> Result<(), Contended> {
        for shard in shards.without(self.held) {
            let mutex = &self.table.as_ref()[shard];
            self.guards.as_mut()[shard] = Some(match self.held.precedes(shard) {
                true => L::lock(mutex, self.token),
                false => L::try_lock(mutex, self.token).ok_or(Contended(shard))?,
            });
            self.held |= ShardSet::single(shard);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn shard(&self, shard: usize) -> &Shard<S> {
        self.guards.as_ref()[shard].as_ref().expect("the shard is locked")
    }

    #[inline(always)]
    pub fn shard_mut(&mut self, shard: usize) -> &mut Shard<S> {
        self.guards.as_mut()[shard].as_mut().expect("the shard is locked")
    }

    /// The record in the shard of `addr` that contains it, or else the nearest one above.
    #[inline(always)]
    fn at_or_after(&mut self, addr: HostAddr) -> Result<Option<Span<RecordId>>, Contended> {
        let home = ShardSet::home::<S>(addr);
        self.need(ShardSet::single(home))?;
        Ok(self.shard(home).index.at_or_after(addr.0))
    }

    /// A record that overlaps `range`, which is not empty: the one with its first byte, if any.
    #[inline(always)]
    pub fn overlapping(&mut self, range: HostRange) -> Result<Option<RecordId>, Contended> {
        let mut found = self.at_or_after(range.begin)?.filter(|span| span.begin < range.end.0);
        if found.is_none() {
            let home = ShardSet::single(ShardSet::home::<S>(range.begin));
            let mut others = ShardSet::spanned::<S>(range).without(home);
            self.need(others)?;
            found =
                others.find_map(|s| self.shard(s).index.overlapping(range.begin.0, range.end.0));
        }
        found.map(|span| self.reach(span.value)).transpose()
    }

    /// The record that a pointer leads to: it points into it, or between its base and its start.
    #[inline]
    pub fn pointed_at(&mut self, addr: HostAddr) -> Result<Option<RecordId>, Contended> {
        let Some(span) = self.at_or_after(addr)? else { return Ok(None) };
        let id = self.reach(span.value)?;
        Ok((span.begin <= addr.0 || self[id].mapping.base <= addr).then_some(id))
    }

    #[inline(always)]
    fn reach(&mut self, id: RecordId) -> Result<RecordId, Contended> {
        self.need(ShardSet::single(id.shard())).map(|()| id)
    }

    /// The shards that list a mapping: those of all addresses that lead to it.
    #[inline]
    pub fn listing(host: HostRange, base: HostAddr) -> ShardSet {
        ShardSet::spanned::<S>(HostRange { begin: base.min(host.begin), ..host })
    }

    /// Stores a record, unlisted. Its shard is locked.
    #[inline(always)]
    pub fn store(&mut self, mut record: Record) -> Result<RecordId, Full> {
        let home = ShardSet::home::<S>(record.mapping.host.begin);
        record.shards = ShardSet::single(home);
        self.shard_mut(home).records.insert(record).map(|index| RecordId::new(home, index))
    }

    /// Lets the index find a record that overlaps no other. Its listing shards are locked.
    #[inline(always)]
    pub fn list(&mut self, id: RecordId, shards: ShardSet) -> Result<(), Full> {
        let HostRange { begin, end } = self[id].mapping.host;
        for shard in shards {
            let span = Span { begin: begin.0, end: end.0, value: id };
            if self.shard_mut(shard).index.insert(span).is_err() {
                shards
                    .take_while(|&s| s < shard)
                    .for_each(|s| self.shard_mut(s).index.remove(end.0));
                return Err(Full);
            }
        }
        let record = &mut self[id];
        record.listed = true;
        record.shards |= shards;
        Ok(())
    }

    /// Takes a record and its attachments out of the index. Its shards are locked.
    #[inline(always)]
    pub fn unlist(&mut self, id: RecordId) {
        let record = &mut self[id];
        record.listed = false;
        let (Mapping { host, base, .. }, attached) = (record.mapping, record.attached);
        for shard in Self::listing(host, base) {
            self.shard_mut(shard).index.remove(host.end.0);
        }
        if attached {
            self.detach(id, host);
        }
    }

    /// Notes an attached pointer in a record, where there is none yet.
    #[inline]
    pub fn attach(&mut self, id: RecordId, pointer: Span<DeviceAddr>) -> Result<(), Full> {
        self[id].attached = true;
        self.shard_mut(id.shard()).attachments.insert(pointer)
    }

    /// Forgets the attached pointers of a record that overlap `range`.
    pub fn detach(&mut self, id: RecordId, range: HostRange) {
        let attachments = &mut self.shard_mut(id.shard()).attachments;
        while let Some(span) = attachments.overlapping(range.begin.0, range.end.0) {
            attachments.remove(span.end);
        }
    }
}

impl<S: Storage, L: Locking> Index<RecordId> for Locked<'_, '_, S, L> {
    type Output = Record;

    #[inline(always)]
    fn index(&self, id: RecordId) -> &Record {
        &self.shard(id.shard()).records[id.index()]
    }
}

impl<S: Storage, L: Locking> IndexMut<RecordId> for Locked<'_, '_, S, L> {
    #[inline(always)]
    fn index_mut(&mut self, id: RecordId) -> &mut Record {
        &mut self.shard_mut(id.shard()).records[id.index()]
    }
}

impl<S: Storage, L: Locking> Drop for Locked<'_, '_, S, L> {
    #[inline(always)]
    fn drop(&mut self) {
        for shard in self.held {
            self.guards.as_mut()[shard] = None;
        }
    }
}
