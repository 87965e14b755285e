//! Device memory that is kept for reuse.
//!
//! Small blocks are slots in slabs. Slabs and large blocks come from the [`Reserve`]. All
//! bookkeeping is on the host, and the pool never calls the device: it says what it lacks, and is
//! asked again with that [`Allocation`] delivered.

mod reserve;
mod slabs;

use core::alloc::Layout;

use reserve::Reserve;
use slabs::{Class, Slab, Slot};

use crate::DeviceAddr;
use crate::storage::{Arena, Capacity, Full, List, Storage};

/// The unit of large blocks, and the greatest alignment that a slab serves.
pub(crate) const PAGE: usize = 4096;
/// The largest slab, and so the largest small block.
pub(crate) const SLAB_BYTES: usize = 256 << 10;

/// What the pool may keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolLimits {
    /// The largest request that goes through the pool. Zero turns it off.
    pub largest: usize,
    /// The most bytes in idle large blocks. One slab of each size is kept besides.
    pub idle: usize,
}

impl PoolLimits {
    /// Every request goes straight to the device.
    pub const OFF: Self = Self { largest: 0, idle: 0 };

    /// A bound on unused bytes inside blocks that are in use. Those cannot be given back when
    /// memory runs out, as idle blocks can.
    pub(crate) fn waste(self) -> usize {
        self.idle / 8
    }
}

/// How long a block will be in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lifetime {
    /// Until its `target` ends, so it may be larger than what was asked for.
    Kernel,
    /// For as long as the program likes.
    Open,
}

/// What the pool needs to know, besides the address and size, to take a block back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ticket {
    Slot { slab: u32, rank: u8, class: u8 },
    Pages { pages: u32, align_log2: u8 },
    Direct { align_log2: u8 },
}

/// Memory from the pool.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub addr: DeviceAddr,
    /// The size that was asked for.
    pub size: usize,
    pub ticket: Ticket,
}

impl Block {
    /// Its allocation, if it is one that the pool does not keep.
    #[inline]
    pub fn direct(self) -> Option<Allocation> {
        let Ticket::Direct { align_log2 } = self.ticket else { return None };
        Some(Allocation { addr: self.addr, layout: layout(self.size, 1 << align_log2).ok()? })
    }
}

/// Memory from the device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allocation {
    pub addr: DeviceAddr,
    pub layout: Layout,
}

/// What the device has allocated for a request that fell short, until the pool takes it.
pub(crate) type Delivery = Option<Allocation>;

/// Why the pool has no block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shortage {
    /// It needs this from the device.
    Memory(Layout),
    /// No device has so much.
    Impossible,
    Full,
}

impl From<Full> for Shortage {
    fn from(Full: Full) -> Self {
        Self::Full
    }
}

/// A block that the small items of one construct share.
struct Pack {
    block: Block,
    users: u32,
    life: Lifetime,
}

pub(crate) struct Pool<S: Storage> {
    limits: PoolLimits,
    classes: List<S::Pool, Class>,
    slabs: Arena<S::Pool, Slab>,
    reserve: Reserve<S>,
    packs: Arena<S::Pool, Pack>,
    /// The bytes in the packs of data constructs.
    open_pack_bytes: usize,
}

fn layout(size: usize, align: usize) -> Result<Layout, Shortage> {
    Layout::from_size_align(size, align).map_err(|_| Shortage::Impossible)
}

fn take_delivery(delivery: &mut Delivery, layout: Layout) -> Result<Allocation, Shortage> {
    delivery.take_if(|delivered| delivered.layout == layout).ok_or(Shortage::Memory(layout))
}

impl<S: Storage> Pool<S> {
    /// Whether the storage has room for a pool. If not, its code is left out.
    pub const EXISTS: bool = !S::Pool::NONE;

    pub fn new(limits: PoolLimits) -> Self {
        let (classes, slabs, packs) = Default::default();
        Self { limits, classes, slabs, reserve: Reserve::new(limits), packs, open_pack_bytes: 0 }
    }

    /// Allocates `size` bytes, more than zero, at a multiple of `align`.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn allocate(
        &mut self,
        size: usize,
        align: usize,
        life: Lifetime,
        delivery: &mut Delivery,
    ) -> Result<Block, Shortage> {
        if Self::EXISTS && size <= self.limits.largest.min(SLAB_BYTES) && align <= PAGE {
            return self.take_slot(size, align, delivery);
        }
        self.allocate_large(size, align, life, delivery)
    }

    #[inline(never)]
    fn allocate_large(
        &mut self,
        size: usize,
        align: usize,
        life: Lifetime,
        delivery: &mut Delivery,
    ) -> Result<Block, Shortage> {
        if Self::EXISTS && size <= self.limits.largest.min(self.limits.idle) {
            match self.reserve.take(size, align, life, delivery) {
                Err(Shortage::Full) => {}
                pooled => return pooled,
            }
        }
        let Allocation { addr, .. } = take_delivery(delivery, layout(size, align)?)?;
        Ok(Block { addr, size, ticket: Ticket::Direct { align_log2: align.ilog2() as u8 } })
    }

    /// Takes a block back. Returns its allocation if the device must free that.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn free(&mut self, block: Block) -> Option<Allocation> {
        match block.ticket {
            Ticket::Slot { slab, rank, class } if Self::EXISTS => {
                self.keep_spare(class, Slot { addr: block.addr, slab, rank })
            }
            Ticket::Pages { .. } if Self::EXISTS => self.reserve.give(block),
            _ => return block.direct(),
        }
        None
    }

    /// Whether items that live so long may share blocks. One item that stays mapped keeps its whole
    /// pack, so all packs of data constructs together count as waste.
    #[inline]
    pub fn may_pack(&self, life: Lifetime) -> bool {
        let within_limit = life == Lifetime::Kernel || self.open_pack_bytes < self.limits.waste();
        Self::EXISTS && self.limits.largest >= SLAB_BYTES && within_limit
    }

    /// Allocates a small block for so many `users`, and returns its index too.
    #[inline]
    pub fn allocate_pack(
        &mut self,
        (size, align): (usize, usize),
        users: u32,
        life: Lifetime,
        delivery: &mut Delivery,
    ) -> Result<(u32, DeviceAddr), Shortage> {
        let block = self.take_slot(size, align, delivery)?;
        let pack = self.packs.insert(Pack { block, users, life });
        let pack = pack.inspect_err(|_| self.give_block(block))?;
        self.open_pack_bytes += if life == Lifetime::Open { size } else { 0 };
        Ok((pack, block.addr))
    }

    #[inline]
    pub fn leave_pack(&mut self, index: u32) {
        let Some(pack) = self.packs.get_mut(index).filter(|_| Self::EXISTS) else { return };
        pack.users -= 1;
        if let Pack { users: 0, block, life } = *pack {
            self.open_pack_bytes -= if life == Lifetime::Open { block.size } else { 0 };
            self.packs.remove(index);
            self.free(block);
        }
    }

    #[inline]
    pub fn keeps_too_much(&self) -> bool {
        Self::EXISTS && self.reserve.keeps_too_much()
    }

    /// Takes an idle allocation, if too much is idle.
    pub fn take_excess(&mut self) -> Option<Allocation> {
        self.keeps_too_much().then(|| self.reserve.take_idle())?
    }

    /// Takes any idle allocation.
    pub fn take_idle(&mut self) -> Option<Allocation> {
        self.give_spares();
        self.reserve.take_idle()
    }
}
