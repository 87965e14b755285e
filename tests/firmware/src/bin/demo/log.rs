//! Sends the events that the debug filter selects to the host, which formats them.

use core::ffi::CStr;

use defmt::{Str, info, intern};
use lighter_core::event::{Direction, Event, Observer};
use lighter_core::text::filter::{Filter, Topic, Vocabulary};
use lighter_core::{Cause, DeviceError, Name};

pub const SIGNAL: Name = Name(1);
pub const SAMPLES: Name = Name(2);
pub const OTHER: Name = Name(0);

pub struct Log(Filter<1>);

impl Log {
    /// Takes the filter from the debugger's command line.
    pub fn from_command_line() -> Self {
        let mut line = [0u8; 64];
        let mut request = [line.as_mut_ptr() as usize, line.len()];
        let call = cortex_m_semihosting::nr::GET_CMDLINE;
        // SAFETY: the debugger writes at most the given length, and then that length.
        unsafe { cortex_m_semihosting::syscall1(call, request.as_mut_ptr() as usize) };
        let text = CStr::from_bytes_until_nul(&line).ok().and_then(|text| text.to_str().ok());
        let words = Vocabulary { components: ["scratchpad"], excluded: &[] };
        let unknown = |name: &str| defmt::warn!("no topic is named {=str}", name);
        Self(Filter::parse(text.unwrap_or(""), &words, unknown))
    }
}

fn text(name: Name) -> Str {
    match name {
        SIGNAL => intern!("signal"),
        SAMPLES => intern!("samples"),
        _ => intern!("other"),
    }
}

impl Observer for Log {
    fn observe(&self, event: &Event<'_>) {
        let allows = |topic| self.0.allows(0, topic, 1);
        match *event {
            Event::Created { mapping, .. } if allows(Topic::MappingChanged) => {
                info!("map {} ({} bytes)", text(mapping.name), mapping.host.size());
            }
            Event::Removed(mapping) if allows(Topic::MappingChanged) => {
                info!("unmap {}", text(mapping.name));
            }
            Event::Copy { direction, transfer, name } if allows(Topic::DataTransfer) => {
                let way = match direction {
                    Direction::ToDevice => intern!("upload"),
                    Direction::ToHost => intern!("download"),
                };
                info!("{} {} ({} bytes)", way, text(name), transfer.size);
            }
            Event::Attach { name, .. } if allows(Topic::DataTransfer) => {
                info!("attach a pointer in {}", text(name));
            }
            _ => {}
        }
    }
}

/// How a construct ended.
pub fn outcome(outcome: Result<(), Cause>) -> Str {
    match outcome {
        Ok(()) => intern!("done"),
        Err(Cause::Full) => intern!("the table is full"),
        Err(Cause::Busy) => intern!("a transfer is in flight"),
        Err(Cause::Device(DeviceError::OutOfMemory)) => intern!("the scratchpad is full"),
        Err(Cause::Device(DeviceError::Fault { .. })) => intern!("the kernel faulted"),
        Err(_) => intern!("another error"),
    }
}
