//! The device memory that the program allocates for itself.

use super::{Engine, Platform};
use crate::pool::{Allocation, Block, Delivery, Lifetime, Shortage, Ticket};
use crate::rules::preferred_alignment;
use crate::storage::Storage;
use crate::table::{Span, Table};
use crate::{Cause, Device, DeviceAddr, DeviceRange, Error};

fn range(span: Span<Ticket>) -> DeviceRange {
    DeviceAddr(span.begin).range(span.end - span.begin)
}

impl<S: Storage> Table<S> {
    #[cfg_attr(feature = "inline", inline(always))]
    fn allocate(&mut self, size: usize, delivery: &mut Delivery) -> Result<DeviceAddr, Shortage> {
        let block =
            self.pool.allocate(size, preferred_alignment(size), Lifetime::Open, delivery)?;
        let span = Span { begin: block.addr.0, end: block.addr.0 + size, value: block.ticket };
        self.allocations.insert(span).inspect_err(|_| {
            // A block that the pool does not keep is the delivery, which then is freed.
            *delivery = self.pool.free(block).or(*delivery);
        })?;
        Ok(block.addr)
    }

    /// Returns the block's allocation if the device must free it, and whether there is more to free.
    #[cfg_attr(feature = "inline", inline(always))]
    fn free(&mut self, addr: DeviceAddr) -> Option<(Option<Allocation>, bool)> {
        let span = self.allocations.take(addr.0)?;
        let direct =
            self.pool.free(Block { addr, size: span.end - span.begin, ticket: span.value });
        Some((direct, self.pool.keeps_too_much()))
    }
}

impl<P: Platform> Engine<P> {
    /// Allocates `size` bytes, more than zero, for the program.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn allocate(&self, size: usize) -> Result<DeviceAddr, Error> {
        self.locked(
            #[cfg_attr(feature = "inline", inline(always))]
            |table| table.allocate(size, &mut None),
        )
        .or_else(|shortage| self.allocate_from_device(size, shortage))
    }

    #[cold]
    fn allocate_from_device(
        &self,
        size: usize,
        mut shortage: Shortage,
    ) -> Result<DeviceAddr, Error> {
        while let Shortage::Memory(layout) = shortage {
            match self
                .deliver(layout, |delivery| self.locked(|table| table.allocate(size, delivery)))?
            {
                Ok(addr) => return Ok(addr),
                Err(again) => shortage = again,
            }
        }
        self.free_surplus();
        Err(shortage.into())
    }

    /// Frees what [`allocate`](Self::allocate) returned, and refuses any other address.
    #[cfg_attr(feature = "inline", inline(always))]
    pub fn free(&self, addr: DeviceAddr) -> Result<(), Error> {
        let (direct, has_surplus) = self
            .locked(
                #[cfg_attr(feature = "inline", inline(always))]
                |table| table.free(addr),
            )
            .ok_or(Cause::NotAllocated)?;
        if let Some(Allocation { addr, layout }) = direct {
            self.device.free(addr, layout);
        } else if has_surplus {
            self.free_surplus();
        }
        Ok(())
    }

    /// The block that the program has allocated around `addr`.
    #[inline]
    pub fn allocation_at(&self, addr: DeviceAddr) -> Option<DeviceRange> {
        self.locked(|table| table.allocations.at(addr.0)).map(range)
    }

    /// Calls `visit` with each block that the program has allocated and not freed. `visit` runs
    /// under the lock, so it must not use the engine.
    pub fn allocations(&self, visit: impl FnMut(DeviceRange)) {
        self.locked(|table| table.allocations.spans().map(range).for_each(visit));
    }
}
