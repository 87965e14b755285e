//! The program's strings behind the engine's tokens.
//!
//! A token is zero or the address of a C string in a loaded library: that is what the `unsafe`
//! functions that accept one demand, and a device drops its tokens when their library goes.

use std::ffi::{CStr, c_char};

use lighter_core::text::source::{Location, Text, UNKNOWN, Variable};
use lighter_core::{Name, Site};

use crate::tool::Entries;

fn string(token: usize) -> &'static [u8] {
    // SAFETY: a token that is not zero is the address of a C string in a loaded library.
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

/// That place, if it has a line. Its path is empty for flang 22, which calls every file `FIRModule`.
pub fn directive(site: Site) -> Option<Location<'static>> {
    let at = Some(location(site)).filter(|at| at.line != 0)?;
    Some(if at.path.0 == b"FIRModule" { Location { path: Text(b""), ..at } } else { at })
}

/// The variable that a token names, if it has a name. flang names an array's descriptor and not
/// its data, but declares both in one place, so another of the `entries` may have the name.
pub fn named(name: Name, entries: Entries<'_>) -> Option<Variable<'static>> {
    // For a variable in an included file, flang 22 gives a dump of its location.
    let has_name = |found: &Variable<'_>| {
        found.expression != UNKNOWN && !found.expression.0.starts_with(b"loc(fused")
    };
    let mut best = variable(name);
    if !has_name(&best) && best.declared.line != 0 {
        entries(&mut |entry| {
            let other = variable(entry.name);
            if other.declared == best.declared && !has_name(&best) {
                best = other;
            }
        });
    }
    Some(best).filter(has_name)
}
