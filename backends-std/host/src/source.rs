//! The program's strings behind the engine's tokens.
//!
//! A token is zero or the address of a C string in a loaded library: that is what the `unsafe`
//! functions that accept one demand, and a device drops its tokens when their library goes.

use std::ffi::{CStr, c_char};

use lighter_core::text::source::{Location, Variable};
use lighter_core::{Name, Site};

fn string(token: usize) -> &'static [u8] {
    // SAFETY: see above.
    if token == 0 { b"" } else { unsafe { CStr::from_ptr(token as *const c_char) }.to_bytes() }
}

/// The variable that a token names.
pub fn variable(name: Name) -> Variable<'static> {
    Variable::parse(string(name.0))
}

/// The place that a token names.
pub fn location(site: Site) -> Location<'static> {
    Location::parse(string(site.0))
}
