//! The device memory routines: `omp_target_alloc` and its kin.

use lighter_core::device::{Route, Transfer};
use lighter_core::event::{Direction, Event, Found};
use lighter_core::strided::Strided;
use lighter_core::{Cause, DeviceAddr, HostAddr, HostRange, Name, Owner};
use lighter_os::debug;
use lighter_tool_api::tool::{Caller, Routine, Watched};

use crate::device::{self, Device};
use crate::libomp::{self, Policy};
use crate::{Failure, device_list, info, tool};

/// Where an address lies.
#[derive(Clone, Copy)]
pub enum Place {
    /// The initial device.
    Host,
    /// Any other.
    Device(&'static Device),
}

impl Place {
    /// The place with this device number. With offload disabled, every number is the host.
    #[inline(always)]
    pub fn of(number: i32) -> Result<Self, Failure> {
        match device::ready(number.into()) {
            Some(device) => Ok(Self::Device(device)),
            None if number == -1 || number as usize == device_list::count() => Ok(Self::Host),
            None => Self::open(number.into()),
        }
    }

    #[cold]
    fn open(number: i64) -> Result<Self, Failure> {
        match device::open(number)? {
            Some(device) => Ok(Self::Device(device)),
            None if libomp::policy() == Policy::Disabled => Ok(Self::Host),
            None => Err(Failure::NoSuchDevice(number)),
        }
    }

    /// Allocates `size` bytes, more than zero. Zero if there is not enough memory.
    #[inline(always)]
    pub fn allocate(self, size: usize, caller: Caller) -> Result<usize, Failure> {
        let Self::Device(device) = self else {
            // SAFETY: any size may be asked for.
            return Ok(unsafe { libc::malloc(size) } as usize);
        };
        let routine = || Routine::Allocate { device: device.watched(), size };
        observed(
            routine,
            caller,
            #[inline(always)]
            move || device.engine.allocate(size).map_or_else(|e| refused(size, e), |a| Ok(a.0)),
        )
    }

    /// Frees what [`allocate`](Self::allocate) returned. On a device, any other address is refused.
    ///
    /// # Safety
    /// On the host, `addr` is from `allocate` or is a device's.
    #[inline(always)]
    pub unsafe fn free(self, addr: usize, caller: Caller) -> Result<(), Failure> {
        match self {
            Self::Device(device) => {
                let addr = DeviceAddr(addr);
                let routine = || Routine::Free { device: device.watched(), addr };
                perform(
                    routine,
                    caller,
                    #[inline(always)]
                    move || free(device, addr),
                )
            }
            Self::Host
                if device::started()
                    .any(|device| device.engine.allocation_at(DeviceAddr(addr)).is_some()) =>
            {
                Err(bad_free(addr, self))
            }
            Self::Host => {
                // SAFETY: the caller's promise.
                unsafe { libc::free(addr as *mut _) };
                Ok(())
            }
        }
    }

    /// Whether `addr` is mapped here.
    #[inline(always)]
    pub fn is_present(self, addr: HostAddr) -> bool {
        let Self::Device(device) = self else { return true };
        if info::is_on() {
            print_look_up(device, addr);
        }
        device.engine.is_present(addr)
    }

    /// The address here of the host's `addr`.
    #[inline(always)]
    pub fn translate(self, addr: HostAddr) -> Option<usize> {
        let Self::Device(device) = self else { return Some(addr.0) };
        let copy = device.engine.translate(addr)?;
        if info::is_on() {
            print_look_up(device, addr);
            tool::each(|tool| tool.address_taken(device.watched(), addr));
        }
        Some(copy.0)
    }

    /// Maps `host` to memory that the program owns.
    pub fn associate(
        self,
        host: HostRange,
        copy: DeviceAddr,
        caller: Caller,
    ) -> Result<(), Failure> {
        let device = self.device()?;
        perform(
            || Routine::Associate { device: device.watched(), host, copy },
            caller,
            || Ok(device.engine.associate(host, copy, Name::default(), Owner::Program)?),
        )
    }

    /// Undoes [`associate`](Self::associate).
    pub fn disassociate(self, host: HostAddr, caller: Caller) -> Result<(), Failure> {
        let device = self.device()?;
        let explain = |error: lighter_core::Error| match error.cause {
            Cause::Absent => Failure::Other(format!("host address {host} is not associated")),
            _ => error.into(),
        };
        perform(
            || Routine::Disassociate { device: device.watched(), host },
            caller,
            || device.engine.disassociate(host, Owner::Program).map_err(explain),
        )
    }

    fn watched(self) -> Option<Watched> {
        match self {
            Self::Device(device) => Some(device.watched()),
            Self::Host => None,
        }
    }

    fn device(self) -> Result<&'static Device, Failure> {
        match self {
            Self::Device(device) => Ok(device),
            Self::Host => Err(Failure::Other("the host has no mappings".into())),
        }
    }

    /// Sets `size` bytes to `value`.
    ///
    /// # Safety
    /// They are valid here.
    pub unsafe fn fill(
        self,
        addr: usize,
        size: usize,
        value: u8,
        caller: Caller,
    ) -> Result<(), Failure> {
        match self {
            Self::Device(device) => {
                let addr = DeviceAddr(addr);
                perform(
                    || Routine::Fill { device: device.watched(), addr, size, value },
                    caller,
                    || Ok(device.accelerator().fill(addr.range(size), value)?),
                )?
            }
            // SAFETY: the caller's promise.
            Self::Host => unsafe { (addr as *mut u8).write_bytes(value, size) },
        }
        Ok(())
    }
}

#[cold]
fn print_look_up(device: &Device, addr: HostAddr) {
    let Some(mapping) = device.engine.mapping_at(addr) else { return };
    let found = Found::unchanged(addr.range(1), mapping.translate(addr), mapping.counts);
    info::print_event(device.number, &Event::Found(found));
}

/// Does a routine's work, inside the tools if there are any. It returns what it allocates.
#[inline(always)]
fn observed<'a, R: Into<Option<Routine<'a>>>>(
    routine: impl FnOnce() -> R,
    caller: Caller,
    mut work: impl FnMut() -> Result<usize, Failure>,
) -> Result<usize, Failure> {
    match info::is_on().then(routine).and_then(R::into) {
        Some(routine) => in_tools(routine, caller, &mut { work }),
        None => work(),
    }
}

#[inline(never)]
fn in_tools(
    routine: Routine<'_>,
    caller: Caller,
    work: &mut dyn FnMut() -> Result<usize, Failure>,
) -> Result<usize, Failure> {
    if let Routine::Free { device, addr } = routine {
        debug!(Omptarget, Alloc, 1, "omp_target_free of {addr} on device {}", device.number);
    }
    let outcome = tool::routine(&routine, caller, work);
    if let (Routine::Allocate { device, size }, Ok(addr)) = (routine, &outcome) {
        let number = device.number;
        debug!(
            Omptarget,
            Alloc, 1, "omp_target_alloc of {size} bytes on device {number} gives {addr:#018x}"
        );
    }
    outcome
}

/// The same for a routine that allocates nothing.
#[inline(always)]
pub(crate) fn perform<'a, R: Into<Option<Routine<'a>>>>(
    routine: impl FnOnce() -> R,
    caller: Caller,
    work: impl Fn() -> Result<(), Failure>,
) -> Result<(), Failure> {
    observed(
        routine,
        caller,
        #[inline(always)]
        move || work().map(|()| 0),
    )
    .map(drop)
}

#[inline(always)]
fn free(device: &'static Device, addr: DeviceAddr) -> Result<(), Failure> {
    let freed = device.engine.free(addr).is_ok() || crate::host_memory::free(HostAddr(addr.0));
    if freed { Ok(()) } else { Err(bad_free(addr.0, Place::Device(device))) }
}

/// A lack of memory is an answer, and any other failure an error.
#[cold]
pub(crate) fn refused(size: usize, error: lighter_core::Error) -> Result<usize, Failure> {
    debug!(Omptarget, Error, 1, "Cannot allocate {size} bytes: {}", Failure::from(error));
    if error.is_out_of_memory() { Ok(0) } else { Err(error.into()) }
}

/// Says what `addr` really is.
#[cold]
fn bad_free(addr: usize, place: Place) -> Failure {
    let addr = DeviceAddr(addr);
    let here = match place {
        Place::Device(device) => format!("device {}", device.number),
        Place::Host => "the host".into(),
    };
    let owner = device::started()
        .find_map(|device| Some((device.number, device.engine.allocation_at(addr)?)));
    let mapped = |device: &Device| {
        info::mappings(device).iter().any(|m| addr.since(m.device) < m.host.size())
    };
    let why = match owner {
        Some((number, block)) if block.begin == addr => {
            format!("it was allocated on device {number}")
        }
        Some((number, block)) => {
            format!("it is {} bytes into a block of device {number}", addr.since(block.begin))
        }
        None if device::started().any(mapped) => {
            "it belongs to a mapping, which 'target exit data' removes".into()
        }
        None => {
            "it has been freed already, or is a host pointer that omp_target_alloc never returned"
                .into()
        }
    };
    Failure::UnknownBlock(addr.0, format!("cannot free {addr} on {here}: {why}. Nothing was freed"))
}

/// Copies the runs of `shape` from one place to another.
///
/// # Safety
/// Every run is valid at both ends.
#[inline]
pub unsafe fn copy(
    from: (Place, usize),
    to: (Place, usize),
    shape: &Strided<'_>,
    caller: Caller,
) -> Result<(), Failure> {
    if shape.run == 0 {
        return Ok(());
    }
    let (device, route) = match (from.0, to.0) {
        (Place::Host, Place::Host) => {
            // SAFETY: the caller's promise.
            unsafe { lighter_os::copy::strided(from.1, to.1, shape) };
            return Ok(());
        }
        (Place::Host, Place::Device(device)) => {
            (device, Route::Upload { from: HostAddr(from.1), to: DeviceAddr(to.1) })
        }
        (Place::Device(device), Place::Host) => {
            (device, Route::Download { from: DeviceAddr(from.1), to: HostAddr(to.1) })
        }
        (Place::Device(source), Place::Device(device))
            if source.backend.component == device.backend.component =>
        {
            (device, Route::Across { from: DeviceAddr(from.1), to: DeviceAddr(to.1) })
        }
        // SAFETY: the caller's promise.
        _ => return unsafe { copy_through_host(from, to, shape, caller) },
    };
    let routine = || {
        if info::prints() {
            print_copy(device, route, shape);
        }
        Routine::Copy {
            from: (from.0.watched(), from.1),
            to: (to.0.watched(), to.1),
            shape: *shape,
        }
    };
    perform(routine, caller, || Ok(device.accelerator().copy(route, shape)?))
}

#[cold]
unsafe fn copy_through_host(
    from: (Place, usize),
    to: (Place, usize),
    shape: &Strided<'_>,
    caller: Caller,
) -> Result<(), Failure> {
    lighter_os::copy::through_host(shape, |source, target, buffer| {
        let (host, piece) =
            ((Place::Host, buffer.as_mut_ptr() as usize), Strided::contiguous(buffer.len()));
        // SAFETY: the piece lies in a run and fits in the buffer.
        unsafe {
            copy((from.0, from.1 + source), host, &piece, caller)?;
            copy(host, (to.0, to.1 + target), &piece, caller)
        }
    })
}

#[cold]
fn print_copy(device: &Device, route: Route, shape: &Strided<'_>) {
    let size = shape.run;
    let _ = shape.runs(|source, target| {
        let (direction, host, copy) = match route {
            Route::Upload { from, to } => {
                (Direction::ToDevice, from.offset(source), to.offset(target))
            }
            Route::Download { from, to } => {
                (Direction::ToHost, to.offset(target), from.offset(source))
            }
            Route::Across { from, to } => {
                debug!(
                    Omptarget,
                    DataTransfer,
                    1,
                    "Copying {} bytes between devices, from {from} to {to}",
                    shape.size()
                );
                return Err(());
            }
        };
        let name = device.engine.mapping_at(host).map(|mapping| mapping.name).unwrap_or_default();
        let transfer = Transfer { host, device: copy, size };
        info::print_event(device.number, &Event::Copy { direction, transfer, name });
        Ok(())
    });
}
