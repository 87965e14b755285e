//! Memory from the driver, and the record of where each allocation begins and ends.

use std::alloc::Layout;

use lighter_core::device::retry_out_of_memory;
use lighter_core::{DeviceAddr, DeviceError, DeviceRange, HostAddr, HostRange};
use lighter_device_api::{HostKind, SpecialMemory};

use crate::device::Gpu;
use crate::library::tolerate;
use crate::{ALIGNMENT, Driver, Memory, Result};

/// The largest allocation that is padded for its alignment at once. A driver rounds a larger one up
/// to as much as 2 MiB, so padding could double it, and it is well aligned as a rule.
const PADDED_BYTES: usize = 256 << 10;

/// An allocation, which dropping frees.
pub struct Block<D: Driver> {
    driver: &'static D,
    memory: Memory,
    pub addr: usize,
    pub size: usize,
}

impl<D: Driver> Block<D> {
    pub fn new(driver: &'static D, memory: Memory, size: usize) -> Result<Self> {
        let addr = driver.allocate(memory, size)?;
        trace!(Alloc, 2, "Allocated {size} bytes of {memory:?} memory at {addr:#x}");
        Ok(Self { driver, memory, addr, size })
    }
}

impl<D: Driver> Drop for Block<D> {
    fn drop(&mut self) {
        let Self { driver, memory, addr, size } = *self;
        trace!(Alloc, 2, "Freeing {size} bytes of {memory:?} memory at {addr:#x}");
        tolerate(D::COMPONENT, driver.enter());
        tolerate(D::COMPONENT, driver.free(memory, addr));
    }
}

/// Host memory that the device reaches.
pub enum Visible<D: Driver> {
    Allocated(Block<D>),
    /// The program's own, with its address on the device and a count of pins.
    Pinned(usize, usize),
}

impl<D: Driver> Gpu<D> {
    /// Memory that the engine has not asked for, and so will not make room for.
    pub(crate) fn own_block(self, memory: Memory, size: usize) -> Result<Block<D>> {
        self.with_room(|| Block::new(self.driver(), memory, size))
    }

    /// Makes a call again if it runs out of memory, after the pools have given back theirs.
    pub(crate) fn with_room<T>(self, call: impl FnMut() -> Result<T>) -> Result<T> {
        retry_out_of_memory(call, || {
            self.state().out_of_memory.get().ok_or(DeviceError::OutOfMemory)?();
            self.driver().enter()
        })
    }

    pub(crate) fn allocate_device(self, layout: Layout) -> Result<DeviceAddr> {
        self.driver().enter()?;
        let exact = (layout.size() > PADDED_BYTES).then(|| self.device_block(layout.size()));
        let is_aligned = |block: &Block<D>| block.addr.is_multiple_of(layout.align());
        let block = match exact.transpose()?.filter(is_aligned) {
            Some(block) => block,
            None => self.device_block(layout.size() + layout.align().saturating_sub(ALIGNMENT))?,
        };
        let addr = block.addr.next_multiple_of(layout.align());
        self.state().allocations.write().insert(addr..addr + layout.size(), Some(block));
        Ok(DeviceAddr(addr))
    }

    fn device_block(self, size: usize) -> Result<Block<D>> {
        let free_idle_streams =
            || self.state().contexts.clear().then_some(()).ok_or(DeviceError::OutOfMemory);
        retry_out_of_memory(|| Block::new(self.driver(), Memory::Device, size), free_idle_streams)
    }

    /// The allocation or global that holds `addr`, if it is ours.
    pub(crate) fn allocation(self, addr: DeviceAddr) -> Option<DeviceRange> {
        let (range, _) = self.state().allocations.read().at(addr.0)?;
        Some(DeviceAddr(range.start).range(range.len()))
    }

    /// Where the device's copy engines find `range`, if all of it is pinned.
    pub(crate) fn pinned(self, range: HostRange) -> Option<usize> {
        match self.state().visible.read().at(range.begin.0)? {
            (all, _) if range.end.0 > all.end => None,
            (all, Visible::Pinned(addr, _)) => Some(addr + (range.begin.0 - all.start)),
            (_, Visible::Allocated(block)) => {
                (block.memory == Memory::Pinned).then_some(range.begin.0)
            }
        }
    }
}

impl<D: Driver> SpecialMemory for Gpu<D> {
    fn allocate_host(&self, kind: HostKind, size: usize) -> Result<HostAddr> {
        let memory = match kind {
            HostKind::Pinned => Memory::Pinned,
            HostKind::Managed => Memory::Managed,
        };
        self.driver().enter()?;
        let block = self.own_block(memory, size)?;
        let addr = block.addr;
        self.state().visible.write().insert(addr..addr + size, Visible::Allocated(block));
        Ok(HostAddr(addr))
    }

    fn free_host(&self, HostAddr(addr): HostAddr) -> bool {
        let mut visible = self.state().visible.write();
        let allocated = matches!(visible.at(addr), Some((_, Visible::Allocated(_))));
        let block = allocated.then(|| visible.remove(addr)).flatten();
        drop(visible);
        block.is_some()
    }

    fn pin(&self, range: HostRange) -> Result<DeviceAddr> {
        let (begin, end) = (range.begin.0, range.end.0);
        let mut visible = self.state().visible.write();
        let Some((all, _)) = visible.overlapping(&(begin..end)).next() else {
            self.driver().enter()?;
            let addr = self.driver().pin(range)?;
            visible.insert(begin..end, Visible::Pinned(addr, 1));
            return Ok(DeviceAddr(addr));
        };
        match visible.at_mut(begin).filter(|_| all.start <= begin && end <= all.end) {
            None => Err(DeviceError::Unsupported("part of this memory is pinned already")),
            Some(Visible::Allocated(_)) => Ok(DeviceAddr(begin)),
            Some(Visible::Pinned(addr, pins)) => {
                *pins += 1;
                Ok(DeviceAddr(*addr + (begin - all.start)))
            }
        }
    }

    fn reaches(&self, range: HostRange) -> bool {
        let (begin, end) = (range.begin.0, range.end.0);
        match self.state().visible.read().at(begin) {
            Some((all, Visible::Pinned(addr, _))) if *addr != all.start => false,
            Some((all, _)) => end <= all.end,
            None => self.allocation(DeviceAddr(begin)).is_some_and(|all| end <= all.end.0),
        }
    }

    fn unpin(&self, HostAddr(addr): HostAddr) -> bool {
        let mut visible = self.state().visible.write();
        let Some(begin) = visible.at(addr).map(|(all, _)| all.start) else { return false };
        match visible.at_mut(addr) {
            Some(Visible::Allocated(_)) => {}
            Some(Visible::Pinned(_, pins @ 2..)) => *pins -= 1,
            _ => {
                visible.remove(begin);
                tolerate(D::COMPONENT, self.driver().enter());
                tolerate(D::COMPONENT, self.driver().unpin(begin));
            }
        }
        true
    }
}
