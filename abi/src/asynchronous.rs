//! The `_async` memory routines, each a target task of the host's runtime.

use std::ffi::c_void;
use std::ptr::null;

use lighter_runtime::{Failure, helper_threads, libomp};

use crate::memory::{self, Copy, FAILED, Side, or_report};

/// With no dependences, this much is done sooner than a task is handed to another thread.
const AT_ONCE_BYTES: usize = 64 << 10;
/// The flag that a compiler gives a target task.
const TIED: i32 = 1;

/// What an `omp_depend_t` points at.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dependence([usize; 3]);

type Work = Box<dyn FnOnce()>;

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
}

unsafe extern "C" fn enter(_thread: i32, task: *mut c_void) -> i32 {
    // SAFETY: `defer` stored the work, and libomp runs a task once.
    let work = unsafe { (*task.cast::<Task>()).shareds.read() };
    work();
    0
}

/// Does `work`, which moves `size` bytes, when the tasks that it depends on are done.
///
/// # Safety
/// `objects` has `count` initialized depend objects.
unsafe fn defer(
    routine: &'static str,
    size: usize,
    (count, objects): (i32, *const *const Dependence),
    work: impl FnOnce() -> Result<(), Failure> + 'static,
) -> Result<i32, Failure> {
    if count <= 0 && size <= AT_ONCE_BYTES {
        return work().map(|()| 0);
    }
    if count > 0 && objects.is_null() {
        return Err(Failure::Other("the list of depend objects is a null pointer".into()));
    }
    let thread = libomp::thread_number();
    // SAFETY: the caller's promise; and libomp makes room for the shareds that it is asked for.
    unsafe {
        let mut dependences: Vec<_> =
            (0..count as isize).map(|index| **objects.offset(index)).collect();
        let task = helper_threads::allocate_task(
            null(),
            thread,
            TIED,
            size_of::<Task>(),
            size_of::<Work>(),
            enter,
            -1,
        )
        .cast::<Task>();
        (*task).shareds.write(Box::new(move || or_report(routine, (), work)));
        __kmpc_omp_task_with_deps(
            null(),
            thread,
            task,
            count.max(0),
            dependences.as_mut_ptr(),
            0,
            null(),
        );
    }
    Ok(0)
}

export! {
    /// `omp_target_memcpy`, as a task.
    fn omp_target_memcpy_async[caller](
        to: usize,
        from: usize,
        size: usize,
        to_offset: usize,
        from_offset: usize,
        to_device: i32,
        from_device: i32,
        count: i32,
        objects: *const *const Dependence,
    ) -> i32 {
        const NAME: &str = "omp_target_memcpy_async";
        or_report(NAME, FAILED, || {
            let copy = Copy::linear([to, from], size, [to_offset, from_offset], [to_device, from_device])?;
            // SAFETY: the program's promise.
            unsafe { defer(NAME, size, (count, objects), move || copy.run(caller.into())) }
        })
    }

    /// `omp_target_memcpy_rect`, as a task.
    fn omp_target_memcpy_rect_async[caller](
        to: usize,
        from: usize,
        element: usize,
        rank: i32,
        volume: *const usize,
        to_offsets: *const usize,
        from_offsets: *const usize,
        to_dimensions: *const usize,
        from_dimensions: *const usize,
        to_device: i32,
        from_device: i32,
        count: i32,
        objects: *const *const Dependence,
    ) -> i32 {
        const NAME: &str = "omp_target_memcpy_rect_async";
        if (to, from) == (0, 0) {
            return i32::MAX;
        }
        let to = Side { addr: to, offsets: to_offsets, dimensions: to_dimensions, device: to_device };
        let from = Side { addr: from, offsets: from_offsets, dimensions: from_dimensions, device: from_device };
        // SAFETY: the program's promise.
        or_report(NAME, FAILED, || unsafe {
            let copy = Copy::rectangular(to, from, element, rank, volume)?;
            defer(NAME, copy.size(), (count, objects), move || copy.run(caller.into()))
        })
    }

    /// `omp_target_memset`, as a task.
    fn omp_target_memset_async[caller](addr: usize, value: i32, size: usize, device: i32, count: i32, objects: *const *const Dependence) -> usize {
        const NAME: &str = "omp_target_memset_async";
        // SAFETY: the program's promise.
        let deferred = || unsafe { defer(NAME, size, (count, objects), move || memory::fill(addr, value, size, device, caller.into())) };
        or_report(NAME, 0, || deferred().map(|_| addr))
    }
}
