//! What the driver says about a device.

use lighter_core::geometry::GridLimits;
use lighter_device_api::Capabilities;
use lighter_device_api::info::DeviceInfo;
use lighter_gpu::library::{output, text, uid};
use lighter_gpu::{Description, Result, gpu_info};
use lighter_image::Target;

use crate::api::CUdevice_attribute::*;
use crate::api::{Api, CUdevice};

const PCI_VENDOR: u32 = 0x10de;
const DEFAULT_GRID: [u32; 2] = [3200, 128];

pub struct Properties {
    /// The compute capability: 90 is `sm_90`.
    sm: u32,
    pub description: Description,
    /// The widest pitch of a two-dimensional copy.
    pub max_pitch: usize,
    /// Whether it uses the host's page tables, as on Grace Hopper, and so needs no pinned memory.
    pub is_coherent: bool,
}

impl Properties {
    pub fn query(api: &Api, device: CUdevice, ordinal: i32) -> Result<Self> {
        // SAFETY: the device is the driver's, and the result has a place.
        let get = |what| output(|value| unsafe { api.cuDeviceGetAttribute(value, what, device) });
        let mut name = [0; 256];
        // SAFETY: the device is the driver's, each result has a place, and the size is `name`'s.
        let (uuid, version, memory) = unsafe {
            api.cuDeviceGetName(name.as_mut_ptr(), name.len() as i32, device)?;
            (
                output(|uuid| api.cuDeviceGetUuid_v2(uuid, device))?,
                output(|version| api.cuDriverGetVersion(version))?,
                output(|bytes| api.cuDeviceTotalMem_v2(bytes, device))? as u64,
            )
        };
        let sm = 10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let threads = [
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
        ];
        let blocks = [
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
        ];
        let max = [blocks[0], get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?];
        let limits = GridLimits::new(max, DEFAULT_GRID, get(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?);
        let units = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let warps = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)? / limits.warp.max(1);
        let numbers = DeviceInfo {
            platform: Some("CUDA"),
            vendor: Some("NVIDIA"),
            vendor_id: Some(PCI_VENDOR),
            compute_units: Some(units),
            max_clock_mhz: Some(get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)? / 1000),
            memory_clock_mhz: Some(get(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)? / 1000),
            local_memory_bytes: Some(get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?.into()),
            cooperative_launch: Some(get(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? != 0),
            driver_id: Some(ordinal as u32),
            ..gpu_info(&limits, threads, blocks, memory)
        };
        let description = Description {
            name: format!("sm_{sm}"),
            product: text(&name),
            uid: uid(uuid),
            driver_version: format!("{}.{}", version / 1000, version % 1000 / 10),
            numbers,
            capabilities: Capabilities {
                grid: Some(limits),
                remote: true,
                zero_copy: false,
                memory,
                clock_hz: 1_000_000_000,
                parallelism: u64::from(units) * u64::from(warps),
            },
        };
        Ok(Self {
            sm,
            description,
            max_pitch: get(CU_DEVICE_ATTRIBUTE_MAX_PITCH)? as usize,
            is_coherent: get(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)?
                != 0,
        })
    }

    pub fn accepted(&self) -> String {
        format!("cubins for sm_{}, or PTX", self.sm)
    }

    pub fn suitability(&self, target: &Target) -> Option<u32> {
        suitability(self.sm, target)
    }
}

/// A cubin runs on its own major version, from its minor version on; PTX on anything later.
fn suitability(sm: u32, target: &Target) -> Option<u32> {
    match *target {
        Target::Cubin(built) if built / 10 == sm / 10 && built <= sm => Some(1000 + built),
        Target::Ptx(built) if built <= sm => Some(built),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use lighter_image::Target::{Cubin, Ptx};

    use super::suitability;

    #[test]
    fn the_nearest_cubin_wins_and_then_the_newest_ptx() {
        let scores =
            [Cubin(86), Cubin(80), Ptx(86), Ptx(70)].map(|target| suitability(86, &target));
        assert!(scores.is_sorted_by(|a, b| a > b) && scores[3].is_some());
        assert_eq!(
            [Cubin(89), Cubin(75), Ptx(90)].map(|target| suitability(86, &target)),
            [None; 3]
        );
    }
}
