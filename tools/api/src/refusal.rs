//! The end of a program that cannot be run or watched as the user asked.

use std::fmt::Display;

use lighter_os::{log, streams};

/// The status that `env` has for its own errors. Programs seldom use it themselves.
pub const STATUS: u8 = 125;

/// Says why, and ends the process.
pub fn refuse(why: impl Display) -> ! {
    log::error(why);
    streams::flush_before_end();
    // SAFETY: it has no preconditions. Exit handlers might wait for this very call.
    unsafe { libc::_exit(STATUS.into()) }
}
