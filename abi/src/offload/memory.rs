//! Allocations, copies, fills and registered host memory.

use lighter_device_api::HostKind;
use lighter_runtime::offload::{Code, Device, Result, memory};

use super::error::{Out, address, answer, length, unknown};
use super::{bytes, queue};

/// `ol_alloc_type_t`, in the order of its values. `None` is device memory.
const ALLOC_TYPES: [Option<HostKind>; 3] = [Some(HostKind::Pinned), None, Some(HostKind::Managed)];

fn memory_info(addr: usize, property: u32) -> Result<Vec<u8>> {
    memory::query(address(addr, "Ptr")?, |it| match property {
        0 => Ok(bytes(it.device.handle())),
        1 => Ok(bytes(it.range.start)),
        2 => Ok(bytes(it.range.len())),
        3 => Ok(bytes(ALLOC_TYPES.iter().take_while(|&&kind| kind != it.host_kind).count() as u32)),
        _ => Err(unknown("ol_mem_info_t", property)),
    })
}

info_api!(olGetMemInfo, olGetMemInfoSize, memory_info);

api! {
    /// Allocates host, device or managed memory.
    fn olMemAlloc(device: usize, kind: u32, size: usize, out: Out<'_, usize>) {
        let device = Device::of(device)?;
        answer(out, "AllocationOut", || {
            Code::InvalidSize.unless(size > 0, "Size is zero")?;
            let kind = ALLOC_TYPES.get(kind as usize).ok_or_else(|| unknown("ol_alloc_type_t", kind))?;
            memory::allocate(device, *kind, size)
        })
    }

    /// Frees an allocation, once the work that is queued so far is done.
    fn olMemFree(addr: usize) {
        memory::free(address(addr, "Address")?)
    }

    /// Copies bytes between any two devices.
    fn olMemcpy(queue: usize, to: usize, to_device: usize, from: usize, from_device: usize, size: usize) {
        let devices = (Device::of(to_device)?, Device::of(from_device)?);
        let (to, from) = ((devices.0, address(to, "DstPtr")?), (devices.1, address(from, "SrcPtr")?));
        // SAFETY: the API demands that both ends stay valid until the copy is done.
        unsafe { memory::copy(queue::optional(queue)?, from, to, length(size, "the size")?) }
    }

    /// Fills memory with copies of a pattern.
    fn olMemFill(queue: usize, addr: usize, pattern_size: usize, pattern: *const u8, size: usize) {
        let (size, queue) = (length(size, "the size")?, queue::optional(queue)?);
        address(addr, "Ptr").and(address(pattern as usize, "PatternPtr"))?;
        let partial = format_args!("FillSize ({size}) is no multiple of PatternSize ({pattern_size})");
        Code::InvalidSize.unless(size.checked_rem(pattern_size) == Some(0), partial)?;
        // SAFETY: the API demands a whole pattern, and memory that stays valid until it is filled.
        unsafe { memory::fill(queue, addr, size, std::slice::from_raw_parts(pattern, pattern_size.min(size))) }
    }

    /// Pins the program's own memory, and gives its address for kernels.
    fn olMemRegister(device: usize, begin: usize, size: usize, _flags: u32, out: Out<'_, usize>) {
        let device = Device::of(device)?;
        answer(out, "PinnedPtr", || {
            let end = address(begin, "Ptr")?.wrapping_add(size);
            Code::InvalidSize.unless(begin < end, format_args!("Size is {size}"))?;
            memory::register(device, begin..end)
        })
    }

    /// Undoes one `olMemRegister` of the memory that holds `addr`.
    fn olMemUnregister(device: usize, addr: usize) {
        memory::unregister(Device::of(device)?, address(addr, "Ptr")?)
    }
}
