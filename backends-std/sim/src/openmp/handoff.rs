//! Runs a region on another thread, where the calling one cannot give it a team of its own.
//!
//! libomp runs `target nowait` on its hidden helper threads. To queue such a task it reads a
//! helper's current team with no lock, so a helper must never enter a parallel region. It hands the
//! region to a [`proxy`], and waits.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use lighter_os::{log, streams};

use super::libomp::{self, Libomp};
use super::proxy;
use super::team::{self, Origin};

/// How many regions have been handed off, and have not ended.
static BUSY: AtomicUsize = AtomicUsize::new(0);
static HAS_EXIT_HANDLER: AtomicBool = AtomicBool::new(false);

/// Whether the calling thread is one of libomp's hidden helpers.
#[inline(always)]
pub fn on_helper() -> bool {
    team::with_is_helper(Cell::get).unwrap_or_else(classify)
}

/// The helpers run only tasks, in the team whose primary thread has the global number 1. Every
/// other team's numbers lie above theirs.
#[cold]
fn classify() -> bool {
    let Some(libomp) = libomp::if_found() else { return false };
    let global = libomp.thread();
    let is_helper = global > 1
        && global == (libomp.omp_get_thread_num)() + 1
        && (libomp.omp_in_explicit_task)() != 0;
    team::with_is_helper(|known| known.set(Some(is_helper)));
    is_helper
}

/// Whether the caller is in a task of a team of one thread. libomp would keep that task current
/// inside the region, and `omp_in_final` would answer for it.
pub fn in_task_of_serial_team() -> bool {
    let libomp = libomp::get();
    (libomp.omp_in_explicit_task)() != 0
        && (libomp.omp_get_num_threads)() == 1
        && (libomp.omp_get_level)() > 0
}

/// Runs `work` as a target region on another thread, and waits for it.
#[inline(never)]
pub fn region(origin: Origin, work: impl FnOnce() + Send) {
    let libomp = libomp::get();
    // The `thread_limit` clause of a `target` is a setting of the calling task.
    let thread_limit = (libomp.omp_get_thread_limit)();
    let origin = Origin { holds_helper: on_helper(), ..origin };
    let mut work = Some(work);
    let mut job = || {
        libomp.limit_threads(thread_limit);
        if let Some(work) = work.take() {
            team::region(origin, work);
        }
    };
    if origin.holds_helper && !HAS_EXIT_HANDLER.swap(true, Relaxed) {
        on_exit(end_if_helper_waits, null_mut());
    }
    BUSY.fetch_add(1, Relaxed);
    let done = proxy::run(stack_bytes(libomp), &mut job);
    BUSY.fetch_sub(1, Relaxed);
    if !done {
        log::error(format_args!("the simulator cannot start a thread for a target region"));
        std::process::abort()
    }
}

/// At exit libomp waits for its helpers, so a region that calls `exit` would wait for itself. The
/// process ends here instead.
extern "C" fn end_if_helper_waits(status: c_int, _: *mut c_void) {
    if team::current().origin.holds_helper && BUSY.load(Relaxed) > 0 {
        streams::flush_before_end();
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(status) }
    }
}

unsafe extern "C" {
    safe fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// A region gets as much stack as on the calling thread, within reason: the main one may have no
/// limit.
fn stack_bytes(libomp: &Libomp) -> usize {
    thread_local! {
        static OWN: usize = own_stack_bytes();
    }
    OWN.with(|&own| own.min(1 << 30).max((libomp.kmp_get_stacksize_s)()))
}

fn own_stack_bytes() -> usize {
    let (mut attributes, mut own) = (MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are used only between being filled in and being destroyed.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut own);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    own
}
