//! The program's memory, locked so that GPUs can copy it in place.

use std::collections::BTreeMap;
use std::ptr::{null, null_mut};

use lighter_core::{DeviceError, HostRange};
use lighter_gpu::library::output;
use lighter_gpu::{HostAccess, Mutex, Result};
use lighter_os::settings;

use crate::api::*;

/// From this size, pageable memory is locked for a copy, as LLVM's runtime does it.
const DEFAULT_LEAST_BYTES: usize = 1 << 20;

/// lighter's locks, for all GPUs. The runtime knows a lock only by its first address, so those that
/// begin together are one.
pub struct Locks {
    api: &'static Api,
    least_bytes: usize,
    by_address: Mutex<BTreeMap<usize, Lock>>,
}

struct Lock {
    size: usize,
    on_gpu: usize,
    users: usize,
}

/// Memory that the runtime has allocated or locked.
struct Known {
    info: hsa_amd_pointer_info_t,
    agents: Vec<Handle>,
}

impl Locks {
    pub fn new(api: &'static Api) -> Self {
        let least_bytes = settings::bytes("LIBOMPTARGET_AMDGPU_MAX_ASYNC_COPY_BYTES");
        let least_bytes = least_bytes.unwrap_or(DEFAULT_LEAST_BYTES);
        Self { api, least_bytes, by_address: Mutex::default() }
    }

    /// Locks a range, and returns its address on the GPUs.
    pub fn lock(&self, range: HostRange) -> Result<usize> {
        let (begin, size, mut locks) = (range.begin.0, range.size(), self.by_address.lock());
        if let Some(lock) = locks.get_mut(&begin) {
            if lock.size < size {
                return Err(DeviceError::Unsupported("part of this memory is pinned already"));
            }
            lock.users += 1;
            return Ok(lock.on_gpu);
        }
        // SAFETY: the runtime checks the range, and the result has a place.
        let on_gpu =
            output(|addr| unsafe { self.api.hsa_amd_memory_lock(begin, size, null(), 0, addr) })?;
        locks.insert(begin, Lock { size, on_gpu, users: 1 });
        Ok(on_gpu)
    }

    /// Undoes a [`lock`](Self::lock) that began at `addr`.
    pub fn unlock(&self, addr: usize) -> Result {
        let mut locks = self.by_address.lock();
        if let Some(Lock { users: users @ 2.., .. }) = locks.get_mut(&addr) {
            *users -= 1;
            return Ok(());
        }
        // SAFETY: `lock` locked it, and nothing uses it any more.
        locks.remove(&addr).map_or(Ok(()), |_| unsafe { self.api.hsa_amd_memory_unlock(addr) })
    }

    /// How `agent` best copies a range.
    pub fn access(&self, agent: Handle, range: HostRange) -> Result<HostAccess> {
        let is_long = range.size() >= self.least_bytes;
        Ok(match self.programs_own(range.begin.0)? {
            Some(known) => {
                known.address(agent, range).map_or(HostAccess::Staged, HostAccess::Direct)
            }
            None if is_long => HostAccess::Pin,
            None => HostAccess::Staged,
        })
    }

    /// What the program has allocated or locked at `addr`. A lock of lighter's may end at any time.
    fn programs_own(&self, addr: usize) -> Result<Option<Known>> {
        let is_locked = |known: &Known| known.info.r#type == HSA_EXT_POINTER_TYPE_LOCKED;
        let known = self.known(addr)?;
        if !known.as_ref().is_some_and(is_locked) {
            return Ok(known);
        }
        // Only now can the answer be held against the list.
        let locks = self.by_address.lock();
        Ok(self.known(addr)?.filter(|known| !locks.contains_key(&known.info.hostBaseAddress)))
    }

    fn known(&self, addr: usize) -> Result<Option<Known>> {
        let size = size_of::<hsa_amd_pointer_info_t>() as u32;
        let mut info = hsa_amd_pointer_info_t { size, ..Default::default() };
        let (mut count, mut list) = (0, null_mut());
        // SAFETY: any address may be asked about. If there is a list, it is from `malloc` and has
        // so many agents.
        let agents = unsafe {
            self.api.hsa_amd_pointer_info(addr, &mut info, libc::malloc, &mut count, &mut list)?;
            let agents = (0..count as usize).map(|index| list.add(index).read()).collect();
            libc::free(list.cast());
            agents
        };
        Ok((info.r#type != HSA_EXT_POINTER_TYPE_UNKNOWN).then_some(Known { info, agents }))
    }
}

impl Known {
    /// Where `agent` finds `range`, if it reaches all of that.
    fn address(&self, agent: Handle, range: HostRange) -> Option<usize> {
        let offset = range.begin.0.checked_sub(self.info.hostBaseAddress)?;
        let fits = offset + range.size() <= self.info.sizeInBytes;
        (fits && self.agents.contains(&agent)).then(|| self.info.agentBaseAddress + offset)
    }
}
