//! What the device memory routines and the loader ask of the table.

use super::place::preferred_alignment;
use super::{Engine, Platform, Source, Stop};
use crate::count::Tally;
use crate::pool::{Block, Supply};
use crate::table::{Backing, Record, Search, ShardSet, Span};
use crate::{Cause, DeviceAddr, DeviceRange, Error, HostAddr, HostRange, Mapping, Name, Site};

/// Who owns the device memory of a mapping that no construct made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// An image: it is a `declare target` variable.
    Image,
    /// The program, through `omp_target_associate_ptr`.
    Program,
}

impl Owner {
    fn backing(self) -> Backing {
        match self {
            Self::Image => Backing::Global,
            Self::Program => Backing::Associated,
        }
    }
}

impl<P: Platform> Engine<P> {
    fn all_shards() -> ShardSet {
        ShardSet::all::<P::Storage>()
    }

    /// Whether `addr` is mapped.
    #[inline]
    pub fn is_present(&self, addr: HostAddr) -> bool {
        let home = ShardSet::home::<P::Storage>(addr);
        self.in_shard(home, |shard, _| {
            shard.index.at_or_after(addr.0).is_some_and(|s| s.begin <= addr.0)
        })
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

    /// Allocates `size` bytes, more than zero, for the program. `lane` is any number that tends to
    /// differ between threads.
    #[inline]
    pub fn allocate(&self, size: usize, lane: usize) -> Result<DeviceAddr, Error> {
        let attempt = || {
            self.in_shard(lane % ShardSet::count::<P::Storage>(), |shard, source| {
                let block = shard.slabs.allocate(size, preferred_alignment(size), source)?;
                let span =
                    Span { begin: block.addr.0, end: block.addr.0 + size, value: block.ticket };
                shard.allocations.insert(span).inspect_err(|_| shard.slabs.free(block, source))?;
                Ok::<_, Error>(block.addr)
            })
        };
        attempt().or_else(|error| {
            if !error.is_out_of_memory() {
                return Err(error);
            }
            self.trim();
            attempt()
        })
    }

    /// Frees what [`allocate`](Self::allocate) returned, and refuses any other address.
    #[inline]
    pub fn free(&self, addr: DeviceAddr, lane: usize) -> Result<(), Error> {
        let shards = ShardSet::count::<P::Storage>();
        let freed = (0..shards).any(|step| {
            self.in_shard(lane.wrapping_add(step) % shards, |shard, source| {
                let span =
                    shard.allocations.at_or_after(addr.0).filter(|span| span.begin == addr.0)?;
                shard.allocations.remove(span.end);
                shard
                    .slabs
                    .free(Block { addr, size: span.end - span.begin, ticket: span.value }, source);
                Some(())
            })
            .is_some()
        });
        if freed { Ok(()) } else { Err(Cause::NotAllocated.into()) }
    }

    /// The block that the program has allocated around `addr`.
    pub fn allocation_at(&self, addr: DeviceAddr) -> Option<DeviceRange> {
        let found = |shard| self.in_shard(shard, |shard, _| shard.allocations.at_or_after(addr.0));
        let span = Self::all_shards().filter_map(found).find(|span| span.begin <= addr.0)?;
        Some(DeviceAddr(span.begin).range(span.end - span.begin))
    }

    /// Calls `visit` with each block that the program has allocated and not freed. `visit` runs
    /// under a lock, so it must not use the engine.
    pub fn allocations(&self, mut visit: impl FnMut(DeviceRange)) {
        for index in Self::all_shards() {
            self.in_shard(index, |shard, _| {
                let spans = shard.allocations.spans();
                spans.for_each(|span| visit(DeviceAddr(span.begin).range(span.end - span.begin)));
            });
        }
    }

    /// Maps `host`, which is not empty, to memory that is there already, until it is
    /// [disassociated](Self::disassociate). Doing the same again changes nothing.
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
    pub fn disassociate(&self, addr: HostAddr, owner: Owner) -> Result<Mapping, Error> {
        self.attempt(|table| {
            let Some(id) = table.pointed_at(addr)? else { return Ok(Err(Cause::Absent.into())) };
            let record = *table.record(id)?;
            let held = owner == Owner::Program && record.tally.hold > 0;
            if record.backing != owner.backing() || record.host.begin != addr || held {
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
                shard.slabs.trim(source);
                source.with_reserve(|reserve| reserve.shrink(0, &self.device));
            });
        }
    }
}
