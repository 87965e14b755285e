//! Says what went wrong. A message starts with LLVM's words, which searches and tests match, and
//! goes on to the variable, the conflict and the likely fix.

use std::cmp::Reverse;
use std::ffi::CStr;
use std::fmt::{self, Display, Formatter};
use std::sync::Mutex;

use lighter_core::text::info::{Info, Sink};
use lighter_core::text::source::{Location, UNKNOWN};
use lighter_core::{
    Cause, Count, Counts, DeviceAddr, DeviceError, DeviceRange, Directive, Error, Mapping, Name,
    Site, Subject,
};
use lighter_host::debug;
use lighter_host::log::{self, error};

use crate::device::Device;
use crate::info::{self, Printer};
use crate::{lock, mismatch, roster, source};

/// How many mappings, and how many allocations, an out-of-memory message lists.
const LARGEST: usize = 5;

/// Why a construct or a routine cannot be done.
#[derive(Debug)]
pub enum Failure {
    /// The engine refused, or the device failed before any kernel started.
    Engine(Box<Error>),
    /// This kernel, or a transfer that travelled with it, failed.
    Kernel(&'static CStr, Box<Error>),
    /// No device has this number.
    NoSuchDevice(i64),
    /// No image suits any device.
    NoDevices,
    /// Anything else, as a sentence.
    Other(String),
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        Self::Engine(Box::new(error))
    }
}

impl From<DeviceError> for Failure {
    #[cold]
    fn from(error: DeviceError) -> Self {
        Error::from(error).into()
    }
}

impl Failure {
    /// A strided section cannot be updated, for the reason given.
    #[cold]
    pub fn section(name: Name, why: &str) -> Self {
        Self::Other(format!(
            "Cannot update the section '{}': {why}.",
            source::variable(name).expression
        ))
    }

    #[cold]
    pub(crate) fn after_begin(error: Error, kernel: Option<&'static CStr>) -> Self {
        kernel.map_or_else(|| error.into(), |kernel| Self::Kernel(kernel, Box::new(error)))
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Engine(error) => f.write_str(&summary(error)),
            Self::Kernel(kernel, error) => {
                write!(f, "kernel {}: {}", kernel.to_string_lossy(), summary(error))
            }
            Self::NoSuchDevice(number) => {
                write!(
                    f,
                    "device number '{number}' out of range, only {} devices available",
                    roster::count()
                )
            }
            Self::NoDevices => f.write_str("there is no device"),
            Self::Other(text) => f.write_str(text),
        }
    }
}

/// The cause in one phrase, with the variable.
pub(crate) fn summary(&Error { cause, subject }: &Error) -> String {
    let item = subject.map_or("the address".into(), |subject| Item(subject, "").to_string());
    match cause {
        Cause::Absent => format!("{item} is not mapped"),
        Cause::Overlap(other)
            if subject.is_some_and(|s| other.host.intersection(s.host) == s.host) =>
        {
            format!("{item} is mapped already, in {}", Mapped(other))
        }
        Cause::Overlap(other) => {
            format!("{item} overlaps {} without lying inside it", Mapped(other))
        }
        Cause::Null => format!("{item} is a section of a null pointer"),
        Cause::Size => format!("{item} has a negative or impossible size"),
        Cause::NotAssociated(other) if other.counts.hold > 0 => {
            format!("{} is held by ompx_hold", Mapped(other))
        }
        Cause::NotAssociated(other) => {
            format!("the address belongs to {}, and no association starts there", Mapped(other))
        }
        Cause::NotAllocated => format!("{item} is no live allocation"),
        Cause::Full => "the host has no memory left for the mapping table".into(),
        Cause::Busy => format!("{item} is being transferred"),
        Cause::Device(error) if subject.is_some() => format!("{error}, for {item}"),
        Cause::Device(error) => error.to_string(),
    }
}

/// `'a[0:n]' (32 bytes, host 0x... to 0x...)`, with a note before the bracket closes.
struct Item<N>(Subject, N);

impl<N: Display> Display for Item<N> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(Subject { name, host }, note) = self;
        match source::variable(*name).expression {
            UNKNOWN => f.write_str("a block")?,
            name => write!(f, "'{name}'")?,
        }
        write!(f, " ({} bytes, host {}", host.size().cast_signed(), host.begin)?;
        if host.begin <= host.end && host.size().cast_signed() >= 0 {
            write!(f, " to {}", host.end)?;
        }
        write!(f, "{note})")
    }
}

/// An [`Item`], and what mapped it.
struct Mapped(Mapping);

impl Display for Mapped {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Mapping { name, host, site, counts, .. } = self.0;
        let at = source::location(site);
        let note = match counts.dynamic {
            Count::Infinite if name.0 == 0 => format_args!(", from omp_target_associate_ptr"),
            Count::Infinite => format_args!(", a 'declare target' variable"),
            _ if at.is_known() => format_args!(", mapped at {at}"),
            _ => format_args!(""),
        };
        Item(Subject { name, host }, note).fmt(f)
    }
}

/// Ends the program for a reason that belongs to no construct.
pub fn fatal(text: impl Display) -> ! {
    log::line(format_args!("omptarget fatal error 1: {text}"));
    abort()
}

/// What the program has printed so far is not lost.
fn abort() -> ! {
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    crate::tool::each(|tool| tool.end(lighter_host::tool::Ending::Abort));
    std::process::abort()
}

/// Reports a failed construct and ends the program. Offload is mandatory wherever a device exists.
#[cold]
pub(crate) fn of_construct(
    failure: &Failure,
    device: Option<&Device>,
    directive: Directive,
    site: Site,
) -> ! {
    // Of several threads that fail at once, one tells its whole story.
    static REPORTING: Mutex<()> = Mutex::new(());
    let _reporting = lock(&REPORTING);
    let at = source::location(site);
    debug!(Omptarget, Error, 1, "The construct at {at} failed: {failure}");
    match (failure, device) {
        (Failure::Engine(cause), Some(device)) => explain_mapping(cause, device, directive, at),
        (Failure::Kernel(_, cause), Some(device)) => explain_kernel(failure, cause, device, at),
        (Failure::NoDevices, _) => mismatch::explain_absence().iter().for_each(error),
        (Failure::NoSuchDevice(_), _) => {
            let count = roster::count();
            error(format_args!(
                "The device clause or OMP_DEFAULT_DEVICE must give 0 to {}, or {count} for the host.",
                count - 1
            ));
            end(at, format_args!("9: \"invalid value\" {failure}"));
        }
        _ => error(failure),
    }
    let printer = Printer::new(0, at);
    printer.tables();
    printer.flush();
    if !printer.wants(Info::TABLE) {
        error("Run with LIBOMPTARGET_INFO=4 to dump host-target pointer mappings.");
    }
    end(at, "1: failure of target construct while offloading is mandatory")
}

fn end(at: Location<'_>, text: impl Display) -> ! {
    if at.is_known() {
        log::line(format_args!("{at}: omptarget fatal error {text}"));
    } else {
        error("Source location information not present. Compile with -g or -gline-tables-only.");
        log::line(format_args!("omptarget fatal error {text}"));
    }
    abort()
}

fn explain_mapping(cause: &Error, device: &Device, directive: Directive, at: Location<'_>) {
    let (number, host) =
        (device.number, cause.subject.map(|subject| subject.host).unwrap_or_default());
    let (begin, size) = (host.begin, host.size());
    let modifier = if directive == Directive::Update {
        "'present' motion modifier"
    } else {
        "'present' map type modifier"
    };
    match cause.cause {
        Cause::Absent => log::line(format_args!(
            "omptarget message: device mapping required by {modifier} does not exist for host address {begin} ({size} bytes)"
        )),
        Cause::Overlap(Mapping { host: other, .. }) => log::line(format_args!(
            "omptarget message: explicit extension not allowed: host address specified is {begin} ({size} bytes), \
             but device allocation maps to host at {} ({} bytes)",
            other.begin,
            other.size()
        )),
        _ => {}
    }
    let place = if at.is_known() { format!(" at {at}") } else { String::new() };
    error(format_args!("On device {number}{place}: {}.", summary(cause)));
    advise(cause, device);
    if matches!(directive, Directive::Target | Directive::Enter) {
        let why = if cause.cause == Cause::Absent {
            modifier
        } else {
            "device failure or illegal mapping"
        };
        error(format_args!("Call to getTargetPointer returned null pointer ({why})."));
    }
    if directive == Directive::Target {
        error("Call to targetDataBegin failed, abort target.");
        error("Failed to process data before launching the kernel.");
    }
}

fn advise(cause: &Error, device: &Device) {
    let wanted = cause.subject.map(|subject| subject.host).unwrap_or_default();
    match cause.cause {
        Cause::Absent => {
            let part = info::mappings(device)
                .into_iter()
                .find(|m| !m.host.intersection(wanted).is_empty());
            if let Some(part) = part {
                error(format_args!("Only {} is there.", Mapped(part)));
            }
            error(
                "Map all of it first, with 'target enter data' or 'target data', or drop 'present'.",
            );
        }
        Cause::Overlap(other) if other.counts.dynamic == Count::Infinite => {
            error("A mapping cannot grow: keep the section inside it.")
        }
        Cause::Overlap(_) => error(
            "A mapping cannot grow: map the whole range the first time, or unmap the earlier section before this construct.",
        ),
        Cause::Null => {
            error("Allocate it before this construct, or give the section a length of zero.")
        }
        Cause::Size => error(
            "Check the length in [start:length], and whether the arithmetic that gives it overflows.",
        ),
        Cause::Device(DeviceError::OutOfMemory) => {
            memory_use(device, wanted.size()).iter().for_each(error)
        }
        _ => {}
    }
}

/// Says why `omp_target_alloc` returns null. A program may try for what it can get, so only the
/// first refusal of each device is explained.
#[cold]
pub fn of_allocation(device: &Device, size: usize) {
    static EXPLAINED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let (number, mut explained) = (device.number, lock(&EXPLAINED));
    if !explained.contains(&number) {
        explained.push(number);
        log::warning(format_args!(
            "omp_target_alloc of {size} bytes returns null: device {number} is out of memory."
        ));
        memory_use(device, size).iter().for_each(log::warning);
    }
}

/// What a device's memory is spent on, for a request of `wanted` bytes that it refused.
fn memory_use(device: &Device, wanted: usize) -> Vec<String> {
    let (number, capacity) = (device.number, device.character.memory);
    let (mut mappings, mut blocks) = (info::mappings(device), Vec::new());
    device.engine.allocations(|block| blocks.push(block));
    let mapped: usize = mappings.iter().map(|mapping| mapping.host.size()).sum();
    let allocated: usize = blocks.iter().map(|block| block.size()).sum();
    let mut lines = vec![format!(
        "Device {number} has {capacity} bytes, with {mapped} in {} mapping(s) and {allocated} in {} \
         allocation(s).",
        mappings.len(),
        blocks.len()
    )];
    mappings.sort_by_key(|mapping| Reverse(mapping.host.size()));
    blocks.sort_by_key(|block| Reverse(block.size()));
    lines.extend(mappings.iter().take(LARGEST).map(|&mapping| match mapping.counts {
        Counts { dynamic: Count::Finite(count), hold } => {
            format!("  {} has {} reference(s)", Mapped(mapping), count.saturating_add(hold))
        }
        _ => format!("  {}", Mapped(mapping)),
    }));
    let block =
        |block: &DeviceRange| format!("  {} bytes are allocated at {}", block.size(), block.begin);
    lines.extend(blocks.iter().take(LARGEST).map(block));
    lines.push(String::from(match (wanted as u64, (mapped + allocated) as u64) {
        (wanted, _) if wanted > capacity => {
            "The request is larger than the whole device: check its size."
        }
        (wanted, used) if wanted + used < capacity / 2 => {
            "Something else may hold much of the memory, such as another process."
        }
        _ => "Release what is no longer needed, with 'target exit data' or omp_target_free.",
    }));
    lines
}

fn explain_kernel(failure: &Failure, cause: &Error, device: &Device, at: Location<'_>) {
    error(format_args!(
        "Executing target region abort target. On device {} at {at}, {failure}.",
        device.number
    ));
    if let Cause::Device(DeviceError::Fault { address: Some(address), .. }) = cause.cause {
        explain_fault(address, device);
    }
}

fn explain_fault(address: DeviceAddr, device: &Device) {
    let distance = |m: &Mapping| {
        m.device
            .0
            .saturating_sub(address.0)
            .max(address.0.saturating_sub(m.device.0 + m.host.size() - 1))
    };
    if let Some(nearest) = info::mappings(device).into_iter().min_by_key(distance) {
        let offset = address.since(nearest.device).cast_signed();
        error(format_args!(
            "The nearest mapping is {} and the fault is at its byte {offset}.",
            Mapped(nearest)
        ));
    }
}
