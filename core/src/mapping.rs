//! What the table says about one range of host memory.

use crate::{Counts, DeviceAddr, HostAddr, HostRange};

/// The caller's token for a variable's name, such as a pointer to the compiler's string.
/// The engine only stores it. Zero is no name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Name(pub usize);

/// The caller's token for a place in the source, like [`Name`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site(pub usize);

/// Host memory with a copy on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The bytes that are mapped.
    pub host: HostRange,
    /// The start of the array or structure that they are a part of.
    pub base: HostAddr,
    /// The copy of the first byte.
    pub device: DeviceAddr,
    /// Its reference counts.
    pub counts: Counts,
    /// The variable.
    pub name: Name,
    /// The construct that made it.
    pub site: Site,
}

impl Mapping {
    /// The device address that corresponds to `addr`, which may lie outside the mapping.
    #[inline]
    pub fn translate(&self, addr: HostAddr) -> DeviceAddr {
        self.device.offset(addr.since(self.host.begin))
    }
}
