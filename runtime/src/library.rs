//! The executable and the shared libraries that have registered device images.
//!
//! A library unregisters both when it is closed and when the process exits. In the second case
//! destructors and other threads may still use its kernels and globals, so unregistering only
//! marks it as closing. Devices let go of it when the dynamic loader no longer has it.
//!
//! The dynamic loader's lock is held while a library registers or unregisters, and loading an
//! image takes that lock. So nothing here waits for a thread that loads.

use std::ffi::{CStr, CString, c_void};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

use lighter_core::{HostAddr, HostRange};
use lighter_image::{Image, ImageError, Target};
use lighter_jit::Compiled;
use lighter_os::debug;
use rustc_hash::FxHashMap;

use crate::dynamic_loader::object_at;
use crate::requires::{self, Requirements};
use crate::{lock, uninterrupted};

/// What a library hands over. All of it lives as long as the library is loaded.
#[derive(Debug, Default)]
pub struct Contents {
    /// One image for each target that it was built for.
    pub images: Vec<&'static [u8]>,
    /// The name of each kernel, with the host address that stands for it.
    pub kernels: Vec<(HostAddr, &'static CStr)>,
    /// Its `declare target` variables.
    pub globals: Vec<(HostRange, &'static CStr)>,
    /// Functions and virtual tables that device code may reach through a host pointer: each with
    /// the name of a device variable that holds the device's address. A function counts as one word.
    pub indirect: Vec<(HostRange, &'static CStr)>,
    /// What those of its source files require that say so.
    pub requirements: Vec<Requirements>,
}

impl Contents {
    /// Its `indirect` functions. A virtual table has more than one word.
    pub(crate) fn functions(&self) -> impl Iterator<Item = (HostAddr, &'static CStr)> {
        let functions = self.indirect.iter().filter(|(host, _)| host.size() == size_of::<usize>());
        functions.map(|&(host, name)| (host.begin, name))
    }

    /// Whether it requires unified shared memory.
    pub fn unified_memory(&self) -> bool {
        self.requirements.iter().any(|required| required.unified_shared_memory)
    }
}

pub(crate) struct Library {
    key: usize,
    /// Greater than that of each earlier library.
    pub serial: usize,
    /// Empty for the executable.
    pub path: CString,
    /// Where it is mapped.
    pub addresses: Range<usize>,
    contents: Contents,
    /// What each of its images is for, or why that is not known.
    pub targets: Vec<Result<Target, ImageError>>,
    /// What the JIT has made of its images.
    pub compiled: Compiled,
    by_address: OnceLock<FxHashMap<HostAddr, &'static CStr>>,
    closing: AtomicBool,
    gone: AtomicBool,
}

static LIBRARIES: Mutex<Vec<Arc<Library>>> = Mutex::new(Vec::new());
static GENERATION: AtomicUsize = AtomicUsize::new(1);

/// A number that changes whenever the libraries do. It is never zero.
#[inline]
pub fn generation() -> usize {
    GENERATION.load(Acquire)
}

/// Adds a library. `key` is an address in it. Its images are loaded when they are needed.
///
/// # Safety
/// `contents` stays valid until the library is unloaded, and it unregisters before that.
pub unsafe fn register(key: usize, contents: Contents) {
    let _whole = uninterrupted();
    crate::tool::early().for_each(|tool| tool.library_opening(key, contents.unified_memory()));
    crate::helper_threads::redirect(key);
    let (path, addresses) = object_at(key).unwrap_or_default();
    let (images, kernels, globals) =
        (contents.images.len(), contents.kernels.len(), contents.globals.len());
    debug!(
        Omptarget,
        Init,
        1,
        "Registering {}: {images} images, {kernels} kernels, {globals} globals",
        describe(&path)
    );
    requires::check(&describe(&path), &contents);
    let target = |bytes: &&[u8]| Ok(Image::parse(bytes)?.target().clone());
    let targets: Vec<_> = contents.images.iter().map(target).collect();
    crate::device_list::open_drivers(targets.iter().flatten());
    let mut libraries = lock(&LIBRARIES);
    for earlier in libraries.iter().filter(|earlier| earlier.closing.load(Relaxed)) {
        // An earlier copy of this library, or one whose place it has taken.
        if !earlier.path.is_empty() && (earlier.path == path || earlier.addresses.contains(&key)) {
            earlier.gone.store(true, Release);
        }
    }
    libraries.retain(|library| !library.gone.load(Relaxed));
    let (compiled, by_address, closing, gone) = Default::default();
    let serial = generation();
    libraries.push(Arc::new(Library {
        key,
        serial,
        path,
        addresses,
        contents,
        targets,
        compiled,
        by_address,
        closing,
        gone,
    }));
    GENERATION.fetch_add(1, Release);
}

/// Notes that a library is being closed, or that the process is exiting.
pub fn unregister(key: usize) {
    let _whole = uninterrupted();
    let libraries = lock(&LIBRARIES);
    let mut open = libraries.iter().filter(|library| !library.closing.load(Relaxed));
    let Some(library) = open.clone().rfind(|library| library.key == key).cloned() else { return };
    let is_last = open.nth(1).is_none();
    drop(libraries);
    debug!(Omptarget, Deinit, 1, "Unregistering {}", describe(&library.path));
    crate::loader::destruct(&library);
    if is_last {
        crate::info::final_tables();
    }
    crate::tool::each(|tool| tool.library_closing(library.addresses.clone()));
    if is_last {
        crate::tool::each(|tool| tool.last_library_closing());
    }
    library.closing.store(true, Release);
    if !library.path.is_empty() {
        GENERATION.fetch_add(1, Release);
    }
}

pub(crate) fn describe(path: &CStr) -> String {
    if path.is_empty() { "the program".into() } else { path.to_string_lossy().into() }
}

/// The libraries that are loaded.
pub(crate) struct Snapshot {
    pub libraries: Vec<Arc<Library>>,
    /// The generation that it stands for. While a library is closing but still there, none.
    pub generation: Option<usize>,
}

pub(crate) fn snapshot() -> Snapshot {
    let _whole = uninterrupted();
    let (generation, mut settled) = (generation(), true);
    let mut libraries = lock(&LIBRARIES).clone();
    libraries.retain(|library| {
        if library.closing.load(Acquire) && !library.is_gone() {
            settled &= Pinned::new(library).is_none_or(|pin| pin.handle.is_none());
        }
        !library.is_gone()
    });
    Snapshot { libraries, generation: settled.then_some(generation) }
}

impl Snapshot {
    /// Whether any of them requires unified shared memory.
    pub fn unified_memory(&self) -> bool {
        self.libraries.iter().any(|library| library.contents.unified_memory())
    }
}

/// The library of the kernel that `id` stands for, and the kernel's name. The caller is about to
/// launch it, so that library is loaded.
pub(crate) fn owner(id: HostAddr) -> Option<(Pinned, &'static CStr)> {
    let named = |library: &Arc<Library>| {
        let by_address =
            library.by_address.get_or_init(|| library.contents.kernels.iter().copied().collect());
        let name = *by_address.get(&id)?;
        Some((Pinned { library: library.clone(), handle: None }, name))
    };
    // The kernel of an inline function is in each library that uses it, under the address of one.
    let libraries = lock(&LIBRARIES);
    let mut present = libraries.iter().rev().filter(|library| !library.is_gone());
    let mut holders = present.clone().filter(|library| library.addresses.contains(&id.0));
    holders.find_map(named).or_else(|| present.find_map(named))
}

/// The images of the library that holds `addr`. The caller is running that library.
pub fn images_at(addr: usize) -> Vec<&'static [u8]> {
    let libraries = lock(&LIBRARIES);
    let holders = libraries.iter().filter(|l| !l.is_gone() && l.addresses.contains(&addr));
    holders.flat_map(|library| library.contents.images.iter().copied()).collect()
}

/// A library that stays loaded, so that its contents can be read.
pub(crate) struct Pinned {
    pub library: Arc<Library>,
    handle: Option<NonNull<c_void>>,
}

impl Pinned {
    /// `None` if it has gone.
    pub fn new(library: &Arc<Library>) -> Option<Self> {
        let library = library.clone();
        if library.path.is_empty() {
            return Some(Self { library, handle: None });
        }
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
        // SAFETY: with `RTLD_NOLOAD` no code runs.
        let handle = NonNull::new(unsafe { libc::dlopen(library.path.as_ptr(), flags) });
        if handle.is_none() && library.closing.load(Acquire) {
            library.gone.store(true, Release);
        }
        Some(Self { library, handle }).filter(|pin| !pin.library.gone.load(Acquire))
    }

    pub fn contents(&self) -> &Contents {
        &self.library.contents
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if let Some(handle) = self.handle {
            // SAFETY: `new` opened it.
            unsafe { libc::dlclose(handle.as_ptr()) };
        }
    }
}

impl Library {
    pub fn is_gone(&self) -> bool {
        self.gone.load(Acquire)
    }

    /// Whether a construct of another library may name something in its image.
    pub fn has_globals(&self) -> bool {
        !self.contents.globals.is_empty() || self.contents.functions().next().is_some()
    }
}
