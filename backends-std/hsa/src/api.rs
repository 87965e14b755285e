//! The part of the HSA runtime, and of AMD's extension to it, that lighter uses.

use std::ffi::{c_char, c_void};

use lighter_core::DeviceError;
use lighter_device_api::Error;
use lighter_gpu::{Result, Severity, driver_api, library, vendor_types};

/// An agent, pool, ISA, signal, reader, executable or symbol: a struct of one word in C.
pub type Handle = u64;
pub type Visit = unsafe extern "C" fn(Handle, *mut c_void) -> u32;

vendor_types! {
    const HSA_STATUS_ERROR = 0x1000;
    const HSA_STATUS_ERROR_INVALID_ALLOCATION = 0x1003;
    const HSA_STATUS_ERROR_OUT_OF_RESOURCES = 0x1008;
    const HSA_STATUS_ERROR_INVALID_SYMBOL_NAME = 0x1013;
    const HSA_STATUS_ERROR_MEMORY_FAULT = 43;
    const HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY = 3;
    const HSA_AGENT_INFO_NAME = 0;
    const HSA_AGENT_INFO_PROFILE = 4;
    const HSA_AGENT_INFO_WAVEFRONT_SIZE = 6;
    const HSA_AGENT_INFO_WORKGROUP_MAX_DIM = 7;
    const HSA_AGENT_INFO_WORKGROUP_MAX_SIZE = 8;
    const HSA_AGENT_INFO_GRID_MAX_DIM = 9;
    const HSA_AGENT_INFO_QUEUE_MIN_SIZE = 13;
    const HSA_AGENT_INFO_QUEUE_MAX_SIZE = 14;
    const HSA_AGENT_INFO_DEVICE = 17;
    const HSA_AGENT_INFO_VERSION_MAJOR = 21;
    const HSA_AGENT_INFO_VERSION_MINOR = 22;
    const HSA_AMD_AGENT_INFO_CHIP_ID = 0xa000;
    const HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT = 0xa002;
    const HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY = 0xa003;
    const HSA_AMD_AGENT_INFO_DRIVER_NODE_ID = 0xa004;
    const HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY = 0xa008;
    const HSA_AMD_AGENT_INFO_PRODUCT_NAME = 0xa009;
    const HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU = 0xa00a;
    const HSA_AMD_AGENT_INFO_UUID = 0xa011;
    const HSA_DEVICE_TYPE_CPU = 0;
    const HSA_DEVICE_TYPE_GPU = 1;
    const HSA_ISA_INFO_NAME_LENGTH = 0;
    const HSA_ISA_INFO_NAME = 1;
    const HSA_AMD_MEMORY_POOL_INFO_SEGMENT = 0;
    const HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS = 1;
    const HSA_AMD_MEMORY_POOL_INFO_SIZE = 2;
    const HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED = 5;
    const HSA_AMD_SEGMENT_GLOBAL = 0;
    const HSA_AMD_SEGMENT_GROUP = 3;
    const HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT = 1;
    const HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED = 2;
    const HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED = 4;
    const HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS = 0;
    const HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED = 0;
    const HSA_EXT_POINTER_TYPE_UNKNOWN = 0;
    const HSA_EXT_POINTER_TYPE_LOCKED = 2;
    const HSA_AMD_GPU_MEMORY_FAULT_EVENT = 0;
    const HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT = 0;
    const HSA_EXECUTABLE_SYMBOL_INFO_TYPE = 0;
    const HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE = 9;
    const HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS = 21;
    const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT = 22;
    const HSA_SYMBOL_KIND_VARIABLE = 0;
    const HSA_QUEUE_TYPE_MULTI = 0;
    const HSA_PACKET_TYPE_KERNEL_DISPATCH = 2;
    const HSA_PACKET_TYPE_BARRIER_AND = 3;
    const HSA_PACKET_HEADER_BARRIER = 8;
    const HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE = 9;
    const HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE = 11;
    const HSA_FENCE_SCOPE_SYSTEM = 2;
    const HSA_SIGNAL_CONDITION_LT = 2;
    const HSA_WAIT_STATE_BLOCKED = 0;
    const HSA_WAIT_STATE_ACTIVE = 1;
    const hsaHostToDevice = 1;
    const hsaDeviceToHost = 2;
    const hsaDeviceToDevice = 3;

    struct hsa_queue_t {
        r#type: u32, features: u32, base_address: usize, doorbell_signal: Handle,
        size: u32, reserved1: u32, id: u64,
    }
    struct hsa_kernel_dispatch_packet_t {
        header: u16, setup: u16,
        workgroup_size_x: u16, workgroup_size_y: u16, workgroup_size_z: u16, reserved0: u16,
        grid_size_x: u32, grid_size_y: u32, grid_size_z: u32,
        private_segment_size: u32, group_segment_size: u32,
        kernel_object: u64, kernarg_address: usize, reserved2: u64, completion_signal: Handle,
    }
    struct hsa_barrier_and_packet_t {
        header: u16, reserved0: u16, reserved1: u32,
        dep_signal: [Handle; 5], reserved2: u64, completion_signal: Handle,
    }
    struct hsa_amd_pointer_info_t {
        size: u32, r#type: u32, agentBaseAddress: usize, hostBaseAddress: usize, sizeInBytes: usize,
        userData: usize, agentOwner: Handle, global_flags: u32,
    }
    struct hsa_pitched_ptr_t { base: usize, pitch: usize, slice: usize }
    struct hsa_amd_profiling_dispatch_time_t { start: u64, end: u64 }
    struct hsa_dim3_t { x: u32, y: u32, z: u32 }
    struct hsa_amd_gpu_memory_fault_info_t {
        agent: Handle, virtual_address: usize, fault_reason_mask: u32,
    }
    struct hsa_amd_event_t { event_type: u32, memory_fault: hsa_amd_gpu_memory_fault_info_t }
}

/// Newer than the headers that the layout is checked against; an older runtime refuses it.
pub const HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY: u32 = 0xa016;

driver_api! {
    Api, "libhsa-runtime64.so.1", hsa_status_string;
    fn hsa_init();
    fn hsa_system_get_info(attribute: u32, value: *mut c_void);
    fn hsa_iterate_agents(visit: Visit, data: *mut c_void);
    fn hsa_agent_get_info(agent: Handle, attribute: u32, value: *mut c_void);
    fn hsa_agent_iterate_isas(agent: Handle, visit: Visit, data: *mut c_void);
    fn hsa_isa_get_info_alt(isa: Handle, attribute: u32, value: *mut c_void);
    fn hsa_amd_agent_iterate_memory_pools(agent: Handle, visit: Visit, data: *mut c_void);
    fn hsa_amd_memory_pool_get_info(pool: Handle, attribute: u32, value: *mut c_void);
    fn hsa_amd_agent_memory_pool_get_info(
        agent: Handle, pool: Handle, attribute: u32, value: *mut u32,
    );
    fn hsa_amd_register_system_event_handler(
        handler: unsafe extern "C" fn(*const hsa_amd_event_t, *const c_void) -> u32,
        data: *const c_void,
    );
    fn hsa_amd_memory_pool_allocate(pool: Handle, size: usize, flags: u32, addr: *mut usize);
    fn hsa_amd_memory_pool_free(addr: usize);
    fn hsa_amd_agents_allow_access(
        count: u32, agents: *const Handle, flags: *const u32, addr: usize,
    );
    fn hsa_amd_memory_lock(
        addr: usize, size: usize, agents: *const Handle, count: i32, agent_addr: *mut usize,
    );
    fn hsa_amd_memory_unlock(addr: usize);
    fn hsa_amd_pointer_info(
        addr: usize, info: &mut hsa_amd_pointer_info_t,
        allocate: unsafe extern "C" fn(usize) -> *mut c_void,
        count: &mut u32, agents: &mut *mut Handle,
    );
    fn hsa_amd_memory_fill(addr: usize, word: u32, count: usize);
    fn hsa_amd_memory_async_copy(
        to: usize, to_agent: Handle, from: usize, from_agent: Handle, size: usize,
        count: u32, after: *const Handle, done: Handle,
    );
    fn hsa_amd_memory_async_copy_rect(
        to: &hsa_pitched_ptr_t, to_offset: &hsa_dim3_t,
        from: &hsa_pitched_ptr_t, from_offset: &hsa_dim3_t,
        range: &hsa_dim3_t, agent: Handle, direction: u32,
        count: u32, after: *const Handle, done: Handle,
    );
    fn hsa_signal_create(value: i64, count: u32, consumers: *const Handle, signal: *mut Handle);
    fn hsa_signal_destroy(signal: Handle);
    fn hsa_amd_profiling_set_profiler_enabled(queue: usize, enable: i32);
    fn hsa_amd_profiling_get_dispatch_time(
        agent: Handle, signal: Handle, time: *mut hsa_amd_profiling_dispatch_time_t,
    );
    fn hsa_queue_create(
        agent: Handle, size: u32, kind: u32,
        on_error: unsafe extern "C" fn(u32, *const hsa_queue_t, *const c_void), data: *const c_void,
        private_segment_size: u32, group_segment_size: u32, queue: *mut *const hsa_queue_t,
    );
    fn hsa_code_object_reader_create_from_memory(code: *const u8, size: usize, reader: *mut Handle);
    fn hsa_code_object_reader_destroy(reader: Handle);
    fn hsa_executable_create_alt(
        profile: u32, rounding: u32, options: *const c_char, executable: *mut Handle,
    );
    fn hsa_executable_load_agent_code_object(
        executable: Handle, agent: Handle, reader: Handle,
        options: *const c_char, loaded: *mut Handle,
    );
    fn hsa_executable_freeze(executable: Handle, options: *const c_char);
    fn hsa_executable_destroy(executable: Handle);
    fn hsa_executable_get_symbol_by_name(
        executable: Handle, name: *const c_char, agent: &Handle, symbol: *mut Handle,
    );
    fn hsa_executable_symbol_get_info(symbol: Handle, attribute: u32, value: *mut c_void);
}

impl Api {
    /// Only an allocation runs out of memory: the same statuses mean much else in other calls. The
    /// second is for a size beyond the whole pool.
    pub fn failure(&self, call: &'static str, code: u32) -> DeviceError {
        let codes = [HSA_STATUS_ERROR_OUT_OF_RESOURCES, HSA_STATUS_ERROR_INVALID_ALLOCATION];
        let full = call == "hsa_amd_memory_pool_allocate" && codes.contains(&code);
        let severity = if full { Severity::OutOfMemory } else { Severity::Failure };
        severity.error(call, code, self.text(code))
    }
}

/// The functions on signals and queues, which return no status.
pub struct Atomics {
    pub store: unsafe extern "C" fn(Handle, i64),
    pub load: unsafe extern "C" fn(Handle) -> i64,
    pub wait: unsafe extern "C" fn(Handle, u32, i64, u64, u32) -> i64,
    pub add_write_index: unsafe extern "C" fn(*const hsa_queue_t, u64) -> u64,
    pub load_read_index: unsafe extern "C" fn(*const hsa_queue_t) -> u64,
}

impl Atomics {
    pub fn find(api: &Api) -> Result<Self, Error> {
        // SAFETY: the types are those of the header.
        unsafe {
            Ok(Self {
                store: library::function(api.library, "hsa_signal_store_screlease")?,
                load: library::function(api.library, "hsa_signal_load_scacquire")?,
                wait: library::function(api.library, "hsa_signal_wait_scacquire")?,
                add_write_index: library::function(
                    api.library,
                    "hsa_queue_add_write_index_relaxed",
                )?,
                load_read_index: library::function(
                    api.library,
                    "hsa_queue_load_read_index_scacquire",
                )?,
            })
        }
    }
}

/// All the handles that one of the runtime's `iterate` functions visits.
pub fn collect(iterate: impl FnOnce(Visit, *mut c_void) -> Result) -> Result<Vec<Handle>> {
    unsafe extern "C" fn push(handle: Handle, all: *mut c_void) -> u32 {
        // SAFETY: it is the vector below.
        unsafe { (*all.cast::<Vec<Handle>>()).push(handle) };
        0
    }
    library::output(|all: *mut Vec<Handle>| iterate(push, all.cast()))
}
