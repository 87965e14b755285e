//! One GPU agent.

use std::ffi::CStr;

use lighter_core::HostRange;
use lighter_device_api::{Error, Handles};
use lighter_gpu::library::output;
use lighter_gpu::{Description, Driver, HostAccess, Memory, Result};
use lighter_image::{Image, Target};
use lighter_os::log::Component;

use crate::api::*;
use crate::module::{Kernel, Module};
use crate::properties::Properties;
use crate::queue::Queues;
use crate::stream::Stream;
use crate::system::System;

pub struct Hsa {
    pub system: &'static System,
    pub agent: Handle,
    pub properties: Properties,
    pub queues: Queues,
}

impl Hsa {
    pub fn new(system: &'static System, agent: Handle, number: u32) -> Result<Self> {
        let properties = Properties::query(system.api, agent, number)?;
        Ok(Self { system, agent, properties, queues: Queues::default() })
    }

    /// The other GPUs that can be allowed to use its memory.
    fn peers(&self) -> Result<Vec<Handle>> {
        let (api, pool, mut peers) = (self.system.api, self.properties.pool, Vec::new());
        for &gpu in self.system.gpus.iter().filter(|&&gpu| gpu != self.agent) {
            let what = HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS;
            // SAFETY: the handles are the runtime's, and the result has a place.
            let access = output(|out| unsafe {
                api.hsa_amd_agent_memory_pool_get_info(gpu, pool, what, out)
            })?;
            peers.extend((access != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED).then_some(gpu));
        }
        Ok(peers)
    }
}

impl Driver for Hsa {
    type Stream = Stream;
    type Code = Module;
    type Function = Kernel;

    const COMPONENT: Component = Component::Hsa;
    const STRUCTORS: Option<[&CStr; 2]> = Some([c"amdgcn.device.init", c"amdgcn.device.fini"]);
    const SUPPLIES_HEAP: bool = true;
    const ALLOCATES_BESIDE_KERNELS: bool = true;

    fn accepted(&self) -> String {
        format!(
            "code objects for {}",
            self.properties.isa.trim_start_matches("amdgcn-amd-amdhsa--")
        )
    }

    fn suitability(&self, target: &Target) -> Option<u32> {
        let Target::Amdgpu(target) = target else { return None };
        target.suitability(&self.properties.isa)
    }

    fn description(&self) -> &Description {
        &self.properties.description
    }

    fn allocate(&self, memory: Memory, size: usize) -> Result<usize> {
        let (system, pool) = (self.system, self.properties.pool);
        match memory {
            Memory::Device => system.allocate(pool, size, &self.peers()?),
            Memory::Pinned | Memory::Managed => system.allocate_host(system.host_pool, size),
        }
    }

    fn free(&self, _: Memory, addr: usize) -> Result {
        // SAFETY: a pool allocated it.
        unsafe { self.system.api.hsa_amd_memory_pool_free(addr) }
    }

    fn pin(&self, range: HostRange) -> Result<usize> {
        self.system.locks.lock(range)
    }

    fn unpin(&self, addr: usize) -> Result {
        self.system.locks.unlock(addr)
    }

    fn host_access(&self, range: HostRange, _threads: usize) -> HostAccess {
        self.system.locks.access(self.agent, range).unwrap_or(HostAccess::Staged)
    }

    /// Access is granted to what a pool allocates, so a global is out of reach.
    fn reach(&self, peer: &Self, allocation: Option<usize>) -> Result<bool> {
        Ok(allocation.is_some() && peer.peers()?.contains(&self.agent))
    }

    fn stream(&'static self) -> Result<Stream> {
        Stream::new(self)
    }

    fn load(&'static self, image: &Image<'_>) -> Result<Module, Error> {
        Module::load(self, image)
    }

    fn handles(&self, stream: Option<&Stream>) -> Handles {
        Handles {
            runtime: (7, c"hsa"),
            vendor: (1, c"amd"),
            platform: 0,
            device: (&raw const self.agent).expose_provenance(),
            context: 0,
            stream: stream.map_or(0, |stream| stream.queue.address()),
        }
    }
}
