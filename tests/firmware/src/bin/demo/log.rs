//! The log's filter, and the names of the variables.

use core::ffi::CStr;

use defmt::{Str, intern};
use lighter_core::Name;
use lighter_core::log::Log;
use lighter_core::text::filter::{Filter, Vocabulary};

pub const SIGNAL: Name = Name(1);
pub const SAMPLES: Name = Name(2);
pub const OTHER: Name = Name(0);

/// Takes the filter from the debugger's command line.
pub fn from_command_line() -> Log {
    let mut line = [0u8; 64];
    let mut request = [line.as_mut_ptr() as usize, line.len()];
    let call = cortex_m_semihosting::nr::GET_CMDLINE;
    // SAFETY: the debugger writes at most the given length, and then that length.
    unsafe { cortex_m_semihosting::syscall1(call, request.as_mut_ptr() as usize) };
    let text = CStr::from_bytes_until_nul(&line).ok().and_then(|text| text.to_str().ok());
    let words = Vocabulary { components: ["scratchpad"], excluded: &[] };
    let unknown = |name: &str| defmt::warn!("no topic is named {=str}", name);
    Log { filter: Filter::parse(text.unwrap_or(""), &words, unknown), variable }
}

fn variable(name: Name) -> Str {
    match name {
        SIGNAL => intern!("signal"),
        SAMPLES => intern!("samples"),
        _ => intern!("other"),
    }
}
