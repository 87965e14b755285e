//! Allocations, copies, fills and registered host memory.

use std::ops::Range;
use std::sync::Arc;

use lighter_core::strided::Strided;
use lighter_core::{DeviceError, HostAddr};
use lighter_device_api::HostKind;
use lighter_tool_api::tool::Caller;

use super::session::{self, Session};
use super::{Code, Device, Error, Queue, Result};
use crate::memory::{self, Place};

/// The most bytes of a repeated pattern that a fill sends at a time.
const FILL_BYTES: usize = 1 << 20;

/// Tools are not told where in the program a call came from.
const CALLER: Caller = Caller(0);

/// Dropping it frees the memory.
pub struct Allocation {
    /// The device that it is for.
    pub device: &'static Device,
    /// `None` for the device's own memory.
    pub host_kind: Option<HostKind>,
    /// Its addresses.
    pub range: Range<usize>,
    place: Place,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match self.host_kind.and_then(|_| self.device.host_memory()) {
            Some(memory) => _ = memory.free_host(HostAddr(self.range.start)),
            // SAFETY: `allocate` got it there. It fails only if `omp_target_free` came first.
            None => _ = unsafe { self.place.free(self.range.start, CALLER) },
        }
    }
}

/// Allocates `size` bytes, more than zero, of host memory of some kind or else of the device's own.
pub fn allocate(device: &'static Device, kind: Option<HostKind>, size: usize) -> Result<usize> {
    let own = device.place()?;
    let place = kind.map_or(own, |_| Place::Host);
    let base = match kind.and_then(|kind| Some((kind, device.host_memory()?))) {
        Some((kind, memory)) => memory.allocate_host(kind, size)?.0,
        None => place.allocate(size, CALLER)?,
    };
    if base == 0 {
        return Err(DeviceError::OutOfMemory.into());
    }
    let allocation =
        Arc::new(Allocation { device, host_kind: kind, range: base..base + size, place });
    session::lock()?.allocations.insert(base, allocation);
    Ok(base)
}

/// Frees an allocation, once the work that is queued so far is done.
pub fn free(base: usize) -> Result {
    let mut session = session::lock()?;
    let allocation = session.allocations.remove(&base).ok_or_else(not_allocated)?;
    session.retain_for_queues(&allocation);
    // The driver may block, so the lock goes first.
    drop((session, allocation));
    Ok(())
}

/// Reads the allocation that holds `addr`.
pub fn query<T>(addr: usize, read: impl FnOnce(&Allocation) -> Result<T>) -> Result<T> {
    read(session::lock()?.allocation_at(addr).ok_or_else(not_allocated)?)
}

fn not_allocated() -> Box<Error> {
    Code::NotFound.because("the address is not that of a live allocation from olMemAlloc")
}

/// Copies bytes between any two devices.
///
/// # Safety
/// The bytes stay valid at both ends until the queue has copied them.
pub unsafe fn copy(
    queue: Option<Arc<Queue>>,
    from: (&Device, usize),
    to: (&Device, usize),
    size: usize,
) -> Result {
    let session = session::lock()?;
    let (to_place, from_place) = (session.locate(to.1, size)?, session.locate(from.1, size)?);
    drop(session);
    // An allocation knows its place better than the program does.
    let to = (to_place.map_or_else(|| to.0.place(), Ok)?, to.1);
    let from = (from_place.map_or_else(|| from.0.place(), Ok)?, from.1);
    let shape = Strided::contiguous(size);
    // SAFETY: the caller keeps both ends valid.
    Queue::run(queue, move || Ok(unsafe { memory::copy(from, to, &shape, CALLER) }?))
}

/// Fills `size` bytes, a multiple of the pattern's length, with copies of the pattern.
///
/// # Safety
/// The bytes stay valid until the queue has filled them.
pub unsafe fn fill(queue: Option<Arc<Queue>>, addr: usize, size: usize, pattern: &[u8]) -> Result {
    let known = session::lock()?.locate(addr, size)?;
    let of_queue = || queue.as_ref().ok_or_else(not_allocated)?.device.place();
    let place = known.map_or_else(of_queue, Ok)?;
    if size == 0 {
        return Ok(());
    }
    let (pattern, first) = (pattern.to_vec(), pattern[0]);
    Queue::run(queue, move || {
        if pattern.iter().all(|&byte| byte == first) {
            // SAFETY: the caller keeps the bytes valid.
            return Ok(unsafe { place.fill(addr, size, first, CALLER) }?);
        }
        let piece = pattern.repeat(size.min(FILL_BYTES).div_ceil(pattern.len()));
        (0..size).step_by(piece.len()).try_for_each(|done| {
            let shape = Strided::contiguous(piece.len().min(size - done));
            let from = (Place::Host, piece.as_ptr() as usize);
            // SAFETY: the shape fits in `piece` and in what is left of the caller's bytes.
            Ok(unsafe { memory::copy(from, (place, addr + done), &shape, CALLER) }?)
        })
    })
}

/// Memory of the program's own that it has registered one or more times.
pub(super) struct Registration {
    pin: Arc<Pin>,
    users: usize,
}

/// Dropping it unpins the memory.
struct Pin {
    device: &'static Device,
    host: Range<usize>,
    /// The address of its first byte in kernels.
    on_device: usize,
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.device.host_memory().map(|memory| memory.unpin(HostAddr(self.host.start)));
    }
}

/// Pins the program's own memory, and returns its address for kernels.
pub fn register(device: &'static Device, host: Range<usize>) -> Result<usize> {
    device.place()?;
    let (mut session, start) = (session::lock()?, host.start);
    if let Some(Registration { pin, users }) = session.registration(device, &host) {
        let inside = pin.host.start <= start && host.end <= pin.host.end;
        Code::InvalidArgument.unless(inside, "the bytes partly overlap registered ones")?;
        *users += 1;
        return Ok(pin.on_device + (start - pin.host.start));
    }
    let pinned = device.host_memory().map(|memory| memory.pin(HostAddr(start).range(host.len())));
    let on_device = pinned.transpose()?.map_or(start, |addr| addr.0);
    let pin = Arc::new(Pin { device, host, on_device });
    session.registrations.insert((device.handle(), start), Registration { pin, users: 1 });
    Ok(on_device)
}

/// Undoes one [`register`] of the memory that holds `addr`.
pub fn unregister(device: &Device, addr: usize) -> Result {
    let mut session = session::lock()?;
    let found = session.registration(device, &(addr..addr.saturating_add(1)));
    let found = found.ok_or_else(|| Code::InvalidArgument.because("Ptr is not registered"))?;
    found.users -= 1;
    if found.users == 0 {
        let pin = found.pin.clone();
        session.registrations.remove(&(device.handle(), pin.host.start));
        session.retain_for_queues(&pin);
    }
    Ok(())
}

impl Session {
    fn allocation_at(&self, addr: usize) -> Option<&Allocation> {
        let (_, allocation) = self.allocations.range(..=addr).next_back()?;
        allocation.range.contains(&addr).then_some(allocation)
    }

    /// The place of the allocation at `addr`, if there is one. It must hold `size` bytes.
    fn locate(&self, addr: usize, size: usize) -> Result<Option<Place>> {
        let Some(allocation) = self.allocation_at(addr) else { return Ok(None) };
        let left = allocation.range.end - addr;
        let overrun = format_args!("{size} bytes do not fit in the {left} left of the allocation");
        Code::InvalidSize.unless(size <= left, overrun).map(|()| Some(allocation.place))
    }

    /// The registration on `device` that holds any byte of `host`.
    fn registration(&mut self, device: &Device, host: &Range<usize>) -> Option<&mut Registration> {
        let earlier = (device.handle(), 0)..(device.handle(), host.end);
        let (_, last) = self.registrations.range_mut(earlier).next_back()?;
        (last.pin.host.end > host.start).then_some(last)
    }
}
