//! What can go wrong, and its cause in a phrase.

mod memory_use;
mod report;

use std::ffi::CStr;
use std::fmt::{self, Display, Formatter};

use lighter_core::text::source::UNKNOWN;
use lighter_core::{Cause, Count, DeviceError, Error, Mapping, Name, Site, Subject};
use lighter_tool_api::tool::Failed;
pub use memory_use::of_allocation;
pub use report::fatal;
pub(crate) use report::of_construct;

use crate::{device_list, source};

/// Why a construct or a routine cannot be done.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The engine refused, or the device failed before any kernel started.
    #[error("{}", summary(.0))]
    Engine(Box<Error>),
    /// This kernel, or a transfer that travelled with it, failed.
    #[error("kernel {}: {}", .0.to_string_lossy(), summary(.1))]
    Kernel(&'static CStr, Box<Error>),
    /// No device has this number.
    #[error("device number '{}' out of range, only {} devices available", .0, device_list::count())]
    NoSuchDevice(i64),
    /// No image suits any device.
    #[error("there is no device")]
    NoDevices,
    /// The address to free is no live block, as the sentence says.
    #[error("{1}")]
    UnknownBlock(usize, String),
    /// Anything else, as a sentence.
    #[error("{0}")]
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
    /// What a routine says about it, with LLVM's words first where it has some.
    pub fn of_routine(&self, routine: &str) -> String {
        let is_held = |cause| matches!(cause, Cause::NotAssociated(it) if it.counts.hold > 0);
        let held = "Trying to disassociate a pointer with a non-zero hold reference count";
        let is_held = matches!(self, Self::Engine(error) if is_held(error.cause));
        format!("{}: {self}.", if is_held { held } else { routine })
    }

    /// Tells the tools, once it has been printed. `what` is the routine's name, or `a construct`.
    #[cold]
    pub fn tell_tools(&self, what: &'static str, site: Site) {
        let text = format!("{what} fails: {self}");
        let mut failed = Failed { what, site, text: &text, ..Failed::default() };
        match self {
            // That is no mistake in the program, and the tools have been told why.
            Self::NoDevices => return,
            Self::Engine(error) | Self::Kernel(_, error) => {
                failed.name = error.subject.map(|subject| subject.name).unwrap_or_default();
                failed.advice = report::advice(error.cause).filter(|_| site != Site::default());
            }
            Self::NoSuchDevice(_) => {
                failed.advice =
                    Some("Give a number below omp_get_num_devices(), or omp_get_initial_device().");
            }
            Self::UnknownBlock(addr, _) => {
                failed.unknown_block = Some(*addr);
                failed.advice =
                    Some("Free the pointer that was allocated, on the device that it is from.");
            }
            Self::Other(_) => {}
        }
        crate::tool::started().for_each(|tool| tool.failed(&failed));
    }

    /// A strided section cannot be updated, for the reason given.
    ///
    /// # Safety
    /// `name` is zero or the address of a C string in a loaded library.
    #[cold]
    pub unsafe fn section(name: Name, why: &str) -> Self {
        let section = source::variable(name).expression;
        Self::Other(format!("Cannot update the section '{section}': {why}."))
    }

    #[cold]
    pub(crate) fn after_begin(error: Error, kernel: Option<&'static CStr>) -> Self {
        kernel.map_or_else(|| error.into(), |kernel| Self::Kernel(kernel, Box::new(error)))
    }
}

/// The cause in one phrase, with the variable.
pub(crate) fn summary(&Error { cause, subject }: &Error) -> String {
    let item = subject.map_or("the address".into(), |subject| Item(subject, "").to_string());
    let lies_in = |it: Mapping| subject.is_some_and(|s| it.host.intersection(s.host) == s.host);
    match cause {
        Cause::Absent => format!("{item} is not mapped"),
        Cause::Overlap(other) if lies_in(other) => {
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

/// A mapping as an [`Item`], whose note says what made it.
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
