//! The device memory routines. One that is misused says so, and returns its failure value.

use lighter_core::strided::{Dim, Strided};
use lighter_core::{DeviceAddr, HostAddr, Site};
use lighter_os::{cancellation, log};
use lighter_runtime::memory::{self, Place};
use lighter_runtime::{Failure, device};
use lighter_tool_api::tool::Caller;

pub(crate) const FAILED: i32 = -1;

/// The result of `work`, or `fallback` after a message.
#[inline(always)]
pub(crate) fn or_report<T>(
    routine: &'static str,
    fallback: T,
    work: impl FnOnce() -> Result<T, Failure>,
) -> T {
    // Of what a routine calls, only a driver may reach a cancellation point.
    let _deferred = cancellation::defer_if(device::any_remote);
    work().unwrap_or_else(|failure| {
        report(routine, failure);
        fallback
    })
}

#[cold]
fn report(routine: &'static str, failure: Failure) {
    log::error(failure.of_routine(routine));
    failure.tell_tools(routine, Site::default());
}

#[cold]
fn misuse(text: impl Into<String>) -> Failure {
    Failure::Other(text.into())
}

/// One end of a copy.
#[inline(always)]
fn end(which: &str, device: i32, addr: usize, offset: usize) -> Result<(Place, usize), Failure> {
    match addr {
        0 => Err(misuse(format!("the {which} is a null pointer"))),
        _ => Ok((Place::of(device)?, addr.wrapping_add(offset))),
    }
}

#[inline(always)]
pub(crate) fn length(size: usize) -> Result<usize, Failure> {
    match size.cast_signed() {
        negative @ ..0 => Err(misuse(format!("the length is negative ({negative})"))),
        _ => Ok(size),
    }
}

/// A copy whose arguments have been checked.
pub(crate) struct Copy {
    from: (Place, usize),
    to: (Place, usize),
    run: usize,
    dims: Vec<Dim>,
}

/// The arguments that describe one side of a rectangular copy.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub addr: usize,
    pub offsets: *const usize,
    pub dimensions: *const usize,
    pub device: i32,
}

impl Copy {
    /// Each pair has the destination first.
    #[inline(always)]
    pub fn linear(
        addr: [usize; 2],
        size: usize,
        offset: [usize; 2],
        device: [i32; 2],
    ) -> Result<Self, Failure> {
        let (to, from) = (
            end("destination", device[0], addr[0], offset[0])?,
            end("source", device[1], addr[1], offset[1])?,
        );
        Ok(Self { from, to, run: length(size)?, dims: Vec::new() })
    }

    /// # Safety
    /// Each array is null or has `rank` elements.
    pub unsafe fn rectangular(
        to: Side,
        from: Side,
        element: usize,
        rank: i32,
        volume: *const usize,
    ) -> Result<Self, Failure> {
        if rank < 1
            || [volume, to.offsets, to.dimensions, from.offsets, from.dimensions]
                .iter()
                .any(|array| array.is_null())
        {
            return Err(misuse("it needs at least one dimension, and all five arrays"));
        }
        let (mut dims, mut pitch, mut start) =
            (vec![Dim::default(); rank as usize], [element; 2], [0usize; 2]);
        for (index, dim) in dims.iter_mut().enumerate().rev() {
            // SAFETY: the caller's promise.
            let at = |array: *const usize| unsafe { *array.add(index) };
            *dim = Dim { count: at(volume), to_pitch: pitch[0], from_pitch: pitch[1] };
            for (side, (which, arrays)) in
                [("destination", to), ("source", from)].into_iter().enumerate()
            {
                let (count, offset, extent) =
                    (dim.count, at(arrays.offsets), at(arrays.dimensions));
                // The outermost extent takes no part in any address, and programs are careless with it.
                if index > 0 && offset.checked_add(count).is_none_or(|end| end > extent) {
                    return Err(misuse(format!(
                        "dimension {index} of the {which} has {extent} elements, but {count} from {offset} on are copied"
                    )));
                }
                start[side] = start[side].wrapping_add(offset.wrapping_mul(pitch[side]));
                pitch[side] = pitch[side].wrapping_mul(extent);
            }
        }
        length(dims[0].count)?;
        Ok(Self {
            dims,
            ..Self::linear([to.addr, from.addr], element, start, [to.device, from.device])?
        })
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        Strided { run: self.run, dims: &self.dims }.size()
    }

    /// # Safety
    /// The bytes are valid at both ends.
    #[inline(always)]
    pub unsafe fn run(mut self, caller: Caller) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe {
            memory::copy(self.from, self.to, &Strided::simplified(self.run, &mut self.dims), caller)
        }
    }
}

/// # Safety
/// The bytes are valid on that device.
pub(crate) unsafe fn fill(
    addr: usize,
    value: i32,
    size: usize,
    device: i32,
    caller: Caller,
) -> Result<(), Failure> {
    if size == 0 {
        return Ok(());
    }
    let (place, addr) = end("destination", device, addr, 0)?;
    // SAFETY: the caller's promise.
    unsafe { place.fill(addr, length(size)?, value as u8, caller) }
}

export! {
    /// Allocates device memory. Returns null for no bytes, or if there is not enough.
    fn omp_target_alloc[caller](size: usize, device: i32) -> usize {
        or_report("omp_target_alloc", 0, move || {
            let place = Place::of(device)?;
            let addr = if size == 0 { return Ok(0) } else { place.allocate(size, caller.into())? };
            if let (0, Place::Device(device)) = (addr, place) {
                lighter_runtime::failure::of_allocation(device, size);
            }
            Ok(addr)
        })
    }

    /// Frees what `omp_target_alloc` returned for the same device.
    fn omp_target_free[caller](addr: usize, device: i32) {
        if addr != 0 {
            // SAFETY: the program's promise.
            or_report("omp_target_free", (), move || unsafe { Place::of(device)?.free(addr, caller.into()) });
        }
    }

    /// Whether a host address is mapped.
    fn omp_target_is_present(addr: usize, device: i32) -> i32 {
        or_report("omp_target_is_present", false, move || Ok(addr != 0 && Place::of(device)?.is_present(HostAddr(addr)))).into()
    }

    /// The device address of a host address, or null.
    fn omp_get_mapped_ptr(addr: usize, device: i32) -> usize {
        or_report("omp_get_mapped_ptr", 0, move || Ok(Place::of(device)?.translate(HostAddr(addr)).unwrap_or(0)))
    }

    /// Maps host memory to device memory that the program owns.
    fn omp_target_associate_ptr[caller](host: usize, copy: usize, size: usize, offset: usize, device: i32) -> i32 {
        or_report("omp_target_associate_ptr", FAILED, move || {
            let ((_, host), (place, copy)) = (end("host pointer", -1, host, 0)?, end("device pointer", device, copy, offset)?);
            place.associate(HostAddr(host).range(length(size)?), DeviceAddr(copy), caller.into()).map(|()| 0)
        })
    }

    /// Undoes `omp_target_associate_ptr`.
    fn omp_target_disassociate_ptr[caller](host: usize, device: i32) -> i32 {
        or_report("omp_target_disassociate_ptr", FAILED, move || Place::of(device)?.disassociate(HostAddr(host), caller.into()).map(|()| 0))
    }

    /// Copies bytes between any two devices.
    fn omp_target_memcpy[caller](to: usize, from: usize, size: usize, to_offset: usize, from_offset: usize, to_device: i32, from_device: i32) -> i32 {
        if size == 0 {
            return 0;
        }
        or_report("omp_target_memcpy", FAILED, move || {
            let copy = Copy::linear([to, from], size, [to_offset, from_offset], [to_device, from_device])?;
            // SAFETY: the program's promise.
            unsafe { copy.run(caller.into()) }.map(|()| 0)
        })
    }

    /// Copies a block of a multi-dimensional array. With two null pointers, returns the most dimensions.
    fn omp_target_memcpy_rect[caller](
        to: usize,
        from: usize,
        element: usize,
        rank: i32,
        volume: *const usize,
        to_offsets: *const usize,
        from_offsets: *const usize,
        to_dimensions: *const usize,
        from_dimensions: *const usize,
        to_device: i32,
        from_device: i32,
    ) -> i32 {
        if (to, from) == (0, 0) {
            return i32::MAX;
        }
        let to = Side { addr: to, offsets: to_offsets, dimensions: to_dimensions, device: to_device };
        let from = Side { addr: from, offsets: from_offsets, dimensions: from_dimensions, device: from_device };
        // SAFETY: the program's promise.
        let copy = || unsafe { Copy::rectangular(to, from, element, rank, volume)?.run(caller.into()) };
        or_report("omp_target_memcpy_rect", FAILED, || copy().map(|()| 0))
    }

    /// Sets bytes on a device, and returns their address.
    fn omp_target_memset[caller](addr: usize, value: i32, size: usize, device: i32) -> usize {
        // SAFETY: the program's promise.
        or_report("omp_target_memset", 0, move || unsafe { fill(addr, value, size, device, caller.into()) }.map(|()| addr))
    }
}
