//! The back end: an accelerator that sees nothing but its own kilobyte of memory.

use core::alloc::Layout;
use core::cell::{Cell, UnsafeCell};

use critical_section::Mutex;
use lighter_core::device::{Batch, DriverError, KernelId, Launch, Route};
use lighter_core::strided::Strided;
use lighter_core::{Device, DeviceAddr, DeviceError};

/// The unit of allocation, and the greatest alignment.
pub const CELL: usize = 16;
const CELLS: usize = u64::BITS as usize;

/// Multiplies each sample of a signal by its gain. A signal is a gain, a count and a pointer.
pub const AMPLIFY: KernelId = KernelId(0);
/// Adds the gain of a signal to a word.
pub const ADD_GAIN: KernelId = KernelId(1);

#[repr(align(16))]
pub struct Scratchpad {
    memory: UnsafeCell<[u8; CELLS * CELL]>,
}

// SAFETY: the engine gives each construct its own cells, or orders the accesses to shared ones.
unsafe impl Sync for Scratchpad {}

pub static SCRATCHPAD: Scratchpad = Scratchpad { memory: UnsafeCell::new([0; _]) };
/// A bit for each cell that is in use.
static USED: Mutex<Cell<u64>> = Mutex::new(Cell::new(0));

/// The bits of the cells that `layout` takes, if it starts at the first.
fn cells(layout: Layout) -> Option<u64> {
    Some(u64::MAX >> CELLS.checked_sub(layout.size().div_ceil(CELL))?)
}

fn copy(from: usize, to: usize, size: usize) {
    // SAFETY: one end is a live block of the scratchpad. The other is what the program mapped.
    unsafe { (to as *mut u8).copy_from_nonoverlapping(from as *const u8, size) };
}

impl Scratchpad {
    pub fn free_bytes(&self) -> usize {
        critical_section::with(|token| USED.borrow(token).get().count_zeros() as usize * CELL)
    }

    fn start(&self) -> usize {
        self.memory.get() as usize
    }

    /// A kernel's way to a word. Any other address than the scratchpad's is a fault.
    fn word(&self, addr: usize) -> Result<&Cell<usize>, DeviceError> {
        if addr.wrapping_sub(self.start()) >= CELLS * CELL || !addr.is_multiple_of(4) {
            let cause = DriverError { call: "launch", code: 1, text: "bus error" };
            return Err(DeviceError::Fault { cause, address: Some(DeviceAddr(addr)) });
        }
        // SAFETY: it is aligned and inside `memory`.
        Ok(unsafe { &*(addr as *const Cell<usize>) })
    }

    fn launch(&self, launch: Launch<'_>) -> Result<(), DeviceError> {
        match (launch.kernel, launch.arguments) {
            (AMPLIFY, &[signal]) => {
                let [gain, count, samples] = [0, 4, 8].map(|field| self.word(signal + field));
                for index in 0..count?.get() {
                    let (sample, gain) = (self.word(samples?.get() + 4 * index)?, gain?.get());
                    sample.update(|sample| sample * gain);
                }
            }
            (ADD_GAIN, &[signal, sum]) => {
                let gain = self.word(signal)?.get();
                self.word(sum)?.update(|sum| sum + gain);
            }
            _ => return Err(DeviceError::Unsupported("no such kernel")),
        }
        Ok(())
    }
}

impl Device for Scratchpad {
    fn allocate(&self, layout: Layout) -> Result<DeviceAddr, DeviceError> {
        let wanted = cells(layout).ok_or(DeviceError::OutOfMemory)?;
        critical_section::with(|token| {
            let used = USED.borrow(token);
            let first = (0..=wanted.leading_zeros() as usize).find(|first| {
                used.get() & wanted << first == 0
                    && (self.start() + first * CELL) & (layout.align() - 1) == 0
            });
            let first = first.ok_or(DeviceError::OutOfMemory)?;
            used.update(|used| used | wanted << first);
            Ok(DeviceAddr(self.start() + first * CELL))
        })
    }

    fn free(&self, addr: DeviceAddr, layout: Layout) {
        let freed = cells(layout).unwrap_or(0) << ((addr.0 - self.start()) / CELL);
        critical_section::with(|token| USED.borrow(token).update(|used| used & !freed));
    }

    fn run(&self, batch: &Batch<'_>) -> Result<(), DeviceError> {
        batch.uploads.iter().for_each(|up| copy(up.host.0, up.device.0, up.size));
        for patch in batch.patches {
            copy(&raw const patch.value.0 as usize, patch.at.0, size_of::<usize>());
        }
        batch.launch.map(|launch| self.launch(launch)).transpose()?;
        batch.downloads.iter().for_each(|down| copy(down.device.0, down.host.0, down.size));
        Ok(())
    }

    fn copy(&self, route: Route, shape: &Strided<'_>) -> Result<(), DeviceError> {
        let (from, to) = match route {
            Route::Upload { from, to } => (from.0, to.0),
            Route::Download { from, to } => (from.0, to.0),
            Route::Across { from, to } => (from.0, to.0),
        };
        shape.runs(|source, target| {
            copy(from + source, to + target, shape.run);
            Ok(())
        })
    }
}
