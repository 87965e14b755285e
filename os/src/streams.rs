//! Flushing the program's C streams, with no wait for a thread that may hold one for good.

use std::ffi::{c_int, c_void};
use std::time::{Duration, Instant};

use libc::FILE;

/// How long to wait for a thread that is writing. It may hold its stream for good.
const PATIENCE: Duration = Duration::from_millis(200);

// glibc's list of open streams, and the calls on one that never wait for its lock.
unsafe extern "C" {
    fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_iter_begin() -> *mut c_void;
    fn _IO_iter_next(place: *mut c_void) -> *mut c_void;
    fn _IO_iter_file(place: *mut c_void) -> *mut FILE;
    fn __fpending(file: *mut FILE) -> usize;
    fn fflush_unlocked(file: *mut FILE) -> c_int;
    fn ftrylockfile(file: *mut FILE) -> c_int;
    fn funlockfile(file: *mut FILE);
}

/// Writes out what the program has printed. `fflush(NULL)` would wait for the lock of every
/// stream, and a thread that waits for input, as in `getchar`, holds one all the while.
pub fn flush_before_end() {
    flush_all(Some(Instant::now() + PATIENCE));
}

/// The same for a process that may go on. A stream that another thread holds is left to it.
pub fn flush_idle() {
    flush_all(None);
}

fn flush_all(deadline: Option<Instant>) {
    let _deferred = crate::cancellation::defer();
    // SAFETY: no stream is closed while the list is locked, and a null place is its end.
    unsafe {
        _IO_list_lock();
        let mut place = _IO_iter_begin();
        while !place.is_null() {
            flush(_IO_iter_file(place), deadline);
            place = _IO_iter_next(place);
        }
        _IO_list_unlock();
    }
}

/// # Safety
/// The stream is open.
unsafe fn flush(file: *mut FILE, deadline: Option<Instant>) {
    // SAFETY: as the caller says. A holder that outlasts the deadline is not filling the buffer.
    unsafe {
        while __fpending(file) > 0 {
            if ftrylockfile(file) == 0 {
                fflush_unlocked(file);
                return funlockfile(file);
            }
            let Some(deadline) = deadline else { return };
            if Instant::now() > deadline {
                fflush_unlocked(file);
                return;
            }
            std::thread::yield_now();
        }
    }
}
