//! The lines of `LIBOMPTARGET_INFO`, without their prefix. The words are those of LLVM's runtime,
//! which users' scripts match.

use core::fmt::{self, Arguments, Display, Formatter};

use bitflags::bitflags;

use super::filter::Topic;
use super::source::{Location, Text, Variable};
use crate::device::Transfer;
use crate::event::{Change, Direction, Event, Found};
use crate::geometry::{Grid, Mode};
use crate::{Directive, Entry, MapType, Mapping, Name};

bitflags! {
    /// The bits of `LIBOMPTARGET_INFO`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Info: u32 {
        /// Each construct, with its entries.
        const ARGUMENTS = 1;
        /// Each item that is mapped already.
        const EXISTS = 1 << 1;
        /// The table, after each construct.
        const TABLE = 1 << 2;
        /// Each mapping that is made or removed.
        const CHANGED = 1 << 3;
        /// Each launch.
        const LAUNCH = 1 << 4;
        /// Each transfer.
        const TRANSFER = 1 << 5;
        /// Each pointer that leads to no mapping.
        const UNMAPPED = 1 << 6;
    }
}

impl Info {
    /// The debug topic that also selects this one bit.
    pub fn topic(self) -> Topic {
        match self {
            Self::ARGUMENTS => Topic::KernelArgs,
            Self::EXISTS => Topic::MappingExists,
            Self::TABLE => Topic::DumpTable,
            Self::CHANGED => Topic::MappingChanged,
            Self::LAUNCH => Topic::PluginKernel,
            Self::TRANSFER => Topic::DataTransfer,
            _ => Topic::EmptyMapping,
        }
    }
}

/// Where the lines of one construct go, and what they need to know.
pub trait Sink {
    /// Whether lines of this kind are wanted.
    fn wants(&self, kind: Info) -> bool;

    /// Takes one line, without its newline.
    fn line(&self, text: Arguments<'_>);

    /// The variable behind a token.
    fn variable(&self, name: Name) -> Variable<'_>;

    /// The construct's place.
    fn location(&self) -> Location<'_>;
}

impl Event<'_> {
    /// The bits that select its lines.
    pub fn kinds(&self) -> Info {
        match self {
            Self::Created { .. } | Self::Shared(_) | Self::Removed(_) => Info::CHANGED,
            Self::Found(_) => Info::EXISTS,
            Self::Flush => Info::empty(),
            Self::Unmapped(_) => Info::UNMAPPED,
            Self::Copy { .. } | Self::Attach { .. } | Self::Wait => Info::TRANSFER,
            Self::CopyStrided { .. } => Info::EXISTS | Info::TRANSFER,
        }
    }
}

/// Writes the lines of an event that `sink` wants.
pub fn event(sink: &impl Sink, event: &Event<'_>) {
    if !event.kinds().iter().any(|kind| sink.wants(kind)) {
        return;
    }
    let text = |name| sink.variable(name).expression;
    match *event {
        Event::Created {
            mapping: Mapping { host, base, device, counts, name, .. },
            allocation,
        } => {
            sink.line(format_args!(
                "Creating new map entry with HstPtrBase={base}, HstPtrBegin={}, \
                 TgtAllocBegin={allocation}, TgtPtrBegin={device}, Size={}, DynRefCount={}, \
                 HoldRefCount={}, Name={}",
                host.begin,
                host.size(),
                counts.dynamic,
                counts.hold,
                text(name),
            ));
        }
        Event::Removed(Mapping { host, device, name, .. }) => sink.line(format_args!(
            "Removing map entry with HstPtrBegin={}, TgtPtrBegin={device}, Size={}, Name={}",
            host.begin,
            host.size(),
            text(name),
        )),
        Event::Shared(host) => sink.line(format_args!(
            "Return HstPtrBegin {} Size={} for unified shared memory",
            host.begin,
            host.size(),
        )),
        Event::Unmapped(name) => sink
            .line(format_args!("variable {} does not have a valid device counterpart", text(name))),
        Event::Flush => {}
        Event::Found(item) => found(sink, &item),
        Event::Copy { direction, transfer, name } => copy(sink, direction, transfer, name),
        Event::Attach { host, patch, name } => {
            let transfer = Transfer { host, device: patch.at, size: size_of::<usize>() };
            copy(sink, Direction::ToDevice, transfer, name);
        }
        Event::CopyStrided { direction, host, device, shape, counts, name } => {
            let Ok(()) = shape.runs(|offset, _| {
                let (host, device, size) = (host.offset(offset), device.offset(offset), shape.run);
                self::event(
                    sink,
                    &Event::Found(Found::unchanged(host.range(size), device, counts)),
                );
                self::event(
                    sink,
                    &Event::Copy { direction, transfer: Transfer { host, device, size }, name },
                );
                Ok::<(), core::convert::Infallible>(())
            });
        }
        Event::Wait => sink.line(format_args!(
            "Waiting for asynchronous operations to complete at {}",
            sink.location()
        )),
    }
}

fn found(sink: &impl Sink, &Found { host, device, counts, change, hold, implicit, name }: &Found) {
    let change = match change {
        Change::Suppressed => " (update suppressed)",
        Change::Incremented => " (incremented)",
        Change::Decremented => " (decremented)",
        Change::DecrementedLast => " (decremented, delayed deletion)",
        Change::ResetLast => " (reset, delayed deletion)",
    };
    let (of_dynamic, of_hold) = if hold { ("", change) } else { (change, "") };
    sink.line(format_args!(
        "Mapping exists{} with HstPtrBegin={}, TgtPtrBegin={device}, Size={}, \
         DynRefCount={}{of_dynamic}, HoldRefCount={}{of_hold}{}",
        if implicit { " (implicit)" } else { "" },
        host.begin,
        host.size(),
        counts.dynamic,
        counts.hold,
        Suffix(", Name=", name.map(|name| sink.variable(name).expression)),
    ));
}

fn copy(
    sink: &impl Sink,
    direction: Direction,
    Transfer { host, device, size }: Transfer,
    name: Name,
) {
    let name = sink.variable(name).expression;
    let at = Suffix(", at ", Some(sink.location()).filter(Location::is_known));
    let ends = match direction {
        Direction::ToDevice => format_args!("host to device, HstPtr={host}, TgtPtr={device}"),
        Direction::ToHost => format_args!("device to host, TgtPtr={device}, HstPtr={host}"),
    };
    sink.line(format_args!("Copying data from {ends}, Size={size}, Name={name}{at}"));
}

/// Writes the heading of a construct, and a line for each entry as the compiler gave it.
pub fn construct(
    sink: &impl Sink,
    directive: Directive,
    nowait: bool,
    entries: impl ExactSizeIterator<Item = Entry>,
) {
    let what = match directive {
        Directive::Target => "Entering OpenMP kernel",
        Directive::Enter => "Entering OpenMP data region with being",
        Directive::Exit => "Exiting OpenMP data region with end",
        Directive::Update => "Updating data within the OpenMP data region with update",
    };
    let form = match (directive, nowait) {
        (Directive::Target, _) => "",
        (_, true) => "_nowait_mapper",
        (_, false) => "_mapper",
    };
    sink.line(format_args!(
        "{what}{form} at {} with {} arguments:",
        sink.location(),
        entries.len()
    ));
    for Entry { size, map, name, .. } in entries {
        let implicit = if map.contains(MapType::IMPLICIT) { "(implicit)" } else { "" };
        let (kind, name) = (kind(map, size), sink.variable(name).expression);
        sink.line(format_args!("{kind}({name})[{}] {implicit}", size.cast_signed()));
    }
}

fn kind(map: MapType, size: usize) -> &'static str {
    let kinds = [
        (MapType::ATTACH | MapType::ALWAYS, "attach:always"),
        (MapType::ATTACH, "attach"),
        (MapType::TO | MapType::FROM, "tofrom"),
        (MapType::TO, "to"),
        (MapType::FROM, "from"),
        (MapType::PRIVATE, "private"),
        (MapType::LITERAL, "firstprivate"),
    ];
    let otherwise = if size == 0 { "use_address" } else { "alloc" };
    kinds.into_iter().find(|(flags, _)| map.contains(*flags)).map_or(otherwise, |(_, kind)| kind)
}

/// Writes the line of a launch.
pub fn launch(sink: &impl Sink, kernel: Text<'_>, grid: Grid, mode: Mode) {
    let mode = match mode {
        Mode::Bare => "BARE",
        Mode::Generic => "Generic",
        Mode::Spmd => "SPMD",
        Mode::GenericSpmd => "Generic-SPMD",
        Mode::SpmdNoLoop => "SPMD-No-Loop",
    };
    let Grid { blocks: [bx, by, bz], threads: [tx, ty, tz] } = grid;
    sink.line(format_args!(
        "Launching kernel {kernel} with [{bx},{by},{bz}] blocks and [{tx},{ty},{tz}] threads in {mode} mode"
    ));
}

/// Writes a table of mappings.
pub fn table(sink: &impl Sink, mappings: &[Mapping]) {
    if mappings.is_empty() {
        return sink.line(format_args!("OpenMP Host-Device pointer mappings table empty"));
    }
    sink.line(format_args!(
        "OpenMP Host-Device pointer mappings after block at {}:",
        sink.location()
    ));
    sink.line(format_args!(
        "Host Ptr           Target Ptr         Size (B) DynRefCount HoldRefCount Declaration"
    ));
    for &Mapping { host, device, counts, name, .. } in mappings {
        let Variable { expression, declared } = sink.variable(name);
        sink.line(format_args!(
            "{} {device} {:<8} {:<11} {:<12} {expression} at {declared}",
            host.begin,
            host.size(),
            counts.dynamic,
            counts.hold,
        ));
    }
}

/// A value after its label, or nothing.
struct Suffix<T>(&'static str, Option<T>);

impl<T: Display> Display for Suffix<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.1.as_ref().map_or(Ok(()), |value| write!(f, "{}{value}", self.0))
    }
}
