//! Says where a device's memory has gone, when there is no more.

use std::cmp::Reverse;
use std::sync::Mutex;

use lighter_core::{Count, Counts, DeviceRange};
use lighter_os::log;

use super::Mapped;
use crate::device::Device;
use crate::{info, lock};

/// How many mappings, and how many allocations, a message lists.
const LARGEST: usize = 5;

/// Says why `omp_target_alloc` returns null. A program may try for what it can get, so only the
/// first refusal of each device is explained.
#[cold]
pub fn of_allocation(device: &Device, size: usize) {
    static EXPLAINED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let (number, mut explained) = (device.number, lock(&EXPLAINED));
    if !explained.contains(&number) {
        explained.push(number);
        log::warning(format_args!(
            "omp_target_alloc of {size} bytes returns null: device {number} is out of memory."
        ));
        memory_use(device, size).iter().for_each(log::warning);
    }
}

/// What a device's memory is spent on, for a request of `wanted` bytes that it refused.
pub(super) fn memory_use(device: &Device, wanted: usize) -> Vec<String> {
    let (number, capacity) = (device.number, device.capabilities.memory);
    let (mut mappings, mut blocks) = (info::mappings(device), Vec::new());
    device.engine.allocations(|block| blocks.push(block));
    let mapped: usize = mappings.iter().map(|mapping| mapping.host.size()).sum();
    let allocated: usize = blocks.iter().map(|block| block.size()).sum();
    let mut lines = vec![format!(
        "Device {number} has {capacity} bytes, with {mapped} in {} mapping(s) and {allocated} in {} \
         allocation(s).",
        mappings.len(),
        blocks.len()
    )];
    mappings.sort_by_key(|mapping| Reverse(mapping.host.size()));
    blocks.sort_by_key(|block| Reverse(block.size()));
    lines.extend(mappings.iter().take(LARGEST).map(|&mapping| match mapping.counts {
        Counts { dynamic: Count::Finite(count), hold } => {
            format!("  {} has {} reference(s)", Mapped(mapping), count.saturating_add(hold))
        }
        _ => format!("  {}", Mapped(mapping)),
    }));
    let block =
        |block: &DeviceRange| format!("  {} bytes are allocated at {}", block.size(), block.begin);
    lines.extend(blocks.iter().take(LARGEST).map(block));
    lines.push(String::from(match (wanted as u64, (mapped + allocated) as u64) {
        (wanted, _) if wanted > capacity => {
            "The request is larger than the whole device: check its size."
        }
        (wanted, used) if wanted + used < capacity / 2 => {
            "Something else may hold much of the memory, such as another process."
        }
        _ => "Release what is no longer needed, with 'target exit data' or omp_target_free.",
    }));
    lines
}
