//! What the driver says about a device.

use lighter_core::geometry::GridLimits;
use lighter_device_api::Capabilities;
use lighter_device_api::info::{DeviceInfo, FloatCapability};
use lighter_gpu::library::{text, uid};
use lighter_gpu::{Description, Result, gpu_info};

use crate::api::*;
use crate::device::Platform;

const INTEL: u32 = 0x8086;
const DEFAULT_THREADS: u32 = 128;

const FLOAT_FLAGS: [(u32, FloatCapability); 8] = [
    (ZE_DEVICE_FP_FLAG_DENORM, FloatCapability::DENORM),
    (ZE_DEVICE_FP_FLAG_INF_NAN, FloatCapability::INF_NAN),
    (ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST, FloatCapability::ROUND_TO_NEAREST),
    (ZE_DEVICE_FP_FLAG_ROUND_TO_ZERO, FloatCapability::ROUND_TO_ZERO),
    (ZE_DEVICE_FP_FLAG_ROUND_TO_INF, FloatCapability::ROUND_TO_INF),
    (ZE_DEVICE_FP_FLAG_FMA, FloatCapability::FMA),
    (ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT, FloatCapability::CORRECTLY_ROUNDED_DIVIDE_SQRT),
    (ZE_DEVICE_FP_FLAG_SOFT_FLOAT, FloatCapability::SOFT_FLOAT),
];

pub struct Properties {
    pub description: Description,
    /// The number of its first group of engines that run kernels.
    pub compute_group: u32,
    pub max_threads: u32,
    /// The bits of a kernel's times that count.
    pub tick_mask: u64,
}

impl Properties {
    /// `None` if it is not an Intel GPU that runs kernels.
    pub fn query(platform: &Platform, device: Handle, number: u32) -> Result<Option<Self>> {
        let api = platform.api;
        let mut driver = typed!(ze_driver_properties_t, ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES);
        let mut basic = typed!(ze_device_properties_t, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2);
        let mut compute =
            typed!(ze_device_compute_properties_t, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES);
        let mut code =
            typed!(ze_device_module_properties_t, ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES);
        let memory =
            typed!(ze_device_memory_properties_t, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
        let group = typed!(
            ze_command_queue_group_properties_t,
            ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES
        );
        // SAFETY: the handles are the driver's, and each struct says what it is.
        let (memories, groups) = unsafe {
            api.zeDeviceGetProperties(device, &mut basic)?;
            if (basic.r#type, basic.vendorId) != (ZE_DEVICE_TYPE_GPU, INTEL) {
                return Ok(None);
            }
            api.zeDriverGetProperties(platform.driver, &mut driver)?;
            api.zeDeviceGetComputeProperties(device, &mut compute)?;
            api.zeDeviceGetModuleProperties(device, &mut code)?;
            (
                list(memory, |count, all| api.zeDeviceGetMemoryProperties(device, count, all))?,
                list(group, |n, all| api.zeDeviceGetCommandQueueGroupProperties(device, n, all))?,
            )
        };
        let computes = |group: &ze_command_queue_group_properties_t| {
            group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0
        };
        let Some(compute_group) = groups.iter().position(computes) else { return Ok(None) };
        let units = basic.numSlices * basic.numSubslicesPerSlice * basic.numEUsPerSubslice;
        let (hardware_threads, max_threads) =
            (units * basic.numThreadsPerEU, compute.maxTotalGroupSize);
        let sizes = compute.subGroupSizes.into_iter().take(compute.numSubGroupSizes as usize);
        let warp = sizes.max().unwrap_or(basic.physicalEUSimdWidth);
        let filling_blocks = (hardware_threads * warp / DEFAULT_THREADS).max(1);
        let limits = GridLimits::new(
            [compute.maxGroupCountX, max_threads],
            [filling_blocks, DEFAULT_THREADS],
            warp,
        );
        let threads = [compute.maxGroupSizeX, compute.maxGroupSizeY, compute.maxGroupSizeZ];
        let blocks = [compute.maxGroupCountX, compute.maxGroupCountY, compute.maxGroupCountZ];
        let memory = memories.iter().map(|memory| memory.totalSize).sum();
        let numbers = DeviceInfo {
            platform: Some("Level Zero"),
            vendor: Some("Intel"),
            vendor_id: Some(INTEL),
            compute_units: Some(units),
            max_clock_mhz: Some(basic.coreClockRate),
            memory_clock_mhz: memories.first().map(|memory| memory.maxClockRate),
            max_allocation_bytes: Some(basic.maxMemAllocSize),
            local_memory_bytes: Some(compute.maxSharedLocalMemory.into()),
            float: [code.fp32flags, code.fp64flags, code.fp16flags].map(|f| Some(capability(f))),
            driver_id: Some(number),
            ..gpu_info(&limits, threads, blocks, memory)
        };
        let (version, parallelism) = (driver.driverVersion, hardware_threads.into());
        let clock_hz = basic.timerResolution;
        let tick_mask = u64::MAX >> (64 - basic.kernelTimestampValidBits.clamp(1, 64));
        let description = Description {
            name: format!("Intel GPU {:#06x}", basic.deviceId),
            product: text(&basic.name),
            uid: uid(basic.uuid),
            driver_version: format!(
                "{}.{}.{}",
                version >> 24,
                version >> 16 & 0xff,
                version & 0xffff
            ),
            numbers,
            capabilities: Capabilities {
                grid: Some(limits),
                remote: true,
                zero_copy: false,
                memory,
                clock_hz,
                parallelism,
            },
        };
        Ok(Some(Self { description, tick_mask, compute_group: compute_group as u32, max_threads }))
    }
}

fn capability(flags: u32) -> FloatCapability {
    FLOAT_FLAGS.iter().filter(|(flag, _)| flags & flag != 0).map(|&(_, named)| named).collect()
}
