//! Programs, their symbols, and launches.

use std::ffi::{CStr, c_char};

use lighter_core::geometry::Grid;
use lighter_runtime::offload::{Code, Device, Object, Program, Result, Symbol, SymbolKind};

use super::error::{Out, address, answer, length, required, unknown};
use super::{bytes, queue};

/// The values of `ol_symbol_kind_t`.
const KERNEL: u32 = 0;
const GLOBAL: u32 = 1;

/// The most bytes of arguments. CUDA's limit, the highest of any driver, is just under it.
const ARGUMENT_BYTES: usize = 32 << 10;

/// `ol_kernel_launch_size_args_t`
#[repr(C)]
pub struct LaunchSize {
    dimensions: usize,
    groups: [u32; 3],
    group_size: [u32; 3],
    shared_bytes: usize,
}

impl LaunchSize {
    /// Dimensions that are not in use may be left zero.
    fn grid(&self) -> Result<Grid> {
        let Self { dimensions, groups, group_size, .. } = *self;
        let mut grid = Grid { blocks: groups, threads: group_size };
        for unused in dimensions.max(1)..3 {
            grid.blocks[unused] = groups[unused].max(1);
            grid.threads[unused] = group_size[unused].max(1);
        }
        let cannot = format_args!("cannot launch {groups:?} groups of {group_size:?}");
        let require = |holds, why| Code::InvalidSize.unless(holds, format_args!("{cannot}: {why}"));
        require(dimensions <= 3, "there are at most three dimensions")?;
        require(!grid.blocks.contains(&0) && !grid.threads.contains(&0), "a size is zero")?;
        Ok(grid)
    }
}

/// # Safety
/// `data` is null or has `size` bytes.
unsafe fn image<'a>(data: *const u8, size: usize) -> Result<&'a [u8]> {
    address(data as usize, "ProgData")?;
    // SAFETY: `data` is not null, so the caller vouches for the bytes.
    Ok(unsafe { std::slice::from_raw_parts(data, length(size, "ProgDataSize")?) })
}

/// # Safety
/// `data` is null or has `size` bytes.
unsafe fn arguments<'a>(data: *const u8, size: usize) -> Result<&'a [u8]> {
    Code::InvalidArgument.unless(size == 0 || !data.is_null(), "ArgumentsData is null")?;
    let over = format_args!("ArgumentsSize is {size}, and at most {ARGUMENT_BYTES} is possible");
    Code::InvalidSize.unless(size <= ARGUMENT_BYTES, over)?;
    // SAFETY: `data` is not null, so the caller vouches for the bytes.
    Ok(if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, size) } })
}

fn symbol_info(handle: usize, property: u32) -> Result<Vec<u8>> {
    match (property, Symbol::of(handle)?.object) {
        (0, Object::Kernel(_)) => Ok(bytes(KERNEL)),
        (0, Object::Global(_)) => Ok(bytes(GLOBAL)),
        (1, Object::Global(range)) => Ok(bytes(range.begin.0)),
        (2, Object::Global(range)) => Ok(bytes(range.size())),
        (1 | 2, _) => Err(Code::SymbolKind.because("only a variable has an address and a size")),
        _ => Err(unknown("ol_symbol_info_t", property)),
    }
}

info_api!(olGetSymbolInfo, olGetSymbolInfoSize, symbol_info);

api! {
    /// Whether a device runs an image.
    fn olIsValidBinary(device: usize, data: *const u8, size: usize, out: Out<'_, bool>) {
        // SAFETY: the API demands `size` bytes at `data`.
        let (device, image) = (Device::of(device)?, unsafe { image(data, size) }?);
        answer(out, "Valid", || Ok(Program::is_valid(device, image)))
    }

    /// Loads an image and runs its constructors.
    fn olCreateProgram(device: usize, data: *const u8, size: usize, out: Out<'_, usize>) {
        let device = Device::of(device)?;
        // SAFETY: the API demands `size` bytes at `data`.
        answer(out, "Program", || Program::create(device, unsafe { image(data, size) }?))
    }

    /// Unloads a program, once the work that is queued so far is done.
    fn olDestroyProgram(program: usize) {
        Program::destroy(program)
    }

    /// Finds a kernel or a variable. Asking twice gives the same handle.
    fn olGetSymbol(program: usize, name: *const c_char, kind: u32, out: Out<'_, usize>) {
        address(name as usize, "Name")?;
        let kind = match kind {
            KERNEL => SymbolKind::Kernel,
            GLOBAL => SymbolKind::Global,
            _ => return Err(unknown("ol_symbol_kind_t", kind)),
        };
        // SAFETY: the API demands a C string.
        answer(out, "Symbol", || Program::symbol(program, unsafe { CStr::from_ptr(name) }, kind))
    }

    /// The largest group, in whole warps, that the kernel and the device's shared memory allow.
    fn olCalculateOptimalOccupancy(device: usize, kernel: usize, shared_each: usize, out: Out<'_, usize>) {
        let (device, symbol) = (Device::of(device)?, Symbol::of(kernel)?);
        answer(out, "GroupSize", || symbol.kernel_on(device, None)?.optimal_group_size(shared_each))
    }

    /// Runs a kernel.
    fn olLaunchKernel(queue: usize, device: usize, kernel: usize, data: *const u8, size: usize, sizes: Option<&LaunchSize>) {
        let (device, symbol, queue) = (Device::of(device)?, Symbol::of(kernel)?, queue::optional(queue)?);
        // SAFETY: the API demands `size` bytes at `data`.
        let (sizes, arguments) = (required(sizes, "LaunchSizeArgs")?, unsafe { arguments(data, size) }?);
        let (kernel, grid) = (symbol.kernel_on(device, queue.as_deref())?, sizes.grid()?);
        let shared_bytes = (sizes.shared_bytes.try_into())
            .map_err(|_| Code::InvalidSize.because("DynSharedMemory is more than any device has"))?;
        // SAFETY: the API demands the arguments that the kernel takes.
        unsafe { kernel.launch(queue, grid, shared_bytes, arguments) }
    }
}
