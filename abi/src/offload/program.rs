//! Programs, their symbols, and launches.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::sync::{Arc, Mutex};

use lighter_core::DeviceRange;
use lighter_core::device::{Batch, Convention, Launch};
use lighter_core::geometry::Grid;
use lighter_device_api::{Kernel, Module};
use lighter_os::{debug, log};
use lighter_runtime::memory::Place;
use lighter_runtime::{device, direct, lock};

use super::device::Device;
use super::error::{Code, Error, Out, Result, address, required, unknown};
use super::queue::{self, Queue};
use super::session;
use super::value::Value;

/// The values of `ol_symbol_kind_t`.
const KERNEL: u32 = 0;
const GLOBAL: u32 = 1;

/// The most bytes of arguments. CUDA's limit, the highest of any driver, is just under it.
const ARGUMENT_BYTES: usize = 32 << 10;

pub struct Program {
    device: &'static Device,
    started: &'static device::Device,
    module: Box<dyn Module>,
    /// The handles that have been given out, by kind and name.
    symbols: Mutex<BTreeMap<(u32, CString), usize>>,
}

#[derive(Clone)]
pub struct Symbol {
    program: Arc<Program>,
    name: Arc<CStr>,
    object: Object,
}

#[derive(Clone, Copy)]
enum Object {
    Kernel(Kernel),
    Global(DeviceRange),
}

/// `ol_kernel_launch_size_args_t`
#[repr(C)]
pub struct LaunchSize {
    dimensions: usize,
    groups: [u32; 3],
    group_size: [u32; 3],
    shared_bytes: usize,
}

impl Drop for Program {
    fn drop(&mut self) {
        if let Err(error) = self.module.destruct() {
            log::warning(format_args!("a program's destructors failed: {error}"));
        }
    }
}

/// A failure of the device keeps its own code.
fn blame(code: Code) -> impl Fn(lighter_device_api::Error) -> Error {
    move |error| match error {
        lighter_device_api::Error::Device(error) => error.into(),
        _ => code.because(error),
    }
}

impl Program {
    fn find(&self, name: &CStr, kind: u32) -> Result<Object> {
        let missing = || Code::NotFound.because(format_args!("the image has no global {name:?}"));
        let global = self.module.global(name).map_err(blame(Code::NotFound))?;
        match (kind, global) {
            (GLOBAL, _) => global.map(Object::Global).ok_or_else(missing),
            (KERNEL, None) => {
                self.module.kernel(name).map(Object::Kernel).map_err(blame(Code::NotFound))
            }
            (KERNEL, Some(_)) => {
                Err(Code::NotFound.because(format_args!("{name:?} is a variable")))
            }
            _ => Err(unknown("ol_symbol_kind_t", kind)),
        }
    }
}

impl Symbol {
    fn of(handle: usize) -> Result<Self> {
        session::with(|session| session.symbols.get(handle))
    }

    /// The kernel that it is, which must be one of `device`.
    fn kernel_on(&self, device: &Device) -> Result<Kernel> {
        let Object::Kernel(kernel) = self.object else {
            return Err(Code::SymbolKind.because(format_args!("{:?} is not a kernel", self.name)));
        };
        let same = self.program.device.handle() == device.handle();
        Code::InvalidDevice.unless(same, "the kernel belongs to another device").map(|()| kernel)
    }
}

impl LaunchSize {
    /// Dimensions that are not in use may be left zero.
    fn grid(&self, device: &device::Device) -> Result<Grid> {
        let Self { dimensions, groups, group_size, .. } = *self;
        let used = |sizes: [u32; 3]| {
            std::array::from_fn(
                |at| if at < dimensions.max(1) { sizes[at] } else { sizes[at].max(1) },
            )
        };
        let grid = Grid { blocks: used(groups), threads: used(group_size) };
        let why = match () {
            () if dimensions > 3 => "there are at most three dimensions",
            () if grid.blocks.contains(&0) || grid.threads.contains(&0) => "a size is zero",
            () if device.capabilities.grid.is_none() && grid != Grid::SINGLE => {
                "this device runs a kernel as one call"
            }
            () => return Ok(grid),
        };
        Err(Code::InvalidSize
            .because(format_args!("cannot launch {groups:?} groups of {group_size:?}: {why}")))
    }
}

/// # Safety
/// `data` is null or has `size` bytes.
unsafe fn image<'a>(data: *const u8, size: usize) -> Result<&'a [u8]> {
    address(data as usize, "ProgData")?;
    Code::InvalidSize.unless(size.cast_signed() >= 0, "ProgDataSize is negative")?;
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(data, size) })
}

/// The block of arguments, padded to whole words.
///
/// # Safety
/// `data` is null or has `size` bytes.
unsafe fn words(data: *const u8, size: usize) -> Result<Vec<usize>> {
    Code::InvalidArgument.unless(size == 0 || !data.is_null(), "ArgumentsData is null")?;
    let too_many =
        format_args!("ArgumentsSize is {size}, and at most {ARGUMENT_BYTES} is possible");
    Code::InvalidSize.unless(size <= ARGUMENT_BYTES, too_many)?;
    let mut words = vec![0usize; size.div_ceil(size_of::<usize>())];
    // SAFETY: the caller's promise, and `words` is large enough.
    unsafe { words.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(data, size) };
    Ok(words)
}

fn symbol_info(handle: usize, property: u32) -> Result<Value> {
    match (property, Symbol::of(handle)?.object) {
        (0, Object::Kernel(_)) => Ok(KERNEL.into()),
        (0, Object::Global(_)) => Ok(GLOBAL.into()),
        (1, Object::Global(range)) => Ok(range.begin.0.into()),
        (2, Object::Global(range)) => Ok(range.size().into()),
        (1 | 2, _) => Err(Code::SymbolKind.because("only a variable has an address and a size")),
        _ => Err(unknown("ol_symbol_info_t", property)),
    }
}

info_api!(olGetSymbolInfo, olGetSymbolInfoSize, symbol_info);

api! {
    /// Whether a device runs an image.
    fn olIsValidBinary(device: usize, data: *const u8, size: usize, out: Out<'_, bool>) {
        let listed = Device::of(device)?.listed;
        // SAFETY: the program's promise.
        let bytes = unsafe { image(data, size) }?;
        let valid = listed.is_some_and(|listed| direct::accept(listed.accelerator, bytes).is_ok());
        required(out, "Valid")?.write(valid);
        Ok(())
    }

    /// Loads an image and runs its constructors.
    fn olCreateProgram(device: usize, data: *const u8, size: usize, out: Out<'_, usize>) {
        let (device, out) = (Device::of(device)?, required(out, "Program")?);
        // SAFETY: the program's promise.
        let bytes = unsafe { image(data, size) }?;
        let Place::Device(started) = device.place()? else {
            return Err(Code::Unsupported.because("the host device runs no images"));
        };
        let module = direct::load(started, bytes).map_err(|error| Code::InvalidBinary.because(error))?;
        let program = Arc::new(Program { device, started, module, symbols: Mutex::default() });
        out.write(session::with(|session| Ok(session.programs.add(program)))?);
        Ok(())
    }

    /// Unloads a program, once the work that is queued so far is done.
    fn olDestroyProgram(program: usize) {
        session::with(|session| {
            let program = session.programs.remove(program)?;
            lock(&program.symbols).values().for_each(|handle| _ = session.symbols.live.remove(handle));
            session.active.keep(&program);
            Ok(program)
        })
        .map(drop)
    }

    /// Finds a kernel or a variable. Asking twice gives the same handle.
    fn olGetSymbol(handle: usize, name: *const c_char, kind: u32, out: Out<'_, usize>) {
        let program = session::with(|session| session.programs.get(handle))?;
        let out = address(name as usize, "Name").and(required(out, "Symbol"))?;
        // SAFETY: the program's promise.
        let name = unsafe { CStr::from_ptr(name) };
        let object = program.find(name, kind)?;
        session::with(|session| {
            let symbol = Symbol { program: session.programs.get(handle)?, name: name.into(), object };
            let mut known = lock(&program.symbols);
            out.write(*known.entry((kind, name.into())).or_insert_with(|| session.symbols.add(symbol)));
            Ok(())
        })
    }

    /// The largest group, in whole warps, that the kernel and the device's shared memory allow.
    fn olCalculateOptimalOccupancy(device: usize, kernel: usize, shared_each: usize, out: Out<'_, usize>) {
        let (device, symbol) = (Device::of(device)?, Symbol::of(kernel)?);
        let (out, kernel, info) = (required(out, "GroupSize")?, symbol.kernel_on(device)?, device.info());
        let threads = kernel.bounds.max_threads.or(info.max_work_group_size).unwrap_or(1) as usize;
        let fit = info.local_memory_bytes.and_then(|bytes| (bytes as usize).checked_div(shared_each));
        let (most, warp) = (threads.min(fit.unwrap_or(threads)), info.lanes.unwrap_or(1).max(1) as usize);
        Code::InvalidSize.unless(most > 0, "SharedMemory is more than the device has")?;
        out.write(if most < warp { most } else { most - most % warp });
        Ok(())
    }

    /// Runs a kernel.
    fn olLaunchKernel(queue: usize, device: usize, kernel: usize, data: *const u8, size: usize, sizes: Option<&LaunchSize>) {
        let (device, symbol, queue) = (Device::of(device)?, Symbol::of(kernel)?, Queue::optional(queue)?);
        // SAFETY: the program's promise.
        let (sizes, arguments) = (required(sizes, "LaunchSizeArgs")?, unsafe { words(data, size) }?);
        queue::check_device(queue.as_deref(), device)?;
        let (kernel, started) = (symbol.kernel_on(device)?.id, symbol.program.started);
        let grid = sizes.grid(started)?;
        let shared_bytes = (sizes.shared_bytes.try_into())
            .map_err(|_| Code::InvalidSize.because("DynSharedMemory is more than any device has"))?;
        queue::run(queue, move || {
            // The whole symbol moves here, so its program stays loaded.
            let Symbol { name, .. } = &{ symbol };
            debug!(Omptarget, Kernel, 1, "Launching {name:?} on device {} with {grid:?}", started.number);
            let padding = (size_of_val(&*arguments) - size) as u8;
            let launch = Launch { shared_bytes, padding, ..Launch::new(kernel, grid, Convention::Plain, &arguments) };
            Ok(started.accelerator().run(&Batch { launch: Some(launch), ..Batch::default() })?)
        })
    }
}
