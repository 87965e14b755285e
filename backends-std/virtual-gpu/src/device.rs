//! The virtual devices: their limits, and what has been asked of them.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

use lighter_device_api::accesses::AccessObserver;
use lighter_os::settings::SimulatedDevices;

use crate::memory::Budget;

// An H100's limits.
pub const MULTIPROCESSORS: u32 = 132;
pub const MAX_THREADS: u32 = 1024;
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// Shared memory for each block: what any kernel may have, and what one may ask for.
pub const SHARED_BYTES: usize = 48 << 10;
pub const MAX_SHARED_BYTES: usize = 227 << 10;
/// Local memory for each thread.
pub const MAX_LOCAL_BYTES: usize = 512 << 10;

// The defaults of NVIDIA's driver.
const STACK_BYTES: usize = 1024;
const HEAP_BYTES: usize = 8 << 20;

pub struct Device {
    pub memory: Budget,
    /// What kernels may `malloc`.
    pub heap: Budget,
    /// What a thread may use for recursion and `alloca`.
    pub stack_bytes: AtomicUsize,
    /// Whether kernels may use any of the host's memory.
    pub shares_host_memory: AtomicBool,
    pub observer: OnceLock<&'static dyn AccessObserver>,
    /// The status of the first kernel that died. As on a GPU, all later work fails with it.
    pub fault: AtomicU32,
}

/// They are never dropped, so they serve exit handlers.
pub static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let SimulatedDevices { count, bytes } = SimulatedDevices::read();
    (0..count).map(|_| Device::new(bytes)).collect()
});

impl Device {
    pub fn new(bytes: usize) -> Self {
        Self {
            memory: Budget::new(bytes),
            heap: Budget::new(HEAP_BYTES),
            stack_bytes: AtomicUsize::new(STACK_BYTES),
            shares_host_memory: AtomicBool::new(false),
            observer: OnceLock::new(),
            fault: AtomicU32::new(0),
        }
    }
}

/// Lets the kernels of the device with this ordinal use any of the host's memory.
pub fn share_host_memory(ordinal: usize) {
    DEVICES[ordinal].shares_host_memory.store(true, Relaxed);
}

/// Hands the accesses of its kernels to `observer`; false if it has one already.
pub fn observe_accesses(ordinal: usize, observer: &'static dyn AccessObserver) -> bool {
    DEVICES[ordinal].observer.set(observer).is_ok()
}
