//! Keeps a device's images in step with the process's libraries.
//!
//! An image with globals is loaded before the device's next use, since any construct may name
//! them. Any other waits until one of its kernels is launched.

use std::ffi::CStr;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Mutex};

use lighter_core::device::{Batch, Transfer};
use lighter_core::event::{Direction, Event};
use lighter_core::{
    Cause, DeviceAddr, DeviceError, DeviceRange, HostAddr, HostRange, Name, Owner, Site,
};
use lighter_host::{Error, Kernel, Module, debug, log, settings};
use lighter_image::{Image, Target};
use lighter_jit::Compiled;

use crate::device::{self, Device};
use crate::indirect::{self, Pair, Published};
use crate::library::{self, Library, Pinned};
use crate::{Failure, dump, info, lock, roster, tool};

/// What a device knows of the libraries.
#[derive(Default)]
pub(crate) struct Images {
    loaded: Vec<Arc<Loaded>>,
    /// Held while a library's image is loaded, which may wait for the dynamic loader's lock. Each
    /// has its own, since a constructor that offloads holds that lock and needs another image.
    gates: Vec<(Arc<Library>, Arc<Mutex<()>>)>,
    /// How many images have ever been loaded.
    count: usize,
}

struct Loaded {
    library: Arc<Library>,
    module: Box<dyn Module>,
    /// The globals that it put in the table.
    globals: Vec<HostAddr>,
    indirect_table: Option<DeviceAddr>,
    _published: Option<Published>,
}

/// What the JIT made, if an image was bitcode.
type Jitted = Option<Arc<[u8]>>;

/// A kernel that is ready to launch, and its name.
#[derive(Clone, Copy)]
pub(crate) struct NamedKernel {
    pub kernel: Kernel,
    /// It lives as long as the library that launches it.
    pub name: &'static CStr,
}

/// `__omp_rtl_device_environment`, which the device's own runtime reads.
#[repr(C)]
struct Environment {
    debug_kind: u32,
    device_count: u32,
    device_number: u32,
    shared_bytes: u32,
    clock_hz: u64,
    indirect_table: usize,
    indirect_count: usize,
    parallelism: u64,
}

/// Runs the destructors of a library's images.
pub(crate) fn destruct(library: &Arc<Library>) {
    for device in device::started() {
        if let Some(Err(error)) = device.loaded(library).map(|loaded| loaded.module.destruct()) {
            log::warning(format_args!("destructors failed on device {}: {error}", device.number));
        }
    }
}

impl Device {
    /// Unloads the images of libraries that have gone, and loads the globals of new ones.
    pub(crate) fn sync(&self) -> Result<(), Failure> {
        let snapshot = library::snapshot();
        // Dropping an image takes the dynamic loader's lock, so it comes after the other is free.
        drop(self.forget_gone());
        for pin in &snapshot.libraries {
            let contents = pin.contents();
            if contents.unified_memory() {
                self.engine.require_unified_memory();
            }
        }
        // Having a gate also marks a library as one that the table may have names from.
        snapshot.libraries.iter().for_each(|pin| _ = lock(&self.images).gate(&pin.library));
        for pin in snapshot.libraries.iter().filter(|pin| !pin.contents().globals.is_empty()) {
            self.load(pin)?;
        }
        self.synced.store(snapshot.generation.unwrap_or(0), Release);
        Ok(())
    }

    /// The kernel that the host address `id` stands for.
    #[cold]
    pub(crate) fn find_kernel(&self, id: HostAddr) -> Result<NamedKernel, Failure> {
        let Some((pin, name)) = library::owner(id) else {
            return Err(Failure::Other(format!(
                "Host ptr {id} does not have a matching target pointer."
            )));
        };
        let loaded = self.load(&pin)?.ok_or_else(|| {
            let (library, found) =
                (library::describe(&pin.library.path), crate::mismatch::images_of([&pin]));
            let accepted = self.accelerator().accepted();
            Failure::Other(format!(
                "Device {} runs {accepted}, but {library} has {found}",
                self.number
            ))
        })?;
        debug!(Omptarget, Kernel, 2, "Host address {id} stands for kernel {name:?}");
        let kernel = loaded.module.kernel(name).map_err(|error| self.unusable(&pin, &error))?;
        Ok(NamedKernel { kernel, name })
    }

    fn loaded(&self, library: &Arc<Library>) -> Option<Arc<Loaded>> {
        lock(&self.images)
            .loaded
            .iter()
            .find(|loaded| Arc::ptr_eq(&loaded.library, library))
            .cloned()
    }

    fn unusable(&self, pin: &Pinned, error: &Error) -> Failure {
        let library = library::describe(&pin.library.path);
        Failure::Other(format!(
            "Failed to load the image of {library} on device {}: {error}",
            self.number
        ))
    }

    /// Loads the image that suits the device best, if any does and it is not loaded yet.
    fn load(&self, pin: &Pinned) -> Result<Option<Arc<Loaded>>, Failure> {
        let gate = lock(&self.images).gate(&pin.library);
        let _loading = lock(&gate);
        if let Some(loaded) = self.loaded(&pin.library) {
            return Ok(Some(loaded));
        }
        let images = pin.contents().images.iter().filter_map(|bytes| Image::parse(bytes).ok());
        let ranked = images.filter_map(|image| {
            Some((lighter_jit::rank(self.accelerator(), image.target())?, image))
        });
        let Some((_, image)) = ranked.rev().max_by_key(|(rank, _)| *rank) else { return Ok(None) };
        let loaded =
            Arc::new(self.set_up(pin, &image).map_err(|error| self.unusable(pin, &error))?);
        lock(&self.images).loaded.push(loaded.clone());
        Ok(Some(loaded))
    }

    /// Hands an image to the back end. Bitcode is compiled first, and the result comes back too.
    pub(crate) fn load_module(
        &self,
        image: &Image<'_>,
        compiled: &Compiled,
    ) -> Result<(Box<dyn Module>, Jitted), Error> {
        let index = lock(&self.images).next_index();
        let (target, size) = (image.target(), image.bytes().len());
        debug!(
            Omptarget,
            Module, 1, "Loading image {index} ({target}, {size} bytes) on device {}", self.number
        );
        dump::image(dump::Stage::Input, index, image.bytes());
        let jitted = compiled.get(self.accelerator(), image)?;
        jitted.iter().for_each(|bytes| dump::image(dump::Stage::Jitted, index, bytes));
        let native = jitted.as_deref().map(Image::parse).transpose()?;
        let image = native.as_ref().unwrap_or(image);
        dump::image(dump::Stage::Loaded, index, image.bytes());
        let module = self.accelerator().load(image).or_else(|error| match error {
            Error::Device(DeviceError::OutOfMemory) => {
                device::trim_all();
                self.accelerator().load(image)
            }
            _ => Err(error),
        });
        Ok((module?, jitted))
    }

    fn set_up(&self, pin: &Pinned, image: &Image<'_>) -> Result<Loaded, Error> {
        let (module, jitted) = self.load_module(image, &pin.library.compiled)?;
        let native = jitted.as_deref().map(Image::parse).transpose()?;
        let image = native.as_ref().unwrap_or(image);
        let table = indirect::table(self.accelerator(), &*module, pin.contents())?;
        let mut loaded = Loaded {
            library: pin.library.clone(),
            module,
            globals: Vec::new(),
            indirect_table: None,
            _published: table
                .first()
                .filter(|_| *image.target() == Target::X86_64)
                .and_then(|&[_, addr]| Published::new(addr, table.clone())),
        };
        let result = self.write_environment(&table, &mut loaded).and_then(|()| {
            pin.contents()
                .globals
                .iter()
                .try_for_each(|&(host, name)| self.add_global(pin, &mut loaded, host, name))?;
            self.announce(pin, image, &loaded);
            loaded.module.construct()
        });
        result.inspect_err(|_| self.unload(&loaded))?;
        dump::entries(self.number, pin.contents());
        Ok(loaded)
    }

    fn announce(&self, pin: &Pinned, image: &Image<'_>, loaded: &Loaded) {
        let Some(device) = device::if_started(self.number) else { return };
        tool::each(|tool| {
            let mapping = |&addr| self.engine.mapping_at(addr);
            let image = lighter_host::tool::Loaded {
                path: &pin.library.path,
                image,
                module: &*loaded.module,
                globals: &loaded.globals.iter().filter_map(mapping).collect::<Vec<_>>(),
                unified_memory: pin.contents().unified_memory(),
            };
            tool.image_loaded(device.watched(), &image);
        });
    }

    fn write_environment(&self, table: &[Pair], loaded: &mut Loaded) -> Result<(), Error> {
        let Some(global) = loaded.module.global(c"__omp_rtl_device_environment")? else {
            return Ok(());
        };
        if !table.is_empty() {
            let addr = self.engine.allocate(size_of_val(table), 0).map_err(engine_error)?;
            loaded.indirect_table = Some(addr);
            self.send(table, addr.range(size_of_val(table)), c"IndirectCallTable")?;
        }
        let environment = Environment {
            debug_kind: settings::mask("LIBOMPTARGET_DEVICE_RTL_DEBUG").unwrap_or(0),
            device_count: roster::count() as u32,
            device_number: self.number as u32,
            shared_bytes: self.shared_bytes,
            clock_hz: self.character.clock_hz,
            indirect_table: loaded.indirect_table.unwrap_or_default().0,
            indirect_count: table.len(),
            parallelism: self.character.parallelism,
        };
        self.send(&environment, global, c"DeviceEnvironment")
    }

    fn add_global(
        &self,
        pin: &Pinned,
        loaded: &mut Loaded,
        host: HostRange,
        name: &'static CStr,
    ) -> Result<(), Error> {
        let device = global(&*loaded.module, name, host.size())?;
        if pin.contents().unified_memory() {
            self.upload(Transfer { host: host.begin, device, size: host.size() }, name)?;
        }
        debug!(
            Omptarget,
            Module, 2, "Global {name:?} at {} is at {device} on device {}", host.begin, self.number
        );
        match self.engine.associate(host, device, Name(name.as_ptr() as usize), Owner::Image) {
            Ok(()) => loaded.globals.push(host.begin),
            // Several libraries define an inline variable, and the first one's copy serves.
            Err(lighter_core::Error { cause: Cause::Overlap(first), .. }) if first.host == host => {
            }
            Err(error) => return Err(engine_error(error)),
        }
        Ok(())
    }

    /// Writes as much of a value as fits in `to`.
    fn send<T: ?Sized>(
        &self,
        value: &T,
        to: DeviceRange,
        name: &'static CStr,
    ) -> Result<(), Error> {
        let host = HostAddr(std::ptr::from_ref(value).cast::<u8>() as usize);
        self.upload(
            Transfer { host, device: to.begin, size: size_of_val(value).min(to.size()) },
            name,
        )
    }

    fn upload(&self, transfer: Transfer, name: &'static CStr) -> Result<(), Error> {
        let name = Name(name.as_ptr() as usize);
        info::tell(self.number, || Event::Copy { direction: Direction::ToDevice, transfer, name });
        Ok(self.accelerator().run(&Batch { uploads: &[transfer], ..Batch::default() })?)
    }

    /// Takes the libraries that have gone out of the table, and returns their images.
    fn forget_gone(&self) -> Vec<Arc<Loaded>> {
        let _unloading = lock(&self.unloading);
        let mut images = lock(&self.images);
        let gone: Vec<_> = images.gates.extract_if(.., |(library, _)| library.is_gone()).collect();
        let unloaded: Vec<_> =
            images.loaded.extract_if(.., |loaded| loaded.library.is_gone()).collect();
        drop(images);
        unloaded.iter().for_each(|loaded| self.unload(loaded));
        if !gone.is_empty() {
            // Mappings may outlive the library whose strings name them.
            let kept = |token| {
                if gone.iter().any(|(l, _)| l.addresses.contains(&token)) { 0 } else { token }
            };
            self.engine
                .mappings(|mapping| Some((Name(kept(mapping.name.0)), Site(kept(mapping.site.0)))));
        }
        unloaded
    }

    fn unload(&self, loaded: &Loaded) {
        let library = library::describe(&loaded.library.path);
        debug!(
            Omptarget,
            Deinit, 1, "Unloading the image of {library} from device {}", self.number
        );
        // Neither can fail: both were entered when the image was loaded.
        loaded.globals.iter().for_each(|&addr| _ = self.engine.disassociate(addr, Owner::Image));
        _ = loaded.indirect_table.map(|addr| self.engine.free(addr, 0));
    }
}

impl Images {
    fn gate(&mut self, library: &Arc<Library>) -> Arc<Mutex<()>> {
        let known = self.gates.iter().find(|(known, _)| Arc::ptr_eq(known, library));
        known.map(|(_, gate)| gate.clone()).unwrap_or_else(|| {
            let gate = Arc::<Mutex<()>>::default();
            self.gates.push((library.clone(), gate.clone()));
            gate
        })
    }

    fn next_index(&mut self) -> usize {
        self.count += 1;
        self.count - 1
    }
}

/// The address of a global that the host knows with this size.
pub(crate) fn global(module: &dyn Module, name: &CStr, size: usize) -> Result<DeviceAddr, Error> {
    match module.global(name)? {
        Some(range) if range.size() >= size => Ok(range.begin),
        Some(range) => Err(Error::Other(format!(
            "the global {name:?} has {size} bytes on the host and {} in the image",
            range.size()
        ))),
        None => Err(Error::Other(format!("the image has no global {name:?}"))),
    }
}

fn engine_error(error: lighter_core::Error) -> Error {
    Error::Other(crate::failure::summary(&error))
}
