//! An image on a device: its kernels, its globals, its constructors and its destructors.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::Arc;

use lighter_core::device::{Batch, Convention, KernelId, Launch};
use lighter_core::geometry::{Grid, KernelBounds, Mode};
use lighter_core::{DeviceAddr, DeviceRange};
use lighter_device_api::{Error, Module};
use lighter_image::{Image, KernelEnvironment, Target};
use lighter_os::settings;
use parking_lot::Mutex;

use crate::device::Gpu;
use crate::library::tolerate;
use crate::memory::Block;
use crate::rpc::{Server, Service};
use crate::{Code, Driver, Function, Memory, Result};

/// Where the device runtime of LLVM 19 to 21 looks for the address and the size of its heap.
const HEAP: &CStr = c"__omp_rtl_device_memory_pool";
const DEFAULT_HEAP_BYTES: usize = 512 << 20;
/// The stems of the symbols that list constructors and destructors.
const ARRAYS: [&str; 2] = ["__init_array", "__fini_array"];

/// What a [`KernelId`] points at.
pub struct Kernel<D: Driver> {
    pub function: D::Function,
    /// `None` for a bare kernel.
    pub environment: Option<KernelEnvironment>,
    /// What serves its calls to the host, if its image can make any.
    pub rpc: Option<Arc<Service<D>>>,
}

impl<D: Driver> Kernel<D> {
    /// # Safety
    /// `id` must be from a module of a device with this driver, which lives during `'a`.
    pub unsafe fn of<'a>(id: KernelId) -> &'a Self {
        // SAFETY: it is the address of a box that the module owns.
        unsafe { &*std::ptr::with_exposed_provenance(id.0) }
    }

    fn describe(&self) -> lighter_device_api::Kernel {
        let bare = KernelBounds { mode: Mode::Bare, min_threads: None, max_threads: None };
        let bounds = self.environment.map_or(bare, |environment| environment.bounds);
        let max_threads = self.function.max_threads().min(bounds.max_threads.unwrap_or(u32::MAX));
        lighter_device_api::Kernel {
            id: KernelId(std::ptr::from_ref(self).expose_provenance()),
            bounds: KernelBounds { max_threads: Some(max_threads), ..bounds },
        }
    }
}

/// The bytes of each kernel's environment in an ELF image, by the kernel's name.
type Environments = HashMap<Box<[u8]>, Box<[u8]>>;

/// The globals that each hold the address of a constructor or destructor, by priority.
fn structors(image: &Image<'_>) -> Result<[Vec<(u32, String)>; 2], Error> {
    let is_ptx = matches!(image.target(), Target::Ptx(_));
    let ptx = str::from_utf8(if is_ptx { image.bytes() } else { &[] }).unwrap_or_default();
    let declarations =
        ptx.lines().filter(|line| line.contains(".global") || line.contains(".const"));
    let declared = declarations.filter_map(|line| line.split_once(" = ")?.0.rsplit(' ').next());
    let (spirv, mut found) = (image.spirv_symbols()?, [Vec::new(), Vec::new()]);
    let declared = declared.chain(spirv.iter().map(String::as_str));
    for name in image.symbols().map(|symbol| symbol.name).chain(declared) {
        for (stem, list) in ARRAYS.iter().zip(&mut found) {
            let rest = name.strip_prefix(stem).filter(|rest| rest.starts_with("_object_"));
            let priority = rest.and_then(|rest| rest.rsplit('_').next()?.parse().ok());
            list.extend(priority.map(|priority| (priority, name.to_owned())));
        }
    }
    found.iter_mut().for_each(|list| list.sort_by_key(|&(priority, _)| priority));
    Ok(found)
}

pub struct Loaded<D: Driver> {
    gpu: Gpu<D>,
    /// `None` if the image is not ELF.
    environments: Option<Environments>,
    structors: [Vec<(u32, String)>; 2],
    /// They are dropped before `code` is.
    kernels: Mutex<HashMap<CString, Box<Kernel<D>>>>,
    /// The globals that the device knows among its allocations.
    globals: Mutex<Vec<DeviceAddr>>,
    heap: Mutex<Option<Block<D>>>,
    rpc: Option<Server<D>>,
    code: D::Code,
}

impl<D: Driver> Loaded<D> {
    pub fn new(gpu: Gpu<D>, image: &Image<'_>) -> Result<Self, Error> {
        gpu.driver().enter()?;
        let code = gpu.driver().load(image)?;
        trace!(Module, 1, "Loaded {} bytes for {}", image.bytes().len(), image.target());
        let owned =
            image.environments().map(|(name, bytes)| (name.as_bytes().into(), bytes.into()));
        let environments = image.symbols().next().map(|_| owned.collect());
        let rpc = Server::connect(gpu, image, &code)?;
        let (kernels, globals, heap) = Default::default();
        let structors = structors(image)?;
        Ok(Self { gpu, environments, structors, kernels, globals, heap, rpc, code })
    }

    fn find_kernel(&self, name: &CStr) -> Result<Option<lighter_device_api::Kernel>, Error> {
        let mut kernels = self.kernels.lock();
        if !kernels.contains_key(name) {
            self.gpu.driver().enter()?;
            let Some(function) = self.code.function(name)? else { return Ok(None) };
            let environment = self.environment(name)?;
            let rpc = self.rpc.as_ref().map(Server::service);
            kernels.insert(name.into(), Box::new(Kernel { function, environment, rpc }));
        }
        Ok(Some(kernels[name].describe()))
    }

    /// From the image if it is ELF. PTX and SPIR-V are left to the driver to read.
    fn environment(&self, kernel: &CStr) -> Result<Option<KernelEnvironment>, Error> {
        if let Some(environments) = &self.environments {
            let bytes = environments.get(kernel.to_bytes());
            return Ok(bytes.map(|bytes| KernelEnvironment::parse(bytes)).transpose()?);
        }
        let name = format!("{}{}", kernel.to_string_lossy(), KernelEnvironment::SUFFIX);
        let Some(range) = self.named(&name)? else { return Ok(None) };
        let mut bytes = vec![0; range.size()];
        self.gpu.read(range.begin, &mut bytes)?;
        Ok(Some(KernelEnvironment::parse(&bytes)?))
    }

    fn named(&self, name: &str) -> Result<Option<DeviceRange>> {
        CString::new(name).map_or(Ok(None), |name| self.code.global(&name))
    }

    /// A global that the compiler must have made to hold one address.
    fn pointer(&self, name: &str) -> Result<DeviceAddr, Error> {
        let range = self.named(name)?.filter(|range| range.size() == size_of::<usize>());
        let missing = || Error::Other(format!("the image has no pointer named {name}"));
        range.map(|range| range.begin).ok_or_else(missing)
    }

    fn supply_heap(&self) -> Result {
        let Some(pool) = self.code.global(HEAP)?.filter(|pool| pool.size() == 16) else {
            return Ok(());
        };
        let size = settings::bytes("LIBOMPTARGET_HEAP_SIZE").unwrap_or(DEFAULT_HEAP_BYTES).max(1);
        let heap = self.gpu.own_block(Memory::Device, size)?;
        self.gpu.write(pool.begin, [heap.addr, size].map(usize::to_le_bytes).as_flattened())?;
        *self.heap.lock() = Some(heap);
        Ok(())
    }

    /// Runs the constructors (0) or the destructors (1), if their kernel has been found.
    fn run_structors(&self, which: usize) -> Result<(), Error> {
        let found = |names: [&CStr; 2]| Some(self.kernels.lock().get(names[which])?.describe());
        let Some(kernel) = D::STRUCTORS.and_then(found) else { return Ok(()) };
        let _array = self.link_array(which)?;
        let launch = Launch::new(kernel.id, Grid::SINGLE, Convention::Plain, &[]);
        Ok(self.gpu.run_batch(&Batch { launch: Some(launch), ..Batch::default() })?)
    }

    /// The linkers for NVIDIA's GPUs and for SPIR-V build no arrays of these, so this does.
    fn link_array(&self, which: usize) -> Result<Option<Block<D>>, Error> {
        let entries = &self.structors[which];
        if entries.is_empty() {
            return Ok(None);
        }
        self.gpu.driver().enter()?;
        let mut addresses = vec![[0; size_of::<usize>()]; entries.len()];
        for ((_, name), address) in entries.iter().zip(&mut addresses) {
            self.gpu.read(self.pointer(name)?, address)?;
        }
        let array = self.gpu.own_block(Memory::Device, size_of_val(&*addresses))?;
        self.gpu.write(DeviceAddr(array.addr), addresses.as_flattened())?;
        for (bound, addr) in [("start", array.addr), ("end", array.addr + array.size)] {
            let pointer = self.pointer(&format!("{}_{bound}", ARRAYS[which]))?;
            self.gpu.write(pointer, &addr.to_le_bytes())?;
        }
        trace!(Module, 2, "Listed {} functions in {}", entries.len(), ARRAYS[which]);
        Ok(Some(array))
    }
}

impl<D: Driver> Module for Loaded<D> {
    fn kernel(&self, name: &CStr) -> Result<lighter_device_api::Kernel, Error> {
        let missing =
            || Error::Other(format!("the image has no kernel {}", name.to_string_lossy()));
        self.find_kernel(name)?.ok_or_else(missing)
    }

    fn global(&self, name: &CStr) -> Result<Option<DeviceRange>, Error> {
        self.gpu.driver().enter()?;
        let global = self.code.global(name)?;
        if let Some(range) = global.filter(|range| !range.is_empty()) {
            self.gpu.state().allocations.write().insert(range.begin.0..range.end.0, None);
            self.globals.lock().push(range.begin);
        }
        Ok(global)
    }

    fn construct(&self) -> Result<(), Error> {
        if D::SUPPLIES_HEAP {
            self.supply_heap()?;
        }
        // Both are looked for now, since at exit the driver may be unusable: the process may be a
        // forked child, or the program may have reset the device.
        D::STRUCTORS.into_iter().flatten().try_for_each(|name| self.find_kernel(name).map(drop))?;
        self.run_structors(0)
    }

    fn destruct(&self) -> Result<(), Error> {
        self.run_structors(1)
    }
}

impl<D: Driver> Drop for Loaded<D> {
    fn drop(&mut self) {
        let mut allocations = self.gpu.state().allocations.write();
        self.globals.get_mut().iter().for_each(|addr| drop(allocations.remove(addr.0)));
        drop(allocations);
        tolerate(D::COMPONENT, self.gpu.driver().enter());
    }
}
