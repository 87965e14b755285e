//! An image, loaded from memory as a shared library of its own.

use std::ffi::{CStr, CString, c_void};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::NonNull;

use lighter_core::device::KernelId;
use lighter_core::geometry::{KernelBounds, Mode};
use lighter_core::{DeviceAddr, DeviceRange};
use lighter_host::{Error, Kernel, Module, debug};
use lighter_image::Image;
use object::{Object, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;

pub struct Loaded {
    handle: NonNull<c_void>,
    /// The sizes of the globals that it exports.
    sizes: FxHashMap<Box<[u8]>, usize>,
    /// It stays open so that a debugger can read the image's symbols.
    _file: File,
}

// SAFETY: the loader's handles may be used from any thread.
unsafe impl Send for Loaded {}
// SAFETY: as above.
unsafe impl Sync for Loaded {}

impl Loaded {
    pub fn new(image: &Image<'_>) -> Result<Self, Error> {
        let failed =
            |error| Error::Other(format!("cannot put the image in a memory file: {error}"));
        let (file, path) = in_memory(image.bytes()).map_err(failed)?;
        let handle = open(&path, libc::RTLD_NOW).ok_or_else(last_loader_error)?;
        debug!(Sim, Module, 2, "Loaded {} bytes as {path:?}", image.bytes().len());
        let symbols = image.elf().into_iter().flat_map(|elf| elf.dynamic_symbols());
        let sizes = symbols
            .filter(|symbol| symbol.kind() == SymbolKind::Data && !symbol.is_undefined())
            .filter_map(|symbol| {
                Some((Box::<[u8]>::from(symbol.name_bytes().ok()?), symbol.size() as usize))
            });
        Ok(Self { handle, sizes: sizes.collect(), _file: file })
    }

    fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is open.
        let addr = unsafe { libc::dlsym(self.handle.as_ptr(), name.as_ptr()) };
        (!addr.is_null()).then_some(addr as usize)
    }
}

/// An anonymous file with these bytes, and a path to it that no loaded library has.
fn in_memory(bytes: &[u8]) -> io::Result<(File, CString)> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"lighter-image".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new and open.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(bytes)?;
    // With the process's number in it, the path means the same to a debugger.
    let process = fs::read_link("/proc/self")?;
    let mut folder = format!("/proc/{}/fd/", process.display());
    loop {
        let path = CString::new(format!("{folder}{}", file.as_raw_fd()))?;
        // The loader goes by name, and an earlier image may have had this descriptor's number.
        let Some(earlier) = open(&path, libc::RTLD_LAZY | libc::RTLD_NOLOAD) else {
            return Ok((file, path));
        };
        // SAFETY: the handle was opened just now.
        unsafe { libc::dlclose(earlier.as_ptr()) };
        folder.push('/');
    }
}

fn open(path: &CStr, flags: i32) -> Option<NonNull<c_void>> {
    // SAFETY: running the program's own device code is what a device is for.
    NonNull::new(unsafe { libc::dlopen(path.as_ptr(), flags | libc::RTLD_LOCAL) })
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
        let bounds = KernelBounds { mode: Mode::Generic, min_threads: None, max_threads: None };
        Ok(Kernel { id: KernelId(self.symbol(name).ok_or_else(missing)?), bounds })
    }

    fn global(&self, name: &CStr) -> Result<Option<DeviceRange>, Error> {
        let size = self.sizes.get(name.to_bytes());
        Ok(size.and_then(|&size| Some(DeviceAddr(self.symbol(name)?).range(size))))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        debug!(Sim, Deinit, 2, "Unloading an image");
        // SAFETY: the handle is open, and its kernels are not used after this.
        unsafe { libc::dlclose(self.handle.as_ptr()) };
    }
}
