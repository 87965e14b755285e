//! Keeps `pthread_cancel` from ending a thread inside the runtime, with locks and mappings held.
//!
//! A thread is cancelled only in certain functions of libc, such as `write` and `nanosleep`. The
//! table's lock and the log go round them. All else that may call one defers cancellation: a kernel
//! on the simulator, a driver, a tool, loading an image. The request then takes effect at the
//! program's next cancellation point.

use std::ffi::c_int;

use crate::lock::is_single_threaded;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
}

/// The thread cannot be cancelled until this is dropped. It holds the state to go back to.
#[derive(Debug)]
#[must_use]
pub struct Deferred(c_int);

/// Defers the calling thread's cancellation. That costs two atomic operations, and none while
/// there is no other thread to ask for it.
#[inline(always)]
pub fn defer() -> Deferred {
    defer_if(|| true)
}

/// Does `work` with cancellation deferred. It is for a hot path's rare branch.
#[inline(never)]
pub fn deferring<R>(work: impl FnOnce() -> R) -> R {
    let _deferred = defer();
    work()
}

/// Defers it if that is `needed`.
#[inline(always)]
pub fn defer_if(needed: impl FnOnce() -> bool) -> Deferred {
    Deferred(match !is_single_threaded() && needed() {
        true => set_state(PTHREAD_CANCEL_DISABLE),
        false => PTHREAD_CANCEL_DISABLE,
    })
}

#[cold]
fn set_state(state: c_int) -> c_int {
    let mut before = state;
    pthread_setcancelstate(state, &mut before);
    before
}

impl Drop for Deferred {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0 != PTHREAD_CANCEL_DISABLE {
            set_state(self.0);
        }
    }
}
