//! The debug messages that follow from a construct and its events.

use lighter_core::event::{Direction, Event, Found};
use lighter_core::text::source::{Location, Text};
use lighter_core::{Entry, Mapping, Name};
use lighter_os::debug;
use lighter_tool_api::tool::{Call, Launching};

use crate::source;

fn text(name: Name) -> Text<'static> {
    source::variable(name).expression
}

pub fn construct(number: usize, call: Call, entries: impl ExactSizeIterator<Item = Entry>) {
    let (directive, at) = (call.directive, source::location(call.site));
    let nowait = if call.nowait { " nowait" } else { "" };
    debug!(Omptarget, Interface, 1, "{directive:?}{nowait} at {at}, on device {number}");
    for (index, Entry { base, begin, size, map, name }) in entries.enumerate() {
        let entry = format_args!("Base={base}, Begin={begin}, Size={size}, Type={:#x}", map.bits());
        debug!(Omptarget, Interface, 2, "Entry {index}: {entry}, Name={}", text(name));
        debug!(Omptarget, Interface, 3, "Entry {index} has {map:?}");
    }
}

pub fn launch(number: usize, Launching { name, kernel, launch, request }: &Launching<'_>) {
    let (name, count) = (Text(name.to_bytes()), launch.arguments.len());
    debug!(Omptarget, Kernel, 1, "Launching {name} on device {number} with {count} arguments");
    debug!(Omptarget, Kernel, 3, "{request:?} and {:?} give {:?}", kernel.bounds, launch.grid);
    debug!(Omptarget, Kernel, 3, "It has {} bytes of dynamic shared memory", launch.shared_bytes);
    for (index, argument) in launch.arguments.iter().enumerate() {
        debug!(Omptarget, Kernel, 4, "Argument {index} is {argument:#018x}");
    }
}

pub fn event(number: usize, at: Location<'_>, event: &Event<'_>) {
    match *event {
        Event::Created { mapping: Mapping { host, device, name, .. }, allocation } => {
            let (name, size, padding) = (text(name), host.size(), device.since(allocation));
            let begin = host.begin;
            debug!(Omptarget, Mapping, 1, "Mapped {name}, {size} bytes at {begin}, to {device}");
            debug!(Omptarget, Alloc, 2, "Took {} bytes at {allocation} for {name}", padding + size);
            debug!(Omptarget, Alloc, 3, "{padding} of them are padding, for alignment");
        }
        Event::Removed(Mapping { device, name, .. }) => {
            debug!(Omptarget, Mapping, 1, "Unmapped {} from {device}", text(name));
        }
        Event::Attach { patch, name, .. } => {
            let (name, at, value) = (text(name), patch.at, patch.value);
            debug!(Omptarget, Mapping, 2, "Attaching the pointer at {at} in {name} to {value}");
        }
        Event::Found(Found { host, device, .. }) => {
            debug!(Omptarget, Mapping, 3, "{} is at {device} on the device", host.begin);
        }
        Event::CopyStrided { direction, shape, name, .. } => {
            let way = if direction == Direction::ToDevice { "to" } else { "from" };
            let runs = format_args!("runs of {} bytes, in {:?}", shape.run, shape.dims);
            debug!(Omptarget, DataTransfer, 2, "{} goes {way} the device as {runs}", text(name));
        }
        Event::Wait => debug!(Omptarget, Sync, 1, "The construct at {at} has issued its work"),
        Event::Flush => debug!(Omptarget, Sync, 2, "Device {number} is given a batch of transfers"),
        _ => {}
    }
}
