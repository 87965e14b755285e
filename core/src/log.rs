//! Events and errors through `defmt`, which leaves their text and its formatting to the debugger.

use defmt::{Format, Formatter, Str, intern};

use crate::event::{Direction, Event, Observer};
use crate::text::filter::Filter;
use crate::{Cause, DeviceError, Error, Name};

/// An observer that logs each event at the `info` level, as in `upload samples (16 bytes)`.
pub struct Log {
    /// Picks the events, by the topics of `LIBOMPTARGET_DEBUG`.
    pub filter: Filter<1>,
    /// The variable behind a token, as from [`defmt::intern`].
    pub variable: fn(Name) -> Str,
}

impl Observer for Log {
    fn observe(&self, event: &Event<'_>) {
        let is_wanted = event.kinds().iter().any(|kind| self.filter.allows(0, kind.topic(), 1));
        if let Some((verb, name, size)) = summary(event).filter(|_| is_wanted) {
            defmt::info!("{} {} ({=usize} bytes)", verb, (self.variable)(name), size);
        }
    }
}

/// What happens, to which variable, and to how many of its bytes.
fn summary(event: &Event<'_>) -> Option<(Str, Name, usize)> {
    let copy = |direction| match direction {
        Direction::ToDevice => intern!("upload"),
        Direction::ToHost => intern!("download"),
    };
    Some(match *event {
        Event::Created { mapping, .. } => (intern!("map"), mapping.name, mapping.host.size()),
        Event::Removed(mapping) => (intern!("unmap"), mapping.name, mapping.host.size()),
        // An item has a name only while it is entered, so it is logged once for each construct.
        Event::Found(item) => (intern!("find"), item.name?, item.host.size()),
        Event::Shared(host) => (intern!("share"), Name::default(), host.size()),
        Event::Unmapped(name) => (intern!("miss"), name, 0),
        Event::Copy { direction, transfer, name } => (copy(direction), name, transfer.size),
        Event::CopyStrided { direction, shape, name, .. } => (copy(direction), name, shape.size()),
        Event::Attach { name, .. } => (intern!("attach a pointer in"), name, size_of::<usize>()),
        Event::Wait | Event::Flush => return None,
    })
}

impl Format for Cause {
    fn format(&self, formatter: Formatter<'_>) {
        let text = match self {
            Self::Absent => intern!("an item is not present"),
            Self::Overlap(_) => intern!("an item overlaps a mapping"),
            Self::Null => intern!("an item is a section of a null pointer"),
            Self::Size => intern!("an item has an impossible size"),
            Self::NotAssociated(_) => intern!("the pointer is not associated"),
            Self::NotAllocated => intern!("the address is not allocated"),
            Self::Full => intern!("a list is full"),
            Self::Busy => intern!("a transfer is in flight"),
            Self::Device(DeviceError::OutOfMemory) => intern!("out of device memory"),
            Self::Device(DeviceError::Driver(_)) => intern!("a driver call failed"),
            Self::Device(DeviceError::Fault { .. }) => intern!("the kernel faulted"),
            Self::Device(DeviceError::Unsupported(_)) => intern!("the device cannot do this"),
        };
        defmt::write!(formatter, "{}", text);
    }
}

impl Format for Error {
    fn format(&self, formatter: Formatter<'_>) {
        self.cause.format(formatter);
    }
}
