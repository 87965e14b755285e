//! Giving new mappings their device memory.

use super::Stop;
use crate::construct::{Effects, POINTER, Stage};
use crate::pool::{Lifetime, PAGE, Pool, SLAB_BYTES};
use crate::storage::{Buffer, Storage};
use crate::table::{Backing, Table};
use crate::{Construct, DeviceAddr, Directive, HostAddr, HostRange};

/// The largest item of a `target` that shares a block. They all end together.
const PACKED_IN_TARGET: usize = 64 << 10;
/// The largest item of a data construct that shares a block. Any one of them may keep it alive.
const PACKED_IN_DATA: usize = 2 << 10;
/// A pack beyond this size may have no room for one more item.
const FULL_PACK: usize = SLAB_BYTES - PACKED_IN_TARGET - PAGE;

/// A copy lies as far from a multiple of this as its original does. The type's alignment is not
/// known, so it is the greatest that the addresses allow.
#[inline]
fn alignment(host: HostRange, base: HostAddr) -> usize {
    let lowest_bit = |bits: usize| bits & bits.wrapping_neg();
    let mut of_whole = lowest_bit(base.0);
    if host.begin.since(base) >= PAGE {
        // Far into an array, only what starts inside the section has an alignment to keep. The
        // highest bit that changes across the section is that of its best-aligned address.
        let changing_bits = (host.begin.0 - 1) ^ (host.end.0 - 1);
        of_whole = of_whole.min(1 << (changing_bits | (2 * POINTER)).ilog2());
    }
    match lowest_bit(host.begin.0).max(of_whole) {
        // Only a type can ask for more than a page, and its size is then at least that.
        alignment if alignment > PAGE => alignment.min(1 << (host.size() | PAGE).ilog2()),
        alignment => alignment,
    }
}

/// The alignment that any device memory of this size gets, for the sake of speed.
#[inline]
pub(crate) fn preferred_alignment(size: usize) -> usize {
    if size >= 1024 { 256 } else { 2 * POINTER }
}

/// How far placing has come. The pack is the block that it is laying out for small items.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Placing {
    /// The next item.
    next: usize,
    /// The pack is for the items from this one on that have no memory.
    pack_start: usize,
    pack_users: u32,
    pack_size: usize,
    pack_align: usize,
    /// The item for which the pool fell short.
    pub blamed: u32,
    /// The bytes before that item's copy in its block.
    pub padding: usize,
}

impl Placing {
    /// Makes room in the pack, and returns the offset.
    #[inline]
    fn pack(&mut self, size: usize, align: usize) -> usize {
        let offset = (self.pack_size + align - 1) & !(align - 1);
        (self.pack_size, self.pack_align) = (offset + size, self.pack_align.max(align));
        self.pack_users += 1;
        offset
    }
}

impl<S: Storage> Table<S> {
    /// Allocates for each new mapping that has no memory. Small ones share a block, which saves
    /// allocations and lets a device move them all with one copy.
    #[inline]
    pub(super) fn place(&mut self, c: &mut Construct<S>, directive: Directive) -> Result<(), Stop> {
        if c.progress.unplaced == 0 {
            Ok(())
        } else {
            self.place_from(Placing::default(), c, directive)
        }
    }

    /// Goes on where the pool fell short.
    #[cold]
    pub(super) fn resume_placing(&mut self, c: &mut Construct<S>) -> Result<(), Stop> {
        (c.progress.stage, c.progress.recovered) = (Stage::Idle, false);
        self.place_from(c.placing, c, c.directive)
    }

    #[cfg_attr(feature = "inline", inline(always))]
    fn place_from(
        &mut self,
        mut at: Placing,
        c: &mut Construct<S>,
        directive: Directive,
    ) -> Result<(), Stop> {
        let life = if directive == Directive::Target { Lifetime::Kernel } else { Lifetime::Open };
        loop {
            self.fill_pack(&mut at, life, c)?;
            if Pool::<S>::EXISTS && at.pack_users > 0 {
                self.close_pack(at, life, c)?;
            }
            if at.next == c.items.len() {
                return Ok(());
            }
            at = Placing { next: at.next, pack_start: at.next, ..Placing::default() };
        }
    }

    /// The largest item that may share a block.
    #[inline]
    fn pack_limit(&self, life: Lifetime, unplaced: u32) -> usize {
        match life {
            _ if unplaced < 2 || !self.pool.may_pack(life) => 0,
            Lifetime::Kernel => PACKED_IN_TARGET,
            Lifetime::Open if self.config.remote => PACKED_IN_DATA,
            Lifetime::Open => 0,
        }
    }

    /// Goes through the items until the pack is full. Large ones get their own blocks on the way.
    #[cfg_attr(feature = "inline", inline(always))]
    fn fill_pack(
        &mut self,
        at: &mut Placing,
        life: Lifetime,
        c: &mut Construct<S>,
    ) -> Result<(), Stop> {
        let (limit, mappings) = (self.pack_limit(life, c.progress.unplaced), self.mappings.slots());
        while let Some(item) = c.items.get(at.next).filter(|_| at.pack_size <= FULL_PACK) {
            if item.does(Effects::CREATES)
                && let mapping = &mut mappings[item.mapping.index()]
                && matches!(mapping.backing, Backing::Pending(_))
            {
                let kept = alignment(item.host, item.base).min(self.config.alignment);
                let padding = item.host.begin.0 & (kept - 1);
                let size = padding + item.host.size();
                let align = kept.max(preferred_alignment(size));
                mapping.align_log2 = kept.trailing_zeros() as u8;
                if Pool::<S>::EXISTS && size <= limit && align <= PAGE {
                    mapping.device = DeviceAddr(at.pack(size, align) + padding);
                } else {
                    let block = self.pool.allocate(size, align, life, &mut c.delivery).map_err(
                        |shortage| {
                            c.placing = Placing { blamed: at.next as u32, padding, ..*at };
                            Stop::Short(shortage)
                        },
                    )?;
                    (mapping.device, mapping.backing) =
                        (block.addr.offset(padding), Backing::Block(block.ticket));
                    if self.config.remote {
                        // The list only helps the device to gather, so it need not be complete.
                        _ = c.work.fresh.add(block.addr.range(size));
                    }
                }
            }
            at.next += 1;
        }
        Ok(())
    }

    #[inline(never)]
    fn close_pack(
        &mut self,
        at: Placing,
        life: Lifetime,
        c: &mut Construct<S>,
    ) -> Result<(), Stop> {
        let items = &c.items[at.pack_start..at.next];
        let allocated = self.pool.allocate_pack(
            (at.pack_size, at.pack_align),
            at.pack_users,
            life,
            &mut c.delivery,
        );
        let (pack, addr) = allocated.map_err(|shortage| {
            let first = items.iter().position(|item| item.does(Effects::CREATES)).unwrap_or(0);
            c.placing = Placing { blamed: (at.pack_start + first) as u32, padding: 0, ..at };
            Stop::Short(shortage)
        })?;
        let mappings = self.mappings.slots();
        for item in items.iter().filter(|item| item.does(Effects::CREATES)) {
            let mapping = &mut mappings[item.mapping.index()];
            if matches!(mapping.backing, Backing::Pending(_)) {
                (mapping.device, mapping.backing) =
                    (addr.offset(mapping.device.0), Backing::Pack(pack));
            }
        }
        if self.config.remote {
            _ = c.work.fresh.add(addr.range(at.pack_size));
        }
        Ok(())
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
