//! The checker's settings. `lighter check` sets them from its options.

use std::path::PathBuf;

use lighter_os::settings;

use crate::Format;

/// `text` or `json`: the form of the report.
pub const FORM: &str = "LIGHTER_CHECK";
/// A file for the report, in place of stderr.
pub const OUTPUT: &str = "LIGHTER_CHECK_OUTPUT";
/// A file of findings to accept.
pub const SUPPRESSIONS: &str = "LIGHTER_CHECK_SUPPRESSIONS";
/// The exit status after an error.
pub const ERROR_EXITCODE: &str = "LIGHTER_CHECK_ERROR_EXITCODE";
/// What tells the processes of one `lighter check` from those of another.
pub const RUN: &str = "LIGHTER_CHECK_RUN";
/// The file through which the processes of a script report to the `lighter check` that waits for it.
pub const JOURNAL: &str = "LIGHTER_CHECK_JOURNAL";

/// The files that are written beside the report.
pub const FILES: [(&str, Format); 3] = [
    ("LIGHTER_CHECK_WRITE_SUPPRESSIONS", Format::Suppressions),
    ("LIGHTER_CHECK_SARIF", Format::Sarif),
    ("LIGHTER_CHECK_JUNIT", Format::Junit),
];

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
