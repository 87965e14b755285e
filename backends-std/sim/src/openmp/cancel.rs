//! Ends a `parallel` that one of its threads has cancelled.
//!
//! clang has the thread that cancels wait in a barrier. The others join it only if they meet a
//! barrier or a cancellation point later, so a region with neither would hang. While cancellation
//! is enabled, each thread that has not been in that barrier goes through one more at the end.

use std::cell::Cell;

use super::libomp::{Libomp, Location, nowhere};
use super::team;

/// libomp's kind of request for `cancel parallel`.
const PARALLEL: i32 = 1;

thread_local! {
    /// Whether the thread has passed the barrier that ends its cancelled region.
    static HAS_MET_CANCELLER: Cell<bool> = const { Cell::new(false) };
}

pub unsafe extern "C" fn __kmpc_cancel_barrier(location: Location, thread: i32) -> i32 {
    let libomp = team::apart();
    // SAFETY: the arguments are the compiler's, and every thread of the team comes here.
    unsafe {
        if is_enabled(libomp) && (libomp.omp_get_num_threads)() > 1 {
            // libomp's answer does not say what was cancelled, and by then the request is gone.
            (libomp.__kmpc_barrier)(location, thread);
            HAS_MET_CANCELLER.set((libomp.kmp_get_cancellation_status)(PARALLEL) != 0);
        }
        (libomp.__kmpc_cancel_barrier)(location, thread)
    }
}

pub fn is_enabled(libomp: &Libomp) -> bool {
    (libomp.omp_get_cancellation)() != 0
}

/// # Safety
/// Every thread of the team calls it, at the end of its part of the region.
pub unsafe fn end_parallel(libomp: &Libomp) {
    if !HAS_MET_CANCELLER.get() {
        // SAFETY: the caller's promise.
        unsafe { __kmpc_cancel_barrier(nowhere(), libomp.thread()) };
    }
    HAS_MET_CANCELLER.set(false);
}
