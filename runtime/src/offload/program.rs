//! Programs, their symbols, and launches. A program is an image that no library has registered.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

use lighter_core::DeviceRange;
use lighter_core::device::{Batch, Convention, Launch};
use lighter_core::geometry::Grid;
use lighter_device_api::{self as api, Accelerator, Module};
use lighter_image::Image;
use lighter_os::{debug, log};

use super::{Code, Device, Queue, Result, session};
use crate::memory::Place;
use crate::{device, lock, uninterrupted};

/// An image on a device. Dropping it runs its destructors and unloads it.
pub struct Program {
    device: &'static Device,
    started: &'static device::Device,
    module: Box<dyn Module>,
    /// The handles of the symbols that have been asked for.
    symbols: Mutex<BTreeMap<Arc<CStr>, usize>>,
}

/// A kernel or a variable. It keeps its program loaded.
#[derive(Clone)]
pub struct Symbol {
    program: Arc<Program>,
    name: Arc<CStr>,
    /// What it stands for.
    pub object: Object,
}

/// What a program asks for by name.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum SymbolKind {
    Kernel,
    Global,
}

/// What it gets.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Object {
    Kernel(api::Kernel),
    Global(DeviceRange),
}

/// A symbol that is known to be a kernel of the device that the program named.
pub struct Kernel(Symbol, api::Kernel);

/// Reads an image, if it is one that the device runs.
fn accept<'a>(device: &dyn Accelerator, bytes: &'a [u8]) -> Result<Image<'a>> {
    let refuse = |found: &dyn Display| {
        let runs = device.accepted();
        Code::InvalidBinary.because(format!("the device runs {runs}, but the image is {found}"))
    };
    let image = Image::parse(bytes).map_err(|error| refuse(&error))?;
    lighter_jit::suitability(device, image.target()).ok_or_else(|| refuse(image.target()))?;
    Ok(image)
}

impl Program {
    /// Whether a device runs an image.
    pub fn is_valid(device: &Device, bytes: &[u8]) -> bool {
        device.listed.is_some_and(|listed| accept(listed.accelerator, bytes).is_ok())
    }

    /// Loads an image, runs its constructors, and returns its handle.
    pub fn create(device: &'static Device, bytes: &[u8]) -> Result<usize> {
        let Place::Device(started) = device.place()? else {
            return Err(Code::Unsupported.because("the host device runs no images"));
        };
        let _whole = uninterrupted();
        let image = accept(started.accelerator(), bytes)?;
        let module = (started.load_module(&image, &Default::default()))
            .and_then(|(module, _)| module.construct().map(|()| module))
            .map_err(|error| Code::InvalidBinary.because(error))?;
        let program = Arc::new(Self { device, started, module, symbols: Mutex::default() });
        Ok(session::lock()?.programs.add(program))
    }

    /// Unloads a program, once the work that is queued so far is done.
    pub fn destroy(handle: usize) -> Result {
        let mut session = session::lock()?;
        let program = session.programs.remove(handle)?;
        lock(&program.symbols).values().for_each(|&symbol| _ = session.symbols.remove(symbol));
        session.retain_for_queues(&program);
        // The destructors may take long, so the lock goes first.
        drop((session, program));
        Ok(())
    }

    /// The handle of a kernel or a variable. Asking twice gives the same one.
    pub fn symbol(handle: usize, name: &CStr, kind: SymbolKind) -> Result<usize> {
        let program = session::lock()?.programs.get(handle)?;
        let (object, name) = (program.find(name, kind)?, Arc::<CStr>::from(name));
        let mut session = session::lock()?;
        // Another thread may have destroyed the program meanwhile.
        let symbol = Symbol { program: session.programs.get(handle)?, name: name.clone(), object };
        Ok(*lock(&program.symbols).entry(name).or_insert_with(|| session.symbols.add(symbol)))
    }

    fn find(&self, name: &CStr, kind: SymbolKind) -> Result<Object> {
        let convert = |error| match error {
            api::Error::Device(error) => error.into(),
            _ => Code::NotFound.because(error),
        };
        let missing = |why| Err(Code::NotFound.because(why));
        match (kind, self.module.global(name).map_err(convert)?) {
            (SymbolKind::Global, Some(range)) => Ok(Object::Global(range)),
            (SymbolKind::Global, None) => missing(format!("the image has no global {name:?}")),
            (SymbolKind::Kernel, Some(_)) => missing(format!("{name:?} is a variable")),
            (SymbolKind::Kernel, None) => {
                Ok(Object::Kernel(self.module.kernel(name).map_err(convert)?))
            }
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if let Err(error) = self.module.destruct() {
            log::warning(format_args!("a program's destructors failed: {error}"));
        }
    }
}

impl Symbol {
    /// The one with this handle.
    pub fn of(handle: usize) -> Result<Self> {
        session::lock()?.symbols.get(handle)
    }

    /// The kernel that it is. That and the queue must be of `device`.
    pub fn kernel_on(self, device: &Device, queue: Option<&Queue>) -> Result<Kernel> {
        let on_device = |other, what| {
            let same = std::ptr::eq(other, device);
            Code::InvalidDevice.unless(same, format_args!("the {what} belongs to another device"))
        };
        on_device(queue.map_or(device, |queue| queue.device), "queue")?;
        let Object::Kernel(kernel) = self.object else {
            return Err(Code::SymbolKind.because(format_args!("{:?} is not a kernel", self.name)));
        };
        on_device(self.program.device, "kernel").map(|()| Kernel(self, kernel))
    }
}

impl Kernel {
    /// The largest group, in whole warps, whose threads can each have this much shared memory.
    pub fn optimal_group_size(&self, shared_each: usize) -> Result<usize> {
        let info = self.0.program.device.info();
        let threads = self.1.bounds.max_threads.or(info.max_work_group_size).unwrap_or(1) as usize;
        let fit = info.local_memory_bytes.and_then(|all| (all as usize).checked_div(shared_each));
        let most = threads.min(fit.unwrap_or(threads));
        Code::InvalidSize.unless(most > 0, "SharedMemory is more than the device has")?;
        let warp = info.lanes.unwrap_or(1).max(1) as usize;
        Ok(if most < warp { most } else { most - most % warp })
    }

    /// Runs it with a block of arguments.
    ///
    /// # Safety
    /// They are what the kernel takes, and what they point at stays valid until it has run.
    pub unsafe fn launch(
        self,
        queue: Option<Arc<Queue>>,
        grid: Grid,
        shared_bytes: u32,
        arguments: &[u8],
    ) -> Result {
        let (device, Grid { blocks, threads }) = (self.0.program.started, grid);
        let why = "this device runs a kernel as one call";
        Code::InvalidSize.unless(
            device.capabilities.grid.is_some() || grid == Grid::SINGLE,
            format_args!("cannot launch {blocks:?} groups of {threads:?}: {why}"),
        )?;
        let (whole, rest) = arguments.as_chunks();
        let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        let words = whole.iter().copied().chain((!rest.is_empty()).then_some(last));
        let words: Vec<_> = words.map(usize::from_ne_bytes).collect();
        let padding = (size_of_val(&*words) - arguments.len()) as u8;
        Queue::run(queue, move || {
            // The whole symbol moves here, so its program stays loaded.
            let (Self(Symbol { name, .. }, kernel), number) = (&{ self }, device.number);
            debug!(Omptarget, Kernel, 1, "Launching {name:?} on device {number} with {grid:?}");
            let launch = Launch::new(kernel.id, grid, Convention::Plain, &words);
            let launch = Some(Launch { shared_bytes, padding, ..launch });
            Ok(device.accelerator().run(&Batch { launch, ..Batch::default() })?)
        })
    }
}
