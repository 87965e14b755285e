//! Puts one image on a device: opens it, and sets up its environment and its globals.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use lighter_core::device::retry_out_of_memory;
use lighter_core::device::{Batch, Transfer};
use lighter_core::event::{Direction, Event};
use lighter_core::{DeviceAddr, DeviceRange, HostAddr, HostRange, Name, Owner};
use lighter_device_api::{Error, Module};
use lighter_image::{Image, Target};
use lighter_jit::Compiled;
use lighter_os::{debug, settings};

use crate::device::{self, Device};
use crate::indirect::{self, Pair, Published};
use crate::library::{self, Library, Pinned};
use crate::symbols::Definition;
use crate::{counters, device_list, dump, info, tool};

/// An image that the back end has loaded, with all that it had to be asked for. That may take the
/// dynamic loader's lock, and setting the image up does not.
pub(crate) struct Opened<'a> {
    image: &'a [u8],
    jitted: Jitted,
    module: Box<dyn Module>,
    indirect: Vec<Pair>,
    environment: Option<DeviceRange>,
    /// Where each of the library's globals is. One in a team's shared memory has no such place.
    globals: Vec<Option<DeviceAddr>>,
}

/// An image that is ready for launches.
pub(crate) struct Loaded {
    pub module: Box<dyn Module>,
    /// The globals that it put in the table.
    globals: Vec<HostAddr>,
    indirect_table: Option<DeviceAddr>,
    _published: Option<Published>,
}

/// What the JIT made, if an image was bitcode.
type Jitted = Option<Arc<[u8]>>;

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

impl Device {
    /// Hands an image to the back end. Bitcode is compiled first, and the result comes back too.
    pub(crate) fn load_module(
        &self,
        image: &Image<'_>,
        compiled: &Compiled,
    ) -> Result<(Box<dyn Module>, Jitted), Error> {
        let index = self.images_loaded.fetch_add(1, Relaxed);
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
        let reclaim = || {
            device::trim_all();
            Ok(())
        };
        let module = retry_out_of_memory(|| self.accelerator().load(image), reclaim);
        Ok((counters::attach(module?, image, self.unwatched), jitted))
    }

    pub(crate) fn open_image<'a>(
        &self,
        pin: &Pinned,
        image: &'a [u8],
    ) -> Result<Opened<'a>, Error> {
        let (module, jitted) = self.load_module(&Image::parse(image)?, &pin.library.compiled)?;
        let indirect = indirect::table(self, &*module, pin.contents())?;
        let environment = module.global(c"__omp_rtl_device_environment")?;
        let globals = pin.contents().globals.iter();
        let globals = globals.map(|(host, name)| find_global(&*module, name, host.size()));
        let globals = globals.collect::<Result<_, _>>()?;
        Ok(Opened { image, jitted, module, indirect, environment, globals })
    }

    pub(crate) fn set_up(&self, pin: &Pinned, opened: Opened<'_>) -> Result<Loaded, Error> {
        let Opened { image, jitted, module, indirect, environment, globals } = opened;
        let image = Image::parse(jitted.as_deref().unwrap_or(image))?;
        let first = indirect.first().filter(|_| *image.target() == Target::X86_64);
        let _published = first.and_then(|&[_, addr]| Published::new(addr, indirect.clone()));
        let mut loaded = Loaded { module, globals: Vec::new(), indirect_table: None, _published };
        let mut fill = || {
            if let Some(environment) = environment {
                self.write_environment(environment, &indirect, &mut loaded)?;
            }
            for (&(host, name), &device) in pin.contents().globals.iter().zip(&globals) {
                match device {
                    Some(device) => self.add_global(pin, &mut loaded, (host, device), name)?,
                    None => debug!(Omptarget, Module, 1, "The image has no global {name:?}"),
                }
            }
            self.add_functions(pin, &indirect)?;
            self.announce(&image, &loaded);
            loaded.module.construct()
        };
        fill().inspect_err(|_| self.unload(&pin.library, &loaded))?;
        dump::entries(self.number, pin.contents());
        Ok(loaded)
    }

    fn announce(&self, image: &Image<'_>, loaded: &Loaded) {
        let Some(device) = device::if_started(self.number) else { return };
        tool::each(|tool| {
            let mapping = |&addr| self.engine.mapping_at(addr);
            let globals = &loaded.globals.iter().filter_map(mapping).collect::<Vec<_>>();
            tool.image_loaded(device.watched(), &lighter_tool_api::tool::Loaded { image, globals });
        });
    }

    fn write_environment(
        &self,
        global: DeviceRange,
        table: &[Pair],
        loaded: &mut Loaded,
    ) -> Result<(), Error> {
        if !table.is_empty() {
            let addr = self.engine.allocate(size_of_val(table)).map_err(engine_error)?;
            loaded.indirect_table = Some(addr);
            self.send(table, addr.range(size_of_val(table)), c"IndirectCallTable")?;
        }
        let environment = Environment {
            debug_kind: settings::mask("LIBOMPTARGET_DEVICE_RTL_DEBUG").unwrap_or(0),
            device_count: device_list::count() as u32,
            device_number: self.number as u32,
            shared_bytes: self.shared_bytes,
            clock_hz: self.capabilities.clock_hz,
            indirect_table: loaded.indirect_table.unwrap_or_default().0,
            indirect_count: table.len(),
            parallelism: self.capabilities.parallelism,
        };
        self.send(&environment, global, c"DeviceEnvironment")
    }

    fn add_global(
        &self,
        pin: &Pinned,
        loaded: &mut Loaded,
        (host, device): (HostRange, DeviceAddr),
        name: &'static CStr,
    ) -> Result<(), Error> {
        if pin.contents().unified_memory() {
            self.upload(Transfer { host: host.begin, device, size: host.size() }, name)?;
        }
        debug!(
            Omptarget,
            Module, 2, "Global {name:?} at {} is at {device} on device {}", host.begin, self.number
        );
        let definition = definition(pin, device, name);
        if self.define(host, Owner::Image, definition).map_err(engine_error)? {
            loaded.globals.push(host.begin);
        }
        Ok(())
    }

    /// Enters each `indirect` function in the table, where pointers to it find the device's.
    fn add_functions(&self, pin: &Pinned, table: &[Pair]) -> Result<(), Error> {
        for (host, name) in pin.contents().functions() {
            let device = indirect::search(table, host.0).expect("the table has each of them");
            let definition = definition(pin, DeviceAddr(device), name);
            self.define(host.range(1), Owner::Function, definition).map_err(engine_error)?;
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
        info::print_event(
            self.number,
            &Event::Copy { direction: Direction::ToDevice, transfer, name },
        );
        Ok(self.accelerator().run(&Batch { uploads: &[transfer], ..Batch::default() })?)
    }

    /// Takes what `set_up` entered out of the engine.
    pub(crate) fn unload(&self, library: &Library, loaded: &Loaded) {
        self.undefine(library.serial);
        let library = library::describe(&library.path);
        debug!(
            Omptarget,
            Deinit, 1, "Unloading the image of {library} from device {}", self.number
        );
        // It cannot fail: it was allocated when the image was loaded.
        _ = loaded.indirect_table.map(|addr| self.engine.free(addr));
    }
}

/// The address of a global that the host knows with this size.
pub(crate) fn global(module: &dyn Module, name: &CStr, size: usize) -> Result<DeviceAddr, Error> {
    let missing = || Error::Other(format!("the image has no global {name:?}"));
    find_global(module, name, size)?.ok_or_else(missing)
}

fn find_global(module: &dyn Module, name: &CStr, size: usize) -> Result<Option<DeviceAddr>, Error> {
    match module.global(name)? {
        Some(range) if range.size() < size => Err(Error::Other(format!(
            "the global {name:?} has {size} bytes on the host and {} in the image",
            range.size()
        ))),
        found => Ok(found.map(|range| range.begin)),
    }
}

fn definition(pin: &Pinned, device: DeviceAddr, name: &'static CStr) -> Definition {
    Definition { library: pin.library.serial, device, name: Name(name.as_ptr() as usize) }
}

fn engine_error(error: lighter_core::Error) -> Error {
    Error::Other(crate::failure::summary(&error))
}
