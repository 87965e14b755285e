//! One GPU, in its primary context, which the CUDA runtime and its libraries use too.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering};

use lighter_core::{DeviceError, HostRange};
use lighter_device_api::accesses::AccessObserver;
use lighter_device_api::{Error, Handles};
use lighter_gpu::library::{output, tolerate, unless};
use lighter_gpu::{Description, Driver, HostAccess, Memory, Result};
use lighter_image::{Image, Target};
use lighter_os::log::Component;
use lighter_os::settings;

use crate::api::*;
use crate::module::{Kernel, Module};
use crate::properties::Properties;
use crate::stream::Stream;
use crate::{exit, pins};

const LIMITS: [(&str, CUlimit); 2] = [
    ("LIBOMPTARGET_STACK_SIZE", CUlimit::CU_LIMIT_STACK_SIZE),
    ("LIBOMPTARGET_HEAP_SIZE", CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE),
];

const WRONG_CONTEXT: [CUresult; 3] = [
    CUresult::CUDA_ERROR_INVALID_HANDLE,
    CUresult::CUDA_ERROR_INVALID_CONTEXT,
    CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED,
];

/// From this size, pageable memory may be handed to the driver, which stages it on one thread.
pub const PAGEABLE_BYTES: usize = 1 << 20;
/// The fewest threads that stage a range faster than that. A core often counts as two.
const STAGING_THREADS: usize = 3;

// The context that lighter last made current on this thread.
thread_local!(static ENTERED: Cell<Handle> = const { Cell::new(0) });

pub struct Cuda {
    pub api: &'static Api,
    device: CUdevice,
    pub properties: Properties,
    is_virtual: bool,
    /// Zero until the device has started.
    context: AtomicUsize,
}

impl Cuda {
    pub fn new(api: &'static Api, ordinal: i32, is_virtual: bool) -> Result<Self> {
        // SAFETY: the result has a place.
        let device = output(|device| unsafe { api.cuDeviceGet(device, ordinal) })?;
        let properties = Properties::query(api, device, ordinal)?;
        Ok(Self { api, device, properties, is_virtual, context: AtomicUsize::new(0) })
    }

    fn context(&self) -> Handle {
        self.context.load(Ordering::Acquire)
    }

    /// Makes a call on a stream again if the driver refuses it under the program's context.
    pub fn in_context<T>(&self, call: impl Fn() -> Result<T>) -> Result<T> {
        let is_about_context = |code| WRONG_CONTEXT.iter().any(|&wrong| wrong as i64 == code);
        match call() {
            Err(DeviceError::Driver(error)) if is_about_context(error.code) => {
                self.enter().and_then(|()| call())
            }
            result => result,
        }
    }

    fn set_limits(&self) -> Result {
        self.enter()?;
        LIMITS.into_iter().try_for_each(|(name, limit)| {
            // SAFETY: the context is current.
            settings::bytes(name).map_or(Ok(()), |n| unsafe { self.api.cuCtxSetLimit(limit, n) })
        })
    }
}

impl Driver for Cuda {
    type Stream = Stream;
    type Code = Module;
    type Function = Kernel;

    const COMPONENT: Component = Component::Cuda;
    const STRUCTORS: Option<[&CStr; 2]> = Some([c"nvptx$device$init", c"nvptx$device$fini"]);

    fn accepted(&self) -> String {
        match self.is_virtual {
            true => "cubins that hold their PTX (built with -g), or PTX, with --virtual-gpu".into(),
            false => self.properties.accepted(),
        }
    }

    fn suitability(&self, target: &Target) -> Option<u32> {
        self.properties.suitability(target).or(match *target {
            // The virtual GPU runs a cubin's PTX, whichever GPU that is for.
            Target::Cubin(_) | Target::Ptx(_) if self.is_virtual => Some(0),
            _ => None,
        })
    }

    fn description(&self) -> &Description {
        &self.properties.description
    }

    fn start(&self) -> Result {
        // SAFETY: the device is the driver's, and the result has a place.
        let context = output(|out| unsafe { self.api.cuDevicePrimaryCtxRetain(out, self.device) })?;
        self.context.store(context, Ordering::Release);
        exit::watch();
        self.set_limits().inspect_err(|_| {
            // SAFETY: it was retained above.
            tolerate(Component::Cuda, unsafe {
                self.api.cuDevicePrimaryCtxRelease_v2(self.device)
            });
        })
    }

    fn share_host_memory(&self) {
        if self.is_virtual {
            lighter_virtual_gpu::share_host_memory(self.device as usize);
        }
    }

    fn observe_accesses(&self, observer: &'static dyn AccessObserver) -> bool {
        self.is_virtual && lighter_virtual_gpu::observe_accesses(self.device as usize, observer)
    }

    /// The program may have changed the thread's context since the last call.
    fn enter(&self) -> Result {
        // SAFETY: the context is never released.
        unsafe { self.api.cuCtxSetCurrent(self.context()) }?;
        ENTERED.set(self.context());
        Ok(())
    }

    /// If it has, a launch or a wait finds out: see [`Cuda::in_context`].
    fn enter_for_launch(&self) -> Result {
        if ENTERED.get() == self.context() { Ok(()) } else { self.enter() }
    }

    fn allocate(&self, memory: Memory, size: usize) -> Result<usize> {
        let (api, pinned) = (self.api, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
        // SAFETY: the result has a place.
        output(|addr| unsafe {
            match memory {
                Memory::Device => api.cuMemAlloc_v2(addr, size),
                Memory::Pinned => api.cuMemHostAlloc(addr, size, pinned),
                Memory::Managed => {
                    api.cuMemAllocManaged(addr, size, CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL)
                }
            }
        })
    }

    fn free(&self, memory: Memory, addr: usize) -> Result {
        // SAFETY: `allocate` returned the address for this kind of memory.
        unsafe {
            match memory {
                Memory::Device | Memory::Managed => self.api.cuMemFree_v2(addr),
                Memory::Pinned => self.api.cuMemFreeHost(addr),
            }
        }
    }

    fn pin(&self, range: HostRange) -> Result<usize> {
        pins::pin(self.api, range)
    }

    fn unpin(&self, addr: usize) -> Result {
        pins::unpin(self.api, addr)
    }

    fn host_access(&self, range: HostRange, threads: usize) -> HostAccess {
        // The driver refuses a range that starts in one of its buffers and leaves it.
        let is_pageable = || pins::buffer(self.api, range.begin.0).is_none();
        let driver_is_faster = self.properties.is_coherent || threads < STAGING_THREADS;
        let skips_staging = driver_is_faster && range.size() >= PAGEABLE_BYTES;
        match skips_staging && is_pageable() || pins::is_one_buffer(self.api, range) {
            true => HostAccess::Direct(range.begin.0),
            false => HostAccess::Staged,
        }
    }

    /// The driver copies between any two devices; with peer access it skips the host.
    fn reach(&self, peer: &Self, _: Option<usize>) -> Result<bool> {
        let api = self.api;
        // SAFETY: both devices have started, and the result has a place.
        unsafe {
            if output(|can| api.cuDeviceCanAccessPeer(can, self.device, peer.device))? != 0 {
                let enabled = api.cuCtxEnablePeerAccess(peer.context(), 0);
                let already = CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED as u32;
                tolerate(Component::Cuda, unless(already, enabled).map(drop));
            }
        }
        Ok(true)
    }

    fn stream(&'static self) -> Result<Stream> {
        Stream::new(self)
    }

    fn load(&'static self, image: &Image<'_>) -> Result<Module, Error> {
        Module::load(self.api, image)
    }

    fn handles(&self, stream: Option<&Stream>) -> Handles {
        Handles {
            runtime: (2, c"cuda_driver"),
            vendor: (11, c"nvidia"),
            platform: 0,
            device: self.device as usize,
            context: self.context(),
            stream: stream.map_or(0, |stream| stream.handle),
        }
    }
}
