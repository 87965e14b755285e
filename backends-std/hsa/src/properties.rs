//! What the runtime says about an agent.

use lighter_core::DeviceError;
use lighter_core::geometry::GridLimits;
use lighter_device_api::Capabilities;
use lighter_device_api::info::DeviceInfo;
use lighter_gpu::library::{output, text};
use lighter_gpu::{Description, Result, gpu_info};
use lighter_os::settings;

use crate::api::*;

const PCI_VENDOR: u32 = 0x1002;
const DEFAULT_THREADS: u32 = 256;
const DEFAULT_TEAMS_PER_UNIT: u32 = 4;
/// The kernels' clock, where the runtime does not say.
const USUAL_CLOCK_HZ: u64 = 100_000_000;

pub struct Properties {
    pub description: Description,
    /// Its instruction set with its features: `amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-`.
    pub isa: String,
    pub profile: u32,
    /// Its own memory.
    pub pool: Handle,
    /// Bytes of shared memory for a work-group.
    pub group_bytes: usize,
    /// The fewest and the most packets in a queue.
    pub queue_sizes: [u32; 2],
}

impl Properties {
    pub fn query(api: &Api, agent: Handle, number: u32) -> Result<Self> {
        // SAFETY: only attributes of at most 32 bits are asked for.
        let get = |attribute| unsafe { api.agent::<u32>(agent, attribute) };
        // SAFETY: only attributes of at most 64 characters are asked for.
        let name = |attribute| unsafe { api.agent::<[[u8; 32]; 2]>(agent, attribute) };
        let name = |attribute| name(attribute).map(|name| text(name.as_flattened()));
        // SAFETY: each is read as its type.
        let (threads, grid, clock_hz) = unsafe {
            (
                api.agent::<[u16; 3]>(agent, HSA_AGENT_INFO_WORKGROUP_MAX_DIM)?.map(u32::from),
                api.agent::<[u32; 3]>(agent, HSA_AGENT_INFO_GRID_MAX_DIM)?,
                api.agent(agent, HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY).unwrap_or(USUAL_CLOCK_HZ),
            )
        };
        let pools = api.pools(agent)?;
        let coarse = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
        let pool = (pools.iter().find(|pool| pool.flags & coarse != 0))
            .ok_or(DeviceError::Unsupported("an HSA agent has no memory of its own"))?;
        let group = pools.iter().find(|pool| pool.segment == HSA_AMD_SEGMENT_GROUP);
        let (memory, group_bytes) = (pool.size as u64, group.map_or(0, |pool| pool.size));
        let units = get(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT)?;
        let teams = settings::number("LIBOMPTARGET_AMDGPU_TEAMS_PER_CU", 1..=1024);
        // A grid is counted in work-items, so the limit on blocks holds for the largest block.
        let blocks = [0, 1, 2].map(|axis| grid[axis] / threads[axis].max(1));
        let limits = GridLimits::new(
            [blocks[0], get(HSA_AGENT_INFO_WORKGROUP_MAX_SIZE)?],
            [units * teams.unwrap_or(DEFAULT_TEAMS_PER_UNIT), DEFAULT_THREADS],
            get(HSA_AGENT_INFO_WAVEFRONT_SIZE)?,
        );
        let numbers = DeviceInfo {
            platform: Some("HSA"),
            vendor: Some("AMD"),
            vendor_id: Some(PCI_VENDOR),
            compute_units: Some(units),
            max_clock_mhz: Some(get(HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY)?),
            memory_clock_mhz: Some(get(HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY)?),
            local_memory_bytes: Some(group_bytes as u64),
            driver_id: Some(number),
            ..gpu_info(&limits, threads, blocks, memory)
        };
        let uid = match name(HSA_AMD_AGENT_INFO_UUID)? {
            // That is how the runtime says that the GPU has none.
            uid if uid == "GPU-XX" => {
                format!("GPU-node{}", get(HSA_AMD_AGENT_INFO_DRIVER_NODE_ID)?)
            }
            uid => uid,
        };
        let version = [get(HSA_AGENT_INFO_VERSION_MAJOR)?, get(HSA_AGENT_INFO_VERSION_MINOR)?];
        let parallelism = u64::from(units * get(HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU)?);
        let isa = isa_name(api, agent)?;
        let description = Description {
            name: name(HSA_AGENT_INFO_NAME)?,
            product: name(HSA_AMD_AGENT_INFO_PRODUCT_NAME)?,
            uid,
            driver_version: format!("{}.{}", version[0], version[1]),
            numbers,
            capabilities: Capabilities {
                grid: Some(limits),
                remote: true,
                zero_copy: is_zero_copy(&isa, get(HSA_AMD_AGENT_INFO_CHIP_ID)?),
                memory,
                clock_hz,
                parallelism,
            },
        };
        Ok(Self {
            description,
            isa,
            profile: get(HSA_AGENT_INFO_PROFILE)?,
            pool: pool.handle,
            group_bytes,
            queue_sizes: [get(HSA_AGENT_INFO_QUEUE_MIN_SIZE)?, get(HSA_AGENT_INFO_QUEUE_MAX_SIZE)?],
        })
    }
}

/// With XNACK a kernel can use any of the host's memory. That is the default only where the two
/// share it, on an MI300A, which differs from an MI300X in its even chip ID.
fn is_zero_copy(isa: &str, chip: u32) -> bool {
    let is_apu = isa.contains("-gfx942:") && chip.is_multiple_of(2);
    isa.contains(":xnack+") && (is_apu || settings::flag("OMPX_APU_MAPS") == Some(true))
}

/// The first is the agent's own; any others are generic.
fn isa_name(api: &Api, agent: Handle) -> Result<String> {
    // SAFETY: the handles are the runtime's, and the name has room for its length and a zero.
    unsafe {
        let isas = collect(|visit, data| api.hsa_agent_iterate_isas(agent, visit, data))?;
        let Some(&isa) = isas.first() else { return Ok(String::new()) };
        let length = output(|n: *mut u32| {
            api.hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME_LENGTH, n.cast())
        })?;
        let mut name = vec![0u8; length as usize + 1];
        api.hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, name.as_mut_ptr().cast())?;
        Ok(text(&name))
    }
}
