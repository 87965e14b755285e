//! What all agents share: the runtime, the host's memory pools, and news of a fault.

use std::ffi::c_void;
use std::ptr::{self, null};
use std::sync::OnceLock;

use lighter_core::device::DriverError;
use lighter_core::{DeviceAddr, DeviceError};
use lighter_device_api::Error;
use lighter_gpu::Result;
use lighter_gpu::library::{output, tolerate};
use lighter_os::log::Component;

use crate::api::*;
use crate::locks::Locks;

pub struct System {
    pub api: &'static Api,
    pub atomics: Atomics,
    pub gpus: Vec<Handle>,
    pub locks: Locks,
    /// Coherent host memory, and the same for kernel arguments.
    pub host_pool: Handle,
    pub kernarg_pool: Handle,
    /// Ticks in a second of the clock of timeouts.
    pub clock_hz: u64,
    /// Once a kernel has died, its signal and those behind it never change.
    fault: OnceLock<DeviceError>,
}

/// A memory pool that allocates, or the shared memory of a work-group.
#[derive(Clone, Copy)]
pub struct Pool {
    pub handle: Handle,
    pub segment: u32,
    pub flags: u32,
    pub size: usize,
}

impl System {
    pub fn open() -> Result<&'static Self, Error> {
        let api = Api::open()?;
        let atomics = Atomics::find(api)?;
        // SAFETY: it may be called at any time, and the results have places of their types.
        let (agents, clock_hz) = unsafe {
            api.hsa_init()?;
            let frequency = HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY;
            (
                collect(|visit, data| api.hsa_iterate_agents(visit, data))?,
                output(|hz: *mut u64| api.hsa_system_get_info(frequency, hz.cast()))?,
            )
        };
        let (mut gpus, mut host_pools) = (Vec::new(), Vec::new());
        for agent in agents {
            // SAFETY: the attribute is an enum.
            match unsafe { api.agent(agent, HSA_AGENT_INFO_DEVICE) }? {
                HSA_DEVICE_TYPE_GPU => gpus.push(agent),
                HSA_DEVICE_TYPE_CPU => host_pools.extend(api.pools(agent)?),
                _ => {}
            }
        }
        let pool = |flag| {
            let found = host_pools.iter().find(|pool| pool.flags & flag != 0);
            let missing = || Error::Other("the HSA runtime offers no coherent host memory".into());
            found.map(|pool| pool.handle).ok_or_else(missing)
        };
        let host_pool = pool(HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED)?;
        let kernarg_pool = pool(HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT)?;
        let (locks, fault) = (Locks::new(api), OnceLock::new());
        let system = Self { api, atomics, gpus, locks, host_pool, kernarg_pool, clock_hz, fault };
        let system = &*Box::leak(Box::new(system));
        // An older runtime takes one handler only, which another library may have set.
        // SAFETY: the system lives for ever.
        let handled = unsafe { api.hsa_amd_register_system_event_handler(on_event, system.data()) };
        tolerate(Component::Hsa, handled);
        Ok(system)
    }

    /// What a callback is given to find the system.
    pub fn data(&'static self) -> *const c_void {
        ptr::from_ref(self).cast()
    }

    /// An error once any kernel has died.
    pub fn alive(&self) -> Result {
        self.fault.get().map_or(Ok(()), |&fault| Err(fault))
    }

    fn report(&self, code: u32, address: Option<DeviceAddr>) {
        let text = self.api.text(code).unwrap_or("unknown error");
        let cause = DriverError { call: "an HSA queue", code: code.into(), text };
        self.fault.get_or_init(|| DeviceError::Fault { cause, address });
    }

    /// Allocates host memory that every GPU can use.
    pub fn allocate_host(&self, pool: Handle, size: usize) -> Result<usize> {
        self.allocate(pool, size, &self.gpus)
    }

    /// Allocates memory that `gpus` can use, beside the pool's own agent.
    pub fn allocate(&self, pool: Handle, size: usize, gpus: &[Handle]) -> Result<usize> {
        let api = self.api;
        // SAFETY: the pool and the agents are the runtime's, and the result has a place.
        unsafe {
            let addr = output(|addr| api.hsa_amd_memory_pool_allocate(pool, size, 0, addr))?;
            if !gpus.is_empty() {
                api.hsa_amd_agents_allow_access(gpus.len() as u32, gpus.as_ptr(), null(), addr)
                    .inspect_err(|_| {
                        tolerate(Component::Hsa, api.hsa_amd_memory_pool_free(addr))
                    })?;
            }
            Ok(addr)
        }
    }
}

/// An event that is left unhandled makes the runtime abort the process.
unsafe extern "C" fn on_event(event: *const hsa_amd_event_t, system: *const c_void) -> u32 {
    // SAFETY: the runtime passes an event, and what `System::data` returned.
    let (event, system) = unsafe { (&*event, &*system.cast::<System>()) };
    if event.event_type != HSA_AMD_GPU_MEMORY_FAULT_EVENT {
        return HSA_STATUS_ERROR;
    }
    let address = DeviceAddr(event.memory_fault.virtual_address);
    system.report(HSA_STATUS_ERROR_MEMORY_FAULT, Some(address));
    0
}

/// What the runtime calls when a queue has failed.
pub unsafe extern "C" fn on_queue_error(code: u32, _: *const hsa_queue_t, system: *const c_void) {
    // SAFETY: the runtime passes what `System::data` returned.
    unsafe { &*system.cast::<System>() }.report(code, None);
}

impl Api {
    /// # Safety
    /// The attribute's value must fit a `T`.
    pub unsafe fn agent<T: Default>(&self, agent: Handle, attribute: u32) -> Result<T> {
        // SAFETY: the caller promises that the value fits a `T`.
        output(|value: *mut T| unsafe { self.hsa_agent_get_info(agent, attribute, value.cast()) })
    }

    /// # Safety
    /// The attribute's value must fit a `T`.
    unsafe fn pool<T: Default>(&self, pool: Handle, attribute: u32) -> Result<T> {
        // SAFETY: the caller promises that the value fits a `T`.
        output(|out: *mut T| unsafe {
            self.hsa_amd_memory_pool_get_info(pool, attribute, out.cast())
        })
    }

    pub fn pools(&self, agent: Handle) -> Result<Vec<Pool>> {
        let mut pools = Vec::new();
        // SAFETY: the handles are the runtime's, and each attribute is read as its type.
        unsafe {
            for handle in
                collect(|f, data| self.hsa_amd_agent_iterate_memory_pools(agent, f, data))?
            {
                let segment = self.pool(handle, HSA_AMD_MEMORY_POOL_INFO_SEGMENT)?;
                let size = self.pool(handle, HSA_AMD_MEMORY_POOL_INFO_SIZE)?;
                let allocates = segment == HSA_AMD_SEGMENT_GLOBAL
                    && self.pool::<u8>(handle, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED)?
                        != 0;
                let flags = match allocates {
                    true => self.pool(handle, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)?,
                    false => 0,
                };
                pools.push(Pool { handle, segment, flags, size });
            }
        }
        Ok(pools)
    }
}
