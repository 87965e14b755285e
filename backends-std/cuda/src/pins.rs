//! Pinning of the program's memory. The driver registers a byte once for the whole process, while
//! each device, and the program itself, may want it pinned.

use std::collections::BTreeMap;

use lighter_core::HostRange;
use lighter_gpu::library::{output, tolerate};
use lighter_gpu::{Mutex, Result};
use lighter_os::log::Component;

use crate::api::*;

struct Registration {
    end: usize,
    users: usize,
}

type Registrations = BTreeMap<usize, Registration>;

/// Those that lighter has made, by their first address.
static OURS: Mutex<Registrations> = Mutex::new(BTreeMap::new());

fn holding(ours: &mut Registrations, addr: usize) -> Option<(&usize, &mut Registration)> {
    ours.range_mut(..=addr).next_back().filter(|(_, found)| addr < found.end)
}

/// Returns the address of `range` on the devices.
pub fn pin(api: &Api, range: HostRange) -> Result<usize> {
    let addr = range.begin.0;
    register(api, range)?;
    // SAFETY: the result has a place.
    output(|device| unsafe { api.cuMemHostGetDevicePointer_v2(device, addr, 0) })
        .inspect_err(|_| tolerate(Component::Cuda, unpin(api, addr)))
}

fn register(api: &Api, range: HostRange) -> Result {
    let (begin, end, mut ours) = (range.begin.0, range.end.0, OURS.lock());
    if let Some((_, found)) = holding(&mut ours, begin).filter(|(_, found)| end <= found.end) {
        found.users += 1;
        return Ok(());
    }
    let flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
    // SAFETY: the driver checks the range.
    match unsafe { api.cuMemHostRegister_v2(begin, range.size(), flags) } {
        Ok(()) => {
            ours.insert(begin, Registration { end, users: 1 });
            Ok(())
        }
        Err(_) if is_one_buffer(api, range) => Ok(()),
        refused => refused,
    }
}

/// Whether the driver has allocated or registered all of `range` as one.
pub fn is_one_buffer(api: &Api, range: HostRange) -> bool {
    buffer(api, range.begin.0).is_some_and(|first| buffer(api, range.end.0 - 1) == Some(first))
}

/// The number of the allocation or registration that holds `addr`.
pub fn buffer(api: &Api, addr: usize) -> Option<u64> {
    let what = CUpointer_attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID;
    // The call for one attribute fails on pageable memory, which NVIDIA's tools would report.
    // SAFETY: the attribute has 64 bits, and the driver checks the address.
    let id = output(|id| unsafe { api.cuPointerGetAttributes(1, &what, &id, addr) });
    id.ok().filter(|&id| id != 0)
}

/// Undoes a [`pin`] that began at `addr`. What the program has pinned itself stays so.
pub fn unpin(api: &Api, addr: usize) -> Result {
    let mut ours = OURS.lock();
    let Some((&begin, found)) = holding(&mut ours, addr) else { return Ok(()) };
    found.users -= 1;
    if found.users > 0 {
        return Ok(());
    }
    ours.remove(&begin);
    // SAFETY: `register` has registered it.
    unsafe { api.cuMemHostUnregister(begin) }
}
