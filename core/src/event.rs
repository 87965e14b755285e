//! What the engine does, item by item, for an observer.

use crate::device::{Patch, Transfer};
use crate::strided::Strided;
use crate::{Counts, DeviceAddr, HostAddr, HostRange, Mapping, Name};

/// Listens to one construct. It is called with no lock held.
pub trait Observer {
    /// Takes one event.
    fn observe(&self, event: &Event<'_>);
}

/// An observer, if there is one.
pub type Audience<'a> = Option<&'a dyn Observer>;

/// Which way bytes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// An upload.
    ToDevice,
    /// A download.
    ToHost,
}

/// What an item does to a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Nothing.
    Suppressed,
    /// Adds one.
    Incremented,
    /// Takes one or deletes, and the mapping stays.
    Decremented,
    /// Takes the last one.
    DecrementedLast,
    /// Deletes the mapping.
    ResetLast,
}

/// An item that met a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    /// The item's bytes.
    pub host: HostRange,
    /// The copy of the first one.
    pub device: DeviceAddr,
    /// The mapping's counts afterwards.
    pub counts: Counts,
    /// What happened to the count that the item selects.
    pub change: Change,
    /// Whether that is the hold count.
    pub hold: bool,
    /// Whether the item is being entered and no clause names it.
    pub implicit: bool,
    /// The item's name, if it is being entered.
    pub name: Option<Name>,
}

impl Found {
    /// A look-up that changes no count.
    pub fn unchanged(host: HostRange, device: DeviceAddr, counts: Counts) -> Self {
        let change = Change::Suppressed;
        Self { host, device, counts, change, hold: false, implicit: false, name: None }
    }
}

/// One thing that happens. Transfers are told before they are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// A mapping is made. Its memory starts at `allocation`.
    Created {
        /// The new mapping.
        mapping: Mapping,
        /// At or before its device address, which padding may move.
        allocation: DeviceAddr,
    },
    /// An item is mapped already.
    Found(Found),
    /// Under unified shared memory, the device uses the host's own bytes.
    Shared(HostRange),
    /// A pointer that a clause names leads to nothing that is mapped.
    Unmapped(Name),
    /// Bytes of the mapping or private variable `name` are copied.
    Copy {
        /// Which way.
        direction: Direction,
        /// Both addresses, and the size.
        transfer: Transfer,
        /// The variable.
        name: Name,
    },
    /// Runs of bytes are copied, from `host` and `device` on.
    CopyStrided {
        /// Which way.
        direction: Direction,
        /// The first run's address on the host.
        host: HostAddr,
        /// Its address on the device.
        device: DeviceAddr,
        /// The runs.
        shape: Strided<'a>,
        /// Those of the mapping.
        counts: Counts,
        /// The variable.
        name: Name,
    },
    /// The device copy of the pointer at `host`, a part of `name`, is set.
    Attach {
        /// The pointer's own address.
        host: HostAddr,
        /// Where its copy is, and what that gets.
        patch: Patch,
        /// The variable that holds it.
        name: Name,
    },
    /// All transfers have been told, and the construct waits for them.
    Wait,
    /// The device is about to make the transfers that have been told.
    Flush,
    /// A mapping is gone.
    Removed(Mapping),
}
