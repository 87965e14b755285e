//! An image, loaded from memory as a shared library of its own.

use std::ffi::{CStr, CString, c_void};
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};

use lighter_core::device::KernelId;
use lighter_core::geometry::{KernelBounds, Mode};
use lighter_core::{DeviceAddr, DeviceRange};
use lighter_device_api::{Error, Kernel, Module};
use lighter_image::{Image, KernelEnvironment};
use lighter_os::{debug, dynamic_loader, fork};
use object::{Object, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;

use crate::bind::Bound;
use crate::file::ImageFile;
use crate::kernel::{Entry, Kind};
use crate::openmp::{self, DeviceId, Imports, Origin, handoff, libraries};
use crate::tools;

/// The bound that flang gives a kernel that has no clause about threads.
const NO_THREAD_LIMIT: u32 = 256;

pub struct Loaded {
    origin: Origin,
    handle: Handle,
    /// The sizes of the globals that it exports.
    sizes: FxHashMap<Box<[u8]>, usize>,
    /// The kernels that have been asked for, by address.
    entries: Mutex<FxHashMap<usize, Box<Entry>>>,
    file: ImageFile,
}

/// A library that is open.
struct Handle(NonNull<c_void>);

// SAFETY: the loader's handles may be used from any thread.
unsafe impl Send for Handle {}
// SAFETY: the loader locks its own state in each call on a handle.
unsafe impl Sync for Handle {}

impl Handle {
    fn open(path: &CStr, flags: i32) -> Option<Self> {
        // SAFETY: running the program's own device code is what a device is for.
        NonNull::new(unsafe { libc::dlopen(path.as_ptr(), flags | libc::RTLD_LOCAL) }).map(Self)
    }

    /// # Safety
    /// Neither the handle nor anything found through it is used after this.
    unsafe fn close(&self) {
        // SAFETY: the caller's promise.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}

impl Loaded {
    pub fn new(device: DeviceId, image: &Image<'_>) -> Result<Self, Error> {
        let damaged = |error| Error::Other(format!("the image's imports are damaged: {error}"));
        let Bound { bytes, imports, .. } = Bound::new(image).map_err(damaged)?;
        let imports = bind_libomp(imports);
        let origin = Origin::new(device, imports);
        let failed =
            |error| Error::Other(format!("cannot put the image in a memory file: {error}"));
        let file = ImageFile::new(&bytes).map_err(failed)?;
        let path = &file.path;
        let mut opened = None;
        run_structors(origin, || {
            opened = Some(Handle::open(path, libc::RTLD_NOW).ok_or_else(last_loader_error));
        });
        let handle = opened.expect("the region has run")?;
        bind_libomp(imports);
        debug!(Sim, Module, 2, "Loaded {} bytes as {path:?}", image.bytes().len());
        let symbols = image.elf().into_iter().flat_map(|elf| elf.dynamic_symbols());
        let sizes = symbols
            .filter(|symbol| symbol.kind() == SymbolKind::Data && !symbol.is_undefined())
            .filter_map(|symbol| {
                Some((Box::<[u8]>::from(symbol.name_bytes().ok()?), symbol.size() as usize))
            });
        Ok(Self { origin, handle, sizes: sizes.collect(), entries: Mutex::default(), file })
    }

    fn identify(&self, address: usize, kind: Kind) -> KernelId {
        let _postponed = fork::postpone();
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || Box::new(Entry::new(address, kind, self.origin));
        tools::in_order(|| entries.entry(address).or_insert_with(new).id())
    }

    /// What a kernel says of itself, if it was compiled as for a GPU, as flang's are.
    fn gpu_bounds(&self, kernel: &CStr) -> Result<Option<KernelBounds>, Error> {
        let name = [kernel.to_bytes(), KernelEnvironment::SUFFIX.as_bytes()].concat();
        let Some(range) = self.global(&CString::new(name).unwrap_or_default())? else {
            return Ok(None);
        };
        // SAFETY: the constant is loaded.
        let bytes = unsafe { std::slice::from_raw_parts(range.begin.0 as *const u8, range.size()) };
        Ok(Some(KernelEnvironment::parse(bytes)?.bounds))
    }
}

pub fn is_loaded(name: &CStr) -> bool {
    let handle = Handle::open(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
    // SAFETY: the handle was opened just now.
    handle.map(|handle| unsafe { handle.close() }).is_some()
}

/// Finds libomp for an image with these imports, and rebinds the libraries that it may call,
/// including those that are new since the last call. Returns the imports that count.
fn bind_libomp(imports: Imports) -> Imports {
    if !(imports.contains(Imports::REPLACED) && openmp::find_libomp()) {
        // In a process without libomp, a library uses no OpenMP.
        return if imports.contains(Imports::LIBRARY) { Imports::UNSEEN } else { imports };
    }
    if imports.contains(Imports::LIBRARY) {
        libraries::rebind();
    }
    imports
}

/// Runs `work`, which has the loader call an image's constructors or destructors, as a region.
fn run_structors(origin: Origin, work: impl FnOnce() + Send) {
    let work = || openmp::with_libraries(work);
    // Another thread could not take the loader's lock from this one.
    if origin.imports.contains(Imports::REPLACED)
        && handoff::on_helper()
        && !dynamic_loader::is_calling()
    {
        handoff::region(origin, work);
    } else {
        openmp::region(origin, work);
    }
}

fn last_loader_error() -> Error {
    // SAFETY: `dlopen` has just failed on this thread, so there is a message.
    let message = unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy();
    let cause = message.strip_prefix("/proc/").and_then(|rest| rest.split_once(": "));
    Error::Other(cause.map_or(&*message, |(_path, cause)| cause).into())
}

impl Module for Loaded {
    fn kernel(&self, name: &CStr) -> Result<Kernel, Error> {
        let missing = || Error::Other(format!("the image has no kernel {name:?}"));
        let address = self.host_address(name).ok_or_else(missing)?;
        bind_libomp(self.origin.imports);
        let given = self.gpu_bounds(name)?;
        // Only a launch in a mode other than the generic one says how many teams it wants.
        let (kind, mode) = match given {
            None if self.origin.imports.contains(Imports::REPLACED) => {
                (Kind::Region, Mode::Generic)
            }
            None => (Kind::Plain, Mode::Generic),
            Some(KernelBounds { mode: Mode::Generic, .. }) => (Kind::Team, Mode::GenericSpmd),
            Some(KernelBounds { mode, .. }) => (Kind::Team, mode),
        };
        let max_threads =
            given.and_then(|bounds| bounds.max_threads).filter(|&most| most != NO_THREAD_LIMIT);
        let bounds = KernelBounds { mode, min_threads: None, max_threads };
        Ok(Kernel { id: self.identify(address, kind), bounds })
    }

    fn global(&self, name: &CStr) -> Result<Option<DeviceRange>, Error> {
        let size = self.sizes.get(name.to_bytes());
        Ok(size.and_then(|&size| Some(DeviceAddr(self.host_address(name)?).range(size))))
    }

    fn host_address(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is open.
        let addr = unsafe { libc::dlsym(self.handle.0.as_ptr(), name.as_ptr()) };
        (!addr.is_null()).then_some(addr as usize)
    }

    /// The loader has run the constructors, and by now the tools have read the file.
    fn construct(&self) -> Result<(), Error> {
        self.file.release();
        Ok(())
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        debug!(Sim, Deinit, 2, "Unloading an image");
        // SAFETY: the handle is open, and its kernels are not used after this.
        run_structors(self.origin, || unsafe { self.handle.close() });
    }
}
