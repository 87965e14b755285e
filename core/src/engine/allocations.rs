//! The device memory that the program allocates for itself.

use core::sync::atomic::Ordering::Relaxed;

use super::place::preferred_alignment;
use super::{Engine, Platform, Source};
use crate::pool::{Block, Lifetime, Supply, Ticket};
use crate::storage::Storage;
use crate::table::{Shard, ShardSet, Span};
use crate::{Cause, DeviceAddr, DeviceRange, Error};

impl<S: Storage> Shard<S> {
    /// The program's block around `addr`, or else the next one.
    #[cfg_attr(feature = "inline", inline(always))]
    fn allocation_from(&mut self, addr: usize) -> Option<Span<Ticket>> {
        let span = self.allocations.at_or_after(addr)?;
        if Some(span) == self.freed { self.allocations.at_or_after(span.end) } else { Some(span) }
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn release(&mut self, Span { begin, end, value }: Span<Ticket>, supply: &impl Supply<S>) {
        self.allocations.remove(end);
        let block = Block { addr: DeviceAddr(begin), size: end - begin, ticket: value };
        self.slabs.free(block, supply);
    }

    /// Hands the block that was freed last to the pool.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn release_freed(&mut self, supply: &impl Supply<S>) {
        if let Some(span) = self.freed.take() {
            self.release(span, supply);
        }
    }
}

fn range(span: Span<Ticket>) -> DeviceRange {
    DeviceAddr(span.begin).range(span.end - span.begin)
}

impl<P: Platform> Engine<P> {
    /// Allocates `size` bytes, more than zero, for the program. `lane` is any number that tends to
    /// differ between threads.
    #[inline]
    pub fn allocate(&self, size: usize, lane: usize) -> Result<DeviceAddr, Error> {
        let shard = lane % ShardSet::count::<P::Storage>();
        self.allocate_in(shard, size).or_else(|error| {
            if !error.is_out_of_memory() {
                return Err(error);
            }
            self.trim();
            self.allocate_in(shard, size)
        })
    }

    fn allocate_in(&self, index: usize, size: usize) -> Result<DeviceAddr, Error> {
        self.in_shard(index, |shard, source: &Source<'_, '_, P>| {
            if let Some(span) = shard.freed.take_if(|span| span.end - span.begin == size) {
                return Ok(DeviceAddr(span.begin));
            }
            if self.allocating.load(Relaxed) & 1 << index == 0 {
                let mark = || self.allocating.load(Relaxed) | 1 << index;
                source.with_reserve(|_| self.allocating.store(mark(), Relaxed));
            }
            shard.release_freed(source);
            let block =
                shard.slabs.allocate(size, preferred_alignment(size), Lifetime::Open, source)?;
            let span = Span { begin: block.addr.0, end: block.addr.0 + size, value: block.ticket };
            shard.allocations.insert(span).inspect_err(|_| shard.slabs.free(block, source))?;
            Ok(block.addr)
        })
    }

    /// Frees what [`allocate`](Self::allocate) returned, and refuses any other address.
    #[inline]
    pub fn free(&self, addr: DeviceAddr, lane: usize) -> Result<(), Error> {
        let likely = lane % ShardSet::count::<P::Storage>();
        let mut others = self.allocating().without(ShardSet::single(likely));
        let freed = self.free_in(likely, addr) || others.any(|shard| self.free_in(shard, addr));
        if freed { Ok(()) } else { Err(Cause::NotAllocated.into()) }
    }

    fn free_in(&self, shard: usize, addr: DeviceAddr) -> bool {
        self.in_shard(shard, |shard, source| {
            match shard.allocation_from(addr.0).filter(|span| span.begin == addr.0) {
                Some(span @ Span { value: Ticket::Slot { .. }, .. }) if Self::POOLS => {
                    shard.release_freed(source);
                    shard.freed = Some(span);
                }
                Some(span) => shard.release(span, source),
                None => return false,
            }
            true
        })
    }

    /// The block that the program has allocated around `addr`.
    #[inline]
    pub fn allocation_at(&self, addr: DeviceAddr) -> Option<DeviceRange> {
        let found = |shard| self.in_shard(shard, |shard, _| shard.allocation_from(addr.0));
        self.allocating().filter_map(found).find(|span| span.begin <= addr.0).map(range)
    }

    /// Calls `visit` with each block that the program has allocated and not freed. `visit` runs
    /// under a lock, so it must not use the engine.
    pub fn allocations(&self, mut visit: impl FnMut(DeviceRange)) {
        for index in self.allocating() {
            self.in_shard(index, |shard, source| {
                shard.release_freed(source);
                shard.allocations.spans().map(range).for_each(&mut visit);
            });
        }
    }

    #[inline]
    fn allocating(&self) -> ShardSet {
        ShardSet(self.allocating.load(Relaxed))
    }
}
