//! Device memory that is kept for reuse.
//!
//! Small blocks are slots in [`Slabs`], which each shard has for itself. Slabs and large blocks
//! come from the device's one [`Reserve`]. All bookkeeping is on the host.

mod reserve;
mod slabs;

use core::alloc::Layout;

pub(crate) use reserve::Reserve;
pub(crate) use slabs::Slabs;

use crate::storage::{Capacity, Storage};
use crate::{Cause, Device, DeviceAddr, DeviceError};

/// The unit of large blocks, and the greatest alignment that a slab serves.
pub(crate) const PAGE: usize = 4096;
/// The largest slab, and so the largest small block.
pub(crate) const SLAB_BYTES: usize = 256 << 10;

/// What the pool may keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolLimits {
    /// The largest request that goes through the pool. Zero turns it off.
    pub largest: usize,
    /// The most bytes in idle large blocks. Each shard keeps one idle slab of each size besides.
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
    Slot { slab: u32, rank: u8 },
    Pages { pages: u32, align_log2: u8 },
    Direct { align_log2: u8 },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub addr: DeviceAddr,
    /// The size that was asked for.
    pub size: usize,
    pub ticket: Ticket,
}

/// A device, and the way to its reserve.
pub(crate) trait Supply<S: Storage> {
    fn device(&self) -> &impl Device;

    fn limits(&self) -> PoolLimits;

    fn with_reserve<R>(&self, work: impl FnOnce(&mut Reserve<S>) -> R) -> R;

    /// Gets a block of at least the size of `layout`, and returns its real layout.
    fn take(&self, layout: Layout, life: Lifetime) -> Result<(DeviceAddr, Layout), DeviceError> {
        let slack = if life == Lifetime::Kernel { self.limits().waste() } else { 0 };
        self.with_reserve(|reserve| reserve.take(layout, slack, self.device()))
    }

    fn give(&self, addr: DeviceAddr, layout: Layout) {
        self.with_reserve(|reserve| reserve.give(addr, layout, self.limits().idle, self.device()));
    }
}

fn layout(size: usize, align: usize) -> Result<Layout, DeviceError> {
    Layout::from_size_align(size, align).map_err(|_| DeviceError::OutOfMemory)
}

impl<S: Storage> Slabs<S> {
    /// Allocates `size` bytes, more than zero, at a multiple of `align`.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn allocate(
        &mut self,
        size: usize,
        align: usize,
        life: Lifetime,
        supply: &impl Supply<S>,
    ) -> Result<Block, Cause> {
        let small = size <= supply.limits().largest.min(SLAB_BYTES) && align <= PAGE;
        let (addr, ticket) = if small && !S::Pool::NONE {
            self.take_slot(size, align, supply)?
        } else {
            allocate_large(size, align, life, supply)?
        };
        Ok(Block { addr, size, ticket })
    }

    #[cfg_attr(feature = "inline", inline(always))]
    pub fn free(&mut self, Block { addr, size, ticket }: Block, supply: &impl Supply<S>) {
        let valid = |size, align_log2: u8| layout(size, 1 << align_log2).expect("it was allocated");
        match ticket {
            Ticket::Slot { .. } | Ticket::Pages { .. } if S::Pool::NONE => {}
            Ticket::Slot { slab, rank } => self.give_slot(slab, rank, supply),
            Ticket::Pages { pages, align_log2 } => {
                supply.give(addr, valid(pages as usize * PAGE, align_log2));
            }
            Ticket::Direct { align_log2 } => supply.device().free(addr, valid(size, align_log2)),
        }
    }
}

fn allocate_large<S: Storage>(
    size: usize,
    align: usize,
    life: Lifetime,
    supply: &impl Supply<S>,
) -> Result<(DeviceAddr, Ticket), DeviceError> {
    let PoolLimits { largest, idle } = supply.limits();
    if S::Pool::NONE || size > largest.min(idle) {
        let addr = supply.device().allocate(layout(size, align)?)?;
        return Ok((addr, Ticket::Direct { align_log2: align.ilog2() as u8 }));
    }
    take_pages(size, align, life, supply)
}

fn take_pages<S: Storage>(
    size: usize,
    align: usize,
    life: Lifetime,
    supply: &impl Supply<S>,
) -> Result<(DeviceAddr, Ticket), DeviceError> {
    let (addr, real) = supply.take(layout(size.next_multiple_of(PAGE), align.max(PAGE))?, life)?;
    let (pages, align_log2) = ((real.size() / PAGE) as u32, real.align().ilog2() as u8);
    Ok((addr, Ticket::Pages { pages, align_log2 }))
}
