//! Target tasks for the `_async` routines, and the dependences of `interop`. libomp runs both.

use std::ffi::c_void;
use std::ptr::null;

use crate::{helper_threads, libomp};

/// With no dependences, this much is copied sooner than a task is handed to another thread.
const AT_ONCE_BYTES: usize = 64 << 10;
/// The flag that a compiler gives a target task.
const TIED: i32 = 1;

/// One item of a `depend` clause, which only libomp reads.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dependence([usize; 3]);

type Work = Box<dyn FnOnce() + Send>;

/// The head of libomp's task.
#[repr(C)]
struct Task {
    shareds: *mut Work,
    rest: [usize; 4],
}

libomp! {
    fn __kmpc_omp_task_with_deps(
        location: *const c_void, thread: i32, task: *mut Task,
        count: i32, dependences: *mut Dependence, unaliased_count: i32, unaliased: *const c_void
    ) -> i32;
    fn __kmpc_omp_wait_deps(
        location: *const c_void, thread: i32,
        count: i32, dependences: *mut Dependence, unaliased_count: i32, unaliased: *const c_void
    );
}

/// Whether a routine that moves `size` bytes is to be [deferred](defer), and not done at once.
pub fn needs_task(size: usize, dependences: &[Dependence]) -> bool {
    size > AT_ONCE_BYTES || !dependences.is_empty()
}

/// Has `work` done when the tasks that it depends on are.
pub fn defer(dependences: &mut [Dependence], work: Work) {
    let (thread, count) = (libomp::thread_number(), dependences.len() as i32);
    let (size, shareds) = (size_of::<Task>(), size_of::<Work>());
    // SAFETY: libomp makes room for the shareds that it is asked for, and `run` reads them as such.
    unsafe {
        let task = helper_threads::allocate_task(null(), thread, TIED, size, shareds, run, -1);
        let task = task.cast::<Task>();
        (*task).shareds.write(work);
        __kmpc_omp_task_with_deps(null(), thread, task, count, dependences.as_mut_ptr(), 0, null());
    }
}

unsafe extern "C" fn run(_thread: i32, task: *mut c_void) -> i32 {
    // SAFETY: `defer` stored the work, and libomp runs a task once.
    let work = unsafe { (*task.cast::<Task>()).shareds.read() };
    work();
    0
}

/// Waits for the tasks that a construct depends on. It gets no task, so later ones find it done.
///
/// # Safety
/// `location` and `thread` are what the compiler passed, and `list` has `count` items.
pub unsafe fn wait_for(location: *const c_void, thread: i32, count: i32, list: *mut Dependence) {
    if count > 0 {
        // SAFETY: the compiler would pass the same arguments for a `taskwait`.
        unsafe { __kmpc_omp_wait_deps(location, thread, count, list, 0, null()) }
    }
}
