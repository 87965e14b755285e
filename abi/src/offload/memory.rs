//! Allocations, copies, fills and pinned memory.

use std::sync::Arc;

use lighter_core::strided::Strided;
use lighter_core::{DeviceError, HostAddr};
use lighter_device_api::{HostKind, SpecialMemory};
use lighter_runtime::memory::{self, Place};
use lighter_tool_api::tool::Caller;

use super::device::Device;
use super::error::{Code, Error, Out, Result, address, required, unknown};
use super::queue::{self, Queue};
use super::session::{self, Session};
use super::value::Value;

/// The most bytes of a repeated pattern that a fill sends at a time.
const FILL_BYTES: usize = 1 << 20;

/// Tools are not told where in the program a call came from.
const CALLER: Caller = Caller(0);

/// The values of `ol_alloc_type_t`.
const HOST: u32 = 0;
const DEVICE: u32 = 1;
const MANAGED: u32 = 2;

/// Dropping it frees the memory.
pub struct Allocation {
    device: &'static Device,
    kind: u32,
    place: Place,
    base: usize,
    size: usize,
}

/// Memory of the program's own that it has registered one or more times.
pub struct Registration {
    pin: Arc<Pin>,
    users: usize,
}

/// Dropping it undoes the pin.
struct Pin {
    device: &'static Device,
    begin: usize,
    end: usize,
    /// The address of `begin` for kernels.
    visible: usize,
}

/// `None` if the device can use any host memory. It has been started.
fn special(device: &Device) -> Option<&'static dyn SpecialMemory> {
    device.listed?.accelerator.host_memory()
}

impl Allocation {
    fn new(device: &'static Device, kind: u32, size: usize) -> Result<Self> {
        let (place, host_kind) = match (kind, device.place()?) {
            (DEVICE, place) => (place, None),
            (HOST, _) => (Place::Host, Some(HostKind::Pinned)),
            (MANAGED, _) => (Place::Host, Some(HostKind::Managed)),
            _ => return Err(unknown("ol_alloc_type_t", kind)),
        };
        let base = match host_kind.zip(special(device)) {
            Some((host_kind, special)) => special.allocate_host(host_kind, size)?.0,
            None => place.allocate(size, CALLER),
        };
        if base == 0 {
            return Err(DeviceError::OutOfMemory.into());
        }
        Ok(Self { device, kind, place, base, size })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match special(self.device).filter(|_| self.kind != DEVICE) {
            Some(special) => _ = special.free_host(HostAddr(self.base)),
            // SAFETY: `new` allocated it there. It fails only if `omp_target_free` came first.
            None => _ = unsafe { self.place.free(self.base, CALLER) },
        }
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        special(self.device).map(|special| special.unpin(HostAddr(self.begin)));
    }
}

impl Session {
    fn allocation_at(&self, addr: usize) -> Option<&Allocation> {
        let (_, allocation) = self.allocations.range(..=addr).next_back()?;
        (addr - allocation.base < allocation.size).then_some(allocation)
    }

    /// The registration on `device` that holds a byte of `begin..end`.
    fn registration(
        &mut self,
        device: usize,
        begin: usize,
        end: usize,
    ) -> Option<&mut Registration> {
        let (_, last) = self.registrations.range_mut((device, 0)..(device, end)).next_back()?;
        (last.pin.end > begin).then_some(last)
    }
}

/// The place of the allocation at `addr`, if there is one. It must hold `size` bytes.
fn locate(addr: usize, size: usize) -> Result<Option<Place>> {
    Code::InvalidSize.unless(size.cast_signed() >= 0, "the size is negative")?;
    session::with(|session| {
        let Some(allocation) = session.allocation_at(addr) else { return Ok(None) };
        let left = allocation.base + allocation.size - addr;
        let overrun = format_args!("{size} bytes do not fit in the {left} left of the allocation");
        Code::InvalidSize.unless(size <= left, overrun)?;
        Ok(Some(allocation.place))
    })
}

/// One end of a copy. An allocation knows its place better than the program does.
fn end(device: &Device, addr: usize, size: usize) -> Result<(Place, usize)> {
    Ok((locate(addr, size)?.map_or_else(|| device.place(), Ok)?, addr))
}

/// # Safety
/// The bytes are valid at `place`, and `size` is a multiple of the pattern's length.
unsafe fn fill(place: Place, addr: usize, size: usize, pattern: &[u8]) -> Result {
    if pattern.iter().all(|&byte| byte == pattern[0]) {
        // SAFETY: the caller's promise.
        return Ok(unsafe { place.fill(addr, size, pattern[0], CALLER) }?);
    }
    let piece = pattern.repeat(size.min(FILL_BYTES).div_ceil(pattern.len()));
    (0..size).step_by(piece.len()).try_for_each(|done| {
        let shape = Strided::contiguous(piece.len().min(size - done));
        let from = (Place::Host, piece.as_ptr() as usize);
        // SAFETY: the caller's promise.
        Ok(unsafe { memory::copy(from, (place, addr + done), &shape, CALLER) }?)
    })
}

fn memory_info(addr: usize, property: u32) -> Result<Value> {
    session::with(|session| {
        let allocation = session.allocation_at(address(addr, "Ptr")?).ok_or_else(not_allocated)?;
        match property {
            0 => Ok(allocation.device.handle().into()),
            1 => Ok(allocation.base.into()),
            2 => Ok(allocation.size.into()),
            3 => Ok(allocation.kind.into()),
            _ => Err(unknown("ol_mem_info_t", property)),
        }
    })
}

fn not_allocated() -> Error {
    Code::NotFound.because("the address is not that of a live allocation from olMemAlloc")
}

info_api!(olGetMemInfo, olGetMemInfoSize, memory_info);

api! {
    /// Allocates host, device or managed memory.
    fn olMemAlloc(device: usize, kind: u32, size: usize, out: Out<'_, usize>) {
        let (device, out) = (Device::of(device)?, required(out, "AllocationOut")?);
        Code::InvalidSize.unless(size > 0, "Size is zero")?;
        let allocation = Allocation::new(device, kind, size)?;
        session::with(|session| {
            session.allocations.insert(*out.write(allocation.base), Arc::new(allocation));
            Ok(())
        })
    }

    /// Frees an allocation, once the work that is queued so far is done.
    fn olMemFree(addr: usize) {
        session::with(|session| {
            let allocation = session.allocations.remove(&address(addr, "Address")?);
            allocation.ok_or_else(not_allocated).inspect(|allocation| session.active.keep(allocation))
        })
        .map(drop)
    }

    /// Copies bytes between any two devices.
    fn olMemcpy(queue: usize, to: usize, to_device: usize, from: usize, from_device: usize, size: usize) {
        let devices = [Device::of(to_device)?, Device::of(from_device)?];
        let to = end(devices[0], address(to, "DstPtr")?, size)?;
        let from = end(devices[1], address(from, "SrcPtr")?, size)?;
        // SAFETY: the program's promise.
        let copy = move || Ok(unsafe { memory::copy(from, to, &Strided::contiguous(size), CALLER) }?);
        queue::run(Queue::optional(queue)?, copy)
    }

    /// Fills memory with copies of a pattern.
    fn olMemFill(queue: usize, addr: usize, length: usize, pattern: *const u8, size: usize) {
        let (located, queue) = (locate(addr, size)?, Queue::optional(queue)?);
        address(addr, "Ptr").and(address(pattern as usize, "PatternPtr"))?;
        let whole = format_args!("FillSize ({size}) is no multiple of PatternSize ({length})");
        Code::InvalidSize.unless(size.checked_rem(length) == Some(0), whole)?;
        let place = match (located, &queue) {
            (Some(place), _) => place,
            (None, Some(queue)) => queue.device.place()?,
            (None, None) => return Err(not_allocated()),
        };
        if size == 0 {
            return Ok(());
        }
        // SAFETY: the program's promise.
        let pattern = unsafe { std::slice::from_raw_parts(pattern, length) }.to_vec();
        // SAFETY: the program keeps the range valid until its queue has run this.
        queue::run(queue, move || unsafe { fill(place, addr, size, &pattern) })
    }

    /// Pins the program's own memory, and gives its address for kernels.
    fn olMemRegister(handle: usize, begin: usize, size: usize, _flags: u32, out: Out<'_, usize>) {
        let (device, out) = (Device::of(handle)?, required(out, "PinnedPtr")?);
        let end = address(begin, "Ptr")?.checked_add(size).filter(|_| size > 0);
        let end = end.ok_or_else(|| Code::InvalidSize.because(format_args!("Size is {size}")))?;
        device.place()?;
        session::with(|session| {
            if let Some(Registration { pin, users }) = session.registration(handle, begin, end) {
                let inside = pin.begin <= begin && end <= pin.end;
                Code::InvalidArgument.unless(inside, "the bytes partly overlap registered ones")?;
                *users += 1;
                out.write(pin.visible + (begin - pin.begin));
                return Ok(());
            }
            let pinned = special(device).map(|special| special.pin(HostAddr(begin).range(size)));
            let visible = *out.write(pinned.transpose()?.map_or(begin, |addr| addr.0));
            let pin = Arc::new(Pin { device, begin, end, visible });
            session.registrations.insert((handle, begin), Registration { pin, users: 1 });
            Ok(())
        })
    }

    /// Undoes one `olMemRegister` of the memory that holds `addr`.
    fn olMemUnregister(handle: usize, addr: usize) {
        Device::of(handle)?;
        session::with(|session| {
            let found = session.registration(handle, address(addr, "Ptr")?, addr.saturating_add(1));
            let found = found.ok_or_else(|| Code::InvalidArgument.because("Ptr is not registered"))?;
            found.users -= 1;
            if found.users == 0 {
                let pin = found.pin.clone();
                session.registrations.remove(&(handle, pin.begin));
                session.active.keep(&pin);
            }
            Ok(())
        })
    }
}
