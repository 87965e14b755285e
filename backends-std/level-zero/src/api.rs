//! The part of Level Zero that lighter uses. All of it is in version 1.4.

use std::ffi::c_char;

use lighter_core::DeviceError;
use lighter_gpu::library::output;
use lighter_gpu::{Result, Severity, driver_api, vendor_types};

/// Any of the driver's objects.
pub type Handle = usize;

vendor_types! {
    const ZE_RESULT_NOT_READY = 1;
    const ZE_RESULT_ERROR_DEVICE_LOST = 0x7000_0001;
    const ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY = 0x7000_0002;
    const ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY = 0x7000_0003;
    const ZE_RESULT_ERROR_MODULE_BUILD_FAILURE = 0x7000_0004;
    const ZE_RESULT_ERROR_MODULE_LINK_FAILURE = 0x7000_0005;
    const ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET = 0x7000_0006;
    const ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS = 0x7001_0000;
    const ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE = 0x7002_0000;
    const ZE_RESULT_ERROR_UNINITIALIZED = 0x7800_0001;
    const ZE_RESULT_ERROR_UNSUPPORTED_FEATURE = 0x7800_0003;
    const ZE_RESULT_ERROR_INVALID_ARGUMENT = 0x7800_0004;
    const ZE_RESULT_ERROR_UNSUPPORTED_SIZE = 0x7800_0009;
    const ZE_RESULT_ERROR_INVALID_NATIVE_BINARY = 0x7800_000f;
    const ZE_RESULT_ERROR_INVALID_GLOBAL_NAME = 0x7800_0010;
    const ZE_RESULT_ERROR_INVALID_KERNEL_NAME = 0x7800_0011;
    const ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION = 0x7800_0013;
    const ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE = 0x7800_0016;
    const ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED = 0x7800_0018;
    const ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES = 0x1;
    const ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES = 0x4;
    const ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES = 0x5;
    const ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES = 0x6;
    const ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES = 0x7;
    const ZE_STRUCTURE_TYPE_CONTEXT_DESC = 0xd;
    const ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC = 0xe;
    const ZE_STRUCTURE_TYPE_EVENT_POOL_DESC = 0x10;
    const ZE_STRUCTURE_TYPE_EVENT_DESC = 0x11;
    const ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC = 0x15;
    const ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC = 0x16;
    const ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES = 0x17;
    const ZE_STRUCTURE_TYPE_MODULE_DESC = 0x1b;
    const ZE_STRUCTURE_TYPE_MODULE_PROPERTIES = 0x1c;
    const ZE_STRUCTURE_TYPE_KERNEL_DESC = 0x1d;
    const ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES = 0x1e;
    const ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC = 0x2_0002;
    const ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2 = 0x2_0006;
    const ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC = 0x2_0001;
    const ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE = 1;
    const ZE_INIT_FLAG_GPU_ONLY = 1;
    const ZE_DEVICE_TYPE_GPU = 1;
    const ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE = 1;
    const ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS = 2;
    const ZE_EVENT_POOL_FLAG_HOST_VISIBLE = 1;
    const ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP = 4;
    const ZE_EVENT_SCOPE_FLAG_HOST = 4;
    const ZE_MEMORY_TYPE_HOST = 1;
    const ZE_MODULE_FORMAT_IL_SPIRV = 0;
    const ZE_MODULE_FORMAT_NATIVE = 1;
    const ZE_MODULE_PROPERTY_FLAG_IMPORTS = 1;
    const ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST = 1;
    const ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE = 2;
    const ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED = 4;
    const ZE_DEVICE_FP_FLAG_DENORM = 1;
    const ZE_DEVICE_FP_FLAG_INF_NAN = 2;
    const ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST = 4;
    const ZE_DEVICE_FP_FLAG_ROUND_TO_ZERO = 8;
    const ZE_DEVICE_FP_FLAG_ROUND_TO_INF = 16;
    const ZE_DEVICE_FP_FLAG_FMA = 32;
    const ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT = 64;
    const ZE_DEVICE_FP_FLAG_SOFT_FLOAT = 128;

    struct ze_driver_properties_t { stype: u32, pNext: usize, uuid: [u8; 16], driverVersion: u32 }
    struct ze_device_properties_t {
        stype: u32, pNext: usize, r#type: u32, vendorId: u32, deviceId: u32, flags: u32,
        subdeviceId: u32, coreClockRate: u32, maxMemAllocSize: u64, maxHardwareContexts: u32,
        maxCommandQueuePriority: u32, numThreadsPerEU: u32, physicalEUSimdWidth: u32,
        numEUsPerSubslice: u32, numSubslicesPerSlice: u32, numSlices: u32, timerResolution: u64,
        timestampValidBits: u32, kernelTimestampValidBits: u32, uuid: [u8; 16], name: [u8; 256],
    }
    struct ze_device_compute_properties_t {
        stype: u32, pNext: usize, maxTotalGroupSize: u32,
        maxGroupSizeX: u32, maxGroupSizeY: u32, maxGroupSizeZ: u32,
        maxGroupCountX: u32, maxGroupCountY: u32, maxGroupCountZ: u32,
        maxSharedLocalMemory: u32, numSubGroupSizes: u32, subGroupSizes: [u32; 8],
    }
    struct ze_device_module_properties_t {
        stype: u32, pNext: usize, spirvVersionSupported: u32, flags: u32,
        fp16flags: u32, fp32flags: u32, fp64flags: u32,
        maxArgumentsSize: u32, printfBufferSize: u32, nativeKernelSupported: [u8; 16],
    }
    struct ze_device_memory_properties_t {
        stype: u32, pNext: usize, flags: u32, maxClockRate: u32, maxBusWidth: u32,
        totalSize: u64, name: [u8; 256],
    }
    struct ze_command_queue_group_properties_t {
        stype: u32, pNext: usize, flags: u32, maxMemoryFillPatternSize: usize, numQueues: u32,
    }
    struct ze_context_desc_t { stype: u32, pNext: usize, flags: u32 }
    struct ze_command_queue_desc_t {
        stype: u32, pNext: usize, ordinal: u32, index: u32, flags: u32, mode: u32, priority: u32,
    }
    struct ze_event_pool_desc_t { stype: u32, pNext: usize, flags: u32, count: u32 }
    struct ze_event_desc_t { stype: u32, pNext: usize, index: u32, signal: u32, wait: u32 }
    struct ze_device_mem_alloc_desc_t { stype: u32, pNext: usize, flags: u32, ordinal: u32 }
    struct ze_relaxed_allocation_limits_exp_desc_t { stype: u32, pNext: usize, flags: u32 }
    struct ze_host_mem_alloc_desc_t { stype: u32, pNext: usize, flags: u32 }
    struct ze_memory_allocation_properties_t {
        stype: u32, pNext: usize, r#type: u32, id: u64, pageSize: u64,
    }
    struct ze_module_desc_t {
        stype: u32, pNext: usize, format: u32, inputSize: usize, pInputModule: usize,
        pBuildFlags: usize, pConstants: usize,
    }
    struct ze_module_program_exp_desc_t {
        stype: u32, pNext: usize, count: u32, inputSizes: usize, pInputModules: usize,
        pBuildFlags: usize, pConstants: usize,
    }
    struct ze_module_properties_t { stype: u32, pNext: usize, flags: u32 }
    struct ze_kernel_desc_t { stype: u32, pNext: usize, flags: u32, pKernelName: usize }
    struct ze_kernel_properties_t {
        stype: u32, pNext: usize, numKernelArgs: u32,
        requiredGroupSizeX: u32, requiredGroupSizeY: u32, requiredGroupSizeZ: u32,
        requiredNumSubGroups: u32, requiredSubgroupSize: u32, maxSubgroupSize: u32,
        maxNumSubgroups: u32, localMemSize: u32, privateMemSize: u32, spillMemSize: u32,
        uuid: [u8; 32],
    }
    struct ze_copy_region_t {
        originX: u32, originY: u32, originZ: u32, width: u32, height: u32, depth: u32,
    }
    struct ze_kernel_timestamp_data_t { kernelStart: u64, kernelEnd: u64 }
    struct ze_group_count_t { groupCountX: u32, groupCountY: u32, groupCountZ: u32 }
}

/// A struct with its `stype`, the fields that are given, and zeros.
macro_rules! typed {
    ($name:ident, $stype:expr $(, $field:ident: $value:expr)* $(,)?) => {
        $name { stype: $stype, $($field: $value,)* ..Default::default() }
    };
}
pub(crate) use typed;

driver_api! {
    Api, "libze_loader.so.1";
    fn zeInit(flags: u32);
    fn zeDriverGet(count: *mut u32, drivers: *mut Handle);
    fn zeDriverGetProperties(driver: Handle, properties: &mut ze_driver_properties_t);
    fn zeDriverGetExtensionFunctionAddress(driver: Handle, name: *const c_char, function: *mut usize);
    fn zeDeviceGet(driver: Handle, count: *mut u32, devices: *mut Handle);
    fn zeDeviceGetProperties(device: Handle, properties: &mut ze_device_properties_t);
    fn zeDeviceGetComputeProperties(device: Handle, properties: &mut ze_device_compute_properties_t);
    fn zeDeviceGetModuleProperties(device: Handle, properties: &mut ze_device_module_properties_t);
    fn zeDeviceGetMemoryProperties(
        device: Handle, count: *mut u32, properties: *mut ze_device_memory_properties_t,
    );
    fn zeDeviceGetCommandQueueGroupProperties(
        device: Handle, count: *mut u32, properties: *mut ze_command_queue_group_properties_t,
    );
    fn zeDeviceGetStatus(device: Handle);
    fn zeDeviceCanAccessPeer(device: Handle, peer: Handle, can: *mut u8);
    fn zeContextCreate(driver: Handle, description: &ze_context_desc_t, context: *mut Handle);
    fn zeMemAllocDevice(
        context: Handle, description: &ze_device_mem_alloc_desc_t,
        size: usize, alignment: usize, device: Handle, addr: *mut usize,
    );
    fn zeMemAllocHost(
        context: Handle, description: &ze_host_mem_alloc_desc_t,
        size: usize, alignment: usize, addr: *mut usize,
    );
    fn zeMemAllocShared(
        context: Handle, on_device: &ze_device_mem_alloc_desc_t, on_host: &ze_host_mem_alloc_desc_t,
        size: usize, alignment: usize, device: Handle, addr: *mut usize,
    );
    fn zeMemGetAllocProperties(
        context: Handle, addr: usize, properties: &mut ze_memory_allocation_properties_t,
        device: *mut Handle,
    );
    fn zeMemFree(context: Handle, addr: usize);
    fn zeCommandListCreateImmediate(
        context: Handle, device: Handle, description: &ze_command_queue_desc_t, list: *mut Handle,
    );
    fn zeCommandListDestroy(list: Handle);
    fn zeCommandListAppendBarrier(list: Handle, done: Handle, count: u32, after: *const Handle);
    fn zeCommandListAppendMemoryCopy(
        list: Handle, to: usize, from: usize, size: usize,
        done: Handle, count: u32, after: *const Handle,
    );
    fn zeCommandListAppendMemoryCopyRegion(
        list: Handle, to: usize, to_region: &ze_copy_region_t, to_pitch: u32, to_slice: u32,
        from: usize, from_region: &ze_copy_region_t, from_pitch: u32, from_slice: u32,
        done: Handle, count: u32, after: *const Handle,
    );
    fn zeCommandListAppendMemoryFill(
        list: Handle, addr: usize, pattern: &u32, pattern_size: usize, size: usize,
        done: Handle, count: u32, after: *const Handle,
    );
    fn zeCommandListAppendLaunchKernel(
        list: Handle, kernel: Handle, groups: &ze_group_count_t,
        done: Handle, count: u32, after: *const Handle,
    );
    fn zeEventPoolCreate(
        context: Handle, description: &ze_event_pool_desc_t,
        count: u32, devices: *const Handle, pool: *mut Handle,
    );
    fn zeEventPoolDestroy(pool: Handle);
    fn zeEventCreate(pool: Handle, description: &ze_event_desc_t, event: *mut Handle);
    fn zeEventDestroy(event: Handle);
    fn zeEventHostReset(event: Handle);
    fn zeEventHostSynchronize(event: Handle, timeout: u64);
    fn zeEventQueryKernelTimestamp(event: Handle, global_and_context: *mut [ze_kernel_timestamp_data_t; 2]);
    fn zeEventQueryStatus(event: Handle);
    fn zeModuleCreate(
        context: Handle, device: Handle, description: &ze_module_desc_t,
        module: *mut Handle, log: *mut Handle,
    );
    fn zeModuleDestroy(module: Handle);
    fn zeModuleGetProperties(module: Handle, properties: &mut ze_module_properties_t);
    fn zeModuleDynamicLink(count: u32, modules: *const Handle, log: *mut Handle);
    fn zeModuleBuildLogGetString(log: Handle, size: *mut usize, text: *mut u8);
    fn zeModuleBuildLogDestroy(log: Handle);
    fn zeModuleGetGlobalPointer(module: Handle, name: *const c_char, size: *mut usize, addr: *mut usize);
    fn zeKernelCreate(module: Handle, description: &ze_kernel_desc_t, kernel: *mut Handle);
    fn zeKernelDestroy(kernel: Handle);
    fn zeKernelGetProperties(kernel: Handle, properties: &mut ze_kernel_properties_t);
    fn zeKernelSetIndirectAccess(kernel: Handle, flags: u32);
    fn zeKernelSetGroupSize(kernel: Handle, x: u32, y: u32, z: u32);
    fn zeKernelSetArgumentValue(kernel: Handle, index: u32, size: usize, value: &usize);
}

impl Api {
    pub fn failure(&self, call: &'static str, code: u32) -> DeviceError {
        // After a start that succeeded, that is how the loader says that it has shut down.
        if code == ZE_RESULT_ERROR_UNINITIALIZED && !["zeInit", "zeDriverGet"].contains(&call) {
            lighter_gpu::exit::wait();
        }
        let severity = match code {
            ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY => Severity::OutOfMemory,
            ZE_RESULT_ERROR_UNSUPPORTED_SIZE if call == "zeMemAllocDevice" => Severity::OutOfMemory,
            ZE_RESULT_ERROR_DEVICE_LOST => Severity::Fault,
            _ => Severity::Failure,
        };
        severity.error(call, code, meaning(code))
    }
}

/// Level Zero has no words of its own for its codes.
fn meaning(code: u32) -> Option<&'static str> {
    Some(match code {
        ZE_RESULT_ERROR_DEVICE_LOST => "the device hung, was reset or was removed",
        ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY => "out of host memory",
        ZE_RESULT_ERROR_MODULE_BUILD_FAILURE => "the module does not build",
        ZE_RESULT_ERROR_MODULE_LINK_FAILURE => "the module does not link",
        ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET => "the device needs a reset",
        ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS => "permission denied",
        ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE => "a library that the driver needs is missing",
        ZE_RESULT_ERROR_UNINITIALIZED => "no driver is available, or it has shut down",
        ZE_RESULT_ERROR_UNSUPPORTED_FEATURE => "the driver lacks this feature",
        ZE_RESULT_ERROR_INVALID_ARGUMENT => "invalid argument",
        ZE_RESULT_ERROR_UNSUPPORTED_SIZE => "the device does not take this size",
        ZE_RESULT_ERROR_INVALID_NATIVE_BINARY => "the code is for another device",
        ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION => "the block is too large for the kernel",
        ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE => "a kernel argument is not one word",
        ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED => "the module has unresolved symbols",
        _ => return None,
    })
}

/// All that a call lists, when it is asked first for their count. Each starts as `blank`.
pub fn list<T: Clone>(blank: T, call: impl Fn(*mut u32, *mut T) -> Result) -> Result<Vec<T>> {
    let mut count = output(|count| call(count, std::ptr::null_mut()))?;
    let mut all = vec![blank; count as usize];
    if count > 0 {
        call(&raw mut count, all.as_mut_ptr())?;
    }
    all.truncate(count as usize);
    Ok(all)
}
