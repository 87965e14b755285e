//! Ends the program after a failure. A message starts with LLVM's words, which searches and tests
//! match, and goes on to the variable, the conflict and the likely fix.

use std::fmt::Display;
use std::sync::Mutex;

use lighter_core::text::info::{Info, Sink};
use lighter_core::text::source::Location;
use lighter_core::{Cause, Count, DeviceError, Directive, Error, HostRange, Mapping, Site};
use lighter_os::debug;
use lighter_os::log::{self, error};

use super::memory_use::memory_use;
use super::{Failure, Mapped, summary};
use crate::device::Device;
use crate::info::{self, Printer};
use crate::{device_list, lock, mismatch, source};

/// Ends the program for a reason that belongs to no construct.
pub fn fatal(text: impl Display) -> ! {
    log::line(format_args!("omptarget fatal error 1: {text}"));
    Failure::Other(text.to_string()).tell_tools("the runtime", Site::default());
    abort()
}

/// Flushes the program's streams and lets the tools report, since `abort` does neither.
fn abort() -> ! {
    let _deferred = lighter_os::cancellation::defer();
    lighter_os::streams::flush_before_end();
    crate::tool::end(lighter_tool_api::tool::Ending::Abort);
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
    // Of several threads that fail at once, only one reports.
    static REPORTING: Mutex<()> = Mutex::new(());
    let _whole = crate::uninterrupted();
    let _reporting = lock(&REPORTING);
    let at = source::location(site);
    debug!(Omptarget, Error, 1, "The construct at {at} failed: {failure}");
    match (failure, device) {
        (Failure::Engine(why), Some(device)) => explain_mapping(why, device, directive, at),
        (Failure::Kernel(_, why), Some(device)) => explain_kernel(failure, why, device, at),
        (Failure::NoDevices, _) => mismatch::explain_absence().iter().for_each(error),
        (Failure::NoSuchDevice(_), _) => {
            let count = device_list::count();
            error(format_args!(
                "The device clause or OMP_DEFAULT_DEVICE must give 0 to {}, or {count} for the host.",
                count - 1
            ));
            end(failure, site, format_args!("9: \"invalid value\" {failure}"));
        }
        _ => error(failure),
    }
    let printer = Printer::new(0, at);
    printer.tables();
    printer.flush();
    if !printer.wants(Info::TABLE) {
        error("Run with LIBOMPTARGET_INFO=4 to dump host-target pointer mappings.");
    }
    end(failure, site, "1: failure of target construct while offloading is mandatory")
}

fn end(failure: &Failure, site: Site, text: impl Display) -> ! {
    let at = source::location(site);
    // A compiler leaves some calls without a location even under `-g`.
    if !at.is_known() && !lighter_symbols::has_lines(site.0) {
        error("Source location information not present. Compile with -g or -gline-tables-only.");
    }
    let at = if at.is_known() { format!("{at}: ") } else { String::new() };
    log::line(format_args!("{at}omptarget fatal error {text}"));
    failure.tell_tools("a construct", site);
    abort()
}

fn explain_mapping(failed: &Error, device: &Device, directive: Directive, at: Location<'_>) {
    let (cause, host) = (failed.cause, failed.subject.map(|it| it.host).unwrap_or_default());
    let bytes = |range: HostRange| format!("{} ({} bytes)", range.begin, range.size());
    let message = |text| log::line(format_args!("omptarget message: {text}"));
    let modifier = match directive {
        Directive::Update => "'present' motion modifier",
        _ => "'present' map type modifier",
    };
    let enters = matches!(directive, Directive::Target | Directive::Enter);
    let extended = match cause {
        Cause::Absent => mapped_part(device, host).filter(|_| enters),
        Cause::Overlap(other) => Some(other),
        _ => None,
    };
    let (wanted, is_absent) = (bytes(host), cause == Cause::Absent);
    if let Some(other) = extended.map(|other| bytes(other.host)) {
        message(format!(
            "explicit extension not allowed: host address specified is {wanted}, \
             but device allocation maps to host at {other}"
        ));
    }
    if is_absent {
        message(format!(
            "device mapping required by {modifier} does not exist for host address {wanted}"
        ));
    }
    let at = if at.is_known() { format!(" at {at}") } else { String::new() };
    error(format_args!("On device {}{at}: {}.", device.number, summary(failed)));
    advise(cause, host, device);
    if enters {
        let why = if is_absent { modifier } else { "device failure or illegal mapping" };
        error(format_args!("Call to getTargetPointer returned null pointer ({why})."));
    }
    if directive == Directive::Target {
        error("Call to targetDataBegin failed, abort target.");
        error("Failed to process data before launching the kernel.");
    }
}

/// A mapping that has some of these bytes.
fn mapped_part(device: &Device, host: HostRange) -> Option<Mapping> {
    info::mappings(device).into_iter().find(|mapping| !mapping.host.intersection(host).is_empty())
}

fn advise(cause: Cause, wanted: HostRange, device: &Device) {
    if let Some(part) = (cause == Cause::Absent).then(|| mapped_part(device, wanted)).flatten() {
        error(format_args!("Only {} is there.", Mapped(part)));
    }
    if cause == Cause::Device(DeviceError::OutOfMemory) {
        memory_use(device, wanted.size()).iter().for_each(error);
    }
    advice(cause).into_iter().for_each(error);
}

/// The likely fix for an item that cannot be mapped.
pub(super) fn advice(cause: Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::Absent => {
            "Map all of it first, with 'target enter data' or 'target data', or drop 'present'."
        }
        Cause::Overlap(other) if other.counts.dynamic == Count::Infinite => {
            "A mapping cannot grow: keep the section inside it."
        }
        Cause::Overlap(_) => {
            "A mapping cannot grow: map the whole range the first time, or unmap the earlier \
             section before this construct."
        }
        Cause::Null => "Allocate it before this construct, or give the section a length of zero.",
        Cause::Size => {
            "Check the length in [start:length], and whether the arithmetic that gives it overflows."
        }
        _ => return None,
    })
}

fn explain_kernel(failure: &Failure, failed: &Error, device: &Device, at: Location<'_>) {
    let on = format_args!("On device {} at {at}", device.number);
    error(format_args!("Executing target region abort target. {on}, {failure}."));
    let Cause::Device(DeviceError::Fault { address: Some(fault), .. }) = failed.cause else {
        return;
    };
    let distance = |mapping: &Mapping| {
        let (first, last) = (mapping.device.0, mapping.device.0 + mapping.host.size() - 1);
        first.saturating_sub(fault.0).max(fault.0.saturating_sub(last))
    };
    if let Some(nearest) = info::mappings(device).into_iter().min_by_key(distance) {
        let (offset, it) = (fault.since(nearest.device).cast_signed(), Mapped(nearest));
        error(format_args!("The nearest mapping is {it} and the fault is at its byte {offset}."));
    }
}
