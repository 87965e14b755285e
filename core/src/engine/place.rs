//! Giving new records their device memory, and taking it back.

use core::ops::Range;

use super::{Engine, Platform, Source, Step, Stop};
use crate::plan::{Effects, POINTER};
use crate::pool::{Block, Lifetime, PAGE, SLAB_BYTES, Supply};
use crate::storage::Buffer;
use crate::table::{Backing, Pack, PackId, RecordId, ShardSet};
use crate::{Device, DeviceAddr, Directive, HostAddr, HostRange};

/// The largest item of a `target` that shares a block. They all end together.
const PACKED_IN_TARGET: usize = 64 << 10;
/// The largest item of a data construct that shares a block. Any one of them may keep it alive.
const PACKED_IN_DATA: usize = 2 << 10;

/// A copy lies as far from a multiple of this as its original does. The type's alignment is not
/// known, so it is the greatest that the addresses allow.
#[cfg_attr(feature = "inline", inline(always))]
fn alignment(host: HostRange, base: HostAddr) -> usize {
    let natural = |addr: HostAddr| addr.0 & addr.0.wrapping_neg();
    let mut whole = natural(base);
    if host.begin.since(base) >= PAGE {
        // Far into an array, only what starts inside the section has an alignment to keep.
        whole = whole.min(1 << (((host.begin.0 - 1) ^ (host.end.0 - 1)) | (2 * POINTER)).ilog2());
    }
    match natural(host.begin).max(whole) {
        // Only a type can ask for more than a page, and its size is then at least that.
        alignment if alignment > PAGE => alignment.min(1 << (host.size() | PAGE).ilog2()),
        alignment => alignment,
    }
}

/// The alignment that any device memory of this size gets, for the sake of speed.
#[inline]
pub(super) fn preferred_alignment(size: usize) -> usize {
    if size >= 1024 { 256 } else { 2 * POINTER }
}

/// The memory that a copy needs.
pub(super) struct Fit {
    /// With the padding.
    pub size: usize,
    pub align: usize,
    pub padding: usize,
    /// The original's alignment, as a power of two.
    pub kept_log2: u8,
}

impl Fit {
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn of(host: HostRange, base: HostAddr, greatest: usize) -> Self {
        let kept = alignment(host, base).min(greatest);
        let padding = host.begin.0 & (kept - 1);
        let size = padding + host.size();
        let align = kept.max(preferred_alignment(size));
        Self { size, align, padding, kept_log2: kept.trailing_zeros() as u8 }
    }
}

/// A block that is being laid out.
#[derive(Default)]
struct OpenPack {
    /// It is for those of these touches that have no memory.
    touches: Range<usize>,
    users: u32,
    size: usize,
    align: usize,
}

impl OpenPack {
    /// Makes room for a touch, and returns its offset.
    #[cfg_attr(feature = "inline", inline(always))]
    fn add(&mut self, touch: usize, size: usize, align: usize) -> usize {
        let start = (self.size + align - 1) & !(align - 1);
        self.touches = if self.users == 0 { touch } else { self.touches.start }..touch + 1;
        (self.users, self.size, self.align) = (self.users + 1, start + size, self.align.max(align));
        start
    }
}

impl<P: Platform> Step<'_, '_, '_, P> {
    /// Allocates for each new record. Small ones share a block, which saves allocations and
    /// lets a device move them all with one copy.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn place(&mut self) -> Result<(), Stop> {
        let (mut limit, greatest) = (self.pack_limit(), self.engine.config.alignment);
        let (mut pack, mut index) = (OpenPack::default(), 0);
        while let Some(touch) = self.construct.touches.get_mut(index) {
            if touch.has(Effects::FRESH) {
                let (id, record) = (touch.id, &mut self.table[touch.id]);
                let Fit { size, align, padding, kept_log2 } =
                    Fit::of(touch.host, record.base, greatest);
                record.align_log2 = kept_log2;
                if !Engine::<P>::POOLS || size > limit || align > PAGE {
                    let block = self.allocate(id, size, align)?;
                    if padding > 0 && self.engine.config.pool.largest == 0 {
                        self.engine.device().mark_padding(block.addr.range(padding));
                    }
                    self.settle(index, block.addr.offset(padding), Backing::Block(block.ticket));
                } else {
                    touch.device = DeviceAddr(pack.add(index, size, align) + padding);
                    if pack.size > SLAB_BYTES - PACKED_IN_TARGET - PAGE {
                        self.close(core::mem::take(&mut pack))?;
                        limit = self.pack_limit();
                    }
                }
            }
            index += 1;
        }
        if pack.users > 0 { self.close(pack) } else { Ok(()) }
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn pack_limit(&self) -> usize {
        let config = &self.engine.config;
        match self.construct.directive {
            _ if self.construct.progress.fresh < 2 || config.pool.largest < SLAB_BYTES => 0,
            Directive::Target => PACKED_IN_TARGET,
            _ if config.remote && self.may_pack_data() => PACKED_IN_DATA,
            _ => 0,
        }
    }

    /// One item that stays mapped keeps its whole pack, so all packs of data constructs together
    /// count as waste.
    #[inline(never)]
    fn may_pack_data(&self) -> bool {
        let source = Source(self.engine, self.table.token);
        source.with_reserve(|reserve| reserve.packed_bytes) < source.limits().waste()
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn lifetime(&self) -> Lifetime {
        if self.construct.is_target() { Lifetime::Kernel } else { Lifetime::Open }
    }

    #[inline(never)]
    fn close(&mut self, OpenPack { touches, users, size, align }: OpenPack) -> Result<(), Stop> {
        let id = self.construct.touches[touches.start].id;
        let (block, shard) = (self.allocate(id, size, align)?, id.shard());
        let pack = Pack { block, users, life: self.lifetime() };
        if pack.life == Lifetime::Open {
            let source = Source(self.engine, self.table.token);
            source.with_reserve(|reserve| reserve.packed_bytes += size);
        }
        let index = self.table.shard(shard).packs.insert(pack);
        let index = index.inspect_err(|_| self.free_pack(shard, pack))?;
        for touch in &mut self.construct.touches[touches] {
            let record = &mut self.table[touch.id];
            if matches!(record.backing, Backing::Pending) {
                touch.device = block.addr.offset(touch.device.0);
                record.device = touch.device;
                record.backing = Backing::Pack(PackId::new(shard, index));
                record.shards |= ShardSet::single(shard);
            }
        }
        Ok(())
    }

    /// Allocates from the shard of a record, which takes the blame for a failure.
    #[cfg_attr(feature = "inline", inline(always))]
    fn allocate(&mut self, id: RecordId, size: usize, align: usize) -> Result<Block, Stop> {
        let (source, life) = (Source(self.engine, self.table.token), self.lifetime());
        let block = self.table.shard(id.shard()).slabs.allocate(size, align, life, &source);
        let block = block
            .map_err(|cause| self.fail(cause.about(self.table[id].name, self.table[id].host)))?;
        if self.engine.config.remote {
            // The list only helps the device to gather, so it need not be complete.
            let _ = self.construct.work.fresh.add(block.addr.range(size));
        }
        Ok(block)
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn settle(&mut self, index: usize, device: DeviceAddr, backing: Backing) {
        let touch = &mut self.construct.touches[index];
        let record = &mut self.table[touch.id];
        (touch.device, record.device, record.backing) = (device, device, backing);
    }

    /// Frees a record that is neither listed nor pinned. Its shards are locked.
    #[cfg_attr(feature = "inline", inline(always))]
    pub(super) fn destroy(&mut self, id: RecordId) {
        let source = Source(self.engine, self.table.token);
        let shard = self.table.shard(id.shard());
        shard.records.remove(id.index());
        let record = &shard.records[id.index()];
        if let (true, Backing::Pack(pack)) = (Engine::<P>::POOLS, record.backing) {
            self.leave_pack(pack.shard(), pack.index());
        } else if let Some(block) = record.block() {
            shard.slabs.free(block, &source);
        }
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn leave_pack(&mut self, shard: usize, index: u32) {
        let packs = &mut self.table.shard(shard).packs;
        packs[index].users -= 1;
        if let pack @ Pack { users: 0, .. } = packs[index] {
            packs.remove(index);
            self.free_pack(shard, pack);
        }
    }

    #[inline(never)]
    fn free_pack(&mut self, shard: usize, Pack { block, life, .. }: Pack) {
        let source = Source(self.engine, self.table.token);
        if life == Lifetime::Open {
            source.with_reserve(|reserve| reserve.packed_bytes -= block.size);
        }
        self.table.shard(shard).slabs.free(block, &source);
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
