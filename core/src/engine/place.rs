//! Giving new records their device memory, and taking it back.

use super::{Platform, Source, Step};
use crate::construct::{Effects, POINTER};
use crate::pool::{Block, PAGE, SLAB_BYTES};
use crate::storage::Buffer;
use crate::table::{Backing, Pack, RecordId, ShardSet};
use crate::{DeviceAddr, Directive, Error, HostAddr, HostRange};

/// The largest item of a `target` that shares a block. They all end together.
const PACKED_IN_TARGET: usize = 64 << 10;
/// The largest item of a data construct that shares a block. Any one of them may keep it alive.
const PACKED_IN_DATA: usize = 2 << 10;

/// A copy lies as far from a multiple of this as its original does. The type's alignment is not
/// known, so it is the greatest that the addresses allow.
fn alignment(host: HostRange, base: HostAddr) -> usize {
    let natural = |addr: HostAddr| 1usize << addr.0.trailing_zeros();
    let whole = if host.begin.since(base) < PAGE {
        natural(base)
    } else {
        // Far into an array, only what starts inside the section has an alignment to keep.
        let best_inside = 1 << ((host.begin.0 - 1) ^ (host.end.0 - 1)).ilog2();
        natural(base).min(best_inside.max(2 * POINTER))
    };
    // Only a type can ask for more than a page, and its size is then at least that.
    natural(host.begin).max(whole).min(PAGE.max(1 << host.size().ilog2()))
}

/// The alignment that any device memory of this size gets, for the sake of speed.
#[inline]
pub(super) fn preferred_alignment(size: usize) -> usize {
    if size >= 1024 { 256 } else { 2 * POINTER }
}

/// A block that is being laid out: for the touches from `first` on that have no memory.
#[derive(Default)]
struct OpenPack {
    first: usize,
    users: u32,
    size: usize,
    align: usize,
}

impl<P: Platform> Step<'_, '_, '_, P> {
    /// Allocates for each new record. Small ones share a block, which saves allocations and
    /// lets a device move them all with one copy.
    #[inline(always)]
    pub(super) fn place(&mut self) -> Result<(), Error> {
        let limit = self.pack_limit();
        let mut pack = OpenPack::default();
        for index in 0..self.construct.touches.len() {
            let touch = self.construct.touches[index];
            if !touch.has(Effects::FRESH) {
                continue;
            }
            let record = &mut self.table[touch.id];
            let kept = alignment(touch.host, record.mapping.base).min(self.engine.config.alignment);
            record.align_log2 = kept.ilog2() as u8;
            let padding = record.padding();
            let size = padding + touch.host.size();
            let align = kept.max(preferred_alignment(size));
            if size > limit || align > PAGE {
                let block = self.allocate(touch.id, size, align)?;
                self.settle(index, block.addr.offset(padding), Backing::Block(block.ticket));
                continue;
            }
            if pack.size + align + size > SLAB_BYTES {
                self.close(core::mem::take(&mut pack))?;
            }
            let start = (pack.size + align - 1) & !(align - 1);
            self.construct.touches[index].device = DeviceAddr(start + padding);
            let first = if pack.users == 0 { index } else { pack.first };
            pack = OpenPack {
                first,
                users: pack.users + 1,
                size: start + size,
                align: align.max(pack.align),
            };
        }
        if pack.users > 0 { self.close(pack) } else { Ok(()) }
    }

    #[inline(always)]
    fn pack_limit(&self) -> usize {
        let config = &self.engine.config;
        let mut fresh = self.construct.touches.iter().filter(|touch| touch.has(Effects::FRESH));
        match self.construct.directive {
            _ if fresh.nth(1).is_none() || config.pool.largest < SLAB_BYTES => 0,
            Directive::Target => PACKED_IN_TARGET,
            _ if config.remote => PACKED_IN_DATA,
            _ => 0,
        }
    }

    fn close(&mut self, OpenPack { first, users, size, align }: OpenPack) -> Result<(), Error> {
        let id = self.construct.touches[first].id;
        let block = self.allocate(id, size, align)?;
        let pack = self.table.shard_mut(id.shard()).packs.insert(Pack { block, users });
        let index = pack.inspect_err(|_| self.free(id.shard(), block))?;
        let (mut next, mut left) = (first, users);
        while left > 0 {
            let touch = self.construct.touches[next];
            let record = &mut self.table[touch.id];
            if record.backing == Backing::Pending {
                record.shards |= ShardSet::single(id.shard());
                let backing = Backing::Pack { shard: id.shard() as u8, index };
                self.settle(next, block.addr.offset(touch.device.0), backing);
                left -= 1;
            }
            next += 1;
        }
        Ok(())
    }

    /// Allocates from the shard of a record, which takes the blame for a failure.
    #[inline(always)]
    fn allocate(&mut self, id: RecordId, size: usize, align: usize) -> Result<Block, Error> {
        let source = Source(self.engine, self.table.token);
        let block = self.table.shard_mut(id.shard()).slabs.allocate(size, align, &source);
        let block = block.map_err(|cause| {
            let mapping = &self.table[id].mapping;
            cause.about(mapping.name, mapping.host)
        })?;
        if self.engine.config.remote {
            // The list only helps the device to gather, so it need not be complete.
            let _ = self.construct.work.fresh.add(block.addr.range(size));
        }
        Ok(block)
    }

    #[inline(always)]
    fn settle(&mut self, index: usize, device: DeviceAddr, backing: Backing) {
        let touch = &mut self.construct.touches[index];
        let record = &mut self.table[touch.id];
        (touch.device, record.mapping.device, record.backing) = (device, device, backing);
    }

    /// Frees a record that is neither listed nor pinned. Its shards are locked.
    #[inline(always)]
    pub(super) fn destroy(&mut self, id: RecordId) {
        let record = &self.table[id];
        match record.backing {
            Backing::Block(ticket) => {
                let size = record.padding() + record.mapping.host.size();
                self.free(id.shard(), Block { addr: record.allocation(), size, ticket });
            }
            Backing::Pack { shard, index } => self.leave_pack(shard.into(), index),
            Backing::Pending | Backing::Global | Backing::Associated => {}
        }
        self.table.shard_mut(id.shard()).records.remove(id.index());
    }

    #[inline(always)]
    fn leave_pack(&mut self, shard: usize, index: u32) {
        let packs = &mut self.table.shard_mut(shard).packs;
        packs[index].users -= 1;
        if let Pack { block, users: 0 } = packs[index] {
            packs.remove(index);
            self.free(shard, block);
        }
    }

    #[inline]
    fn free(&mut self, shard: usize, block: Block) {
        let source = Source(self.engine, self.table.token);
        self.table.shard_mut(shard).slabs.free(block, &source);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(base: usize, offset: usize, size: usize) -> usize {
        alignment(HostAddr(base + offset).range(size), HostAddr(base))
    }

    #[test]
    fn an_object_keeps_what_its_address_allows() {
        assert_eq!(
            [of(0x10040, 0, 1), of(0x10000, 0, 1), of(0x10000, 0, 0x4000)],
            [64, PAGE, 0x4000]
        );
    }

    #[test]
    fn members_keep_their_place_in_the_structure() {
        assert_eq!(of(0x10100, 4, 8), 256);
        assert_eq!(of(0x10000, 0x1ffc, 8), PAGE);
    }

    #[test]
    fn an_element_far_into_an_aligned_array_needs_little_padding() {
        assert_eq!(of(0x10000, 0x5004, 4), 16);
    }
}
