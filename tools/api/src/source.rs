//! The program's strings behind a [`Name`] or a [`Site`].
//!
//! Each is zero or the address of a C string in one of the program's libraries. It is *live* while
//! that library is loaded, as are all that a tool is given during the call that gives them.

use std::ffi::{CStr, c_char};

use lighter_core::text::source::{Location, Text, UNKNOWN, Variable, is_fortran};
use lighter_core::{Entry, Name, Site};

use crate::tool::Entries;

/// # Safety
/// `addr` is zero or that of a C string, which outlives the result.
unsafe fn string(addr: usize) -> &'static [u8] {
    // SAFETY: it is not zero, so the caller vouches for the string.
    if addr == 0 { b"" } else { unsafe { CStr::from_ptr(addr as *const c_char) }.to_bytes() }
}

/// The variable behind a name.
///
/// # Safety
/// `name` is live for as long as the result is used.
pub unsafe fn variable(name: Name) -> Variable<'static> {
    // SAFETY: a live name is zero or a C string.
    Variable::parse(unsafe { string(name.0) })
}

/// The source location of a site.
///
/// # Safety
/// `site` is live for as long as the result is used.
pub unsafe fn location(site: Site) -> Location<'static> {
    // SAFETY: a live site is zero or a C string.
    Location::parse(unsafe { string(site.0) })
}

/// That location, if it has a line. Its path is empty for flang 22, which calls every file
/// `FIRModule`.
///
/// # Safety
/// `site` is live for as long as the result is used.
pub unsafe fn directive(site: Site) -> Option<Location<'static>> {
    // SAFETY: the caller keeps `site` live.
    let at = Some(unsafe { location(site) }).filter(|at| at.line != 0)?;
    Some(if at.path.0 == b"FIRModule" { Location { path: Text(b""), ..at } } else { at })
}

/// The function that holds a site, which the compiler writes as `;file;function;line;column;;`.
///
/// # Safety
/// `site` is live for as long as the result is used.
pub unsafe fn function(site: Site) -> Option<Text<'static>> {
    // SAFETY: a live site is zero or a C string.
    let name = unsafe { string(site.0) }.rsplit(|&byte| byte == b';').nth(4)?;
    Some(Text(name)).filter(|name| !name.0.is_empty() && *name != UNKNOWN)
}

/// For a variable in an included file, flang 22 gives a dump of its location.
fn has_name(found: &Variable<'_>) -> bool {
    found.expression != UNKNOWN && !found.expression.0.starts_with(b"loc(fused")
}

/// Whether flang has given the place of a variable in place of its name.
///
/// # Safety
/// `name` is live.
pub unsafe fn is_unspelt(name: Name) -> bool {
    // SAFETY: the caller's promise.
    let found = unsafe { variable(name) };
    !has_name(&found) && found.declared.line != 0
}

/// Whether a name is that of a Fortran variable.
///
/// # Safety
/// `name` is live.
pub unsafe fn is_flangs(name: Name) -> bool {
    // SAFETY: the caller's promise.
    is_fortran(unsafe { variable(name) }.declared.path.0)
}

/// The name that spells the data of `entry`. flang spells only the descriptor of an array, and
/// gives the data of all components in a directive one name, so the descriptor's address decides.
///
/// # Safety
/// The names of `entry` and `entries` are live.
pub unsafe fn spelling(entry: &Entry, entries: &[Entry]) -> Option<Name> {
    // SAFETY: it is given only those names.
    let variable = |entry: &Entry| unsafe { variable(entry.name) };
    let own = variable(entry);
    let is_descriptor =
        |other: &&Entry| other.begin == entry.base && variable(other).declared == own.declared;
    let descriptors = entries.iter().filter(|_| own.declared.line != 0).filter(is_descriptor);
    [entry].into_iter().chain(descriptors).find(|it| has_name(&variable(it))).map(|it| it.name)
}

/// The variable behind a name, if the compiler spelt it. flang names an array's descriptor and not
/// its data, but declares both in one place, so another of the `entries` may have the name.
///
/// # Safety
/// `name` and the names of `entries` are live for as long as the result is used.
pub unsafe fn named(name: Name, entries: Entries<'_>) -> Option<Variable<'static>> {
    // SAFETY: it is given only `name` and the names of `entries`.
    let variable = |name| unsafe { variable(name) };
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
