//! One GPU, in a context that it shares with the other devices of its driver.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};

use lighter_core::{DeviceError, HostRange};
use lighter_device_api::{Error, Handles};
use lighter_gpu::library::output;
use lighter_gpu::{ALIGNMENT, Description, Driver, HostAccess, Memory, Mutex, Result};
use lighter_image::{Image, Target};
use lighter_os::log::Component;

use crate::api::*;
use crate::module::{Kernel, Module};
use crate::properties::Properties;
use crate::stream::Stream;

/// From this size, pageable memory goes to the driver, which pins it for the copy.
const PAGEABLE_BYTES: usize = 1 << 20;

/// One driver.
pub struct Platform {
    pub api: &'static Api,
    pub driver: Handle,
    /// Zero until a device has started.
    context: AtomicUsize,
    starting: Mutex<()>,
}

impl Platform {
    pub fn new(api: &'static Api, driver: Handle) -> &'static Self {
        let (context, starting) = Default::default();
        Box::leak(Box::new(Self { api, driver, context, starting }))
    }

    pub fn context(&self) -> Handle {
        self.context.load(Ordering::Acquire)
    }

    /// Whether `addr` lies in host memory that the driver has allocated.
    fn is_pinned(&self, addr: usize) -> bool {
        let mut found = typed!(
            ze_memory_allocation_properties_t,
            ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES
        );
        // SAFETY: any address may be asked about, and the device need not be asked for.
        let asked = unsafe {
            self.api.zeMemGetAllocProperties(self.context(), addr, &mut found, null_mut())
        };
        asked.is_ok() && found.r#type == ZE_MEMORY_TYPE_HOST
    }

    /// Calls one of the two functions by which Intel's driver pins memory. That which unpins
    /// takes no size, and ignores it.
    fn pinning(&self, name: &'static CStr, addr: usize, size: usize) -> Result {
        type Pinning = Option<unsafe extern "C" fn(Handle, usize, usize) -> u32>;
        let (api, driver) = (self.api, self.driver);
        // SAFETY: the result has a place.
        let found = output(|out: *mut Pinning| unsafe {
            api.zeDriverGetExtensionFunctionAddress(driver, name.as_ptr(), out.cast())
        });
        let missing = DeviceError::Unsupported("this Level Zero driver cannot pin memory");
        // SAFETY: the driver checks the range.
        match unsafe { found.ok().flatten().ok_or(missing)?(driver, addr, size) } {
            0 => Ok(()),
            code => Err(api.failure(name.to_str().unwrap_or_default(), code)),
        }
    }
}

pub struct LevelZero {
    pub platform: &'static Platform,
    pub device: Handle,
    pub properties: Properties,
}

impl LevelZero {
    /// Whether `size` fits the device, but is more than the driver allocates at once unless asked.
    /// That is 4 GiB on many GPUs.
    fn is_outsize(&self, size: usize) -> bool {
        let Description { numbers, capabilities, .. } = &self.properties.description;
        let size = size as u64;
        size <= capabilities.memory && numbers.max_allocation_bytes.is_some_and(|most| size > most)
    }
}

impl Driver for LevelZero {
    type Stream = Stream;
    type Code = Module;
    type Function = Kernel;

    const COMPONENT: Component = Component::LevelZero;
    const STRUCTORS: Option<[&CStr; 2]> = Some([c"spirv$device$init", c"spirv$device$fini"]);

    fn accepted(&self) -> String {
        format!("SPIR-V, or native code for {}", self.properties.description.name)
    }

    /// Only the driver can tell whether native code is for this device, so SPIR-V scores higher.
    fn suitability(&self, target: &Target) -> Option<u32> {
        match target {
            Target::SpirV => Some(2),
            Target::Zebin => Some(1),
            _ => None,
        }
    }

    fn description(&self) -> &Description {
        &self.properties.description
    }

    fn start(&self) -> Result {
        let Platform { api, driver, context, starting } = self.platform;
        let _starting = starting.lock();
        if self.platform.context() == 0 {
            let description = typed!(ze_context_desc_t, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
            // SAFETY: the result has a place.
            let new = output(|out| unsafe { api.zeContextCreate(*driver, &description, out) })?;
            context.store(new, Ordering::Release);
        }
        Ok(())
    }

    fn allocate(&self, memory: Memory, size: usize) -> Result<usize> {
        let (api, context, device) = (self.platform.api, self.platform.context(), self.device);
        let relaxed = typed!(ze_relaxed_allocation_limits_exp_desc_t,
            ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
            flags: ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE);
        let next = if self.is_outsize(size) { (&raw const relaxed).expose_provenance() } else { 0 };
        let there = typed!(ze_device_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC,
            pNext: next);
        let here = typed!(ze_host_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC,
            pNext: if memory == Memory::Pinned { next } else { 0 });
        // SAFETY: the device has started, and the result has a place.
        output(|addr| unsafe {
            match memory {
                Memory::Device => {
                    api.zeMemAllocDevice(context, &there, size, ALIGNMENT, device, addr)
                }
                Memory::Pinned => api.zeMemAllocHost(context, &here, size, ALIGNMENT, addr),
                Memory::Managed => {
                    api.zeMemAllocShared(context, &there, &here, size, ALIGNMENT, device, addr)
                }
            }
        })
    }

    fn free(&self, _: Memory, addr: usize) -> Result {
        // SAFETY: the context allocated it, and no work uses it.
        unsafe { self.platform.api.zeMemFree(self.platform.context(), addr) }
    }

    fn pin(&self, range: HostRange) -> Result<usize> {
        self.platform.pinning(c"zexDriverImportExternalPointer", range.begin.0, range.size())?;
        Ok(range.begin.0)
    }

    fn unpin(&self, addr: usize) -> Result {
        self.platform.pinning(c"zexDriverReleaseImportedPointer", addr, 0)
    }

    fn host_access(&self, range: HostRange, _threads: usize) -> HostAccess {
        match range.size() >= PAGEABLE_BYTES || self.platform.is_pinned(range.begin.0) {
            true => HostAccess::Direct(range.begin.0),
            false => HostAccess::Staged,
        }
    }

    fn reach(&self, peer: &Self, _: Option<usize>) -> Result<bool> {
        let api = self.platform.api;
        // SAFETY: both devices are one driver's, and the result has a place.
        let can =
            || output(|can| unsafe { api.zeDeviceCanAccessPeer(self.device, peer.device, can) });
        Ok(std::ptr::eq(self.platform, peer.platform) && can()? != 0)
    }

    fn stream(&'static self) -> Result<Stream> {
        Stream::new(self)
    }

    fn load(&'static self, image: &Image<'_>) -> Result<Module, Error> {
        Module::load(self, image)
    }

    fn handles(&self, stream: Option<&Stream>) -> Handles {
        Handles {
            runtime: (6, c"level_zero"),
            vendor: (8, c"intel"),
            platform: self.platform.driver,
            device: self.device,
            context: self.platform.context(),
            stream: stream.map_or(0, |stream| stream.list),
        }
    }
}
