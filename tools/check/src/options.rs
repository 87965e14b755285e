//! The checker's settings. `lighter check` sets them from its options.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use lighter_os::{settings, tracer};
use lighter_tool_api::rank;

use crate::Format;

/// `text` or `json`: the form of the report.
pub const FORM: &str = "LIGHTER_CHECK";
/// A file for the report, in place of stderr.
pub const OUTPUT: &str = "LIGHTER_CHECK_OUTPUT";
/// A file of findings to accept.
pub const SUPPRESSIONS: &str = "LIGHTER_CHECK_SUPPRESSIONS";
/// The exit status after an error.
pub const ERROR_EXITCODE: &str = "LIGHTER_CHECK_ERROR_EXITCODE";
/// Whether code is laid out for a debugger.
pub const DEBUGGER: &str = "LIGHTER_CHECK_DEBUGGER";
/// When `lighter check -o` emptied a file, a space, and that file.
pub const EMPTIED: &str = "LIGHTER_CHECK_EMPTIED";
/// A line for each `lighter check` that waits for this process: the file through which it is told.
pub const JOURNAL: &str = "LIGHTER_CHECK_JOURNAL";
/// The process id of a `lighter check` whose own child has an image.
pub const PARENT: &str = "LIGHTER_CHECK_PARENT";

/// The files that are written beside the report.
pub const FILES: [(&str, Format); 3] = [
    ("LIGHTER_CHECK_WRITE_SUPPRESSIONS", Format::Suppressions),
    ("LIGHTER_CHECK_SARIF", Format::Sarif),
    ("LIGHTER_CHECK_JUNIT", Format::Junit),
];

/// The format of a variable among the [`FILES`].
pub fn format_of(variable: &str) -> Option<Format> {
    FILES.into_iter().find(|(name, _)| *name == variable).map(|(_, format)| format)
}

/// The exit status after an error, unless another is asked for.
pub const FAILED: u8 = 1;

/// The path that a variable holds. It need not be UTF-8.
pub fn path_in(variable: &str) -> Option<PathBuf> {
    let value = std::env::var_os(variable)?;
    if value.to_str().is_some() {
        settings::text(variable).map(Into::into)
    } else {
        Some(value.into())
    }
}

/// The exit status after an error. Zero leaves the program's own.
pub fn error_status() -> u8 {
    settings::number(ERROR_EXITCODE, 0..=255).map_or(FAILED, |status| status as u8)
}

/// Whether a debugger is attached, or the user says that one will be.
pub fn expects_debugger() -> bool {
    settings::flag(DEBUGGER).unwrap_or_else(tracer::is_attached)
}

/// The journals within reach. On another machine, or after the command has ended, there is none.
pub fn journals() -> Vec<PathBuf> {
    let list = std::env::var_os(JOURNAL).unwrap_or_default();
    let paths = list.as_bytes().split(|&byte| byte == b'\n').map(OsStr::from_bytes);
    paths.map(PathBuf::from).filter(|path| path.is_file()).collect()
}

/// The value of [`JOURNAL`] that names a new one and the [`journals`] of this process.
pub fn with_journal(new: PathBuf) -> OsString {
    Vec::from_iter(journals().into_iter().chain([new]).map(OsString::from)).join("\n".as_ref())
}

/// This process's file for one of the [`FILES`]. The ranks beneath a `lighter check` share its own.
pub fn file_in(variable: &str) -> Option<PathBuf> {
    path_in(variable).map(|path| if journals().is_empty() { rank::own_path(&path) } else { path })
}
