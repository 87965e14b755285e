//! OpenMP 6.0's memory spaces of devices (`omp_get_device_allocator` and its kin), which libomp 21
//! and later leave to the offload runtime.

use std::collections::BTreeMap;
use std::sync::Mutex;

use lighter_device_api::HostKind;
use lighter_tool_api::tool::Caller;

use crate::memory::Place;
use crate::{Failure, device_list, lock};

/// What every allocation has anyway.
const NATURAL_ALIGNMENT: usize = 16;

/// Where each block begins whose address had to be rounded up.
static ROUNDED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// A space is a list of these, which is never empty and which libomp only stores. Each is a
/// device's number, doubled, plus one if the host is to reach the memory too.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Resource(i32);

/// The space of these devices; `None` if one does not exist or no memory suits them all.
pub fn of_devices(devices: &[i32], with_host: bool) -> Option<Vec<Resource>> {
    let host = device_list::count() as i32;
    let (hosts, others): (Vec<i32>, _) = devices.iter().partition(|&&d| d == -1 || d == host);
    let backend = |&device: &i32| Some(device_list::get(device as usize)?.backend.component);
    let backends = others.iter().map(backend).collect::<Option<Vec<_>>>()?;
    let with_host = i32::from(with_host || !hosts.is_empty());
    let devices = if others.is_empty() { vec![host] } else { others };
    let resources = devices.into_iter().map(|device| Resource(2 * device + with_host));
    backends.iter().all(|backend| *backend == backends[0]).then(|| resources.collect())
}

/// Allocates in a space. Zero if there is not enough memory.
pub fn allocate(
    space: &[Resource],
    size: usize,
    align: usize,
    caller: Caller,
) -> Result<usize, Failure> {
    let kind = match space {
        [Resource(only)] => (only % 2 == 1).then_some(HostKind::Managed),
        _ => Some(HostKind::Pinned),
    };
    let slack = if align > NATURAL_ALIGNMENT { align - 1 } else { 0 };
    let block = allocate_in(Place::of(space[0].0 / 2)?, kind, size.saturating_add(slack), caller)?;
    let aligned = block.next_multiple_of(slack + 1);
    if aligned != block {
        lock(&ROUNDED).insert(aligned, block);
    }
    Ok(aligned)
}

/// Frees memory of a space.
///
/// # Safety
/// [`allocate`] returned `addr`, and it has not been freed.
pub unsafe fn free(space: &[Resource], addr: usize, caller: Caller) -> Result<(), Failure> {
    let block = lock(&ROUNDED).remove(&addr).unwrap_or(addr);
    // SAFETY: `block` is what `allocate` got from this place.
    unsafe { Place::of(space[0].0 / 2)?.free_anywhere(block, caller) }
}

/// Allocates host memory of some kind, or else device memory. Zero if there is not enough.
#[inline]
pub fn allocate_in(
    place: Place,
    kind: Option<HostKind>,
    size: usize,
    caller: Caller,
) -> Result<usize, Failure> {
    match kind {
        _ if size.cast_signed() <= 0 => Ok(0),
        Some(kind) => place.allocate_host(kind, size, caller),
        None => place.allocate(size, caller),
    }
}
