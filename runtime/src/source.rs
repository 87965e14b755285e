//! The names and sites that this runtime holds, as text.
//!
//! They enter only through `unsafe` functions, which demand C strings of a loaded library, and a
//! device forgets a library's when that is closed.

use lighter_core::text::source::{Location, Variable};
use lighter_core::{Name, Site};
use lighter_tool_api::source;

pub(crate) fn variable(name: Name) -> Variable<'static> {
    // SAFETY: the runtime holds only names whose library is loaded.
    unsafe { source::variable(name) }
}

pub(crate) fn location(site: Site) -> Location<'static> {
    // SAFETY: the runtime holds only sites whose library is loaded.
    unsafe { source::location(site) }
}
