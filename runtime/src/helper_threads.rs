//! Keeps `nowait` constructs away from libomp's hidden helper threads where those cannot serve.
//!
//! Inside `dlopen`, a helper would wait for the dynamic loader's lock to load the image, while the
//! constructor that holds the lock waits for the helper. In the child of a `fork`, libomp still
//! counts on the parent's helpers. So the compiler's calls of `__kmpc_omp_target_task_alloc` come
//! here, and in those two cases get an ordinary task.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lighter_host::got::Got;
use lighter_host::{debug, dynamic_loader};

use crate::libomp;

/// What a task runs.
pub type Entry = unsafe extern "C" fn(i32, *mut c_void) -> i32;

libomp! {
    fn __kmpc_omp_task_alloc(
        location: *const c_void, thread: i32, flags: i32, size: usize, shareds: usize, entry: Entry
    ) -> *mut c_void;
    fn __kmpc_omp_target_task_alloc(
        location: *const c_void, thread: i32, flags: i32, size: usize, shareds: usize, entry: Entry,
        device: i64
    ) -> *mut c_void;
}

/// Whether this process, or one that it was forked from, has given the helpers a task.
static STARTED: AtomicBool = AtomicBool::new(false);
/// Whether they belong to an ancestor.
static LOST: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether the thread has registered a library, and has not been seen outside the loader since.
    static OPENING: Cell<bool> = const { Cell::new(false) };
}

/// Sends the calls of the object that holds `addr` to [`allocate_task`]. The object is registering,
/// so its other constructors are yet to run.
pub(crate) fn redirect(addr: usize) {
    dynamic_loader::find_map(|object| {
        object.extent().contains(&addr).then_some(())?;
        OPENING.set(OPENING.get() || !object.path.is_empty());
        let got = Got::of(object)?;
        for (_, slot) in got.imports().filter(|(name, _)| *name == "__kmpc_omp_target_task_alloc") {
            if let Err(error) = got.set(slot, (allocate_task as *const ()).addr()) {
                debug!(Omptarget, Error, 1, "Cannot redirect {:?}'s tasks: {error}", object.path);
            }
        }
        Some(())
    });
}

/// For the child of a `fork`.
pub(crate) fn forget() {
    LOST.store(STARTED.load(Relaxed), Relaxed);
}

fn can_serve() -> bool {
    OPENING.set(OPENING.get() && dynamic_loader::is_calling());
    !OPENING.get() && !LOST.load(Relaxed)
}

/// Makes the task of a `nowait` construct or of an `_async` routine.
///
/// # Safety
/// As for libomp's `__kmpc_omp_target_task_alloc`.
pub unsafe extern "C" fn allocate_task(
    location: *const c_void,
    thread: i32,
    flags: i32,
    size: usize,
    shareds: usize,
    entry: Entry,
    device: i64,
) -> *mut c_void {
    if !can_serve() {
        // SAFETY: the caller's promise; it takes the same arguments but the last.
        return unsafe { __kmpc_omp_task_alloc(location, thread, flags, size, shareds, entry) };
    }
    // A store would take the line from the threads that read it.
    if !STARTED.load(Relaxed) {
        STARTED.store(true, Relaxed);
    }
    // SAFETY: the caller's promise.
    unsafe { __kmpc_omp_target_task_alloc(location, thread, flags, size, shareds, entry, device) }
}
