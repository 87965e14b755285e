//! The `_async` memory routines, each a target task of the host's runtime.

use lighter_runtime::Failure;
use lighter_runtime::tasks::{self, Dependence};

use super::memory::{self, Copy, FAILED, Side, or_report};

/// Does `work`, which moves `size` bytes, when the tasks that it depends on are done.
///
/// # Safety
/// `objects` has `count` initialized depend objects.
unsafe fn defer(
    routine: &'static str,
    size: usize,
    (count, objects): (i32, *const *const Dependence),
    work: impl FnOnce() -> Result<(), Failure> + Send + 'static,
) -> Result<i32, Failure> {
    if count > 0 && objects.is_null() {
        return Err(Failure::Other("the list of depend objects is a null pointer".into()));
    }
    // SAFETY: each of the caller's depend objects points at a dependence.
    let mut list: Vec<_> = (0..count as isize).map(|at| unsafe { **objects.offset(at) }).collect();
    if !tasks::needs_task(size, &list) {
        return work().map(|()| 0);
    }
    tasks::defer(&mut list, Box::new(move || or_report(routine, (), work)));
    Ok(0)
}

export! {
    /// `omp_target_memcpy`, as a task.
    fn omp_target_memcpy_async[caller](
        to: usize, from: usize, size: usize, to_offset: usize, from_offset: usize,
        to_device: i32, from_device: i32, count: i32, objects: *const *const Dependence,
    ) -> i32 {
        const NAME: &str = "omp_target_memcpy_async";
        or_report(NAME, FAILED, || {
            let copy = Copy::linear([to, from], size, [to_offset, from_offset], [to_device, from_device])?;
            // SAFETY: OpenMP demands `count` depend objects, and memory that outlives the task.
            unsafe { defer(NAME, size, (count, objects), move || copy.run(caller.into())) }
        })
    }

    /// `omp_target_memcpy_rect`, as a task.
    fn omp_target_memcpy_rect_async[caller](
        to: usize, from: usize, element: usize, rank: i32, volume: *const usize,
        to_offsets: *const usize, from_offsets: *const usize,
        to_dimensions: *const usize, from_dimensions: *const usize,
        to_device: i32, from_device: i32, count: i32, objects: *const *const Dependence,
    ) -> i32 {
        const NAME: &str = "omp_target_memcpy_rect_async";
        if (to, from) == (0, 0) {
            return i32::MAX;
        }
        let to = Side { addr: to, offsets: to_offsets, dimensions: to_dimensions, device: to_device };
        let from = Side { addr: from, offsets: from_offsets, dimensions: from_dimensions, device: from_device };
        // SAFETY: OpenMP demands `count` depend objects, and memory that outlives the task.
        or_report(NAME, FAILED, || unsafe {
            let copy = Copy::rectangular(to, from, element, rank, volume)?;
            defer(NAME, copy.size(), (count, objects), move || copy.run(caller.into()))
        })
    }

    /// `omp_target_memset`, as a task.
    fn omp_target_memset_async[caller](addr: usize, value: i32, size: usize, device: i32, count: i32, objects: *const *const Dependence) -> usize {
        const NAME: &str = "omp_target_memset_async";
        // SAFETY: OpenMP demands `count` depend objects, and memory that outlives the task.
        let deferred = || unsafe { defer(NAME, size, (count, objects), move || memory::fill(addr, value, size, device, caller.into())) };
        or_report(NAME, 0, || deferred().map(|_| addr))
    }
}
