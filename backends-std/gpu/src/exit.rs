//! A driver stops serving while the process exits, under any threads that are still offloading.
//! Their failure would abort a program that is ending as it should, so they wait for the end.

use std::cell::Cell;
use std::time::Duration;

/// After that the failure is reported after all, in case the exiting thread waits for this one.
const PATIENCE: Duration = Duration::from_secs(10);

thread_local!(static IS_EXITING: Cell<bool> = const { Cell::new(false) });

/// Call it after each call in which the driver may register an exit handler, so that its own runs
/// first. Otherwise the exiting thread would wait for itself.
pub fn watch() {
    extern "C" fn note() {
        IS_EXITING.set(true);
    }
    // SAFETY: the handler has no preconditions.
    unsafe { libc::atexit(note) };
}

/// What a thread does on finding that the driver has shut down.
#[cold]
pub fn wait() {
    if !IS_EXITING.replace(true) {
        std::thread::sleep(PATIENCE);
    }
}
