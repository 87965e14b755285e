//! A device that holds the engine to the contract of [`Device`], and fails when told to.

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use lighter_core::device::{Batch, DriverError, HostMemory, Route};
use lighter_core::strided::Strided;
use lighter_core::{Device, DeviceAddr, DeviceError, HostAddr};

use crate::Memory;

const BROKEN: DeviceError =
    DeviceError::Driver(DriverError { call: "copy", code: 1, text: "injected" });
/// What is in device memory that nothing has been written to.
const JUNK: u8 = 0xee;

/// A failure to come, after so many calls that succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// That allocation and all later ones find no memory.
    Allocation(usize),
    /// That batch or strided copy stops halfway.
    Transfer(usize),
}

/// A device, and the host's memory too. It never uses an address twice.
#[derive(Debug)]
pub struct Fake {
    state: Mutex<State>,
    pause: fn(),
}

/// All that a [`Fake`] has.
#[derive(Debug, Default)]
pub struct State {
    /// The host's memory.
    pub host: Memory,
    /// The device's memory.
    pub device: Memory,
    /// The live allocations.
    pub blocks: BTreeMap<usize, Layout>,
    /// The most bytes that they may have together, if there is a limit.
    pub capacity: Option<usize>,
    /// What is to go wrong.
    pub fault: Option<Fault>,
    /// The last error that the device returned.
    pub failure: Option<DeviceError>,
    next: usize,
}

impl Fake {
    /// A device with no allocations, beside this host memory. It calls `pause` wherever a real
    /// device would let other threads get ahead.
    pub fn new(host: Memory, pause: fn()) -> Self {
        Self {
            state: Mutex::new(State { host, next: 0x7000_0000_0000, ..State::default() }),
            pause,
        }
    }

    /// Locks it, after a pause.
    pub fn later(&self) -> MutexGuard<'_, State> {
        (self.pause)();
        self.state()
    }

    /// Locks it.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no check has failed")
    }
}

impl State {
    /// The bytes that are allocated.
    pub fn used(&self) -> usize {
        self.blocks.values().map(Layout::size).sum()
    }

    fn fail<T>(&mut self, error: DeviceError) -> Result<T, DeviceError> {
        self.failure = Some(error);
        Err(error)
    }

    fn survive_transfer(&mut self) -> Result<(), DeviceError> {
        match &mut self.fault {
            Some(Fault::Transfer(0)) => {
                self.fault = None;
                return self.fail(BROKEN);
            }
            Some(Fault::Transfer(left)) => *left -= 1,
            _ => {}
        }
        Ok(())
    }
}

impl Device for Fake {
    fn allocate(&self, layout: Layout) -> Result<DeviceAddr, DeviceError> {
        assert_ne!(layout.size(), 0);
        let state = &mut *self.later();
        match &mut state.fault {
            Some(Fault::Allocation(0)) => return state.fail(DeviceError::OutOfMemory),
            Some(Fault::Allocation(left)) => *left -= 1,
            _ => {}
        }
        if state.capacity.is_some_and(|capacity| layout.size() > capacity - state.used()) {
            return state.fail(DeviceError::OutOfMemory);
        }
        let addr = state.next.next_multiple_of(layout.align());
        state.next = addr + layout.size() + 1;
        state.blocks.insert(addr, layout);
        state.device.insert(addr, vec![JUNK; layout.size()]);
        Ok(DeviceAddr(addr))
    }

    fn free(&self, addr: DeviceAddr, layout: Layout) {
        let mut state = self.later();
        assert_eq!(state.blocks.remove(&addr.0), Some(layout), "freeing {addr}");
        state.device.remove(addr.0);
    }

    fn run(&self, batch: &Batch<'_>) -> Result<(), DeviceError> {
        assert!(batch.uploads.iter().chain(batch.downloads).all(|transfer| transfer.size > 0));
        for fresh in batch.fresh {
            self.later().device.write(fresh.begin.0, &vec![JUNK; fresh.size()]);
        }
        for upload in batch.uploads {
            let State { host, device, .. } = &mut *self.later();
            device.write(upload.device.0, host.read(upload.host.0, upload.size));
        }
        self.state().survive_transfer()?;
        for patch in batch.patches {
            self.later().device.set_word(patch.at.0, patch.value.0);
        }
        for download in batch.downloads {
            let State { host, device, .. } = &mut *self.later();
            host.write(download.host.0, device.read(download.device.0, download.size));
        }
        Ok(())
    }

    fn copy(&self, route: Route, shape: &Strided<'_>) -> Result<(), DeviceError> {
        let state = &mut *self.later();
        state.survive_transfer()?;
        let State { host, device, .. } = state;
        shape.runs(|source, target| {
            match route {
                Route::Upload { from, to } => {
                    device.write(to.0 + target, host.read(from.0 + source, shape.run));
                }
                Route::Download { from, to } => {
                    host.write(to.0 + target, device.read(from.0 + source, shape.run));
                }
                Route::Across { .. } => panic!("the engine copies only to and from the host"),
            }
            Ok(())
        })
    }
}

impl HostMemory for Fake {
    fn read_pointer(&self, addr: HostAddr) -> HostAddr {
        self.state().host.read_pointer(addr)
    }
}
