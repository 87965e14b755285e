//! Why the engine refused or could not finish.

use crate::pool::Shortage;
use crate::storage::Full;
use crate::{DeviceError, HostRange, Mapping, Name};

/// A failed construct or routine. The table is as it was before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    /// What went wrong.
    pub cause: Cause,
    /// The item that it went wrong for, if it was one in particular.
    pub subject: Option<Subject>,
}

/// An item of a construct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subject {
    /// The variable.
    pub name: Name,
    /// The bytes that it names.
    pub host: HostRange,
}

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The item must be present and is not.
    Absent,
    /// The item overlaps this mapping without lying inside it.
    Overlap(Mapping),
    /// The item is a section of a null pointer.
    Null,
    /// The item's size is negative, or runs past the end of the address space.
    Size,
    /// The pointer to disassociate belongs to this mapping, which is held or is no association.
    NotAssociated(Mapping),
    /// The address to free is not that of a live allocation on this device.
    NotAllocated,
    /// One of the engine's lists is full.
    Full,
    /// A transfer of the item is in flight, and the lock cannot wait for it.
    Busy,
    /// The device failed, or is out of memory even after the pool gave back what it kept.
    Device(DeviceError),
}

impl Cause {
    pub(crate) fn about(self, name: Name, host: HostRange) -> Error {
        Error { cause: self, subject: Some(Subject { name, host }) }
    }
}

impl Error {
    /// Whether device memory ran out.
    pub fn is_out_of_memory(&self) -> bool {
        self.cause == Cause::Device(DeviceError::OutOfMemory)
    }
}

impl From<Full> for Cause {
    fn from(Full: Full) -> Self {
        Self::Full
    }
}

impl From<Shortage> for Cause {
    fn from(shortage: Shortage) -> Self {
        match shortage {
            Shortage::Memory(_) | Shortage::Impossible => DeviceError::OutOfMemory.into(),
            Shortage::Full => Self::Full,
        }
    }
}

impl From<DeviceError> for Cause {
    fn from(error: DeviceError) -> Self {
        Self::Device(error)
    }
}

impl<C: Into<Cause>> From<C> for Error {
    fn from(cause: C) -> Self {
        Self { cause: cause.into(), subject: None }
    }
}
