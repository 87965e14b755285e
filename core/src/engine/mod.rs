//! Takes the table's lock for the [rules](crate::rules), and does what must not happen under it:
//! allocating, freeing, copying, waiting, and calling an observer.

mod allocations;
mod functions;
mod routines;
mod run;

use core::alloc::Layout;

pub use routines::Owner;

use crate::device::retry_out_of_memory;
use crate::lock::Locking;
use crate::pool::{Allocation, Delivery, Pool, PoolLimits};
use crate::storage::Storage;
use crate::table::Table;
use crate::{Device, DeviceError};

/// What an engine is built from.
pub trait Platform: 'static {
    /// Where it keeps its lists.
    type Storage: Storage + 'static;
    /// How it locks them.
    type Locking: Locking;
    /// What it drives.
    type Device: Device;

    /// Frees what it can when a device is out of memory, such as the pools of other engines that
    /// share the memory. No lock is held.
    fn reclaim_memory() {}
}

/// How an engine treats its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// Whether a batch costs far more than a small copy. Then a construct is one batch if it can be.
    pub remote: bool,
    /// The greatest alignment that a copy keeps: a power of two.
    pub alignment: usize,
    /// What the memory pool may keep.
    pub pool: PoolLimits,
}

type LockedTable<P> = <<P as Platform>::Locking as Locking>::Mutex<Table<<P as Platform>::Storage>>;

/// The mappings and the memory of one device.
pub struct Engine<P: Platform> {
    device: P::Device,
    is_pooled: bool,
    table: LockedTable<P>,
}

impl<P: Platform> Engine<P> {
    /// An engine with an empty table.
    pub fn new(device: P::Device, config: Config) -> Self {
        let is_pooled = config.pool.largest > 0;
        Self { device, is_pooled, table: P::Locking::mutex(Table::new(config)) }
    }

    /// The device.
    pub fn device(&self) -> &P::Device {
        &self.device
    }

    /// The engine's only lock. A host holds it across `fork`, so that the child's table is whole.
    pub fn mutex(&self) -> &LockedTable<P> {
        &self.table
    }

    /// From now on the device uses the host's own memory for whatever is not mapped `close`.
    pub fn require_unified_memory(&self) {
        self.locked(|table| table.unified_memory = true);
    }

    /// The same for a program that was not compiled for it. Its globals have copies on the device,
    /// so the pointers among them are attached to the host's data.
    pub fn use_zero_copy(&self) {
        self.locked(|table| (table.unified_memory, table.zero_copy) = (true, true));
    }

    /// From now on every attach entry acts as if it said `always`.
    pub fn always_attach(&self) {
        self.locked(|table| table.always_attach = true);
    }

    /// Gives all idle memory back to the device.
    #[cold]
    pub fn trim(&self) {
        if Pool::<P::Storage>::EXISTS {
            self.free_each(Table::take_idle);
        }
    }

    #[inline]
    fn locked<R>(&self, work: impl FnOnce(&mut Table<P::Storage>) -> R) -> R {
        P::Locking::with(&self.table, work)
    }

    /// Has the device free what the table has no more use for.
    #[inline(never)]
    fn free_surplus(&self) {
        self.free_each(Table::take_surplus);
    }

    fn free_each(&self, take: fn(&mut Table<P::Storage>) -> Option<Allocation>) {
        while let Some(Allocation { addr, layout }) = self.locked(take) {
            self.device.free(addr, layout);
        }
    }

    /// Allocates what the pool lacked, and makes another `attempt` with that. If the pool has found
    /// other memory meanwhile, the allocation is freed again.
    fn deliver<R>(
        &self,
        layout: Layout,
        attempt: impl FnOnce(&mut Delivery) -> R,
    ) -> Result<R, DeviceError> {
        let reclaim = || {
            self.trim();
            P::reclaim_memory();
            Ok(())
        };
        let addr = retry_out_of_memory(|| self.device.allocate(layout), reclaim)?;
        let mut delivery = Some(Allocation { addr, layout });
        let result = attempt(&mut delivery);
        if delivery.is_some() {
            self.device.free(addr, layout);
        }
        Ok(result)
    }
}
