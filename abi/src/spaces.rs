//! OpenMP 6.0's memory spaces of devices (`omp_get_device_allocator` and its kin), which libomp 21
//! and later leave to the offload runtime.
//!
//! A space is a list of resources that this side numbers: a device's number, doubled, plus one if
//! the host is to reach the memory too.

use std::collections::BTreeMap;
use std::sync::Mutex;

use lighter_device_api::HostKind;
use lighter_runtime::lock;
use lighter_runtime::memory::Place;
use lighter_runtime::{Failure, device_list};

use crate::memory::or_report;

/// What every allocation has anyway.
const NATURAL_ALIGNMENT: usize = 16;

/// The head of libomp's memory space.
#[repr(C)]
struct Space {
    predefined: usize,
    count: i32,
    resources: *const i32,
}

/// The head of libomp's allocator.
#[repr(C)]
pub struct Allocator<'a> {
    space: &'a Space,
    kind: usize,
    alignment: usize,
}

impl Allocator<'_> {
    /// Where its memory comes from, and as what; `None` is the device's own.
    fn source(&self) -> Result<(Place, Option<HostKind>), Failure> {
        // SAFETY: libomp keeps the resources that `__tgt_get_mem_resources` gave it, at least one.
        let first = unsafe { *self.space.resources };
        let kind = match self.space.count {
            1 => (first % 2 == 1).then_some(HostKind::Managed),
            _ => Some(HostKind::Pinned),
        };
        Ok((Place::of(first / 2)?, kind))
    }
}

/// Where each block begins whose address had to be rounded up.
static ROUNDED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// The resources of these devices; `None` if one does not exist or no memory suits them all.
fn resources(devices: &[i32], with_host: bool) -> Option<Vec<i32>> {
    let host = device_list::count() as i32;
    let (hosts, others): (Vec<i32>, Vec<i32>) =
        devices.iter().partition(|&&d| d == -1 || d == host);
    let kind = |&device: &i32| Some(device_list::get(device as usize)?.backend.component);
    let kinds = others.iter().map(kind).collect::<Option<Vec<_>>>()?;
    let with_host = i32::from(with_host || !hosts.is_empty());
    let devices = if others.is_empty() { vec![host] } else { others };
    let resources = devices.into_iter().map(|device| 2 * device + with_host);
    kinds.iter().all(|kind| *kind == kinds[0]).then(|| resources.collect())
}

export! {
    /// Counts the resources of some devices and, unless `out` is null, lists them.
    fn __tgt_get_mem_resources(count: i32, devices: *const i32, with_host: i32, _space: usize, out: *mut i32) -> i32 {
        // SAFETY: libomp passes `count` devices, and room for as many resources as it was told of.
        unsafe {
            let devices = std::slice::from_raw_parts(devices, count.max(0) as usize);
            let found = resources(devices, with_host != 0).unwrap_or_default();
            if !out.is_null() {
                out.copy_from_nonoverlapping(found.as_ptr(), found.len());
            }
            found.len() as i32
        }
    }

    /// `omp_alloc`, for an allocator of such a space.
    fn __tgt_omp_alloc[caller](size: usize, allocator: &Allocator<'_>) -> usize {
        let slack = if allocator.alignment > NATURAL_ALIGNMENT { allocator.alignment - 1 } else { 0 };
        let block = or_report("omp_alloc", 0, || {
            let (place, kind) = allocator.source()?;
            Ok(crate::allocators::allocate_in(place, kind, size.saturating_add(slack), caller.into()))
        });
        let aligned = block.next_multiple_of(slack + 1);
        if aligned != block {
            lock(&ROUNDED).insert(aligned, block);
        }
        aligned
    }

    /// `omp_free`, likewise.
    fn __tgt_omp_free[caller](addr: usize, allocator: &Allocator<'_>) {
        let block = lock(&ROUNDED).remove(&addr);
        // SAFETY: the program's promise.
        let free = || unsafe { allocator.source()?.0.free_anywhere(block.unwrap_or(addr), caller.into()) };
        or_report("omp_free", (), free);
    }
}
