//! The process that traces this one, such as a debugger.

/// Whether there is one now.
pub fn is_attached() -> bool {
    std::fs::read_to_string("/proc/self/status")
        .is_ok_and(|status| !status.contains("TracerPid:\t0\n"))
}
