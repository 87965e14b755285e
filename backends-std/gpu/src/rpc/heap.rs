//! The device memory that a kernel's `malloc` asks the host for.

use std::collections::HashMap;

use lighter_os::settings;
use range_alloc::RangeAllocator;

use super::client::Version;
use super::fatal;
use crate::device::Gpu;
use crate::memory::Block;
use crate::{Driver, Memory, Result};

/// From LLVM 21 on, the device asks for multiples of this, and finds a block by masking an address.
const SLAB: usize = 2 << 20;
/// What `malloc` promises.
const MIN_ALIGNMENT: usize = 16;
/// As much as NVIDIA's driver gives to its own `malloc`.
const DEFAULT_ARENA_BYTES: usize = 8 << 20;
/// After LLVM 19 only `calloc` asks the host there. `malloc` has the driver's heap, for which the
/// setting is meant, and a second one of that size might not fit.
const MOST_ARENA_BYTES_AFTER_19: usize = 64 << 20;

/// Each map has the live allocations, by their address.
pub enum Heap<D: Driver> {
    /// Each allocation is one of the driver's.
    Direct(&'static D, HashMap<usize, Block<D>>),
    /// The driver might wait for the very kernel that asks, so all is allocated beforehand.
    Arena { _block: Block<D>, free: RangeAllocator<usize>, ends: HashMap<usize, usize> },
}

impl<D: Driver> Heap<D> {
    pub fn new(gpu: Gpu<D>, version: Version) -> Result<Self> {
        if D::ALLOCATES_BESIDE_KERNELS {
            return Ok(Self::Direct(gpu.driver(), HashMap::new()));
        }
        let wanted = settings::bytes("LIBOMPTARGET_HEAP_SIZE").unwrap_or(DEFAULT_ARENA_BYTES);
        let most = if version == Version::Llvm19 { usize::MAX } else { MOST_ARENA_BYTES_AFTER_19 };
        let size = wanted.clamp(1, most);
        let block = gpu.own_block(Memory::Device, size)?;
        let free = RangeAllocator::new(block.addr..block.addr + size);
        Ok(Self::Arena { _block: block, free, ends: HashMap::new() })
    }

    /// Zero if there is no room.
    pub fn allocate(&mut self, size: usize) -> usize {
        // No device has so much, and the allocator doubles the size in a check.
        let size = size.clamp(1, usize::MAX / 4);
        let alignment = if size.is_multiple_of(SLAB) { SLAB } else { MIN_ALIGNMENT };
        match self {
            Self::Direct(driver, blocks) => aligned(*driver, size, alignment).map_or(0, |block| {
                let addr = block.addr.next_multiple_of(alignment);
                blocks.insert(addr, block);
                addr
            }),
            Self::Arena { free, ends, .. } => {
                let size = size.next_multiple_of(MIN_ALIGNMENT);
                free.allocate_range_aligned(size, alignment).map_or(0, |range| {
                    ends.insert(range.start, range.end);
                    range.start
                })
            }
        }
    }

    pub fn free(&mut self, addr: usize) {
        let freed = match self {
            Self::Direct(_, blocks) => blocks.remove(&addr).map(drop),
            Self::Arena { free, ends, .. } => {
                ends.remove(&addr).map(|end| free.free_range(addr..end))
            }
        };
        if freed.is_none() && addr != 0 {
            fatal(format_args!(
                "a kernel frees {addr:#x}, which is no live allocation of its image"
            ));
        }
    }
}

/// A block that holds `size` aligned bytes. The pools are not trimmed for it, since their locks may
/// be held by threads that wait for the kernel.
fn aligned<D: Driver>(driver: &'static D, size: usize, alignment: usize) -> Result<Block<D>> {
    driver.enter()?;
    let exact = Block::new(driver, Memory::Device, size)?;
    if exact.addr.is_multiple_of(alignment) {
        return Ok(exact);
    }
    drop(exact);
    Block::new(driver, Memory::Device, size + alignment)
}
