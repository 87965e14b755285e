//! What the device memory routines and the loader ask of the table.

use super::{Engine, Failed, Platform, Source, Stop, View};
use crate::count::Tally;
use crate::pool::Supply;
use crate::table::{Backing, Record, Search, Shard, ShardSet};
use crate::{Cause, DeviceAddr, Error, HostAddr, HostRange, Mapping, Name, Site};

/// Who owns the device memory of a mapping that no construct made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// An image: it is a `declare target` variable.
    Image,
    /// An image: it is the first byte of an `indirect` function.
    Function,
    /// The program, through `omp_target_associate_ptr`.
    Program,
}

impl Owner {
    fn backing(self) -> Backing {
        match self {
            Self::Image => Backing::Global,
            Self::Function => Backing::Function,
            Self::Program => Backing::Associated,
        }
    }
}

impl<P: Platform> Engine<P> {
    fn all_shards() -> ShardSet {
        ShardSet::all::<P::Storage>()
    }

    /// Takes a look at the table for a routine, as often as it must.
    #[inline(never)]
    fn attempt<R>(
        &self,
        work: impl Fn(&mut View<'_, '_, P>) -> Result<Result<R, Error>, Stop>,
    ) -> Result<R, Error> {
        let mut error = Cause::Busy.into();
        let done = self.persist(&mut error, |error| error, |_, table, _| work(table));
        done.map_err(|Failed| error)?
    }

    /// Whether `addr` is mapped.
    #[inline]
    pub fn is_present(&self, addr: HostAddr) -> bool {
        let home = ShardSet::home::<P::Storage>(addr);
        self.in_shard(home, |shard, _| {
            shard.index.at_or_after(addr.0).is_some_and(|s| s.begin <= addr.0)
        })
    }

    /// The device's address for `addr`, if that is mapped.
    #[inline]
    pub fn translate(&self, addr: HostAddr) -> Option<DeviceAddr> {
        let home = ShardSet::home::<P::Storage>(addr);
        let near = self.in_shard(home, |shard, _| {
            let id = shard.index.at_or_after(addr.0).filter(|span| span.begin <= addr.0)?.value;
            let record = shard.resident(home, id);
            Some(record.map(|record| record.device.offset(addr.since(record.host.begin))))
        })?;
        // A mapping that starts in another region may have its record in another shard.
        near.or_else(|| Some(self.mapping_at(addr)?.translate(addr)))
    }

    /// The mapping that contains `addr`.
    pub fn mapping_at(&self, addr: HostAddr) -> Option<Mapping> {
        let byte = addr.0.checked_add(1).map(|_| addr.range(1))?;
        let found = self.attempt(|table| match table.search(byte)? {
            Search::Found(id) => Ok(Ok(table.record(id)?.mapping())),
            Search::Vacant(_) => Ok(Err(Cause::Absent.into())),
        });
        found.ok()
    }

    /// Maps `host`, which is not empty, to memory that is there already, until it is
    /// [disassociated](Self::disassociate). Doing the same again changes nothing.
    #[inline]
    pub fn associate(
        &self,
        host: HostRange,
        device: DeviceAddr,
        name: Name,
        owner: Owner,
    ) -> Result<(), Error> {
        if host.end <= host.begin {
            return Err(Cause::Size.about(name, host));
        }
        let (tally, backing) = (Tally { permanent: true, ..Tally::default() }, owner.backing());
        let record = Record {
            device,
            tally,
            backing,
            ..Record::new(host, host.begin, name, Site::default())
        };
        let home = ShardSet::home::<P::Storage>(host.begin);
        let store_if_vacant = |shard: &mut Shard<_>, _: &Source<'_, '_, P>| {
            let (place, next) = shard.index.search(host.begin.0);
            let vacant = next.is_none_or(|span| span.begin >= host.end.0);
            vacant && shard.store(home, record, Some(place)).is_ok()
        };
        let narrow = ShardSet::is_narrow::<P::Storage>(host.begin, host.last());
        if narrow && self.in_shard(home, store_if_vacant) {
            return Ok(());
        }
        self.attempt(|table| match table.search(host)? {
            Search::Vacant(place) => Ok(Ok(table.store(record, Some(place)).map(drop)?)),
            Search::Found(id) => match table.record(id)? {
                Record { busy: 1.., .. } => Err(Stop::Wait),
                other if (other.host, other.device) == (host, device) => Ok(Ok(())),
                other => Ok(Err(Cause::Overlap(other.mapping()).about(name, host))),
            },
        })
    }

    /// Ends the association that starts at `addr`, and returns it.
    #[inline]
    pub fn disassociate(&self, addr: HostAddr, owner: Owner) -> Result<Mapping, Error> {
        let may_end = |record: &Record| {
            let held = owner == Owner::Program && record.tally.hold > 0;
            record.backing == owner.backing() && record.host.begin == addr && !held
        };
        let home = ShardSet::home::<P::Storage>(addr);
        let removed = self.in_shard(home, |shard, _| {
            let id = shard.index.at_or_after(addr.0)?.value;
            let record = shard.resident(home, id)?;
            let mapping = (may_end(record) && record.is_alone(home)).then(|| record.mapping())?;
            shard.remove_alone(id);
            Some(mapping)
        });
        if let Some(mapping) = removed {
            return Ok(mapping);
        }
        self.attempt(|table| {
            let Some(id) = table.pointed_at(addr)? else { return Ok(Err(Cause::Absent.into())) };
            let record = *table.record(id)?;
            if !may_end(&record) {
                return Ok(Err(Cause::NotAssociated(record.mapping()).into()));
            }
            table.need(record.shards)?;
            table.unlist(id);
            self.revoke(id, &mut table[id]);
            table[id].tally = Tally::default();
            if table[id].pins == 0 {
                table.shard(id.shard()).records.remove(id.index());
            }
            Ok(Ok(record.mapping()))
        })
    }

    /// Calls `visit` with each mapping, in no particular order. It may rename the mapping.
    /// `visit` runs under a lock, so it must not use the engine.
    pub fn mappings(&self, mut visit: impl FnMut(&Mapping) -> Option<(Name, Site)>) {
        for index in Self::all_shards() {
            self.in_shard(index, |shard, _| {
                for record in shard.records.slots().iter_mut().filter(|record| record.is_listed()) {
                    if let Some(labels) = visit(&record.mapping()) {
                        (record.name, record.site) = labels;
                    }
                }
            });
        }
    }

    /// Gives all idle memory back to the device.
    #[cold]
    pub fn trim(&self) {
        if !Self::POOLS {
            return;
        }
        for index in Self::all_shards() {
            self.in_shard(index, |shard, source: &Source<'_, '_, P>| {
                shard.release_freed(source);
                shard.slabs.trim(source);
                source.with_reserve(|reserve| reserve.shrink(0, &self.device));
            });
        }
    }
}
